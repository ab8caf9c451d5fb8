//! Deleting and expiring, on both logs.

use std::collections::BTreeMap;
use std::time::Duration;

use chatledger::*;
use tempfile::tempdir;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    a_deleted_id_starts_anew_in_every_process,
    a_follower_gets_the_tombstone_and_goes_on,
    lines_that_no_fork_shows_lose_their_text_here_and_in_a_copy,
    anchors_hold_across_a_deletion_only_if_that_is_allowed,
    only_old_conversations_with_the_labels_expire,
    forks_outlive_their_ancestors_and_move_by_export
);

const PATIENCE: Duration = Duration::from_secs(60);

fn listed(store: &Store) -> Vec<String> {
    let rows = store.list(&Query::new()).unwrap();
    let mut ids = Vec::from_iter(rows.iter().map(|row| row.conversation_id.to_string()));
    ids.sort();
    ids
}

fn a_deleted_id_starts_anew_in_every_process(site: &Site) {
    let deleter = site.open("a");
    let other = site.open("b");
    let chat = other.conversation("c").unwrap();
    let mut events = turn("c", 60);
    events.truncate(50);
    add(&other, &events);
    chat.record(Meta::new().set("user", "u-17")).unwrap();
    assert_eq!(listed(&other), ["c"]);
    assert_eq!(chat.open_runs().unwrap().len(), 1);

    assert_eq!(deleter.delete(&[id("c"), id("nobody")]).unwrap(), [id("c")]);
    assert!(!chat.delete().unwrap(), "there is nothing more to delete");
    assert!(matches!(chat.summary(), Err(Error::NotFound(_))));
    assert!(matches!(chat.lines(0).map(drop), Err(Error::NotFound(_))));
    assert_eq!(chat.position().unwrap().get(), 0);
    assert!(listed(&other).is_empty() && other.conversation_ids().unwrap().is_empty());
    assert_eq!(chat.open_runs().unwrap(), []);

    let receipts = chat.append_batch(events[..2].to_vec(), Expect::Position(0)).unwrap();
    assert_eq!((receipts[0].outcome, receipts[0].position.get()), (Outcome::Appended, 53));
    assert_eq!(lines(&deleter, "c"), lines_of(&events[..2]));
    assert_eq!(chat.summary().unwrap().labels, BTreeMap::new());
    assert_eq!(refusal(chat.at(7).fork("too-early")).code(), RefusalCode::ForkInvalid);
    assert_verifies(&other);
}

fn a_follower_gets_the_tombstone_and_goes_on(site: &Site) {
    let store = site.open("a");
    let chat = store.conversation("c").unwrap();
    chat.user("One").unwrap();
    let mut live = chat.follow(0);
    live.next_timeout(PATIENCE).unwrap().unwrap();
    chat.user("Two").unwrap();
    site.open("b").conversation("c").unwrap().delete().unwrap();
    chat.user("Anew").unwrap();

    let next = |follower: &mut Follow| follower.next_timeout(PATIENCE).unwrap().unwrap();
    for mut follower in [live, chat.follow(1)] {
        let tombstone = next(&mut follower);
        assert!(matches!(tombstone.event.body(), Body::Deleted(deleted) if deleted.position.get() == 2));
        assert_eq!(next(&mut follower).position.get(), 4);
    }
    assert_eq!(next(&mut chat.follow(0)).position.get(), 4, "a newcomer has nothing to forget");
}

/// The fork of a fork begins before both, so the lines in between stay in the chain that leads to it.
fn lines_that_no_fork_shows_lose_their_text_here_and_in_a_copy(site: &Site) {
    let store = site.open("a");
    let [copy, restored] =
        ["synced", "restored"].map(|name| Store::open(site.dir.path().join(name)).unwrap());
    add(&store, &[say("a", "Shown")]);
    add(&store, &turn("a", 2));
    let b = store.conversation("a").unwrap().fork("b").unwrap();
    b.user("Unshown").unwrap();
    b.fork("c").unwrap().at(1).fork("heir").unwrap();
    assert_eq!(store.sync(&copy).unwrap().diverged, []);
    let heir = stored_lines(&store, "heir");

    store.delete(&["a", "b", "c"].map(id)).unwrap();
    store.erase(&[], &Erasure::new()).unwrap();
    assert_eq!(store.sync(&copy).unwrap().diverged, []);
    restore(&restored, store.export(&[id("heir")]).unwrap());
    for store in [&store, &copy, &restored] {
        let export = String::from_iter(store.export(&[id("heir")]).unwrap().map(Result::unwrap));
        assert!(["And then?", "word1", "Unshown"].iter().all(|text| !export.contains(text)), "{export}");
        assert_eq!(stored_lines(store, "heir"), heir);
        assert_verifies(store);
    }
}

