//! Followers of the whole store, through a failover that loses commits which they have had.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Child;

use super::*;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn followers_live_through_a_failover() {
    let primary = Cluster::start("", "");
    let replica = primary.replica();
    let url = format!(
        "host=127.0.0.1,127.0.0.1 port={},{} user=postgres target_session_attrs=read-write",
        primary.port, replica.port
    );
    let dir = tempfile::tempdir().unwrap();
    let append = |said: &[(&str, &str)]| {
        let events = Vec::from_iter(said.iter().map(|(name, text)| say(name, text)));
        run(&url, "append", &lines_of(&events).join("\n")).ok();
    };
    append(&[("a", "Kept"), ("b", "Kept")]);
    let [mut feed, _tables, mut sync] = ["changes -f", "tables t.db -f", "sync copy -f"]
        .map(|arguments| Running(command(&url, arguments).current_dir(&dir).spawn().unwrap()));

    let mut changes = BufReader::new(feed.0.stdout.take().unwrap()).lines().map(|line| json(&line.unwrap()));
    let mut held = BTreeMap::<(String, u64), String>::new();
    let mut await_feed_and_tables = |expected: &str| {
        let texts = |held: &BTreeMap<_, String>| Vec::from_iter(held.values().cloned()).join(" ");
        while texts(&held) != expected {
            let change = changes.next().unwrap();
            let name = change["conversationId"].as_str().unwrap_or_default().to_owned();
            if let Some(text) = change["event"]["event"]["message"]["content"].as_str() {
                held.insert((name, change["position"].as_u64().unwrap()), text.into());
            } else if change["type"] == "reset" {
                assert_eq!(change["reason"], "restored");
                held.retain(|(other, _), _| *other != name);
            }
        }
        let query = "select group_concat(text, ' ' order by conversation_id, position) from messages";
        let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE;
        let tables = || rusqlite::Connection::open_with_flags(dir.path().join("t.db"), flags);
        wait_until(|| {
            tables().and_then(|db| db.query_row(query, [], |row| row.get(0))) == Ok(expected.to_owned())
        });
    };
    let await_copy = |name: &str, text: &str| {
        wait_until(|| run(dir.path().join("copy"), &format!("log {name}"), "").out.contains(text));
    };
    await_feed_and_tables("Kept Kept");

    replica.catch_up_with(&primary);
    replica.shell("pg_ctl stop -D data");
    append(&[("a", "Lost"), ("lost", "Lost")]);
    await_feed_and_tables("Kept Lost Kept Lost");
    await_copy("lost", "Lost");

    primary.shell("pg_ctl stop -D data -m immediate");
    replica.shell("pg_ctl start -D data -l log; pg_ctl promote -D data");
    append(&[("a", "Other"), ("b", "New")]);
    await_feed_and_tables("Kept Other Kept New");
    // The copy keeps what the store has lost, and says where they differ.
    await_copy("b", "New");
    let mut notes = BufReader::new(sync.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("`a` has gone its own way")));
    await_copy("a", "Lost");
}
