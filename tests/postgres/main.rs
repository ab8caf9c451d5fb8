//! What only a store in PostgreSQL meets. `.ci/with-postgres` starts the server that these tests need.
#![cfg(feature = "cli")]

#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/build.rs"]
mod build;
#[path = "../common/cluster.rs"]
mod cluster;
mod consumers;
mod encryption;
mod migration;
mod packing;
mod snapshots;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{RwLock, RwLockReadGuard};
use std::thread;
use std::time::Duration;

use binary::*;
use build::*;
use chatledger::{
    ConversationId, Erasure, Error, Event, Meta, OnRefusal, Options, Query, Redact, Search, Store, Uuid,
};
use cluster::{Cluster, Pooler, Relay, Sql, setting};
use tempfile::TempDir;

/// One test crashes the shared server, and has it to itself for that.
static SERVER: RwLock<()> = RwLock::new(());

fn new_store() -> String {
    format!("{}?schema=test-{}", setting(""), Uuid::generate())
}

/// A store of its own on the shared server.
struct Site {
    url: String,
    cache: TempDir,
    _server: RwLockReadGuard<'static, ()>,
}

impl Site {
    fn new() -> Self {
        let server = SERVER.read().unwrap_or_else(|poisoned| poisoned.into_inner());
        Self { url: new_store(), cache: tempfile::tempdir().unwrap(), _server: server }
    }

    fn open(&self, options: Options) -> Store {
        options.cache_dir(self.cache.path()).connect(&self.url).unwrap()
    }

