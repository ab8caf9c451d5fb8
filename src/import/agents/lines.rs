//! A file of JSON lines that is read twice: once through, and then at the lines that turned out to be needed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::event::{Position, Refusal};
use crate::import::place::Place;
use crate::import::report::ImportReport;
use crate::import::values::{BOM, refuse_binary};
use crate::json::{Doc, Node, Type};

const BUFFER_BYTES: usize = 64 << 10;
/// Four times what a store takes in one event by default, since a line may hold its message twice.
const MOST_LINE_BYTES: usize = 256 << 20;

/// Where a line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import) struct Span {
    offset: u64,
    len: u32,
    number: u32,
}

impl Span {
    /// For a line that is in no file, but is one of the values of an event.
    pub fn in_event(position: Position, index: usize, number: u32) -> Self {
        Self { offset: position.get(), len: index as u32, number }
    }

    /// What [`in_event`](Self::in_event) was given.
    pub fn event(self) -> (Position, usize) {
        (self.offset.into(), self.len as usize)
    }

    pub fn place(self) -> Place {
        Place::at(self.number.into())
    }
}

/// Lines that can be read again.
pub(in crate::import) trait Reread {
    /// What stands for them in messages.
    fn path(&self) -> &Path;

    fn read(&mut self, span: Span) -> Result<Doc<'_>>;
}

pub(in crate::import) struct Lines {
    pub path: PathBuf,
    reader: BufReader<File>,
    /// Where the reader stands.
    offset: u64,
    line: Vec<u8>,
}

impl Reread for Lines {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, span: Span) -> Result<Doc<'_>> {
        self.seek(span.offset).at(&self.path)?;
        self.line.resize(span.len as usize, 0);
        self.reader.read_exact(&mut self.line).at(&self.path)?;
        self.offset += u64::from(span.len);
        parse(&self.line)
            .ok_or_else(|| Error::io(&self.path, io::Error::other("it changed while it was read")))
    }
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, File::open(path).at(path)?);
        refuse_binary(reader.fill_buf().at(path)?)?;
        Ok(Self { path: path.to_owned(), reader, offset: 0, line: Vec::new() })
    }

    /// Visits each line that holds a JSON object, from the start. Other lines are counted and warned of.
    pub fn scan(
        &mut self,
        report: &mut ImportReport,
        mut visit: impl FnMut(Span, Node<'_>, &mut ImportReport) -> ControlFlow<()>,
    ) -> Result<()> {
        self.seek(0).at(&self.path)?;
        let mut sound = 0u64;
        let mut broken = 0u64;
        let mut first_broken = None;
        for number in 1..=u32::MAX {
            let offset = self.offset;
            let is_whole = self.read_line().at(&self.path)?;
            if self.offset == offset {
                break;
            }
            let span = Span { offset, len: self.line.len() as u32, number };
            if let Some(doc) = parse(&self.line) {
                sound += 1;
                if visit(span, doc.root(), report).is_break() {
                    break;
                }
            } else if !is_whole && !self.line.trim_ascii().contains(&b'\r') {
                // Its program is still writing it, and the next import will find the rest. A carriage return
                // within it would mean lines that end in that alone.
                report.skip("unfinished last lines", 1);
                break;
            } else if !trimmed(&self.line).is_empty() {
                broken += 1;
                first_broken.get_or_insert(span);
            }
        }
        let Some(first) = first_broken else { return Ok(()) };
        if broken > sound {
            let reason =
                "most lines are not JSON objects; the file must have one to a line, as its program wrote it";
            return Err(Refusal::invalid(reason).into());
        }
        report.skip("broken lines", broken);
        let more = if broken > 1 { format!(", like {} more after it", broken - 1) } else { String::new() };
        report.warn(&self.path, &first.place(), format_args!("this line is broken and was left out{more}"));
        Ok(())
    }

    /// Lines are mostly read in order, so this keeps the buffer where it can.
    fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.reader.seek_relative(offset.wrapping_sub(self.offset) as i64)?;
        self.offset = offset;
        Ok(())
    }

    /// Returns whether the line has its end. Of one that is over the limit only the start is kept, which is not JSON.
    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.offset +=
            self.reader.by_ref().take(MOST_LINE_BYTES as u64).read_until(b'\n', &mut self.line)? as u64;
        if self.line.ends_with(b"\n") {
            return Ok(true);
        }
        if self.line.len() < MOST_LINE_BYTES {
            return Ok(false);
        }
        self.offset += self.reader.skip_until(b'\n')? as u64;
        Ok(true)
    }
}

fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// Repeated keys are not looked for here. The event that is made of the line is checked for them.
fn parse(line: &[u8]) -> Option<Doc<'_>> {
    let doc = Doc::parse_stored(std::str::from_utf8(trimmed(line)).ok()?).ok()?;
    (doc.root().ty() == Type::Object).then_some(doc)
}
