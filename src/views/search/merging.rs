//! Which segments of the search index to merge.
//!
//! Removed words leave the files only when their segment is written again. So segments stop growing at a size that is
//! quick to write, and a removal costs the segments that its conversation is in, however large the index is.

use tantivy::Directory;
use tantivy::index::{SegmentComponent, SegmentMeta};
use tantivy::indexer::{LogMergePolicy, MergeCandidate, MergePolicy};

use super::files::IndexDirectory;

/// A segment's size is judged by its file of the words' positions, since that follows the length of its messages.
/// About eight are merged at a time, so a segment can reach some eight times this.
const FULL_POSITIONS_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct UntilFull(pub IndexDirectory);

impl MergePolicy for UntilFull {
    fn compute_merge_candidates(&self, segments: &[SegmentMeta]) -> Vec<MergeCandidate> {
        let has_room = |segment: &&SegmentMeta| {
            let positions = self.0.get_file_handle(&segment.relative_path(SegmentComponent::Positions));
            positions.is_ok_and(|file| file.len() < FULL_POSITIONS_BYTES)
        };
        let growing = Vec::from_iter(segments.iter().filter(has_room).cloned());
        LogMergePolicy::default().compute_merge_candidates(&growing)
    }
}
