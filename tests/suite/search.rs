//! Search finds the messages that transcripts show, and no others, whatever has happened to its index.
#![cfg(feature = "cli")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chatledger::*;
use serde_json::json;
use tempfile::tempdir;

use crate::binary::{Server, json, run};
use crate::build::*;

/// The conversations that have a hit, in order.
fn found(store: &Store, query: &str) -> Vec<String> {
    let hits = store.search(&Search::new(query).limit(usize::MAX)).unwrap();
    let mut names = Vec::from_iter(hits.iter().map(|hit| hit.conversation_id.to_string()));
    names.sort();
    names
}

/// Writes to so many conversations that the next search indexes all that is new, and searches.
fn index(store: &Store) {
    add(store, &Vec::from_iter((0..9).map(|number| say(&format!("filler{number}"), "la la la"))));
    assert_eq!(store.search(&Search::new("la").limit(1)).unwrap().len(), 1);
}

/// A store whose warnings are kept.
fn open(dir: &Path) -> (Store, Arc<Mutex<Vec<String>>>) {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let options = Store::options().on_warning(move |warning| heard.lock().unwrap().push(warning.to_owned()));
    (options.open(dir).unwrap(), warnings)
}

fn index_holds(dir: &Path, text: &str) -> bool {
    let contents = files(&dir.join("views/search")).into_iter().flat_map(fs::read);
    contents.into_iter().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
}

#[test]
fn queries_find_the_same_before_and_after_indexing() {
    let dir = tempdir().unwrap();
    let (store, warnings) = open(dir.path());
    let base64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk/Walrus/M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let hash = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    for (name, text) in [
        ("accents", "Der Zug fährt nach Zürich, die Straße nach Łódź. Cafe\u{301} ΟΔΟΣ"),
        ("cjk", "明天去東京開會、データベースとＡＰＩ。서울에서"),
        ("code", &format!("call parse_config in src/app/main.rs at {hash}")),
        ("blob", &format!("before {base64} after")),
        ("fox", "the quick brown fox"),
        ("dog", "a brown dog is quick"),
        ("colour", "\x1b[1;31mSegfault\x1b[0m\tin \x1b]8;;cut off\nlib\x1b[36mnarwhal\x1b[39m"),
        ("many", &(0..200).map(|number| format!("item{number:03} ")).collect::<String>()),
    ] {
        store.append(say(name, text)).unwrap();
    }
    let run = store.conversation("tool").unwrap().start_run("support", "1.0.0").unwrap();
    let reply = run.message().unwrap();
    for delta in ["A hippo", "pota", "mus"] {
        reply.text(delta).unwrap();
    }
    reply.tool_call("c", "lookup", json!({"q": "one\nzebra"}), Redaction::NotRequired).unwrap();
    reply.tool_result("c", json!(r#"{"city": "M\u00fcnchen"}"#), Redaction::NotRequired).unwrap();

    let expected: &[(&str, &[&str])] = &[
        ("ZURICH strasse lodz café οδος", &["accents"]),
        ("東京", &["cjk"]),
        ("京東", &[]),
        ("ﾃﾞｰﾀ api 서울", &["cjk"]),
        ("テータ", &[]),
        ("parse_config main.rs", &["code"]),
        ("config_parse", &[]),
        (hash, &["code"]),
        ("walrus", &[]),
        ("before after", &["blob"]),
        ("brown,quick", &["dog", "fox"]),
        ("\"quick brown\"", &["fox"]),
        ("“brown quick”", &[]),
        ("fox: (\"brown quick", &["fox"]),
        ("quick -dog", &["dog"]),
        ("hippopotamus zebra münchen lookup", &["tool"]),
        ("\"hippopotamus lookup\"", &[]),
        ("hippo", &[]),
        ("HIPPO* ZEB**", &["tool"]),
        ("zür* fährt", &["accents"]),
        ("bro* qui*", &["dog", "fox"]),
        ("\"quick bro*\"", &[]),
        ("京東*", &[]),
        ("main.r* call", &["code"]),
        ("src/main.r*", &[]),
        ("rown*", &[]),
        ("bro*fox", &[]),
        ("brown*fox", &["fox"]),
        ("item19* item*", &["many"]),
        ("\"segfault in\" libnarwhal", &["colour"]),
        ("31msegfault", &[]),
        ("* \"\" \0", &[]),
    ];
    for is_indexed in [false, true] {
        assert_eq!(dir.path().join("views/search").exists(), is_indexed);
        for (query, names) in expected {
            assert_eq!(found(&store, query), *names, "{query}");
        }
        index(&store);
    }
    assert_eq!(*warnings.lock().unwrap(), [""; 0]);
    #[cfg(unix)]
    for path in files(&dir.path().join("views/search")) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn hits_come_best_first_with_their_words_marked() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let padding = "and so on, ".repeat(30);
    add(&store, &[say("long", &format!("A refund. {padding}The Refund\n\tfor order 7 is late. {padding}"))]);
    index(&store);
    add(&store, &[say("short", "Refund the order")]);

    let hits = store.search(&Search::new("order refund")).unwrap();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.conversation_id.as_str())), ["short", "long"]);
    let Hit { snippet, highlights, .. } = &hits[1];
    assert!(
        snippet.starts_with('…') && snippet.contains("The Refund for order 7") && snippet.ends_with('…'),
        "{snippet}"
    );
    assert_eq!(Vec::from_iter(highlights.iter().map(|range| &snippet[range.clone()])), ["Refund", "order"]);
    assert_eq!(store.search(&Search::new("order refund").limit(1)).unwrap(), hits[..1]);
}

