//! opencode 2: a live capture, an export and the database, alone and together.

use chatledger::*;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::agent_files::{import, outline, summary, write};

fn tokens() -> Value {
    json!({"input": 3, "output": 10, "reasoning": 0, "cache": {"read": 0, "write": 0}})
}

fn time(turn: u64) -> u64 {
    1_700_000_000_000 + 1000 * turn
}

/// A question and its answer, as stored messages.
fn stored_turn(turn: u64) -> [Value; 2] {
    [
        json!({"id": format!("msg_q{turn}"), "type": "user", "time": {"created": time(turn)}, "text": format!("Q{turn}")}),
        json!({"id": format!("msg_a{turn}"), "type": "assistant", "time": {"created": time(turn), "completed": time(turn)},
               "agent": "build", "model": {"id": "m", "providerID": "p"}, "finish": "stop", "cost": 1, "tokens": tokens(),
               "content": [{"type": "text", "text": format!("A{turn}")}]}),
    ]
}

fn export(turns: &[u64]) -> String {
    export_at(0, turns)
}

fn export_at(updated: u64, turns: &[u64]) -> String {
    let messages = Vec::from_iter(turns.iter().flat_map(|turn| stored_turn(*turn)));
    json!({"info": {"id": "ses_1", "title": "Quiz", "location": {"directory": "/work"}, "time": {"updated": time(updated)}},
           "messages": messages}).to_string()
}

fn said(turns: &[u64]) -> Vec<String> {
    turns.iter().flat_map(|turn| [format!("user: Q{turn}"), format!("reply: A{turn}")]).collect()
}

/// The events, and the turn that they have reached.
#[derive(Default)]
struct Capture(Vec<String>, u64);

impl Capture {
    fn event(&mut self, session: &str, name: &str, mut data: Value) -> &mut Self {
        data["sessionID"] = session.into();
        let event = json!({"id": format!("evt_{}", self.0.len()), "created": time(self.1) + 1, "type": format!("session.{name}"), "data": data});
        self.0.push(format!("data: {event}\n\n"));
        self
    }

    /// The step is started twice, as it is after a retry.
    fn turn(&mut self, session: &str, turn: u64) -> &mut Self {
        self.1 = turn;
        let question = format!("msg_q{turn}");
        let item = json!({"type": "user", "payload": {"text": format!("Q{turn}")}});
        self.event(session, "inbox.enqueued", json!({"inboxID": question, "item": item}));
        self.event(session, "inbox.delivered", json!({"inboxID": question}));
        let step = json!({"agent": "build", "model": {"id": "m", "providerID": "p"}});
        for (name, mut data) in [
            ("step.started", step.clone()),
            ("step.started", step),
            ("text.started", json!({"ordinal": 0})),
            ("text.delta", json!({"ordinal": 0, "delta": "A"})),
            ("text.ended", json!({"ordinal": 0, "text": format!("A{turn}")})),
            ("step.ended", json!({"finish": "stop", "cost": 1, "tokens": tokens()})),
        ] {
            data["assistantMessageID"] = format!("msg_a{turn}").into();
            self.event(session, name, data);
        }
        self
    }

    fn append_to(&self, store: &Store) {
        let events =
            Import::events(self.0.concat().as_bytes()).flatten().map(|(_, event)| event.unwrap()).collect();
        assert!(api::submit(store, events, OnRefusal::Stop).unwrap().iter().all(Result::is_ok));
    }
}

#[test]
fn a_capture_keeps_its_deltas_follows_a_revert_and_gives_a_fork_its_parents_messages() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut capture = Capture::default();
    capture.turn("ses_1", 1).turn("ses_1", 2).event("ses_1", "revert.committed", json!({"to": "msg_q2"}));
    let boundary = json!({"type": "before", "messageID": "msg_q3"});
    capture.turn("ses_1", 3).event("ses_2", "forked", json!({"parentID": "ses_1", "boundary": boundary}));
    capture.turn("ses_2", 4).append_to(&store);
    capture.append_to(&store);

    assert_eq!([outline(&store, "ses_1"), outline(&store, "ses_2")], [said(&[1, 3]), said(&[1, 4])]);
    assert_eq!(summary(&store, "ses_1").message_count(), 4);
    assert_eq!(summary(&store, "ses_2").labels["parent"], "ses_1");
    let mut lines = store.conversation("ses_1").unwrap().lines(0).unwrap();
    assert!(lines.any(|line| line.unwrap().contains("text.delta")));
}

