//! Redacting a secret, on both logs.

use chatledger::*;
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    a_secret_hidden_anywhere_is_found_in_no_decoded_byte_afterwards,
    a_retry_is_a_duplicate_and_a_delta_gives_up_its_id,
    anchors_hold_across_a_redaction_only_if_that_is_allowed,
    a_later_fork_vouches_for_what_it_inherits,
    thinking_that_was_signed_before_a_mask_is_not_sent
);

/// Every piece of it is rare, and it has what JSON escapes.
const SECRET: &str = "Zq7\"Xv\\9é🔑Kw/Jp3Qy";

fn exported(store: &Store) -> Vec<String> {
    store.export(&store.conversation_ids().unwrap()).unwrap().map(Result::unwrap).collect()
}

fn restored(lines: &[String], dir: &tempfile::TempDir) -> Store {
    let copy = tiny().open(dir).unwrap();
    add(&copy, &Vec::from_iter(lines.iter().map(|line| Event::restore(line).unwrap())));
    copy
}

/// All the strings of a value, and of the JSON inside those.
fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let inner = serde_json::from_str(text).map(|inner| strings(&inner));
            format!("{text}\n{}", inner.unwrap_or_default())
        }
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| format!("{key}\n{}", strings(value))).collect()
        }
        other => other.to_string(),
    }
}

/// The text as a JSON string, with random characters as `\u` escapes.
fn spell(text: &str, rng: &mut Rng) -> String {
    let mut spelled = String::from('"');
    for character in text.chars() {
        if rng.u8(..4) == 0 {
            spelled.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            let quoted = json!(character).to_string();
            spelled += &quoted[1..quoted.len() - 1];
        }
    }
    spelled + "\""
}

/// Records one turn with the secret at a random place. It may fork in the middle of the secret, and go on there.
fn hide(mut chat: Conversation, store: &Store, rng: &mut Rng) -> Conversation {
    let text = format!("before {SECRET} after");
    match rng.u8(..6) {
        0 => drop(chat.user(&text).unwrap()),
        1 => drop(chat.record(Meta::new().set("title", text).set(SECRET, "a key")).unwrap()),
        2 => {
            let mut data = spell(&text, rng);
            for _ in 0..rng.usize(..4) {
                data = spell(&format!("{{\"inner\":{data}}}"), rng);
            }
            let event = json!({"eventId": Uuid::generate(), "type": "note", "data": "DATA"});
            let line = json!({"kind": "custom", "conversationId": chat.id(), "event": event}).to_string();
            store.append(Event::from_json(&line.replace("\"DATA\"", &data)).unwrap()).unwrap();
        }
        3 => drop(chat.user(&format!("{}{text}", "padding ".repeat(5000))).unwrap()),
        _ => {
            let mut run = chat.start_run("agent", "1.0.0").unwrap();
            let mut reply = run.message().unwrap();
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let delta;
                (delta, rest) = rest.split_at(rest.ceil_char_boundary(rng.usize(1..6)));
                reply.text(delta).unwrap();
                if rng.u8(..20) == 0 {
                    reply.reasoning("in between").and_then(|()| reply.flush()).unwrap();
                    let fork = chat.fork(format!("fork-{}", rng.u64(..))).unwrap();
                    // The parent has no more than a start of the secret, which is not the secret.
                    chat.delete().unwrap();
                    chat = fork;
                    run = chat.resume_run(run.id()).unwrap();
                    reply = run.reply(reply.id().clone());
                }
            }
            reply.finish().and_then(|_| run.complete()).unwrap();
        }
    }
    chat
}

fn assert_is_nowhere(store: &Store) {
    let mut decoded = String::new();
    for line in exported(store) {
        decoded += &strings(&serde_json::from_str(&unsalted(&line)).unwrap());
    }
    for id in store.conversation_ids().unwrap() {
        let chat = store.conversation(&id).unwrap();
        let views = json!([chat.transcript().last(99).unwrap(), chat.summary().unwrap().labels]);
        decoded += &strings(&views);
    }
    decoded += &strings(&json!(store.list(&Query::new()).unwrap()));
    for piece in ["Zq7", "Xv", "é", "🔑", "Kw/", "Jp3", "Qy"] {
        assert!(!decoded.contains(piece), "`{piece}` is left");
    }
    assert!(decoded.contains("before [redacted]") && decoded.contains(" after"));
}

