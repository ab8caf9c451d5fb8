//! An encrypted store shows nothing without its key. The tests on disk are each for a mistake that other stores made.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use chatledger::*;
use tempfile::{TempDir, tempdir};

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    a_missing_or_wrong_key_is_an_error_and_never_an_empty_history,
    all_works_and_no_file_or_name_shows_anything,
    a_rekey_keeps_its_own_handles_and_stops_all_others
);

const SECRET: &str = "oncology";
const ACTIVE: &str = "log/00000001.active";

fn key(byte: u8) -> EncryptionKey {
    [byte; 32].into()
}

fn open(dir: impl AsRef<Path>) -> Result<Store> {
    Store::options().key(key(1)).open(dir)
}

fn contents(dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    files(dir.as_ref()).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn code<T>(result: Result<T>) -> &'static str {
    result.err().map_or("ok", |error| error.code())
}

fn a_missing_or_wrong_key_is_an_error_and_never_an_empty_history(site: &Site) {
    add(&site.open_with(tiny().key(key(1)), "a").unwrap(), &[say("c", SECRET)]);
    let before = contents(&site.dir);
    assert_eq!(code(site.open_with(tiny(), "a")), "key_required");
    assert_eq!(code(site.open_with(tiny().key(key(2)), "a")), "wrong_key");
    assert!(contents(&site.dir) == before);
    assert_eq!(lines(&site.open_with(tiny().key(key(1)), "b").unwrap(), "c").len(), 1);
}

fn all_works_and_no_file_or_name_shows_anything(site: &Site) {
    let [name, branch] = ["patient-file", "patient-branch"];
    let store = site.open_with(tiny().key(key(1)), "a").unwrap();
    let chat = store.conversation(name).unwrap();
    add(&store, &[turn(name, 40), vec![say(name, &format!("{SECRET} PIN-4711 ").repeat(20_000))]].concat());
    chat.label("ward", SECRET).and_then(|_| chat.fork(branch)).unwrap();
    add(&store, &[say("gone", SECRET), say("cleared", SECRET)]);
    let hidden = || {
        for (path, bytes) in contents(&site.dir) {
            let text = format!("{} {}", path.display(), String::from_utf8_lossy(&bytes));
            assert!(
                ![SECRET, "patient", "ward\""].iter().any(|word| text.contains(word)),
                "{}",
                path.display()
            );
        }
    };
    let found = |store: &Store| {
        // Only a second list uses the catalog's index.
        let listed = [(); 2].map(|()| store.list(&Query::new().label("ward", SECRET)).unwrap().len());
        (listed, store.search(&Search::new(SECRET)).unwrap().len())
    };
    assert_eq!(found(&store), ([2, 2], 4));
    hidden();

    store.erase(&[id("gone")], &Erasure::new()).and_then(|_| store.delete(&[id("cleared")])).unwrap();
    assert_eq!(store.redact(&Redact::secrets(["PIN-4711"])).unwrap().events, 1);
    store.compact().and_then(|()| store.rebuild()).unwrap();
    let other = site.open_with(tiny().key(key(1)), "b").unwrap();
    assert_eq!([found(&store), found(&other)], [([2, 2], 2); 2]);
    assert!(!lines(&other, branch).concat().contains("PIN-4711"));
    assert_verifies(&other);
    drop((chat, store, other));
    hidden();

    let plain_dir = tempdir().unwrap();
    let plain = Store::open(&plain_dir).unwrap();
    let store = site.open_with(tiny().key(key(1)), "a").unwrap();
    restore(&plain, store.export(&[id(name)]).unwrap());
    let [ours, theirs] = [store, plain].map(|it| it.conversation(name).unwrap().anchor().unwrap());
    assert_eq!(ours, theirs);
}

fn a_rekey_keeps_its_own_handles_and_stops_all_others(site: &Site) {
    let [store, other] = ["a", "b"].map(|machine| site.open_with(tiny().key(key(1)), machine).unwrap());
    add(&store, &[turn("c", 400), vec![say("c", &"image".repeat(10_000))]].concat());
    store.compact().and_then(|()| store.conversation("c")?.label("user", "u-17")).unwrap();
    let mine = Query::new().label("user", "u-17");
    assert_eq!([&store, &other].map(|it| it.list(&mine).unwrap().len()), [1, 1]);

    store.rekey(&key(2)).unwrap();
    assert_eq!([code(other.append(say("c", "Late"))), code(other.list(&mine))], ["wrong_key"; 2]);
    assert_eq!(code(site.open_with(tiny().key(key(1)), "a")), "wrong_key");
    store.append(say("c", "After")).unwrap();
    let written = stored_lines(&store, "c");
    let reopened = site.open_with(tiny().key(key(2)), "b").unwrap();
    for _ in 0..2 {
        assert_eq!(stored_lines(&reopened, "c"), written);
        assert_eq!([&store, &reopened].map(|it| it.list(&mine).unwrap().len()), [1, 1]);
        assert_verifies(&store);
        store.compact().unwrap();
    }
    assert_eq!(stored_lines(&site.open_with(tiny().key(key(2)), "c").unwrap(), "c"), written);
}

