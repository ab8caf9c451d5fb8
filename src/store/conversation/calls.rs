//! Tool calls that await a decision or a result: listing them, and approving, denying or answering one.
//!
//! Models reuse their IDs, so an ID alone may name several calls. Each write first finds the one call that its handle
//! means, and its event names that call's position too. A replay then needs to guess nothing.

use serde::Serialize;

use super::checked::Decided;
use super::handle::{Conversation, or_nothing};
use crate::error::{Error, Result};
use crate::event::{CallFact, CallUpdate, Position, Refusal, RefusalCode, RunId, RunOutcome};
use crate::json::Json;
use crate::lifecycle::Receipt;
use crate::message::{Approval, ApprovalStatus};
use crate::projection::{Message, MessageKind, Part, ToolStatus};
use crate::store::engine::commit::{Basis, Fence};
use crate::store::mode::{Blocking, Mode};
use crate::store::pending::Pending;
use crate::views::build;

/// A tool call that has no final result: it awaits a decision, or its tool.
///
/// Give it to [`Conversation::call`] for a handle that means this call and no other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OpenCall {
    /// The ID that the model gave it, or that the store made up.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments.
    pub input: Json,
    /// `None` if nobody was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The transcript ID of the message that made it.
    pub message_id: String,
    /// That message's run, which may have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// The position that made it, or that last changed its tool or its input.
    pub position: Position,
    /// Which it is, from 0, if that one event made several calls with the ID.
    #[serde(skip_serializing_if = "is_zero")]
    pub occurrence: u64,
    #[serde(skip)]
    message_position: Position,
    #[serde(skip)]
    pub(crate) is_runnable: bool,
    /// Whether the model gave it no ID.
    #[serde(skip)]
    goes_by_its_name: bool,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl OpenCall {
    /// Those of a message that are the application's to answer.
    fn all_of(message: &Message) -> Vec<Self> {
        let MessageKind::Assistant(reply) = &message.kind else { return Vec::new() };
        let was_stopped = reply.finish.as_deref() == Some(RunOutcome::STOPPED);
        let mut counts = foldhash::HashMap::<_, u64>::default();
        let mut calls = Vec::new();
        for tool in reply.content.iter().filter_map(Part::tool).filter(|tool| !tool.provider_executed()) {
            let count = counts.entry((&tool.id, tool.position)).or_default();
            let occurrence = std::mem::replace(count, *count + 1);
            if tool.state.status != ToolStatus::Running {
                continue;
            }
            let is_allowed = match &tool.approval {
                Some(approval) => approval.status == ApprovalStatus::Approved,
                None => !was_stopped,
            };
            calls.push(Self {
                id: tool.id.clone(),
                name: tool.name.clone(),
                input: tool.state.input.clone(),
                approval: tool.approval.clone(),
                message_id: message.id.clone(),
                run_id: reply.run_id,
                position: tool.position,
                occurrence,
                message_position: message.position,
                // A preliminary result shows that its tool is running already.
                is_runnable: is_allowed && tool.outcomes.is_empty(),
                goes_by_its_name: tool.has_made_up_id,
            });
        }
        calls
    }
}

/// Names a tool call: an [`OpenCall`], or a bare ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallRef {
    id: String,
    position: Option<Position>,
    occurrence: u64,
}

impl CallRef {
    /// The call that [`OpenCall`] shows with this ID, position and occurrence, for one that a form has carried.
    pub fn at(id: impl Into<String>, position: impl Into<Position>, occurrence: u64) -> Self {
        Self { id: id.into(), position: Some(position.into()), occurrence }
    }

    fn is(&self, call: &OpenCall) -> bool {
        match self.position {
            Some(position) => {
                (&call.id, call.position, call.occurrence) == (&self.id, position, self.occurrence)
            }
            None => call.id == self.id || call.goes_by_its_name && call.name == self.id,
        }
    }
}

impl<T: Into<String>> From<T> for CallRef {
    fn from(id: T) -> Self {
        Self { id: id.into(), position: None, occurrence: 0 }
    }
}

