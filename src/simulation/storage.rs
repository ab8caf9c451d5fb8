//! Files in memory that keep what was written apart from what was synced.
//!
//! A power loss keeps any subset of the unsynced sectors, changes of length and changes to directories, and room that a
//! file gained may hold garbage. It assumes what the log assumes: a rename is atomic, and a write harms no byte outside
//! its range.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use crate::fs::{FileId, Revision};

const SECTOR_BYTES: usize = 512;
const ROOT_INODE: usize = 0;

/// By their full paths.
type Names = BTreeMap<Arc<str>, usize>;
/// By their full paths and the inodes of their directories. A new directory inherits none from an old one of its name.
type Entries = BTreeMap<(Arc<str>, usize), usize>;

/// Whose rules the calls to a disk follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Unix,
    Windows,
}

/// Cloning it is cheap, since the clones share each file until one of them writes to it.
#[derive(Clone)]
pub struct Storage {
    pub system: System,
    /// Whether the store on it is opened with a key.
    pub is_encrypted: bool,
    names: Names,
    synced_names: Entries,
    unsynced_names: Vec<NameChange>,
    inodes: Vec<Arc<Inode>>,
    /// Numbers all changes and syncs.
    clock: u64,
}

/// Takes a name away, gives one, or does both at once.
#[derive(Clone)]
struct NameChange {
    time: u64,
    dir: usize,
    from: Option<Arc<str>>,
    to: Option<Arc<str>>,
    inode: usize,
}

#[derive(Clone, Default)]
struct Inode {
    is_dir: bool,
    bytes: Arc<Vec<u8>>,
    changed: u64,
    synced_bytes: Arc<Vec<u8>>,
    synced_changed: u64,
    unsynced: Vec<Change>,
    /// Of the bytes. It is asked for only after a power loss, and forgotten at each change.
    hash: OnceLock<u64>,
}

#[derive(Clone)]
struct Change {
    time: u64,
    kind: ChangeKind,
}

#[derive(Clone)]
enum ChangeKind {
    Sector { offset: usize, bytes: Arc<[u8]> },
    Length(usize),
}

/// Decides which unsynced changes survive. One and the same loss treats a change alike at any moment, so moments that
/// differ only by reads leave the same disk.
#[derive(Clone, Copy)]
pub struct PowerLoss {
    salt: u64,
    /// Chances out of 10.
    content_odds: u64,
    name_odds: u64,
    leaves_garbage: bool,
}

impl PowerLoss {
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            salt: rng.u64(..),
            content_odds: [0, 2, 5, 5, 8, 10][rng.usize(..6)],
            name_odds: [0, 5, 5, 10][rng.usize(..4)],
            leaves_garbage: rng.u8(..4) == 0,
        }
    }

    fn spares(&self, time: u64, odds: u64) -> bool {
        xxh3_64_with_seed(&time.to_le_bytes(), self.salt) % 10 < odds
    }
}

fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) | None => "/",
        Some((parent, _)) => parent,
    }
}

impl Storage {
    pub fn new(system: System) -> Self {
        Self {
            system,
            is_encrypted: false,
            names: Names::from([("/".into(), ROOT_INODE)]),
            synced_names: Entries::new(),
            unsynced_names: Vec::new(),
            inodes: vec![Arc::new(Inode { is_dir: true, ..Inode::default() })],
            clock: 0,
        }
    }

