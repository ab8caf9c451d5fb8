//! The feed: whoever obeys it holds what the store holds.

use std::thread;
use std::time::Duration;

use chatledger::{Change, CursorFault, Erasure, Error, Redact, Store};

use super::world::*;
use crate::build::*;
use crate::site::Site;

on_both_logs!(
    a_consumer_holds_all_at_whichever_cursor_it_resumes,
    a_first_pass_resumes_in_the_middle_while_writers_go_on,
    only_what_has_changed_comes,
    a_follower_hears_another_process
);

fn a_consumer_holds_all_at_whichever_cursor_it_resumes(site: &Site) {
    let mut world = World::new(site.open("writer"), 1);
    let reader = site.open("reader");
    let mut saved = vec![Consumer::default()];
    for _ in 0..40 {
        world.step();
        let expected = own_lines(&world.store);
        for number in [saved.len() - 1, world.rng.usize(..saved.len())] {
            // This one dies with some records stored, and its cursor not.
            let mut killed = saved[number].clone();
            let changes = reader.changes(killed.cursor.as_deref()).unwrap().map(Result::unwrap);
            changes.take(world.rng.usize(..9)).for_each(|change| killed.obey(change));

            let mut consumer = std::mem::replace(&mut saved[number], killed);
            consumer.catch_up(&reader).unwrap();
            assert_eq!(consumer.held, expected);
            saved.push(consumer);
        }
    }
}

fn a_first_pass_resumes_in_the_middle_while_writers_go_on(site: &Site) {
    let store = site.open_with(Store::options(), "a").unwrap();
    // The end of the first batch does not fit into a cursor.
    let long = "é".repeat(150);
    crowd(&store, "a");
    crowd(&store, &long);
    let mut consumer = Consumer::default();
    let mut stops = Vec::new();
    for change in store.changes(None).unwrap().map(Result::unwrap) {
        let is_cursor = matches!(change, Change::Cursor { .. });
        consumer.obey(change);
        if is_cursor && stops.len() < 2 {
            stops.push(consumer.clone());
            let names = ["a0001", "a1099", "0-new", &format!("{long}1099")];
            add(&store, &names.map(|name| say(name, "More")));
            store.delete(&[id(&format!("a000{}", stops.len() + 1))]).unwrap();
            store.compact().unwrap();
        }
    }
    let expected = own_lines(&store);
    assert_eq!(consumer.held, expected);
    assert_eq!(Vec::from_iter(stops.iter().map(|stop| stop.held.len())), [1024, 2048]);
    for mut stop in stops {
        assert!(stop.catch_up(&store).unwrap().len() < 1250);
        assert_eq!(stop.held, expected);
    }
}

fn only_what_has_changed_comes(site: &Site) {
    fn told(changes: Vec<Change>) -> Vec<String> {
        let told = changes.into_iter().filter_map(|change| match change {
            Change::Record { conversation_id, record } => {
                Some(format!("{conversation_id} {}", record.position))
            }
            Change::Reset { conversation_id, reason } => Some(format!("{conversation_id} {reason}")),
            Change::Cursor { .. } => None,
        });
        told.collect()
    }
    let store = site.open("a");
    let mut consumer = Consumer::default();
    let mut news = || told(consumer.catch_up(&store).unwrap());
    assert_eq!(news(), [""; 0]);
    add(&store, &[say("b", "Key sk-1234"), say("a", "One"), say("a", "Two")]);
    assert_eq!(news(), ["b 1", "a 1", "a 2"]);
    store.compact().unwrap();
    assert_eq!(news(), [""; 0]);
    store.conversation("a").unwrap().at(1).fork("fork").unwrap();
    add(&store, &[say("a", "Three")]);
    assert_eq!(news(), ["fork 2", "a 3"]);
    store.delete(&[id("a")]).unwrap();
    add(&store, &[say("a", "Anew")]);
    assert_eq!(news(), ["a deleted", "a 5"]);
    store.redact(&Redact::secrets(["sk-1234"])).unwrap();
    assert_eq!(news(), ["b redacted", "b 1", "b 2", "b 3"]);
    store.erase(&[id("b")], &Erasure::new()).unwrap();
    assert_eq!(news(), ["b erased"]);
    assert_eq!(news(), [""; 0]);
}

fn a_follower_hears_another_process(site: &Site) {
    let mut world = World::new(site.open("writer"), 2);
    let mut follower = site.open("reader").changes(None).unwrap().follow();
    let mut consumer = Consumer::default();
    consumer.obey(follower.next().unwrap().unwrap());
    assert!(follower.next_timeout(Duration::from_millis(20)).is_none());

    // It reads while lines are being sealed, masked and freed.
    let writer = thread::spawn(move || {
        (0..40).for_each(|_| world.step());
        add(&world.store, &[say("last", "Bye")]);
        world
    });
    loop {
        let change = follower.next().unwrap().unwrap();
        let is_cursor = matches!(change, Change::Cursor { .. });
        consumer.obey(change);
        if is_cursor && consumer.held.contains_key("last") {
            break;
        }
    }
    assert_eq!(consumer.held, own_lines(&writer.join().unwrap().store));
}

#[test]
fn a_cursor_of_another_store_or_of_none_is_refused() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [store, twin] = dirs.each_ref().map(|dir| Store::open(dir).unwrap());
    add(&store, &[say("a", "Hi")]);
    assert_eq!(store.sync(&twin).unwrap().events, 1);
    let [own, foreign] = [&store, &twin].map(|store| {
        let mut consumer = Consumer::default();
        consumer.catch_up(store).unwrap();
        consumer.cursor.unwrap()
    });
    let garbled =
        (0..own.len()).flat_map(|at| [own[..at].to_owned(), format!("{}é{}", &own[..at], &own[at..])]);
    for cursor in garbled.chain([foreign]) {
        assert!(
            matches!(store.changes(Some(&cursor)), Err(Error::CursorInvalid(CursorFault::Foreign))),
            "{cursor}"
        );
    }
}

