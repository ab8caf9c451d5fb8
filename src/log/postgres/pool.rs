//! The connections of one store, each lent to one caller at a time.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::monitor::Monitor;

const MOST_CONNECTIONS: usize = 8;
/// One that was idle for longer is first checked for having been closed.
const LONGEST_TRUSTED: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Pool {
    state: Monitor<State>,
}

#[derive(Default)]
struct State {
    /// Each with the time at which it came back. The last is lent first, since its session has its caches warm.
    idle: Vec<(Connection, Instant)>,
    lent: usize,
}

/// A connection that goes back to the pool when it is dropped.
pub(super) struct Pooled {
    pool: Arc<Pool>,
    /// `None` only while it is being made, and while it is dropped.
    connection: Option<Connection>,
}

impl Pool {
    /// An idle connection, or else one from `connect`. `None` means that all were in use for longer than `patience`.
    pub fn get<E>(
        self: &Arc<Self>,
        patience: Duration,
        connect: impl FnOnce() -> Result<Connection, E>,
    ) -> Result<Option<Pooled>, E> {
        let mut state = self.state.lock_within(patience, |state| state.lent < MOST_CONNECTIONS);
        if state.lent == MOST_CONNECTIONS {
            return Ok(None);
        }
        state.lent += 1;
        drop(state);
        // It is made first, so that its place is freed if connecting fails.
        let mut pooled = Pooled { pool: self.clone(), connection: None };
        pooled.connection = Some(self.take_idle().map_or_else(connect, Ok)?);
        Ok(Some(pooled))
    }

    fn take_idle(&self) -> Option<Connection> {
        loop {
            let (connection, since) = self.state.lock().idle.pop()?;
            if since.elapsed() > LONGEST_TRUSTED {
                connection.reactor.catch_up();
            }
            if connection.is_usable() {
                return Some(connection);
            }
        }
    }

    pub fn close_idle(&self) {
        let idle = std::mem::take(&mut self.state.lock().idle);
        drop(idle);
    }
}

impl Deref for Pooled {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().unwrap_or_else(|| unreachable!("it is lent without a connection"))
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let usable = self.connection.take().filter(Connection::is_usable);
        let mut state = self.pool.state.lock();
        state.idle.extend(usable.map(|connection| (connection, Instant::now())));
        state.lent -= 1;
        self.pool.state.notify_one(state);
    }
}
