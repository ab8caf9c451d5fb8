//! A seeded workload that appends, seals, merges, forks, erases, deletes, uses IDs again, redacts and compacts, and a
//! plain model of its outcome.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use crate::{
    AgentRun, Body, Content, ContentFact, ConversationId, Erasure, Event, Expect, Head, Meta, OnRefusal,
    Options, ProviderMessage, Receipt, Redact, Result, RunFact, RunOutcome, Store, Timestamp, Uuid,
};

pub const ROOT: &str = "/store";
/// Is said only in the conversations that get erased.
pub const ERASED_TEXT: &str = "hunter2-hunter2";
/// Is said only in deleted lines that no fork inherits.
pub const DELETED_TEXT: &str = "correct-horse-battery";
/// Is said only in deleted lines that a fork inherits, until that is deleted too.
pub const INHERITED_TEXT: &str = "tr0ub4dor-and-3";
/// Is said only in two short conversations, which are removed from a segment that is worth amending.
pub const AMENDED_TEXT: &str = "open-sesame-42";
/// Is said in messages, and cut in two by the deltas of a stream.
pub const REDACTED_TEXT: &str = "sword-fish-1234";
const REDACTED_HALVES: [&str; 2] = ["sword-f", "ish-1234"];
/// The model does not say how a delta is masked, or which ID it then has.
const MASKED_DELTA: &str = "a masked delta";
/// A conversation that the workload and its model leave to whoever else writes to the store.
pub const BYSTANDER: &str = "bystander";

/// Each living conversation's lines, or `None` for one that is erased. Of the lines that the store makes up itself, the
/// model knows nothing, and they are left out.
pub type Contents = BTreeMap<ConversationId, Option<Vec<String>>>;

/// What a store must hold between two steps.
#[derive(Clone, Default)]
pub struct Model {
    pub contents: Contents,
    /// Texts that no file may hold once the store has been opened again.
    pub gone: Vec<&'static str>,
}

/// Each may be retried. Each is atomic once the store has been opened again, and all but a redaction before that too.
#[derive(Clone, Debug)]
pub enum Step {
    Reopen,
    /// One batch of one conversation.
    Append(Vec<Event>),
    /// Events of several conversations, which share one commit.
    AppendTogether(Vec<Event>),
    Fork {
        parent: ConversationId,
        child: ConversationId,
    },
    Compact,
    Delete(Vec<ConversationId>),
    Redact,
    Erase(ConversationId),
    /// Writes the summary's checkpoint, which holds labels.
    Summarize(ConversationId),
}

pub struct Workload {
    pub steps: Vec<Step>,
    /// Before each step, and after the last.
    pub models: Vec<Model>,
    rng: Rng,
    uuid_count: u64,
}

/// Only one process runs at a time, so waiting for a lock would never help.
pub fn options(disk: &SimulatedDisk) -> Options {
    let options =
        Store::options().segment_bytes(4096 + 1200).checkpoint_bytes(100).lock_timeout(Duration::ZERO);
    #[cfg(feature = "encryption")]
    let options = options.key(disk.is_encrypted().then(|| [1; 32].into()));
    Options { simulated: Some(disk.fs()), ..options }
}

/// A process that uses the store, and opens it when it first needs to.
pub struct Client {
    pub disk: SimulatedDisk,
    store: Option<Store>,
}

impl Client {
    pub fn new(disk: SimulatedDisk) -> Self {
        Self { disk, store: None }
    }

    pub fn using(disk: SimulatedDisk, store: Store) -> Self {
        Self { disk, store: Some(store) }
    }

    pub fn store(&mut self) -> Result<&Store> {
        let store = match self.store.take() {
            Some(store) => store,
            None => options(&self.disk).open(ROOT)?,
        };
        Ok(self.store.insert(store))
    }

    pub fn is_open(&self) -> bool {
        self.store.is_some()
    }

    pub fn close(&mut self) {
        self.store = None;
    }

