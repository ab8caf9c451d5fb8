//! The text of an ID. It is held in place if it is no longer than a UUID, so most events allocate only their line.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use arrayvec::ArrayString;
use bincode::de::read::Reader;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

const SHORT_BYTES: usize = 36;

#[derive(Clone)]
pub(super) enum Name {
    Short(ArrayString<SHORT_BYTES>),
    Long(Arc<str>),
}

impl From<&str> for Name {
    #[inline]
    fn from(text: &str) -> Self {
        ArrayString::from(text).map_or_else(|_| Self::Long(text.into()), Self::Short)
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Short(text) => text,
            Self::Long(text) => text,
        }
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl Encode for Name {
    fn encode<E: bincode::enc::Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (**self).encode(encoder)
    }
}

impl<C> Decode<C> for Name {
    fn decode<D: bincode::de::Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        // Opening a large store decodes thousands, so the usual ones get no allocation.
        let len = usize::decode(decoder)?;
        decoder.claim_bytes_read(len)?;
        let mut short = [0; SHORT_BYTES];
        let bytes = if len <= SHORT_BYTES { &mut short[..len] } else { &mut vec![0; len][..] };
        decoder.reader().read(bytes)?;
        Ok(str::from_utf8(bytes).map_err(|inner| DecodeError::Utf8 { inner })?.into())
    }
}
