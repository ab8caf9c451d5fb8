//! opencode's SQLite database, read in one snapshot, a session at a time.
//!
//! Version 1 has the tables `session`, `message`, `part` and `event`. Version 2 has `session_v2`, `session_message`,
//! `session_part` and `blob`. A database that was upgraded has both sets. No other table is touched, since some hold
//! credentials.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::{Connection, OpenFlags, Params};

use super::envelope::Envelope;
use super::session::{About, Row, Session};
use super::{v1, v2};
use crate::error::{At, Error, Result};
use crate::event::{Refusal, Timestamp};
use crate::import::emit::{Emitter, number, without};
use crate::import::foreign;
use crate::import::place::Place;
use crate::import::source::{Found, Source};
use crate::json::{Doc, Object};

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// How a stored message refers to a row of `blob`. The hash and a quote follow.
const MEDIA_URI: &str = r#""uri":"media:"#;

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    /// When the file was last written, if it is read without locks.
    resting_since: Option<SystemTime>,
    tables: HashSet<String>,
    /// Those still to be read, last written first.
    sessions: Vec<SessionRow>,
    sessions_read: usize,
}

struct SessionRow {
    id: String,
    about: About,
    updated: i64,
}

/// A row that holds JSON.
struct DataRow {
    id: String,
    data: String,
}

impl DataRow {
    fn parse(&self) -> Result<Doc<'_>, Refusal> {
        Doc::parse(&self.data)
            .map_err(|invalid| Refusal::from(invalid).after(format_args!("row {}", self.id)))
    }
}

impl Database {
    /// A reader of a database at rest would leave `-wal` and `-shm` files beside it, so such a one is opened as
    /// immutable, and watched for changes instead.
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().at(path)?;
        let is_in_use = ["-wal", "-journal"].iter().any(|suffix| {
            let mut name = path.clone().into_os_string();
            name.push(suffix);
            Path::new(&name).exists()
        });
        let resting_since = if is_in_use { None } else { Some(modified(&path)?) };
        let escaped: String =
            path.as_os_str().as_encoded_bytes().iter().map(|it| format!("%{it:02X}")).collect();
        let uri = format!("file:{escaped}?immutable={}", u8::from(!is_in_use));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(uri, flags).map_err(unreadable)?;
        connection.busy_timeout(BUSY_TIMEOUT).map_err(unreadable)?;
        // The transaction's snapshot lasts until the connection is dropped.
        connection.execute_batch("begin").map_err(unreadable)?;

