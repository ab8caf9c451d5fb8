//! The store that `--store` names: opening it as a command needs, and closing it afterwards.

use std::path::{Path, PathBuf};

use chatledger::{Options, Store};

use crate::failure::{ExitStatus, Outcome};
use crate::terminal::Progress;

pub struct Storage {
    /// A directory, or a connection string.
    place: PathBuf,
    /// Its segments, with a `/` between each two.
    scope: Option<String>,
    pub options: Options,
    open: Option<Store>,
}

impl Storage {
    pub fn new(place: PathBuf, scope: Option<String>, progress: Progress) -> Self {
        let warnings = progress.clone();
        let options = Store::options()
            .create(false)
            .on_warning(move |warning| warnings.note(format_args!("warning: {warning}")))
            .on_progress(move |done, total| progress.set(done, total));
        Self { place, scope, options, open: None }
    }

    fn connection_string(&self) -> Option<&str> {
        self.place.to_str().filter(|place| Store::is_connection_string(place))
    }

    /// Opens a store that exists.
    pub fn open(&mut self) -> Outcome<&Store> {
        self.open_with(|options| options)
    }

    pub fn open_with(&mut self, change: impl FnOnce(Options) -> Options) -> Outcome<&Store> {
        let options = change(self.options.clone());
        let store = match self.connection_string() {
            Some(connection_string) => options.connect(connection_string)?,
            None => options.open(&self.place)?,
        };
        let store = match &self.scope {
            Some(scope) => store.scope(scope.split('/'))?,
            None => store,
        };
        Ok(self.open.insert(store))
    }

    /// Dropping the store would close it too, but could not fail the command.
    pub fn close(self) -> Outcome {
        match self.open {
            Some(store) => Ok(store.close()?),
            None => Ok(()),
        }
    }

    /// For the commands that work on a damaged store's files.
    pub fn dir(&self) -> Outcome<&Path> {
        if self.scope.is_some() {
            return Err(ExitStatus::Refused
                .because("forbidden: this is a job on the whole store, and not for a scope"));
        }
        if self.connection_string().is_some() {
            let advice =
                "a store in PostgreSQL is mended with the database's tools: restore a dump or a base backup";
            return Err(ExitStatus::Refused.because(advice));
        }
        Ok(&self.place)
    }
}
