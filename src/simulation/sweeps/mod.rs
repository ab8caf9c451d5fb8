//! Sweeps: each puts one kind of trouble at every call that the workload makes to the disk.
//!
//! `CHATLEDGER_SEEDS=7..8` replays one seed, and a wider range makes a longer sweep.

mod copies;
#[cfg(feature = "encryption")]
mod encrypted;
mod faults;
mod migration;
mod power_loss;
mod processes;
mod races;
mod restores;
mod runner;
mod windows;
