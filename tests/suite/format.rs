//! `tests/formats/N/` holds the log of a store that a release wrote, and what that release read from it. Those files
//! never change. Every later release must give the same answers, and go on writing to the store.
//!
//! The first has every kind of event of format 1; blocks that are plain, zstd and columns, and a blob; sealed
//! and active segments; a fork and an erasure. The second has what format 2 adds: marks in sealed segments and in
//! frames, gaps of both kinds, lines that wait to be freed, lines that only a fork keeps, redacted messages and deltas,
//! each kind of edit, and each later format of messages.
//!
//! The third has what format 3 adds: salts, the codec `dictionary`, an amended segment, fork pages, a backup's tag, the
//! fields `former_parent`, `quiet_since` and `copied_from`, a `hide`, a cancelled run, calls that go by position or by a
//! made-up ID, and who approved or removed. Its other stores were kept up by `sync`. The encrypted ones were rekeyed half
//! way, and so have two store keys. The dumps have packed and loose blocks.
//!
//! `postgres.sql` is `pg_dump --inserts` of a store with the same conversations. For the first two, that release
//! appended the sample's export.
//!
//! `codex.jsonl` is the export of a Codex thread that the release imported. `python/` and `node/` hold what its adapters
//! wrote, for the packages' tests.
//!
//! The views on disk are left out: they are disposable, and any release may lay them out anew.

use std::fs;
use std::path::{Path, PathBuf};

use chatledger::*;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::build::*;

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{format}"))
}

fn copy(from: &Path) -> TempDir {
    let dir = tempdir().unwrap();
    for file in files(from) {
        let copy = dir.path().join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(file, copy)).unwrap();
    }
    dir
}

fn answers(store: &Store) -> Value {
    let of = |id: ConversationId| {
        let chat = store.conversation(id).unwrap();
        json!({
            "anchor": chat.anchor().unwrap(),
            "transcript": chat.transcript().last(usize::MAX).ok(),
            "timeline": chat.timeline().ok(),
            "openRuns": chat.open_runs().unwrap(),
            "openai": chat.context(Provider::OpenAi).ok(),
            "anthropic": chat.context(Provider::Anthropic).ok(),
            "state": chat.state().all().ok(),
            "openCalls": chat.open_calls().ok(),
        })
    };
    let conversations = Vec::from_iter(store.conversation_ids().unwrap().into_iter().map(of));
    listed_by_id(json!({"list": store.list(&Query::new()).unwrap(), "conversations": conversations}))
}

/// The samples were listed by their last writes, and are now listed by activity.
fn listed_by_id(mut answers: Value) -> Value {
    answers["list"].as_array_mut().unwrap().sort_by_key(|row| row["conversationId"].to_string());
    answers
}

