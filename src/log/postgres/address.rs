//! A `postgres://` URL. No part of it but the host, the database and the schema is ever repeated.

use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::Trust;
use crate::error::{Error, Result};

const NETWORK_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Address {
    pub config: Config,
    pub schema: String,
    pub trust: Trust,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let unusable =
            |reason: &str| Error::Unusable { place: "the PostgreSQL URL".into(), reason: reason.into() };
        let malformed = || {
            unusable(
                "it must be like postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE&schema=NAME, with special characters percent-encoded",
            )
        };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let authority =
            base.strip_prefix("postgres://").or(base.strip_prefix("postgresql://")).ok_or_else(malformed)?;
        // Otherwise a part of the password would be taken for the host, and named in errors.
        if authority.matches('@').count() > 1 || query.contains('@') {
            return Err(malformed());
        }
        let (mut schema, mut roots, mut verifies, mut others) =
            ("chatledger".to_owned(), None, false, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
            match (&*key, &*value) {
                ("schema", name) => schema = name.to_owned(),
                ("sslrootcert", "system") | ("sslmode", "verify-ca" | "verify-full") => verifies = true,
                ("sslrootcert", path) => roots = Some(path.into()),
                _ => others.push(pair),
            }
        }
        if !(1..=63).contains(&schema.len())
            || !schema.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        {
            return Err(unusable("its schema must be 1 to 63 letters, digits, `_` and `-`"));
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|_| malformed())?;
        let trust = roots.map_or(if verifies { Trust::System } else { Trust::Anybody }, Trust::File);
        if !matches!(trust, Trust::Anybody) {
            config.ssl_mode(SslMode::Require);
        }
        if let Some(password) = std::env::var_os("PGPASSWORD").filter(|_| config.get_password().is_none()) {
            config.password(password.as_encoded_bytes());
        }
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(NETWORK_PATIENCE);
        let user_timeout = config.get_tcp_user_timeout().copied().unwrap_or(3 * NETWORK_PATIENCE);
        let (idle, name) =
            (config.get_keepalives_idle(), config.get_application_name().unwrap_or("chatledger").to_owned());
        config.connect_timeout(connect_timeout).tcp_user_timeout(user_timeout);
        config.keepalives_idle(idle.min(NETWORK_PATIENCE)).application_name(name);
        Ok(Self { config, schema, trust })
    }

    pub fn place(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(dir)) => dir.display().to_string(),
            None => String::new(),
        };
        let (port, database) = (self.config.get_ports().first().unwrap_or(&5432), self.config.get_dbname());
        format!("postgres://{host}:{port}/{}?schema={}", database.unwrap_or_default(), self.schema)
    }
}
