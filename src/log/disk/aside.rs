//! Files of bytes that were set aside: the remains of torn writes, and what a salvage could not place.
//!
//! They are no part of the log, but may be the only copy of something, so they stay until somebody removes them. An
//! audit mentions them, and an erasure, deletion or redaction takes out of them no more than it must.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::directory::Directory;
use crate::encryption::open_encrypted;
use crate::error::{At, Result};
use crate::event::{ConversationId, Event};
use crate::fs::{File, Open};
use crate::log::Warn;

const SUFFIX: &str = ".aside";
/// Where a filtered file is written before it takes the old one's place.
const DRAFT: &str = "unfinished";

/// A new file of set-aside bytes. It is created by the first write.
pub(crate) struct AsideFile<'a> {
    dir: &'a Directory,
    path: PathBuf,
    file: Option<Box<dyn File>>,
    len: u64,
}

impl<'a> AsideFile<'a> {
    pub(super) fn new(dir: &'a Directory, name: &str) -> Self {
        Self { dir, path: dir.path.join(format!("{name}{SUFFIX}")), file: None, len: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(open(self.dir, &self.path, Open::Create)?),
        };
        file.write_at(bytes, self.len).at(&self.path)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Makes the file and its name durable.
    pub fn sync(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.sync().at(&self.path)?;
        self.dir.sync()
    }

    /// Takes the place of a closed file or, if it is empty, removes that. The caller syncs the directory.
    fn replace(self, name: &str) -> Result<()> {
        let Some(file) = &self.file else { return self.dir.remove(name) };
        file.sync().at(&self.path)?;
        self.dir.fs.rename(&self.path, &self.dir.path.join(name)).at(&self.path)
    }
}

fn open(dir: &Directory, path: &Path, mode: Open) -> Result<Box<dyn File>> {
    open_encrypted(&*dir.fs, path, mode, dir.cipher()).at(path)
}

pub(super) fn names(dir: &Directory) -> Result<Vec<String>> {
    let mut names = dir.names()?;
    names.retain(|name| name.ends_with(SUFFIX));
    names.sort();
    Ok(names)
}

/// The event in a line that no checksum vouches for, if it holds a whole and valid one.
pub(super) fn event_in(line: &[u8]) -> Option<Event> {
    // A frame's table comes before its first line, and may by chance hold the same opening once more.
    for start in memchr::memmem::find_iter(line, br#"{"kind":""#).take(2) {
        if let Ok(text) = str::from_utf8(&line[start..])
            && let Ok(event) = Event::restore(text)
        {
            return Some(event);
        }
    }
    None
}

/// The lines of the whole events in all of them.
pub(super) fn lines(dir: &Directory) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for path in names(dir)?.iter().map(|name| dir.path.join(name)) {
        for line in lines_of(&*open(dir, &path, Open::Read)?) {
            lines.extend(event_in(&line.at(&path)?).map(|event| event.as_json().to_owned()));
        }
    }
    Ok(lines)
}

/// Durably writes these files again, and so under the newest key.
pub(super) fn renew(dir: &Directory, names: &[String]) -> Result<()> {
    for name in without_draft(dir, names)? {
        let path = dir.path.join(name);
        let mut draft = AsideFile::new(dir, DRAFT);
        draft.write(&open(dir, &path, Open::Read)?.read_all().at(&path)?)?;
        draft.replace(name)?;
    }
    dir.sync()
}

/// Durably leaves in these files only the events of other conversations than the `doomed`, as JSON lines.
///
/// Two things go that may have been wanted, each with a warning. Bytes that are no whole event could be anybody's. And
/// the events of a `reused` conversation do not show whether they came before its deletion or after.
pub(super) fn remove_events(
    dir: &Directory,
    names: &[String],
    doomed: &HashSet<ConversationId>,
    reused: &HashSet<ConversationId>,
    warn: &Warn,
) -> Result<()> {
    const FLUSH_BYTES: usize = 1 << 20;
    for name in without_draft(dir, names)? {
        let path = dir.path.join(name);
        let file = open(dir, &path, Open::Read)?;
        let mut draft = AsideFile::new(dir, DRAFT);
        let mut kept = Vec::new();
        let mut unreadable_bytes = 0;
        let mut reused_events = 0;
        for line in lines_of(&*file) {
            let line = line.at(&path)?;
            let Some(event) = event_in(&line) else {
                unreadable_bytes += line.len();
                continue;
            };
            reused_events += usize::from(reused.contains(event.conversation_id()));
            if !doomed.contains(event.conversation_id()) {
                kept.extend(event.as_json().as_bytes());
                kept.push(b'\n');
            }
            if kept.len() >= FLUSH_BYTES {
                draft.write(&std::mem::take(&mut kept))?;
            }
        }
        drop(file);
        draft.write(&kept)?;
        draft.replace(name)?;

        let path = path.display();
        if unreadable_bytes > 0 {
            warn(&format!(
                "{unreadable_bytes} bytes were removed from {path}: they were no whole event, and may have held \
                 erased or deleted text"
            ));
        }
        if reused_events > 0 {
            warn(&format!(
                "{reused_events} events were removed from {path}: their conversations were deleted, though they \
                 are in use again"
            ));
        }
    }
    dir.sync()
}

/// Durably overwrites with `*` what `find` matches in these files, and counts the matches.
///
/// It writes a new file, since a crash in the middle of overwriting could leave half a secret that nothing matches.
pub(super) fn mask(
    dir: &Directory,
    names: &[String],
    find: &dyn Fn(&[u8]) -> Vec<Range<usize>>,
) -> Result<u64> {
    let mut count = 0;
    for name in without_draft(dir, names)? {
        let path = dir.path.join(name);
        let mut bytes = open(dir, &path, Open::Read)?.read_all().at(&path)?;
        let matches = find(&bytes);
        if matches.is_empty() {
            continue;
        }
        count += matches.len() as u64;
        for range in matches {
            bytes[range].fill(b'*');
        }
        let mut draft = AsideFile::new(dir, DRAFT);
        draft.write(&bytes)?;
        draft.replace(name)?;
    }
    dir.sync()?;
    Ok(count)
}

/// Removes the draft that a crash may have left, and gives the other names.
fn without_draft<'a>(dir: &Directory, names: &'a [String]) -> Result<Vec<&'a String>> {
    let draft = format!("{DRAFT}{SUFFIX}");
    if names.contains(&draft) {
        dir.remove(&draft)?;
    }
    Ok(names.iter().filter(|name| **name != draft).collect())
}

fn lines_of(file: &dyn File) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    BufReader::new(FromStart { file, offset: 0 }).split(b'\n')
}

/// Reads a file in order.
struct FromStart<'a> {
    file: &'a dyn File,
    offset: u64,
}

impl Read for FromStart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
