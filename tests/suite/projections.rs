//! Views, however they are come by, equal a replay of the log.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;

use chatledger::*;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::build::*;

thread_local!(static APPLIED: Cell<u64> = const { Cell::new(0) });

/// Depends on every byte of every record, and on their order.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Digest<const VERSION: u32 = 1>(Head);

impl<const VERSION: u32> Projection for Digest<VERSION> {
    const NAME: &str = "digest";
    const VERSION: u32 = VERSION;

    fn apply(&mut self, record: &Record) {
        APPLIED.set(APPLIED.get() + 1);
        self.0 = self.0.after(&format!("{} {}", record.position, unsalted(record.event.as_json())));
    }
}

fn fold<P: Projection>(events: &[Event]) -> P {
    let mut state = P::default();
    for (position, event) in (1..).zip(events) {
        state.apply(&Record::new(position, event.clone()));
    }
    state
}

fn assert_views_are_folds(chat: &Conversation, events: &[Event], rng: &mut fastrand::Rng) {
    assert_eq!(chat.project::<Digest>().unwrap(), fold(events));
    assert_eq!(chat.summary().unwrap(), fold(events));
    assert_eq!(chat.timeline().unwrap(), fold(events));
    let whole = fold::<Transcript>(events).into_messages();
    assert_eq!(chat.transcript().all().unwrap(), whole);
    for _ in 0..4 {
        let before = rng.u64(1..events.len() as u64 + 30);
        let count = rng.usize(..12);
        let earlier = &whole[..whole.partition_point(|message| message.position.get() < before)];
        let page = chat.transcript().before(before).last(count).unwrap();
        assert_eq!(page, earlier[earlier.len().saturating_sub(count)..]);
    }
}

#[test]
fn incremental_checkpointed_and_rebuilt_views_are_equal_and_each_page_is_their_slice() {
    for seed in 0..7 {
        println!("seed {seed}");
        let dir = tempdir().unwrap();
        let mut rng = fastrand::Rng::with_seed(seed);
        let events = Vec::from_iter(
            crate::chatter::conversation("c", seed, 400).iter().map(|it| Event::from_json(it).unwrap()),
        );
        let mut store = tiny().open(&dir).unwrap();
        let mut stored = 0;
        while stored < events.len() {
            let end = events.len().min(stored + rng.usize(1..40));
            // Sending the last few again must change nothing.
            add(&store, &events[stored.saturating_sub(rng.usize(..3))..end]);
            stored = end;
            match rng.u8(..10) {
                0..3 => {
                    drop(store);
                    store = tiny().open(&dir).unwrap();
                }
                3 => store.compact().unwrap(),
                4 => store.rebuild().unwrap(),
                5 => drop(std::fs::remove_dir_all(dir.path().join("views"))),
                _ => {}
            }
            let chat = store.conversation("c").unwrap();
            let at = rng.usize(1..=stored);
            assert_views_are_folds(&chat, &events[..stored], &mut rng);
            assert_views_are_folds(&chat.at(at as u64), &events[..at], &mut rng);
        }
        let row = store.list(&Query::new()).unwrap().remove(0);
        let summary = fold::<Summary>(&events);
        assert_eq!(
            (row.messages, row.labels, row.status),
            (summary.message_count() as u64, summary.labels, summary.status)
        );
        assert_verifies(&store);
    }
}

/// A long conversation's row takes its count and its title from the index, and not from a summary.
#[test]
fn the_row_of_a_long_conversation_is_that_of_a_replay() {
    let dir = tempdir().unwrap();
    let store = Store::options().checkpoint_bytes(4096).open(&dir).unwrap();
    let lines = crate::chatter::conversation("c", 6, 3000);
    let events: Vec<_> = lines.iter().map(|line| Event::from_json(line).unwrap()).collect();
    let mut stored = 0;
    for end in [2100, 2101, 2500, 3000] {
        add(&store, &events[stored..end]);
        stored = end;
        let row = store.list(&Query::new()).unwrap().remove(0);
        let summary: Summary = fold(&events[..end]);
        assert_eq!(row.messages, summary.message_count() as u64);
        assert_eq!(row.title.as_deref(), Some(summary.title().unwrap()));
        assert_eq!(row.tokens, summary.tokens);
    }
    assert_verifies(&store);
}

