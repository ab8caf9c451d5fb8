//! The handle that takes a stream's chunks.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::earlier::as_last_message;
use super::outcome::{StreamedCall, StreamedReply};
use super::script::{ChunkEvents, Script, StreamEvent};
use crate::error::{Error, Result};
use crate::event::{
    AgentRun, Body, ContentFact, Event, EventId, ProviderMessage, Refusal, RefusalCode, RunFact, RunOutcome,
    Timestamp,
};
use crate::message::{Assembled, Assembly, Ending, Provider};
use crate::store::conversation::Conversation;
use crate::store::engine::commit::{
    Caller, Expect, Fence, Job, OnRefusal, Policy, RecordingRole, only_receipt,
};
use crate::store::mode::{Blocking, Mode};
use crate::store::pending::Pending;
use crate::store::record::run::Run;

/// Records one streamed reply from its provider's own chunks.
///
/// Text and reasoning are stored as they come, and each tool call once it is whole. [`finish`](Self::finish) then
/// stores the assembled message, with its signatures and usage. Dropping the handle ends nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use chatledger::{Provider, Store};
///
/// let chat = Store::open(dir.path())?.conversation("support-42")?;
/// chat.user("Where is my order?")?;
/// let stream = chat.record_stream(Provider::OpenAi)?;
/// stream.push(r#"{"choices": [{"delta": {"content": "On its "}}]}"#)?;
/// stream.push(r#"{"choices": [{"delta": {"content": "way."}, "finish_reason": "stop"}]}"#)?;
/// let reply = stream.finish()?;
/// assert_eq!(reply.messages[0].as_str(), r#"{"role":"assistant","content":"On its way."}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct StreamRecorder<M: Mode = Blocking> {
    run: Run<M>,
    /// `None` once it has ended.
    state: Arc<Mutex<Option<OpenStream>>>,
}

struct OpenStream {
    assembly: Assembly,
    script: Script,
    ends_with: EndsWith,
}

/// What ends with the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EndsWith {
    Message,
    Run,
}

impl<M: Mode> Conversation<M> {
    /// Begins to record a stream as a run of its own, which ends with it. Its agent is named after the format.
    pub fn record_stream(&self, format: Provider) -> M::Answer<StreamRecorder<M>> {
        self.run_in_turn(move |chat| chat.start_run(format.as_str(), "0.0.0")?.into_stream(format))
    }
}

impl Run {
    /// Begins to record a stream as all of this run, which ends with it.
    pub(crate) fn into_stream<M: Mode>(self, format: Provider) -> Result<StreamRecorder<M>> {
        StreamRecorder::open(&self, format, EndsWith::Run)
    }
}

impl<M: Mode> Run<M> {
    /// Begins to record a stream as one message of this run.
    pub fn stream(&self, format: Provider) -> M::Answer<StreamRecorder<M>> {
        let run = self.for_new_events().with_mode();
        self.chat.run(move |_| StreamRecorder::open(&run, format, EndsWith::Message))
    }
}

impl<M: Mode> StreamRecorder<M> {
    fn open(run: &Run, format: Provider, ends_with: EndsWith) -> Result<Self> {
        let chat = run.chat.at(u64::MAX);
        let so_far = chat
            .engine()?
            .indexes
            .read(chat.whole_id(), |index, _| Ok(index.rules().open_runs().get(&run.id()).cloned()))?;
        let Some(so_far) = so_far else {
            run.chat.refuse_if_deleted_after(run.recording.began_at())?;
            let reason = format!("the run {} is not open", run.id());
            return Err(Refusal::new(RefusalCode::RunTerminated, reason).into());
        };
        let mut assembly = Assembly::new(format);
        let mut last_message = None;
        if assembly.may_continue()
            && let Some(last) = chat.transcript().last(1)?.pop()
            && let Some(offer) = as_last_message(&last, format)
        {
            assembly.offer(offer);
            last_message = Some(last.id);
        }
        let script =
            Script::new(format, run.id(), HashSet::from_iter(so_far.messages.into_keys()), last_message);
        Ok(Self {
            run: run.with_mode(),
            state: Arc::new(Mutex::new(Some(OpenStream { assembly, script, ends_with }))),
        })
    }

    /// Takes the next chunk: the JSON of one server-sent event, or `[DONE]`. Chunks of unknown types are passed over.
    ///
    /// Text is only queued. The calls that the chunk has completed are returned, and are durable by then, so their
    /// tools can be started. A call whose ID a `content` event cannot hold comes only from [`finish`](Self::finish).
    /// Anthropic's are returned only at its stop reason, since until then another model may take over.
    ///
    /// # Errors
    /// `invalid_event` if the chunk is not JSON, or is of another format. It then changes nothing.
    pub fn push(&self, chunk: &str) -> M::Answer<Vec<StreamedCall>> {
        // The lock is held until the events are queued, so that they keep the order of the chunks.
        let mut state = self.state.lock();
        match self.take_chunk(state.as_mut(), chunk) {
            Ok(steps) => self.store(steps),
            Err(error) => M::answer(Pending::ready(Err(error))),
        }
    }

