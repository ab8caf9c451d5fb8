//! Turns the feed's batches into resets, lines and cursors. It never waits for news.

use std::collections::VecDeque;
use std::sync::Arc;

use super::trail::Trail;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{Changed, History, Log, Tip};
use crate::scope::Scope;
use crate::store::engine::Engine;
use crate::store::handle::Store;
use crate::views::ResetReason;
use crate::views::feed::{Batch, Cursor, Meter};

/// How much it reads ahead of its caller.
const READ_AHEAD_BYTES: usize = 128 << 10;

/// A [`Change`](super::Change) whose line has not been parsed.
pub(crate) enum RawChange<'a> {
    Record { conversation: &'a ConversationId, position: Position, line: &'a str },
    Reset { conversation: &'a ConversationId, reason: ResetReason },
    Cursor(String),
}

pub(super) struct FeedReader {
    store: Store,
    /// Where the consumer is once it has had the steps.
    cursor: Cursor,
    steps: VecDeque<Step>,
    has_given_cursor: bool,
    trail: Trail,
    meter: Meter,
}

enum Step {
    Reset(ConversationId, ResetReason),
    /// The lines after a position.
    Lines(ConversationId, Tip, Position),
    Cursor,
}

pub(super) struct Fetched<T> {
    pub items: Vec<T>,
    pub is_caught_up: bool,
}

impl Store {
    /// The engine, and the prefix of the IDs that this handle's feed has.
    pub(in crate::store) fn feed(&self) -> Result<(&Arc<Engine>, &str)> {
        Ok((self.shared_engine()?, self.prefix()))
    }
}

impl FeedReader {
    pub fn new(store: &Store, after: Option<&str>) -> Result<Self> {
        let (engine, prefix) = store.feed()?;
        let cursor = after.map(|text| Cursor::from_text(text, &*engine.log, prefix)).transpose()?;
        let mut reader = Self {
            store: store.clone(),
            cursor: cursor.unwrap_or_default(),
            steps: VecDeque::new(),
            has_given_cursor: false,
            trail: Trail::default(),
            meter: Meter::default(),
        };
        // So a cursor that is refused fails the call, and over HTTP its status.
        reader.plan(engine, prefix).map_err(|error| store.scope.error(error))?;
        Ok(reader)
    }

    /// The next items, which are none only if it has caught up. After an error it stands where it did.
    pub fn fetch<T>(&mut self, make: fn(RawChange<'_>) -> T) -> Result<Fetched<T>> {
        self.read_ahead(make).map_err(|error| self.store.scope.error(error))
    }

    fn read_ahead<T>(&mut self, make: fn(RawChange<'_>) -> T) -> Result<Fetched<T>> {
        let store = self.store.clone();
        let (engine, prefix) = store.feed()?;
        if self.steps.is_empty() {
            self.plan(engine, prefix)?;
        }
        let mut items = Vec::new();
        match self.take_steps(&engine.log, prefix, &mut |change| items.push(make(change))) {
            // The next call meets the error again.
            Err(_) if !items.is_empty() => {}
            // Lines seem to be missing because the log has gone back. The next plan finds that too.
            Err(Error::Damaged(_)) if !self.cursor.is_honoured(&*engine.log, prefix)? => {
                self.steps.clear();
                return Ok(Fetched { items, is_caught_up: false });
            }
            taken => taken?,
        }
        Ok(Fetched { items, is_caught_up: self.steps.is_empty() && self.cursor.is_caught_up() })
    }

    fn plan(&mut self, engine: &Engine, prefix: &str) -> Result<()> {
        let log = &*engine.log;
        let mut steps = VecDeque::new();
        let (start, batch) = match Batch::after(&self.cursor, log, prefix) {
            Err(Error::CursorInvalid(_)) => self.go_back(log, prefix, &mut steps)?,
            batch => (self.cursor.clone(), batch?),
        };
        self.meter.begin(&batch, log, prefix, &engine.options.progress)?;
        self.trail.note(&start, &batch.changed);
        batch.changed.into_iter().for_each(|changed| add_steps(changed, &mut steps));
        if !steps.is_empty() || !self.has_given_cursor || !self.cursor.is_caught_up() {
            steps.push_back(Step::Cursor);
        }
        (self.steps, self.cursor) = (steps, batch.cursor);
        Ok(())
    }

    /// Resets what the log may have lost. It gives the cursor to go on from, and a batch that has those whole.
    fn go_back(&self, log: &dyn Log, prefix: &str, steps: &mut VecDeque<Step>) -> Result<(Cursor, Batch)> {
        let (start, named) = self.trail.retrace(log, prefix)?;
        // The tips come before the batch, so that none is newer than its cursor.
        let mut whole = Vec::new();
        for conversation in named {
            if let Some(tip) = log.tip(&conversation)? {
                whole.push(Changed { conversation: conversation.clone(), tip, known: Position::ZERO });
            }
            steps.push_back(Step::Reset(conversation, ResetReason::Restored));
        }
        let batch = Batch::after(&start, log, prefix)?;
        Ok((start, batch.with_earlier(whole)))
    }

    fn take_steps(
        &mut self,
        log: &Arc<dyn Log>,
        prefix: &str,
        give: &mut dyn FnMut(RawChange<'_>),
    ) -> Result<()> {
        let scope = &self.store.scope;
        let mut room = READ_AHEAD_BYTES;
        while let Some(step) = self.steps.front_mut() {
            match step {
                Step::Reset(conversation, reason) => {
                    if let Some(conversation) = &scope.relative(conversation) {
                        give(RawChange::Reset { conversation, reason: *reason });
                    }
                }
                Step::Lines(conversation, tip, after) => {
                    let history = History::at_tip(log, conversation, tip.clone());
                    match give_lines(history, scope, after, &mut room, give) {
                        Ok(()) if *after < tip.end.position => return Ok(()),
                        // Its tombstone is newer than this batch, so the next one resets it.
                        Ok(()) | Err(Error::NotFound(_) | Error::Erased(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
                Step::Cursor => {
                    give(RawChange::Cursor(self.cursor.to_text(&**log, prefix)));
                    self.has_given_cursor = true;
                }
            }
            self.steps.pop_front();
        }
        Ok(())
    }
}

fn add_steps(changed: Changed, steps: &mut VecDeque<Step>) {
    steps.extend(changed.reset().map(|reason| Step::Reset(changed.conversation.clone(), reason)));
    let after = changed.resume_after();
    if after < changed.tip.end.position {
        steps.push_back(Step::Lines(changed.conversation, changed.tip, after));
    }
}

/// Gives whole blocks of the lines after a position, while there is room. So no block is fetched twice.
fn give_lines(
    mut history: History,
    scope: &Scope,
    after: &mut Position,
    room: &mut usize,
    give: &mut dyn FnMut(RawChange<'_>),
) -> Result<()> {
    let (whole_id, base, end) = (history.conversation.clone(), history.tip.base(), history.end());
    // An ID that is the prefix alone is not in the scope.
    let Some(conversation) = scope.relative(&whole_id) else {
        *after = end;
        return Ok(());
    };
    while *after < end && *room > 0 {
        let lines = history.lines(after.next(), end)?;
        while *after < end.min(lines.end.position) {
            *after = after.next();
            let line = lines.at(*after);
            // Of its own lines, only a fork's first names another conversation.
            let line = if *after == base.next() { &scope.show_line(&whole_id, line) } else { line };
            give(RawChange::Record { conversation: &conversation, position: *after, line });
            *room = room.saturating_sub(line.len());
        }
    }
    Ok(())
}
