//! An import brings back no secret that was masked.

use super::*;

#[test]
fn importing_again_does_not_bring_back_a_secret_that_was_redacted() {
    let it = machine();
    let mut session = Claude::new("s");
    session
        .user("Use sk-0123456789.")
        .lines
        .push(json!({"type": "ai-title", "aiTitle": "Key sk-0123456789"}));
    session.save(&it.claude);
    import(&it.store, &it.claude);
    it.store.redact(&Redact::secrets(["sk-0123456789"])).unwrap();
    session.reply("Done.").save(&it.claude);
    assert_eq!(import(&it.store, &it.claude).appended, 1);
    assert!(!lines(&it.store, "s").concat().contains("sk-0123456789"));
}

#[test]
fn a_reply_that_grows_and_a_branch_that_returns_stay_masked() {
    let it = machine();
    let mut session = Claude::new("s");
    let start = session.user("Hello.").tip.clone();
    let branch = session.user("sk-0123456789").call("m", "a", 1).tip.clone();
    session.lines.last_mut().unwrap()["message"]["content"] =
        json!([{"type": "text", "text": "Got sk-0123456789"}]);
    session.save(&it.claude);
    import(&it.store, &it.claude);
    assert_eq!(it.store.redact(&Redact::secrets(["sk-0123456789"])).unwrap().events, 2);

    let grown = session.call("m", "b", 1).result("b", "Fine").tip.clone();
    assert_ne!(grown, branch);
    for (tip, text) in [(&grown, "More."), (&start, "Another way."), (&grown, "Back again.")] {
        session.tip = tip.clone();
        session.user(text).reply("Yes.").save(&it.claude);
        import(&it.store, &it.claude);
    }
    let shown = ["user: [redacted]", "reply: Got [redacted]", "Bash completed: Fine", "user: Back again."];
    assert_eq!(outline(&it.store, "s")[1..5], shown);
    assert!(!lines(&it.store, "s").concat().contains("0123456789"));
}

#[test]
fn no_id_that_an_import_makes_depends_on_the_text() {
    let event_ids = |pin| {
        let it = machine();
        Codex::legacy(1, json!({})).prompt(&format!("It is {pin}")).reply(pin).save(&it.today);
        let mut session = Claude::new("s");
        session.user(pin).lines.push(json!({"type": "ai-title", "aiTitle": pin}));
        session.save(&it.claude);
        it.store.import(&[&it.codex, &it.claude], &ImportOptions::new()).unwrap();
        [codex_id(1).as_str(), "s"].map(|id| lines(&it.store, id).concat().replace(pin, "PIN"))
    };
    assert_eq!(event_ids("739204"), event_ids("111111"));
}

#[test]
fn a_masked_secret_comes_back_neither_in_a_title_nor_in_a_subagent() {
    let it = machine();
    let mut session = Claude::new("s");
    session.user("Hi.").tip = Value::Null;
    session
        .user("<command-name>/use</command-name><command-args>sk-0123456789</command-args>")
        .save(&it.claude);
    import(&it.store, &it.claude);
    it.store.redact(&Redact::secrets(["sk-0123456789"])).unwrap();
    session.reply("Yes.").lines.extend(as_subagents(&Claude::new("a").user("sk-0123456789").lines));
    session.save(&it.claude);

    assert_eq!(import(&it.store, &it.claude).warnings.len(), 1);
    assert_eq!(it.store.conversation_ids().unwrap(), [id("s")]);
    assert!(!lines(&it.store, "s").concat().contains("sk-0123456789"));
}

#[test]
fn replies_that_the_log_has_as_one_stay_masked_when_they_are_parted() {
    let it = machine();
    let mut session = Claude::new("s");
    session.user("One?").block("relay", json!({"type": "text", "text": "Yes."}), 10);
    session.block("relay", json!({"type": "text", "text": "The key is sk-0123456789 for now."}), 10);
    session.lines[3]["timestamp"] = "2026-03-01T09:31:00.000Z".into();
    session.save(&it.claude);
    import(&it.store, &it.claude);
    it.store.redact(&Redact::secrets(["sk-0123456789"])).unwrap();

    let mut second = session.lines.pop().unwrap();
    second["parentUuid"] = "between".into();
    session.tip = session.lines[2]["uuid"].clone();
    session
        .line(json!({"type": "user", "uuid": "between", "message": {"content": "Two?"}}))
        .lines
        .push(second);
    session.save(&it.claude);
    import(&it.store, &it.claude);
    assert_eq!(outline(&it.store, "s")[2..], ["user: Two?", "reply: The key is [redacted] for now."]);
}
