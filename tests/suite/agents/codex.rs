//! Codex's threads, rewinds and forks.

use super::*;

#[test]
fn items_are_the_conversation_and_events_say_who_spoke_and_what_failed() {
    let it = machine();
    let mut rollout = Codex::legacy(1, json!({"base_instructions": {"text": "Be brief."}}));
    rollout.said("user", "<environment_context/>").prompt("Test it.");
    rollout
        .call("a", "Process exited with code 0\nOutput:\nExit code: 1")
        .call("b", "Exit code: 2\nOutput:\nNo");
    rollout.line("compacted", json!({"message": "In short."})).reply("It fails.").save(&it.today);
    write(
        &it.codex.join("session_index.jsonl"),
        json!({"id": codex_id(1), "thread_name": "Tests"}).to_string(),
    );

    import(&it.store, &it.codex);
    let expected = [
        "system: Be brief.",
        "added: <environment_context/>",
        "user: Test it.",
        "sh completed: Process exited with code 0\nOutput:\nExit code: 1",
        "sh error: Exit code: 2\nOutput:\nNo",
        "summary: In short.",
        "reply: It fails.",
    ];
    assert_eq!(outline(&it.store, &codex_id(1)), expected);
    let summary = summary(&it.store, &codex_id(1));
    assert_eq!((summary.title(), summary.tokens.output), (Some("Tests"), 30.0));
}

#[test]
fn a_rewind_and_a_fork_go_on_from_their_base_wherever_that_lies() {
    let it = machine();
    let mut first = Codex::paginated(1);
    let after_one = first.prompt("One.").reply("1").ordinal;
    first.prompt("Wrong.").reply("X").save(&it.today);
    import(&it.store, &it.codex);

    fs::remove_dir_all(it.codex.join("sessions")).unwrap();
    first.save(&it.codex.join("archived_sessions"));
    let mut segment = Codex::continuing(1, 2, 1, after_one);
    let after_two = segment.prompt("Two.").reply("2").ordinal;
    segment.prompt("Three.").reply("3").save(&it.today);
    let fork = Codex::continuing(3, 3, 2, after_two).prompt("Other.").reply("O").save(&it.today);
    import(&it.store, &fork);
    import(&it.store, &it.codex);

    let start = ["user: One.", "reply: 1", "user: Two.", "reply: 2"];
    assert_eq!(outline(&it.store, &codex_id(1)), [&start[..], &["user: Three.", "reply: 3"]].concat());
    assert_eq!(outline(&it.store, &codex_id(3)), [&start[..], &["user: Other.", "reply: O"]].concat());
    assert_eq!([1, 3].map(|thread| summary(&it.store, &codex_id(thread)).tokens.output), [40.0, 10.0]);
    assert_eq!(summary(&it.store, &codex_id(3)).labels["parent"], codex_id(1));
}

#[test]
fn an_older_fork_does_not_count_the_tokens_that_it_copied() {
    let it = machine();
    let mut parent = Codex::legacy(1, json!({}));
    parent.line("turn_context", json!({"turn_id": codex_id(2)})).prompt("One.").reply("1");
    let mut fork = Codex::legacy(3, json!({"forked_from_id": codex_id(1)}));
    fork.lines.extend(parent.lines);
    fork.total_tokens = parent.total_tokens;
    fork.line("turn_context", json!({"turn_id": codex_id(4)})).prompt("Two.").reply("2").save(&it.today);

    import(&it.store, &it.codex);
    assert_eq!(
        (outline(&it.store, &codex_id(3)).len(), summary(&it.store, &codex_id(3)).tokens.output),
        (4, 10.0)
    );
}

#[test]
fn a_file_that_is_rewritten_without_its_rolled_back_turns_adds_nothing() {
    let it = machine();
    let mut rollout = Codex::legacy(1, json!({}));
    let kept = rollout.prompt("One.").reply("1").lines.len();
    let dropped = kept..rollout.prompt("Wrong.").reply("X").roll_back(1).lines.len();
    rollout.prompt("Two.").reply("2").save(&it.today);
    import(&it.store, &it.codex);

    rollout.lines.drain(dropped);
    rollout.save(&it.today);
    assert_eq!(import(&it.store, &it.codex).appended, 0);
    assert_eq!(outline(&it.store, &codex_id(1)), ["user: One.", "reply: 1", "user: Two.", "reply: 2"]);
}

#[test]
fn a_codex_thread_that_format_2_imported_gets_only_what_is_new() {
    let it = machine();
    restore(&it.store, include_str!("../../formats/2/codex.jsonl").lines().map(|line| Ok(line.to_owned())));
    let mut rollout = Codex::legacy(1, json!({}));
    rollout.prompt("One.").reply("Two.").save(&it.today);
    assert_eq!(import(&it.store, &it.codex).appended, 0);
    rollout.prompt("Three.").save(&it.today);
    assert_eq!(import(&it.store, &it.codex).appended, 1);
    assert_eq!(outline(&it.store, &codex_id(1)), ["user: One.", "reply: Two.", "user: Three."]);
}

#[test]
fn a_fork_without_its_parents_header_counts_only_its_own_turn() {
    for has_turn_ids in [true, false] {
        let it = machine();
        let turn = |moment| if has_turn_ids { json!({"turn_id": codex_id(moment)}) } else { json!({}) };
        let mut parent = Codex::legacy(1, json!({}));
        parent.line("turn_context", turn(2)).prompt("One.").reply("1");
        if !has_turn_ids {
            parent.save(&it.today);
        }
        let mut fork = Codex::legacy(3, json!({"forked_from_id": codex_id(1)}));
        fork.lines.extend_from_slice(&parent.lines[1..]);
        fork.total_tokens = parent.total_tokens;
        fork.line("turn_context", turn(4)).prompt("Two.").reply("2").save(&it.today);

        import(&it.store, &it.codex);
        assert_eq!(summary(&it.store, &codex_id(3)).tokens.output, 10.0);
    }
}

#[test]
fn cache_writes_count_once_even_if_the_log_has_them_as_input() {
    let [fresh, earlier] = [machine(), machine()];
    for (it, key) in
        [(&earlier, "unknown"), (&earlier, "cache_write_input_tokens"), (&fresh, "cache_write_input_tokens")]
    {
        let mut rollout = Codex::paginated(1);
        rollout.prompt("Hi.").said("assistant", "Yes.");
        rollout.line("token_usage_record", json!({"usage": {"input_tokens": 100, key: 70}})).save(&it.today);
        import(&it.store, &it.codex);
    }
    let [fresh, earlier] = [fresh, earlier].map(|it| summary(&it.store, &codex_id(1)).tokens);
    assert_eq!(
        [fresh.input, fresh.cache_write, earlier.input, earlier.cache_write],
        [30.0, 70.0, 100.0, 0.0]
    );
}