impl From<&OpenCall> for CallRef {
    fn from(call: &OpenCall) -> Self {
        Self::at(&call.id, call.position, call.occurrence)
    }
}

/// A handle on a tool call that has no final result. It works from any process, however the call was recorded, and
/// after its run has ended too.
///
/// Each method is durable on return. It is refused with:
///
/// - `tool_call_missing` if there is no such open call;
/// - `tool_call_ambiguous` if the handle has a bare ID that several open calls share;
/// - `conversation_deleted` or `position_conflict` if a deletion or an edit has taken the call away.
///
/// ```
/// use chatledger::Redaction;
/// use serde_json::json;
///
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// let run = chat.start_run("support-agent", "1.0.0")?;
/// let reply = run.message()?;
/// reply.tool_call("call_1", "refund", json!({"eur": 10}), Redaction::NotRequired)?;
/// chat.call("call_1").request_approval()?;
/// reply.finish()?;
/// run.complete()?;
///
/// // In a later request:
/// assert_eq!(chat.runnable_calls()?, []);
/// let waiting = &chat.open_calls()?[0];
/// chat.by("ada").call(waiting).approve(None)?;
/// chat.call(waiting).answer("Refunded")?;
/// assert_eq!(chat.open_calls()?, []);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<M: Mode = Blocking> {
    chat: Conversation<M>,
    call: CallRef,
}

impl<M: Mode> Conversation<M> {
    /// A handle on a tool call. This reads and writes nothing.
    pub fn call(&self, call: impl Into<CallRef>) -> Call<M> {
        Call { chat: self.clone(), call: call.into() }
    }

    /// The tool calls that await a decision or a result, oldest first. It costs what they do, however long the
    /// conversation is.
    pub fn open_calls(&self) -> M::Answer<Vec<OpenCall>> {
        self.run(|chat| or_nothing(chat.read_open_calls()))
    }

    /// The open calls whose tools may be started now: those that are approved, and those that nobody was asked about
    /// unless their reply was cancelled. One with a preliminary result has been started already.
    pub fn runnable_calls(&self) -> M::Answer<Vec<OpenCall>> {
        self.run(|chat| {
            Ok(or_nothing(chat.read_open_calls())?.into_iter().filter(|call| call.is_runnable).collect())
        })
    }
}

impl Conversation {
    /// It fails with `NotFound` if there are no events.
    pub(crate) fn read_open_calls(&self) -> Result<Vec<OpenCall>> {
        let (open, mut history) = self.read_index(|index, views, last| index.open_messages(views, last))?;
        Ok(build(open.select(), &mut history)
            .map_err(self.own_error())?
            .iter()
            .flat_map(OpenCall::all_of)
            .collect())
    }

    fn open_calls_that_are(&self, call: &CallRef) -> Result<Vec<OpenCall>> {
        let (open, mut history) = self.read_index(|index, views, last| index.open_messages(views, last))?;
        let messages = build(open.with_call(&call.id).select(), &mut history)?;
        Ok(messages.iter().flat_map(OpenCall::all_of).filter(|open| call.is(open)).collect())
    }

    /// The event for a fact about a call, and the position of the call's message, if the fact fits what this handle sees.
    fn update(&self, call: &CallRef, fact: &CallFact) -> Result<(CallUpdate, Position)> {
        let refuse = |code, reason: String| Err(Refusal::new(code, reason).in_field("event.callId").into());
        let id = &call.id;
        let open = match &self.open_calls_that_are(call)?[..] {
            [open] => open.clone(),
            [] => return Err(self.why_missing(call)?),
            several => {
                let reason =
                    format!("{} open calls have the ID `{id}`; say which by its position", several.len());
                return refuse(RefusalCode::ToolCallAmbiguous, reason);
            }
        };
        if let Some(approval) = open.approval.filter(|approval| approval.is_decided() && !fact.is_output()) {
            let reason = format!("the call `{id}` has been {} already", approval.status);
            return refuse(RefusalCode::ToolCallDecided, reason);
        }
        let update = CallUpdate {
            position: Some(open.position),
            occurrence: open.occurrence,
            by: self.by.clone(),
            ..CallUpdate::new(open.id, fact.clone())
        };
        Ok((update, open.message_position))
    }

