//! An embedded, event-sourced store for AI conversations.

#![cfg_attr(
    not(test),
    warn(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::print_stdout,
        clippy::print_stderr
    )
)]

mod context;
mod error;
mod event;
mod import;
mod lifecycle;
mod log;
mod projection;
#[cfg(any(test, fuzzing))]
mod simulation;
mod store;
mod views;

pub use context::*;
pub use error::{Damage, Error, Result};
pub use event::*;
pub use import::*;
pub use lifecycle::*;
pub use projection::*;
#[cfg(fuzzing)]
pub use simulation::fuzz;
pub use store::*;
pub use views::{Listing, Query};
