//! The store that `--store` names, and the ways to open it.

use std::path::{Path, PathBuf};

use chatledger::{Audit, Conversation, Options, Store};

use crate::args::View;
use crate::failure::{Outcome, Status};
use crate::terminal::Progress;

pub struct Storage {
    place: PathBuf,
    pub options: Options,
}

impl Storage {
    pub fn new(place: PathBuf, progress: Progress) -> Self {
        let warnings = progress.clone();
        let options = Store::options()
            .create(false)
            .on_warning(move |warning| warnings.note(format_args!("warning: {warning}")))
            .on_progress(move |done, total| progress.set(done, total));
        Self { place, options }
    }

    fn url(&self) -> Option<&str> {
        self.place.to_str().filter(|it| it.starts_with("postgres://") || it.starts_with("postgresql://"))
    }

    pub fn open_with(&self, change: impl FnOnce(Options) -> Options) -> Outcome<Store> {
        let options = change(self.options.clone());
        Ok(match self.url() {
            Some(url) => options.connect(url),
            None => options.open(&self.place),
        }?)
    }

    pub fn open(&self) -> Outcome<Store> {
        self.open_with(|options| options)
    }

    pub fn chat(&self, view: &View) -> Outcome<Conversation> {
        Ok(self.open()?.conversation(&view.id)?.at(view.at.unwrap_or(u64::MAX)))
    }

    /// An audit, also of a store that is too damaged to open.
    pub fn audit(&self) -> Outcome<Audit> {
        let opened = self.open_with(|options| options.read_only(true)).map(|store| store.audit());
        opened.or_else(|failure| Audit::open(self.dir().map_err(|_| failure)?).map_err(Into::into))
    }

    pub fn dir(&self) -> Outcome<&Path> {
        let advice =
            "a store in PostgreSQL is mended with the database's tools: restore a dump or a base backup";
        self.url().map_or(Ok(&self.place), |_| Err(Status::Refused.because(advice)))
    }
}
