//! Search against SQLite's FTS5, on a million messages.
//!
//! Both start from stored messages, index words with their positions and no second copy of the text, and answer with
//! the 20 best hits by BM25, each with a snippet.

use std::path::Path;

use chatledger::{ConversationId, Event, OnRefusal, ProviderMessage, Search, Store};
use rusqlite::Connection;

use crate::measure::{bytes, child, interleaved, run, scratch, seconds};
use crate::report::Report;
use crate::size::sized;
use crate::workload::{Shape, Workload};

const CONVERSATIONS: usize = 10_000;
const MESSAGES_EACH: usize = 100;
const MESSAGE_BYTES: usize = 300;
const ENGINES: [&str; 2] = ["fts5", "chatledger"];

fn conversation(number: usize) -> ConversationId {
    format!("{:032x}", fastrand::Rng::with_seed(number as u64).u128(..)).parse().unwrap()
}

fn open_sqlite(dir: &Path) -> Connection {
    let sqlite = Connection::open(dir.join("messages.db")).unwrap();
    sqlite
        .execute_batch("pragma journal_mode = wal; pragma synchronous = full; pragma cache_size = -49152")
        .unwrap();
    sqlite
}

fn insert(sqlite: &Connection, conversation: &ConversationId, text: &str) {
    let mut insert =
        sqlite.prepare_cached("insert into messages (conversation, text) values (?, ?)").unwrap();
    insert.execute([conversation.as_str(), text]).unwrap();
}

fn ask_fts5(sqlite: &Connection, query: &str) -> usize {
    let select = "select conversation, snippet(words, 1, '', '', '…', 24) from words where words match ? order by rank limit 20";
    let mut select = sqlite.prepare_cached(select).unwrap();
    select.query_map([query], |row| row.get::<_, String>(1)).unwrap().map(Result::unwrap).count()
}

fn ask_chatledger(store: &Store, query: &str) -> usize {
    store.search(&Search::new(query)).unwrap().len()
}

/// Stores the same messages in both, and gives queries of several kinds, each with its name.
fn fill(store: &Store, sqlite: &Connection) -> [(&'static str, String); 4] {
    let mut words = Workload::new(Shape::USUAL, 10);
    sqlite
        .execute_batch("create table messages (id integer primary key, conversation text, text text); begin")
        .unwrap();
    for number in 0..sized(CONVERSATIONS) {
        let conversation = conversation(number);
        let mut events = Vec::new();
        for index in 0..MESSAGES_EACH {
            // Real histories are full of words that hardly come again.
            let text =
                format!("{} ticket{}", words.text(MESSAGE_BYTES), (number * MESSAGES_EACH + index) % 200_000);
            insert(sqlite, &conversation, &text);
            events.push(Event::new(&conversation, ProviderMessage::user(&text)).unwrap());
        }
        assert!(store.submit(events, OnRefusal::Stop).wait().unwrap().iter().all(Result::is_ok));
    }
    sqlite.execute_batch("commit; pragma wal_checkpoint(truncate)").unwrap();
    store.compact().unwrap();
    let word = |rank: usize| words.word(rank);
    let [common, less_common] = [20, 50].map(sized).map(word);
    [
        ("a word in 5 messages", "ticket777".to_owned()),
        ("the 1,000th most common word", word(1000).to_owned()),
        ("two common words", format!("{common} {less_common}")),
        ("a phrase", format!("\"{common} {less_common}\"")),
    ]
}

pub fn against_fts5(report: &mut Report) {
    let dirs = [scratch(), scratch()];
    let sqlite = open_sqlite(dirs[0].path());
    let store = Store::open(&dirs[1]).unwrap();
    let queries = fill(&store, &sqlite);

    let bytes_before = bytes(dirs[0].path());
    let build_fts5 = "
        create virtual table words using fts5 (conversation unindexed, text, content = messages, content_rowid = id);
        insert into words (words) values ('rebuild');
        create trigger keep_up after insert on messages begin
            insert into words (rowid, conversation, text) values (new.id, new.conversation, new.text);
        end;
        pragma wal_checkpoint(truncate)";
    let fts5_seconds = seconds(|| sqlite.execute_batch(build_fts5).unwrap());
    let (our_seconds, our_peak) = run(child("search", dirs[1].path()).args(["chatledger", "ticket1"]));
    report.pair("Indexing 1M messages: FTS5 and chatledger", "s", fts5_seconds, our_seconds);
    report.figure("Peak memory of that, chatledger", "MiB", our_peak);
    let sizes = [bytes(dirs[0].path()) - bytes_before, bytes(&dirs[1].path().join("views/search"))];
    report.pair("The index: FTS5 and chatledger", "MB", sizes[0] / 1e6, sizes[1] / 1e6);

    for (name, query) in &queries {
        assert_eq!(ask_fts5(&sqlite, query), ask_chatledger(&store, query), "{query}");
        let cold = interleaved(&[0, 1], 11, |&which| {
            [run(child("search", dirs[which].path()).args([ENGINES[which], query])).0 * 1e3]
        });
        report.pair(&format!("New process, {name}: FTS5 and chatledger"), "ms", cold[0][0], cold[1][0]);
    }

    // Each round writes to another conversation, so the mean includes the searches that commit the index.
    let rounds = sized(200);
    for (name, query) in &queries[..2] {
        let mut totals = [0.0; 2];
        for round in 0..rounds {
            let conversation = conversation(round * 37 % sized(CONVERSATIONS));
            totals[0] += seconds(|| {
                insert(&sqlite, &conversation, "One more thing");
                ask_fts5(&sqlite, query)
            });
            totals[1] += seconds(|| {
                store.conversation(&conversation).unwrap().user("One more thing").unwrap();
                ask_chatledger(&store, query)
            });
        }
        let [fts5, ours] = totals.map(|total| total * 1e3 / rounds as f64);
        report.pair(&format!("One append and then {name}, mean: FTS5 and chatledger"), "ms", fts5, ours);
    }
}

pub fn query_as_child(dir: &Path, engine: &str, query: &str) {
    let hits = match engine {
        "fts5" => ask_fts5(&open_sqlite(dir), query),
        _ => ask_chatledger(&Store::open(dir).unwrap(), query),
    };
    assert!(hits > 0);
}
