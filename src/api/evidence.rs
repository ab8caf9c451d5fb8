//! Reading and checking the evidence: stored lines, anchors, the audit and proofs.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::error::{ApiError, ErrorKind};
use super::listing::{Labels, choice, choose_conversations};
use super::operation::{Operation, Workload};
use crate::store::Choice;
use crate::{Anchor, Audit, ConversationId, Error, FamilyKey, Proof, Record, Report, Store};

/// Stored lines, each read when it is asked for.
type StoredLines = Box<dyn Iterator<Item = crate::Result<String>> + Send>;

/// A conversation's stored lines, inherited ones included.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadLog {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// Only the lines after this position.
    #[serde(default)]
    pub after: u64,
    /// Only the lines under this family key.
    #[serde(default, deserialize_with = "family_key")]
    pub family: Option<FamilyKey>,
}

fn family_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<FamilyKey>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| text.parse().map_err(de::Error::custom)).transpose()
}

impl ReadLog {
    /// Whether a record is among those asked for. A front end that follows the conversation filters with it.
    pub fn includes(&self, record: &Record) -> bool {
        if record.position.get() <= self.after {
            return false;
        }
        let Some(family) = &self.family else { return true };
        record.event.body().sequence().is_some_and(|(key, _)| key == *family)
    }

    /// The answer line by line, for a front end that streams it.
    pub fn lines(self, store: &Store) -> Result<StoredLines, ApiError> {
        let chat = store.conversation(&self.conversation_id)?;
        let Some(family) = &self.family else { return Ok(Box::new(chat.lines(self.after)?)) };
        Ok(Box::new(chat.family(family)?.filter_map(move |record| match record {
            Ok(record) => self.includes(&record).then(|| Ok(record.event.as_json().to_owned())),
            Err(error) => Some(Err(error)),
        })))
    }
}

impl Operation for ReadLog {
    type Output = Vec<Box<RawValue>>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        // A line is JSON already, and goes into the array byte for byte.
        self.lines(store)?.map(|line| RawValue::from_string(line?).map_err(ApiError::internal)).collect()
    }
}

/// The lines from which another store rebuilds the same conversations. The default is all of them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// Only these conversations.
    pub ids: Vec<ConversationId>,
    /// Only those with these labels.
    #[serde(rename = "where")]
    pub labels: Labels,
}

impl Export {
    /// The answer line by line, for a front end that streams it.
    pub fn lines(self, store: &Store) -> Result<StoredLines, ApiError> {
        Ok(self.begin(store)?.1)
    }

    /// The conversations that it has chosen, and their [lines](Self::lines).
    pub fn begin(self, store: &Store) -> Result<(Vec<ConversationId>, StoredLines), ApiError> {
        let (ids, lines) = match choice(&self.ids, &self.labels)? {
            Choice::Named([]) => store.export_chosen(Choice::Named(&store.conversation_ids()?))?,
            choice => store.export_chosen(choice)?,
        };
        Ok((ids, Box::new(lines)))
    }
}

impl Operation for Export {
    /// Each line as text. Parsing would change the bytes that were hashed.
    type Output = Vec<String>;
    const WORKLOAD: Workload = Workload::Scan;

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        Ok(self.lines(store)?.collect::<Result<_, _>>()?)
    }
}

/// Conversations' heads, to keep somewhere else. The default is those of all.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Anchors {
    /// Only these conversations.
    pub ids: Vec<ConversationId>,
    /// Only those with these labels.
    #[serde(rename = "where")]
    pub labels: Labels,
}

impl Operation for Anchors {
    type Output = Vec<Anchor>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Vec<Anchor>, ApiError> {
        let ids = choose_conversations(store, self.ids, &self.labels)?;
        ids.iter().map(|id| Ok(store.conversation(id)?.anchor()?)).collect()
    }
}

/// An audit of checksums, hash chains and rules.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Verify {
    /// Histories that the conversations must still begin with.
    pub anchors: Vec<Anchor>,
    /// Whether to compare the stored views with a replay too.
    pub views: bool,
    /// Whether to check the views too, and to fail if a later edit hides or replaces an anchored message.
    pub strict: bool,
    /// Whether anchored events may since have been erased, deleted or redacted.
    pub allow_removals: bool,
}

/// What [`Verify`] gives. It serializes as the report.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Verified {
    /// What was found.
    pub report: Report,
    /// How many anchors matched in full. Those of erased, deleted or redacted events cannot.
    #[serde(skip)]
    pub checked_anchors: usize,
}

impl Verify {
    /// Runs a given audit, which may be that of a store that is too damaged to open.
    pub fn run_as(&self, audit: Audit) -> Result<Verified, ApiError> {
        let audit = audit.views(self.views).strict(self.strict).allow_removals(self.allow_removals);
        let report = audit.verify_against(&self.anchors)?;
        Ok(Verified { checked_anchors: report.matching_anchors, report })
    }
}

impl Operation for Verify {
    type Output = Verified;
    const WORKLOAD: Workload = Workload::Scan;

    fn run(self, store: &Store) -> Result<Verified, ApiError> {
        self.run_as(store.audit())
    }
}

/// The lines behind some messages, with the hashes that tie them to the conversation's head.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prove {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position of the anchor that is to check it. The default is the end.
    pub at: Option<u64>,
    /// The messages' IDs in the transcript.
    #[serde(rename = "message")]
    pub message_ids: Vec<String>,
}

impl Operation for Prove {
    type Output = Proof;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Proof, ApiError> {
        let chat = store.conversation(&self.conversation_id)?.at(self.at.unwrap_or(u64::MAX));
        chat.prove(self.message_ids).map_err(|error| match error {
            // It is the conversation that stands in the way, and not the kind of store.
            Error::Unsupported(why) => ApiError::new(ErrorKind::Conflict, "message_masked", why),
            error => error.into(),
        })
    }
}

/// Checks a proof, and gives the events that it proves.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VerifyProof {
    /// What [`Prove`] gave.
    pub proof: Proof,
    /// One of them must be for the proof's conversation and position.
    pub anchors: Vec<Anchor>,
}

impl VerifyProof {
    /// It needs no store.
    pub fn check(&self) -> Result<Vec<Record>, ApiError> {
        self.proof
            .verify(&self.anchors)
            .map_err(|why| ApiError::new(ErrorKind::Invalid, "proof_invalid", why))
    }
}

impl Operation for VerifyProof {
    type Output = Vec<Record>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, _: &Store) -> Result<Vec<Record>, ApiError> {
        self.check()
    }
}

/// [`VerifyProof`] in JSON, for a package's function that takes no store.
pub fn verify_proof(request: &str) -> Result<String, ApiError> {
    let request: VerifyProof = serde_json::from_str(request).map_err(ApiError::bad_request)?;
    serde_json::to_string(&request.check()?).map_err(ApiError::internal)
}
