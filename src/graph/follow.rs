//! From the list to the transcript: the events that show a new checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Mirror, Numbers, SHOWN, UNLISTED, last_saved_items};
use crate::error::Result;
use crate::event::Head;
use crate::json::{Json, Object};
use crate::message::Provider;

/// Followed by a hash of the ID of each reply whose tokens were counted.
const COUNTED: &str = "graph/counted/";

/// The way from one checkpoint's list to the next.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Change {
    /// The parent's list. A subgraph's change has none.
    parent: Option<Numbers>,
    /// The parent's list as it was stored, if the adapter has since given it the transcript's edits.
    unedited: Option<Numbers>,
    list: Numbers,
    #[serde(default)]
    messages: BTreeMap<i64, Described>,
}

/// What an adapter says of one message.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Described {
    id: Option<String>,
    /// `system` and `user` matter, and any other word stands for the rest.
    role: String,
    /// Its text, if it is mere speech and so might be a summary.
    speech: Option<String>,
    format: Provider,
    message: Json,
    model: Option<String>,
    usage: Option<Json>,
}

impl Described {
    /// What stays the same when it moves in its list, or is stored again.
    fn key(&self) -> &str {
        self.id.as_deref().unwrap_or(self.message.as_str())
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Outcome {
    /// Ask again, with these messages described too.
    Needs(Vec<i64>),
    /// Each is a kind and its facts, with no ID or time.
    Events(Vec<(&'static str, Json)>),
}

type Listed<'a> = (i64, &'a Described);

impl Mirror<'_> {
    pub fn follow(mut self, change: &Change) -> Result<Outcome> {
        // After an edit even the same numbers must be written again, to mark it as seen.
        let stored = change.unedited.is_none().then(|| self.shown.clone());
        if let (Some(unedited), Some(parent)) = (&change.unedited, &change.parent) {
            self.adopt(unedited, parent)?;
        }
        let mut update = Update { mirror: self, change, events: Vec::new(), counted: BTreeSet::new() };
        let missing = match &change.parent {
            Some(parent) => update.follow(&parent.0)?,
            None => update.extend()?,
        };
        if !missing.is_empty() {
            return Ok(Outcome::Needs(missing));
        }
        let Update { mirror, mut events, counted, .. } = update;
        if stored.as_ref() != Some(&mirror.shown) {
            let set = counted
                .iter()
                .fold(Object::new().put(SHOWN, Numbers(mirror.shown)), |set, key| set.put(key, true));
            events.push(("state", Object::new().put_object("set", set).into_json()));
        }
        Ok(Outcome::Events(events))
    }
}

struct Update<'a> {
    mirror: Mirror<'a>,
    change: &'a Change,
    events: Vec<(&'static str, Json)>,
    counted: BTreeSet<String>,
}

/// How a new list lines up with the transcript.
struct Alignment<'a> {
    /// This many items of the transcript stay.
    kept: usize,
    /// They stand for this many of the first messages of the list.
    matched: usize,
    summaries: Vec<&'a str>,
}

impl<'a> Update<'a> {
    fn missing<'n>(&self, numbers: impl IntoIterator<Item = &'n i64>) -> Vec<i64> {
        let is_missing = |number: &i64| *number != UNLISTED && !self.change.messages.contains_key(number);
        Vec::from_iter(BTreeSet::from_iter(numbers.into_iter().copied().filter(is_missing)))
    }

