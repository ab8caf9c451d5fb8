//! One turn as chunks: after each record, what its replies have gained.
//!
//! The chunks depend on the records alone, so a client that resumes gets the very ones that it had before.

use std::collections::{BTreeMap, HashMap};

use chatledger::{
    Body, Message, Part, Passage, Position, Projection, Record, RunFact, RunId, RunOutcome, ToolStatus,
    ToolUse, Transcript,
};

use super::messages::{self, CallIds, Item, Metadata};
use super::turns::{ends_turn, reply};

#[derive(Default)]
pub(super) struct Chunker {
    transcript: Transcript,
    /// The latest run that is part of no other, while it is open.
    run: Option<RunId>,
    /// How that ended, and why.
    ending: Option<(RunOutcome, Option<String>)>,
    /// Whether opencode is at work: it has a prompt or tool results to answer, or is in a step.
    session_is_busy: bool,
    sent: Sent,
}

/// What the client has been told.
#[derive(Default)]
struct Sent {
    chunks: Vec<String>,
    /// How many of the first messages can gain nothing more.
    settled: usize,
    /// The position of the last reply that was begun.
    step: Option<Position>,
    is_interrupted: bool,
    /// By reply, kind and, where events name their passage, its index. Other passages of a kind count as one text,
    /// since a provider's final message may cut it anew.
    texts: BTreeMap<(Position, &'static str, Option<usize>), SentText>,
    open_texts: usize,
    /// By reply, ID and how often that came before in the reply: the client's ID for it, and how far it has come.
    calls: HashMap<(Position, String, usize), (String, Option<ToolStatus>)>,
    ids: CallIds,
}

#[derive(Default)]
struct SentText {
    bytes: usize,
    open_id: Option<String>,
}

impl Chunker {
    /// The turn that follows a record.
    pub fn after(boundary: Option<Record>) -> Self {
        let is_prompt = |it: Record| matches!(it.event.body(), Body::Session(it) if it.type_name() == "session.next.prompted");
        Self { session_is_busy: boundary.is_some_and(is_prompt), ..Self::default() }
    }

    pub fn is_in_progress(&self) -> bool {
        (self.run.is_some() || self.session_is_busy) && !self.sent.is_interrupted
    }

    pub fn take_chunks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.sent.chunks)
    }

    /// Takes a record from before the client came. What a rewind hides is never sent.
    pub fn replay(&mut self, record: &Record) {
        if starts_turn(record) {
            *self = Self::default();
        }
        self.transcript.apply(record);
        if takes_back(record) {
            (self.sent, self.session_is_busy) = (Sent::default(), false);
        }
        self.advance(record);
    }

    /// Takes a live record, and says whether the turn goes on.
    pub fn follow(&mut self, record: &Record) -> bool {
        if takes_back(record) || starts_turn(record) && self.sent.step.is_some() {
            return self.sent.end(Item::new("abort"));
        }
        self.transcript.apply(record);
        self.advance(record);
        if self.is_in_progress() {
            return true;
        }
        let last = self.transcript.messages().rev().find_map(reply);
        let last_error = last.and_then(|reply| reply.error.clone());
        match (self.ending.take(), last_error) {
            (Some((RunOutcome::Cancelled | RunOutcome::Denied, _)), _) => self.sent.end(Item::new("abort")),
            (Some((RunOutcome::Failed, reason)), error) => {
                self.fail(&reason.or(error).unwrap_or("failed".into()))
            }
            (None, Some(error)) => self.fail(&error),
            _ => {
                let reason = finish_reason(last.and_then(|reply| reply.finish.as_deref()));
                self.sent.end(Item::new("finish").with("finishReason", reason))
            }
        }
    }

    pub fn fail(&mut self, reason: &str) -> bool {
        self.sent.end(Item::new("error").with("errorText", reason))
    }

    fn advance(&mut self, record: &Record) {
        match record.event.body() {
            Body::AgentRun(run) => match &run.fact {
                _ if starts_turn(record) => self.run = Some(run.run_id),
                RunFact::Finished { outcome, reason_code } if self.run == Some(run.run_id) => {
                    (self.run, self.ending) = (None, Some((*outcome, reason_code.clone())));
                }
                RunFact::Finished { .. } => {}
                _ => self.run = self.run.or(Some(run.run_id)),
            },
            Body::Session(session) if session.type_name().starts_with("session.next.step.") => {
                let goes_on = |last: &Message| {
                    !last.finished || reply(last).is_some_and(|it| it.finish.as_deref() == Some("tool-calls"))
                };
                self.session_is_busy =
                    self.transcript.messages().rfind(|it| reply(it).is_some()).is_some_and(goes_on);
            }
            body => self.run = self.run.or(body.run_id()),
        }
        let unsettled =
            self.transcript.messages().rev().take(self.transcript.len().saturating_sub(self.sent.settled));
        let mut all_settled = true;
        for message in Vec::from_iter(unsettled).into_iter().rev() {
            self.sent.is_interrupted |= ends_turn(message);
            if self.sent.is_interrupted {
                break;
            }
            all_settled &= self.sent.message(message);
            self.sent.settled += usize::from(all_settled);
        }
    }
}

fn starts_turn(record: &Record) -> bool {
    let Body::AgentRun(run) = record.event.body() else { return false };
    run.parent_run_id.is_none() && matches!(run.fact, RunFact::Started { .. })
}

