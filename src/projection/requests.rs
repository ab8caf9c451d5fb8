//! Each request to a model, once, with what it took.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::fold::Projection;
use super::spending::{Counted, Spending};
use crate::event::{Body, Key, Opening, Position, Record, SessionFact, Space, Timestamp};
use crate::message::Tokens;

/// opencode ends a step before it starts the next, unless it was interrupted.
const REMEMBERED_STEPS: usize = 4;

/// Finds the requests to a model among a conversation's records. They add up to its [`Summary`](crate::Summary).
///
/// A reply that is saved again is no new request, and one that is hidden later has been paid for all the same. Its
/// state is small and holds none of the conversation's text.
///
/// ```
/// use chatledger::{Event, Json, Provider, ProviderMessage, Record, Requests};
///
/// let mut reply = ProviderMessage::new(Provider::OpenAi, Json::parse(r#"{"role": "assistant", "content": "Hi"}"#)?);
/// reply.usage = Some(Json::parse(r#"{"prompt_tokens": 12, "completion_tokens": 2}"#)?);
/// let request = Requests::default().count(&Record::new(1, Event::new(&"c".parse()?, reply)?));
/// assert_eq!(request.unwrap().tokens.input, 12.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requests {
    spending: Spending,
    last_counted: Option<Position>,
    /// opencode names the model when a step starts, and its tokens when it ends.
    step_models: VecDeque<(Key, String)>,
}

/// One request to a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The position of the event that reports it.
    pub position: Position,
    /// The position of an earlier report of the same request, whose place this one takes.
    pub corrects: Option<Position>,
    /// That event's own time.
    pub at: Option<Timestamp>,
    /// The model, if the events name it.
    pub model: Option<String>,
    /// The tokens that it took.
    pub tokens: Tokens,
    /// What it cost, if the event says.
    pub cost: Option<f64>,
}

impl Requests {
    /// Takes the next record, and gives the request that it reports, if it does.
    pub fn count(&mut self, record: &Record) -> Option<Request> {
        let Record { position, event } = record;
        if let Body::Session(session) = event.body()
            && let SessionFact::Open { id, opening } = &session.fact
            && let Opening::Step { model, .. } = &**opening
        {
            self.step_models.truncate(REMEMBERED_STEPS - 1);
            self.step_models.push_front((Key::of(Space::Message, id), model.id.clone()));
        }
        // With totals that start from nothing each time, they end as this one request's.
        let (mut tokens, mut cost) = (Tokens::default(), 0.0);
        let counted = self.spending.add(event, &mut tokens, &mut cost)?;
        let corrects = self.last_counted.replace(*position).filter(|_| counted == Counted::Correction);
        let (model, cost) = match event.body() {
            Body::Message(message) => (message.model.clone(), message.cost.map(|_| cost)),
            Body::Session(session) if let SessionFact::Step(step, _) = &session.fact => {
                let known = self.step_models.iter().find(|(key, _)| key == step);
                (known.map(|(_, model)| model.clone()), Some(cost))
            }
            _ => (None, None),
        };
        Some(Request { position: *position, corrects, at: event.occurred_at(), model, tokens, cost })
    }
}

impl Projection for Requests {
    const NAME: &str = "chatledger.requests";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: &Record) {
        self.count(record);
    }
}
