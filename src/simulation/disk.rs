//! One process's way to a simulated disk: its calls are counted, and can fail or be interrupted.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::storage::{PowerLoss, Storage, System};
use super::windows::{Look, WindowsRules};
use crate::fs::windows::{Adapter, LOCKED_BYTE};
use crate::fs::{Access, File, FileId, Fs, LockFile, Open, Revision};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The process dies, and what it wrote stays in the page cache.
    Kill,
    /// So many calls in a row fail, those on locks too. A write is cut short, and a sync loses writes for good.
    Errors(usize),
    /// From this call on no file is created and none grows.
    Full,
}

/// Runs before each call of a process, which is stopped meanwhile.
pub type Interruption = Box<dyn FnMut() + Send>;

#[derive(Clone)]
pub struct SimulatedDisk {
    machine: Arc<Mutex<Machine>>,
    process: Arc<Mutex<Process>>,
}

/// What the processes share.
struct Machine {
    storage: Storage,
    /// `None` under Unix's rules.
    windows: Option<WindowsRules>,
    locks: Vec<HeldLock>,
    /// How often a lock was taken or released.
    lock_changes: u64,
    next_handle: u64,
    rng: Rng,
}

impl Machine {
    fn release(&mut self, handle: u64) {
        self.lock_changes += 1;
        self.locks.retain(|lock| lock.handle != handle);
    }

    fn holds_lock(&self, handle: u64) -> bool {
        self.locks.iter().any(|lock| lock.handle == handle)
    }

    /// On Windows a lock keeps all other handles from the byte that it covers.
    fn allow_access(&self, inode: usize, offset: u64, len: usize) -> io::Result<()> {
        let covers_locked_byte = (offset..offset + len as u64).contains(&LOCKED_BYTE);
        if self.windows.is_some() && covers_locked_byte && self.locks.iter().any(|lock| lock.inode == inode) {
            return Err(io::Error::other("another handle has locked a part of the file"));
        }
        Ok(())
    }
}

struct HeldLock {
    handle: u64,
    inode: usize,
    access: Access,
}

#[derive(Default)]
pub struct Process {
    pub calls: usize,
    /// What is to happen, and after how many calls in all.
    pub fault: Option<(Fault, usize)>,
    pub interruption: Option<Interruption>,
    /// Syncs of paths that end so do nothing, as if the code had left them out.
    pub skips_sync_of: Option<&'static str>,
    /// It then may not write the watermark file, which so falls behind.
    pub is_denied_watermark: bool,
}

