//! Messages in the neutral form, whichever family they came from, before their calls are paired with results.
//!
//! A transcript's reply holds all that happened until the user spoke again. A provider wants each call of the model
//! apart, with the results between them. So a reply gives a draft for each of its rounds:
//!
//! ```text
//! reply     text, call a (answered) | steering "Stop" | text
//! drafts    assistant: text, call a | user: "Stop"    | assistant: text
//! ```

use std::borrow::Cow;

use super::options::Thinking;
use super::originals::Originals;
use super::repair::origin;
use super::window::{Purpose, Window};
use crate::event::{Position, RunId};
use crate::message::{
    Answer, Block, BlockKind, Call, Input, Note, RecordedServerCall, Role, Target, ThinkingState, ToolOutput,
    Turn, is_blank,
};
use crate::projection::{
    Message, MessageKind, Original, Part, Reply, ResultSource, Round, ToolStatus, ToolUse,
};

/// A user's or system message, or the part of a reply that one call of the model gave.
pub(super) struct Draft<'a> {
    pub position: Position,
    pub kind: DraftKind,
    /// One, unless a reply came in pieces that go back as they came. They hold no results of the application's.
    pub turns: Vec<Turn<'a>>,
    /// What each turn came as, if it came whole. A converted turn may have come as several messages.
    pub originals: Vec<(usize, &'a Original)>,
    /// In the order of their blocks.
    pub calls: Vec<DraftCall<'a>>,
    /// The last position that changed what a model is told of an earlier message, results aside.
    pub past_changed: Position,
    /// Whether its calls may yet be answered.
    pub is_open: bool,
    pub run_id: Option<RunId>,
}

/// What a budget may do to a draft.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DraftKind {
    /// Nothing: it is the system prompt, the user's own words, or a summary that only its provider can read.
    Fixed,
    Summary,
    Step,
}

pub(super) struct DraftCall<'a> {
    pub tool: &'a ToolUse,
    /// Whether it has a result that is sent after its reply, and not within it as a provider's own is.
    pub is_answered_apart: bool,
    /// What is sent in the place of its result, if that is too large.
    pub edited_output: Option<Vec<Block<'a>>>,
}

impl<'a> DraftCall<'a> {
    fn new(tool: &'a ToolUse, by_provider: bool) -> Self {
        Self { tool, is_answered_apart: !by_provider && !tool.outcomes.is_empty(), edited_output: None }
    }

    /// Where its last result came.
    pub fn result_position(&self) -> Position {
        self.tool
            .outcomes
            .last()
            .and_then(ResultSource::place)
            .map_or(self.tool.position, |place| place.position)
    }

    pub fn has_files(&self) -> bool {
        let mut content = self.tool.state.content.iter().flatten();
        self.is_answered_apart && content.any(|output| matches!(output, ToolOutput::File(_)))
    }

    /// What it gave back, as text and files. A failure begins with text that is never blank.
    pub fn output(&self) -> Vec<Block<'a>> {
        if let Some(edited) = &self.edited_output {
            return edited.clone();
        }
        let state = &self.tool.state;
        let content = state.content.as_deref().unwrap_or_default();
        let mut blocks = Vec::new();
        if let Some(error) = &state.error {
            let output = state.output_text();
            let text = if content.is_empty() || output == *error {
                error.clone()
            } else {
                format!("{error}\n{output}")
            };
            blocks.push(BlockKind::Text(if is_blank(&text) {
                Answer::UNEXPLAINED_FAILURE.into()
            } else {
                text.into()
            }));
        } else if content.is_empty() {
            blocks.push(BlockKind::Text(state.output_text()));
        }
        for output in content {
            match output {
                ToolOutput::Text { .. } if state.error.is_some() => {}
                ToolOutput::Text { text } => blocks.push(BlockKind::Text(text.into())),
                ToolOutput::File(file) => blocks.push(file.clone().into()),
            }
        }
        blocks.into_iter().map(Block::from).collect()
    }
}

impl<'a> Draft<'a> {
    fn new(position: Position, kind: DraftKind) -> Self {
        Self {
            position,
            kind,
            turns: Vec::new(),
            originals: Vec::new(),
            calls: Vec::new(),
            past_changed: Position::ZERO,
            is_open: false,
            run_id: None,
        }
    }

