//! The `chatledger` command.
//!
//! A command turns its arguments into an operation of the library's `api` module, runs it, and prints the answer: as
//! it is with `--json`, and otherwise in words.

mod append;
mod args;
mod audit;
mod calls;
mod edit;
mod failure;
mod feed;
mod import;
mod keys;
mod read;
mod record;
mod removal;
mod search;
mod serve;
mod server;
mod show;
mod state;
mod storage;
mod summary;
mod terminal;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Args, Command};
use crate::failure::Outcome;
use crate::storage::Storage;
use crate::terminal::Terminal;

fn main() -> ExitCode {
    let Args { store, scope, key_file, json, command } = Args::parse();
    let mut terminal = Terminal::new(json);
    let mut storage = Storage::new(store, scope, terminal.progress());
    let outcome = keys::of_store(key_file.as_deref()).and_then(|key| {
        storage.options = storage.options.clone().key(key);
        run(command, &mut storage, &mut terminal)
    });
    // The answer goes out first, since closing may take a moment to write checkpoints.
    let flushed = terminal.finish();
    let closed = storage.close();
    let Err(failure) = outcome.and(closed).and(flushed) else { return ExitCode::SUCCESS };
    if let Some(message) = failure.message {
        terminal.note(format_args!("error: {message}"));
    }
    ExitCode::from(failure.status as u8)
}

fn run(command: Command, storage: &mut Storage, terminal: &mut Terminal) -> Outcome {
    match command {
        Command::Append(args) => append::append(args, storage, terminal),
        Command::Import(args) => import::import(args, storage, terminal),
        Command::Record { id, from } => record::record(storage, &id, from, terminal),
        Command::Add(args) => record::add(storage, args, terminal),
        Command::Cancel { to, by } => record::cancel(storage.open()?, to, by, terminal),
        Command::List(args) => read::list(storage.open()?, args, terminal),
        Command::Search(args) => search::search(storage.open()?, args, terminal),
        Command::Show(args) => show::show(storage.open()?, &args, terminal),
        Command::Timeline(view) => read::timeline(storage.open()?, view, terminal),
        Command::Context(args) => read::context(storage.open()?, args, terminal),
        Command::Log(args) => read::log(storage.open()?, args, terminal),
        Command::Changes { after, follow } => feed::changes(storage.open()?, after, follow, terminal),
        Command::Tables { file, follow } => feed::tables(storage.open()?, &file, follow, terminal),
        Command::Sync(args) => feed::sync(storage.open()?, args, terminal),
        Command::Export { set_aside: true, .. } => read::set_aside(storage.open()?, terminal),
        Command::Export { chosen, .. } => read::export(storage.open()?, chosen, terminal),
        Command::Explain { view, message_id } => read::explain(storage.open()?, view, message_id, terminal),
        Command::Items(args) => edit::items(storage.open()?, args, terminal),
        Command::Pop(to) => edit::pop(storage.open()?, to, terminal),
        Command::Rewind { to, message_id } => edit::rewind(storage.open()?, to, message_id, terminal),
        Command::Hide { to, message_id } => edit::hide(storage.open()?, to, message_id, terminal),
        Command::Replace { to, message_id, from } => {
            edit::replace(storage.open()?, to, message_id, from, terminal)
        }
        Command::Summarize(args) => edit::summarize(storage.open()?, args, terminal),
        Command::Calls { view, runnable } => calls::list(storage.open()?, view, runnable, terminal),
        Command::RequestApproval(call) => calls::request_approval(storage.open()?, call, terminal),
        Command::Approve(args) => calls::approve(storage.open()?, args, terminal),
        Command::Deny(args) => calls::deny(storage.open()?, args, terminal),
        Command::Answer(args) => calls::answer(storage.open()?, args, terminal),
        Command::State(args) => state::state(storage, args, terminal),
        Command::Stats => read::stats(storage.open()?, terminal),
        Command::Anchor(chosen) => audit::anchor(storage.open()?, chosen, terminal),
        Command::Verify(args) => audit::verify(storage, args, terminal),
        Command::Prove { id, message_ids, at } => {
            audit::prove(storage.open()?, id, message_ids, at, terminal)
        }
        Command::Salvage { dir } => audit::salvage(storage, &dir, terminal),
        Command::Fork { view, new_id } => upkeep::fork(storage.open()?, view, new_id, terminal),
        Command::Recover { ids, idle } => upkeep::recover(storage.open()?, ids, idle, terminal),
        Command::Rebuild => upkeep::rebuild(storage.open()?, terminal),
        Command::Migrate => upkeep::migrate(storage.open_with(|it| it.migrate_any_size(true))?, terminal),
        Command::Compact => upkeep::compact(storage.open()?, terminal),
        Command::Rekey { new_key_file } => keys::rekey(storage.open()?, &new_key_file, terminal),
        Command::Delete { chosen, by } => removal::delete(storage.open()?, chosen, by, terminal),
        Command::Expire { older_than, labels, dry_run } => {
            removal::expire(storage.open()?, older_than, labels, dry_run, terminal)
        }
        Command::Redact { ids, reason, by, dry_run } => {
            removal::redact(storage.open()?, ids, reason, by, dry_run, terminal)
        }
        Command::Erase(args) => upkeep::erase(storage.open()?, args, terminal),
        Command::Backup { dir } => upkeep::backup(storage.open()?, dir, terminal),
        Command::Serve(args) => serve::serve(storage, args, terminal),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "chatledger", &mut script);
            terminal.raw(String::from_utf8_lossy(&script).trim_end())
        }
    }
}
