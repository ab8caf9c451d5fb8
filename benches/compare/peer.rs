//! Against salamander-db, the nearest event store in Rust.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use chatledger::Store;
use salamander::{
    AppendRequest, BranchId, Durability, EventType, ExpectedRevision, NewEvent, Salamander, StreamName,
};

use crate::contenders::{Contender, Engine, Rival, Row};
use crate::measure::{bytes, interleaved, scratch, seconds};
use crate::races::append_rates;
use crate::report::Report;
use crate::size::sized;
use crate::workload::{Shape, Workload};

type Streams = BTreeMap<String, Vec<NewEvent<String>>>;

/// Its database cannot move between threads, so it has one of its own. The hand-over is little beside its commits.
struct Peer {
    commits: Option<Sender<Streams>>,
    synced: Receiver<()>,
}

impl Peer {
    fn open(dir: &Path) -> Self {
        let (commits, to_commit) = mpsc::channel();
        let (tell_synced, synced) = mpsc::channel();
        let dir = dir.to_owned();
        thread::spawn(move || {
            let mut db = Salamander::open(dir).unwrap();
            for streams in to_commit {
                commit(&mut db, streams);
                tell_synced.send(()).unwrap();
            }
        });
        Self { commits: Some(commits), synced }
    }
}

/// At its best: lines as strings, which spares it the tree of values that its `JsonDb` builds; one buffered batch
/// for each conversation; and one sync for all of them.
fn commit(db: &mut Salamander<String>, streams: Streams) {
    for (conversation, events) in streams {
        let request = AppendRequest {
            branch: BranchId::ZERO,
            stream: StreamName::new(conversation).unwrap(),
            expected: ExpectedRevision::Any,
            idempotency_key: None,
            events,
            durability: Durability::Buffered,
        };
        db.append_batch(request).unwrap();
    }
    db.commit().unwrap();
}

impl Engine for Peer {
    fn commit(&mut self, rows: &[Row]) {
        let mut streams = Streams::new();
        for row in rows {
            let event = NewEvent::new(EventType::new("line").unwrap(), row.line.clone());
            streams.entry(row.conversation.clone()).or_default().push(event);
        }
        self.commits.as_ref().unwrap().send(streams).unwrap();
        self.synced.recv().unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.commits = None;
        assert!(self.synced.recv().is_err(), "its thread ends once it has closed the database");
    }
}

type Open = fn(&Path) -> Box<dyn Contender>;

const BOTH: [Open; 2] = [|dir| Rival::boxed(Peer::open(dir)), |dir| Box::new(Store::open(dir).unwrap())];

/// The rounds are short, since its commits slow down as its log grows.
pub fn salamander(report: &mut Report) {
    let events = sized(100_000);
    let name = |path| format!("{path}: salamander-db and chatledger");
    for (path, writers, events) in [("1 writer", 1, 200), ("64 writers", 64, 3200)] {
        let dirs = [scratch(), scratch()];
        let stores = [0, 1].map(|side| BOTH[side](dirs[side].path()));
        let rates = append_rates(&stores, writers, events);
        report.growth(&name(path), "events/s", rates[0][0], rates[1][0]);
    }

    let input = scratch();
    let file = input.path().join("events.jsonl");
    Workload::new(Shape::USUAL, 2).write(&file, events);
    let results = interleaved(&BOTH, 3, |open| {
        let dir = scratch();
        let elapsed = seconds(|| open(dir.path()).ingest(&file));
        [events as f64 / elapsed, bytes(dir.path()) / events as f64]
    });
    report.growth(&name("Ingest"), "events/s", results[0][0], results[1][0]);
    report.growth(&name("Disk for an event"), "bytes", results[0][1], results[1][1]);
}
