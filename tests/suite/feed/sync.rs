//! Copies that keep up.

use std::path::Path;
use std::thread;

use chatledger::{Anchor, Erasure, Event, Query, Redact, Store};

use super::world::*;
use crate::build::*;
use crate::site::Site;

on_both_logs!(
    a_copy_keeps_up_with_anything,
    a_fork_outlives_its_parent_in_another_batch,
    what_has_gone_its_own_way_is_left_and_named,
    a_redaction_reaches_the_forks_of_the_copy,
    a_sync_finishes_a_removal_that_another_has_carried
);

fn on_disk(dir: &Path, name: &str) -> Store {
    tiny().open(dir.join(name)).unwrap()
}

#[track_caller]
fn sync(source: &Store, copy: &Store) -> (u64, Vec<String>) {
    let report = source.sync(copy).unwrap();
    (report.events, report.diverged.iter().map(ToString::to_string).collect())
}

/// Each conversation's head and lines, and the list with its times.
fn contents(store: &Store) -> (Vec<(Anchor, Vec<String>)>, Vec<String>) {
    let ids = store.conversation_ids().unwrap();
    let chain = |id| (store.conversation(id).unwrap().anchor().unwrap(), stored_lines(store, id));
    let rows = store.list(&Query::new()).unwrap();
    let mut rows = Vec::from_iter(
        rows.iter().map(|it| format!("{} {} {:?}", it.conversation_id, it.active_at, it.title)),
    );
    rows.sort();
    (ids.iter().map(|id| id.as_str()).map(chain).collect(), rows)
}

fn a_sync_finishes_a_removal_that_another_has_carried(site: &Site) {
    let dir = tempfile::tempdir().unwrap();
    let source = on_disk(dir.path(), "source");
    let (here, elsewhere) = (site.open("here"), site.open("elsewhere"));
    let chat = source.conversation("c").unwrap();
    chat.user(&"The word is xylophone. ".repeat(50)).unwrap();
    sync(&source, &here);
    // This leaves the title in a checkpoint, which on PostgreSQL only this machine has.
    here.conversation("c").unwrap().summary().unwrap();
    chat.delete().unwrap();
    assert_eq!((sync(&source, &elsewhere).0, sync(&source, &here).0), (1, 0));
    assert_in_no_file(site.dir.path(), &["xylophone"]);
}

fn a_copy_keeps_up_with_anything(site: &Site) {
    let mut world = World::new(on_disk(site.dir.path(), "source"), 3);
    let (copy, seldom) = (site.open("copy"), on_disk(site.dir.path(), "seldom"));
    for round in 0..36 {
        (0..world.rng.usize(1..4)).for_each(|_| world.step());
        assert_eq!(sync(&world.store, &copy).1, [""; 0], "round {round}");
        assert_eq!(contents(&copy), contents(&world.store), "round {round}");
        assert_eq!(sync(&world.store, &copy), (0, Vec::new()));
        if round % 6 == 5 {
            // It has no memory of the last sync, and is a copy of a copy.
            let _ = std::fs::remove_dir_all(site.dir.path().join("seldom/views"));
            assert_eq!(sync(&copy, &seldom).1, [""; 0], "round {round}");
            assert_eq!(contents(&seldom), contents(&world.store), "round {round}");
            assert_verifies(&copy);
            assert_verifies(&seldom);
            for name in ["store", "copy", "seldom"] {
                assert_in_no_file(&site.dir.path().join(name), &world.removed_words());
            }
        }
    }
}

fn a_fork_outlives_its_parent_in_another_batch(site: &Site) {
    let (source, copy) = (Store::open(site.dir.path().join("source")).unwrap(), site.open("copy"));
    for (parent, fork) in [("a", "z"), ("y", "b")] {
        add(&source, &[say(parent, "Copied before")]);
        sync(&source, &copy);
        add(&source, &[say(parent, "Inherited"), say(parent, "Never copied")]);
        source.conversation(parent).unwrap().at(2).fork(fork).unwrap();
        source.delete(&[id(parent)]).unwrap();
        add(&source, &[say(parent, "Anew")]);
        crowd(&source, &format!("m{parent}"));
        assert_eq!(sync(&source, &copy), (1100 + 4, Vec::new()));
        for name in [parent, fork] {
            assert_eq!(stored_lines(&copy, name), stored_lines(&source, name));
        }
    }
    assert_eq!(copy.audit().verify().unwrap().problems, []);
}

