//! Brings a conversation up to date with a session, by appending only what it lacks.
//!
//! Entries that the log has never held are added branch by branch, the live one last, with a rewind between two
//! branches. So a first import writes each entry once. Only a later import may have to write an entry again: when a
//! branch that it had hidden is live once more, or when the cut lies inside a message.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::session::{Content, Entry, Loaded, Loader, Session, Speech, excess};
use super::stored::{EntryId, Shown, Stored};
use crate::error::{Error, Result};
use crate::event::{Body, CallUpdate, ConversationId, Event, Mask, Meta, Refusal, Rewind, Timestamp};
use crate::import::emit::{Emitter, failure, step_end};
use crate::import::omissions::Omissions;
use crate::import::place::Place;
use crate::import::writer::Writer;
use crate::json::Object;
use crate::message::Tokens;

const BATCH_BYTES: usize = 1 << 20;

/// How the import of some sessions went, as far as it can be told before the store has answered.
pub(in crate::import) enum Synced {
    /// All of them is in these conversations.
    Wholly(Vec<ConversationId>),
    /// Something is missing, which a later import may find.
    Partly,
}

impl Synced {
    pub fn include(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Wholly(conversations), Self::Wholly(more)) => conversations.extend(more),
            _ => *self = Self::Partly,
        }
    }
}

/// Takes what a reader made of a file: a session, and then its subagents. A fault in the file goes into the report.
pub(in crate::import) fn sync_with_subagents<L: Loader>(
    sessions: Result<impl IntoIterator<Item = Session<L>>>,
    file: &Path,
    writer: &mut Writer<'_>,
) -> Result<Synced> {
    let mut sessions = match sessions {
        Ok(sessions) => sessions.into_iter().peekable(),
        Err(error) => {
            writer.report.fail(file, &Place::default(), &error);
            return Ok(Synced::Partly);
        }
    };
    let Some(session) = sessions.next() else { return Ok(Synced::Wholly(Vec::new())) };
    let parent = session.conversation.clone();
    let mut synced = sync(session, writer)?;
    if sessions.peek().is_none() {
        return Ok(synced);
    }
    // What was removed from the session must not come back through its subagents, which repeat much of it.
    let is_masked = match Stored::read(&writer.read(&parent)?) {
        Ok(Some(stored)) if !stored.known.is_empty() => stored.is_masked,
        Ok(_) | Err(Error::Damaged(_)) => return Ok(synced),
        Err(error) => return Err(error),
    };
    let mut omissions = Omissions::default();
    for subagent in sessions {
        if is_masked && writer.read(&subagent.conversation)?.position()?.get() == 0 {
            omissions.add(&Place::default(), "new subagents of a session with masked secrets");
        } else {
            synced.include(sync(subagent, writer)?);
        }
    }
    omissions.warn(file, &mut writer.report);
    Ok(synced)
}

/// An error is the store's. A fault in the session goes into the report.
pub(in crate::import) fn sync<L: Loader>(mut session: Session<L>, writer: &mut Writer<'_>) -> Result<Synced> {
    let mut stored = match Stored::read(&writer.read(&session.conversation)?) {
        Ok(Some(stored)) => stored,
        Ok(None) => {
            writer.report.skip("sessions whose conversations were erased", 1);
            return Ok(Synced::Wholly(vec![session.conversation]));
        }
        // Damage to one conversation does not keep the others out.
        Err(error @ Error::Damaged(_)) => {
            writer.report.fail(&session.file, &Place::default(), &error);
            return Ok(Synced::Partly);
        }
        Err(error) => return Err(error),
    };
    let is_whole = update(&mut session, &mut stored, &mut Vec::new(), writer)? && session.is_whole;
    Ok(if is_whole { Synced::Wholly(vec![session.conversation]) } else { Synced::Partly })
}

