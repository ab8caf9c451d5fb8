//! When the bytes of deleted conversations leave a store on disk, and what that costs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use chatledger::*;
use tempfile::{TempDir, tempdir};

use crate::build::*;

const CONVERSATIONS: usize = 100;

/// Text that does not compress away.
fn noise(seed: usize, len: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    (0..len).map(|_| rng.alphanumeric()).collect()
}

/// About 1.5 MB, in one sealed segment.
fn filled() -> TempDir {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &Vec::from_iter((0..CONVERSATIONS).map(|it| say(&format!("c{it}"), &noise(it, 20_000)))));
    store.compact().unwrap();
    dir
}

fn sealed_sizes(dir: &Path) -> BTreeMap<PathBuf, u64> {
    let sealed = files(dir).into_iter().filter(|path| path.extension().is_some_and(|it| it == "sealed"));
    sealed.map(|path| (path.clone(), path.metadata().unwrap().len())).collect()
}

/// Each deletion has a handle of its own, as it would have a process on the command line.
fn delete(dir: &TempDir, conversation: &str) {
    let store = Store::open(dir).unwrap();
    assert!(store.conversation(conversation).unwrap().delete().unwrap());
    store.close().unwrap();
}

#[test]
fn deleting_all_one_by_one_frees_each_at_once_and_writes_a_small_multiple_of_the_store() {
    let dir = filled();
    let original = sealed_sizes(dir.path());
    let (large, &store_bytes) = original.first_key_value().unwrap();
    let mut ever_written = BTreeMap::new();
    for number in 0..CONVERSATIONS {
        let was_zero = |bytes: Vec<u8>| bytes.iter().filter(|byte| **byte == 0).count();
        let zeros = fs::read(large).map(was_zero);
        delete(&dir, &format!("c{number}"));
        if number < CONVERSATIONS / 8 {
            let wiped = fs::read(large).map(was_zero).expect("it is not rewritten") - zeros.unwrap();
            assert!((14_000..22_000).contains(&wiped), "{wiped} bytes were wiped for {number}");
        }
        ever_written.extend(sealed_sizes(dir.path()));
    }

    let written_bytes = ever_written.values().sum::<u64>() - store_bytes;
    assert!(written_bytes < 5 * store_bytes, "{written_bytes} bytes were written to free {store_bytes}");
    assert!(sealed_sizes(dir.path()).values().sum::<u64>() < store_bytes / 4);
    assert_verifies(&Store::open(&dir).unwrap());
}

#[test]
fn a_scan_and_a_backup_that_are_under_way_are_whole_after_an_erasure() {
    let dir = filled();
    let [copy, eraser] = [tempdir().unwrap().keep(), dir.path().to_owned()];
    let victims = std::sync::Mutex::new(vec![id("c98"), id("c99")]);
    let erase_one = move |_, _| {
        let victims = Vec::from_iter(victims.lock().unwrap().pop());
        Store::open(&eraser).unwrap().erase(&victims, &Erasure::new()).unwrap();
    };
    let store = Store::options().on_progress(erase_one).open(&dir).unwrap();
    let stale = Store::open(&dir).unwrap().export(&[id("c97")]).unwrap();
    store.backup(&copy).unwrap();

    let copied = Store::open(&copy).unwrap();
    assert_verifies(&copied);
    assert_eq!(copied.list(&Query::new()).unwrap().len(), CONVERSATIONS);
    assert_eq!(stale.map(Result::unwrap).count(), 1);
    assert_eq!(Store::open(&dir).unwrap().list(&Query::new()).unwrap().len(), CONVERSATIONS - 2);
    fs::remove_dir_all(copy).unwrap();
}