/// For each of chatter's own words, and for the result of its tools, the messages that show it.
fn shown_words(store: &Store) -> BTreeMap<String, BTreeSet<Position>> {
    let mut shown = BTreeMap::<_, BTreeSet<_>>::new();
    for message in store.conversation("c").unwrap().transcript().all().unwrap() {
        let json = serde_json::to_string(&message).unwrap().replace("\\n", " ");
        for word in json.split(|it: char| !it.is_alphanumeric()) {
            if word == "Done" || (word.starts_with('w') && word.ends_with('w')) {
                shown.entry(word.to_owned()).or_default().insert(message.position);
            }
        }
    }
    shown
}

/// The conversations mix all families, with late results, rewinds, pops and replacements, and are cut at random places.
#[test]
fn each_word_is_found_exactly_while_the_transcript_shows_it() {
    for seed in 0..4 {
        let dir = tempdir().unwrap();
        let (store, warnings) = open(dir.path());
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lines = crate::chatter::edited_conversation("c", seed, 300).into_iter().peekable();
        let mut before = BTreeMap::new();
        let mut changes = 0;
        while lines.peek().is_some() {
            let events =
                lines.by_ref().take(random.usize(1..25)).map(|line| Event::from_json(&line).unwrap());
            add(&store, &Vec::from_iter(events));
            if random.bool() {
                index(&store);
            }
            let now = shown_words(&store);
            for word in BTreeSet::from_iter(before.keys().chain(now.keys())) {
                if before.get(word) != now.get(word) {
                    let hits = store.search(&Search::new(word).limit(usize::MAX)).unwrap();
                    let positions = Vec::from_iter(hits.iter().map(|hit| hit.position));
                    let expected = now.get(word).cloned().unwrap_or_default();
                    assert_eq!(positions.len(), expected.len(), "seed {seed}: {word}");
                    assert_eq!(BTreeSet::from_iter(positions), expected, "seed {seed}: {word}");
                    changes += 1;
                }
            }
            before = now;
            assert_eq!(store.verify_views().unwrap(), [], "seed {seed}");
        }
        assert!(changes > 30, "seed {seed}: {changes} changes");
        assert_eq!(*warnings.lock().unwrap(), [""; 0]);
    }
}

#[test]
fn a_rewind_hides_and_a_fork_shows_however_far_back() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let chat = store.conversation("c").unwrap();
    for number in 0..20 {
        chat.with_event_id(format!("m{number}").parse().unwrap()).user(&format!("note n{number}")).unwrap();
    }
    chat.at(10).fork("fork").unwrap();
    index(&store);
    for (rewound, left) in [("m18", 18), ("m3", 3)] {
        chat.rewind(rewound).unwrap();
        for _before_and_after_indexing in 0..2 {
            assert_eq!(found(&store, "note"), [vec!["c"; left], vec!["fork"; 10]].concat());
            index(&store);
        }
    }
    assert_verifies(&store);
}

