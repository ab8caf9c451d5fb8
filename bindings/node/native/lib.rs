//! The native half of the Node package: each handle of `chatledger::api` as a class.
//!
//! Requests and answers are JSON in strings. A method that may wait takes a ticket and returns at once, and its answer
//! comes through the [`channel`]. All else is in `src/`, where `native.ts` has this module's types.

mod channel;
mod slot;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use chatledger::api::{self, ApiError, handles};
use napi_derive::napi;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::channel::{Channel, describe};
use crate::slot::Slot;
use crate::threads::RUNTIME;

#[napi]
pub struct Store {
    /// Its scopes share it, so that closing the store closes them.
    whole: Arc<Slot<chatledger::Store>>,
    /// The segments of its scope, if it is one.
    scope: Vec<String>,
}

impl Store {
    fn handle(&self) -> Result<chatledger::Store, ApiError> {
        let store = self.whole.get()?;
        if self.scope.is_empty() { Ok((*store).clone()) } else { Ok(store.scope(&self.scope)?) }
    }

    fn start<T: Send + Sync + 'static>(
        &self,
        ticket: u32,
        start: impl FnOnce(&chatledger::Store) -> Result<Option<T>, ApiError> + Send + 'static,
    ) -> Slot<T> {
        let store = self.handle();
        Slot::start(&self.whole.inbox, ticket, move || start(&store?))
    }
}

#[napi]
impl Store {
    #[napi(constructor)]
    pub fn new(channel: &Channel, ticket: u32, settings: String) -> Self {
        let inbox = channel.inbox.clone();
        let open = move || handles::open(&settings, move |warning| inbox.warn(warning)).map(Some);
        Self { whole: Arc::new(Slot::start(&channel.inbox, ticket, open)), scope: Vec::new() }
    }

    #[napi]
    pub fn scope(&self, segments: Vec<String>) -> napi::Result<Store> {
        self.handle().and_then(|store| Ok(store.scope(&segments)?)).map_err(thrown)?;
        Ok(Self { whole: self.whole.clone(), scope: [self.scope.clone(), segments].concat() })
    }

    #[napi(catch_unwind)]
    pub fn call_at_hand(&self, operation: String, request: String) -> Option<String> {
        Some(api::call_at_hand(&self.handle().ok()?, &operation, &request)?.json)
    }

    #[napi]
    pub fn call(&self, ticket: u32, operation: String, request: String) {
        let store = self.handle();
        self.whole.call(ticket, move |_| Ok(Some(api::call(&store?, &operation, &request)?.json)));
    }

    /// Blocks until an operation is done. Like [`flush`](Self::flush), it is for the moment of exit.
    #[napi(catch_unwind)]
    pub fn call_now(&self, operation: String, request: String) -> napi::Result<()> {
        self.handle().and_then(|store| api::call(&store, &operation, &request)).map(drop).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn queue(&self, ticket: u32, operation: String, request: String) {
        self.whole.queue(ticket, |_| handles::queue(&self.handle()?, &operation, &request));
    }

    #[napi(catch_unwind)]
    pub fn append(&self, ticket: u32, events: String, expect: Option<i64>) {
        self.whole.queue(ticket, |_| {
            let expect = expect.map(u64::try_from).transpose().map_err(ApiError::bad_request)?;
            handles::queue_events(&self.handle()?, &events, expect)
        });
    }

    #[napi]
    pub fn replay(&self, ticket: u32, request: String) -> Replay {
        Replay(self.start(ticket, move |store| Ok(Some(Mutex::new(handles::Replay::new(store, &request)?)))))
    }

    #[napi]
    pub fn follow(&self, ticket: u32, request: String) -> Follower {
        Follower::new(self.start(ticket, move |store| {
            Ok(Some(Followed::Records(handles::Follower::awaited(store, &request)?).into()))
        }))
    }

    #[napi]
    pub fn follow_turn(&self, ticket: u32, request: String) -> Follower {
        Follower::new(self.start(ticket, move |store| {
            Ok(handles::TurnFollower::new(store, &request)?.map(|turn| Followed::Turn(turn).into()))
        }))
    }

    #[napi]
    pub fn changes(&self, ticket: u32, request: String) -> Follower {
        Follower::new(self.start(ticket, move |store| {
            Ok(Some(Followed::Changes(handles::Feed::new(store, &request)?.awaited()).into()))
        }))
    }

    #[napi]
    pub fn keep(&self, ticket: u32, request: String) -> Keeper {
        Keeper(self.start(ticket, move |store| Ok(Some(Mutex::new(handles::Keeper::new(store, &request)?)))))
    }

    #[napi]
    pub fn start_run(&self, ticket: u32, request: String) -> Run {
        Run(self.start(ticket, move |store| handles::RunHandle::start(store, &request).map(Some)))
    }

    #[napi]
    pub fn record(&self, ticket: u32, request: String) -> Recorder {
        Recorder(self.start(ticket, move |store| handles::StreamHandle::start(store, &request).map(Some)))
    }

    /// Blocks until queued text is durable. It is for the moment of exit, when there is no event loop left.
    #[napi(catch_unwind)]
    pub fn flush(&self) -> napi::Result<()> {
        let Ok(store) = self.whole.get() else { return Ok(()) };
        (*store).clone().close().map_err(|error| thrown(error.into()))
    }

    #[napi]
    pub fn close(&self, ticket: u32) {
        let store = self.whole.take().map(Arc::unwrap_or_clone);
        let reply = self.whole.inbox.reply_to(ticket);
        RUNTIME.spawn_blocking(|| {
            reply.send(store.map_or(Ok(()), chatledger::Store::close).map(|()| None).map_err(Into::into));
        });
    }
}

#[napi]
pub struct Replay(Slot<Mutex<handles::Replay>>);

#[napi]
impl Replay {
    #[napi]
    pub fn take_checkpoint(&self) -> Option<String> {
        self.0.get().ok()?.lock().take_checkpoint()
    }

