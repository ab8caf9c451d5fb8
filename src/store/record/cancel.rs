//! Asking a conversation's runs to stop, from any process.

use std::sync::Arc;

use crate::error::Result;
use crate::event::{AgentRun, EventId, Position, RefusalCode, RunFact, RunId, Timestamp, Uuid};
use crate::store::conversation::{Conversation, or_nothing};
use crate::store::engine::commit::{Basis, Fence, Job, OnRefusal, Policy, Submission};
use crate::store::mode::Mode;

impl<M: Mode> Conversation<M> {
    /// Asks every open run to stop, and gives those that had not been asked before. It is durable on return.
    ///
    /// Whichever process records such a run finds [`should_stop`](super::Run::should_stop) true within a second, and
    /// ends it. The run takes events until then, so a tool that had started still gets its result stored.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
    /// let stream = chat.record_stream(chatledger::Provider::OpenAi)?;
    /// stream.push(r#"{"choices": [{"delta": {"content": "Once upon"}}]}"#)?;
    /// assert_eq!(chat.by("ada").cancel()?.len(), 1);
    /// assert_eq!(stream.finish()?.failure.as_deref(), Some("cancelled"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self) -> M::Answer<Vec<RunId>> {
        self.run_in_turn(|chat| or_nothing(chat.ask_runs_to_stop()))
    }
}

impl Conversation {
    fn ask_runs_to_stop(&self) -> Result<Vec<RunId>> {
        // An event of a run needs a UUID. If the first is stored this is a retry, which must spare the runs begun since.
        let first_id = self.event_id.as_ref().map(|id| EventId::from(Uuid::derive(id.as_str().as_bytes())));
        let (runs, history) = self.read_index(|index, views, _| {
            if let Some(id) = &first_id
                && index.find(views, &mut None, id)?.is_some()
            {
                return Ok(Vec::new());
            }
            let unasked = index.rules().open_runs().iter().filter(|(_, run)| !run.agent.is_asked_to_stop);
            Ok(unasked.map(|(id, _)| *id).collect())
        })?;
        if runs.is_empty() {
            return Ok(runs);
        }
        let ids = first_id.into_iter().chain(std::iter::repeat_with(EventId::generate));
        let requests = runs.iter().zip(ids).map(|(run, id)| {
            let fact =
                RunFact::CancellationRequested { requested_at: Timestamp::now(), reason_provided: false };
            let request = AgentRun { by: self.by.clone(), ..AgentRun::new(*run, 0, fact) };
            Submission::of_facts(self.whole_id(), id, request.into())
        });
        self.request(requests.collect::<Result<_, _>>()?, runs, history.end())
    }

    /// A run's tokens keep moving the position, so none is expected. Each request is judged by itself instead.
    fn request(&self, requests: Vec<Submission>, runs: Vec<RunId>, seen: Position) -> Result<Vec<RunId>> {
        let fence = Arc::new(Fence::new(seen, Basis::Conversation));
        let job = Job::new(requests, Policy::Each(OnRefusal::Continue)).fenced_by(fence);
        let mut asked = Vec::new();
        for (run, answer) in runs.into_iter().zip(self.submit(Ok::<_, crate::Error>(job), Ok)?) {
            match answer {
                Ok(_) => asked.push(run),
                // It has stopped meanwhile.
                Err(refusal)
                    if matches!(
                        refusal.code(),
                        RefusalCode::RunTerminated | RefusalCode::ConversationDeleted
                    ) => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(asked)
    }
}
