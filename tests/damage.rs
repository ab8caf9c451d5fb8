//! Each byte flipped, each file cut and each file deleted: the right answer, or an error that says where.

#[path = "common/build.rs"]
mod build;

use std::fs;
use std::path::{Path, PathBuf};

use build::*;
use chatledger::*;
use tempfile::{TempDir, tempdir};

const NAMES: [&str; 4] = ["a", "b", "fork", "gone"];

/// A closed store with sealed and active segments, a fork, a tombstone, checkpoints and a catalog.
fn sample() -> TempDir {
    let dir = tempdir().unwrap();
    let store = Store::options().checkpoint_bytes(512).open(&dir).unwrap();
    add(&store, &[turn("a", 8), vec![say("b", "One"), say("gone", "Forget this")]].concat());
    store.conversation("a").unwrap().at(1).fork("fork").unwrap();
    store.erase(&[id("gone")], &Erasure::new()).unwrap();
    store.conversation("b").unwrap().record(Meta::new().set("user", "u-17")).unwrap();
    ["a", "b", "a"].iter().for_each(|name| drop(store.append(say(name, "More"))));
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
                chat.event_at(1)
                    .and_then(|it| chat.event_by_id(it.unwrap().event.id()))
                    .map(|it| format!("{it:?}")),
            );
        }
    }
    answers
}

/// Calls `check` with each `stride`th harm to each file under `dir`, and puts the files back after each.
fn sweep(dir: &Path, stride: impl Fn(&Path) -> usize, mut check: impl FnMut(&Path, &str)) -> usize {
    let originals: Vec<(PathBuf, _)> =
        files(dir).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    let mut cases = 0;
    for (path, original) in &originals {
        let used =
            original.iter().rposition(|byte| *byte != 0).map_or(0, |last| original.len().min(last + 64));
        let offsets = (0..used).step_by(stride(path));
        let flipped =
            |at: usize| [&original[..at], &[original[at] ^ 1 << (at % 8)], &original[at + 1..]].concat();
        let flips = offsets.clone().map(|at| (format!("flipped at {at}"), Some(flipped(at))));
        let cuts = offsets.map(|at| (format!("cut at {at}"), Some(original[..at].to_vec())));
        for (harm, bytes) in flips.chain(cuts).chain([("deleted".to_owned(), None)]) {
            bytes.map_or_else(|| fs::remove_file(path), |bytes| overwrite(path, &bytes)).unwrap();
            check(path, &format!("{} {harm}", path.display()));
            files(dir)
                .iter()
                .filter(|it| originals.iter().all(|(path, _)| path != *it))
                .for_each(|it| drop(fs::remove_file(it)));
            for (path, bytes) in
                originals.iter().filter(|(path, bytes)| fs::read(path).ok().as_ref() != Some(bytes))
            {
                fs::create_dir_all(path.parent().unwrap()).and_then(|()| overwrite(path, bytes)).unwrap();
            }
            cases += 1;
        }
    }
    cases
}

/// Emptying a file and writing it again would make ext4 flush it.
fn overwrite(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
    std::io::Write::write_all(&mut file, bytes).and_then(|()| file.set_len(bytes.len() as u64))
}

fn read_only(dir: &TempDir) -> Result<Store> {
    Store::options().read_only(true).open(dir)
}

#[test]
fn damage_to_the_log_is_named_and_never_changes_an_answer() {
    let dir = sample();
    let (right, mut local) =
        (Vec::from_iter(answers(&read_only(&dir).unwrap()).into_iter().map(Result::unwrap)), 0);
    let cases = sweep(
        &dir.path().join("log"),
        |_| 1,
        |path, case| {
            let report = Audit::open(&dir).unwrap().verify().unwrap();
            let given = read_only(&dir).map_or_else(|error| vec![Err(error)], |store| answers(&store));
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
    assert!(cases > 10_000 && local > 1000, "{cases} cases, and {local} errors of one conversation");
}

fn sweep_views(catalog_stride: usize) {
    let dir = sample();
    let right = Vec::from_iter(answers(&read_only(&dir).unwrap()).into_iter().map(Result::unwrap));
    let is_catalog = |path: &Path| path.to_string_lossy().contains("views/catalog");
    let stride = |path: &Path| if is_catalog(path) { catalog_stride } else { 1 };
    let cases = sweep(&dir.path().join("views"), stride, |path, case| {
        let store = Store::options().checkpoint_bytes(512).read_only(!is_catalog(path)).open(&dir).unwrap();
        assert_eq!(Vec::from_iter(answers(&store).into_iter().map(Result::unwrap)), right, "{case}");
    });
    println!("{cases} cases");
    assert!(cases > 1000);
}

#[test]
fn damage_to_the_views_changes_no_answer() {
    sweep_views(61);
}

#[test]
#[ignore = "it rebuilds the catalog thousands of times"]
fn damage_to_any_byte_of_the_catalog_changes_no_answer() {
    sweep_views(1);
}

#[test]
fn salvage_keeps_all_that_could_be_read_and_admits_each_loss() {
    let dir = sample();
    let whole = NAMES.map(|name| lines(&read_only(&dir).unwrap(), name));
    let held = |store: &Store| NAMES.map(|it| store.conversation(it)?.lines(0)?.collect::<Result<Vec<_>>>());
    let mut bridged = 0;
    sweep(
        &dir.path().join("log"),
        |_| 29,
        |_, case| {
            let (target, before) =
                (tempdir().unwrap(), Vec::from_iter(files(dir.path()).iter().flat_map(fs::read)));
            let report = Store::options().salvage(&dir, &target).unwrap();
            assert_eq!(
                Vec::from_iter(files(dir.path()).iter().flat_map(fs::read)),
                before,
                "{case}: the source changed"
            );
            let salvaged = read_only(&target).unwrap();
            assert!(salvaged.audit().verify().unwrap().ok, "{case}");
            let (saved, readable) =
                (held(&salvaged).map(Result::unwrap_or_default), read_only(&dir).map(|it| held(&it)));
            for (index, (saved, whole)) in saved.iter().zip(&whole).enumerate() {
                let was_readable = readable.as_ref().is_ok_and(|it| it[index].is_ok());
                assert!(
                    saved == whole || !was_readable && !report.ok,
                    "{case}: {} was lost unsaid",
                    NAMES[index]
                );
                // A deleted tombstone leaves nothing of its conversation.
                assert!(whole.starts_with(saved), "{case}: {} is not a prefix", NAMES[index]);
            }
            bridged += usize::from(readable.is_err() && saved == whole);
        },
    );
    assert!(bridged > 5, "only {bridged} stores that do not open were saved whole");
}

#[test]
fn salvage_sets_aside_what_follows_a_gap() {
    let (dir, target, events) =
        (tempdir().unwrap(), tempdir().unwrap(), ["One", "Two", "Three"].map(|it| say("c", it)));
    let store = Store::open(&dir).unwrap();
    events.iter().for_each(|event| drop(store.append(event.clone())));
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
        fs::read_to_string(target.path().join("log/salvaged.aside")).unwrap().trim_end(),
        events[2].as_json()
    );
    assert!(matches!(Store::options().salvage(&dir, &target), Err(Error::Unusable { .. })));
}
