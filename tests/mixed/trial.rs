//! One seed's rounds, and what must hold after each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use crate::model::{Lane, Model, outcomes};
use crate::places::{Database, Place, Places, words_in_files};
use crate::process::Process;
use crate::script::Script;
use crate::step::*;

const WORKERS: usize = 3;
const ROUNDS: usize = 24;
/// The copy and the tables fall behind for this many rounds at most.
const ROUNDS_PER_CATCH_UP: usize = 8;

#[derive(Debug, Default)]
pub struct Tally {
    steps: usize,
    refusals: usize,
    kills: usize,
    /// Those that came before the step's answer.
    kills_in_a_step: usize,
}

struct Trial {
    seed: u64,
    script: Script,
    workers: Vec<Process>,
    places: Places,
    database: Option<Database>,
    /// All that explain what was seen so far. They differ in what does not show yet, such as a killed `cancel`.
    models: Vec<Model>,
    rounds: Vec<Vec<Lane>>,
    /// How long each kind of step took the last time, so that a kill can fall anywhere in it.
    durations: HashMap<Discriminant<Action>, Duration>,
    tally: Tally,
}

pub fn run(seed: u64, server: Option<&str>) -> Tally {
    let dir = tempfile::tempdir().unwrap();
    let places = Places::new(dir.path().into(), seed, server);
    let mut trial = Trial {
        seed,
        script: Script::new(seed),
        workers: (0..WORKERS).map(|number| Process::start(number, &places)).collect(),
        database: server.map(Database::connect),
        models: vec![Model::with_key(places.store.is_encrypted.then_some(0))],
        places,
        rounds: Vec::new(),
        durations: HashMap::new(),
        tally: Tally::default(),
    };
    trial.ask(0, Action::Verify);
    for round in 1..=ROUNDS {
        trial.round();
        if round % ROUNDS_PER_CATCH_UP == 0 {
            trial.catch_up();
        }
    }
    std::mem::take(&mut trial.tally)
}

impl Trial {
    fn round(&mut self) {
        let before = self.models[0].clone();
        let steps = self.script.round(&before, WORKERS);
        let victim = self.choose_victim(&steps);
        let unanswered = |lane: &Vec<Step>| lane.iter().map(|step| (step.clone(), Answer::Unknown)).collect();
        self.rounds.push(steps.iter().map(unanswered).collect());
        self.take(&steps, victim);
        let lanes = self.rounds.last().unwrap().clone();
        let answers = || lanes.iter().flatten().map(|(_, answer)| answer);
        self.tally.steps += answers().count();
        self.tally.refusals += answers().filter(|answer| matches!(answer, Answer::Refused(_))).count();

        // The files are read before anything else can tidy them.
        let mut found = Vec::new();
        for (worker, lane) in lanes.iter().enumerate() {
            let purges =
                lane.iter().filter(|(step, answer)| is_a_purge(&step.action) && *answer == Answer::Done);
            found.extend(purges.map(|(step, _)| (step, self.words_in(&self.places.store, worker))));
        }

        let witness = self.script.rng.usize(..WORKERS);
        if answers().any(|answer| *answer == Answer::Unknown) {
            self.ask(witness, Action::Verify);
            self.ask(witness, Action::VerifyCopy);
            self.ask(witness, Action::FinishRemovals);
        }
        let survey = self.survey(witness, Action::Survey);
        self.keep_models_that_explain(&lanes, &survey);

        let kept = self.models[0].words();
        let last_known = before.words().last().copied().unwrap_or_default();
        for (step, found) in found {
            // What another worker removed in this round may have come after the purge.
            let mut purged = before.clone();
            purged.take(step);
            let allowed = &kept | &purged.words();
            assert_no_word(&found, |word| word <= last_known && !allowed.contains(&word));
        }
    }

