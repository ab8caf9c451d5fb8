//! What an event does to the list of messages, as far as the event alone tells.
//!
//! An op says what to look for, and not what is there. A delta gives `Edit` whether or not its message exists or is
//! hidden, and the router finds out. That is what lets an index write ops as events come, without reading anything.
//!
//! Ops are stored. A change to them, or to the ops that some event gives, needs a new version of the index.

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::call_keys::CallKeys;
use crate::event::{
    AgentRun, Body, CallFact, CallUpdate, Content, ContentFact, Event, Key, Opening, Position,
    ProviderMessage, RunFact, RunId, SessionFact, Space, StepEdit,
};
use crate::message::{BlockKind, Input, ParsedMessage, Placement, Role};

/// As much of a message's type as routing, and choosing a context, must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SlotKind {
    System,
    /// A user's message with words, which can give the conversation its title.
    User,
    /// A user's message with none.
    Wordless,
    /// An assistant message of `message` events.
    Reply,
    /// An assistant message of `content` events.
    Stream,
    /// An assistant message of `session` events.
    Step,
    /// A shell command or a synthetic text.
    Aside,
    /// A switch of agent or model, which the model is not told.
    Switch,
    /// A compaction that is still being written. It answers to its alias only.
    Provisional,
    Compaction,
}

impl SlotKind {
    pub fn is_users(self) -> bool {
        matches!(self, Self::User | Self::Wordless)
    }

    /// Whether a model is told of it.
    pub fn is_told(self) -> bool {
        !matches!(self, Self::Switch | Self::Provisional)
    }

    /// Whether a whole message of this kind may take the place of an earlier one.
    pub fn may_replace(self, earlier: Self) -> bool {
        self == earlier
            || (self.is_users() && earlier.is_users())
            || (self == Self::Reply && earlier == Self::Stream)
    }

    /// `None` for one that holds only results, or is not of its format.
    pub fn of_message(message: &ProviderMessage) -> Option<Self> {
        Self::of_parsed(&message.parse(message.message.doc().root()).ok()?)
    }

    fn of_parsed(parsed: &ParsedMessage<'_>) -> Option<Self> {
        match parsed.role {
            Role::System => Some(Self::System),
            Role::User => Some(Self::of_user(parsed.blocks.iter().filter_map(|block| block.text()))),
            Role::Assistant => Some(Self::Reply),
            Role::Tool => None,
        }
    }

    fn of_user<'t>(mut texts: impl Iterator<Item = &'t str>) -> Self {
        if texts.any(|text| !text.trim().is_empty()) { Self::User } else { Self::Wordless }
    }
}

/// A message answers to the key of its ID, and perhaps to an alias: its run and ID, or its shell call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Op {
    /// Appends a message.
    Open { kind: SlotKind, id: Key, alias: Option<Key> },
    /// A whole message. It edits the streamed one with the alias `stream`. If there never was one, it goes where its
    /// format puts it. One that may replace another has a `gist`: a hash of all in it that would outlast its own
    /// replacement.
    Write { kind: SlotKind, id: Key, stream: Option<Key>, placement: Placement, gist: Option<u64> },
    /// Edits the last message that answers to the key.
    Edit(Key),
    /// The same, and ends a step, so that the next step need not close it.
    End(Key),
    /// Edits it with a `content` event that does nothing but add text or reasoning.
    Delta { alias: Key, is_reasoning: bool },
    /// Removes a provisional message.
    Withdraw(Key),
    /// The message that this event has reached makes a call. One that came with its result is not open.
    Call { keys: CallKeys, is_open: bool },
    /// That message holds a provider's summary of all before it.
    Summarize,
    /// That message is a compaction, which does not replace the last message with this ID or any after it.
    KeepFrom(Key),
    /// The same, for the messages that were made at this position or later.
    KeepSince(Position),
    /// That message belongs to a run that may have ended before it.
    InRun(RunId),
    /// The event, or its block of that index, answers the nearest open call that shares a key with it. With
    /// `made_at`, it is a call that the event at that position told of.
    Settle {
        keys: CallKeys,
        made_at: Option<Position>,
        block: u32,
        is_partial: bool,
        by_provider: bool,
        is_in_an_item: bool,
    },
    /// The event asks or tells whether that call may run.
    Review { keys: CallKeys, made_at: Option<Position> },
    /// Hides the items from that place on.
    Pop(Position),
    /// Hides the last message with that ID.
    Hide(Key),
    /// Hides the last message with that ID, and all after it.
    HideFrom(Key),
    /// Hides all after the last message with that ID.
    HideAfter(Key),
    /// The run's unanswered calls will stay so.
    RunEnded(RunId),
}

