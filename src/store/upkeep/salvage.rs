//! A new store from all that is readable in a damaged one.
//!
//! A line is copied only if it continues its conversation's hash chain, so the new store has the heads that the old one
//! had. Where a block is lost, loose lines from an unreadable frame may bridge the gap, if they
//! hash to the link that the next block starts from. Otherwise the conversation ends there, and its later lines are set
//! aside. Only a gap before the tombstone of a deletion does no harm, since nothing that is visible rests on it.
//!
//! The new store passes an audit, unless it keeps a masked line whose record was lost. Writing a new record for it would
//! make any forged substitute look sound.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::audit::{Problem, Report};
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Deleted, Event, Position};
use crate::log::disk::{AsideFile, Disk, FoundBlock, SalvageScan};
use crate::log::{Append, Digest, Lines, Link, Log, Marks, Origin};
use crate::store::options::Options;
use crate::store::place::refuse_connection_string;

const COMMIT_BYTES: usize = 4 << 20;

impl Options {
    /// Makes a new store in `target` from all that is readable in `source`, which is never changed.
    ///
    /// Each conversation is copied as far as its hash chain is unbroken, so its heads stay what they were. Readable
    /// events beyond a gap are [set aside](crate::Store::export_set_aside) in a file that the report's notes name. The report counts what the new
    /// store holds, and its problems say what was lost. The new store has the same key, and is durable on return.
    ///
    /// # Errors
    /// [`Error::NoStore`], or [`Error::Unusable`] unless `target` is missing or empty.
    pub fn salvage(self, source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<Report> {
        refuse_connection_string(source.as_ref())?;
        refuse_connection_string(target.as_ref())?;
        let settings = self.clone().with_default_key()?.disk_settings();
        let scan = SalvageScan::run(source.as_ref(), settings.clone())?;
        let log = Disk::create(target.as_ref(), settings)?;
        let problems = scan.damage.into_iter().map(Problem::from).collect();
        let mut salvage = Salvage {
            log: &log,
            queued: Vec::new(),
            queued_bytes: 0,
            aside: log.aside_file("salvaged"),
            stretches: HashMap::new(),
            report: Report { problems, ..Report::default() },
        };

        let mut blocks = scan.blocks;
        let mut loose_lines = scan.loose_lines;
        for conversation in loose_lines.keys() {
            blocks.entry(conversation.clone()).or_default();
        }
        let order = copying_order(&blocks);
        for (done, &conversation) in (1..).zip(&order) {
            let loose = loose_lines.remove(conversation).unwrap_or_default();
            salvage.copy(conversation, &blocks[conversation], loose)?;
            (self.progress)(done, order.len() as u64);
        }
        let report = salvage.finish();
        let closed = log.close();
        report.and_then(|report| closed.map(|()| report))
    }
}

/// The conversations as they were last written, which `list` keeps to, but each parent before its forks.
fn copying_order(blocks: &BTreeMap<ConversationId, Vec<FoundBlock>>) -> Vec<&ConversationId> {
    let mut by_commit: Vec<_> = blocks.keys().collect();
    by_commit.sort_by_key(|conversation| blocks[*conversation].last().map(|block| block.commit));
    let mut order = Vec::new();
    let mut placed = BTreeSet::new();
    for conversation in by_commit {
        let first_new = order.len();
        let mut next = Some(conversation);
        while let Some(conversation) = next
            && placed.insert(conversation)
        {
            order.push(conversation);
            next = match blocks[conversation].last().map(|block| &block.origin) {
                Some(Origin::Fork { parent, .. }) if blocks.contains_key(parent) => Some(parent),
                _ => None,
            };
        }
        order[first_new..].reverse();
    }
    order
}

/// A part of a chain that the new store holds with no line missing, inherited lines included.
#[derive(Clone, Copy)]
struct Stretch {
    after: Position,
    end: Link,
}

struct Salvage<'a> {
    log: &'a Disk,
    /// The next commit, but for the current conversation's part of it.
    queued: Vec<Append>,
    queued_bytes: usize,
    aside: AsideFile<'a>,
    /// What was copied of each conversation that forks can inherit from.
    stretches: HashMap<ConversationId, Vec<Stretch>>,
    report: Report,
}

