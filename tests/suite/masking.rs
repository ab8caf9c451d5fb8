//! What a secret turns into, and what a redaction must leave alone.

use chatledger::*;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::build::*;

const KEY: &str = "sk-7hQ2xVn9Zr4TbW8w";

fn store_with(events: &[(&str, Value)]) -> (TempDir, Store) {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    for (kind, event) in events {
        let mut event = event.clone();
        event.as_object_mut().unwrap().entry("eventId").or_insert(json!(Uuid::generate()));
        let line = json!({"kind": kind, "conversationId": "c", "event": event});
        store.append(Event::from_json(&line.to_string()).unwrap()).unwrap();
    }
    (dir, store)
}

fn message(format: &str, message: Value) -> (&'static str, Value) {
    ("message", json!({"format": format, "message": message}))
}

fn redact(store: &Store, secrets: &[&str]) -> Result<u64> {
    let report = store.redact(&Redact::secrets(secrets.iter().copied()));
    assert_verifies(store);
    report.map(|report| report.events)
}

#[test]
fn a_secret_is_found_across_parts_and_across_messages_that_a_context_joins() {
    let (start, end) = KEY.split_at(9);
    let text = |text| json!({"type": "text", "text": text});
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "s"});
    let reply = |text| message("gemini", json!({"role": "model", "parts": [{"text": text}]}));
    for events in [
        vec![message(
            "anthropic",
            json!({"role": "assistant", "content": [text(start), thinking, text(end)]}),
        )],
        vec![reply(start), reply(end)],
        vec![("state", json!({"set": {"draft": {"content": [start, end]}}}))],
    ] {
        let (_dir, store) = store_with(&events);
        assert_eq!(redact(&store, &[KEY]).unwrap(), events.len() as u64);
        let log = lines(&store, "c").concat();
        assert!(!log.contains(start) && !log.contains(end), "{log}");
    }
}

#[test]
fn a_secret_is_found_in_an_address() {
    let spellings = ["wJa%2Fl%2Br%20%C3%A9(", "wJa/l%2Br%20%C3%A9%28", "wJa%2fl%2br+%c3%a9%28"];
    let user =
        |key| message("openai", json!({"role": "user", "content": format!("/login?key={key}&next=1")}));
    let (_dir, store) = store_with(&spellings.map(user));
    redact(&store, &["wJa/l+r é("]).unwrap();
    assert_eq!(lines(&store, "c").concat().matches("/login?key=[redacted]&next=1").count(), 3);
}

#[test]
fn a_secret_is_masked_in_a_file_which_stays_base64_even_if_it_is_sent_again() {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
    // Its signs give the characters in which the alphabets differ.
    let secret = "sk-???>>>7hQ2xVn9Zr4T";
    let texts = ["", "a", "ab", "USER=ann\nKEY = "]
        .into_iter()
        .flat_map(|before| ["", "\n", "\n\n", "  \nPORT=80"].map(|after| format!("{before}{secret}{after}")));
    for (text, alphabet) in texts.flat_map(|text| [(text.clone(), BASE64_STANDARD), (text, BASE64_URL_SAFE)])
    {
        let url = format!("data:text/plain;base64,{}", alphabet.encode(&text));
        let part = json!({"type": "file", "mediaType": "text/plain", "url": url});
        let upload = json!({"id": "m", "role": "user", "parts": [part]});
        let (_dir, store) = store_with(&[message("ai-sdk", upload.clone())]);
        assert_eq!(redact(&store, &[secret]).unwrap(), 1, "{text}");
        let chat = store.conversation("c").unwrap();
        let again = chat.record(ProviderMessage::new(Provider::AiSdk, Json::of(&upload).unwrap())).unwrap();

        for position in [1, again.position.get()] {
            let line: Value = chat.event_at(position).unwrap().unwrap().event.as_json().parse().unwrap();
            let masked = line["event"]["message"]["parts"][0]["url"].as_str().unwrap();
            assert_eq!(masked.len(), url.len());
            let file =
                String::from_utf8(alphabet.decode(masked.split_once(',').unwrap().1).unwrap()).unwrap();
            let (before, after) = file.split_once("[redacted]").unwrap();
            let after = after.trim_start_matches('*');
            let (whole_before, whole_after) = text.split_once(secret).unwrap();
            assert!(whole_before.starts_with(before) && whole_before.len() - before.len() < 3, "{file}");
            assert!(whole_after.ends_with(after) && whole_after.len() - after.len() < 3, "{file}");
        }
    }
}

