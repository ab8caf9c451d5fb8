//! The rules for runs, messages, calls and sequences.
//!
//! The rules remember each open run, and of an ended one only its ID. An event is checked against that and then
//! applied, in this order:
//!
//! | The event | Is refused as | If |
//! |---|---|---|
//! | Any of a run | `RunTerminated` | The run has ended |
//! | Content | `MessageClosed`, `MessageAlreadyStarted`, `MessageNotStarted` | It is not between its message's start and end |
//! | A call, or a result | `ToolCallRepeated`, `ToolCallMissing` | The run has made that call, or has not |
//! | A run's end | `MessageOpen` | One of its messages has not ended |
//! | Any with a sequence | `SequenceNotIncreasing` | That is not above the last of its family key |
//!
//! The committer applies events before they are durable, so that the next in a batch is checked against them. If the
//! write then fails, it takes them back with their [`Undo`]s. That costs what the events changed, where a copy of the
//! state would cost all that the conversation has open.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};

use crate::event::{
    AgentRun, Body, Content, ContentFact, Event, FamilyKey, MessageId, Refusal, RefusalCode, RunFact, RunId,
    RunOutcome, ToolCallId, Uuid,
};

/// All that the rules remember of a conversation, apart from its event IDs.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct Rules {
    open: BTreeMap<RunId, RunState>,
    finished: Finished,
    session_sequence: Option<u64>,
}

/// A run with events and no end.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct RunState {
    pub agent: AgentProgress,
    pub messages: BTreeMap<MessageId, MessageProgress>,
    pub calls: BTreeMap<ToolCallId, CallProgress>,
    tool_sequences: BTreeMap<Uuid, u64>,
}

/// What a run's own events have said so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct AgentProgress {
    sequence: Option<u64>,
    pub parent: Option<RunId>,
    pub awaits_intervention: bool,
    pub is_asked_to_stop: bool,
}

/// How far a streamed message has come.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(crate) struct MessageProgress {
    sequence: u64,
    pub closed: bool,
}

/// How far a streamed call has come.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct CallProgress {
    pub tool: String,
    pub answered: bool,
}

/// What one event replaced. Taking events back, last first, restores the state exactly.
pub(crate) enum Undo {
    Nothing,
    /// The last sequence of the session events.
    Session(Option<u64>),
    /// It was the run's first event, so removing the run takes back all of it.
    Opened(RunId),
    /// The run as it was, unless its end was its only event.
    Finished(RunId, Option<Box<RunState>>),
    Agent(RunId, AgentProgress),
    /// The call had no answer.
    Answered(RunId, ToolCallId),
    /// The last sequence of that tool execution.
    Tool(RunId, Uuid, Option<u64>),
    /// The message as it was, and the call as it was if the event is about one.
    Content(RunId, MessageId, Option<MessageProgress>, Option<Box<(ToolCallId, Option<CallProgress>)>>),
}

impl Rules {
    /// Checks a new event and, if it passes, applies it.
    pub fn admit(&mut self, event: &Event) -> Result<Undo, Refusal> {
        self.check(event.body()).map_err(|refusal| refusal.of_event(event.id()))?;
        Ok(self.apply(event.body()))
    }

    pub fn open_runs(&self) -> &BTreeMap<RunId, RunState> {
        &self.open
    }

    /// The events that break off an open run and its open messages. Their sequences are yet to be filled in.
    pub fn ending(&self, run: RunId, outcome: RunOutcome, reason_code: &str) -> Vec<Body> {
        let Some(state) = self.open.get(&run) else { return Vec::new() };
        // The views know a stopped reply by this reason, and show any other as an error.
        let of_messages = if outcome == RunOutcome::Cancelled { RunOutcome::STOPPED } else { reason_code };
        let failed = ContentFact::Failed { reason_code: of_messages.into() };
        let messages =
            state.open_messages().map(|id| Content::new(run, id.clone(), 0, failed.clone()).into());
        let finished = RunFact::Finished { outcome, reason_code: Some(reason_code.into()) };
        messages.chain([AgentRun::new(run, 0, finished).into()]).collect()
    }

