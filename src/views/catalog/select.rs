//! What all homes of the catalog share: making a row, choosing the rows that answer a query, and checking a row.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{Commit, History, Tip};
use crate::projection::{Message, MessageKind, Part, Projection, Status, Summary, ToolStatus};
use crate::scope::Scope;
use crate::views::conversation::{ConversationIndex, build};
use crate::views::directory::Views;
use crate::views::feed::{self, Reading};
use crate::views::listing::{Listing, Query, Rank};

/// A conversation that may belong in a list.
pub(super) enum Candidate {
    Stored(Listing),
    /// Its row has to be made from the log, and will rank no higher than this.
    Stale(ConversationId, Tip, Rank),
    /// It was damaged when it was given this rank, and keeps it even if it can be read now. Pages could skip it otherwise.
    Unreadable(ConversationId, Tip, Rank),
}

impl Candidate {
    fn conversation(&self) -> &ConversationId {
        match self {
            Self::Stored(listing) => &listing.conversation_id,
            Self::Stale(conversation, ..) | Self::Unreadable(conversation, ..) => conversation,
        }
    }

    pub fn ceiling(&self) -> Rank {
        match self {
            Self::Stored(listing) => listing.rank,
            Self::Stale(.., rank) | Self::Unreadable(.., rank) => *rank,
        }
    }
}

/// Rows are found by this, and then compared in full, so a collision does no harm. PostgreSQL stores it.
fn label_hash(key: &str, value: &str) -> u64 {
    xxh3_64_with_seed(value.as_bytes(), xxh3_64(key.as_bytes()))
}

/// A scope is found as a label is.
fn scope_hash(prefix: &str) -> u64 {
    xxh3_64(prefix.as_bytes())
}

/// What a row is found by: its labels, and the scopes that it is in.
pub(super) fn label_hashes(listing: &Listing) -> Vec<u64> {
    let labels = listing.labels.iter().map(|(key, value)| label_hash(key, value));
    labels.chain(Scope::prefixes_of(&listing.conversation_id).map(scope_hash)).collect()
}

/// Those that every answer to a query has. The scope's comes first, since other scopes may use the same labels.
pub(super) fn wanted_hashes(query: &Query) -> Vec<u64> {
    let scope = (!query.scope.is_whole_store()).then(|| scope_hash(query.scope.prefix()));
    scope.into_iter().chain(query.labels.iter().map(|(key, value)| label_hash(key, value))).collect()
}

pub(super) fn to_json(listing: &Listing) -> Vec<u8> {
    match serde_json::to_vec(listing) {
        Ok(json) => json,
        Err(error) => unreachable!("a listing has only strings for keys: {error}"),
    }
}

pub(super) fn from_json(json: &[u8], commit: Commit) -> Option<Listing> {
    let listing: Listing = serde_json::from_slice(json).ok()?;
    Some(Listing { rank: Rank::new(listing.active_at, commit), ..listing })
}

pub(super) fn make_row(views: &Views, conversation: &ConversationId, tip: &Tip) -> Result<Reading<Listing>> {
    feed::read_one(views, conversation, tip, |history| views.listing(history))
}

impl Views {
    /// The row of a living conversation, as of its history's tip.
    pub fn listing(&self, mut history: History) -> Result<Listing> {
        let end = history.end();
        let summary =
            self.summary(&mut history, end, |history| ConversationIndex::overview_of(self, history))?;
        row_of(self, &mut history, end, &summary)
    }
}

/// The row for the summary of a position.
fn row_of(views: &Views, history: &mut History, position: Position, summary: &Summary) -> Result<Listing> {
    let mut listing = Listing::new(&history.conversation, &history.tip, summary);
    if summary.mentions_approval {
        let open = ConversationIndex::open_messages_of(views, history, position)?;
        if build(open.select(), history)?.iter().any(awaits_approval) {
            listing.status = Status::AwaitingIntervention;
        }
    }
    Ok(listing)
}

fn awaits_approval(message: &Message) -> bool {
    let MessageKind::Assistant(reply) = &message.kind else { return false };
    let mut open =
        reply.content.iter().filter_map(Part::tool).filter(|tool| tool.state.status == ToolStatus::Running);
    open.any(|tool| tool.approval.as_ref().is_some_and(|approval| !approval.is_decided()))
}

