//! How far a consumer has come, and the text in which users keep that.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bincode::{Decode, Encode};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{CursorFault, Error, Result};
use crate::log::{Log, Moment, bytes};

/// In base64 that is 256 characters.
const MOST_BYTES: usize = 192;
/// The owner, the checksum, and the tags and lengths of a [`Cursor`].
const FRAMING_BYTES: usize = 8 + 4 + 5;
const _: () = assert!(FRAMING_BYTES + 2 * Moment::MOST_BYTES + 16 <= MOST_BYTES, "some of an ID fits");

/// The default is before all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Cursor {
    /// The consumer has the conversations as of this moment, but for those in the front.
    pub(super) since: Option<Moment>,
    pub(super) front: Option<Front>,
}

/// The first conversations by ID, which a consumer has as of a later moment than the rest.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Front {
    /// With the feed's prefix before it, this is the lowest ID that is not among them.
    pub end: String,
    pub moment: Moment,
}

impl Cursor {
    /// That of a consumer who has all there is now.
    pub fn at_end(log: &dyn Log, prefix: &str) -> Result<Self> {
        Ok(Self { since: Some(log.now(prefix)?), front: None })
    }

    /// Whether it has all conversations as of one moment, which the last batch of a pass brings about.
    pub fn is_caught_up(&self) -> bool {
        self.since.is_some() && self.front.is_none()
    }

    /// Whether the log still has all that the consumer holds.
    pub fn is_honoured(&self, log: &dyn Log, prefix: &str) -> Result<bool> {
        self.latest().map_or(Ok(true), |moment| log.has_passed(prefix, moment))
    }

    pub(super) fn latest(&self) -> Option<&Moment> {
        self.front.as_ref().map(|front| &front.moment).or(self.since.as_ref())
    }

    pub fn to_text(&self, log: &dyn Log, prefix: &str) -> String {
        let mut cursor = self.clone();
        if let Some(Front { end, moment }) = &mut cursor.front {
            // A shorter front only makes some conversations come again.
            let moments_bytes = moment.0.len() + self.since.as_ref().map_or(0, |since| since.0.len());
            end.truncate(end.floor_char_boundary(MOST_BYTES - FRAMING_BYTES - moments_bytes));
        }
        let bytes = bytes::with_crc(bytes::encode(&(owner(log, prefix), cursor)));
        assert!(bytes.len() <= MOST_BYTES, "a log's moment is too long");
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn from_text(text: &str, log: &dyn Log, prefix: &str) -> Result<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok().filter(|bytes| bytes.len() <= MOST_BYTES);
        match bytes.as_deref().and_then(bytes::checked).and_then(bytes::decode::<([u8; 8], Self)>) {
            Some((found, cursor)) if found == owner(log, prefix) && cursor.has_sound_moments() => Ok(cursor),
            _ => Err(Error::CursorInvalid(CursorFault::Foreign)),
        }
    }

    fn has_sound_moments(&self) -> bool {
        self.since.iter().chain(self.latest()).all(|moment| moment.0.len() <= Moment::MOST_BYTES)
    }
}

/// Stands for one feed: a store, and a prefix in it.
fn owner(log: &dyn Log, prefix: &str) -> [u8; 8] {
    let mut owner = xxh3_64_with_seed(prefix.as_bytes(), xxh3_64(&log.id().0)).to_le_bytes();
    // The text then begins with a letter, so no command takes it for a flag.
    owner[0] &= 0x3f;
    owner
}
