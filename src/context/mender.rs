//! The repairs that both providers need, and the record of all repairs.

use std::borrow::Cow;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::turn::Turn;
use super::{PendingCall, Repair, RepairKind};
use crate::event::{Block, BlockKind, Doc, Node, Position, Provider, ToolOutput};
use crate::projection::{Original, ToolUse};

const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;
const HASH_DIGITS: usize = 8;
const UNKNOWN_OUTCOME: &str =
    "No result was recorded for this call, so its outcome is unknown. It may or may not have taken effect.";

#[derive(Default)]
pub(super) struct Mender {
    pub repairs: Vec<Repair>,
    pub pending: Vec<PendingCall>,
    used_ids: HashSet<String>,
}

/// A call that is in the history, and so needs its result.
pub(super) struct Exchange<'a> {
    /// The ID that it was sent with.
    pub id: String,
    pub tool: &'a ToolUse,
}

/// What a result says.
pub(super) enum Outcome<'a> {
    Output(Vec<Block<'a>>),
    /// Never blank.
    Failure(String),
}

impl Mender {
    pub fn note(&mut self, kind: RepairKind, position: Position, message: impl Into<String>) {
        self.repairs.push(Repair { kind, position, message: message.into() });
    }

    pub fn note_empty(&mut self, turn: &Turn<'_>) {
        self.note(RepairKind::DroppedEmpty, turn.position, "a message has nothing to send, and is left out");
    }

    pub fn note_blank(&mut self, position: Position) {
        self.note(RepairKind::DroppedEmpty, position, "blank text is left out");
    }

    pub fn note_unsupported(&mut self, position: Position, block: &Block<'_>) {
        let kind = block.node.and_then(|node| node.get("type")?.as_str()).unwrap_or("file".into());
        let message =
            format!("a block of type {kind:?} cannot be sent there to this provider, and is left out");
        self.note(RepairKind::Unsupported, position, message);
    }

    /// A legal ID that no earlier call has. A new one depends on the call and on earlier calls only.
    pub fn id(&mut self, tool: &ToolUse) -> String {
        let (mut id, mut attempt) = (tool.id.clone(), 0);
        while !is_legal(&id, LONGEST_ID) || self.used_ids.contains(&id) {
            // Only IDs that one event repeats take a second attempt, and counting spares them a third.
            let seed = tool.position.get() ^ (attempt * self.used_ids.len() as u64) << 32;
            let hash = xxh3_64_with_seed(id.as_bytes(), seed) as u32;
            let stem = legalized(&tool.id, LONGEST_ID - HASH_DIGITS - 1, "call");
            (id, attempt) = (format!("{stem}_{hash:0HASH_DIGITS$x}"), attempt + 1);
        }
        if id != tool.id {
            let fault = if is_legal(&tool.id, LONGEST_ID) { "repeated" } else { "illegal" };
            let message = format!("the call ID {:?} is {fault}, and becomes {id:?}", tool.id);
            self.note(RepairKind::Renamed, tool.position, message);
        }
        self.used_ids.insert(id.clone());
        id
    }

    pub fn name(&mut self, tool: &ToolUse) -> String {
        let name = legalized(&tool.name, LONGEST_NAME, "tool");
        if name != tool.name {
            let message = format!("the tool name {:?} is illegal, and becomes {name:?}", tool.name);
            self.note(RepairKind::Renamed, tool.position, message);
        }
        name
    }

    /// Puts a turn's calls in the order of their results, and reports each that has none or a late one.
    ///
    /// Results that all came in the `target` format keep their order. Others take that of the calls.
    pub fn review(&mut self, turn: &Turn<'_>, exchanges: &mut [Exchange<'_>], target: Provider) {
        if exchanges.iter().all(|exchange| exchange.original(target).is_some()) {
            exchanges.sort_by_key(|it| it.tool.answer.as_ref().map(|answer| (answer.position, answer.block)));
        }
        for Exchange { tool, .. } in exchanges {
            let ToolUse { id, name, position, .. } = tool;
            match &tool.answer {
                None if turn.is_open => {
                    let (id, name) = (id.clone(), name.clone());
                    self.pending.push(PendingCall { id, name, run_id: turn.run_id, position: *position });
                }
                None => {
                    let message =
                        format!("call {id:?} of {name:?} has no result; its outcome is given as unknown");
                    self.note(RepairKind::UnansweredCall, *position, message);
                }
                Some(answer) if turn.next.is_some_and(|next| next < answer.position) => {
                    let message = format!("the result of call {id:?} came late, and is moved up to the call");
                    self.note(RepairKind::MovedResult, answer.position, message);
                }
                Some(_) => {}
            }
        }
    }
}

impl<'a> Exchange<'a> {
    fn original(&self, target: Provider) -> Option<&'a Original> {
        self.tool.answer.as_ref()?.original.as_ref().filter(|original| original.format == target)
    }

    /// Runs `reader` on the result as it was given, if that was in the `target` format.
    pub fn with_original<T>(
        &self,
        target: Provider,
        reader: impl FnOnce(Node<'_>) -> Option<T>,
    ) -> Option<T> {
        reader(Doc::parse_stored(self.original(target)?.json.as_str()).ok()?.root())
    }

    /// The position of the result, or else of the call.
    pub fn position(&self) -> Position {
        self.tool.answer.as_ref().map_or(self.tool.position, |answer| answer.position)
    }

    pub fn outcome(&self) -> Outcome<'a> {
        let state = &self.tool.state;
        let content = state.content.as_deref().unwrap_or_default();
        if self.tool.answer.is_none() {
            return Outcome::Failure(UNKNOWN_OUTCOME.to_owned());
        }
        if let Some(error) = &state.error {
            let output = Some(state.output_text()).filter(|text| !content.is_empty() && text != error);
            let text = output.map_or_else(|| error.clone(), |output| format!("{error}\n{output}"));
            return Outcome::Failure(if is_blank(&text) { "The tool failed.".to_owned() } else { text });
        }
        let blocks = content.iter().map(|output| match output {
            ToolOutput::Text { text } => BlockKind::Text(text.into()),
            ToolOutput::File(file) => BlockKind::File(Cow::Borrowed(file)),
        });
        let other = content.is_empty().then(|| BlockKind::Text(state.output_text()));
        Outcome::Output(blocks.chain(other).map(Block::from).collect())
    }
}

/// Whether a text is white space only. The four ASCII separators count, as they do in Python.
pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(|it| it.is_whitespace() || ('\x1c'..='\x1f').contains(&it))
}

fn is_allowed(it: char) -> bool {
    it.is_ascii_alphanumeric() || matches!(it, '_' | '-')
}

fn is_legal(id: &str, longest: usize) -> bool {
    (1..=longest).contains(&id.len()) && id.chars().all(is_allowed)
}

fn legalized(text: &str, longest: usize, if_empty: &str) -> String {
    let text = if text.is_empty() { if_empty } else { text };
    text.chars().take(longest).map(|it| if is_allowed(it) { it } else { '_' }).collect()
}
