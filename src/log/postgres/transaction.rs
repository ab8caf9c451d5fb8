//! Compare-and-append as one transaction. Most commits take the short way of [`extend`]. The long way, which can do
//! everything, has two round trips:
//!
//! ```text
//! 1. begin; lock the conversations' rows, and read their ends        -> compare, here
//! 2. insert the blocks; advance the rows; commit
//! ```
//!
//! The statements of a round trip are sent one behind the other, with no wait between them. If one fails, the server
//! refuses the rest and turns the commit into a rollback.
//!
//! A conversation's row in `conversations` is its lock. A new conversation gets an empty row to lock, which is never
//! committed as such, and which its own reads pass over. Since one transaction serves many conversations, it never waits
//! for a row: it reports the conflict, and the committer goes on with the others. Not waiting also rules out deadlocks.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join3;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::connection::millis;
use super::database::{Database, Effort, Failure};
use super::insert::NewBlocks;
use super::pool::Pooled;
use super::write::{WriteError, Writer};
use super::{Postgres, extend, removal, rows};
use crate::encryption::Cipher;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::{self, Append, Conflict, Link};

/// Gives the rows that it has locked, and for a new one whether there are blocks under its ID. An insert cannot skip a
/// row that another transaction is inserting, so the statement runs under a `lock_timeout` of next to nothing.
const LOCK: &str = "
    with existing as (select id, position, head from $.conversations where id = any($1) for no key update skip locked),
    created as (
        insert into $.conversations (id)
        select id from unnest($1::text[]) wanted (id)
        where not exists (select from $.conversations c where c.id = wanted.id collate \"C\" offset 0)
        on conflict do nothing
        returning id, position, head
    )
    select *, false as has_strays from existing
    union all select *, exists (select from $.packed_blocks where conversation = id offset 0)
        or exists (select from $.loose_blocks where conversation = id offset 0) from created";

pub(super) struct Transaction<'a> {
    log: &'a Postgres,
    database: &'a Database,
    /// `None` until the transaction has begun on the server, and after it has ended there.
    connection: Option<Arc<Pooled>>,
    /// Where each locked conversation ends.
    locked: HashMap<ConversationId, Link>,
}

impl<'a> Transaction<'a> {
    pub fn new(log: &'a Postgres) -> Self {
        Self { log, database: &log.database, connection: None, locked: HashMap::new() }
    }

    /// Takes the short way if it is open, and gives whether that has committed the appends.
    fn try_extend(&self, appends: &[Append], new: &NewBlocks) -> Result<bool> {
        let is_open = self.connection.is_none() && !new.loose.is_empty() && new.packed.is_empty();
        if !is_open || !appends.iter().all(extend::only_extends) {
            return Ok(false);
        }
        let connection = self.database.connection()?;
        let commit = extend::try_commit(&connection, || self.database.begin(), appends, &new.loose);
        self.database
            .exchange(&connection, new.effort(), commit)
            .map_err(|failure| self.commit_error(&failure))
    }

    /// Locks as many of the conversations as it can. `false` means that it ran into another's insert, which has
    /// ended the transaction, so that nothing is locked.
    fn try_lock(&mut self, conversations: &[&ConversationId]) -> Result<bool> {
        let (connection, begin) = match self.connection.take() {
            Some(connection) => (connection, String::new()),
            None => (self.database.connection_for_transaction()?, self.database.begin()),
        };
        let connection = &**self.connection.insert(connection);
        let impatient = format!("{begin} set local lock_timeout = 2");
        // Writing and committing take short-lived locks of the server's own, which are worth waiting for.
        let patient = format!("set local lock_timeout = {}", millis(self.database.lock_timeout));
        let ids = Vec::from_iter(conversations.iter().map(|id| id.as_str()));
        let work = async {
            connection.prepare(LOCK).await?;
            let (begun, rows, reset) = join3(
                connection.script(&impatient),
                connection.query(LOCK, &[&ids]),
                connection.script(&patient),
            )
            .await;
            begun?;
            rows.and_then(|rows| reset.map(|()| rows))
        };
        match self.database.exchange(connection, Effort::Small, work) {
            Ok(rows) => {
                for row in rows {
                    let (conversation, end) = self.end_of(&row)?;
                    self.locked.insert(conversation, end);
                }
                Ok(true)
            }
            Err(failure) => {
                self.roll_back();
                if failure.is(&SqlState::LOCK_NOT_AVAILABLE) {
                    Ok(false)
                } else {
                    Err(self.database.error(&failure))
                }
            }
        }
    }

    fn end_of(&self, row: &Row) -> Result<(ConversationId, Link)> {
        if matches!(row.try_get("has_strays"), Ok(true)) {
            return Err(self.stray_blocks());
        }
        match (rows::conversation(row, "id"), rows::number(row, "position"), rows::head(row, "head")) {
            (Some(id), Some(0), None) => Ok((id, Link::default())),
            (Some(id), Some(position), Some(head)) => Ok((id, Link { position: position.into(), head })),
            (id, ..) => Err(self.database.malformed_row(id).into()),
        }
    }

