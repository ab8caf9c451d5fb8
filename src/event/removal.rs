//! The events by which a store says what it has taken out of a history: `deleted` and `redacted`.
//!
//! A redaction replaces a stored line by a *substitute*: the same event with the secret masked, and with the digest of
//! the original in place of its salt, so that the chain stays what it was. Anybody could write such a line. What makes
//! it evidence is a later `redacted` event in the same chain, which vouches for it by its position and its own hash.

use std::ops::Range;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::chain::{Head, Position};
use super::id::{EventId, Uuid};
use crate::json::{Invalid, Node, Object, Read, Type};

/// The tombstone that hides all earlier events of a conversation. Later events may follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deleted {
    /// The position of the last event that it hides.
    pub position: Position,
    /// The head there, to which the tombstone is chained.
    pub head: Head,
    /// Who did it.
    pub by: Option<String>,
}

impl Deleted {
    pub(super) fn write(&self, event: Object) -> Object {
        event.put("position", self.position).put("head", self.head).put_some("by", self.by.as_ref())
    }
}

impl Read for Deleted {
    fn read(event: Node<'_>) -> Result<Self, Invalid> {
        let node = event.need("position")?;
        let position = read_end(node)?;
        if position == Position::ZERO {
            return Err(node.must_be("at least 1"));
        }
        Ok(Self { position, head: event.field("head")?, by: read_by(event) })
    }
}

/// Says that a secret was masked in earlier events. What was read of those should be read again.
///
/// A redaction writes one or more that name the events before it touches them, and one that names none when it is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redacted {
    /// Why.
    pub reason: Option<String>,
    /// Who did it.
    pub by: Option<String>,
    pub(crate) lines: Vec<MaskedLine>,
}

/// Vouches for one substitute, and says how to make it, so that a redaction can be finished without its secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MaskedLine {
    pub position: Position,
    /// The hash of the substitute as it stands.
    pub sha256: Head,
    /// In order, and not overlapping.
    pub masks: Vec<Mask>,
}

/// Some bytes of a line that are to be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mask {
    pub bytes: Range<usize>,
    pub kind: MaskKind,
}

/// What takes their place. It is never free text, so a record can hide words but not put in others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MaskKind {
    /// A secret in a string, or its start.
    Text,
    /// A further piece of a secret that was cut into deltas or parts. A delta cannot be empty.
    Rest,
    /// Whole groups of base64. As many take their place, so that a file keeps its length.
    Base64,
    /// A number that holds a secret.
    Number,
    /// The same in JSON that lies in this many strings, as a tool's arguments lie in one.
    InnerNumber { depth: u8 },
    /// A secret in a key. The tag keeps the keys of different secrets apart.
    Key { tag: u32 },
    /// The event ID of a delta.
    Id,
}

impl MaskKind {
    const DEEPEST: u8 = 8;

    /// What it puts in the place of so many bytes; `None` for an ID, where that follows from the ID.
    pub fn text(self, len: usize) -> Option<String> {
        let quoted = |depth: u8| {
            let quote = "\\".repeat((1 << depth) - 1) + "\"";
            format!("{quote}{}{quote}", Mask::TEXT)
        };
        match self {
            Self::Text => Some(Mask::TEXT.into()),
            Self::Rest => Some("*".into()),
            // Each further group is `***`.
            Self::Base64 => {
                Some(Mask::BASE64.to_owned() + &"Kioq".repeat(len.saturating_sub(Mask::BASE64.len()) / 4))
            }
            Self::Number => Some(quoted(0)),
            Self::InnerNumber { depth } => Some(quoted(depth)),
            Self::Key { tag } => Some(format!("{}~{tag:08x}", Mask::TEXT)),
            Self::Id => None,
        }
    }

    /// Its word in a record.
    fn word(self) -> String {
        match self {
            Self::Text => "text".into(),
            Self::Rest => "rest".into(),
            Self::Base64 => "base64".into(),
            Self::Number => "number".into(),
            Self::InnerNumber { depth } => format!("number:{depth}"),
            Self::Key { tag } => format!("key:{tag:08x}"),
            Self::Id => "id".into(),
        }
    }

    fn from_word(word: &str) -> Option<Self> {
        match word.split_once(':') {
            Some(("number", depth)) => depth
                .parse()
                .ok()
                .filter(|depth| *depth <= Self::DEEPEST)
                .map(|depth| Self::InnerNumber { depth }),
            Some(("key", tag)) => u32::from_str_radix(tag, 16).ok().map(|tag| Self::Key { tag }),
            _ => [Self::Text, Self::Rest, Self::Base64, Self::Number, Self::Id]
                .into_iter()
                .find(|kind| kind.word() == word),
        }
    }
}

impl Read for MaskKind {
    fn read(kind: Node<'_>) -> Result<Self, Invalid> {
        kind.as_str().and_then(|word| Self::from_word(&word)).ok_or_else(|| kind.must_be("a kind of mask"))
    }
}

