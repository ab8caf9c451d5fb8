//! The `chatledger` command. It uses the library's public API only.

mod append;
mod args;
mod failure;
mod read;
#[path = "../../server/mod.rs"]
mod server;
mod show;
mod storage;
mod terminal;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Args, Command};
use crate::failure::Outcome;
use crate::storage::Storage;
use crate::terminal::Terminal;

fn main() -> ExitCode {
    let Args { store, json, command } = Args::parse();
    let mut terminal = Terminal::new(json);
    let storage = Storage::new(store, terminal.progress());
    let outcome = run(command, &storage, &mut terminal);
    let flushed = terminal.finish();
    outcome.and(flushed).map_or_else(|failure| failure.report(&terminal), |()| ExitCode::SUCCESS)
}

fn run(command: Command, storage: &Storage, terminal: &mut Terminal) -> Outcome {
    match command {
        Command::Append(args) => append::events(args, storage, terminal),
        Command::Import(args) => append::histories(args, storage, terminal),
        Command::List { limit, labels } => read::list(&storage.open()?, labels.query(limit), terminal),
        Command::Show(args) => show::show(&storage.chat(&args.view)?, &args, terminal),
        Command::Timeline(view) => read::timeline(&storage.chat(&view)?, terminal),
        Command::Context(args) => read::context(&storage.chat(&args.view)?, &args, terminal),
        Command::Log(args) => read::log(&storage.open()?.conversation(&args.id)?, &args, terminal),
        Command::Export(chosen) => read::export(&storage.open()?, &chosen, terminal),
        Command::Explain { view, message_id } => read::explain(&storage.chat(&view)?, &message_id, terminal),
        Command::Anchor(chosen) => read::anchor(&storage.open()?, &chosen, terminal),
        Command::Stats => read::stats(&storage.open()?, terminal),
        Command::Fork { view, new_id } => upkeep::fork(&storage.chat(&view)?, &new_id, terminal),
        Command::Recover { ids, idle } => upkeep::recover(&storage.open()?, &ids, idle, terminal),
        Command::Verify { anchor, views } => upkeep::verify(storage, anchor.as_deref(), views, terminal),
        Command::Rebuild => upkeep::rebuild(&storage.open()?, terminal),
        Command::Compact => upkeep::compact(&storage.open()?, terminal),
        Command::Erase(args) => upkeep::erase(&storage.open()?, args, terminal),
        Command::Backup { dir } => upkeep::backup(&storage.open()?, &dir, terminal),
        Command::Salvage { dir } => upkeep::salvage(storage, &dir, terminal),
        Command::Serve(args) => upkeep::serve(storage, args, terminal),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "chatledger", &mut script);
            terminal.raw(String::from_utf8_lossy(&script).trim_end())
        }
    }
}
