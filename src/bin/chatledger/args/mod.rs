//! The commands and their flags, with a file for each group that the help shows.

macro_rules! examples {
    ($($example:literal),+) => { concat!("Examples:", $("\n  ", $example),+) };
}

mod audit;
mod calls;
mod common;
mod copy;
mod edit;
mod read;
mod remove;
mod upkeep;
mod write;

use std::path::PathBuf;

use clap::builder::Styles;
use clap::{Parser, Subcommand};

pub use self::audit::*;
pub use self::calls::*;
pub use self::common::*;
pub use self::copy::*;
pub use self::edit::*;
pub use self::read::*;
pub use self::remove::*;
pub use self::upkeep::*;
pub use self::write::*;

/// An embedded, event-sourced store for AI conversations.
#[derive(Parser)]
#[command(name = "chatledger", version, max_term_width = 110, help_template = help_template(), after_help = concat!(
    examples!("chatledger import ~/.claude ~/.codex", "chatledger search connection refused", "chatledger show --help"),
    "\n\nExit status: 0 done; 1 refused, or no such conversation; 2 usage; 3 damage, a failed audit or a storage error."
))]
pub struct Args {
    /// Where the conversations are kept: a directory, or a PostgreSQL connection string
    #[arg(
        long,
        global = true,
        env = "CHATLEDGER_STORE",
        hide_env_values = true,
        default_value = ".chatledger"
    )]
    #[arg(display_order = 100)]
    pub store: PathBuf,
    /// Work only on the conversations whose IDs begin so, as in acme/ann; IDs are then relative to it
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    pub scope: Option<String>,
    /// A file with the key of an encrypted store, in 64 hex digits; by default the key is in CHATLEDGER_KEY
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub key_file: Option<PathBuf>,
    /// Print JSON, for programs
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Read(ReadCommand),
    #[command(flatten)]
    Write(WriteCommand),
    #[command(flatten)]
    Edit(EditCommand),
    #[command(flatten)]
    Call(CallCommand),
    #[command(flatten)]
    Remove(RemoveCommand),
    #[command(flatten)]
    Audit(AuditCommand),
    #[command(flatten)]
    Copy(CopyCommand),
    #[command(flatten)]
    Upkeep(UpkeepCommand),
}

/// clap can list commands only under one heading, so this takes the place of its list.
fn help_template() -> String {
    let groups = [
        group::<ReadCommand>("Read"),
        group::<WriteCommand>("Write"),
        group::<EditCommand>("Edit"),
        group::<CallCommand>("Answer tool calls"),
        group::<RemoveCommand>("Remove"),
        group::<AuditCommand>("Audit"),
        group::<CopyCommand>("Copy"),
        group::<UpkeepCommand>("Maintain"),
        heading("Options"),
    ];
    format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{options}}{{after-help}}", groups.join("\n"))
}

fn heading(title: &str) -> String {
    let style = *Styles::default().get_header();
    format!("{style}{title}:{style:#}\n")
}

fn group<C: Subcommand>(title: &str) -> String {
    let style = *Styles::default().get_literal();
    let mut text = heading(title);
    for command in C::augment_subcommands(clap::Command::new("")).get_subcommands() {
        let about = command.get_about().cloned().unwrap_or_default();
        text += &format!("  {style}{:<18}{style:#}{about}\n", command.get_name());
    }
    text
}
