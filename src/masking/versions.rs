//! Telling that an event is a later version of a masked message, and masking it alike.
//!
//! A stream's final message has the ID of its deltas, and a client that saves a message again gives it the same ID. An
//! import names a message anew when it has grown, but gives it the same time. So each of those is a *name* of a message.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::encodings::are_groups;
use super::line::{masks_in, without_overlaps};
use super::secrets::Secrets;
use super::stencil::{Stencil, Text, unspell};
use crate::event::{Body, Event, Mask, MaskKind, MaskedLine, Position, Refusal};
use crate::json::Doc;

/// Where a conversation has masked lines, and the records that say how they were masked.
#[derive(Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct MaskedLines {
    /// By a hash of each name of their messages.
    lines: BTreeMap<u64, Vec<Position>>,
    pub records: Vec<Position>,
}

impl MaskedLines {
    pub fn note(&mut self, position: Position, event: &Event) {
        if matches!(event.body(), Body::Redacted(record) if !record.lines.is_empty()) {
            self.records.push(position);
        } else if event.is_redacted() {
            names(event).into_iter().for_each(|name| self.lines.entry(name).or_default().push(position));
        }
    }

    /// The masked lines of which an event may be a later version, in order.
    pub fn versions_of(&self, event: &Event) -> Vec<Position> {
        let is_whole = match event.body() {
            Body::Message(_) => true,
            Body::Session(session) => !session.is_delta(),
            _ => false,
        };
        if self.lines.is_empty() || !is_whole {
            return Vec::new();
        }
        let positions = names(event).into_iter().filter_map(|name| self.lines.get(&name)).flatten();
        BTreeSet::from_iter(positions.copied()).into_iter().collect()
    }
}

fn names(event: &Event) -> Vec<u64> {
    let by_id = |id: &str| xxh3_64(id.as_bytes());
    let by_time = event.occurred_at().map(|time| time.millis().cast_unsigned());
    match event.body() {
        Body::Content(content) => vec![by_id(content.message_id.as_str())],
        Body::Message(message) => {
            let id =
                event.with_parsed_message(|parsed| Some(by_id(message.transcript_id(event.id(), parsed?))));
            id.into_iter().chain(by_time).collect()
        }
        Body::Session(session) => {
            let data = session.data();
            let doc = data.doc();
            let ids = ["messageID", "assistantMessageID"].into_iter().filter_map(|key| doc.root().text(key));
            ids.map(|id| by_id(&id)).chain(by_time.filter(|_| !session.is_delta())).collect()
        }
        _ => Vec::new(),
    }
}

/// The event with what shows through the stencils masked, or `None` if nothing does. `masked` are their lines.
pub(crate) fn carry_over(
    event: &Event,
    stencils: &[Stencil],
    masked: &[String],
) -> Result<Option<Event>, Refusal> {
    let line = event.as_json();
    let doc = Doc::parse_stored(line)?;
    let values =
        [&["event", "message"][..], &["event", "native"], &["event", "data"]].map(|path| doc.root().at(path));
    let mut texts = Vec::from_iter(values.iter().flatten().flat_map(|value| Text::all_in(line, *value)));
    texts.retain(|text| !masked.iter().any(|line| text.is_in(line)));

    let found = BTreeSet::from_iter(stencils.iter().flat_map(|stencil| stencil.secrets_in(&texts)));
    let Some(secrets) = Secrets::of_found(found.into_iter().filter_map(unspell)) else { return Ok(None) };
    let mut masks = without_overlaps(masks_in(event, &secrets));
    masks.retain(|mask| values.iter().flatten().any(|value| value.range().contains(&mask.bytes.start)));
    // A stencil does not tell what its holes were, and a file must stay base64.
    if masked.iter().any(|line| line.contains(Mask::BASE64)) {
        for mask in masks.iter_mut().filter(|mask| mask.kind == MaskKind::Text) {
            if unspell(&line[mask.bytes.clone()]).is_some_and(|covered| are_groups(&covered)) {
                mask.kind = MaskKind::Base64;
            }
        }
    }
    match MaskedLine::masked_members(line, &masks) {
        Some(members) if !masks.is_empty() => Event::from_json(&format!("{members}}}")).map(Some),
        _ => Ok(None),
    }
}