fn a_secret_hidden_anywhere_is_found_in_no_decoded_byte_afterwards(site: &Site) {
    let redactor = site.open("a");
    let other = site.open("b");
    for seed in 0..3 {
        let mut rng = Rng::with_seed(seed);
        let mut chats =
            Vec::from_iter((0..3).map(|number| other.conversation(format!("c{seed}-{number}")).unwrap()));
        for step in 0..24 {
            let chat = hide(chats.swap_remove(rng.usize(..chats.len())), &other, &mut rng);
            match rng.u8(..8) {
                0 => chats.push(chat.fork(format!("f{seed}-{step}")).unwrap()),
                1 => other.compact().unwrap(),
                2 => drop(other.list(&Query::new()).unwrap()),
                _ => drop(chat.transcript().last(2).and(chat.summary()).unwrap()),
            }
            chats.push(chat);
        }
        let deleted = other.conversation("deleted").unwrap();
        deleted.user(SECRET).and_then(|_| deleted.delete()).unwrap();
        let anchors = Vec::from_iter(chats.iter().map(|chat| chat.anchor().unwrap()));

        let found = redactor.redact(&Redact::secrets([SECRET]).dry_run(true)).unwrap();
        assert_eq!(anchors, Vec::from_iter(chats.iter().map(|chat| chat.anchor().unwrap())));
        assert_eq!(redactor.redact(&Redact::secrets([SECRET]).reason("leak")).unwrap(), found);
        assert!(found.events >= 24 && found.guessable_deltas == 0);

        if site.url.is_none() {
            for path in files(site.dir.path()) {
                let bytes = std::fs::read(&path).unwrap_or_default();
                assert!(!String::from_utf8_lossy(&bytes).contains("Jp3Qy"), "{} has it", path.display());
            }
        }
        let dir = tempdir().unwrap();
        for store in [&redactor, &other, &restored(&exported(&other), &dir)] {
            assert_is_nowhere(store);
            assert_verifies(store);
            assert_eq!(store.audit().allow_removals(true).verify_against(&anchors).unwrap().problems, []);
        }
        assert_eq!(redactor.redact(&Redact::secrets([SECRET])).unwrap().events, 0);
    }
}

fn a_retry_is_a_duplicate_and_a_delta_gives_up_its_id(site: &Site) {
    let store = site.open("a");
    let mut script = Script::new("c");
    let events = [
        say("c", "Use hunter2"),
        script.content("m", ContentFact::Started),
        script.delta("m", "It is hun"),
        script.delta("m", "te"),
        script.delta("m", "r2, then"),
    ];
    add(&store, &events);
    assert_eq!(store.redact(&Redact::secrets(["hunter2"])).unwrap().events, 4);

    assert!(add(&store, &events).iter().all(|receipt| receipt.outcome == Outcome::Duplicate));
    let other_facts =
        Event::with_id(&id("c"), events[0].id(), None, ProviderMessage::user("Use hunter3")).unwrap();
    assert_eq!(store.append(other_facts).unwrap().outcome, Outcome::Duplicate, "a guess was tested");
    let export = exported(&store).concat();
    assert!(export.contains(events[0].id().as_str()) && !export.contains(events[3].id().as_str()));
    let messages = json!(store.conversation("c").unwrap().transcript().all().unwrap()).to_string();
    assert!(messages.contains("It is [redacted]**, then"), "{messages}");
}

fn anchors_hold_across_a_redaction_only_if_that_is_allowed(site: &Site) {
    let store = site.open("a");
    let chat = store.conversation("c").unwrap();
    chat.user("Hello").unwrap();
    let untouched = [chat.anchor().unwrap()];
    chat.user("Use hunter2, and swordfish").unwrap();
    let before = [chat.anchor().unwrap()];
    store.redact(&Redact::secrets(["hunter2"])).unwrap();
    let between = [chat.anchor().unwrap()];
    let is_intact = |anchors: &[Anchor]| store.audit().verify_against(anchors).unwrap().ok;
    assert!(is_intact(&untouched) && !is_intact(&before) && is_intact(&between));

    store.redact(&Redact::secrets(["swordfish"]).only_in(&[id("c")])).unwrap();
    assert!(!is_intact(&between) && store.audit().allow_removals(true).verify_against(&before).unwrap().ok);
    assert!(lines(&store, "c")[1].contains("Use [redacted], and [redacted]"));

    let forged = Vec::from_iter(exported(&store).iter().map(|line| line.replace("Use", "Pay")));
    let dir = tempdir().unwrap();
    let problems = restored(&forged, &dir).audit().verify().unwrap().problems;
    assert!(problems[0].message.contains("no redaction vouches"), "{problems:?}");
}

