//! What the viewer's operations promise the page. tests/web/ drives the page itself.
#![cfg(feature = "cli")]

use std::collections::HashMap;

use chatledger::api::Operation;
use chatledger::{Event, Store, viewer};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::build::{add, say, tiny};

fn ask<O: Operation>(store: &Store, request: Value) -> Value {
    let request: O = serde_json::from_value(request).unwrap();
    serde_json::to_value(request.run(store).unwrap()).unwrap()
}

/// The page keeps a section for as long as its revision stays, while the position moves both ways.
#[test]
fn a_window_is_a_slice_of_the_transcript_and_a_revision_names_one_body() {
    for seed in 0..4 {
        let dir = tempdir().unwrap();
        let store = tiny().open(dir.path()).unwrap();
        let lines = crate::chatter::conversation("c", seed, 150);
        let events: Vec<_> = lines.iter().map(|line| Event::from_json(line).unwrap()).collect();
        add(&store, &events);

        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bodies = HashMap::new();
        for at in 1..=events.len() as u64 {
            let around = if rng.bool() { at } else { rng.u64(1..=at) };
            let request =
                json!({"conversationId": "c", "at": at, "around": around, "earlier": 3, "later": 2});
            let window = ask::<viewer::ShowSections>(&store, request);
            let mut shown = Vec::new();
            for section in window["sections"].as_array().unwrap() {
                let body = &section["body"];
                let before = bodies.entry(section["revision"].to_string()).or_insert_with(|| body.clone());
                assert_eq!(before, body, "seed {seed}, at {at}");
                if !body["message"].is_null() {
                    shown.push(json!([body["start"], body["message"]["id"], body["message"]["isFinished"]]));
                }
            }

            let all = store.conversation("c").unwrap().at(at).transcript().all().unwrap();
            let up_to_middle = all.partition_point(|message| message.position.get() <= around);
            let slice = &all[up_to_middle.saturating_sub(4)..all.len().min(up_to_middle + 2)];
            let expected: Vec<_> = slice.iter().map(|it| json!([it.position, it.id, it.finished])).collect();
            assert_eq!(shown, expected, "seed {seed}, at {at}");
            assert_eq!(window["hasLater"], up_to_middle + 2 < all.len());
        }
    }
}

#[test]
fn the_models_add_up_to_the_totals() {
    for seed in 0..4 {
        let dir = tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let lines = crate::chatter::edited_conversation("c", seed, 150);
        add(&store, &Vec::from_iter(lines.iter().map(|line| Event::from_json(line).unwrap())));
        let models = ask::<viewer::ListModels>(&store, json!({"conversationId": "c", "at": 9999}));
        let inputs = models.as_array().unwrap().iter().map(|it| it["tokens"]["input"].as_f64().unwrap());
        let total = store.conversation("c").unwrap().summary().unwrap().tokens.input;
        assert!(total > 0.0 && inputs.sum::<f64>() == total, "seed {seed}: {models}");
    }
}

#[test]
fn a_family_is_one_row_even_if_a_parent_is_gone_or_labels_lead_in_a_circle() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let chat = |id: &str| store.conversation(id).unwrap();
    for (id, parent) in [("a", "b"), ("b", "a"), ("orphan", "nobody"), ("helper", "main")] {
        chat(id).label("parent", parent).unwrap();
    }
    chat("main").user("Hi").unwrap();
    chat("helper").fork("retry").unwrap();
    let families = |limit: usize| {
        let found = ask::<viewer::Find>(&store, json!({"limit": limit}));
        let id = |row: &Value| row["conversationId"].as_str().unwrap().to_owned();
        let family =
            |row: &Value| [row].into_iter().chain(row["members"].as_array().unwrap()).map(id).collect();
        let families: Vec<Vec<_>> = found["conversations"].as_array().unwrap().iter().map(family).collect();
        (Vec::from_iter(families.iter().map(|ids| ids.join(" "))).join(", "), found["hasMore"] == true)
    };
    assert_eq!(families(3), ("main retry helper, orphan, a b".to_owned(), false));
    assert_eq!(families(1), ("main retry helper".to_owned(), true));
}

#[test]
fn a_section_that_the_page_knows_is_not_sent_again() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    add(&store, &[say("c", "One"), say("c", "Two")]);
    let window = |at: u64, known: &Value| {
        let request =
            json!({"conversationId": "c", "at": at, "around": at, "earlier": 9, "later": 9, "known": known});
        ask::<viewer::ShowSections>(&store, request)["sections"].take()
    };
    let first = window(1, &json!(""))[0]["revision"].take();
    let sections = window(2, &first);
    assert_eq!(sections[0], json!({"revision": first}));
    assert_eq!(sections[1]["body"]["message"]["blocks"][0]["text"]["text"], "Two");
}

#[test]
fn parts_of_a_text_fit_together_wherever_they_are_cut() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let text = "aé漢😀";
    add(&store, &[say("c", text)]);
    let part = |from: usize, to: usize| {
        let request =
            json!({"conversationId": "c", "at": 1, "source": "message/1/text", "from": from, "to": to});
        ask::<viewer::ReadText>(&store, request).as_str().unwrap().to_owned()
    };
    for cut in 0..text.len() + 2 {
        assert_eq!(part(0, cut) + &part(cut, 99), text);
    }
    assert_eq!(part(7, 2), "");
}
