//! Recording a live run without building events by hand.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::Serialize;

use crate::error::Result;
use crate::event::{
    AgentRun, Body, Content, ContentFact, Decision, EventId, Intervention, MessageId, Position,
    ProviderMessage, Redaction, Refusal, RunFact, RunId, RunOutcome, Timestamp, ToolExecution, ToolReceipt,
    ToolStage, Uuid,
};
use crate::json::{Json, Text};
use crate::lifecycle::Receipt;
use crate::store::conversation::Conversation;
use crate::store::engine::commit::{Caller, Job, OnRefusal, Policy, Recording, RecordingRole, only_receipt};
use crate::store::mode::{Blocking, Mode};
use crate::store::pending::Pending;

/// Once a run has this much queued, a token waits for the disk like any other call.
const QUEUE_BYTES: usize = 1 << 20;

/// Records one run of an agent. IDs, sequences and times are filled in.
///
/// Text is queued, and every other call is durable on return, with all that was queued before it. Dropping a handle
/// ends nothing. Clones may be used from any thread.
///
/// A refused call changes nothing, and recording can go on. But if queued text is refused or storage fails, that
/// error sticks: later calls store nothing and return it, until [`Conversation::resume_run`] gives a new handle.
///
/// Once the conversation is deleted, each call is refused with `conversation_deleted`. Once an edit has hidden the
/// question that the run began with, each is refused with `position_conflict`, and the first ends the run as cancelled.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use chatledger::{Redaction, Store};
/// use serde_json::json;
///
/// let chat = Store::open(dir.path())?.conversation("support-42")?;
/// chat.user("Where is my order?")?;
/// let run = chat.start_run("support-agent", "1.0.0")?;
/// let reply = run.message()?;
/// reply.text("Let me look.")?;
/// reply.tool_call("call_1", "find_order", json!({"id": 7}), Redaction::NotRequired)?;
/// reply.tool_result("call_1", json!({"eta": "Friday"}), Redaction::NotRequired)?;
/// reply.finish()?;
/// run.complete()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Run<M: Mode = Blocking> {
    pub(in crate::store) chat: Conversation<M>,
    id: RunId,
    pub(in crate::store) recording: Arc<Recording>,
}

/// Records one streamed message of a [`Run`], on the same terms.
#[derive(Clone, Debug)]
pub struct LiveReply<M: Mode = Blocking> {
    run: Run<M>,
    id: MessageId,
}

impl<M: Mode> Conversation<M> {
    /// Starts a run of an agent, whose version is a semantic one.
    pub fn start_run(&self, agent_id: &str, agent_version: &str) -> M::Answer<Run<M>> {
        self.start_run_as(RunId::generate(), agent_id, agent_version)
    }

    /// Starts a run with the caller's own ID. Calling it again is a retry, and gives a handle on the same run.
    pub fn start_run_as(&self, id: RunId, agent_id: &str, agent_version: &str) -> M::Answer<Run<M>> {
        Run::new(self, id).start(None, agent_id, agent_version)
    }
}

impl<M: Mode> Run<M> {
    pub(in crate::store) fn new(chat: &Conversation<M>, id: RunId) -> Self {
        Self { chat: chat.clone(), id, recording: Arc::new(Recording::new(chat.whole_id(), id)) }
    }

    /// This handle without its event ID, which was for one event.
    pub(in crate::store) fn for_new_events(&self) -> Self {
        let mut run = self.clone();
        run.chat.event_id = None;
        run
    }

    pub(in crate::store) fn with_mode<N: Mode>(&self) -> Run<N> {
        Run { chat: self.chat.with_mode(), id: self.id, recording: self.recording.clone() }
    }

    pub(in crate::store) fn is_queue_full(&self) -> bool {
        self.recording.queued_bytes.load(Ordering::Relaxed) > QUEUE_BYTES
    }

    /// The run's ID.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// A handle whose call gives its event this ID, and so can be retried. Use it for one event.
    #[must_use]
    pub fn with_event_id(&self, id: Uuid) -> Self {
        Self { chat: self.chat.with_event_id(id.into()), ..self.clone() }
    }

