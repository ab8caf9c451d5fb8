//! What it costs to take one conversation out of the files of a compacted store, and how long a writer waits meanwhile.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use chatledger::{ConversationId, Erasure, Query, Search, Store};

use crate::branching::append_all;
use crate::measure::{percentile, scratch, seconds};
use crate::report::Report;
use crate::size::{rounds, sized, sized_at_least};
use crate::workload::{Shape, Workload};

const EVENTS_EACH: usize = 1000;
const TRIES: usize = 9;

const FIGURES: [&str; 5] = [
    "Deleting a conversation and freeing its text",
    "Erasing a conversation",
    "The longest that another handle's append took meanwhile",
    "Erasing, once the store has been listed",
    "Erasing, once it has been searched too",
];

fn measure(events: usize) -> [f64; FIGURES.len()] {
    let dir = scratch();
    // A hundred conversations are active at a time.
    let wave_events = Shape::USUAL.conversations * sized_at_least(EVENTS_EACH, 10);
    let wave = |number| Workload::new(Shape::USUAL, number as u64);
    let workload = wave(events / wave_events / 2);
    let ids: Vec<ConversationId> =
        (0..4 * TRIES).map(|it| workload.conversation(it).parse().unwrap()).collect();
    let store = Store::open(&dir).unwrap();
    append_all(&store, (0..events / wave_events).flat_map(|number| wave(number).take(wave_events)));
    store.compact().unwrap();

    let mut victims = ids.chunks(1);
    let mut median_ms = |remove: &dyn Fn(&[ConversationId])| {
        percentile(victims.by_ref().take(rounds(TRIES)).map(|id| seconds(|| remove(id))).collect(), 0.5) * 1e3
    };
    let erase = |id: &[ConversationId]| assert_eq!(store.erase(id, &Erasure::new()).unwrap(), id);
    let delete = |id: &[ConversationId]| store.delete(id).and_then(|_| store.clone().close()).unwrap();
    let ([delete_ms, erase_ms], wait_ms) =
        beside_a_writer(dir.path(), || [median_ms(&delete), median_ms(&erase)]);
    store.list(&Query::new()).unwrap();
    let listed_ms = median_ms(&erase);
    store.search(&Search::new(workload.word(100))).unwrap();
    [delete_ms, erase_ms, wait_ms, listed_ms, median_ms(&erase)]
}

/// Also gives the longest append, in milliseconds. The writer has a handle of its own, as another process would.
fn beside_a_writer<T>(dir: &Path, work: impl FnOnce() -> T) -> (T, f64) {
    let chat = Store::open(dir).unwrap().conversation("writer").unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let appends = std::iter::repeat_with(|| seconds(|| chat.user("Hi").unwrap()));
            appends.take_while(|_| !is_done.load(Ordering::Relaxed)).fold(0.0, f64::max)
        });
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        (result, writer.join().unwrap() * 1e3)
    })
}

pub fn one_conversation(report: &mut Report) {
    let [small, large] = [1_000_000, 10_000_000].map(sized).map(measure);
    for (number, name) in FIGURES.into_iter().enumerate() {
        report.growth(&format!("{name}: 1M and 10M events"), "ms", small[number], large[number]);
    }
}
