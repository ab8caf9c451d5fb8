//! The arguments that commands of several groups take.

use chatledger::{ConversationId, EventId, Provider, api};
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(clap::Args)]
pub struct ViewArgs {
    /// The conversation
    pub id: ConversationId,
    /// As it was at this position, which is the number of an event in the conversation
    #[arg(long, value_name = "N")]
    pub at: Option<u64>,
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
pub struct Chosen {
    /// The conversations, by ID
    #[arg(value_name = "ID", conflicts_with = "where")]
    pub ids: Vec<ConversationId>,
    #[command(flatten)]
    pub labels: LabelsArgs,
}

pub fn any_format() -> impl TypedValueParser<Value = Provider> {
    PossibleValuesParser::new(Provider::all().map(Provider::as_str)).try_map(|it| it.parse::<Provider>())
}
