//! Taking things out of a store. To `delete`, `erase` or `redact` is first to commit a record of it, like any other
//! event. `finish` then takes the bytes out of the views and the log, and can be repeated after a crash.

mod blank;
mod delete;
mod erase;
mod finish;
mod janitor;
mod redact;

pub use self::delete::Expiry;
pub use self::erase::Erasure;
pub(in crate::store) use self::janitor::Janitor;
pub use self::redact::{Redact, RedactionReport};
