//! The store in PostgreSQL, against plain batched inserts. `.ci/with-postgres` starts a server for it.

use std::process::{Command, Stdio};

use chatledger::{ConversationId, Event, Meta, OnRefusal, ProviderMessage, Query, Search, Store, Uuid};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, Statement};

use crate::contenders::{Contender, Engine, Positions, Rival, Row};
use crate::measure::{interleaved, percentile, scratch, seconds};
use crate::races::append_rates;
use crate::report::Report;
use crate::requests::Server;
use crate::size::{rounds, sized, sized_at_least};
use crate::workload::{Shape, Workload};

fn server() -> Option<String> {
    let url = std::env::var("CHATLEDGER_TEST_POSTGRES");
    let url =
        url.inspect_err(|_| eprintln!("PostgreSQL is left out, since CHATLEDGER_TEST_POSTGRES is not set"));
    Some(format!("{}?sslmode=disable", url.ok()?))
}

fn connect(url: &str) -> (Runtime, Client) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (client, connection) = runtime.block_on(tokio_postgres::connect(url, NoTls)).unwrap();
    runtime.spawn(connection);
    (runtime, client)
}

fn new_store(server: &str) -> String {
    format!("{server}&schema=bench-{}", Uuid::generate())
}

/// One statement for each commit, with no check of IDs, rules or positions, and no hashes.
struct Inserts(Runtime, Client, Statement, Positions);