/// One conversation, as far as it has been copied.
struct Chain {
    append: Append,
    /// As of its last block.
    marks: Marks,
    /// Further lines continue the last of these. With none, there is nothing to continue.
    stretches: Vec<Stretch>,
    visible_lines: u64,
    /// The last record of a redaction that was copied, for the case that the one in `marks` is lost.
    last_redaction: Position,
}

impl Salvage<'_> {
    fn copy(&mut self, id: &ConversationId, mut blocks: &[FoundBlock], mut loose: Vec<String>) -> Result<()> {
        if let Some(tombstone) = blocks.iter().position(|block| block.origin == Origin::Erased) {
            blocks = &blocks[tombstone..=tombstone];
            loose.clear();
        }
        let mut chain = self.start_chain(id, blocks);
        let floor = chain.marks.floor;

        let mut seen = floor;
        let mut set_aside = 0;
        for block in blocks {
            let Some(lines) = sound_lines(id, block)? else { continue };
            chain.bridge(block.start, &mut loose);
            if block.start.position < floor
                && chain.end().is_none_or(|end| end.position < block.start.position)
            {
                self.skip_to(&mut chain, block.start)?;
            }
            if !chain.continue_with(&lines) {
                // Blocks may overlap, and hidden lines are not worth keeping.
                set_aside += self.set_aside(lines.iter().skip(seen.since(block.start.position) as usize))?;
            }
            seen = seen.max(block.end.position);
            if self.queued_bytes + chain.append.text().len() >= COMMIT_BYTES {
                self.queue(&mut chain);
                self.commit()?;
            }
        }
        set_aside += self.set_aside(loose.iter().map(String::as_str))?;
        let end = chain.copied_end();
        if Position::ZERO < end && end < floor {
            chain.delete_again()?;
        }
        self.queue(&mut chain);

        let known_end = blocks.iter().map(|block| block.end.position).max().unwrap_or_default();
        self.account_for(chain, end, known_end, set_aside);
        Ok(())
    }

    fn start_chain(&self, id: &ConversationId, blocks: &[FoundBlock]) -> Chain {
        let origin = blocks.last().map_or(Origin::Root, |block| block.origin.clone());
        let marks = blocks.last().map_or(Marks::default(), |block| block.marks);
        let first = blocks.first().map_or(Link::default(), |block| block.start);
        let stretch = match &origin {
            Origin::Root => Some(Stretch { after: Position::ZERO, end: Link::default() }),
            Origin::Erased => Some(Stretch { after: first.position, end: first }),
            Origin::Fork { parent, position } => {
                let is_enough = |stretch: &&Stretch| {
                    let reaches_back = stretch.after == Position::ZERO || stretch.after < marks.floor;
                    reaches_back && (stretch.after..=stretch.end.position).contains(position)
                };
                let inherited =
                    self.stretches.get(parent).and_then(|stretches| stretches.iter().find(is_enough));
                inherited
                    .filter(|_| first.position == *position)
                    .map(|it| Stretch { after: it.after, end: first })
            }
        };
        let start = stretch.map_or(Link::default(), |stretch| stretch.end);
        let append = Append::new(id.clone(), Link::default(), origin, start);
        Chain {
            append,
            marks,
            stretches: Vec::from_iter(stretch),
            visible_lines: 0,
            last_redaction: Position::ZERO,
        }
    }

    /// Goes on behind deleted lines that are missing.
    fn skip_to(&mut self, chain: &mut Chain, start: Link) -> Result<()> {
        // An append has no gap inside it, and a commit has one append for each conversation.
        if !chain.append.is_empty() {
            self.queue(chain);
            self.commit()?;
        }
        chain.append.start = start;
        chain.stretches.push(Stretch { after: start.position, end: start });
        Ok(())
    }

    /// Moves the chain's lines so far into the next commit.
    fn queue(&mut self, chain: &mut Chain) {
        if chain.append.is_empty() {
            return;
        }
        let end = chain.append.end();
        let next = Append::new(chain.append.conversation.clone(), end, chain.append.origin.clone(), end);
        let mut append = std::mem::replace(&mut chain.append, next);
        append.marks = chain.marks;
        if end.position < chain.marks.redaction {
            append.marks = Marks { redaction: chain.last_redaction, is_redacting: false, ..chain.marks };
        }
        self.queued_bytes += append.text().len();
        self.queued.push(append);
    }

    fn commit(&mut self) -> Result<()> {
        if !self.log.transaction()?.append(&self.queued)?.is_empty() {
            return Err(Error::Unsupported("another process is writing to the new store".into()));
        }
        self.queued.clear();
        self.queued_bytes = 0;
        Ok(())
    }

    /// Gives the number of the lines.
    fn set_aside<'l>(&mut self, lines: impl Iterator<Item = &'l str>) -> Result<u64> {
        let mut text = String::new();
        let mut count = 0;
        for line in lines {
            text.push_str(line);
            text.push('\n');
            count += 1;
        }
        self.aside.write(text.as_bytes())?;
        Ok(count)
    }

    /// Reports what was copied and lost of a conversation.
    fn account_for(&mut self, chain: Chain, end: Position, known_end: Position, set_aside: u64) {
        let Append { conversation, origin, .. } = chain.append;
        self.report.conversations += u64::from(chain.visible_lines > 0);
        self.report.events += chain.visible_lines;
        if end < known_end || set_aside > 0 {
            let message = format!(
                "its events from here on are lost; it had {} or more, and {set_aside} readable ones were set aside",
                known_end.max(end.plus(set_aside))
            );
            self.report.problems.push(Problem::of(&conversation, Some(end.next()), message));
        }
        if end == Position::ZERO {
            return;
        }
        if origin == Origin::Erased {
            self.report.erased.push(conversation);
        } else {
            self.stretches.insert(conversation, chain.stretches);
        }
    }

    fn finish(mut self) -> Result<Report> {
        self.commit()?;
        if !self.aside.is_empty() {
            self.aside.sync()?;
            let path = self.aside.path().display();
            self.report.notes.push(format!("{path} holds the events that were set aside, as JSON lines"));
        }
        self.report.erased.sort();
        Ok(Report { ok: self.report.problems.is_empty(), ..self.report })
    }
}

