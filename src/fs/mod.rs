//! Files and locks, and all that differs between operating systems.
//!
//! The log and the checkpoints reach files only through the narrow trait [`Fs`], so that tests can run the real store
//! on a simulated disk. [`os`] gives the real one. `docs/platforms.md` says what users notice of the differences.

mod interface;
pub(crate) mod lock;
#[cfg(unix)]
mod unix;
#[cfg(any(windows, test, fuzzing))]
pub(crate) mod windows;

pub(crate) use interface::{Access, File, FileId, Fs, LockFile, Open, Revision, unless};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

#[cfg(feature = "postgres")]
pub(crate) use self::system::{create_private_dirs, is_open_to_others, user_cache_dir};
pub(crate) use self::system::{make_private, os, stamp};
