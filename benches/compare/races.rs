//! The paths on which chatledger races its rivals.

use std::cell::RefCell;

use crate::contenders::{Contender, Kind};
use crate::measure::{bytes, interleaved, percentile, scratch, seconds};
use crate::report::{Better, Report};
use crate::size::{sized, sized_at_least};
use crate::workload::{LEAST_EVENTS, Shape, Workload};

/// chatledger, sled, the floor if asked, and then each SQLite.
fn field(with_floor: bool) -> Vec<Kind> {
    [Kind::Chatledger, Kind::Sled]
        .into_iter()
        .chain(with_floor.then_some(Kind::Floor))
        .chain(Kind::SQLITES)
        .collect()
}

fn column<const N: usize>(kinds: &[Kind], results: &[[f64; N]], figure: usize) -> Vec<(Kind, f64)> {
    kinds.iter().zip(results).map(|(kind, figures)| (*kind, figures[figure])).collect()
}

/// Each writer has its own conversations, and waits for each event to be durable. The stores stay open from round
/// to round, so that SQLite is past the first filling of its WAL. Gives the events per second, and the p99 in ms.
pub fn append_rates(stores: &[Box<dyn Contender>], writers: usize, events_per_round: usize) -> Vec<[f64; 2]> {
    let cases =
        Vec::from_iter(stores.iter().map(|store| (store, RefCell::new(Workload::new(Shape::USUAL, 1)))));
    interleaved(&cases, 9, |(store, workload)| {
        let share = |writer| {
            let chats = (writer..Shape::USUAL.conversations).step_by(writers).cycle();
            chats
                .take(sized(events_per_round / writers))
                .map(|chat| workload.borrow_mut().next_of(chat))
                .collect::<Vec<_>>()
        };
        let (shares, mut delays): (Vec<_>, Vec<f64>) = ((0..writers).map(share).collect(), Vec::new());
        let write =
            |lines: &[String]| lines.iter().map(|line| seconds(|| store.append(line))).collect::<Vec<_>>();
        let elapsed = seconds(|| {
            std::thread::scope(|scope| {
                let threads: Vec<_> = shares.iter().map(|lines| scope.spawn(|| write(lines))).collect();
                delays.extend(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
            })
        });
        [delays.len() as f64 / elapsed, percentile(delays, 0.99) * 1e3]
    })
}

fn appends(report: &mut Report, writers: usize, events_per_round: usize, name: &str) {
    let kinds = field(true);
    let dirs = Vec::from_iter(kinds.iter().map(|_| scratch()));
    let stores = Vec::from_iter(kinds.iter().zip(&dirs).map(|(kind, dir)| kind.open(dir.path())));
    let results = append_rates(&stores, writers, events_per_round);
    report.race(name, "events/s", Better::Higher, &column(&kinds, &results, 0));
    report.race(&format!("{name}, p99"), "ms", Better::Lower, &column(&kinds, &results, 1));
}

pub fn one_writer(report: &mut Report) {
    appends(report, 1, 3000, "Durable append, 1 writer");
}

pub fn many_writers(report: &mut Report) {
    appends(report, 64, 32_000, "Durable append, 64 writers");
}

/// From opening a new store to having closed it; then the transcripts of all conversations, from a new opening.
pub fn ingest_and_replay(report: &mut Report) {
    let events = sized_at_least(300_000, LEAST_EVENTS);
    let kinds = field(false);
    let input = scratch();
    let mut workload = Workload::new(Shape::USUAL, 2);
    let file = input.path().join("events.jsonl");
    workload.write(&file, events);
    let mut lengths = Vec::new();
    let results = interleaved(&kinds, 3, |kind| {
        let dir = scratch();
        let ingest = seconds(|| kind.open(dir.path()).ingest(&file));
        let store = kind.open(dir.path());
        let chats = 0..Shape::USUAL.conversations;
        let replay = seconds(|| {
            lengths.push(chats.map(|chat| store.transcript(workload.conversation(chat)).len()).sum::<usize>())
        });
        [events as f64 / ingest, events as f64 / replay]
    });
    assert!(lengths.iter().all(|length| *length == lengths[0]), "the transcripts differ");
    report.race("Ingest from JSON lines", "events/s", Better::Higher, &column(&kinds, &results, 0));
    report.race("Replay into a transcript", "events/s", Better::Higher, &column(&kinds, &results, 1));
}

pub fn disk(report: &mut Report) {
    let events = sized_at_least(300_000, LEAST_EVENTS);
    let kinds = [Kind::Chatledger, Kind::Sled, Kind::SQLITES[1], Kind::SQLITES[3]];
    let input = scratch();
    for (name, tools) in [("Disk for a text delta", false), ("Disk for an event, with tools", true)] {
        let file = input.path().join("events.jsonl");
        Workload::new(Shape { tools, ..Shape::USUAL }, 3).write(&file, events);
        let results = interleaved(&kinds, 1, |kind| {
            let dir = scratch();
            let store = kind.open(dir.path());
            store.ingest(&file);
            store.compact();
            drop(store);
            [bytes(dir.path()) / events as f64]
        });
        report.race(name, "bytes", Better::Lower, &column(&kinds, &results, 0));
    }
}