    fn check(&self, body: &Body) -> Result<(), Refusal> {
        let run = body.run_id().and_then(|id| self.open.get(&id));
        if let Some(id) = body.run_id().filter(|id| run.is_none() && self.finished.0.contains(id)) {
            return Err(Refusal::new(RefusalCode::RunTerminated, format!("the run {id} has ended")));
        }
        // Each family counts on its own: a message, a tool execution, a run, and the session.
        let (sequence, last) = match body {
            Body::Content(content) => (Some(content.sequence), check_content(run, content)?),
            Body::ToolExecution(tool) => {
                (Some(tool.sequence), run.and_then(|run| run.tool_sequences.get(&tool.tool_call_id).copied()))
            }
            Body::AgentRun(agent) => {
                if let RunFact::Finished { .. } = agent.fact
                    && let Some(id) = run.and_then(|run| run.open_messages().next())
                {
                    let reason = format!("the run cannot end while its message `{id}` is open");
                    return Err(Refusal::new(RefusalCode::MessageOpen, reason));
                }
                (Some(agent.sequence), run.and_then(|run| run.agent.sequence))
            }
            _ => (body.sequence().map(|(_, sequence)| sequence), self.session_sequence),
        };
        match sequence.zip(last) {
            Some((sequence, last)) if sequence <= last => {
                let reason =
                    format!("its sequence {sequence} is not above {last}, the last of its family key");
                let field = if body.run_id().is_some() { "event.sequence" } else { "event.durable.seq" };
                Err(Refusal::new(RefusalCode::SequenceNotIncreasing, reason).in_field(field))
            }
            _ => Ok(()),
        }
    }

    /// Applies an event without checking it, as for one that is stored.
    pub fn apply(&mut self, body: &Body) -> Undo {
        if let Body::Call(update) = body
            && update.fact.ends_the_call()
        {
            return self.answer(&update.call_id);
        }
        let Some(id) = body.run_id() else {
            let Some((_, sequence)) = body.sequence() else { return Undo::Nothing };
            return Undo::Session(self.session_sequence.replace(sequence));
        };
        if matches!(body, Body::AgentRun(agent) if matches!(agent.fact, RunFact::Finished { .. })) {
            self.finished.0.insert(id);
            return Undo::Finished(id, self.open.remove(&id).map(Box::new));
        }
        if let Some(run) = self.open.get_mut(&id) {
            return run.apply(id, body);
        }
        // A run needs no `started` event: any event opens it.
        self.open.entry(id).or_default().apply(id, body);
        Undo::Opened(id)
    }

    /// Notes that a call of an open run was answered from outside it. No rule reads that, but the list of open runs does.
    fn answer(&mut self, call_id: &str) -> Undo {
        // An ID that no streamed call could have is that of a whole message's call, which the rules do not follow.
        let Ok(call_id) = call_id.parse() else { return Undo::Nothing };
        for (run_id, run) in self.open.iter_mut().rev() {
            if let Some(call) = run.calls.get_mut(&call_id).filter(|call| !call.answered) {
                call.answered = true;
                return Undo::Answered(*run_id, call_id);
            }
        }
        Undo::Nothing
    }

    fn open_run(&mut self, id: RunId) -> &mut RunState {
        self.open
            .get_mut(&id)
            .unwrap_or_else(|| unreachable!("events are taken back last first, so their run is open"))
    }

    /// Takes back the last event that was applied and is not yet taken back.
    pub fn undo(&mut self, undo: Undo) {
        fn restore<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        match undo {
            Undo::Nothing => {}
            Undo::Session(sequence) => self.session_sequence = sequence,
            Undo::Opened(id) => restore(&mut self.open, id, None),
            Undo::Finished(id, run) => {
                self.finished.0.remove(&id);
                restore(&mut self.open, id, run.map(|run| *run));
            }
            Undo::Agent(id, agent) => self.open_run(id).agent = agent,
            Undo::Answered(id, call) => {
                self.open_run(id).calls.entry(call).and_modify(|call| call.answered = false);
            }
            Undo::Tool(id, call, last) => restore(&mut self.open_run(id).tool_sequences, call, last),
            Undo::Content(id, message_id, message, call) => {
                let run = self.open_run(id);
                restore(&mut run.messages, message_id, message);
                if let Some((call_id, call)) = call.map(|call| *call) {
                    restore(&mut run.calls, call_id, call);
                }
            }
        }
    }
}

