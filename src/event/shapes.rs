//! Values that events carry and that the transcript shows as they are.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize, Serializer};

use super::Json;

/// A model, and who serves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Model {
    /// The model's name.
    pub id: String,
    /// The provider's name. Only session events give it.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// A preset, such as a reasoning effort.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

/// A file that comes with a user's message or a tool's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Where it is. Inline content is a `data:` URL, and a provider's file ID is `file-id:<ID>`.
    pub uri: String,
    /// Its media type. That of an image which is known only by its address is `image/*`.
    pub mime: String,
    /// Its file name or title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Where the prompt mentions it: `{start, end, text}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Json>,
}

impl Attachment {
    pub(super) fn new(uri: String, mime: impl Into<String>, name: Option<String>) -> Self {
        Self { uri, mime: mime.into(), name, description: None, source: None }
    }

    pub(super) fn inline(mime: &str, base64: &str, name: Option<String>) -> Self {
        Self::new(format!("data:{mime};base64,{base64}"), mime, name)
    }

    /// The content in base64, if it is inline.
    pub(crate) fn base64(&self) -> Option<&str> {
        let (header, data) = self.uri.strip_prefix("data:")?.split_once(',')?;
        header.ends_with(";base64").then_some(data)
    }
}

/// One piece of what a tool gave back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum ToolOutput {
    /// Text.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
    },
    /// A file, such as a screenshot.
    File(Attachment),
}

/// Tokens used. No token is counted twice, so the five numbers add up to the total.
///
/// It serializes as `{input, output, reasoning, cache: {read, write}}`. opencode allows fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Nested", into = "Nested")]
#[non_exhaustive]
pub struct Tokens {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input: f64,
    /// Output, less the reasoning where the provider counts that apart.
    pub output: f64,
    /// Reasoning.
    pub reasoning: f64,
    /// Input read from the prompt cache.
    pub cache_read: f64,
    /// Input written to the prompt cache.
    pub cache_write: f64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = Amount::sum(self.input, more.input);
        self.output = Amount::sum(self.output, more.output);
        self.reasoning = Amount::sum(self.reasoning, more.reasoning);
        self.cache_read = Amount::sum(self.cache_read, more.cache_read);
        self.cache_write = Amount::sum(self.cache_write, more.cache_write);
    }
}

/// A number that is written as JavaScript writes it: a whole one has no fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Amount(pub f64);

impl Amount {
    /// A sum that stays finite, since JSON has no infinity.
    pub fn sum(a: f64, b: f64) -> f64 {
        (a + b).clamp(f64::MIN, f64::MAX)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 && self.0.abs() < 1e18 {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Nested {
    input: Amount,
    output: Amount,
    reasoning: Amount,
    cache: Cache,
}

#[derive(Serialize, Deserialize)]
struct Cache {
    read: Amount,
    write: Amount,
}

impl From<Tokens> for Nested {
    fn from(it: Tokens) -> Self {
        let cache = Cache { read: Amount(it.cache_read), write: Amount(it.cache_write) };
        Self { input: Amount(it.input), output: Amount(it.output), reasoning: Amount(it.reasoning), cache }
    }
}

impl From<Nested> for Tokens {
    fn from(Nested { input, output, reasoning, cache }: Nested) -> Self {
        let (cache_read, cache_write) = (cache.read.0, cache.write.0);
        Self { input: input.0, output: output.0, reasoning: reasoning.0, cache_read, cache_write }
    }
}
