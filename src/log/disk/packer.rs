//! Turns lines into the blocks of a sealed segment, one conversation after another.
//!
//! Encoding is most of the work, and each block's is independent of the others. So what is to be written is queued,
//! the blocks in the queue are encoded on several threads, and then all is written in order. Those threads do no I/O.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::thread;

use bincode::Encode;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use super::entry::{Blob, Block, Entry, Extent};
use super::sealer::{Appender, Pager};
use super::segment::Segment;
use crate::encryption::Purpose;
use crate::error::{At, Result};
use crate::log::block::{Encoded, Encoder, Level, gains_by_growing};
use crate::log::{Link, Stamp};

/// Lines are gathered until a block has this many bytes of them: about 1,400 deltas.
pub(super) const FULL_BLOCK_BYTES: u64 = 512 << 10;
/// For each thread. More would leave threads idle less often, and take more memory.
const QUEUED_BYTES: usize = 1 << 20;
const MOST_QUEUED_STEPS: usize = 1024;
/// One thread reads and writes for all that encode, and cannot feed more.
const MOST_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// The other cores are left to the writers.
    Unhurried,
    /// A caller waits for it.
    Awaited,
    /// The writers are ahead, so time counts for more than a little room.
    CatchingUp,
}

pub(super) struct Packer<'a, 'w> {
    /// One for each thread.
    encoders: Vec<Encoder>,
    gathered: Option<Gathered>,
    queue: Vec<Step>,
    queued_bytes: usize,
    output: Output<'a, 'w>,
}

/// Lines that become one block.
struct Gathered {
    text: String,
    end: Link,
    first_stamp: Stamp,
    last_stamp: Stamp,
}

enum Step {
    Encode(Gathered),
    Copy(Arc<Segment>, Block),
    Gap(Block),
    /// Lists the blocks so far in this entry. They must end at this link.
    List(Entry, Link),
}

impl<'a, 'w> Packer<'a, 'w> {
    pub fn new(out: &'a mut Appender<'w>, pager: &'a mut dyn Pager, pace: Pace) -> Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let (threads, level) = match pace {
            Pace::Unhurried => (1, Level::Usual),
            Pace::Awaited => (cores(), Level::Usual),
            Pace::CatchingUp => (cores(), Level::Quick),
        };
        let encoders = (0..threads).map(|_| Encoder::new(level)).collect::<io::Result<_>>();
        Ok(Self {
            encoders: encoders.at(&out.segment.path)?,
            gathered: None,
            queue: Vec::new(),
            queued_bytes: 0,
            output: Output { out, pager, blocks: Vec::new(), blobs: HashMap::new() },
        })
    }

    /// Whether some lines wait for more, to become one block with them.
    pub fn is_gathering(&self) -> bool {
        self.gathered.is_some()
    }

    /// Adds lines that come from the block `source`, and lead to the link `end`.
    pub fn gather(&mut self, text: &str, end: Link, source: &Block) -> Result<()> {
        let &Block { first_stamp, last_stamp, .. } = source;
        let gathered =
            self.gathered.get_or_insert(Gathered { text: String::new(), end, first_stamp, last_stamp });
        gathered.text.push_str(text);
        gathered.end = end;
        gathered.last_stamp = last_stamp;
        self.queued_bytes += text.len();
        let is_full = gathered.text.len() as u64 >= FULL_BLOCK_BYTES && !gains_by_growing(&gathered.text);
        if is_full { self.push(None) } else { Ok(()) }
    }

    pub fn gap(&mut self, end: Link, stamp: Stamp) -> Result<()> {
        self.push(Some(Step::Gap(Block::gap(end, stamp))))
    }

    pub fn copy(&mut self, segment: &Arc<Segment>, block: &Block) -> Result<()> {
        self.push(Some(Step::Copy(segment.clone(), block.clone())))
    }

    /// Ends a conversation. `entry` has no blocks yet, and its chain ends at `end`.
    pub fn list(&mut self, entry: Entry, end: Link) -> Result<()> {
        self.push(Some(Step::List(entry, end)))
    }

    pub fn finish(mut self) -> Result<()> {
        assert!(!self.is_gathering(), "each conversation was listed");
        self.write_queue()
    }

    /// Queues the gathered lines, and then a further step.
    fn push(&mut self, step: Option<Step>) -> Result<()> {
        self.queue.extend(self.gathered.take().map(Step::Encode));
        self.queue.extend(step);
        let is_full =
            self.queued_bytes >= QUEUED_BYTES * self.encoders.len() || self.queue.len() >= MOST_QUEUED_STEPS;
        if is_full { self.write_queue() } else { Ok(()) }
    }

    fn write_queue(&mut self) -> Result<()> {
        let queue = std::mem::take(&mut self.queue);
        self.queued_bytes = 0;
        let texts = Vec::from_iter(queue.iter().filter_map(|step| match step {
            Step::Encode(gathered) => Some(gathered.text.as_str()),
            _ => None,
        }));
        let mut encoded = encode_all(&texts, &mut self.encoders).into_iter();
        for step in &queue {
            match step {
                Step::Encode(gathered) => {
                    let Some(encoded) = encoded.next() else { unreachable!("each text was encoded") };
                    self.output.write(gathered, encoded, &mut self.encoders[0])?;
                }
                Step::Copy(segment, block) => self.output.copy(segment, block)?,
                Step::Gap(gap) => self.output.gap(gap),
                Step::List(entry, end) => self.output.list(entry, *end)?,
            }
        }
        Ok(())
    }
}

