//! Cuts a transcript into what the AI SDK takes for one message each.
//!
//! The replies between two other messages are one turn, unless a run that is part of no other begins among them.

use std::collections::HashSet;

use chatledger::{Body, Conversation, FamilyKey, Message, MessageKind, Reply, Result, RunId};

pub(super) fn reply(message: &Message) -> Option<&Reply> {
    if let MessageKind::Assistant(reply) = &message.kind { Some(reply) } else { None }
}

/// Such a message stands alone. Switches and compactions are not shown, and so end nothing.
pub(super) fn ends_turn(message: &Message) -> bool {
    use MessageKind::*;
    matches!(message.kind, User { .. } | System { .. } | Synthetic { .. } | Shell { .. })
}

fn outermost(chat: &Conversation, mut run: Option<RunId>) -> Result<Option<RunId>> {
    let mut seen = HashSet::new();
    while let Some(id) = run.filter(|id| seen.insert(*id))
        && let Some(first) = chat.family(&FamilyKey::Agent(id))?.next().transpose()?
        && let Body::AgentRun(first) = first.event.body()
    {
        run = first.parent_run_id.or(run);
    }
    Ok(run)
}

pub(super) fn split<'m>(chat: &Conversation, messages: &'m [Message]) -> Result<Vec<&'m [Message]>> {
    let mut turns = Vec::new();
    for stretch in messages.chunk_by(|a, b| !ends_turn(a) && !ends_turn(b)) {
        let (mut start, mut last_run) = (0, None);
        for (index, run) in
            stretch.iter().enumerate().filter_map(|(index, it)| Some((index, reply(it)?.run_id)))
        {
            if let Some(last) = last_run.replace(run).filter(|last| *last != run)
                && outermost(chat, last)? != outermost(chat, run)?
            {
                turns.push(&stretch[std::mem::replace(&mut start, index)..index]);
            }
        }
        turns.push(&stretch[start..]);
    }
    Ok(turns)
}

/// The last turn among the messages that were created before a position, and the message before it.
pub(super) fn last(chat: &Conversation, before: u64) -> Result<(Option<Message>, Vec<Message>)> {
    let mut count = 2;
    loop {
        let mut page = chat.transcript().before(before).last(count)?;
        let len = split(chat, &page)?.last().map_or(0, |turn| turn.len());
        if len < count {
            let turn = page.split_off(page.len() - len);
            return Ok((page.pop(), turn));
        }
        count *= 4;
    }
}
