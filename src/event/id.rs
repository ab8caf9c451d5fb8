//! Names of conversations, events, runs, messages and calls.

use std::fmt;

use sha2::{Digest, Sha256};

use super::name::Name;
use super::storable::storable;
use super::textual::textual;

const XID: &str = "1 to 255 visible ASCII characters, with no space";
const UUID: &str = "a UUID of version 1 to 8, in lower case with hyphens";

/// The rule for IDs that come from outside. Folding, with no early exit, lets the compiler test many bytes at once.
pub(super) fn is_xid(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.bytes().fold(true, |ok, byte| ok & byte.is_ascii_graphic())
}

/// Declares an ID that is text which passes a test.
macro_rules! external_id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Name);

        impl $name {
            /// A new ID: a version 7 UUID.
            pub fn generate() -> Self {
                Uuid::generate().into()
            }

            /// The ID as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            #[inline]
            pub(super) fn parse(text: &str) -> Option<Self> {
                $valid(text).then(|| Self(text.into()))
            }
        }

        impl From<Uuid> for $name {
            fn from(id: Uuid) -> Self {
                uuid::Uuid::from(id).into()
            }
        }

        impl From<uuid::Uuid> for $name {
            fn from(id: uuid::Uuid) -> Self {
                Self((&*id.hyphenated().encode_lower(&mut [0; 36])).into())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }

        textual!($name, $what, $rule);
        storable!($name);
    };
}

external_id! {
    /// Names a conversation: 1 to 1,024 bytes of Unicode with no control character, but not `.` or `..`, which no URL
    /// can name.
    ///
    /// IDs are compared byte for byte, with no folding of case and no normalization.
    ConversationId, "a conversation ID", "1 to 1,024 bytes of text with no control character, and not `.` or `..`",
    is_conversation_id
}

impl ConversationId {
    pub(crate) const MOST_BYTES: usize = 1024;
}

fn is_conversation_id(text: &str) -> bool {
    let is_free_text =
        || (1..=ConversationId::MOST_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    (is_xid(text) || is_free_text()) && !matches!(text, "." | "..")
}

external_id! {
    /// Names one set of facts in a conversation, for ever: 1 to 255 characters in U+0021..U+007E.
    ///
    /// Agent-run, tool-execution and content events need a UUID.
    EventId, "an event ID", XID, is_xid
}

external_id! {
    /// Names a streamed message within its run: 1 to 255 characters in U+0021..U+007E.
    MessageId, "a message ID", XID, is_xid
}

external_id! {
    /// Names a model's tool call within its run: 1 to 255 characters in U+0021..U+007E.
    ToolCallId, "a tool call ID", XID, is_xid
}

impl EventId {
    /// For an ID whose syntax is another rule's.
    pub(crate) fn unchecked(text: &str) -> Self {
        Self(text.into())
    }

    /// Whether it is of the kind that [`Uuid::derive`] gives, as importers' IDs are.
    pub(super) fn is_derived(&self) -> bool {
        Uuid::parse(self.as_str()).is_some_and(|id| uuid::Uuid::from(id).get_version_num() == 8)
    }
}

/// A UUID of version 1 to 8, written in lower case with hyphens.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid([u8; 16]);

impl Uuid {
    /// A new version 7 UUID. Within one process, each is greater than the last.
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().into_bytes())
    }

    /// The version 8 UUID that a name always gives.
    pub(crate) fn derive(name: &[u8]) -> Self {
        let digest = Sha256::digest(name);
        let bytes = std::array::from_fn(|index| digest[index]);
        Self(uuid::Builder::from_custom_bytes(bytes).into_uuid().into_bytes())
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }

    pub(crate) fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
        let bytes: &[u8; 36] = text.as_ref().try_into().ok()?;
        let lower = bytes.iter().fold(true, |ok, byte| ok & !byte.is_ascii_uppercase());
        let known = matches!((bytes[14], bytes[19]), (b'1'..=b'8', b'8' | b'9' | b'a' | b'b'));
        uuid::Uuid::try_parse_ascii(bytes).ok().filter(|_| lower && known).map(|id| Self(id.into_bytes()))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&uuid::Uuid::from_bytes(self.0), formatter)
    }
}

impl From<Uuid> for uuid::Uuid {
    fn from(id: Uuid) -> Self {
        Self::from_bytes(id.0)
    }
}

textual!(Uuid, "the ID", UUID);
storable!(Uuid);

/// Names a run of an agent: a [`Uuid`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

impl RunId {
    /// A new ID: a version 7 UUID.
    pub fn generate() -> Self {
        Uuid::generate().into()
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        Uuid::parse(text).map(Self::from)
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }
}

impl From<Uuid> for RunId {
    fn from(id: Uuid) -> Self {
        Self(id)
    }
}

impl From<RunId> for Uuid {
    fn from(id: RunId) -> Self {
        id.0
    }
}

impl From<RunId> for uuid::Uuid {
    fn from(id: RunId) -> Self {
        id.0.into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, formatter)
    }
}

textual!(RunId, "a run ID", UUID);
storable!(RunId);
