//! `show`: a transcript, for reading in a terminal.

use chatledger::api::{self, Messages, Operation};
use chatledger::{
    ApprovalStatus, Attachment, Message, MessageKind, Part, Reply, Store, ToolOutput, ToolStatus, ToolUse,
};
use clap::builder::styling::{AnsiColor, Style};

use crate::args::ShowArgs;
use crate::failure::Outcome;
use crate::terminal::{BOLD, DIM, Terminal, count, shortened};

/// Instructions, reasoning and what tools take and give are shortened to this.
const MOST_LINES: usize = 8;
const MOST_CHARS: usize = 600;

/// How many messages `--around` shows on either side.
const NEIGHBOURS: usize = 5;

const PLAIN: Style = Style::new();
const WARNING: Style = AnsiColor::Yellow.on_default();
const FAILURE: Style = AnsiColor::Red.on_default();

pub fn show(store: &Store, args: &ShowArgs, terminal: &mut Terminal) -> Outcome {
    let request = api::ReadTranscript {
        conversation_id: args.view.id.clone(),
        at: args.view.at,
        last: args.last,
        before: args.before,
        positions: args.positions,
        shape: None,
    };
    let mut answer = request.run(store)?;
    if let (Some(position), Messages::Plain(messages) | Messages::WithPositions(messages)) =
        (args.around, &mut answer.view)
    {
        keep_around(messages, position);
    }
    if terminal.wants_json {
        return terminal.json(&answer);
    }
    let messages = answer.view.as_slice();
    if messages.is_empty() {
        terminal.note("No messages.");
    }
    let mut page = Printer { terminal, args };
    for (number, message) in messages.iter().enumerate() {
        if number > 0 {
            page.terminal.line("")?;
        }
        page.message(message)?;
    }
    Ok(())
}

/// The message at a position is the last one that began there or before.
fn keep_around(messages: &mut Vec<Message>, position: u64) {
    let index = messages.iter().rposition(|message| message.position.get() <= position).unwrap_or(0);
    messages.truncate(index + 1 + NEIGHBOURS);
    messages.drain(..index.saturating_sub(NEIGHBOURS));
}

struct Printer<'a> {
    terminal: &'a mut Terminal,
    args: &'a ShowArgs,
}