/// The answer to a query, from candidates whose ceilings fall. Only as many are taken as it needs, and `on_made` is shown
/// each row that had to be made.
pub(super) fn select<E: From<Error>>(
    views: &Views,
    query: &Query,
    mut candidates: impl Iterator<Item = Result<Candidate, E>>,
    mut on_made: impl FnMut(&Listing, &Tip),
) -> Result<Vec<Listing>, E> {
    let ranks = query.ranks().map_err(Error::from)?;
    let limit = query.limit.unwrap_or(usize::MAX);
    let mut chosen = BTreeMap::new();
    let mut ceiling = Rank::HIGHEST;
    // A row that is made may rank lower than the candidates after it, so a full list is not yet a finished one.
    while (chosen.len() < limit || chosen.first_key_value().is_some_and(|(lowest, _)| *lowest < ceiling))
        && let Some(candidate) = candidates.next().transpose()?
    {
        ceiling = candidate.ceiling();
        if ceiling < ranks.start {
            break;
        }
        // Before its row is made, so that no damage outside the scope can show.
        if !query.scope.contains(candidate.conversation()) {
            continue;
        }
        let mut make = |conversation, tip| match make_row(views, &conversation, &tip)? {
            Reading::Read(listing) => {
                on_made(&listing, &tip);
                Ok(Some(listing))
            }
            Reading::Gone => Ok(None),
            Reading::Damaged(damage) if query.marks_damaged => {
                Ok(Some(Listing { rank: ceiling, ..Listing::damaged(&conversation, &tip, &damage) }))
            }
            Reading::Damaged(damage) => Err(damage),
        };
        let listing = match candidate {
            Candidate::Stored(listing) => Some(listing),
            Candidate::Stale(conversation, tip, _) => make(conversation, tip)?,
            Candidate::Unreadable(conversation, tip, rank) => {
                make(conversation, tip)?.map(|listing| Listing { rank, ..listing })
            }
        };
        if let Some(listing) = listing.filter(|it| ranks.contains(&it.rank) && query.admits(it)) {
            chosen.insert(listing.rank, listing);
            if chosen.len() > limit {
                chosen.pop_first();
            }
        }
    }
    Ok(chosen.into_values().rev().collect())
}

/// Whether a stored row is what a replay up to its position gives. The replay uses no checkpoint.
pub(super) fn is_true(views: &Views, row: &Listing) -> Result<bool> {
    let Some(tip) = views.log.tip(&row.conversation_id)? else { return Ok(false) };
    if row.position > tip.end.position {
        return Ok(false);
    }
    // Its events are gone or changed, so it is stale, and will not be shown again.
    if row.position < tip.last_removal().max(tip.marks.floor) {
        return Ok(true);
    }
    let replay = |mut history: History| {
        let mut summary = Summary::default();
        history.replay(Position::ZERO, row.position, |record| summary.apply(record))?;
        row_of(views, &mut history, row.position, &summary)
    };
    match feed::read_one(views, &row.conversation_id, &tip, replay)? {
        Reading::Read(replayed) => {
            // The log knows only when its latest activity was stored.
            let Listing { active_at, rank, .. } =
                *if row.rank.commit == tip.stamp.commit { &replayed } else { row };
            let Listing { position, recorded_at, .. } = *row;
            Ok(*row == Listing { position, recorded_at, active_at, rank, ..replayed })
        }
        Reading::Gone => Ok(row.position < tip.end.position || tip.is_live()),
        Reading::Damaged(damage) => Err(damage),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::views::projections::LONGEST_FOLDED;
    use crate::{Erasure, ProviderMessage, Store};

    #[test]
    fn a_long_conversations_title_follows_its_first_visible_user_message() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir).unwrap();
        let chat = store.conversation("c").unwrap();
        let title = || store.list(&Query::new().limit(1)).unwrap().remove(0).title;
        chat.system("Be brief.").unwrap();
        for number in 0..LONGEST_FOLDED {
            chat.user(&format!("Message {number}")).unwrap();
        }
        let fork = chat.fork("fork").unwrap();
        assert_eq!(title().unwrap(), "Message 0");

        let first = fork.transcript().all().unwrap().remove(1).id;
        fork.replace(&first, ProviderMessage::user("Replaced")).unwrap();
        assert_eq!(title().unwrap(), "Replaced");
        fork.rewind(&first).unwrap();
        assert_eq!(title(), None);
    }

    /// The whole list used to fail with `Erased`.
    #[test]
    fn a_conversation_that_is_erased_during_a_list_is_passed_over() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir).unwrap();
        for name in ["kept", "erased"] {
            store.conversation(name).unwrap().user("Hi").unwrap();
        }
        let views = store.engine().unwrap().views.clone();
        let tips = views.log.tips().unwrap();
        store.erase(&["erased".parse().unwrap()], &Erasure::new()).unwrap();

        let candidates =
            tips.into_iter().map(|(id, tip)| Ok::<_, Error>(Candidate::Stale(id, tip, Rank::HIGHEST)));
        let listings = select(&views, &Query::new(), candidates, |_, _| ()).unwrap();
        assert_eq!(Vec::from_iter(listings.iter().map(|it| it.conversation_id.as_str())), ["kept"]);
    }
}
