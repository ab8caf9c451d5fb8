//! The rows that a conversation has in each table.
//!
//! Each statement names its columns, so that users may add their own.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rusqlite::{Connection, params};

use super::Fault;
use crate::{
    Body, Conversation, ConversationId, Message, MessageKind, Part, Position, Reply, Request, Timestamp,
    ToolStatus, ToolUse,
};

pub(super) fn integer(position: Position) -> i64 {
    position.get().cast_signed()
}

fn time(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| time.to_string())
}

/// What of a conversation's state is to be read again.
#[derive(Default)]
pub(super) struct StaleState {
    is_all: bool,
    keys: BTreeSet<String>,
}

impl StaleState {
    /// Takes in an event after the position that the rows show, which is 0 if there are none.
    pub fn note(&mut self, body: &Body, shown: Position) {
        match body {
            Body::State(change) if shown.get() > 0 => self.keys.extend(change.changes.keys().cloned()),
            Body::State(_) | Body::Fork(_) => self.is_all = true,
            _ => {}
        }
    }
}

/// Brings a conversation's rows from the position `shown` to the one that the handle reads.
pub(super) fn refresh(
    db: &Connection,
    chat: &Conversation,
    shown: Position,
    state: &StaleState,
) -> Result<(), Fault> {
    let id = chat.id().as_str();
    let listing = chat.listing()?;
    db.prepare_cached(
        "insert into conversations (id, title, status, active_at) values (?1, ?2, ?3, ?4)
         on conflict (id) do update set title = ?2, status = ?3, active_at = ?4",
    )?
    .execute(params![id, listing.title, listing.status.as_str(), listing.active_at.to_string()])?;
    db.prepare_cached("delete from labels where conversation_id = ?")?.execute([id])?;
    for (key, value) in &listing.labels {
        db.prepare_cached("insert into labels (conversation_id, key, value) values (?, ?, ?)")?
            .execute([id, key, value])?;
    }

    let mut set =
        db.prepare_cached("insert or replace into state (conversation_id, key, value) values (?, ?, ?)")?;
    if state.is_all {
        for entry in chat.state().all()? {
            set.execute([id, &entry.key, entry.value.as_str()])?;
        }
    }
    for key in &state.keys {
        match chat.state().get(key)? {
            Some(value) => set.execute([id, key, value.as_str()])?,
            None => db
                .prepare_cached("delete from state where conversation_id = ? and key = ?")?
                .execute([id, key])?,
        };
    }

    let (from, messages) = chat.transcript().since(shown)?;
    db.prepare_cached("delete from messages where conversation_id = ? and position >= ?")?
        .execute(params![id, integer(from)])?;
    db.prepare_cached("delete from tool_calls where conversation_id = ? and message_position >= ?")?
        .execute(params![id, integer(from)])?;
    for message in &messages {
        add_message(db, id, message)?;
    }
    Ok(())
}

fn add_message(db: &Connection, id: &str, message: &Message) -> rusqlite::Result<()> {
    let (kind, text) = type_and_text(&message.kind);
    let reply = if let MessageKind::Assistant(reply) = &message.kind { Some(reply) } else { None };
    let reasoning = reply.map(|reply| passages(reply, true)).filter(|text| !text.is_empty());
    let model = reply.and_then(|reply| reply.model.as_ref()).map(|model| &model.id);
    let (position, at) = (integer(message.position), time(message.time.created));
    db.prepare_cached(
        "insert into messages (conversation_id, position, id, type, at, text, reasoning, model)
         values (?, ?, ?, ?, ?, ?, ?, ?)",
    )?
    .execute(params![id, position, message.id, kind, at, text, reasoning, model])?;
    for part in reply.into_iter().flat_map(|reply| &reply.content) {
        if let Part::Tool(call) = part {
            add_call(db, id, message, call)?;
        }
    }
    Ok(())
}

fn type_and_text(kind: &MessageKind) -> (&'static str, Cow<'_, str>) {
    match kind {
        MessageKind::User { text, .. } => ("user", text.into()),
        MessageKind::Assistant(reply) => ("assistant", passages(reply, false).into()),
        MessageKind::System { text, .. } => ("system", text.into()),
        MessageKind::Synthetic { text, .. } => ("synthetic", text.into()),
        MessageKind::Shell { command, output, .. } => ("shell", format!("{command}\n{output}").into()),
        MessageKind::Compaction { summary, .. } => ("compaction", (&**summary).into()),
        MessageKind::AgentSwitched { agent, .. } => ("agent-switched", agent.into()),
        MessageKind::ModelSwitched { model, .. } => ("model-switched", model.id.as_str().into()),
    }
}

/// A reply's reasoning, or else all its other text, a line apart.
fn passages(reply: &Reply, is_reasoning: bool) -> String {
    let texts = reply.content.iter().filter_map(|part| match part {
        Part::Reasoning(passage) if is_reasoning => Some(&*passage.text),
        Part::Text(passage) | Part::Compaction(passage) | Part::Steering(passage) if !is_reasoning => {
            Some(&*passage.text)
        }
        _ => None,
    });
    Vec::from_iter(texts).join("\n")
}

fn add_call(db: &Connection, id: &str, message: &Message, call: &ToolUse) -> rusqlite::Result<()> {
    let (state, approval) = (&call.state, call.approval.as_ref());
    let output = match &state.error {
        Some(error) => Some(error.into()),
        None => {
            Some(state.output_text()).filter(|text| state.status == ToolStatus::Completed || !text.is_empty())
        }
    };
    db.prepare_cached(
        "insert into tool_calls
             (conversation_id, position, id, name, at, status, approval, approval_by, input, output, message_position)
         values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?
    .execute(params![
        id,
        integer(call.position),
        call.id,
        call.name,
        time(call.time.created.or(message.time.created)),
        state.status.as_str(),
        approval.map(|approval| approval.status.as_str()),
        approval.and_then(|approval| approval.by.as_ref()),
        state.input.as_str(),
        output,
        integer(message.position),
    ])
    .map(drop)
}

pub(super) fn add_usage(db: &Connection, id: &ConversationId, request: &Request) -> rusqlite::Result<()> {
    if let Some(corrected) = request.corrects {
        db.prepare_cached("delete from usage where conversation_id = ? and position = ?")?
            .execute(params![id.as_str(), integer(corrected)])?;
    }
    let Request { position, at, model, tokens, cost, .. } = request;
    db.prepare_cached(
        "insert or replace into usage
             (conversation_id, position, at, model, input, output, reasoning, cache_read, cache_write, cost)
         values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?
    .execute(params![
        id.as_str(),
        integer(*position),
        time(*at),
        model,
        tokens.input,
        tokens.output,
        tokens.reasoning,
        tokens.cache_read,
        tokens.cache_write,
        cost,
    ])
    .map(drop)
}
