//! The store as SQL tables.

use std::path::Path;
use std::thread;

use chatledger::{CursorFault, Erasure, Error, Event, Message, Position, Query, Store};
use rusqlite::Connection;
use rusqlite::types::Value;

use super::world::*;
use crate::build::*;
use crate::chatter;
use crate::site::Site;

on_both_logs!(tables_that_are_kept_up_equal_fresh_ones);

fn sql(file: &Path, query: &str) -> Vec<String> {
    let db = Connection::open(file).unwrap();
    let mut statement = db.prepare(query).unwrap();
    let columns = statement.column_count();
    let cell = |value| match value {
        Value::Null => "null".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => format!("{number:.6}").trim_end_matches('0').trim_end_matches('.').to_owned(),
        Value::Text(text) => text,
        Value::Blob(_) => unreachable!(),
    };
    let rows = statement
        .query_map([], |row| Ok(Vec::from_iter((0..columns).map(|it| cell(row.get_unwrap(it)))).join("|")));
    rows.unwrap().map(Result::unwrap).collect()
}

/// All but the usage of deleted conversations, which only a file that saw them has.
pub fn rows(file: &Path) -> Vec<Vec<String>> {
    let usage = "usage join chatledger_progress using (conversation_id) where position >= first";
    let tables = ["conversations", "labels", "state", "messages", "tool_calls", usage];
    tables.map(|table| sql(file, &format!("select * from {table} order by 1, 2, 3"))).into()
}

pub fn fresh_rows(store: &Store) -> Vec<Vec<String>> {
    let dir = tempfile::tempdir().unwrap();
    store.tables(dir.path().join("fresh.db")).unwrap();
    rows(&dir.path().join("fresh.db"))
}

fn tables_that_are_kept_up_equal_fresh_ones(site: &Site) {
    let mut world = World::new(site.open("a"), 5);
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("kept.db");
    for round in 0..30 {
        (0..world.rng.usize(1..4)).for_each(|_| world.step());
        // Two at once take turns.
        thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(|| world.store.tables(&file).unwrap()))));
        assert_eq!(rows(&file), fresh_rows(&world.store), "round {round}");
        assert_in_no_file(dir.path(), &world.removed_words());
        let listed = world.store.list(&Query::new()).unwrap();
        let messages: u64 = listed.iter().map(|row| row.messages).sum();
        let counts = "select (select count(*) from conversations), count(*) from messages";
        assert_eq!(sql(&file, counts), [format!("{}|{messages}", listed.len())]);
    }
    assert_eq!(world.store.tables(&file).unwrap(), Default::default());
}

/// They are long enough that the index gives only their ends, and their edits and results reach far back.
#[test]
fn a_copy_of_a_transcript_keeps_up_through_since() {
    let dir = tempfile::tempdir().unwrap();
    let store = tiny().open(&dir).unwrap();
    for seed in 0..7 {
        let name = format!("c{seed}");
        let chat = store.conversation(&name).unwrap();
        let (mut copy, mut position) = (Vec::<Message>::new(), Position::default());
        for lines in chatter::edited_conversation(&name, seed, 400).chunks(5) {
            add(&store, &Vec::from_iter(lines.iter().map(|line| Event::from_json(line).unwrap())));
            let (from, messages) = chat.transcript().since(position).unwrap();
            copy.retain(|message| message.position < from);
            copy.extend(messages);
            position = chat.position().unwrap();
            let all = chat.transcript().all().unwrap();
            let first_difference = (0..all.len().max(copy.len())).find(|at| copy.get(*at) != all.get(*at));
            assert_eq!(
                first_difference.map(|at| (copy.get(at), all.get(at))),
                None,
                "seed {seed}, at {position}"
            );
        }
    }
    add(&store, &Vec::from_iter((0..300).map(|_| say("plain", "Hi"))));
    assert_eq!(store.conversation("plain").unwrap().transcript().since(299).unwrap().1.len(), 1);
}

#[test]
fn usage_adds_up_to_each_summary() {
    let dir = tempfile::tempdir().unwrap();
    let (store, file) = (Store::open(dir.path().join("store")).unwrap(), dir.path().join("t.db"));
    let scripts =
        Vec::from_iter((0..14).map(|seed| chatter::edited_conversation(&format!("c{seed}"), seed, 300)));
    for start in (0..300).step_by(60) {
        let lines = scripts.iter().flat_map(|script| &script[start..start + 60]);
        add(&store, &Vec::from_iter(lines.map(|line| Event::from_json(line).unwrap())));
        store.tables(&file).unwrap();
    }
    let listed = store.list(&Query::new()).unwrap();
    assert!(listed.iter().any(|row| row.tokens.input > 0.0));
    for row in listed {
        let query = format!(
            "select total(input), total(output) from usage where conversation_id = '{}'",
            row.conversation_id
        );
        assert_eq!(sql(&file, &query), [format!("{}|{}", row.tokens.input, row.tokens.output)]);
    }
}

