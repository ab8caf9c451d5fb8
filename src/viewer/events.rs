//! The evidence for a message: a row for each of its events, and for each other event of its section.

use serde::{Deserialize, Serialize};

use super::excerpt::{TextAddress, gist, short};
use super::sections::{Around, Sections};
use crate::api::{ApiError, Operation, Workload};
use crate::json::{Doc, Node};
use crate::{ConversationId, Head, Position, Store};

const PAGE: usize = 200;

/// A page of the events of the section that holds a position.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListEvents {
    conversation_id: ConversationId,
    at: u64,
    around: u64,
    #[serde(default)]
    page: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventRows {
    /// How many events made the message, and how many others its section has.
    own: usize,
    others: usize,
    /// The last one, if a later one was asked for.
    page: usize,
    page_size: usize,
    rows: Vec<EventRow>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct EventRow {
    position: Position,
    name: String,
    gist: Option<String>,
    is_own: bool,
    is_redacted: bool,
    line: UnsentLine,
}

/// Most rows are never opened, so none of a line is sent unasked.
#[derive(Debug, Serialize)]
struct UnsentLine {
    source: String,
    bytes: usize,
}

impl Operation for ListEvents {
    type Output = EventRows;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<EventRows, ApiError> {
        let chat = store.conversation(&self.conversation_id)?.at(self.at);
        let sections = Sections::of(&chat, Around::only(self.around.into()))?;
        let section = &sections.list[0];
        let first = section.start.max(sections.tip().floor().next());
        let own = section.own.iter().flat_map(|range| range.start().get()..=range.end().get());
        let late = own.clone().filter(|position| *position > section.end.get());
        let positions = (first.get()..=section.end.get()).chain(late);

        let count = positions.clone().count();
        let page = self.page.min(count.saturating_sub(1) / PAGE);
        let wanted: Vec<_> = positions.skip(page * PAGE).take(PAGE).collect();
        let mut rows = Vec::new();
        for run in wanted.chunk_by(|one, next| one + 1 == *next) {
            for (position, line) in run.iter().zip(chat.lines(run[0] - 1)?) {
                let position = Position::from(*position);
                rows.push(EventRow::of(position, &line?, section.owns(position))?);
            }
        }
        let own = own.count();
        Ok(EventRows { own, others: count - own, page, page_size: PAGE, rows })
    }
}

impl EventRow {
    fn of(position: Position, line: &str, is_own: bool) -> Result<Self, ApiError> {
        let doc = Doc::parse_stored(line).map_err(|_| ApiError::internal("a stored line is not JSON"))?;
        Ok(Self {
            position,
            name: name(doc.root()),
            gist: match doc.root().at(&["event", "set"]) {
                Some(labels) => Some(short(labels.raw()).to_owned()),
                None => doc.root().get("event").and_then(gist),
            },
            is_own,
            is_redacted: Head::split_redacted(line).is_some(),
            line: UnsentLine { source: TextAddress::Event(position).to_string(), bytes: line.len() },
        })
    }
}

/// Such as `message.text.delta`, `user message (openai)` or `custom billing`.
fn name(line: Node<'_>) -> String {
    let word = |path: &[&str]| Some(short(&line.at(path)?.as_str()?).to_owned());
    let family = word(&["kind"]).unwrap_or_default();
    let Some(kind) = word(&["event", "kind"]).or_else(|| word(&["event", "type"])) else {
        let role = word(&["event", "message", "role"]).or_else(|| word(&["event", "message", "type"]));
        return match (role, word(&["event", "format"])) {
            (Some(role), Some(format)) => format!("{role} {family} ({format})"),
            _ => family,
        };
    };
    if family == "custom" {
        return format!("custom {kind}");
    }
    kind.trim_start_matches("interaction.").trim_start_matches("session.next.").to_owned()
}
