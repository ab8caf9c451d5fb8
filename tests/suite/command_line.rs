//! The commands, as a user runs them.
#![cfg(feature = "cli")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use tempfile::tempdir;

use crate::binary::*;
use crate::build::*;

fn file(events: &[chatledger::Event]) -> String {
    lines_of(events).join("\n") + "\n"
}

#[test]
fn append_stops_at_a_refusal_names_its_line_and_keeps_what_came_before() {
    let dir = tempdir().unwrap();
    let [one, two] = ["One", "Two"].map(|text| file(&[say("c", text)]));
    let input = format!("{one}{}{two}", file(&[Script::new("c").delta("m", "Stray")]));

    run(dir.path(), "append --expect 0", &input).fails(1, "stdin, line 2: message_not_started");
    run(dir.path(), "log c", "").fails(1, "there is no conversation `c`");
    run(dir.path(), "append", &input).fails(1, "stdin, line 2: message_not_started");
    assert_eq!(unsalted(&run(dir.path(), "log c", "").ok()), one);

    let receipts = run(dir.path(), "append --keep-going --receipts", &input).fails(1, "1 refused").out;
    let outcomes = Vec::from_iter(receipts.lines().map(|line| json(line)["outcome"].take()));
    assert_eq!(outcomes, ["duplicate", "message_not_started", "appended"]);
    assert_eq!(unsalted(&run(dir.path(), "log c", "").ok()), one + &two);
}

#[test]
fn a_receipt_and_a_followed_line_come_while_the_input_is_still_open() {
    let dir = tempdir().unwrap();
    let line = file(&[say("c", "Two")]);
    run(dir.path(), "append", &file(&[say("c", "One")])).ok();
    let mut children =
        ["append --receipts", "log c --after 1 --follow"].map(|it| command(dir.path(), it).spawn().unwrap());
    children[0].stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
    let [receipt, followed] = children.each_mut().map(|child| {
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        child.kill().and_then(|()| child.wait()).unwrap();
        line.unwrap().unwrap()
    });
    assert_eq!((&json(&receipt)["position"], unsalted(&followed) + "\n"), (&2.into(), line));
}

