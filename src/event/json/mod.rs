//! JSON that is kept as text.
//!
//! Evidence must keep its key order, number spelling and lone surrogates, and must not hide a repeated key.
//! A tree of values can do none of that, so [`Doc`] indexes the text in place and [`Node`] reads from it.

mod node;
mod object;
mod same;
mod scan;
mod text;

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

pub(crate) use node::{Node, Read};
pub(crate) use object::Object;
pub(super) use scan::plain_prefix;
pub(crate) use scan::{Doc, Type};
pub use text::Text;

use super::Refusal;

/// One JSON value, kept as it was written but for the white space between its tokens.
///
/// `==` compares the text. It serializes and deserializes with `serde_json` only.
///
/// ```
/// let json = chatledger::Json::parse(r#"{ "z": 1.0, "a": 9007199254740993 }"#)?;
/// assert_eq!(json.as_str(), r#"{"z":1.0,"a":9007199254740993}"#);
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Reads JSON text. Refuses a key that is repeated in one object, and more than 512 levels of nesting.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Ok(Doc::parse(text)?.root().to_json())
    }

    /// Serializes a value, under the rules of [`Json::parse`].
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, Refusal> {
        let text =
            serde_json::to_string(value).map_err(|error| Refusal::invalid(format!("not JSON: {error}")))?;
        Self::parse(&text)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// The value as a `T`, or `None` if it has another shape.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.as_str()).ok()
    }

    /// Wraps text that this crate scanned or wrote.
    pub(super) fn trusted(text: String) -> Self {
        Self(RawValue::from_string(text).unwrap_or_default())
    }

    pub(crate) fn string(text: &str) -> Self {
        Self(serde_json::value::to_raw_value(text).unwrap_or_default())
    }

    pub(crate) fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        Self(serde_json::value::to_raw_value(&items).unwrap_or_default())
    }

    pub(crate) fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// The value as views show it: each lone surrogate is U+FFFD.
    pub(crate) fn mended(&self) -> Self {
        text::mend(self.as_str()).map_or_else(|| self.clone(), Self::trusted)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get()).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests;
