//! The space that short, real conversations take. `CHATLEDGER_BENCH_HISTORIES` names a file of OpenAI histories.

use std::fs::File;
use std::path::PathBuf;

use chatledger::{Body, Import, OnRefusal, Provider, Query, Store};

use crate::measure::{bytes, scratch};
use crate::report::Report;
use crate::size::is_tiny;

pub fn disk(report: &mut Report) {
    let input = scratch();
    let file = match std::env::var_os("CHATLEDGER_BENCH_HISTORIES") {
        Some(file) => PathBuf::from(file),
        None if is_tiny() => {
            let file = input.path().join("histories.jsonl");
            std::fs::write(
                &file,
                r#"{"id": "c", "messages": [{"role": "user", "content": "Where is my order?"}]}"#,
            )
            .unwrap();
            file
        }
        None => return eprintln!("Histories are left out, since CHATLEDGER_BENCH_HISTORIES is not set"),
    };
    let import = Import::histories(Provider::OpenAi, File::open(&file).unwrap());
    let events = Vec::from_iter(import.flatten().map(|(_, event)| event.unwrap()));
    let [ours, theirs] = [scratch(), scratch()];

    // SQLite gets the bare messages, with no envelope and no event IDs.
    let sqlite = rusqlite::Connection::open(theirs.path().join("messages.db")).unwrap();
    sqlite
        .execute_batch(
            "begin; create table messages (conversation, message); create index i on messages (conversation)",
        )
        .unwrap();
    for event in &events {
        let Body::Message(it) = event.body() else { unreachable!() };
        sqlite
            .execute(
                "insert into messages values (?, ?)",
                (event.conversation_id().as_str(), it.message.as_str()),
            )
            .unwrap();
    }
    sqlite.execute_batch("commit; vacuum").unwrap();

    let store = Store::open(&ours).unwrap();
    assert!(store.submit(events, OnRefusal::Stop).wait().unwrap().iter().all(Result::is_ok));
    store.compact().unwrap();
    let count = store.conversation_ids().unwrap().len();
    let log_alone = bytes(ours.path());
    store.list(&Query::new()).unwrap();
    drop(store);

    let name = |what| format!("Disk for {count} real conversations: {what}");
    report.pair(&name("as JSON and in SQLite"), "kB", bytes(&file) / 1e3, bytes(theirs.path()) / 1e3);
    report.pair(
        &name("in chatledger, before and after the first `list`"),
        "kB",
        log_alone / 1e3,
        bytes(ours.path()) / 1e3,
    );
}
