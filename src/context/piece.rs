//! Text and files on their way into a format that they did not come in, and small edits to those that did.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::RepairKind;
use super::mender::Mender;
use crate::event::{Attachment, Block, BlockKind, Json, Node, Object, Position};

pub(super) enum Piece {
    Text(String),
    Block(Json),
}

impl Piece {
    /// Both providers write a text block alike.
    pub fn into_block(self) -> Json {
        match self {
            Self::Text(text) => text_block(&text),
            Self::Block(json) => json,
        }
    }
}

pub(super) fn text_block(text: &str) -> Json {
    Object::new().put("type", "text").put("text", text).into_json()
}

/// A message's or a result's `content`: a string if it is one text or nothing.
pub(super) fn content(pieces: Vec<Piece>) -> Json {
    match &pieces[..] {
        [] => Json::string(""),
        [Piece::Text(text)] => Json::string(text),
        _ => Json::array(&pieces.into_iter().map(Piece::into_block).collect::<Vec<_>>()),
    }
}

/// Converts text and files. Texts in a row are joined, a line apart, and `media` makes a file's block.
///
/// A file that `media` has no block for is sent as its text, or else as a note that it is missing.
pub(super) fn pieces(
    blocks: &[Block<'_>],
    position: Position,
    media: fn(&Attachment) -> Option<Json>,
    mender: &mut Mender,
) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for block in blocks {
        let piece = match &block.kind {
            BlockKind::Text(text) => Piece::Text(text.to_string()),
            BlockKind::File(file) => {
                media(file).map_or_else(|| as_text(file, position, mender), Piece::Block)
            }
            BlockKind::Result(_) => continue,
            _ => {
                mender.note_unsupported(position, block);
                continue;
            }
        };
        match (pieces.last_mut(), piece) {
            (_, Piece::Text(text)) if text.is_empty() => {}
            (Some(Piece::Text(last)), Piece::Text(text)) => last.extend(["\n", &text]),
            (_, piece) => pieces.push(piece),
        }
    }
    pieces
}

fn as_text(file: &Attachment, position: Position, mender: &mut Mender) -> Piece {
    let name = file.name.as_deref().unwrap_or(&file.mime);
    let base64 = file.base64().filter(|_| file.mime.starts_with("text/") || file.mime == "application/json");
    Piece::Text(match base64.and_then(|base64| BASE64_STANDARD.decode(base64).ok()) {
        Some(bytes) => format!("[Attachment: {name}]\n{}", String::from_utf8_lossy(&bytes)),
        None => {
            let message = format!("the file {name:?} cannot be sent to this provider; a note stands in");
            mender.note(RepairKind::Unsupported, position, message);
            format!("[Attachment not included: {name}]")
        }
    })
}

pub(super) fn is_on_the_web(file: &Attachment) -> bool {
    file.uri.starts_with("https://") || file.uri.starts_with("http://")
}

/// An object with some members replaced, added or, for `None`, removed. The others keep their order and spelling.
pub(super) fn patched(object: Node<'_>, changes: &[(&str, Option<Json>)]) -> Json {
    let kept = object.members().fold(Object::new(), |kept, (key, value)| {
        match changes.iter().find(|(name, _)| key.is(name)) {
            Some((name, value)) => kept.put_some(name, value.as_ref()),
            None => kept.put_raw(&key.as_str().unwrap_or_default(), value.raw()),
        }
    });
    let added = changes.iter().filter(|(name, _)| object.get(name).is_none());
    added.fold(kept, |all, (name, value)| all.put_some(name, value.as_ref())).into_json()
}

/// The change that sets a string member.
pub(super) fn set<'k>(key: &'k str, text: &str) -> (&'k str, Option<Json>) {
    (key, Some(Json::string(text)))
}