        let mut database = Self {
            connection,
            path,
            resting_since,
            tables: HashSet::new(),
            sessions: Vec::new(),
            sessions_read: 0,
        };
        let tables =
            database.rows("select name from sqlite_master where type = 'table'", [], |row| row.get(0))?;
        database.tables.extend(tables);
        if let Some(reason) = foreign::of_tables(|table| database.tables.contains(table))
            && !["session", "session_v2"].iter().any(|table| database.tables.contains(*table))
        {
            return Err(Error::Unsupported(reason.into()));
        }
        database.sessions = database.list_sessions()?;
        Ok(database)
    }

    fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(query).map_err(unreadable)?;
        statement.query_map(parameters, read).and_then(Iterator::collect).map_err(unreadable)
    }

    fn list_sessions(&self) -> Result<Vec<SessionRow>> {
        let queries = [
            ("session", "select id, title, directory, parent_id, time_updated from session"),
            (
                "session_v2",
                "select id, title, directory, coalesce(parent_id, fork_session_id), time_updated from session_v2",
            ),
        ];
        if !queries.iter().any(|(table, _)| self.tables.contains(*table)) {
            return Err(
                Refusal::invalid("it is not opencode's database, which has a table of sessions").into()
            );
        }
        // Of a session that is in both tables, the later row counts.
        let mut sessions = BTreeMap::new();
        for (_, query) in queries.iter().filter(|(table, _)| self.tables.contains(*table)) {
            let rows = self.rows(query, [], |row| {
                let about = About { title: row.get(1)?, directory: row.get(2)?, parent: row.get(3)? };
                Ok(SessionRow { id: row.get(0)?, about, updated: row.get::<_, Option<i64>>(4)?.unwrap_or(0) })
            })?;
            sessions.extend(rows.into_iter().map(|session| (session.id.clone(), session)));
        }
        let mut sessions = Vec::from_iter(sessions.into_values());
        sessions.sort_by_key(|session| std::cmp::Reverse(session.updated));
        Ok(sessions)
    }

    fn session(&self, SessionRow { id, about, updated }: SessionRow, found: &mut Found) -> Result<()> {
        let emitter = Emitter { conversation: id.parse()?, session: id };
        let mut rows = merge_by_time(self.v1_messages(&emitter, found)?, self.v1_events(&emitter, found)?);
        rows.extend(self.v2_messages(&emitter, found)?);
        Session { emitter, place: Place::default(), about, updated: Timestamp::from_millis(updated) }
            .give(rows, found);
        Ok(())
    }

    fn v1_events(&self, emitter: &Emitter, found: &mut Found) -> Result<Vec<Row>> {
        // Databases from before version 1's second engine have no such table.
        if !self.tables.contains("event") {
            return Ok(Vec::new());
        }
        let query = "select id, seq, type, data from event where aggregate_id = ? order by seq";
        let envelopes = self.rows(query, [&emitter.session], |row| {
            let id: String = row.get(0)?;
            let envelope = Object::new().put("id", &id).put("aggregate_id", &emitter.session);
            let envelope = envelope.put("seq", row.get::<_, i64>(1)?).put("type", row.get::<_, String>(2)?);
            Ok(DataRow { id, data: envelope.put("data", row.get::<_, String>(3)?).into_text() })
        })?;
        let mut rows = Vec::new();
        for row in envelopes {
            let doc = row.parse()?;
            match Envelope::of(doc.root()) {
                Some(envelope) if envelope.is_of_a_conversation() => {
                    rows.push(Row { id: row.id.clone(), event: envelope.into_event() });
                }
                Some(envelope) => found.skip(format!("`{}` events", envelope.name())),
                None => {}
            }
        }
        Ok(rows)
    }

    fn v1_messages(&self, emitter: &Emitter, found: &mut Found) -> Result<Vec<Row>> {
        if !self.tables.contains("message") {
            return Ok(Vec::new());
        }
        let query = "select id, data from message where session_id = ? order by time_created, id";
        let message_rows = self.rows(query, [&emitter.session], data_row)?;
        let query = "select id, data, message_id from part where session_id = ? order by id";
        let part_rows =
            self.rows(query, [&emitter.session], |row| Ok((data_row(row)?, row.get::<_, String>(2)?)))?;

        let message_docs = message_rows.iter().map(DataRow::parse).collect::<Result<Vec<_>, _>>()?;
        let part_docs = part_rows.iter().map(|(row, _)| row.parse()).collect::<Result<Vec<_>, _>>()?;
        let mut parts = HashMap::<&str, Vec<_>>::new();
        for ((row, message), doc) in part_rows.iter().zip(&part_docs) {
            parts.entry(message).or_default().push(v1::Part { id: row.id.clone(), data: doc.root() });
        }
        let mut messages = Vec::new();
        for (row, doc) in message_rows.iter().zip(&message_docs) {
            let parts = parts.remove(&*row.id).unwrap_or_default();
            messages.push(v1::Message { id: row.id.clone(), info: doc.root(), parts });
        }
        for _ in parts.into_values().flatten() {
            found.omit("parts of no message");
        }
        Ok(v1::convert(emitter, &messages, found))
    }

    fn v2_messages(&self, emitter: &Emitter, found: &mut Found) -> Result<Vec<Row>> {
        // Version 1 has a `session_message` too, which only repeats its events in other shapes.
        if !self.tables.contains("session_v2") {
            return Ok(Vec::new());
        }
        // An upgrade copies version 1's messages into this table. The originals say more, and have been read.
        let mut upgraded_until = None;
        if self.tables.contains("message") {
            let query = "select max(time_created) from message where session_id = ?";
            upgraded_until =
                self.rows(query, [&emitter.session], |row| row.get::<_, Option<f64>>(0))?.pop().flatten();
        }
        let query = "select id, data, type from session_message where session_id = ? order by seq";
        let mut whole_rows = Vec::new();
        for (row, type_name) in
            self.rows(query, [&emitter.session], |row| Ok((data_row(row)?, row.get(2)?)))?
        {
            whole_rows.push(self.as_exported(row, type_name)?);
        }
        let docs = whole_rows.iter().map(DataRow::parse).collect::<Result<Vec<_>, _>>()?;
        let mut messages = Vec::from_iter(docs.iter().map(Doc::root));
        if let Some(until) = upgraded_until {
            messages
                .retain(|message| message.get("time").and_then(|time| number(time, "created")) > Some(until));
        }
        Ok(v2::convert(emitter, &messages, found))
    }

    /// A row of `session_message` as an export has it: with its ID and type, its parts, and its images inline.
    fn as_exported(&self, row: DataRow, type_name: String) -> Result<DataRow> {
        let mut parts = Vec::<String>::new();
        if type_name == "assistant" && self.tables.contains("session_part") {
            let query = "select data from session_part where message_id = ? order by ordinal";
            parts = self.rows(query, [&row.id], |part| part.get(0))?;
        }
        let doc = row.parse()?;
        let message = if parts.is_empty() {
            without(doc.root(), &["id", "type"])
        } else {
            without(doc.root(), &["id", "type", "content"])
                .put_raw("content", &format!("[{}]", parts.join(",")))
        };
        let data = self.with_media(message.put("id", &row.id).put("type", type_name).into_text())?;
        Ok(DataRow { id: row.id.clone(), data })
    }

    /// Replaces each `media:` address with the bytes that it stands for. Within a string its quotes would be escaped.
    fn with_media(&self, json: String) -> Result<String> {
        if !json.contains(MEDIA_URI) || !self.tables.contains("blob") {
            return Ok(json);
        }
        let mut inlined = String::new();
        let mut rest = json.as_str();
        while let Some((before, after)) = rest.split_once(MEDIA_URI)
            && let Some((hash, after)) = after.split_once('"')
        {
            let data_uri = |row: &rusqlite::Row<'_>| {
                let bytes = BASE64_STANDARD.encode(row.get::<_, Vec<u8>>(1)?);
                Ok(format!("data:{};base64,{bytes}", row.get::<_, String>(0)?))
            };
            let uri = self.rows("select mime, data from blob where hash = ?", [hash], data_uri)?.pop();
            inlined +=
                &format!(r#"{before}"uri":{}"#, serde_json::json!(uri.unwrap_or(format!("media:{hash}"))));
            rest = after;
        }
        Ok(inlined + rest)
    }
}

