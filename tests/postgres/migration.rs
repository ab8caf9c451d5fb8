//! Migrating the tables of formats 1 and 2. `tests/suite/format.rs` compares what is read from them afterwards.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use super::*;

impl Site {
    /// One with the frozen sample of a format.
    fn of_format(format: u32) -> Self {
        let site = Self::new();
        let dump = std::fs::read_to_string(format!("tests/formats/{format}/postgres.sql")).unwrap();
        site.sql().run(&dump.replace(&format!("format_{format}"), &format!(r#""{}""#, site.schema())));
        site
    }

    fn schema(&self) -> &str {
        self.url.split_once("?schema=").unwrap().1
    }
}

/// Adds the conversation `long` to a store of format 2, as that release would have.
fn add_long_conversation(sql: &Sql, lines: usize) {
    let line = say("long", "Hi");
    let template = line.as_json().replace(&line.id().to_string(), "01900000-0000-7000-8000-%s");
    sql.run(&format!(
        "insert into events with recursive chain (position, head, line) as (
            select 0, decode(repeat('00', 32), 'hex'), ''::bytea
            union all select position + 1, sha256(head || sha256(next)), next
            from chain, convert_to(format('{template}', lpad(position::text, 12, '0')), 'utf8') next where position < {lines}
        ) select 'long', * from chain where position > 0;
        insert into conversations (id, position, head, base_head, commit)
        select conversation, position, head, decode(repeat('00', 32), 'hex'), nextval('commits')
        from events where conversation = 'long' and position = {lines}"
    ));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn earlier_tables_are_migrated_under_a_publication_by_two_at_once_and_become_like_new_ones() {
    const LAYOUT: &str = "
        select table_name || ' ' || column_name || ' ' || data_type || ' ' || is_nullable || ' ' || coalesce(column_default, '')
        from information_schema.columns where table_schema = current_schema
        union all select regexp_replace(indexdef, 'INDEX .* ON [^.]*', '') from pg_indexes where schemaname = current_schema
        union all select concat(relname, reloptions, attstorage) from pg_class c join pg_attribute on attrelid = c.oid
            where relnamespace = (select oid from pg_namespace where nspname = current_schema) and attname = 'body'
        order by 1";
    let new = Site::new();
    drop(new.open(tiny()));
    let layout = new.sql().run(LAYOUT);
    new.sql().run("update store set version = 4");
    run(&new.url, "list", "").fails(3, "version 4, which needs a later chatledger");
    drop(new);

    for format in [1, 2] {
        let site = Site::of_format(format);
        let schema = site.schema();
        let sql = site.sql();
        sql.run(&format!(
            r#"create publication "{schema}" for table store, conversations, events, listings"#
        ));
        let read_only = tiny().read_only(true).connect(&site.url);
        assert!(matches!(read_only, Err(Error::Unusable { reason, .. }) if reason.contains("migrates")));

        // This is the lock that a dump holds.
        sql.run("begin; lock conversations in access share mode");
        let stores = thread::scope(|scope| {
            let openers = [(); 2].map(|()| scope.spawn(|| site.open(tiny())));
            thread::sleep(Duration::from_millis(300));
            assert_eq!(sql.run("select version from store; commit"), [format.to_string()]);
            openers.map(|opener| opener.join().unwrap())
        });
        assert_eq!(sql.run(LAYOUT), layout);
        let published =
            format!("select tablename from pg_publication_tables where pubname = '{schema}' order by 1");
        assert_eq!(
            sql.run(&published),
            ["conversations", "listings", "loose_blocks", "packed_blocks", "store"]
        );
        stores[0].conversation("mixed").unwrap().pop().unwrap();
        assert_eq!(stores[1].delete(&[id("mixed")]).unwrap(), [id("mixed")]);
        assert_verifies(&stores[0]);
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_migration_shuts_out_earlier_releases_first_and_goes_on_where_it_was_cut_short() {
    let site = Site::of_format(2);
    let sql = site.sql();
    add_long_conversation(&sql, 20_000);
    let heads = || sql.run("select id || position || head from conversations order by id");
    let before = heads();
    let is_shut_out = || {
        let uses = [
            "select written_at from conversations",
            "select listed from conversations",
            "delete from events",
        ];
        uses.iter().all(|statement| sql.refusal(statement).contains("does not exist"))
    };
    for (stop_after, has_blocks) in [(0, false), (1, true)] {
        let stopping = tiny().on_progress(move |done, _| assert!(done < stop_after, "cut short on purpose"));
        assert!(catch_unwind(AssertUnwindSafe(|| stopping.connect(&site.url))).is_err());
        assert!(is_shut_out());
        assert_eq!(!site.blocks("packed_blocks").is_empty(), has_blocks);
        assert!(matches!(tiny().read_only(true).connect(&site.url), Err(Error::Unusable { .. })));
    }

    let (sender, steps) = mpsc::channel();
    let store = site.open(tiny().on_progress(move |done, total| _ = sender.send((done, total))));
    let steps = Vec::from_iter(steps.try_iter());
    assert!(
        matches!(steps[..], [(16_384, _), (done, total)] if done == total && total > 20_000),
        "{steps:?}"
    );
    assert_eq!(heads(), before);
    assert_eq!(store.audit().verify().unwrap().problems, []);
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_large_store_is_left_as_it_is_until_the_command_migrates_it() {
    let site = Site::of_format(2);
    let sql = site.sql();
    sql.run(
        "alter table events add padding text, alter padding set storage external;
        update events set padding = repeat('x', 130 << 20) where conversation = 'parent' and position = 1",
    );
    run(&site.url, "list", "").fails(3, "run `chatledger migrate`");
    assert_eq!(sql.run("select version from store"), ["2"]);
    for _ in 0..2 {
        assert!(json(&run(&site.url, "--json migrate", "").ok())["logBytes"].as_u64().unwrap() < 1 << 20);
    }
    run(&site.url, "verify", "").ok();
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_line_that_was_changed_or_lost_before_the_migration_is_still_damage_after_it() {
    for change in [
        "update events set line = replace(convert_from(line, 'utf8'), 'Hi', 'Ho')::bytea",
        r"update events set line = '\xff'",
        "delete from events",
    ] {
        let site = Site::of_format(2);
        let sql = site.sql();
        add_long_conversation(&sql, 5);
        sql.run(&format!("{change} where conversation = 'long' and position = 3"));
        assert_eq!(site.damaged(), [id("long")]);
        let shown = site.open(tiny()).conversation("long").unwrap().transcript().all();
        assert!(matches!(shown, Err(Error::Damaged(_))));
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_role_that_only_has_grants_cannot_migrate_and_goes_on_working_afterwards() {
    let site = Site::of_format(2);
    let (schema, sql) = (site.schema(), site.sql());
    sql.run(&format!(
        r#"create role "{schema}"; grant usage on schema "{schema}" to "{schema}"; grant usage on commits to "{schema}";
        grant select, insert, update, delete on all tables in schema "{schema}" to "{schema}""#
    ));
    let connect =
        || tiny().cache_dir(site.cache.path()).connect(&format!("{}&options=-c%20role%3D{schema}", site.url));
    assert!(matches!(connect(), Err(Error::Unusable { reason, .. }) if reason.contains("owns its tables")));
    drop(site.open(tiny()));

    let store = connect().unwrap();
    add(&store, &turn("mixed", 3));
    store.compact().unwrap();
    assert_eq!(site.blocks("loose_blocks"), "");
    assert!(!store.list(&Query::new()).unwrap().is_empty());
    store.delete(&[id("mixed")]).unwrap();
    assert_verifies(&store);
}
