//! The commands that print views and evidence.

use std::time::Duration;

use chatledger::{ContextOptions, Conversation, ConversationId, FamilyKey, Listing, Query, Record, Store};
use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::json;

use crate::args::{self, Chosen};
use crate::failure::{Outcome, Status};
use crate::server::shapes::NamedTimeline;
use crate::terminal::{DIM, Terminal, count, shortened};

pub fn list(store: &Store, query: Query, terminal: &mut Terminal) -> Outcome {
    let listings = store.list(&query)?;
    terminal.progress().end();
    if terminal.wants_json {
        return listings.iter().try_for_each(|listing| terminal.json(listing));
    }
    if listings.is_empty() {
        terminal.note("No conversations.");
        return Ok(());
    }
    let row = |it: &Listing| {
        let labels = it.labels.iter().filter(|(key, _)| *key != "title");
        let labels: String = labels.map(|(key, value)| format!("  {key}={}", shortened(value, 30))).collect();
        [
            it.conversation_id.to_string(),
            shortened(&it.recorded_at.to_string(), 16).replace('T', " ").replace('…', ""),
            it.status.to_string(),
            it.messages.to_string(),
            it.position.to_string(),
            format!("{}{labels}", shortened(it.title.as_deref().unwrap_or_default(), 60)),
        ]
    };
    let header = ["CONVERSATION", "WRITTEN (UTC)", "STATUS", "MESSAGES>", "EVENTS>", "TITLE AND LABELS"];
    terminal.table(header, &Vec::from_iter(listings.iter().map(row)))
}

pub fn timeline(chat: &Conversation, terminal: &mut Terminal) -> Outcome {
    let timeline = chat.timeline()?;
    if terminal.wants_json {
        return terminal.json(&NamedTimeline { conversation_id: chat.id(), timeline });
    }
    let run = timeline.run_id.map(|id| format!(", last run {id}")).unwrap_or_default();
    terminal.line(format_args!("{}: {}{run}", chat.id(), timeline.status))?;
    timeline.events.iter().try_for_each(|event| {
        let (kind, facts) = in_words(&event.kind);
        terminal.line(format!("  {kind:24}{facts}").trim_end())
    })
}

/// An object's `kind`, and its other members as `key=value`.
fn in_words(value: &impl Serialize) -> (String, String) {
    let text = serde_json::to_string(value).unwrap_or_default();
    let mut members: std::collections::BTreeMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&text).unwrap_or_default();
    let kind = members.remove("kind").map_or("", |kind| kind.get().trim_matches('"'));
    let facts = members.iter().map(|(key, value)| format!("{key}={} ", shortened(value.get(), 80)));
    (kind.to_owned(), facts.collect())
}

pub fn context(chat: &Conversation, args: &args::Context, terminal: &mut Terminal) -> Outcome {
    let options = ContextOptions::new(args.provider).thinking(args.thinking);
    let context = chat.context(args.last.into_iter().fold(options, ContextOptions::last))?;
    context.repairs.iter().for_each(|repair| terminal.note(format_args!("repaired: {repair}")));
    context.pending.iter().for_each(|call| terminal.note(format_args!("pending: {call}")));
    if context.ends_with_reply {
        terminal.note("note: it ends with the assistant's turn; add a user turn before you send it");
    }
    terminal.json(&context)
}

pub fn log(chat: &Conversation, args: &args::Log, terminal: &mut Terminal) -> Outcome {
    let print = |terminal: &mut Terminal, record: chatledger::Result<Record>| {
        let Record { position, event, .. } = record?;
        let is_of = |family: &FamilyKey| event.body().sequence().is_some_and(|(key, _)| key == *family);
        let is_wanted = position.get() > args.after && args.family.as_ref().is_none_or(is_of);
        if is_wanted { terminal.raw(event.as_json()) } else { Ok(()) }
    };
    if args.follow {
        if chat.position()?.get() == 0 {
            terminal.note(format_args!("`{}` has no events yet; waiting for them", chat.id()));
        }
        let mut records = chat.follow(args.after);
        loop {
            let ready = records.next_timeout(Duration::ZERO);
            if ready.is_none() {
                terminal.flush()?;
            }
            let Some(record) = ready.or_else(|| records.next()) else { return Ok(()) };
            print(terminal, record)?;
        }
    }
    match &args.family {
        Some(key) => chat.family(key)?.try_for_each(|record| print(terminal, record)),
        None => chat.lines(args.after)?.try_for_each(|line| terminal.raw(&line?)),
    }
}

/// The conversations that were named, or that have the labels, or else all.
pub fn ids(store: &Store, chosen: &Chosen) -> Outcome<Vec<ConversationId>> {
    Ok(match (chosen.ids.as_slice(), chosen.labels.pairs.as_slice()) {
        ([], []) => store.conversation_ids()?,
        ([], _) => store.list(&chosen.labels.query(None))?.into_iter().map(|it| it.conversation_id).collect(),
        (ids, _) => ids.to_vec(),
    })
}

pub fn export(store: &Store, chosen: &Chosen, terminal: &mut Terminal) -> Outcome {
    store.export(&ids(store, chosen)?)?.try_for_each(|line| terminal.raw(&line?))
}

pub fn anchor(store: &Store, chosen: &Chosen, terminal: &mut Terminal) -> Outcome {
    let anchor = |id| store.conversation(id)?.anchor();
    let anchors = ids(store, chosen)?.into_iter().map(anchor).collect::<chatledger::Result<Vec<_>>>()?;
    anchors.iter().try_for_each(|anchor| terminal.json(anchor))
}

pub fn explain(chat: &Conversation, message_id: &str, terminal: &mut Terminal) -> Outcome {
    let missing = || Status::Refused.because(format!("`{}` has no message `{message_id}`", chat.id()));
    let positions = chat.explain(message_id)?.ok_or_else(missing)?;
    if terminal.wants_json {
        return terminal.json(&json!({"positions": positions}));
    }
    for position in positions {
        let line =
            chat.event_at(position)?.map(|record| record.event.as_json().to_owned()).unwrap_or_default();
        terminal.styled(&[(DIM, &format!("{position:>8}  ")), (Default::default(), &line)])?;
    }
    Ok(())
}

pub fn stats(store: &Store, terminal: &mut Terminal) -> Outcome {
    let stats = store.stats()?;
    if terminal.wants_json {
        return terminal.json(&stats);
    }
    let per_event = (stats.log_bytes + stats.views_bytes) as f64 / stats.events.max(1) as f64;
    let erased = if stats.erased > 0 { format!(", and {} erased", stats.erased) } else { String::new() };
    terminal.line(format_args!("{}{erased}", count(stats.conversations, "conversation")))?;
    terminal.line(format_args!(
        "{}, {} as JSON lines",
        count(stats.events, "event"),
        DecimalBytes(stats.line_bytes)
    ))?;
    let (log, views) = (DecimalBytes(stats.log_bytes), DecimalBytes(stats.views_bytes));
    terminal.line(format_args!("{log} of log and {views} of views: {per_event:.1} bytes for each event"))?;
    terminal.line("")?;
    let rows = stats.largest.iter().map(|it| {
        [it.conversation_id.to_string(), it.events.to_string(), DecimalBytes(it.line_bytes).to_string()]
    });
    terminal.table(["LARGEST", "EVENTS>", "AS JSON>"], &Vec::from_iter(rows))
}
