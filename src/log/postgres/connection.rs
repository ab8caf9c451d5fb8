//! One connection, which leads either to the server itself or to a pooler such as PgBouncer.
//!
//! A pooler may give each transaction to another of the server's sessions, which other clients use in between. So
//! through a pooler nothing is left in the session: no prepared statement, no setting, and no `LISTEN`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Row, Statement};

use super::connect::{Connector, Session, describe};
use super::parameter::Parameters;
use super::reactor::Reactor;
use super::rows::{BLOCK, RANGES, TIP};
use super::snapshot::{MOST_HEADROOM, SNAPSHOT};

pub(super) type Outcome<T> = Result<T, tokio_postgres::Error>;

/// Gives a row, and sets the session up, only if it is our own. The server knows whether its `application_name` came
/// with the request that started it. A pooler has started it long before, and passes the name on with `SET`.
///
/// A plan that is kept must use the indexes, however small the tables were when it was made, and `loose_blocks` is often
/// empty. Forbidding scans inflates the estimates, which would start the compiler.
const CLAIM_SESSION: &str = "
    select set_config('lock_timeout', $2, false), set_config('default_transaction_isolation', 'read committed', false),
           set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)
    from pg_settings where name = 'application_name' and source = 'client' and setting = left($1, 63)";

/// PostgreSQL's time limits are milliseconds in 32 bits, and zero means none.
pub(super) fn millis(duration: Duration) -> u128 {
    duration.as_millis().clamp(1, i32::MAX as u128)
}

pub(super) struct Connection {
    /// Whether it has one of the server's sessions to itself.
    pub is_direct: bool,
    session: Session,
    schema: String,
    prepared: Mutex<HashMap<&'static str, Statement>>,
    /// Once set, the pool never lends it again.
    is_spoiled: AtomicBool,
    /// Its futures move only on this.
    pub reactor: Reactor,
}

fn typed<'a>(parameters: Parameters<'a>) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|&it| (it as _, it.sql_type())).collect()
}

fn untyped<'a>(parameters: Parameters<'a>) -> Vec<&'a (dyn ToSql + Sync)> {
    parameters.iter().map(|&it| it as _).collect()
}

impl Connection {
    /// The payloads of the notifications that it receives go to `notifications`.
    pub fn open(
        connector: &Connector,
        lock_timeout: Duration,
        notifications: Option<UnboundedSender<String>>,
    ) -> Result<Self, String> {
        let open = async {
            let session = connector.connect(notifications).await?;
            let parameters: Parameters<'_> =
                &[&connector.application_name(), &millis(lock_timeout).to_string()];
            let parameters = typed(parameters);
            let claim = session.client.query_typed(CLAIM_SESSION, &parameters);
            let claimed = tokio::time::timeout(connector.query_timeout, claim)
                .await
                .map_err(|_| format!("no answer within {} s", connector.query_timeout.as_secs()))?
                .map_err(|error| describe(&error))?;
            Ok::<_, String>((session, !claimed.is_empty()))
        };
        let reactor = Reactor::new().map_err(|error| error.to_string())?;
        let (session, is_direct) = reactor.block_on(open).map_err(|error| error.to_string())??;
        Ok(Self {
            is_direct,
            session,
            schema: connector.schema.clone(),
            prepared: Mutex::default(),
            is_spoiled: false.into(),
            reactor,
        })
    }

    fn expand(&self, sql: &str) -> String {
        sql.replace("{tip}", TIP)
            .replace("{snapshot}", SNAPSHOT)
            .replace("{block}", BLOCK)
            .replace("{ranges}", RANGES)
            .replace("{headroom}", &MOST_HEADROOM.to_string())
            .replace("$.", &format!("\"{}\".", self.schema))
    }

    /// Costs a round trip the first time. Statements can be pipelined only once this has been called for them.
    /// Through a pooler it does nothing, and gives `None`.
    pub async fn prepare(&self, sql: &'static str) -> Outcome<Option<Statement>> {
        if !self.is_direct {
            return Ok(None);
        }
        if let Some(statement) = self.prepared.lock().get(sql) {
            return Ok(Some(statement.clone()));
        }
        let statement = self.session.client.prepare(&self.expand(sql)).await?;
        self.prepared.lock().insert(sql, statement.clone());
        Ok(Some(statement))
    }

    pub async fn query(&self, sql: &'static str, parameters: Parameters<'_>) -> Outcome<Vec<Row>> {
        match self.prepare(sql).await? {
            Some(statement) => self.session.client.query(&statement, &untyped(parameters)).await,
            None => self.query_unprepared(sql, parameters).await,
        }
    }

    pub async fn query_unprepared(&self, sql: &str, parameters: Parameters<'_>) -> Outcome<Vec<Row>> {
        self.session.client.query_typed(&self.expand(sql), &typed(parameters)).await
    }

    /// Runs statements that have no parameters.
    pub async fn script(&self, sql: &str) -> Outcome<()> {
        self.session.client.batch_execute(&self.expand(sql)).await
    }

    pub fn is_usable(&self) -> bool {
        !self.is_spoiled.load(Relaxed) && !self.session.client.is_closed()
    }

    pub fn spoil(&self) {
        self.is_spoiled.store(true, Relaxed);
        self.session.close();
        // The socket is closed, and with it the transaction, only when the reactor has had a turn.
        self.reactor.catch_up();
    }
}