    fn of_blocks(role: Role, position: Position, kind: DraftKind, blocks: Vec<Block<'a>>) -> Self {
        Self { turns: vec![Turn::new(role, origin(position), blocks)], ..Self::new(position, kind) }
    }

    /// Words of our own, in the user's place.
    pub fn note(position: Position, text: String) -> Self {
        Self::of_blocks(Role::User, position, DraftKind::Fixed, vec![BlockKind::Text(text.into()).into()])
    }

    /// Something before it is not sent as the model saw it.
    pub fn mark_past_as_changed(&mut self) {
        self.past_changed = Position::MAX;
    }

    pub fn role(&self) -> Role {
        self.turns[0].role
    }

    /// Whether it goes back as it came.
    pub fn is_given(&self) -> bool {
        self.turns.iter().all(|turn| turn.given.is_some())
    }

    /// Adds some of a message's blocks: as a turn of their own if they may go back as they came.
    fn add(&mut self, role: Role, original: &'a Original, blocks: &[Block<'a>], originals: &Originals<'a>) {
        let given = originals.given(original);
        let is_result_of_the_application =
            |block: &&Block<'_>| block.result().is_some_and(|result| !result.by_provider);
        let blocks = blocks.iter().filter(|block| !is_result_of_the_application(block)).cloned();
        match self.turns.last_mut() {
            Some(last) if last.given.is_none() && given.is_none() => last.blocks.extend(blocks),
            last => {
                let continues = last.is_some();
                let position = if continues { original.position } else { self.position };
                self.turns.push(Turn {
                    given,
                    continues,
                    ..Turn::new(role, origin(position), blocks.collect())
                });
            }
        }
        self.originals.push((self.turns.len() - 1, original));
    }
}

pub(super) fn drafts<'a>(
    window: &Window,
    messages: &[&'a Message],
    originals: &Originals<'a>,
    target: &Target,
) -> Vec<Draft<'a>> {
    let mut drafts = Vec::new();
    // The first message of a cut window was not the first that the model saw.
    let mut past_changed = if window.is_cut { Position::MAX } else { Position::ZERO };
    for (message, purpose) in window.arrange(messages) {
        // A mask changes the message itself, so its own thinking no longer matches its signature either. A read that
        // ends before the redaction's record has only what came before it.
        if message.redacted {
            let masked = if window.masked_by == Position::ZERO { Position::MAX } else { window.masked_by };
            past_changed = past_changed.max(masked).max(message.position.plus(1));
        }
        let first = drafts.len();
        match (&message.kind, purpose) {
            (MessageKind::Assistant(reply), Purpose::ProvidersSummary) => {
                last_summary(reply, originals).into_iter().for_each(|draft| push_reply(&mut drafts, draft));
            }
            (MessageKind::Assistant(reply), _) => {
                let is_open = reply.run_id.map_or(!message.finished, |run| !window.ended_runs.contains(&run));
                for (round, parts) in rounds_to_send(reply, purpose) {
                    let mut draft = of_round(round, parts, originals, target);
                    for turn in &mut draft.turns {
                        turn.model = reply.model.as_ref().map(|model| model.id.as_str());
                    }
                    push_round(&mut drafts, Draft { is_open, run_id: reply.run_id, ..draft });
                }
            }
            _ => drafts.push(said(message, purpose, originals)),
        }
        for draft in &mut drafts[first..] {
            draft.past_changed = past_changed;
            for turn in &mut draft.turns {
                turn.is_prompt = purpose == Purpose::Prompt;
                if window.options.thinking == Thinking::Drop {
                    turn.thinking = ThinkingState::Unwanted;
                }
            }
        }
        // A message of which nothing is sent changes nothing for those after it.
        if drafts.len() > first {
            past_changed = past_changed.max(message.changed);
        }
    }
    drafts
}

