//! Turns segments into one sealed segment: sealing, merging and scrubbing are all this.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::codec::{Codec, Encoder};
use super::entry::{Blob, Block, Entry, Extent};
use super::index::Merge;
use super::sealed::SealedWriter;
use super::segment::Segment;
use crate::error::{At, Error, Result};
use crate::event::ConversationId;
use crate::log::Origin;

/// Lines are gathered until a block has this many bytes of them: about 1,400 deltas.
pub(super) const FULL_BLOCK_BYTES: u64 = 512 << 10;

pub(super) struct Rewrite<'a> {
    /// Compressed blocks with fewer bytes of lines are joined with their neighbours. Others are copied.
    pub join_below_bytes: u64,
    /// Conversations of which only the tombstone is kept.
    pub erased: &'a HashSet<ConversationId>,
    /// Is told the stored size of each conversation's blocks, once they are done.
    pub advance: &'a dyn Fn(u64),
}

type Placed<'a> = (&'a Segment, &'a Block);

impl Rewrite<'_> {
    pub fn run(&self, inputs: Merge, target: &Segment, out: &mut SealedWriter<'_>) -> Result<()> {
        let mut packer =
            Packer { out, target, encoder: Encoder::new().at(&target.path)?, blobs: HashMap::new() };
        for entries in inputs {
            let mut entries = entries?;
            entries.retain(|(_, entry)| {
                entry.origin == Origin::Erased || !self.erased.contains(&entry.conversation)
            });
            if let Some(tombstone) = entries.pop_if(|(_, entry)| entry.origin == Origin::Erased) {
                entries = vec![tombstone];
            }
            self.conversation(&entries, &mut packer)?;
        }
        Ok(())
    }

    fn conversation(&self, entries: &[(Arc<Segment>, Entry)], packer: &mut Packer<'_, '_>) -> Result<()> {
        let (Some((_, first)), Some((_, last))) = (entries.first(), entries.last()) else { return Ok(()) };
        let id = &last.conversation;
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].1.end() != pair[1].1.start) {
            return Err(pair[1].0.damage(0, "its lines do not continue those before them").of(id).into());
        }
        let old: Vec<Placed<'_>> = entries
            .iter()
            .flat_map(|(segment, entry)| entry.blocks.iter().map(|block| (&**segment, block)))
            .collect();
        let is_settled =
            |block: &Block| block.codec != Codec::Plain && block.text_bytes >= self.join_below_bytes;
        let (mut blocks, mut rest) = (Vec::new(), old.as_slice());
        packer.blobs.clear();
        while !rest.is_empty() {
            let mut bytes = 0u64;
            let joinable = rest.iter().take_while(|(_, block)| {
                let has_room = bytes < FULL_BLOCK_BYTES;
                bytes = bytes.saturating_add(block.text_bytes);
                has_room && !is_settled(block)
            });
            let group;
            (group, rest) = rest.split_at(joinable.count().max(1));
            packer.pack(id, group, &mut blocks)?;
            (self.advance)(group.iter().map(|(_, block)| block.body.len).sum());
        }
        packer.out.list(Entry {
            conversation: id.clone(),
            origin: last.origin.clone(),
            start: first.start,
            blocks,
            ..*last
        })
    }
}

struct Packer<'a, 'w> {
    out: &'a mut SealedWriter<'w>,
    target: &'a Segment,
    encoder: Encoder,
    /// The current conversation's blobs so far.
    blobs: HashMap<[u8; 32], Extent>,
}

impl Packer<'_, '_> {
    /// Makes one block of several. Damaged ones are copied as they are, so that damage stays local and known.
    fn pack(&mut self, id: &ConversationId, group: &[Placed<'_>], blocks: &mut Vec<Block>) -> Result<()> {
        if let Some(((_, first), (_, last))) = group.first().zip(group.last())
            && (group.len() > 1 || first.codec == Codec::Plain)
            && let Some(text) = text_of(id, group)?
        {
            let encoded = self.encoder.encode(&text).at(&self.target.path)?;
            blocks.push(Block {
                end: last.end,
                first_stamp: first.first_stamp,
                last_stamp: last.last_stamp,
                codec: encoded.codec,
                text_bytes: text.len() as u64,
                blobs: encoded.blobs.iter().map(|text| self.new_blob(text)).collect::<Result<_>>()?,
                body: self.out.put(&encoded.body)?,
            });
            return Ok(());
        }
        for (segment, block) in group {
            let blobs =
                block.blobs.iter().map(|blob| self.copy_blob(segment, blob)).collect::<Result<_>>()?;
            blocks.push(Block { body: self.copy(segment, block.body)?, blobs, ..**block });
        }
        Ok(())
    }

    fn copy(&mut self, segment: &Segment, extent: Extent) -> Result<Extent> {
        Ok(Extent { crc: extent.crc, ..self.out.put(&segment.read_raw(extent)?)? })
    }

    fn copy_blob(&mut self, segment: &Segment, blob: &Blob) -> Result<Blob> {
        if let Some(&body) = self.blobs.get(&blob.sha256) {
            return Ok(Blob { body, ..*blob });
        }
        let copied = self.out.put(&segment.read_raw(blob.body)?)?;
        // A damaged copy must not stand in for a sound one.
        if copied.crc == blob.body.crc {
            self.blobs.insert(blob.sha256, copied);
        }
        Ok(Blob { body: Extent { crc: blob.body.crc, ..copied }, ..*blob })
    }

    fn new_blob(&mut self, text: &[u8]) -> Result<Blob> {
        let sha256 = Sha256::digest(text).into();
        let body = match self.blobs.get(&sha256) {
            Some(body) => *body,
            None => self.out.put(&self.encoder.deflate(text).at(&self.target.path)?)?,
        };
        self.blobs.insert(sha256, body);
        Ok(Blob { sha256, text_bytes: text.len() as u64, body })
    }
}

/// The blocks' lines, or `None` if one is damaged.
fn text_of(id: &ConversationId, group: &[Placed<'_>]) -> Result<Option<String>> {
    let mut text = Vec::new();
    for (segment, block) in group {
        match segment.text(id, block) {
            Err(Error::Damaged(_)) => return Ok(None),
            more => text.extend(more?),
        }
    }
    Ok(String::from_utf8(text).ok())
}