    pub fn run(&mut self, step: &Step) -> Result<Vec<Receipt>> {
        if matches!(step, Step::Reopen) {
            self.close();
        }
        let store = self.store()?;
        match step {
            Step::Append(events) => {
                return store
                    .conversation(events[0].conversation_id())?
                    .append_batch(events.clone(), Expect::Any);
            }
            Step::AppendTogether(events) => {
                let answers = store.submit(events.clone(), OnRefusal::Stop).wait()?;
                return answers.into_iter().map(|answer| Ok(answer?)).collect();
            }
            Step::Reopen => {}
            // The child may be there already, from a try whose outcome was not known.
            Step::Fork { child, .. } if store.conversation_ids()?.contains(child) => {}
            Step::Fork { parent, child } => drop(store.conversation(parent)?.fork(child)?),
            Step::Delete(ids) => drop(store.delete(ids)?),
            Step::Redact => drop(store.redact(&Redact::secrets([REDACTED_TEXT]))?),
            Step::Compact => store.compact()?,
            Step::Erase(id) => drop(store.erase(std::slice::from_ref(id), &Erasure::new().with_forks(true))?),
            Step::Summarize(id) => drop(store.conversation(id)?.summary()?),
        }
        Ok(Vec::new())
    }

    /// What the store holds, in the form of the model.
    pub fn contents(&mut self) -> Result<Contents> {
        let store = self.store()?;
        let mut contents = Contents::new();
        for id in store.conversation_ids()?.into_iter().filter(|id| id.as_str() != BYSTANDER) {
            let lines = store.conversation(&id)?.lines(0)?.collect::<Result<Vec<_>>>()?;
            let is_erased = lines.iter().any(|line| is_of_kind(line, "erased"));
            contents.insert(id, (!is_erased).then(|| lines.into_iter().filter_map(as_modelled).collect()));
        }
        Ok(contents)
    }
}

fn is_of_kind(line: &str, kind: &str) -> bool {
    line.split('"').nth(3) == Some(kind)
}

fn as_modelled(line: String) -> Option<String> {
    if is_of_kind(&line, "fork") || is_of_kind(&line, "redacted") {
        return None;
    }
    let is_masked_delta = Head::split_redacted(&line).is_some() && is_of_kind(&line, "content");
    Some(if is_masked_delta { MASKED_DELTA.into() } else { format!("{}}}", Head::members_of(&line)) })
}

impl Step {
    pub fn events(&self) -> &[Event] {
        match self {
            Self::Append(events) | Self::AppendTogether(events) => events,
            _ => &[],
        }
    }
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let mut it = Self {
            steps: Vec::new(),
            models: vec![Model::default()],
            rng: Rng::with_seed(seed),
            uuid_count: 0,
        };
        it.step(Step::Reopen);
        it.append(
            "private",
            [Meta::new().set("user", ERASED_TEXT).into(), ProviderMessage::user(ERASED_TEXT).into()],
        );
        it.chat_together(&["a", "b"]);
        it.append("parent", [ProviderMessage::user(INHERITED_TEXT).into()]);
        it.chat(&["a", "b", "private"], 2);
        it.step(Step::Summarize(id("private")));
        it.fork("private", "private-fork");
        it.fork("parent", "heir");
        it.append("parent", [Meta::new().set("user", DELETED_TEXT).into()]);
        it.append(
            "a",
            [Meta::new().set("key", REDACTED_TEXT).into(), ProviderMessage::user(REDACTED_TEXT).into()],
        );
        it.fork("a", "a-fork");
        it.step(Step::Reopen);
        it.chat(&["a", "a-fork", "b", "heir", "private", "private-fork"], 6);
        it.chat_together(&["a-fork", "private", "b"]);
        it.erase(&["private", "private-fork"], ERASED_TEXT);

        it.delete(&["parent"]).gone.push(DELETED_TEXT);
        it.chat(&["parent"], 1);
        it.fork("parent", "late-fork");