/// Appends the difference, and says whether every entry could be read.
///
/// The entries that have `nodes` already are in the conversation since an earlier call, and are not gone through again.
pub(super) fn update<L: Loader>(
    session: &mut Session<L>,
    stored: &mut Stored,
    nodes: &mut Vec<Node>,
    writer: &mut Writer<'_>,
) -> Result<bool> {
    let emitter = Emitter {
        conversation: session.conversation.clone(),
        session: format!("ses_{}", session.conversation),
    };
    let from = nodes.len();
    identify(&session.entries, stored, nodes);
    let mut run = Update {
        replaced_masks: if from == 0 { replaced_masks(nodes, stored) } else { HashSet::default() },
        nodes,
        from,
        session,
        stored,
        writer,
        emitter,
        batch: Vec::new(),
        batch_bytes: 0,
        time: None,
        has_stopped: false,
    };
    run.distrust_gaps();
    run.add_all()?;
    run.flush()?;
    Ok(!run.has_stopped)
}

/// An entry's place in the tree.
#[derive(Clone, Copy)]
pub(super) struct Node {
    id: EntryId,
    /// How many entries come before it on its branch.
    depth: usize,
}

/// Adds the nodes of the entries that have none.
fn identify<S>(entries: &[Entry<S>], stored: &Stored, nodes: &mut Vec<Node>) {
    // For each ID, what the entry that has it says.
    let mut taken = HashMap::default();
    for Entry { parent, key, .. } in &entries[nodes.len()..] {
        let parent = parent.map(|parent| nodes[parent]);
        let under_parent =
            |key: u64| EntryId(xxh3_64_with_seed(&key.to_le_bytes(), parent.map_or(0, |it| it.id.0)));
        // What an earlier format has stored keeps its ID.
        let mut id = under_parent(key.content);
        if !stored.known.contains(&id) {
            id = under_parent(key.name);
            while *taken.entry(id).or_insert(key.content) != key.content {
                id = under_parent(id.0);
            }
        }
        nodes.push(Node { id, depth: parent.map_or(0, |parent| parent.depth + 1) });
    }
}

/// The times of the masked messages that are shown, and that the session no longer has in that form.
fn replaced_masks(nodes: &[Node], stored: &Stored) -> HashSet<Timestamp> {
    let ids = HashSet::from_iter(nodes.iter().filter(|_| stored.is_masked).map(|node| node.id));
    stored.shown.iter().filter(|shown| !ids.contains(&shown.id)).filter_map(|shown| shown.masked_at).collect()
}

/// The entries from one on, in an order that finishes each branch before it begins the next, and takes the live one last.
fn branch_order<S>(entries: &[Entry<S>], from: usize, live: Option<usize>) -> Vec<usize> {
    // Here the entries are counted from that one, and one that follows an earlier entry is a root.
    let entries = &entries[from..];
    let within = |index: Option<usize>| index?.checked_sub(from);
    let mut is_live = vec![false; entries.len()];
    for index in std::iter::successors(within(live), |index| within(entries[*index].parent)) {
        is_live[index] = true;
    }
    // The roots are the children of one more place, at the end.
    let root = entries.len();
    let mut children = vec![Vec::new(); entries.len() + 1];
    for (index, entry) in entries.iter().enumerate() {
        children[within(entry.parent).unwrap_or(root)].push(index);
    }
    let mut order = Vec::with_capacity(entries.len());
    let mut unvisited = vec![root];
    while let Some(index) = unvisited.pop() {
        if index != root {
            order.push(from + index);
        }
        children[index].sort_by_key(|child| is_live[*child]);
        unvisited.extend(children[index].iter().rev());
    }
    order
}

struct Update<'a, 'w, L: Loader> {
    session: &'a mut Session<L>,
    /// One for each entry.
    nodes: &'a [Node],
    /// The first entry that no earlier update has seen.
    from: usize,
    replaced_masks: HashSet<Timestamp>,
    /// The conversation as it will be once `batch` is stored.
    stored: &'a mut Stored,
    writer: &'a mut Writer<'w>,
    emitter: Emitter,
    batch: Vec<(Place, Event)>,
    batch_bytes: usize,
    /// The latest time that an entry gave, for events that have none of their own.
    time: Option<Timestamp>,
    /// Whether an entry could not be read, after which no more are added.
    has_stopped: bool,
}

