//! `show`: a transcript, for reading in a terminal.

use chatledger::{
    Attachment, Conversation, Message, MessageKind, Part, Reply, ToolOutput, ToolStatus, ToolUse,
};
use clap::builder::styling::{AnsiColor, Style};

use crate::args::Show;
use crate::failure::Outcome;
use crate::server::shapes::Placed;
use crate::terminal::{BOLD, DIM, Terminal, count, shortened};

/// Instructions, reasoning and what tools take and give are shortened to this.
const MOST_LINES: usize = 8;
const MOST_CHARS: usize = 600;

const PLAIN: Style = Style::new();
const WARNING: Style = AnsiColor::Yellow.on_default();
const FAILURE: Style = AnsiColor::Red.on_default();

pub fn show(chat: &Conversation, args: &Show, terminal: &mut Terminal) -> Outcome {
    let pages = chat.transcript().before(args.before.unwrap_or(u64::MAX));
    let messages = args.last.map_or_else(|| pages.all(), |count| pages.last(count))?;
    if terminal.wants_json {
        return terminal.json(&Placed::all(&messages, args.positions));
    }
    if messages.is_empty() {
        terminal.note("No messages.");
    }
    let mut page = Page { terminal, args };
    for (number, message) in messages.iter().enumerate() {
        if number > 0 {
            page.terminal.line("")?;
        }
        page.message(message)?;
    }
    Ok(())
}

struct Page<'a> {
    terminal: &'a mut Terminal,
    args: &'a Show,
}

impl Page<'_> {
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
                header("system", AnsiColor::Magenta, "").and(self.excerpt("  ", text))?
            }
            MessageKind::Synthetic { text, .. } => {
                header("application", AnsiColor::Magenta, "").and(self.excerpt("  ", text))?;
            }
            MessageKind::Shell { command, output, .. } => {
                header("shell", AnsiColor::Blue, "")?;
                self.text("  $ ", PLAIN, command).and(self.excerpt("  ", output))?;
            }
            MessageKind::Compaction { reason, summary, .. } => {
                header("compaction", AnsiColor::Magenta, reason).and(self.excerpt("  ", summary))?;
            }
            MessageKind::AgentSwitched { agent, .. } => header("agent switched", AnsiColor::Blue, agent)?,
            MessageKind::ModelSwitched { model, .. } => header("model switched", AnsiColor::Blue, &model.id)?,
            _ => header("message", AnsiColor::Blue, "")?,
        }
        if message.finished { Ok(()) } else { self.text("  ", WARNING, "[unfinished]") }
    }

    fn header(&mut self, message: &Message, role: &str, colour: AnsiColor, detail: &str) -> Outcome {
        let time = message.time.created.map(|time| time.to_string().replace('T', " "));
        let time = time.as_deref().and_then(|time| time.split_once('.')).map(|(seconds, _)| seconds);
        let place = self.args.positions.then(|| format!("position {}, ID {}", message.position, message.id));
        let details =
            [time, Some(detail), place.as_deref()].into_iter().flatten().filter(|it| !it.is_empty());
        let details: String = details.map(|detail| format!("  {detail}")).collect();
        self.terminal.styled(&[(colour.on_default().bold(), role), (DIM, &details)])
    }

    fn reply(&mut self, reply: &Reply) -> Outcome {
        for part in &reply.content {
            match part {
                Part::Text(passage) => self.text("  ", PLAIN, &passage.text)?,
                Part::Reasoning(passage) => {
                    self.text("  ", DIM, "thinking:").and(self.excerpt("  │ ", &passage.text))?
                }
                Part::Tool(tool) => self.tool(tool)?,
                _ => {}
            }
        }
        reply.error.iter().try_for_each(|error| self.text("  ", FAILURE, &format!("[failed: {error}]")))
    }

    fn tool(&mut self, ToolUse { name, state, .. }: &ToolUse) -> Outcome {
        let (style, status) = match state.status {
            ToolStatus::Completed => (DIM, "completed"),
            ToolStatus::Error => (FAILURE, "failed"),
            ToolStatus::Pending => (WARNING, "input unfinished"),
            _ => (WARNING, "no result"),
        };
        let input = shortened(state.input.as_str(), if self.args.full { usize::MAX } else { MOST_CHARS });
        let (name, input, status) = (format!("  ▸ {name}"), format!(" {input} "), format!("[{status}]"));
        self.terminal.styled(&[(BOLD, &name), (PLAIN, &input), (style, &status)])?;
        self.excerpt("    ", state.error.as_deref().unwrap_or(&state.output_text()))?;
        state.content.iter().flatten().try_for_each(|output| match output {
            ToolOutput::File(file) => self.file("    ", file),
            _ => Ok(()),
        })
    }

    fn file(&mut self, indent: &str, file: &Attachment) -> Outcome {
        let name = file.name.as_deref().or(Some(&*file.uri).filter(|uri| !uri.starts_with("data:")));
        self.text(
            indent,
            DIM,
            &format!("[{}: {}]", file.mime, shortened(name.unwrap_or("inline"), MOST_CHARS)),
        )
    }

    fn text(&mut self, indent: &str, style: Style, text: &str) -> Outcome {
        text.lines().try_for_each(|line| self.terminal.styled(&[(DIM, indent), (style, line)]))
    }

    fn excerpt(&mut self, indent: &str, text: &str) -> Outcome {
        let text = text.trim_end();
        let cuts = [text.match_indices('\n').nth(MOST_LINES - 1), text.match_indices("").nth(MOST_CHARS)];
        let end = cuts.into_iter().flatten().map(|(at, _)| at).min().filter(|_| !self.args.full);
        let (shown, hidden) = text.split_at(end.unwrap_or(text.len()));
        self.text(indent, DIM, shown)?;
        if hidden.is_empty() {
            return Ok(());
        }
        self.text(
            indent,
            DIM,
            &format!("… {}; --full shows all", count(hidden.chars().count(), "more character")),
        )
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