#[test]
fn a_fork_at_an_idle_message_inherits_the_run_that_it_closed() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut capture = Capture::default();
    let idle = format!("msg_{}", capture.turn("ses_1", 1).0.len());
    capture.event("ses_1", "execution.succeeded", json!({})).turn("ses_1", 2);
    for (fork, side) in [("ses_2", "through"), ("ses_3", "before")] {
        capture.event(
            fork,
            "forked",
            json!({"parentID": "ses_1", "boundary": {"type": side, "messageID": idle}}),
        );
    }
    capture.turn("ses_2", 3).append_to(&store);
    assert_eq!([outline(&store, "ses_2"), outline(&store, "ses_3")], [said(&[1, 3]), said(&[1])]);
}

#[test]
fn importing_again_follows_a_revert_and_an_older_export_takes_nothing_back() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    for turns in [&[1, 2][..], &[1, 3, 4], &[1, 2], &[1, 3]] {
        import(&store, &write(&dir.path().join("export.json"), export(turns)));
    }
    assert_eq!(outline(&store, "ses_1"), said(&[1, 3, 4]));
    assert_eq!(summary(&store, "ses_1").cost, 4.0);
}

#[test]
fn an_import_fills_the_gaps_of_a_capture_in_order_and_counts_nothing_twice() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    Capture::default().turn("ses_1", 1).turn("ses_1", 3).append_to(&store);
    let file = write(&dir.path().join("export.json"), export(&[1, 2, 3, 4]));
    import(&store, &file);
    assert_eq!(import(&store, &file).appended, 0);
    assert_eq!(outline(&store, "ses_1"), said(&[1, 2, 3, 4]));
    assert_eq!(summary(&store, "ses_1").cost, 4.0);
}

#[test]
fn a_summary_of_version_1_keeps_its_tail_in_the_context_and_its_cost_in_the_total() {
    let user = |id: &str, part: Value| json!({"info": {"id": id, "role": "user", "time": {"created": 1}}, "parts": [part]});
    let text = |text: &str| json!({"id": format!("prt_{text}"), "type": "text", "text": text});
    let summary_info = json!({"id": "msg_4", "role": "assistant", "summary": true, "cost": 2, "tokens": tokens(),
                              "time": {"created": 1, "completed": 2}});
    let messages = [
        user("msg_1", text("Forgotten")),
        user("msg_2", text("Kept")),
        user("msg_3", json!({"id": "prt_3", "type": "compaction", "tail_start_id": "msg_2"})),
        json!({"info": summary_info, "parts": [text("Summary")]}),
    ];
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    import(
        &store,
        &write(
            &dir.path().join("v1.json"),
            json!({"info": {"id": "ses_1"}, "messages": messages}).to_string(),
        ),
    );

    let context = store.conversation("ses_1").unwrap().context(Provider::OpenAi).unwrap();
    let context = serde_json::to_string(&context).unwrap();
    assert!(!context.contains("Forgotten") && context.contains("Summary"), "{context}");
    assert!(context.find("Summary") < context.find("Kept"), "{context}");
    assert_eq!((summary(&store, "ses_1").cost, outline(&store, "ses_1").len()), (2.0, 3));
}