/// Each thread takes the next text that is left. The caller's is one of them, so it needs no other.
fn encode_all<'t>(texts: &[&'t str], encoders: &mut [Encoder]) -> Vec<io::Result<Encoded<'t>>> {
    let mut results = Vec::from_iter(texts.iter().map(|_| None));
    let left = Mutex::new(texts.iter().zip(&mut results));
    let take_next = || left.lock().next();
    let work = |encoder: &mut Encoder| {
        while let Some((text, result)) = take_next() {
            *result = Some(encoder.encode(text));
        }
    };
    let [own, others @ ..] = encoders else { unreachable!("there is an encoder") };
    thread::scope(|scope| {
        for encoder in others.iter_mut().take(texts.len().saturating_sub(1)) {
            let _ =
                thread::Builder::new().name("chatledger-pack".into()).spawn_scoped(scope, || work(encoder));
        }
        work(own);
    });
    results.into_iter().flatten().collect()
}

struct Output<'a, 'w> {
    out: &'a mut Appender<'w>,
    pager: &'a mut dyn Pager,
    /// The current conversation's blocks so far.
    blocks: Vec<Block>,
    /// The current conversation's blobs so far, by their SHA-256.
    blobs: HashMap<[u8; 32], Extent>,
}

impl Output<'_, '_> {
    fn write(
        &mut self,
        lines: &Gathered,
        encoded: io::Result<Encoded<'_>>,
        encoder: &mut Encoder,
    ) -> Result<()> {
        let Encoded { codec, body, blobs } = encoded.at(&self.out.segment.path)?;
        let blobs = blobs.iter().map(|text| self.write_blob(text, encoder)).collect::<Result<_>>()?;
        let body = self.put(codec.purpose(), lines.end, body)?;
        let &Gathered { end, first_stamp, last_stamp, .. } = lines;
        let text_bytes = lines.text.len() as u64;
        self.blocks.push(Block { end, first_stamp, last_stamp, codec, text_bytes, body, blobs });
        Ok(())
    }

    fn gap(&mut self, gap: &Block) {
        self.blocks.pop_if(|last| last.is_gap());
        self.blocks.push(gap.clone());
    }

    fn copy(&mut self, segment: &Segment, block: &Block) -> Result<()> {
        // An amendment leaves a block where it lies.
        if segment.revision.id == self.out.segment.revision.id {
            self.blocks.push(block.clone());
            return Ok(());
        }
        let blobs = block.blobs.iter().map(|blob| self.copy_blob(segment, blob)).collect::<Result<_>>()?;
        let (body, _) = self.copy_unit(segment, block.body, block.codec.purpose(), block.end)?;
        self.blocks.push(Block { body, blobs, ..*block });
        Ok(())
    }

    fn put(&mut self, purpose: Purpose, place: impl Encode, bytes: Vec<u8>) -> Result<Extent> {
        let segment = self.out.segment;
        self.out.put(&segment.cipher.encrypt(purpose, place, bytes))
    }

    /// Copies stored bytes, moves them to the newest key if they are under another, and says whether they are sound.
    fn copy_unit(
        &mut self,
        segment: &Segment,
        extent: Extent,
        purpose: Purpose,
        place: impl Encode + Copy,
    ) -> Result<(Extent, bool)> {
        let stored = segment.read_raw(extent)?;
        if let Some(renewed) = self.out.segment.cipher.renew(purpose, place, &stored) {
            return Ok((self.out.put(&renewed)?, true));
        }
        let copy = self.out.put(&stored)?;
        // It keeps the old checksum, so that damage is not made to look sound.
        Ok((Extent { crc: extent.crc, ..copy }, copy.crc == extent.crc))
    }

    fn list(&mut self, entry: &Entry, end: Link) -> Result<()> {
        // Conversations share no blob, so that each can be freed alone.
        self.blobs.clear();
        let entry = entry.with_blocks(entry.start, std::mem::take(&mut self.blocks));
        assert_eq!(entry.end(), end, "a rewrite moves no chain's end");
        self.pager.list(entry, self.out)
    }

    fn copy_blob(&mut self, segment: &Segment, blob: &Blob) -> Result<Blob> {
        if let Some(&body) = self.blobs.get(&blob.sha256) {
            return Ok(Blob { body, ..*blob });
        }
        let (body, is_sound) = self.copy_unit(segment, blob.body, Purpose::Blob, blob.sha256)?;
        // A damaged copy must not stand in for a sound one.
        if is_sound {
            self.blobs.insert(blob.sha256, body);
        }
        Ok(Blob { body, ..*blob })
    }

    fn write_blob(&mut self, text: &[u8], encoder: &mut Encoder) -> Result<Blob> {
        let sha256 = Sha256::digest(text).into();
        let body = match self.blobs.get(&sha256) {
            Some(body) => *body,
            None => self.put(Purpose::Blob, sha256, encoder.compress(text).at(&self.out.segment.path)?)?,
        };
        self.blobs.insert(sha256, body);
        Ok(Blob { sha256, text_bytes: text.len() as u64, body })
    }
}
