//! Lines from which the same conversations can be built again.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Custom, Event, Head, Position};
use crate::json::Json;
use crate::log::{History, Log, Need, Tips, needs};
use crate::scope::Scope;
use crate::store::choice::Choice;
use crate::store::conversation::records;
use crate::store::handle::Store;

impl Store {
    /// The whole events among the bytes that a crash or a salvage has set aside, as lines. They are no part of the log.
    pub fn export_set_aside(&self) -> Result<Vec<String>> {
        self.engine()?.log.set_aside_lines()
    }

    /// The lines that, [restored](crate::Event::restore) in order to another store, give these conversations with the same heads.
    ///
    /// A fork's ancestors come first, as far as it needs them. An erased conversation gives its tombstone, and
    /// one that was deleted and used again starts with that of its deletion.
    /// For the whole store or scope, pass [`conversation_ids`](Self::conversation_ids).
    ///
    /// A scope gives no line of a conversation outside. A fork of one comes as a conversation that began by itself, with
    /// the same messages and other heads.
    pub fn export(
        &self,
        conversations: &[ConversationId],
    ) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
        Ok(self.export_chosen(Choice::Named(conversations))?.1)
    }

    /// Gives the conversations too.
    pub(crate) fn export_chosen(
        &self,
        choice: Choice<'_>,
    ) -> Result<(Vec<ConversationId>, impl Iterator<Item = Result<String>> + Send + use<>)> {
        let targets = self.targets(choice)?;
        let (conversations, stretches) = self.scoped(|engine| {
            let (mut conversations, mut tips) = (Vec::new(), Tips::new());
            for (conversation, seen) in targets {
                match engine.log.tip(&conversation)? {
                    Some(tip) if tip.marks.floor > seen => {}
                    Some(tip) if tip.own_events() > 0 => {
                        tips.insert(conversation.clone(), tip);
                        conversations.push(conversation);
                    }
                    _ => return Err(Error::NotFound(conversation)),
                }
            }
            let stretches = stretches(&engine.log, &self.scope, &conversations, tips)?;
            Ok((conversations, stretches))
        })?;
        let scope = self.scope.clone();
        let lines = stretches.into_iter().flat_map(Stretch::blocks).flatten();
        Ok((
            self.relative_ids(conversations),
            lines.map(move |line| line.map_err(|error| scope.error(error))),
        ))
    }
}

/// Some lines of one history.
struct Stretch {
    history: History,
    positions: RangeInclusive<Position>,
    read: records::ReadItem<String>,
}

impl Stretch {
    /// Its lines, block by block, up to the first error. No block is kept in between, so an export holds only the
    /// lines that its `size_hint` tells of.
    fn blocks(self) -> impl Iterator<Item = Vec<Result<String>>> {
        let Self { history, positions, read } = self;
        let (mut next, last) = (Some(*positions.start()), *positions.end());
        std::iter::from_fn(move || {
            let first = next.take().filter(|first| *first <= last)?;
            let mut history = history.clone();
            let end = match history.lines(first, last) {
                Ok(block) => block.end.position.min(last),
                Err(error) => return Some(vec![Err(error)]),
            };
            let lines = Vec::from_iter(records::read(history, Scope::default(), vec![first..=end], read));
            next = lines.last().is_some_and(Result::is_ok).then(|| end.next());
            Some(lines)
        })
    }
}

fn stretches(
    log: &Arc<dyn Log>,
    scope: &Scope,
    conversations: &[ConversationId],
    mut tips: Tips,
) -> Result<Vec<Stretch>> {
    log.add_ancestors(&mut tips)?;
    // In the order of their last writes, so that the copy lists them alike.
    let mut wanted = Vec::from_iter(conversations);
    wanted.sort_by_key(|conversation| tips[*conversation].stamp.commit);
    wanted.dedup();

    let mut exact = Vec::new();
    let mut detached = Vec::new();
    for conversation in wanted {
        let history = History::at_tip(log, conversation, tips[conversation].clone());
        if history.comes_from_outside(scope)? {
            let positions = history.floor().max(Position::ZERO.next())..=history.end();
            detached.push(Stretch { history, positions, read: detached_line });
        } else {
            exact.push(conversation);
        }
    }
    let stretch = |need: Need<'_>| Stretch {
        history: History::at_tip(log, need.conversation, need.tip.clone()),
        positions: need.own_lines(),
        read: records::line,
    };
    Ok(with_tombstones(needs(&tips, exact)).into_iter().map(stretch).chain(detached).collect())
}

/// A line of a fork, inherited or not, as it would be in a conversation that had begun by itself.
///
/// Events that vouch for hashes cannot hold in another chain. Each leaves a note, so that positions stay.
fn detached_line(history: &mut History, _: &Scope, position: Position, last: Position) -> Result<String> {
    let event = history.record(position, last)?.event;
    let conversation = &history.conversation;
    let note = match event.body() {
        Body::Fork(_) => "forked",
        Body::Redacted(_) => "redacted",
        _ => {
            let event = event.renamed(|_| conversation.to_string());
            let unmarked = Head::split_redacted(event.as_json()).map(|(members, _)| format!("{members}}}"));
            return Ok(unmarked.unwrap_or_else(|| event.as_json().to_owned()));
        }
    };
    let note = Custom::new(note, Json::parse("{}")?);
    Ok(Event::with_id(conversation, event.id(), event.occurred_at(), note)?.as_json().to_owned())
}

/// A deleted ancestor must come to life in the copy, be forked there, and only then be deleted again.
fn with_tombstones(mut needs: Vec<Need<'_>>) -> Vec<Need<'_>> {
    let mut has_tombstone = HashSet::new();
    for need in needs.iter().filter(|need| need.floor == need.tip.marks.floor) {
        has_tombstone.insert(need.conversation);
    }
    for number in 0..needs.len() {
        let Need { conversation, tip, .. } = needs[number];
        if has_tombstone.insert(conversation) {
            needs.push(Need { conversation, tip, floor: tip.marks.floor, last: tip.marks.floor });
        }
    }
    // A fork has the floor of the stretch that it starts from, so this keeps it before any later tombstone.
    needs.sort_by_key(|need| need.floor);
    needs
}
