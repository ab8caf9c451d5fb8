//! Claude Code's and Codex's files, and folders of them.

mod claude_code;
mod codex;
mod files;
mod masking;

use std::fs;
use std::path::{Path, PathBuf};

use chatledger::*;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::agent_files::*;
use crate::build::{assert_verifies, id, lines, restore};

/// A store, and a home folder for each agent.
struct Machine {
    store: Store,
    claude: PathBuf,
    codex: PathBuf,
    /// Where Codex puts today's rollouts.
    today: PathBuf,
    dir: TempDir,
}

fn machine() -> Machine {
    let dir = tempdir().unwrap();
    Machine {
        store: Store::open(dir.path().join("store")).unwrap(),
        claude: dir.path().join(".claude"),
        codex: dir.path().join(".codex"),
        today: dir.path().join(".codex/sessions/2026/03/01"),
        dir,
    }
}

fn context(store: &Store, conversation: &str) -> String {
    serde_json::to_string(&store.conversation(conversation).unwrap().context(Provider::Anthropic).unwrap())
        .unwrap()
}

fn small_session(home: &Path) -> (Claude, PathBuf) {
    let mut session = Claude::new("s");
    let file = session.user("One.").reply("Two.").save(home);
    (session, file)
}
fn as_subagents(lines: &[Value]) -> Vec<Value> {
    let mut lines = lines.to_vec();
    lines.iter_mut().for_each(|line| line["isSidechain"] = true.into());
    lines
}
