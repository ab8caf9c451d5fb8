//! One message while its events are applied. It sees only the events that the router sends to it.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Answer, Message, MessageKind, Part, Reply, Round, Times, ToolStatus, ToolUse};
use crate::event::{Body, Key, Position, Record, Speech, Timestamp, call_key};
use crate::projection::Effect;

/// A record, with its provider's message already read if it has one.
pub(crate) struct Source<'a> {
    pub record: &'a Record,
    pub speech: Option<&'a Speech<'a>>,
}

impl Source<'_> {
    #[inline]
    pub fn affect(&self, draft: &mut Option<Draft>, effect: Effect) {
        let event = &self.record.event;
        let now = Moment { position: self.record.position, time: event.occurred_at() };
        match (effect, draft, event.body(), self.speech) {
            (Effect::Edit, Some(draft), Body::Content(content), _) => draft.stream(now, &content.fact),
            (Effect::Edit, Some(draft), Body::Session(session), _) => draft.edit(now, &session.fact),
            (Effect::Edit, Some(draft), Body::Message(message), Some(speech)) => {
                draft.replace(now, message, speech)
            }
            (Effect::Open, draft, Body::Content(content), _) => *draft = Some(Draft::streamed(now, content)),
            (Effect::Open, draft, Body::Session(session), _) => *draft = Draft::of_session(now, session),
            (Effect::Open, draft, Body::Message(message), Some(speech)) => {
                *draft = Some(Draft::whole(now, message.transcript_id(event.id()), message, speech));
            }
            (Effect::Settle(_), Some(draft), Body::Content(content), _) => draft.stream(now, &content.fact),
            (Effect::Settle(block), Some(draft), _, Some(speech)) => {
                draft.settle_by_block(now, speech, block)
            }
            (Effect::Supersede, Some(draft), ..) => draft.finish(now),
            _ => {}
        }
    }
}

/// Where and when an event stands.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub position: Position,
    pub time: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub message: Message,
    /// The last part that has each key.
    pub(super) parts: HashMap<Key, usize>,
    /// The calls that a result may settle, oldest first, in case one message uses an ID twice.
    pub(super) unanswered: HashMap<Key, VecDeque<usize>>,
    /// Whether a result or a final message has come, so that the next part begins a round.
    pub(super) round_is_over: bool,
}

impl Draft {
    pub(super) fn new(now: Moment, id: &str, kind: MessageKind, finished: bool) -> Self {
        let message = Message {
            id: id.to_owned(),
            kind,
            time: Times::since(now.time),
            metadata: None,
            position: now.position,
            finished,
            changed: now.position,
            original: None,
        };
        Self { message, parts: HashMap::default(), unanswered: HashMap::default(), round_is_over: false }
    }

    pub(super) fn assistant(now: Moment, reply: Reply) -> MessageKind {
        let rounds = vec![Round { first: 0, position: now.position, original: None }];
        MessageKind::Assistant(Box::new(Reply { rounds, ..reply }))
    }

    #[inline]
    pub(super) fn reply(&mut self) -> Option<&mut Reply> {
        if let MessageKind::Assistant(reply) = &mut self.message.kind { Some(reply) } else { None }
    }

    #[inline]
    pub(super) fn part(&mut self, key: Key) -> Option<&mut Part> {
        let index = *self.parts.get(&key)?;
        self.reply()?.content.get_mut(index)
    }

    /// Appends a part, and gives its index.
    pub(super) fn push(&mut self, key: Option<Key>, part: Part) -> Option<usize> {
        let content = &mut self.reply()?.content;
        let index = content.len();
        content.push(part);
        self.parts.extend(key.map(|key| (key, index)));
        Some(index)
    }

    /// Appends a call that results find by its ID.
    pub(super) fn push_call(&mut self, tool: Box<ToolUse>) {
        let (key, open) = (tool.key(), tool.state.status == ToolStatus::Running);
        if let Some(index) = self.push(Some(key), Part::Tool(tool)).filter(|_| open) {
            self.unanswered.entry(key).or_default().push_back(index);
        }
    }

    /// Notes a result, and gives its call to the caller, who fills in the output.
    pub(super) fn settle(&mut self, now: Moment, key: Key, status: ToolStatus) -> Option<&mut ToolUse> {
        let waiting = self.unanswered.get_mut(&key)?;
        let is_final = status != ToolStatus::Running;
        let index = if is_final { waiting.pop_front()? } else { *waiting.front()? };
        self.round_is_over |= index >= self.reply()?.rounds.last()?.first;
        let tool = self.reply()?.content.get_mut(index)?.tool_mut()?;
        tool.state.status = status;
        tool.time.completed = now.time.filter(|_| is_final);
        tool.answer = Some(Answer::at(now.position));
        Some(tool)
    }

    pub(super) fn finish(&mut self, now: Moment) {
        self.message.finished = true;
        self.message.time.completed = now.time;
    }

    pub(super) fn fail(&mut self, now: Moment, error: &str) {
        self.finish(now);
        if let Some(reply) = self.reply() {
            (reply.finish, reply.error) = (Some("error".to_owned()), Some(error.to_owned()));
        }
    }
}

impl ToolUse {
    pub(super) fn key(&self) -> Key {
        call_key(&self.id, self.provider_executed())
    }
}
