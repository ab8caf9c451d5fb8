//! What deleting and redacting cost as the store grows.

use chatledger::{ConversationId, Query, Redact, Store};

use crate::branching::append_all;
use crate::measure::{percentile, scratch, seconds};
use crate::report::Report;
use crate::size::{sized, sized_at_least};
use crate::workload::{Shape, Workload};

const SECRET: &str = "sk-live-4f9a1c77d02be5a3";
const CONVERSATIONS: usize = 1000;

const FIGURES: [(&str, &str); 5] = [
    ("An append", "ms"),
    ("A delete", "ms"),
    ("The first list after ten deletes", "ms"),
    ("Redacting a secret in one conversation that is named", "s"),
    ("The same, searching all", "s"),
];

fn measure(events: usize) -> [f64; FIGURES.len()] {
    let dir = scratch();
    let mut workload =
        Workload::new(Shape { conversations: sized_at_least(CONVERSATIONS, 12), ..Shape::USUAL }, 9);
    let ids: Vec<ConversationId> =
        (0..12).map(|number| workload.conversation(number).parse().unwrap()).collect();
    let store = Store::open(&dir).unwrap();
    let say = |id, text: &str| store.conversation(id).unwrap().user(text).unwrap();
    // The secrets lie in the oldest segments, which by the end are the largest.
    say(&ids[10], &format!("Use {SECRET}-a"));
    say(&ids[11], &format!("Use {SECRET}-b"));
    append_all(&store, workload.by_ref().take(events));
    store.list(&Query::new().limit(20)).unwrap();
    store.clone().close().unwrap();

    let median_ms = |times: Vec<f64>| percentile(times, 0.5) * 1e3;
    let append = median_ms((0..11).map(|_| seconds(|| say(&ids[0], "Hi"))).collect());
    let delete = |id: &ConversationId| seconds(|| store.delete(std::slice::from_ref(id)).unwrap());
    let delete = median_ms(ids[..10].iter().map(delete).collect());
    let list = seconds(|| store.list(&Query::new().limit(20)).unwrap()) * 1e3;
    // This frees what was deleted, so that the redactions are timed alone.
    store.redact(&Redact::secrets([SECRET]).only_in(&ids[..1])).unwrap();
    let redact = |redact: Redact| seconds(|| assert_eq!(store.redact(&redact).unwrap().events, 1));
    let named = redact(Redact::secrets([format!("{SECRET}-a")]).only_in(&ids[10..11]));
    let all = redact(Redact::secrets([format!("{SECRET}-b")]));
    [append, delete, list, named, all]
}

pub fn delete_and_redact(report: &mut Report) {
    let [small, large] = [1_000_000, 10_000_000].map(sized).map(measure);
    for (number, (name, unit)) in FIGURES.into_iter().enumerate() {
        report.growth(&format!("{name}: 1M and 10M events"), unit, small[number], large[number]);
    }
}
