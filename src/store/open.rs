//! Opening a store in a directory.

use std::path::Path;

use super::engine::Engine;
use super::handle::Store;
use super::options::Options;
use super::place::{self, refuse_connection_string};
use crate::error::{At, Result};
use crate::log::disk::Disk;
use crate::views::CatalogHome;

impl Store {
    /// Opens the store in a directory, and creates it if the directory is missing or empty.
    ///
    /// # Errors
    /// [`Error::Unusable`](crate::Error::Unusable) if the directory holds something else or a newer format, and
    /// [`Error::Damaged`](crate::Error::Damaged) if it cannot be told what the log holds. The directory is left
    /// untouched then.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(dir)
    }

    /// Whether a place that a user gave names a database, and so is for `Options::connect` and not for
    /// [`open`](Self::open): any URL, or settings like `host=db dbname=chat`.
    pub fn is_connection_string(place: impl AsRef<Path>) -> bool {
        place::is_connection_string(place.as_ref())
    }

    /// The settings that it was opened with, and its key as it is now.
    pub(crate) fn own_options(&self) -> Result<Options> {
        let engine = self.shared_engine()?;
        Ok(engine.options.clone().key(engine.log.cipher().user_key().cloned()))
    }

    /// The default settings, to change and then open a store with.
    pub fn options() -> Options {
        Options::default()
    }
}

impl Options {
    /// Opens the store in a directory.
    ///
    /// # Errors
    /// As [`Store::open`], and [`Error::NoStore`](crate::Error::NoStore) if there is none and none may be created.
    /// [`Error::KeyRequired`](crate::Error::KeyRequired) or [`Error::WrongKey`](crate::Error::WrongKey) unless the
    /// [key](Self::key) is the store's.
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Store> {
        refuse_connection_string(dir.as_ref())?;
        // The store must stay where it is if the program changes its working directory, as a daemon does.
        let dir = std::path::absolute(Path::new(".").join(&dir)).at(dir.as_ref())?;
        let options = self.with_default_key()?;
        let settings = options.disk_settings();
        Store::start(move || {
            let log = Disk::open(&dir, settings.clone())?;
            let catalog = if options.simulated.is_none() { CatalogHome::Local } else { CatalogHome::Nowhere };
            let engine = Engine::new(log, dir.join("views"), catalog, options.clone());
            engine.start_janitor();
            Ok(engine)
        })
    }
}