fn a_later_fork_vouches_for_what_it_inherits(site: &Site) {
    let store = site.open("a");
    let chat = store.conversation("c").unwrap();
    chat.user("Use hunter2").unwrap();
    store.redact(&Redact::secrets(["hunter2"])).unwrap();
    chat.at(1).fork("fork").unwrap();
    chat.delete().and_then(|_| store.compact()).unwrap();
    assert_verifies(&store);
    assert_verifies(&restored(&exported(&store), &tempdir().unwrap()));
}

fn thinking_that_was_signed_before_a_mask_is_not_sent(site: &Site) {
    let turn = |chat: &Conversation, thought: &str| {
        chat.user("Go on").unwrap();
        let thinking = json!({"type": "thinking", "thinking": thought, "signature": "c2lnbmVk"});
        let reply = json!({"role": "assistant", "content": [thinking, {"type": "text", "text": "Done"}]});
        chat.add(Provider::Anthropic, reply).unwrap();
    };
    let sent = |chat: &Conversation| {
        let context = chat.context(Provider::Anthropic).unwrap();
        assert_eq!(context, Context::of(&chat.replay().unwrap(), Provider::Anthropic));
        let request = serde_json::to_value(context).unwrap();
        let thoughts = request["messages"].as_array().unwrap().iter();
        Vec::from_iter(thoughts.filter_map(|it| it["content"][0]["thinking"].as_str().map(str::to_owned)))
    };
    let store = site.open("a");
    let chat = store.conversation("c").unwrap();
    for thought in ["before", "with hunter2", "behind it"] {
        turn(&chat, thought);
    }
    store.redact(&Redact::secrets(["hunter2"])).unwrap();
    turn(&chat, "afterwards");
    assert_eq!(sent(&chat), ["before", "afterwards"]);
    assert_eq!(sent(&chat.at(6)), ["before"]);

    let fork = chat.at(6).fork("fork").unwrap();
    turn(&fork, "in the fork");
    assert_eq!(sent(&fork), ["before", "in the fork"]);
}

#[test]
fn what_cannot_be_masked_is_an_error_that_does_not_repeat_the_secret() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    store.conversation("about-hunter2").unwrap().user("Use hunter2").unwrap();

    let error = store.redact(&Redact::secrets(["hunter2"])).unwrap_err().to_string();
    assert!(error.contains("position 1 of a conversation") && !error.contains("hunter2"), "{error}");
    assert!(lines(&store, "about-hunter2")[0].contains("Use [redacted]"));
    assert_verifies(&store);
    for wrong in
        [Redact::secrets(["abc"]), Redact::secrets(["dact"]), Redact::secrets(["hunter2"]).reason("hunter2")]
    {
        assert_eq!(refusal(store.redact(&wrong)).code(), RefusalCode::InvalidEvent);
    }
}

#[test]
fn numbers_and_opencodes_deltas_are_masked_and_guessable_ids_are_counted() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let card = Custom::new("card", Json::of(&json!({"number": 4242424242424242u64})).unwrap());
    store.conversation("c").unwrap().record(card).unwrap();
    for (number, delta) in ["Card 42424242", "42424242."].into_iter().enumerate() {
        let data = json!({"timestamp": 5, "sessionID": "ses_1", "assistantMessageID": "msg_1", "textID": "t", "delta": delta});
        let event = json!({"id": format!("evt_{number}"), "type": "session.next.text.delta", "data": data});
        let line = json!({"kind": "session", "conversationId": "c", "event": event});
        // An earlier release stored them so, with no salt.
        store.append(Event::restore(&line.to_string()).unwrap()).unwrap();
    }
    let report = store.redact(&Redact::secrets(["4242424242424242"])).unwrap();
    assert_eq!((report.events, report.unsalted_events, report.guessable_deltas), (3, 2, 2));
    assert!(!lines(&store, "c")[..3].concat().contains("424242"));
    assert_verifies(&store);
}
