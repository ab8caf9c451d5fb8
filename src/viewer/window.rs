//! The sections around a position.
//!
//! Each has a *revision*, a word that changes whenever what is shown of it may have. The page names the revisions
//! that it holds, and those sections are neither read nor sent again. So a token costs its own message, and a late
//! result reaches a call however far up the page that is.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::block::ShownMessage;
use super::mark::{Marker, MarkerKind};
use super::sections::{Around, Section, Sections};
use super::standing::epoch;
use crate::api::{ApiError, Operation, Workload};
use crate::{ConversationId, Position, Store};

/// On each side of the middle one.
const MOST_SECTIONS: usize = 200;

/// The sections around a position.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShowSections {
    conversation_id: ConversationId,
    at: u64,
    around: u64,
    earlier: usize,
    later: usize,
    /// Revisions, with spaces between them.
    #[serde(default)]
    known: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownSections {
    sections: Vec<ShownSection>,
    has_earlier: bool,
    has_later: bool,
}

#[derive(Debug, Serialize)]
struct ShownSection {
    revision: String,
    /// Left out if the page knows the revision. It is serialized at once, so that only excerpts stay in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SectionBody<'a> {
    start: Position,
    end: Position,
    message: Option<ShownMessage<'a>>,
    is_redacted: bool,
    marks: Vec<Marker>,
}

impl Operation for ShowSections {
    type Output = ShownSections;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<ShownSections, ApiError> {
        let around = Around {
            position: self.around.into(),
            earlier: self.earlier.min(MOST_SECTIONS),
            later: self.later.min(MOST_SECTIONS),
        };
        let mut found = Sections::of(&store.conversation(&self.conversation_id)?.at(self.at), around)?;
        let known: HashSet<_> = self.known.split(' ').collect();
        let mut sections = Vec::new();
        for index in 0..found.list.len() {
            let revision = revision(&found.list[index], epoch(found.tip()), self.at);
            let body = if known.contains(&*revision) { None } else { Some(read(&mut found, index)?) };
            sections.push(ShownSection { revision, body });
        }
        Ok(ShownSections { sections, has_earlier: found.has_earlier, has_later: found.has_later })
    }
}

/// Lengths stand in for positions, since a hundred revisions have to fit into an address.
fn revision(section: &Section, epoch: Position, at: u64) -> String {
    let start = section.start;
    let last_own = section.own.last().map_or(start, |range| *range.end());
    // Any later event may be the end of its run, after which an open call no longer reads as running.
    let last_change = if section.has_open_call { at.into() } else { last_own };
    format!("{start}.{}.{}.{epoch}", section.end.since(start), last_change.since(start))
}

fn read(sections: &mut Sections, index: usize) -> Result<Box<RawValue>, ApiError> {
    let Section { start, end, .. } = sections.list[index];
    let floor = sections.tip().floor();
    let mut marks = Vec::new();
    if start < floor {
        marks.push(Marker { position: floor, kind: MarkerKind::Deleted });
    }
    let scope = sections.scope().clone();
    let message = sections.read(index, |record| marks.extend(Marker::of(record, &scope)))?;
    let is_redacted = message.as_ref().is_some_and(|message| message.redacted);
    let message = message.as_ref().map(|it| ShownMessage::of(it, sections.is_abandoned(index, it)));
    let body = SectionBody { start, end, message, is_redacted, marks };
    to_raw_value(&body).map_err(ApiError::internal)
}
