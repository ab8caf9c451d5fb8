//! Reads that an event loop makes itself, and the decoded events that all reads of items and state share.

use chatledger::{Json, Redact, StateChange, Store, api};

use super::world::World;

const READS: [(&str, &str); 5] = [
    ("items", r#""last":3,"positions":true"#),
    ("items", r#""last":2,"before":9"#),
    ("items", r#""at":7"#),
    ("state", r#""prefix":"""#),
    ("position", r#""at":null"#),
];

fn request(conversation: &str, fields: &str) -> String {
    format!(r#"{{"conversationId":"{conversation}",{fields}}}"#)
}

/// The writer's own handle, and another process's, are each compared with one that has nothing in memory.
#[test]
fn what_is_kept_in_memory_is_never_stale_whoever_has_written() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Store::options().checkpoint_bytes(512).open(&dir).unwrap();
    let (mut world, other) = (World::new(open(), 3), open());
    let mut ids = Vec::new();
    let mut answers_at_hand = 0;
    for step in 0..80 {
        world.step();
        let fresh = Store::options().read_only(true).cache_bytes(0).open(&dir).unwrap();
        ids.extend(fresh.conversation_ids().unwrap());
        ids.sort();
        ids.dedup();
        for (id, (operation, fields)) in ids.iter().flat_map(|id| READS.map(|read| (id, read))) {
            let request = request(id.as_str(), fields);
            let read = |store| api::call(store, operation, &request).map(|it| it.json).map_err(|it| it.code);
            let expected = read(&fresh);
            for store in [&world.store, &other] {
                if let Some(answer) = api::call_at_hand(store, operation, &request) {
                    assert_eq!(Ok(answer.json), expected, "step {step}, {operation} {request}");
                    answers_at_hand += 1;
                }
                assert_eq!(read(store), expected, "step {step}, {operation} {request}");
            }
        }
    }
    assert!(answers_at_hand > 300, "{answers_at_hand}");
}

#[test]
fn a_read_is_at_hand_after_this_processs_writes_and_not_after_anothers() {
    let dir = tempfile::tempdir().unwrap();
    let (ours, theirs) = (Store::open(&dir).unwrap(), Store::open(&dir).unwrap());
    let scope = ours.scope(["u1"]).unwrap();
    let chat = scope.conversation("c").unwrap();
    let last = request("c", r#""last":1"#);
    let at_hand = || api::call_at_hand(&scope, "items", &last).map(|answer| answer.json);
    let read = || api::call(&scope, "items", &last).unwrap().json;
    let said = |text: &str| format!(r#"[{{"role":"user","content":"{text}"}}]"#);

    chat.user("One").unwrap();
    assert_eq!((at_hand(), read(), at_hand()), (None, said("One"), Some(said("One"))));
    assert!(api::call_at_hand(&ours.scope(["u2"]).unwrap(), "items", &last).is_none());
    chat.user("Two").unwrap();
    chat.record(StateChange::new().set("step", Json::of(&2).unwrap())).unwrap();
    assert_eq!(at_hand(), Some(said("Two")));
    assert!(api::call_at_hand(&scope, "state", &request("c", r#""key":"step""#)).is_some());

    theirs.conversation("u1/c").unwrap().user("The code is 481516").unwrap();
    assert_eq!((at_hand(), read()), (None, said("The code is 481516")));
    theirs.redact(&Redact::secrets(["481516"])).unwrap();
    assert_eq!((at_hand(), read()), (None, said("The code is [redacted]")));
    theirs.conversation("u1/c").unwrap().delete().unwrap();
    assert_eq!(at_hand(), None);
}