impl<L: Loader> Update<'_, '_, L> {
    /// An entry's ID vouches for all before it, unless the store refused one of those or two imports ran at once. So
    /// from the first shown entry that is not in its place, none is taken to be right.
    fn distrust_gaps(&mut self) {
        if self.stored.shown.is_empty() || self.from > 0 {
            return;
        }
        let depths: HashMap<EntryId, usize> = self.nodes.iter().map(|node| (node.id, node.depth)).collect();
        let mut shown = self.stored.shown.iter().enumerate();
        let gap = shown.position(|(depth, shown)| depths.get(&shown.id).is_some_and(|own| *own != depth));
        if let Some(gap) = gap {
            self.rewind_to(gap);
        }
    }

    fn add_all(&mut self) -> Result<()> {
        if self.is_an_older_copy() {
            return Ok(());
        }
        self.set_labels();
        for index in branch_order(&self.session.entries, self.from, self.session.live) {
            if !self.stored.known.contains(&self.nodes[index].id) {
                self.show_up_to(Some(index))?;
            }
        }
        self.show_up_to(self.session.live)?;
        if !self.has_stopped {
            self.count_remaining_tokens();
        }
        Ok(())
    }

    fn is_an_older_copy(&mut self) -> bool {
        let has_news = self.nodes[self.from..].iter().any(|node| !self.stored.known.contains(&node.id));
        if self.session.changed_at.is_some() && self.session.changed_at < self.stored.latest {
            if has_news {
                let conversation = &self.session.conversation;
                let warning =
                    format!("messages of `{conversation}` were left out, since a later export lacks them");
                self.writer.report.warn(&self.session.file, &Place::default(), warning);
            }
            return true;
        }
        // The conversation has gone further than this file, and gets nothing from it.
        let last_shown = self.stored.shown.last().map(|shown| shown.id);
        let is_later = self.session.changed_at > self.stored.latest;
        !has_news
            && !is_later
            && last_shown.is_some_and(|last| self.nodes.iter().rev().all(|node| node.id != last))
    }

    /// Makes the conversation show exactly the branch that ends with this entry.
    fn show_up_to(&mut self, last: Option<usize>) -> Result<()> {
        if self.has_stopped {
            return Ok(());
        }
        let mut missing = Vec::new();
        let mut kept = last;
        while let Some(index) = kept.filter(|index| !self.is_shown(*index)) {
            missing.push(index);
            kept = self.session.entries[index].parent;
        }
        self.rewind_to(kept.map_or(0, |index| self.nodes[index].depth + 1));
        // The rewind may have had to go further back, to the start of a message.
        while let Some(index) = kept.filter(|index| !self.is_shown(*index)) {
            missing.push(index);
            kept = self.session.entries[index].parent;
        }
        for index in missing.into_iter().rev() {
            match self.session.loader.load(&self.session.entries[index].source, &mut self.writer.report) {
                Ok(loaded) => self.append(index, loaded),
                Err(error) => {
                    self.writer.report.fail(&self.session.file, &Place::default(), &error);
                    self.has_stopped = true;
                    break;
                }
            }
            if self.batch_bytes > BATCH_BYTES {
                self.flush()?;
                self.writer.progress.within_file(index as f64 / self.nodes.len() as f64);
            }
        }
        Ok(())
    }

    fn is_shown(&self, index: usize) -> bool {
        let Node { id, depth } = self.nodes[index];
        self.stored.shown.get(depth).is_some_and(|shown| shown.id == id)
    }

