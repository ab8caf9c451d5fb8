//! Writes a JSON object, member by member.

use serde::Serialize;

use super::value::Json;

#[must_use]
pub(crate) struct Object {
    /// All but the closing brace.
    text: Vec<u8>,
}

impl Default for Object {
    fn default() -> Self {
        /// Most are parts of an event's line, and this spares them growing step by step.
        const USUAL_BYTES: usize = 256;
        let mut text = Vec::with_capacity(USUAL_BYTES);
        text.push(b'{');
        Self { text }
    }
}

impl Object {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a member. The value must be one whose serialization cannot fail.
    pub fn put(mut self, key: &str, value: impl Serialize) -> Self {
        self.key(key);
        self.write(&value);
        self
    }

    pub fn put_some(self, key: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.put(key, value),
            None => self,
        }
    }

    pub fn put_object(mut self, key: &str, value: Object) -> Self {
        self.key(key);
        self.text.extend_from_slice(&value.text);
        self.text.push(b'}');
        self
    }

    /// Adds a member whose value is already JSON text.
    pub fn put_raw(mut self, key: &str, json: &str) -> Self {
        self.key(key);
        self.text.extend_from_slice(json.as_bytes());
        self
    }

    #[expect(clippy::expect_used, reason = "only a map with keys that are not strings fails to serialize")]
    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.text, value).expect("this crate's values serialize");
    }

    fn key(&mut self, key: &str) {
        if self.text.len() > 1 {
            self.text.push(b',');
        }
        self.write(key);
        self.text.push(b':');
    }

    pub fn into_text(mut self) -> String {
        self.text.push(b'}');
        String::from_utf8(self.text).unwrap_or_else(|_| unreachable!("it is made of strings"))
    }

    pub fn into_json(self) -> Json {
        Json::trusted(self.into_text())
    }
}
