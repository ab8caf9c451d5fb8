//! The commands that print views and stored lines.

use std::collections::BTreeMap;
use std::time::Duration;

use chatledger::api::{self, ApiError, Operation};
use chatledger::{ConversationEvent, Listing, Store};
use indicatif::DecimalBytes;
use serde_json::value::RawValue;

use crate::args::{self, Chosen, ListArgs, ViewArgs};
use crate::failure::{ExitStatus, Outcome};
use crate::terminal::{Column, DIM, Terminal, count, shortened};

pub fn list(store: &Store, args: ListArgs, terminal: &mut Terminal) -> Outcome {
    let ListArgs { limit, labels, without, status, since, until } = args;
    let request = api::List { limit, cursor: None, labels: labels.into(), without, status, since, until };
    let listings = request.run(store)?.conversations;
    terminal.progress().end();
    if terminal.wants_json {
        listings.iter().try_for_each(|listing| terminal.json(listing))?;
    } else if listings.is_empty() {
        terminal.note("No conversations.");
    } else {
        let columns = [
            Column::Text("CONVERSATION"),
            Column::Text("ACTIVE (UTC)"),
            Column::Text("STATUS"),
            Column::Number("MESSAGES"),
            Column::Number("EVENTS"),
            Column::Text("TITLE AND LABELS"),
        ];
        terminal.table(columns, &Vec::from_iter(listings.iter().map(row)))?;
    }
    // This comes last, so that one damaged conversation hides no other.
    terminal.flush()?;
    let mut outcome = Ok(());
    for damage in listings.iter().filter_map(|listing| listing.damage.as_ref()) {
        terminal.note(format_args!("error: {damage}"));
        outcome =
            Err(ExitStatus::Storage
                .because("the list has damaged conversations; `chatledger verify` says more"));
    }
    outcome
}

fn row(listing: &Listing) -> [String; 6] {
    let mut about = shortened(listing.title.as_deref().unwrap_or_default(), 60).into_owned();
    for (key, value) in listing.labels.iter().filter(|(key, _)| *key != "title") {
        about += &format!("  {key}={}", shortened(value, 30));
    }
    let mut active = listing.active_at.to_string().replace('T', " ");
    active.truncate("2026-01-31 23:59".len());
    [
        listing.conversation_id.to_string(),
        active,
        if listing.damage.is_some() { "DAMAGED".to_owned() } else { listing.status.to_string() },
        listing.messages.to_string(),
        listing.position.to_string(),
        about,
    ]
}

pub fn timeline(store: &Store, view: ViewArgs, terminal: &mut Terminal) -> Outcome {
    let answer = api::ReadTimeline { conversation_id: view.id, at: view.at }.run(store)?;
    if terminal.wants_json {
        return terminal.json(&answer);
    }
    let api::NamedTimeline { conversation_id, timeline } = answer.view;
    let run = timeline.run_id.map(|id| format!(", last run {id}")).unwrap_or_default();
    terminal.line(format_args!("{conversation_id}: {}{run}", timeline.status))?;
    for event in &timeline.events {
        terminal.line(in_words(event).map_err(ApiError::internal)?.trim_end())?;
    }
    Ok(())
}

/// The entry's `kind`, and then its other members as `key=value`.
fn in_words(event: &ConversationEvent) -> serde_json::Result<String> {
    let json = serde_json::to_string(&event.kind)?;
    let mut members: BTreeMap<&str, &RawValue> = serde_json::from_str(&json)?;
    let kind = members.remove("kind").map_or("", |kind| kind.get().trim_matches('"'));
    let mut words = format!("  {kind:24}");
    for (key, value) in members {
        words += &format!("{key}={} ", shortened(value.get(), 80));
    }
    Ok(words)
}