#[test]
fn forks_share_the_index_of_what_they_inherit_even_from_a_deleted_parent() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let words = |number| String::from_iter((0..200).map(|word| format!("w{number}x{word} ")));
    add(&store, &Vec::from_iter((0..50).map(|number| say("c", &words(number)))));
    let size = || {
        index(&store);
        store.compact().unwrap();
        index(&store);
        files(&dir.path().join("views/search")).iter().map(|it| it.metadata().unwrap().len()).sum::<u64>()
    };
    let alone = size();
    let parent = store.conversation("c").unwrap();
    let mut last = parent.clone();
    for number in 0..10 {
        parent.at(41 + number).fork(format!("star{number}")).unwrap();
        last = last.fork(format!("chain{number}")).unwrap();
        last.user("More").unwrap();
    }
    assert!(size() < alone * 2);
    assert_eq!(found(&store, "w0x0").len(), 21);
    parent.delete().unwrap();
    assert!(size() < alone * 2);
    assert_eq!([found(&store, "w0x0").len(), found(&store, "w48x0").len()], [20, 12]);
    assert_eq!(store.verify_views().unwrap(), []);
}

/// Searches come before indexing, after it, and from a read-only store, while any of a family is changed or removed.
#[test]
fn a_shared_message_is_a_hit_in_just_the_forks_that_show_it() {
    for seed in 0..2 {
        let dir = tempdir().unwrap();
        let (store, warnings) = open(dir.path());
        let mut random = fastrand::Rng::with_seed(seed);
        let lines = crate::chatter::edited_conversation("c", seed, 60);
        add(&store, &Vec::from_iter(lines.iter().map(|line| Event::from_json(line).unwrap())));
        let mut living = vec![store.conversation("c").unwrap()];
        for step in 0..40 {
            let chosen = random.usize(..living.len());
            let chat = living[chosen].clone();
            let messages = chat.transcript().all().unwrap();
            let back = if random.bool() { 3 } else { usize::MAX };
            let target = random.choice(Vec::from_iter(messages.iter().rev().take(back)));
            let save = |id: &str| {
                let parts = [json!({"type": "text", "text": format!("note w{step}w key{step}key")})];
                let message = Json::of(&json!({"id": id, "role": "user", "parts": parts})).unwrap();
                chat.record(ProviderMessage::new(Provider::AiSdk, message)).map(drop)
            };
            // The store refuses some of these, which is as good a step as any.
            let _ = match (random.u8(..14), target) {
                (0..2, _) => chat.fork(format!("f{step}")).map(|fork| living.push(fork)),
                (2..4, Some(it)) => {
                    chat.at(it.position).fork(format!("f{step}")).map(|fork| living.push(fork))
                }
                (4, Some(it)) => chat.rewind(&it.id).map(drop),
                (5, Some(it)) => chat.hide(&it.id).map(drop),
                (6, Some(it)) => save(&it.id),
                (7, _) if living.len() > 2 => living.remove(chosen).delete().map(drop),
                (8, _) => store.redact(&Redact::secrets((0..step).map(|it| format!("key{it}key")))).map(drop),
                (9, _) => {
                    chat.record(Meta::new().set("title", format!("title{step}")).set("odd", "yes")).map(drop)
                }
                _ => save(&format!("m{step}")),
            };
            match random.u8(..8) {
                0 => store.compact().unwrap(),
                1..4 => index(&store),
                4..6 => continue,
                _ => {}
            }

            let reader = Store::options().read_only(true).open(&dir).unwrap();
            let word = format!("w{}w", random.usize(..=step));
            for (word, only_odd) in [("note", false), ("note", true), ("Done", false), (&word, false)] {
                let mut expected = Vec::new();
                for chat in &living {
                    let is_odd = chat.summary().unwrap().labels.contains_key("odd");
                    let shown = chat.transcript().all().unwrap().into_iter().filter(|message| {
                        let json = serde_json::to_string(message).unwrap().replace("\\n", " ");
                        (is_odd || !only_odd)
                            && json.split(|it: char| !it.is_alphanumeric()).any(|it| it == word)
                    });
                    expected.extend(shown.map(|message| (chat.id().clone(), message.position)));
                }
                expected.sort();
                let search = if only_odd { Search::new(word).label("odd", "yes") } else { Search::new(word) };
                let hits = reader.search(&search.clone().limit(usize::MAX)).unwrap();
                let mut hits =
                    Vec::from_iter(hits.into_iter().map(|hit| (hit.conversation_id, hit.position)));
                hits.sort();
                assert_eq!(hits, expected, "seed {seed}, step {step}: {word}");
                assert_eq!(reader.search(&search.limit(3)).unwrap().len(), expected.len().min(3));
            }
            assert_eq!(store.verify_views().unwrap(), [], "seed {seed}, step {step}");
        }
        assert_eq!(*warnings.lock().unwrap(), [""; 0]);
    }
}