    #[napi]
    pub fn next_page(&self, ticket: u32) {
        self.0.call(ticket, |replay| replay.lock().next_page());
    }

    #[napi]
    pub fn next_lines(&self, ticket: u32) {
        self.0.call(ticket, |replay| replay.lock().next_lines());
    }

    #[napi]
    pub fn wants_checkpoint(&self) -> bool {
        self.0.get().is_ok_and(|replay| replay.lock().wants_checkpoint())
    }

    #[napi]
    pub fn save(&self, ticket: u32, state: String) {
        self.0.call(ticket, move |replay| replay.lock().save(&state).map(|()| None));
    }

    #[napi]
    pub fn release(&self) {
        self.0.take();
    }
}

enum Followed {
    Records(handles::Follower<chatledger::Async>),
    Turn(handles::TurnFollower),
    Changes(handles::Feed<chatledger::Async>),
}

impl Followed {
    async fn next_page(&mut self) -> Result<Option<String>, ApiError> {
        match self {
            Self::Records(follower) => follower.next_page().await,
            Self::Turn(follower) => follower.next_page().await,
            Self::Changes(feed) => feed.next_page().await,
        }
    }
}

#[napi]
pub struct Follower {
    slot: Slot<tokio::sync::Mutex<Followed>>,
    released: Arc<Notify>,
}

impl Follower {
    fn new(slot: Slot<tokio::sync::Mutex<Followed>>) -> Self {
        Self { slot, released: Arc::default() }
    }
}

#[napi]
impl Follower {
    /// The answer is `None` at the end, and once the follower is released.
    #[napi]
    pub fn next_page(&self, ticket: u32) {
        let reply = self.slot.inbox.reply_to(ticket);
        let Ok(follower) = self.slot.get() else { return reply.send(Ok(None)) };
        let (released, worker_ended) = (self.released.clone(), self.slot.inbox.worker_ended());
        RUNTIME.spawn(async move {
            let page = tokio::select! {
                page = async move { follower.lock().await.next_page().await } => page,
                () = released.notified() => Ok(None),
                () = worker_ended => Ok(None),
            };
            reply.send(page);
        });
    }

    #[napi]
    pub fn release(&self) {
        self.slot.take();
        self.released.notify_one();
    }
}

#[napi]
pub struct Keeper(Slot<Mutex<handles::Keeper>>);

#[napi]
impl Keeper {
    /// It waits only briefly, so that its release is heard.
    #[napi]
    pub fn next_page(&self, ticket: u32) {
        self.0.call(ticket, |keeper| keeper.lock().next_page_within(Duration::from_millis(100)).map(Some));
    }

    #[napi]
    pub fn release(&self) {
        self.0.take();
    }
}

#[napi]
pub struct Run(Slot<handles::RunHandle>);

#[napi]
impl Run {
    #[napi]
    pub fn id(&self) -> napi::Result<String> {
        Ok(self.0.get().map_err(thrown)?.id().to_string())
    }

    #[napi]
    pub fn should_stop(&self) -> bool {
        self.0.get().is_ok_and(|run| run.should_stop())
    }

    #[napi(catch_unwind)]
    pub fn step(&self, ticket: u32, step: String) {
        self.0.queue(ticket, |run| run.submit(&step));
    }

    #[napi(catch_unwind)]
    pub fn text(&self, ticket: u32, message_id: String, text: String) -> bool {
        self.0.push(ticket, |run| run.text(&message_id, &text))
    }

    #[napi(catch_unwind)]
    pub fn reasoning(&self, ticket: u32, message_id: String, text: String) -> bool {
        self.0.push(ticket, |run| run.reasoning(&message_id, &text))
    }

    #[napi]
    pub fn release(&self) {
        self.0.take();
    }
}

#[napi]
pub struct Recorder(Slot<handles::StreamHandle>);

#[napi]
impl Recorder {
    #[napi]
    pub fn open(&self, ticket: u32, first_chunk: String) {
        self.0.call(ticket, move |recorder| recorder.open(&first_chunk).map(|()| None));
    }

    #[napi]
    pub fn should_stop(&self) -> bool {
        self.0.get().is_ok_and(|recorder| recorder.should_stop())
    }

    #[napi(catch_unwind)]
    pub fn push(&self, ticket: u32, chunk: String) -> bool {
        self.0.push(ticket, |recorder| recorder.push(&chunk))
    }

    #[napi(catch_unwind)]
    pub fn beat(&self, ticket: u32) -> bool {
        self.0.push(ticket, |recorder| recorder.beat().map(|()| None))
    }

    #[napi]
    pub fn end(&self, ticket: u32, reason: Option<String>) {
        self.0.call(ticket, move |recorder| recorder.end(reason.as_deref()).map(Some));
    }

    #[napi]
    pub fn release(&self) {
        self.0.take();
    }
}

#[napi]
pub struct Reducer(handles::Reducer);

#[napi]
impl Reducer {
    #[napi(constructor)]
    pub fn new(conversation: String) -> napi::Result<Self> {
        handles::Reducer::new(&conversation).map(Self).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn append(&mut self, event: String) -> napi::Result<String> {
        self.0.append(&event).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn view(&self, name: String) -> napi::Result<String> {
        self.0.view(&name).map_err(thrown)
    }
}

#[napi(catch_unwind)]
pub fn verify_proof(request: String) -> napi::Result<String> {
    api::verify_proof(&request).map_err(thrown)
}

/// An error of a method that takes no ticket.
fn thrown(error: ApiError) -> napi::Error {
    napi::Error::from_reason(describe(&error))
}
