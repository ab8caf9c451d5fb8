//! What it costs to keep the catalog behind `list` current.

use chatledger::{Erasure, Meta, Query, Store};

use crate::measure::{bytes, child, interleaved, run, scratch, seconds};
use crate::report::Report;
use crate::scaling::POPULATED_AT_ONCE;
use crate::size::{sized, sized_at_least};

pub fn upkeep(report: &mut Report) {
    let [few, many] = [60, 600].map(sized).map(size_with_many_labels);
    report.growth(
        "Catalog of a conversation with 3,000 labels: 60 and 600 rounds of append and list",
        "MiB",
        few,
        many,
    );

    let stores =
        [10_000, 100_000].map(|count| sized_at_least(count, POPULATED_AT_ONCE)).map(|conversations| {
            let dir = scratch();
            run(child("populate", dir.path()).arg(conversations.to_string()));
            (Store::open(&dir).unwrap(), dir)
        });
    let list = |store: &Store| seconds(|| assert_eq!(store.list(&Query::new().limit(20)).unwrap().len(), 20));
    let after_append = interleaved(&stores, 201, |(store, _)| {
        store.conversation("busy").unwrap().user("More").unwrap();
        [list(store) * 1e6]
    });
    report.growth(
        "List after an append: 10,000 and 100,000 conversations",
        "µs",
        after_append[0][0],
        after_append[1][0],
    );
    let [small, large] = stores.each_ref().map(|(store, _)| {
        store.erase(&["busy".parse().unwrap()], &Erasure::new()).unwrap();
        list(store) * 1e3
    });
    report.growth("The first list after an erasure, in the same stores", "ms", small, large);
}

/// The most that it ever takes.
fn size_with_many_labels(rounds: usize) -> f64 {
    let dir = scratch();
    let store = Store::open(&dir).unwrap();
    let chat = store.conversation("c").unwrap();
    chat.record((0..3000).fold(Meta::new(), |meta, number| meta.set(format!("key{number}"), "value")))
        .unwrap();
    let mut most: f64 = 0.0;
    for _ in 0..rounds {
        chat.user("More").unwrap();
        assert_eq!(store.list(&Query::new()).unwrap().len(), 1);
        most = most.max(bytes(&dir.path().join("views/catalog")));
    }
    most / f64::from(1 << 20)
}
