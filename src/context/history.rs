//! The finished history, and the steps that make it.

use std::borrow::Borrow;

use foldhash::HashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::compare::{self, GivenMessages};
use super::draft::drafts;
use super::limits;
use super::long_turn::{self, TurnPlan};
use super::originals::{Docs, Originals};
use super::pairing::pair;
use super::repair::{PendingCall, Repair};
use super::scale::Bill;
use super::window::Window;
use crate::event::Position;
use crate::json::Json;
use crate::message::{Provenance, Provider, RepairKind, Repairs, WrittenHistory};
use crate::projection::{Message, MessageKind};

/// A history that is ready to send. Making one cannot fail, and writes nothing.
///
/// It serializes, with `serde_json` only, as the part of a request that it fills: `{"system"?, "messages"}`, or
/// `{"instructions"?, "input"}` for Responses and `{"systemInstruction"?, "contents"}` for Gemini.
///
/// ```
/// use chatledger::{Context, Event, Json, Projection, Provider, ProviderMessage, Record, RepairKind, Transcript};
///
/// let call = Json::parse(r#"{"role": "assistant", "tool_calls": [
///     {"id": "call_1", "type": "function", "function": {"name": "book", "arguments": "{}"}}
/// ]}"#)?;
/// let mut transcript = Transcript::default();
/// for (position, message) in [(1, ProviderMessage::user("Book it")), (2, ProviderMessage::new(Provider::OpenAi, call))] {
///     transcript.apply(&Record::new(position, Event::new(&"c".parse()?, message)?));
/// }
/// let context = Context::of(&transcript, Provider::Anthropic);
/// assert_eq!(context.messages.len(), 3);
/// assert_eq!(context.repairs[0].kind, RepairKind::UnansweredCall);
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The system prompt, in the provider's format. That of Chat Completions is among the messages.
    pub system: Option<Json>,
    /// The messages, in the provider's format.
    pub messages: Vec<Json>,
    /// Where the history departs from the log, in the order of the evidence.
    pub repairs: Vec<Repair>,
    /// Calls of open runs that may yet get a result. Until they do, the history says that the outcome is unknown.
    pub pending: Vec<PendingCall>,
    /// Whether the last message is the assistant's. Anthropic takes that as a prefill, which newer models refuse.
    pub ends_with_reply: bool,
    /// What it takes, if it was made for a [budget](super::ContextOptions::max_tokens). That is more than the budget
    /// only if the system prompt and the user's last message leave no room.
    pub tokens: Option<usize>,
    provider: Provider,
}

/// A window with its messages: those of its landmarks, and then those of its slots.
pub(crate) struct Excerpt<M> {
    pub window: Window,
    pub messages: Vec<M>,
}

/// A history, with what a budget must know to make a shorter one.
pub(super) struct Rendering {
    pub context: Context,
    /// How many of the messages are sent wherever it begins, such as the system prompt.
    pub preamble_len: usize,
    /// Empty unless there is a budget.
    pub turns: Vec<TurnStart>,
    pub step_count: usize,
    /// Oldest first. Empty unless there is a budget.
    pub bills: Vec<Bill>,
}

/// A user's message at which a history could begin.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TurnStart {
    /// Its index among the history's messages.
    pub index: usize,
    pub position: Position,
    /// What [`ContextOptions::last`](super::ContextOptions::last) must be for that.
    pub message_count: usize,
}

impl Serialize for Context {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let format = self.provider.format();
        let mut request = serializer.serialize_map(None)?;
        if let Some(system) = &self.system {
            request.serialize_entry(format.prompt_keys()[0], system)?;
        }
        request.serialize_entry(format.list_key(), &self.messages)?;
        request.end()
    }
}

impl<M: Borrow<Message>> Excerpt<M> {
    pub(super) fn render(&self, plan: Option<&TurnPlan>) -> Rendering {
        let Self { window, messages } = self;
        let provider = window.options.provider;
        let mut repairs = Repairs::default();
        let mut pending = Vec::new();
        let mut history = WrittenHistory::default();
        let mut step_count = 0;
        if let Some(target) = &provider.target(window.options.host) {
            let messages = Vec::from_iter(messages.iter().map(M::borrow));
            let docs = Docs::of(&messages);
            let originals = Originals::read(&docs, provider);
            let mut drafts = drafts(window, &messages, &originals, target);
            step_count = long_turn::step_count(&drafts);
            // A result that the plan leaves out has its call, so this comes first.
            compare::report_orphans(window, &drafts, &mut repairs);
            if let Some(plan) = plan {
                plan.apply(&mut drafts, &mut repairs);
            }
            limits::enforce(&mut drafts, &target.limits, &mut repairs);
            let given = GivenMessages::of(&drafts, &originals, target, &mut repairs);
            let turns = pair(drafts, &originals, target, &mut repairs, &mut pending);
            history = (target.write)(turns, &mut repairs);
            given.compare(provider, &history, &mut repairs);
        } else {
            repairs.note(
                RepairKind::Unsupported,
                Provenance(0),
                format!("no model takes the format `{provider}`"),
            );
        }
        repairs.changes.sort_by_key(|change| change.origin);

        let (preamble_len, turns) = self.find_turns(&history);
        let bills =
            if window.options.max_tokens.is_some() { self.find_bills(&history, &turns) } else { Vec::new() };
        let context = Context {
            system: history.prompt,
            messages: history.messages.into_iter().map(|message| message.json).collect(),
            repairs: repairs.changes.into_iter().map(Repair::of).collect(),
            pending,
            ends_with_reply: history.ends_with_reply,
            tokens: None,
            provider,
        };
        Rendering { context, preamble_len, turns, step_count, bills }
    }

    /// The requests that led to a history's replies. One that has its beginning starts with an empty request.
    fn find_bills(&self, history: &WrittenHistory, turns: &[TurnStart]) -> Vec<Bill> {
        let mut bills = Vec::new();
        let mut sent = 0;
        if self.window.is_cut {
            // Before its first whole turn, there may be gaps.
            sent = turns.first().map_or(history.messages.len(), |first| first.index);
        } else {
            bills.push(Bill { messages: 0, tokens: 0 });
        }
        let mut requests: HashMap<Position, usize> =
            HashMap::from_iter(self.messages.iter().filter_map(|message| match &message.borrow().kind {
                MessageKind::Assistant(reply) => reply.sole_request(),
                _ => None,
            }));
        // A reply that a summary has kept had another history before it.
        let preamble_end = self.window.preamble.iter().max();
        requests.retain(|position, _| Some(position) > preamble_end);
        let replies = history.messages.iter().enumerate().skip(sent);
        bills.extend(replies.filter_map(|(index, message)| {
            Some(Bill { messages: index, tokens: requests.remove(&Position::from(message.origin.0))? })
        }));
        bills
    }

    /// How many of a history's messages are its preamble, and where its turns begin.
    fn find_turns(&self, history: &WrittenHistory) -> (usize, Vec<TurnStart>) {
        let positions = history.messages.iter().map(|message| Position::from(message.origin.0));
        let preamble_len =
            positions.clone().take_while(|position| self.window.preamble.contains(position)).count();
        let mut turns = Vec::<TurnStart>::new();
        for (index, position) in positions.enumerate().skip(preamble_len) {
            // One event may be written as several messages, and its turn begins at the first.
            if let Some(&message_count) = self.window.turn_starts.get(&position)
                && turns.last().is_none_or(|last| last.position < position)
            {
                turns.push(TurnStart { index, position, message_count });
            }
        }
        (preamble_len, turns)
    }
}
