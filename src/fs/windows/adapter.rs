//! What the store expects of files, under Windows' rules.
//!
//! - Only a handle that may write can sync. So a reader opens the file again.
//! - A virus scanner or an indexer opens each new file for a moment, and meanwhile it may not be possible to open,
//!   rename or remove it. So a call that is refused is tried again.
//! - While a file is being removed or replaced, opening it is denied, or finds no such name. That is tried again too.
//! - A rename over an open file may be refused. So a file that gets replaced is read at once, and closed.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::fs::interface::{Access, File, Fs, LockFile, Open, Revision, unless};

/// How long to wait for another program to close a file.
const PATIENCE_IF_IN_USE: Duration = Duration::from_secs(5);
/// How long to wait for a removal or a rename to end. It is short, since an error that is real must wait for it too.
const PATIENCE_IF_IN_PASSING: Duration = Duration::from_millis(100);

/// `S` has Windows' rules, and says [`ErrorKind::ResourceBusy`] if another handle is in the way.
#[derive(Clone)]
pub(crate) struct Adapter<S> {
    pub system: S,
    pub sleep: fn(Duration),
}

/// Whether it is usual for a file to be missing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    Usual,
    Rare,
}

impl<S> Adapter<S> {
    fn persist<T>(&self, missing: Missing, call: impl Fn(&S) -> io::Result<T>) -> io::Result<T> {
        let mut waited = Duration::ZERO;
        loop {
            let error = match call(&self.system) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let patience = match error.kind() {
                ErrorKind::ResourceBusy => PATIENCE_IF_IN_USE,
                ErrorKind::PermissionDenied => PATIENCE_IF_IN_PASSING,
                ErrorKind::NotFound if missing == Missing::Rare => PATIENCE_IF_IN_PASSING,
                _ => Duration::ZERO,
            };
            if waited >= patience {
                return Err(error);
            }
            let pause = (waited / 4).max(Duration::from_millis(1));
            (self.sleep)(pause);
            waited += pause;
        }
    }
}

impl<S: Fs + Clone + 'static> Fs for Adapter<S> {
    fn open(&self, path: &Path, mode: Open) -> io::Result<Box<dyn File>> {
        let open = |missing| self.persist(missing, |system| system.open(path, mode));
        Ok(match mode {
            Open::Read => {
                Box::new(ReadOnlyFile { file: open(Missing::Usual)?, path: path.into(), fs: self.clone() })
            }
            Open::Snapshot => {
                let file = open(Missing::Rare)?;
                // NTFS counts in a file's ID how often its slot was used, so the ID needs no open handle to keep it.
                Box::new(Snapshot { revision: file.revision()?, bytes: file.read_all()? })
            }
            Open::Write | Open::Create => open(Missing::Usual)?,
        })
    }

    fn open_lock(&self, path: &Path, access: Access) -> io::Result<Box<dyn LockFile>> {
        self.persist(Missing::Usual, |system| system.open_lock(path, access))
    }

    fn create_dir_like(&self, path: &Path, model: Option<&Path>) -> io::Result<()> {
        self.persist(Missing::Usual, |system| system.create_dir_like(path, model))
    }

    fn restrict(&self, dir: &Path) -> io::Result<()> {
        self.system.restrict(dir)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.persist(Missing::Usual, |system| system.list(dir))
    }

    fn revision(&self, path: &Path) -> io::Result<Revision> {
        self.persist(Missing::Rare, |system| system.revision(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.persist(Missing::Usual, |system| system.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.persist(Missing::Usual, |system| system.remove(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.persist(Missing::Usual, |system| system.sync_dir(dir))
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::Error::new(ErrorKind::PermissionDenied, "the file is open only for reading"))
}

/// A file that is open for reading, and can be synced all the same.
struct ReadOnlyFile<S> {
    file: Box<dyn File>,
    path: PathBuf,
    fs: Adapter<S>,
}

impl<S: Fs + Clone + 'static> File for ReadOnlyFile<S> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        read_only()
    }

    fn len(&self) -> io::Result<u64> {
        self.file.len()
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        read_only()
    }

    fn revision(&self) -> io::Result<Revision> {
        self.file.revision()
    }

    fn sync(&self) -> io::Result<()> {
        match unless(ErrorKind::NotFound, self.fs.open(&self.path, Open::Write)) {
            Ok(Some(writable)) if writable.revision()?.id == self.file.revision()?.id => writable.sync(),
            // It has lost its name, so nobody will look for it after a power loss.
            Ok(_) => Ok(()),
            // To a user who may only read, the disk is as good as read-only.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err(io::Error::new(ErrorKind::ReadOnlyFilesystem, error))
            }
            Err(error) => Err(error),
        }
    }
}

/// A file as it was when it was opened.
struct Snapshot {
    revision: Revision,
    bytes: Vec<u8>,
}

impl File for Snapshot {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..));
        rest.unwrap_or_default().read(buffer)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        read_only()
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.bytes.len() as u64)
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        read_only()
    }

    fn revision(&self) -> io::Result<Revision> {
        Ok(self.revision)
    }

    fn sync(&self) -> io::Result<()> {
        read_only()
    }
}