/// Checks the message and the call, and gives the message's last sequence.
fn check_content(run: Option<&RunState>, content: &Content) -> Result<Option<u64>, Refusal> {
    use RefusalCode::*;
    let message = run.and_then(|run| run.messages.get(&content.message_id));
    let called = |id| run.is_some_and(|run| run.calls.contains_key(id));
    let of_message = |code, what: &str| {
        let reason = format!("the message `{}` {what}", content.message_id);
        Err(Refusal::new(code, reason).in_field("event.facts.messageId"))
    };
    let of_call = |code, id, what: &str| {
        Err(Refusal::new(code, format!("the run has {what} call `{id}`")).in_field("event.facts.toolCallId"))
    };
    match (&content.fact, message) {
        (_, Some(MessageProgress { closed: true, .. })) => of_message(MessageClosed, "has ended"),
        (ContentFact::Started, Some(_)) => of_message(MessageAlreadyStarted, "was started before"),
        (ContentFact::Started, None) => Ok(None),
        (_, None) => of_message(MessageNotStarted, "was never started"),
        (ContentFact::ToolCall { id, .. }, _) if called(id) => {
            of_call(ToolCallRepeated, id, "already made a")
        }
        (ContentFact::ToolResult { id, .. }, _) if !called(id) => of_call(ToolCallMissing, id, "made no"),
        (_, Some(message)) => Ok(Some(message.sequence)),
    }
}

impl RunState {
    pub fn open_messages(&self) -> impl Iterator<Item = &MessageId> {
        self.messages.iter().filter(|(_, message)| !message.closed).map(|(id, _)| id)
    }

    /// The next sequence under one of this run's keys, counting from 1.
    pub fn next_sequence(&self, key: &FamilyKey) -> u64 {
        let last = match key {
            FamilyKey::Tool(_, call) => self.tool_sequences.get(call).copied(),
            FamilyKey::Content(_, message) => self.messages.get(message).map(|message| message.sequence),
            FamilyKey::Agent(_) | FamilyKey::Session => self.agent.sequence,
        };
        last.unwrap_or(0) + 1
    }

    fn apply(&mut self, id: RunId, body: &Body) -> Undo {
        match body {
            Body::AgentRun(event) => {
                let before = self.agent;
                let awaits_intervention = match event.fact {
                    RunFact::InterventionRequested(_) => true,
                    RunFact::InterventionReceived { .. } | RunFact::CancellationRequested { .. } => false,
                    _ => before.awaits_intervention,
                };
                // Not every event of a run repeats its parent.
                let parent = event.parent_run_id.or(before.parent);
                let is_asked_to_stop =
                    before.is_asked_to_stop || matches!(event.fact, RunFact::CancellationRequested { .. });
                self.agent = AgentProgress {
                    sequence: Some(event.sequence),
                    parent,
                    awaits_intervention,
                    is_asked_to_stop,
                };
                Undo::Agent(id, before)
            }
            Body::ToolExecution(tool) => Undo::Tool(
                id,
                tool.tool_call_id,
                self.tool_sequences.insert(tool.tool_call_id, tool.sequence),
            ),
            Body::Content(content) => {
                let closed = matches!(content.fact, ContentFact::Completed | ContentFact::Failed { .. });
                let message = MessageProgress { sequence: content.sequence, closed };
                let call = match &content.fact {
                    ContentFact::ToolCall { id, name, .. } => {
                        Some((id, CallProgress { tool: name.clone(), answered: false }))
                    }
                    ContentFact::ToolResult { id, name, .. } => {
                        Some((id, CallProgress { tool: name.clone(), answered: true }))
                    }
                    _ => None,
                };
                let call = call.map(|(id, call)| Box::new((id.clone(), self.calls.insert(id.clone(), call))));
                let before = self.messages.insert(content.message_id.clone(), message);
                Undo::Content(id, content.message_id.clone(), before, call)
            }
            _ => Undo::Nothing,
        }
    }
}

/// The runs that have ended. Decoding builds the set in one pass, since a long conversation has many.
#[derive(Clone, Debug, Default, PartialEq, Encode)]
struct Finished(BTreeSet<RunId>);

impl<C> Decode<C> for Finished {
    fn decode<D: bincode::de::Decoder<Context = C>>(
        decoder: &mut D,
    ) -> Result<Self, bincode::error::DecodeError> {
        Ok(Self(Vec::decode(decoder)?.into_iter().collect()))
    }
}

bincode::impl_borrow_decode!(Finished);