#[test]
fn append_warns_when_it_has_skipped_everything_and_refuses_an_event_with_no_wrapper() {
    let dir = tempdir().unwrap();
    run(dir.path(), "append", r#"{"type": "server.heartbeat", "properties": {}}"#)
        .fails(0, "nothing was stored");
    run(dir.path(), "append", r#"{"eventId": "x", "type": "t", "data": {}}"#).fails(1, "lacks its wrapper");
    run(dir.path(), "append", r#"{"type": "user", "uuid": "1"}"#).fails(1, "use `import`");
}

#[test]
fn a_later_releases_events_are_kept_only_when_restoring() {
    let dir = tempdir().unwrap();
    let line = r#"{"kind":"poll","conversationId":"c","event":{"eventId":"1","votes":1.0}}"#;
    run(dir.path(), "append", line).fails(1, "append --restore");
    run(dir.path(), "append --restore", line).ok();
    assert_eq!(run(dir.path(), "export", "").ok().trim_end(), line);
}

#[test]
fn import_fails_when_it_recognises_nothing_and_names_an_export_that_it_cannot_read() {
    let dir = tempdir().unwrap();
    let store = dir.path().join("store");
    let chats = dir.path().join("chats");
    fs::create_dir(&chats).unwrap();
    run(&store, &format!("import {}", chats.display()), "").fails(1, "no history was recognized");

    let export = chats.join("conversations.json");
    fs::write(&export, r#"[{"title": "Hi", "mapping": {}}]"#).unwrap();
    for flags in ["--from openai", "--from codex", "--from claude-ai"] {
        run(&store, &format!("import {flags} {}", export.display()), "").fails(1, "of the `chatgpt` format");
    }
    let history = r#"{"id": "c", "messages": [{"role": "user", "content": "Hi"}]}"#;
    run(&store, "import -", history).fails(1, "--from");
    assert_eq!(json(&run(&store, "import --json --from openai -", history).ok())["appended"], 1);
}

#[test]
fn a_missing_path_stops_no_other_and_alone_leaves_no_store() {
    let dir = tempdir().unwrap();
    let [store, missing, present] = ["store", "missing", "c.json"].map(|name| dir.path().join(name));
    fs::write(&present, r#"{"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}"#).unwrap();
    run(&store, &format!("import {}", missing.display()), "").fails(2, "missing");
    assert!(!store.exists());

    let both =
        run(&store, &format!("import {} {}", missing.display(), present.display()), "").fails(2, "missing");
    assert!(both.err.contains("Created a store at"));
    assert!(run(&store, "show c", "").ok().contains("Hi"));
}

#[test]
fn show_gives_the_messages_around_a_position_and_a_replys_files() {
    let dir = tempdir().unwrap();
    let says = |number| format!(r#"{{"role": "user", "parts": [{{"text": "{number}"}}]}}"#);
    let draws = r#"{"role": "model", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}"#;
    let history =
        format!(r#"{{"id": "c", "contents": [{}, {draws}]}}"#, Vec::from_iter((1..20).map(says)).join(","));
    run(dir.path(), "import --from gemini -", &history).ok();

    for (position, first, last) in [(0, 1, 6), (2, 1, 7), (10, 5, 15), (99, 15, 20)] {
        let page = json(&run(dir.path(), &format!("show c --json --positions --around {position}"), "").ok());
        let positions = page.as_array().unwrap().iter().map(|message| message["position"].as_u64().unwrap());
        assert_eq!(Vec::from_iter(positions), Vec::from_iter(first..=last));
    }
    assert!(run(dir.path(), "show c --last 1", "").ok().contains("[image/png: inline]"));
}

/// One damaged conversation used to fail the whole list.
#[test]
fn list_marks_a_damaged_conversation_shows_the_others_and_fails() {
    let dir = tempdir().unwrap();
    for (conversation, text) in [("bad", "Refund 10 euros"), ("good", "Thanks")] {
        run(dir.path(), "append", &file(&[say(conversation, text)])).ok();
    }
    let segment = dir.path().join("log/00000001.active");
    let mut bytes = fs::read(&segment).unwrap();
    let at = bytes.windows(8).position(|window| window == b"10 euros").unwrap();
    bytes[at] = b'9';
    fs::write(&segment, bytes).unwrap();

    assert!(run(dir.path(), "list", "").fails(3, "DAMAGED").out.contains("Thanks"));
    let page = Server::start(dir.path(), "").ok("GET /v1/conversations", "");
    let is_damaged = [0, 1].map(|row| page["conversations"][row]["damage"].is_string());
    assert_eq!(is_damaged, [false, true], "{page}");
}

/// The tombstone had taken the label away, so the second run found nothing to erase and reported success.
#[test]
#[cfg_attr(windows, ignore = "it needs a Unix shell")]
fn erasing_by_label_fails_again_for_as_long_as_the_text_cannot_be_removed() {
    let dir = tempdir().unwrap();
    let label = chatledger::Event::new(&id("c"), chatledger::Meta::new().set("user", "u-17")).unwrap();
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(4 << 20).collect();
    run(dir.path(), "append", &file(&[label, say("other", &noise)])).ok();
    run(dir.path(), "compact", "").ok();

    // The limit on a file's size leaves room for a tombstone, and none for a second copy of the log.
    let script = r#"trap '' XFSZ; ulimit -f 2048; exec "$0" --store "$1" erase --where user=u-17"#;
    for _ in 0..2 {
        let output = Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_chatledger")])
            .arg(dir.path())
            .output();
        assert_eq!(output.unwrap().status.code(), Some(3));
        run(dir.path(), "verify --json", "").fails(0, r#""erased":["c"]"#);
    }
    run(dir.path(), "erase --where user=u-17", "").ok();
}

#[test]
fn following_a_log_ends_at_its_tombstone_and_also_past_it() {
    let dir = tempdir().unwrap();
    run(dir.path(), "append", &file(&[say("c", "Hi")])).ok();
    run(dir.path(), "erase c", "").ok();
    assert!(run(dir.path(), "log c --follow", "").ok().contains("erased"));
    assert_eq!(run(dir.path(), "log c --follow --after 2", "").ok(), "");
}

/// A string that was meant for a database used to become a folder, with the password in its name.
#[test]
fn a_connection_string_never_becomes_a_folder() {
    let dir = tempdir().unwrap();
    let output =
        command("mysql://app:sesame@localhost/app", "append").current_dir(&dir).stdin(Stdio::null()).output();
    let output = output.unwrap();
    assert!(
        !output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("sesame"),
        "{output:?}"
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn reading_creates_no_store_and_a_foreign_directory_is_left_alone() {
    let dir = tempdir().unwrap();
    run(dir.path().join("none"), "list", "").fails(1, "there is no store");
    fs::write(dir.path().join("notes.txt"), "Mine").unwrap();
    run(dir.path(), "append", &file(&[say("c", "Hi")])).fails(3, "holds `notes.txt`");
    assert_eq!(files(dir.path()), [dir.path().join("notes.txt")]);
}

#[test]
fn show_marks_what_is_unfinished_shortens_results_and_disarms_control_characters() {
    let dir = tempdir().unwrap();
    let chat = chatledger::Store::open(&dir).unwrap().conversation("c").unwrap();
    chat.user("\u{1b}[2JHello").unwrap();
    let reply = chat.start_run("support", "1.0.0").unwrap().message().unwrap();
    reply.tool_call("1", "read", "big.txt", Default::default()).unwrap();
    reply.tool_result("1", "x".repeat(5000), Default::default()).unwrap();

    let shown = run(dir.path(), "show c", "").ok();
    for expected in [r"\u{1b}[2JHello", "▸ read", "4,400 more characters; --full", "[unfinished]"] {
        assert!(shown.contains(expected), "{expected} is not in {shown}");
    }
    assert!(run(dir.path(), "show c --full", "").ok().contains(&"x".repeat(5000)));
    assert!(!run(dir.path(), "list", "").ok().contains('\u{1b}'));
}

#[test]
fn an_anchor_survives_growth_and_a_copy_and_exposes_a_rewritten_history() {
    let dir = tempdir().unwrap();
    let [store, copy, forged, anchors] = ["a", "b", "c", "anchors"].map(|name| dir.path().join(name));
    run(&store, "append", &file(&[say("c", "Refund 10 euros"), say("c", "Done")])).ok();
    fs::write(&anchors, run(&store, "anchor", "").ok()).unwrap();
    run(&store, "fork c d --at 1", "").ok();
    run(&store, "append", &file(&[say("c", "Thanks")])).ok();

    let export = run(&store, "export c", "").ok();
    let verify = format!("verify --views --anchor {}", anchors.display());
    run(&copy, "append", &export).ok();
    run(&forged, "append", &export.replace("10 euros", "99 euros")).ok();
    assert!(run(&store, &verify, "").ok().contains("1 matching anchor"));
    assert!(run(&copy, &verify, "").ok().contains("1 matching anchor"));
    run(&forged, &verify, "").fails(3, "not the one that was anchored");

    run(&store, "erase c", "").fails(1, "living forks share its events: d");
    assert_eq!(run(&store, "erase c --with-forks", "").ok(), "c\nd\n");
    run(&store, &verify, "").fails(3, "has been erased");
    assert!(run(&store, &format!("{verify} --allow-removals"), "").ok().contains("has been erased"));
}

#[test]
fn the_help_lists_each_command_in_a_group_and_each_has_an_example() {
    let help = run("none", "--help", "").ok();
    let groups = help.split_once("Read:\n").unwrap().1.split_once("Options:").unwrap().0;
    let names = Vec::from_iter(groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
    // The completions come from clap's own list of the commands.
    let script = run("none", "completions fish", "").ok();
    let offered = script.lines().filter(|line| line.contains("_needs_command"));
    let offered = offered.filter_map(|line| line.split_once(" -f -a \"")?.1.split('"').next());
    assert_eq!(names, Vec::from_iter(offered.filter(|name| *name != "help")));
    assert!(names.len() >= 40, "{names:?}");
    for name in names {
        let help = run("none", &format!("{name} --help"), "").ok();
        assert!(help.split_once("Examples:").is_some_and(|it| it.1.contains(name)), "{help}");
    }
}
