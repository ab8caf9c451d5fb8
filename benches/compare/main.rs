//! chatledger against SQLite, sled and the disk itself: `cargo bench --bench compare [-- PATH...]`.
//!
//! It prints the tables of `docs/performance.md`. With `--chart FILE` it also draws the chart.
//!
//! `cargo test --bench compare` runs the same at a [tiny size](size). Its figures mean nothing, and its rows keep the
//! names of the full sizes.

mod branching;
mod catalog;
mod contenders;
mod delays;
mod encryption;
mod feed;
mod freeing;
mod group;
mod histories;
mod importing;
mod measure;
mod peer;
mod postgres;
mod races;
mod removal;
mod report;
mod requests;
mod scaling;
mod scopes;
mod search;
mod serving;
mod size;
mod workload;

use std::path::Path;

use contenders::Kind;
use report::Report;

type Measure = fn(&mut Report);

const PATHS: &[(&str, Measure)] = &[
    ("one-writer", races::one_writer),
    ("many-writers", races::many_writers),
    ("ingest", races::ingest_and_replay),
    ("disk", races::disk),
    ("salamander", peer::salamander),
    ("histories", histories::disk),
    ("import", importing::claude_code),
    ("image", scaling::repeated_image),
    ("resume", scaling::resume),
    ("list", scaling::listing),
    ("catalog", catalog::upkeep),
    ("search", search::against_fts5),
    ("scopes", scopes::among_others),
    ("growth", scaling::growth),
    ("near-the-end", branching::near_the_end),
    ("idle-follower", branching::idle_follower),
    ("forks", branching::many_forks),
    ("open-runs", branching::open_runs),
    ("replay", branching::beside_a_replay),
    ("removal", removal::delete_and_redact),
    ("freeing", freeing::one_conversation),
    ("encryption", encryption::against_plain),
    ("follow", delays::followers),
    ("changes", feed::from_the_start),
    ("sync", feed::first_sync),
    ("tables", feed::first_tables),
    ("keeping-up", feed::kept_up),
    ("feed-postgres", feed::postgres),
    ("sealing", delays::sealing),
    ("serve", serving::followers),
    ("bodies", requests::bodies),
    ("stalled", requests::stalled_readers),
    ("sub-runs", requests::sub_runs),
    ("postgres", postgres::throughput),
    ("postgres-space", postgres::space),
    ("postgres-reads", postgres::reads),
    ("postgres-search", postgres::first_search),
];

fn main() {
    // Cargo passes this flag to a benchmark, and not to a test.
    if !std::env::args().any(|argument| argument == "--bench") {
        size::make_tiny();
    }
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let (chart, wanted) = match arguments[..] {
        ["--child", part, dir, ref rest @ ..] => return play(part, Path::new(dir), rest),
        ["--chart", file, ref wanted @ ..] => (Some(file), wanted),
        ref wanted => (None, wanted),
    };
    let names = Vec::from_iter(PATHS.iter().map(|(name, _)| *name));
    assert!(wanted.iter().all(|name| names.contains(name)), "the paths are {names:?}");
    let mut report = Report::default();
    for (name, measure) in PATHS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        let elapsed = measure::seconds(|| measure(&mut report));
        eprintln!("The path `{name}` took {elapsed:.1} s");
    }
    println!("{}", report.tables());
    chart.inspect(|file| std::fs::write(file, report.chart()).unwrap());
}

/// What is measured in a process of its own.
fn play(part: &str, dir: &Path, arguments: &[&str]) {
    match (part, arguments) {
        ("ingest", [file]) => Kind::Chatledger.open(dir).ingest(Path::new(file)),
        ("import", [folder]) => importing::import_as_child(dir, folder),
        ("resume", [chat, ids]) => scaling::resume_as_child(dir, chat, ids),
        ("populate", [count]) => scaling::populate_as_child(dir, count.parse().unwrap()),
        ("search", [engine, query]) => search::query_as_child(dir, engine, query),
        ("scope", [scope, what]) => scopes::read_as_child(dir, scope, what),
        ("follow", []) => return delays::follow_as_child(dir),
        _ => panic!("there is no such part"),
    }
    println!("{}", measure::peak_mib(std::process::id()));
}
