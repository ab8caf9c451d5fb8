//! What stays after a removal confirms no guess, and only a restore may write a removal.

use chatledger::*;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    each_new_line_but_a_random_delta_has_its_own_salt_which_a_retry_ignores,
    no_removal_leaves_a_hash_that_confirms_a_guess,
    an_imported_ui_message_has_an_id_that_tells_nothing_of_its_text,
    only_a_restore_brings_masked_lines_and_tombstones,
    a_chain_cannot_be_made_to_jump_out_of_reach
);

fn exported(store: &Store) -> Vec<String> {
    store.export(&store.conversation_ids().unwrap()).unwrap().map(Result::unwrap).collect()
}

fn salt_of(line: &str) -> Option<String> {
    line.parse::<Value>().unwrap()["salt"].as_str().map(String::from)
}

fn each_new_line_but_a_random_delta_has_its_own_salt_which_a_retry_ignores(site: &Site) {
    let store = site.open("a");
    let mut events = turn("c", 2);
    let counted =
        events[4].as_json().replace(events[4].id().as_str(), "00000000-0000-1000-8000-000000000001");
    events[4] = Event::from_json(&counted).unwrap();
    add(&store, &events);
    let stored = stored_lines(&store, "c");
    let salts = Vec::from_iter(stored.iter().map(|line| salt_of(line)));
    assert_eq!(
        Vec::from_iter(salts.iter().map(Option::is_some)),
        [true, true, true, false, true, true, true]
    );
    assert_eq!(std::collections::HashSet::<_>::from_iter(&salts).len(), salts.len());

    // The delta is read on a path of its own.
    let dir = tempdir().unwrap();
    let copy = Store::open(&dir).unwrap();
    api::call(&copy, "restore", &json!({"lines": lines_of(&events)}).to_string()).unwrap();
    assert_eq!(stored_lines(&copy, "c"), lines_of(&events));

    let salted = stored[0].replace(&salts[0].clone().unwrap(), &"A".repeat(22));
    for retry in [events[0].as_json(), &stored[0], &salted] {
        assert_eq!(store.append(Event::from_json(retry).unwrap()).unwrap().outcome, Outcome::Duplicate);
    }
    store.append(Event::from_json(&salted.replace(r#":"c""#, r#":"d""#)).unwrap()).unwrap();
    assert_eq!(salt_of(&stored_lines(&store, "d")[0]).unwrap(), "A".repeat(22));
    let weak = Event::from_json(&salted.replace(&"A".repeat(22), "1234"));
    assert_eq!(weak.unwrap_err().field(), Some("salt"));
}

fn no_removal_leaves_a_hash_that_confirms_a_guess(site: &Site) {
    let store = site.open("a");
    let guessable = |name: &str| {
        let event =
            json!({"eventId": "1", "format": "openai", "message": {"role": "user", "content": "PIN 739204"}});
        format!(r#"{{"kind":"message","conversationId":"{name}","event":{event}}}"#)
    };
    let names = ["erased", "deleted", "masked", "old-erased", "old-deleted"];
    for name in names {
        // An earlier release's lines have no salt.
        let read = if name.starts_with("old") { Event::restore } else { Event::from_json };
        store.append(read(&guessable(name)).unwrap()).unwrap();
    }
    let salt = salt_of(&stored_lines(&store, "masked")[0]).unwrap();
    store.erase(&[id("erased"), id("old-erased")], &Erasure::new().by("legal")).unwrap();
    for name in ["deleted", "old-deleted"] {
        store.conversation(name).unwrap().by("support").delete().unwrap();
    }
    add(&store, &[say("deleted", "Anew"), say("old-deleted", "Anew")]);
    assert_eq!(store.redact(&Redact::secrets(["739204"]).by("security")).unwrap().unsalted_events, 0);

    let export = exported(&store).concat();
    assert!(!export.contains(&salt));
    for name in names {
        let masked = guessable(name).replace("739204", "[redacted]");
        let digest = format!(r#"{},"redacted":"{}"}}"#, &masked[..masked.len() - 1], digest_in(&export));
        let head = Head::default().after(&guessable(name));
        assert!(!export.contains(&head.to_string()) && Head::default().after(&digest) != head, "{name}");
    }
    let count = |name| export.matches(&format!(r#""by":"{name}""#)).count();
    assert_eq!(["legal", "support", "security"].map(count), [2, 2, 1]);
    assert_verifies(&store);
    let dir = tempdir().unwrap();
    let copy = Store::open(&dir).unwrap();
    restore(&copy, exported(&store).into_iter().map(Ok));
    assert_eq!(exported(&copy), exported(&store));
}

fn an_imported_ui_message_has_an_id_that_tells_nothing_of_its_text(site: &Site) {
    let dir = tempdir().unwrap();
    let file = dir.path().join("chat.json");
    let import = |store: &Store, text: &str| {
        let message =
            |id, role, text| json!({"id": id, "role": role, "parts": [{"type": "text", "text": text}]});
        let history = json!([message("u", "user", text), message("a", "assistant", "Noted")]);
        std::fs::write(&file, history.to_string()).unwrap();
        let report = crate::agent_files::import(store, &file);
        (report.appended, report.duplicates)
    };
    let [store, guess] = [site.open("a"), Store::open(dir.path().join("guess")).unwrap()];
    assert_eq!([import(&store, "PIN 7392"), import(&guess, "PIN 0000")], [(2, 0); 2]);
    let first_id =
        |store: &Store| store.conversation("chat").unwrap().event_at(1).unwrap().unwrap().event.id().clone();
    assert_eq!(first_id(&store), first_id(&guess));

    assert_eq!(
        ["PIN 1111", "PIN 1111", "PIN 22222"].map(|text| import(&store, text)),
        [(1, 1), (0, 2), (1, 1)]
    );
    let transcript = store.conversation("chat").unwrap().replay::<Transcript>().unwrap();
    let shown = serde_json::to_string(&transcript).unwrap();
    assert!(transcript.len() == 2 && shown.contains("PIN 22222") && !shown.contains("PIN 1111"), "{shown}");
}

/// The digest that the one masked line carries.
fn digest_in(export: &str) -> &str {
    &export.split_once(r#","redacted":""#).unwrap().1[..64]
}

fn only_a_restore_brings_masked_lines_and_tombstones(site: &Site) {
    let dir = tempdir().unwrap();
    let source = Store::open(&dir).unwrap();
    add(&source, &["deleted", "erased", "masked"].map(|name| say(name, &format!("Text of {name}"))));
    source.delete(&[id("deleted")]).and_then(|_| source.append(say("deleted", "Anew"))).unwrap();
    source
        .erase(&[id("erased")], &Erasure::new())
        .and_then(|_| source.redact(&Redact::secrets(["of masked"])))
        .unwrap();

    let store = site.open("a");
    let export = exported(&source);
    for line in export.iter().filter(|line| !line.contains("Anew")) {
        let refusal = refusal(store.append(Event::from_json(line).unwrap()));
        assert!(
            refusal.code() == RefusalCode::InvalidEvent && refusal.to_string().contains("--restore"),
            "{line}"
        );
    }
    assert_eq!(store.conversation_ids().unwrap(), []);
    api::call(&store, "restore", &json!({"lines": export}).to_string()).unwrap();
    assert_eq!(exported(&store), export);
}

fn a_chain_cannot_be_made_to_jump_out_of_reach(site: &Site) {
    let store = site.open("a");
    let jump = |position: u64| {
        let event = json!({"eventId": "t", "position": position, "head": Head::default()});
        store.append(Event::restore(
            &json!({"kind": "deleted", "conversationId": "c", "event": event}).to_string(),
        )?)
    };
    assert_eq!(refusal(jump((1 << 53) - 1)).field(), Some("event.position"));
    jump(1 << 50).and_then(|_| store.append(say("c", "Use hunter2"))).unwrap();
    assert_eq!(store.redact(&Redact::secrets(["hunter2"])).unwrap().events, 1);
    assert_eq!(store.erase(&[id("c")], &Erasure::new()).unwrap(), [id("c")]);

    // An earlier release took any jump, and such a conversation must still take its tombstone.
    let beyond = json!({"eventId": "t", "position": (1u64 << 53) + 1, "head": Head::default()});
    let tombstone =
        Event::restore(&json!({"kind": "deleted", "conversationId": "c", "event": beyond}).to_string());
    assert!(matches!(tombstone.unwrap().body(), Body::Deleted(it) if it.position.get() == (1 << 53) + 1));
}
