//! Takes steps on the real store. Any error other than a refusal, fails the test.

use std::collections::{BTreeMap, BTreeSet};

use chatledger::{
    Conversation, Erasure, Error, FamilyKey, Json, Message, MessageKind, Part, Provider, ProviderMessage,
    Query, Redact, Result, RunId, Search, StateChange, Store,
};
use serde_json::json;

use crate::build;
use crate::places::{Place, Places};
use crate::process::ANSWER;
use crate::step::*;

/// The exit status after a panic on any thread.
pub const FAILED: i32 = 70;

struct Worker {
    number: usize,
    places: Places,
    /// With the key that opened it.
    store: Option<(Store, u8)>,
    copy: Option<Store>,
}

pub fn serve((number, places): (usize, Places)) {
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("worker {number} {panic}");
        std::process::exit(FAILED);
    }));
    let mut worker = Worker { number, places, store: None, copy: None };
    for line in std::io::stdin().lines() {
        let step = serde_json::from_str(&line.unwrap()).unwrap();
        let answer = match worker.take(&step) {
            Ok(answer) => answer,
            Err(Error::WrongKey(_)) => {
                worker.store = None;
                Answer::Unknown
            }
            Err(error @ (Error::Refused(_) | Error::NotFound(_) | Error::Erased(_) | Error::HasForks(_))) => {
                Answer::Refused(error.code().into())
            }
            Err(error) => panic!("{step:?}: {error}"),
        };
        println!("{ANSWER}{}", serde_json::to_string(&answer).unwrap());
    }
}

impl Worker {
    fn store(&mut self) -> Result<(Store, u8)> {
        // A rekey may come between two tries.
        for key in (0..KEYS).cycle().take(10 * usize::from(KEYS)) {
            if let Some(opened) = &self.store {
                return Ok(opened.clone());
            }
            match self.places.store.open(self.number, key) {
                Err(Error::WrongKey(_)) => {}
                store => self.store = Some((store?, key)),
            }
        }
        panic!("no key opens the store")
    }

    fn copy(&mut self) -> Result<&Store> {
        match &mut self.copy {
            Some(copy) => Ok(copy),
            closed => Ok(closed.insert(self.places.copy.open(self.number, KEYS)?)),
        }
    }

    fn take(&mut self, Step { scope, action }: &Step) -> Result<Answer> {
        let (whole, key) = self.store()?;
        let store = scope.as_ref().map_or(Ok(whole.clone()), |scope| whole.scope([scope]))?;
        let relative = |id: &str| id.strip_prefix(store.prefix()).unwrap().to_owned();
        let chat = |id: &str| store.conversation(relative(id));
        match action {
            Action::Write(id, change) => write(&chat(id)?, change)?,
            Action::Read(id) => {
                return match transcript(&chat(id)?) {
                    Err(Error::NotFound(_) | Error::Erased(_)) => Ok(Answer::Transcript(Vec::new())),
                    messages => messages.map(Answer::Transcript),
                };
            }
            Action::Fork { parent, at, child } => {
                drop(chat(parent)?.at(at.unwrap_or(u64::MAX)).fork(relative(child))?);
            }
            Action::Delete(id) => drop(chat(id)?.delete()?),
            Action::Erase { id, with_forks } => {
                store.erase(&[build::id(&relative(id))], &Erasure::new().with_forks(*with_forks))?;
            }
            Action::EraseAll => drop(store.erase_all(&Erasure::new())?),
            Action::Redact(number) => drop(store.redact(&Redact::secrets([word(*number)]))?),
            Action::Rekey(key) => {
                store.rekey(&[*key; 32].into())?;
                store.list(&Query::new())?;
                // The handle now knows two keys, and so would not notice a rekey back to the first.
                self.store = None;
            }
            Action::Compact => store.compact()?,
            Action::FinishRemovals => drop(store.erase(&[], &Erasure::new())?),
            Action::Rebuild => store.rebuild()?,
            Action::Reopen => {
                (self.store, self.copy) = (None, None);
                drop(store);
                whole.close()?;
            }
            Action::Browse => {
                for store in [&store, self.copy()?] {
                    store.list(&Query::new())?;
                    store.search(&Search::new("secret*"))?;
                }
            }
            Action::Verify => assert_eq!(store.audit().verify()?.problems, []),
            Action::VerifyCopy => assert_eq!(self.copy()?.audit().verify()?.problems, []),
            Action::VerifyStrictly => {
                for store in [&store, self.copy()?] {
                    assert_eq!(store.audit().strict(true).verify()?.problems, []);
                }
            }
            Action::Export => {
                let [store, copy] = [&store, self.copy()?]
                    .map(|it| it.export(&it.conversation_ids()?)?.collect::<Result<String>>());
                return Ok(Answer::Words([store?, copy?].map(|export| words_in(export.as_bytes()))));
            }
            Action::Backup => self.back_up(&store)?,
            Action::Sync => {
                let diverged = store.sync(self.copy()?)?.diverged;
                assert_eq!(diverged, []);
            }
            Action::Tables => _ = store.tables(self.places.tables())?,
            Action::Survey => return survey(&store, &self.places.store, key),
            Action::SurveyCopy => return survey(&self.copy()?.clone(), &self.places.copy, KEYS),
        }
        Ok(Answer::Done)
    }

    fn back_up(&self, store: &Store) -> Result<()> {
        if self.places.store.is_on_disk() {
            let dir = tempfile::tempdir_in(&self.places.dir).unwrap();
            store.backup(&dir)?;
            let key =
                self.store.as_ref().filter(|_| self.places.store.is_encrypted).map(|it| [it.1; 32].into());
            assert_eq!(Store::options().key(key).open(&dir)?.audit().verify()?.problems, []);
        }
        Ok(())
    }
}