    fn start(self, parent: Option<RunId>, agent_id: &str, agent_version: &str) -> M::Answer<Self> {
        let fact = RunFact::Started { agent_id: agent_id.into(), agent_version: agent_version.into() };
        let body = AgentRun { parent_run_id: parent, ..AgentRun::new(self.id, 0, fact) };
        let run = self.for_new_events();
        self.write(Some(Uuid::from(self.id).into()), Ok(body.into()), move |receipt| match parent {
            Some(_) => run,
            None => run.begun_at(receipt.position),
        })
    }

    /// The handle on a run that is open since a position. From here on it is fenced, and hears of a request to stop.
    pub(super) fn begun_at(self, start: Position) -> Self {
        let fixed_at = self.chat.horizon();
        self.recording.begin(if fixed_at == Position::ZERO { start } else { start.min(fixed_at) });
        if let Ok(engine) = self.chat.engine() {
            engine.stops.listen(&self.recording);
        }
        Self { chat: self.chat.at(Position::MAX), ..self }
    }

    /// Whether to stop working: somebody has [cancelled](Conversation::cancel) the run, or it is no longer open. It
    /// turns true within a second of that, whichever process did it, and asking costs next to nothing.
    ///
    /// Record the results of the tools that have started, and then [`fail`](Self::fail) with the reason `cancelled`.
    pub fn should_stop(&self) -> bool {
        self.recording.should_stop()
    }

    /// Starts a run that is part of this one, as for a sub-agent. Calling it again with that ID is a retry.
    pub fn start_child(&self, id: RunId, agent_id: &str, agent_version: &str) -> M::Answer<Self> {
        Self { id, ..self.clone() }.start(Some(self.id), agent_id, agent_version)
    }

    /// Starts a streamed message.
    pub fn message(&self) -> M::Answer<LiveReply<M>> {
        let id = Uuid::generate();
        self.start_message(id.into(), id)
    }

    /// Starts a streamed message with the caller's own ID. Calling it again is a retry, and gives the same message.
    pub fn message_as(&self, id: MessageId) -> M::Answer<LiveReply<M>> {
        let event_id = Uuid::derive(&[self.id.as_bytes(), id.as_str().as_bytes()].concat());
        self.start_message(id, event_id)
    }

    fn start_message(&self, id: MessageId, event_id: Uuid) -> M::Answer<LiveReply<M>> {
        let reply = self.reply(id);
        self.write(
            Some(event_id.into()),
            Ok(reply.content(ContentFact::Started, Redaction::NotRequired)),
            |_| reply,
        )
    }

    /// A handle on a message that was started before, as after a restart. This reads and writes nothing.
    pub fn reply(&self, id: MessageId) -> LiveReply<M> {
        LiveReply { run: self.for_new_events(), id }
    }

    /// Says that the run has reached some stage, such as `searching`.
    pub fn progress(&self, code: &str) -> M::Answer<Receipt> {
        self.record_fact(RunFact::Progress { code: code.into() })
    }

    /// Says that the run waits for a person's decision.
    pub fn request_intervention(&self, request: Intervention) -> M::Answer<Receipt> {
        self.record_fact(RunFact::InterventionRequested(Box::new(request)))
    }

    /// Records the decision on a request.
    pub fn receive_intervention(&self, intervention_id: Uuid, decision: Decision) -> M::Answer<Receipt> {
        self.record_fact(RunFact::InterventionReceived { intervention_id, decision })
    }

    /// Says that somebody asked the run to stop, and whether they said why.
    pub fn request_cancellation(&self, reason_provided: bool) -> M::Answer<Receipt> {
        self.record_fact(RunFact::CancellationRequested { requested_at: Timestamp::now(), reason_provided })
    }

    /// Says that the run has seen the request to stop.
    pub fn acknowledge_cancellation(&self) -> M::Answer<Receipt> {
        self.record_fact(RunFact::CancellationAcknowledged { acknowledged_at: Timestamp::now() })
    }

