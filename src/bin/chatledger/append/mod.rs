//! `append`. One thread reads while the store commits what was read before.

mod feed;
mod tally;

use std::sync::mpsc::Receiver;

use chatledger::{Error, Expect, Import, OnRefusal, Store, api};

use self::feed::{Arrival, EventsRead};
use self::tally::Tally;
use crate::args;
use crate::failure::Outcome;
use crate::storage::Storage;
use crate::terminal::Terminal;

/// What a store takes by default, in one event and in one atomic batch. More than that need not be read.
const MOST_EVENT_BYTES: usize = 64 << 20;
const MOST_BATCH_BYTES: usize = 256 << 20;

pub fn append(args: args::AppendArgs, storage: &mut Storage, terminal: &mut Terminal) -> Outcome {
    let args::AppendArgs { mut files, conversation, expect, keep_going, receipts, restore } = args;
    if files.is_empty() {
        files.push("-".into());
    }
    let inputs = feed::Inputs::of(files)?;
    let store = storage.open_with(|options| options.create(true))?;
    let conversation =
        conversation.map(|id| store.conversation(id)).transpose()?.map(|chat| chat.whole_id().clone());
    let scope = store.clone();
    let items = inputs.read(terminal.progress(), move |input| {
        let mut import = Import::events(input).scope(&scope).max_event_bytes(MOST_EVENT_BYTES);
        if let Some(id) = &conversation {
            import = import.conversation(id.clone());
        }
        if restore { import.restoring() } else { import }
    });
    let mut tally = Tally::new(terminal, receipts);
    let outcome = match expect {
        Some(position) => atomically(store, position, items, &mut tally),
        None if keep_going => as_they_come(store, OnRefusal::Continue, items, &mut tally),
        None => as_they_come(store, OnRefusal::Stop, items, &mut tally),
    };
    tally.finish(outcome)
}

fn as_they_come(
    store: &Store,
    on_refusal: OnRefusal,
    items: Receiver<Arrival>,
    tally: &mut Tally<'_>,
) -> Outcome {
    let has_stopped = |tally: &Tally<'_>| on_refusal == OnRefusal::Stop && tally.has_refusals();
    for item in items {
        let Some(EventsRead { input, events, places, fault }) = tally.sift(item) else { continue };
        tally.answers(&input, &places, &api::submit(store, events, on_refusal)?)?;
        if let Some(fault) = fault
            && !has_stopped(tally)
        {
            tally.fault(&input, fault)?;
        }
        if has_stopped(tally) {
            break;
        }
    }
    Ok(())
}

fn atomically(store: &Store, position: u64, items: Receiver<Arrival>, tally: &mut Tally<'_>) -> Outcome {
    let mut events = Vec::new();
    // The input and the place of each event.
    let mut origins = Vec::new();
    let mut bytes = 0;
    for item in items {
        let Some(batch) = tally.sift(item) else { continue };
        if let Some(fault) = batch.fault {
            return tally.fault(&batch.input, fault);
        }
        bytes += batch.events.iter().map(|event| event.as_json().len()).sum::<usize>();
        origins.extend(batch.places.into_iter().map(|place| (batch.input.clone(), place)));
        events.extend(batch.events);
        if bytes > MOST_BATCH_BYTES {
            break;
        }
    }
    let Some(first) = events.first() else { return Ok(()) };
    match store.conversation_of(first).and_then(|chat| chat.append_batch(events, Expect::Position(position)))
    {
        Ok(receipts) => receipts.iter().try_for_each(|receipt| tally.receipt(receipt)),
        Err(Error::Refused(refusal)) => {
            // A refusal of the whole batch is reported at its first event.
            let (input, place) = &origins[refusal.index().unwrap_or(0)];
            tally.refusal(input, place, &refusal)
        }
        Err(error) => Err(error.into()),
    }
}