#[cfg(feature = "opencode")]
#[test]
fn an_upgraded_database_gives_each_message_once_with_its_parts_and_images() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    let file = dir.path().join("opencode.db");
    let database = rusqlite::Connection::open(&file).unwrap();
    let version_1 = r#"
        create table session (id, title, directory, parent_id, time_updated);
        create table message (id, session_id, time_created, data);
        create table part (id, message_id, session_id, data);
        insert into session values ('ses_1', 'Old', '/', null, 1);
        insert into message values ('msg_q1', 'ses_1', 1, '{"role": "user", "time": {"created": 1}}');
        insert into part values ('prt_1', 'msg_q1', 'ses_1', '{"type": "text", "text": "Q1"}');"#;
    database.execute_batch(version_1).unwrap();
    import(&store, &file);

    let upgrade = r#"
        create table session_v2 (id, title, directory, parent_id, fork_session_id, time_updated);
        create table session_message (id, session_id, type, seq, data);
        create table session_part (message_id, ordinal, data);
        create table blob (hash, mime, data);
        insert into session_v2 values ('ses_1', 'New', '/', null, null, 2);
        insert into session_part values ('msg_a2', 0, '{"type": "text", "text": "A2"}');
        insert into blob values ('c0ffee', 'image/png', x'010203');"#;
    database.execute_batch(upgrade).unwrap();
    let [mut copied, _] = stored_turn(1);
    copied["time"]["created"] = 1.into();
    let [mut question, mut answer] = stored_turn(2);
    question["files"] = json!([{"mime": "image/png", "uri": "media:c0ffee"}]);
    answer["content"] = json!([]);
    for (seq, message) in (0..).zip([copied, question, answer]) {
        let row = (message["id"].as_str(), message["type"].as_str(), seq, message.to_string());
        database.execute("insert into session_message values (?, 'ses_1', ?, ?, ?)", row).unwrap();
    }

    let fresh = Store::open(dir.path().join("fresh")).unwrap();
    for store in [store, fresh] {
        import(&store, &file);
        assert_eq!(outline(&store, "ses_1"), ["user: Q1", "user: Q2", "reply: A2"]);
        assert_eq!(summary(&store, "ses_1").title(), Some("New"));
        let messages = store.conversation("ses_1").unwrap().transcript().all().unwrap();
        assert_eq!(json!(messages[1])["files"][0]["uri"], "data:image/png;base64,AQID");
    }
}

#[test]
fn a_capture_repeats_nothing_that_was_imported() {
    let mut capture = Capture::default();
    capture.turn("ses_1", 1).turn("ses_1", 2).event("ses_1", "revert.committed", json!({"to": "msg_q2"}));
    capture.turn("ses_1", 3).turn("ses_1", 4);
    for imports in [&[&[1][..]][..], &[&[1, 2]], &[&[1, 3]], &[&[1, 2], &[1, 3]], &[&[1, 3, 4]]] {
        let dir = tempdir().unwrap();
        let store = Store::open(dir.path().join("store")).unwrap();
        for turns in imports {
            import(&store, &write(&dir.path().join("export.json"), export(turns)));
        }
        capture.append_to(&store);
        capture.append_to(&store);
        assert_eq!(outline(&store, "ses_1"), said(&[1, 3, 4]), "{imports:?}");
        assert_eq!(summary(&store, "ses_1").cost, 4.0, "{imports:?}");
    }
}

