//! What the targets under `fuzz/` call. In a fuzzing build every checksum matches, so that bad bytes get further.
#![allow(missing_docs)]

use std::sync::LazyLock;

use super::disk::SimulatedDisk;
use super::storage::{Storage, System};
use super::workload::{Client, ROOT, Step, Workload, options};
use crate::fs::{Fs, Open};
use crate::{Provider, Query};

pub fn codecs(bytes: &[u8]) {
    crate::log::fuzz_codecs(bytes);
}

/// Records lines as a stream's chunks, in the format that the text's length chooses.
pub fn streams(text: &str) {
    let formats = Vec::from_iter(Provider::all());
    let chat = options(&SimulatedDisk::new(0)).open(ROOT).unwrap().conversation("c").unwrap();
    // The second stream meets the first one's message, and may go on with it.
    for _ in 0..2 {
        let stream = chat.record_stream(formats[text.len() % formats.len()]).unwrap();
        let early: Vec<_> = text.lines().flat_map(|chunk| stream.push(chunk)).flatten().collect();
        if let Ok(reply) = stream.finish() {
            assert!(early.iter().all(|call| reply.calls.contains(call)));
        }
    }
    for target in formats.into_iter().filter(|format| format.is_target()) {
        chat.context(target).unwrap();
    }
}

/// Damages a store's log, and then uses all that can be used of it.
pub fn log(patches: &[u8]) {
    let disk = patched("/store/log", patches);
    if let Ok(report) = options(&disk).salvage(ROOT, "/salvaged") {
        let salvaged = options(&disk).open("/salvaged").unwrap();
        assert_eq!(salvaged.conversation_ids().unwrap().len() as u64, report.conversations);
    }
    exercise(&disk);
}

/// Damages a store's checkpoints. The evidence must not change.
pub fn checkpoints(patches: &[u8]) {
    let disk = patched("/store/views", patches);
    assert!(
        Client::new(disk.clone()).contents().unwrap() == SAMPLES[0].workload.models[SAMPLES[0].done].contents
    );
    exercise(&disk);
}

/// A store with sealed and active segments, forks and checkpoints.
struct Sample {
    disk: SimulatedDisk,
    workload: Workload,
    /// How many of the workload's steps were run.
    done: usize,
}

/// A plain one, and an encrypted one. Their workloads are the same.
static SAMPLES: [LazyLock<Sample>; 2] = [LazyLock::new(|| sample(false)), LazyLock::new(|| sample(true))];

fn sample(is_encrypted: bool) -> Sample {
    let workload = Workload::new(0);
    let mut storage = Storage::new(System::Unix);
    storage.is_encrypted = is_encrypted;
    let mut client = Client::new(SimulatedDisk::holding(storage, 0));
    let done = workload.steps.iter().position(|step| matches!(step, Step::Erase(_))).unwrap();
    for step in &workload.steps[..done] {
        client.run(step).unwrap();
    }
    client.store().unwrap().list(&Query::new()).unwrap();
    client.close();
    Sample { disk: client.disk, workload, done }
}

/// Each four bytes choose a file, an offset and what to write there. An odd length chooses the encrypted store.
fn patched(dir: &str, patches: &[u8]) -> SimulatedDisk {
    let disk = SAMPLES[patches.len() % 2].disk.fork();
    let mut files = disk.files();
    files.retain(|(path, bytes)| path.starts_with(dir) && !bytes.is_empty());
    for &[file, high, low, byte] in patches.as_chunks().0 {
        let (path, bytes) = &files[usize::from(file & 0x7F) % files.len()];
        let handle = disk.open(path, Open::Write).unwrap();
        let offset = u64::from(u16::from_be_bytes([high, low])) % bytes.len() as u64;
        if file >= 0xF8 { handle.set_len(offset) } else { handle.write_at(&[byte], offset) }.unwrap();
    }
    disk
}

fn exercise(disk: &SimulatedDisk) {
    let mut client = Client::new(disk.clone());
    let Ok(store) = client.store() else { return };
    let _ = (store.audit().verify(), store.verify_views(), store.list(&Query::new()), store.stats());
    for chat in store.conversation_ids().into_iter().flatten().flat_map(|id| store.conversation(id)) {
        let _ =
            (chat.transcript().last(2), chat.context(Provider::Anthropic), chat.explain("m"), chat.recover());
        let _ = (chat.anchor(), chat.user("More"));
    }
    for step in &SAMPLES[0].workload.steps[SAMPLES[0].done - 2..] {
        let _ = client.run(step);
    }
}
