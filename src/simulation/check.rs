//! Holding what a crash has left against the workload's model.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use fastrand::Rng;
use memchr::memmem::Finder;

use super::disk::{Fault, SimulatedDisk};
use super::storage::{PowerLoss, Storage, System};
use super::workload::{BYSTANDER, Client, Contents, ROOT, Step, Workload, options};
use crate::Outcome;
use crate::encryption::open_encrypted;
use crate::fs::Open;
use crate::log::Log;
use crate::log::disk::{Disk, SalvageScan, Settings};

/// Names the case when an assertion fails.
pub struct Case(pub String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case: {}", self.0);
        }
    }
}

/// Says where one of these texts is, if any file holds it, as it is or in a block of any codec, listed or not.
pub fn find(disk: &SimulatedDisk, texts: &[&str]) -> Option<String> {
    if texts.is_empty() {
        return None;
    }
    let finders = Vec::from_iter(texts.iter().map(Finder::new));
    let text_in =
        |bytes: &[u8]| finders.iter().position(|it| it.find(bytes).is_some()).map(|number| texts[number]);
    let settings = options(disk).disk_settings();
    let open = || Disk::open(ROOT.as_ref(), Settings { read_only: true, ..settings.clone() }).unwrap();
    let cipher = disk.is_encrypted().then(|| open().cipher());
    for (path, mut bytes) in disk.files() {
        if let Some(cipher) = &cipher {
            assert_eq!(text_in(&bytes), None, "{} is readable", path.display());
            bytes = open_encrypted(disk, &path, Open::Read, cipher.clone()).unwrap().read_all().unwrap();
        }
        if let Some(text) = text_in(&bytes) {
            return Some(format!("{text} is in {}", path.display()));
        }
    }
    for (conversation, blocks) in SalvageScan::run(ROOT.as_ref(), settings).unwrap().blocks {
        for lines in blocks.iter().flat_map(|block| block.lines(&conversation)) {
            if let Some(text) = lines.iter().find_map(|line| text_in(line.as_bytes())) {
                return Some(format!("{text} is in a block of `{conversation}`"));
            }
        }
    }
    None
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Moments, times the power losses that were tried at each.
    pub states: usize,
    /// Those that left a disk, or asked for an outcome, that no other had.
    pub distinct: usize,
}

/// Checks the crash states of one workload, each distinct one once.
pub struct Checker<'a> {
    pub workload: &'a Workload,
    pub system: System,
    pub is_encrypted: bool,
    pub seed: u64,
    pub rng: Rng,
    pub tally: Tally,
    checked: HashSet<(u128, RangeInclusive<usize>)>,
}

impl<'a> Checker<'a> {
    pub fn new(workload: &'a Workload, system: System, seed: u64) -> Self {
        Self {
            workload,
            system,
            is_encrypted: false,
            seed,
            rng: Rng::with_seed(seed),
            tally: Tally::default(),
            checked: HashSet::new(),
        }
    }

    pub fn empty_disk(&self) -> SimulatedDisk {
        let mut storage = Storage::new(self.system);
        storage.is_encrypted = self.is_encrypted;
        SimulatedDisk::holding(storage, self.seed)
    }

    /// Cuts the power now. The store must then be as after one of the `done` numbers of steps.
    pub fn lose_power(&mut self, disk: &SimulatedDisk, done: RangeInclusive<usize>) {
        let after = disk.after(PowerLoss::draw(&mut self.rng));
        self.check(after, done);
    }

    /// Checks what a power loss has left. Says whether that was new.
    pub fn check(&mut self, after: Storage, done: RangeInclusive<usize>) -> bool {
        self.tally.states += 1;
        if !self.checked.insert((after.fingerprint(), done.clone())) {
            return false;
        }
        self.tally.distinct += 1;

        let mut client = Client::new(SimulatedDisk::holding(after, self.seed));
        let held = client.contents().expect("the store opens, and all is readable");
        let reached = self.workload.match_model(&held, done.clone());
        assert_eq!(find(&client.disk, &self.workload.models[reached].gone), None);
        assert_eq!(client.store().unwrap().audit().verify().unwrap().problems, []);

        let last = done.end().saturating_sub(1);
        let earlier = self.rng.usize(..=last);
        if earlier < reached {
            self.retry(&mut client, earlier, reached);
        }
        self.retry(&mut client, last, reached);
        let has_written = last >= reached && !self.workload.steps[last].events().is_empty();
        if !has_written {
            let bystander = client.store().unwrap().conversation(BYSTANDER).unwrap();
            bystander.user("Still there?").expect("it takes writes");
        }
        // Closing it properly would only take time.
        client.disk.process().fault = Some((Fault::Kill, 0));
        true
    }

    /// Sends a step's events again, to a store that is as after `done` steps. Those that it holds must be duplicates.
    fn retry(&self, client: &mut Client, number: usize, done: usize) {
        let step = &self.workload.steps[number];
        let later_steps = self.workload.steps.get(number..done).unwrap_or_default();
        for event in step.events() {
            let id = event.conversation_id();
            let is_erased = self.workload.models[done].contents.get(id).is_some_and(Option::is_none);
            let is_deleted =
                later_steps.iter().any(|step| matches!(step, Step::Delete(ids) if ids.contains(id)));
            if is_erased || is_deleted {
                return;
            }
        }
        if step.events().is_empty() {
            return;
        }
        let receipts = client.run(step).expect("a retry is accepted");
        assert_eq!(receipts.len(), step.events().len());
        for (event, receipt) in step.events().iter().zip(receipts) {
            assert_eq!(receipt.outcome, if number < done { Outcome::Duplicate } else { Outcome::Appended });
            let conversation = client.store().unwrap().conversation(event.conversation_id()).unwrap();
            let stored = conversation.event_at(receipt.position).unwrap().unwrap().event;
            assert!(stored == *event || stored.is_redacted() && stored.id() == event.id());
        }
    }
}

impl Workload {
    /// The least number of steps, among those that are allowed, after which a store holds this.
    pub fn match_model(&self, held: &Contents, mut allowed: RangeInclusive<usize>) -> usize {
        allowed
            .find(|done| self.models[*done].contents == *held)
            .expect("an event is lost, or a batch is not whole")
    }

    /// As [`match_model`](Self::match_model), for what was read while a step was under way or after it had failed.
    /// A redaction that is half done counts as not done.
    pub fn match_during(&self, seen: &Contents, step: usize) -> usize {
        let after = &self.models[step + 1].contents;
        if !matches!(self.steps[step], Step::Redact) || seen == after {
            return self.match_model(seen, step..=step + 1);
        }
        self.check_each_conversation(seen, step);
        step
    }

    /// Each conversation must be as before a step or as after it. For a redaction, that goes for each line.
    pub fn check_each_conversation(&self, seen: &Contents, step: usize) {
        let before = &self.models[step].contents;
        let after = &self.models[step + 1].contents;
        for id in before.keys().chain(seen.keys()) {
            let is_right = match (&self.steps[step], [seen, before, after].map(|contents| contents.get(id))) {
                (Step::Redact, [Some(Some(seen)), Some(Some(before)), Some(Some(after))]) => {
                    let choices = before.iter().zip(after);
                    seen.len() == before.len()
                        && seen.iter().zip(choices).all(|(it, (a, b))| it == a || it == b)
                }
                (_, [seen, before, after]) => seen == before || seen == after,
            };
            assert!(is_right, "`{id}` was misread");
        }
    }
}