#[test]
fn a_title_is_found_until_it_is_changed_or_removed() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let chat = store.conversation("c").unwrap();
    for title in [Some("Trip to Lisbon"), Some("Trip to Madrid"), None] {
        let change = title.map_or(Meta::new().remove("title"), |title| Meta::new().set("title", title));
        let position = chat.record(change.set("note", "trip")).unwrap().position;
        // The title falls behind the tail, and must be remembered there.
        for _ in 0..3 {
            let hits = store.search(&Search::new("trip")).unwrap();
            let hits =
                Vec::from_iter(hits.iter().map(|hit| (hit.in_title, hit.position, hit.snippet.as_str())));
            assert_eq!(hits, Vec::from_iter(title.map(|title| (true, position, title))));
            add(&store, &Vec::from_iter((0..5).map(|_| say("c", "Well?"))));
            index(&store);
        }
        assert_eq!(store.verify_views().unwrap(), []);
    }
}

#[test]
fn a_ui_message_is_new_unless_one_far_back_has_its_id() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let chat = store.conversation("c").unwrap();
    let save = |id: &str, text: &str| {
        let message = json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]});
        chat.record(ProviderMessage::new(Provider::AiSdk, Json::of(&message).unwrap())).unwrap().position
    };
    let first = save("first", "apple");
    add(&store, &Vec::from_iter((0..20).map(|_| say("c", "Well?"))));
    index(&store);
    let second = save("second", "pear");
    save("first", "plum");
    for _before_and_after_indexing in 0..2 {
        let at =
            |word| Vec::from_iter(store.search(&Search::new(word)).unwrap().iter().map(|hit| hit.position));
        assert_eq!(["apple", "pear", "plum"].map(at), [vec![], vec![second], vec![first]]);
        index(&store);
    }
    assert_eq!(store.verify_views().unwrap(), []);
}

#[test]
fn a_result_is_found_however_long_after_its_call_it_comes() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let run = store.conversation("c").unwrap().start_run("support", "1.0.0").unwrap();
    let reply = run.message().unwrap();
    reply.tool_call("call", "refund", json!({}), Redaction::NotRequired).unwrap();
    add(&store, &Vec::from_iter((0..100).map(|_| say("c", "Well?"))));
    index(&store);
    reply.tool_result("call", json!("granted"), Redaction::NotRequired).unwrap();
    for _before_and_after_indexing in 0..2 {
        assert_eq!(["refund", "refund granted", "well"].map(|query| found(&store, query).len()), [1, 1, 100]);
        index(&store);
    }
    assert_verifies(&store);
}

#[test]
fn an_erasure_takes_the_words_out_of_the_files_and_keeps_the_others() {
    let dir = tempdir().unwrap();
    let (store, warnings) = open(dir.path());
    // A dictionary stores a word's beginning once for all that share it, so these share none.
    add(&store, &[say("erased", "zq7hunter2"), say("kept", "xk4walrus")]);
    index(&store);
    assert!(index_holds(dir.path(), "zq7hunter2"));
    fs::write(dir.path().join("views/search/left-by-a-crash.term"), "zq7hunter2").unwrap();

    Store::open(&dir).unwrap().erase(&[id("erased")], &Erasure::new()).unwrap();
    assert!(!index_holds(dir.path(), "zq7hunter2") && index_holds(dir.path(), "xk4walrus"));
    assert_eq!([found(&store, "zq7hunter2").len(), found(&store, "xk4walrus").len()], [0, 1]);
    assert_eq!(*warnings.lock().unwrap(), [""; 0]);
    assert_verifies(&store);
}

