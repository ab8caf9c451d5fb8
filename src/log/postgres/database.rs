//! A pool of connections behind blocking calls, each with a deadline.
//!
//! Nothing here is global, so a forked child simply makes a new [`Database`].
//!
//! TCP notices a peer that is gone, but not one that has stopped: a frozen backend, or a proxy in between, goes on
//! acknowledging packets. So every exchange has a deadline, and a connection that misses it is closed.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::Row;
use tokio_postgres::error::{Severity, SqlState};

use super::connect::{Connector, describe};
use super::connection::{Connection, Outcome, millis};
use super::keys;
use super::parameter::Parameters;
use super::pool::{Pool, Pooled};
use crate::encryption::{Cipher, UserKeys};
use crate::error::{Error, Result};

/// How much an exchange asks of the server, which sets its deadline.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// A few rows, found through an index.
    Small,
    /// Storing this many bytes.
    Write(usize),
    /// Going through a whole conversation or table.
    Bulk,
}

/// Why an exchange failed.
pub(super) enum Failure {
    Server(tokio_postgres::Error),
    /// There was no answer within this time.
    Silence(Duration),
    /// This machine could not start it.
    Local(io::Error),
}

impl Failure {
    pub fn is(&self, state: &SqlState) -> bool {
        matches!(self, Self::Server(error) if error.code() == Some(state))
    }

    /// Whether the server said that it refused a statement. Otherwise a commit may have got through.
    pub fn is_refusal(&self) -> bool {
        let Self::Server(error) = self else { return false };
        error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error))
    }
}

pub(super) struct Database {
    /// Names it in messages.
    pub place: String,
    connector: Connector,
    pub lock_timeout: Duration,
    pub user_keys: UserKeys,
    /// That of the keys as they were last read.
    cipher: Mutex<Cipher>,
    pool: Arc<Pool>,
    /// The connection of the last commit's transaction, while it lasts, and the thread that began it.
    transaction: Mutex<Option<(ThreadId, Weak<Pooled>)>>,
}

/// Runs statements on one connection, as those of a transaction must be.
#[derive(Clone, Copy)]
pub(super) struct Statements<'a> {
    pub database: &'a Database,
    pub connection: &'a Connection,
}

impl Statements<'_> {
    pub fn run<T>(self, effort: Effort, work: impl Future<Output = Outcome<T>>) -> Result<T> {
        self.database.exchange(self.connection, effort, work).map_err(|failure| self.database.error(&failure))
    }

    pub fn query(self, effort: Effort, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.run(effort, self.connection.query(sql, parameters))
    }

    pub fn roll_back(self) {
        // Closing the connection rolls back just as well.
        if self.connection.is_usable() && self.run(Effort::Small, self.connection.script("rollback")).is_err()
        {
            self.connection.spoil();
        }
    }
}

impl Database {
    /// This does not connect yet. `lock_timeout` also limits the wait when all connections are in use.
    pub fn new(connection_string: &str, lock_timeout: Duration, user_keys: UserKeys) -> Result<Self> {
        let connector = Connector::new(connection_string)
            .map_err(|reason| Error::Unusable { place: "the connection string".into(), reason })?;
        let place = connector.place();
        Ok(Self {
            place,
            connector,
            lock_timeout,
            user_keys,
            cipher: Mutex::default(),
            pool: Arc::default(),
            transaction: Mutex::default(),
        })
    }

    pub fn cipher(&self) -> Cipher {
        self.cipher.lock().clone()
    }

    pub fn set_cipher(&self, cipher: Cipher) {
        *self.cipher.lock() = cipher;
    }

    pub fn schema(&self) -> &str {
        &self.connector.schema
    }

    /// A connection outside the pool. The payloads of the notifications that it gets go to `notifications`.
    pub fn connect(&self, notifications: Option<UnboundedSender<String>>) -> Result<Connection> {
        Connection::open(&self.connector, self.lock_timeout, notifications)
            .map_err(|reason| self.io_error(ErrorKind::Other, reason))
    }

    pub fn connection(&self) -> Result<Pooled> {
        let pooled = self.pool.get(self.lock_timeout, || self.connect(None))?;
        pooled.ok_or_else(|| Error::Busy(format!("a free connection to {}", self.place)))
    }

    pub fn on<'a>(&'a self, connection: &'a Connection) -> Statements<'a> {
        Statements { database: self, connection }
    }

