//! What the feed gives up to one cursor, on its way into one transaction.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};

use super::file::TRANSIENT_TABLES;
use super::rows::{self, StaleState};
use super::{Fault, TablesReport};
use crate::{Body, ConversationId, Error, Position, Record, Requests, ResetReason, Store};

pub(super) struct Update<'a> {
    store: &'a Store,
    db: &'a Connection,
    changed: BTreeMap<ConversationId, Progress>,
    report: TablesReport,
}

/// How far the tables have come in one conversation.
struct Progress {
    /// The position of its first own record.
    first: Position,
    /// The position that its rows show, or 0 if it has none yet.
    shown: Position,
    /// The position of the last record that has come.
    last: Position,
    requests: Requests,
    state: StaleState,
}

/// A conversation that has been deleted or erased since the feed named it gets its reset with the next cursor.
fn unless_removed<T>(read: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match read {
        Err(Fault::Store(Error::NotFound(_) | Error::Erased(_))) => Ok(None),
        read => read.map(Some),
    }
}

impl<'a> Update<'a> {
    pub fn new(store: &'a Store, db: &'a Connection) -> Self {
        Self { store, db, changed: BTreeMap::new(), report: TablesReport::default() }
    }

    pub fn record(&mut self, id: &ConversationId, record: &Record) -> Result<(), Fault> {
        let progress = match self.changed.get_mut(id) {
            Some(progress) => progress,
            None => {
                let progress = self.load(id)?.map_or_else(|| self.begin(id, record), Ok)?;
                self.changed.entry(id.clone()).or_insert(progress)
            }
        };
        // It has come before.
        if record.position <= progress.last {
            return Ok(());
        }
        progress.last = record.position;
        self.report.events += 1;
        progress.state.note(record.event.body(), progress.shown);
        match progress.requests.count(record) {
            Some(request) => Ok(rows::add_usage(self.db, id, &request)?),
            None => Ok(()),
        }
    }

    fn load(&self, id: &ConversationId) -> Result<Option<Progress>, Fault> {
        const QUERY: &str = "select first, last, requests from chatledger_progress where conversation_id = ?";
        let progress = self.db.prepare_cached(QUERY)?.query_row([id.as_str()], |row| {
            let position = |column| row.get(column).map(|number: i64| Position::from(number.cast_unsigned()));
            let requests = serde_json::from_str(row.get_ref(2)?.as_str()?).unwrap_or_default();
            let (first, last) = (position(0)?, position(1)?);
            Ok(Progress { first, shown: last, last, requests, state: StaleState::default() })
        });
        Ok(progress.optional()?)
    }

    /// Starts on a conversation that has no rows, from its first own record.
    fn begin(&self, id: &ConversationId, record: &Record) -> Result<Progress, Fault> {
        let first = record.position;
        // A fork has no rows for the requests that it inherits, but must know them in case it saves a reply again.
        let mut requests = None;
        if let Body::Fork(fork) = record.event.body() {
            let inherited = self.store.conversation(id)?.at(fork.position).replay::<Requests>();
            requests = unless_removed(inherited.map_err(Fault::from))?;
        }
        let none = Position::default();
        Ok(Progress {
            first,
            shown: none,
            last: none,
            requests: requests.unwrap_or_default(),
            state: StaleState::default(),
        })
    }

    pub fn reset(&mut self, id: &ConversationId, reason: ResetReason) -> Result<(), Fault> {
        self.changed.remove(id);
        let mut removed = 0;
        let usage = (reason == ResetReason::Erased).then_some(("usage", "conversation_id"));
        if reason == ResetReason::Restored {
            const LOST: &str = "delete from usage where conversation_id = ?1
                and position >= (select first from chatledger_progress where conversation_id = ?1)";
            self.db.prepare_cached(LOST)?.execute([id.as_str()])?;
        }
        for (table, column) in TRANSIENT_TABLES.into_iter().chain(usage) {
            let delete = format!("delete from {table} where {column} = ?");
            removed += self.db.prepare_cached(&delete)?.execute([id.as_str()])?;
        }
        if removed > 0 {
            self.report.resets += 1;
            self.db.prepare_cached("update chatledger_feed set removals = removals + 1")?.execute([])?;
        }
        Ok(())
    }

    /// Writes the rows of the conversations that have changed.
    pub fn finish(self) -> Result<TablesReport, Fault> {
        for (id, progress) in self.changed.iter().filter(|(_, progress)| progress.last > progress.shown) {
            let Progress { first, shown, last, requests, state } = progress;
            let chat = self.store.conversation(id)?.at(*last);
            unless_removed(rows::refresh(self.db, &chat, *shown, state))?;
            let requests = serde_json::to_string(requests).unwrap_or_default();
            self.db
                .prepare_cached("insert or replace into chatledger_progress values (?, ?, ?, ?)")?
                .execute(params![id.as_str(), rows::integer(*first), rows::integer(*last), requests])?;
        }
        Ok(self.report)
    }
}
