//! Claude Code's sessions, forks and subagents.

use super::*;

#[test]
fn a_reply_is_one_message_and_only_what_the_person_typed_is_the_users() {
    let it = machine();
    let mut session = Claude::new("s");
    session.user(json!([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "Run both."}]));
    let first_call = session.call("m", "a", 1).tip.clone();
    session.call("m", "b", 10).result("b", "two");
    // A parallel call's result hangs beside the path.
    let on_path = std::mem::replace(&mut session.tip, first_call);
    session.result("a", "one").tip = on_path;
    session.line(json!({"type": "attachment", "attachment": {"type": "queued_command", "commandMode": "prompt", "prompt": "Hurry."}}));
    session.line(json!({"type": "hologram"})).user("[Request interrupted by user]");
    session.line(
        json!({"type": "assistant", "isApiErrorMessage": true, "message": {"content": "API Error: 400"}}),
    );
    session.lines.push(json!({"type": "custom-title", "customTitle": "Both", "sessionId": "s"}));
    session.save(&it.claude);

    let report = import(&it.store, &it.claude);
    let expected = [
        "added: <ide_selection>x</ide_selection>",
        "user: Run both.",
        "Bash completed: one",
        "Bash completed: two",
        "user: Hurry.",
        "added: [Request interrupted by user]",
        "failed: API Error: 400",
    ];
    assert_eq!(outline(&it.store, "s"), expected);
    let summary = summary(&it.store, "s");
    assert_eq!(
        json!(summary.labels),
        json!({"source": "claude-code", "title": "Both", "directory": "/work"})
    );
    assert_eq!((summary.tokens.output, summary.message_count()), (10.0, 6));
    assert_eq!(report.skipped["`hologram` lines"], 1);
}

#[test]
fn what_was_rewound_is_in_the_log_and_hidden_and_a_stray_command_hides_nothing() {
    let it = machine();
    let mut session = Claude::new("s");
    let first_line = session.user("Shop.").tip.clone();
    let before = session.reply("For what?").tip.clone();
    session.user("Anchovies.").reply("Noted.").tip = before;
    session.user("Apples.").reply("Noted too.").tip = first_line;
    session.user("<bash-input>ls</bash-input>").save(&it.claude);

    import(&it.store, &it.claude);
    let expected = [
        "user: Shop.",
        "reply: For what?",
        "user: Apples.",
        "reply: Noted too.",
        "added: <bash-input>ls</bash-input>",
    ];
    assert_eq!(outline(&it.store, "s"), expected);
    assert_eq!(lines(&it.store, "s").iter().filter(|line| line.contains("Anchovies")).count(), 1);
    assert_eq!(summary(&it.store, "s").tokens.output, 30.0);
}

#[test]
fn after_a_compaction_the_context_has_the_summary_and_what_was_kept() {
    let it = machine();
    let mut session = Claude::new("s");
    let kept = session.user("Early.").reply("Forgotten.").user("Recent.").tip.clone();
    session.reply("Remembered.").compact("In short.", &[&kept]).user("Later.").save(&it.claude);

    import(&it.store, &it.claude);
    assert_eq!(outline(&it.store, "s").len(), 6);
    let context = context(&it.store, "s");
    let at = |text| context.find(text);
    assert!(at("Forgotten").is_none() && at("In short").is_some(), "{context}");
    assert!(
        at("In short") < at("Recent") && at("Recent") < at("Remembered") && at("Remembered") < at("Later"),
        "{context}"
    );
}