    /// The worker to kill, and in which of its steps. Those that take long have the most to leave half done.
    fn choose_victim(&mut self, steps: &[Vec<Step>]) -> Option<(usize, usize)> {
        let rng = &mut self.script.rng;
        let worker = rng.usize(..WORKERS);
        let is_long = |step: &Step| {
            is_a_purge(&step.action)
                || matches!(step.action, Action::Sync | Action::Tables | Action::Rekey(_))
        };
        let index = steps[worker].iter().position(is_long).unwrap_or(rng.usize(..4 * steps[worker].len()));
        (index < steps[worker].len() && rng.u8(..4) > 0).then_some((worker, index))
    }

    /// Has all workers take their steps at once, and fills in the answers of the last round.
    fn take(&mut self, steps: &[Vec<Step>], victim: Option<(usize, usize)>) {
        let started = Instant::now();
        self.workers.iter_mut().zip(steps).for_each(|(worker, steps)| worker.send(steps));
        let first = victim.map_or(0, |(worker, _)| worker);
        for worker in (first..WORKERS).chain(0..first) {
            let mut last = started;
            for (index, step) in steps[worker].iter().enumerate() {
                if victim == Some((worker, index)) {
                    let usual = self.durations.get(&discriminant(&step.action)).copied().unwrap_or_default();
                    std::thread::sleep(usual.mul_f64(self.script.rng.f64()));
                    self.kill(worker, index);
                    break;
                }
                let (answer, at) = self.workers[worker].answer();
                self.durations.insert(discriminant(&step.action), at - std::mem::replace(&mut last, at));
                self.rounds.last_mut().unwrap()[worker][index].1 = answer;
            }
        }
    }

    fn kill(&mut self, worker: usize, answered: usize) {
        let killed = std::mem::replace(&mut self.workers[worker], Process::start(worker, &self.places));
        let id = killed.id();
        let late = killed.kill();
        self.database.iter().for_each(|database| database.wait_until_rid_of(id));

        let lane = &mut self.rounds.last_mut().unwrap()[worker];
        self.tally.kills += 1;
        self.tally.kills_in_a_step += usize::from(answered + late.len() < lane.len());
        lane.truncate(answered + late.len() + 1);
        lane[answered..].iter_mut().zip(late).for_each(|((_, answer), late)| *answer = late);
    }

    fn keep_models_that_explain(&mut self, lanes: &[Lane], survey: &Survey) {
        let mut models = outcomes(&self.models, lanes);
        assert!(!models.is_empty(), "no order of the steps gives their answers");
        let differences = |model: &Model| {
            let views = model.views(None);
            let ids = BTreeSet::from_iter(views.keys().chain(survey.chats.keys()));
            let differing = ids.into_iter().filter(|id| views.get(*id) != survey.chats.get(*id));
            let describe = |id| format!("{id}\n  is {:?}\n not {:?}", survey.chats.get(id), views.get(id));
            let key = (model.key != survey.key).then(|| format!("the key is {:?}", survey.key));
            let erased = (model.erased != survey.erased)
                .then(|| format!("erased are {:?}\n not {:?}", survey.erased, model.erased));
            Vec::from_iter(differing.map(describe).chain(key).chain(erased))
        };
        let nearest = models.iter().map(differences).min_by_key(Vec::len).unwrap();
        assert!(nearest.is_empty(), "no order of the steps gives the store:\n{}", nearest.join("\n"));
        models.retain(|model| differences(model).is_empty());
        models.iter_mut().for_each(|model| model.remember(survey));
        self.models = Vec::from_iter(HashSet::<_>::from_iter(models));
    }

