//! The fold that keeps all messages.

use serde::{Serialize, Serializer};

use super::builder::MessageBuilder;
use super::dispatch::ParsedRecord;
use super::message::Message;
#[cfg(feature = "search")]
use crate::event::Key;
use crate::event::{Body, Position, Record};
use crate::projection::fold::Projection;
use crate::projection::routing::{Effect, Op, Router, Slot};

/// A conversation's messages, kept up to date as its records are applied. It needs no store.
///
/// A delta costs the same however long its message or the conversation is. It serializes as an array.
///
/// ```
/// use chatledger::{Event, MessageKind, Projection, ProviderMessage, Record, Transcript};
///
/// let mut transcript = Transcript::default();
/// transcript.apply(&Record::new(1, Event::new(&"c".parse()?, ProviderMessage::user("Hello"))?));
/// let first = transcript.messages().next().unwrap();
/// assert!(matches!(&first.kind, MessageKind::User { text, .. } if text == "Hello"));
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub(crate) router: Router,
    /// The position of the last `redacted` or `fork` event.
    pub(crate) masked_by: Position,
    /// By slot.
    builders: Vec<Option<MessageBuilder>>,
}

impl Transcript {
    /// The messages, oldest first, without those that a rewind or a revert has hidden.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.router.list.visible().filter_map(|slot| self.message(slot))
    }

    /// The same messages, owned.
    pub fn into_messages(mut self) -> Vec<Message> {
        self.router.list.visible().filter_map(|slot| Some(self.builders[slot].take()?.message)).collect()
    }

    /// The number of messages.
    pub fn len(&self) -> usize {
        self.router.list.len()
    }

    /// Whether there is no message.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Applies a record, and visits the visible messages that it made or changed, oldest first.
    pub(crate) fn apply_and_visit(&mut self, record: &Record, visit: impl FnMut(&Message)) {
        let mut reached = Vec::new();
        self.route(record, |slot| reached.push(slot));
        reached.retain(|slot| self.router.list.is_visible(*slot));
        reached.sort_unstable();
        reached.dedup();
        reached.into_iter().filter_map(|slot| self.message(slot)).for_each(visit);
    }

    #[inline]
    fn route(&mut self, record: &Record, mut reached: impl FnMut(Slot)) {
        if matches!(record.event.body(), Body::Redacted(_) | Body::Fork(_)) {
            self.masked_by = record.position;
        }
        record.event.with_parsed_message(|parsed| {
            let parsed_record = ParsedRecord::new(record, parsed);
            Op::each(&record.event, parsed, |op| {
                self.router.route(record.position, op, |slot, effect| {
                    if effect == Effect::Open {
                        assert_eq!(
                            slot,
                            self.builders.len(),
                            "messages are made in the order of their slots"
                        );
                        self.builders.push(None);
                    }
                    parsed_record.affect(&mut self.builders[slot], effect);
                    reached(slot);
                });
            });
        });
    }

    pub(crate) fn message(&self, slot: Slot) -> Option<&Message> {
        Some(&self.builders.get(slot)?.as_ref()?.message)
    }
}

/// For search, which replays only the end of a conversation when it can.
#[cfg(feature = "search")]
impl Transcript {
    /// One whose first record may not be the conversation's first. It notes what it cannot be sure of.
    pub(crate) fn midway() -> Self {
        let mut transcript = Self::default();
        transcript.router.last_doubt = Some(Position::ZERO);
        transcript
    }

    /// Whether the records after a position did here all that they would do in a full replay. `may_have_id` says whether
    /// a visible message from before its first record may have an ID.
    pub(crate) fn is_exact_after(&self, position: Position, may_have_id: impl Fn(Key) -> bool) -> bool {
        let mut taken_for_new = self.router.taken_for_new.iter().filter(|(at, _)| *at > position);
        self.router.last_doubt.is_none_or(|doubt| doubt <= position)
            && !taken_for_new.any(|(_, id)| may_have_id(*id))
    }

    /// The messages, each with the position of the last event that changed what it says.
    pub(crate) fn traced_messages(&self) -> impl DoubleEndedIterator<Item = (&Message, Position)> {
        let traced = |slot| Some((self.message(slot)?, self.router.traces[slot].reached));
        self.router.list.visible().filter_map(traced)
    }

    /// The visible message that the record at a position made.
    pub(crate) fn made_at(&self, position: Position) -> Option<&Message> {
        let slot = self.router.traces.binary_search_by_key(&position, |trace| trace.born).ok()?;
        self.message(slot).filter(|_| self.router.list.is_visible(slot))
    }
}

impl Projection for Transcript {
    const NAME: &str = "chatledger.transcript";
    const VERSION: u32 = 3;

    fn apply(&mut self, record: &Record) {
        self.route(record, |_| {});
    }
}

impl Serialize for Transcript {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.messages())
    }
}
