//! Each byte flipped, each file cut and each file deleted: the right answer, or an error that says where.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use chatledger::*;
use tempfile::{TempDir, tempdir};

use crate::build::*;

const NAMES: [&str; 6] = ["a", "b", "fork", "gone", "reused", "heir"];

/// A closed store with sealed and active segments, forks, tombstones, a gap, a redacted line, checkpoints and a catalog.
fn sample(options: &Options) -> TempDir {
    let dir = tempdir().unwrap();
    let store = options.clone().checkpoint_bytes(512).open(&dir).unwrap();
    add(&store, &[turn("a", 8), vec![say("b", "One"), say("gone", "Forget this")]].concat());
    store.conversation("a").unwrap().at(1).fork("fork").unwrap();
    add(&store, &[say("reused", "The key is sk-4f9a1c"), say("reused", "Freed")]);
    store.conversation("reused").unwrap().at(1).fork("heir").unwrap();
    store.conversation("reused").unwrap().delete().unwrap();
    store.append(say("reused", "A new start")).unwrap();
    store.redact(&Redact::secrets(["sk-4f9a1c"])).unwrap();
    store.erase(&[id("gone")], &Erasure::new()).unwrap();
    store.conversation("b").unwrap().record(Meta::new().set("user", "u-17")).unwrap();
    for name in ["a", "b", "a"] {
        store.append(say(name, "More")).unwrap();
    }
    store.list(&Query::new()).unwrap();
    dir
}

fn answers(store: &Store) -> Vec<Result<String>> {
    let mut answers = vec![store.conversation_ids().map(|it| format!("{it:?}"))];
    for query in [Query::new(), Query::new().label("user", "u-17")] {
        answers.push(store.list(&query).map(|it| format!("{it:?}")));
    }
    for chat in NAMES.map(|name| store.conversation(name).unwrap()) {
        answers.push(chat.lines(0).and_then(Iterator::collect));
        answers.push(chat.anchor().map(|it| format!("{it:?}")));
        if chat.id().as_str() != "gone" {
            answers.push(chat.transcript().last(2).map(|it| format!("{it:?}")));
            answers
                .push(chat.summary().map(|it| format!("{:?}", (it.title(), it.message_count(), it.status))));
            answers.push(
                chat.position()
                    .and_then(|last| chat.event_at(last))
                    .and_then(|it| chat.event_by_id(it.unwrap().event.id()))
                    .map(|it| format!("{it:?}")),
            );
        }
    }
    answers
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    FlipAt(usize),
    CutAt(usize),
    Delete,
}

impl Harm {
    /// Of the zeros at the end of a file, only the first few are worth harming.
    fn all(original: &[u8], stride: usize) -> Vec<Self> {
        let used =
            original.iter().rposition(|byte| *byte != 0).map_or(0, |last| original.len().min(last + 64));
        let offsets = (0..used).step_by(stride);
        offsets.flat_map(|at| [Self::FlipAt(at), Self::CutAt(at)]).chain([Self::Delete]).collect()
    }

    fn apply(self, path: &Path, original: &[u8]) {
        match self {
            Self::FlipAt(at) => {
                let mut bytes = original.to_vec();
                bytes[at] ^= 1 << (at % 8);
                overwrite(path, &bytes)
            }
            Self::CutAt(at) => overwrite(path, &original[..at]),
            Self::Delete => fs::remove_file(path),
        }
        .unwrap();
    }
}

