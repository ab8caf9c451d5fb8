//! Claude Code's lines as its Agent SDK mirrors them: in a conversation's own state, and not in a file.
//!
//! The SDK may save after every line, so a save must cost what it adds. The store therefore remembers how far it has
//! read each such conversation, with the tree of its lines, and reads only the records that have come since. Those tell
//! of everything that could make the memory wrong, whichever process wrote them. It then starts over, as a new process does.

use std::path::{Path, PathBuf};

use super::agents::claude::GrowingSession;
use super::agents::lines::{Reread, Span};
use super::report::ImportReport;
use super::sessions::Tracker;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Position, Record};
use crate::json::{Doc, Json};
use crate::store::{Conversation, Store};

/// About what the tree, its entries and the tracker take for one line.
const BYTES_PER_LINE: usize = 640;

/// Imports the values under a prefix of a conversation's state, in the order in which they were set, into that
/// conversation. A subagent's has a `parent`.
pub(crate) fn show_claude_code(
    store: &Store,
    id: &ConversationId,
    prefix: &str,
    parent: Option<&ConversationId>,
) -> Result<ImportReport> {
    let chat = store.conversation(id)?;
    let mut writer = Writer::new(store)?;
    chat.with_memo(|memo: Option<Mirror>| {
        let new = || Mirror::new(parent.is_some());
        let mut mirror = memo.unwrap_or_else(new);
        while !mirror.read_on(&chat, prefix, &mut writer.report)? {
            mirror = new();
        }
        // A deletion has cleared the state too, so only one that comes from now on matters.
        writer.seen = mirror.position;
        let lines = StateLines { path: id.as_str().into(), chat: chat.clone(), line: None };
        mirror.session.show(id, parent, lines, &mut mirror.tracker, &mut writer)?;
        writer.settle()?;
        let bytes = mirror.lines as usize * BYTES_PER_LINE;
        Ok((mirror, bytes))
    })?;
    Ok(writer.report)
}

/// What has been read of one conversation.
struct Mirror {
    position: Position,
    lines: u32,
    session: GrowingSession,
    tracker: Tracker,
}

impl Mirror {
    fn new(is_subagent: bool) -> Self {
        let session = GrowingSession::new(is_subagent);
        Self { position: Position::ZERO, lines: 0, session, tracker: Tracker::default() }
    }

    /// Takes the new records, and says whether what was read before them still holds. If nothing was, it does.
    fn read_on(&mut self, chat: &Conversation, prefix: &str, report: &mut ImportReport) -> Result<bool> {
        let is_new = self.position == Position::ZERO;
        let records = match chat.records(self.position) {
            Err(Error::NotFound(_)) => return Ok(is_new),
            records => records?,
        };
        for record in records {
            let Record { position, event } = record?;
            self.position = position;
            match event.body() {
                Body::Deleted(_) | Body::Erased(_) | Body::Redacted(_) if !is_new => return Ok(false),
                Body::State(change) => {
                    for (index, (key, value)) in change.changes.iter().enumerate() {
                        let Some(value) = value.as_ref().filter(|_| key.starts_with(prefix)) else {
                            continue;
                        };
                        let Ok(line) = Doc::parse_stored(value.as_str()) else { continue };
                        self.lines = self.lines.saturating_add(1);
                        self.session.take(Span::in_event(position, index, self.lines), line.root(), report);
                    }
                }
                _ => self.tracker.read(&event),
            }
        }
        Ok(self.tracker.is_in_step())
    }
}

/// Reads a line from the `state` event that set it.
struct StateLines {
    path: PathBuf,
    chat: Conversation,
    line: Option<Json>,
}

impl Reread for StateLines {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, span: Span) -> Result<Doc<'_>> {
        let (position, index) = span.event();
        self.line = self.chat.event_at(position)?.and_then(|record| match record.event.body() {
            Body::State(change) => change.changes.values().nth(index)?.clone(),
            _ => None,
        });
        let line = self.line.as_ref().and_then(|line| Doc::parse_stored(line.as_str()).ok());
        line.ok_or_else(|| Error::NotFound(self.chat.id().clone()))
    }
}
