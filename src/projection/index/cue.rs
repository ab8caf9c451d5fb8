//! What an event does to the list of messages, as far as the event alone tells.

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::event::{
    AgentRun, BlockKind, Body, Content, ContentFact, Event, Key, Opening, Position, ProviderMessage, RunFact,
    RunId, SessionFact, Space, Speaker, Speech, StepEdit, call_key,
};

/// As much of a message's type as routing, and choosing a context, must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    System,
    User,
    /// An assistant message that came whole.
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

/// A message answers to the key of its ID, and perhaps to an alias: its run and ID, or its shell call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Cue {
    /// Appends a message.
    Open { role: Role, id: Key, alias: Option<Key> },
    /// Edits the streamed message with that alias or, if there never was one, appends a message.
    Replace { id: Key, alias: Key },
    /// Edits the last message that answers to the key.
    Edit(Key),
    /// The same, and ends a step, so that the next step need not close it.
    End(Key),
    /// Removes a provisional message.
    Withdraw(Key),
    /// The message that this event's last cue reached makes a call, which may also have a key in its run.
    Call { call: Key, in_run: Option<Key> },
    /// The event, or its block of that index, answers the nearest open call with that key.
    Settle { call: Key, block: u32, partial: bool },
    /// Hides the last message with that ID, and all after it.
    HideFrom(Key),
    /// Hides all after the last message with that ID.
    HideAfter(Key),
    /// The run's unanswered calls will stay so.
    RunEnded(RunId),
}

impl Cue {
    /// Gives `out` the cues of an event, in order. A `message` event has none without its `speech`.
    #[inline]
    pub fn each(event: &Event, speech: Option<&Speech<'_>>, mut out: impl FnMut(Cue)) {
        match event.body() {
            Body::Content(content) => of_content(content, out),
            Body::Session(session) => of_session(&session.fact, out),
            Body::Message(message) => {
                speech.into_iter().for_each(|speech| of_message(event, message, speech, &mut out));
            }
            Body::Rewind(rewind) => out(Self::HideFrom(Key::of(Space::Message, &rewind.before))),
            Body::AgentRun(AgentRun { run_id, fact: RunFact::Finished { .. }, .. }) => {
                out(Self::RunEnded(*run_id))
            }
            _ => {}
        }
    }
}

#[inline]
fn of_content(content: &Content, mut out: impl FnMut(Cue)) {
    let id = Key::of(Space::Message, content.message_id.as_str());
    let alias = id.in_run(content.run_id);
    match &content.fact {
        ContentFact::Started => out(Cue::Open { role: Role::Stream, id, alias: Some(alias) }),
        ContentFact::TextDelta(_)
        | ContentFact::ReasoningDelta(_)
        | ContentFact::Completed
        | ContentFact::Failed { .. } => out(Cue::Edit(alias)),
        ContentFact::ToolCall { id, .. } => {
            let call = call_key(id.as_str(), false);
            out(Cue::Edit(alias));
            out(Cue::Call { call, in_run: Some(call.in_run(content.run_id)) });
        }
        ContentFact::ToolResult { id, .. } => {
            out(Cue::Settle {
                call: call_key(id.as_str(), false).in_run(content.run_id),
                block: 0,
                partial: false,
            });
        }
    }
}

#[inline]
fn of_session(fact: &SessionFact, mut out: impl FnMut(Cue)) {
    match fact {
        SessionFact::Open { id, opening } => {
            let provisional = || Key::of(Space::Compaction, id);
            let (role, alias) = match &**opening {
                Opening::Prompt { .. } => (Role::User, None),
                Opening::AgentSwitched(_) | Opening::ModelSwitched(_) => (Role::Switch, None),
                Opening::ContextUpdated(_) => (Role::System, None),
                Opening::Synthetic { .. } => (Role::Aside, None),
                Opening::Shell { call_id, .. } => (Role::Aside, Some(Key::of(Space::Shell, call_id))),
                Opening::CompactionStarted { .. } => (Role::Provisional, Some(provisional())),
                Opening::CompactionEnded { .. } => (Role::Compaction, None),
                Opening::Step { .. } => (Role::Step, None),
            };
            if matches!(role, Role::Provisional | Role::Compaction) {
                out(Cue::Withdraw(provisional()));
            }
            out(Cue::Open { role, id: Key::of(Space::Message, id), alias });
        }
        SessionFact::Step(step, StepEdit::Ended(_) | StepEdit::Failed(_)) => out(Cue::End(*step)),
        SessionFact::Step(key, _)
        | SessionFact::ShellEnded { call: key, .. }
        | SessionFact::CompactionDelta { compaction: key, .. } => out(Cue::Edit(*key)),
        SessionFact::RevertCommitted { boundary } => out(Cue::HideAfter(*boundary)),
        SessionFact::Nothing => {}
    }
}

fn of_message(event: &Event, message: &ProviderMessage, speech: &Speech<'_>, mut out: impl FnMut(Cue)) {
    let id = Key::of(Space::Message, message.transcript_id(event.id()));
    let open = |role| Cue::Open { role, id, alias: None };
    match (speech.speaker, message.run_id.filter(|_| message.message_id.is_some())) {
        (Speaker::Assistant, Some(run)) => out(Cue::Replace { id, alias: id.in_run(run) }),
        (Speaker::Assistant, None) => out(open(Role::Reply)),
        (Speaker::System, _) => out(open(Role::System)),
        (Speaker::User, _) => out(open(Role::User)),
        (Speaker::Tool, _) => {}
    }
    for (block, it) in (0..).zip(&speech.blocks) {
        match &it.kind {
            BlockKind::Call(call) => out(Cue::Call { call: call_key(&call.id, call.server), in_run: None }),
            BlockKind::Result(result) => {
                out(Cue::Settle {
                    call: call_key(&result.id, result.server),
                    block,
                    partial: result.partial,
                });
            }
            _ => {}
        }
    }
}

/// A cue that `count` events in a row give, from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Entry {
    pub first: Position,
    pub count: u64,
    pub cue: Cue,
}

/// The cues of a stretch of a conversation: its message index. A stream of deltas takes one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Cues(pub(super) Vec<Entry>);

impl Cues {
    /// Takes the event that follows those taken so far.
    #[inline]
    pub fn push(&mut self, position: Position, event: &Event) {
        event.with_speech(|speech| {
            Cue::each(event, speech, |cue| self.add(Entry { first: position, count: 1, cue }))
        });
    }

    /// Adds the stretch that follows this one.
    pub fn append(&mut self, later: Cues) {
        later.0.into_iter().for_each(|entry| self.add(entry));
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn add(&mut self, entry: Entry) {
        match self.0.last_mut() {
            Some(last)
                if matches!(entry.cue, Cue::Edit(_))
                    && last.cue == entry.cue
                    && last.first.plus(last.count) == entry.first =>
            {
                last.count = last.count.saturating_add(entry.count);
            }
            _ => self.0.push(entry),
        }
    }
}