impl Op {
    /// Gives `out` the ops of an event, in order. A `message` event comes with its message `parsed`.
    #[inline]
    pub fn each(event: &Event, parsed: Option<&ParsedMessage<'_>>, mut out: impl FnMut(Op)) {
        match (event.body(), parsed) {
            (Body::Content(content), _) => of_content(event, content, out),
            (Body::Session(session), _) => of_session(&session.fact, out),
            (Body::Message(message), Some(parsed)) => of_message(event, message, parsed, out),
            (Body::Call(update), _) => out(of_call(update)),
            (Body::Pop(pop), _) => out(Self::Pop(pop.from)),
            (Body::Hide(hide), _) => out(Self::Hide(Key::of(Space::Message, &hide.message_id))),
            (Body::Compaction(compaction), _) => {
                out(Self::Open {
                    kind: SlotKind::Compaction,
                    id: Key::of(Space::Message, event.id().as_str()),
                    alias: None,
                });
                if let Some(position) = compaction.keep_from {
                    out(Self::KeepSince(position));
                }
            }
            (Body::Rewind(rewind), _) => out(Self::HideFrom(Key::of(Space::Message, &rewind.before))),
            (Body::AgentRun(AgentRun { run_id, fact: RunFact::Finished { .. }, .. }), _) => {
                out(Self::RunEnded(*run_id))
            }
            _ => {}
        }
    }

    /// The keys that this op brings into the conversation, and that a later op may refer to.
    pub fn introduced_keys(self) -> impl Iterator<Item = Key> {
        let keys = match self {
            Self::Open { id, alias, .. } => [Some(id), alias],
            Self::Write { id, .. } => [Some(id), None],
            Self::RunEnded(run) => [Some(Key::of_run_end(run)), None],
            _ => [None, None],
        };
        keys.into_iter().flatten()
    }
}

#[inline]
fn of_content(event: &Event, content: &Content, mut out: impl FnMut(Op)) {
    let id = Key::of(Space::Message, content.message_id.as_str());
    let alias = id.in_run(content.run_id);
    match &content.fact {
        ContentFact::Started => out(Op::Open { kind: SlotKind::Stream, id, alias: Some(alias) }),
        // A masked one also marks its message as redacted.
        fact @ (ContentFact::TextDelta(_) | ContentFact::ReasoningDelta(_)) if !event.is_redacted() => {
            out(Op::Delta { alias, is_reasoning: matches!(fact, ContentFact::ReasoningDelta(_)) })
        }
        ContentFact::TextDelta(_)
        | ContentFact::ReasoningDelta(_)
        | ContentFact::Completed
        | ContentFact::Failed { .. } => out(Op::Edit(alias)),
        ContentFact::ToolCall { id, .. } => {
            out(Op::Edit(alias));
            out(Op::Call { keys: CallKeys::of_streamed_call(id.as_str(), content.run_id), is_open: true });
        }
        ContentFact::ToolResult { id, .. } => {
            let keys = CallKeys::of_streamed_result(id.as_str(), content.run_id);
            out(Op::Settle {
                keys,
                made_at: None,
                block: 0,
                is_partial: false,
                by_provider: false,
                is_in_an_item: false,
            });
        }
    }
}

