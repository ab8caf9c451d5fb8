//! Version 2's stored messages, as the events that would have made them.
//!
//! Every event names its message, and its ID is that message's with a number.

use super::shapes;
use crate::event::Refusal;
use crate::import::emit::{Emitter, number, step_end};
use crate::import::opencode::session::Row;
use crate::import::source::Found;
use crate::json::{Node, Object};
use crate::message::Tokens;

pub(in crate::import::opencode) fn convert(
    emitter: &Emitter,
    messages: &[Node<'_>],
    found: &mut Found,
) -> Vec<Row> {
    // What is still being written waits for the next import. Before later speech, it was cut off for good.
    let is_speech =
        |message: &Node<'_>| message.has_text("type", "user") || message.has_text("type", "assistant");
    let last_speech = messages.iter().rposition(is_speech).unwrap_or(0);
    let unfinished = (last_speech..messages.len()).find(|index| is_unfinished(messages[*index]));
    let (settled, waiting) = messages.split_at(unfinished.unwrap_or(messages.len()));
    for _ in waiting {
        found.omit("messages from an unfinished last reply on");
    }

    let mut rows = Vec::new();
    for &message in settled {
        let id = message.text("id").unwrap_or_default();
        let mut converter = Converter { emitter, message, id: &id, events: Vec::new() };
        let converted = converter.convert(found);
        for (number, (name, data)) in converter.events.into_iter().enumerate() {
            rows.push(Row { id: id.to_string(), event: emitter.event(&event_id(&id, number), &name, data) });
        }
        if let Err(refusal) = converted {
            rows.push(Row { id: id.to_string(), event: Err(refusal) });
        }
    }
    rows
}

pub(super) fn event_id(message: &str, number: usize) -> String {
    format!("evt_{message}_{number}")
}

fn is_unfinished(message: Node<'_>) -> bool {
    message.has_text("status", "running")
        || message.has_text("type", "assistant") && time(message, "completed").is_none()
}

fn time(owner: Node<'_>, moment: &str) -> Option<f64> {
    number(owner.get("time")?, moment)
}

/// A fork's copy of its parent's message is named after the fork, with the original's sequence number.
pub(super) fn is_inherited(message_id: &str) -> bool {
    let suffix = message_id.strip_prefix("msg_").and_then(|rest| rest.split_once('_'));
    suffix.is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}

struct Converter<'a> {
    emitter: &'a Emitter,
    message: Node<'a>,
    id: &'a str,
    /// The name and the data of each.
    events: Vec<(String, Object)>,
}

impl Converter<'_> {
    /// Begins an event's data. Without a time of its own, it has its message's.
    fn at(&self, millis: Option<f64>) -> Object {
        shapes::begin(self.emitter, millis.or(time(self.message, "created")).unwrap_or(0.0))
    }

    fn step_at(&self, millis: Option<f64>) -> Object {
        self.at(millis).put("assistantMessageID", self.id)
    }

    fn emit(&mut self, name: &str, data: Object) {
        self.events.push((name.to_owned(), data));
    }

    fn convert(&mut self, found: &mut Found) -> Result<(), Refusal> {
        let message = self.message;
        let data = self.at(None).put("messageID", self.id);
        let copy = |data: Object, key| Ok::<_, Refusal>(data.put_raw(key, message.need(key)?.raw()));
        match &*message.need("type")?.string()? {
            "user" => self.emit("prompted", shapes::prompted(data, message)?),
            "assistant" => self.reply(found)?,
            "synthetic" if shapes::repeats_a_shell_command(message) => {}
            "synthetic" | "skill" => self.emit("synthetic", copy(data, "text")?),
            "system" => self.emit("context.updated", copy(data, "text")?),
            "agent-switched" => self.emit("agent.switched", copy(data, "agent")?),
            "model-switched" => self.emit("model.switched", copy(data, "model")?),
            "shell" => {
                let shell = message.need("shellID")?.string()?;
                self.emit("shell.started", copy(data.put("callID", &shell), "command")?);
                if !is_unfinished(message) {
                    let ended = self.at(time(message, "completed")).put("messageID", self.id);
                    self.emit("shell.ended", shapes::shell_ended(ended, &shell, message));
                }
            }
            "compaction" => {
                match message.text("summary") {
                    Some(summary) if !is_unfinished(message) => {
                        let ended =
                            shapes::compaction_ended(data, message, &summary, message.get("metadata"));
                        self.emit("compaction.ended", ended);
                    }
                    _ => found.skip("compactions that failed"),
                }
                if let Some(spent) = self.spending() {
                    self.emit("step.ended", spent);
                }
            }
            other @ ("idle" | "location-switched") => found.skip(format!("`{other}` messages")),
            other => found.omit(&format!("`{other:.60}` messages")),
        }
        Ok(())
    }

    fn spending(&self) -> Option<Object> {
        let data = self.at(time(self.message, "completed"));
        // The parent has paid for it.
        if is_inherited(self.id) {
            let finish = self.message.text("finish")?;
            return Some(step_end(data, self.id, &finish, 0.0, Tokens::default()));
        }
        shapes::spending(data, self.id, self.message)
    }

    fn reply(&mut self, found: &mut Found) -> Result<(), Refusal> {
        let message = self.message;
        let started = shapes::step_started(self.step_at(None), message, message.at(&["snapshot", "start"]))?;
        self.emit("step.started", started);
        for (index, part) in (0..).zip(message.list("content")) {
            match &*part.need("type")?.string()? {
                kind @ ("text" | "reasoning") => {
                    let started = shapes::passage(self.step_at(time(part, "created")), kind, index);
                    let ended = shapes::passage(self.step_at(time(part, "completed")), kind, index);
                    let ended = ended.put_raw("text", part.need("text")?.raw());
                    let ended = if kind == "reasoning" { shapes::with_notes(ended, part) } else { ended };
                    self.emit(&format!("{kind}.started"), started);
                    self.emit(&format!("{kind}.ended"), ended);
                }
                "tool" => self.tool(part)?,
                other => found.omit(&format!("`{other:.60}` parts")),
            }
        }
        if let Some(ended) = self.spending().filter(|_| !is_unfinished(message)) {
            let snapshot = |key| message.get("snapshot")?.given(key).map(Node::to_json);
            self.emit(
                "step.ended",
                ended.put_some("snapshot", snapshot("end")).put_some("files", snapshot("files")),
            );
        }
        if message.given("error").is_some() {
            self.emit("step.failed", shapes::with_error(self.step_at(time(message, "completed")), message));
        }
        Ok(())
    }

    fn tool(&mut self, tool: Node<'_>) -> Result<(), Refusal> {
        let call = tool.need("id")?.raw();
        let name = tool.need("name")?.string()?;
        let state = tool.need("state")?;
        let at = |this: &Self, moment| this.step_at(time(tool, moment)).put_raw("callID", call);
        self.emit("tool.input.started", at(self, "created").put("name", &name));
        if state.has_text("status", "streaming") {
            self.emit(
                "tool.input.ended",
                at(self, "created").put("text", state.text("input").unwrap_or_default()),
            );
            return Ok(());
        }
        self.emit("tool.called", shapes::tool_called(at(self, "ran"), &name, tool, state.get("input")));
        if state.has_text("status", "completed") {
            self.emit("tool.success", shapes::tool_succeeded(at(self, "completed"), tool, state));
        } else if state.has_text("status", "error") {
            self.emit("tool.failed", shapes::tool_failed(at(self, "completed"), tool, state));
        }
        Ok(())
    }
}
