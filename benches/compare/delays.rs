//! What followers and writers wait for.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chatledger::{Body, Custom, Json, Store};

use crate::contenders::Contender;
use crate::measure::{child, percentile, scratch, seconds};
use crate::report::Report;
use crate::size::sized;
use crate::workload::{Shape, Workload};

const PINGS: usize = 500;

fn clock_ms() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() * 1e3
}

/// Each event holds the time at which its append began, so a delay includes the sync.
fn ping(store: &Store) {
    for _ in 0..sized(PINGS) {
        std::thread::sleep(Duration::from_micros(fastrand::u64(2000..6000)));
        store.conversation("c").unwrap().record(Custom::new("ping", Json::of(&clock_ms()).unwrap())).unwrap();
    }
}

fn delays(store: &Store) -> impl Iterator<Item = f64> + use<> {
    store.conversation("c").unwrap().follow(0).take(sized(PINGS)).map(|record| {
        match record.unwrap().event.body() {
            Body::Custom(ping) => clock_ms() - ping.data.decode::<f64>().unwrap(),
            _ => unreachable!(),
        }
    })
}

pub fn follow_as_child(dir: &Path) {
    let delays = delays(&Store::open(dir).unwrap());
    println!("ready");
    println!("{}", serde_json::to_string(&delays.collect::<Vec<_>>()).unwrap());
}

pub fn followers(report: &mut Report) {
    let dirs = [scratch(), scratch()];
    let [near, far] = dirs.each_ref().map(|dir| Store::open(dir).unwrap());
    let follower = delays(&near);
    let follower = std::thread::spawn(|| follower.collect::<Vec<_>>());
    ping(&near);

    let mut process = child("follow", dirs[1].path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    ping(&far);
    let across: Vec<f64> = serde_json::from_str(&lines.next().unwrap()).unwrap();
    process.wait().unwrap();
    for (place, delays) in [("in one process", follower.join().unwrap()), ("across two", across)] {
        report.figure(
            &format!("From append to follower, {place}, median"),
            "ms",
            percentile(delays.clone(), 0.5),
        );
        report.figure(&format!("From append to follower, {place}, p99"), "ms", percentile(delays, 0.99));
    }
}

/// One writer fills three segments, with the default segment size and with one that is never reached.
pub fn sealing(report: &mut Report) {
    let lines: Vec<_> = Workload::new(Shape::USUAL, 8).take(sized(90_000)).collect();
    let [without, with] = [u64::MAX, 16 << 20].map(|segment_bytes| {
        let dir = scratch();
        let store = Store::options().segment_bytes(segment_bytes).open(&dir).unwrap();
        lines.iter().map(|line| seconds(|| Contender::append(&store, line)) * 1e3).collect::<Vec<_>>()
    });
    for (name, share) in [("p99.9", 0.999), ("slowest", 1.0)] {
        let name = format!("Append delay, {name}: without and with sealing");
        report.growth(&name, "ms", percentile(without.clone(), share), percentile(with.clone(), share));
    }
}
