//! The whole store as one log: `changes`, `tables` and `sync`.

mod changes;
mod sync;
#[cfg(feature = "tables")]
mod tables;
mod world;
