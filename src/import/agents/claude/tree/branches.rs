//! Turns the messages of a [`Tree`] into entries. When the tree grows, only what has changed is converted again.

use std::ops::RangeInclusive;

use super::{Message, Tree};
use crate::import::agents::claude::content::{Kind, Source};
use crate::import::sessions::{Entry, Key, hash};
use crate::message::Tokens;

/// The tree as entries.
#[derive(Default)]
pub(in crate::import::agents::claude) struct Branches {
    pub entries: Vec<Entry<Source>>,
    pub live: Option<usize>,
    /// What the first prompt or answered command asks for. `None` if that is how the first prompt begins.
    pub request: Option<String>,
    /// One for each message.
    converted: Vec<Converted>,
    /// A hash of the session whose replies were counted.
    own_session: u64,
}

/// What a message has become.
struct Converted {
    entries: RangeInclusive<usize>,
    /// What it and all the messages before it in the file took.
    spent: Tokens,
    opening: Opening,
}

/// The message that says what a branch is about.
#[derive(Clone, Copy, Default)]
struct Opening {
    message: Option<usize>,
    /// Whether no later message can take its place.
    is_settled: bool,
}

impl Opening {
    fn followed_by(self, index: usize, message: &Message) -> Self {
        match message.kind {
            _ if self.is_settled => self,
            Kind::Prompt => Self { message: Some(index), is_settled: true },
            Kind::Reply | Kind::Failure => Self { is_settled: self.message.is_some(), ..self },
            _ if message.request.is_some() => Self { message: Some(index), is_settled: false },
            _ => self,
        }
    }
}

impl Tree {
    /// Brings the entries up to date, and says how many of the first have stayed the same.
    pub fn update(&mut self, branches: &mut Branches) -> usize {
        let own_session = hash(0, self.session.as_deref().unwrap_or_default());
        let is_same_session = std::mem::replace(&mut branches.own_session, own_session) == own_session;
        branches.converted.truncate(if is_same_session { self.unchanged } else { 0 });
        let kept = branches.converted.last().map_or(0, |last| last.entries.end() + 1);
        branches.entries.truncate(kept);
        for message in &self.messages[branches.converted.len()..] {
            branches.push(message);
        }
        self.unchanged = self.messages.len();

        let live = self.live.map(|live| &branches.converted[live]);
        branches.live = live.map(|live| *live.entries.end());
        branches.request = live.and_then(|live| self.messages[live.opening.message?].request.clone());
        kept
    }
}

impl Branches {
    pub fn spent(&self) -> Tokens {
        self.converted.last().map(|last| last.spent).unwrap_or_default()
    }

    fn push(&mut self, message: &Message) {
        // A reply that a fork has copied was paid for by its origin.
        let tokens = message.usage.filter(|(asker, _)| *asker == self.own_session).map(|(_, tokens)| tokens);
        let mut spent = self.spent();
        spent += tokens.unwrap_or_default();
        let mut kind = message.kind;
        if let Kind::Compaction { tail: Some(tail), .. } = &mut kind {
            *tail = *self.converted[*tail].entries.start();
        }
        let parent = message.parent.map(|parent| &self.converted[parent]);
        let opening = parent.map(|parent| parent.opening).unwrap_or_default();
        let first = self.entries.len();
        let first_of_id = message.reply.map(|reply| reply.first_of_id).filter(|it| *it != message.lines[0]);
        self.entries.push(Entry {
            parent: parent.map(|parent| *parent.entries.end()),
            key: Key::of_id(message.key),
            opens_message: true,
            tokens,
            source: Source { kind, lines: message.lines.clone(), first_of_id },
        });
        for result in &message.results {
            self.entries.push(Entry {
                parent: Some(self.entries.len() - 1),
                key: Key::of_id(result.key),
                opens_message: false,
                tokens: None,
                source: Source { kind: Kind::Results, lines: vec![result.line], first_of_id: None },
            });
        }
        let opening = opening.followed_by(self.converted.len(), message);
        self.converted.push(Converted { entries: first..=self.entries.len() - 1, spent, opening });
    }
}
