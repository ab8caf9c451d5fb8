//! The messages as they were given, and taking the last of them back.

use foldhash::HashMap;
use serde::Serialize;

use super::checked::Decided;
use super::chosen::Choice;
use super::handle::{Conversation, not_at_hand, or_nothing};
use crate::error::Result;
use crate::event::{Body, Native, Pop, Position, ProviderMessage};
use crate::json::Json;
use crate::log::Wait;
use crate::projection::Message;
use crate::store::mode::{Blocking, Mode};
use crate::views::{PageQuery, build};

/// A message as it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Item {
    /// Its place in the conversation: the position of its first version.
    pub position: Position,
    /// The format of its event's [`native`](ProviderMessage::native) if that has one, and else of its message. A
    /// message that was never given whole, such as a stream with no final form, has the format `transcript`.
    pub format: String,
    /// The JSON, byte for byte but for white space.
    pub value: Json,
    /// Whether a secret was masked in it. Serialized only if so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

impl Item {
    fn given(position: Position, message: &ProviderMessage, redacted: bool) -> Self {
        match message.native.clone() {
            Some(Native { format, value }) => Self { position, format, value, redacted },
            None => Self {
                position,
                format: message.format.to_string(),
                value: message.message.clone(),
                redacted,
            },
        }
    }

    fn assembled(message: &Message) -> Self {
        Self {
            position: message.position,
            format: "transcript".to_owned(),
            value: Json::from_own(message),
            redacted: message.redacted,
        }
    }
}

/// Chooses [`Item`]s of a conversation. A page costs its own events, however long the conversation is.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// chat.user("One?")?;
/// chat.user("Two?")?;
/// assert_eq!(chat.items().last(1)?[0].value.as_str(), r#"{"role":"user","content":"Two?"}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Items<M: Mode = Blocking> {
    chat: Conversation<M>,
    before: Position,
}

impl<M: Mode> Items<M> {
    /// Only items whose [`position`](Item::position) is below this one. This is how to page back.
    pub fn before(self, position: impl Into<Position>) -> Self {
        Self { before: position.into(), ..self }
    }

    /// The last `count` of them, oldest first.
    pub fn last(&self, count: usize) -> M::Answer<Vec<Item>> {
        let before = self.before;
        self.chat.run(move |chat| chat.read_items(before, count))
    }

    /// All of them, oldest first.
    pub fn all(&self) -> M::Answer<Vec<Item>> {
        self.last(usize::MAX)
    }
}

impl<M: Mode> Conversation<M> {
    /// The messages that the views still show, each as it was given: what a framework saved, it gets back.
    pub fn items(&self) -> Items<M> {
        Items { chat: self.clone(), before: Position::MAX }
    }

    /// Hides the last item from every view, and gives it. The log keeps it. With no item, nothing is recorded.
    ///
    /// Of several callers at once, each gets another item. With [`with_event_id`](Self::with_event_id), a retry gives
    /// the same item and hides no more.
    pub fn pop(&self) -> M::Answer<Option<Item>> {
        self.run_in_turn(|chat| {
            let popped = chat.record_exclusively(|seen| {
                let last = seen.items().last(1)?.pop();
                Ok(Decided { body: last.as_ref().map(|item| Pop::new(item.position).into()), answer: last })
            });
            or_nothing(popped.map(|(item, _)| item))
        })
    }
}

impl Conversation {
    fn read_items(&self, before: Position, count: usize) -> Result<Vec<Item>> {
        let (page, mut reader) = self.choose(|Choice { index, parts, tail, at }| {
            let page =
                || index.with_outline_of_last(count, parts, at, |outline| outline.items(before, count));
            tail.map_or_else(page, |tail| tail.page(PageQuery { at, before, count }, page))
        })?;
        if self.wait == Wait::No && !page.never_given.ranges().is_empty() {
            return Err(not_at_hand());
        }
        let assembled = build(page.never_given, &mut reader.history)?;
        let mut items = Vec::from_iter(assembled.iter().map(Item::assembled));
        let places: HashMap<Position, Position> =
            page.given.iter().map(|item| (item.event, item.place)).collect();
        let mut events = Vec::from_iter(places.keys().copied());
        events.sort_unstable();
        reader.read(&events, |position, event| {
            if let Body::Message(message) = event.body() {
                items.push(Item::given(places[&position], message, event.is_redacted()));
            }
        })?;
        items.sort_by_key(|item| item.position);
        Ok(items)
    }
}
