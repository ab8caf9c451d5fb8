//! The one switch between measuring, and only showing that every path works.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_TINY: AtomicBool = AtomicBool::new(false);

pub fn make_tiny() {
    IS_TINY.store(true, Ordering::Relaxed);
}

pub fn is_tiny() -> bool {
    IS_TINY.load(Ordering::Relaxed)
}

/// A number of things to store or to do. A tiny run has a thousandth of them, and at least two.
pub fn sized(count: usize) -> usize {
    sized_at_least(count, 2)
}

/// The same for a path that needs more than two.
pub fn sized_at_least(count: usize, least: usize) -> usize {
    if is_tiny() { (count / 1000).max(least) } else { count }
}

/// A number of times to take the same measurement.
pub fn rounds(count: usize) -> usize {
    if is_tiny() { 1 } else { count }
}
