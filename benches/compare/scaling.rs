//! The paths on which a large store is held against a small one.

use std::path::Path;

use chatledger::{Event, EventId, Meta, OnRefusal, ProviderMessage, Query, Store, Timestamp};

use crate::contenders::Contender;
use crate::measure::{bytes, child, interleaved, run, scratch, seconds};
use crate::report::Report;
use crate::size::{sized, sized_at_least};
use crate::workload::{Shape, Workload};

/// Each of these conversations has another user.
pub const POPULATED_AT_ONCE: usize = 250;

/// Ingests a workload in a process of its own. Gives the seconds, and the peak memory in MiB.
fn fill(dir: &Path, mut workload: Workload, events: usize) -> (f64, f64) {
    let input = scratch();
    let file = input.path().join("events.jsonl");
    workload.write(&file, events);
    run(child("ingest", dir).arg(file))
}

pub fn resume(report: &mut Report) {
    for (ids, random_ids) in [("time-ordered", false), ("random", true)] {
        let workload = || Workload::new(Shape { conversations: 1, random_ids, ..Shape::USUAL }, 4);
        let dirs = [scratch(), scratch()];
        let chat = workload().conversation(0).to_owned();
        fill(dirs[0].path(), workload(), sized(10_000));
        let (ingest, _) = fill(dirs[1].path(), workload(), sized(1_000_000));
        let times =
            interleaved(&dirs, 21, |dir| [run(child("resume", dir.path()).args([&chat, ids])).0 * 1e3]);
        let name = format!("New process, last 50 messages and one append, {ids} IDs: 10,000 and 1M events");
        report.growth(&name, "ms", times[0][0], times[1][0]);
        report.figure(
            &format!("Ingest of 1M events into one conversation, {ids} IDs"),
            "events/s",
            1e6 / ingest,
        );
    }
}

pub fn resume_as_child(dir: &Path, chat: &str, ids: &str) {
    let store = Store::open(dir).unwrap();
    let chat = store.conversation(chat).unwrap();
    assert!(chat.transcript().last(50).unwrap().len() >= sized(50));
    let id = match ids {
        "random" => uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes())
            .into_uuid()
            .to_string()
            .parse()
            .unwrap(),
        _ => EventId::generate(),
    };
    store
        .append(
            Event::with_id(chat.id(), &id, Some(Timestamp::now()), ProviderMessage::user("And now?"))
                .unwrap(),
        )
        .unwrap();
}

pub fn listing(report: &mut Report) {
    let dirs = [scratch(), scratch()];
    run(child("populate", dirs[0].path()).arg(sized_at_least(1000, POPULATED_AT_ONCE).to_string()));
    let (_, peak) =
        run(child("populate", dirs[1].path()).arg(sized_at_least(100_000, POPULATED_AT_ONCE).to_string()));
    let newest = Query::new().limit(20);
    let list = |store: &Store| [seconds(|| assert_eq!(store.list(&newest).unwrap().len(), 20)) * 1e6];
    let first = interleaved(&dirs, 21, |dir| {
        let [newest] = list(&Store::open(dir).unwrap());
        let store = Store::open(dir).unwrap();
        let rare = Query::new().label("user", "u-7").limit(4);
        let labelled = seconds(|| assert_eq!(store.list(&rare).unwrap().len(), sized_at_least(4, 1)));
        [newest / 1e3, labelled * 1e3]
    });
    let stores = dirs.each_ref().map(|dir| Store::open(dir).unwrap());
    let times = interleaved(&stores, 501, list);
    report.growth(
        "The 20 newest, store open: 1,000 and 100,000 conversations",
        "µs",
        times[0][0],
        times[1][0],
    );
    report.growth("The same, the first time after opening", "ms", first[0][0], first[1][0]);
    report.growth("The first time, with a rare label, which opens the index", "ms", first[0][1], first[1][1]);
    report.figure("Peak memory, writing and listing 100,000 conversations", "MiB", peak);
}

/// Writes that many conversations of a label and nine messages each, and builds the catalog.
pub fn populate_as_child(dir: &Path, conversations: usize) {
    let store = Store::open(dir).unwrap();
    let mut words = Workload::new(Shape::USUAL, 5);
    for batch in 0..conversations / POPULATED_AT_ONCE {
        let mut events = Vec::new();
        for number in 0..POPULATED_AT_ONCE {
            let id = format!(
                "{:032x}",
                fastrand::Rng::with_seed((batch * POPULATED_AT_ONCE + number) as u64).u128(..)
            )
            .parse()
            .unwrap();
            events.push(Event::new(&id, Meta::new().set("user", format!("u-{number}"))).unwrap());
            events.extend((0..9).map(|_| Event::new(&id, ProviderMessage::user(&words.text(200))).unwrap()));
        }
        assert!(store.submit(events, OnRefusal::Stop).wait().unwrap().iter().all(Result::is_ok));
    }
    assert_eq!(store.list(&Query::new().limit(20)).unwrap().len(), 20);
}

pub fn growth(report: &mut Report) {
    let measure = |events: usize| {
        let dir = scratch();
        let (elapsed, peak) = fill(dir.path(), Workload::new(Shape::USUAL, 6), events);
        let verify = seconds(|| assert!(chatledger::Audit::open(&dir).unwrap().verify().unwrap().ok));
        [elapsed * 1e6 / events as f64, bytes(dir.path()) / events as f64, verify * 1e6 / events as f64, peak]
    };
    let figures = [
        ("Ingest time for an event", "µs"),
        ("Disk for an event", "bytes"),
        ("Verify time for an event", "µs"),
        ("Peak memory of ingest", "MiB"),
    ];
    let small = interleaved(&[sized(1_000_000)], 3, |events| measure(*events))[0];
    let large = measure(sized(10_000_000));
    for (index, (name, unit)) in figures.into_iter().enumerate() {
        report.growth(&format!("{name}: 1M and 10M events"), unit, small[index], large[index]);
    }
}

pub fn repeated_image(report: &mut Report) {
    let dir = scratch();
    let mut rng = fastrand::Rng::with_seed(7);
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let base64: String = (0..1_000_000 * 4 / 3).map(|_| alphabet[rng.usize(..64)] as char).collect();
    let store = Store::open(&dir).unwrap();
    (0..sized(50)).for_each(|_| {
        drop(store.conversation("c").unwrap().user(&format!("data:image/png;base64,{base64}")).unwrap())
    });
    Contender::compact(&store);
    drop(store);
    report.figure("Disk for a 1 MB image repeated 50 times", "MB", bytes(dir.path()) / 1e6);
}
