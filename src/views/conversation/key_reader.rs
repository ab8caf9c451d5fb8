//! Reads the changes to keys from a chunk's file, a page at a time.

use super::chunk_file::ChunkFile;
use super::key_pages::KeyPage;
use super::keys::KeyChange;
use super::part::{LostChunk, PartSource, decompress};
use crate::log::bytes;
use crate::views::directory::Views;

impl ChunkFile {
    pub fn key_reader<'a>(&'a self, source: PartSource<'a>) -> Result<KeyReader<'a>, LostChunk> {
        let pages = bytes::decode(&self.read_cached(source, self.key_pages)?).ok_or(LostChunk)?;
        Ok(KeyReader { source, file: self, pages, loaded_page: None, changes: Vec::new() })
    }

    /// All its changes to keys, in order.
    pub fn key_changes(&self, views: &Views) -> Result<Vec<KeyChange>, LostChunk> {
        let mut changes = Vec::new();
        for page in self.key_reader(views.into())?.pages {
            changes.extend(decompress::<Vec<KeyChange>>(&self.read(views, page.part)?)?);
        }
        Ok(changes)
    }
}

/// Searches the changes to keys in one file. It keeps the last page, since a walk mostly stays within it.
pub(super) struct KeyReader<'a> {
    source: PartSource<'a>,
    file: &'a ChunkFile,
    pages: Vec<KeyPage>,
    loaded_page: Option<usize>,
    changes: Vec<KeyChange>,
}

impl KeyReader<'_> {
    pub fn last_before(&mut self, bound: &KeyChange) -> Result<Option<&KeyChange>, LostChunk> {
        let Some(number) = self.pages.partition_point(|page| page.first < *bound).checked_sub(1) else {
            return Ok(None);
        };
        if self.loaded_page != Some(number) {
            self.changes = decompress(&self.file.read_cached(self.source, self.pages[number].part)?)?;
            self.loaded_page = Some(number);
        }
        Ok(self.changes[..self.changes.partition_point(|change| change < bound)].last())
    }
}