fn takes_back(record: &Record) -> bool {
    match record.event.body() {
        Body::Session(session) => session.type_name() == "session.next.revert.committed",
        body => matches!(body, Body::Rewind(_) | Body::Erased(_)),
    }
}

/// The client throws at any reason but its own.
fn finish_reason(given: Option<&str>) -> &'static str {
    match given {
        None | Some("stop" | "end_turn" | "stop_sequence") => "stop",
        Some("length" | "max_tokens") => "length",
        Some("content-filter" | "content_filter" | "refusal") => "content-filter",
        Some("tool-calls" | "tool_calls" | "tool_use") => "tool-calls",
        Some("error") => "error",
        Some(_) => "other",
    }
}

fn push(chunks: &mut Vec<String>, chunk: Item<'_>) {
    chunks.extend(serde_json::to_string(&chunk));
}

impl Sent {
    /// Sends what a message has gained, and says whether it can gain no more.
    fn message(&mut self, message: &Message) -> bool {
        let Some(reply) = reply(message) else { return message.finished };
        if self.step < Some(message.position) {
            match self.step.replace(message.position) {
                None => {
                    let start = Item::new("start").with("messageId", messages::id(message));
                    push(&mut self.chunks, Item { message_metadata: Some(Metadata::of(message)), ..start });
                }
                // Version 6 of the client forgets open passages here.
                Some(_) if self.open_texts == 0 => push(&mut self.chunks, Item::new("finish-step")),
                Some(_) => {}
            }
            push(&mut self.chunks, Item::new("start-step"));
        }
        let (mut is_settled, mut before) = (message.finished, HashMap::<&str, usize>::new());
        let mut offsets = HashMap::<_, usize>::new();
        for (index, part) in reply.content.iter().enumerate() {
            if let Some((kind, passage)) = messages::passage(part) {
                let key = (message.position, kind, passage.id.as_ref().map(|_| index));
                let offset = offsets.entry(key).or_default();
                self.passage(key, *offset, passage, passage.finished || message.finished);
                *offset += passage.text.len();
            } else if let Part::Tool(tool) = part {
                let uses = *before.entry(&tool.id).and_modify(|uses| *uses += 1).or_default();
                is_settled &= self.call((message.position, tool.id.clone(), uses), tool);
            }
        }
        is_settled
    }

    fn passage(
        &mut self,
        key: (Position, &'static str, Option<usize>),
        offset: usize,
        passage: &Passage,
        is_done: bool,
    ) {
        let ((position, kind, index), sent) = (key, self.texts.entry(key).or_default());
        // Half of a character shows as U+FFFD until its other half comes.
        let text = passage.text.strip_suffix('\u{FFFD}').filter(|_| !is_done).unwrap_or(&passage.text);
        let new = &text[text.ceil_char_boundary(sent.bytes.saturating_sub(offset))..];
        if !new.is_empty() {
            let id = sent.open_id.get_or_insert_with(|| {
                let id = format!("{position}-{kind}-{}", index.unwrap_or(offset));
                push(&mut self.chunks, Item::new(format!("{kind}-start")).with("id", &id));
                self.open_texts += 1;
                id
            });
            push(&mut self.chunks, Item::new(format!("{kind}-delta")).with("id", &*id).with("delta", new));
            sent.bytes = offset + text.len();
        }
        if let Some(id) =
            sent.open_id.take_if(|_| is_done && (index.is_some() || offset + text.len() >= sent.bytes))
        {
            push(&mut self.chunks, Item::new(format!("{kind}-end")).with("id", id));
            self.open_texts -= 1;
        }
    }

    /// Says whether the call has its outcome.
    fn call(&mut self, key: (Position, String, usize), tool: &ToolUse) -> bool {
        use ToolStatus::*;
        let (id, sent) = self.calls.entry(key).or_insert_with(|| (self.ids.next(&tool.id), None));
        let (status, chunk) = (tool.state.status, |kind| Item::of_call(kind, id, tool));
        if *sent != Some(status) && !matches!(sent, Some(Completed | Error)) {
            if status == Pending {
                push(&mut self.chunks, chunk("tool-input-start").with("toolName", &tool.name));
            } else if *sent != Some(Running) {
                let available = chunk("tool-input-available").with("toolName", &tool.name);
                push(&mut self.chunks, Item { input: Some(&tool.state.input), ..available });
            }
            match status {
                Completed => push(&mut self.chunks, chunk("tool-output-available").with_outcome(tool)),
                Error => push(&mut self.chunks, chunk("tool-output-error").with_outcome(tool)),
                _ => {}
            }
            *sent = Some(status);
        }
        matches!(sent, Some(Completed | Error))
    }

    /// Closes all that is open, and sends the last chunk. The turn does not go on.
    fn end(&mut self, last: Item<'_>) -> bool {
        for ((_, kind, _), sent) in std::mem::take(&mut self.texts) {
            sent.open_id
                .into_iter()
                .for_each(|id| push(&mut self.chunks, Item::new(format!("{kind}-end")).with("id", id)));
        }
        if self.step.is_some() {
            push(&mut self.chunks, Item::new("finish-step"));
        }
        push(&mut self.chunks, last);
        false
    }
}
