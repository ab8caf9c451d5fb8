//! Writes turns as OpenAI Chat Completions messages.

use super::mender::{Exchange, Mender, Outcome};
use super::piece::{Piece, content, is_on_the_web, patched, pieces, set};
use super::turn::Turn;
use super::{History, RepairKind};
use crate::event::{Attachment, Block, BlockKind, Input, Json, Node, Object, Provider, Speaker, Type};

const FORMAT: Provider = Provider::OpenAi;

pub(super) fn write(turns: &[Turn<'_>], mender: &mut Mender) -> History {
    let mut writer = Writer { mender, messages: Vec::new(), ends_with_reply: false };
    for turn in turns {
        turn.with_blocks(FORMAT, |blocks, native| writer.turn(turn, blocks, native));
    }
    (None, writer.messages, writer.ends_with_reply)
}

struct Writer<'m> {
    mender: &'m mut Mender,
    messages: Vec<Json>,
    ends_with_reply: bool,
}

impl Writer<'_> {
    fn turn(&mut self, turn: &Turn<'_>, blocks: &[Block<'_>], native: Option<Node<'_>>) {
        let mut exchanges = Vec::new();
        let message = match (native, turn.speaker) {
            (Some(message), _) => self.native(turn, blocks, message, &mut exchanges),
            (None, Speaker::Assistant) => self.reply(turn, blocks, &mut exchanges),
            (None, Speaker::System) => said("system", pieces(blocks, turn.position, |_| None, self.mender)),
            (None, _) => said("user", pieces(blocks, turn.position, media, self.mender)),
        };
        let Some(message) = message else { return self.mender.note_empty(turn) };
        self.messages.push(message);
        self.ends_with_reply = turn.speaker == Speaker::Assistant && exchanges.is_empty();
        self.mender.review(turn, &mut exchanges, FORMAT);
        // A tool message holds text only, so the files of all results follow in one user message.
        let mut files = Vec::new();
        for exchange in &exchanges {
            let result = self.result(exchange, &mut files);
            self.messages.push(result);
        }
        self.messages.extend(said("user", files));
    }

    /// The message as it came, but for what would be refused.
    fn native<'t>(
        &mut self,
        turn: &Turn<'t>,
        blocks: &[Block<'_>],
        message: Node<'_>,
        exchanges: &mut Vec<Exchange<'t>>,
    ) -> Option<Json> {
        let (mut changes, mut calls) = (Vec::new(), Vec::new());
        let nodes =
            blocks.iter().filter(|block| matches!(block.kind, BlockKind::Call(_))).flat_map(|it| it.node);
        for (node, tool) in nodes.zip(turn.tools()) {
            let name = [set("name", &self.mender.name(tool))];
            let key =
                if node.get("type").is_some_and(|kind| kind.is("custom")) { "custom" } else { "function" };
            let id = if let Some(inner) = node.get(key) {
                let id = self.mender.id(tool);
                calls.push(patched(
                    node,
                    &[set("id", &id), set("type", key), (key, Some(patched(inner, &name)))],
                ));
                id
            } else {
                changes.push(("function_call", Some(patched(node, &name))));
                String::new()
            };
            exchanges.push(Exchange { id, tool });
        }
        if message.given("tool_calls").is_some() {
            if calls.is_empty() {
                self.mender.note(
                    RepairKind::DroppedEmpty,
                    turn.position,
                    "an empty `tool_calls` is left out",
                );
            }
            changes.push(("tool_calls", (!calls.is_empty()).then(|| Json::array(&calls))));
        }
        let mut has_content = message.given("content").is_some_and(|content| !content.is(""));
        if let Some(parts) = message.given("content").filter(|content| content.ty() == Type::Array) {
            let kept: Vec<_> =
                parts.items().filter(|part| !is_empty_text(*part)).map(Node::to_json).collect();
            if kept.len() < parts.items().count() {
                self.mender.note_blank(turn.position);
            }
            has_content = !kept.is_empty();
            changes.push(("content", has_content.then(|| Json::array(&kept))));
        }
        if !has_content && exchanges.is_empty() && message.given("audio").is_none() {
            let refusal =
                message.given("refusal").filter(|it| turn.speaker == Speaker::Assistant && !it.is(""))?;
            changes.retain(|(key, _)| *key != "content");
            changes.push(("content", Some(refusal.to_json())));
        }
        Some(patched(message, &changes))
    }

    fn reply<'t>(
        &mut self,
        turn: &Turn<'t>,
        blocks: &[Block<'_>],
        exchanges: &mut Vec<Exchange<'t>>,
    ) -> Option<Json> {
        let (mut text, mut calls, mut tools) = (String::new(), Vec::new(), turn.tools());
        let mut gap = "";
        for block in blocks {
            match &block.kind {
                BlockKind::Text(more) if more.is_empty() => {}
                BlockKind::Text(more) => text.extend([std::mem::take(&mut gap), more]),
                BlockKind::Thinking { .. } | BlockKind::RedactedThinking(_) => {
                    let message = "thinking is left out, since OpenAI takes none";
                    self.mender.note(RepairKind::DroppedThinking, turn.position, message);
                }
                BlockKind::Call(call) => {
                    gap = if text.is_empty() { "" } else { "\n\n" };
                    let Some(tool) = tools.next().filter(|_| !call.server) else {
                        self.mender.note_unsupported(turn.position, block);
                        continue;
                    };
                    let arguments = match &call.input {
                        Input::Json(json) => json.to_string(),
                        unfinished => unfinished.to_object().to_string(),
                    };
                    let id = self.mender.id(tool);
                    let function =
                        Object::new().put("name", self.mender.name(tool)).put("arguments", arguments);
                    let call =
                        Object::new().put("id", &id).put("type", "function").put_object("function", function);
                    calls.push(call.into_json());
                    exchanges.push(Exchange { id, tool });
                }
                BlockKind::File(_) | BlockKind::Result(_) | BlockKind::Other => {
                    self.mender.note_unsupported(turn.position, block);
                }
            }
        }
        let (text, calls) = (Some(text).filter(|it| !it.is_empty()), Some(calls).filter(|it| !it.is_empty()));
        let message = Object::new().put("role", "assistant").put("content", &text);
        (text.is_some() || calls.is_some()).then(|| message.put_some("tool_calls", calls).into_json())
    }

    /// An exchange with no ID is a deprecated `function_call`, whose result names the function.
    fn result(&mut self, exchange: &Exchange<'_>, files: &mut Vec<Piece>) -> Json {
        let (role, key, id) = match &*exchange.id {
            "" => ("function", "name", exchange.tool.name.as_str()),
            id => ("tool", "tool_call_id", id),
        };
        let native = exchange.with_original(FORMAT, |message| {
            let content = message.given("content").filter(|content| content.raw() != "[]")?;
            let is_text =
                |part: Node<'_>| part.get("type").is_some_and(|it| it.is("text")) && !is_empty_text(part);
            (message.get("role")?.is(role) && content.items().all(is_text))
                .then(|| patched(message, &[set(key, id)]))
        });
        native.unwrap_or_else(|| {
            let mut texts = Vec::new();
            match exchange.outcome() {
                Outcome::Failure(text) => texts.push(format!("Error: {text}")),
                Outcome::Output(blocks) => {
                    for piece in pieces(&blocks, exchange.position(), media, self.mender) {
                        match piece {
                            Piece::Text(text) => texts.push(text),
                            file @ Piece::Block(_) => {
                                texts.push("[A file follows in the next user message.]".to_owned());
                                files.push(file);
                            }
                        }
                    }
                }
            }
            Object::new().put("role", role).put(key, id).put("content", texts.join("\n")).into_json()
        })
    }
}

fn said(role: &str, pieces: Vec<Piece>) -> Option<Json> {
    (!pieces.is_empty()).then(|| Object::new().put("role", role).put("content", content(pieces)).into_json())
}

fn is_empty_text(part: Node<'_>) -> bool {
    part.get("text").is_some_and(|text| text.is(""))
}

fn media(file: &Attachment) -> Option<Json> {
    let audio = |format, data| ("input_audio", Object::new().put("data", data).put("format", format));
    let (kind, body) = match (file.mime.as_str(), file.base64()) {
        ("image/jpeg" | "image/jpg" | "image/png" | "image/gif" | "image/webp" | "image/*", base64)
            if base64.is_some() || is_on_the_web(file) =>
        {
            ("image_url", Object::new().put("url", &file.uri))
        }
        ("application/pdf", Some(_)) => {
            let name = file.name.as_deref().unwrap_or("document.pdf");
            ("file", Object::new().put("filename", name).put("file_data", &file.uri))
        }
        ("audio/wav", Some(data)) => audio("wav", data),
        ("audio/mp3" | "audio/mpeg", Some(data)) => audio("mp3", data),
        _ => return None,
    };
    Some(Object::new().put("type", kind).put_object(kind, body).into_json())
}
