//! Claude Code's transcripts: `projects/FOLDER/SESSION.jsonl`, and `agent-ID.jsonl` for each subagent.
//!
//! `trees.rs` sorts the lines by agent, `tree/` follows their links and groups them into messages, and `content.rs`
//! reads those. `growing.rs` is for lines that come a few at a time.

mod content;
mod growing;
mod replays;
mod tree;
mod trees;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

use self::content::Transcript;
pub(in crate::import) use self::growing::GrowingSession;
pub(in crate::import) use self::replays::Replays;
use self::tree::Tree;
use self::tree::branches::Branches;
use self::trees::{Subagent, Trees};
use super::lines::{Lines, Reread};
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::import::foreign;
use crate::import::report::ImportReport;
use crate::import::sessions::{Session, hash};
use crate::json::{Doc, Node};

/// Version 2.0 gave a subagent seven hex digits, which repeat among a few thousand.
const SHORTEST_UNIQUE_AGENT_NAME: usize = "agent-".len() + 12;

/// Whether a line can only be from one of Claude Code's transcripts.
pub(in crate::import) fn recognises(line: Node<'_>) -> bool {
    let has = |key| line.get(key).is_some();
    has("type") && (has("parentUuid") || has("leafUuid") || has("sessionId"))
        || line.has_text("type", "file-history-snapshot")
}

/// The file's session, and then the subagents that are written in it. What is no conversation is counted.
pub(in crate::import) fn read(
    path: &Path,
    name: Option<&ConversationId>,
    replays: &mut Replays,
    report: &mut ImportReport,
) -> Result<Vec<Session<Transcript>>> {
    if path.file_name().unwrap_or_default().to_string_lossy().starts_with("agent-acompact-") {
        report.skip("Claude Code's own compaction requests", 1);
        return Ok(Vec::new());
    }
    let mut lines = Lines::open(path)?;
    let (mut own, subagents) = read_trees(&mut lines, report)?;
    if own.is_subagent {
        own.task = task_description(path);
        if let Some(replies) = replays.for_subagent(&std::path::absolute(path).unwrap_or(path.into())) {
            own.disown(replies);
        }
    }
    sessions(lines, own, subagents, name, report)
}

/// The tree that the file is named after, and the others.
fn read_trees(lines: &mut Lines, report: &mut ImportReport) -> Result<(Tree, Vec<Subagent>)> {
    let stem = lines.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut trees = Trees::new(&stem);
    let mut refusal = None;
    lines.scan(report, |span, line, report| {
        refusal = foreign::of_line(line, &stem);
        if refusal.is_some() {
            return ControlFlow::Break(());
        }
        trees.take(span, line, report);
        ControlFlow::Continue(())
    })?;
    if let Some(reason) = refusal {
        return Err(Error::Unsupported(reason.into()));
    }
    let Trees { main, mut subagents, omissions, .. } = trees;
    omissions.warn(&lines.path, report);
    let own = if main.is_empty() && !subagents.is_empty() { subagents.remove(0).tree } else { main };
    Ok((own, subagents))
}

fn sessions(
    lines: Lines,
    own: Tree,
    subagents: Vec<Subagent>,
    name: Option<&ConversationId>,
    report: &mut ImportReport,
) -> Result<Vec<Session<Transcript>>> {
    // It is named after its file, since the lines that a fork has copied may keep their old `sessionId`.
    let stem = lines.path.file_stem().unwrap_or_default().to_string_lossy().replace(' ', "-");
    let own_name = match (name, own.parent()) {
        (Some(name), _) => name.to_string(),
        (None, Some(parent)) if own.is_subagent => unique_name(stem, &parent),
        (None, _) => stem,
    };
    let mut trees = vec![(own_name.clone(), own.parent(), own)];
    for Subagent { id, first_line, tree } in subagents {
        let id = id.filter(|_| name.is_none());
        let id = id.unwrap_or_else(|| format!("{:016x}", hash(hash(0, &own_name), &first_line)));
        trees.push((unique_name(format!("agent-{id}"), &own_name), Some(own_name.clone()), tree));
    }

    let lines = Rc::new(RefCell::new(lines));
    let mut sessions = Vec::new();
    for (name, parent, mut tree) in trees {
        if let Some(what) = tree.why_no_conversation() {
            report.skip(what, 1);
            continue;
        }
        let mut branches = Branches::default();
        tree.update(&mut branches);
        sessions.push(session(name.parse()?, parent, &tree, &mut branches, Transcript(lines.clone())));
    }
    Ok(sessions)
}

/// It takes the entries out of `branches`.
fn session<L: Reread>(
    conversation: ConversationId,
    parent: Option<String>,
    tree: &Tree,
    branches: &mut Branches,
    loader: Transcript<L>,
) -> Session<Transcript<L>> {
    let mut labels = BTreeMap::from([("source".to_owned(), "claude-code".to_owned())]);
    for (key, value) in [("title", tree.title()), ("directory", tree.directory.clone()), ("parent", parent)] {
        labels.extend(value.map(|value| (key.to_owned(), value)));
    }
    let file = loader.0.borrow().path().to_owned();
    Session {
        conversation,
        file,
        labels,
        request: branches.request.clone(),
        entries: std::mem::take(&mut branches.entries),
        live: branches.live,
        spent: branches.spent(),
        changed_at: None,
        is_whole: true,
        loader,
    }
}

fn unique_name(subagent: String, parent: &str) -> String {
    if subagent.len() < SHORTEST_UNIQUE_AGENT_NAME { format!("{subagent}-{parent:.8}") } else { subagent }
}

/// What the parent called a subagent's task. It is kept in a small file beside the transcript, if at all.
fn task_description(transcript: &Path) -> Option<String> {
    let text = std::fs::read_to_string(transcript.with_extension("meta.json")).ok()?;
    let meta = Doc::parse(text.trim_start_matches('\u{FEFF}')).ok()?;
    Some(meta.root().text("description")?.into_owned())
}