fn rounds_to_send(reply: &Reply, purpose: Purpose) -> Vec<(&Round, &[Part])> {
    let Purpose::LateResults(since) = purpose else { return reply.rounds().collect() };
    let has_result = |parts: &[Part], is_it: &dyn Fn(&ResultSource) -> bool| {
        let tools = parts.iter().filter_map(Part::tool).filter(|tool| !tool.provider_executed());
        tools.flat_map(|tool| &tool.outcomes).any(is_it)
    };
    let is_late = |result: &ResultSource| result.place().is_some_and(|place| place.position >= since);
    let mut rounds = Vec::from_iter(reply.rounds().filter(|(_, parts)| has_result(parts, &is_late)));
    if rounds.is_empty() {
        // A new version of the message brought the result, and does not say which. Calls wait in the last round.
        let is_new = |round: &Round| round.sources.iter().any(|source| source.original.position >= since);
        let with_the_call = |result: &ResultSource| *result == ResultSource::WithTheCall;
        rounds.extend(
            reply.rounds().filter(|(round, parts)| is_new(round) && has_result(parts, &with_the_call)).last(),
        );
    }
    rounds
}

/// What the user said while a reply was being written parts that in two.
fn push_round<'a>(drafts: &mut Vec<Draft<'a>>, mut round: Draft<'a>) {
    let is_steering = |block: &Block<'_>| matches!(block.kind, BlockKind::Steering(_));
    if !round.turns.iter().flat_map(|turn| &turn.blocks).any(is_steering) {
        return push_reply(drafts, round);
    }
    // No model takes the format that has steering, so the round is converted, and its turns can be joined.
    let blocks = Vec::from_iter(round.turns.drain(..).flat_map(|turn| turn.blocks));
    let mut calls = round.calls.into_iter();
    let mut originals = Vec::from_iter(round.originals.into_iter().map(|(_, original)| (0, original)));
    for stretch in blocks.chunk_by(|block, next| !is_steering(block) && !is_steering(next)) {
        if let BlockKind::Steering(said) = &stretch[0].kind {
            drafts.push(Draft::of_blocks(Role::User, round.position, DraftKind::Fixed, said.clone()));
        } else if stretch.iter().any(|block| !matches!(block.kind, BlockKind::Step)) {
            let draft = Draft {
                calls: calls.by_ref().take(stretch.iter().filter_map(Block::call).count()).collect(),
                originals: std::mem::take(&mut originals),
                is_open: round.is_open,
                run_id: round.run_id,
                ..Draft::of_blocks(Role::Assistant, round.position, DraftKind::Step, stretch.to_vec())
            };
            push_reply(drafts, draft);
        }
    }
    assert_eq!(calls.len(), 0, "each call has its block");
}

/// A provider's summary may be all that is left of the past, so another provider gets it as the user's text.
fn push_reply<'a>(drafts: &mut Vec<Draft<'a>>, mut reply: Draft<'a>) {
    let first = drafts.len();
    let is_readable =
        |block: &mut Block<'_>| matches!(&block.kind, BlockKind::Summary(text) if !text.is_empty());
    for turn in reply.turns.iter_mut().filter(|turn| turn.given.is_none()) {
        for block in turn.blocks.extract_if(.., is_readable) {
            let BlockKind::Summary(summary) = &block.kind else { continue };
            let blocks = vec![summary_text(summary, "")];
            drafts.push(Draft::of_blocks(Role::User, reply.position, DraftKind::Summary, blocks));
        }
    }
    let mut blocks = reply.turns.iter().flat_map(|turn| &turn.blocks);
    let was_only_a_summary = drafts.len() > first && blocks.clone().next().is_none();
    if blocks.any(|block| matches!(block.kind, BlockKind::Summary(_))) {
        reply.kind = DraftKind::Fixed;
    }
    if !was_only_a_summary {
        drafts.push(reply);
    }
}

fn summary_text(summary: &str, recent: &str) -> Block<'static> {
    let heading = if recent.is_empty() { "" } else { "\n\nIts latest exchanges:\n\n" };
    BlockKind::Text(format!("A summary of the conversation so far:\n\n{summary}{heading}{recent}").into())
        .into()
}

fn last_summary<'a>(reply: &'a Reply, originals: &Originals<'a>) -> Option<Draft<'a>> {
    let source = reply.summary.as_ref()?;
    let blocks = &originals.parsed(&source.original).blocks[source.blocks.clone()];
    let mut draft = Draft::new(source.original.position, DraftKind::Fixed);
    draft.add(Role::Assistant, &source.original, blocks, originals);
    Some(draft)
}

