//! Erasure on a real disk, while another handle has the store open with warm caches.

use std::time::Duration;

use chatledger::*;
use tempfile::tempdir;

use crate::build::*;

const SECRET: &str = "hunter2-hunter2";

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct LastLine(String);

impl Projection for LastLine {
    const NAME: &str = "last-line";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: &Record) {
        record.event.as_json().clone_into(&mut self.0);
    }
}

fn holders(dir: &std::path::Path) -> Vec<std::path::PathBuf> {
    let holds = |bytes: Vec<u8>| bytes.windows(SECRET.len()).any(|it| it == SECRET.as_bytes());
    files(dir).into_iter().filter(|path| std::fs::read(path).is_ok_and(holds)).collect()
}

#[test]
fn no_file_keeps_the_text_or_the_labels_and_another_handle_finds_only_the_tombstone() {
    let dir = tempdir().unwrap();
    let eraser = tiny().open(&dir).unwrap();
    let other = tiny().open(&dir).unwrap();
    let kept = turn("kept", 200);
    let chat = other.conversation("private").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    chat.record(Meta::new().set("user", SECRET)).unwrap();
    for events in kept.chunks(20) {
        add(&other, events);
        chat.user(&String::from_iter((0..50_000).map(|_| rng.alphanumeric()))).unwrap();
    }
    other.compact().unwrap();
    chat.user(SECRET).unwrap();
    chat.project::<LastLine>().unwrap();
    let ids = Vec::from_iter(
        other.list(&Query::new().label("user", SECRET)).unwrap().into_iter().map(|it| it.conversation_id),
    );
    let fork = chat.fork("copy").unwrap();
    let anchor = chat.anchor().unwrap();
    let mut follower = chat.follow(anchor.position);
    let bytes = eraser.stats().unwrap().log_bytes;
    assert!(holders(&dir.path().join("views")).len() >= 2);

    assert!(
        matches!(eraser.erase(&ids, &Erasure::new()), Err(Error::HasForks(forks)) if forks == [id("copy")])
    );
    assert_eq!(
        eraser.erase(&ids, &Erasure::new().with_forks(true).reason("asked")).unwrap(),
        ["copy", "private"].map(id)
    );

    assert!(matches!(chat.project::<LastLine>(), Err(Error::Erased(_))));
    assert!(matches!(fork.transcript().last(1), Err(Error::Erased(_))));
    assert_eq!(refusal(chat.user("Again")).code(), RefusalCode::ConversationErased);
    let tombstone = follower.next_timeout(Duration::from_secs(30)).unwrap().unwrap();
    assert!(matches!(tombstone.event.body(), Body::Erased(it) if it.head == anchor.head));
    assert_eq!(other.list(&Query::new()).unwrap().len(), 1);
    drop((follower, chat, fork, other));

    assert_eq!(holders(dir.path()).first(), None);
    assert!(eraser.stats().unwrap().log_bytes + 350_000 < bytes);
    assert_eq!(lines(&eraser, "kept"), lines_of(&kept));
    let report = eraser.audit().allow_removals(true).verify_against(&[anchor]).unwrap();
    assert!(report.ok && report.erased == ["copy", "private"].map(id));
    assert_verifies(&eraser);
}

/// Both tombstones are at position 3, and that alone must not tie the two together.
#[test]
fn a_forks_id_that_was_used_again_is_not_erased_with_its_former_parent() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    // A family comes in the order of a hash map, so one pair would show the fault only half of the time.
    for number in 0..16 {
        let parent = store.conversation(format!("parent-{number}")).unwrap();
        parent.user("One").unwrap();
        let fork = parent.fork(format!("fork-{number}")).unwrap();
        parent.user("Two").unwrap();
        for chat in [&parent, &fork] {
            chat.delete().unwrap();
            assert_eq!(chat.user("Anew").unwrap().position.get(), 4);
        }
        let named = [parent.id().clone()];
        assert_eq!(store.erase(&named, &Erasure::new().with_forks(true)).unwrap(), named);
        assert_eq!(fork.transcript().all().unwrap().len(), 1);
    }
    assert_eq!(store.audit().verify().unwrap().problems, []);
}
