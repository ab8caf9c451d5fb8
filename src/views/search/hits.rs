//! Answering a search from the index and its backlog together.

use std::collections::{HashMap, HashSet};

use super::backlog::SearchBacklog;
use super::generation::Generation;
use super::pattern::Pattern;
use super::ranking::{self, Ranked, Weights};
use super::request::Hit;
use super::revision::{self, MessageSpan, Outdated, Reindexing, Replayed};
use super::snippet::Snippet;
use super::text;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::History;
use crate::views::directory::Views;
use crate::views::feed::{self, Fault, Reading};

pub(super) struct Finder<'a> {
    pub views: &'a Views,
    pub pattern: &'a Pattern,
    /// The conversations to look in, or `None` for all.
    pub within: Option<&'a [ConversationId]>,
    pub limit: usize,
}

impl Finder<'_> {
    /// The backlog's messages are read and matched one by one. The index answers for all others.
    pub fn rank(
        &self,
        generation: Option<&Generation>,
        backlog: &SearchBacklog,
    ) -> Result<Vec<Ranked>, Fault> {
        let weights = match generation {
            Some(generation) => generation.weights(self.pattern)?,
            None => Weights::even(self.pattern),
        };
        let within = self.within.map(HashSet::<_>::from_iter);
        let mut ranked = Vec::new();
        let mut all_outdated = HashMap::new();
        for change in backlog.changes.iter().chain(&backlog.retries) {
            let conversation = &change.conversation;
            if within.as_ref().is_some_and(|within| !within.contains(conversation)) {
                continue;
            }
            let Some(Reindexing { outdated, documents, .. }) =
                self.unless_lost(change.read(self.views, generation)?)
            else {
                if change.before.is_some() {
                    all_outdated.insert(conversation, Outdated::All);
                }
                continue;
            };
            all_outdated.insert(conversation, outdated);
            for document in documents {
                if let Some(found) = self.pattern.find_in(&document.text) {
                    let score = weights.score(self.pattern, &found);
                    ranked.push(Ranked { score, conversation: conversation.clone(), span: document.span });
                }
            }
            if ranked.len() / 2 > self.limit {
                ranking::keep_best(&mut ranked, self.limit);
            }
        }
        if let Some(generation) = generation {
            ranked.extend(generation.best(self.pattern, within.as_ref(), &all_outdated, self.limit)?);
        }
        ranking::keep_best(&mut ranked, self.limit);
        Ok(ranked)
    }

    /// Reads each message from the log. So a hit shows only what the log holds now, whatever the index says.
    pub fn read(&self, ranked: Vec<Ranked>) -> Result<Vec<Hit>> {
        // In the order of the log, messages that lie in one block cost one read.
        let mut in_log_order = Vec::from_iter(ranked.iter().enumerate());
        in_log_order.sort_by_key(|(_, it)| (&it.conversation, it.span));
        let mut hits = vec![None; ranked.len()];
        for group in in_log_order.chunk_by(|(_, one), (_, other)| one.conversation == other.conversation) {
            let conversation = &group[0].1.conversation;
            let Some(tip) = self.views.log.tip(conversation)? else { continue };
            let read = |mut history: History| {
                for (rank, Ranked { span, .. }) in group {
                    hits[*rank] = self.read_hit(&mut history, *span)?;
                }
                Ok(())
            };
            self.unless_lost(feed::read_one(self.views, conversation, &tip, read)?);
        }
        Ok(hits.into_iter().flatten().collect())
    }

    fn read_hit(&self, history: &mut History, span: MessageSpan) -> Result<Option<Hit>, Error> {
        if span.first <= history.floor() || span.last > history.end() {
            return Ok(None);
        }
        let own_events = revision::replay(history, span.first, span.last)?;
        if let Some(hit) = self.hit_in(&own_events, &history.conversation, span) {
            return Ok(Some(hit));
        }
        // Seldom, events before a message decide what later ones do to it.
        let whole = revision::replay_up_to(history, history.end())?;
        Ok(self.hit_in(&whole, &history.conversation, span))
    }

    fn hit_in(&self, replayed: &Replayed, conversation: &ConversationId, span: MessageSpan) -> Option<Hit> {
        let title = replayed.title.as_ref().filter(|title| title.position == span.first);
        let (message_id, text) = match title {
            Some(title) => (title.event_id.to_string(), text::of_title(title.text.as_ref()?)),
            None => {
                let message = replayed.transcript.made_at(span.first)?;
                (message.id.clone(), text::of(message))
            }
        };
        let snippet = Snippet::of(&text, &self.pattern.find_in(&text)?.occurrences);
        Some(Hit {
            conversation_id: conversation.clone(),
            message_id,
            position: span.first,
            in_title: title.is_some(),
            snippet: snippet.text,
            highlights: snippet.highlights,
        })
    }

    fn unless_lost<T>(&self, reading: Reading<T>) -> Option<T> {
        match reading {
            Reading::Read(value) => return Some(value),
            Reading::Gone => {}
            Reading::Damaged(damage) => {
                (self.views.warn)(&format!("a conversation was not searched: {damage}"))
            }
        }
        None
    }
}
