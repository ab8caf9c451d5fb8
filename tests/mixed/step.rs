//! What a worker can be asked, and what it answers. Every ID here is a whole one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// One's name begins like another's. Forks go from the first into the second, and the third shares nothing.
pub const SCOPES: [&str; 3] = ["ann", "anna", "bob"];

/// A rekey chooses among so few keys that a worker can try them all.
pub const KEYS: u8 = 3;

/// Each write has a number of its own, which names its message or its run, and makes its text unlike any other.
pub type Number = u64;

pub fn word(number: Number) -> String {
    format!("secret{number}z")
}

pub fn text(number: Number) -> String {
    format!("{number} {}.", word(number))
}

/// The numbers of the words that are anywhere in some bytes.
pub fn words_in(bytes: &[u8]) -> BTreeSet<Number> {
    let number_at = |start: usize| {
        let rest = &bytes[start + "secret".len()..];
        let digits = rest.iter().position(|byte| !byte.is_ascii_digit()).filter(|end| rest[*end] == b'z')?;
        str::from_utf8(&rest[..digits]).ok()?.parse().ok()
    };
    memchr::memmem::find_iter(bytes, "secret").filter_map(number_at).collect()
}

pub fn is_in(scope: Option<&str>, id: &str) -> bool {
    scope.is_none_or(|scope| id.split('/').next() == Some(scope))
}

/// One call, through a scope or on the whole store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub scope: Option<String>,
    pub action: Action,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { scope: None, action }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Write(String, Write),
    Read(String),
    Fork {
        parent: String,
        at: Option<u64>,
        child: String,
    },
    Delete(String),
    Erase {
        id: String,
        with_forks: bool,
    },
    EraseAll,
    Redact(Number),
    Rekey(u8),
    Compact,
    /// Erases nothing, which finishes all earlier removals.
    FinishRemovals,
    Rebuild,
    Reopen,
    /// Lists and searches, so that those views hold what will be removed.
    Browse,
    Verify,
    Backup,
    Sync,
    Tables,
    /// Everything that the store, or the scope, shows.
    Survey,
    VerifyCopy,
    SurveyCopy,
    /// Of the store and of the copy.
    VerifyStrictly,
    /// Of both too. It shows the words that compression or a key would hide in the files.
    Export,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Write {
    Say(Role, Number),
    Label(String, Number),
    SetState(String, Number),
    Replace { message: Number, role: Role, by: Number },
    Rewind(Number),
    Hide(Number),
    Pop,
    StartRun(Number),
    InRun(Number, RunWrite),
    Cancel,
    Recover,
}

/// A run has one reply, which has the run's number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunWrite {
    StartReply,
    Stream(Number),
    FinishReply,
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    /// With the error's code.
    Refused(String),
    /// It was cut short, and may or may not have had its effect.
    Unknown,
    Transcript(Vec<Shown>),
    Survey(Survey),
    Words([BTreeSet<Number>; 2]),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub key: Option<u8>,
    pub chats: BTreeMap<String, View>,
    pub erased: BTreeSet<String>,
    /// Each one's position and head.
    pub ends: BTreeMap<String, (u64, String)>,
}

/// What the views give of a conversation that has events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub messages: Vec<Shown>,
    pub labels: BTreeMap<String, String>,
    pub state: BTreeMap<String, String>,
    /// Each with the question that it answers, and whether it was asked to stop.
    pub open_runs: BTreeMap<Number, (Option<Number>, bool)>,
    /// Those in its events, whether or not an edit has hidden them.
    pub words: BTreeSet<Number>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub id: Number,
    pub role: Role,
    pub text: String,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Progress {
    Streaming,
    Whole,
    Cancelled,
    Failed,
}
