//! What holds for either agent: files that grow, break or come again, and folders of them.

use super::*;

/// A session that is rewound and compacted at random, and the number of its replies.
fn random_claude(random: &mut fastrand::Rng) -> (String, usize) {
    let mut session = Claude::new("s");
    let mut ends = vec![session.tip.clone()];
    for turn in 0..8 {
        if random.u8(..3) == 0 {
            session.tip = random.choice(&ends).unwrap().clone();
        }
        let [reply, first, second] = ["m", "a", "b"].map(|name| format!("{name}{turn}"));
        session.user(format!("Question {turn}")).call(&reply, &first, 1).result(&first, "A");
        session.call(&reply, &second, 10).result(&second, "B");
        if random.u8(..4) == 0 {
            session.compact("In short.", &[]);
        }
        ends.push(session.reply(&format!("Answer {turn}")).tip.clone());
    }
    (session.text(), 16)
}

fn random_codex(random: &mut fastrand::Rng) -> (String, usize) {
    let mut rollout = Codex::legacy(1, json!({}));
    for turn in 0..8 {
        rollout.roll_back(random.u64(..5).saturating_sub(2)).prompt(&format!("Question {turn}"));
        rollout
            .said("assistant", "Looking.")
            .call(&format!("call{turn}"), "A")
            .reply(&format!("Answer {turn}"));
    }
    (rollout.text(), 16)
}

