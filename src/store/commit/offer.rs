//! What a job offers: a whole event, or facts whose blanks the committer fills in.

use std::borrow::Cow;

use crate::event::{
    Body, Content, ContentFact, ConversationId, Event, EventId, Record, Refusal, RunFact, RunId, Timestamp,
};
use crate::lifecycle::{self, Receipt, Rules};

pub(in crate::store) enum Offer {
    Event(Event),
    Intent(Intent),
}

/// An event of the recorder. Its sequence, its run's parent and its result's tool follow from the events before it,
/// so they are filled in when it is judged. That keeps the recorder's handles free of state.
pub(in crate::store) struct Intent {
    pub conversation: ConversationId,
    pub id: EventId,
    pub occurred_at: Timestamp,
    pub body: Body,
}

struct Blanks {
    occurred_at: Timestamp,
    sequence: u64,
    parent: Option<RunId>,
    tool: Option<String>,
}

impl From<Event> for Offer {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

impl Offer {
    pub fn conversation(&self) -> &ConversationId {
        match self {
            Self::Event(event) => event.conversation_id(),
            Self::Intent(intent) => &intent.conversation,
        }
    }

    pub fn id(&self) -> &EventId {
        match self {
            Self::Event(event) => event.id(),
            Self::Intent(intent) => &intent.id,
        }
    }

    pub fn body(&self) -> &Body {
        match self {
            Self::Event(event) => event.body(),
            Self::Intent(intent) => &intent.body,
        }
    }

    /// The size of its line; for an intent, roughly.
    pub fn bytes(&self) -> usize {
        const ENVELOPE_BYTES: usize = 400;
        match (self, self.body()) {
            (Self::Event(event), _) => event.as_json().len(),
            (
                _,
                Body::Content(Content {
                    fact: ContentFact::TextDelta(text) | ContentFact::ReasoningDelta(text),
                    ..
                }),
            ) => ENVELOPE_BYTES + text.len(),
            _ => ENVELOPE_BYTES,
        }
    }

    /// The event, as the next one under these rules.
    pub fn event(&self, rules: &Rules) -> Result<Cow<'_, Event>, Refusal> {
        let intent = match self {
            Self::Event(event) => return Ok(Cow::Borrowed(event)),
            Self::Intent(intent) => intent,
        };
        let run = intent.body.run_id().and_then(|id| rules.open_runs().get(&id));
        let blanks = Blanks {
            occurred_at: intent.occurred_at,
            sequence: run.zip(intent.body.sequence()).map_or(1, |(run, (key, _))| run.next_sequence(&key)),
            parent: run.and_then(|run| run.agent.parent),
            tool: match &intent.body {
                Body::Content(Content { fact: ContentFact::ToolResult { id, .. }, .. }) => {
                    run.and_then(|run| run.calls.get(id)).map(|call| call.tool.clone())
                }
                _ => None,
            },
        };
        intent.event(blanks).map(Cow::Owned)
    }

    /// The answer, given that `first` has this ID. An intent is a retry if it can be filled in to say the same.
    pub fn retry(&self, Record { position, event: first }: &Record) -> Result<Receipt, Refusal> {
        let intent = match self {
            Self::Event(event) => return lifecycle::retry(event, *position, first),
            Self::Intent(intent) => intent,
        };
        let blanks = Blanks {
            occurred_at: first.occurred_at().unwrap_or(intent.occurred_at),
            sequence: first.body().sequence().map_or(1, |(_, sequence)| sequence),
            parent: if let Body::AgentRun(run) = first.body() { run.parent_run_id } else { None },
            tool: match first.body() {
                Body::Content(Content { fact: ContentFact::ToolResult { name, .. }, .. }) => {
                    Some(name.clone())
                }
                _ => None,
            },
        };
        lifecycle::retry(&intent.event(blanks)?, *position, first)
    }
}

impl Intent {
    fn event(&self, blanks: Blanks) -> Result<Event, Refusal> {
        let mut body = self.body.clone();
        match &mut body {
            Body::AgentRun(run) => {
                (run.sequence, run.parent_run_id) = (blanks.sequence, run.parent_run_id.or(blanks.parent));
                if let RunFact::CancellationRequested { requested_at: at, .. }
                | RunFact::CancellationAcknowledged { acknowledged_at: at } = &mut run.fact
                {
                    *at = blanks.occurred_at;
                }
            }
            Body::ToolExecution(tool) => tool.sequence = blanks.sequence,
            Body::Content(content) => {
                content.sequence = blanks.sequence;
                if let ContentFact::ToolResult { name, .. } = &mut content.fact {
                    // Without its call the rules refuse it, whatever its name.
                    *name = blanks.tool.unwrap_or_else(|| "unknown".into());
                }
            }
            _ => {}
        }
        Event::with_id(&self.conversation, &self.id, Some(blanks.occurred_at), body)
    }
}
