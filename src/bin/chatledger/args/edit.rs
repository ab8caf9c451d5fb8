//! The commands for editing a conversation.

use chatledger::{ConversationId, Json, Provider};
use clap::{ArgGroup, Subcommand};

use super::common::{ViewArgs, Writing, any_format};

#[derive(Subcommand)]
pub enum EditCommand {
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
    /// Hide the last item and print it; the log keeps it
    #[command(after_help = examples!("chatledger pop support-42"))]
    Pop(Writing),
    /// Record a summary, for `context` to give instead of the old messages
    #[command(after_help = examples!("chatledger summarize support-42 'The customer ordered a lamp.' --keep 4"))]
    Summarize(SummarizeArgs),
    /// Start a conversation that shares another's events
    #[command(after_help = examples!("chatledger fork support-42 support-42-retry --at 12"))]
    Fork {
        #[command(flatten)]
        view: ViewArgs,
        /// The new conversation
        new_id: ConversationId,
    },
    /// Print or change the values that are kept with a conversation
    #[command(after_help = examples!(
        "chatledger state support-42 --set 'cart=[7,12]' --remove coupon",
        "chatledger state support-42 cart",
        "chatledger state support-42 --prefix checkpoint/ --last 1 --json"
    ))]
    State(StateArgs),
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
        .map_err(|refusal| format!("{refusal}; text needs quotes, as in 'name=\"lamp\"'"))?;
    Ok((key.to_owned(), value))
}
