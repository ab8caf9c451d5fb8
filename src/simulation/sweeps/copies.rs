//! The copy's power fails at each call of a `sync` that carries every kind of removal.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::simulation::check::{Case, find};
use crate::simulation::disk::SimulatedDisk;
use crate::simulation::storage::PowerLoss;
use crate::simulation::workload::ROOT;
use crate::{ConversationId, Erasure, Options, Redact, Store};

fn open(disk: &SimulatedDisk) -> Store {
    Options { simulated: Some(disk.fs()), ..Store::options().checkpoint_bytes(1) }.open(ROOT).unwrap()
}

fn lines(store: &Store) -> Vec<Vec<String>> {
    let lines = |id| store.conversation(id).unwrap().lines(0).unwrap().map(Result::unwrap).collect();
    store.conversation_ids().unwrap().into_iter().map(lines).collect()
}

#[test]
fn a_sync_that_is_cut_short_leaves_a_sound_copy_and_is_finished_by_the_next() {
    let (source, disk) = (open(&SimulatedDisk::new(0)), SimulatedDisk::new(1));
    let chat = |id: &str| source.conversation(id).unwrap();
    let ids = |id: &str| [id.parse::<ConversationId>().unwrap()];
    for (id, text) in [
        ("redacted", "Key sk-1234"),
        ("erased", "Erase this"),
        ("parent", "Inherited"),
        ("reused", "Delete this"),
        ("gone", "Key sk-1234"),
    ] {
        chat(id).user(text).unwrap();
    }
    chat("redacted").fork("sharer").unwrap();
    chat("erased").fork("erased-too").unwrap();
    let copy = open(&disk);
    assert_eq!(source.sync(&copy).unwrap().events, 7);
    // This leaves the secret in a checkpoint.
    copy.conversation("redacted").unwrap().summary().unwrap();

    chat("parent").user("Inherited too").and_then(|_| chat("parent").fork("heir")).unwrap();
    chat("fresh").user("Key sk-1234").unwrap();
    chat("new").user("Key sk-1234").and_then(|_| chat("erased").user("More")).unwrap();
    chat("parent")
        .delete()
        .and_then(|_| chat("reused").delete())
        .and_then(|_| chat("reused").user("Anew"))
        .unwrap();
    source.erase(&ids("erased"), &Erasure::new().with_forks(true)).unwrap();
    source.redact(&Redact::secrets(["sk-1234"])).unwrap();
    // Their records go with them, so the copy has their masked lines with none until it has their tombstones.
    for id in ["gone", "new"] {
        chat(id).fork(format!("heir-of-{id}")).and_then(|_| chat(id).delete()).unwrap();
    }

    let crashed = Arc::new(Mutex::new(Vec::new()));
    let (recorded, watched, mut rng) = (crashed.clone(), disk.other_process(), Rng::with_seed(1));
    let mut last_clock = None;
    disk.process().interruption = Some(Box::new(move || {
        if last_clock.replace(watched.clock()) != last_clock {
            recorded.lock().extend([(); 2].map(|()| watched.after(PowerLoss::draw(&mut rng))));
        }
    }));
    assert_eq!(source.sync(&copy).unwrap().diverged, []);
    disk.process().interruption = None;

    let mut distinct = HashSet::new();
    let mut awaiting_records = 0;
    for (number, storage) in std::mem::take(&mut *crashed.lock()).into_iter().enumerate() {
        if !distinct.insert(storage.fingerprint()) {
            continue;
        }
        let _case = Case(format!("crash state {number}"));
        let disk = SimulatedDisk::holding(storage, 1);
        let copy = open(&disk);
        let report = copy.audit().verify().unwrap();
        assert_eq!(report.problems, []);
        if report.notes.iter().any(|note| note.contains("`gone` has a masked line")) {
            awaiting_records += 1;
            let anchor = copy.conversation("gone").unwrap().anchor().unwrap();
            assert!(!copy.audit().allow_removals(true).verify_against(&[anchor]).unwrap().ok);
            assert!(!copy.audit().strict(true).verify().unwrap().ok);
        }
        assert_eq!(source.sync(&copy).unwrap().diverged, []);
        assert_eq!(lines(&copy), lines(&source));
        assert_eq!(copy.audit().strict(true).verify().unwrap().problems, []);
        assert_eq!(find(&disk, &["sk-1234", "Erase this", "Delete this"]), None);
    }
    assert!(distinct.len() > 30, "only {} crash states", distinct.len());
    assert!(awaiting_records > 0);
}
