//! `append` and `import`. One thread reads while the store commits what was read before.

mod feed;
mod tally;

use std::path::Path;
use std::sync::mpsc;

use chatledger::{Error, Expect, Import, OnRefusal, Provider, Store};

use self::feed::{Batch, News, is_stdin, read};
use self::tally::Tally;
use crate::args::{self, Format};
use crate::failure::Outcome;
use crate::storage::Storage;
use crate::terminal::Terminal;

/// What a store takes in one atomic batch by default. More of it need not be read.
const MOST_BATCH_BYTES: usize = 256 << 20;

pub fn events(args: args::Append, storage: &Storage, terminal: &mut Terminal) -> Outcome {
    let files = if args.files.is_empty() { vec!["-".into()] } else { args.files };
    let news =
        read(files, args.conversation, false, terminal.progress(), |_, input| Ok(Import::events(input)))?;
    let store = storage.open_with(|options| options.create(true))?;
    let mut tally = Tally::new(terminal, args.receipts);
    let outcome = match args.expect {
        Some(position) => atomically(&store, position, news, &mut tally),
        None => as_they_come(&store, args.keep_going, news, &mut tally),
    };
    tally.finish(outcome)
}

pub fn histories(args: args::Import, storage: &Storage, terminal: &mut Terminal) -> Outcome {
    let open = move |path: &Path, input| {
        let provider = match args.from {
            Format::Openai => Provider::OpenAi,
            Format::Anthropic => Provider::Anthropic,
            Format::Opencode => {
                return Import::opencode(if is_stdin(path) { "/dev/stdin".as_ref() } else { path });
            }
        };
        let stem = path.file_stem().filter(|_| !is_stdin(path)).unwrap_or_default().to_string_lossy();
        let name = stem.replace(' ', "-").parse().ok();
        Ok(name.into_iter().fold(Import::histories(provider, input), Import::default_name))
    };
    let news = read(args.files, args.conversation, true, terminal.progress(), open)?;
    let store = storage.open_with(|options| options.create(true))?;
    let mut tally = Tally::new(terminal, false);
    let outcome = by_conversation(&store, news, &mut tally);
    tally.finish(outcome)
}

fn as_they_come(
    store: &Store,
    keep_going: bool,
    news: mpsc::Receiver<News>,
    tally: &mut Tally<'_>,
) -> Outcome {
    let on_refusal = if keep_going { OnRefusal::Continue } else { OnRefusal::Stop };
    for news in news {
        let Some(Batch { input, places, events, fault }) = tally.batch_of(news) else { continue };
        let answers = store.submit(events, on_refusal).wait()?;
        tally.answers(&input, places, answers)?;
        if keep_going || tally.refused == 0 {
            tally.fault(&input, fault)?;
        }
        if !keep_going && tally.refused > 0 {
            break;
        }
    }
    Ok(())
}

/// Each conversation stops at its own first refusal. Those that have come meanwhile share a commit.
fn by_conversation(store: &Store, news: mpsc::Receiver<News>, tally: &mut Tally<'_>) -> Outcome {
    while let Ok(first) = news.recv() {
        let submit = |batch: Batch| {
            (store.submit(batch.events, OnRefusal::Stop), batch.input, batch.places, batch.fault)
        };
        let ready = [first].into_iter().chain(news.try_iter().take(64));
        for (pending, input, places, fault) in
            Vec::from_iter(ready.filter_map(|it| tally.batch_of(it)).map(submit))
        {
            tally.answers(&input, places, pending.wait()?)?;
            tally.fault(&input, fault)?;
        }
    }
    Ok(())
}

fn atomically(store: &Store, position: u64, news: mpsc::Receiver<News>, tally: &mut Tally<'_>) -> Outcome {
    let (mut places, mut events, mut bytes) = (Vec::new(), Vec::new(), 0);
    for news in news {
        let Some(batch) = tally.batch_of(news) else { continue };
        if batch.fault.is_some() {
            return tally.fault(&batch.input, batch.fault);
        }
        bytes += batch.events.iter().map(|event| event.as_json().len()).sum::<usize>();
        places.extend(batch.places.into_iter().map(|place| (batch.input.clone(), place)));
        events.extend(batch.events);
        if bytes > MOST_BATCH_BYTES {
            break;
        }
    }
    let Some(first) = events.first() else { return Ok(()) };
    match store.conversation(first.conversation_id())?.append_batch(events, Expect::Position(position)) {
        Ok(receipts) => receipts.iter().try_for_each(|receipt| tally.receipt(receipt)),
        Err(Error::Refused(refusal)) => {
            let (input, place) = &places[refusal.index().unwrap_or(0)];
            tally.refusal(input, place, &refusal)
        }
        Err(error) => Err(error.into()),
    }
}
