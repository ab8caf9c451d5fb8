//! A transcript that comes a few lines at a time, as the Agent SDK saves it.
//!
//! The SDK saves each subagent apart, so there is one tree.

use std::cell::RefCell;
use std::rc::Rc;

use super::content::Transcript;
use super::tree::Tree;
use super::tree::branches::Branches;
use crate::error::Result;
use crate::event::ConversationId;
use crate::import::agents::lines::{Reread, Span};
use crate::import::omissions::Omissions;
use crate::import::report::ImportReport;
use crate::import::sessions::Tracker;
use crate::import::writer::Writer;
use crate::json::Node;

pub(in crate::import) struct GrowingSession {
    tree: Tree,
    branches: Branches,
    omissions: Omissions,
}

impl GrowingSession {
    pub fn new(is_subagent: bool) -> Self {
        let tree = if is_subagent { Tree::of_subagent() } else { Tree::default() };
        Self { tree, branches: Branches::default(), omissions: Omissions::default() }
    }

    pub fn take(&mut self, span: Span, line: Node<'_>, report: &mut ImportReport) {
        if self.tree.is_subagent || !line.has_flag("isSidechain") {
            self.tree.take(span, line, report, &mut self.omissions);
        }
    }

    /// Brings a conversation up to date with the lines so far.
    pub fn show(
        &mut self,
        id: &ConversationId,
        parent: Option<&ConversationId>,
        lines: impl Reread,
        tracker: &mut Tracker,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        std::mem::take(&mut self.omissions).warn(lines.path(), &mut writer.report);
        if self.tree.why_no_conversation().is_some() {
            return Ok(());
        }
        let from = self.tree.update(&mut self.branches);
        // A fork's lines name its origin by the session alone, and the two lie side by side.
        let beside = |session| match id.as_str().rsplit_once('/') {
            Some((project, _)) => format!("{project}/{session}"),
            None => session,
        };
        let parent = parent.map(ToString::to_string).or_else(|| self.tree.parent().map(beside));
        let loader = Transcript(Rc::new(RefCell::new(lines)));
        let mut session = super::session(id.clone(), parent, &self.tree, &mut self.branches, loader);
        let synced = tracker.sync(&mut session, from, writer);
        self.branches.entries = session.entries;
        synced
    }
}