#[test]
fn after_a_rekey_and_a_compaction_the_old_keys_open_nothing() {
    let [dir, backup, rescued] = [(); 3].map(|()| tempdir().unwrap());
    let store = tiny().key(key(1)).open(&dir).unwrap();
    add(&store, &[turn("c", 2000), vec![say("c", &"image".repeat(10_000))]].concat());
    store
        .compact()
        .and_then(|()| store.search(&Search::new("image")))
        .and_then(|_| store.backup(&backup))
        .unwrap();
    let before = contents(&dir);

    store.rekey(&key(2)).and_then(|()| store.compact()).unwrap();
    let old_runs = HashSet::<&[u8]>::from_iter(before.values().flat_map(|bytes| bytes.chunks_exact(64)));
    for (path, bytes) in contents(&dir).into_iter().filter(|(path, _)| !path.ends_with("watermark")) {
        assert!(!bytes.windows(64).any(|run| old_runs.contains(run)), "{} has old bytes", path.display());
    }
    // The thief has the old key, and the store's keys that it wraps.
    fs::remove_file(dir.path().join("log/manifest")).unwrap();
    fs::copy(backup.path().join("log/keys"), dir.path().join("log/keys")).unwrap();
    assert_eq!(Store::options().key(key(1)).salvage(&dir, &rescued).unwrap().events, 0);
    assert_verifies(&open(&backup).unwrap());
}

/// A closed store with one frame for each text, and its segment's bytes.
fn with_frames(texts: &[&str]) -> (TempDir, Vec<u8>) {
    let dir = tempdir().unwrap();
    let store = open(&dir).unwrap();
    texts.iter().for_each(|text| drop(store.append(say("c", text)).unwrap()));
    drop(store);
    let bytes = fs::read(dir.path().join(ACTIVE)).unwrap();
    (dir, bytes)
}

/// Where each frame's header, table and body begin, and where it ends.
fn frames(segment: &[u8]) -> Vec<[usize; 4]> {
    let number = |at: usize| u32::from_le_bytes(segment[at..at + 4].try_into().unwrap()) as usize;
    let frame = |at: usize| {
        let body = at + 24 + segment.get(at..at + 24).filter(|it| it[0] != 0).map(|_| number(at + 4))?;
        Some([at, at + 24, body, body + number(at + 8)])
    };
    std::iter::successors(frame(4096), |last| frame(last[3])).collect()
}

/// Makes a frame's checksums fit its bytes, as anybody can.
fn mend_checksums(segment: &mut [u8], [header, table, body, _]: [usize; 4]) {
    let crc = crc32fast::hash(&segment[table..body]);
    segment[header + 16..header + 20].copy_from_slice(&crc.to_le_bytes());
    let covered = [&segment[..36], &(header as u64).to_le_bytes(), &segment[header..header + 20]].concat();
    segment[header + 20..table].copy_from_slice(&crc32fast::hash(&covered).to_le_bytes());
}

/// What reading gives once the segment has these bytes, and no watermark vouches for any.
fn outcome_with(dir: &TempDir, mut segment: Vec<u8>) -> &'static str {
    segment[512..524].fill(0);
    fs::write(dir.path().join(ACTIVE), segment).unwrap();
    fs::write(dir.path().join("log/watermark"), []).unwrap();
    code(open(dir).and_then(|store| store.conversation("c")?.lines(0)?.collect::<Result<Vec<_>>>()))
}

#[test]
fn the_same_write_at_the_same_place_never_has_the_same_nonce() {
    let (dir, _) = with_frames(&["One"]);
    let event = Event::restore(say("c", "Two").as_json()).unwrap();
    let written = [(); 2].map(|()| {
        let copy = tempdir().unwrap();
        open(&dir).unwrap().backup(&copy).unwrap();
        open(&copy).unwrap().append(event.clone()).unwrap();
        fs::read(copy.path().join("log/00000002.active")).unwrap()
    });
    assert_eq!(frames(&written[0]), frames(&written[1]));
    let [_, table, body, _] = frames(&written[0])[0];
    let random = written.iter().flat_map(|bytes| [table, body].map(|unit| &bytes[unit + 1..unit + 25]));
    assert_eq!(HashSet::<_>::from_iter(random.flat_map(|it| it.chunks(12))).len(), 8);
}

