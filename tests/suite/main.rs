//! The tests of the public interface, as one program, since each further one would have to be linked.
//!
//! The programs beside it fork, kill copies of themselves or stop a database server, and so must be alone.

#[path = "../common/agent_files.rs"]
mod agent_files;
#[cfg(feature = "cli")]
#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/build.rs"]
mod build;
#[path = "../common/chatter.rs"]
mod chatter;
#[path = "../common/provider_rules.rs"]
mod provider_rules;
#[macro_use]
#[path = "../common/site.rs"]
mod site;

mod activity;
mod agents;
mod api;
mod appending;
mod auditing;
mod catalog;
mod command_line;
mod committing;
mod context;
mod contract;
mod damage;
mod deleting;
mod editing;
#[cfg(all(feature = "encryption", feature = "search"))]
mod encrypting;
mod erasure;
mod events;
mod exports;
mod feed;
mod forks;
mod format;
mod freeing;
mod importing;
mod late_work;
mod manual;
mod masked_versions;
mod masking;
mod model;
mod opencode2;
mod operating;
mod projections;
mod providers;
mod proving;
mod racing_removals;
mod recording;
mod redacting;
mod rules;
mod salting;
mod scopes;
mod search;
mod server;
mod streams;
mod viewer;
