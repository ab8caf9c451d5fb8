//! The commands `changes`, `tables` and `sync`, each in a new process, in stores of four shapes.
//!
//! The stores take minutes to make. With `CHATLEDGER_BENCH_STORES` they are kept in that directory for the next run.
//! `CHATLEDGER_BENCH_SHAPES=02` takes only the first and the third.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use chatledger::{Change, Event, OnRefusal, Store, Uuid};
use tempfile::TempDir;

use crate::measure::{interleaved, peak_mib, percentile, scratch, seconds};
use crate::report::Report;
use crate::size::{is_tiny, sized};
use crate::workload::{Shape, Workload};

/// Events and conversations.
const SHAPES: [(usize, usize); 4] =
    [(1_000_000, 1000), (1_000_000, 100_000), (10_000_000, 1000), (10_000_000, 100_000)];

fn shapes() -> impl Iterator<Item = (usize, usize)> {
    let chosen = env::var("CHATLEDGER_BENCH_SHAPES").unwrap_or(if is_tiny() { "1" } else { "0123" }.into());
    chosen.into_bytes().into_iter().map(|digit| SHAPES[usize::from(digit - b'0')])
}

/// A store, with room beside it for its tables and its copy.
struct Subject {
    name: String,
    place: OsString,
    dir: PathBuf,
    _scratch: Option<TempDir>,
}

fn open(place: &OsStr) -> Store {
    match place.to_str().filter(|place| Store::is_connection_string(place)) {
        Some(url) => Store::options().cache_dir(cache().join("chatledger")).connect(url).unwrap(),
        None => Store::open(place).unwrap(),
    }
}

fn cache() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

