//! All features against each other, in three processes that are killed at random, and against a plain model.
//!
//! Each round gives every worker a few [steps](step), which they take at the same time. The store is right if some
//! order of those steps gives the [model] the same answers and the same content. A step that a kill or a rekey cut short
//! may be in that order or not. Every few rounds the copy, the tables and each scope are held against the model too.
//!
//! `CHATLEDGER_SEEDS=0..100` makes a longer run. A seed fixes the random choices, but not who wins each race, so a
//! failure prints the steps of its last rounds.
#![cfg(feature = "cli")]

#[path = "../common/build.rs"]
mod build;

mod model;
mod places;
mod process;
mod script;
mod step;
mod trial;
mod worker;

use std::env;

fn run(server: Option<&str>) {
    let seeds = env::var("CHATLEDGER_SEEDS").unwrap_or("0..2".into());
    let (start, end) = seeds.split_once("..").expect("CHATLEDGER_SEEDS is like 0..100");
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}: {:?}", trial::run(seed, server));
    }
}

#[test]
fn on_disk() {
    match env::var(process::WORKER) {
        Ok(places) => worker::serve(serde_json::from_str(&places).unwrap()),
        Err(_) => run(None),
    }
}

#[test]
#[ignore = "it needs a server: see docs/postgres.md"]
fn in_postgres() {
    run(Some(&env::var("CHATLEDGER_TEST_POSTGRES").expect("CHATLEDGER_TEST_POSTGRES is a URL")));
}