/// Where an answer differs from the recorded one. It may have gained keys.
fn changes(path: &str, recorded: &Value, now: &Value) -> Vec<String> {
    match (recorded, now) {
        (Value::Object(recorded), Value::Object(_)) => recorded
            .iter()
            .flat_map(|(key, value)| changes(&format!("{path}/{key}"), value, &now[key]))
            .collect(),
        (Value::Array(recorded), Value::Array(now)) if recorded.len() == now.len() => {
            (0..now.len()).flat_map(|at| changes(&format!("{path}/{at}"), &recorded[at], &now[at])).collect()
        }
        _ if recorded == now => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

/// The recorded answers of the first sample that were wrong, or that follow a provider's rule which has changed since.
const CORRECTED: [&str; 3] = [
    // A last reply loses the space at its end.
    "/conversations/0/anthropic/messages/1/content/0/text",
    // Two results that arrived after a summary covered their calls now reach the model, with those calls.
    "/conversations/2/anthropic/messages",
    "/conversations/2/openai/messages",
];

fn recorded(format: u32) -> Value {
    listed_by_id(serde_json::from_slice(&fs::read(fixture(format).join("answers.json")).unwrap()).unwrap())
}

/// What also holds for a store that got the same conversations at other times.
fn recorded_of_copy(format: u32) -> Value {
    let mut recorded = recorded(format);
    for row in recorded["list"].as_array_mut().unwrap() {
        row.as_object_mut().unwrap().remove("recordedAt");
    }
    recorded
}

#[cfg(feature = "encryption")]
fn with_key() -> Options {
    Store::options().key(EncryptionKey::from([3; 32]))
}

/// Checks a sample against what was recorded of it, as it is, migrated and compacted, and writes to it.
fn check_sample(sample: &Path, options: Options, recorded: Value, corrected: &[&str]) {
    let dir = copy(sample);
    let untouched = contents(&dir);
    let reader = options.clone().read_only(true).open(&dir).unwrap();
    assert_verifies(&reader);
    assert_eq!(changes("", &recorded, &answers(&reader)), corrected);
    let [backup, salvaged] = [(); 2].map(|()| tempdir().unwrap());
    reader.backup(&backup).unwrap();
    assert!(options.clone().salvage(&dir, &salvaged).unwrap().ok);
    assert!(contents(&dir) == untouched);

    let store = options.clone().open(&dir).unwrap();
    assert_eq!([&dir, &backup].map(format_of), [3, 3]);
    for store in [&store, &reader, &options.open(&backup).unwrap()] {
        assert_verifies(store);
        assert_eq!(changes("", &recorded, &answers(store)), corrected);
    }
    assert_eq!(store.audit().verify().unwrap().notes, [""; 0]);

    for id in store.conversation_ids().unwrap() {
        let events =
            Vec::from_iter(lines(&store, id.as_str()).iter().map(|line| Event::restore(line).unwrap()));
        let own = Vec::from_iter(events.into_iter().filter(|event| *event.conversation_id() == id));
        assert!(add(&store, &own).iter().all(|receipt| receipt.outcome == Outcome::Duplicate));
    }
    store.compact().and_then(|()| store.rebuild()).unwrap();
    assert_eq!(changes("", &recorded, &answers(&store)), corrected);
    add(&store, &turn("mixed", 3));
    assert_verifies(&store);
}

fn contents(dir: &TempDir) -> Vec<Vec<u8>> {
    files(dir.path()).iter().flat_map(fs::read).collect()
}

/// The manifest's version, by which an earlier release refuses a store.
fn format_of(dir: &TempDir) -> u8 {
    fs::read(dir.path().join("log/manifest")).unwrap()[8]
}

#[test]
fn format_1_gives_its_recorded_heads_and_views_before_and_after_its_migration() {
    check_sample(&fixture(1).join("store"), Store::options(), recorded(1), &CORRECTED);
}

#[test]
fn format_2_gives_its_recorded_heads_and_views_before_and_after_its_migration() {
    check_sample(&fixture(2).join("store"), Store::options(), recorded(2), &[]);
}

#[test]
fn format_3_gives_its_recorded_heads_and_views() {
    check_sample(&fixture(3).join("store"), Store::options(), recorded(3), &[]);
}

#[cfg(feature = "encryption")]
#[test]
fn format_3_gives_the_same_when_it_is_encrypted() {
    check_sample(&fixture(3).join("encrypted"), with_key(), recorded_of_copy(3), &[]);
}

#[test]
fn a_migrated_store_knows_its_forks_and_says_which_masked_lines_had_no_salt() {
    let dir = copy(&fixture(1).join("store"));
    let (sender, steps) = std::sync::mpsc::channel();
    let store = Store::options().on_progress(move |done, _| _ = sender.send(done)).open(&dir).unwrap();
    assert!(steps.try_iter().count() > 1, "it shows no progress");
    let fork = lines(&store, "fork");

    assert!(matches!(store.erase(&[id("streamed")], &Erasure::new()), Err(Error::HasForks(_))));
    store.delete(&[id("streamed")]).unwrap();
    let report = store.redact(&Redact::secrets(["Hello"]).only_in(&[id("short")])).unwrap();
    assert_eq!((report.events, report.unsalted_events), (1, 1));
    store.compact().unwrap();
    assert_eq!(lines(&store, "fork"), fork);
    assert_verifies(&store);
}

#[test]
fn a_backup_in_an_earlier_format_that_is_put_back_under_a_writer_is_migrated_again() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("store");
    let put_back = || fs::rename(copy(&fixture(1).join("store")).keep(), &dir).unwrap();
    put_back();
    let store = Store::open(&dir).unwrap();
    let receipt = store.append(say("short", "One")).unwrap();

    fs::rename(&dir, parent.path().join("replaced")).unwrap();
    put_back();
    assert_eq!(store.append(say("short", "Another")).unwrap(), receipt);
    assert_verifies(&Store::open(&dir).unwrap());
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;

    #[test]
    #[ignore = "it needs a server: see docs/postgres.md"]
    fn each_dump_gives_its_recorded_heads_and_views_and_takes_writes_and_deletions() {
        let server = std::env::var("CHATLEDGER_TEST_POSTGRES").expect("CHATLEDGER_TEST_POSTGRES is a URL");
        let dumps = [
            (1, "postgres.sql", Store::options(), &CORRECTED[..]),
            (2, "postgres.sql", Store::options(), &[]),
            (3, "postgres.sql", Store::options(), &[]),
            #[cfg(feature = "encryption")]
            (3, "encrypted.sql", with_key(), &[]),
        ];
        for (format, file, options, corrected) in dumps {
            let schema = format!("test_{}", Uuid::generate()).replace('-', "_");
            let dump = fs::read_to_string(fixture(format).join(file)).unwrap();
            run_sql(&server, &dump.replace(&format!("format_{format}"), &schema));
            let cache = tempdir().unwrap();
            let url = format!("{server}?schema={schema}");
            let store = options.cache_dir(cache.path()).connect(&url).unwrap();

            assert_eq!(changes("", &recorded_of_copy(format), &answers(&store)), corrected);
            assert_verifies(&store);

            add(&store, &turn("mixed", 3));
            assert_eq!(store.delete(&[id("mixed")]).unwrap(), [id("mixed")]);
            assert_verifies(&store);
        }
    }

    fn run_sql(server: &str, script: &str) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (client, connection) = tokio_postgres::connect(server, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(script).await.unwrap();
        });
    }
}

#[test]
fn a_store_in_a_later_format_is_refused_untouched() {
    let dir = copy(&fixture(1).join("store"));
    let path = dir.path().join("log/manifest");
    let mut manifest = fs::read(&path).unwrap();
    manifest[8] = 99;
    manifest.extend(b"a field that this release does not know");
    manifest.extend(crc32fast::hash(&manifest).to_le_bytes());
    fs::write(path, manifest).unwrap();

    let before = contents(&dir);
    assert!(matches!(Audit::open(&dir), Err(Error::Unusable { .. })));
    assert!(matches!(Store::options().salvage(&dir, tempdir().unwrap()), Err(Error::Unusable { .. })));
    assert!(
        matches!(Store::open(&dir), Err(Error::Unusable { reason, .. }) if reason.contains("version 99"))
    );
    assert!(contents(&dir) == before);
}
