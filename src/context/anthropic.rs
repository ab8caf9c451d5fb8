//! Writes turns as an Anthropic system prompt and messages.

use foldhash::{HashMap, HashSet};

use super::cache::limit_markers;
use super::mender::{Exchange, Mender, Outcome, is_blank};
use super::piece::{Piece, content, is_on_the_web, patched, pieces, set, text_block};
use super::turn::{Turn, lookup};
use super::{History, RepairKind, Thinking};
use crate::event::{
    Attachment, Block, BlockKind, Call, Json, Node, Object, Position, Provider, Speaker, Type,
};
use crate::projection::ToolUse;

const FORMAT: Provider = Provider::Anthropic;
const PLACEHOLDER: &str = "(The conversation starts here.)";

pub(super) fn write(turns: &[Turn<'_>], thinking: Thinking, mender: &mut Mender) -> History {
    let mut writer = Writer {
        mender,
        thinking,
        system: Vec::new(),
        messages: Vec::new(),
        server_results: server_results(turns),
        server_calls: HashMap::default(),
    };
    for turn in turns {
        turn.with_blocks(FORMAT, |blocks, native| writer.turn(turn, blocks, native));
    }
    let Writer { mut system, mut messages, .. } = writer;
    let in_messages = messages.iter_mut().flat_map(|message| &mut message.content);
    limit_markers(system.iter_mut().chain(in_messages), mender);
    let ends_with_reply = messages.last().is_some_and(|message| message.is_reply);
    let system = (!system.is_empty()).then(|| content(system.into_iter().map(|(_, piece)| piece).collect()));
    (system, messages.into_iter().map(Outgoing::into_json).collect(), ends_with_reply)
}

/// The IDs that the providers' own results answer.
fn server_results(turns: &[Turn<'_>]) -> HashSet<String> {
    let mut ids = HashSet::default();
    let may_have_one = |json: &Json| json.as_str().contains("tool_use_id");
    for turn in turns.iter().filter(|turn| turn.original.is_some_and(|it| may_have_one(&it.json))) {
        turn.with_blocks(FORMAT, |blocks, _| {
            ids.extend(blocks.iter().filter_map(|block| match &block.kind {
                BlockKind::Result(result) if result.server => Some(result.id.to_string()),
                _ => None,
            }));
        });
    }
    ids
}

struct Outgoing {
    is_reply: bool,
    /// Each piece with its evidence.
    content: Vec<(Position, Piece)>,
    content_first: bool,
}

impl Outgoing {
    fn into_json(self) -> Json {
        let role = if self.is_reply { "assistant" } else { "user" };
        let content = content(self.content.into_iter().map(|(_, piece)| piece).collect());
        let message = if self.content_first {
            Object::new().put("content", content).put("role", role)
        } else {
            Object::new().put("role", role).put("content", content)
        };
        message.into_json()
    }
}

struct Writer<'m> {
    mender: &'m mut Mender,
    thinking: Thinking,
    system: Vec<(Position, Piece)>,
    messages: Vec<Outgoing>,
    server_results: HashSet<String>,
    /// The provider's own calls that were sent and wait for their results, with the IDs that they were sent with.
    server_calls: HashMap<String, String>,
}

impl Writer<'_> {
    fn turn(&mut self, turn: &Turn<'_>, blocks: &[Block<'_>], native: Option<Node<'_>>) {
        let (mut exchanges, is_reply) = (Vec::new(), turn.speaker == Speaker::Assistant);
        let is_text = |block: &Block<'_>| matches!(block.kind, BlockKind::Text(_));
        let mut said = if is_reply {
            self.reply(turn, blocks, native.is_some(), &mut exchanges)
        } else if native.is_some() && (!turn.is_prompt || blocks.iter().all(is_text)) {
            let is_result = |block: &&Block<'_>| matches!(block.kind, BlockKind::Result(_));
            blocks.iter().filter(|block| !is_result(block)).filter_map(|it| self.as_given(turn, it)).collect()
        } else {
            pieces(blocks, turn.position, if turn.is_prompt { |_| None } else { media }, self.mender)
        };
        self.drop_blanks(&mut said, turn.position);
        if said.is_empty() {
            return self.mender.note_empty(turn);
        }
        let content = said.into_iter().map(|piece| (turn.position, piece));
        if turn.is_prompt {
            return self.system.extend(content);
        }
        if turn.speaker == Speaker::System {
            let message = "a system message that is not at the start is sent as the user's";
            self.mender.note(RepairKind::SystemAsUser, turn.position, message);
        }
        let content_first =
            native.and_then(|it| it.members().next()).is_some_and(|(key, _)| key.is("content"));
        match self.messages.last_mut() {
            // The results that came in this very message are there already.
            Some(last)
                if !is_reply && last.content.iter().any(|(position, _)| *position == turn.position) =>
            {
                return last.content.extend(content);
            }
            None if is_reply => {
                self.mender.note(
                    RepairKind::Placeholder,
                    turn.position,
                    "a placeholder is the first user turn",
                );
                let content = vec![(turn.position, Piece::Text(PLACEHOLDER.to_owned()))];
                self.messages.push(Outgoing { is_reply: false, content, content_first: false });
            }
            _ => {}
        }
        self.messages.push(Outgoing { is_reply, content: content.collect(), content_first });
        self.mender.review(turn, &mut exchanges, FORMAT);
        if let Some(first) = exchanges.first() {
            let content_first =
                first.with_original(FORMAT, |_| Some(first.tool.answer.as_ref()?.content_first));
            let content = exchanges.iter().map(|it| (it.position(), Piece::Block(self.result(it)))).collect();
            self.messages.push(Outgoing {
                is_reply: false,
                content,
                content_first: content_first == Some(true),
            });
        }
    }

    fn as_given(&mut self, turn: &Turn<'_>, block: &Block<'_>) -> Option<Piece> {
        match (&block.kind, block.node) {
            (BlockKind::Text(text), _) if is_blank(text) => {
                self.mender.note_blank(turn.position);
                None
            }
            (BlockKind::Text(text), None) => Some(Piece::Text(text.to_string())),
            (_, node) => node.map(|node| Piece::Block(node.to_json())),
        }
    }

    fn drop_blanks(&mut self, pieces: &mut Vec<Piece>, position: Position) {
        let blanks = pieces.extract_if(.., |piece| matches!(piece, Piece::Text(text) if is_blank(text)));
        blanks.for_each(|_| self.mender.note_blank(position));
    }

    fn reply<'t>(
        &mut self,
        turn: &Turn<'t>,
        blocks: &[Block<'_>],
        is_native: bool,
        exchanges: &mut Vec<Exchange<'t>>,
    ) -> Vec<Piece> {
        let (mut said, mut thoughts, mut tools) = (Vec::new(), Vec::new(), turn.tools());
        for block in blocks {
            let node = block.node.filter(|_| is_native);
            let mut more = Vec::new();
            match &block.kind {
                BlockKind::Thinking { .. } | BlockKind::RedactedThinking(_) => {
                    thoughts.extend(self.thought(turn, block));
                }
                BlockKind::Call(call) => {
                    let blocks = tools.next().map(|tool| self.call(turn, call, node, tool, exchanges));
                    more.extend(blocks.into_iter().flatten().map(Piece::Block));
                }
                BlockKind::Result(result) => match (self.server_calls.remove(&*result.id), node) {
                    (Some(id), Some(node)) => {
                        more.push(Piece::Block(patched(node, &[set("tool_use_id", &id)])))
                    }
                    _ => self.mender.note_unsupported(turn.position, block),
                },
                _ if is_native => more.extend(self.as_given(turn, block)),
                BlockKind::Text(text) if text.is_empty() => {}
                BlockKind::Text(text) if is_blank(text) => self.mender.note_blank(turn.position),
                BlockKind::Text(text) => more.push(Piece::Block(text_block(text))),
                BlockKind::File(_) | BlockKind::Other => self.mender.note_unsupported(turn.position, block),
            }
            if !more.is_empty() {
                said.extend(thoughts.drain(..).map(Piece::Block).chain(more));
            }
        }
        for _ in thoughts {
            self.mender.note(
                RepairKind::DroppedThinking,
                turn.position,
                "thinking that ends a message is left out",
            );
        }
        said
    }

    fn thought(&mut self, turn: &Turn<'_>, block: &Block<'_>) -> Option<Json> {
        let signed = match &block.kind {
            BlockKind::Thinking { text, signature: Some(signature) } if !signature.is_empty() => {
                Some(Object::new().put("type", "thinking").put("thinking", text).put("signature", signature))
            }
            BlockKind::RedactedThinking(data) => {
                Some(Object::new().put("type", "redacted_thinking").put("data", data))
            }
            _ => None,
        };
        let fault = match signed {
            _ if self.thinking == Thinking::Drop => return None,
            Some(made) if turn.past_is_intact => {
                return Some(block.node.map_or_else(|| made.into_json(), Node::to_json));
            }
            Some(_) => {
                "thinking is left out, since the history before it is not the one that it was signed for"
            }
            None => "thinking has no signature, and is left out",
        };
        self.mender.note(RepairKind::DroppedThinking, turn.position, fault);
        None
    }

    fn call<'t>(
        &mut self,
        turn: &Turn<'t>,
        call: &Call<'_>,
        native: Option<Node<'_>>,
        tool: &'t ToolUse,
        exchanges: &mut Vec<Exchange<'t>>,
    ) -> Vec<Json> {
        // The provider resumes its own call only from the last turn.
        let is_answered = tool.answer.is_some() && self.server_results.contains(&tool.id);
        if call.server && !is_answered && turn.next.is_some() {
            let message = format!("the provider's own call {:?} has no result, and is left out", tool.id);
            self.mender.note(RepairKind::UnansweredCall, tool.position, message);
            return Vec::new();
        }
        let (id, name) = (self.mender.id(tool), self.mender.name(tool));
        let server_result = native.is_none().then(|| recorded_server_result(tool, &id)).flatten();
        let block = match native {
            Some(node) => patched(node, &[set("id", &id), set("name", &name)]),
            None => {
                let kind = if server_result.is_some() { "server_tool_use" } else { "tool_use" };
                let block = Object::new().put("type", kind).put("id", &id).put("name", name);
                block.put("input", self.input(call, tool)).into_json()
            }
        };
        if call.server {
            self.server_calls.insert(tool.id.clone(), id);
        } else if server_result.is_none() {
            exchanges.push(Exchange { id, tool });
        }
        [block].into_iter().chain(server_result).collect()
    }

    fn input(&mut self, call: &Call<'_>, tool: &ToolUse) -> Json {
        call.input.as_object().unwrap_or_else(|| {
            let message = format!("the input of call {:?} is no JSON object, and is wrapped in one", tool.id);
            self.mender.note(RepairKind::WrappedInput, tool.position, message);
            call.input.to_object()
        })
    }

    fn result(&mut self, exchange: &Exchange<'_>) -> Json {
        let native = exchange.with_original(FORMAT, |block| {
            is_acceptable(block).then(|| patched(block, &[set("tool_use_id", &exchange.id)]))
        });
        native.unwrap_or_else(|| {
            if exchange.with_original(FORMAT, |_| Some(())).is_some() {
                let message =
                    format!("the result of call {:?} would be refused, and is rewritten", exchange.tool.id);
                self.mender.note(RepairKind::Unsupported, exchange.position(), message);
            }
            let block = Object::new().put("type", "tool_result").put("tool_use_id", &exchange.id);
            let block = match exchange.outcome() {
                Outcome::Failure(text) => block.put("content", text).put("is_error", true),
                Outcome::Output(blocks) => {
                    let mut output = pieces(&blocks, exchange.position(), media, self.mender);
                    self.drop_blanks(&mut output, exchange.position());
                    block.put_some("content", (!output.is_empty()).then(|| content(output)))
                }
            };
            block.into_json()
        })
    }
}

