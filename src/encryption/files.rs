//! A file system whose files are encrypted page by page, so that no view has to know of encryption.
//!
//! ```text
//! a file:   16 random bytes | a unit of 4,096 bytes | another | ... | a unit of the rest
//! ```
//!
//! A page's place is its file's random bytes and its number. One that is not authentic reads as zeros, which fail the
//! reader's own checksum as any damage does. Writing a part of a page writes all of it anew, so it is not for files
//! that must survive a crash in the middle of a write.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::cipher::{Cipher, Purpose};
use crate::fs::{Access, File, Fs, LockFile, Open, Revision};

const PAGE_BYTES: u64 = 4096;
const STORED_PAGE_BYTES: u64 = PAGE_BYTES + Cipher::OVERHEAD_BYTES as u64;
/// Small buffers are used again and stay in the processor's cache, where large ones come anew from the system.
const PAGES_PER_READ: u64 = if cfg!(test) { 2 } else { 8 };
const HEADER_BYTES: u64 = 16;

pub(crate) struct EncryptedFs<C> {
    inner: Arc<dyn Fs>,
    /// Gives the store's cipher as it is now.
    cipher: C,
}

impl<C: Fn() -> Cipher + Send + Sync + 'static> EncryptedFs<C> {
    pub fn over(inner: Arc<dyn Fs>, cipher: C) -> Arc<dyn Fs> {
        if cipher().is_plain() { inner } else { Arc::new(Self { inner, cipher }) }
    }
}

impl<C: Fn() -> Cipher + Send + Sync> Fs for EncryptedFs<C> {
    fn open(&self, path: &Path, mode: Open) -> io::Result<Box<dyn File>> {
        open_encrypted(&*self.inner, path, mode, (self.cipher)())
    }

    fn open_lock(&self, path: &Path, access: Access) -> io::Result<Box<dyn LockFile>> {
        self.inner.open_lock(path, access)
    }

    fn create_dir_like(&self, path: &Path, model: Option<&Path>) -> io::Result<()> {
        self.inner.create_dir_like(path, model)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.inner.list(dir)
    }

    fn revision(&self, path: &Path) -> io::Result<Revision> {
        self.inner.revision(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inner.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.sync_dir(dir)
    }
}

/// Opens one file as an [`EncryptedFs`] would.
pub(crate) fn open_encrypted(
    fs: &dyn Fs,
    path: &Path,
    mode: Open,
    cipher: Cipher,
) -> io::Result<Box<dyn File>> {
    let inner = fs.open(path, mode)?;
    if cipher.is_plain() {
        return Ok(inner);
    }
    let mut id = [0; HEADER_BYTES as usize];
    if mode == Open::Create {
        getrandom::fill(&mut id).map_err(io::Error::other)?;
        inner.write_at(&id, 0)?;
    } else {
        inner.read_at(&mut id, 0)?;
    }
    Ok(Box::new(EncryptedFile { inner, cipher, id }))
}

struct EncryptedFile {
    inner: Box<dyn File>,
    cipher: Cipher,
    id: [u8; HEADER_BYTES as usize],
}

fn stored_offset(page: u64) -> u64 {
    page.saturating_mul(STORED_PAGE_BYTES).saturating_add(HEADER_BYTES)
}

impl EncryptedFile {
    /// The bytes of so many pages, or of those that there are.
    fn read_pages(&self, first: u64, count: u64) -> io::Result<Vec<u8>> {
        let stored = self.inner.read_up_to(stored_offset(first), count * STORED_PAGE_BYTES)?;
        let mut bytes = Vec::with_capacity(stored.len());
        for (unit, page) in stored.chunks(STORED_PAGE_BYTES as usize).zip(first..) {
            match self.cipher.decrypt(Purpose::Page, (self.id, page), unit) {
                Some(plain) => bytes.extend_from_slice(&plain),
                None => bytes.resize(bytes.len() + unit.len().saturating_sub(Cipher::OVERHEAD_BYTES), 0),
            }
        }
        Ok(bytes)
    }