    fn take_chunk(&self, state: Option<&mut OpenStream>, chunk: &str) -> Result<Vec<StreamEvent>> {
        let state = state.ok_or_else(has_ended)?;
        if let Some(failure) = self.run.recording.report_failure() {
            return Err(failure);
        }
        let ChunkEvents { opening, steps } =
            state.script.events(state.assembly.push(chunk).map_err(Refusal::from)?);
        if !opening.is_empty() {
            self.enqueue(opening, Policy::Atomic(Expect::Any))?;
        }
        Ok(steps)
    }

    /// Whether to close the provider's stream and [`finish`](Self::finish). See [`Run::should_stop`].
    pub fn should_stop(&self) -> bool {
        self.run.should_stop()
    }

    /// Deltas alone are only queued.
    fn store(&self, steps: Vec<StreamEvent>) -> M::Answer<Vec<StreamedCall>> {
        let must_wait =
            self.run.is_queue_full() || steps.iter().any(|step| !matches!(step, StreamEvent::Delta(_)));
        let mut bodies = Vec::new();
        let mut calls = Vec::new();
        for step in steps {
            match step {
                StreamEvent::Delta(body) | StreamEvent::HeldCall(body) | StreamEvent::Result(body) => {
                    bodies.push(body)
                }
                StreamEvent::Release(call) => calls.push((None, call)),
                StreamEvent::Call(body, call) => {
                    calls.push((Some(bodies.len()), call));
                    bodies.push(body);
                }
            }
        }
        if !must_wait {
            let queued =
                if bodies.is_empty() { Ok(()) } else { self.enqueue(bodies, Policy::Each(OnRefusal::Stop)) };
            return M::answer(Pending::ready(queued.map(|()| Vec::new())));
        }
        let job = self.job(bodies, Policy::Each(OnRefusal::Continue), RecordingRole::Call);
        self.run.chat.submit(job, |answers| {
            if let Some(Err(refusal)) =
                answers.iter().find(|answer| answer.as_ref().is_err_and(stops_recording))
            {
                return Err(refusal.clone().into());
            }
            Ok(calls
                .into_iter()
                .filter(|(index, _)| index.is_none_or(|index| answers[index].is_ok()))
                .map(|(_, call)| call)
                .collect())
        })
    }

    /// Queues an event that is about this stream's run, in order with its text.
    ///
    /// It is refused like text once the run is over, so it cannot bring a deleted conversation back.
    #[cfg(feature = "tokio")]
    pub(crate) fn annotate(&self, event: impl FnOnce(crate::RunId) -> crate::Custom) -> Result<()> {
        use crate::store::engine::commit::Submission;

        // While the lock is held, the run's end cannot get in front of this event.
        let state = self.state.lock();
        state.as_ref().ok_or_else(has_ended)?;
        if let Some(failure) = self.run.recording.report_failure() {
            return Err(failure);
        }
        let run = self.run.id();
        let submission = Submission::during_run(self.run.chat.whole_id(), run, event(run).into())?;
        let job = Job::single(submission).of_recording(&self.run.recording, RecordingRole::Text);
        self.run.chat.engine()?.committer.enqueue(job, Caller::GoesOn);
        Ok(())
    }

    fn enqueue(&self, bodies: Vec<Body>, policy: Policy) -> Result<()> {
        self.run
            .chat
            .engine()?
            .committer
            .enqueue(self.job(bodies, policy, RecordingRole::Text)?, Caller::GoesOn);
        Ok(())
    }

    fn job(&self, bodies: Vec<Body>, policy: Policy, role: RecordingRole) -> Result<Job, Refusal> {
        let submission = |body| self.run.chat.submission(Some(EventId::generate_for_delta()), body);
        let submissions = bodies.into_iter().map(submission).collect::<Result<_, _>>()?;
        Ok(Job::new(submissions, policy).of_recording(&self.run.recording, role))
    }

    /// Stores the assembled message and ends it. All is durable on return.
    ///
    /// A stream that broke off or held an error is no `Err`: what came is kept, the message ends as failed, and
    /// [`failure`](StreamedReply::failure) says why. If the run was [cancelled](Conversation::cancel) before the stream
    /// was whole, it ends as cancelled.
    pub fn finish(&self) -> M::Answer<StreamedReply> {
        self.end(None)
    }

    /// Like [`finish`](Self::finish), but ends the message as failed, for a reason such as `connection-lost`.
    pub fn fail(&self, reason_code: &str) -> M::Answer<StreamedReply> {
        self.end(Some(reason_code.to_owned()))
    }

    fn end(&self, failure: Option<String>) -> M::Answer<StreamedReply> {
        let recorder = StreamRecorder { run: self.run.with_mode(), state: Arc::clone(&self.state) };
        // The stream is taken now and not in its turn, so that nothing of it can be queued behind its end.
        match recorder.take_stream(failure.as_deref()) {
            Ok(stream) => self.run.chat.run_in_turn(move |_| recorder.close(stream, failure)),
            Err(error) => M::answer(Pending::ready(Err(error))),
        }
    }
}