    fn why_missing(&self, call: &CallRef) -> Result<Error> {
        if let Some(position) = call.position.filter(|position| *position <= self.horizon())
            && let Some(made) = self.at(position).open_calls_that_are(call)?.first()
            && let (false, history) = self.with_outline(|outline| outline.shows(made.message_position))?
        {
            return Ok(Refusal::taken_back(position, history.end()).into());
        }
        let reason = format!("`{}` has no call `{}` that still awaits its result", self.id(), call.id);
        Ok(Refusal::new(RefusalCode::ToolCallMissing, reason).in_field("event.callId").into())
    }

    fn record_call_fact(&self, call: &CallRef, fact: &CallFact) -> Result<Receipt> {
        if !matches!(fact, CallFact::Approved { .. } | CallFact::Denied { .. }) {
            let seen = self.position_before_own_event()?;
            let (update, message) = self.at(seen).update(call, fact)?;
            return self.record_fenced(update.into(), Fence::new(seen, Basis::Message(message)));
        }
        // Whoever is told that an approval stands goes on to run the tool, so two must never both be told so.
        let ((), receipt) = self.record_exclusively(|seen| {
            Ok(Decided { body: Some(seen.update(call, fact)?.0.into()), answer: () })
        })?;
        Ok(receipt.unwrap_or_else(|| unreachable!("a decision is always an event")))
    }
}

impl<M: Mode> Call<M> {
    /// Notes that somebody must decide whether the tool may run.
    pub fn request_approval(&self) -> M::Answer<Receipt> {
        self.record(CallFact::ApprovalRequested)
    }

    /// Allows the tool to run. Of several decisions at once, from whichever processes, exactly one succeeds.
    ///
    /// It holds for the call's tool and input. If a later version of the message changes either, it is requested again.
    ///
    /// # Errors
    /// `tool_call_decided` if it was approved before.
    pub fn approve(&self, reason: Option<&str>) -> M::Answer<Receipt> {
        self.record(CallFact::Approved { reason: reason.map(str::to_owned) })
    }

    /// Forbids it, which ends the call. The model is told so, with the reason.
    ///
    /// # Errors
    /// As [`approve`](Self::approve).
    pub fn deny(&self, reason: Option<&str>) -> M::Answer<Receipt> {
        self.record(CallFact::Denied { reason: reason.map(str::to_owned) })
    }

    /// Records the tool's output so far. The call stays open, and its next result takes this one's place.
    pub fn answer_preliminary(&self, output: impl Serialize) -> M::Answer<Receipt> {
        self.record_output(CallFact::Preliminary, output)
    }

    /// Records the tool's output, which ends the call. It needs no approval, since it tells what has happened.
    pub fn answer(&self, output: impl Serialize) -> M::Answer<Receipt> {
        self.record_output(CallFact::Result, output)
    }

    /// Records that the tool failed, which ends the call.
    pub fn answer_error(&self, output: impl Serialize) -> M::Answer<Receipt> {
        self.record_output(CallFact::Error, output)
    }

    fn record_output(&self, fact: fn(Json) -> CallFact, output: impl Serialize) -> M::Answer<Receipt> {
        match Json::of(&output) {
            Ok(output) => self.record(fact(output)),
            Err(refusal) => M::answer(Pending::ready(Err(refusal.into()))),
        }
    }

    pub(crate) fn record(&self, fact: CallFact) -> M::Answer<Receipt> {
        let call = self.call.clone();
        self.chat.run_in_turn(move |chat| {
            chat.record_call_fact(&call, &fact).or_else(|error| {
                // To the reads, a deletion shows only as something that they cannot find.
                chat.refuse_if_deleted_after(call.position.unwrap_or(chat.horizon()))?;
                Err(error)
            })
        })
    }
}