/// The restored log gives the same commit numbers to other events, and whatever shows that may be sealed or removed.
#[test]
fn a_cursor_is_honoured_exactly_if_a_restore_has_lost_nothing_of_it() {
    let afterwards: [fn(&Store); 6] = [
        |_| {},
        |store| drop(add(store, &[say("b", "Other"), say("a", "Other")])),
        |store| drop(add(store, &[say("a", "Other"), say("a", "And more")])),
        |store| {
            for name in ["b", "a", "a", "b"] {
                add(store, &[say(name, "Other")]);
            }
            store.compact().unwrap();
        },
        |store| {
            add(store, &[say("b", "Other"), say("a", "Other"), say("a", "And more")]);
            store.delete(&[id("a")]).unwrap();
            store.compact().unwrap();
        },
        |store| {
            add(store, &[say("b", "Other"), say("a", "Other"), say("a", "And more")]);
            store.erase(&[id("a")], &Erasure::new()).unwrap();
        },
    ];
    // Every other one is restored from a plain copy of the files.
    for (number, go_on) in afterwards.into_iter().flat_map(|it| [it; 2]).enumerate() {
        let dir = tempfile::tempdir().unwrap();
        let (place, backup) = (dir.path().join("store"), dir.path().join("backup"));
        let store = Store::open(&place).unwrap();
        let mut early = Consumer::default();
        add(&store, &[say("a", "Kept")]);
        early.catch_up(&store).unwrap();
        if number % 2 == 0 {
            store.backup(&backup).unwrap();
        } else {
            std::fs::create_dir_all(backup.join("log")).unwrap();
            for file in files(&place.join("log")) {
                std::fs::copy(&file, backup.join("log").join(file.file_name().unwrap())).unwrap();
            }
        }
        let mut late = early.clone();
        add(&store, &[say("lost", "Lost"), say("a", "Lost")]);
        late.catch_up(&store).unwrap();
        drop(store);

        put_back(&backup, &place);
        // A stamp counts in milliseconds.
        thread::sleep(Duration::from_millis(2));
        let store = Store::open(&place).unwrap();
        go_on(&store);
        assert!(
            matches!(late.catch_up(&store), Err(Error::CursorInvalid(CursorFault::Lost))),
            "case {number}"
        );
        early.catch_up(&store).unwrap();
        assert_eq!(early.held, own_lines(&store), "case {number}");
    }
}

#[cfg(unix)]
#[test]
fn a_follower_that_lives_through_a_restore_takes_back_what_was_lost() {
    let dir = tempfile::tempdir().unwrap();
    let (place, backup) = (dir.path().join("store"), dir.path().join("backup"));
    let store = Store::open(&place).unwrap();
    let mut consumer = Consumer::default();
    add(&store, &[say("a", "Kept"), say("quiet", "Kept"), say("deleted", "Kept")]);
    consumer.catch_up(&store).unwrap();
    store.backup(&backup).unwrap();
    let mut follower = store.changes(consumer.cursor.as_deref()).unwrap().follow();
    let mut follow = || {
        let (expected, mut restored) = (own_lines(&store), Vec::new());
        loop {
            let change = follower.next().unwrap().unwrap();
            if let Change::Reset { conversation_id, reason: chatledger::ResetReason::Restored } = &change {
                restored.push(conversation_id.to_string());
            }
            let is_cursor = matches!(change, Change::Cursor { .. });
            consumer.obey(change);
            if is_cursor && consumer.held == expected {
                return restored;
            }
        }
    };
    add(&store, &[say("lost", "Lost"), say("a", "Lost")]);
    store.delete(&[id("deleted")]).unwrap();
    assert_eq!(follow(), [""; 0]);

    put_back(&backup, &place);
    add(&store, &[say("a", "Other")]);
    assert_eq!(follow(), ["a", "deleted", "lost"]);
}

#[cfg(feature = "tokio")]
#[test]
fn the_stream_and_the_lines_give_the_same_changes() {
    use futures_util::StreamExt;
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &[say("plain", "Hi"), say("\"quoted\\", "Hi"), say("gone", "Hi")]);
    store.delete(&[id("gone")]).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let stream = store.changes(None).unwrap().into_stream();
    let streamed =
        runtime.block_on(stream.map(|it| serde_json::to_string(&it.unwrap()).unwrap()).collect::<Vec<_>>());
    let lines = chatledger::api::handles::ReadChanges::default().lines(&store).unwrap();
    assert_eq!(Vec::from_iter(lines.map(|line| line.unwrap().json)), streamed);
    assert_eq!(streamed.len(), 4);
}

#[test]
fn a_long_first_pass_reports_its_progress() {
    let dir = tempfile::tempdir().unwrap();
    let (sender, reports) = std::sync::mpsc::channel();
    let options = Store::options().on_progress(move |done, total| sender.send((done, total)).unwrap());
    let store = options.open(&dir).unwrap();
    crowd(&store, "a");
    crowd(&store, "b");
    let changes = store.changes(None).unwrap();
    thread::sleep(Duration::from_millis(500));
    assert_eq!(changes.count(), 2200 + 3);
    assert_eq!(Vec::from_iter(reports.try_iter()), [(1024, 2200), (2200, 2200)]);
}