    pub fn clock(&self) -> u64 {
        self.clock
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn find(&self, path: &str) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    pub fn is_dir(&self, inode: usize) -> bool {
        self.inodes[inode].is_dir
    }

    pub fn bytes(&self, inode: usize) -> &[u8] {
        &self.inodes[inode].bytes
    }

    pub fn revision(&self, inode: usize) -> Revision {
        Revision {
            id: FileId { device: 0, inode: inode as u64 },
            changed_nanos: self.inodes[inode].changed as i64,
        }
    }

    pub fn list(&self, dir: &str) -> Vec<String> {
        let paths = self.names.keys().filter(|path| path.len() > dir.len() && parent(path) == dir);
        paths.map(|path| path[dir.len()..].trim_start_matches('/').to_owned()).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let files = self.names.iter().filter(|(_, inode)| !self.is_dir(**inode));
        files.map(|(path, inode)| (&**path, self.bytes(*inode)))
    }

    pub fn create(&mut self, path: &str, is_dir: bool) -> io::Result<usize> {
        let inode = self.inodes.len();
        self.find(parent(path))?;
        self.inodes.push(Arc::new(Inode { is_dir, ..Inode::default() }));
        self.change_name(None, Some(path), inode)?;
        Ok(inode)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let inode = self.find(from)?;
        assert!(!self.is_dir(inode) && parent(from) == parent(to), "no other rename is simulated");
        self.change_name(Some(from), Some(to), inode)
    }

    pub fn remove(&mut self, path: &str) -> io::Result<()> {
        self.change_name(Some(path), None, self.find(path)?)
    }

    fn change_name(&mut self, from: Option<&str>, to: Option<&str>, inode: usize) -> io::Result<()> {
        let dir = self.find(parent(from.or(to).expect("it changes some name")))?;
        let change =
            NameChange { time: self.tick(), dir, from: from.map(Arc::from), to: to.map(Arc::from), inode };
        for touched in [dir, inode] {
            let touched = Arc::make_mut(&mut self.inodes[touched]);
            touched.changed = change.time;
            touched.synced_changed = change.time;
        }
        if let Some(from) = from {
            let inside = format!("{from}/");
            self.names.retain(|path, _| **path != *from && !path.starts_with(&inside));
        }
        if let Some(to) = &change.to {
            self.names.insert(to.clone(), inode);
        }
        self.unsynced_names.push(change);
        Ok(())
    }

    pub fn sync_dir(&mut self, dir: usize) {
        self.tick();
        for change in self.unsynced_names.extract_if(.., |change| change.dir == dir) {
            change.apply(&mut self.synced_names);
        }
    }

    pub fn write(&mut self, inode: usize, mut bytes: &[u8], mut offset: usize) {
        if offset + bytes.len() > self.bytes(inode).len() {
            self.set_len(inode, offset + bytes.len());
        }
        while !bytes.is_empty() {
            let (sector, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            self.change(inode, ChangeKind::Sector { offset, bytes: sector.into() });
            offset += sector.len();
            bytes = rest;
        }
    }

    pub fn set_len(&mut self, inode: usize, len: usize) {
        self.change(inode, ChangeKind::Length(len));
    }

    fn change(&mut self, inode: usize, kind: ChangeKind) {
        let time = self.tick();
        let inode = Arc::make_mut(&mut self.inodes[inode]);
        kind.apply(Arc::make_mut(&mut inode.bytes));
        inode.changed = time;
        inode.hash = OnceLock::new();
        inode.unsynced.push(Change { time, kind });
    }

    pub fn sync(&mut self, inode: usize) {
        self.tick();
        let inode = Arc::make_mut(&mut self.inodes[inode]);
        for change in inode.unsynced.drain(..) {
            change.kind.apply(Arc::make_mut(&mut inode.synced_bytes));
        }
        inode.synced_changed = inode.changed;
    }

    /// As on Linux, some unsynced sectors stay readable and will never be written, whatever syncs follow.
    pub fn fail_sync(&mut self, inode: usize, rng: &mut Rng) {
        self.tick();
        let unsynced = &mut Arc::make_mut(&mut self.inodes[inode]).unsynced;
        unsynced.retain(|change| matches!(change.kind, ChangeKind::Length(_)) || rng.bool());
    }

    /// What this power loss would leave now.
    pub fn after(&self, loss: PowerLoss) -> Self {
        let mut survivors = self.synced_names.clone();
        for change in self.unsynced_names.iter().filter(|change| loss.spares(change.time, loss.name_odds)) {
            change.apply(&mut survivors);
        }
        let mut names = Names::from([("/".into(), ROOT_INODE)]);
        let mut synced_names = Entries::new();
        let mut inodes = self.inodes.clone();
        // A directory sorts before all that it holds.
        for ((path, dir), inode) in survivors {
            if names.get(parent(&path)) != Some(&dir) {
                continue;
            }
            if let Some(after) = self.inodes[inode].after(loss) {
                inodes[inode] = Arc::new(after);
            }
            synced_names.insert((path.clone(), dir), inode);
            names.insert(path, inode);
        }
        Self { names, synced_names, unsynced_names: Vec::new(), inodes, ..*self }
    }

    /// Is the same for two disks after a power loss that hold the same bytes under the same names.
    pub fn fingerprint(&self) -> u128 {
        let mut hash = Xxh3::new();
        for (path, inode) in &self.names {
            let inode = &self.inodes[*inode];
            hash.update(path.as_bytes());
            hash.update(&inode.hash.get_or_init(|| xxh3_64(&inode.bytes)).to_le_bytes());
        }
        hash.digest128()
    }
}

impl Inode {
    /// `None` if it stays as it is.
    fn after(&self, loss: PowerLoss) -> Option<Self> {
        if self.unsynced.is_empty() && self.bytes == self.synced_bytes {
            return None;
        }
        let mut bytes = self.synced_bytes.to_vec();
        for change in self.unsynced.iter().filter(|change| loss.spares(change.time, loss.content_odds)) {
            let old_len = bytes.len();
            change.kind.apply(&mut bytes);
            if loss.leaves_garbage && matches!(change.kind, ChangeKind::Length(len) if len > old_len) {
                Rng::with_seed(old_len as u64).fill(&mut bytes[old_len..]);
            }
        }
        let bytes = Arc::new(bytes);
        let changed = self.synced_changed;
        Some(Self { synced_bytes: bytes.clone(), bytes, changed, synced_changed: changed, ..Self::default() })
    }
}

impl NameChange {
    fn apply(&self, entries: &mut Entries) {
        if let Some(from) = &self.from {
            entries.remove(&(from.clone(), self.dir));
        }
        if let Some(to) = &self.to {
            entries.insert((to.clone(), self.dir), self.inode);
        }
    }
}

impl ChangeKind {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Length(len) if *len <= file.len() => file.truncate(*len),
            // Unless it is optimized, `resize` writes one byte at a time.
            Self::Length(len) => file.extend_from_slice(&vec![0; len - file.len()]),
            Self::Sector { offset, bytes } => {
                Self::Length(file.len().max(offset + bytes.len())).apply(file);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}
