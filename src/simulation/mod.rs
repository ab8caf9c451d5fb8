//! The real store on a simulated disk: power loss, failed calls, a full disk, and the fuzzers' way in.
#![cfg_attr(fuzzing, allow(dead_code, reason = "the fuzzers use a part of it"))]

mod disk;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(test)]
mod sweeps;
mod workload;
