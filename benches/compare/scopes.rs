//! What one scope's reads cost among 10,000 scopes and a million events, and in a store of its own.

use std::path::Path;

use chatledger::{Change, Event, OnRefusal, ProviderMessage, Query, Search, Store};

use crate::measure::{child, interleaved, run, scratch, seconds};
use crate::report::Report;
use crate::size::{rounds, sized};
use crate::workload::{Shape, Workload};

const SCOPES: usize = 10_000;
const MESSAGES_PER_CONVERSATION: usize = 20;
const MESSAGE_BYTES: usize = 200;
const READS: [&str; 4] = ["list", "search", "changes", "export"];

/// A scope that is measured, with the number of its conversations. The large one is past what is read with no views.
const MEASURED: [(&str, usize); 2] = [("5000", 5), ("5000-large", 2000)];

/// One round writes to each scope in turn, so that a scope's conversations lie all over the log.
fn fill(store: &Store, scopes: &[(String, usize)]) {
    const ROUNDS: usize = 5;
    let mut words = Workload::new(Shape::USUAL, 30);
    let texts = Vec::from_iter((0..sized(4096)).map(|_| words.text(MESSAGE_BYTES)));
    for round in 0..ROUNDS {
        for batch in scopes.chunks(500) {
            let mut events = Vec::new();
            for (scope, conversations) in batch {
                for number in (round..*conversations).step_by(ROUNDS) {
                    let id = format!("users/{scope}/chat-{number}");
                    let mut random = fastrand::Rng::with_seed(
                        id.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31) ^ u64::from(byte)),
                    );
                    let id = id.parse().unwrap();
                    for index in 0..MESSAGES_PER_CONVERSATION {
                        let text = format!("{} ticket{index}", texts[random.usize(..texts.len())]);
                        events.push(Event::new(&id, ProviderMessage::user(&text)).unwrap());
                    }
                }
            }
            assert!(store.submit(events, OnRefusal::Stop).wait().unwrap().iter().all(Result::is_ok));
        }
    }
}

/// How many things it gave.
fn read(store: &Store, scope: &str, what: &str) -> usize {
    let scope = store.scope(["users", scope]).unwrap();
    match what {
        "list" => scope.list(&Query::new().limit(20)).unwrap().len(),
        "search" => scope.search(&Search::new("ticket7")).unwrap().len(),
        "changes" => scope
            .changes(None)
            .unwrap()
            .map(Result::unwrap)
            .filter(|it| matches!(it, Change::Record { .. }))
            .count(),
        _ => scope.export(&scope.conversation_ids().unwrap()).unwrap().map(Result::unwrap).count(),
    }
}

pub fn read_as_child(dir: &Path, scope: &str, what: &str) {
    assert!(read(&Store::open(dir).unwrap(), scope, what) > 0);
}

pub fn among_others(report: &mut Report) {
    let named = |(name, conversations): (&str, usize)| (name.to_owned(), sized(conversations));
    let crowded = scratch();
    let mut everybody =
        Vec::from_iter((0..sized(SCOPES)).map(|number| named((&format!("{number:04}"), MEASURED[0].1))));
    everybody[sized(SCOPES) / 2] = named(MEASURED[0]);
    everybody.push(named(MEASURED[1]));
    fill(&Store::open(&crowded).unwrap(), &everybody);

    for (scope, conversations) in MEASURED {
        let alone = scratch();
        fill(&Store::open(&alone).unwrap(), &[named((scope, conversations))]);
        let dirs = [alone.path(), crowded.path()];
        let name =
            |what: &str| format!("Scope of {conversations} conversations, {what}: alone and among 10,000");
        let stores = dirs.map(|dir| Store::open(dir).unwrap());
        for what in READS {
            // Until its views are whole, as they soon are in a service.
            for _ in 0..rounds(40) {
                assert_eq!(read(&stores[0], scope, what), read(&stores[1], scope, what), "{what}");
            }
            let times = interleaved(&stores, 41, |store| [seconds(|| read(store, scope, what)) * 1e3]);
            report.growth(&name(&format!("`{what}`")), "ms", times[0][0], times[1][0]);
        }
        drop(stores);
        for what in READS {
            let times = interleaved(&dirs, 11, |dir| [run(child("scope", dir).args([scope, what])).0 * 1e3]);
            report.growth(&name(&format!("`{what}` in a new process")), "ms", times[0][0], times[1][0]);
        }
    }

    let store = Store::open(&crowded).unwrap();
    let making = seconds(|| {
        (0..sized(100_000)).for_each(|_| drop(std::hint::black_box(store.scope(["users", "5000"]))))
    });
    report.figure("Making a scoped handle", "ns", making * 1e4);
}