    /// Brings the copy and the tables up to date, and holds everything against the model.
    fn catch_up(&mut self) {
        let model = self.models[0].clone();
        let worker = self.script.rng.usize(..WORKERS);
        let kept = model.words();
        let is_removed = |word| !kept.contains(&word);

        self.ask(worker, Action::Sync);
        assert_no_word(&self.words_in(&self.places.copy, worker), is_removed);
        let [store, copy] = [Action::Survey, Action::SurveyCopy].map(|action| self.survey(worker, action));
        assert_eq!((&copy.chats, &copy.ends), (&model.views(None), &store.ends), "in the copy");

        self.ask(worker, Action::Tables);
        assert_no_word(&words_in_files(self.places.dir.join("tables")), is_removed);
        self.check_tables(&model);

        for scope in SCOPES {
            let survey = self.survey(worker, Step { scope: Some(scope.into()), action: Action::Survey });
            assert_eq!(survey.chats, model.views(Some(scope)), "in {scope}");
        }
        for action in [Action::FinishRemovals, Action::VerifyStrictly] {
            self.ask(worker, action);
        }
        assert_no_word(&self.words_in(&self.places.store, worker), is_removed);
        assert_eq!(self.ask(worker, Action::Export), Answer::Words([kept.clone(), kept]));
    }

    fn check_tables(&self, model: &Model) {
        let mut expected = BTreeSet::new();
        for (id, view) in model.views(None) {
            expected.insert(format!("conversation {id}"));
            expected.extend(view.labels.iter().map(|(key, value)| format!("label {id} {key} {value}")));
            expected.extend(view.state.iter().map(|(key, value)| format!("state {id} {key} \"{value}\"")));
            let message =
                |(index, it): (usize, &Shown)| format!("message {id} {} {} {}", index + 1, it.id, it.text);
            expected.extend(view.messages.iter().enumerate().map(message));
        }
        let query = "select 'conversation ' || id from conversations
            union all select concat_ws(' ', 'label', conversation_id, key, value) from labels
            union all select concat_ws(' ', 'state', conversation_id, key, value) from state
            union all select concat_ws(' ', 'message', conversation_id,
                row_number() over (partition by conversation_id order by position), id) || ' ' || ifnull(text, '')
                from messages
            order by 1";
        let file = rusqlite::Connection::open(self.places.tables()).unwrap();
        let mut statement = file.prepare(query).unwrap();
        let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
        assert_eq!(Vec::from_iter(rows), Vec::from_iter(expected), "in the tables");
    }

    /// An encrypted store must show no word at all.
    fn words_in(&self, place: &Place, worker: usize) -> Vec<(String, BTreeSet<Number>)> {
        let found = place.words(worker, self.database.as_ref());
        assert_no_word(&found, |_| place.is_encrypted);
        found
    }

    /// Has one worker take a step while the others rest.
    fn ask(&mut self, worker: usize, step: impl Into<Step>) -> Answer {
        let steps = [step.into()];
        // The first try may show the worker that its key is no longer the store's.
        for _ in 0..2 {
            self.workers[worker].send(&steps);
            match self.workers[worker].answer().0 {
                Answer::Unknown => {}
                Answer::Refused(code) => panic!("{steps:?} is refused with {code}"),
                answer => return answer,
            }
        }
        panic!("{steps:?} fails with the store's key")
    }

    fn survey(&mut self, worker: usize, step: impl Into<Step>) -> Survey {
        let Answer::Survey(survey) = self.ask(worker, step) else { unreachable!() };
        survey
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (round, lanes) in self.rounds.iter().enumerate().rev().take(ROUNDS_PER_CATCH_UP).rev() {
                for (worker, lane) in lanes.iter().enumerate() {
                    for (Step { scope, action }, answer) in lane {
                        eprintln!(
                            "seed {} round {round} worker {worker}: {scope:?} {action:?}: {answer:?}",
                            self.seed
                        );
                    }
                }
            }
        }
    }
}

/// Whether all that was removed before it must be out of the files when it returns.
fn is_a_purge(action: &Action) -> bool {
    matches!(action, Action::Erase { .. } | Action::EraseAll | Action::Redact(_) | Action::Compact)
}

#[track_caller]
fn assert_no_word(found: &[(String, BTreeSet<Number>)], is_banned: impl Fn(Number) -> bool) {
    for (place, words) in found {
        let banned = Vec::from_iter(words.iter().filter(|word| is_banned(**word)));
        assert!(banned.is_empty(), "the words {banned:?} are in {place}");
    }
}
