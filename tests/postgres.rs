//! What only a store in PostgreSQL meets. `.ci/with-postgres` starts the server that these tests need.
#![cfg(feature = "cli")]

#[path = "common/binary.rs"]
mod binary;
#[path = "common/build.rs"]
mod build;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use binary::*;
use build::*;

fn setting(suffix: &str) -> String {
    std::env::var(format!("CHATLEDGER_TEST_POSTGRES{suffix}")).expect("run it through .ci/with-postgres")
}

fn new_store() -> String {
    format!("{}?schema=test-{}", setting(""), chatledger::Uuid::generate())
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn two_servers_take_racing_appends_through_database_crashes_and_their_followers_see_all() {
    const WRITERS: usize = 8;
    const EACH: usize = 150;
    let (url, done, failures) = (new_store(), AtomicUsize::new(0), AtomicUsize::new(0));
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
    assert!(run(&url, "log c", "").ok().lines().eq(&lines));
    followers.into_iter().for_each(|follower| assert!(follower.take(lines.len()).eq(lines.iter().cloned())));
    run(&url, "verify --views", "").ok();
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn tls_checks_the_certificate_and_the_name_when_it_is_asked_to() {
    let (url, roots) = (new_store(), format!("sslmode=verify-full&sslrootcert={}", setting("_CA")));
    run(format!("{url}&sslmode=require"), "append", say("c", "Hi").as_json()).ok();
    run(format!("{url}&{roots}"), "log c", "").ok();
    run(format!("{url}&sslmode=verify-full"), "log c", "").fails(3, "UnknownIssuer");
    run(format!("{url}&{roots}").replace("127.0.0.1", "localhost"), "log c", "")
        .fails(3, "not valid for name");
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn no_error_repeats_a_password() {
    let (url, sayings) = (new_store(), ["authentication failed", "percent-encoded"]);
    let host = url.split_once('@').unwrap().1;
    for (password, saying) in [("hunter2", 0), ("x%40hunter2", 0), ("x@hunter2", 1), ("x?hunter2", 1)] {
        for command in ["list", "append", "verify", "serve --listen 127.0.0.1:0"] {
            let ran = run(format!("postgres://postgres:{password}@{host}"), command, "");
            assert!(!ran.fails(3, sayings[saying]).err.contains("hunter2"));
        }
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn the_jobs_of_the_database_say_what_to_use() {
    let url = new_store();
    run(&url, "list", "").fails(1, "there is no store");
    run(&url, "append", say("c", "Hi").as_json()).ok();
    for (command, advice) in [("compact", "VACUUM"), ("backup none", "pg_dump"), ("salvage none", "restore")]
    {
        run(&url, command, "").fails(1, advice);
    }
}
