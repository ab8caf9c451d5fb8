//! Remembers which files are wholly imported, so that importing a folder again costs about as much as listing it.
//!
//! A file is passed over only if it has the size and the times that it had when it was read, and each of its
//! conversations still has the head that it had then. So a delete, a restore or a changed file is always noticed. The
//! record is a view like any other: without it the files are read again, and give the same result. It holds hashes
//! of the files' names, and no text.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use super::options::ImportOptions;
use super::walk::Candidate;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::fs::stamp;
use crate::import::agents::codex::ThreadFiles;
use crate::scope::Scope;
use crate::views::Views;

const FILE_NAME: &str = "imports";
/// Raised when a reader makes something else of the same file.
const READERS_VERSION: u32 = 2;

/// A file as it was before it was read.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    name: u64,
    state: u64,
}

impl Fingerprint {
    /// `None` if there is nothing to go by, as for a pipe.
    pub fn of(file: &Candidate, thread: Option<&ThreadFiles>, options: &ImportOptions) -> Option<Self> {
        let mut name = Xxh3Default::new();
        file.absolute.as_os_str().hash(&mut name);
        options.conversation.hash(&mut name);

        let mut state = Xxh3Default::new();
        // A later release may read more of the same file.
        (env!("CARGO_PKG_VERSION"), READERS_VERSION).hash(&mut state);
        options.format.map(|format| format.as_str()).hash(&mut state);
        stamp(file.metadata.as_ref()?).hash(&mut state);
        if let Some(thread) = thread {
            thread.title().hash(&mut state);
            for segment in thread.segments.iter().filter(|segment| **segment != file.absolute) {
                stamp(&segment.metadata().ok()?).hash(&mut state);
            }
        }
        Some(Self { name: name.finish(), state: state.finish() })
    }
}

#[derive(Serialize, Deserialize)]
struct Imported {
    state: u64,
    conversations: Vec<ConversationId>,
    /// A hash of their heads.
    heads: u64,
}

pub(super) struct Unchanged<'a> {
    views: &'a Views,
    scope: &'a Scope,
    /// By a hash of the file's name.
    files: HashMap<u64, Imported>,
    /// The files that this import has read. Their heads are known once it has ended.
    read: Vec<(Fingerprint, Vec<ConversationId>)>,
}

impl<'a> Unchanged<'a> {
    pub fn load(views: &'a Views, scope: &'a Scope) -> Self {
        // A record that is missing or torn is no record. One that is changed matches no file.
        let bytes = views.read_file(FILE_NAME).unwrap_or_default();
        Self { views, scope, files: serde_json::from_slice(&bytes).unwrap_or_default(), read: Vec::new() }
    }

    /// Each scope that imports a file has a record of its own.
    fn key(&self, file: Fingerprint) -> u64 {
        if self.scope.is_whole_store() {
            file.name
        } else {
            xxh3_64_with_seed(self.scope.prefix().as_bytes(), file.name)
        }
    }

    pub fn holds(&self, file: Fingerprint) -> Result<bool> {
        match self.files.get(&self.key(file)) {
            Some(imported) if imported.state == file.state => {
                Ok(self.heads(&imported.conversations)? == Some(imported.heads))
            }
            _ => Ok(false),
        }
    }

    pub fn remember(&mut self, file: Fingerprint, conversations: Vec<ConversationId>) {
        self.read.push((file, conversations));
    }

    /// All events must be durable by now. Files of the `incomplete` conversations are not remembered.
    pub fn save(mut self, incomplete: &HashSet<ConversationId>) -> Result<()> {
        if self.read.is_empty() {
            return Ok(());
        }
        for (file, conversations) in std::mem::take(&mut self.read) {
            if let Some(heads) = self.heads(&conversations)?
                && !conversations.iter().any(|id| incomplete.contains(id))
            {
                self.files.insert(self.key(file), Imported { state: file.state, conversations, heads });
            }
        }
        let json = serde_json::to_vec(&self.files).map_err(Into::into);
        if let Err(error) = json.and_then(|json| self.views.write_file(FILE_NAME, &json)) {
            (self.views.warn)(&format!("the next import will read every file again: {error}"));
        }
        Ok(())
    }

    /// `None` if one of them is damaged, which reading its file again will report.
    fn heads(&self, conversations: &[ConversationId]) -> Result<Option<u64>> {
        let mut heads = Xxh3Default::new();
        for id in conversations {
            match self.views.log.tip(&self.scope.whole(id)?) {
                Err(Error::Damaged(_)) => return Ok(None),
                tip => tip?.map(|tip| tip.end.head).hash(&mut heads),
            }
        }
        Ok(Some(heads.finish()))
    }
}