fn said<'a>(message: &'a Message, purpose: Purpose, originals: &Originals<'a>) -> Draft<'a> {
    let role = if matches!(message.kind, MessageKind::System { .. }) { Role::System } else { Role::User };
    let kind = match (purpose, &message.kind) {
        (Purpose::Compaction, _) => DraftKind::Summary,
        (_, MessageKind::System { .. } | MessageKind::User { .. }) => DraftKind::Fixed,
        _ => DraftKind::Step,
    };
    if let Some(original) = &message.original {
        let mut draft = Draft::new(message.position, kind);
        draft.add(role, original, &originals.parsed(original).blocks, originals);
        return draft;
    }
    let text = |text: Cow<'a, str>| Block::from(BlockKind::Text(text));
    let blocks = match &message.kind {
        MessageKind::User { text: words, files, .. } => {
            let files = files.iter().flatten().map(|file| BlockKind::from(file.clone()).into());
            [text(words.into())].into_iter().chain(files).collect()
        }
        MessageKind::System { text: words } | MessageKind::Synthetic { text: words, .. } => {
            vec![text(words.into())]
        }
        MessageKind::Shell { command, output, .. } => {
            vec![text(format!("The user ran a shell command.\n\n$ {command}\n{output}").into())]
        }
        MessageKind::Compaction { summary, recent, .. } => vec![summary_text(summary, recent)],
        MessageKind::Assistant(_) | MessageKind::AgentSwitched { .. } | MessageKind::ModelSwitched { .. } => {
            unreachable!("a reply has its own drafts, and no window holds a switch")
        }
    };
    Draft::of_blocks(role, message.position, kind, blocks)
}

fn of_round<'a>(
    round: &'a Round,
    parts: &'a [Part],
    originals: &Originals<'a>,
    target: &Target,
) -> Draft<'a> {
    let mut draft = Draft::new(round.position, DraftKind::Step);
    if !round.sources.is_empty() {
        for source in &round.sources {
            let blocks = &originals.parsed(&source.original).blocks[source.blocks.clone()];
            draft.add(Role::Assistant, &source.original, blocks, originals);
        }
        draft.calls.extend(
            parts.iter().filter_map(Part::tool).map(|tool| DraftCall::new(tool, tool.provider_executed())),
        );
        return draft;
    }
    let mut blocks = Vec::new();
    for part in parts {
        let (kind, note) = match part {
            Part::Text(passage) => (BlockKind::Text((*passage.text).into()), &passage.provider_metadata),
            Part::Reasoning(passage) => {
                (BlockKind::Reasoning((*passage.text).into()), &passage.provider_metadata)
            }
            Part::Compaction(passage) => (BlockKind::Summary((*passage.text).into()), &None),
            Part::Steering(_) => unreachable!("steering comes only in a whole message"),
            Part::File(file) => (BlockKind::File(file.clone()), &None),
            Part::Tool(tool) => {
                if let Some(revived) = recorded_server_call(tool).and_then(target.revive_server_call) {
                    blocks.extend(revived.into_iter().map(|json| Block::from(BlockKind::Verbatim(json))));
                    continue;
                }
                draft.calls.push(DraftCall::new(tool, false));
                (call(tool).into(), tool.provider.as_ref().map_or(&None, |notes| &notes.metadata))
            }
        };
        blocks.push(Block::from(kind).with_note(note.clone().map(Note)));
    }
    draft.turns.push(Turn::new(Role::Assistant, origin(round.position), blocks));
    draft
}

/// A streamed call is sent as the application's even if the provider ran it, since its result is known.
fn call(tool: &ToolUse) -> Call<'_> {
    let input = match tool.state.input.decode::<String>() {
        Some(text) if tool.state.status == ToolStatus::Pending => Input::Unfinished(text.into()),
        _ => Input::Json(Cow::Borrowed(&tool.state.input)),
    };
    Call::new(Some((&tool.id).into()), (&tool.name).into(), input)
}

fn recorded_server_call(tool: &ToolUse) -> Option<RecordedServerCall<'_>> {
    let notes = tool.provider.as_ref().filter(|notes| notes.executed)?;
    Some(RecordedServerCall {
        id: &tool.id,
        name: &tool.name,
        input: &tool.state.input,
        result: tool.state.result.as_ref()?,
        result_note: Note(notes.result_metadata.clone()?),
    })
}