    fn described(&self, numbers: &[i64]) -> Vec<Listed<'a>> {
        numbers.iter().filter_map(|number| Some((*number, self.change.messages.get(number)?))).collect()
    }

    /// Shows the root graph's list. Like [`extend`](Self::extend), it gives the messages that it lacks to do that.
    fn follow(&mut self, parent: &[i64]) -> Result<Vec<i64>> {
        let list = &self.change.list.0;
        if let Some(added) = list.strip_prefix(parent).filter(|_| self.mirror.shown.last() == parent.last()) {
            return self.add_if_described(added);
        }

        let places =
            HashMap::from_iter(self.mirror.shown.iter().enumerate().map(|(place, number)| (*number, place)));
        let parents_places = Vec::from_iter(parent.iter().filter_map(|number| places.get(number).copied()));
        // What lies before the parent's first message was trimmed long ago, and is not even read.
        let start = parents_places.iter().copied().min().unwrap_or(0);
        let mut end = parents_places.iter().max().map_or(0, |last| last + 1);
        while self.mirror.shown.get(end) == Some(&UNLISTED) {
            end += 1;
        }
        let missing = self.missing(parent.iter().chain(list).chain(&self.mirror.shown[start..]));
        if !missing.is_empty() {
            return Ok(missing);
        }

        let (earlier, list) = (self.described(parent), self.described(list));
        let Alignment { kept, matched, summaries } = self.align(&earlier, &list, start, end);
        let hidden = self.mirror.shown.len() - kept;
        if let Some(first) = last_saved_items(self.mirror.chat, hidden)?.first() {
            self.events.push(("pop", Object::new().put("from", first.position).into_json()));
        }
        self.mirror.shown.truncate(kept);
        if !summaries.is_empty() {
            self.summarize(&summaries.join("\n\n"), hidden)?;
        }
        self.add(&list[matched..], &keys(&earlier))?;
        Ok(Vec::new())
    }

    /// The parent's messages are shown from `start` up to `end`. Items that stay get the numbers of the new list.
    fn align(
        &mut self,
        earlier: &[Listed<'a>],
        list: &[Listed<'a>],
        start: usize,
        end: usize,
    ) -> Alignment<'a> {
        let messages = &self.change.messages;
        let shown = self.mirror.shown.iter().enumerate().skip(start);
        let shown =
            shown.filter_map(|(place, number)| messages.get(number).map(|it| (it.key(), (place, it))));
        let shown = HashMap::from_iter(shown);
        let seen = keys(earlier);
        let has_dropped = !seen.is_subset(&keys(list));

        let mut aligned = Alignment { kept: start, matched: 0, summaries: Vec::new() };
        for (index, (number, message)) in list.iter().enumerate() {
            let Some(&(place, known)) = shown.get(message.key()).filter(|(place, _)| *place >= aligned.kept)
            else {
                continue;
            };
            let between = list[aligned.matched..index].iter().map(|(_, other)| *other);
            let inserted = Vec::from_iter(between.filter(|other| !seen.contains(other.key())));
            // Behind the parent lies another branch, or what a subgraph has shown. Only an unbroken run of that stays.
            if place >= end && (!inserted.is_empty() || place > aligned.kept.max(end)) {
                break;
            }
            let summaries =
                Vec::from_iter(inserted.iter().filter_map(|it| it.speech.as_deref().filter(|_| has_dropped)));
            if known.message != message.message || summaries.len() < inserted.len() {
                // This message was edited, or others were put before it.
                return Alignment { kept: place.min(aligned.kept.max(end)), ..aligned };
            }
            aligned.summaries.extend(summaries);
            (aligned.kept, aligned.matched) = (place + 1, index + 1);
            self.mirror.shown[place] = *number;
        }
        if !is_undone(earlier, list, aligned.matched) {
            aligned.kept = aligned.kept.max(end);
        }
        aligned
    }

    /// Shows what a subgraph has added to the transcript's messages. One with messages of its own shows nothing.
    fn extend(&mut self) -> Result<Vec<i64>> {
        let list = &self.change.list.0;
        let Some(&last) = self.mirror.shown.iter().rfind(|number| **number != UNLISTED) else {
            return self.add_if_described(list);
        };
        if let Some(index) = list.iter().rposition(|number| *number == last) {
            return self.add_if_described(&list[index + 1..]);
        }
        // It may have been stored again, under another number.
        let missing = self.missing(list.iter().chain([&last]));
        let id = |number: &i64| self.change.messages.get(number)?.id.as_ref();
        match list.iter().position(|number| id(number).is_some() && id(number) == id(&last)) {
            Some(index) if missing.is_empty() => self.add_if_described(&list[index + 1..]),
            _ => Ok(missing),
        }
    }

    /// The context goes on with the unbroken run of listed messages at the end of the transcript.
    fn summarize(&mut self, summary: &str, hidden: usize) -> Result<()> {
        let listed = HashSet::from_iter(self.change.list.0.iter().chain([&UNLISTED]));
        let count = self.mirror.shown.iter().rev().take_while(|number| listed.contains(number)).count();
        let kept = if count == 0 { Vec::new() } else { last_saved_items(self.mirror.chat, count + hidden)? };
        let compaction =
            Object::new().put("summary", summary).put_some("keepFrom", kept.first().map(|it| it.position));
        self.events.push(("compaction", compaction.into_json()));
        self.mirror.shown.push(UNLISTED);
        Ok(())
    }

    fn add_if_described(&mut self, numbers: &[i64]) -> Result<Vec<i64>> {
        let missing = self.missing(numbers);
        if missing.is_empty() {
            self.add(&self.described(numbers), &HashSet::default())?;
        }
        Ok(missing)
    }

    /// The tokens of the messages that were `seen` in the parent are counted already.
    fn add(&mut self, messages: &[Listed<'_>], seen: &HashSet<&str>) -> Result<()> {
        for (number, it) in messages {
            let mut event = Object::new().put("format", it.format).put("message", &it.message);
            if it.usage.is_some() && !seen.contains(it.key()) && self.count(it)? {
                event = event.put("usage", &it.usage);
            }
            self.events.push(("message", event.put_some("model", it.model.as_ref()).into_json()));
            self.mirror.shown.push(*number);
        }
        Ok(())
    }

    /// Notes that a reply's tokens are counted, and says whether that is news. A subgraph or a branch may have shown it.
    fn count(&mut self, reply: &Described) -> Result<bool> {
        let Some(id) = &reply.id else { return Ok(true) };
        let key = format!("{COUNTED}{:.32}", Head::from_bytes(Sha256::digest(id).into()).to_string());
        Ok(self.mirror.chat.state().get(&key)?.is_none() && self.counted.insert(key))
    }
}

fn keys<'a>(messages: &[Listed<'a>]) -> HashSet<&'a str> {
    messages.iter().map(|(_, message)| message.key()).collect()
}

/// Whether the end of a list was taken back, as to regenerate a reply, and not dropped to save room.
fn is_undone(earlier: &[Listed<'_>], list: &[Listed<'_>], matched: usize) -> bool {
    if list[..matched].iter().all(|(_, message)| message.role == "system") {
        return false;
    }
    let last_kept = list[matched - 1].1.key();
    let Some(index) = earlier.iter().position(|(_, message)| message.key() == last_kept) else {
        return false;
    };
    let dropped = &earlier[index + 1..];
    let questions = dropped.iter().filter(|(_, message)| message.role == "user").count();
    !dropped.is_empty() && (matched == list.len() || questions <= 1)
}
