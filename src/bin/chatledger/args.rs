//! The commands and their flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use chatledger::{ConversationId, EventId, FamilyKey, Host, ImportFormat, Json, Provider, Thinking, api};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Parser, Subcommand};

macro_rules! examples {
    ($($example:literal),+) => { concat!("Examples:", $("\n  ", $example),+) };
}

fn any_format() -> impl TypedValueParser<Value = Provider> {
    PossibleValuesParser::new(Provider::all().map(Provider::as_str)).try_map(|it| it.parse::<Provider>())
}

/// An embedded, event-sourced store for AI conversations.
#[derive(Parser)]
#[command(name = "chatledger", version, max_term_width = 110, after_help = concat!(
    examples!("chatledger import ~/.claude ~/.codex", "chatledger search connection refused", "chatledger show --help"),
    "\n\nExit status: 0 done; 1 refused, or no such conversation; 2 usage; 3 damage, a failed audit or a storage error."
))]
pub struct Args {
    /// Where the conversations are kept: a directory, or a PostgreSQL connection string
    #[arg(
        long,
        global = true,
        env = "CHATLEDGER_STORE",
        hide_env_values = true,
        default_value = ".chatledger"
    )]
    #[arg(display_order = 100)]
    pub store: PathBuf,
    /// Work only on the conversations whose IDs begin so, as in acme/ann; IDs are then relative to it
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    pub scope: Option<String>,
    /// A file with the key of an encrypted store, in 64 hex digits; by default the key is in CHATLEDGER_KEY
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub key_file: Option<PathBuf>,
    /// Print JSON, for programs
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

