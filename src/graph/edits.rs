//! From the transcript to the list: what others have hidden, replaced or added since the two were in step.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{DRAFT_PREFIX, Mirror, Numbers, UNLISTED, is_draft, last_saved_items};
use crate::error::Result;
use crate::event::{Body, Position};
use crate::store::Item;

/// A message of a list that has the edits. With an item and a number, the item has replaced that message.
#[derive(Debug, Serialize)]
pub(crate) struct Edited {
    number: Option<i64>,
    item: Option<Item>,
}

/// An item that is shown now.
struct Shown {
    item: Item,
    /// `None` if it is new.
    number: Option<i64>,
    has_changed: bool,
}

impl Mirror<'_> {
    /// A list with the edits, or `None` if there are none.
    pub fn edited(&self, list: &Numbers) -> Result<Option<Vec<Edited>>> {
        Ok(if self.was_edited()? { Some(self.apply(&self.items()?, list)) } else { None })
    }

    /// Takes the transcript as it is now. The adapter has stored what [`edited`](Self::edited) made of one list as another.
    pub(super) fn adopt(&mut self, before: &Numbers, after: &Numbers) -> Result<()> {
        let items = self.items()?;
        let edited = self.apply(&items, before).into_iter().zip(&after.0);
        let renumbered =
            HashMap::from_iter(edited.filter_map(|(it, number)| Some((it.item?.position, *number))));
        let number = |shown: &Shown| match shown.number {
            Some(number) if !shown.has_changed => number,
            _ => renumbered.get(&shown.item.position).copied().unwrap_or(UNLISTED),
        };
        self.shown = items.iter().map(number).collect();
        Ok(())
    }

    fn was_edited(&self) -> Result<bool> {
        if self.position == Position::ZERO {
            return Ok(false);
        }
        let is_draft = |id: &str| id.starts_with(DRAFT_PREFIX);
        for record in self.chat.records(self.position)? {
            match record?.event.body() {
                Body::Hide(hide) if is_draft(&hide.message_id) => {}
                Body::Message(_) | Body::Pop(_) | Body::Rewind(_) | Body::Hide(_) | Body::Compaction(_) => {
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(false)
    }

    fn items(&self) -> Result<Vec<Shown>> {
        // Items before these are the application's own, from before the conversation became a thread.
        let then = last_saved_items(&self.chat.at(self.position), self.shown.len())?;
        let first = then.first().map_or(self.position, |item| item.position);
        let numbered = then.iter().rev().zip(self.shown.iter().rev());
        let then = HashMap::from_iter(numbered.map(|(item, number)| (item.position, (item, *number))));
        let now =
            self.chat.items().all()?.into_iter().filter(|item| item.position >= first && !is_draft(item));
        let shown = now.map(|item| {
            let was = then.get(&item.position);
            Shown {
                number: was.map(|(_, number)| *number),
                has_changed: was.is_none_or(|(was, _)| **was != item),
                item,
            }
        });
        Ok(shown.collect())
    }

    fn apply(&self, items: &[Shown], list: &Numbers) -> Vec<Edited> {
        let were_shown = HashSet::from_iter(&self.shown);
        let still_shown = HashMap::from_iter(items.iter().filter_map(|shown| Some((shown.number?, shown))));
        let kept = list.0.iter().filter_map(|number| match still_shown.get(number) {
            Some(shown) => {
                Some(Edited { number: Some(*number), item: shown.has_changed.then(|| shown.item.clone()) })
            }
            None if were_shown.contains(number) => None,
            None => Some(Edited { number: Some(*number), item: None }),
        });
        // A summary, or a stream that broke off, was never given as a message.
        let added = items.iter().filter(|shown| shown.number.is_none() && shown.item.format != "transcript");
        kept.chain(added.map(|shown| Edited { number: None, item: Some(shown.item.clone()) })).collect()
    }
}