fn anchors_hold_across_a_deletion_only_if_that_is_allowed(site: &Site) {
    let store = site.open("a");
    let chat = store.conversation("c").unwrap();
    chat.user("One").unwrap();
    let before = [chat.anchor().unwrap()];
    chat.delete().unwrap();
    chat.user("Anew").unwrap();

    let report = store.audit().allow_removals(true).verify_against(&before).unwrap();
    assert!(
        report.ok
            && report.notes.iter().any(|note| note.starts_with("`c` was anchored, and has been deleted"))
    );
    assert!(!store.audit().verify_against(&before).unwrap().ok);
    assert!(store.audit().verify_against(&[chat.anchor().unwrap()]).unwrap().ok);
    let other_history = Anchor::new(id("c"), 1.into(), Head::default().after("another line"));
    assert!(!store.audit().allow_removals(true).verify_against(&[other_history]).unwrap().ok);
}

fn only_old_conversations_with_the_labels_expire(site: &Site) {
    let store = site.open("a");
    for (name, plan) in [("free", "free"), ("paid", "paid")] {
        store.conversation(name).unwrap().record(Meta::new().set("plan", plan)).unwrap();
    }
    let free = Expiry::older_than(Duration::ZERO).label("plan", "free");
    assert_eq!(store.expire(&Expiry::older_than(Duration::from_secs(3600))).unwrap(), []);
    assert_eq!(store.expire(&free.clone().dry_run(true)).unwrap(), [id("free")]);
    assert_eq!(listed(&store), ["free", "paid"]);
    assert_eq!(store.expire(&free).unwrap(), [id("free")]);
    assert_eq!(listed(&store), ["paid"]);
}

/// `expire` lists the labels after it has chosen by age, and the hook on that list's progress writes in between.
#[test]
fn a_conversation_that_is_written_meanwhile_does_not_expire() {
    let dir = tempdir().unwrap();
    let writer = Store::open(&dir).unwrap().conversation("c").unwrap();
    writer.record(Meta::new().set("plan", "free")).unwrap();
    let store = Store::options().on_progress(move |_, _| drop(writer.user("Still here"))).open(&dir).unwrap();

    assert_eq!(store.expire(&Expiry::older_than(Duration::ZERO).label("plan", "free")).unwrap(), []);
    assert!(store.conversation("c").unwrap().position().unwrap().get() > 1);
}

/// Random appends, forks, deletions and compactions, against a model in which each fork has a copy of its lines.
fn forks_outlive_their_ancestors_and_move_by_export(site: &Site) {
    let store = site.open("a");
    let mut rng = fastrand::Rng::with_seed(3);
    let mut model = BTreeMap::<String, Vec<String>>::new();
    for step in 0..160 {
        let name = model.keys().nth(rng.usize(..=model.len())).cloned().unwrap_or(format!("root-{step}"));
        let chat = store.conversation(&name).unwrap();
        let shown = model.entry(name.clone()).or_default();
        match rng.u8(..10) {
            0..=1 => {
                assert_eq!(chat.delete().unwrap(), !shown.is_empty());
                shown.clear();
            }
            2..=4 if !shown.is_empty() => {
                let dropped = rng.usize(..shown.len());
                let mut shared = shown[..shown.len() - dropped].to_vec();
                let at = chat.position().unwrap().get() - dropped as u64;
                let fork = chat.at(at).fork(format!("fork-{step}")).unwrap();
                shared.push(unsalted(fork.event_at(at + 1).unwrap().unwrap().event.as_json()));
                model.insert(fork.id().to_string(), shared);
            }
            5 => store.compact().unwrap(),
            _ => {
                let events = turn(&name, rng.usize(..4));
                add(&store, &events);
                shown.extend(lines_of(&events));
            }
        }
    }
    model.retain(|_, shown| !shown.is_empty());
    store.compact().unwrap();

    let dir = tempdir().unwrap();
    let copy = tiny().open(&dir).unwrap();
    let export = store.export(&store.conversation_ids().unwrap()).unwrap();
    restore(&copy, export);
    for each in [&store, &site.open("b"), &copy] {
        assert_eq!(listed(each), Vec::from_iter(model.keys().cloned()));
        for (name, shown) in &model {
            assert_eq!(lines(each, name), *shown, "{name}");
            let anchor = |store: &Store| store.conversation(name).unwrap().anchor().unwrap();
            assert_eq!(anchor(each), anchor(&store));
        }
        assert_verifies(each);
    }

    let names = Vec::from_iter(model.keys().map(|name| id(name)));
    store.delete(&names).unwrap();
    store.compact().unwrap();
    assert_eq!(store.stats().unwrap().deleted_bytes, 0);
    assert_verifies(&store);
}
