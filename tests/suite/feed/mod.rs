//! The whole store as one log: `changes`, `tables` and `sync`.

mod at_hand;
mod changes;
#[cfg(feature = "cli")]
mod commands;
mod sync;
#[cfg(feature = "tables")]
mod tables;
mod world;
