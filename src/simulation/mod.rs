//! The real store on a simulated disk: power loss, failed calls, a full disk, and the fuzzers' way in.

mod disk;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(test)]
mod sweeps;
mod workload;
