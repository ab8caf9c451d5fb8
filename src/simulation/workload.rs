//! A seeded workload that appends, seals, merges, forks, erases and compacts, and a plain model of its outcome.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use crate::{
    AgentRun, Body, Content, ContentFact, ConversationId, Erasure, Event, Expect, Fork, Head, Meta, Options,
    ProviderMessage, Receipt, Result, RunFact, RunOutcome, Store, Timestamp, Uuid,
};

pub const ROOT: &str = "/store";
/// Is said only in the conversations that get erased.
pub const SECRET: &str = "hunter2-hunter2";

/// Each conversation's lines, or `None` once it is erased.
pub type Model = BTreeMap<ConversationId, Option<Vec<String>>>;

/// Each is atomic, and may be retried.
#[derive(Debug)]
pub enum Step {
    Reopen,
    Append(Vec<Event>),
    Compact,
    Erase(ConversationId),
    /// Writes the summary's checkpoint, which holds labels.
    Summarize(ConversationId),
}

pub struct Workload {
    pub steps: Vec<Step>,
    /// Before each step, and after the last.
    pub models: Vec<Model>,
    rng: Rng,
    count: u64,
}

pub fn options(disk: &SimulatedDisk) -> Options {
    let options = Store::options().segment_bytes(4096 + 1200).checkpoint_bytes(100);
    Options { simulated: Some(Arc::new(disk.clone())), ..options }
}

impl Step {
    /// `store` is opened first, if it is not open.
    pub fn run(&self, disk: &SimulatedDisk, store: &mut Option<Store>) -> Result<Vec<Receipt>> {
        store.take_if(|_| matches!(self, Self::Reopen));
        let opened = store.take().map_or_else(|| options(disk).open(ROOT), Ok)?;
        let store = store.insert(opened);
        match self {
            Self::Append(events) => {
                return store
                    .conversation(events[0].conversation_id())?
                    .append_batch(events.clone(), Expect::Any);
            }
            Self::Reopen => {}
            Self::Compact => store.compact()?,
            Self::Erase(id) => drop(store.erase(std::slice::from_ref(id), &Erasure::new().with_forks(true))?),
            Self::Summarize(id) => drop(store.conversation(id)?.summary()?),
        }
        Ok(Vec::new())
    }
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let mut it =
            Self { steps: Vec::new(), models: vec![Model::new()], rng: Rng::with_seed(seed), count: 0 };
        it.step(Step::Reopen, |_| ());
        it.append("private", [Meta::new().set("user", SECRET).into(), ProviderMessage::user(SECRET).into()]);
        it.chat(&["a"], 1);
        it.chat(&["a", "b", "private"], 3);
        it.step(Step::Summarize(id("private")), |_| ());
        it.fork("private", "private-fork");
        it.fork("a", "a-fork");
        it.step(Step::Reopen, |_| ());
        it.chat(&["a", "a-fork", "b", "private", "private-fork"], 9);
        it.step(Step::Erase(id("private")), |model| {
            model.extend(["private", "private-fork"].map(|it| (id(it), None)))
        });
        it.chat(&["a", "a-fork", "b"], 1);
        it.step(Step::Compact, |_| ());
        it.chat(&["a", "a-fork", "b"], 1);
        it.step(Step::Reopen, |_| ());
        it
    }

    fn step(&mut self, step: Step, change: impl FnOnce(&mut Model)) {
        let mut model = self.models[self.steps.len()].clone();
        change(&mut model);
        self.steps.push(step);
        self.models.push(model);
    }

    fn uuid(&mut self) -> Uuid {
        self.count += 1;
        Uuid::derive(&self.count.to_le_bytes())
    }

    fn append(&mut self, conversation: &str, bodies: impl IntoIterator<Item = Body>) {
        let (conversation, time) = (id(conversation), Timestamp::from_millis(self.count as i64));
        let event = |body| Event::with_id(&conversation, &self.uuid().into(), time, body).unwrap();
        let events = Vec::from_iter(bodies.into_iter().map(event));
        let lines = Vec::from_iter(events.iter().map(|event| event.as_json().to_owned()));
        self.step(Step::Append(events), |model| {
            model.entry(conversation).or_default().get_or_insert_default().extend(lines)
        });
    }

    /// Adds single messages and whole streamed runs.
    fn chat(&mut self, conversations: &[&str], batches: usize) {
        for _ in 0..batches {
            let conversation = conversations[self.rng.usize(..conversations.len())];
            let mut text = String::from_iter((0..self.rng.usize(600..1500)).map(|_| self.rng.alphanumeric()));
            text.extend(conversation.starts_with("private").then_some(SECRET));
            if self.rng.u8(..4) > 0 {
                self.append(conversation, [ProviderMessage::user(&text).into()]);
                continue;
            }
            let run = self.uuid().into();
            let deltas = [&text[..9], &text[9..20], &text[text.len() - 20..]]
                .map(|it| ContentFact::TextDelta(it.into()));
            let facts = [ContentFact::Started].into_iter().chain(deltas).chain([ContentFact::Completed]);
            let content = (1..)
                .zip(facts)
                .map(|(sequence, it)| Content::new(run, "m".parse().unwrap(), sequence, it).into());
            let end = AgentRun::new(
                run,
                1,
                RunFact::Finished { outcome: RunOutcome::Completed, reason_code: None },
            );
            self.append(conversation, content.chain([end.into()]));
        }
    }

    fn fork(&mut self, parent: &str, child: &str) {
        let shared = self.models[self.steps.len()][&id(parent)].clone().unwrap();
        let head = shared.iter().fold(Head::default(), |head, line| head.after(line));
        self.append(
            child,
            [Body::Fork(Fork { parent: id(parent), position: (shared.len() as u64).into(), head })],
        );
        let lines = self.models[self.steps.len()].get_mut(&id(child)).unwrap();
        lines.get_or_insert_default().splice(..0, shared);
    }
}

fn id(text: &str) -> ConversationId {
    text.parse().unwrap()
}

/// What a store holds, in the form of the model.
pub fn contents(store: &Store) -> Result<Model> {
    let lines = |id: ConversationId| {
        let lines = store.conversation(&id)?.lines(0)?.collect::<Result<Vec<_>>>()?;
        Ok((
            id,
            Some(lines).filter(|lines| !lines.iter().any(|line| line.starts_with(r#"{"kind":"erased""#))),
        ))
    };
    store.conversation_ids()?.into_iter().map(lines).collect()
}
