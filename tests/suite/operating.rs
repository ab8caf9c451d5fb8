//! What operators do to a store's files: killing its writer, copying and restoring it, and running commands as root.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use chatledger::*;
use tempfile::{TempDir, tempdir};

use crate::build::*;

const SEGMENT: &str = "log/00000001.active";

fn copy_over(from: &Path, to: &Path) {
    for file in files(&from.join("log")) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

fn copy_of(store: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    copy_over(store, copy.path());
    copy
}

fn commit_each(store: &Store, conversation: &str, count: usize) {
    for number in 0..count {
        store.append(say(conversation, &format!("Message {number}"))).unwrap();
    }
}

fn with_warnings(options: Options) -> (Options, Receiver<String>) {
    let (sender, warnings) = channel();
    (options.on_warning(move |warning| drop(sender.send(warning.to_owned()))), warnings)
}

fn change(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn used_len(segment: &[u8]) -> usize {
    segment.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

fn frame_start_before(segment: &[u8], offset: usize) -> usize {
    segment[..offset].windows(4).rposition(|bytes| bytes == b"\xFFCLF").unwrap()
}

/// A writer is killed, so nothing marks the end of its commits in the segment, and then the end of the file is lost.
/// That used to read as a shorter history, with no problem found.
#[test]
fn commits_that_are_lost_after_a_kill_are_damage() {
    type Harm = fn(&mut Vec<u8>);
    let cut_inside_a_commit =
        |bytes: &mut Vec<u8>| bytes.truncate(frame_start_before(bytes, used_len(bytes) / 2) + 99);
    let cut_between_commits =
        |bytes: &mut Vec<u8>| bytes.truncate(frame_start_before(bytes, used_len(bytes) / 2));
    let zero_the_end = |bytes: &mut Vec<u8>| {
        let from = frame_start_before(bytes, used_len(bytes) - 4096) + 99;
        bytes[from..].fill(0);
    };
    for (harm, shows_in_a_copy) in
        [(cut_inside_a_commit as Harm, true), (cut_between_commits, false), (zero_the_end, true)]
    {
        let dir = tempdir().unwrap();
        let store = Store::open(&dir).unwrap();
        commit_each(&store, "c", 100);
        std::mem::forget(store);
        let copy = copy_of(dir.path());

        change(dir.path().join(SEGMENT), harm);
        assert!(matches!(Store::open(&dir), Err(Error::Damaged(damage)) if damage.file.ends_with(SEGMENT)));
        assert!(!Audit::open(&dir).unwrap().verify().unwrap().ok);
        assert!(!Store::options().salvage(&dir, tempdir().unwrap()).unwrap().ok);

        change(copy.path().join(SEGMENT), harm);
        let report = Audit::open(&copy).unwrap().verify().unwrap();
        assert_eq!(report.ok, !shows_in_a_copy);
        assert!(shows_in_a_copy || report.notes[0].contains("its original went on"));
    }
}

#[test]
fn a_copy_of_a_live_store_that_got_its_watermark_last_is_sound() {
    let dir = tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    commit_each(&store, "c", 3);
    let copy = copy_of(dir.path());
    commit_each(&store, "c", 5);
    fs::copy(dir.path().join("log/watermark"), copy.path().join("log/watermark")).unwrap();

    let copied = Store::open(&copy).unwrap();
    assert_eq!(copied.append(say("c", "Next")).unwrap().position.get(), 4);
    let report = copied.audit().verify().unwrap();
    assert!(report.ok && report.notes.is_empty(), "{report:?}");
}

/// A server used to go on writing to the files that it had open, and so acknowledged events that nobody could read.
#[test]
fn a_store_that_is_restored_under_a_live_writer_keeps_what_is_acknowledged_from_then_on() {
    let move_aside: fn(&Path) = |store| fs::rename(store, store.with_file_name("old")).unwrap();
    let remove: fn(&Path) = |store| fs::remove_dir_all(store).unwrap();
    let leave_in_place: fn(&Path) = |_| ();

    // Windows renames no directory that holds an open file.
    for make_way in [remove, leave_in_place].into_iter().chain(cfg!(unix).then_some(move_aside)) {
        for is_backup in [false, true] {
            let parent = tempdir().unwrap();
            let dir = parent.path().join("store");
            let (options, warnings) = with_warnings(Store::options());
            let store = options.open(&dir).unwrap();
            commit_each(&store, "c", 3);
            let mut kept = lines(&store, "c");
            let saved = if is_backup { tempdir().unwrap() } else { copy_of(&dir) };
            if is_backup {
                store.backup(&saved).unwrap();
            }
            commit_each(&store, "c", 2);
            commit_each(&store, "lost", 1);

            make_way(&dir);
            copy_over(saved.path(), &dir);
            let next = say("c", "After the restore");
            assert_eq!(store.append(next.clone()).unwrap().position.get(), 4);
            kept.push(next.as_json().to_owned());

            assert!(warnings.try_iter().any(|warning| warning.contains("is 3 commits shorter")));
            assert_eq!(store.conversation_ids().unwrap(), [id("c")]);
            assert_eq!(lines(&store, "c"), kept);
            assert_eq!(lines(&Store::open(&dir).unwrap(), "c"), kept);
            assert_eq!(store.audit().verify().unwrap().problems, []);
        }
    }
}

#[test]
fn a_live_writer_refuses_when_its_store_is_gone_or_is_another() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("store");
    let store = Store::open(&dir).unwrap();
    commit_each(&store, "c", 1);

    fs::remove_dir_all(&dir).unwrap();
    assert!(matches!(store.append(say("c", "Gone")), Err(Error::NoStore(_))));
    let other = Store::open(&dir).unwrap();
    commit_each(&other, "other", 1);
    assert!(matches!(store.append(say("c", "Another")), Err(Error::Unusable { .. })));
    assert_eq!(other.conversation_ids().unwrap(), [id("other")]);
}

/// Erasing one conversation used to delete, with no word, all that a salvage had set aside of the others.
#[test]
fn an_erasure_takes_only_its_own_events_from_what_was_set_aside_and_reports_what_it_cannot_tell() {
    let dir = tempdir().unwrap();
    let (options, warnings) = with_warnings(Store::options());
    let store = options.open(&dir).unwrap();
    add(&store, &[say("kept", "One"), say("gone", "One")]);
    let [kept, gone] =
        [say("kept", "The only copy"), say("gone", "A secret")].map(|event| event.as_json().to_owned());
    let salvaged = dir.path().join("log/salvaged.aside");
    let torn = dir.path().join("log/00000001.active.9000.aside");
    fs::write(&salvaged, format!("{gone}\n{kept}\n")).unwrap();
    fs::write(&torn, &gone[20..]).unwrap();

    store.erase(&[id("gone")], &Erasure::new()).unwrap();
    assert_eq!(fs::read_to_string(salvaged).unwrap(), format!("{kept}\n"));
    assert!(!torn.exists());
    let warnings = Vec::from_iter(warnings.try_iter());
    assert!(
        matches!(&warnings[..], [only] if only.contains("9000.aside") && only.contains("bytes were removed"))
    );
}

/// Holding the lock stands in for a writer that is stopped, and could not write the watermark.
#[test]
fn a_reader_goes_on_past_a_lock_that_is_never_released() {
    let dir = tempdir().unwrap();
    let reader = Store::options().lock_timeout(Duration::from_millis(10)).open(&dir).unwrap();
    let writer = Store::open(&dir).unwrap();
    commit_each(&writer, "c", 3);
    fs::remove_file(dir.path().join("log/watermark")).unwrap();
    let lock = fs::File::open(dir.path().join("log/write.lock")).unwrap();
    lock.lock().unwrap();

    assert_eq!(lines(&reader, "c").len(), 3);
    assert!(matches!(reader.append(say("c", "More")), Err(Error::Busy(_))));
    drop(lock);
}

/// `list` or `compact` as root used to leave root's files behind, which locked the service out of its store.
#[test]
#[cfg(unix)]
fn all_files_are_private_and_go_to_the_owner_of_the_store() {
    use std::os::unix::fs::{MetadataExt, chown};

    const SERVICE: u32 = 4242;
    let dir = tempdir().unwrap();
    // Only root can do this. For any other user the test checks the modes.
    let _ = chown(&dir, Some(SERVICE), Some(SERVICE));
    let owner = dir.path().metadata().unwrap().uid();

    let store = tiny().open(&dir).unwrap();
    add(&store, &turn("c", 100));
    store.conversation("c").unwrap().summary().unwrap();
    store.list(&Query::new()).unwrap();
    store.compact().unwrap();
    commit_each(&store, "c", 1);
    store.backup(dir.path().join("backup")).unwrap();
    store.close().unwrap();

    assert_eq!(
        dir.path().join("backup").metadata().unwrap().uid(),
        tempdir().unwrap().path().metadata().unwrap().uid()
    );
    for file in [files(&dir.path().join("log")), files(&dir.path().join("views"))].concat() {
        for path in file.ancestors().take_while(|path| *path != dir.path()) {
            let metadata = path.metadata().unwrap();
            let mode = if metadata.is_dir() { 0o700 } else { 0o600 };
            assert_eq!((metadata.uid(), metadata.mode() & 0o777), (owner, mode), "{}", path.display());
        }
    }
}

#[test]
fn a_backup_of_damage_fails_and_keeps_its_copy() {
    let [dir, copy] = [(); 2].map(|()| tempdir().unwrap());
    let store = Store::open(&dir).unwrap();
    commit_each(&store, "c", 20);
    store.compact().unwrap();
    let is_sealed = |file: &PathBuf| file.extension().is_some_and(|it| it == "sealed");
    let sealed = files(&dir.path().join("log")).into_iter().find(is_sealed).unwrap();
    let mut bytes = fs::read(&sealed).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&sealed, bytes).unwrap();

    let error = store.backup(&copy).unwrap_err();
    assert!(error.code() == "damaged" && error.to_string().contains("the copy does not verify"), "{error}");
    assert!(!Audit::open(&copy).unwrap().verify().unwrap().ok);
}