impl StreamRecorder {
    fn take_stream(&self, failure: Option<&str>) -> Result<OpenStream> {
        if failure.is_some() {
            // A reason that is no code must be refused while the stream can still be ended.
            Event::new(self.run.chat.whole_id(), self.run_ending(failure))?;
        }
        self.state.lock().take().ok_or_else(has_ended)
    }

    fn close(&self, stream: OpenStream, failure: Option<String>) -> Result<StreamedReply> {
        let OpenStream { assembly, mut script, ends_with } = stream;
        let Assembled { messages, progress } = assembly.finish();
        let mut failure = failure.or(reason_code(&progress.ending).map(String::from));
        // Whatever broke the stream off, that is what was asked for.
        let was_asked_to_stop = failure.is_some() && self.was_asked_to_stop();
        if was_asked_to_stop {
            failure = Some(RunOutcome::STOPPED.to_owned());
        }
        // The calls that only the end has completed need no events: the message holds them.
        let mut opening = script.events(progress.updates).opening;
        if !messages.is_empty() {
            opening.extend(script.start());
        }
        let mut wholes: Vec<_> = messages.iter().map(|message| script.whole(message.clone())).collect();
        if let Some(last) = wholes.last_mut() {
            let ProviderMessage { model, usage, finish, call_ids, .. } = last;
            call_ids.clone_from(&progress.call_ids);
            model.clone_from(&progress.model);
            usage.clone_from(&progress.usage);
            finish.clone_from(&progress.finish);
        }

        let wholes = wholes.into_iter().map(Body::from);
        let heard = RunFact::CancellationAcknowledged { acknowledged_at: Timestamp::now() };
        let heard = was_asked_to_stop.then(|| AgentRun::new(self.run.id(), 0, heard).into());
        let endings = heard.into_iter().chain(self.endings(&script, ends_with, failure.as_deref()));
        if let Err(error) = self.store_all(opening.iter().cloned().chain(wholes).chain(endings).collect()) {
            if matches!(&error, Error::Refused(refusal) if !stops_recording(refusal)) {
                // The deltas stay, and no run is left open.
                opening.extend(self.endings(&script, ends_with, Some("message-refused")));
                self.store_all(opening)?;
            }
            return Err(error);
        }
        Ok(StreamedReply {
            run_id: script.run,
            message_id: script.has_started.then_some(script.message),
            messages,
            calls: script.calls,
            model: progress.model,
            usage: progress.usage,
            finish: progress.finish,
            failure,
            error: if let Ending::Error(error) = progress.ending { Some(error) } else { None },
        })
    }

    /// If the index cannot be read, the write that follows says so.
    fn was_asked_to_stop(&self) -> bool {
        let run = self.run.id();
        let asked = self.run.chat.read_index(|index, _, _| {
            Ok(index.rules().open_runs().get(&run).is_some_and(|run| run.agent.is_asked_to_stop))
        });
        asked.is_ok_and(|(asked, _)| asked)
    }

    fn endings(&self, script: &Script, ends_with: EndsWith, failure: Option<&str>) -> Vec<Body> {
        let fact = failure
            .map_or(ContentFact::Completed, |reason| ContentFact::Failed { reason_code: reason.into() });
        let of_message = script.has_started.then(|| script.content(fact));
        of_message.into_iter().chain((ends_with == EndsWith::Run).then(|| self.run_ending(failure))).collect()
    }

    fn run_ending(&self, failure: Option<&str>) -> Body {
        let outcome = failure.map_or(RunOutcome::Completed, RunOutcome::of_reason);
        AgentRun::new(self.run.id(), 0, RunFact::Finished { outcome, reason_code: failure.map(Into::into) })
            .into()
    }

    fn store_all(&self, bodies: Vec<Body>) -> Result<()> {
        if bodies.is_empty() {
            return Ok(());
        }
        let job = self.job(bodies, Policy::Atomic(Expect::Any), RecordingRole::Call);
        self.run.chat.submit(job, only_receipt).map(drop)
    }
}

impl<M: Mode> fmt::Debug for StreamRecorder<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StreamRecorder").field("run", &self.run).finish_non_exhaustive()
    }
}

fn reason_code(ending: &Ending) -> Option<&'static str> {
    match ending {
        Ending::Whole => None,
        Ending::Cut => Some("stream-cut"),
        Ending::Aborted => Some(RunOutcome::ABORTED),
        Ending::Error(_) => Some("provider-error"),
    }
}

/// Whether a refusal means that the message can take no more, and not that one event was at fault.
fn stops_recording(refusal: &Refusal) -> bool {
    use RefusalCode::{ConversationErased, MessageClosed, MessageNotStarted, RunTerminated};
    Fence::has_refused(refusal)
        || matches!(refusal.code(), ConversationErased | MessageClosed | MessageNotStarted | RunTerminated)
}

fn has_ended() -> Error {
    Refusal::new(RefusalCode::MessageClosed, "the stream's recording has ended").into()
}
