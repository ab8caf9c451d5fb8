//! Joins consecutive lines into packed blocks.

use super::block::{Block, Stretch};
use crate::encryption::Cipher;
use crate::log::block::{Level, gains_by_growing};

/// A block takes lines until it has this many bytes of them: about 350 deltas. That is a quarter of a block on disk,
/// since here no block is cached, and a read of one line brings its whole block over the network.
pub(super) const FULL_BLOCK_BYTES: usize = 128 << 10;

pub(super) struct Gatherer {
    level: Level,
    cipher: Cipher,
    open: Option<OpenBlock>,
    blocks: Vec<Block>,
}

struct OpenBlock {
    conversation: String,
    lines: Stretch,
    xid: Option<i64>,
}

impl Gatherer {
    pub fn new(level: Level, cipher: &Cipher) -> Self {
        Self { level, cipher: cipher.clone(), open: None, blocks: Vec::new() }
    }

    /// Lines that do not continue the last ones begin a block. So a gap stays a gap, and a broken chain stays broken.
    pub fn push(&mut self, conversation: &str, lines: Stretch<&str>, xid: Option<i64>) {
        let Stretch { start, end, text } = lines;
        if self.open.as_ref().is_some_and(|open| open.conversation != conversation || open.lines.end != start)
        {
            self.close();
        }
        let open = self.open.get_or_insert_with(|| OpenBlock {
            conversation: conversation.to_owned(),
            lines: Stretch { start, end, text: String::new() },
            xid,
        });
        open.lines.text.push_str(text);
        open.lines.end = end;
        open.xid = xid;
        if open.lines.text.len() >= FULL_BLOCK_BYTES && !gains_by_growing(&open.lines.text) {
            self.close();
        }
    }

    /// Adds a block's lines. One that is damaged is kept as it is, for `verify` to name.
    pub fn push_block(&mut self, mut block: Block) {
        match block.decode(&self.cipher) {
            Some(Stretch { start, end, text }) => {
                self.push(&block.conversation, Stretch { start, end, text: &text }, block.xid);
            }
            None => {
                // The table admits only the number of the newest key.
                if let (Some(first), Some(number)) = (block.body.first_mut(), self.cipher.key_number()) {
                    *first = number;
                }
                self.blocks.push(block);
            }
        }
    }

    fn close(&mut self) {
        if let Some(OpenBlock { conversation, lines: Stretch { start, end, text }, xid }) = self.open.take() {
            let lines = Stretch { start, end, text: text.as_str() };
            self.blocks.push(Block::encode(&conversation, &lines, xid, Some(self.level), &self.cipher));
        }
    }

    pub fn finish(mut self) -> Vec<Block> {
        self.close();
        self.blocks
    }
}