    /// Leaves at most `len` entries shown.
    fn rewind_to(&mut self, len: usize) {
        if self.stored.shown.len() <= len {
            return;
        }
        let cut = self.stored.shown[..=len].iter().rposition(|shown| shown.opens_message).unwrap_or(0);
        let rewind = Rewind::new(self.stored.shown[cut].id.message_id());
        self.stored.shown.truncate(cut);
        let event_id = self.stored.next_event_id(None);
        self.note(&event_id, rewind);
    }

    fn append(&mut self, index: usize, loaded: Loaded) {
        let Loaded { place, time, joined_at, mut content } = loaded;
        // A mask goes from a message to its later versions by their time, and so must it to the parts of one.
        self.time = joined_at.filter(|time| self.replaced_masks.contains(time)).or(time).or(self.time);
        // Only a call that has no result yet takes an approval.
        if let Content::Speech(speech) = &mut content
            && let Some(approval) = speech.approval.take()
        {
            let event_id = self.stored.next_event_id(None);
            self.push_or_report(self.call_event(&event_id, approval));
        }
        let id = self.nodes[index].id;
        let event_id = self.stored.next_event_id(Some(id));
        let mut opens_message = self.session.entries[index].opens_message;
        if let Err(refusal) = self.push_entry(index, &event_id, content, &place) {
            // A note takes its place, so that the rest of the session is not lost with it.
            let note = Content::Synthetic(format!("[A message could not be imported: {refusal}]"));
            self.writer.report.fail(&self.session.file, &place, &refusal.into());
            if self.push_entry(index, &event_id, note, &place).is_err() {
                self.has_stopped = true;
            }
            opens_message = true;
        }
        self.stored.known.insert(id);
        self.stored.shown.push(Shown { id, opens_message, masked_at: None });
    }

    fn push_entry(
        &mut self,
        index: usize,
        event_id: &str,
        content: Content,
        place: &Place,
    ) -> Result<(), Refusal> {
        let message_id = self.nodes[index].id.message_id();
        match content {
            Content::Speech(speech) => {
                let tokens = self.tokens_to_count(index);
                let event = self.speech_event(index, event_id, speech, tokens.is_some())?;
                self.push(place, event)?;
                self.stored.spent += tokens.unwrap_or_default();
            }
            Content::Synthetic(text) => {
                let data = self.data().put("messageID", message_id).put("text", text);
                self.push(place, self.emitter.event(event_id, "synthetic", data)?)?;
            }
            Content::Compaction { is_automatic, summary, tail } => {
                let data = self.data().put("messageID", message_id);
                let data = data.put("reason", if is_automatic { "auto" } else { "manual" });
                let data = data.put("text", summary).put("recent", "");
                let data = data.put_some("tail_start_id", tail.map(|tail| self.nodes[tail].id.message_id()));
                self.push(place, self.emitter.event(event_id, "compaction.ended", data)?)?;
            }
            Content::Denial(denial) => self.push(place, self.call_event(event_id, denial)?)?,
            Content::Failure(reason) => {
                let step = || self.data().put("assistantMessageID", &message_id);
                let model = Object::new().put("id", "").put("providerID", "");
                let started = step().put("agent", "").put_object("model", model);
                let failed = step().put_object("error", failure(&format!("{reason:.4096}")));
                let started = self.emitter.event(event_id, "step.started", started)?;
                let failed = self.emitter.event(&self.stored.next_event_id(None), "step.failed", failed)?;
                self.push(place, started)?;
                self.push(place, failed)?;
            }
        }
        Ok(())
    }

    fn call_event(&self, event_id: &str, update: CallUpdate) -> Result<Event, Refusal> {
        Event::with_id(&self.session.conversation, &event_id.parse()?, self.time, Body::Call(update))
    }