    /// Starts a transaction. Whatever the server's defaults, its commit is durable, and a frozen process does not keep
    /// its locks for ever. A pooler's session has none of the settings of our own, so they are made here.
    pub fn begin(&self) -> String {
        format!(
            "begin isolation level read committed;
            set local idle_in_transaction_session_timeout = {}; set local lock_timeout = {};
            set local enable_seqscan = off; set local jit = off;
            select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off';",
            millis(self.deadline(Effort::Small)),
            millis(self.lock_timeout)
        )
    }

    /// Commits what `work` does, unless it fails. It must take no second connection, which a pooler may not have.
    pub fn in_transaction<T>(&self, work: impl FnOnce(Statements<'_>) -> Result<T>) -> Result<T> {
        let connection = self.connection()?;
        let statements = self.on(&connection);
        let outcome = statements.run(Effort::Small, connection.script(&self.begin())).and_then(|()| {
            let value = work(statements)?;
            statements.run(Effort::Small, connection.script("commit")).map(|()| value)
        });
        outcome.inspect_err(|_| statements.roll_back())
    }

    /// A connection for a transaction, which this thread's queries use too until it is dropped.
    ///
    /// After a conflict, a writer reads what it has missed while it keeps its locks. If that took a second connection,
    /// writers that held all of a pooler's sessions would each wait for one more.
    pub fn connection_for_transaction(&self) -> Result<Arc<Pooled>> {
        let connection = Arc::new(self.connection()?);
        *self.transaction.lock() = Some((thread::current().id(), Arc::downgrade(&connection)));
        Ok(connection)
    }

    fn transaction_of_this_thread(&self) -> Option<Arc<Pooled>> {
        let transaction = self.transaction.lock();
        let (_, connection) = transaction.as_ref().filter(|(owner, _)| *owner == thread::current().id())?;
        connection.upgrade().filter(|connection| connection.is_usable())
    }

    pub fn deadline(&self, effort: Effort) -> Duration {
        let usual = self.connector.query_timeout;
        match effort {
            Effort::Small => usual,
            Effort::Write(bytes) => usual + Duration::from_secs(bytes as u64 >> 20),
            Effort::Bulk => usual * 20,
        }
    }

    /// Waits for the answers to what `work` sends over `connection`.
    pub fn exchange<T>(
        &self,
        connection: &Connection,
        effort: Effort,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Failure> {
        let deadline = self.deadline(effort);
        let failure = match connection.reactor.block_on(async { tokio::time::timeout(deadline, work).await })
        {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(error))) => Failure::Server(error),
            Ok(Err(_)) => Failure::Silence(deadline),
            Err(error) => Failure::Local(error),
        };
        // The idle connections lead the same way, and each would fail another call. After a failover they lead to a
        // server that takes no more writes, while a new one may find the one that does.
        if !failure.is_refusal() || failure.is(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            connection.spoil();
            self.pool.close_idle();
        }
        Err(failure)
    }

    /// One query, in this thread's transaction or else on any connection.
    pub fn query(&self, effort: Effort, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.anywhere(|statements| statements.query(effort, sql, parameters))
    }

    /// The same for a query that is planned each time, for the values that it has.
    pub fn query_unprepared(
        &self,
        effort: Effort,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        self.anywhere(|statements| {
            statements.run(effort, statements.connection.query_unprepared(sql, parameters))
        })
    }

    pub fn anywhere<T>(&self, work: impl FnOnce(Statements<'_>) -> Result<T>) -> Result<T> {
        match self.transaction_of_this_thread() {
            // After a failure the server has given that transaction up, and its owner must begin another.
            Some(connection) => work(self.on(&connection)).inspect_err(|_| connection.spoil()),
            None => work(self.on(&*self.connection()?)),
        }
    }

    pub fn error(&self, failure: &Failure) -> Error {
        match failure {
            _ if failure.is(&SqlState::LOCK_NOT_AVAILABLE)
                || failure.is(&SqlState::T_R_DEADLOCK_DETECTED) =>
            {
                Error::Busy(format!("a lock in {}", self.place))
            }
            Failure::Server(error)
                if error.as_db_error().and_then(|it| it.constraint()) == Some(keys::CONSTRAINT) =>
            {
                Error::WrongKey(format!("the store at {} has been given another key", self.place))
            }
            Failure::Server(error) => self.io_error(ErrorKind::Other, describe(error)),
            Failure::Local(error) => self.io_error(error.kind(), error.to_string()),
            Failure::Silence(deadline) => {
                let reason = format!("no answer within {} s (see `query_timeout`)", deadline.as_secs());
                self.io_error(ErrorKind::TimedOut, reason)
            }
        }
    }

    pub fn io_error(&self, kind: ErrorKind, reason: String) -> Error {
        Error::io(self.place.as_ref(), io::Error::new(kind, reason))
    }
}