#[test]
fn a_file_that_is_imported_while_it_grows_gives_what_it_gives_at_once() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (text, replies) =
            if seed % 2 == 0 { random_claude(&mut random) } else { random_codex(&mut random) };
        let name = if seed % 2 == 0 { "s".to_owned() } else { codex_id(1) };
        let [whole, grown] = [machine(), machine()];
        let file = whole.dir.path().join(".claude/s.jsonl");
        let mut cuts = Vec::from_iter((0..10).map(|_| random.usize(..text.len())).chain([text.len()]));
        cuts.sort_unstable();
        for cut in cuts {
            import(&grown.store, write(&file, &text[..cut]).parent().unwrap());
        }
        import(&whole.store, &file);

        assert_eq!(outline(&grown.store, &name), outline(&whole.store, &name), "seed {seed}");
        assert_eq!(context(&grown.store, &name), context(&whole.store, &name), "seed {seed}");
        for machine in [&whole, &grown] {
            assert_eq!(summary(&machine.store, &name).tokens.output, 10.0 * replies as f64, "seed {seed}");
        }
        assert_verifies(&grown.store);
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_events_and_a_broken_line_takes_no_other() {
    let clean = machine();
    let (session, _) = small_session(&clean.claude);
    import(&clean.store, &clean.claude);
    let text = session.text();
    for variant in [
        format!("\u{FEFF}{}", text.replace('\n', "\r\n\r\n")),
        text.replace(r#"":"#, r#"": "#).trim_end().to_owned(),
        text.replacen('\n', "\n{\"type\":\"user\",\"mess\n", 1),
    ] {
        let it = machine();
        import(&it.store, &write(&it.claude.join("s.jsonl"), &variant));
        assert_eq!(lines(&it.store, "s"), lines(&clean.store, "s"), "{variant}");
    }
}

#[test]
fn an_unchanged_file_is_read_again_only_if_its_conversation_has_changed() {
    let it = machine();
    let (mut session, _) = small_session(&it.claude);
    let unchanged_and_appended = || {
        let report = import(&it.store, &it.claude);
        (report.unchanged, report.appended)
    };
    assert_eq!([unchanged_and_appended(), unchanged_and_appended()], [(0, 3), (1, 0)]);

    it.store.conversation("s").unwrap().user("Mine.").unwrap();
    assert_eq!([unchanged_and_appended(), unchanged_and_appended()], [(0, 0), (1, 0)]);
    session.user("Three.").save(&it.claude);
    assert_eq!(unchanged_and_appended(), (0, 1));
    assert_eq!(outline(&it.store, "s"), ["user: One.", "reply: Two.", "user: Mine.", "user: Three."]);

    it.store.delete(&[id("s")]).unwrap();
    session.user("Four.").save(&it.claude);
    assert!(import(&it.store, &it.claude).skipped.keys().any(|what| what.contains("were deleted")));
    assert_eq!(unchanged_and_appended(), (1, 0));
    assert_eq!(it.store.conversation_ids().unwrap(), []);
    it.store.erase(&[id("s")], &Erasure::new()).unwrap();
    assert_eq!(import(&it.store, &it.claude).skipped["sessions whose conversations were erased"], 1);
}

#[test]
fn an_older_copy_of_a_session_takes_nothing_back() {
    let it = machine();
    let (mut session, _) = small_session(&it.dir.path().join("backup"));
    session.user("Three.").save(&it.claude);
    import(&it.store, &it.claude);
    assert_eq!(import(&it.store, &it.dir.path().join("backup")).appended, 0);
    assert_eq!(outline(&it.store, "s").len(), 3);
}

#[test]
fn a_message_that_cannot_be_stored_is_named_and_the_rest_of_its_session_is_kept() {
    let it = machine();
    let store = Store::options().max_event_bytes(1000).open(it.dir.path().join("small")).unwrap();
    Claude::new("s").user("x".repeat(1000)).reply("Long.").save(&it.claude);
    let report = store.import(&[&it.claude], &ImportOptions::new()).unwrap();
    assert!(report.refused == 1 && report.errors[0].contains("s.jsonl, line 2: too_large"), "{report:?}");
    assert_eq!(outline(&store, "s")[1], "reply: Long.");
}

#[test]
fn in_a_folder_each_file_is_imported_named_or_counted() {
    let it = machine();
    let folder = it.dir.path().join("mixed");
    small_session(&folder);
    for (name, content) in [
        (
            "tools.json",
            r#"{"id": "t", "messages": [{"role": "tool", "tool_call_id": "1", "content": "Yes"}]}"#,
        ),
        ("march/chat.json", r#"[{"role": "tool", "tool_call_id": "1", "content": "Yes"}]"#),
        ("may/chat.json", r#"[{"role": "tool", "tool_call_id": "1", "content": "No"}]"#),
        ("plain.json", r#"{"id": "p", "messages": [{"role": "user", "content": "Hi"}]}"#),
        ("gemini.json", r#"{"sessionId": "s", "projectHash": "h"}"#),
        ("share.jsonl", r#"{"conversations": [{"from": "human", "value": "Hi"}]}"#),
        ("rollout-1.jsonl.zst", "packed"),
        ("package.json", r#"{"name": "app"}"#),
        ("notes.txt", "Mine"),
        (".claude/plugins/sample.jsonl", r#"{"id": "x", "messages": [{"role": "user", "content": "Hi"}]}"#),
    ] {
        write(&folder.join(name), content);
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(&folder, folder.join("circle")).unwrap();

    let report = it.store.import(&[&folder], &ImportOptions::new()).unwrap();
    assert_eq!(it.store.conversation_ids().unwrap(), ["march/chat", "may/chat", "s", "t"].map(id));
    assert_eq!(report.errors.len(), 4, "{report:?}");
    for (error, saying) in report.errors.iter().zip(["compressed", "Gemini CLI", "--from", "ShareGPT"]) {
        assert!(error.contains(saying), "{error}");
    }
    assert_eq!((report.skipped["files that hold no history"], report.skipped["other files"]), (2, 1));
}

#[test]
fn a_title_is_what_was_asked_for_and_leaves_the_users_own() {
    let it = machine();
    let command =
        |name, args| format!("<command-name>{name}</command-name>\n<command-args>{args}</command-args>");
    let plan = command("/plan", "a shed");
    Claude::new("a")
        .user(command("/model", "big"))
        .user(&*plan)
        .reply("Yes.")
        .user("Thanks.")
        .save(&it.claude);
    Claude::new("b").user(command("/model", "big")).user("A fence.").reply("Yes.").save(&it.claude);
    Claude::new("c").user("<ide_selection>x</ide_selection>\nA gate.").save(&it.claude);
    let mut titled = Claude::new("d");
    it.store.conversation("d").unwrap().label("title", "Mine").unwrap();
    titled.user(plan).reply("Yes.").save(&it.claude);
    Codex::legacy(1, json!({}))
        .prompt("# Files mentioned by the user:\n\n## My request for Codex:\nA path.")
        .save(&it.today);

    it.store.import(&[&it.claude, &it.codex], &ImportOptions::new()).unwrap();
    let titles =
        ["a", "b", "c", "d", &codex_id(1)].map(|id| summary(&it.store, id).title().unwrap().to_owned());
    assert_eq!(titles, ["/plan a shed", "A fence.", "A gate.", "Mine", "A path."]);
}

#[test]
fn speech_and_calls_that_are_left_out_are_warned_of() {
    let it = machine();
    let mut session = Claude::new("s");
    session.user("Hi.").result("lost", "A").result("lost too", "B").line(json!({"type": "progress"}));
    session.line(json!({"type": "whisper", "message": {"content": "Psst."}})).save(&it.claude);
    Codex::legacy(1, json!({})).prompt("Hi.").line("response_item", json!({"type": "song"})).save(&it.today);

    let report = it.store.import(&[&it.claude, &it.codex], &ImportOptions::new()).unwrap();
    let warnings =
        Vec::from_iter(report.warnings.iter().map(|warning| warning.split_once(".jsonl, ").unwrap().1));
    let expected = [
        "line 6: messages of the type `whisper` were left out (1)",
        "line 3: results of no call were left out (2)",
        "line 4: items of the type `song` were left out (1)",
    ];
    assert_eq!(warnings, expected);
    assert_eq!(Vec::from_iter(report.skipped.keys()), ["`mode` lines", "`progress` lines"]);
}

#[test]
fn quoted_counts_and_offsets_with_no_colon_are_read() {
    let it = machine();
    let mut session = Claude::new("s");
    let mut rollout = Codex::legacy(1, json!({}));
    let claude = session.user("One.").reply("Two.").text();
    let codex = rollout.prompt("One.").reply("Two.").text();
    for (name, text) in [("s".to_owned(), claude), (codex_id(1), codex)] {
        let changed =
            text.replace("Z\"", "+0000\"").replace(r#""output_tokens":10"#, r#""output_tokens":"10""#);
        assert!(changed.contains("+0000") && changed.contains(r#""10""#));
        import(&it.store, &write(&it.dir.path().join(format!("{name}.jsonl")), changed));
        assert_eq!(summary(&it.store, &name).tokens.output, 10.0);
        let messages = it.store.conversation(&name).unwrap().transcript().all().unwrap();
        assert!(messages.iter().all(|message| message.time.created.is_some()), "{name}");
    }
}