        // This deletion takes so much of its segment that it is rewritten.
        let bulk: String = (0..12).map(|_| it.text("bulk")).collect();
        it.append("bulk", [ProviderMessage::user(&bulk).into()]);
        it.append("erased-note", [ProviderMessage::user(AMENDED_TEXT).into()]);
        it.append("deleted-note", [ProviderMessage::user(AMENDED_TEXT).into()]);
        it.step(Step::Compact);
        it.step(Step::Summarize(id("a")));
        it.stream("b", &["It is ", REDACTED_HALVES[0], REDACTED_HALVES[1], ", I think."]);
        it.redact();
        it.delete(&["heir", "bulk"]).gone.push(INHERITED_TEXT);
        it.chat(&["a-fork", "bulk", "heir"], 1);
        it.step(Step::Reopen);
        it.delete(&["deleted-note"]);
        it.erase(&["erased-note"], AMENDED_TEXT);
        it.chat(&["a", "late-fork"], 1);
        it.step(Step::Reopen);
        it
    }

    /// Adds a step, and gives the model after it for the caller to complete.
    fn step(&mut self, step: Step) -> &mut Model {
        let mut model = self.model().clone();
        for event in step.events() {
            let lines = model.contents.entry(event.conversation_id().clone()).or_default();
            lines.get_or_insert_default().push(event.as_json().to_owned());
        }
        self.steps.push(step);
        self.models.push(model);
        &mut self.models[self.steps.len()]
    }

    fn model(&self) -> &Model {
        &self.models[self.steps.len()]
    }

    fn uuid(&mut self) -> Uuid {
        self.uuid_count += 1;
        Uuid::derive(&self.uuid_count.to_le_bytes())
    }

    fn event(&mut self, conversation: &str, body: Body) -> Event {
        let time = Timestamp::from_millis(self.uuid_count as i64);
        Event::with_id(&id(conversation), &self.uuid().into(), time, body).unwrap()
    }

    fn append(&mut self, conversation: &str, bodies: impl IntoIterator<Item = Body>) -> &mut Model {
        let events = bodies.into_iter().map(|body| self.event(conversation, body)).collect();
        self.step(Step::Append(events))
    }

    fn text(&mut self, conversation: &str) -> String {
        let mut text: String = (0..self.rng.usize(600..1500)).map(|_| self.rng.alphanumeric()).collect();
        if conversation.starts_with("private") {
            text.push_str(ERASED_TEXT);
        }
        text
    }

    /// Adds single messages and whole streamed runs, each to any one of the conversations.
    fn chat(&mut self, conversations: &[&str], batches: usize) {
        for _ in 0..batches {
            let conversation = conversations[self.rng.usize(..conversations.len())];
            let text = self.text(conversation);
            if self.rng.u8(..4) > 0 {
                self.append(conversation, [ProviderMessage::user(&text).into()]);
            } else {
                self.stream(conversation, &[&text[..9], &text[9..20], &text[text.len() - 20..]]);
            }
        }
    }

    fn stream(&mut self, conversation: &str, deltas: &[&str]) {
        let run = self.uuid().into();
        let mut facts = vec![ContentFact::Started];
        facts.extend(deltas.iter().map(|delta| ContentFact::TextDelta((*delta).into())));
        facts.push(ContentFact::Completed);
        let mut bodies = Vec::new();
        for (sequence, fact) in (1..).zip(facts) {
            bodies.push(Content::new(run, "m".parse().unwrap(), sequence, fact).into());
        }
        let finished = RunFact::Finished { outcome: RunOutcome::Completed, reason_code: None };
        bodies.push(AgentRun::new(run, 1, finished).into());
        self.append(conversation, bodies);
    }

    fn chat_together(&mut self, conversations: &[&str]) {
        let mut events = Vec::new();
        for conversation in conversations {
            let text = self.text(conversation);
            events.push(self.event(conversation, ProviderMessage::user(&text[500..]).into()));
        }
        self.step(Step::AppendTogether(events));
    }

    fn fork(&mut self, parent: &str, child: &str) {
        let shared = self.model().contents[&id(parent)].clone();
        self.step(Step::Fork { parent: id(parent), child: id(child) }).contents.insert(id(child), shared);
    }

    /// Erases the first of these, whose forks are the others.
    fn erase(&mut self, family: &[&str], gone: &'static str) {
        let model = self.step(Step::Erase(id(family[0])));
        model.contents.extend(family.iter().map(|conversation| (id(conversation), None)));
        model.gone.push(gone);
    }

    fn delete(&mut self, conversations: &[&str]) -> &mut Model {
        let ids: Vec<_> = conversations.iter().copied().map(id).collect();
        let model = self.step(Step::Delete(ids.clone()));
        model.contents.retain(|conversation, _| !ids.contains(conversation));
        model
    }

    fn redact(&mut self) {
        let model = self.step(Step::Redact);
        for line in model.contents.values_mut().flatten().flatten() {
            *line = line.replace(REDACTED_TEXT, "[redacted]");
            if REDACTED_HALVES.iter().any(|half| line.contains(half)) {
                *line = MASKED_DELTA.into();
            }
        }
        model.gone.push(REDACTED_TEXT);
    }
}

fn id(text: &str) -> ConversationId {
    text.parse().unwrap()
}
