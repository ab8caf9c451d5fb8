//! One pass over a history whose records the caller takes, with the checkpoints of a projection named at run time.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::directory::Views;
use super::projections::Serialized;
use super::snapshots::View;
use crate::error::Result;
use crate::event::Position;
use crate::json::Json;
use crate::log::History;
use crate::scope::Scope;

pub(crate) struct Pass {
    /// The projection's state before the first line, as JSON.
    pub checkpoint: Option<String>,
    history: History,
    position: Position,
    last: Position,
    replayed_bytes: u64,
    /// `None` if this pass may write no checkpoint.
    saving: Option<Saving>,
}

struct Saving {
    view: View,
    /// How many bytes of lines make a checkpoint pay.
    worthwhile_bytes: u64,
}

/// A view's name lasts as long as the program. Each distinct one is kept once, and a program has few.
fn lasting(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

impl Pass {
    /// Over the lines after a position, up to `last`.
    pub fn after(history: History, after: Position, last: Position) -> Self {
        let position = history.resume_after(after);
        Self { checkpoint: None, history, position, last, replayed_bytes: 0, saving: None }
    }

    /// Over the lines after a projection's newest checkpoint, up to `last`.
    pub fn of_projection(
        views: &Views,
        mut history: History,
        name: &str,
        version: u32,
        last: Position,
    ) -> Result<Self> {
        let view = View { name: lasting(name), version };
        let restored = views.restore_serialized(&mut history, view, last)?;
        let may_save = last == history.end() && !views.read_only;

        let mut pass = Self::after(history, Position::ZERO, last);
        if let Some(Serialized { at, state }) = restored
            && let Ok(state) = str::from_utf8(&state)
        {
            pass.position = at.position;
            pass.checkpoint = Some(state.to_owned());
        }
        let state_bytes = pass.checkpoint.as_ref().map_or(0, |state| state.len() as u64);
        pass.saving =
            may_save.then(|| Saving { view, worthwhile_bytes: views.checkpoint_bytes.max(state_bytes) });
        Ok(pass)
    }

    pub fn next_line(&mut self, scope: &Scope) -> Result<Option<(Position, Cow<'_, str>)>> {
        if self.position >= self.last {
            return Ok(None);
        }
        let line = self.history.line_in(scope, self.position.next(), self.last)?;
        self.position = self.position.next();
        self.replayed_bytes += line.len() as u64;
        Ok(Some((self.position, line)))
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.position == self.last
            && self.saving.as_ref().is_some_and(|saving| self.replayed_bytes >= saving.worthwhile_bytes)
    }

    pub fn save(&mut self, views: &Views, state: &Json) -> Result<()> {
        if self.wants_checkpoint()
            && let Some(Saving { view, .. }) = self.saving.take()
        {
            let at = self.history.link_at(self.last)?;
            let latest = Serialized { at, state: Arc::from(state.as_str().as_bytes()) };
            views.report_unwritten(views.save_projection(&self.history, view, None, latest));
        }
        Ok(())
    }
}
