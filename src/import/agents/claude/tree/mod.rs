//! Groups a transcript's lines into messages, and finds how those follow each other.
//!
//! Each line names its parent line, and most lines are no message. So each line is given a *tip*: the last message at
//! or before it on its branch. Nothing marks a rewind: a later prompt just has an earlier parent.
//!
//! The links also fork where nobody rewound, at a retry, a hook or parallel calls. So messages are grouped into *turns*:
//! what the person typed, and all that came of it. A new message follows the end of the turn in which its parent line
//! lies, and so the tree branches only where the person typed.
//!
//! Two things do not follow the links. A reply is written one block to a line, and its lines are known by their
//! `message.id`. A result belongs to its call, wherever it hangs.

pub(super) mod branches;

use foldhash::{HashMap, HashSet};

use super::content::{Kind, is_added_block, request_in, said_in};
use super::replays::fingerprint;
use crate::import::agents::lines::Span;
use crate::import::omissions::Omissions;
use crate::import::report::ImportReport;
use crate::import::sessions::{hash, text_of};
use crate::json::{Node, Type};
use crate::message::{Provider, Tokens};

/// How the `user` lines begin that record a slash command or a `!` command.
const COMMAND_OPENINGS: [&str; 3] = ["<command-name>", "<command-message>", "<bash-input>"];
/// How those begin that record its output.
const OUTPUT_OPENINGS: [&str; 3] = ["<local-command-", "<bash-stdout>", "<bash-stderr>"];
/// How the other `user` lines begin that the person did not type, and that have no `isMeta`.
const NOTICE_OPENINGS: [&str; 2] = ["<task-notification>", "[Request interrupted by user"];
const UNREADABLE: &str = "messages whose content cannot be read";

/// An index into [`Tree::messages`]; `None` is the start of the conversation.
type Tip = Option<usize>;

struct Message {
    parent: Tip,
    kind: Kind,
    lines: Vec<Span>,
    /// A hash of its lines' `uuid`s.
    key: u64,
    /// An index into [`Tree::turns`].
    turn: usize,
    /// The last reply at or before it on its branch, and whether a prompt has come since.
    last_reply: Option<(usize, bool)>,
    /// For a reply, what tells it from others.
    reply: Option<Reply>,
    /// For a prompt or a command, what was asked for, if that is not how its text begins.
    request: Option<String>,
    /// For a reply, a hash of the session that asked for it, and what it took.
    usage: Option<(u64, Tokens)>,
    /// For a reply, the results of its calls.
    results: Vec<Result>,
    /// For a prompt, whether it has any text yet.
    has_text: bool,
}

#[derive(Clone, Copy)]
struct Reply {
    /// A hash of its `message.id`.
    id: u64,
    /// A hash of its `requestId`.
    request: Option<u64>,
    /// The [`fingerprint`] of its first line.
    fingerprint: Option<u64>,
    /// Whether an earlier reply in the file has counted its tokens.
    is_copy: bool,
    /// The first line of the replies in a row that have its ID.
    first_of_id: Span,
}

struct Turn {
    /// Its last message.
    end: usize,
    /// Whether another turn follows it.
    is_over: bool,
}

struct Result {
    line: Span,
    key: u64,
}

/// A line that has a place in the tree.
#[derive(Clone, Copy)]
struct Link {
    span: Span,
    /// A hash of its `uuid`.
    key: u64,
    /// The tip of its parent line.
    parent: Tip,
    /// Whether its parent is the file's first line.
    hangs_off_first_line: bool,
}

#[derive(Default)]
pub(super) struct Tree {
    messages: Vec<Message>,
    turns: Vec<Turn>,
    /// By a hash of each line's `uuid`.
    tips: HashMap<u64, Tip>,
    first_line: Option<u64>,
    previous_tip: Tip,
    /// The last prompt or reply, or a note that follows it.
    live: Tip,
    /// For a hash of each `message.id`, whether it is one that a relay gives to different replies.
    reply_ids: HashMap<u64, bool>,
    /// The reply that made each call which has no result yet.
    open_calls: HashMap<u64, usize>,
    /// What a `compact_boundary` said, until its summary comes.
    compaction: Option<Kind>,
    prompts: usize,
    is_warm_up: bool,
    /// How many of the first messages are as they were at the last [`update`](Self::update).
    unchanged: usize,