    fn speech_event(
        &self,
        index: usize,
        event_id: &str,
        speech: Speech,
        with_usage: bool,
    ) -> Result<Event, Refusal> {
        let opens_message = self.session.entries[index].opens_message;
        let mut event = Object::new()
            .put("eventId", event_id)
            .put_some("occurredAt", self.time)
            .put("format", speech.format)
            .put_raw("message", &speech.json)
            .put_some("messageId", opens_message.then(|| self.nodes[index].id.message_id()))
            .put_some("model", speech.model)
            .put_some("finish", speech.finish);
        if let (true, Some(usage)) = (with_usage, &speech.usage) {
            event = event.put_raw("usage", usage);
        }
        let wrapper = Object::new().put("kind", "message").put("conversationId", &self.session.conversation);
        Event::from_json(&wrapper.put_object("event", event).into_text())
    }

    /// What the session has spent and the log has not counted.
    fn uncounted(&self) -> Tokens {
        let mut uncounted = excess(self.session.spent, self.stored.spent);
        // A log may hold Codex's cache writes as plain input.
        let counted_as_input = excess(self.stored.spent, self.session.spent).input;
        uncounted.cache_write = (uncounted.cache_write - counted_as_input).max(0.0);
        uncounted
    }

    /// An entry's tokens, unless the log has counted them: with an earlier copy of it, or with an earlier part of it.
    fn tokens_to_count(&self, index: usize) -> Option<Tokens> {
        let tokens = self.session.entries[index].tokens?;
        let uncounted = self.uncounted();
        let is_new = !self.stored.known.contains(&self.nodes[index].id);
        (is_new && excess(tokens, uncounted) == Tokens::default()).then_some(tokens)
    }

    /// Some tokens belong to no entry, as those of a compaction do, and some became known after their entry was stored.
    fn count_remaining_tokens(&mut self) {
        let uncounted = self.uncounted();
        if uncounted != Tokens::default() {
            let data = step_end(self.data(), "msg_other_requests", "unknown", 0.0, uncounted);
            let event = self.emitter.event(&self.stored.next_event_id(None), "step.ended", data);
            self.push_or_report(event);
        }
    }

    /// Only what the file has changed is set, so a title that the user has given since stays.
    fn set_labels(&mut self) {
        // The prompt may have been masked, and the request is from the file.
        if let Some(request) = self.session.request.take().filter(|_| !self.stored.is_masked) {
            self.session.labels.entry("title".into()).or_insert(request);
        }
        let mut meta = Meta::new();
        for (key, value) in &self.session.labels {
            let is_settled = match self.stored.labels.get(key) {
                // What has changed around a secret may still hold it.
                Some(stored) => stored == value || Mask::is_in(stored),
                None => self.stored.users_labels.contains(key),
            };
            if !is_settled {
                meta = meta.set(key, value);
            }
        }
        if !meta.changes.is_empty() {
            let event_id = self.stored.next_event_id(None);
            self.note(&event_id, meta);
        }
    }

    /// Adds an event that stands for no entry.
    fn note(&mut self, event_id: &str, facts: impl Into<Body>) {
        let id = event_id.parse();
        let Session { conversation, changed_at, .. } = &*self.session;
        self.push_or_report(id.and_then(|id| Event::with_id(conversation, &id, *changed_at, facts)));
    }

    fn push_or_report(&mut self, event: Result<Event, Refusal>) {
        if let Err(refusal) = event.and_then(|event| self.push(&Place::default(), event)) {
            self.writer.report.fail(&self.session.file, &Place::default(), &refusal.into());
        }
    }

    fn push(&mut self, place: &Place, event: Event) -> Result<(), Refusal> {
        // The store would refuse it too, but would then stop the batch.
        let limit = self.writer.options.max_event_bytes;
        if event.as_json().len() > limit {
            return Err(Refusal::too_large("event", limit));
        }
        self.batch_bytes += event.as_json().len();
        self.batch.push((place.clone(), event));
        Ok(())
    }

    fn data(&self) -> Object {
        self.emitter.data(self.time.map_or(0, Timestamp::millis))
    }

    fn flush(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        self.writer.submit(&self.session.file, std::mem::take(&mut self.batch))
    }
}
