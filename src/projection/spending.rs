//! Adds up tokens and cost so that each request to a model counts once, however often its reply is stored.
//!
//! | A `message` event with usage that | Is | And so |
//! |---|---|---|
//! | Replaces a message, with the usage that this had | The same reply, saved again | Adds nothing |
//! | Is a stream's final form, directly after another | A correction | Counts in the other's place |
//! | Is anything else | A request of its own | Adds its usage |

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::event::{Body, Event, Key, ProviderMessage, SessionFact, Space, StepEdit};
use crate::message::{Amount, ParsedMessage, Placement, Tokens};

/// An application saves the last few replies again. To remember all would make the totals grow with the conversation.
const REMEMBERED_COUNTS: usize = 64;

/// What the next event's count depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Spending {
    /// A hash of each recent count, with its message's ID. Newest last.
    counted: VecDeque<u64>,
    /// The stream whose final form was the last thing counted, and the totals before that.
    correctable: Option<(Key, Tokens, f64)>,
}

/// What an event has added to the totals.
#[derive(PartialEq, Eq)]
pub(super) enum Counted {
    Request,
    /// A request in the place of the last one.
    Correction,
}

impl Spending {
    pub fn add(&mut self, event: &Event, tokens: &mut Tokens, cost: &mut f64) -> Option<Counted> {
        match event.body() {
            Body::Message(message) if message.usage.is_some() || message.cost.is_some() => {
                event.with_parsed_message(|parsed| self.add_message(event, message, parsed?, tokens, cost))
            }
            Body::Session(session) if let SessionFact::Step(_, StepEdit::Ended(end)) = &session.fact => {
                self.correctable = None;
                *tokens += end.tokens;
                *cost = Amount::sum(*cost, end.cost);
                Some(Counted::Request)
            }
            // The reply has gone on, so its next final form is that of a further round.
            Body::Content(_) | Body::Call(_) | Body::Message(_) => {
                self.correctable = None;
                None
            }
            _ => None,
        }
    }

    fn add_message(
        &mut self,
        event: &Event,
        message: &ProviderMessage,
        parsed: &ParsedMessage<'_>,
        tokens: &mut Tokens,
        cost: &mut f64,
    ) -> Option<Counted> {
        let id = message.transcript_id(event.id(), parsed);
        let is_final_form = message.message_id.is_some() && parsed.placement != Placement::Continues;
        let stream =
            message.run_id.filter(|_| is_final_form).map(|run| Key::of(Space::Message, id).in_run(run));
        let mut counted = None;
        if let Some((_, earlier_tokens, earlier_cost)) = self.correctable.filter(|it| Some(it.0) == stream) {
            (*tokens, *cost) = (earlier_tokens, earlier_cost);
            counted = Some(Counted::Correction);
        }
        self.correctable = stream.map(|stream| (stream, *tokens, *cost));

        // A stream is a request of its own, even one that goes on with a message and takes as much as the one before.
        let may_repeat = parsed.placement == Placement::Replaces && stream.is_none();
        if let Some(more) = message.tokens() {
            let was_counted = self.remember(&format!("{id} {more:?}"));
            if !(may_repeat && was_counted) {
                *tokens += more;
                counted.get_or_insert(Counted::Request);
            }
        }
        if let Some(more) = message.cost {
            let was_counted = self.remember(&format!("{id} {more}"));
            if !(may_repeat && was_counted) {
                *cost = Amount::sum(*cost, more);
                counted.get_or_insert(Counted::Request);
            }
        }
        counted
    }

    /// Says whether it had the count already.
    fn remember(&mut self, count: &str) -> bool {
        let hash = xxh3_64(count.as_bytes());
        let known = self.counted.iter().position(|other| *other == hash);
        self.counted.retain(|other| *other != hash);
        self.counted.push_back(hash);
        self.counted.drain(..self.counted.len().saturating_sub(REMEMBERED_COUNTS));
        known.is_some()
    }
}
