//! Files of anchors.

use std::io::Read;

use super::values::{Reader, Values};
use super::{Found, Place, Source};
use crate::error::{Error, Result};
use crate::event::{Node, Refusal};
use crate::store::Anchor;

impl Reader for Vec<Anchor> {
    fn value(&mut self, _: Place, value: Node<'_>, _: &mut Found) -> Result<(), Refusal> {
        self.push(Anchor::new(
            value.field("conversationId")?,
            value.field("position")?,
            value.field("head")?,
        ));
        Ok(())
    }
}

impl Anchor {
    /// Reads serialized anchors: one to a line, or an array.
    ///
    /// # Errors
    /// A refusal that names the line and the field of the first that is malformed.
    pub fn read_all(input: impl Read) -> Result<Vec<Self>> {
        let (mut values, mut found) = (Values::of_items(input, Vec::new()), Found::default());
        while values.read(&mut found)? && found.batch.is_empty() {}
        match found.batch.into_iter().next() {
            Some((place, Err(Error::Refused(refusal)))) => Err(refusal.after(place).into()),
            _ => Ok(values.reader),
        }
    }
}
