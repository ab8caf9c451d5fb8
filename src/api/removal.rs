//! The operations that delete conversations, and the one that masks secrets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::listing::{Labels, choice};
use super::operation::{Operation, Right, Workload};
use crate::{ConversationId, Expiry, RedactionReport, Store};

/// Hides conversations and frees their IDs. One that has no events is passed over, so a retry is safe.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Delete {
    /// These conversations.
    pub ids: Vec<ConversationId>,
    /// Those with these labels.
    #[serde(rename = "where")]
    pub labels: Labels,
    /// Who does it, for the tombstones.
    pub by: Option<String>,
}

/// What [`Delete`] and [`Expire`] give.
#[derive(Debug, Serialize)]
pub struct DeletedIds {
    /// The conversations that this call deleted, or in a dry run would have.
    pub deleted: Vec<ConversationId>,
}

impl Operation for Delete {
    type Output = DeletedIds;
    const WORKLOAD: Workload = Workload::Write;
    const NEEDS: &[Right] = &[Right::Remove];

    fn removed_from(output: &Self::Output) -> &[ConversationId] {
        &output.deleted
    }

    fn run(self, store: &Store) -> Result<DeletedIds, ApiError> {
        // Elsewhere, naming nothing chooses everything.
        if self.ids.is_empty() && self.labels.0.is_empty() {
            return Err(ApiError::bad_request("say what to delete, with `ids` or `where`"));
        }
        Ok(DeletedIds { deleted: store.delete_chosen(choice(&self.ids, &self.labels)?, self.by.as_deref())? })
    }
}

/// Deletes the conversations that were last active long ago.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expire {
    /// How long ago, in milliseconds.
    pub older_than_ms: u64,
    /// Only those with these labels.
    #[serde(default, rename = "where")]
    pub labels: Labels,
    /// Whether only to name them.
    #[serde(default)]
    pub dry_run: bool,
}

impl Operation for Expire {
    type Output = DeletedIds;
    const WORKLOAD: Workload = Workload::Maintenance;
    const NEEDS: &[Right] = &[Right::Remove];

    fn removed_from(output: &Self::Output) -> &[ConversationId] {
        &output.deleted
    }

    fn run(self, store: &Store) -> Result<DeletedIds, ApiError> {
        let mut expiry = Expiry::older_than(Duration::from_millis(self.older_than_ms)).dry_run(self.dry_run);
        for (key, value) in self.labels.0 {
            expiry = expiry.label(key, value);
        }
        Ok(DeletedIds { deleted: store.expire(&expiry)? })
    }
}

/// Masks secrets in every file of the store. It has no `Debug`, so that it cannot end up in a log.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RedactSecrets {
    /// The secrets.
    #[serde(deserialize_with = "secrets")]
    pub secrets: Vec<String>,
    /// Only in these conversations and their forks. The default is all.
    #[serde(default)]
    pub ids: Vec<ConversationId>,
    /// Why, for the records.
    pub reason: Option<String>,
    /// Who does it, for the records.
    pub by: Option<String>,
    /// Whether only to search.
    #[serde(default)]
    pub dry_run: bool,
}

/// serde's own complaint would quote the value.
fn secrets<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Vec::deserialize(deserializer)
        .map_err(|_| serde::de::Error::custom("`secrets` must be an array of strings"))
}

impl Operation for RedactSecrets {
    type Output = RedactionReport;
    const WORKLOAD: Workload = Workload::Maintenance;
    const NEEDS: &[Right] = &[Right::Remove];

    fn removed_from(output: &Self::Output) -> &[ConversationId] {
        &output.conversations
    }

    fn run(self, store: &Store) -> Result<RedactionReport, ApiError> {
        let mut redact = crate::Redact::secrets(self.secrets).dry_run(self.dry_run);
        if !self.ids.is_empty() {
            redact = redact.only_in(&self.ids);
        }
        if let Some(reason) = self.reason {
            redact = redact.reason(reason);
        }
        if let Some(name) = self.by {
            redact = redact.by(name);
        }
        Ok(store.redact(&redact)?)
    }
}
