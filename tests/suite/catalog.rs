//! The catalog behind `list`, on disk: it gives the log's answer whatever befalls either, and stays small.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chatledger::*;
use tempfile::tempdir;

use crate::activity::said;
use crate::build::*;

fn names(store: &Store, query: Query) -> String {
    String::from_iter(store.list(&query).unwrap().iter().map(|it| it.conversation_id.as_str()))
}

fn labelled(conversation: &str, user: &str, more_labels: usize) -> Event {
    let labels = (0..more_labels).fold(Meta::new(), |meta, number| meta.set(format!("key{number}"), "value"));
    Event::new(&id(conversation), labels.set("user", user)).unwrap()
}

fn holds(dir: &Path, text: &str) -> bool {
    files(dir)
        .iter()
        .flat_map(fs::read)
        .any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
}

/// The catalog used to check only that the log had the last event that it had seen. A client that sends that event
/// again after a restore makes it so, and `list` then showed a conversation that was gone, and missed a new one.
#[test]
fn a_log_that_was_restored_under_the_catalog_is_listed_as_it_is() {
    // With no times of their own, they are listed in the order in which they were stored.
    let say = |conversation, _what| said(conversation, None);
    let resent = say("x", "Sent twice");
    let further = say("x", "More");
    let futures = [
        (vec![resent.clone()], "xa"),
        (vec![say("n", "New"), resent.clone()], "xna"),
        (vec![say("n", "New"), resent.clone(), further.clone()], "xna"),
        (vec![say("n", "New"), resent.clone(), say("g", "Back"), say("g", "Again"), further], "xgna"),
    ];
    for (future, expected) in futures {
        let dirs = tempdir().unwrap();
        let [dir, backup] = ["store", "backup"].map(|name| dirs.path().join(name));
        let store = Store::open(&dir).unwrap();
        store.append(say("a", "Kept")).unwrap();
        store.backup(&backup).unwrap();
        store.append(say("g", "Lost")).unwrap();
        store.append(resent.clone()).unwrap();
        assert_eq!(names(&store, Query::new()), "xga");
        drop(store);

        fs::remove_dir_all(dir.join("log")).unwrap();
        fs::rename(backup.join("log"), dir.join("log")).unwrap();
        let warnings = Arc::new(Mutex::new(String::new()));
        let heard = warnings.clone();
        let store =
            Store::options().on_warning(move |it| heard.lock().unwrap().push_str(it)).open(&dir).unwrap();
        for event in future {
            store.append(event).unwrap();
        }
        assert_eq!(names(&store, Query::new()), expected);
        assert!(warnings.lock().unwrap().contains("the catalog"));
        assert_verifies(&store);
    }
}

#[test]
fn a_damaged_conversation_is_marked_and_the_others_are_listed() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut noise = fastrand::Rng::with_seed(1);
    let long = String::from_iter((0..20_000).map(|_| noise.alphanumeric()));
    add(&store, &[labelled("a", "x", 0), say("b", &long), labelled("c", "y", 0)]);
    store.compact().unwrap();
    drop(store);
    let segment =
        files(&dir.path().join("log")).into_iter().find(|it| it.extension().is_some_and(|it| it == "sealed"));
    let segment = segment.unwrap();
    let sound = fs::read(&segment).unwrap();
    let mut damaged = sound.clone();
    damaged[sound.len() / 2] ^= 1;
    fs::write(&segment, damaged).unwrap();

    for read_only in [true, false] {
        let store = Store::options().read_only(read_only).open(&dir).unwrap();
        let listings = store.list(&Query::new().mark_damaged()).unwrap();
        assert_eq!(Vec::from_iter(listings.iter().map(|it| it.damage.is_some())), [false, true, false]);
        assert_eq!(names(&store, Query::new().label("user", "x").mark_damaged()), "ba");
        assert!(matches!(store.list(&Query::new().label("user", "x")), Err(Error::Damaged(_))));
        assert_eq!(names(&store, Query::new().limit(1)), "c");
    }
    fs::write(&segment, sound).unwrap();
    assert_eq!(names(&Store::open(&dir).unwrap(), Query::new()), "cba");
}

/// The catalog has read the conversation before the damage, and so cannot know of it.
#[test]
fn a_list_marks_what_an_audit_found_damaged_until_one_finds_it_sound() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut noise = fastrand::Rng::with_seed(1);
    add(&store, &[say("a", "Hi"), say("b", &String::from_iter((0..20_000).map(|_| noise.alphanumeric())))]);
    store.compact().unwrap();
    let marked = || {
        let listings = store.list(&Query::new().mark_damaged()).unwrap().into_iter();
        String::from_iter(listings.filter(|it| it.damage.is_some()).map(|it| it.conversation_id.to_string()))
    };
    assert_eq!(marked(), "");
    let segments = files(&dir.path().join("log"));
    let segment = segments.iter().find(|it| it.extension().is_some_and(|it| it == "sealed")).unwrap();
    for expected in ["b", ""] {
        let mut bytes = fs::read(segment).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(segment, bytes).unwrap();
        let before = marked();
        Store::options().read_only(true).open(&dir).unwrap().audit().verify().unwrap();
        assert_eq!(marked(), before);
        assert_eq!(store.audit().verify().unwrap().ok, expected.is_empty());
        assert_eq!(marked(), expected);
    }
}