/// Calls `check` after each harm to each file under `dir`, at every `stride`th byte, and then puts the files back.
fn sweep(dir: &Path, stride: impl Fn(&Path) -> usize, mut check: impl FnMut(&Path, &str)) -> usize {
    let originals = contents(dir);
    let mut cases = 0;
    for (path, original) in &originals {
        for harm in Harm::all(original, stride(path)) {
            harm.apply(path, original);
            check(path, &format!("{}: {harm:?}", path.display()));
            put_back(dir, &originals);
            cases += 1;
        }
    }
    cases
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files(dir).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn put_back(dir: &Path, originals: &BTreeMap<PathBuf, Vec<u8>>) {
    let found = contents(dir);
    for path in found.keys().filter(|path| !originals.contains_key(*path)) {
        fs::remove_file(path).unwrap();
    }
    for (path, bytes) in originals.iter().filter(|(path, bytes)| found.get(*path) != Some(bytes)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        overwrite(path, bytes).unwrap();
    }
}

/// Emptying a file and writing it again would make ext4 flush it.
fn overwrite(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
    std::io::Write::write_all(&mut file, bytes).and_then(|()| file.set_len(bytes.len() as u64))
}

fn read_only(options: &Options, dir: &TempDir) -> Result<Store> {
    options.clone().read_only(true).open(dir)
}

fn right_answers(options: &Options, dir: &TempDir) -> Vec<String> {
    answers(&read_only(options, dir).unwrap()).into_iter().map(Result::unwrap).collect()
}

/// What `cargo test` takes of the bytes. It is odd, so that the flipped bit varies too.
const SAMPLED: usize = 13;

fn sweep_log(options: &Options, stride: usize) {
    let dir = sample(options);
    let right = right_answers(options, &dir);
    let mut local = 0;
    let cases = sweep(
        &dir.path().join("log"),
        |_| stride,
        |path, case| {
            let report = Audit::open_with(&dir, options.clone()).unwrap().verify().unwrap();
            let given =
                read_only(options, &dir).map_or_else(|error| vec![Err(error)], |store| answers(&store));
            for (answer, right) in given.iter().zip(&right) {
                match answer {
                    Ok(answer) => assert_eq!(answer, right, "{case}"),
                    Err(Error::Damaged(damage)) => {
                        assert!(damage.file == path && damage.offset.is_some(), "{case}: {damage}");
                        assert!(!report.ok, "{case}: the audit missed {damage}");
                        local +=
                            usize::from(damage.conversation.is_some() && given.iter().any(Result::is_ok));
                    }
                    Err(error) => panic!("{case}: {error}"),
                }
            }
        },
    );
    println!("{cases} cases");
    assert!(cases * stride > 10_000 && local * stride > 1000, "{cases} cases, {local} of one conversation");
}

#[test]
fn damage_to_the_log_is_named_and_never_changes_an_answer() {
    sweep_log(&Store::options(), SAMPLED);
}

fn sweep_views(options: &Options, catalog_stride: usize, stride: usize) {
    let dir = sample(options);
    let right = right_answers(options, &dir);
    let is_catalog = |path: &Path| path.to_string_lossy().contains("views/catalog");
    let stride_of = |path: &Path| if is_catalog(path) { catalog_stride } else { stride };
    let cases = sweep(&dir.path().join("views"), stride_of, |path, case| {
        let store = options.clone().checkpoint_bytes(512).read_only(!is_catalog(path)).open(&dir).unwrap();
        assert_eq!(Vec::from_iter(answers(&store).into_iter().map(Result::unwrap)), right, "{case}");
    });
    println!("{cases} cases");
    assert!(cases * stride > 1000);
}

#[test]
fn damage_to_the_views_changes_no_answer() {
    sweep_views(&Store::options(), 127, SAMPLED);
}

#[test]
#[ignore = "it takes minutes"]
fn damage_to_any_byte_changes_no_answer() {
    sweep_log(&Store::options(), 1);
    sweep_views(&Store::options(), 1, 1);
}

#[cfg(feature = "encryption")]
#[test]
fn damage_to_an_encrypted_store_changes_no_answer_either() {
    let options = Store::options().key(EncryptionKey::from([1; 32]));
    sweep_log(&options, 5 * SAMPLED);
    sweep_views(&options, 127, 5 * SAMPLED);
    sweep_salvage(&options, 251);
}

#[test]
fn salvage_keeps_all_that_could_be_read_and_admits_each_loss() {
    sweep_salvage(&Store::options(), 59);
}

fn sweep_salvage(options: &Options, stride: usize) {
    let dir = sample(options);
    let whole = NAMES.map(|name| stored_lines(&read_only(options, &dir).unwrap(), name));
    let held = |store: &Store| NAMES.map(|it| store.conversation(it)?.lines(0)?.collect::<Result<Vec<_>>>());
    let mut bridged = 0;
    sweep(
        &dir.path().join("log"),
        |_| stride,
        |_, case| {
            let target = tempdir().unwrap();
            let before = contents(dir.path());
            let report = options.clone().salvage(&dir, &target).unwrap();
            assert!(contents(dir.path()) == before, "{case}: the source changed");
            let salvaged = read_only(options, &target).unwrap();
            for problem in salvaged.audit().verify().unwrap().problems {
                assert!(
                    !report.ok && problem.message.contains("no redaction vouches"),
                    "{case}: {problem:?}"
                );
            }
            let saved = held(&salvaged).map(Result::unwrap_or_default);
            let readable = read_only(options, &dir).map(|store| held(&store));
            for (index, (saved, whole)) in saved.iter().zip(&whole).enumerate() {
                let was_readable = readable.as_ref().is_ok_and(|it| it[index].is_ok());
                assert!(
                    saved == whole || !was_readable && !report.ok,
                    "{case}: {} was lost unsaid",
                    NAMES[index]
                );
                // A lost tombstone leaves nothing of its conversation.
                assert!(whole.starts_with(saved), "{case}: {} is not a prefix", NAMES[index]);
            }
            bridged += usize::from(readable.is_err() && saved == whole);
        },
    );
    assert!(bridged > 2, "only {bridged} stores that do not open were saved whole");
}

#[test]
fn salvage_sets_aside_what_follows_a_gap() {
    let dir = tempdir().unwrap();
    let target = tempdir().unwrap();
    let events = ["One", "Two", "Three"].map(|text| say("c", text));
    let store = Store::open(&dir).unwrap();
    for event in &events {
        store.append(event.clone()).unwrap();
    }
    drop(store);
    let path = dir.path().join("log/00000001.active");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(3).position(|it| it == b"Two").unwrap();
    bytes[at] = b'2';
    fs::write(&path, bytes).unwrap();

    let report = Store::options().salvage(&dir, &target).unwrap();
    assert_eq!((report.events, report.problems[0].position), (1, Some(2.into())));
    assert_eq!(lines(&Store::open(&target).unwrap(), "c"), lines_of(&events[..1]));
    assert_eq!(
        unsalted(&fs::read_to_string(target.path().join("log/salvaged.aside")).unwrap()).trim_end(),
        events[2].as_json()
    );
    assert!(matches!(Store::options().salvage(&dir, &target), Err(Error::Unusable { .. })));
}

#[test]
fn salvage_does_not_bring_back_a_deleted_conversation_whose_tombstone_is_damaged() {
    let dir = tempdir().unwrap();
    let target = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    store.append(say("c", "Forget this")).unwrap();
    store.conversation("c").unwrap().delete().unwrap();
    // Closing the store would free the text.
    std::mem::forget(store);
    let path = dir.path().join("log/00000001.active");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(7).position(|it| it == b"deleted").unwrap();
    bytes[at] = b'D';
    fs::write(&path, bytes).unwrap();

    assert!(!Store::options().salvage(&dir, &target).unwrap().ok);
    assert_eq!(Store::open(&target).unwrap().conversation_ids().unwrap(), []);
}
