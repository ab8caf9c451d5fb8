//! What the manual says that each step does. It shares no code with the library, and a fork here is a plain copy.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use crate::step::*;

/// How many of a conversation's earlier positions are remembered for forks.
const PAST: usize = 5;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Model {
    pub key: Option<u8>,
    /// Those that have events.
    pub chats: BTreeMap<String, Rc<Chat>>,
    /// Every ID that has ever had one.
    pub used: BTreeSet<String>,
    pub erased: BTreeSet<String>,
    masked: BTreeSet<Number>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Chat {
    pub messages: Vec<Message>,
    labels: BTreeMap<String, Number>,
    state: BTreeMap<String, Number>,
    pub runs: BTreeMap<Number, Run>,
    /// Each word in its events, with the conversation that it was written to.
    words: BTreeMap<Number, String>,
    /// Its parent, and the parent's in turn.
    ancestors: Vec<String>,
    /// What it was at some positions.
    pub past: BTreeMap<u64, Rc<Chat>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Message {
    pub id: Number,
    pub role: Role,
    pub is_streamed: bool,
    words: Vec<Number>,
    progress: Progress,
}

/// An open run.
#[derive(Clone, PartialEq, Eq)]
pub struct Run {
    question: Option<Number>,
    pub reply: Option<Progress>,
    is_asked_to_stop: bool,
}

/// The models of one round differ mostly in their messages.
impl Hash for Model {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.chats.values().for_each(|chat| chat.messages.hash(hasher));
    }
}

impl Model {
    pub fn with_key(key: Option<u8>) -> Self {
        Self { key, ..Self::default() }
    }

    /// Takes a step, and gives `None` if the store must refuse it.
    pub fn take(&mut self, Step { scope, action }: &Step) -> Option<()> {
        let scope = scope.as_deref();
        match action {
            Action::Write(id, write) => return self.write(id, write),
            Action::Fork { parent, at, child } => return self.fork(parent, *at, child),
            Action::Delete(id) => drop(self.chats.remove(id)),
            Action::Erase { id, with_forks } => {
                return self.erase(scope, vec![self.used.get(id)?.clone()], *with_forks);
            }
            Action::EraseAll => {
                let all = self.used.iter().filter(|id| is_in(scope, id)).cloned();
                return self.erase(scope, all.collect(), true);
            }
            Action::Redact(word) => return self.redact(scope, *word),
            Action::Rekey(key) => *self.key.as_mut()? = *key,
            _ => {}
        }
        Some(())
    }

    fn write(&mut self, id: &str, write: &Write) -> Option<()> {
        if !self.chats.contains_key(id) {
            match write {
                Write::Pop | Write::Cancel | Write::Recover => return Some(()),
                Write::Say(..) | Write::Label(..) | Write::SetState(..) | Write::StartRun(_) => {}
                _ => return None,
            }
        }
        require(!self.erased.contains(id))?;
        self.used.insert(id.into());
        Rc::make_mut(self.chats.entry(id.into()).or_default()).write(id, write)
    }

    fn fork(&mut self, parent: &str, at: Option<u64>, child: &str) -> Option<()> {
        require(!self.used.contains(child))?;
        let now = self.chats.get(parent)?;
        let mut fork = Chat::clone(at.map_or(Some(now), |position| now.past.get(&position))?);
        fork.ancestors = [&[parent.to_owned()], &now.ancestors[..]].concat();
        fork.past = now.past.clone();
        fork.past.retain(|position, _| at.is_none_or(|at| *position <= at));
        self.used.insert(child.into());
        self.chats.insert(child.into(), fork.into());
        Some(())
    }

    fn erase(&mut self, scope: Option<&str>, mut ids: Vec<String>, with_forks: bool) -> Option<()> {
        let is_fork =
            |id: &String, chat: &Chat| !ids.contains(id) && chat.ancestors.iter().any(|it| ids.contains(it));
        let forks = self.chats.iter().filter(|(id, chat)| is_fork(id, chat));
        let forks = Vec::from_iter(forks.map(|(id, _)| id.clone()));
        require(forks.iter().all(|fork| with_forks && is_in(scope, fork)))?;
        ids.extend(forks);
        self.chats.retain(|id, _| !ids.contains(id));
        self.erased.extend(ids);
        Some(())
    }

    fn redact(&mut self, scope: Option<&str>, word: Number) -> Option<()> {
        let holders = self.chats.iter().filter_map(|(id, chat)| Some((id, chat.words.get(&word)?)));
        if !self.masked.contains(&word) && holders.clone().any(|(id, _)| is_in(scope, id)) {
            require(holders.clone().all(|(id, owner)| is_in(scope, id) && is_in(scope, owner)))?;
            self.masked.insert(word);
        }
        Some(())
    }

    /// Notes what each conversation is at the position that the store gives it.
    pub fn remember(&mut self, survey: &Survey) {
        self.masked.retain(|word| self.chats.values().any(|chat| chat.words.contains_key(word)));
        for (id, chat) in &mut self.chats {
            let chat = Rc::make_mut(chat);
            let now = Chat { past: BTreeMap::new(), ..chat.clone() };
            chat.past.insert(survey.ends[id].0, now.into());
            if chat.past.len() > PAST {
                chat.past.pop_first();
            }
        }
    }

    /// The words that some conversation still has.
    pub fn words(&self) -> BTreeSet<Number> {
        self.chats.values().flat_map(|chat| self.words_of(chat)).collect()
    }

    fn words_of(&self, chat: &Chat) -> BTreeSet<Number> {
        chat.words.keys().filter(|word| !self.masked.contains(word)).copied().collect()
    }

    fn text(&self, number: &Number) -> String {
        if self.masked.contains(number) { format!("{number} [redacted].") } else { text(*number) }
    }

    pub fn transcript(&self, id: &str) -> Vec<Shown> {
        let shown = |&Message { id, role, ref words, progress, .. }| Shown {
            id,
            role,
            text: words.iter().map(|word| self.text(word)).collect(),
            progress,
        };
        self.chats.get(id).iter().flat_map(|chat| &chat.messages).map(shown).collect()
    }

    pub fn views(&self, scope: Option<&str>) -> BTreeMap<String, View> {
        let texts = |values: &BTreeMap<String, Number>| {
            values.iter().map(|(key, word)| (key.clone(), self.text(word))).collect()
        };
        let view = |id: &str, chat: &Chat| View {
            messages: self.transcript(id),
            labels: texts(&chat.labels),
            state: texts(&chat.state),
            open_runs: chat
                .runs
                .iter()
                .map(|(id, run)| (*id, (run.question, run.is_asked_to_stop)))
                .collect(),
            words: self.words_of(chat),
        };
        let chats = self.chats.iter().filter(|(id, _)| is_in(scope, id));
        chats.map(|(id, chat)| (id.clone(), view(id, chat))).collect()
    }
}

impl Chat {
    fn write(&mut self, own_id: &str, write: &Write) -> Option<()> {
        match *write {
            Write::Say(role, id) => {
                self.messages.push(Message {
                    id,
                    role,
                    is_streamed: false,
                    words: vec![id],
                    progress: Progress::Whole,
                });
            }
            Write::Label(ref key, word) => drop(self.labels.insert(key.clone(), word)),
            Write::SetState(ref key, word) => drop(self.state.insert(key.clone(), word)),
            Write::Replace { message, by, .. } => self.message(message)?.words = vec![by],
            Write::Rewind(id) => self.messages.truncate(self.index_of(id)?),
            Write::Hide(id) => drop(self.messages.remove(self.index_of(id)?)),
            Write::Pop => drop(self.messages.pop()),
            Write::StartRun(id) => {
                let question = self.messages.iter().rfind(|it| it.role == Role::User).map(|it| it.id);
                self.runs.insert(id, Run { question, reply: None, is_asked_to_stop: false });
            }
            Write::InRun(id, write) => self.write_in_run(id, write)?,
            Write::Cancel => self.runs.values_mut().for_each(|run| run.is_asked_to_stop = true),
            Write::Recover => {
                for (id, run) in self.runs.clone() {
                    self.end_run(
                        id,
                        if run.is_asked_to_stop { Progress::Cancelled } else { Progress::Failed },
                    );
                }
            }
        }
        if let Write::Say(_, word)
        | Write::Label(_, word)
        | Write::SetState(_, word)
        | Write::Replace { by: word, .. }
        | Write::InRun(_, RunWrite::Stream(word)) = *write
        {
            self.words.insert(word, own_id.into());
        }
        Some(())
    }

    fn write_in_run(&mut self, id: Number, write: RunWrite) -> Option<()> {
        let Run { question, reply, .. } = *self.runs.get(&id)?;
        let is_a_retry = write == RunWrite::StartReply && reply.is_some();
        if question.is_some_and(|question| self.index_of(question).is_none()) {
            self.end_run(id, Progress::Cancelled);
            return require(is_a_retry);
        }
        let is_streaming = reply == Some(Progress::Streaming);
        match write {
            _ if is_a_retry => {}
            RunWrite::StartReply => {
                let progress = Progress::Streaming;
                self.messages.push(Message {
                    id,
                    role: Role::Assistant,
                    is_streamed: true,
                    words: Vec::new(),
                    progress,
                });
                self.set_progress(id, progress);
            }
            RunWrite::Stream(word) if is_streaming => {
                self.message(id).into_iter().for_each(|reply| reply.words.push(word));
            }
            RunWrite::FinishReply if is_streaming => self.set_progress(id, Progress::Whole),
            RunWrite::Complete if !is_streaming => drop(self.runs.remove(&id)),
            _ => return None,
        }
        Some(())
    }

    fn end_run(&mut self, id: Number, progress: Progress) {
        if self.runs[&id].reply == Some(Progress::Streaming) {
            self.set_progress(id, progress);
        }
        self.runs.remove(&id);
    }

    /// A reply that an edit has hidden goes on in its run.
    fn set_progress(&mut self, id: Number, progress: Progress) {
        self.runs.get_mut(&id).unwrap().reply = Some(progress);
        self.message(id).into_iter().for_each(|reply| reply.progress = progress);
    }

    fn index_of(&self, id: Number) -> Option<usize> {
        self.messages.iter().position(|message| message.id == id)
    }

    fn message(&mut self, id: Number) -> Option<&mut Message> {
        self.messages.iter_mut().find(|message| message.id == id)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// One worker's steps in a round, with its answers.
pub type Lane = Vec<(Step, Answer)>;

/// Each model that some order of the lanes' steps leads to, with those answers.
pub fn outcomes(models: &[Model], lanes: &[Lane]) -> Vec<Model> {
    let mut reached =
        HashSet::<_>::from_iter(models.iter().map(|model| (vec![0; lanes.len()], model.clone())));
    for _ in lanes.iter().flatten() {
        for (taken, model) in std::mem::take(&mut reached) {
            for (number, lane) in lanes.iter().enumerate() {
                let Some((step, answer)) = lane.get(taken[number]) else { continue };
                let others = lanes.iter().enumerate().filter(|(other, _)| *other != number);
                let rivals = Vec::from_iter(others.flat_map(|(_, lane)| lane).map(|(step, _)| &step.action));
                let mut taken = taken.clone();
                taken[number] += 1;
                reached
                    .extend(after(&model, step, answer, &rivals).into_iter().map(|it| (taken.clone(), it)));
            }
        }
    }
    reached.into_iter().map(|(_, model)| model).collect()
}

/// What the model may be after a step with this answer. It is nothing if the answer is wrong.
fn after(model: &Model, step: &Step, answer: &Answer, rivals: &[&Action]) -> Vec<Model> {
    let mut changed = model.clone();
    let is_accepted = changed.take(step).is_some();
    let (may_be_changed, may_be_unchanged) = match (answer, &step.action) {
        (Answer::Done, action) => (is_accepted || may_come_second(action, rivals), false),
        (Answer::Unknown, _) => (true, true),
        (Answer::Refused(code), action) => (!is_accepted, may_be_overtaken(action, code, rivals)),
        // A redaction shows to others only once it has returned.
        (Answer::Transcript(messages), Action::Read(id)) => (
            false,
            *messages == model.transcript(id) || rivals.iter().any(|it| matches!(it, Action::Redact(_))),
        ),
        _ => unreachable!("{answer:?} answers {step:?}"),
    };
    [may_be_changed.then_some(changed), may_be_unchanged.then(|| model.clone())]
        .into_iter()
        .flatten()
        .collect()
}

/// An edit finds its message before it writes, and succeeds with no effect if another hides that in between.
fn may_come_second(action: &Action, rivals: &[&Action]) -> bool {
    let Action::Write(id, Write::Rewind(_) | Write::Hide(_)) = action else { return false };
    let hides = |rival: &&Action| matches!(rival, Action::Write(other, Write::Rewind(_) | Write::Hide(_) | Write::Pop) if other == id);
    rivals.iter().any(hides)
}

/// A call that reads before it writes is refused if another has changed what it read.
fn may_be_overtaken(action: &Action, code: &str, rivals: &[&Action]) -> bool {
    let (Action::Write(
        id,
        Write::StartRun(_) | Write::Replace { .. } | Write::Recover | Write::Cancel | Write::Pop,
    )
    | Action::Fork { parent: id, .. }) = action
    else {
        return false;
    };
    let overtakes = |rival: &&Action| match rival {
        Action::Write(other, _) => other == id && code == "position_conflict",
        Action::Redact(_) => {
            matches!(action, Action::Write(_, Write::Recover)) && code == "position_conflict"
        }
        Action::Delete(other) => other == id,
        Action::Erase { .. } => code == "conversation_erased",
        _ => false,
    };
    rivals.iter().any(overtakes)
}