impl Inserts {
    fn open(url: &str) -> Self {
        let (runtime, client) = connect(url);
        let table = format!(r#""bench-{}""#, Uuid::generate());
        let columns = r#"conversation text collate "C", position bigint, line bytea, primary key (conversation, position)"#;
        runtime.block_on(client.batch_execute(&format!("create table {table} ({columns})"))).unwrap();
        let insert =
            format!("insert into {table} select * from unnest($1::text[], $2::bigint[], $3::bytea[])");
        let insert = runtime.block_on(client.prepare(&insert)).unwrap();
        Self(runtime, client, insert, Positions::default())
    }
}

impl Engine for Inserts {
    fn commit(&mut self, rows: &[Row]) {
        let conversations = Vec::from_iter(rows.iter().map(|row| row.conversation.as_str()));
        let positions = Vec::from_iter(conversations.iter().map(|it| self.3.next(it)));
        let lines = Vec::from_iter(rows.iter().map(|row| row.line.as_bytes()));
        self.0.block_on(self.1.execute(&self.2, &[&conversations, &positions, &lines])).unwrap();
    }
}

pub fn throughput(report: &mut Report) {
    let events = sized(200_000);
    let Some(url) = server() else { return };
    let dir = scratch();
    let open = |is_plain: &bool| -> Box<dyn Contender> {
        if *is_plain {
            return Rival::boxed(Inserts::open(&url));
        }
        Box::new(Store::options().cache_dir(dir.path()).connect(&new_store(&url)).unwrap())
    };
    let file = dir.path().join("events.jsonl");
    let both = [true, false];
    Workload::new(Shape::USUAL, 9).write(&file, events);
    let ingest = interleaved(&both, 3, |it| [events as f64 / seconds(|| open(it).ingest(&file)), 0.0]);
    let appends = |writers, events| append_rates(&both.each_ref().map(open), writers, events);
    for (path, rates) in
        [("1 writer", appends(1, 1000)), ("64 writers", appends(64, 12_800)), ("ingest", ingest)]
    {
        report.growth(
            &format!("PostgreSQL, {path}: plain inserts and chatledger"),
            "events/s",
            rates[0][0],
            rates[1][0],
        );
    }
}

/// All the store's tables and indexes, while 64 writers stream one event at a time, and after it is made small.
pub fn space(report: &mut Report) {
    const WRITERS: usize = 64;
    const ROUNDS: usize = 10;
    let events_each = sized(800);
    let Some(server) = server() else { return };
    let url = new_store(&server);
    let schema = url.rsplit('=').next().unwrap();
    let (runtime, client) = connect(&server);
    let tables =
        format!(r#"from pg_class where relnamespace = '"{schema}"'::regnamespace and relkind = 'r'"#);
    let ask = |sql: String| runtime.block_on(client.query(&sql, &[])).unwrap();
    let bytes =
        || ask(format!("select sum(pg_total_relation_size(oid))::float8 {tables}"))[0].get::<_, f64>(0);
    let dir = scratch();
    let store = Store::options().cache_dir(dir.path()).connect(&url).unwrap();
    let mut workload = Workload::new(Shape { tools: false, ..Shape::USUAL }, 3);
    let mut events = 0;
    for round in 1..=ROUNDS {
        let shares = Vec::from_iter((0..WRITERS).map(|writer| {
            let chats = (writer..Shape::USUAL.conversations).step_by(WRITERS).cycle();
            Vec::from_iter(chats.take(events_each).map(|chat| workload.next_of(chat)))
        }));
        std::thread::scope(|scope| {
            for lines in &shares {
                scope.spawn(|| lines.iter().for_each(|line| Contender::append(&store, line)));
            }
        });
        events += WRITERS * events_each;
        if [3, ROUNDS].contains(&round) {
            let name = format!("PostgreSQL, a text delta, after streaming {events}");
            report.figure(&name, "bytes", bytes() / events as f64);
        }
    }
    store.compact().unwrap();
    for table in ask(format!("select oid::regclass::text {tables}")) {
        runtime.block_on(client.batch_execute(&format!("vacuum full {}", table.get::<_, &str>(0)))).unwrap();
    }
    report.figure(
        "PostgreSQL, a text delta, after compact and VACUUM FULL",
        "bytes",
        bytes() / events as f64,
    );
}

/// A page from the server, and a replay by the command.
pub fn reads(report: &mut Report) {
    let Some(server) = server() else { return };
    let dir = scratch();
    let file = dir.path().join("events.jsonl");
    let mut workload = Workload::new(Shape { conversations: 1, ..Shape::USUAL }, 4);
    let streamed = workload.conversation(0).to_owned();
    let mut lines = Vec::from_iter(workload.by_ref().take(sized(50_000)));
    let messages = sized_at_least(3000, 120);
    for number in 0..messages {
        let id: ConversationId = ["whole", "recent"][usize::from(number >= messages - 60)].parse().unwrap();
        let message = ProviderMessage::user(&workload.text(if id.as_str() == "whole" { 400 } else { 200 }));
        lines.push(Event::new(&id, message).unwrap().as_json().to_owned());
    }
    let url = new_store(&server);
    let command = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chatledger"));
        command.args(["--store", &url]).args(arguments).env("XDG_CACHE_HOME", dir.path());
        command
    };
    let run =
        |arguments: &[&str]| assert!(command(arguments).stdout(Stdio::null()).status().unwrap().success());
    let (old, recent) = lines.split_at(lines.len() - 60);
    std::fs::write(&file, old.join("\n")).unwrap();
    run(&["append", file.to_str().unwrap()]);
    run(&["compact"]);
    let served = Server::spawn(command(&[]), &[]);
    recent.iter().for_each(|line| drop(served.send("POST /v1/events", line, "200")));
    for (name, chat) in [("streamed", &*streamed), ("whole", "whole"), ("unpacked", "recent")] {
        let request = format!("GET /v1/conversations/{chat}/transcript?last=50");
        let page = || std::io::copy(&mut served.send(&request, "", "200"), &mut std::io::sink()).unwrap();
        let times = (0..rounds(180)).map(|_| seconds(page) * 1e3).collect();
        report.figure(&format!("PostgreSQL, a page of 50 {name} messages"), "ms", percentile(times, 0.5));
    }
    let times = (0..rounds(9)).map(|_| seconds(|| run(&["--json", "show", &streamed])) * 1e3).collect();
    report.figure("PostgreSQL, a replay of 50,000 events", "ms", percentile(times, 0.5));
}

/// One tenant's first search among 10,000 conversations, from a machine with no cache, against reading its messages.
pub fn first_search(report: &mut Report) {
    const MESSAGES: usize = 10;
    let Some(server) = server() else { return };
    let url = new_store(&server);
    let open = |cache: &TempDir| Store::options().cache_dir(cache.path()).connect(&url).unwrap();
    let mut workload = Workload::new(Shape::USUAL, 5);
    let cache = scratch();
    let store = open(&cache);
    let [small, large, all] = [100, 1000, 10_000].map(sized);
    let tenants = [("small", 0..small), ("large", small..small + large), ("other", small + large..all)];
    let mut events = Vec::new();
    for (tenant, numbers) in tenants.clone() {
        for id in numbers.map(|number| number.to_string().parse().unwrap()) {
            events.push(Event::new(&id, Meta::new().set("tenant", tenant)).unwrap());
            events.extend(
                (0..MESSAGES).map(|_| Event::new(&id, ProviderMessage::user(&workload.text(300))).unwrap()),
            );
        }
    }
    store.submit(events, OnRefusal::Stop).wait().unwrap();
    store.compact().unwrap();
    store.list(&Query::new()).unwrap();
    for (tenant, numbers) in &tenants[..2] {
        let times = interleaved(&[false, true], 5, |searches| {
            let cache = scratch();
            let store = open(&cache);
            let read = || {
                for listing in store.list(&Query::new().label("tenant", *tenant)).unwrap() {
                    store.conversation(listing.conversation_id).unwrap().transcript().all().unwrap();
                }
            };
            let search = || {
                assert!(
                    !store
                        .search(&Search::new(workload.word(50)).label("tenant", *tenant))
                        .unwrap()
                        .is_empty()
                )
            };
            [if *searches { seconds(search) } else { seconds(read) } * 1e3]
        });
        let name = format!(
            "PostgreSQL, a tenant of {} conversations: reading them, and a first search",
            numbers.len()
        );
        report.growth(&name, "ms", times[0][0], times[1][0]);
    }
}
