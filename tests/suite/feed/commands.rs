//! The three commands, as a user runs them and kills them.

use std::io::{BufRead, BufReader};
use std::thread;
use std::time::Duration;

use chatledger::Store;

use super::tables::{fresh_rows, rows};
use super::world::*;
use crate::binary::*;
use crate::build::*;

#[test]
fn followers_that_are_killed_again_and_again_catch_up() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let mut world = World::new(tiny().open(path("store")).unwrap(), 6);
    let start = |arguments| command(path("store"), arguments).current_dir(&dir).spawn().unwrap();
    for _ in 0..12 {
        let followers = ["tables t.db --follow", "sync copy --follow"].map(start);
        (0..3).for_each(|_| world.step());
        for mut follower in followers {
            thread::sleep(Duration::from_millis(world.rng.u64(..30)));
            assert!(follower.try_wait().unwrap().is_none(), "{:?}", follower.wait_with_output());
            follower.kill().and_then(|()| follower.wait()).unwrap();
        }
    }
    for arguments in ["tables t.db", "sync copy"] {
        assert!(start(arguments).wait().unwrap().success());
    }
    assert_eq!(rows(&path("t.db")), fresh_rows(&world.store));
    let copy = Store::open(path("copy")).unwrap();
    assert_eq!(own_lines(&copy), own_lines(&world.store));
    assert_verifies(&copy);
    world.store.compact().unwrap();
    assert_in_no_file(dir.path(), &world.removed_words());
}

#[test]
fn each_says_what_it_did_or_what_is_wrong() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let [store, other] = ["store", "other"].map(|name| Store::open(path(name)).unwrap());
    add(&store, &[say("a", "Hi"), say("b", "Hi")]);
    add(&other, &[say("b", "Another")]);
    let on = |name, arguments: &str| {
        run(path(name), &arguments.replace("@", &format!("{}/", dir.path().display())), "")
    };

    assert_eq!(on("store", "tables @t.db --json").ok(), "{\"events\":2,\"resets\":0}\n");
    on("other", "tables @t.db").fails(1, "the tables of another store");
    let synced = on("store", "sync @other --json").fails(1, "`b` has gone its own way");
    assert_eq!(synced.out, "{\"events\":1,\"diverged\":[\"b\"]}\n");

    let last = json(on("store", "changes").ok().lines().last().unwrap());
    let after = format!("changes --after {} --follow", last["cursor"].as_str().unwrap());
    on("other", &after).fails(1, "cursor_invalid");
    let mut follower = command(path("store"), &after).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(|line| json(&line.unwrap()));
    assert_eq!(lines.next().unwrap(), last);
    add(&store, &[say("a", "More")]);
    assert_eq!(lines.next().unwrap()["position"], 2);
    follower.kill().and_then(|()| follower.wait()).unwrap();
}