    /// The server does not say which row it would have had to wait for, so this finds out by halving.
    fn find_held(&mut self, conversations: &[&ConversationId], held: &mut Vec<Conflict>) -> Result<()> {
        if let [only] = conversations {
            held.push(Conflict::Locked((*only).clone()));
            return Ok(());
        }
        let (first_half, second_half) = conversations.split_at(conversations.len() / 2);
        for half in [first_half, second_half] {
            if self.try_lock(half)? {
                self.roll_back();
            } else {
                self.find_held(half, held)?;
            }
        }
        Ok(())
    }

    fn lock_and_compare(&mut self, appends: &[Append]) -> Result<Vec<Conflict>> {
        let mut conflicts = Vec::new();
        loop {
            let conversations = appends.iter().map(|append| &append.conversation);
            let unlocked = Vec::from_iter(conversations.filter(|id| !self.locked.contains_key(*id)));
            if unlocked.is_empty() || self.try_lock(&unlocked)? {
                break;
            }
            self.find_held(&unlocked, &mut conflicts)?;
            // With no conflict left, the other transaction has ended meanwhile.
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
        }
        for Append { conversation, expected, .. } in appends {
            match self.locked.get(conversation) {
                None => conflicts.push(Conflict::Locked(conversation.clone())),
                Some(end) if end != expected => conflicts.push(Conflict::Moved(conversation.clone())),
                Some(_) => {}
            }
        }
        Ok(conflicts)
    }

    /// A removal needs its conversations to itself, while a writer shares them with the packer.
    fn lock_out_the_packer(&self, connection: &Pooled, appends: &[Append]) -> Result<Vec<Conflict>> {
        let removing = appends.iter().filter(|append| !append.is_empty() && append.removes_text());
        let removing = Vec::from_iter(removing.map(|append| &append.conversation));
        if removing.is_empty() {
            return Ok(Vec::new());
        }
        let locked =
            removal::try_lock(self.database.on(connection), rows::column(&removing, |id| id.as_str()))?;
        Ok(removing.into_iter().filter(|id| !locked.contains(*id)).cloned().map(Conflict::Locked).collect())
    }

    fn stray_blocks(&self) -> Error {
        self.database
            .damaged_blocks("no row of `conversations` accounts for some; `verify` names them")
            .into()
    }

    fn commit_error(&self, failure: &Failure) -> Error {
        if failure.is(&SqlState::UNIQUE_VIOLATION) {
            return self.stray_blocks();
        }
        let error = self.database.error(failure);
        if failure.is_refusal() { error } else { Error::OutcomeUnknown(error.to_string().into()) }
    }

    fn roll_back(&mut self) {
        self.locked.clear();
        if let Some(connection) = self.connection.take() {
            self.database.on(&connection).roll_back();
        }
    }

    fn committed(&mut self, appends: &[Append], new: &NewBlocks) {
        self.connection = None;
        self.locked.clear();
        self.log.announcer.announce(appends);
        self.log.packer.note(new.loose.iter().map(|block| block.line_bytes).sum());
    }
}

impl log::Transaction for Transaction<'_> {
    fn append(&mut self, appends: &[Append]) -> Result<Vec<Conflict>> {
        loop {
            let cipher = self.database.cipher();
            match self.append_with(appends, &cipher) {
                // The rekey may have been this process's own.
                Err(Error::WrongKey(_)) if self.database.has_other_keys_than(&cipher)? => {}
                outcome => return outcome,
            }
        }
    }
}

impl Transaction<'_> {
    fn append_with(&mut self, appends: &[Append], cipher: &Cipher) -> Result<Vec<Conflict>> {
        if self.connection.as_ref().is_some_and(|connection| !connection.is_usable()) {
            self.roll_back();
        }
        let new = NewBlocks::of(appends, cipher);
        if self.try_extend(appends, &new)? {
            self.committed(appends, &new);
            return Ok(Vec::new());
        }
        let conflicts = self.lock_and_compare(appends)?;
        if !conflicts.is_empty() || appends.iter().all(Append::is_empty) {
            return Ok(conflicts);
        }
        let Some(connection) = self.connection.clone() else {
            unreachable!("rows are locked outside a transaction")
        };
        let conflicts = self.lock_out_the_packer(&connection, appends).inspect_err(|_| self.roll_back())?;
        if !conflicts.is_empty() {
            return Ok(conflicts);
        }
        let statements = self.database.on(&connection);
        let writer = Writer { statements, locked: &self.locked, withdrawal: self.log.settings.withdrawal };
        let error = match writer.write(appends, &new) {
            Ok(()) => {
                self.committed(appends, &new);
                return Ok(Vec::new());
            }
            Err(WriteError::Refused(error)) => return Err(error),
            Err(WriteError::Aborted(error)) => error,
            Err(WriteError::Failed(failure)) => self.commit_error(&failure),
        };
        self.roll_back();
        Err(error)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back();
    }
}
