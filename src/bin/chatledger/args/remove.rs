//! The commands for removing conversations and secrets.

use std::time::Duration;

use chatledger::ConversationId;
use clap::{ArgGroup, Subcommand};

use super::common::{Chosen, LabelsArgs};

#[derive(Subcommand)]
pub enum RemoveCommand {
    /// Delete conversations; their IDs can be used again
    ///
    /// They leave every view at once, and their forks live on. Their text is in no file when the command ends.
    #[command(after_help = examples!("chatledger delete support-42", "chatledger delete --where user=u-17"))]
    #[command(group = ArgGroup::new("which").args(["ids", "where"]).required(true))]
    Delete {
        #[command(flatten)]
        chosen: Chosen,
        /// Who does it. It stays in the log
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Delete the conversations that were last active long ago
    #[command(after_help = examples!("chatledger expire --older-than 90d --where plan=free --dry-run"))]
    Expire {
        /// How long ago, as in 90d or 12h
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        labels: LabelsArgs,
        /// Only name them
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove conversations from every file of the store, for good
    ///
    /// Their bytes are gone when the command ends. Their IDs stay, and cannot be used again. Backups are not changed.
    #[command(after_help = examples!(
        "chatledger erase support-42 --with-forks",
        "chatledger --scope acme/ann erase --all --reason 'request 81'"
    ))]
    Erase(EraseArgs),
    /// Mask secrets, such as a leaked key, in every file of the store
    ///
    /// Give the secrets on stdin, one to a line, and not as arguments, which your shell would remember. Backups and the
    /// files that you imported from are not changed, so revoke a leaked key too. Take new anchors afterwards.
    #[command(after_help = examples!("chatledger redact --reason 'leaked key' < secrets.txt"))]
    Redact {
        /// Only in these conversations and their forks; by default in all
        #[arg(value_name = "CONVERSATION")]
        ids: Vec<ConversationId>,
        /// Why. It stays in the log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Who does it. It stays in the log
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// Only name the conversations that hold one
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["ids", "where", "all"]).required(true))]
pub struct EraseArgs {
    #[command(flatten)]
    pub chosen: Chosen,
    /// All of the --scope, deleted conversations included
    #[arg(long)]
    pub all: bool,
    /// Who does it. It stays in the log
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// Erase their forks too; without this, a living fork stops the erasure
    #[arg(long)]
    pub with_forks: bool,
    /// Why. It stays in the tombstone, so keep personal data out of it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}