    /// A session in which the store's tables need no schema before their names.
    fn sql(&self) -> Sql {
        let (server, schema) = self.url.split_once("?schema=").unwrap();
        let sql = Sql::connect(server);
        sql.run(&format!(r#"set search_path = "{schema}""#));
        sql
    }

    /// The blocks of a table, or of `blocks` for both, such as `c1-3 c4 d1`.
    fn blocks(&self, table: &str) -> String {
        let query = format!(
            "with blocks as (table packed_blocks union all table loose_blocks)
            select conversation || first || case when last > first then '-' || last else '' end from {table}
            order by conversation, first"
        );
        self.sql().run(&query).join(" ")
    }

    /// The conversations that `verify` names.
    fn damaged(&self) -> Vec<ConversationId> {
        let problems = self.open(tiny()).audit().verify().unwrap().problems;
        let named = BTreeSet::from_iter(problems.into_iter().flat_map(|it| it.conversation_id));
        named.into_iter().collect()
    }
}

/// Stops other sessions in the middle of their work, through a trigger that waits for this one.
struct Gate(Sql);

impl Gate {
    /// `event` is the middle of a `create trigger`.
    fn close(sql: Sql, event: &str) -> Self {
        sql.run(&format!(
            "create table gate ();
            create function wait() returns trigger language plpgsql set search_path from current
                as $$ begin lock gate; return null; end $$;
            create trigger wait {event} execute function wait()"
        ));
        sql.run("begin; lock gate");
        Self(sql)
    }

    fn await_arrival(&self) {
        let waiting = "select count(*) from pg_locks where relation = 'gate'::regclass and not granted";
        wait_until(|| self.0.run(waiting) == ["1"]);
    }

    /// It returns when the session that was stopped has ended its transaction.
    fn open(self) {
        self.0.run("rollback");
        self.0.run("drop function wait cascade; drop table gate");
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("it did not happen within a minute");
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn two_servers_take_racing_appends_through_database_crashes_and_their_followers_see_all() {
    const WRITERS: usize = 8;
    const EACH: usize = 150;
    let _alone = SERVER.write().unwrap();
    let url = new_store();
    let done = AtomicUsize::new(0);
    let failures = AtomicUsize::new(0);
    let servers = [(); 2].map(|()| Server::start(&url, ""));
    let followers = servers.each_ref().map(|it| it.send("GET /v1/conversations/c/events", &[], "").data());
    let write = |server: &Server| {
        let event = say("c", "Hi");
        loop {
            match server.ask("POST /v1/events", event.as_json()) {
                (200, answer) => {
                    return (answer["receipts"][0]["position"].as_u64(), event.as_json().to_owned());
                }
                (status, answer) => assert_eq!(status, 503, "{answer}"),
            }
            assert!(failures.fetch_add(1, Relaxed) < 50_000, "the server does not recover");
            thread::sleep(Duration::from_millis(20));
        }
    };
    let mut acknowledged = thread::scope(|scope| {
        let writer =
            |server| (0..EACH).map(move |_| write(server)).inspect(|_| _ = done.fetch_add(1, Relaxed));
        let writers =
            servers.iter().cycle().take(WRITERS).map(|it| scope.spawn(move || Vec::from_iter(writer(it))));
        let writers = Vec::from_iter(writers);
        for quarter in 1..=3 {
            while done.load(Relaxed) < quarter * WRITERS * EACH / 4
                && !writers.iter().all(|it| it.is_finished())
            {
                thread::sleep(Duration::from_millis(1));
            }
            assert!(Command::new("sh").arg("-c").arg(setting("_CRASH")).status().unwrap().success());
        }
        Vec::from_iter(writers.into_iter().flat_map(|writer| writer.join().unwrap()))
    });
    assert!(failures.into_inner() > 0, "no append met a restart");

    acknowledged.sort();
    let (positions, lines): (Vec<_>, Vec<_>) = acknowledged.into_iter().unzip();
    assert!(positions.into_iter().eq((1..=WRITERS * EACH).map(|it| Some(it as u64))));
    assert!(unsalted(&run(&url, "log c", "").ok()).lines().eq(&lines));
    followers.into_iter().for_each(|follower| {
        assert!(follower.take(lines.len()).map(|it| unsalted(&it)).eq(lines.iter().cloned()))
    });
    run(&url, "verify --views", "").ok();
}

/// Server A writes position 4, the database fails over to a replica that lacks it, and B writes another 4. When only
/// positions were compared, A then chained its next event to the lost head, and the conversation was damaged for good.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_failover_loses_only_what_was_not_replicated() {
    let primary = Cluster::start("", "");
    let replica = primary.replica();
    let url = format!(
        "host=127.0.0.1,127.0.0.1 port={},{} user=postgres target_session_attrs=read-write",
        primary.port, replica.port
    );
    let [a, b] = [(); 2].map(|()| Server::start(&url, ""));
    let post = |server: &Server, event: &Event| {
        // The first request after the failover may still meet a dead connection.
        let mut answers = (0..5).map(|_| server.ask("POST /v1/events", event.as_json()));
        answers.find(|(status, _)| *status != 503).unwrap().1["receipts"][0]["position"].as_u64()
    };
    let kept = ["One", "Two", "Three", "Four, on B", "Five"].map(|text| say("c", text));
    let _follower_that_fills_the_memory_of_a = a.send("GET /v1/conversations/c/events", &[], "");
    for event in &kept[..3] {
        post(&a, event);
    }
    replica.catch_up_with(&primary);
    replica.shell("pg_ctl stop -D data");
    assert_eq!(post(&a, &say("c", "Four, which is lost")), Some(4));
    assert_eq!(a.ask("GET /v1/conversations", "").0, 200);

    primary.shell("pg_ctl stop -D data -m immediate");
    replica.shell("pg_ctl start -D data -l log; pg_ctl promote -D data");
    assert_eq!([post(&b, &kept[3]), post(&a, &kept[4])], [Some(4), Some(5)]);

    assert!(unsalted(&run(&url, "log c", "").ok()).lines().eq(lines_of(&kept)));
    let followed = a.send("GET /v1/conversations/c/events", &[], "").data().take(kept.len());
    assert_eq!(Vec::from_iter(followed.map(|line| unsalted(&line))), lines_of(&kept));
    assert_eq!(a.ask("GET /v1/conversations", "").1["conversations"][0]["messages"], 5);
    run(&url, "verify --views", "").ok();
}

/// The commit of a batch used to wait for each of its rows, and with it every other conversation's events.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_locked_row_holds_up_only_its_own_conversation() {
    let site = Site::new();
    let store = site.open(Store::options().lock_timeout(Duration::from_secs(600)));
    add(&store, &[say("old", "Hi")]);
    let other = site.sql();
    other.run("begin; select from conversations for update; insert into conversations (id) values ('new')");

    let waiting = ["old", "new"].map(|id| store.submit(vec![say(id, "Wait")], OnRefusal::Stop));
    for position in 1..=20 {
        assert_eq!(store.append(say("free", "Go on")).unwrap().position.get(), position);
    }
    other.run("rollback");
    let positions = waiting.map(|pending| pending.wait().unwrap()[0].as_ref().unwrap().position.get());
    assert_eq!(positions, [2, 1]);

    other.run("begin; select from conversations for update");
    let impatient = site.open(Store::options().lock_timeout(Duration::from_millis(100)));
    assert!(matches!(impatient.append(say("old", "Too late")), Err(Error::Busy(_))));
    other.run("rollback; begin; lock loose_blocks in share mode");
    for count in [1, 2] {
        let events = Vec::from_iter((0..count).map(|_| say("old", "Too late")));
        assert!(matches!(impatient.submit(events, OnRefusal::Stop).wait(), Err(Error::Busy(_))));
    }
    other.run("rollback");
    assert_verifies(&store);
}

/// Both stores' statements used to be prepared under the same names, in a session that they share.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn two_stores_race_and_follow_through_a_pooler_and_leave_nothing_in_its_session() {
    const EACH: usize = 40;
    let cluster = Cluster::start("", "");
    let pooler = Pooler::before(&cluster);
    let caches = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [a, b] = caches.each_ref().map(|cache| tiny().cache_dir(cache.path()).connect(&pooler.url).unwrap());
    a.append(say("c", "First")).unwrap();
    let mut follower = b.conversation("c").unwrap().follow(0);
    thread::scope(|scope| {
        for store in [&a, &a, &b, &b] {
            scope.spawn(|| {
                (0..EACH).for_each(|_| _ = add(store, &[say("c", "Shared"), say("d", "Shared too")]))
            });
        }
    });
    assert_eq!(follower.by_ref().take(4 * EACH + 1).map(Result::unwrap).count(), 4 * EACH + 1);
    let last = say("c", "From the other store");
    thread::scope(|scope| {
        let followed = scope.spawn(|| follower.next().unwrap().unwrap());
        a.append(last.clone()).unwrap();
        assert_eq!(followed.join().unwrap().event.id(), last.id());
    });

    add(&a, &turn("bulk", 1200));
    a.conversation("c").unwrap().fork("f").unwrap();
    b.compact().unwrap();
    b.delete(&[id("d")]).unwrap();
    a.redact(&Redact::secrets(["the other store"])).unwrap();
    assert_eq!(b.list(&Query::new()).unwrap().len(), 3);
    assert_eq!(b.search(&Search::new("First")).unwrap().len(), 2);
    assert_verifies(&b);

    let left_behind = "select name from pg_prepared_statements union all select pg_listening_channels()
        union all select name from pg_settings where name in ('lock_timeout', 'jit', 'enable_seqscan') and source = 'session'";
    assert_eq!(Sql::connect(&pooler.url).run(left_behind), [""; 0]);
}

/// Commits are spelled in four ways: one line, several, with a new conversation, and in bulk.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn each_kind_of_commit_is_synchronous_and_keeps_count_whatever_the_defaults() {
    let mut site = Site::new();
    let sql = site.sql();
    site.url += "&options=-c%20synchronous_commit%3Doff%20-c%20default_transaction_isolation%3Dserializable";
    let store = site.open(Store::options());
    sql.run(
        "create function check_settings() returns trigger language plpgsql as $$ begin
            assert current_setting('synchronous_commit') = 'on';
            assert current_setting('transaction_isolation') = 'read committed';
            return null;
        end $$;
        create constraint trigger at_commit after update on conversations initially deferred
            for each row execute function check_settings()",
    );
    let commits = [
        (vec![say("a", "New"), say("b", "New")], "ba"),
        (vec![say("a", "One")], "ab"),
        (vec![say("a", "Several"), say("b", "Several"), say("b", "Several")], "ba"),
        (turn("a", 1200), "ab"),
    ];
    for (events, order) in commits {
        add(&store, &events);
        let listings = store.list(&Query::new()).unwrap();
        assert_eq!(String::from_iter(listings.iter().map(|it| it.conversation_id.as_str())), order);
        assert_verifies(&store);
    }
    let miscounted = "select id from conversations
        where line_bytes <> (
            select sum(line_bytes) from (table packed_blocks union all table loose_blocks) b where conversation = id
        )";
    assert_eq!(sql.run(miscounted), [""; 0]);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn the_last_commit_of_a_command_is_announced() {
    let site = Site::new();
    run(&site.url, "append", say("c", "One").as_json()).ok();
    let sql = site.sql();
    sql.run(&format!("listen chatledger_{}", sql.run("select encode(id, 'hex') from store")[0]));
    run(&site.url, "append", say("c", "Two").as_json()).ok();
    let store = site.open(tiny());
    add(&store, &[say("c", "Three")]);
    add(&store, &[say("c", "Four")]);
    drop(store);
    sql.run("select");
    let heard = Vec::from_iter(sql.notifications.try_iter());
    assert!(heard == ["2 c", "3 c", "4 c"] || heard == ["2 c", "4 c"], "{heard:?}");
}

/// They used to stay for ten seconds, so a program that opened a store for each request ran out of them.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_store_that_is_dropped_closes_its_connections() {
    let mut site = Site::new();
    let sql = site.sql();
    site.url += "&application_name=dropped";
    let is_connected =
        || sql.run("select count(*) from pg_stat_activity where application_name = 'dropped'") != ["0"];
    let store = site.open(tiny());
    add(&store, &[say("c", "Hi")]);
    assert!(is_connected());
    drop(store);
    wait_until(|| !is_connected());
}