#[test]
fn an_erasure_wipes_its_own_rows_of_the_catalog_and_moves_no_other() {
    let dir = filled();
    let store = Store::open(&dir).unwrap();
    let titles =
        |store: &Store| Vec::from_iter(store.list(&Query::new()).unwrap().into_iter().map(|it| it.title));
    let others = titles(&store);
    for title in ["Tumour, first title", "Tumour, second title"] {
        store.conversation("patient").unwrap().label("title", title).unwrap();
        assert_eq!(titles(&store)[0].as_deref(), Some(title));
    }
    let rows = || fs::read(dir.path().join("views/catalog/rows")).unwrap();
    let before = rows();

    store.erase(&[id("patient")], &Erasure::new()).unwrap();
    let after = rows();
    assert!(!String::from_utf8_lossy(&after).contains("Tumour"));
    assert_eq!(after.len(), before.len());
    assert!(before.iter().zip(&after).filter(|(old, new)| old != new).count() < before.len() / 20);
    assert_eq!([titles(&store), titles(&store)], [others.clone(), others]);
    assert_verifies(&store);
}

#[test]
fn an_erased_fork_frees_what_its_deleted_parent_kept_for_it() {
    let dir = filled();
    let store = Store::open(&dir).unwrap();
    add(&store, &[say("parent", &noise(0, 100_000))]);
    store.conversation("parent").unwrap().fork("heir").unwrap();
    store.delete(&[id("parent")]).and_then(|_| store.compact()).unwrap();
    assert_eq!(store.stats().unwrap().deleted_bytes, 0);

    store.erase(&[id("heir")], &Erasure::new()).unwrap();
    assert!(store.stats().unwrap().deleted_bytes > 70_000, "its bytes are wiped, and wait for a rewrite");
}

#[test]
fn a_removal_leaves_other_conversations_their_checkpoints() {
    let dir = tempdir().unwrap();
    let store = tiny().open(&dir).unwrap();
    add(&store, &[say("reused", "Old"), say("redacted", "Use hunter2"), say("erased", "Hi")]);
    store.delete(&[id("reused")]).and_then(|_| store.redact(&Redact::secrets(["hunter2"]))).unwrap();
    add(&store, &[turn("reused", 20), turn("redacted", 20)].concat());
    store.clone().close().unwrap();
    let checkpoints = || files(&dir.path().join("views/checkpoints"));
    let before = checkpoints();
    assert!(before.len() >= 2);

    store.erase(&[id("erased")], &Erasure::new()).unwrap();
    assert_eq!(checkpoints(), before);
}

#[test]
fn a_large_conversation_that_a_fork_still_needs_is_not_rewritten_when_it_is_deleted() {
    let dir = filled();
    let store = Store::open(&dir).unwrap();
    add(&store, &[say("parent", &noise(0, 2_000_000)), say("parent", "Not inherited")]);
    store.conversation("parent").unwrap().at(1).fork("heir").unwrap();
    store.compact().unwrap();
    let inherited = lines(&store, "heir");
    let before = sealed_sizes(dir.path());

    delete(&dir, "parent");
    assert!(sealed_sizes(dir.path()).values().sum::<u64>() < before.values().sum::<u64>() + 10_000);
    assert!(before.keys().all(|path| path.exists()));
    store.compact().unwrap();
    assert!(lines(&store, "heir") == inherited);
    assert_verifies(&store);
}

#[test]
fn what_was_set_aside_loses_deleted_events_and_redacted_text_and_keeps_the_rest() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &[say("kept", "One"), say("deleted", "One")]);
    let [kept, deleted] =
        [say("kept", "The key is sk-4f9a1c"), say("deleted", "Two")].map(|event| event.as_json().to_owned());
    let aside = dir.path().join("log/salvaged.aside");
    fs::write(&aside, format!("{deleted}\n{kept}\n")).unwrap();

    store.delete(&[id("deleted")]).unwrap();
    store.compact().unwrap();
    assert_eq!(fs::read_to_string(&aside).unwrap(), format!("{kept}\n"));
    store.redact(&Redact::secrets(["sk-4f9a1c"])).unwrap();
    assert_eq!(fs::read_to_string(&aside).unwrap(), format!("{kept}\n").replace("sk-4f9a1c", "*********"));
}
