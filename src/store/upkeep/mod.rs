//! Jobs on a whole store: checking it, measuring it, copying it, and making its views again.

mod audit;
mod backup;
mod export;
mod rebuild;
mod rekey;
mod salvage;
mod stats;
mod sync;

pub use self::audit::{Anchor, Audit, Problem, Proof, Report};
pub use self::stats::{ConversationSize, Stats};
pub use self::sync::SyncReport;