    pub is_subagent: bool,
    pub directory: Option<String>,
    /// What a subagent's parent called its task.
    pub task: Option<String>,
    /// The `sessionId` of the latest message, which in a subagent's file is its parent's.
    session: Option<String>,
    /// The `sessionId` of the latest `user` line that is no result.
    turn_session: Option<String>,
    /// The last other session that a reply was asked for in. This one is then a fork of that.
    origin: Option<String>,
    /// The session that the latest reply was asked for in.
    asker: Option<String>,
    custom_title: Option<String>,
    ai_title: Option<String>,
    /// Titles, each with the line that it is about. That line may be another session's.
    summaries: Vec<(u64, String)>,
}

impl Tree {
    pub fn of_subagent() -> Self {
        Self { is_subagent: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn has_line(&self, uuid: &str) -> bool {
        self.tips.contains_key(&hash(0, uuid))
    }

    pub fn take(&mut self, span: Span, line: Node<'_>, report: &mut ImportReport, omissions: &mut Omissions) {
        let type_name = line.text("type").unwrap_or_default();
        let is_linked = line.get("parentUuid").is_some();
        let key = match line.text("uuid") {
            Some(uuid) if is_linked => hash(0, &uuid),
            // No version is known to leave a message unlinked. If one does, it follows the line before it.
            _ if matches!(&*type_name, "user" | "assistant") => hash(self.tips.len() as u64, &type_name),
            _ if is_unknown_speech(&type_name, line) => return omit(span, &type_name, omissions),
            _ => return self.take_loose(&type_name, line, report),
        };
        if self.first_line.is_none() {
            self.directory = line.text("cwd").map(Into::into);
        }
        if self.tips.contains_key(&key) {
            return report.skip("lines that were written twice", 1);
        }

        let parent_key =
            line.text("parentUuid").or_else(|| line.text("logicalParentUuid")).map(|it| hash(0, &it));
        let is_boundary = line.has_text("subtype", "compact_boundary");
        let parent = match parent_key.map(|parent| self.tips.get(&parent)) {
            Some(Some(tip)) => *tip,
            None if is_linked && !is_boundary => None,
            // Lines do go missing, and a compaction never starts the conversation over.
            _ => self.previous_tip,
        };
        let first_line = *self.first_line.get_or_insert(key);
        let link = Link { span, key, parent, hangs_off_first_line: parent_key == Some(first_line) };
        let tip = match &*type_name {
            "user" => self.user(link, line, report, omissions),
            "assistant" => self.assistant(link, line, report, omissions),
            "system" if is_boundary => self.boundary(link, line),
            "system" if line.has_text("subtype", "local_command") => self.add(link, Kind::Note),
            // A prompt that is typed while a tool runs has no `user` line.
            "attachment" if is_queued_prompt(line) => self.prompt(link, line, omissions),
            _ if is_unknown_speech(&type_name, line) => {
                omit(span, &type_name, omissions);
                parent
            }
            _ => {
                report.skip_type(&type_name, "lines");
                // No rewind leads into the middle of a turn. Such a line was written late, after all before it.
                if self.end_of_turn(parent) == parent { parent } else { self.live }
            }
        };
        self.tips.insert(key, tip);
        self.previous_tip = tip;
    }

    /// Takes a line that has no place in the tree.
    fn take_loose(&mut self, type_name: &str, line: Node<'_>, report: &mut ImportReport) {
        let text = |key| line.text(key).map(String::from);
        match type_name {
            "custom-title" => self.custom_title = text("customTitle"),
            "ai-title" => self.ai_title = text("aiTitle"),
            "summary" => {
                self.summaries.extend(text("leafUuid").map(|leaf| hash(0, &leaf)).zip(text("summary")))
            }
            _ => report.skip_type(type_name, "lines"),
        }
    }

    fn user(
        &mut self,
        link: Link,
        line: Node<'_>,
        report: &mut ImportReport,
        omissions: &mut Omissions,
    ) -> Tip {
        let Some(content) = said_in(line) else {
            omissions.add(&link.span.place(), UNREADABLE);
            return link.parent;
        };
        self.note_session(line);
        if line.has_flag("isCompactSummary") {
            let kind = self.compaction.take().unwrap_or(Kind::Compaction { is_automatic: true, tail: None });
            let was_typed = matches!(kind, Kind::Compaction { is_automatic: false, .. });
            return if was_typed { self.begin_turn(link, kind) } else { self.add(link, kind) };
        }
        if content.items().any(|block| block.has_text("type", "tool_result")) {
            return self.results(link, content, omissions);
        }
        self.turn_session.clone_from(&self.session);
        let opening = content.as_str().or_else(|| content.items().find_map(|block| block.text("text")));
        let begins_with = |openings: &[&str]| {
            opening.as_ref().is_some_and(|text| openings.iter().any(|opening| text.starts_with(opening)))
        };
        let is_command = begins_with(&COMMAND_OPENINGS);
        if is_command || begins_with(&OUTPUT_OPENINGS) || line.has_flag("isMeta") {
            // Version 1.0 hangs a `!` command off the file's first line, which would look like a rewind of everything.
            let parent = if link.hangs_off_first_line { self.live } else { link.parent };
            let Some(opening) = &opening else {
                report.skip("files that Claude Code attached", 1);
                return parent;
            };
            let link = Link { parent, ..link };
            if !is_command {
                return self.add(link, Kind::Note);
            }
            let index = self.messages.len();
            self.begin_turn(link, Kind::Note);
            self.messages[index].request = request_in(opening);
            return Some(index);
        }
        if begins_with(&NOTICE_OPENINGS) || line.has_text("promptSource", "system") {
            return self.add(link, Kind::Note);
        }
        self.prompt(link, line, omissions)
    }

    fn prompt(&mut self, mut link: Link, line: Node<'_>, omissions: &mut Omissions) -> Tip {
        let Some(content) = said_in(line) else {
            omissions.add(&link.span.place(), UNREADABLE);
            return link.parent;
        };
        // A prompt that was queued is taken in by the turn that is under way.
        let add = if line.has_text("type", "attachment") { Self::add } else { Self::begin_turn };
        if content.items().any(is_added_block) {
            link.parent = add(self, link, Kind::AddedBlocks);
            if content.items().all(is_added_block) {
                return link.parent;
            }
        }
        let has_text =
            content.ty() == Type::String || content.items().any(|block| block.has_text("type", "text"));
        // Version 2.0 may write a prompt one block to a line.
        if let Some(index) = link.parent
            && link.parent == self.live
            && let earlier = &self.messages[index]
            && earlier.kind == Kind::Prompt
            && !(earlier.has_text && has_text)
        {
            let earlier = self.change(index);
            earlier.has_text |= has_text;
            earlier.extend(link);
            return link.parent;
        }
        self.prompts += 1;
        self.is_warm_up = self.is_subagent && self.prompts == 1 && text_of(content) == "Warmup";
        self.live = add(self, link, Kind::Prompt);
        if let Some(prompt) = self.messages.last_mut() {
            prompt.has_text = has_text;
            prompt.request = content.as_str().and_then(|text| request_in(&text));
        }
        self.live
    }

    fn results(&mut self, link: Link, content: Node<'_>, omissions: &mut Omissions) -> Tip {
        let calls = content.items().filter_map(|block| block.text("tool_use_id"));
        let mut reply = None;
        for call in calls {
            reply = self.open_calls.remove(&hash(0, &call)).or(reply);
        }
        match reply {
            Some(reply) => self.change(reply).results.push(Result { line: link.span, key: link.key }),
            None => omissions.add(&link.span.place(), "results of no call"),
        }
        if content.items().any(|block| block.has_text("type", "text")) {
            return self.add(link, Kind::Note);
        }
        link.parent
    }

    fn assistant(
        &mut self,
        mut link: Link,
        line: Node<'_>,
        report: &mut ImportReport,
        omissions: &mut Omissions,
    ) -> Tip {
        let (Some(message), Some(content)) = (line.get("message"), said_in(line)) else {
            omissions.add(&link.span.place(), UNREADABLE);
            return link.parent;
        };
        if message.has_text("model", "<synthetic>") && !line.has_flag("isApiErrorMessage") {
            report.skip("filler replies", 1);
            return link.parent;
        }
        // A reply takes back nothing, wherever it hangs.
        let is_stray = link.parent.is_none_or(|parent| self.turns[self.messages[parent].turn].is_over);
        link.parent = if is_stray { self.live } else { self.end_of_turn(link.parent) };
        if line.has_flag("isApiErrorMessage") {
            self.live = self.add(link, Kind::Failure);
            return self.live;
        }
        self.note_session(line);
        let reply = Reply {
            id: message.text("id").map_or(link.key, |id| hash(0, &id)),
            request: line.text("requestId").map(|id| hash(0, &id)),
            fingerprint: fingerprint(line),
            is_copy: false,
            first_of_id: link.span,
        };
        let tokens = message.get("usage").and_then(|usage| Provider::Anthropic.usage(usage));
        let (index, tip) = match self.continued_reply(link.parent, reply, content, tokens) {
            Some(index) => {
                self.change(index).extend(link);
                // A note between two of its lines stays on the branch, after the whole reply.
                (index, link.parent)
            }
            None => (self.messages.len(), self.begin_reply(link, reply)),
        };
        for block in content.items().filter(|block| block.has_text("type", "tool_use")) {
            self.open_calls.extend(block.text("id").map(|call| (hash(0, &call), index)));
        }

        // In a fork, version 2.1 says where a copied reply is from. Version 2.0 says it only of the copied prompt.
        let stated = line.text("requestSessionId").or_else(|| line.get("forkedFrom")?.text("sessionId"));
        let asker = stated
            .as_deref()
            .or(self.turn_session.as_deref())
            .or(self.session.as_deref())
            .unwrap_or_default();
        if self.asker.as_deref() != Some(asker) {
            self.origin = self.asker.replace(asker.to_owned());
        }
        // Each line repeats the usage, and only the last has the final count.
        if let (Some(tokens), Some(Reply { is_copy: false, .. })) = (tokens, self.messages[index].reply) {
            self.messages[index].usage = Some((hash(0, asker), tokens));
        }
        self.live = tip;
        tip
    }

    /// The reply that a line goes on with, on the branch that ends at `tip`.
    fn continued_reply(
        &self,
        tip: Tip,
        line: Reply,
        content: Node<'_>,
        tokens: Option<Tokens>,
    ) -> Option<usize> {
        let (index, is_before_a_prompt) = self.messages[tip?].last_reply?;
        let earlier = &self.messages[index];
        let reply = earlier.reply.filter(|reply| reply.id == line.id && !is_before_a_prompt)?;
        if earlier.results.is_empty() {
            return Some(index);
        }
        // A call may be answered while the reply's later calls are still coming. But if a relay gives all replies one
        // ID, this may as well be the next one, which has read that answer.
        let input = |tokens: Tokens| tokens.input + tokens.cache_read + tokens.cache_write;
        let is_same = match reply.request.zip(line.request) {
            Some((earlier, later)) => earlier == later,
            None => {
                content.items().next().is_some_and(|block| block.has_text("type", "tool_use"))
                    && earlier.usage.zip(tokens).is_none_or(|((_, earlier), later)| {
                        input(earlier) == 0.0 || input(earlier) == input(later)
                    })
            }
        };
        is_same.then_some(index)
    }

    /// An ID comes again where the history was written twice, or where a relay gives it to one reply after another.
    fn begin_reply(&mut self, link: Link, mut reply: Reply) -> Tip {
        let previous =
            link.parent.and_then(|parent| self.messages[self.messages[parent].last_reply?.0].reply);
        let previous = previous.filter(|previous| previous.id == reply.id);
        let is_same_request = previous.is_some_and(|it| it.request.is_some() && it.request == reply.request);
        let is_known = self.reply_ids.contains_key(&reply.id);
        let is_shared = self.reply_ids.entry(reply.id).or_default();
        *is_shared |= previous.is_some() && !is_same_request;
        reply.is_copy = is_known && !*is_shared;
        reply.first_of_id = previous.unwrap_or(reply).first_of_id;

        let index = self.messages.len();
        self.add(link, Kind::Reply);
        self.messages[index].reply = Some(reply);
        self.messages[index].last_reply = Some((index, false));
        Some(index)
    }

    /// Takes the tokens from the replies that another file has, given their fingerprints.
    pub fn disown(&mut self, replies: &HashSet<u64>) {
        for message in &mut self.messages {
            if message.reply.and_then(|reply| reply.fingerprint).is_some_and(|it| replies.contains(&it)) {
                message.usage = None;
            }
        }
    }

    fn boundary(&mut self, link: Link, line: Node<'_>) -> Tip {
        let is_automatic =
            !line.get("compactMetadata").is_some_and(|about| about.has_text("trigger", "manual"));
        let first_kept = line
            .at(&["compactMetadata", "preservedMessages", "uuids"])
            .and_then(|uuids| uuids.items().next())
            .or_else(|| line.at(&["compactMetadata", "preservedSegment", "headUuid"]));
        let tail = first_kept.and_then(|uuid| *self.tips.get(&hash(0, &uuid.as_str()?))?);
        self.compaction = Some(Kind::Compaction { is_automatic, tail });
        link.parent
    }

    fn end_of_turn(&self, tip: Tip) -> Tip {
        Some(self.turns[self.messages[tip?].turn].end)
    }

    /// Adds a message that the person typed.
    fn begin_turn(&mut self, link: Link, kind: Kind) -> Tip {
        if let Some(parent) = link.parent {
            self.turns[self.messages[parent].turn].is_over = true;
        }
        self.turns.push(Turn { end: self.messages.len(), is_over: false });
        self.push(link, kind, self.turns.len() - 1)
    }

    /// Adds a message to the turn of its parent.
    fn add(&mut self, link: Link, kind: Kind) -> Tip {
        match link.parent {
            Some(parent) => self.push(link, kind, self.messages[parent].turn),
            None => self.begin_turn(link, kind),
        }
    }

    fn push(&mut self, link: Link, kind: Kind, turn: usize) -> Tip {
        let parent = self.end_of_turn(link.parent);
        let last_reply = parent.and_then(|parent| self.messages[parent].last_reply);
        let tip = Some(self.messages.len());
        self.turns[turn].end = self.messages.len();
        self.messages.push(Message {
            parent,
            kind,
            lines: vec![link.span],
            key: link.key,
            turn,
            last_reply: last_reply.map(|(reply, has_prompt)| (reply, has_prompt || kind == Kind::Prompt)),
            reply: None,
            request: None,
            usage: None,
            results: Vec::new(),
            has_text: false,
        });
        if parent == self.live {
            self.live = tip;
        }
        tip
    }

    /// A message that an earlier line has made, to be changed.
    fn change(&mut self, index: usize) -> &mut Message {
        self.unchanged = self.unchanged.min(index);
        &mut self.messages[index]
    }

    fn note_session(&mut self, line: Node<'_>) {
        if let Some(session) = line.text("sessionId")
            && self.session.as_deref() != Some(&session)
        {
            self.session = Some(session.into_owned());
        }
    }

    /// What sort of file this is, as a plural, if it is not worth a conversation.
    pub fn why_no_conversation(&self) -> Option<&'static str> {
        if self.messages.iter().all(|message| matches!(message.kind, Kind::Note | Kind::AddedBlocks)) {
            return Some("sessions with no messages");
        }
        // Some have lost their prompt, and are only a greeting.
        let is_greeting = self.is_subagent
            && self.open_calls.is_empty()
            && matches!(&self.messages[..], [only] if matches!(only.kind, Kind::Reply | Kind::Failure) && only.results.is_empty());
        (self.is_warm_up || is_greeting).then_some("Claude Code's own warm-up requests")
    }

    pub fn title(&self) -> Option<String> {
        let summary =
            self.summaries.iter().rfind(|(leaf, _)| self.tips.contains_key(leaf)).map(|(_, title)| title);
        self.custom_title.as_ref().or(self.ai_title.as_ref()).or(summary).or(self.task.as_ref()).cloned()
    }

    /// The session that this one is a subagent or a fork of.
    pub fn parent(&self) -> Option<String> {
        if self.is_subagent {
            return self.session.clone();
        }
        // A fork that has no reply of its own yet has only its origin's.
        let others = [&self.asker, &self.origin].into_iter().flatten();
        others.filter(|other| !other.is_empty()).find(|other| Some(*other) != self.session.as_ref()).cloned()
    }
}

impl Message {
    fn extend(&mut self, link: Link) {
        self.lines.push(link.span);
        self.key = self.key.rotate_left(1) ^ link.key;
    }
}

/// Whether a line of a type that is not read looks like a message. The `api-request` lines hold copies.
fn is_unknown_speech(type_name: &str, line: Node<'_>) -> bool {
    line.at(&["message", "content"]).is_some() && !type_name.starts_with("api-request")
}

fn omit(span: Span, type_name: &str, omissions: &mut Omissions) {
    omissions.add(&span.place(), &format!("messages of the type `{type_name:.60}`"));
}

fn is_queued_prompt(line: Node<'_>) -> bool {
    let Some(attachment) = line.get("attachment") else { return false };
    attachment.has_text("type", "queued_command") && attachment.has_text("commandMode", "prompt")
}