/// Long enough for a second thread to read ahead.
#[test]
fn a_long_replay_crosses_a_fork_and_stops_at_damage_or_a_panic() {
    #[derive(Default)]
    struct Panics;
    impl Projection for Panics {
        const NAME: &str = "panics";
        const VERSION: u32 = 1;
        fn apply(&mut self, record: &Record) {
            assert!(record.position.get() < 10);
        }
    }

    let dir = tempdir().unwrap();
    let events = turn("parent", 6000);
    // Closing it is to seal nothing.
    let store = Store::options().segment_bytes(1 << 30).open(&dir).unwrap();
    add(&store, &events);
    let child = store.conversation("parent").unwrap().at(4000).fork("child").unwrap();
    add(&store, &Vec::from_iter((0..2000).map(|number| say("child", &format!("Question {number}")))));
    let inherited = Vec::from_iter(child.records(0).unwrap().map(|record| record.unwrap().event));
    assert_eq!((inherited.len(), &inherited[..4000]), (6001, &events[..4000]));
    assert_eq!(child.replay::<Digest>().unwrap(), fold(&inherited));
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| child.replay::<Panics>())).is_err());
    drop((child, store));

    let path = dir.path().join("log/00000001.active");
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(9).position(|it| it == b"word5000 ").unwrap();
    bytes[at] = b'W';
    std::fs::write(&path, bytes).unwrap();
    let store = Store::open(&dir).unwrap();
    assert!(matches!(store.conversation("parent").unwrap().replay::<Digest>(), Err(Error::Damaged(_))));
    assert_eq!(store.conversation("child").unwrap().replay::<Digest>().unwrap(), fold(&inherited));
}

fn applied(read: impl FnOnce()) -> u64 {
    APPLIED.set(0);
    read();
    APPLIED.get()
}

#[test]
fn a_checkpoint_spares_the_replay_until_its_version_changes() {
    let dir = tempdir().unwrap();
    let events = turn("c", 2000);
    let chat = || Store::open(&dir).unwrap().conversation("c").unwrap();
    add(&Store::open(&dir).unwrap(), &events);
    assert_eq!(applied(|| drop(chat().project::<Digest>())), 2005);
    chat().user("More").unwrap();
    assert_eq!(applied(|| drop(chat().project::<Digest>())), 1);
    assert_eq!(applied(|| drop(chat().fork("d").unwrap().project::<Digest>())), 2);
    assert_eq!(applied(|| drop(chat().at(7).project::<Digest>())), 7);
    assert_eq!(applied(|| drop(chat().project::<Digest<2>>())), 2006);
}

#[test]
fn views_that_are_ahead_of_a_restored_log_are_reported_and_dropped() {
    let dir = tempdir().unwrap();
    let backup = tempdir().unwrap();
    let (sender, warnings) = std::sync::mpsc::channel();
    let store = tiny().open(&dir).unwrap();
    let early = turn("c", 5);
    add(&store, &early);
    store.backup(&backup).unwrap();
    add(&store, &turn("c", 50));
    store.list(&Query::new()).unwrap();
    drop(store);
    std::fs::remove_dir_all(dir.path().join("log")).unwrap();
    std::fs::rename(backup.path().join("log"), dir.path().join("log")).unwrap();

    let store = tiny().on_warning(move |warning| drop(sender.send(warning.to_owned()))).open(&dir).unwrap();
    assert_ne!(store.verify_views().unwrap(), []);
    assert_eq!(store.list(&Query::new()).unwrap()[0].position.get(), 10);
    assert_eq!(store.conversation("c").unwrap().summary().unwrap(), fold(&early));
    assert!(warnings.try_iter().any(|warning| warning.contains("cut back or replaced")));
}
