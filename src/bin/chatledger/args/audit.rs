//! The commands for audits and proofs.

use std::path::PathBuf;

use chatledger::ConversationId;
use clap::Subcommand;

use super::common::Chosen;

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Check the whole store for damage and tampering; it changes nothing in the log
    #[command(after_help = examples!(
        "chatledger verify --anchor anchors.jsonl --strict",
        "chatledger verify --proof proof.json --anchor anchors.jsonl"
    ))]
    Verify(VerifyArgs),
    /// Print the conversations' hashes, for a later `verify --anchor`
    ///
    /// Keep them outside the store. They prove later that the history up to now has not been changed.
    #[command(after_help = examples!("chatledger anchor > anchors.jsonl"))]
    #[command(mut_arg("ids", |ids| ids.help("The conversations; by default all")))]
    Anchor(Chosen),
    /// Print a proof of some messages, which shows nothing else of their conversation
    ///
    /// Whoever has the conversation's anchor can check it with `verify --proof`, and needs no store.
    #[command(after_help = examples!("chatledger prove support-42 msg_7 msg_8 --at 120 > proof.json"))]
    Prove {
        /// The conversation
        id: ConversationId,
        /// The messages' IDs, as `show --positions` gives them
        #[arg(value_name = "MESSAGE_ID", required = true)]
        message_ids: Vec<String>,
        /// The position of the anchor that is to check it; by default the end
        #[arg(long, value_name = "N")]
        at: Option<u64>,
    },
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// Also check that each history still begins with what this file anchored, with nothing removed or masked
    #[arg(long, value_name = "FILE")]
    pub anchor: Option<PathBuf>,
    /// List the anchored events that were erased, deleted or redacted since, and do not fail for them
    #[arg(long, requires = "anchor")]
    pub allow_removals: bool,
    /// Also check that the stored views equal a replay
    #[arg(long)]
    pub views: bool,
    /// Also check the views, and fail if a later edit hides or replaces an anchored message
    #[arg(long)]
    pub strict: bool,
    /// Check this proof and no store, and print the events that it proves
    #[arg(long, value_name = "FILE", requires = "anchor", conflicts_with_all = ["allow_removals", "views", "strict"])]
    pub proof: Option<PathBuf>,
}
