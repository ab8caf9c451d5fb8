//! [`Fs`] over the system's calls, with Windows' rules.
//!
//! The standard library opens each file so that others may read, write, rename and remove it meanwhile.

use std::fs::{self, Metadata};
use std::hash::Hash;
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES,
};

use super::adapter::Adapter;
use super::handle::{self, has_code};
use crate::fs::interface::{Access, File, FileId, Fs, LockFile, Open, Revision, unless};

/// The operating system's files.
pub(crate) fn os() -> Arc<dyn Fs> {
    Arc::new(Adapter { system: System, sleep: std::thread::sleep })
}

/// Differs once a file has changed. A copy that keeps the modification time is still created anew.
pub(crate) fn stamp(metadata: &Metadata) -> impl Hash + use<> {
    (metadata.len(), metadata.last_write_time(), metadata.creation_time())
}

#[derive(Clone)]
struct System;

impl Fs for System {
    fn open(&self, path: &Path, mode: Open) -> io::Result<Box<dyn File>> {
        let file = match mode {
            Open::Read | Open::Snapshot => open(path, &options())?,
            Open::Write => open(path, options().write(true))?,
            Open::Create => {
                unless(ErrorKind::NotFound, remove_file(path))?;
                open(path, options().write(true).create_new(true))?
            }
        };
        Ok(Box::new(OsFile(file)))
    }

    fn open_lock(&self, path: &Path, access: Access) -> io::Result<Box<dyn LockFile>> {
        let creates = access == Access::Exclusive;
        Ok(Box::new(OsLock(open(path, options().write(creates).create(creates))?)))
    }

    fn create_dir_like(&self, path: &Path, _: Option<&Path>) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn restrict(&self, dir: &Path) -> io::Result<()> {
        super::owner::restrict(dir)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(dir) {
            // Windows may answer as for a path that leads nowhere.
            Err(_) if dir.is_file() => return Err(ErrorKind::NotADirectory.into()),
            entries => entries?,
        };
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn revision(&self, path: &Path) -> io::Result<Revision> {
        handle::revision(&open(path, options_for_dirs_too().access_mode(FILE_READ_ATTRIBUTES))?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Access is what is denied if the file to be replaced is open.
        busy_if(&[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED], fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() {
            busy_if(&[ERROR_SHARING_VIOLATION, ERROR_DIR_NOT_EMPTY], fs::remove_dir_all(path))
        } else {
            remove_file(path)
        }
    }

    /// That NTFS then stores the directory's names is in \[MS-FSA\], "Server Requests Flushing Cached Data".
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        open(dir, options_for_dirs_too().write(true))?.sync_all()
    }
}

fn options() -> fs::OpenOptions {
    fs::File::options().read(true).clone()
}

fn options_for_dirs_too() -> fs::OpenOptions {
    options().custom_flags(FILE_FLAG_BACKUP_SEMANTICS).clone()
}

fn open(path: &Path, options: &fs::OpenOptions) -> io::Result<fs::File> {
    busy_if(&[ERROR_SHARING_VIOLATION], options.open(path))
}

/// A link is removed, and not what it leads to.
fn remove_file(path: &Path) -> io::Result<()> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    handle::unlink(open(path, options().access_mode(DELETE).custom_flags(flags))?)
}

/// Gives these errors the kind by which the adapter knows that another handle is in the way.
fn busy_if<T>(codes: &[u32], result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| {
        if has_code(&error, codes) { io::Error::new(ErrorKind::ResourceBusy, error) } else { error }
    })
}

/// Reads and writes move the handle's cursor, which nothing relies on.
struct OsFile(fs::File);

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.seek_read(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.0.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => done += written,
            }
        }
        Ok(())
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    fn revision(&self) -> io::Result<Revision> {
        handle::revision(&self.0)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

struct OsLock(fs::File);

impl LockFile for OsLock {
    fn try_lock(&self, access: Access) -> io::Result<bool> {
        handle::try_lock(&self.0, access)
    }

    fn unlock(&self) -> io::Result<()> {
        handle::unlock(&self.0)
    }

    fn id(&self) -> io::Result<FileId> {
        handle::id(&self.0)
    }
}

impl Drop for OsLock {
    fn drop(&mut self) {
        // Closing frees the lock too, but Windows does not promise how soon. It fails if no lock is held.
        let _ = self.unlock();
    }
}
