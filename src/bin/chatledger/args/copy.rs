//! The commands for copying the store, whole or as it changes.

use std::path::PathBuf;

use clap::Subcommand;

use super::common::Chosen;

#[derive(Subcommand)]
pub enum CopyCommand {
    /// Bring SQL tables of the conversations up to date, in a SQLite file
    ///
    /// They are conversations, labels, state, messages, tool_calls and usage. Fill in prices, and the view spend has
    /// each request's cost. The file is plain text, even for an encrypted store.
    #[command(after_help = examples!(
        "chatledger tables chats.db && sqlite3 chats.db 'select model, sum(cost) from spend group by model'"
    ))]
    Tables {
        /// The file, which is created if it is missing
        file: PathBuf,
        /// Go on with what any process writes
        #[arg(long, short)]
        follow: bool,
    },
    /// Make another store hold what this one holds, and send only what it lacks
    ///
    /// It carries deletions, erasures and redactions, and leaves the other store's own conversations alone. One that has
    /// gone its own way there is named and left as it is, and the exit status is 1.
    #[command(after_help = examples!("chatledger sync /mnt/copy", "chatledger sync postgres://app@db/app --follow"))]
    Sync(SyncArgs),
    /// Print what has happened to all conversations, as JSON lines
    ///
    /// A line is a record to store, a reset that says to drop a conversation, or a cursor to save and go on from.
    #[command(after_help = examples!("chatledger changes --after \"$(cat cursor.txt)\" --follow"))]
    Changes {
        /// The last cursor that you have saved; by default it starts with the first event
        #[arg(long, value_name = "CURSOR")]
        after: Option<String>,
        /// Go on with what any process writes
        #[arg(long, short)]
        follow: bool,
    },
    /// Print the events from which `append --restore` rebuilds the conversations
    ///
    /// They are plain text, even from an encrypted store.
    #[command(after_help = examples!("chatledger export --where user=u-17 | chatledger --store copy append --restore"))]
    #[command(mut_arg("ids", |ids| ids.help("The conversations; by default all")))]
    Export {
        #[command(flatten)]
        chosen: Chosen,
        /// Print instead the events that a crash or `salvage` has set aside
        #[arg(long, conflicts_with_all = ["ids", "where"])]
        set_aside: bool,
    },
    /// Make a consistent copy of the store, and verify it; writers may go on
    #[command(after_help = examples!("chatledger backup backups/friday"))]
    Backup {
        /// A directory that is missing or empty
        dir: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct SyncArgs {
    /// A directory, or a PostgreSQL connection string. A store is created there if there is none
    pub dest: PathBuf,
    /// Go on with what any process writes
    #[arg(long, short)]
    pub follow: bool,
    /// A file with the other store's key; by default it has this store's
    #[arg(long, value_name = "FILE")]
    pub dest_key_file: Option<PathBuf>,
    /// The other store is not encrypted, though this one is
    #[arg(long, conflicts_with = "dest_key_file")]
    pub dest_plain: bool,
}