/// A result may hold no blank text and no cache marker, and an error must be text that says something.
fn is_acceptable(result: Node<'_>) -> bool {
    let text = |node: Node<'_>| node.as_str().map(|text| !is_blank(&text));
    let content = result.given("content");
    let blocks = || content.into_iter().flat_map(Node::items);
    let says = |block: Node<'_>| block.get("text").and_then(text);
    let is_error = result.get("is_error").is_some_and(|flag| flag.ty() == Type::Bool && flag.raw() == "true");
    let is_all_text =
        content.and_then(text).unwrap_or(blocks().count() > 0 && blocks().all(|it| says(it).is_some()));
    blocks().all(|block| says(block) != Some(false) && block.given("cache_control").is_none())
        && (is_all_text || !is_error)
}

/// The result block of a tool that Anthropic ran, from where opencode records it.
fn recorded_server_result(tool: &ToolUse, id: &str) -> Option<Json> {
    let notes = tool.provider.as_ref().filter(|notes| notes.executed && id.starts_with("srvtoolu_"))?;
    let kind = lookup(notes.result_metadata.as_ref(), &["anthropic", "blockType"])?.decode::<String>()?;
    let content = lookup(tool.state.result.as_ref(), &["value"])?;
    let block = Object::new().put("type", &kind).put("tool_use_id", id).put("content", content);
    kind.ends_with("_tool_result").then(|| block.into_json())
}

fn media(file: &Attachment) -> Option<Json> {
    let (kind, mime) = match file.mime.as_str() {
        "image/jpg" => ("image", "image/jpeg"),
        mime @ ("image/jpeg" | "image/png" | "image/gif" | "image/webp" | "image/*") => ("image", mime),
        mime @ "application/pdf" => ("document", mime),
        _ => return None,
    };
    let source = match file.base64() {
        Some(data) => Object::new().put("type", "base64").put("media_type", mime).put("data", data),
        None if is_on_the_web(file) => Object::new().put("type", "url").put("url", &file.uri),
        None => return None,
    };
    Some(Object::new().put("type", kind).put_object("source", source).into_json())
}
