//! What the tables of an encrypted store show, and what they admit.

use chatledger::{ContentFact, EncryptionKey};

use super::*;

const ROWS: &str = "(table packed_blocks union all table loose_blocks) blocks";

fn keyed(byte: u8) -> Options {
    tiny().key(EncryptionKey::from([byte; 32]))
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn no_row_shows_text_a_label_or_the_length_of_a_token() {
    let [site, plain] = [Site::new(), Site::new()];
    for store in [site.open(keyed(1)), plain.open(tiny())] {
        let mut run = Script::new("c");
        add(&store, &[say("c", "oncology"), run.start(), run.content("m", ContentFact::Started)]);
        store.conversation("c").unwrap().label("ward", "oncology").unwrap();
        (1..=20).for_each(|len| drop(store.append(run.delta("m", &"x".repeat(len))).unwrap()));
        assert_eq!(store.list(&Query::new().label("ward", "oncology")).unwrap().len(), 1);
    }
    let readable = format!(
        "select count(*) from (select body from {ROWS} union all select listing from listings) stored
        where position('oncology' in body) > 0"
    );
    let sizes = format!("select count(distinct (length(body), line_bytes)) from {ROWS} where first > 4");
    assert_eq!([&site, &plain].map(|it| it.sql().run(&readable).concat()), ["0", "3"]);
    assert_eq!([&site, &plain].map(|it| it.sql().run(&sizes).concat()), ["1", "20"]);
    assert_ne!(site.sql().run("select labels from listings"), plain.sql().run("select labels from listings"));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_block_that_is_plain_or_of_another_conversation_is_damage_and_holds_up_no_rekey() {
    let [site, plain] = [Site::new(), Site::new()];
    let store = site.open(keyed(1));
    ["forged", "moved", "sound"].iter().for_each(|name| drop(add(&store, &[say(name, "Hi")])));
    add(&plain.open(tiny()), &[say("forged", "Pay me")]);
    let forged = plain.sql().run("select body from loose_blocks").concat();
    site.sql().run(&format!(
        "alter table loose_blocks drop constraint newest_key;
        update loose_blocks set body = '{forged}' where conversation = 'forged';
        update loose_blocks set body = (select body from loose_blocks where conversation = 'sound')
            where conversation = 'moved'"
    ));

    store.rekey(&[2; 32].into()).and_then(|()| store.compact()).unwrap();
    let store = site.open(keyed(2));
    let read = |name| store.conversation(name)?.lines(0)?.collect::<chatledger::Result<Vec<_>>>();
    assert!(matches!(
        ["forged", "moved", "sound"].map(read),
        [Err(Error::Damaged(_)), Err(Error::Damaged(_)), Ok(_)]
    ));
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn writes_go_on_through_rekeys_and_a_compaction_leaves_only_the_newest_key() {
    let site = Site::new();
    let [store, stale] = [(); 2].map(|()| site.open(keyed(1)));
    add(&store, &turn("packed", 1000));
    store.compact().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..100).for_each(|_| drop(store.append(say("busy", "Hi")).unwrap())));
        (2..=4).for_each(|byte| store.rekey(&[byte; 32].into()).unwrap());
    });
    let keys = || site.sql().run("select length(keys) from store").concat().parse::<usize>().unwrap();
    let before = keys();
    store.compact().unwrap();

    assert_eq!(site.sql().run(&format!("select distinct get_byte(body, 0) from {ROWS}")), ["4"]);
    assert_eq!(before - keys(), 3 * 33);
    let read = stale.conversation("packed").unwrap().transcript().all();
    assert!(matches!((read, stale.compact()), (Err(Error::WrongKey(_)), Err(Error::WrongKey(_)))));
    let reopened = site.open(keyed(4));
    assert_eq!(lines(&reopened, "busy").len(), 100);
    assert_verifies(&reopened);
}

/// A `list` that brings the listings up to date locks the tables in this order.
#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn a_rekey_does_not_deadlock_with_one_who_writes_listings_and_then_reads_blocks() {
    let site = Site::new();
    let (store, other) = (site.open(keyed(1)), site.sql());
    other.run("begin; lock listings in row exclusive mode");
    thread::scope(|scope| {
        scope.spawn(|| store.rekey(&[2; 32].into()).unwrap());
        let waiting = "select count(*) from pg_locks where relation = 'listings'::regclass and not granted";
        while other.run(waiting).concat() == "0" {
            thread::sleep(Duration::from_millis(5));
        }
        other.run("select from loose_blocks; commit");
    });
    assert_verifies(&site.open(keyed(2)));
}
