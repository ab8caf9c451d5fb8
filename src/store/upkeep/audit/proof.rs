//! Proofs: some lines of a conversation, with just the hashes that tie them to its head.
//!
//! ```text
//! position   1     2      3      4      5
//! step             line   hash   line   hash
//!                ^ start                     ^ head, which an anchor vouches for
//! ```

use serde::{Deserialize, Serialize};

use super::report::{Anchor, Problem};
use crate::error::{Error, Result};
use crate::event::{ConversationId, Event, Head, Position, Record, Refusal};
use crate::log::Link;
use crate::store::conversation::{Conversation, Extent};
use crate::store::mode::Mode;

/// Shows some messages' lines to somebody who has an [`Anchor`], and nothing else of the conversation.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// chat.user("Refund 10 euros")?;
/// chat.user("My address is private")?;
/// let anchor = chat.anchor()?;
///
/// let proof = chat.prove([&chat.transcript().all()?[0].id])?;
/// let proved = proof.verify(&[anchor])?; // needs no store
/// assert!(proved.len() == 1 && proved[0].event.as_json().contains("10 euros"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proof {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position of the anchor that it is for.
    pub position: Position,
    /// The head there.
    pub head: Head,
    start: ProofStart,
    steps: Vec<ProofStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct ProofStart {
    position: Position,
    head: Head,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ProofStep {
    Line(String),
    Sha256(Head),
}

impl<M: Mode> Conversation<M> {
    /// A proof of the events behind these messages of the transcript. It leads to this handle's position, so call it
    /// [`at`](Self::at) that of the anchor which is to check it.
    ///
    /// # Errors
    /// A refusal if there is no such message, and [`Error::Unsupported`] if one was masked: nothing proves what a
    /// masked line says.
    pub fn prove(&self, message_ids: impl IntoIterator<Item = impl Into<String>>) -> M::Answer<Proof> {
        let message_ids = Vec::from_iter(message_ids.into_iter().map(Into::into));
        self.run(move |chat| prove(&chat.at(chat.position()?), &message_ids))
    }
}

fn prove(chat: &Conversation, message_ids: &[String]) -> Result<Proof> {
    let mut shown = Vec::new();
    for id in message_ids {
        let unknown = || Refusal::invalid(format!("`{}` has no message `{id}`", chat.id()));
        shown.extend(chat.explain(id)?.ok_or_else(unknown)?);
    }
    shown.sort();
    let first = *shown.first().ok_or_else(|| Refusal::invalid("name at least one message to prove"))?;

    let Extent { mut history, last } = chat.evidence()?;
    let start = history.link_at(first.previous())?;
    let mut steps = Vec::new();
    for position in (first.get()..=last.get()).map(Position::from) {
        let line = history.line(position, last)?;
        if shown.binary_search(&position).is_err() {
            steps.push(ProofStep::Sha256(Head::from_bytes(Head::digest_of(line))));
        } else if chat.scope.show_line(chat.whole_id(), line) != line {
            let reason = format!("the event at position {position} is from a conversation outside the scope");
            return Err(Refusal::forbidden(reason).into());
        } else if Head::split_redacted(line).is_none() {
            steps.push(ProofStep::Line(line.to_owned()));
        } else {
            return Err(Error::Unsupported(format!(
                "the event at position {position} was masked, so it cannot be proved"
            )));
        }
    }
    let Link { position, head } = history.link_at(last)?;
    let start = ProofStart { position: start.position, head: start.head };
    Ok(Proof { conversation_id: chat.whole_id().clone(), position, head, start, steps })
}

impl Proof {
    /// The events that it shows, if one of the anchors vouches for them. It needs no store.
    ///
    /// # Errors
    /// Why it proves nothing.
    pub fn verify(&self, anchors: &[Anchor]) -> Result<Vec<Record>, Problem> {
        let fault = |message: &str| Problem::of(&self.conversation_id, Some(self.position), message);
        let is_its_anchor = |anchor: &&Anchor| {
            anchor.conversation_id == self.conversation_id && anchor.position == self.position
        };
        let mut its_anchors = anchors.iter().filter(is_its_anchor).peekable();
        if its_anchors.peek().is_none() {
            return Err(fault("no anchor is for this position; make the proof at that of the anchor"));
        }
        if its_anchors.any(|anchor| anchor.head != self.head) {
            return Err(fault("the proof's head is not the one that was anchored"));
        }
        if self.start.position.get().checked_add(self.steps.len() as u64) != Some(self.position.get()) {
            return Err(fault("the proof does not have one step for each position"));
        }

        let mut link = Link { position: self.start.position, head: self.start.head };
        let mut proved = Vec::new();
        for step in &self.steps {
            match step {
                ProofStep::Sha256(digest) => {
                    link = Link {
                        position: link.position.next(),
                        head: link.head.after_digest(digest.to_bytes()),
                    };
                }
                // It would stand in the chain for whatever hash it claims.
                ProofStep::Line(line) if Head::split_redacted(line).is_some() => {
                    return Err(fault("the proof shows a masked line, and nothing proves what that says"));
                }
                ProofStep::Line(line) => {
                    link = link.after(line);
                    let event =
                        Event::restore(line).map_err(|_| fault("the proof shows a line that is no event"))?;
                    proved.push(Record { position: link.position, event });
                }
            }
        }
        if link.head != self.head {
            return Err(fault("the proof's steps do not lead to its head"));
        }
        if proved.is_empty() { Err(fault("the proof shows no line")) } else { Ok(proved) }
    }
}
