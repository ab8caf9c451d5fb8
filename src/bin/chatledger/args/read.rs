//! The commands for reading conversations.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use chatledger::{ConversationId, FamilyKey, Host, Provider, Thinking};
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::common::{LabelsArgs, ViewArgs};

#[derive(Subcommand)]
pub enum ReadCommand {
    /// List the conversations, last active first
    #[command(after_help = examples!(
        "chatledger list --limit 20 --where user=u-17",
        "chatledger list --status failed --since 2026-03-01 --without reviewed"
    ))]
    List(ListArgs),
    /// Find the messages that hold all the words, best first
    ///
    /// Double quotes make a phrase, so protect them from the shell. Case and accents do not matter. To read a hit, give
    /// its conversation and position to `show --around`.
    #[command(after_help = examples!(
        "chatledger search parse_config panic",
        "chatledger search '\"connection refused\"' --where user=u-17 --limit 5"
    ))]
    Search(SearchArgs),
    /// Print a conversation's messages, for reading
    #[command(after_help = examples!(
        "chatledger show support-42 --last 10",
        "chatledger show support-42 --around 87 --full",
        "chatledger show support-42 --last 10 --before 1200 --positions --json"
    ))]
    Show(ShowArgs),
    /// Serve the viewer for your browser, and the HTTP API
    ///
    /// Its token comes from CHATLEDGER_TOKEN or --token-file, and with 32 characters or more it also signs tokens for
    /// scopes. With none it listens on loopback only, makes one, and prints the viewer's link with it. On Linux your own
    /// account then needs no token.
    #[command(after_help = examples!(
        "chatledger serve",
        "chatledger serve --listen 0.0.0.0:7411 --token-file token.txt --allow-origin https://app.example.com"
    ))]
    Serve(ServeArgs),
    /// Print the history to send to a model, in its provider's format
    ///
    /// Whatever had to be repaired so that the provider accepts it is listed on stderr.
    #[command(after_help = examples!("chatledger context support-42 --for anthropic --last 40"))]
    Context(ContextArgs),
    /// Print the messages exactly as they were stored, as a JSON array
    #[command(after_help = examples!("chatledger items support-42 --last 20"))]
    Items(ItemsArgs),
    /// Print a conversation's status, and what happened in its runs
    #[command(after_help = examples!("chatledger timeline support-42 --at 12"))]
    Timeline(ViewArgs),
    /// Print the events behind a message
    #[command(after_help = examples!("chatledger explain support-42 msg_7"))]
    Explain {
        #[command(flatten)]
        view: ViewArgs,
        /// The message's ID, as `show --positions` gives it
        message_id: String,
    },
    /// Print a conversation's stored events, byte for byte
    #[command(after_help = examples!("chatledger log support-42 --after 120 --follow"))]
    Log(LogArgs),
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// At most this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub labels: LabelsArgs,
    /// Only those that do not have this label; may be repeated
    #[arg(long, value_name = "KEY")]
    pub without: Vec<String>,
    /// Only those with this status, such as failed, or awaiting-intervention for a call that awaits approval
    #[arg(long)]
    pub status: Option<String>,
    /// Only those last active at this time or later, as in 2026-03-01 (UTC) or 2026-03-01T09:30:00+01:00
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Only those last active before this time
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
}

#[derive(clap::Args)]
pub struct SearchArgs {
    /// The words; put `--` before any that begins with a dash
    #[arg(value_name = "QUERY", required = true)]
    pub words: Vec<String>,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,
    #[command(flatten)]
    pub labels: LabelsArgs,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// Only the last N messages
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Only messages that were created before this position, for paging back
    #[arg(long, value_name = "N")]
    pub before: Option<u64>,
    /// Only the message at this position, as `search` gives it, and the five on either side
    #[arg(long, value_name = "N", conflicts_with_all = ["last", "before"])]
    pub around: Option<u64>,
    /// Give the position that created each message, and its ID
    #[arg(long)]
    pub positions: bool,
    /// Do not shorten system prompts, thinking, and the inputs and results of tools
    #[arg(long)]
    pub full: bool,
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411", value_parser = address)]
    pub listen: SocketAddr,
    /// A file that holds the server's token
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Let pages of this origin use the API, as in https://app.example.com
    #[arg(long, value_name = "ORIGIN")]
    pub allow_origin: Vec<String>,
    /// Refuse every request that would change the store
    #[arg(long)]
    pub read_only: bool,
    /// Add a line of JSON for each request to this file; `-` is stdout
    #[arg(long, value_name = "FILE")]
    pub access_log: Option<PathBuf>,
    /// The largest request body, in bytes
    #[arg(long, value_name = "N", default_value_t = 256 << 20)]
    pub max_body_bytes: usize,
    /// How long a request may take to arrive, and then to be answered, and how long a client may stop reading
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "it must be like 127.0.0.1:7411 or [::1]:7411")
}

#[derive(clap::Args)]
pub struct ContextArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// The provider whose format to print
    #[arg(long = "for", value_parser = PossibleValuesParser::new(Provider::all().filter(|it| it.is_target()).map(Provider::as_str)).try_map(|it| it.parse::<Provider>()))]
    pub provider: Provider,
    /// With `--for openai-compatible`, the host whose own rules to meet too
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(["deepseek", "gemini", "kimi", "mistral", "qwen"]).try_map(|it| it.parse::<Host>()))]
    pub host: Option<Host>,
    /// Only the system prompt and the last N messages, with the user message that began their first turn
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// At most N tokens: the system prompt and the latest turns that fit, with the last one shortened if it must be
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// Whether to send the model's thinking; `drop` it after a change of model, system prompt or tools
    #[arg(long, default_value = "keep")]
    #[arg(value_parser = PossibleValuesParser::new(["keep", "drop"]).try_map(|it| it.parse::<Thinking>()))]
    pub thinking: Thinking,
}

#[derive(clap::Args)]
pub struct ItemsArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// Only the last N items
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Only items before this position, for paging back
    #[arg(long, value_name = "N")]
    pub before: Option<u64>,
    /// Give each as {"position", "format", "value"}
    #[arg(long)]
    pub positions: bool,
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// The conversation
    pub id: ConversationId,
    /// Only the lines after this position
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub after: u64,
    /// Only one family key: agent:RUN, tool:RUN:CALL, content:RUN:MESSAGE or session
    #[arg(long, value_name = "KEY")]
    pub family: Option<FamilyKey>,
    /// Go on with new lines as they become durable
    #[arg(long, short)]
    pub follow: bool,
}
