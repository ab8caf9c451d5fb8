//! A pool of connections behind blocking calls.
//!
//! The connections live on a runtime of their own and callers only park, so any thread may call, a worker of the
//! application's runtime too.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Client, Manager, Pool, PoolError};
use tokio::runtime::{Handle, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::VERSION;
use super::address::Address;
use crate::error::{At, Error, Result};
use crate::log::StoreId;

const MOST_CONNECTIONS: usize = 8;

pub(super) type Outcome<T> = Result<T, tokio_postgres::Error>;
pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    /// Names it in messages.
    pub place: String,
    pub config: Config,
    pub tls: MakeRustlsConnect,
    schema: String,
    pool: Pool,
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Database {
    pub fn new(url: &str, patience: Duration) -> Result<Self> {
        let address = Address::parse(url)?;
        let (place, Address { config, schema, trust }) = (address.place(), address);
        let tls = trust.connector().at(place.as_ref())?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(MOST_CONNECTIONS);
        let pool = pool.runtime(deadpool_postgres::Runtime::Tokio1).wait_timeout(Some(patience));
        let pool = pool.create_timeout(config.get_connect_timeout().copied()).build();
        let pool = pool.map_err(io::Error::other).at(place.as_ref())?;
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(1)
            .thread_name("chatledger-postgres")
            .enable_all()
            .build()
            .at(place.as_ref())?;
        Ok(Self {
            place,
            config,
            tls,
            schema,
            pool,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        let _context = self.handle.enter();
        pollster::block_on(tokio::task::unconstrained(future))
    }

    pub fn client(&self) -> Result<Client> {
        self.wait(self.pool.get()).map_err(|error| match error {
            PoolError::Backend(error) => self.error(&error),
            error => Error::io(self.place.as_ref(), io::Error::other(error.to_string())),
        })
    }

    pub fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> Outcome<T>) -> Result<T> {
        self.wait(work(&self.client()?)).map_err(|error| self.error(&error))
    }

    /// Puts the schema in place of `$.`.
    pub fn sql(&self, text: &str) -> String {
        text.replace("$.", &format!("\"{}\".", self.schema))
    }

    pub async fn query(&self, client: &Client, text: &str, parameters: Parameters<'_>) -> Outcome<Vec<Row>> {
        client.query(&client.prepare_cached(&self.sql(text)).await?, parameters).await
    }

    pub fn rows(&self, text: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.with_client(async |client| self.query(client, text, parameters).await)
    }

    /// Creates the tables in one transaction, unless another process is first. An existing schema needs no right
    /// on the database.
    pub fn create(&self, id: &StoreId) -> Result<()> {
        let (schema, tables) = (&self.schema, include_str!("schema.sql"));
        let script = self.sql(&format!(
            "select pg_advisory_xact_lock(hashtext('chatledger {schema}'));
            do $create$ begin
                if not exists (select from pg_namespace where nspname = '{schema}') then
                    create schema \"{schema}\";
                end if;
                if not exists (select from pg_tables where schemaname = '{schema}' and tablename = 'store') then
                    {tables}
                    insert into $.store values ({VERSION}, decode('{id}', 'hex'));
                end if;
            end $create$"
        ));
        self.with_client(async |client| client.batch_execute(&script).await)
    }

    /// The server's detail is left out, since it may quote a row.
    pub fn error(&self, error: &tokio_postgres::Error) -> Error {
        let reason = match (error.as_db_error(), std::error::Error::source(error)) {
            (Some(it), _)
                if [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED].contains(it.code()) =>
            {
                return Error::Busy(format!("a conversation's row in {}", self.place));
            }
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        Error::Io { place: self.place.clone(), cause: Arc::new(io::Error::other(reason)) }
    }
}

impl Drop for Database {
    /// Waiting for a runtime to end is not allowed inside another.
    fn drop(&mut self) {
        self.pool.close();
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
