//! What all handles on one open store have in common. The store closes when the last of them goes.
//!
//! A child of `fork()` gets a copy of the parent's engine with none of its threads, and perhaps with locks that those
//! threads held. It also shares the parent's connections. So the child never uses that engine, nor even drops it.
//! On first use it opens the store again, and its handles go to the new engine from then on.

use std::sync::{Arc, OnceLock};

use super::parts::Engine;
use crate::error::Result;

/// Opens the store's log and views.
type Opener = Arc<dyn Fn() -> Result<Arc<Engine>> + Send + Sync>;

#[derive(Clone)]
pub(in crate::store) struct Shared(Arc<OpenStore>);

struct OpenStore {
    engine: Arc<Engine>,
    opener: Opener,
    /// The store as a child process has opened it again.
    reopened: OnceLock<Shared>,
}

impl Shared {
    pub fn open(opener: impl Fn() -> Result<Arc<Engine>> + Send + Sync + 'static) -> Result<Self> {
        Self::open_with(Arc::new(opener))
    }

    fn open_with(opener: Opener) -> Result<Self> {
        Ok(Self(Arc::new(OpenStore { engine: opener()?, opener, reopened: OnceLock::new() })))
    }

    /// Whether this process has its engine already.
    pub fn is_open(&self) -> bool {
        !self.0.engine.is_inherited() || self.0.reopened.get().is_some_and(Self::is_open)
    }

    /// The engine of this process. It can fail only in a child, which has to open the store first.
    pub fn engine(&self) -> Result<&Arc<Engine>> {
        let OpenStore { engine, opener, reopened } = &*self.0;
        if !engine.is_inherited() {
            return Ok(engine);
        }
        if let Some(reopened) = reopened.get() {
            return reopened.engine();
        }
        // If two threads race to here, the loser's store is closed again.
        let store = Self::open_with(opener.clone())?;
        reopened.get_or_init(|| store).engine()
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        if self.engine.is_inherited() {
            return std::mem::forget(self.engine.clone());
        }
        if let Err(error) = self.engine.close() {
            (self.engine.options.warn)(&format!("the store was not closed cleanly: {error}"));
        }
        self.engine.stop();
    }
}