#[test]
fn forks_and_subagents_name_their_parent_and_count_only_their_own_tokens() {
    let it = machine();
    let mut original = Claude::new("s");
    original.user("One.").reply("Two.").save(&it.claude);
    // Of the copied lines, only the prompt keeps its old session.
    let mut fork = Claude { session: "fork".into(), ..original };
    fork.lines[2]["sessionId"] = "fork".into();
    fork.user("Three.").reply("Four.").save(&it.claude);
    let subagent = |name: &str, task: &str| {
        let mut lines = Claude::new("s");
        lines.user(task).reply("Done.");
        let text = lines.text().replace(r#""isSidechain":false"#, r#""isSidechain":true"#);
        write(&it.claude.join(format!("projects/-work/s/subagents/{name}.jsonl")), text)
    };
    write(
        &subagent("agent-a1b2c3d4e5f60718", "Count.").with_extension("meta.json"),
        r#"{"description": "Counting"}"#,
    );
    subagent("agent-a000000", "Warmup");

    let report = import(&it.store, &it.claude);
    assert_eq!((report.conversations, report.skipped["Claude Code's own warm-up requests"]), (3, 1));
    assert_eq!(outline(&it.store, "fork").len(), 4);
    for child in ["fork", "agent-a1b2c3d4e5f60718"] {
        let summary = summary(&it.store, child);
        assert_eq!((summary.labels["parent"].as_str(), summary.tokens.output), ("s", 10.0), "{child}");
    }
    assert_eq!(summary(&it.store, "agent-a1b2c3d4e5f60718").title(), Some("Counting"));
}

#[test]
fn a_large_output_comes_from_its_side_file_and_from_nowhere_else() {
    let it = machine();
    let preview = |path: &str| {
        format!("<persisted-output>\nFull output saved to: {path}\n\nPreview:\n1\n</persisted-output>")
    };
    write(&it.claude.join("projects/-work/s/tool-results/big.txt"), "1 to 1000");
    let elsewhere = write(&it.dir.path().join("notes.txt"), "Private");
    let mut session = Claude::new("s");
    session.user("Count.").call("m", "a", 1).result("a", &preview("/old/home/s/tool-results/big.txt"));
    session.call("n", "b", 1).result("b", &preview(elsewhere.to_str().unwrap())).save(&it.claude);

    let report = import(&it.store, &it.claude);
    let outline = outline(&it.store, "s");
    assert_eq!(outline[1], "Bash completed: 1 to 1000");
    assert!(outline[2].contains("Preview") && report.warnings[0].contains("only the preview"), "{outline:?}");
}

#[test]
fn only_what_the_person_typed_replaces_a_branch() {
    for stray in
        [None, Some(json!({"type": "progress"})), Some(json!({"type": "system", "subtype": "api_error"}))]
    {
        let it = machine();
        let mut session = Claude::new("s");
        let mid_turn = session.user("Tidy.").call("m", "a", 10).result("a", "ok").tip.clone();
        session.reply("Nearly.").tip = mid_turn.clone();
        session.reply("Done.").tip = mid_turn;
        stray.map(|line| session.line(line));
        let before = session.tip.clone();
        session.user("Wrong.").reply("Hidden.").tip = before;
        session.user("Thanks.").tip = Value::Null;
        session.reply("Welcome.").save(&it.claude);

        import(&it.store, &it.claude);
        let expected = [
            "user: Tidy.",
            "Bash completed: ok",
            "reply: Nearly.",
            "reply: Done.",
            "user: Thanks.",
            "reply: Welcome.",
        ];
        assert_eq!(outline(&it.store, "s"), expected);
    }
}

#[test]
fn replies_that_a_relay_gave_one_id_stay_apart_and_each_counts() {
    let it = machine();
    let text = |text| json!({"type": "text", "text": text});
    let mut session = Claude::new("s");
    session.user("One?").block("relay", text("Yes."), 10).user("Two?").block("relay", text("Yes."), 1);
    session.call("relay", "a", 10).result("a", "ok").block("relay", text("Done."), 10).save(&it.claude);

    import(&it.store, &it.claude);
    let expected =
        ["user: One?", "reply: Yes.", "user: Two?", "reply: Yes.", "Bash completed: ok", "reply: Done."];
    assert_eq!(outline(&it.store, "s"), expected);
    assert_eq!((summary(&it.store, "s").message_count(), summary(&it.store, "s").tokens.output), (5, 30.0));
}

#[test]
fn subagents_in_their_parents_file_are_conversations_unless_the_parent_was_deleted() {
    let mut session = Claude::new("s");
    session.user("Build.").call("m", "task", 10);
    let [cart, till] =
        ["cart", "till"].map(|name| as_subagents(&Claude::new(name).user(name).reply(name).lines));
    let without_subagents = session.clone();
    session.lines.extend([&cart[1], &till[1], &cart[2], &till[2]].map(Value::clone));
    session.result("task", "Both.");

    for is_deleted in [false, true] {
        let it = machine();
        without_subagents.save(&it.claude);
        import(&it.store, &it.claude);
        if is_deleted {
            it.store.conversation("s").unwrap().delete().unwrap();
        }
        session.save(&it.claude);
        import(&it.store, &it.claude);
        let mut subagents = Vec::new();
        for id in it.store.conversation_ids().unwrap().iter().filter(|id| id.as_str() != "s") {
            let summary = summary(&it.store, id.as_str());
            assert_eq!((summary.labels["parent"].as_str(), summary.tokens.output), ("s", 10.0));
            subagents.push(outline(&it.store, id.as_str()).join(", "));
        }
        subagents.sort();
        let both = ["user: cart, reply: cart", "user: till, reply: till"];
        assert_eq!(subagents, both[..if is_deleted { 0 } else { 2 }]);
    }
}

#[test]
fn a_side_question_counts_only_its_own_reply_and_a_greeting_is_no_conversation() {
    let it = machine();
    let (mut session, _) = small_session(&it.claude);
    let greeting = Claude::new("s").reply("Ready.").clone();
    for (name, agent) in
        [("aside_question-0123", session.user("By the way?").reply("No.").clone()), ("a0", greeting)]
    {
        let text = Claude { lines: as_subagents(&agent.lines), ..agent }.text();
        write(&it.claude.join(format!("projects/-work/s/subagents/agent-{name}.jsonl")), text);
    }
    assert_eq!(import(&it.store, &it.claude).conversations, 2);
    assert_eq!(summary(&it.store, "agent-aside_question-0123").tokens.output, 10.0);
}

#[test]
fn what_the_person_allowed_or_refused_is_an_approval_and_is_imported_once() {
    let it = machine();
    let mut session = Claude::new("s");
    session.user("Go.");
    for (call, source) in [("a", "user_temporary"), ("b", "config"), ("c", "user_reject")] {
        session.call(call, call, 1).result(call, "Output");
        session.lines.last_mut().unwrap()["permissionDecision"] = json!({"source": source});
    }
    session.save(&it.claude);
    import(&it.store, &it.claude);
    session.user("Thanks.").save(&it.claude);
    assert_eq!(import(&it.store, &it.claude).appended, 1);

    let transcript = json!(it.store.conversation("s").unwrap().transcript().all().unwrap());
    let approvals = [1, 2, 3].map(|index| &transcript[index]["content"][0]["approval"]);
    assert_eq!(
        json!(approvals),
        json!([{"status": "approved"}, null, {"status": "denied", "reason": "Output"}])
    );
}
