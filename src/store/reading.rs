//! Reading the log for a `Stream`, whose own thread must not wait for the disk.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinHandle};

use crate::error::{Error, Result};

/// A read that is under way in the runtime's blocking pool.
pub(super) struct Reading<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Reading<T> {
    /// Reads once it has one of the `threads`, so that streams take no more than those, however many lag.
    pub fn start(threads: &'static Semaphore, read: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self(tokio::spawn(async move {
            let _permit = threads.acquire().await;
            tokio::task::spawn_blocking(read).await.map_err(interrupted)?
        }))
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|joined| joined.map_err(interrupted)?)
    }
}

fn interrupted(error: JoinError) -> Error {
    Error::io("the runtime".as_ref(), error.into())
}
