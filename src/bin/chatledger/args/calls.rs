//! The commands for tool calls.

use clap::Subcommand;

use super::common::{ViewArgs, Writing};

#[derive(Subcommand)]
pub enum CallCommand {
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