#[test]
fn no_edit_of_the_manifest_turns_encryption_off_and_a_plain_store_takes_no_key() {
    let (dir, _) = with_frames(&["One"]);
    let path = dir.path().join("log/manifest");
    let original = fs::read(&path).unwrap();
    for at in 12..original.len() - 4 {
        let mut edited = original[..original.len() - 4].to_vec();
        edited[at] ^= 1;
        edited.extend(crc32fast::hash(&edited).to_le_bytes());
        fs::write(&path, edited).unwrap();
        assert!(["wrong_key", "damaged"].contains(&code(open(&dir))), "byte {at}");
    }

    let plain = tempdir().unwrap();
    Store::open(&plain).unwrap().append(say("c", "Forged")).unwrap();
    assert_eq!(code(Store::open(&plain).unwrap().rekey(&key(1))), "unsupported");
    fs::copy(plain.path().join("log/manifest"), &path).unwrap();
    assert_eq!([code(open(&dir)), code(open(&plain))], ["wrong_key"; 2]);
}

#[test]
fn a_frame_in_plain_text_is_damage_and_salvage_takes_none_of_it() {
    let (dir, mut segment) = with_frames(&["One"]);
    let [plain, rescued] = [(); 2].map(|()| tempdir().unwrap());
    Store::open(&plain).unwrap().append(say("c", "Forged")).unwrap();
    segment.truncate(4096);
    segment.extend(&fs::read(plain.path().join(ACTIVE)).unwrap()[4096..]);
    let frame = frames(&segment)[0];
    mend_checksums(&mut segment, frame);

    assert_eq!(outcome_with(&dir, segment), "damaged");
    let report = Store::options().key(key(1)).salvage(&dir, &rescued).unwrap();
    assert_eq!((report.ok, report.events), (false, 0));
}

#[test]
fn salvage_loses_no_commit_whose_header_or_table_is_damaged() {
    let (dir, mut segment) = with_frames(&["One", "Two", "Three", "Four", "Five"]);
    let whole = stored_lines(&open(&dir).unwrap(), "c");
    let [_, second, third, _, last] = frames(&segment)[..] else { panic!("there are five frames") };
    segment[second[0] + 5] ^= 1;
    segment[third[1] + 30] ^= 1;
    segment[last[0]..last[2]].fill(0);
    fs::write(dir.path().join(ACTIVE), segment).unwrap();

    let rescued = tempdir().unwrap();
    assert!(!Store::options().key(key(1)).salvage(&dir, &rescued).unwrap().ok);
    assert_eq!(stored_lines(&open(&rescued).unwrap(), "c"), whole);
}

#[test]
fn a_frame_that_is_changed_or_moved_is_damage_and_never_a_torn_write() {
    let (dir, original) = with_frames(&["One", "Two"]);
    let [first, last] = frames(&original)[..] else { panic!("there are two frames") };
    let mut changed = original.clone();
    changed[last[1] + 30] ^= 1;
    let mut moved = original.clone();
    moved.copy_within(first[0]..first[3], last[0]);
    for mut segment in [changed, moved] {
        mend_checksums(&mut segment, last);
        assert_eq!(outcome_with(&dir, segment), "damaged");
    }
    assert_eq!(outcome_with(&dir, original), "ok");
}

#[test]
fn a_lost_manifest_gets_no_new_keys_and_salvage_finds_the_old_ones() {
    let (dir, _) = with_frames(&["One", "Two"]);
    let rescued = tempdir().unwrap();
    fs::remove_file(dir.path().join("log/manifest")).unwrap();
    let before = contents(&dir);
    assert_eq!(code(open(&dir)), "damaged");
    assert_eq!(code(Store::options().salvage(&dir, &rescued)), "key_required");
    assert_eq!(Store::options().key(key(1)).salvage(&dir, &rescued).unwrap().events, 2);
    assert!(contents(&dir) == before);
    assert_eq!([code(Store::open(&rescued)), code(open(&rescued))], ["key_required", "ok"]);
}

#[test]
fn a_frame_does_not_tell_how_long_a_token_is() {
    let dir = tempdir().unwrap();
    let store = open(&dir).unwrap();
    let mut run = Script::new("c");
    add(&store, &[run.start(), run.content("m", ContentFact::Started)]);
    (1..=40).for_each(|len| drop(store.append(run.delta("m", &"x".repeat(len))).unwrap()));
    let frames = frames(&fs::read(dir.path().join(ACTIVE)).unwrap());
    let sizes = HashSet::<_>::from_iter(frames[1..].iter().map(|[start, .., end]| end - start));
    assert_eq!((frames.len(), sizes.len()), (41, 1));
}