/// A backend that stops answering still acknowledges packets, so the committer used to wait on it for ever.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_silent_server_is_given_up_on_and_the_next_try_connects_anew() {
    let site = Site::new();
    let address = site.url.split(['@', '/']).nth(3).unwrap();
    let relay = Relay::to(address);
    let url = format!("{}&query_timeout=3", site.url.replace(address, &relay.address));
    let store = Store::options().cache_dir(site.cache.path()).connect(&url).unwrap();
    store.append(say("c", "One")).unwrap();

    // The announcement of the last commit may take the silenced connection, and the append then opens another.
    for position in 2..5 {
        relay.silence_open_connections();
        let event = say("c", "More");
        // The store repeats a commit that got no answer. Any other statement's silence is the caller's to hear of.
        let receipt = store.append(event.clone()).unwrap_or_else(|error| {
            assert!(error.is_retryable() && error.to_string().contains("no answer within 3 s"), "{error}");
            store.append(event).unwrap()
        });
        assert_eq!((receipt.outcome, receipt.position.get()), (chatledger::Outcome::Appended, position));
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn an_erasure_leaves_only_the_tombstone_in_the_tables() {
    let site = Site::new();
    let store = site.open(tiny());
    let label = Event::new(&id("c"), Meta::new().set("user", "hunter2")).unwrap();
    add(&store, &[label, say("c", "My word is hunter2"), say("kept", "Hi")]);
    store.conversation("c").unwrap().fork("d").unwrap();
    store.list(&Query::new()).unwrap();
    let sql = site.sql();
    let holders = || {
        sql.run(
            "select distinct conversation from loose_blocks where position('hunter2'::bytea in body) > 0
            union all select conversation from listings where position('hunter2'::bytea in listing) > 0 order by 1",
        )
    };
    assert_eq!(holders(), ["c", "c", "d"]);

    store.erase(&[id("c")], &Erasure::new().with_forks(true)).unwrap();
    assert_eq!(holders(), [""; 0]);
    assert_eq!(site.blocks("blocks"), "c3 d4 kept1");
    assert_eq!(sql.run("select conversation from listings"), ["kept"]);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_deletion_frees_each_line_when_no_fork_needs_it() {
    let site = Site::new();
    let store = site.open(tiny());
    let sql = site.sql();
    let rows = || site.blocks("blocks");
    let chat = store.conversation("c").unwrap();
    add(&store, &["One", "Two", "Three"].map(|text| say("c", text)));
    let fork = chat.at(2).fork("f").unwrap();
    store.list(&Query::new()).unwrap();

    chat.delete().unwrap();
    assert_eq!(rows(), "c1-2 c4 f3");
    assert_eq!(sql.run("select conversation from listings"), ["f"]);
    chat.user("Anew").unwrap();
    assert_eq!([&chat, &fork].map(|it| it.transcript().all().unwrap().len()), [1, 2]);
    assert_verifies(&site.open(tiny()));

    fork.delete().unwrap();
    assert_eq!(rows(), "c4 c5 f4");
    assert_eq!(store.stats().unwrap().deleted_bytes, 0);
    store.rebuild().unwrap();
    assert_eq!(Vec::from_iter(store.list(&Query::new()).unwrap().iter().map(|it| it.messages)), [1]);
    assert_verifies(&site.open(tiny()));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_redaction_reaches_every_row_and_every_machine() {
    let site = Site::new();
    let store = site.open(tiny());
    let elsewhere = tempfile::tempdir().unwrap();
    let other = tiny().cache_dir(elsewhere.path()).connect(&site.url).unwrap();
    let label = Event::new(&id("c"), Meta::new().set("key", "zq7hunter2")).unwrap();
    add(&store, &[vec![label, say("c", "My key is zq7hunter2")], turn("c", 600)].concat());
    let anchor = store.conversation("c").unwrap().fork("f").unwrap().anchor().unwrap();
    assert_eq!(other.list(&Query::new()).unwrap().len(), 2);
    assert_eq!(other.search(&Search::new("zq7hunter2")).unwrap().len(), 2);
    let is_cached = || {
        let contents = files(elsewhere.path()).into_iter().flat_map(std::fs::read);
        contents.into_iter().any(|bytes| bytes.windows(7).any(|it| it == b"hunter2"))
    };
    assert!(is_cached());

    store.redact(&Redact::secrets(["zq7hunter2"])).unwrap();
    // No block can hide from the reads below, since the audit would name one that overlaps another.
    let holders = "select conversation from listings where position('hunter2'::bytea in listing) > 0";
    assert_eq!(site.sql().run(holders), [""; 0]);
    let shown = format!("{:?}{:?}", other.list(&Query::new()).unwrap(), lines(&other, "f"));
    assert!(!shown.contains("hunter2"));
    assert_eq!(["zq7hunter2", "key"].map(|word| other.search(&Search::new(word)).unwrap().len()), [0, 2]);
    drop(other);
    drop(tiny().cache_dir(elsewhere.path()).connect(&site.url).unwrap());
    assert!(!is_cached());
    assert!(store.audit().allow_removals(true).verify_against(&[anchor]).unwrap().ok);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_list_by_label_finds_stale_rows_on_both_sides_of_its_cursor_and_writes_no_table_of_the_log() {
    let site = Site::new();
    let store = site.open(tiny());
    let label = |name: &str, user| {
        drop(store.conversation(name).unwrap().record(Meta::new().set("user", user)).unwrap())
    };
    let of = |user| store.list(&Query::new().label("user", user)).unwrap().len();
    // A transaction that stays open does not hold the cursor up.
    let unrelated = site.sql();
    unrelated.run("begin; select txid_current()");
    (0..200).for_each(|number| label(&format!("c{number}"), "ann"));
    let sql = site.sql();
    let versions = || sql.run("select xmin from conversations order by id");
    // A list cannot find a conversation without its row, once the cursor has passed it.
    let has_passed = |name: &str| {
        sql.run(&format!("create temp table row as select * from listings where conversation = '{name}'"));
        sql.run(&format!("delete from listings where conversation = '{name}'"));
        let reader = site.open(tiny().read_only(true));
        let is_listed = reader.list(&Query::new()).unwrap().iter().any(|it| it.conversation_id == id(name));
        sql.run("insert into listings table row; drop table row");
        !is_listed
    };
    let before = versions();

    assert_eq!(store.list(&Query::new().label("user", "ann").limit(10)).unwrap().len(), 10);
    assert!(has_passed("c0") && !has_passed("c64"), "it passes the rows that were made ahead, and no others");
    assert_eq!((of("ann"), versions()), (200, before));
    assert!(has_passed("c199"));
    label("c7", "bo");
    assert_eq!([of("bo"), of("ann")], [1, 199]);
    sql.run("truncate listings");
    assert_eq!([of("bo"), of("ann")], [1, 199]);
}

/// `verify` once went through `conversations`, and so never met the lines of a row that was gone.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn verify_names_each_row_that_was_changed_deleted_added_or_put_back() {
    let changes = [
        "delete from conversations where id = ID",
        "update conversations set (position, head) = (select position, head from earlier where id = ID) where id = ID",
        "update conversations set head = sha256('') where id = ID",
        "delete from packed_blocks where conversation = ID",
        "delete from loose_blocks where conversation = ID and last = 3",
        "delete from loose_blocks where conversation = ID and last = 4",
        "update packed_blocks set body = set_byte(body, 90, 255 - get_byte(body, 90)) where conversation = ID",
        "update loose_blocks set body = set_byte(body, 90, 255 - get_byte(body, 90)) where conversation = ID",
        "update packed_blocks set body = (select body from packed_blocks where conversation = 'sound') where conversation = ID",
        "update packed_blocks set first = -1 where conversation = ID",
        "insert into loose_blocks select * from earlier_blocks where conversation = ID",
    ];
    let names = Vec::from_iter((10..).take(changes.len()).map(|number| format!("c{number}")));
    let site = Site::new();
    let store = site.open(tiny());
    let sql = site.sql();
    let write =
        || add(&store, &Vec::from_iter(names.iter().map(|name| say(name, "Hi")).chain([say("sound", "Hi")])));
    write();
    sql.run("create temp table earlier as table conversations; create temp table earlier_blocks as table loose_blocks");
    write();
    store.compact().unwrap();
    write();
    write();
    for (name, change) in names.iter().zip(changes) {
        sql.run(&change.replace("ID", &format!("'{name}'")));
    }
    let expected = Vec::from_iter(names.iter().map(|name| id(name)));
    assert_eq!(site.damaged(), expected);
    assert!(matches!(site.open(tiny()).append(say("c10", "Again")), Err(Error::Damaged(_))));

    // Packing neither fails for damage, nor hides it.
    store.compact().unwrap();
    assert_eq!(site.damaged(), expected);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_list_marks_the_conversation_whose_line_was_changed() {
    let site = Site::new();
    add(&site.open(tiny()), &[say("a", "Hi"), say("b", "Hi"), say("c", "Hi")]);
    site.sql().run("update loose_blocks set body = 'changed' where conversation = 'b'");
    let store = site.open(tiny());
    assert!(matches!(store.list(&Query::new()), Err(Error::Damaged(_))));
    let listings = store.list(&Query::new().mark_damaged()).unwrap();
    assert_eq!((listings.len(), listings.iter().filter(|it| it.damage.is_some()).count()), (3, 1));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn the_jobs_of_the_database_say_what_to_use() {
    let Site { url, .. } = &Site::new();
    run(url, "list", "").fails(1, "there is no store");
    run(url, "append", say("c", "Hi").as_json()).ok();
    for (command, advice) in [("backup none", "pg_dump"), ("salvage none", "restore")] {
        run(url, command, "").fails(1, advice);
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_tenants_first_search_on_a_machine_makes_no_index() {
    let site = Site::new();
    let store = site.open(tiny());
    let label = Event::new(&id("c"), Meta::new().set("tenant", "ann")).unwrap();
    add(&store, &[vec![label, say("c", "Refund")], turn("c", 2500), vec![say("other", "Refund")]].concat());
    store.list(&Query::new()).unwrap();
    let has_index = || files(site.cache.path()).iter().any(|file| file.ends_with("meta.json"));
    let search = || site.open(tiny()).search(&Search::new("refund").label("tenant", "ann")).unwrap().len();
    assert_eq!((search(), has_index()), (1, false));
    assert_eq!((search(), has_index()), (1, true));
}