fn command(place: impl AsRef<OsStr>) -> Command {
    static BINARY: LazyLock<OsString> =
        LazyLock::new(|| env::var_os("CHATLEDGER_BIN").unwrap_or(env!("CARGO_BIN_EXE_chatledger").into()));
    let mut command = Command::new(&*BINARY);
    command
        .arg("--store")
        .arg(place)
        .env("XDG_CACHE_HOME", cache())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

fn time(command: &mut Command) -> f64 {
    seconds(|| assert!(command.status().unwrap().success(), "{command:?}"))
}

/// Its seconds, and its peak memory in MiB.
fn watch(command: &mut Command) -> (f64, f64) {
    let (start, mut child, mut peak) = (Instant::now(), command.spawn().unwrap(), 0f64);
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(peak_mib(child.id()));
        thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    (start.elapsed().as_secs_f64(), peak)
}

/// Each conversation is one of a few streamed ones under its own ID. They grow side by side, in five rounds.
fn populate(store: &Store, events: usize, conversations: usize) {
    let length = events / conversations;
    let mut workload = Workload::new(Shape { conversations: 16, ..Shape::USUAL }, 11);
    let templates =
        Vec::from_iter((0..16).map(|chat| Vec::from_iter((0..length).map(|_| workload.next_of(chat)))));
    let mut rng = fastrand::Rng::with_seed(11);
    let ids = Vec::from_iter((0..conversations).map(|_| uuid::Uuid::from_u128(rng.u128(..)).to_string()));
    let (mut batch, mut in_flight) = (Vec::new(), None);
    for round in 0..5 {
        for (number, id) in ids.iter().enumerate() {
            let lines = &templates[number % 16][length * round / 5..length * (round + 1) / 5];
            let renamed = lines.iter().map(|line| line.replacen(workload.conversation(number % 16), id, 1));
            batch.extend(renamed.map(|line| Event::from_json(&line).unwrap()));
            if batch.len() >= 4096 || number + 1 == conversations {
                let earlier = in_flight.replace(store.submit(std::mem::take(&mut batch), OnRefusal::Stop));
                assert!(earlier.is_none_or(|it| it.wait().unwrap().iter().all(Result::is_ok)));
            }
        }
    }
}

impl Subject {
    fn new((events, conversations): (usize, usize), url: Option<String>) -> Self {
        let millions = events / 1_000_000;
        let name = format!(
            "{}{millions}M events in {conversations} conversations",
            if url.is_some() { "PostgreSQL, " } else { "" }
        );
        let (events, conversations) = (sized(events), sized(conversations));
        let kept = env::var_os("CHATLEDGER_BENCH_STORES").filter(|_| url.is_none()).map(PathBuf::from);
        let scratch = kept.is_none().then(scratch);
        let home = kept.or(scratch.as_ref().map(|it| it.path().to_owned())).unwrap();
        let dir = home.join(format!("feed-{events}-{conversations}"));
        let place = url.map_or_else(|| dir.join("store").into(), OsString::from);
        if !dir.exists() {
            fs::create_dir_all(&dir).unwrap();
            populate(&open(&place), events, conversations);
        }
        Self { name, place, dir, _scratch: scratch }
    }

    fn all() -> impl Iterator<Item = Self> {
        shapes().map(|shape| Self::new(shape, None))
    }

    fn command(&self, name: &str) -> Command {
        let mut command = command(&self.place);
        command.arg(name);
        match name {
            "tables" => command.arg(self.dir.join("tables.db")),
            "sync" => command.arg(self.dir.join("copy")),
            _ => &mut command,
        };
        command
    }

    fn against_export(&self, report: &mut Report, rounds: usize) {
        let runs = interleaved(&["export", "changes"], rounds, |name| watch(&mut self.command(name)).into());
        let name = |what| format!("{}: {what} of `export`, and of `changes` from the start", self.name);
        report.growth(&name("time"), "s", runs[0][0], runs[1][0]);
        report.pair(&name("peak memory"), "MiB", runs[0][1], runs[1][1]);
    }

    fn against_restoring(&self, report: &mut Report) {
        let restored = scratch();
        let piped = seconds(|| {
            let mut export = self.command("export").stdout(Stdio::piped()).spawn().unwrap();
            time(command(restored.path()).args(["append", "--restore"]).stdin(export.stdout.take().unwrap()));
            assert!(export.wait().unwrap().success());
        });
        let _ = fs::remove_dir_all(self.dir.join("copy"));
        let (synced, peak) = watch(&mut self.command("sync"));
        report.growth(
            &format!("{}: `export` into `append --restore`, and a first `sync`", self.name),
            "s",
            piped,
            synced,
        );
        report.figure(&format!("{}: peak memory of that `sync`", self.name), "MiB", peak);
    }

    fn first_tables(&self, report: &mut Report) {
        let _ = fs::remove_file(self.dir.join("tables.db"));
        let (elapsed, peak) = watch(&mut self.command("tables"));
        report.pair(&format!("{}: a first `tables`", self.name), "(s, MiB)", elapsed, peak);
    }

    /// The milliseconds of each command after one append, and then of each with nothing to do.
    fn keep_up(&self, cursor: &mut String, conversation: &str) -> [f64; 6] {
        open(&self.place).conversation(conversation).unwrap().user("One more").unwrap();
        let mut times = [0.0; 6];
        for (time_ms, name) in times.iter_mut().zip(["changes", "tables", "sync"].repeat(2)) {
            let mut command = self.command(name);
            if name == "changes" {
                command.args(["--after", cursor]);
            }
            *time_ms = time(&mut command) * 1e3;
            if name == "changes" {
                *cursor = last_cursor(&open(&self.place), Some(cursor));
            }
        }
        times
    }
}

fn last_cursor(store: &Store, after: Option<&str>) -> String {
    let Some(Ok(Change::Cursor { cursor })) = store.changes(after).unwrap().last() else { unreachable!() };
    cursor
}

fn keeping_up(subjects: &[Subject], report: &mut Report) {
    let cases = Vec::from_iter(subjects.iter().map(|subject| {
        time(&mut subject.command("tables"));
        time(&mut subject.command("sync"));
        let tables = rusqlite::Connection::open(subject.dir.join("tables.db")).unwrap();
        let text = |query| tables.query_row(query, [], |row| row.get::<_, String>(0)).unwrap();
        let cursor = std::cell::RefCell::new(text("select cursor from chatledger_feed"));
        (subject, cursor, text("select min(id) from conversations"))
    }));
    let medians =
        interleaved(&cases, 21, |(subject, cursor, id)| subject.keep_up(&mut cursor.borrow_mut(), id));
    for (subject, times) in subjects.iter().zip(medians) {
        for (number, name) in ["changes", "tables", "sync"].into_iter().enumerate() {
            let name = format!("{}: `{name}`, idle and after one append", subject.name);
            report.pair(&name, "ms", times[number + 3], times[number]);
        }
    }
}

/// Appends beside a follower in another process, and times each until that has printed its cursor.
fn following(log: &str, place: &OsStr, report: &mut Report) {
    let store = open(place);
    let chat = store.conversation("c").unwrap();
    let append_ms = || {
        thread::sleep(Duration::from_micros(fastrand::u64(2000..6000)));
        seconds(|| chat.user("Ping").unwrap()) * 1e3
    };
    let alone = Vec::from_iter((0..sized(300)).map(|_| append_ms()));
    let cursor = last_cursor(&store, None);
    let mut follower: Child = command(place)
        .args(["changes", "--follow", "--after", &cursor])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    let (beside, delays): (Vec<_>, Vec<_>) = (0..sized(300))
        .map(|_| {
            let appended = append_ms();
            let mut after_record = lines.by_ref().skip_while(|line| !line.contains("Ping"));
            (appended, appended + seconds(|| after_record.nth(1).unwrap()) * 1e3)
        })
        .unzip();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    let [alone, beside, median, p99] = [(alone, 0.5), (beside, 0.5), (delays.clone(), 0.5), (delays, 0.99)]
        .map(|(all, share)| percentile(all, share));
    report.pair(&format!("{log}: from append to `changes --follow`, median and p99"), "ms", median, p99);
    report.growth(&format!("{log}: an append, alone and with that follower"), "ms", alone, beside);
}

pub fn from_the_start(report: &mut Report) {
    Subject::all().for_each(|subject| subject.against_export(report, 3));
}

pub fn first_sync(report: &mut Report) {
    Subject::all().for_each(|subject| subject.against_restoring(report));
}

pub fn first_tables(report: &mut Report) {
    Subject::all().for_each(|subject| subject.first_tables(report));
}

pub fn kept_up(report: &mut Report) {
    keeping_up(&Vec::from_iter(Subject::all()), report);
    following("On disk", scratch().path().as_os_str(), report);
}

/// The source is in PostgreSQL, and the copy on disk.
pub fn postgres(report: &mut Report) {
    let Ok(server) = env::var("CHATLEDGER_TEST_POSTGRES") else {
        return eprintln!("PostgreSQL is left out, since CHATLEDGER_TEST_POSTGRES is not set");
    };
    let url = || format!("{server}?sslmode=disable&schema=bench-{}", Uuid::generate());
    following("PostgreSQL", url().as_ref(), report);
    let subjects = Vec::from_iter(shapes().map(|shape| Subject::new(shape, Some(url()))));
    for subject in &subjects {
        subject.against_export(report, 1);
        subject.against_restoring(report);
    }
    keeping_up(&subjects, report);
}
