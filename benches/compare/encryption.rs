//! What encryption costs. A plain store and an encrypted one take turns.

use std::path::Path;

use chatledger::{EncryptionKey, Event, ProviderMessage, Search, Store};

use crate::branching::append_all;
use crate::contenders::Contender;
use crate::measure::{bytes, interleaved, percentile, scratch, seconds};
use crate::races::append_rates;
use crate::report::Report;
use crate::size::{rounds, sized_at_least};
use crate::workload::{LEAST_EVENTS, Shape, Workload};

const EVENTS: usize = 300_000;
const MESSAGES: usize = 100_000;
const IS_ENCRYPTED: [bool; 2] = [false, true];

fn open(dir: &Path, is_encrypted: bool) -> Store {
    Store::options().key(is_encrypted.then(|| EncryptionKey::from([7; 32]))).open(dir).unwrap()
}

fn show<const N: usize>(report: &mut Report, figures: [(&str, &str); N], results: &[[f64; N]]) {
    for (number, (name, unit)) in figures.into_iter().enumerate() {
        report.growth(&format!("{name}: plain and encrypted"), unit, results[0][number], results[1][number]);
    }
}

pub fn against_plain(report: &mut Report) {
    for (writers, events) in [(1, 2000), (64, 16_000)] {
        let dirs = IS_ENCRYPTED.map(|it| (scratch(), it));
        let stores = dirs.each_ref().map(|(dir, it)| Box::new(open(dir.path(), *it)) as Box<dyn Contender>);
        let times =
            Vec::from_iter(append_rates(&stores, writers, events).iter().map(|[rate, _]| [1e6 / rate]));
        show(report, [(&format!("An append, with {writers} writing"), "µs")], &times);
    }
    ingest_and_read(report);
    search(report);

    let sizes = interleaved(&IS_ENCRYPTED, 1, |&is_encrypted| {
        let dir = scratch();
        let store = open(dir.path(), is_encrypted);
        append_all(
            &store,
            Workload::new(Shape { tools: false, ..Shape::USUAL }, 3)
                .take(sized_at_least(EVENTS, LEAST_EVENTS)),
        );
        store.compact().and_then(|()| store.close()).unwrap();
        [bytes(dir.path()) / sized_at_least(EVENTS, LEAST_EVENTS) as f64]
    });
    show(report, [("Disk for a text delta", "bytes")], &sizes);
}

fn ingest_and_read(report: &mut Report) {
    let input = scratch();
    let file = input.path().join("events.jsonl");
    let mut workload = Workload::new(Shape::USUAL, 2);
    workload.write(&file, sized_at_least(EVENTS, LEAST_EVENTS));
    let chats = || (0..Shape::USUAL.conversations).map(|number| workload.conversation(number));
    let results = interleaved(&IS_ENCRYPTED, 7, |&is_encrypted| {
        let dir = scratch();
        let ingest = seconds(|| open(dir.path(), is_encrypted).ingest(&file));
        let store = open(dir.path(), is_encrypted);
        let replay = seconds(|| chats().map(|chat| store.transcript(chat).len()).sum::<usize>());
        let store = open(dir.path(), is_encrypted);
        let page = |chat| seconds(|| store.conversation(chat).unwrap().transcript().last(20).unwrap());
        let page = percentile(chats().map(page).collect(), 0.5);
        [
            ingest * 1e6 / sized_at_least(EVENTS, LEAST_EVENTS) as f64,
            replay * 1e6 / sized_at_least(EVENTS, LEAST_EVENTS) as f64,
            page * 1e3,
        ]
    });
    show(
        report,
        [("Ingesting an event", "µs"), ("Replaying an event", "µs"), ("A first page of 20 messages", "ms")],
        &results,
    );
}

fn search(report: &mut Report) {
    let results = interleaved(&IS_ENCRYPTED, 3, |&is_encrypted| {
        let dir = scratch();
        let store = open(dir.path(), is_encrypted);
        let mut words = Workload::new(Shape::USUAL, 10);
        let message = |number| {
            let conversation = format!("chat-{}", number / 100).parse().unwrap();
            Event::new(&conversation, ProviderMessage::user(&words.text(300))).unwrap().as_json().to_owned()
        };
        append_all(&store, (0..sized_at_least(MESSAGES, 1000)).map(message));
        store.compact().unwrap();
        let ask =
            |store: &Store, rank| assert!(!store.search(&Search::new(words.word(rank))).unwrap().is_empty());
        let build = seconds(|| ask(&store, 0));
        let anew = |rank| seconds(|| ask(&open(dir.path(), is_encrypted), rank));
        [build, percentile((1000..1000 + rounds(50)).map(anew).collect(), 0.5) * 1e3]
    });
    show(report, [("Indexing 100,000 messages", "s"), ("Opening the store, and a search", "ms")], &results);
}