/// What some exports and pieces of a capture leave, when the second of four turns was reverted.
#[test]
fn no_order_of_exports_and_broken_captures_loses_a_turn_or_brings_back_a_reverted_one() {
    enum Source {
        Export(&'static [u64]),
        /// These events of the whole capture, in which a turn has eight and the revert is number 16.
        Captured(std::ops::Range<usize>),
    }
    use Source::*;
    let mut whole = Capture::default();
    whole.turn("ses_1", 1).turn("ses_1", 2).event("ses_1", "revert.committed", json!({"to": "msg_q2"}));
    whole.turn("ses_1", 3).turn("ses_1", 4);
    let cases: [(&[Source], &[u64], f64); 14] = [
        (&[Export(&[1, 3]), Captured(0..16), Captured(0..16)], &[1, 3], 3.0),
        (&[Export(&[1, 3]), Export(&[1, 2])], &[1, 3], 2.0),
        (&[Captured(0..16), Export(&[1, 3])], &[1, 3], 3.0),
        (&[Captured(0..16), Captured(17..25), Export(&[1, 3])], &[1, 3], 3.0),
        (&[Captured(0..16), Captured(25..33), Export(&[1, 3])], &[1, 3, 4], 4.0),
        (&[Captured(17..25), Captured(0..16), Export(&[1, 3])], &[1, 3], 3.0),
        (&[Captured(16..25), Export(&[1, 2])], &[1, 3], 2.0),
        (&[Captured(25..33), Export(&[1, 3])], &[1, 3, 4], 3.0),
        // These end, begin and pause in the middle of a reply.
        (&[Captured(0..6), Export(&[1, 3]), Captured(0..33)], &[1, 3, 4], 4.0),
        (&[Captured(6..25), Export(&[1, 3])], &[1, 3], 3.0),
        (&[Captured(0..6), Captured(7..8), Export(&[1])], &[1], 1.0),
        // These miss the reverted prompt and the start of a text, and begin a reply twice.
        (&[Captured(0..8), Captured(10..25), Export(&[1, 3])], &[1, 3], 3.0),
        (&[Captured(0..4), Captured(6..8), Export(&[1])], &[1], 1.0),
        (&[Captured(2..3), Captured(3..8), Export(&[1])], &[1], 1.0),
    ];
    for (number, (sources, turns, cost)) in cases.into_iter().enumerate() {
        let dir = tempdir().unwrap();
        let store = Store::open(dir.path().join("store")).unwrap();
        for source in sources {
            match source {
                Captured(events) => Capture(whole.0[events.clone()].to_vec(), 0).append_to(&store),
                Export(turns) => {
                    let file = write(&dir.path().join("export.json"), export(turns));
                    import(&store, &file);
                    assert_eq!(import(&store, &file).appended, 0, "case {number}");
                }
            }
        }
        assert_eq!(
            (outline(&store, "ses_1"), summary(&store, "ses_1").cost),
            (said(turns), cost),
            "case {number}"
        );
    }
}

#[test]
fn a_last_import_mends_whatever_a_capture_missed_and_older_exports_left() {
    let mut whole = Capture::default();
    whole.turn("ses_1", 1).turn("ses_1", 2).event("ses_1", "revert.committed", json!({"to": "msg_q2"}));
    whole.turn("ses_1", 3).turn("ses_1", 4);
    let exports: [&[u64]; 4] = [&[1], &[1, 2], &[1, 3], &[1, 3, 4]];
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let dir = tempdir().unwrap();
        let store = Store::open(dir.path().join("store")).unwrap();
        let import_turns = |turns| import(&store, &write(&dir.path().join("export.json"), export(turns)));
        let mut cuts = [(); 6].map(|()| rng.usize(..=whole.0.len()));
        cuts.sort();
        let mut story = Vec::new();
        for piece in cuts.chunks(2) {
            if let Some(turns) = exports.get(rng.usize(..6)) {
                import_turns(turns);
                story.push(format!("{turns:?}"));
            }
            Capture(whole.0[piece[0]..piece[1]].to_vec(), 0).append_to(&store);
            story.push(format!("{}..{}", piece[0], piece[1]));
        }
        import_turns(&[1, 3, 4]);
        assert_eq!(import_turns(&[1, 3, 4]).appended, 0, "{story:?}");
        assert_eq!(outline(&store, "ses_1"), said(&[1, 3, 4]), "{story:?}");
        assert!((3.0..=4.0).contains(&summary(&store, "ses_1").cost), "{story:?}");
    }
}

#[test]
fn an_import_follows_a_revert_that_no_message_has_followed() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    for (updated, turns, shown) in [
        (2, &[1, 2][..], &[1, 2][..]),
        (1, &[1], &[1, 2]),
        (4, &[1], &[1]),
        (3, &[1, 2, 3], &[1]),
        // The sixth prompt has the time at which it was typed, and the older export was made while it waited.
        (8, &[1, 6, 8], &[1, 6, 8]),
        (7, &[1], &[1, 6, 8]),
    ] {
        import(&store, &write(&dir.path().join("export.json"), export_at(updated, turns)));
        assert_eq!(outline(&store, "ses_1"), said(shown), "{turns:?} at {updated}");
    }
}

#[test]
fn a_session_can_be_renamed_back_but_not_by_an_older_export_nor_to_a_masked_title() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    let import_as = |title: &str, updated: u64| {
        let info = json!({"id": "ses_1", "title": title, "time": {"updated": updated}});
        let export = json!({"info": info, "messages": stored_turn(1)}).to_string();
        let appended = import(&store, &write(&dir.path().join("export.json"), export)).appended;
        (summary(&store, "ses_1").labels["title"].clone(), appended)
    };
    import_as("Quiz", 10);
    for (title, updated, shown, appended) in [
        ("Quiz", 20, "Quiz", 0),
        ("swordfish", 30, "swordfish", 1),
        ("Quiz", 20, "swordfish", 0),
        ("Quiz", 40, "Quiz", 1),
        ("swordfish", 30, "Quiz", 0),
    ] {
        assert_eq!(import_as(title, updated), (shown.to_owned(), appended), "{title} at {updated}");
    }
    store.redact(&Redact::secrets(["swordfish"])).unwrap();
    assert_eq!(import_as("swordfish", 50), ("Quiz".to_owned(), 0));
}
