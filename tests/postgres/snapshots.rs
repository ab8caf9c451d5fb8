//! What the feed's cursors owe to the server's snapshots: late commits, packing, failovers and dumps.

use chatledger::Change;

use super::*;

/// The records after a cursor, such as `a1 b2`, and the next cursor.
fn changes(store: &Store, after: Option<&str>) -> Result<(String, String), Error> {
    let mut records = Vec::new();
    let mut last = None;
    for change in store.changes(after)? {
        match change? {
            Change::Record { conversation_id, record } => {
                records.push(format!("{conversation_id}{}", record.position))
            }
            Change::Cursor { cursor } => last = Some(cursor),
            Change::Reset { .. } => {}
        }
    }
    records.sort();
    Ok((records.join(" "), last.unwrap()))
}

fn advance(store: &Store, cursor: &mut String) -> String {
    let records;
    (records, *cursor) = changes(store, Some(cursor)).unwrap();
    records
}

/// Appends to the conversation `late`, and runs `meanwhile` when that has its transaction ID and has not committed.
fn commit_late(store: &Store, sql: Sql, meanwhile: impl FnOnce()) {
    let gate = Gate::close(sql, "after insert on loose_blocks for each row when (new.conversation = 'late')");
    let pending = store.submit(vec![say("late", "Late")], OnRefusal::Stop);
    gate.await_arrival();
    meanwhile();
    gate.open();
    pending.wait().unwrap();
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_late_commit_is_not_skipped_and_an_open_transaction_repeats_nothing() {
    let cluster = Cluster::start("", "");
    let cache = tempfile::tempdir().unwrap();
    let url = format!("host=127.0.0.1 port={} user=postgres schema=public", cluster.port);
    let [slow, quick] = [(); 2].map(|()| tiny().cache_dir(cache.path()).connect(&url).unwrap());
    let open_transaction = |_| {
        let sql = cluster.sql();
        sql.run("begin; select txid_current()");
        sql
    };
    let _unrelated = open_transaction(0);
    add(&quick, &[say("late", "Hi"), say("a", "Hi")]);
    let (_, mut cursor) = changes(&quick, None).unwrap();
    commit_late(&slow, cluster.sql(), || {
        add(&quick, &[say("a", "Overtakes")]);
        assert_eq!([(); 2].map(|()| advance(&quick, &mut cursor)), ["a2", ""]);
    });
    assert_eq!([(); 2].map(|()| advance(&quick, &mut cursor)), ["late2", ""]);

    quick.compact().unwrap();
    assert_eq!(advance(&quick, &mut cursor), "");
    add(&quick, &[say("a", "After packing")]);
    assert_eq!(advance(&quick, &mut cursor), "a3");

    // A cursor has no room for so many, and gives some changes again in their place.
    let _many = Vec::from_iter((0..40).map(open_transaction));
    commit_late(&slow, cluster.sql(), || {
        add(&quick, &[say("a", "Overtakes")]);
        assert_eq!(advance(&quick, &mut cursor), "a4");
    });
    quick.compact().unwrap();
    assert!(advance(&quick, &mut cursor).ends_with("late3"));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_cursor_outlives_a_failover_unless_that_lost_a_commit_which_it_saw() {
    let primary = Cluster::start("", "");
    let replica = primary.replica();
    let cache = tempfile::tempdir().unwrap();
    let open = |cluster: &Cluster, options: Options| {
        let url = format!("host=127.0.0.1 port={} user=postgres schema=public", cluster.port);
        options.cache_dir(cache.path()).connect(&url).unwrap()
    };
    let [slow, quick] = [(); 2].map(|()| open(&primary, tiny()));
    add(&quick, &[say("late", "Hi"), say("a", "Hi")]);
    let (_, first) = changes(&quick, None).unwrap();
    let [mut sound, mut of_the_standby] = [first.clone(), first.clone()];
    commit_late(&slow, primary.sql(), || {
        add(&quick, &[say("a", "Overtakes")]);
        replica.catch_up_with(&primary);
        // A standby does not show which transactions are running.
        assert_eq!(advance(&open(&replica, tiny().read_only(true)), &mut of_the_standby), "a2");
        replica.shell("pg_ctl stop -D data");
        // The new primary will give these IDs again.
        (0..50).for_each(|_| _ = primary.sql().run("select txid_current()"));
        assert_eq!(advance(&quick, &mut sound), "a2");
    });
    assert!(advance(&quick, &mut of_the_standby).ends_with("late2"));
    let (records, lost) = changes(&quick, Some(&first)).unwrap();
    assert_eq!(records, "a2 late2");
    drop((slow, quick));

    primary.shell("pg_ctl stop -D data -m immediate");
    replica.shell("pg_ctl start -D data -l log; pg_ctl promote -D data");
    let store = open(&replica, tiny());
    assert!(matches!(changes(&store, Some(&lost)), Err(Error::CursorInvalid(_))));
    add(&store, &[say("late", "Another"), say("late", "And more")]);
    assert!(matches!(changes(&store, Some(&lost)), Err(Error::CursorInvalid(_))));
    assert_eq!(advance(&store, &mut sound), "late2 late3");
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_dump_works_in_a_cluster_that_has_not_reached_its_transaction_ids() {
    let [old, young] = [(); 2].map(|()| Cluster::start("", "fsync = off"));
    let use_ids = |cluster: &Cluster| {
        cluster
            .sql()
            .run("do $$ begin for n in 1..3000 loop perform txid_current(); commit; end loop; end $$")
    };
    let cache = tempfile::tempdir().unwrap();
    let open = |cluster: &Cluster| {
        let url = format!("host=127.0.0.1 port={} user=postgres", cluster.port);
        tiny().cache_dir(cache.path()).connect(&url).unwrap()
    };
    use_ids(&old);
    let store = open(&old);
    add(&store, &Vec::from_iter((0..200).map(|number| say(&format!("c{number}-"), "Hi"))));
    assert_eq!(store.list(&Query::new()).unwrap().len(), 200);
    assert_eq!(store.search(&Search::new("Hi").limit(500)).unwrap().len(), 200);
    add(&store, &Vec::from_iter((0..200).map(|number| say(&format!("unlisted{number}-"), "Hi"))));
    let (all, foreign) = changes(&store, None).unwrap();
    let at = |cluster: &Cluster| format!("-h 127.0.0.1 -p {} -U postgres", cluster.port);
    young.shell(&format!("pg_dump {} | psql -v ON_ERROR_STOP=1 {}", at(&old), at(&young)));

    let store = open(&young);
    assert!(matches!(changes(&store, Some(&foreign)), Err(Error::CursorInvalid(_))));
    let (restored, mut cursor) = changes(&store, None).unwrap();
    assert_eq!((restored, advance(&store, &mut cursor)), (all, String::new()));
    add(&store, &[say("c7-", "Anew")]);
    assert!(advance(&store, &mut cursor).ends_with("c7-2"));
    assert_eq!(store.list(&Query::new().limit(1)).unwrap()[0].conversation_id, id("c7-"));
    assert_eq!(store.list(&Query::new()).unwrap().len(), 400);
    assert_eq!(
        ["Hi", "Anew"].map(|word| store.search(&Search::new(word).limit(500)).unwrap().len()),
        [400, 1]
    );

    use_ids(&young);
    advance(&store, &mut cursor);
    add(&store, &[say("c8-", "Later")]);
    assert_eq!(advance(&store, &mut cursor), "c8-2");
    assert_verifies(&store);
}