impl Mask {
    pub const TEXT: &str = "[redacted]";
    /// `[redacted]**`
    pub const BASE64: &str = "W3JlZGFjdGVkXSoq";

    /// Whether a text shows that a secret was masked in it.
    pub fn is_in(text: &str) -> bool {
        text.contains(Self::TEXT) || text.contains(Self::BASE64)
    }
}

impl Redacted {
    /// The positions of the events that it names.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.lines.iter().map(|line| line.position)
    }

    pub(super) fn write(&self, event: Object) -> Object {
        let line = |line: &MaskedLine| {
            let masks =
                line.masks.iter().map(|mask| json!([mask.bytes.start, mask.bytes.len(), mask.kind.word()]));
            json!({"position": line.position, "sha256": line.sha256, "masks": Vec::from_iter(masks)})
        };
        event
            .put_some("reason", self.reason.as_ref())
            .put_some("by", self.by.as_ref())
            .put("lines", Vec::from_iter(self.lines.iter().map(line)))
    }
}

/// Reads the position that a tombstone follows. Earlier formats let a chain jump to the last number that JSON is sure
/// to keep, and such a conversation must still take a tombstone.
pub(super) fn read_end(node: Node<'_>) -> Result<Position, Invalid> {
    node.raw()
        .parse::<i64>()
        .ok()
        .and_then(|end| u64::try_from(end).ok())
        .map_or_else(|| node.read(), |end| Ok(end.into()))
}

/// Stores of earlier formats may have any value under this key, and their events must stay valid.
pub(super) fn read_by(event: Node<'_>) -> Option<String> {
    event.get("by").and_then(|by| by.read().ok())
}

impl Read for Redacted {
    fn read(event: Node<'_>) -> Result<Self, Invalid> {
        Ok(Self { reason: event.optional("reason")?, by: read_by(event), lines: event.field("lines")? })
    }
}

impl Read for MaskedLine {
    fn read(line: Node<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            position: read_end(line.need("position")?)?,
            sha256: line.field("sha256")?,
            masks: line.field("masks")?,
        })
    }
}

impl Read for Mask {
    fn read(mask: Node<'_>) -> Result<Self, Invalid> {
        let [start, len, kind] = Vec::from_iter(mask.of_type(Type::Array)?.items().take(4))[..] else {
            return Err(mask.must_be("an offset, a length and a kind"));
        };
        let start = start.read::<u64>()? as usize;
        Ok(Self { bytes: start..start.saturating_add(len.read::<u64>()? as usize), kind: kind.read()? })
    }
}

impl MaskedLine {
    /// The hash by which a record names a substitute.
    pub fn hash(substitute: &str) -> Head {
        Head::from_bytes(Sha256::digest(substitute).into())
    }

    /// The line's substitute, or `None` if the masks do not fit it. The line may be a substitute itself.
    pub fn substitute(line: &str, masks: &[Mask]) -> Option<String> {
        let digest = Head::from_bytes(Head::digest_of(line));
        Some(format!("{},\"redacted\":\"{digest}\"}}", Self::masked_members(line, masks)?))
    }

    /// The line's [members](Head::members_of) with the masks in place.
    pub fn masked_members(line: &str, masks: &[Mask]) -> Option<String> {
        let members = Head::members_of(line);
        let mut masked = String::new();
        let mut done = 0;
        for Mask { bytes, kind } in masks {
            masked += members.get(done..bytes.start)?;
            let covered = members.get(bytes.clone())?;
            match kind.text(covered.len()) {
                Some(text) => masked += &text,
                None => masked += EventId::unchecked(covered).given_up().as_str(),
            }
            done = bytes.end;
        }
        masked += members.get(done..)?;
        Some(masked)
    }
}

impl EventId {
    /// What a redacted delta has in place of this ID.
    ///
    /// A delta holds a few characters, so with the rest of its line and its digest anybody could find them by trying.
    /// Without its ID they would have to guess the ID's random bits too. The hash still lets a retry be recognised.
    pub(crate) fn given_up(&self) -> Self {
        let prefix = if self.as_str().starts_with("evt_") { "evt_" } else { "" };
        Self::unchecked(&format!("{prefix}{}", Uuid::derive(self.as_str().as_bytes())))
    }

    /// Whether its form is one that has enough random bits to keep a delta from being guessed.
    pub(crate) fn looks_random(&self) -> bool {
        /// opencode's have 14 random letters and digits after a time.
        const OPENCODE_ID_BYTES: usize = 30;
        match uuid::Uuid::try_parse(self.as_str()) {
            Ok(uuid) => matches!(uuid.get_version_num(), 4 | 7),
            Err(_) => self.as_str().starts_with("evt_") && self.as_str().len() >= OPENCODE_ID_BYTES,
        }
    }

    /// A version 7 UUID with all of its 74 bits random, where [`generate`](Self::generate) spends 42 on a counter.
    pub(crate) fn generate_for_delta() -> Self {
        uuid::Uuid::new_v7(uuid::Timestamp::now(uuid::NoContext)).into()
    }
}