fn run_id(number: Number) -> RunId {
    format!("00000000-0000-7000-8000-{number:012}").parse().unwrap()
}

fn message(role: Role, number: Number) -> ProviderMessage {
    let role = if role == Role::User { "user" } else { "assistant" };
    ProviderMessage::new(Provider::OpenAi, Json::of(&json!({"role": role, "content": text(number)})).unwrap())
}

fn write(chat: &Conversation, write: &Write) -> Result<()> {
    match *write {
        Write::Say(role, number) => {
            chat.with_event_id(number.to_string().parse().unwrap()).record(message(role, number)).map(drop)
        }
        Write::Label(ref key, number) => chat.label(key, &text(number)).map(drop),
        Write::SetState(ref key, number) => {
            chat.record(StateChange::new().set(key, Json::of(&text(number)).unwrap())).map(drop)
        }
        Write::Replace { message: id, role, by } => {
            chat.replace(&id.to_string(), message(role, by)).map(drop)
        }
        Write::Rewind(id) => chat.rewind(&id.to_string()).map(drop),
        Write::Hide(id) => chat.hide(&id.to_string()).map(drop),
        Write::Pop => chat.pop().map(drop),
        Write::StartRun(id) => chat.start_run_as(run_id(id), "agent", "1.0.0").map(drop),
        Write::InRun(id, write) => {
            let run = chat.resume_run(run_id(id))?;
            let reply = run.reply(id.to_string().parse().unwrap());
            match write {
                RunWrite::StartReply => run.message_as(reply.id().clone()).map(drop),
                RunWrite::Stream(number) => reply.text(&text(number)).and_then(|()| reply.flush()),
                RunWrite::FinishReply => reply.finish().map(drop),
                RunWrite::Complete => run.complete().map(drop),
            }
        }
        Write::Cancel => chat.cancel().map(drop),
        Write::Recover => chat.recover().map(drop),
    }
}

fn transcript(chat: &Conversation) -> Result<Vec<Shown>> {
    Ok(chat.transcript().all()?.into_iter().map(shown).collect())
}

fn shown(message: Message) -> Shown {
    let id = message.id.parse().unwrap();
    let reply = match message.kind {
        MessageKind::User { text, .. } => {
            return Shown { id, role: Role::User, text, progress: Progress::Whole };
        }
        MessageKind::Assistant(reply) => reply,
        other => panic!("no step made {other:?}"),
    };
    let text = |part: &Part| match part {
        Part::Text(passage) => passage.text.to_string(),
        other => panic!("no step made {other:?}"),
    };
    let progress = match reply.finish.as_deref() {
        _ if !message.finished => Progress::Streaming,
        Some("cancelled") => Progress::Cancelled,
        Some("error") => Progress::Failed,
        _ => Progress::Whole,
    };
    Shown { id, role: Role::Assistant, text: reply.content.iter().map(text).collect(), progress }
}

fn open_run(chat: &Conversation, id: RunId) -> Result<(Number, (Option<Number>, bool))> {
    let records = chat.family(&FamilyKey::Agent(id))?.collect::<Result<Vec<_>>>()?;
    let question = transcript(&chat.at(records[0].position))?.into_iter().rfind(|it| it.role == Role::User);
    let is_asked_to_stop = records.iter().any(|it| it.event.as_json().contains("cancellation.requested"));
    let number = id.to_string().rsplit('-').next().unwrap().parse().unwrap();
    Ok((number, (question.map(|it| it.id), is_asked_to_stop)))
}

/// It also verifies, and holds the list and the search against the conversations.
fn survey(store: &Store, place: &Place, key: u8) -> Result<Answer> {
    let report = store.audit().verify()?;
    assert_eq!(report.problems, []);
    let mut survey = Survey {
        key: place.is_encrypted.then_some(key),
        chats: BTreeMap::new(),
        erased: report.erased.iter().map(ToString::to_string).collect(),
        ends: BTreeMap::new(),
    };
    let mut findable = BTreeSet::new();
    for row in store.list(&Query::new())? {
        let chat = store.conversation(&row.conversation_id)?;
        let state = chat.state().all()?.into_iter().map(|it| (it.key, it.value.decode().unwrap()));
        let view = View {
            messages: transcript(&chat)?,
            labels: row.labels,
            state: state.collect(),
            open_runs: chat
                .open_runs()?
                .iter()
                .map(|run| open_run(&chat, run.run_id))
                .collect::<Result<_>>()?,
            words: words_in(chat.lines(0)?.collect::<Result<String>>()?.as_bytes()),
        };
        let anchor = chat.anchor()?;
        assert_eq!((row.messages, row.position), (view.messages.len() as u64, anchor.position));
        let has_a_word = view.messages.iter().filter(|message| message.text.contains("secret"));
        findable.extend(has_a_word.map(|message| (row.conversation_id.clone(), message.id.to_string())));
        survey.ends.insert(chat.whole_id().to_string(), (anchor.position.get(), anchor.head.to_string()));
        assert_eq!(survey.chats.insert(chat.whole_id().to_string(), view), None);
    }

    let hits = store.search(&Search::new("secret*").limit(10_000))?.into_iter().filter(|hit| !hit.in_title);
    assert_eq!(BTreeSet::from_iter(hits.map(|hit| (hit.conversation_id, hit.message_id))), findable);
    Ok(Answer::Survey(survey))
}
