//! Compares the ends of some conversations in the two stores, and of the relatives that must be copied with them.
//!
//! | The copy lacks | So it also looks at | Because |
//! |---|---|---|
//! | A fork | Its parent | A fork starts from lines that the copy must have |
//! | A deletion | The forks in the source | Afterwards none can be made |
//! | An erasure or a redaction | The forks in the copy | They lose or show the same lines |

use super::Pair;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{History, Link, Origin, Tip, Tips};

#[derive(Default)]
pub(super) struct Plan {
    /// The source's tips of all that were compared.
    pub ours: Tips,
    /// The copy's tips, where it has the conversation with another end.
    pub theirs: Tips,
    /// Those of which the copy has nothing, or a beginning. Last written last.
    pub behind: Vec<ConversationId>,
    pub diverged: Vec<ConversationId>,
}

impl Plan {
    pub fn new(pair: Pair<'_>, mut tips: Vec<(ConversationId, Tip)>) -> Result<Self> {
        let mut plan = Self::default();
        while !tips.is_empty() {
            let compared = plan.behind.len();
            let ends = pair.dest.log.ends(&Vec::from_iter(tips.iter().map(|(id, _)| id)))?;
            for ((conversation, ours), end) in tips.into_iter().zip(ends) {
                plan.compare(pair, conversation, ours, end)?;
            }
            let relatives = plan.relatives(pair, &plan.behind[compared..])?;
            tips = pair.source_tips(relatives.into_iter().filter(|id| !plan.ours.contains_key(id)))?;
        }
        plan.behind.sort_by_key(|conversation| plan.ours[conversation].stamp.commit);
        Ok(plan)
    }

    fn compare(&mut self, pair: Pair<'_>, conversation: ConversationId, ours: Tip, end: Link) -> Result<()> {
        if end != ours.end {
            let theirs = if end == Link::default() { None } else { pair.dest.log.tip(&conversation)? };
            match &theirs {
                Some(theirs) if !is_a_beginning(pair, &conversation, &ours, theirs)? => {
                    self.diverged.push(conversation.clone());
                }
                _ => self.behind.push(conversation.clone()),
            }
            self.theirs.extend(theirs.map(|theirs| (conversation.clone(), theirs)));
        }
        self.ours.insert(conversation, ours);
        Ok(())
    }

    /// Where a conversation that is behind ends in the copy.
    pub fn reached(&self, conversation: &ConversationId) -> Position {
        self.theirs.get(conversation).map_or(Position::ZERO, |theirs| theirs.end.position)
    }

    fn relatives(&self, pair: Pair<'_>, behind: &[ConversationId]) -> Result<Vec<ConversationId>> {
        let mut relatives = Vec::new();
        let mut deleted = Vec::new();
        let mut purged = Vec::new();
        for conversation in behind {
            let (ours, reached) = (&self.ours[conversation], self.reached(conversation));
            if let (Origin::Fork { parent, .. }, Position::ZERO) = (&ours.origin, reached) {
                relatives.push(parent.clone());
            }
            if ours.marks.floor > reached.max(ours.base()) {
                deleted.push(conversation.clone());
            }
            if ours.last_removal() > reached && reached > Position::ZERO {
                purged.push(conversation.clone());
            }
        }
        for (log, conversations) in [(&pair.source.log, deleted), (&pair.dest.log, purged)] {
            if !conversations.is_empty() {
                relatives.extend(log.family(&conversations)?.into_keys());
            }
        }
        Ok(relatives)
    }
}

/// Whether the source's chain passes through the copy's end.
fn is_a_beginning(pair: Pair<'_>, conversation: &ConversationId, ours: &Tip, theirs: &Tip) -> Result<bool> {
    let position = theirs.end.position;
    if theirs.is_erased() || position > ours.end.position {
        return Ok(false);
    }
    if position <= ours.base() && !ours.is_erased() {
        return Ok(false);
    }
    let mut history = History::at_tip(&pair.source.log, conversation, ours.clone());
    // The line on either side tells, and a removal may have left only one of them.
    for line in [position.next().min(ours.end.position), position] {
        match history.lines(line, line) {
            Ok(lines) => return Ok(lines.link_at(position) == theirs.end),
            Err(Error::NotFound(_) | Error::Erased(_)) => {}
            Err(error) => return Err(error),
        }
    }
    // No head is left to compare, and a removal must not take a namesake that came from elsewhere. So it goes by who
    // wrote the copy's end. A backup has its original's ID.
    let source = pair.source.log.id();
    Ok(theirs.copied_from == Some(source) || pair.dest.log.id() == source)
}
