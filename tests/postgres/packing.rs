//! Packing loose blocks, by itself and on request, beside everything else.

use std::sync::atomic::AtomicBool;

use super::*;

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_short_program_packs_what_others_left_once_it_is_quiet() {
    let site = Site::new();
    let sql = site.sql();
    let append = |name| run(&site.url, "append", say(name, "Hi").as_json()).ok();
    let age =
        || sql.run("update conversations set committed_at = now() - interval '1 minute' where id = 'slow'");
    append("slow");
    append("slow");
    assert_eq!(site.blocks("loose_blocks"), "slow1 slow2");
    age();
    append("other");
    assert_eq!([site.blocks("packed_blocks"), site.blocks("loose_blocks")], ["slow1-2", "other1"]);

    append("slow");
    age();
    let before =
        (sql.run("select xmin from conversations where id = 'slow'"), run(&site.url, "log slow", "").ok());
    append("other");
    assert_eq!(site.blocks("packed_blocks"), "slow1-3", "a short block takes the next lines");
    let after =
        (sql.run("select xmin from conversations where id = 'slow'"), run(&site.url, "log slow", "").ok());
    assert_eq!(before, after);
    run(&site.url, "verify", "").ok();
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_store_that_stays_open_packs_with_no_call_and_compact_fills_the_blocks() {
    let site = Site::new();
    let store = site.open(Store::options());
    let events = turn("c", 16_000);
    events.chunks(100).for_each(|some| _ = add(&store, some));
    wait_until(|| !site.blocks("packed_blocks").is_empty());
    store.compact().unwrap();
    assert_eq!(site.blocks("loose_blocks"), "");
    let sql = site.sql();
    let number = |query| sql.run(query)[0].parse::<usize>().unwrap();
    // A short block stays where it lies between two full ones.
    assert!(number("select avg(line_bytes)::int from packed_blocks") > 64 << 10);
    assert!(number("select sum(octet_length(body)) from packed_blocks") < 20 * events.len());
    assert_eq!(lines(&site.open(tiny()), "c"), lines_of(&events));

    let versions = || sql.run("select xmin from packed_blocks order by last");
    let before = versions();
    store.compact().unwrap();
    assert_eq!(versions(), before, "what is packed is not written again");
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_packer_holds_up_only_removals_and_its_kill_loses_nothing() {
    let site = Site::new();
    let store = site.open(Store::options().lock_timeout(Duration::from_millis(300)));
    let mut events = turn("c", 3);
    events.chunks(1).for_each(|one| _ = add(&store, one));
    let loose = site.blocks("loose_blocks");
    // It stops the packer when that has deleted the loose blocks, and is about to insert the packed one.
    let gate = Gate::close(site.sql(), "before insert on packed_blocks");
    let mut packer = command(&site.url, "compact").spawn().unwrap();
    gate.await_arrival();

    assert_eq!(site.blocks("loose_blocks"), loose);
    events.push(say("c", "Meanwhile"));
    store.append(events[events.len() - 1].clone()).unwrap();
    assert_eq!(lines(&site.open(tiny()), "c"), lines_of(&events));
    // It would not see the block that the packer is about to insert.
    assert!(matches!(store.erase(&[id("c")], &Erasure::new()), Err(Error::Busy(_))));

    packer.kill().and_then(|()| packer.wait()).unwrap();
    gate.open();
    let store = site.open(tiny());
    store.compact().unwrap();
    assert_eq!(site.blocks("blocks"), format!("c1-{}", events.len()));
    assert_eq!(lines(&store, "c"), lines_of(&events));
    assert_verifies(&store);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn two_packers_race_with_writers_a_follower_forks_and_removals() {
    let site = Site::new();
    let [a, b] = [(); 2].map(|()| site.open(tiny()));
    let events = turn("kept", 200);
    let is_done = AtomicBool::new(false);
    let write = || {
        for (round, some) in events.chunks(21).enumerate() {
            some.iter().for_each(|event| _ = a.append(event.clone()).unwrap());
            let [erased, deleted, fork] = ["erased", "deleted", "fork"].map(|name| format!("{name}{round}"));
            let secret = format!("hunter{round}x");
            for text in ["One", &secret, "Three"] {
                add(&a, &[say(&erased, text), say(&deleted, text)]);
            }
            let fork = b.conversation(&*deleted).unwrap().at(2).fork(&*fork).unwrap();
            b.erase(&[id(&erased)], &Erasure::new()).unwrap();
            a.delete(&[id(&deleted)]).unwrap();
            b.redact(&Redact::secrets([&*secret])).unwrap();
            assert!(!lines(&a, fork.id().as_str()).concat().contains(&secret));
            let blocks = site.blocks("blocks");
            assert!(
                !blocks.contains(&format!("{erased}1")) && blocks.contains(&format!("{erased}4")),
                "{blocks}"
            );
        }
    };
    thread::scope(|scope| {
        for store in [&a, &b] {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    store.compact().unwrap();
                }
            });
        }
        let follower = scope.spawn(|| {
            let records = b.conversation("kept").unwrap().follow(0).take(events.len());
            Vec::from_iter(records.map(|record| unsalted(record.unwrap().event.as_json())))
        });
        let written = scope.spawn(write).join();
        is_done.store(true, Relaxed);
        if written.is_err() {
            // The follower would wait for ever.
            add(&a, &events);
        }
        assert_eq!(follower.join().unwrap(), lines_of(&events));
        written.unwrap();
    });
    a.compact().unwrap();
    assert!(site.blocks("blocks").starts_with("deleted01-2 deleted04 deleted11-2 deleted14"));
    assert_verifies(&site.open(tiny()));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn the_usual_commit_changes_no_indexed_column() {
    let site = Site::new();
    let store = site.open(tiny());
    let sql = site.sql();
    let mut ceilings = BTreeSet::new();
    for _ in 0..30 {
        add(&store, &[say("a", "One")]);
        add(&store, &[say("a", "Several"), say("b", "Several")]);
        ceilings.extend(sql.run("select id || xid_ceiling from conversations"));
    }
    // Other tests use up the same transaction IDs.
    assert!(ceilings.len() < 15, "{ceilings:?}");
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn the_manuals_partitioning_keeps_everything_working_under_an_open_store() {
    let manual = include_str!("../../docs/postgres.md").split_once("## Partitioning").unwrap().1;
    let script = manual.split_once("```sql").unwrap().1.split_once("```").unwrap().0;
    let site = Site::new();
    let store = site.open(tiny());
    let names = Vec::from_iter((0..24).map(|number| format!("c{number}")));
    let write = |deltas| add(&store, &Vec::from_iter(names.iter().flat_map(|name| turn(name, deltas))));
    write(40);
    let anchor = store.conversation("c0").unwrap().anchor().unwrap();
    let bytes = store.stats().unwrap().log_bytes;

    let sql = site.sql();
    sql.run(&script.replace("set local search_path = chatledger;", ""));
    assert_ne!(sql.run("select count(distinct tableoid) from packed_blocks"), ["1"]);
    assert!(store.stats().unwrap().log_bytes > bytes, "the partitions are not counted");
    write(40);
    write(1);
    add(&store, &[say("c1", "My key is hunter2")]);
    let fork = store.conversation("c2").unwrap().at(20).fork("fork").unwrap();
    store.compact().unwrap();
    store.delete(&[id("c2")]).unwrap();
    store.erase(&[id("c3")], &Erasure::new()).unwrap();
    assert_eq!(store.redact(&Redact::secrets(["hunter2"])).unwrap().events, 1);

    assert_eq!(site.blocks("loose_blocks where conversation = 'c0'"), "");
    assert_eq!(sql.run("select count(*) from packed_blocks where conversation = 'c0'"), ["1"]);
    assert_eq!(lines(&site.open(tiny()), fork.id().as_str()).len(), 21);
    assert!(store.audit().verify_against(&[anchor]).unwrap().ok);
    assert_verifies(&store);
    sql.run("delete from packed_blocks where conversation = 'c4'");
    assert_eq!(site.damaged(), [id("c4")]);
}
