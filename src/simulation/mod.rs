//! The real store on a simulated disk, where the power can fail, calls can fail, and processes can be stopped or killed
//! between any two calls. `docs/durability.md` says what the sweeps do, and how to run long ones.
#![cfg_attr(fuzzing, allow(dead_code, reason = "the fuzzers use a part of it"))]

#[cfg(test)]
mod check;
pub(crate) mod disk;
#[cfg(fuzzing)]
pub mod fuzz;
pub(crate) mod storage;
#[cfg(test)]
mod sweeps;
mod windows;
pub(crate) mod workload;
