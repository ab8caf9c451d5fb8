//! From a connection string to a connection, as libpq would make it.
//!
//! Whoever can reach a database with `psql` should reach it with the same string and environment here.
//! tokio-postgres speaks the protocol, but reads no environment and no files, knows three of the six TLS modes, and
//! puts no time limit on a server that accepts a connection and then says nothing. Those parts are in this folder.

mod files;
mod server;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

use std::error::Error as _;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::server::Server;
use self::settings::{Environment, Settings};
use self::tls::Mode;

const OLDEST_SERVER: u32 = 12;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);
/// Stands for no limit. The clock can still add it, many times over.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Makes connections to one database.
pub(super) struct Connector {
    pub schema: String,
    /// How long the server may take to answer an ordinary query.
    pub query_timeout: Duration,
    servers: Vec<Server>,
    /// The server that answered last is tried first, so that a dead one costs its time limit only once.
    last_reached: AtomicUsize,
    /// What is the same for all servers.
    config: Config,
    password_file: Option<PathBuf>,
    connect_timeout: Duration,
    mode: Mode,
    tls: MakeRustlsConnect,
    /// An expression that is true on a server of the kind that `target_session_attrs` asks for.
    suitable_if: Option<&'static str>,
}

/// An open connection. Closing it does not wait for the server, which may have stopped answering.
pub(super) struct Session {
    pub client: Client,
    /// The server's, such as `15.4 (Debian)`.
    version: String,
    /// Moves the bytes between the client and the socket.
    driver: JoinHandle<()>,
}

impl Session {
    pub fn close(&self) {
        self.driver.abort();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

impl Connector {
    /// The error says what is wrong, and never quotes the password.
    pub fn new(connection_string: &str) -> Result<Self, String> {
        Self::in_environment(connection_string, &|variable| match variable {
            "HOME" => std::env::home_dir().map(PathBuf::into_os_string),
            _ => std::env::var_os(variable),
        })
    }

    fn in_environment(connection_string: &str, environment: Environment<'_>) -> Result<Self, String> {
        let settings = Settings::gather(connection_string, environment)?;
        let schema = settings.text("schema").unwrap_or("chatledger");
        // It is written into SQL, between quotes.
        if schema.len() > 63 || !schema.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)) {
            return Err("its schema must be 1 to 63 letters, digits, `_` and `-`".into());
        }
        let mut servers = Server::all(&settings)?;
        if settings.text("load_balance_hosts") == Some("random") {
            let random = RandomState::new();
            servers.sort_by_key(|server| random.hash_one(server.to_string()));
        }
        let mode = Mode::of(&settings);
        Ok(Self {
            schema: schema.to_owned(),
            query_timeout: time_limit(&settings, "query_timeout")?.unwrap_or(QUERY_TIMEOUT),
            servers,
            last_reached: AtomicUsize::new(0),
            config: common_config(&settings)?,
            password_file: settings.file("passfile", ".pgpass"),
            connect_timeout: time_limit(&settings, "connect_timeout")?.unwrap_or(CONNECT_TIMEOUT),
            mode,
            tls: tls::connector(&settings, mode)?,
            suitable_if: match settings.text("target_session_attrs") {
                Some("read-write") => Some("current_setting('transaction_read_only') = 'off'"),
                Some("read-only") => Some("current_setting('transaction_read_only') = 'on'"),
                Some("primary") => Some("not pg_is_in_recovery()"),
                Some("standby") => Some("pg_is_in_recovery()"),
                _ => None,
            },
        })
    }

    pub fn application_name(&self) -> &str {
        self.config.get_application_name().unwrap_or_default()
    }

    /// Names the store in messages, without the user or the password.
    pub fn place(&self) -> String {
        let servers = Vec::from_iter(self.servers.iter().map(Server::to_string)).join(",");
        format!(
            "postgres://{servers}/{}?schema={}",
            self.config.get_dbname().unwrap_or_default(),
            self.schema
        )
    }

    /// Tries each address of each server, each within the time limit. The payloads of the notifications that the
    /// session receives go to `notifications`.
    pub async fn connect(&self, notifications: Option<UnboundedSender<String>>) -> Result<Session, String> {
        let first = self.last_reached.load(Relaxed);
        let mut failures = Vec::new();
        for index in (first..self.servers.len()).chain(0..first) {
            let server = &self.servers[index];
            match self.connect_to_server(server, &notifications).await {
                Ok(session) => {
                    self.last_reached.store(index, Relaxed);
                    return Ok(session);
                }
                Err(reason) if self.servers.len() == 1 => return Err(reason),
                Err(reason) => failures.push(format!("{server}: {reason}")),
            }
        }
        Err(failures.join("; "))
    }

    async fn connect_to_server(
        &self,
        server: &Server,
        notifications: &Option<UnboundedSender<String>>,
    ) -> Result<Session, String> {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        // A password file that cannot be used matters only if the server then refuses us.
        let mut remark = String::new();
        match self.password_from_file(server) {
            Ok(Some(password)) => _ = config.password(password),
            Ok(None) => {}
            Err(reason) => remark = format!(" ({reason})"),
        }

        let mut failures = Vec::new();
        for address in self.addresses(server).await? {
            let mut config = config.clone();
            if let Some(address) = address {
                config.hostaddr(address);
            }
            match timeout(self.connect_timeout, self.negotiate(config, server, notifications)).await {
                Ok(Ok(session)) => return Ok(session),
                Ok(Err(reason)) => failures.push(reason),
                Err(_) => failures.push(format!("no answer within {} s", self.connect_timeout.as_secs())),
            }
        }
        failures.dedup();
        Err(failures.join("; ") + &remark)
    }