    /// Records a change to the receipt of a tool's effect.
    pub fn tool_receipt(
        &self,
        tool_call_id: Uuid,
        stage: ToolStage,
        receipt: ToolReceipt,
    ) -> M::Answer<Receipt> {
        self.record(Ok(ToolExecution::new(self.id, tool_call_id, 0, stage, receipt).into()))
    }

    /// Ends the run as completed. Its messages must have ended.
    pub fn complete(&self) -> M::Answer<Receipt> {
        self.end(RunOutcome::Completed, None)
    }

    /// Ends the run as failed, for a reason such as `provider-error`, or as cancelled if the reason is `cancelled`.
    /// Its messages must have ended.
    pub fn fail(&self, reason_code: &str) -> M::Answer<Receipt> {
        self.end(RunOutcome::of_reason(reason_code), Some(reason_code))
    }

    /// Ends the run in any way. Its messages must have ended.
    pub fn end(&self, outcome: RunOutcome, reason_code: Option<&str>) -> M::Answer<Receipt> {
        self.record_fact(RunFact::Finished { outcome, reason_code: reason_code.map(Into::into) })
    }

    /// Waits until all queued text is durable, and reports if any of it failed.
    pub fn flush(&self) -> M::Answer<()> {
        let job = Job::new(Vec::new(), Policy::Each(OnRefusal::Stop))
            .of_recording(&self.recording, RecordingRole::Call);
        self.chat.submit(Ok::<_, Refusal>(job), |_| Ok(()))
    }

    fn record_fact(&self, fact: RunFact) -> M::Answer<Receipt> {
        self.record(Ok(AgentRun::new(self.id, 0, fact).into()))
    }

    fn record(&self, body: Result<Body, Refusal>) -> M::Answer<Receipt> {
        self.write(None, body, |receipt| receipt)
    }

    fn job(&self, natural_id: Option<EventId>, body: Body, role: RecordingRole) -> Result<Job, Refusal> {
        Ok(Job::single(self.chat.submission(natural_id, body)?).of_recording(&self.recording, role))
    }

    fn write<T: Send + 'static>(
        &self,
        natural_id: Option<EventId>,
        body: Result<Body, Refusal>,
        finish: impl FnOnce(Receipt) -> T + Send + 'static,
    ) -> M::Answer<T> {
        let job = body.and_then(|body| self.job(natural_id, body, RecordingRole::Call));
        self.chat.submit(job, |answers| only_receipt(answers).map(finish))
    }

    /// Queues a delta, if there is one, and waits for it only if the queue is full.
    fn queue(&self, delta: Option<Body>) -> M::Answer<()> {
        if let Some(failure) = self.recording.report_failure() {
            return M::answer(Pending::ready(Err(failure)));
        }
        let Some(delta) = delta else { return M::answer(Pending::ready(Ok(()))) };
        let job = self.job(Some(EventId::generate_for_delta()), delta, RecordingRole::Text);
        if self.is_queue_full() {
            return self.chat.submit(job, |answers| only_receipt(answers).map(drop));
        }
        let enqueue = || {
            self.chat.engine()?.committer.enqueue(job?, Caller::GoesOn);
            Ok(())
        };
        M::answer(Pending::ready(enqueue()))
    }
}

#[cfg(feature = "tokio")]
impl Run {
    /// A handle on the same recording whose calls are awaited.
    pub fn to_async(&self) -> Run<crate::store::mode::Async> {
        self.with_mode()
    }
}

impl<M: Mode> std::fmt::Debug for Run<M> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Run").field("id", &self.id).finish_non_exhaustive()
    }
}

impl<M: Mode> LiveReply<M> {
    /// The message's ID.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    /// A handle whose call gives its event this ID, and so can be retried. Use it for one event.
    #[must_use]
    pub fn with_event_id(&self, id: Uuid) -> Self {
        Self { run: self.run.with_event_id(id), id: self.id.clone() }
    }

