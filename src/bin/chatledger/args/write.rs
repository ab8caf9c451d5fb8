//! The commands for adding to conversations.

use std::path::PathBuf;
use std::time::Duration;

use chatledger::{ConversationId, ImportFormat, Json, Provider};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Subcommand};

use super::common::{Writing, any_format};

#[derive(Subcommand)]
pub enum WriteCommand {
    /// Import the histories of coding agents, chat products and model providers
    ///
    /// It reads the files of Claude Code, Codex and opencode, the exports of ChatGPT and claude.ai, and histories in a
    /// provider's format. It never changes them, and one bad file does not stop the rest. Importing again adds only
    /// what is new, so it can run from cron.
    #[command(after_help = examples!(
        "chatledger import ~/.claude ~/.codex",
        "chatledger import ~/Downloads/chatgpt-export.zip",
        "chatledger import --from anthropic --conversation support-42 request.json",
        "chatledger import ~/.local/share/opencode/opencode.db"
    ))]
    Import(ImportArgs),
    /// Store the message, or the provider's whole response, on stdin
    #[command(after_help = examples!(
        "curl -s https://api.anthropic.com/v1/messages ... | chatledger add support-42 --from anthropic --cost 0.012"
    ))]
    Add(AddArgs),
    /// Record a provider's streamed reply from stdin
    ///
    /// It reads server-sent events or JSON Lines. Text is stored as it comes, each tool call once it is whole, and
    /// then the assembled message. A stream that breaks off keeps what came and ends as failed, with exit status 1.
    #[command(after_help = examples!(
        "curl -sN https://api.anthropic.com/v1/messages ... | chatledger record support-42 --from anthropic",
        "chatledger record support-42 --from openai --json < reply.sse"
    ))]
    Record {
        /// The conversation
        id: ConversationId,
        /// The stream's format
        #[arg(long, value_name = "FORMAT")]
        #[arg(value_parser = any_format())]
        from: Provider,
    },
    /// Store chatledger's own events, from files or stdin
    ///
    /// It reads JSON Lines, one JSON array, pretty-printed objects and captures of server-sent events, opencode's among
    /// them. It stops at the first event that is refused, and keeps those before it. Sending an event again is safe.
    #[command(after_help = examples!(
        "chatledger append events.jsonl",
        "curl -sN localhost:4096/api/event | chatledger append --receipts"
    ))]
    Append(AppendArgs),
    /// Ask a conversation's open runs to stop, whichever process records them
    #[command(after_help = examples!("chatledger cancel support-42 --by u-17"))]
    Cancel {
        #[command(flatten)]
        to: Writing,
        /// Who asks
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// End the runs that a crash left open, as failed
    #[command(after_help = examples!("chatledger recover support-42", "chatledger recover --idle 10m"))]
    #[command(group = ArgGroup::new("which").args(["ids", "idle"]).required(true))]
    Recover {
        /// The conversations
        #[arg(value_name = "ID")]
        ids: Vec<ConversationId>,
        /// All that nobody has written to for this long, sparing runs that wait for a person
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        idle: Option<Duration>,
    },
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// Files, and folders to search; `-` is stdin
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// What wrote them; by default it is found from each file's content
    #[arg(long, value_name = "FORMAT")]
    #[arg(value_parser = PossibleValuesParser::new(ImportFormat::all().map(ImportFormat::as_str)).try_map(|it| it.parse::<ImportFormat>()))]
    pub from: Option<ImportFormat>,
    /// The ID to give a single history, instead of its own `id` or the file's name. For opencode's database or an
    /// export of many conversations, the one to read
    #[arg(long, value_name = "ID")]
    pub conversation: Option<ConversationId>,
}

#[derive(clap::Args)]
pub struct AddArgs {
    #[command(flatten)]
    pub to: Writing,
    /// Its format
    #[arg(long, value_name = "FORMAT")]
    #[arg(value_parser = any_format())]
    pub from: Provider,
    /// The position that the model saw; the reply is refused if its question has been deleted or hidden since
    #[arg(long, value_name = "N")]
    pub at: Option<u64>,
    /// The model that wrote it; by default the response's
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The provider's usage object; by default the response's
    #[arg(long, value_name = "JSON", value_parser = Json::parse)]
    pub usage: Option<Json>,
    /// What the request cost
    #[arg(long, value_name = "AMOUNT")]
    pub cost: Option<f64>,
}

#[derive(clap::Args)]
pub struct AppendArgs {
    /// The files; none, or `-`, is stdin
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Refuse events of any other conversation
    #[arg(long, value_name = "ID")]
    pub conversation: Option<ConversationId>,
    /// Add all of the input or none of it, and only if its conversation is at this position
    #[arg(long, value_name = "N", conflicts_with = "keep_going")]
    pub expect: Option<u64>,
    /// Go on after a refusal; the exit status is still 1
    #[arg(long)]
    pub keep_going: bool,
    /// Print a line of JSON for each event, once it is durable or refused
    #[arg(long)]
    pub receipts: bool,
    /// Restore an export byte for byte, with its masked lines and tombstones. Use it only for exports that you trust
    #[arg(long)]
    pub restore: bool,
}