impl Chain {
    fn end(&self) -> Option<Link> {
        self.stretches.last().map(|stretch| stretch.end)
    }

    /// The last position that was copied, or 0.
    fn copied_end(&self) -> Position {
        if self.append.is_empty() { self.append.expected.position } else { self.append.end().position }
    }

    /// Stands in for a lost tombstone. Forks may need the lines before it, which must not come back into view.
    fn delete_again(&mut self) -> Result<()> {
        let Link { position, head } = self.append.end();
        let tombstone =
            Event::new(&self.append.conversation, Body::Deleted(Deleted { position, head, by: None }))?
                .salted();
        self.append.push(tombstone.as_json(), Digest::of(tombstone.as_json()));
        self.marks = Marks { floor: position.next(), redaction: self.last_redaction, is_redacting: false };
        Ok(())
    }

    /// Adds those of a block's lines that are new. Gives `false` if the block does not continue the chain.
    fn continue_with(&mut self, lines: &Lines) -> bool {
        let Some(end) = self.end() else { return false };
        if end.position >= lines.end.position {
            return true;
        }
        if lines.link_at(end.position) != end {
            return false;
        }
        for line in lines.iter().skip(end.position.since(lines.start.position) as usize) {
            self.push(line);
        }
        true
    }

    /// Fills the gap before a link with loose lines, if the chain proves that they are the missing ones.
    fn bridge(&mut self, to: Link, loose: &mut Vec<String>) {
        let Some(from) = self.end() else { return };
        let count = to.position.since(from.position) as usize;
        let Some(candidates) = loose.get(..count) else { return };
        if candidates.iter().fold(from, |link, line| link.after(line)) == to {
            for line in loose.drain(..count) {
                self.push(&line);
            }
        }
    }

    fn push(&mut self, line: &str) {
        self.append.push(line, Digest::of(line));
        let end = self.append.end();
        self.visible_lines += u64::from(end.position > self.marks.floor);
        if line.starts_with(r#"{"kind":"redacted""#) {
            self.last_redaction = end.position;
        }
        match self.stretches.last_mut() {
            Some(stretch) => stretch.end = end,
            None => unreachable!("a line is pushed only where it continues a stretch"),
        }
    }
}

fn sound_lines(id: &ConversationId, block: &FoundBlock) -> Result<Option<Lines>> {
    match block.lines(id) {
        Err(Error::Damaged(_)) => Ok(None),
        lines => lines.map(Some),
    }
}
