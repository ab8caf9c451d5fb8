//! The operations that change a store other than by appending, and those that measure or copy it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::listing::{Labels, choice};
use super::operation::{Operation, Right, Workload};
use crate::{
    Anchor, Body, Conversation, ConversationId, Erasure, Error, Position, RefusalCode, RunId, Store,
};

/// Starts a conversation that shares another's events. Asking for the same fork again gives the same answer.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ForkConversation {
    /// The parent.
    pub conversation_id: ConversationId,
    /// The new conversation.
    pub to: ConversationId,
    /// How many events to share. The default is all that there are now.
    pub at: Option<Position>,
}

impl Operation for ForkConversation {
    type Output = Anchor;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Anchor, ApiError> {
        let parent = store.conversation(&self.conversation_id)?;
        let child = store.conversation(&self.to)?;
        let shared = match self.at {
            Some(position) => position,
            None => parent.position()?,
        };
        match parent.at(shared).fork(child.id()) {
            Ok(_) => {}
            // An earlier request made this very fork, and its answer may have been lost.
            Err(Error::Refused(refusal))
                if refusal.code() == RefusalCode::ForkInvalid
                    && is_fork_of(&child, parent.whole_id(), shared) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(child.at(shared.next()).anchor()?)
    }
}

fn is_fork_of(child: &Conversation, parent: &ConversationId, shared: Position) -> bool {
    let Ok(Some(first)) = child.event_at(shared.next()) else { return false };
    // A fork of a fork inherits its parent's `fork` event, which names the parent and not the child.
    first.event.conversation_id() == child.whole_id()
        && matches!(first.event.body(), Body::Fork(fork) if fork.parent == *parent)
}

/// Closes runs that a crash left open.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Recover {
    /// In these conversations.
    pub ids: Vec<ConversationId>,
    /// In all that nobody has written to for this many milliseconds.
    pub idle_ms: Option<u64>,
}

/// What [`Recover`] gives.
#[derive(Debug, Serialize)]
pub struct Recovered {
    /// The runs that were open.
    pub closed: Vec<ClosedRun>,
}

/// A run that [`Recover`] closed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClosedRun {
    /// Its conversation.
    pub conversation_id: ConversationId,
    /// The run.
    pub run_id: RunId,
}

impl Operation for Recover {
    type Output = Recovered;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Recovered, ApiError> {
        let mut closed = Vec::new();
        if let Some(idle_ms) = self.idle_ms {
            for (conversation_id, run_id) in store.recover_idle(Duration::from_millis(idle_ms))? {
                closed.push(ClosedRun { conversation_id, run_id });
            }
        }
        for id in self.ids {
            for run_id in store.conversation(&id)?.existing()?.recover()? {
                closed.push(ClosedRun { conversation_id: id.clone(), run_id });
            }
        }
        Ok(Recovered { closed })
    }
}

/// Removes conversations from every file of the store, for good.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Erase {
    /// These conversations.
    pub ids: Vec<ConversationId>,
    /// Those with these labels.
    #[serde(rename = "where")]
    pub labels: Labels,
    /// All of the scope, deleted conversations included.
    pub all: bool,
    /// Whether to erase their forks too. Without it, a living fork stops the erasure.
    pub with_forks: bool,
    /// Why, for the tombstone.
    pub reason: Option<String>,
    /// Who does it, for the tombstone.
    pub by: Option<String>,
}

/// What [`Erase`] gives.
#[derive(Debug, Serialize)]
pub struct ErasedIds {
    /// The conversations that this call erased.
    pub erased: Vec<ConversationId>,
}

impl Operation for Erase {
    type Output = ErasedIds;
    const WORKLOAD: Workload = Workload::Maintenance;
    const NEEDS: &[Right] = &[Right::Remove];

    fn removed_from(output: &Self::Output) -> &[ConversationId] {
        &output.erased
    }

    fn run(self, store: &Store) -> Result<ErasedIds, ApiError> {
        // Elsewhere, naming nothing chooses everything.
        if self.all != (self.ids.is_empty() && self.labels.0.is_empty()) {
            return Err(ApiError::bad_request("say what to erase, with one of `ids`, `where` and `all`"));
        }
        let mut erasure = Erasure::new().with_forks(self.with_forks);
        if let Some(reason) = self.reason {
            erasure = erasure.reason(reason);
        }
        if let Some(name) = self.by {
            erasure = erasure.by(name);
        }
        if self.all {
            return Ok(ErasedIds { erased: store.erase_all(&erasure)? });
        }
        // The store is asked even if no label matches. A deletion, or an erasure that failed halfway, has taken the
        // labels away and left the text, and this call frees it or fails too.
        Ok(ErasedIds { erased: store.erase_chosen(choice(&self.ids, &self.labels)?, &erasure)? })
    }
}

/// The store's sizes and its largest conversations.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadStats {}

impl Operation for ReadStats {
    type Output = crate::Stats;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<crate::Stats, ApiError> {
        Ok(store.stats()?)
    }
}

/// Makes the views again from the log, and gives the sizes after that.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rebuild {}

impl Operation for Rebuild {
    type Output = crate::Stats;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<crate::Stats, ApiError> {
        store.rebuild()?;
        Ok(store.stats()?)
    }
}

/// Makes the log as small as it gets, and gives the sizes after that.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compact {}

impl Operation for Compact {
    type Output = crate::Stats;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<crate::Stats, ApiError> {
        store.compact()?;
        Ok(store.stats()?)
    }
}

/// Changes the key of an encrypted store.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rekey {
    /// The key from now on.
    pub new_key: crate::EncryptionKey,
}

impl Operation for Rekey {
    type Output = ();
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<(), ApiError> {
        Ok(store.rekey(&self.new_key)?)
    }
}

/// Makes a consistent copy of the store, and verifies it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// A directory that is missing or empty.
    pub dir: PathBuf,
}

/// What [`Backup`] gives.
#[derive(Debug, Serialize)]
pub struct Copied {
    /// The directory.
    pub backup: String,
}

impl Operation for Backup {
    type Output = Copied;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<Copied, ApiError> {
        store.backup(&self.dir)?;
        Ok(Copied { backup: self.dir.to_string_lossy().into_owned() })
    }
}
