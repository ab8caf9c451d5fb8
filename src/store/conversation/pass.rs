//! Passes over a conversation's lines, for the packages of other languages.

use super::handle::{Conversation, Extent};
use crate::error::Result;
use crate::event::Position;
use crate::json::Json;
use crate::views::Pass;

impl Conversation {
    pub(crate) fn pass_after(&self, after: Position) -> Result<Pass> {
        let Extent { history, last } = self.evidence_after(after)?;
        Ok(Pass::after(history, after, last))
    }

    pub(crate) fn save_pass(&self, pass: &mut Pass, state: &Json) -> Result<()> {
        pass.save(&self.engine()?.views, state).map_err(self.own_error())
    }

    pub(crate) fn memo(&self, version: u32) -> Result<Option<(Position, Vec<u8>)>> {
        let Extent { mut history, last } = self.history()?;
        self.engine()?.views.memo(&mut history, version, last).map_err(self.own_error())
    }

    pub(crate) fn keep_memo(&self, version: u32, bytes: Vec<u8>) -> Result<()> {
        let Extent { mut history, last } = self.history()?;
        self.engine()?.views.keep_memo(&mut history, version, last, bytes).map_err(self.own_error())
    }

    pub(crate) fn pass_of_projection(&self, name: &str, version: u32) -> Result<Pass> {
        let Extent { history, last } = self.history()?;
        // As in `project`.
        if history.comes_from_outside(&self.scope).map_err(self.own_error())? {
            return Ok(Pass::after(history, Position::ZERO, last));
        }
        Pass::of_projection(&self.engine()?.views, history, name, version, last).map_err(self.own_error())
    }
}