fn reply(conversation: &str, fields: &str, tokens: u64) -> Event {
    let (id, usage) =
        (chatledger::Uuid::generate(), format!(r#"{{"prompt_tokens":{tokens},"completion_tokens":10}}"#));
    let message = r#""format":"openai","message":{"role":"assistant","content":"Yes"}"#;
    let event = format!(r#"{{"eventId":"{id}",{message},"model":"m","usage":{usage}{fields}}}"#);
    Event::from_json(&format!(r#"{{"kind":"message","conversationId":"{conversation}","event":{event}}}"#))
        .unwrap()
}

#[test]
fn a_request_counts_once_and_outlives_a_deletion_and_a_restore() {
    let dir = tempfile::tempdir().unwrap();
    let (place, file) = (dir.path().join("store"), dir.path().join("t.db"));
    let usage = |store: &Store| {
        store.tables(&file).unwrap();
        sql(&file, "select conversation_id, input from usage order by 2")
    };
    let store = Store::open(&place).unwrap();
    add(&store, &[reply("a", r#","messageId":"m1""#, 1), reply("deleted", "", 2), reply("erased", "", 3)]);
    store.conversation("a").unwrap().fork("fork").unwrap();
    add(&store, &[reply("fork", r#","replaces":"m1""#, 1), reply("fork", "", 4)]);
    assert_eq!(usage(&store), ["a|1", "deleted|2", "erased|3", "fork|4"]);
    store.delete(&[id("deleted")]).unwrap();
    store.erase(&[id("erased")], &Erasure::new()).unwrap();
    add(&store, &[reply("deleted", "", 5)]);
    let kept = ["a|1", "deleted|2", "fork|4", "deleted|5"];
    assert_eq!(usage(&store), kept);

    store.backup(dir.path().join("backup")).unwrap();
    add(&store, &[reply("a", "", 6), reply("lost", "", 7)]);
    assert_eq!(usage(&store).len(), 6);
    drop(store);
    put_back(&dir.path().join("backup"), &place);
    let store = Store::open(&place).unwrap();
    assert_eq!(usage(&store), kept);
    assert_eq!(rows(&file), fresh_rows(&store));
}

/// SQLite's `secure_delete` left copies of rows that it had moved between pages.
#[test]
fn deleted_text_leaves_a_file_whose_rows_have_moved() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    let files = tempfile::tempdir().unwrap();
    let file = files.path().join("t.db");
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let text = |number, rng: &mut fastrand::Rng| format!("secret{number}z").repeat(rng.usize(1..50));
        add(
            &store,
            &Vec::from_iter((0..12).map(|number| say(&format!("c{number}"), &text(number, &mut rng)))),
        );
        store.tables(&file).unwrap();
    }
    // With a reader, the write-ahead log stays when the update ends.
    let reader = Connection::open(&file).unwrap();
    reader.query_row("select count(*) from messages", [], |_| Ok(())).unwrap();
    for number in 0..12 {
        store.delete(&[id(&format!("c{number}"))]).unwrap();
        assert_eq!(store.tables(&file).unwrap().resets, 1);
        // Closing any other descriptor of the file would free this process's locks, which does no harm here.
        assert_in_no_file(files.path(), &[format!("secret{number}z")]);
    }
}

#[test]
fn a_file_that_is_not_this_stores_is_left_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let [store, other] = ["store", "other"].map(|name| Store::open(path(name)).unwrap());
    other.tables(path("other.db")).unwrap();
    Connection::open(path("app.db")).unwrap().execute_batch("create table messages (mine)").unwrap();
    std::fs::write(path("notes.txt"), "Not a database, but long enough to have a header.").unwrap();
    for name in ["other.db", "app.db", "notes.txt"] {
        let before = std::fs::read(path(name)).unwrap();
        let error = store.tables(path(name)).unwrap_err();
        let is_foreign = matches!(error, Error::CursorInvalid(CursorFault::Foreign));
        assert!(if name == "other.db" { is_foreign } else { error.code() == "unusable" }, "{name}: {error}");
        assert_eq!(std::fs::read(path(name)).unwrap(), before, "{name}");
    }
}

#[test]
fn the_manuals_queries_give_their_answers() {
    use chatledger::{Json, Provider, StateChange};
    let dir = tempfile::tempdir().unwrap();
    let (store, file) = (Store::open(dir.path().join("store")).unwrap(), dir.path().join("t.db"));
    let chat = store.conversation("c").unwrap();
    chat.label("customer", "acme").unwrap();
    add(&store, &[reply("c", r#","messageId":"m1""#, 2_000_000)]);
    let call = |id, name| serde_json::json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let calls = [call("1", "find"), call("2", "find"), call("3", "refund")];
    chat.add(Provider::OpenAi, serde_json::json!({"role": "assistant", "tool_calls": calls})).unwrap();
    chat.call("1").answer_error("Timed out").unwrap();
    chat.call("2").answer("Found").unwrap();
    chat.call("3").request_approval().unwrap();
    chat.record(StateChange::new().set("thumbs/m1", Json::of(&"down").unwrap())).unwrap();
    store.tables(&file).unwrap();

    let page = include_str!("../../../docs/tables.md").replace('\r', "");
    let queries = page.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap());
    let answers = Vec::from_iter(queries.map(|query| sql(&file, query).join("\n")));
    assert_eq!(
        answers,
        ["", "acme|m|1|6.00015", "|6.00015", "find|1|2|Timed out", "c|3|3|refund|{}", "c|m|Yes"]
    );
}
