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

use crate::args::{
    Args, AuditCommand, CallCommand, Command, CopyCommand, EditCommand, ReadCommand, RemoveCommand,
    UpkeepCommand, WriteCommand,
};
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
        Command::Read(command) => match command {
            ReadCommand::List(args) => read::list(storage.open()?, args, terminal),
            ReadCommand::Search(args) => search::search(storage.open()?, args, terminal),
            ReadCommand::Show(args) => show::show(storage.open()?, &args, terminal),
            ReadCommand::Serve(args) => serve::serve(storage, args, terminal),
            ReadCommand::Context(args) => read::context(storage.open()?, args, terminal),
            ReadCommand::Items(args) => edit::items(storage.open()?, args, terminal),
            ReadCommand::Timeline(view) => read::timeline(storage.open()?, view, terminal),
            ReadCommand::Explain { view, message_id } => {
                read::explain(storage.open()?, view, message_id, terminal)
            }
            ReadCommand::Log(args) => read::log(storage.open()?, args, terminal),
        },
        Command::Write(command) => match command {
            WriteCommand::Import(args) => import::import(args, storage, terminal),
            WriteCommand::Add(args) => record::add(storage, args, terminal),
            WriteCommand::Record { id, from } => record::record(storage, &id, from, terminal),
            WriteCommand::Append(args) => append::append(args, storage, terminal),
            WriteCommand::Cancel { to, by } => record::cancel(storage.open()?, to, by, terminal),
            WriteCommand::Recover { ids, idle } => upkeep::recover(storage.open()?, ids, idle, terminal),
        },
        Command::Edit(command) => match command {
            EditCommand::Rewind { to, message_id } => edit::rewind(storage.open()?, to, message_id, terminal),
            EditCommand::Hide { to, message_id } => edit::hide(storage.open()?, to, message_id, terminal),
            EditCommand::Replace { to, message_id, from } => {
                edit::replace(storage.open()?, to, message_id, from, terminal)
            }
            EditCommand::Pop(to) => edit::pop(storage.open()?, to, terminal),
            EditCommand::Summarize(args) => edit::summarize(storage.open()?, args, terminal),
            EditCommand::Fork { view, new_id } => upkeep::fork(storage.open()?, view, new_id, terminal),
            EditCommand::State(args) => state::state(storage, args, terminal),
        },
        Command::Call(command) => match command {
            CallCommand::Calls { view, runnable } => calls::list(storage.open()?, view, runnable, terminal),
            CallCommand::RequestApproval(call) => calls::request_approval(storage.open()?, call, terminal),
            CallCommand::Approve(args) => calls::approve(storage.open()?, args, terminal),
            CallCommand::Deny(args) => calls::deny(storage.open()?, args, terminal),
            CallCommand::Answer(args) => calls::answer(storage.open()?, args, terminal),
        },
        Command::Remove(command) => match command {
            RemoveCommand::Delete { chosen, by } => removal::delete(storage.open()?, chosen, by, terminal),
            RemoveCommand::Expire { older_than, labels, dry_run } => {
                removal::expire(storage.open()?, older_than, labels, dry_run, terminal)
            }
            RemoveCommand::Erase(args) => upkeep::erase(storage.open()?, args, terminal),
            RemoveCommand::Redact { ids, reason, by, dry_run } => {
                removal::redact(storage.open()?, ids, reason, by, dry_run, terminal)
            }
        },
        Command::Audit(command) => match command {
            AuditCommand::Verify(args) => audit::verify(storage, args, terminal),
            AuditCommand::Anchor(chosen) => audit::anchor(storage.open()?, chosen, terminal),
            AuditCommand::Prove { id, message_ids, at } => {
                audit::prove(storage.open()?, id, message_ids, at, terminal)
            }
        },
        Command::Copy(command) => match command {
            CopyCommand::Tables { file, follow } => feed::tables(storage.open()?, &file, follow, terminal),
            CopyCommand::Sync(args) => feed::sync(storage.open()?, args, terminal),
            CopyCommand::Changes { after, follow } => feed::changes(storage.open()?, after, follow, terminal),
            CopyCommand::Export { set_aside: true, .. } => read::set_aside(storage.open()?, terminal),
            CopyCommand::Export { chosen, .. } => read::export(storage.open()?, chosen, terminal),
            CopyCommand::Backup { dir } => upkeep::backup(storage.open()?, dir, terminal),
        },
        Command::Upkeep(command) => match command {
            UpkeepCommand::Stats => read::stats(storage.open()?, terminal),
            UpkeepCommand::Compact => upkeep::compact(storage.open()?, terminal),
            UpkeepCommand::Rebuild => upkeep::rebuild(storage.open()?, terminal),
            UpkeepCommand::Migrate => {
                upkeep::migrate(storage.open_with(|it| it.migrate_any_size(true))?, terminal)
            }
            UpkeepCommand::Rekey { new_key_file } => keys::rekey(storage.open()?, &new_key_file, terminal),
            UpkeepCommand::Salvage { dir } => audit::salvage(storage, &dir, terminal),
            UpkeepCommand::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Args::command(), "chatledger", &mut script);
                terminal.raw(String::from_utf8_lossy(&script).trim_end())
            }
        },
    }
}