#[test]
fn damage_to_any_file_of_the_index_changes_no_answer() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    add(&store, &Vec::from_iter((0..12).map(|number| say(&format!("c{number}"), "the quick brown fox"))));
    let right = found(&store, "\"quick brown\"");
    drop(store);
    let index = dir.path().join("views/search");
    let sound = Vec::from_iter(files(&index).into_iter().map(|path| (fs::read(&path).unwrap(), path)));
    assert!(right.len() == 12 && sound.len() > 5);

    for (bytes, path) in &sound {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [Some(flipped), Some(bytes[..bytes.len() / 2].to_vec()), Some(Vec::new()), None] {
            fs::remove_dir_all(&index).unwrap();
            fs::create_dir(&index).unwrap();
            sound.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
            damaged.map_or_else(|| fs::remove_file(path), |bytes| fs::write(path, bytes)).unwrap();
            for read_only in [true, false] {
                let store = Store::options().read_only(read_only).open(&dir).unwrap();
                assert_eq!(found(&store, "\"quick brown\""), right, "{}", path.display());
            }
        }
    }
}

#[test]
fn a_log_that_was_restored_under_the_index_is_searched_as_it_is() {
    let dirs = tempdir().unwrap();
    let [dir, backup] = ["store", "backup"].map(|name| dirs.path().join(name));
    let store = Store::open(&dir).unwrap();
    add(&store, &[say("c", "note one")]);
    store.backup(&backup).unwrap();
    add(&store, &[say("c", "note lost")]);
    index(&store);
    drop(store);

    fs::remove_dir_all(dir.join("log")).unwrap();
    fs::rename(backup.join("log"), dir.join("log")).unwrap();
    let (store, warnings) = open(&dir);
    for event in [say("new", "note two"), say("c", "note three"), say("filler", "Hi"), say("filler", "Again")]
    {
        store.append(event).unwrap();
    }
    assert_eq!(found(&store, "note"), ["c", "c", "new"]);
    assert!(warnings.lock().unwrap().iter().any(|warning| warning.contains("the search index")));
}

#[test]
fn the_command_marks_the_words_and_the_route_gives_the_same_hits() {
    let dir = tempdir().unwrap();
    let label = Event::new(&id("a"), Meta::new().set("user", "u-1")).unwrap();
    add(&Store::open(&dir).unwrap(), &[label, say("a", "To \u{202e}Zürich <b>"), say("b", "Zurich")]);

    let shown = run(dir.path(), "search zurich --where user=u-1", "").ok();
    assert!(
        shown.starts_with("a  position 2  ") && shown.ends_with("\n  To \\u{202e}«Zürich» <b>\n"),
        "{shown}"
    );
    assert_eq!(run(dir.path(), "search unicorn --json", "").ok(), "");
    let hit = json(&run(dir.path(), "search zurich --where user=u-1 --json", "").ok());
    assert_eq!(
        Vec::from_iter(hit.as_object().unwrap().keys()),
        ["conversationId", "messageId", "position", "snippet"]
    );

    let server = Server::start(dir.path(), "");
    assert_eq!(server.ask("GET /v1/search?q=zurich&where=user=u-1", ""), (200, json!({"hits": [hit]})));
    assert_eq!(server.ask("GET /v1/search?q=zurich&user=u-1", "").0, 400);
    assert_eq!(server.ask("GET /v1/search", "").0, 400);
}

#[test]
fn a_failed_calls_error_is_in_its_snippet_once() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let chat = store.conversation("c").unwrap();
    let call = json!({"type": "tool_use", "id": "1", "name": "find", "input": {}});
    chat.add(Provider::Anthropic, json!({"role": "assistant", "content": [call]})).unwrap();
    chat.call("1").answer_error("Walrus").unwrap();
    assert_eq!(store.search(&Search::new("walrus")).unwrap()[0].snippet.matches("Walrus").count(), 1);
}