    /// Gives the offset at which they end in the file.
    fn write_pages(&self, first: u64, bytes: &[u8]) -> io::Result<u64> {
        let mut stored = Vec::new();
        for (plain, page) in bytes.chunks(PAGE_BYTES as usize).zip(first..) {
            stored.extend_from_slice(&self.cipher.encrypt(Purpose::Page, (self.id, page), plain));
        }
        self.inner.write_at(&stored, stored_offset(first))?;
        Ok(stored_offset(first) + stored.len() as u64)
    }
}

impl File for EncryptedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let at = offset + filled as u64;
            let skipped = at % PAGE_BYTES;
            let count = (skipped + (buffer.len() - filled) as u64).div_ceil(PAGE_BYTES).min(PAGES_PER_READ);
            let bytes = self.read_pages(at / PAGE_BYTES, count)?;
            filled += io::Read::read(
                &mut bytes.get(skipped as usize..).unwrap_or_default(),
                &mut buffer[filled..],
            )?;
            if (bytes.len() as u64) < count * PAGE_BYTES {
                break;
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let len = self.len()?;
        let end = offset + bytes.len() as u64;
        // A write beyond the end also fills the gap.
        let first = offset.min(len) / PAGE_BYTES;
        let start = first * PAGE_BYTES;
        let mut pages = self.read_pages(first, end.min(len).saturating_sub(start).div_ceil(PAGE_BYTES))?;
        pages.resize(pages.len().max((end - start) as usize), 0);
        pages[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        self.write_pages(first, &pages).map(drop)
    }

    fn len(&self) -> io::Result<u64> {
        let stored = self.inner.len()?.saturating_sub(HEADER_BYTES);
        let rest = (stored % STORED_PAGE_BYTES).saturating_sub(Cipher::OVERHEAD_BYTES as u64);
        Ok(stored / STORED_PAGE_BYTES * PAGE_BYTES + rest)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        if len > self.len()? {
            return self.write_at(&[], len);
        }
        let page = len / PAGE_BYTES;
        let mut last = self.read_pages(page, 1)?;
        last.truncate((len % PAGE_BYTES) as usize);
        self.inner.set_len(self.write_pages(page, &last)?)
    }

    fn revision(&self) -> io::Result<Revision> {
        self.inner.revision()
    }

    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }
}

#[cfg(all(test, feature = "encryption"))]
mod tests {
    use super::*;
    use crate::encryption::UserKeys;

    #[test]
    fn a_file_reads_as_a_plain_one_would_and_a_moved_page_as_zeros() {
        let dir = tempfile::tempdir().unwrap();
        let (fs, path) = (crate::fs::os(), dir.path().join("file"));
        let cipher = UserKeys::new(Some([7; 32].into())).new_cipher([1; 16]);
        let file = open_encrypted(&*fs, &path, Open::Create, cipher.clone()).unwrap();
        let mut model = Vec::new();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [offset, len] = [(); 2].map(|()| rng.usize(..5) * 2048 + rng.usize(..2) * rng.usize(..2048));
            if rng.u8(..4) == 0 {
                file.set_len(offset as u64).unwrap();
                model.resize(offset, 0);
            } else if len > 0 && rng.bool() {
                let bytes = Vec::from_iter((0..len).map(|_| rng.u8(..)));
                file.write_at(&bytes, offset as u64).unwrap();
                model.resize(model.len().max(offset + len), 0);
                model[offset..offset + len].copy_from_slice(&bytes);
            }
            let wanted = &model[offset.min(model.len())..(offset + len).min(model.len())];
            assert!(file.read_up_to(offset as u64, len as u64).unwrap() == wanted);
            assert!(file.read_all().unwrap() == model);
        }

        file.write_at(&[1; 2 * PAGE_BYTES as usize], 0).unwrap();
        let raw = fs.open(&path, Open::Write).unwrap();
        raw.write_at(&raw.read_up_to(stored_offset(0), STORED_PAGE_BYTES).unwrap(), stored_offset(1))
            .unwrap();
        let reopened = open_encrypted(&*fs, &path, Open::Read, cipher).unwrap();
        assert_eq!(reopened.read_up_to(PAGE_BYTES - 1, 3).unwrap(), [1, 0, 0]);
    }
}
