//! Runs a connection's I/O on the thread that waits for it.
//!
//! Handing each request to another thread, and each answer back, would take as long as the server does. So every
//! connection has a runtime of its own, which moves only while somebody is in [`Reactor::block_on`].

use std::sync::{Arc, mpsc};
use std::{io, thread};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

pub(super) struct Reactor {
    runtime: Arc<Detached>,
    /// One runtime cannot be run inside another. So for a caller who is in one, a thread runs ours until the sender of
    /// each request is dropped. It is started when it is first needed, and ends with the reactor.
    stand_in: Mutex<Option<mpsc::Sender<oneshot::Receiver<()>>>>,
}

/// A runtime that is not waited for when it is dropped, which would not be allowed inside another.
struct Detached(Option<Runtime>);

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let runtime =
            Builder::new_current_thread().enable_all().thread_name("chatledger-postgres").build()?;
        Ok(Self { runtime: Arc::new(Detached(Some(runtime))), stand_in: Mutex::default() })
    }

    /// Any thread may call it, a worker of the application's runtime too.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> io::Result<T> {
        if Handle::try_current().is_err() {
            return Ok(self.runtime.get().block_on(future));
        }
        let _running = self.run_elsewhere()?;
        let _context = self.runtime.get().enter();
        // The budget of the application's task would run out, and never be renewed.
        Ok(pollster::block_on(tokio::task::unconstrained(future)))
    }

    /// Has the stand-in run the runtime until the answer is dropped.
    fn run_elsewhere(&self) -> io::Result<oneshot::Sender<()>> {
        let mut stand_in = self.stand_in.lock();
        let requests = match &mut *stand_in {
            Some(requests) => requests,
            none => {
                let (sender, requests) = mpsc::channel();
                let runtime = self.runtime.clone();
                let serve = move || requests.into_iter().for_each(|done| _ = runtime.get().block_on(done));
                thread::Builder::new().name("chatledger-postgres".into()).spawn(serve)?;
                none.insert(sender)
            }
        };
        let (running, done) = oneshot::channel();
        requests.send(done).map_err(|_| io::Error::other("a connection's thread has ended"))?;
        Ok(running)
    }

    /// Takes in what has arrived while nobody was waiting, such as the news that the server has hung up.
    pub fn catch_up(&self) {
        let _ = self.block_on(async { tokio::spawn(tokio::task::yield_now()).await });
    }
}

impl Detached {
    fn get(&self) -> &Runtime {
        self.0.as_ref().unwrap_or_else(|| unreachable!("it is taken only when it is dropped"))
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
