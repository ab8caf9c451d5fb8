//! Receipts, refusals and the closing summary.

use std::collections::{BTreeMap, HashSet};

use chatledger::{ConversationId, Error, Outcome as Stored, Place, Receipt, Refusal};
use serde_json::json;

use super::feed::{Batch, News};
use crate::failure::{Failure, Outcome, Status};
use crate::terminal::{Terminal, count};

/// Reports what becomes of each event, and sums it up.
pub struct Tally<'a> {
    terminal: &'a mut Terminal,
    prints_receipts: bool,
    appended: u64,
    duplicates: u64,
    pub refused: u64,
    conversations: HashSet<ConversationId, foldhash::fast::RandomState>,
    skipped: BTreeMap<String, u64>,
}

impl<'a> Tally<'a> {
    pub fn new(terminal: &'a mut Terminal, prints_receipts: bool) -> Self {
        let (appended, duplicates, refused, conversations, skipped) = Default::default();
        Self { terminal, prints_receipts, appended, duplicates, refused, conversations, skipped }
    }

    pub fn batch_of(&mut self, news: News) -> Option<Batch> {
        match news {
            News::Batch(batch) => return Some(batch),
            News::Skipped(what, count) => *self.skipped.entry(what).or_default() += count,
        }
        None
    }

    pub fn answers(
        &mut self,
        input: &str,
        places: Vec<Place>,
        answers: Vec<Result<Receipt, Refusal>>,
    ) -> Outcome {
        for (place, answer) in places.iter().zip(&answers) {
            match answer {
                Ok(receipt) => self.receipt(receipt)?,
                Err(refusal) => self.refusal(input, place, refusal)?,
            }
        }
        self.terminal.flush()
    }

    pub fn receipt(&mut self, receipt: &Receipt) -> Outcome {
        if receipt.outcome == Stored::Appended {
            self.appended += 1;
            self.conversations.insert(receipt.conversation_id.clone());
        } else {
            self.duplicates += 1;
        }
        if self.prints_receipts { self.terminal.json(receipt) } else { Ok(()) }
    }

    pub fn refusal(&mut self, input: &str, place: &Place, refusal: &Refusal) -> Outcome {
        self.refused += 1;
        let message = match place.to_string() {
            place if place.is_empty() => format!("{input}: {refusal}"),
            place => format!("{input}, {place}: {refusal}"),
        };
        self.terminal.note(format_args!("error: {message}"));
        if self.prints_receipts {
            let mut receipt = json!({"outcome": refusal.code(), "message": message});
            refusal.position().into_iter().for_each(|position| receipt["position"] = json!(position));
            self.terminal.json(&receipt)?;
        }
        self.terminal.flush()
    }

    pub fn fault(&mut self, input: &str, fault: Option<(Place, Error)>) -> Outcome {
        match fault {
            None => Ok(()),
            Some((place, Error::Refused(refusal))) => self.refusal(input, &place, &refusal),
            Some((_, Error::Io { cause, .. })) => Err(Status::Storage.because(format!("{input}: {cause}"))),
            Some((_, error)) => Err(error.into()),
        }
    }

    pub fn finish(self, outcome: Outcome) -> Outcome {
        let Self { terminal, appended, duplicates, refused, conversations, skipped, prints_receipts } = self;
        terminal.wants_json &= !prints_receipts;
        let mut words = format!(
            "Appended {} to {}",
            count(appended, "event"),
            count(conversations.len(), "conversation")
        );
        words.extend((duplicates > 0).then(|| format!("; {}", count(duplicates, "duplicate"))));
        words.extend((refused > 0).then(|| format!("; {refused} refused")));
        if !skipped.is_empty() {
            let kinds =
                Vec::from_iter(skipped.iter().map(|(what, count)| format!("{what} ({count})"))).join(", ");
            words += &format!("; skipped {}: {kinds}", skipped.values().sum::<u64>());
        }
        let value = json!({
            "appended": appended, "duplicates": duplicates, "refused": refused,
            "conversations": conversations.len(), "skipped": skipped,
        });
        let said = terminal.done(format_args!("{words}."), &value);
        match outcome {
            Err(Failure { status: Status::OutputClosed, .. }) => {
                Err(Status::Storage.because("nobody reads the receipts, so the rest of the input was left"))
            }
            Ok(()) if refused > 0 => Err(Status::Refused.because("")),
            outcome => outcome.and(said),
        }
    }
}
