//! The commands for maintaining the store.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum UpkeepCommand {
    /// Print the store's sizes and its largest conversations
    #[command(after_help = examples!("chatledger stats --json"))]
    Stats,
    /// Make the store as small as it gets; writers may go on
    #[command(after_help = examples!("chatledger --store history compact"))]
    Compact,
    /// Make the indexes and other views again from the log
    #[command(after_help = examples!("chatledger --store history rebuild"))]
    Rebuild,
    /// Bring a store of an earlier release to the present format, however large it is
    #[command(after_help = examples!("chatledger --store postgres://app@localhost/app migrate"))]
    Migrate,
    /// Change the key of an encrypted store
    ///
    /// Processes that have it open must then open it again, with the new key. After a `compact`, the old key opens none
    /// of the store. Backups keep the key that they were made with.
    #[command(after_help = examples!("chatledger --key-file old.key rekey --new-key-file new.key"))]
    Rekey {
        /// A file with the new key, in 64 hex digits
        #[arg(long, value_name = "FILE")]
        new_key_file: PathBuf,
    },
    /// Copy all that is readable in a damaged store into a new one
    #[command(after_help = examples!("chatledger --store damaged salvage rescued"))]
    Salvage {
        /// A directory that is missing or empty
        dir: PathBuf,
    },
    /// Print a script that completes these commands in a shell
    #[command(after_help = examples!("chatledger completions bash > ~/.local/share/bash-completion/completions/chatledger"))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}
