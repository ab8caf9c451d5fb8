//! Encryption at rest. `docs/format.md` gives the bytes.
//!
//! ```text
//! the user's key ──wraps──▶ store keys 1, 2, … ──derive──▶ a key for each seed ──AES-256-GCM──▶ units
//! ```
//!
//! A *unit* is whatever is stored and read as one, such as a block. The newest store key encrypts. A rekey adds a store
//! key and wraps them all anew, and a compaction moves all units to that key and drops the others.
//!
//! Text reaches storage at these seams and no others, each through a [`Cipher`]:
//!
//! | Seam | Covers |
//! |---|---|
//! | The disk log's manifest, frames and blocks | The log, its backups and its salvaged copies |
//! | [`EncryptedFs`] | Every file of every view, and bytes that were set aside |
//! | The blocks and the listings in PostgreSQL | All that lies in the database |

mod cipher;
mod files;
mod key;
#[cfg_attr(not(feature = "encryption"), path = "no_secret.rs")]
mod secret;

pub(crate) use self::cipher::{Cipher, Purpose};
pub(crate) use self::files::{EncryptedFs, open_encrypted};
pub use self::key::EncryptionKey;
pub(crate) use self::key::UserKeys;