    /// Queues more text. It returns at once unless the run has 1 MiB queued; the next commit makes it durable.
    /// Empty text records nothing.
    pub fn text(&self, text: &str) -> M::Answer<()> {
        self.delta(ContentFact::TextDelta, text)
    }

    /// Queues more reasoning, like [`text`](Self::text).
    pub fn reasoning(&self, text: &str) -> M::Answer<()> {
        self.delta(ContentFact::ReasoningDelta, text)
    }

    /// Records that the model calls a tool. Run the tool once this has returned, so that a crash cannot hide it.
    ///
    /// # Errors
    /// `sensitive_field` if the input has a key such as `password`; `tool_call_repeated` if the run has used the ID.
    pub fn tool_call(
        &self,
        id: &str,
        tool: &str,
        input: impl Serialize,
        redaction: Redaction,
    ) -> M::Answer<Receipt> {
        let fact = id
            .parse()
            .and_then(|id| Ok(ContentFact::ToolCall { id, name: tool.into(), input: Json::of(&input)? }));
        self.run.record(fact.map(|fact| self.content(fact, redaction)))
    }

    /// Records what a call of this run returned.
    ///
    /// # Errors
    /// `sensitive_field`, as for the call; `tool_call_missing` if the run made none with that ID.
    pub fn tool_result(&self, id: &str, result: impl Serialize, redaction: Redaction) -> M::Answer<Receipt> {
        self.record_result(id, Ok(result), redaction)
    }

    /// Records that a call of this run failed, like [`tool_result`](Self::tool_result).
    pub fn tool_error(&self, id: &str, error: impl Serialize, redaction: Redaction) -> M::Answer<Receipt> {
        self.record_result(id, Err(error), redaction)
    }

    /// Records the provider's own, whole form of this message, which takes the streamed one's place in the views.
    /// This is how a reply gets its thinking signatures, block order and usage. It may hold a whole response, as
    /// for [`Conversation::add`]. It does not end the message.
    pub fn final_message(&self, message: ProviderMessage) -> M::Answer<Receipt> {
        let message =
            ProviderMessage { run_id: Some(self.run.id), message_id: Some(self.id.clone()), ..message };
        let job = self.run.chat.message_job(message);
        self.run
            .chat
            .submit(job.map(|job| job.of_recording(&self.run.recording, RecordingRole::Call)), only_receipt)
    }

    /// Ends the message as whole.
    pub fn finish(&self) -> M::Answer<Receipt> {
        self.run.record(Ok(self.content(ContentFact::Completed, Redaction::NotRequired)))
    }

    /// Ends the message as broken off, for a reason such as `provider-error`. Its text so far stays. With the reason
    /// `cancelled`, the views show no error.
    pub fn fail(&self, reason_code: &str) -> M::Answer<Receipt> {
        self.run.record(Ok(
            self.content(ContentFact::Failed { reason_code: reason_code.into() }, Redaction::NotRequired)
        ))
    }

    /// As [`Run::flush`].
    pub fn flush(&self) -> M::Answer<()> {
        self.run.flush()
    }

    fn content(&self, fact: ContentFact, redaction: Redaction) -> Body {
        Content { redaction, ..Content::new(self.run.id, self.id.clone(), 0, fact) }.into()
    }

    fn delta(&self, fact: fn(Text) -> ContentFact, text: &str) -> M::Answer<()> {
        self.run.queue((!text.is_empty()).then(|| self.content(fact(text.into()), Redaction::NotRequired)))
    }

    fn record_result<T: Serialize>(
        &self,
        id: &str,
        outcome: Result<T, T>,
        redaction: Redaction,
    ) -> M::Answer<Receipt> {
        let is_error = outcome.is_err();
        let (Ok(result) | Err(result)) = outcome;
        // The committer fills in the tool's name, from the call.
        let fact = id.parse().and_then(|id| {
            Ok(ContentFact::ToolResult { id, name: String::new(), result: Json::of(&result)?, is_error })
        });
        self.run.record(fact.map(|fact| self.content(fact, redaction)))
    }
}