/// A call that a fault has struck.
struct Failure {
    error: io::Error,
    /// Whether it got far enough to do a part of its work.
    was_begun: bool,
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// With `/` between its parts, whichever system runs the test.
fn text(path: &Path) -> Cow<'_, str> {
    let text = path.to_str().expect("simulated paths are UTF-8");
    if cfg!(windows) { text.replace('\\', "/").into() } else { text.into() }
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self::holding(Storage::new(System::Unix), seed)
    }

    pub fn holding(storage: Storage, seed: u64) -> Self {
        let machine = Machine {
            windows: (storage.system == System::Windows).then(WindowsRules::default),
            storage,
            locks: Vec::new(),
            lock_changes: 0,
            next_handle: 0,
            rng: Rng::with_seed(seed),
        };
        Self { machine: Arc::new(Mutex::new(machine)), process: Arc::default() }
    }

    /// The disk as the store gets it: under Windows' rules, through the adapter that the real one has too.
    pub fn fs(&self) -> Arc<dyn Fs> {
        match self.machine.lock().storage.system {
            System::Unix => Arc::new(self.clone()),
            System::Windows => Arc::new(Adapter { system: self.clone(), sleep: |_| () }),
        }
    }

    fn process_number(&self) -> usize {
        Arc::as_ptr(&self.process).addr()
    }

    pub fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock()
    }

    /// The same disk, for another process.
    pub fn other_process(&self) -> Self {
        Self { machine: self.machine.clone(), process: Arc::default() }
    }

    /// Another disk in the same state, on which no process runs yet.
    pub fn fork(&self) -> Self {
        let mut machine = self.machine.lock();
        Self::holding(machine.storage.clone(), machine.rng.u64(..))
    }

    /// Rises with all that could change what a power loss leaves.
    pub fn clock(&self) -> u64 {
        self.machine.lock().storage.clock()
    }

    pub fn is_encrypted(&self) -> bool {
        self.machine.lock().storage.is_encrypted
    }

    pub fn lock_changes(&self) -> u64 {
        self.machine.lock().lock_changes
    }

    pub fn after(&self, loss: PowerLoss) -> Storage {
        self.machine.lock().storage.after(loss)
    }

    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.machine.lock().storage.files().map(|(path, bytes)| (path.into(), bytes.to_vec())).collect()
    }

    /// Counts a call, and lets it be interrupted or fail if that is due.
    fn call(&self, needs_room: impl FnOnce(&Storage) -> bool) -> Result<MutexGuard<'_, Machine>, Failure> {
        let interruption = self.process().interruption.take();
        if let Some(mut interruption) = interruption {
            interruption();
            self.process().interruption = Some(interruption);
        }
        let mut process = self.process();
        let number = process.calls;
        process.calls += 1;
        let machine = self.machine.lock();
        let Some((fault, first)) = process.fault.filter(|(_, first)| number >= *first) else {
            return Ok(machine);
        };
        let error = match fault {
            Fault::Kill => io::Error::other("killed"),
            Fault::Errors(count) if number < first + count => io::Error::other("simulated I/O error"),
            Fault::Full if needs_room(&machine.storage) => ErrorKind::StorageFull.into(),
            _ => return Ok(machine),
        };
        Err(Failure { error, was_begun: number == first || matches!(fault, Fault::Errors(_)) })
    }

    fn skips_sync_of(&self, path: &Path) -> bool {
        self.process().skips_sync_of.is_some_and(|end| text(path).ends_with(end))
    }

    fn refuse_if_denied(&self, path: &Path, access: Access) -> io::Result<()> {
        let is_denied = access == Access::Exclusive && self.process().is_denied_watermark;
        if is_denied && text(path).ends_with("/watermark") {
            Err(ErrorKind::PermissionDenied.into())
        } else {
            Ok(())
        }
    }
}

impl Fs for SimulatedDisk {
    fn open(&self, path: &Path, mode: Open) -> io::Result<Box<dyn File>> {
        let skips_sync = self.skips_sync_of(path);
        let Machine { storage, windows, .. } = &mut *self.call(|_| mode == Open::Create)?;
        if mode == Open::Create {
            if storage.find(&text(path)).is_ok() {
                storage.remove(&text(path))?;
            }
            storage.create(&text(path), false)?;
        }
        let inode = storage.find(&text(path))?;
        if storage.is_dir(inode) {
            return Err(ErrorKind::IsADirectory.into());
        }
        if let Some(windows) = windows {
            windows.allow_look(self.process_number(), inode, Look::Open)?;
            windows.opened(inode);
        }
        let may_write = matches!(mode, Open::Write | Open::Create);
        Ok(Box::new(SimulatedFile { disk: self.clone(), inode, may_write, skips_sync }))
    }

    fn open_lock(&self, path: &Path, access: Access) -> io::Result<Box<dyn LockFile>> {
        self.refuse_if_denied(path, access)?;
        let creates = |storage: &Storage| access == Access::Exclusive && storage.find(&text(path)).is_err();
        let mut machine = self.call(creates)?;
        if creates(&machine.storage) {
            machine.storage.create(&text(path), false)?;
        }
        let inode = machine.storage.find(&text(path))?;
        machine.next_handle += 1;
        Ok(Box::new(SimulatedLock {
            disk: self.clone(),
            inode,
            handle: machine.next_handle,
            opened_for: access,
        }))
    }