#[test]
fn what_is_set_aside_is_encrypted_and_follows_removals_and_a_rekey() {
    let dir = tempdir().unwrap();
    let store = open(&dir).unwrap();
    let events = ["kept", "gone", "torn"].map(|name| say(name, &format!("{SECRET} PIN-4711")));
    add(&store, &[say("gone", "Hi")]);
    add(&store, &events);
    drop(store);
    let mut segment = fs::read(dir.path().join(ACTIVE)).unwrap();
    let [header, _, body, end] = frames(&segment)[1];
    let spare = end - (body - header);
    segment[spare - 9] ^= 1;
    assert_eq!(outcome_with(&dir, segment), "not_found");

    let store = open(&dir).unwrap();
    store.append(say("c", "Hi")).unwrap();
    assert_eq!(unsalted(&store.export_set_aside().unwrap().concat()), lines_of(&events[..2]).concat());
    assert!(contents(&dir).values().all(|bytes| !String::from_utf8_lossy(bytes).contains(SECRET)));
    store
        .erase(&[id("gone")], &Erasure::new())
        .and_then(|_| store.redact(&Redact::secrets(["PIN-4711"])))
        .unwrap();
    store.rekey(&key(2)).and_then(|()| store.compact()).unwrap();
    let left = Store::options().key(key(2)).open(&dir).unwrap().export_set_aside().unwrap();
    assert_eq!(unsalted(&left.concat()), events[0].as_json().replace("PIN-4711", "********"));
}

#[cfg(feature = "cli")]
#[test]
fn the_command_takes_a_key_however_it_was_saved_and_never_repeats_it() {
    use crate::binary::{command, run};
    let dir = tempdir().unwrap();
    let (store, file) = (dir.path().join("store"), dir.path().join("key"));
    let digits = "0a".repeat(32);
    let with_file = |text: &str, arguments: &str, input: &str| {
        fs::write(&file, text).unwrap();
        run(&store, &format!("--key-file {} {arguments}", file.display()), input)
    };
    with_file(&digits, "append", say("c", "Hi").as_json()).ok();
    assert!(
        with_file(&format!("\u{FEFF}\r\n{}\r\n\r\n", digits.to_uppercase()), "log c", "").ok().contains("Hi")
    );

    let failures = [
        with_file(&digits[1..], "list", "").fails(2, "this has 63"),
        with_file(&format!("KEY={digits}"), "list", "").fails(2, "another character at place 1"),
        with_file(&digits.replace('a', "b"), "list", "").fails(1, "not that of the store"),
        run(&store, &format!("--key-file {digits} list"), "").fails(2, "in the place of the file"),
        run(&store, "list", "").fails(1, "CHATLEDGER_KEY"),
    ];
    assert!(failures.iter().all(|ran| !ran.err.contains("0a0a") && !ran.err.contains("0b0b")));
    let unset = command(dir.path().join("new"), "append").env("CHATLEDGER_KEY", "").output().unwrap();
    assert!(unset.status.code() == Some(2) && !dir.path().join("new").exists());
    assert_eq!(format!("{:?}", key(1)), "EncryptionKey { .. }");
}

/// The test runs itself again with the variable set, since it must not change the environment of the other tests.
#[test]
fn the_library_takes_its_default_key_from_the_environment() {
    let Ok(variable) = std::env::var("CHATLEDGER_KEY") else {
        for variable in ["01".repeat(32), String::new()] {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again
                .arg("the_library_takes_its_default_key_from_the_environment")
                .env("CHATLEDGER_KEY", variable);
            let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
            assert!(printed.contains("ok. 1 passed"), "{printed}");
        }
        return;
    };
    let [dir, rescued, plain] = [(); 3].map(|()| tempdir().unwrap());
    if variable.is_empty() {
        assert!(matches!(Store::open(&dir), Err(Error::InvalidKey(_))));
        return assert!(contents(&dir).is_empty());
    }
    add(&Store::open(&dir).unwrap(), &[say("c", SECRET)]);
    assert!(Audit::open(&dir).unwrap().verify().unwrap().ok);
    Store::options().salvage(&dir, &rescued).unwrap();
    for dir in [&dir, &rescued] {
        assert_eq!(code(Store::options().key(None).open(dir)), "key_required");
        assert_eq!(code(Store::options().key(key(2)).open(dir)), "wrong_key");
        assert_eq!(lines(&open(dir).unwrap(), "c").len(), 1);
    }
    Store::options().key(None).open(&plain).unwrap();
    assert_eq!(code(Store::open(&plain)), "wrong_key");
}
