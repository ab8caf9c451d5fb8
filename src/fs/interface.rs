//! What the store asks of a file system.

use std::io::{self, ErrorKind};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Open {
    Read,
    /// Read a small file that ought to exist, and that is only ever changed by a rename over it. Keeping it open
    /// holds up no such rename, and no later file gets its ID meanwhile.
    Snapshot,
    /// Read and write a file that exists.
    Write,
    /// Read and write a new, empty file. Whatever had its name is removed first.
    Create,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// Tells a file from every other that exists or is open, a copy of it included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// A file, and the time of its last change. For a directory, that is the last change to the names in it.
///
/// This time also shows a file that was overwritten with an old copy, and on Unix no program can set it. Its clock may
/// tick only every few milliseconds, so the log's own protocols rest on the ID alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Revision {
    pub id: FileId,
    pub changed_nanos: i64,
}

/// On Unix, whatever is created is private to one user: the owner of the directory that it is in, if this process is
/// root. On Windows it has that directory's permissions, so a store's own is [restricted](Self::restrict).
pub(crate) trait Fs: Send + Sync {
    fn open(&self, path: &Path, mode: Open) -> io::Result<Box<dyn File>>;
    /// Opens a file in order to lock it. For exclusive access it is created if it is missing.
    fn open_lock(&self, path: &Path, access: Access) -> io::Result<Box<dyn LockFile>>;
    /// Creates one directory. If this process is root, the directory goes to the owner of `model`, if any.
    fn create_dir_like(&self, path: &Path, model: Option<&Path>) -> io::Result<()>;
    /// Keeps other users out of a directory and all that will be created in it, where that is not so by itself.
    fn restrict(&self, _dir: &Path) -> io::Result<()> {
        Ok(())
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn revision(&self, path: &Path) -> io::Result<Revision>;
    /// On Windows it may have to wait until nobody has the file `to` open, so the caller must not.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a directory with all that it holds. A file that is open stays readable.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
}

pub(crate) trait File: Send + Sync {
    /// Fills the buffer, or as much of it as the file has.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of the bytes, or fails after writing any prefix.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn revision(&self) -> io::Result<Revision>;
    /// Makes the content and the length durable.
    fn sync(&self) -> io::Result<()>;
}

/// A handle for the kernel's lock on a file. The lock goes when the handle is dropped or its process dies, and no
/// child process inherits it.
pub(crate) trait LockFile: Send + Sync {
    /// Takes the lock, unless another handle stands in the way. This handle must not hold it already.
    fn try_lock(&self, access: Access) -> io::Result<bool>;
    fn unlock(&self) -> io::Result<()>;
    fn id(&self) -> io::Result<FileId>;
}

impl dyn Fs + '_ {
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.open(path, Open::Read)?.read_all()
    }

    /// Writes a whole file and makes its content, but not its name, durable.
    pub fn write_synced(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let file = self.open(path, Open::Create)?;
        file.write_at(bytes, 0)?;
        file.sync()
    }

    /// Creates one directory inside a store.
    pub fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.create_dir_like(path, Some(parent(path)))
    }

    /// Makes sure that a directory exists, with its ancestors, and that its name is durable, whoever created it.
    ///
    /// It is for the top of a store, so what it creates stays this user's own: a backup that root puts into
    /// somebody's directory is not thereby theirs to read.
    pub fn ensure_dir(&self, path: &Path) -> io::Result<()> {
        let parent = parent(path);
        let mut created = self.create_dir_like(path, None);
        if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) && parent != path {
            self.ensure_dir(parent)?;
            created = self.create_dir_like(path, None);
        }
        unless(ErrorKind::AlreadyExists, created)?;
        // A parent that the user may enter but not read was not made here.
        unless(ErrorKind::PermissionDenied, self.sync_dir(parent))?;
        Ok(())
    }

    /// Whether a path still leads to a certain file.
    pub fn leads_to(&self, path: &Path, id: FileId) -> io::Result<bool> {
        Ok(unless(ErrorKind::NotFound, self.revision(path))?.is_some_and(|revision| revision.id == id))
    }

    /// The size of a file, or of all files under a directory. What has vanished counts as nothing.
    pub fn size(&self, path: &Path) -> io::Result<u64> {
        let size = match self.list(path) {
            Ok(names) => names.iter().map(|name| self.size(&path.join(name))).sum(),
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                self.open(path, Open::Read).and_then(|file| file.len())
            }
            Err(error) => Err(error),
        };
        Ok(unless(ErrorKind::NotFound, size)?.unwrap_or(0))
    }
}

impl dyn File + '_ {
    /// The caller vouches for `len`: it is small, or was checked against the file's length.
    pub fn read_up_to(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(len).map_err(io::Error::other)?];
        let read = self.read_at(&mut bytes, offset)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn read_all(&self) -> io::Result<Vec<u8>> {
        self.read_up_to(0, self.len()?)
    }
}

/// Turns one expected kind of error into `None`.
pub(crate) fn unless<T>(kind: ErrorKind, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == kind => Ok(None),
        result => result.map(Some),
    }
}

/// The directory that holds a path.
pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
