//! What the sweeps share.

use std::ops::Range;
use std::sync::{LazyLock, mpsc};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::simulation::check::{Checker, Tally};
use crate::simulation::storage::System;
use crate::simulation::workload::{Client, Workload};

/// Runs a sweep under Unix's rules.
pub fn sweep(name: &str, default_seeds: Range<u64>, one: impl Fn(&mut Checker<'_>) + Sync) -> Tally {
    sweep_on(System::Unix, name, default_seeds, one)
}

/// Runs a sweep for each seed, on all cores.
pub fn sweep_on(
    system: System,
    name: &str,
    default_seeds: Range<u64>,
    one: impl Fn(&mut Checker<'_>) + Sync,
) -> Tally {
    let seeds = Mutex::new(seeds().unwrap_or(default_seeds));
    let total = Mutex::new(Tally::default());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for seed in std::iter::from_fn(|| seeds.lock().next()) {
                    let workload = Workload::new(seed);
                    let mut checker = Checker::new(&workload, system, seed);
                    one(&mut checker);
                    let mut total = total.lock();
                    total.states += checker.tally.states;
                    total.distinct += checker.tally.distinct;
                }
            });
        }
    });
    let total = total.into_inner();
    println!("{name}, on {system:?}: {} crash states, {} of them distinct", total.states, total.distinct);
    total
}

fn seeds() -> Option<Range<u64>> {
    let given = std::env::var("CHATLEDGER_SEEDS").ok()?;
    let (start, end) = given.split_once("..").expect("CHATLEDGER_SEEDS is like 0..100");
    Some(start.parse().unwrap()..end.parse().unwrap())
}

/// What one of a step's calls does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    /// It takes or releases a lock, or opens or closes one.
    Lock,
    /// It changes or syncs a file or a directory.
    Write,
}

/// In the sweep of `cargo test`, says yes to one in so many cases. In a sweep of given seeds, it says yes to all.
pub fn sample(one_in: u8, rng: &mut Rng) -> bool {
    static IS_LONG: LazyLock<bool> = LazyLock::new(|| seeds().is_some());
    rng.u8(..one_in) == 0 || *IS_LONG
}

/// Whether to sweep a step. The encrypted sweeps and those under Windows' rules repeat the others, so
/// `cargo test` takes a sample.
pub fn takes_step(checker: &mut Checker<'_>) -> bool {
    (checker.system == System::Unix && !checker.is_encrypted) || sample(5, &mut checker.rng)
}

/// Gives clients that are about to run one step after another, each on a disk of its own.
pub struct Stage<'a> {
    workload: &'a Workload,
    pub step: usize,
    /// It stays one step behind, so that each client can run that step itself, and so has warm caches.
    behind: Client,
}

impl Stage<'_> {
    pub fn client(&self) -> Client {
        let mut client = Client::new(self.behind.disk.fork());
        if let Some(previous) = self.step.checked_sub(1) {
            client.run(&self.workload.steps[previous]).unwrap();
        }
        client
    }

    /// The calls that such a client makes for the step, if nothing goes wrong.
    pub fn calls(&self, mut client: Client) -> Vec<Call> {
        let disk = client.disk.other_process();
        let (sender, receiver) = mpsc::channel();
        let note = move || sender.send((disk.clock(), disk.lock_changes())).unwrap();
        client.disk.process().interruption = Some(Box::new(note.clone()));
        client.run(&self.workload.steps[self.step]).unwrap();
        client.disk.process().interruption = None;
        note();

        let mut calls = Vec::new();
        for &[(clock, lock_changes), after] in Vec::from_iter(receiver.try_iter()).array_windows() {
            calls.push(match after {
                (later, _) if later != clock => Call::Write,
                (_, later) if later != lock_changes => Call::Lock,
                _ => Call::Read,
            });
        }
        calls
    }
}

pub fn for_each_step(checker: &mut Checker<'_>, sweep_step: impl Fn(&mut Checker<'_>, &Stage<'_>)) {
    let workload = checker.workload;
    let mut stage = Stage { workload, step: 0, behind: Client::new(checker.empty_disk()) };
    for step in 0..workload.steps.len() {
        stage.step = step;
        if takes_step(checker) {
            sweep_step(checker, &stage);
        }
        if let Some(previous) = step.checked_sub(1) {
            stage.behind.run(&workload.steps[previous]).unwrap();
        }
    }
}

/// Runs `work`, and stops the client's process before one of its calls to run `meanwhile`. Gives what that returned,
/// or `None` if there were not so many calls.
pub fn stop_at_call<T: Send + 'static>(
    client: &mut Client,
    call: usize,
    meanwhile: impl FnOnce() -> T + Send + 'static,
    work: impl FnOnce(&mut Client),
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    let mut meanwhile = Some(meanwhile);
    let mut calls = 0;
    client.disk.process().interruption = Some(Box::new(move || {
        if let Some(meanwhile) = meanwhile.take_if(|_| calls == call) {
            sender.send(meanwhile()).unwrap();
        }
        calls += 1;
    }));
    work(client);
    let interruption = client.disk.process().interruption.take();
    drop(interruption);
    receiver.try_recv().ok()
}