/// Each list here is the first of its process, as a command's is.
#[test]
fn a_first_list_opens_the_index_only_if_the_last_rows_are_not_enough() {
    let dir = tempdir().unwrap();
    let seal = dir.path().join("views/catalog/index.seal");
    let first_list = |query: Query| {
        // An index that was opened is sealed anew.
        let _ = fs::remove_file(&seal);
        let listed = names(&Store::open(&dir).unwrap(), query.clone());
        assert_eq!(listed, names(&Store::options().read_only(true).open(&dir).unwrap(), query));
        (listed, seal.exists())
    };
    let write = |events: &[Event]| add(&Store::open(&dir).unwrap(), events);
    write(&[labelled("o", "rare", 0)]);
    write(&Vec::from_iter((0..100).map(|number| labelled(&format!("filler{number}"), "other", 60))));
    write(&[labelled("a", "x", 0), labelled("b", "y", 0), labelled("c", "x", 0)]);
    assert_eq!(first_list(Query::new().limit(3)), ("cba".into(), true));
    assert_eq!(first_list(Query::new().limit(3)), ("cba".into(), false));

    write(&[say("c", "More"), say("a", "More"), say("d", "New")]);
    Store::open(&dir).unwrap().delete(&[id("d")]).unwrap();
    assert_eq!(first_list(Query::new().limit(3)), ("acb".into(), false));
    assert_eq!(first_list(Query::new().label("user", "x").limit(2)), ("ac".into(), false));
    let after_a = Store::open(&dir).unwrap().list(&Query::new().limit(1)).unwrap()[0].cursor();
    assert_eq!(first_list(Query::new().after(after_a).limit(2)), ("cb".into(), false));
    assert_eq!(first_list(Query::new().label("user", "rare")), ("o".into(), true));
}

#[test]
fn first_lists_alone_do_not_swell_the_rows() {
    let dir = tempdir().unwrap();
    add(&Store::open(&dir).unwrap(), &[labelled("m", "x", 1000), labelled("n", "x", 1000)]);
    for name in ["m", "n"].repeat(25) {
        let store = Store::open(&dir).unwrap();
        store.append(say(name, "Hi")).unwrap();
        assert_eq!(names(&store, Query::new().limit(1)), name);
    }
    let bytes = dir.path().join("views/catalog/rows").metadata().unwrap().len();
    assert!(bytes < 768 << 10, "{bytes} bytes");
}

/// Each round used to leave 3,000 keys behind.
#[test]
fn a_conversation_with_thousands_of_labels_is_found_and_does_not_swell_the_catalog() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &[labelled("a", "x", 0), labelled("m", "x", 3000), labelled("z", "y", 0)]);
    for _ in 0..60 {
        add(&store, &[said("m", None), said("b", None), labelled("b", "x", 0)]);
        assert_eq!(names(&store, Query::new().label("user", "x")), "bma");
    }
    assert_eq!(
        [
            names(&store, Query::new().label("key2999", "value")),
            names(&store, Query::new().label("user", "y"))
        ],
        ["m", "z"]
    );
    assert_verifies(&store);
    drop(store);
    let bytes: u64 =
        files(&dir.path().join("views/catalog")).iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!(bytes < 2 << 20, "{bytes} bytes");
}

#[test]
fn an_erasure_takes_its_row_out_of_the_files_and_carries_the_others_over() {
    let dir = tempdir().unwrap();
    let catalog = dir.path().join("views/catalog");
    let replayed = Arc::new(Mutex::new(0));
    let counter = replayed.clone();
    let store = Store::options().on_progress(move |_, _| *counter.lock().unwrap() += 1).open(&dir).unwrap();
    add(&store, &[labelled("a", "alice", 0), labelled("b", "hunter2", 0), labelled("c", "carol", 0)]);
    assert_eq!(names(&store, Query::new()), "cba");
    assert!(holds(&catalog, "hunter2"));

    store.erase(&[id("b")], &Erasure::new()).unwrap();
    assert!(!holds(&catalog, "hunter2") && holds(&catalog, "alice"));
    *replayed.lock().unwrap() = 0;
    assert_eq!(names(&store, Query::new()), "ca");
    assert_eq!(*replayed.lock().unwrap(), 1, "only the tombstone is news");
}

/// It used to open a copy of the catalog in the system's temporary directory.
#[cfg(feature = "cli")]
#[test]
fn verifying_finds_a_forged_row_and_writes_nowhere() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &[labelled("a", "alice", 0)]);
    assert_eq!(names(&store, Query::new()), "a");
    drop(store);

    // The file is a header and one row, each with a checksum after it and a length on either side.
    let path = dir.path().join("views/catalog/rows");
    let mut bytes = fs::read(&path).unwrap();
    let name = bytes.windows(5).position(|it| it == b"alice").unwrap();
    bytes[name] = b'A';
    let row = 4 + usize::from(bytes[0]) + 8..bytes.len() - 8;
    let checksum = crc32fast::hash(&bytes[row.clone()]);
    bytes[row.end..][..4].copy_from_slice(&checksum.to_le_bytes());
    fs::write(&path, bytes).unwrap();

    let contents =
        || Vec::from_iter(files(dir.path()).into_iter().map(|path| (fs::read(&path).unwrap(), path)));
    let before = contents();
    let mut verify = std::process::Command::new(env!("CARGO_BIN_EXE_chatledger"));
    verify
        .arg("--store")
        .arg(dir.path())
        .args(["verify", "--views"])
        .env("TMPDIR", dir.path().join("no/such/place"));
    let output = verify.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("its row in the catalog"), "{output:?}");
    assert!(contents() == before);
}