pub fn context(store: &Store, args: args::ContextArgs, terminal: &mut Terminal) -> Outcome {
    let args::ContextArgs { view, provider, host, last, max_tokens, thinking } = args;
    let request = api::ReadContext {
        conversation_id: view.id,
        at: view.at,
        provider,
        host,
        last,
        max_tokens,
        thinking,
        explain: false,
    };
    let answer = request.run(store)?;
    let context = &answer.view.context;
    for repair in &context.repairs {
        terminal.note(format_args!("repaired: {repair}"));
    }
    for call in &context.pending {
        terminal.note(format_args!("pending: {call}"));
    }
    if let Some(tokens) = context.tokens.filter(|tokens| Some(*tokens) > max_tokens) {
        terminal.note(format_args!(
            "note: the system prompt and the user's last message alone are over the budget; this history takes about {tokens} tokens"
        ));
    }
    if context.ends_with_reply {
        terminal.note("note: it ends with the assistant's turn; add a user turn before you send it");
    }
    terminal.json(&answer)
}

pub fn log(store: &Store, args: args::LogArgs, terminal: &mut Terminal) -> Outcome {
    let request = api::ReadLog { conversation_id: args.id, after: args.after, family: args.family };
    if args.follow {
        return follow(store, &request, terminal);
    }
    request.lines(store)?.try_for_each(|line| terminal.raw(&line?))
}

/// It ends only once the conversation is erased.
fn follow(store: &Store, request: &api::ReadLog, terminal: &mut Terminal) -> Outcome {
    let chat = store.conversation(&request.conversation_id)?;
    if chat.position()?.get() == 0 {
        terminal.note(format_args!("`{}` has no events yet; waiting for them", chat.id()));
    }
    let mut records = chat.follow(request.after);
    loop {
        let mut next = records.next_timeout(Duration::ZERO);
        // The history goes out in large writes, and a live line as soon as there is nothing to add to it.
        if next.is_none() {
            terminal.flush()?;
            next = records.next();
        }
        let Some(record) = next.transpose()? else { return Ok(()) };
        if request.includes(&record) {
            terminal.raw(record.event.as_json())?;
        }
    }
}

pub fn export(store: &Store, chosen: Chosen, terminal: &mut Terminal) -> Outcome {
    let request = api::Export { ids: chosen.ids, labels: chosen.labels.into() };
    request.lines(store)?.try_for_each(|line| terminal.raw(&line?))
}

pub fn set_aside(store: &Store, terminal: &mut Terminal) -> Outcome {
    store.export_set_aside()?.iter().try_for_each(|line| terminal.raw(line))
}

pub fn explain(store: &Store, view: ViewArgs, message: String, terminal: &mut Terminal) -> Outcome {
    let chat = store.conversation(&view.id)?;
    let answer = api::Explain { conversation_id: view.id, at: view.at, message }.run(store)?;
    if terminal.wants_json {
        return terminal.json(&answer);
    }
    for position in answer.view.positions {
        if let Some(record) = chat.event_at(position)? {
            terminal.styled(&[
                (DIM, &format!("{position:>8}  ")),
                (Default::default(), record.event.as_json()),
            ])?;
        }
    }
    Ok(())
}

pub fn stats(store: &Store, terminal: &mut Terminal) -> Outcome {
    let stats = api::ReadStats {}.run(store)?;
    if terminal.wants_json {
        return terminal.json(&stats);
    }
    let erased = if stats.erased > 0 { format!(", and {} erased", stats.erased) } else { String::new() };
    terminal.line(format_args!("{}{erased}", count(stats.conversations, "conversation")))?;
    let as_json = DecimalBytes(stats.line_bytes);
    terminal.line(format_args!("{}, {as_json} as JSON lines", count(stats.events, "event")))?;
    if store.prefix().is_empty() {
        let log = DecimalBytes(stats.log_bytes);
        let views = DecimalBytes(stats.views_bytes);
        let per_event = (stats.log_bytes + stats.views_bytes) as f64 / stats.events.max(1) as f64;
        terminal
            .line(format_args!("{log} of log and {views} of views: {per_event:.1} bytes for each event"))?;
    }
    if stats.deleted_bytes > 0 {
        let deleted = DecimalBytes(stats.deleted_bytes);
        terminal.line(format_args!("{deleted} of the log is deleted, and `compact` would free it"))?;
    }
    terminal.line("")?;
    let rows = stats.largest.iter().map(|size| {
        [size.conversation_id.to_string(), size.events.to_string(), DecimalBytes(size.line_bytes).to_string()]
    });
    let columns = [Column::Text("LARGEST"), Column::Number("EVENTS"), Column::Number("AS JSON")];
    terminal.table(columns, &Vec::from_iter(rows))
}