    /// The file is read for each connection, so that a password can be changed under a running process.
    fn password_from_file(&self, server: &Server) -> Result<Option<String>, String> {
        let (None, Some(file)) = (self.config.get_password(), &self.password_file) else { return Ok(None) };
        let user = self.config.get_user().unwrap_or_default();
        let database = self.config.get_dbname().unwrap_or(user);
        files::password(file, [server.name_for_passwords(), &server.port.to_string(), database, user])
    }

    /// A Unix socket has one way to it, and no address.
    async fn addresses(&self, server: &Server) -> Result<Vec<Option<IpAddr>>, String> {
        if server.is_socket() || server.address.is_some() {
            return Ok(vec![server.address]);
        }
        match timeout(self.connect_timeout, tokio::net::lookup_host((server.host.as_str(), server.port)))
            .await
        {
            Ok(Ok(found)) => Ok(found.map(|address| Some(address.ip())).collect()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("looking up the host's name took too long".into()),
        }
    }

    /// Connects with or without TLS. `prefer` and `allow` try the other way if the server refuses the first.
    async fn negotiate(
        &self,
        mut config: Config,
        server: &Server,
        notifications: &Option<UnboundedSender<String>>,
    ) -> Result<Session, String> {
        let (first_way, second_way) = match self.mode {
            _ if server.is_socket() => (SslMode::Disable, None),
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        let session = match (self.open(config.ssl_mode(first_way), notifications).await, second_way) {
            (Ok(session), _) => session,
            (Err(error), Some(way)) if refuses_the_way(&error) => {
                let second_try = self.open(config.ssl_mode(way), notifications).await;
                second_try.map_err(|second| format!("{}; then {}", describe(&error), describe(&second)))?
            }
            (Err(error), _) => return Err(describe(&error)),
        };
        let major = session.version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if let Some(major) = major.filter(|major| *major < OLDEST_SERVER) {
            return Err(format!("it is PostgreSQL {major}, and chatledger needs {OLDEST_SERVER} or later"));
        }
        if let Some(condition) = self.suitable_if {
            let rows = session.client.query_typed(&format!("select where {condition}"), &[]).await;
            if rows.map_err(|error| describe(&error))?.is_empty() {
                return Err("it is not the kind of server that `target_session_attrs` asks for".into());
            }
        }
        Ok(session)
    }

    async fn open(
        &self,
        config: &Config,
        notifications: &Option<UnboundedSender<String>>,
    ) -> Result<Session, tokio_postgres::Error> {
        let (client, mut connection) = config.connect(self.tls.clone()).await?;
        let notifications = notifications.clone();
        let version = connection.parameter("server_version").unwrap_or_default().to_owned();
        // An error ends the task, and the client then fails each call.
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if let (AsyncMessage::Notification(heard), Some(listener)) = (message, &notifications)
                    && listener.send(heard.payload().to_owned()).is_err()
                {
                    return;
                }
            }
        });
        Ok(Session { client, version, driver })
    }
}

/// Whether the TLS handshake failed, or `pg_hba.conf` has no line for a connection of this kind.
fn refuses_the_way(error: &tokio_postgres::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Says what failed. The server's detail is left out, since it may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// A setting in seconds. As in libpq, zero or less means no limit.
fn time_limit(settings: &Settings, key: &str) -> Result<Option<Duration>, String> {
    Ok(settings.number::<i32>(key)?.map(|seconds| match seconds {
        ..=0 => A_YEAR,
        _ => Duration::from_secs(seconds.unsigned_abs().into()),
    }))
}

fn common_config(settings: &Settings) -> Result<Config, String> {
    let mut config = Config::new();
    match settings.text("user") {
        Some(user) => config.user(user),
        None => config.user(whoami::username().map_err(|_| "it needs a `user`")?),
    };
    if let Some(password) = settings.bytes("password") {
        config.password(password);
    }
    if let Some(database) = settings.text("dbname") {
        config.dbname(database);
    }
    if let Some(options) = settings.text("options") {
        config.options(options);
    }
    let name = settings.text("application_name").or(settings.text("fallback_application_name"));
    config.application_name(name.unwrap_or("chatledger"));
    config.channel_binding(match settings.text("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    if settings.text("sslnegotiation") == Some("direct") {
        if Mode::of(settings) < Mode::Require {
            return Err("`sslnegotiation=direct` needs `sslmode=require` or higher".into());
        }
        config.ssl_negotiation(SslNegotiation::Direct);
    }

    // The system's own defaults take hours to notice that a peer is gone.
    let positive = |key| Ok::<_, String>(settings.number::<u32>(key)?.filter(|&number| number > 0));
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    config.keepalives(settings.number::<u32>("keepalives")? != Some(0));
    config.keepalives_idle(positive("keepalives_idle")?.map_or(KEEPALIVE_IDLE, seconds));
    if let Some(interval) = positive("keepalives_interval")? {
        config.keepalives_interval(seconds(interval));
    }
    if let Some(count) = positive("keepalives_count")?.or(positive("keepalives_retries")?) {
        config.keepalives_retries(count);
    }
    let unacknowledged = positive("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into()));
    config.tcp_user_timeout(unacknowledged.unwrap_or(QUERY_TIMEOUT));
    Ok(config)
}