impl Printer<'_> {
    fn message(&mut self, message: &Message) -> Outcome {
        let mut header = |role, colour: AnsiColor, detail: &str| self.header(message, role, colour, detail);
        match &message.kind {
            MessageKind::User { text, files, .. } => {
                header("user", AnsiColor::Cyan, "")?;
                self.text("  ", PLAIN, text)?;
                files.iter().flatten().try_for_each(|file| self.file("  ", file))?;
            }
            MessageKind::Assistant(reply) => {
                header("assistant", AnsiColor::Green, &about(reply))?;
                self.reply(reply)?;
            }
            MessageKind::System { text, .. } => {
                header("system", AnsiColor::Magenta, "")?;
                self.excerpt("  ", text)?;
            }
            MessageKind::Synthetic { text, .. } => {
                header("application", AnsiColor::Magenta, "")?;
                self.excerpt("  ", text)?;
            }
            MessageKind::Shell { command, output, .. } => {
                header("shell", AnsiColor::Blue, "")?;
                self.text("  $ ", PLAIN, command)?;
                self.excerpt("  ", output)?;
            }
            MessageKind::Compaction { reason, summary, .. } => {
                header("compaction", AnsiColor::Magenta, reason)?;
                self.excerpt("  ", summary)?;
            }
            MessageKind::AgentSwitched { agent, .. } => header("agent switched", AnsiColor::Blue, agent)?,
            MessageKind::ModelSwitched { model, .. } => header("model switched", AnsiColor::Blue, &model.id)?,
            _ => header("message", AnsiColor::Blue, "")?,
        }
        if message.redacted {
            self.text("  ", WARNING, "[a secret was masked in this message]")?;
        }
        if message.finished { Ok(()) } else { self.text("  ", WARNING, "[unfinished]") }
    }

    fn header(&mut self, message: &Message, role: &str, colour: AnsiColor, detail: &str) -> Outcome {
        let mut details = String::new();
        if let Some(created) = message.time.created
            && let Some((to_the_second, _)) = created.to_string().split_once('.')
        {
            details += &format!("  {}", to_the_second.replace('T', " "));
        }
        if !detail.is_empty() {
            details += &format!("  {detail}");
        }
        if self.args.positions {
            details += &format!("  position {}, ID {}", message.position, message.id);
        }
        self.terminal.styled(&[(colour.on_default().bold(), role), (DIM, &details)])
    }

    fn reply(&mut self, reply: &Reply) -> Outcome {
        for part in &reply.content {
            match part {
                Part::Text(passage) => self.text("  ", PLAIN, &passage.text)?,
                Part::Reasoning(passage) => {
                    self.text("  ", DIM, "thinking:")?;
                    self.excerpt("  │ ", &passage.text)?;
                }
                Part::Compaction(passage) => {
                    self.text("  ", DIM, "summary:")?;
                    self.excerpt("  │ ", &passage.text)?;
                }
                Part::Steering(passage) => {
                    self.text("  ", DIM, "the user, meanwhile:")?;
                    self.excerpt("  │ ", &passage.text)?;
                }
                Part::Tool(tool) => self.tool(tool)?,
                Part::File(file) => self.file("  ", file)?,
                _ => {}
            }
        }
        match &reply.error {
            Some(error) => self.text("  ", FAILURE, &format!("[failed: {error}]")),
            None if reply.finish.as_deref() == Some("cancelled") => self.text("  ", WARNING, "[cancelled]"),
            None => Ok(()),
        }
    }

    fn tool(&mut self, ToolUse { name, state, approval, .. }: &ToolUse) -> Outcome {
        let decided_by = approval.as_ref().and_then(|approval| approval.by.as_deref());
        let approval = approval.as_ref().map(|approval| approval.status);
        let has_output =
            state.result.is_some() || state.content.as_ref().is_some_and(|content| !content.is_empty());
        let (style, status) = match state.status {
            _ if approval == Some(ApprovalStatus::Denied) => (FAILURE, "denied"),
            ToolStatus::Running if has_output => (WARNING, "no final result"),
            ToolStatus::Running if approval == Some(ApprovalStatus::Requested) => {
                (WARNING, "awaits approval")
            }
            ToolStatus::Running if approval.is_some() => (WARNING, "approved, no result"),
            ToolStatus::Completed => (DIM, "completed"),
            ToolStatus::Error => (FAILURE, "failed"),
            ToolStatus::Pending => (WARNING, "input unfinished"),
            _ => (WARNING, "no result"),
        };
        let input = shortened(state.input.as_str(), if self.args.full { usize::MAX } else { MOST_CHARS });
        self.terminal.styled(&[
            (BOLD, &format!("  ▸ {name}")),
            (PLAIN, &format!(" {input} ")),
            (style, &format!("[{status}]")),
            (DIM, &decided_by.map(|name| format!("  decided by {name}")).unwrap_or_default()),
        ])?;
        self.excerpt("    ", state.error.as_deref().unwrap_or(&state.output_text()))?;
        for output in state.content.iter().flatten() {
            if let ToolOutput::File(file) = output {
                self.file("    ", file)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, indent: &str, file: &Attachment) -> Outcome {
        let name = match &file.name {
            Some(name) => name,
            None if file.uri.starts_with("data:") => "inline",
            None => &file.uri,
        };
        self.text(indent, DIM, &format!("[{}: {}]", file.mime, shortened(name, MOST_CHARS)))
    }

    fn text(&mut self, indent: &str, style: Style, text: &str) -> Outcome {
        text.lines().try_for_each(|line| self.terminal.styled(&[(DIM, indent), (style, line)]))
    }

    fn excerpt(&mut self, indent: &str, text: &str) -> Outcome {
        let text = text.trim_end();
        let mut end = text.len();
        if !self.args.full {
            let after_lines = text.match_indices('\n').nth(MOST_LINES - 1).map_or(end, |(at, _)| at);
            let after_chars = text.char_indices().nth(MOST_CHARS).map_or(end, |(at, _)| at);
            end = after_lines.min(after_chars);
        }
        let (shown, hidden) = text.split_at(end);
        self.text(indent, DIM, shown)?;
        if hidden.is_empty() {
            return Ok(());
        }
        let more = count(hidden.chars().count(), "more character");
        self.text(indent, DIM, &format!("… {more}; --full shows all"))
    }
}

/// The model, and what the reply took.
fn about(reply: &Reply) -> String {
    let tokens = reply.tokens.map(|it| {
        format!("{} tokens in, {} out", it.input + it.cache_read + it.cache_write, it.output + it.reasoning)
    });
    let cost = reply.cost.filter(|cost| *cost != 0.0).map(|cost| format!("cost {cost}"));
    let model = reply.model.as_ref().map(|model| model.id.clone());
    Vec::from_iter([model, tokens, cost].into_iter().flatten()).join("  ")
}
