//! Anthropic's `cache_control` markers, which pile up in a history that is recorded request by request.

use super::RepairKind;
use super::mender::Mender;
use super::piece::{Piece, patched};
use crate::event::{Doc, Position};

const MOST_MARKERS: usize = 4;

/// Keeps the last four markers, less any short-lived one that precedes a one-hour one.
pub(super) fn limit_markers<'a>(
    pieces: impl DoubleEndedIterator<Item = &'a mut (Position, Piece)>,
    mender: &mut Mender,
) {
    let (mut kept, mut long_one_follows) = (0, false);
    for (position, piece) in pieces.rev() {
        let Piece::Block(block) = piece else { continue };
        let doc = block.as_str().contains("cache_control").then(|| Doc::parse_stored(block.as_str()).ok());
        let Some(doc) = doc.flatten() else { continue };
        let Some(marker) = doc.root().given("cache_control") else { continue };
        let is_long = marker.get("ttl").is_some_and(|ttl| ttl.is("1h"));
        if kept < MOST_MARKERS && (is_long || !long_one_follows) {
            (kept, long_one_follows) = (kept + 1, is_long);
        } else {
            *block = patched(doc.root(), &[("cache_control", None)]);
            mender.note(RepairKind::Unsupported, *position, "a cache marker gives way to later ones");
        }
    }
}