#[test]
fn masked_keys_stay_apart_and_go_on_matching_themselves() {
    let cards = ["4000123412341234", "5100123412341234", "6011123412341234", "3700123412341234"];
    let set = |card: &str, value| ("state", json!({"set": {format!("card/{card}"): value}}));
    let (_dir, store) = store_with(&[
        set(cards[0], "old"),
        set(cards[0], "first"),
        ("state", json!({"set": {cards[1]: "second", cards[2]: "removed"}})),
        ("state", json!({"remove": [cards[2]]})),
        set(cards[3], "later"),
    ]);
    redact(&store, &cards[..3]).and_then(|_| redact(&store, &cards[3..])).unwrap();
    let entries = store.conversation("c").unwrap().state().all().unwrap();
    let mut values = Vec::from_iter(entries.iter().map(|entry| entry.value.as_str()));
    values.sort();
    assert_eq!(values, [r#""first""#, r#""later""#, r#""second""#]);
    assert!(!lines(&store, "c").concat().contains("12341234"));
}

#[test]
fn json_inside_a_string_stays_json_at_every_depth() {
    let inner = r#"{"card": -4000123412341234.5e3}"#;
    let arguments = format!(r#"{{"card": 4000123412341234, "euros": 5, "inner": {}}}"#, json!(inner));
    let call = json!({"id": "c1", "type": "function", "function": {"name": "pay", "arguments": arguments}});
    let (_dir, store) = store_with(&[message("openai", json!({"role": "assistant", "tool_calls": [call]}))]);
    redact(&store, &["4000123412341234"]).unwrap();
    let input = json!(store.conversation("c").unwrap().open_calls().unwrap()[0].input);
    assert_eq!(input, json!({"card": "[redacted]", "euros": 5, "inner": r#"{"card": "[redacted]"}"#}));
}

#[test]
fn a_copy_that_was_cut_inside_the_secret_loses_its_start() {
    let (_dir, store) = store_with(&[("meta", json!({"set": {"title": format!("Use {}…", &KEY[..12])}}))]);
    redact(&store, &[KEY]).unwrap();
    assert_eq!(store.conversation("c").unwrap().summary().unwrap().title(), Some("Use [redacted]…"));
}

#[test]
fn a_pin_is_not_looked_for_in_times_counts_random_ids_files_or_an_adapters_references() {
    let picture = format!("data:image/png;base64,{}2026{}", "aB3".repeat(100), "xY7".repeat(100));
    let reply = json!({
        "eventId": "0f3a2026-aaaa-4bbb-8ccc-123456789abc",
        "occurredAt": "2026-03-01T09:30:00Z",
        "format": "openai",
        "message": {"role": "user", "content": [{"type": "image_url", "image_url": {"url": picture}}]},
        "usage": {"prompt_tokens": 2026},
    });
    let references = json!({"a": {"$ref": 2026}, "b": {"$list": ["messages", [[0, 2026]]]}});
    let (_dir, store) = store_with(&[
        ("message", reply),
        ("state", json!({"set": {"graph/value/000002026": references}})),
        ("state", json!({"remove": ["graph/value/000002026"]})),
        ("state", json!({"set": {"graph/value/000002027": {"pin": 2026, "$ref": "It is 2026"}}})),
    ]);
    let before = lines(&store, "c");
    assert_eq!(redact(&store, &["2026"]).unwrap(), 1);
    let after = lines(&store, "c");
    assert_eq!(after[..3], before[..3]);
    assert!(
        after[3].contains(r#""pin":"[redacted]""#) && after[3].contains("It is [redacted]"),
        "{}",
        after[3]
    );
}

#[test]
fn a_value_that_cannot_be_masked_or_searched_fails_the_redaction_and_is_named() {
    use base64::Engine;
    let serialized = |kind, bytes: &[u8]| json!({"graph/value/000000001": {"$serde": [kind, base64::engine::general_purpose::STANDARD.encode(bytes)]}});
    let number = [&[0x91, 0xce][..], &481516u32.to_be_bytes()].concat();
    for (set, is_clean) in [
        (serialized("msgpack", b"\xa5other"), true),
        (serialized("msgpack", KEY.as_bytes()), false),
        (serialized("msgpack", &number), false),
        (serialized("msgpack+aes", b"\x01\x02"), false),
        (json!({format!("graph/list/\"{KEY}\"/000000001"): 1}), false),
    ] {
        let (_dir, store) = store_with(&[("state", json!({"set": set}))]);
        let before = lines(&store, "c");
        let error = redact(&store, &[KEY, "481516"]).err().map(|error| error.to_string());
        assert_eq!(
            error.as_ref().is_none_or(|error| !error.contains("position 1 of `c`")),
            is_clean,
            "{set}"
        );
        assert_eq!(lines(&store, "c"), before);
    }
}

#[test]
fn each_view_marks_a_masked_message_and_no_other() {
    let say = |text| message("openai", json!({"role": "user", "content": text}));
    let (_dir, store) = store_with(&[say("Not [redacted]"), say(KEY)]);
    let chat = store.conversation("c").unwrap();
    let reply = chat.start_run("agent", "1.0.0").unwrap().message().unwrap();
    reply.text(KEY).and_then(|()| reply.text(" it is")).and_then(|()| reply.finish()).unwrap();
    redact(&store, &[KEY]).unwrap();
    for (operation, more, mark) in [
        ("transcript", json!({}), "/redacted"),
        ("transcript", json!({"as": "ui"}), "/metadata/redacted"),
        ("items", json!({"positions": true}), "/redacted"),
    ] {
        let mut request = more;
        request["conversationId"] = json!("c");
        let view: Vec<Value> =
            serde_json::from_str(&api::call(&store, operation, &request.to_string()).unwrap().json).unwrap();
        assert_eq!(
            Vec::from_iter(view.iter().map(|it| it.pointer(mark).is_some())),
            [false, true, true],
            "{request}"
        );
    }
}
