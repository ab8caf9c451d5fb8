//! The AI SDK's view of a conversation: `UIMessage`s, and the turn in progress as a UI message stream.

mod chunker;
mod messages;
mod turns;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::Event;
use chatledger::{Conversation, Message};
use futures_util::{StreamExt, stream};

use self::chunker::Chunker;
use self::turns::ends_turn;
use super::problem::Reply;
use super::request::{Chat, blocking};
use super::{App, events};

/// A page of the transcript as `UIMessage`s. If it begins in the middle of a turn it gets the rest of that, since a
/// turn is named after its first reply.
pub(super) fn messages(chat: &Conversation, mut page: Vec<Message>) -> Reply {
    if let Some(first) = page.first().filter(|first| !ends_turn(first)) {
        let (_, turn) = turns::last(chat, first.position.get() + 1)?;
        page.splice(..1, turn);
    }
    let messages = turns::split(chat, &page)?.into_iter().filter_map(messages::message);
    Ok(Json(Vec::from_iter(messages)).into_response())
}

/// The last turn as far as it has come, and that position.
fn last_turn(chat: &Conversation) -> Reply<(Chunker, u64)> {
    let (end, mut chunker) = (chat.position()?, Chunker::default());
    if end.get() > 0 {
        let chat = chat.at(end);
        let (earlier, turn) = turns::last(&chat, u64::MAX)?;
        let boundary = turn.into_iter().find(ends_turn).or(earlier);
        let start = boundary.map_or(0, |message| message.position.get());
        chunker = Chunker::after(chat.event_at(start)?);
        chat.records(start)?.try_for_each(|record| record.map(|record| chunker.replay(&record)))?;
    }
    Ok((chunker, end.get()))
}

pub(super) async fn stream(State(app): State<App>, Chat(chat): Chat) -> Reply {
    let reader = chat.clone();
    let (mut turn, position) = blocking(move || last_turn(&reader)).await?;
    if !turn.is_in_progress() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let (history, records) = (turn.take_chunks(), Box::pin(events::records(&chat, position, u64::MAX)));
    let live = stream::unfold(Some((turn, records)), async |state| {
        let (mut turn, mut records) = state?;
        let goes_on = match records.next().await? {
            Ok(record) => turn.follow(&record),
            Err(_) => turn.fail("the conversation cannot be read"),
        };
        let chunks = turn.take_chunks().into_iter().chain((!goes_on).then(|| "[DONE]".to_owned()));
        Some((stream::iter(chunks), goes_on.then_some((turn, records))))
    });
    let frames = stream::iter(history).chain(live.flatten()).map(|chunk| Event::default().data(chunk));
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], events::respond(app, frames)).into_response())
}