// The help lists them in this order: browsing, reading, writing, tool calls, removing, and upkeep.
#[derive(Subcommand)]
pub enum Command {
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
    /// Its token comes from CHATLEDGER_TOKEN or --token-file, and also signs tokens for scopes. With none it listens on
    /// loopback only, makes one, and prints the viewer's link with it. On Linux your own account then needs no token.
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
    /// Print or change the values that are kept with a conversation
    #[command(after_help = examples!(
        "chatledger state support-42 --set 'cart=[7,12]' --remove coupon",
        "chatledger state support-42 cart",
        "chatledger state support-42 --prefix checkpoint/ --last 1 --json"
    ))]
    State(StateArgs),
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
    /// Print the events from which `append` rebuilds the conversations
    ///
    /// They are plain text, even from an encrypted store.
    #[command(after_help = examples!("chatledger export --where user=u-17 | chatledger --store copy append --restore"))]
    #[command(mut_arg("ids", |ids| ids.help("The conversations; by default all")))]
    Export {
        #[command(flatten)]
        chosen: Chosen,
        /// Print instead the events that a crash or `salvage` has set aside
        #[arg(long, conflicts_with_all = ["ids", "where"])]
        set_aside: bool,
    },
    /// Print what has happened to all conversations, as JSON lines
    ///
    /// A line is a record to store, a reset that says to drop a conversation, or a cursor to save and go on from.
    #[command(after_help = examples!("chatledger changes --after \"$(cat cursor.txt)\" --follow"))]
    Changes {
        /// The last cursor that you have saved; by default it starts with the first event
        #[arg(long, value_name = "CURSOR")]
        after: Option<String>,
        /// Go on with what any process writes
        #[arg(long, short)]
        follow: bool,
    },
    /// Bring SQL tables of the conversations up to date, in a SQLite file
    ///
    /// They are conversations, labels, state, messages, tool_calls and usage. Fill in prices, and the view spend has
    /// each request's cost. The file is plain text, even for an encrypted store.
    #[command(after_help = examples!(
        "chatledger tables chats.db && sqlite3 chats.db 'select model, sum(cost) from spend group by model'"
    ))]
    Tables {
        /// The file, which is created if it is missing
        file: PathBuf,
        /// Go on with what any process writes
        #[arg(long, short)]
        follow: bool,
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
    /// Ask a conversation's open runs to stop, whichever process records them
    #[command(after_help = examples!("chatledger cancel support-42 --by ada"))]
    Cancel {
        #[command(flatten)]
        to: Writing,
        /// Who asks
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Start a conversation that shares another's events
    #[command(after_help = examples!("chatledger fork support-42 support-42-retry --at 12"))]
    Fork {
        #[command(flatten)]
        view: ViewArgs,
        /// The new conversation
        new_id: ConversationId,
    },
    /// Hide the last item and print it; the log keeps it
    #[command(after_help = examples!("chatledger pop support-42"))]
    Pop(Writing),
    /// Hide a message and all after it; the log keeps them
    #[command(after_help = examples!("chatledger rewind support-42 msg_7"))]
    Rewind {
        #[command(flatten)]
        to: Writing,
        /// The message's ID, as `show --positions` gives it
        message_id: String,
    },
    /// Hide one message and keep those after it; the log keeps it
    #[command(after_help = examples!("chatledger hide support-42 msg_7"))]
    Hide {
        #[command(flatten)]
        to: Writing,
        /// The message's ID, as `show --positions` gives it
        message_id: String,
    },
    /// Put the message on stdin in the place of an earlier one
    #[command(after_help = examples!("chatledger replace support-42 msg_7 --from openai < message.json"))]
    Replace {
        #[command(flatten)]
        to: Writing,
        /// The earlier message's ID, as `show --positions` gives it
        message_id: String,
        /// The new message's format
        #[arg(long, value_name = "FORMAT")]
        #[arg(value_parser = any_format())]
        from: Provider,
    },
    /// Record a summary, for `context` to give instead of the old messages
    #[command(after_help = examples!("chatledger summarize support-42 'Ada ordered a lamp.' --keep 4"))]
    Summarize(SummarizeArgs),
    /// List the tool calls that await a decision or a result
    #[command(after_help = examples!("chatledger calls support-42 --json"))]
    Calls {
        #[command(flatten)]
        view: ViewArgs,
        /// Only those whose tools may be started now: none that awaits approval
        #[arg(long)]
        runnable: bool,
    },
    /// Note that somebody must decide whether a tool call may run
    #[command(after_help = examples!("chatledger request-approval support-42 call_1"))]
    RequestApproval(CallOf),
    /// Allow a tool call to run
    #[command(after_help = examples!("chatledger approve support-42 call_1"))]
    Approve(VerdictArgs),
    /// Forbid a tool call to run, and tell the model so
    #[command(after_help = examples!("chatledger deny support-42 call_1 --reason 'Over the limit'"))]
    Deny(VerdictArgs),
    /// Record a tool call's result, also after its run has ended
    #[command(after_help = examples!("chatledger answer support-42 call_1 Refunded", "make test 2>&1 | chatledger answer build-7 call_2"))]
    Answer(AnswerArgs),
    /// Delete conversations; their IDs can be used again
    ///
    /// They leave every view at once, and their forks live on. Their text is in no file when the command ends.
    #[command(after_help = examples!("chatledger delete support-42", "chatledger delete --where user=u-17"))]
    #[command(group = ArgGroup::new("which").args(["ids", "where"]).required(true))]
    Delete {
        #[command(flatten)]
        chosen: Chosen,
        /// Who does it. It stays in the log
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Delete the conversations that were last active long ago
    #[command(after_help = examples!("chatledger expire --older-than 90d --where plan=free --dry-run"))]
    Expire {
        /// How long ago, as in 90d or 12h
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        labels: LabelsArgs,
        /// Only name them
        #[arg(long)]
        dry_run: bool,
    },
    /// Mask secrets, such as a leaked key, in every file of the store
    ///
    /// Give the secrets on stdin, one to a line, and not as arguments, which your shell would remember. Backups and the
    /// files that you imported from are not changed, so revoke a leaked key too. Take new anchors afterwards.
    #[command(after_help = examples!("chatledger redact --reason 'leaked key' < secrets.txt"))]
    Redact {
        /// Only in these conversations and their forks; by default in all
        #[arg(value_name = "CONVERSATION")]
        ids: Vec<ConversationId>,
        /// Why. It stays in the log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Who does it. It stays in the log
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// Only name the conversations that hold one
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove conversations from every file of the store, for good
    ///
    /// Their bytes are gone when the command ends. Their IDs stay, and cannot be used again. Backups are not changed.
    #[command(after_help = examples!(
        "chatledger erase support-42 --with-forks",
        "chatledger --scope acme/ann erase --all --reason 'request 81'"
    ))]
    Erase(EraseArgs),
    /// Print the store's sizes and its largest conversations
    #[command(after_help = examples!("chatledger stats --json"))]
    Stats,
    /// End the runs that a crash left open, as failed
    #[command(after_help = examples!("chatledger recover support-42", "chatledger recover --idle 10m"))]
    #[command(group = ArgGroup::new("which").args(["ids", "idle"]).required(true))]
    Recover {
        /// The conversations
        #[arg(value_name = "ID")]
        ids: Vec<ConversationId>,
        /// All that nobody has written to for this long, sparing runs that await an intervention
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        idle: Option<Duration>,
    },
    /// Print the conversations' hashes, for a later `verify --anchor`
    ///
    /// Keep them outside the store. They prove later that the history up to now has not been changed.
    #[command(after_help = examples!("chatledger anchor > anchors.jsonl"))]
    #[command(mut_arg("ids", |ids| ids.help("The conversations; by default all")))]
    Anchor(Chosen),
    /// Check the whole store for damage and tampering; it writes nothing
    #[command(after_help = examples!(
        "chatledger verify --anchor anchors.jsonl --strict",
        "chatledger verify --proof proof.json --anchor anchors.jsonl"
    ))]
    Verify(VerifyArgs),
    /// Print a proof of some messages, which shows nothing else of their conversation
    ///
    /// Whoever has the conversation's anchor can check it with `verify --proof`, and needs no store.
    #[command(after_help = examples!("chatledger prove support-42 msg_7 msg_8 --at 120 > proof.json"))]
    Prove {
        /// The conversation
        id: ConversationId,
        /// The messages' IDs, as `show --positions` gives them
        #[arg(value_name = "MESSAGE_ID", required = true)]
        message_ids: Vec<String>,
        /// The position of the anchor that is to check it; by default the end
        #[arg(long, value_name = "N")]
        at: Option<u64>,
    },
    /// Make another store hold what this one holds, and send only what it lacks
    ///
    /// It carries deletions, erasures and redactions, and leaves the other store's own conversations alone. One that has
    /// gone its own way there is named and left as it is, and the exit status is 1.
    #[command(after_help = examples!("chatledger sync /mnt/copy", "chatledger sync postgres://app@db/app --follow"))]
    Sync(SyncArgs),
    /// Make a consistent copy of the store; writers may go on
    #[command(after_help = examples!("chatledger backup backups/friday"))]
    Backup {
        /// A directory that is missing or empty
        dir: PathBuf,
    },
    /// Copy all that is readable in a damaged store into a new one
    #[command(after_help = examples!("chatledger --store damaged salvage rescued"))]
    Salvage {
        /// A directory that is missing or empty
        dir: PathBuf,
    },
    /// Make the store as small as it gets; writers may go on
    #[command(after_help = examples!("chatledger --store history compact"))]
    Compact,
    /// Bring a store of an earlier release to the present format, however large it is
    #[command(after_help = examples!("chatledger --store postgres://app@localhost/app migrate"))]
    Migrate,
    /// Change the key of an encrypted store
    ///
    /// Processes that have it open must then open it again, with the new key. After a `compact`, the old key opens none
    /// of the store. Backups keep the key that they were made with.
    #[command(after_help = examples!("chatledger --key-file old.key rekey --new-key-file new.key"))]
    Rekey {
        /// A file with the new key, in 64 hex digits
        #[arg(long, value_name = "FILE")]
        new_key_file: PathBuf,
    },
    /// Make the indexes and other views again from the log
    #[command(after_help = examples!("chatledger --store history rebuild"))]
    Rebuild,
    /// Print a script that completes these commands in a shell
    #[command(after_help = examples!("chatledger completions bash > ~/.local/share/bash-completion/completions/chatledger"))]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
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
pub struct ViewArgs {
    /// The conversation
    pub id: ConversationId,
    /// As it was at this position, which is the number of an event in the conversation
    #[arg(long, value_name = "N")]
    pub at: Option<u64>,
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
#[command(group = ArgGroup::new("change").args(["set", "remove"]).multiple(true))]
pub struct StateArgs {
    #[command(flatten)]
    pub view: ViewArgs,
    /// Print this key's value alone; the exit status is 1 if it has none
    #[arg(conflicts_with_all = ["prefix", "before", "last", "change"])]
    pub key: Option<String>,
    /// Only the keys that begin with this
    #[arg(long, value_name = "TEXT", conflicts_with = "change")]
    pub prefix: Option<String>,
    /// Only the keys that sort before this, for paging back
    #[arg(long, value_name = "KEY", conflicts_with = "change")]
    pub before: Option<String>,
    /// Only the last N keys
    #[arg(long, value_name = "N", conflicts_with = "change")]
    pub last: Option<usize>,
    /// Set a key; several are set together
    #[arg(long, value_name = "KEY=JSON", value_parser = assignment, conflicts_with = "at")]
    pub set: Vec<(String, Json)>,
    /// Remove a key
    #[arg(long, value_name = "KEY", conflicts_with = "at")]
    pub remove: Vec<String>,
}

fn assignment(text: &str) -> Result<(String, Json), String> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=JSON")?;
    let value = Json::parse(value)
        .map_err(|refusal| format!("{refusal}; text needs quotes, as in 'name=\"Ada\"'"))?;
    Ok((key.to_owned(), value))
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
pub struct Writing {
    /// The conversation
    pub id: ConversationId,
    /// An ID for the event, with which the command is safe to run again
    #[arg(long, value_name = "ID")]
    pub event_id: Option<EventId>,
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
pub struct SummarizeArgs {
    #[command(flatten)]
    pub to: Writing,
    /// The summary; by default stdin
    pub summary: Option<String>,
    /// How many of the last messages stay
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub keep: usize,
    /// The position that was summarized; the messages that came later stay too
    #[arg(long, value_name = "N")]
    pub at: Option<u64>,
}

#[derive(clap::Args)]
pub struct CallOf {
    #[command(flatten)]
    pub to: Writing,
    /// The call's ID, as `calls` gives it
    pub call_id: String,
    /// The call's position, as `calls` gives it. It is needed if several open calls have the ID
    #[arg(long, value_name = "N")]
    pub position: Option<u64>,
    /// The call's occurrence, if `calls` gives one
    #[arg(long, value_name = "N", requires = "position")]
    pub occurrence: Option<u64>,
}

#[derive(clap::Args)]
pub struct VerdictArgs {
    #[command(flatten)]
    pub call: CallOf,
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Who decided
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
}

#[derive(clap::Args)]
pub struct AnswerArgs {
    #[command(flatten)]
    pub call: CallOf,
    /// What the tool gave, as text; by default stdin
    pub output: Option<String>,
    /// The tool failed
    #[arg(long)]
    pub error: bool,
    /// Another result will take this one's place
    #[arg(long, conflicts_with = "error")]
    pub preliminary: bool,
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

#[derive(clap::Args)]
pub struct LabelsArgs {
    /// Only conversations with this label; several must all match
    #[arg(long = "where", id = "where", value_name = "KEY=VALUE", value_parser = label)]
    pub pairs: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl From<LabelsArgs> for api::Labels {
    fn from(labels: LabelsArgs) -> Self {
        Self(labels.pairs)
    }
}

#[derive(clap::Args)]
pub struct SyncArgs {
    /// A directory, or a PostgreSQL connection string. A store is created there if there is none
    pub dest: PathBuf,
    /// Go on with what any process writes
    #[arg(long, short)]
    pub follow: bool,
    /// A file with the other store's key; by default it has this store's
    #[arg(long, value_name = "FILE")]
    pub dest_key_file: Option<PathBuf>,
    /// The other store is not encrypted, though this one is
    #[arg(long, conflicts_with = "dest_key_file")]
    pub dest_plain: bool,
}

#[derive(clap::Args)]
pub struct Chosen {
    /// The conversations, by ID
    #[arg(value_name = "ID", conflicts_with = "where")]
    pub ids: Vec<ConversationId>,
    #[command(flatten)]
    pub labels: LabelsArgs,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["ids", "where", "all"]).required(true))]
pub struct EraseArgs {
    #[command(flatten)]
    pub chosen: Chosen,
    /// All of the --scope, deleted conversations included
    #[arg(long)]
    pub all: bool,
    /// Who does it. It stays in the log
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// Erase their forks too; without this, a living fork stops the erasure
    #[arg(long)]
    pub with_forks: bool,
    /// Why. It stays in the tombstone, so keep personal data out of it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// Also check that each history still begins with what this file anchored, with nothing removed or masked
    #[arg(long, value_name = "FILE")]
    pub anchor: Option<PathBuf>,
    /// List the anchored events that were erased, deleted or redacted since, and do not fail for them
    #[arg(long, requires = "anchor")]
    pub allow_removals: bool,
    /// Also check that the stored views equal a replay
    #[arg(long)]
    pub views: bool,
    /// Also check the views, and fail if a later edit hides or replaces an anchored message
    #[arg(long)]
    pub strict: bool,
    /// Check this proof and no store, and print the events that it proves
    #[arg(long, value_name = "FILE", requires = "anchor", conflicts_with_all = ["allow_removals", "views", "strict"])]
    pub proof: Option<PathBuf>,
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