impl Source for Database {
    fn read(&mut self, found: &mut Found) -> Result<bool> {
        if let Some(only) = found.conversation.take() {
            self.sessions.retain(|session| session.id == only.as_str());
            if self.sessions.is_empty() {
                return Err(Error::NotFound(only));
            }
        }
        let Some(session) = self.sessions.pop() else { return Ok(false) };
        let place = Place::default().within(format!("session {}", session.id));
        if let Err(error) = self.session(session, found) {
            found.push(place, Err(error));
        }
        self.sessions_read += 1;
        found.done_share =
            Some(self.sessions_read as f64 / (self.sessions_read + self.sessions.len()) as f64);
        if self.resting_since.is_some_and(|since| modified(&self.path).ok() != Some(since)) {
            found.batch.clear();
            return Err(Error::Busy(format!("{}, which changed while it was read", self.path.display())));
        }
        Ok(true)
    }
}

/// A session may have been held with both of version 1's engines.
fn merge_by_time(old: Vec<Row>, new: Vec<Row>) -> Vec<Row> {
    let time = |row: &Row| row.event.as_ref().ok().and_then(|event| event.occurred_at());
    let mut merged = Vec::with_capacity(old.len() + new.len());
    let mut old = old.into_iter().peekable();
    for row in new {
        while let Some(earlier) = old.next_if(|old| time(old) <= time(&row)) {
            merged.push(earlier);
        }
        merged.push(row);
    }
    merged.extend(old);
    merged
}

fn data_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<DataRow> {
    Ok(DataRow { id: row.get(0)?, data: row.get(1)? })
}

fn modified(path: &Path) -> Result<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).at(path)
}

fn unreadable(error: rusqlite::Error) -> Error {
    Refusal::invalid(format!("it cannot be read as opencode's database: {error}")).into()
}
