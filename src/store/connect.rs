//! Opening a store in PostgreSQL.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use super::engine::Engine;
use super::handle::Store;
use super::options::Options;
use crate::encryption::UserKeys;
use crate::error::Result;
use crate::fs::{create_private_dirs, user_cache_dir};
use crate::log::Log;
use crate::log::postgres::{Postgres, Settings};
use crate::views::CatalogHome;

impl Options {
    /// Where a store in PostgreSQL keeps this machine's checkpoints, which may be deleted at any moment.
    /// The default is `chatledger` under `$XDG_CACHE_HOME`, else under `~/.cache`, or on Windows under
    /// `%LOCALAPPDATA%`.
    pub fn cache_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(dir.into()), ..self }
    }

    /// Whether to migrate a store in PostgreSQL from an earlier format however long that takes, as `chatledger migrate`
    /// does. The default is no: one that would take more than a few seconds is refused, and left as it is.
    pub fn migrate_any_size(self, migrates_any_size: bool) -> Self {
        Self { migrates_any_size, ..self }
    }

    /// Opens the store in a PostgreSQL database, and creates its tables if there are none. All else is as on disk.
    ///
    /// It takes what libpq takes: a URL like `postgres://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full`, or settings
    /// like `host=HOST dbname=DATABASE`, with the `PG` variables and libpq's files for what is left out. The setting
    /// `schema` says where the tables are, which by default is `chatledger`. No error repeats the password.
    ///
    /// ```no_run
    /// let store = chatledger::Store::options().connect("postgres://app@localhost/app")?;
    /// store.conversation("support-42")?.user("Where is my order?")?;
    /// # Ok::<(), chatledger::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if the server cannot be reached,
    /// [`Error::Unusable`](crate::Error::Unusable) for a setting that is not supported, and otherwise as
    /// [`open`](Self::open).
    pub fn connect(self, url: &str) -> Result<Store> {
        let url = url.to_owned();
        let options = self.with_default_key()?;
        let keys = UserKeys::new(options.key.clone());
        Store::start(move || options.clone().connect_engine(&url, keys.clone()))
    }

    fn connect_engine(self, url: &str, keys: UserKeys) -> Result<Arc<Engine>> {
        let settings = Settings {
            keys,
            create: self.create,
            read_only: self.read_only,
            migrates_any_size: self.migrates_any_size,
            lock_timeout: self.lock_timeout,
            withdrawal: CatalogHome::WITHDRAWAL,
            warn: self.warn.clone(),
            progress: self.progress.clone(),
        };
        let log = Arc::new(Postgres::connect(url, settings)?);
        let views_dir = self.cache_dir.clone().unwrap_or_else(default_cache_dir).join(log.id().to_string());
        if !self.read_only
            && let Err(error) = create_private_dirs(&views_dir)
        {
            let dir = views_dir.display();
            (self.warn)(&format!("there will be no checkpoints, since {dir} cannot be made: {error}"));
        }
        let engine = Engine::new(log.clone(), views_dir, CatalogHome::Postgres(Postgres::clone(&log)), self);
        engine.start_janitor();
        Ok(engine)
    }
}

fn default_cache_dir() -> PathBuf {
    let configured = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    configured.or_else(user_cache_dir).unwrap_or_default().join("chatledger")
}