#[inline]
fn of_session(fact: &SessionFact, mut out: impl FnMut(Op)) {
    match fact {
        SessionFact::Open { id, opening } => {
            let provisional = || Key::of(Space::Compaction, id);
            let (kind, alias) = match &**opening {
                Opening::Prompt { text, .. } => (SlotKind::of_user([text.as_str()].into_iter()), None),
                Opening::AgentSwitched(_) | Opening::ModelSwitched(_) => (SlotKind::Switch, None),
                Opening::ContextUpdated(_) => (SlotKind::System, None),
                Opening::Synthetic { .. } => (SlotKind::Aside, None),
                Opening::Shell { call_id, .. } => (SlotKind::Aside, Some(Key::of(Space::Shell, call_id))),
                Opening::CompactionStarted { .. } => (SlotKind::Provisional, Some(provisional())),
                Opening::CompactionEnded { .. } => (SlotKind::Compaction, None),
                Opening::Step { .. } => (SlotKind::Step, None),
            };
            if matches!(kind, SlotKind::Provisional | SlotKind::Compaction) {
                out(Op::Withdraw(provisional()));
            }
            out(Op::Open { kind, id: Key::of(Space::Message, id), alias });
            if let Opening::CompactionEnded { tail_start: Some(first_kept), .. } = **opening {
                out(Op::KeepFrom(first_kept));
            }
        }
        SessionFact::Step(step, StepEdit::Ended(_) | StepEdit::Failed(_)) => out(Op::End(*step)),
        SessionFact::Step(key, _)
        | SessionFact::ShellEnded { call: key, .. }
        | SessionFact::CompactionDelta { compaction: key, .. } => out(Op::Edit(*key)),
        SessionFact::RevertCommitted { boundary } => out(Op::HideAfter(*boundary)),
        SessionFact::Nothing => {}
    }
}

fn of_call(update: &CallUpdate) -> Op {
    let keys = CallKeys::of_id(&update.call_id, false);
    match &update.fact {
        CallFact::ApprovalRequested | CallFact::Approved { .. } => {
            Op::Review { keys, made_at: update.position }
        }
        fact => Op::Settle {
            keys,
            made_at: update.position,
            block: 0,
            is_partial: !fact.ends_the_call(),
            by_provider: false,
            is_in_an_item: false,
        },
    }
}

fn of_message(event: &Event, message: &ProviderMessage, parsed: &ParsedMessage<'_>, mut out: impl FnMut(Op)) {
    if let Some(kind) = SlotKind::of_parsed(parsed) {
        let id = Key::of(Space::Message, message.transcript_id(event.id(), parsed));
        let run = message.run_id.filter(|_| kind == SlotKind::Reply);
        let stream = run.filter(|_| message.message_id.is_some()).map(|run| id.in_run(run));
        let gist = (parsed.placement == Placement::Replaces).then(|| gist(message, parsed));
        out(Op::Write { kind, id, stream, placement: parsed.placement, gist });
        if let Some(run) = run {
            out(Op::InRun(run));
        }
    }
    for (index, block) in (0..).zip(&parsed.blocks) {
        match &block.kind {
            BlockKind::Call(call) => {
                let is_open = call.result.as_ref().is_none_or(|result| result.is_partial);
                out(Op::Call { keys: CallKeys::of_call(call), is_open });
            }
            BlockKind::Result(result) => {
                out(Op::Settle {
                    keys: CallKeys::of_result(result),
                    made_at: None,
                    block: index,
                    is_partial: result.is_partial,
                    by_provider: result.by_provider,
                    is_in_an_item: true,
                });
            }
            BlockKind::Summary(_) => out(Op::Summarize),
            _ => {}
        }
    }
}

fn gist(message: &ProviderMessage, parsed: &ParsedMessage<'_>) -> u64 {
    let mut hash = Xxh3::new();
    let mut add = |fact: &dyn std::fmt::Debug| hash.update(format!("{fact:?}").as_bytes());
    add(&(&message.model, message.usage.as_ref().map(|usage| usage.as_str()), &message.finish, message.cost));
    for block in &parsed.blocks {
        match &block.kind {
            BlockKind::Call(call) => {
                let input = (!matches!(call.input, Input::Unfinished(_))).then(|| call.input.to_object());
                let result = call.result.as_ref().map(|result| (result.is_partial, result.failed));
                add(&(&call.id, &call.name, input.as_ref().map(|it| it.as_str()), &call.approval, result));
                add(&(call.by_provider, block.note.as_ref().map(|note| note.0.as_str())));
            }
            BlockKind::Summary(text) => add(text),
            _ => {}
        }
    }
    hash.digest()
}