fn what_has_gone_its_own_way_is_left_and_named(site: &Site) {
    let [laptop, desktop] = ["laptop", "desktop"].map(|name| on_disk(site.dir.path(), name));
    let copy = site.open("copy");
    add(&desktop, &[say("namesake", "The desktop's"), say("own", "Hi")]);
    add(&laptop, &["namesake", "written", "forked", "fine"].map(|name| say(name, "Hi")));
    assert_eq!(sync(&desktop, &copy), (2, Vec::new()));
    assert_eq!(sync(&laptop, &copy), (3, vec!["namesake".into()]));

    // Only the copy has changed.
    add(&copy, &[say("written", "The copy's")]);
    copy.conversation("forked").unwrap().fork("branch").unwrap();
    assert_eq!(sync(&laptop, &copy).1, ["namesake", "written"]);

    // The removals leave no head to compare.
    let before = ["namesake", "written", "branch", "own"].map(|name| stored_lines(&copy, name));
    for _ in 0..3 {
        add(&laptop, &["namesake", "written", "fine"].map(|name| say(name, "More")));
    }
    laptop.conversation("written").unwrap().fork("stranded").unwrap();
    laptop.delete(&[id("written"), id("fine")]).unwrap();
    laptop.erase(&[id("namesake"), id("forked")], &Erasure::new()).unwrap();
    assert_eq!(
        sync(&laptop, &copy),
        (1, ["forked", "namesake", "stranded", "written"].map(String::from).into())
    );
    assert_eq!(["namesake", "written", "branch", "own"].map(|name| stored_lines(&copy, name)), before);
    assert_eq!(copy.conversation("fine").unwrap().position().unwrap().get(), 0);

    // Once the copy has let go of what was in the way, there is nothing to name.
    copy.delete(&[id("written"), id("branch")]).unwrap();
    assert_eq!(sync(&laptop, &copy), (1, vec!["namesake".into(), "stranded".into()]));
    assert_verifies(&copy);
}

fn a_redaction_reaches_the_forks_of_the_copy(site: &Site) {
    let (source, copy) = (on_disk(site.dir.path(), "source"), site.open("copy"));
    add(&source, &[say("a", "Keys sk-1234 and sk-5678"), say("dying", "Key sk-1234")]);
    sync(&source, &copy);
    copy.conversation("a").unwrap().fork("own").unwrap();
    contents(&copy);
    source.conversation("dying").unwrap().fork("heir").unwrap();
    source.delete(&[id("dying")]).unwrap();
    for secret in ["sk-1234", "sk-5678"] {
        source.redact(&Redact::secrets([secret])).unwrap();
    }
    assert_eq!(sync(&source, &copy).1, [""; 0]);
    let titles =
        ["a", "own", "heir"].map(|name| copy.conversation(name).unwrap().listing().unwrap().title.unwrap());
    assert_eq!(
        titles,
        ["Keys [redacted] and [redacted]", "Keys [redacted] and [redacted]", "Key [redacted]"]
    );
    assert_in_no_file(site.dir.path(), &["sk-1234", "sk-5678"]);
    assert_verifies(&copy);
}

#[test]
fn either_store_may_be_restored_from_a_backup() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let open = || ["source", "copy"].map(|name| on_disk(dir.path(), name));
    let [source, copy] = open();
    add(&source, &[say("a", "One"), say("b", "One")]);
    sync(&source, &copy);
    source.backup(path("source-backup")).unwrap();
    copy.backup(path("copy-backup")).unwrap();
    add(&source, &[say("a", "Two"), say("c", "One")]);
    assert_eq!(sync(&source, &copy).0, 2);
    drop((source, copy));

    put_back(&path("copy-backup"), &path("copy"));
    let [source, copy] = open();
    assert_eq!(sync(&source, &copy), (2, Vec::new()));
    drop((source, copy));

    // The copy is now ahead, and is how the source gets back what it has lost.
    put_back(&path("source-backup"), &path("source"));
    let [source, copy] = open();
    add(&source, &[say("b", "Two")]);
    assert_eq!(sync(&source, &copy), (1, vec!["a".into()]));
    assert_eq!(sync(&copy, &source), (2, Vec::new()));
    assert_eq!(sync(&source, &copy), (0, Vec::new()));
    assert_eq!(contents(&copy), contents(&source));
}

#[test]
fn a_backup_can_be_kept_up_to_date() {
    let dir = tempfile::tempdir().unwrap();
    let source = on_disk(dir.path(), "source");
    add(&source, &[say("a", "One")]);
    source.backup(dir.path().join("backup")).unwrap();
    add(&source, &[say("a", "Two"), say("a", "Three")]);
    source.erase(&[id("a")], &Erasure::new()).unwrap();
    let backup = on_disk(dir.path(), "backup");
    assert_eq!(sync(&source, &backup), (1, Vec::new()));
    assert_eq!(contents(&backup), contents(&source));
    assert_eq!(sync(&source, &source), (0, Vec::new()));
}

/// An event with no time of its own is as old as its commit, which an export does not carry.
#[test]
fn activity_and_the_order_of_the_list_are_kept() {
    let dir = tempfile::tempdir().unwrap();
    let [source, copy] = ["source", "copy"].map(|name| on_disk(dir.path(), name));
    let timeless = |name: &str| {
        let event = r#"{"eventId":"1","format":"openai","message":{"role":"user","content":"Hi"}}"#;
        Event::from_json(&format!(r#"{{"kind":"message","conversationId":"{name}","event":{event}}}"#))
            .unwrap()
    };
    add(&source, &["b", "c", "a"].map(timeless));
    let list = |store: &Store| {
        Vec::from_iter(
            store.list(&Query::new()).unwrap().into_iter().map(|it| (it.conversation_id, it.active_at)),
        )
    };
    for _ in 0..2 {
        thread::sleep(std::time::Duration::from_millis(3));
        sync(&source, &copy);
        assert_eq!(list(&copy), list(&source));
        source.conversation("a").unwrap().label("plan", "paid").unwrap();
    }
}
