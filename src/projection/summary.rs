//! The summary: what a list of conversations shows of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Change, Cue, Projection, Role, Roll, Slot, Status};
use crate::event::{Amount, Body, Opening, Record, SessionFact, Speech, StepEdit, Tokens};

const TITLE_CHARS: usize = 80;

/// A conversation's status, labels, title, length and spending.
///
/// Its serialized form is its state, for checkpoints, and may change with [`Projection::VERSION`].
///
/// ```
/// use chatledger::{Event, Projection, ProviderMessage, Record, Summary};
///
/// let mut summary = Summary::default();
/// summary.apply(&Record::new(1, Event::new(&"c".parse()?, ProviderMessage::user("Where is\nmy order?"))?));
/// assert_eq!((summary.title(), summary.message_count()), (Some("Where is my order?"), 1));
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// One status for all runs.
    pub status: Status,
    /// The latest value of each label.
    pub labels: BTreeMap<String, String>,
    /// All tokens that events report. Those of rewound messages count, since they were spent.
    pub tokens: Tokens,
    /// All cost that events report, likewise.
    pub cost: f64,
    /// The first user message that has text, and how that begins.
    opening: Option<(Slot, String)>,
    roll: Roll,
}

impl Summary {
    /// The `title` label, else up to 80 characters of the first user text, on one line.
    pub fn title(&self) -> Option<&str> {
        self.labels.get("title").or(self.opening.as_ref().map(|(_, text)| text)).map(String::as_str)
    }

    /// The length of the transcript.
    pub fn message_count(&self) -> usize {
        self.roll.len()
    }

    fn count(&mut self, cue: Cue, body: &Body, speech: Option<&Speech<'_>>) {
        match self.roll.take(cue) {
            Change::Opened(slot) if self.opening.is_none() && self.roll.role(slot) == Role::User => {
                let title = match (body, speech) {
                    (_, Some(speech)) => shortened(&speech.text()),
                    (Body::Session(session), _) => prompt(&session.fact).and_then(shortened),
                    _ => None,
                };
                self.opening = title.map(|title| (slot, title));
            }
            Change::HiddenFrom(first) => drop(self.opening.take_if(|(slot, _)| *slot >= first)),
            _ => {}
        }
    }
}

impl Projection for Summary {
    const NAME: &str = "chatledger.summary";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: &Record) {
        let (event, body) = (&record.event, record.event.body());
        self.status = self.status.after(body);
        event.with_speech(|speech| Cue::each(event, speech, |cue| self.count(cue, body, speech)));
        match body {
            Body::Meta(meta) => {
                for (key, value) in &meta.changes {
                    match value {
                        Some(value) => self.labels.insert(key.clone(), value.clone()),
                        None => self.labels.remove(key),
                    };
                }
            }
            Body::Message(message) => self.tokens += message.tokens().unwrap_or_default(),
            Body::Session(session) => {
                if let SessionFact::Step(_, StepEdit::Ended(end)) = &session.fact {
                    self.tokens += end.tokens;
                    self.cost = Amount::sum(self.cost, end.cost);
                }
            }
            _ => {}
        }
    }
}

fn prompt(fact: &SessionFact) -> Option<&str> {
    let SessionFact::Open { opening, .. } = fact else { return None };
    if let Opening::Prompt { text, .. } = &**opening { Some(text) } else { None }
}

fn shortened(text: &str) -> Option<String> {
    let mut chars = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut title: String = chars.by_ref().take(TITLE_CHARS).collect();
    if chars.next().is_some() {
        title.pop();
        title.push('…');
    }
    Some(title).filter(|title| !title.is_empty())
}
