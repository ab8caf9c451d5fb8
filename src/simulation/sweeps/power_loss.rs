//! The power fails, in several ways at each call, and again during recovery.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::runner::{sweep, takes_step};
use crate::fs::Fs;
use crate::simulation::check::{Case, Checker, find};
use crate::simulation::disk::SimulatedDisk;
use crate::simulation::storage::{PowerLoss, Storage, System};
use crate::simulation::workload::{
    AMENDED_TEXT, Client, DELETED_TEXT, ERASED_TEXT, INHERITED_TEXT, REDACTED_TEXT, ROOT, Step, Workload,
};

const LOSSES_PER_CALL: usize = 4;
const RECOVERIES_PER_STEP: usize = 2;

/// Calls in a row between which the disk did not change, and what each power loss leaves at any of them.
pub struct Moment {
    clock: u64,
    calls: usize,
    pub disks: Vec<Storage>,
}

/// Runs some work, and gives the moments before its calls.
pub fn moments<T>(
    client: &mut Client,
    losses: [PowerLoss; LOSSES_PER_CALL],
    work: impl FnOnce(&mut Client) -> crate::Result<T>,
) -> Vec<Moment> {
    let moments = Arc::new(Mutex::new(Vec::<Moment>::new()));
    let recorded = moments.clone();
    let disk = client.disk.other_process();
    client.disk.process().interruption = Some(Box::new(move || {
        let mut moments = recorded.lock();
        match moments.last_mut() {
            Some(last) if last.clock == disk.clock() => last.calls += 1,
            _ => moments.push(Moment {
                clock: disk.clock(),
                calls: 1,
                disks: losses.map(|it| disk.after(it)).into(),
            }),
        }
    }));
    work(client).expect("the step succeeds");
    client.disk.process().interruption = None;
    std::mem::take(&mut moments.lock())
}

/// Runs a step and checks a power loss at each of its calls. Gives the distinct disks that those left.
fn check_step(checker: &mut Checker<'_>, client: &mut Client, step: usize) -> Vec<Storage> {
    let losses = std::array::from_fn(|_| PowerLoss::draw(&mut checker.rng));
    let mut distinct = Vec::new();
    let mut call = 0;
    for Moment { calls, disks, .. } in
        moments(client, losses, |client| client.run(&checker.workload.steps[step]))
    {
        let _case = Case(format!("power loss at call {call}"));
        checker.tally.states += (calls - 1) * disks.len();
        for disk in disks {
            if checker.check(disk.clone(), step..=step + 1) {
                distinct.push(disk);
            }
        }
        call += calls;
    }
    let _case = Case("power loss after the last call".into());
    for loss in losses {
        checker.check(client.disk.after(loss), step + 1..=step + 1);
    }
    distinct
}

pub fn sweep_power_loss(checker: &mut Checker<'_>, disk: SimulatedDisk) {
    let mut client = Client::new(disk);
    for step in 0..checker.workload.steps.len() {
        let _case = Case(format!("seed {}, step {step}", checker.seed));
        if !takes_step(checker) {
            client.run(&checker.workload.steps[step]).expect("the step succeeds");
            continue;
        }
        let crashed = check_step(checker, &mut client, step);
        for disk in checker.rng.choose_multiple(crashed, RECOVERIES_PER_STEP) {
            let _case = Case("while the step was tried again after a power loss".into());
            check_step(checker, &mut Client::new(SimulatedDisk::holding(disk, checker.seed)), step);
        }
    }
}

#[test]
fn power_loss_at_every_call_loses_nothing_acknowledged() {
    let tally = sweep("power loss", 0..1, |checker| sweep_power_loss(checker, checker.empty_disk()));
    assert!(tally.distinct >= 1000);
}

#[test]
fn the_sweep_fails_without_any_one_kind_of_sync() {
    for path in [".active", ".sealed", "manifest.new", "/log", ROOT] {
        let disk = SimulatedDisk::new(0);
        disk.process().skips_sync_of = Some(path);
        let sweep = AssertUnwindSafe(|| {
            sweep_power_loss(&mut Checker::new(&Workload::new(0), System::Unix, 0), disk)
        });
        assert!(catch_unwind(sweep).is_err(), "nothing needs the sync of {path}");
    }
}

#[test]
fn the_workload_seals_merges_and_leaves_text_for_the_erasure_to_find() {
    let workload = Workload::new(0);
    let mut client = Client::new(SimulatedDisk::new(0));
    let mut sealed_counts = Vec::new();
    for step in workload.steps.iter().take_while(|step| !matches!(step, Step::Erase(_))) {
        client.run(step).unwrap();
        let is_sealed = |(path, _): &&(PathBuf, _)| path.extension() == Some("sealed".as_ref());
        sealed_counts.push(client.disk.files().iter().filter(is_sealed).count());
    }
    assert!(sealed_counts.windows(2).any(|pair| pair[1] < pair[0]), "nothing was merged: {sealed_counts:?}");
    let has_label = |(path, bytes): &(PathBuf, Vec<u8>)| {
        path.starts_with("/store/views") && memchr::memmem::find(bytes, ERASED_TEXT.as_bytes()).is_some()
    };
    assert!(client.disk.files().iter().any(has_label));
    client.run(&Step::Compact).unwrap();
    client.disk.remove("/store/views".as_ref()).unwrap();
    assert!(find(&client.disk, &[ERASED_TEXT]).is_some(), "compressed text is not found");
}

#[test]
fn the_workload_leaves_text_for_each_removal_and_frees_by_amending_as_well_as_by_rewriting() {
    let mut client = Client::new(SimulatedDisk::new(0));
    let sealed = |client: &Client| {
        let files = client.disk.files().into_iter();
        BTreeMap::from_iter(files.filter(|(path, _)| path.extension() == Some("sealed".as_ref())))
    };
    let mut waiting = vec![AMENDED_TEXT, INHERITED_TEXT, DELETED_TEXT];
    let mut amending_steps = Vec::new();
    for step in &Workload::new(0).steps {
        assert!(!matches!(step, Step::Redact) || find(&client.disk, &[REDACTED_TEXT]).is_some());
        let before = sealed(&client);
        client.run(step).unwrap();
        if let Step::Delete(_) = step {
            assert!(find(&client.disk, &[waiting.pop().unwrap()]).is_some(), "the text did not wait");
        }
        if sealed(&client).iter().any(|(path, bytes)| before.get(path).is_some_and(|old| old != bytes)) {
            amending_steps.push(step.clone());
        }
    }
    assert!(matches!(amending_steps[..], [.., Step::Redact, Step::Erase(_)]), "{amending_steps:?}");
}