    fn create_dir_like(&self, path: &Path, _: Option<&Path>) -> io::Result<()> {
        let is_new = |storage: &Storage| storage.find(&text(path)).is_err();
        let storage = &mut self.call(is_new)?.storage;
        if !is_new(storage) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        storage.create(&text(path), true).map(drop)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let storage = &self.call(|_| false)?.storage;
        if !storage.is_dir(storage.find(&text(dir))?) {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(storage.list(&text(dir)))
    }

    fn revision(&self, path: &Path) -> io::Result<Revision> {
        let Machine { storage, windows, .. } = &mut *self.call(|_| false)?;
        let inode = storage.find(&text(path))?;
        if let Some(windows) = windows {
            windows.allow_look(self.process_number(), inode, Look::Revision)?;
        }
        Ok(storage.revision(inode))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let Machine { storage, windows, .. } = &mut *self.call(|_| false)?;
        if let Some(windows) = windows {
            windows.allow_rename(
                self.process_number(),
                storage.find(&text(from))?,
                storage.find(&text(to)).ok(),
            )?;
        }
        storage.rename(&text(from), &text(to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Machine { storage, windows, .. } = &mut *self.call(|_| false)?;
        if let Some(windows) = windows {
            windows.allow_removal(storage.find(&text(path))?)?;
        }
        storage.remove(&text(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let skips_sync = self.skips_sync_of(dir);
        let storage = &mut self.call(|_| false)?.storage;
        let dir = storage.find(&text(dir))?;
        if !skips_sync {
            storage.sync_dir(dir);
        }
        Ok(())
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    inode: usize,
    may_write: bool,
    skips_sync: bool,
}

impl Drop for SimulatedFile {
    fn drop(&mut self) {
        if let Some(windows) = &mut self.disk.machine.lock().windows {
            windows.closed(self.inode);
        }
    }
}

impl File for SimulatedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let machine = self.disk.call(|_| false)?;
        machine.allow_access(self.inode, offset, buffer.len())?;
        let bytes = machine.storage.bytes(self.inode);
        io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert!(self.may_write);
        let offset = offset as usize;
        match self.disk.call(|storage| offset + bytes.len() > storage.bytes(self.inode).len()) {
            Ok(mut machine) => {
                machine.allow_access(self.inode, offset as u64, bytes.len())?;
                machine.storage.write(self.inode, bytes, offset);
                Ok(())
            }
            Err(failure) => {
                if failure.was_begun {
                    let mut machine = self.disk.machine.lock();
                    let len = machine.rng.usize(..=bytes.len());
                    machine.storage.write(self.inode, &bytes[..len], offset);
                }
                Err(failure.error)
            }
        }
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.disk.call(|_| false)?.storage.bytes(self.inode).len() as u64)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        assert!(self.may_write);
        self.disk.call(|_| false)?.storage.set_len(self.inode, len as usize);
        Ok(())
    }

    fn revision(&self) -> io::Result<Revision> {
        Ok(self.disk.call(|_| false)?.storage.revision(self.inode))
    }

    fn sync(&self) -> io::Result<()> {
        match self.disk.call(|_| false) {
            Ok(machine) if machine.windows.is_some() && !self.may_write => {
                Err(ErrorKind::PermissionDenied.into())
            }
            Ok(_) if self.skips_sync => Ok(()),
            Ok(mut machine) => {
                machine.storage.sync(self.inode);
                Ok(())
            }
            Err(failure) => {
                if matches!(self.disk.process().fault, Some((Fault::Errors(_), _))) {
                    let Machine { storage, rng, .. } = &mut *self.disk.machine.lock();
                    storage.fail_sync(self.inode, rng);
                }
                Err(failure.error)
            }
        }
    }
}

struct SimulatedLock {
    opened_for: Access,
    disk: SimulatedDisk,
    inode: usize,
    handle: u64,
}

impl LockFile for SimulatedLock {
    fn try_lock(&self, access: Access) -> io::Result<bool> {
        let mut machine = self.disk.call(|_| false)?;
        let is_read_only = self.opened_for == Access::Shared;
        assert!(
            !(is_read_only && access == Access::Exclusive),
            "NFS refuses to lock a read-only file exclusively"
        );
        assert!(!machine.holds_lock(self.handle), "on Windows a handle's own lock stands in its way");
        machine.lock_changes += 1;
        let locks = &mut machine.locks;
        let mut others = locks.iter().filter(|lock| lock.inode == self.inode);
        if others.any(|other| access == Access::Exclusive || other.access == Access::Exclusive) {
            return Ok(false);
        }
        locks.push(HeldLock { handle: self.handle, inode: self.inode, access });
        Ok(true)
    }

    fn unlock(&self) -> io::Result<()> {
        let mut machine = self.disk.call(|_| false)?;
        if machine.windows.is_some() && !machine.holds_lock(self.handle) {
            return Err(io::Error::other("it is not locked"));
        }
        machine.release(self.handle);
        Ok(())
    }

    fn id(&self) -> io::Result<FileId> {
        Ok(self.disk.call(|_| false)?.storage.revision(self.inode).id)
    }
}

impl Drop for SimulatedLock {
    fn drop(&mut self) {
        self.disk.machine.lock().release(self.handle);
    }
}
