//! `append` and `import`. One thread reads while the store commits what was read before.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use chatledger::{
    ConversationId, Error, Event, Expect, Import, OnRefusal, Outcome as Stored, Place, Provider, Receipt,
    Refusal, Store,
};
use serde_json::json;

use crate::args::{self, Format};
use crate::failure::{Failure, Outcome, Status};
use crate::storage::Storage;
use crate::terminal::{Progress, Terminal, count};

/// What a store takes in one atomic batch by default. More of it need not be read.
const MOST_BATCH_BYTES: usize = 256 << 20;

/// Events of one input, with their places. `fault` is the unreadable one that follows them.
struct Batch {
    input: Arc<str>,
    places: Vec<Place>,
    events: Vec<Event>,
    fault: Option<(Place, Error)>,
}

enum News {
    Batch(Batch),
    Skipped(String, u64),
}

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

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Starts to read the files, once all are known to exist.
fn read(
    files: Vec<PathBuf>,
    conversation: Option<ConversationId>,
    splits_conversations: bool,
    progress: Progress,
    open: impl Fn(&Path, Input) -> chatledger::Result<Import<'static>> + Send + 'static,
) -> Outcome<mpsc::Receiver<News>> {
    let size = |path: &PathBuf| match path.metadata() {
        _ if is_stdin(path) => Ok(0),
        Ok(metadata) if !metadata.is_dir() => Ok(metadata.len()),
        found => {
            let cause = found.err().unwrap_or(io::ErrorKind::IsADirectory.into());
            Err(Status::Usage.because(format!("{}: {cause}", path.display())))
        }
    };
    let sizes = files.iter().map(size).collect::<Outcome<Vec<_>>>()?;
    let (sender, receiver) = mpsc::sync_channel(if splits_conversations { 64 } else { 1 });
    std::thread::spawn(move || {
        let (mut done, total) = (0, sizes.iter().sum());
        for (path, size) in files.into_iter().zip(sizes) {
            let name: Arc<str> = if is_stdin(&path) { "stdin".into() } else { path.to_string_lossy().into() };
            let input = Input { path: path.clone(), file: None, done, total, progress: progress.clone() };
            let send = |items| {
                cut(&name, items, splits_conversations).try_for_each(|it| sender.send(News::Batch(it)))
            };
            match open(&path, input)
                .map(|import| conversation.clone().into_iter().fold(import, Import::conversation))
            {
                Err(error) => send(vec![(Place::default(), Err(error))])?,
                Ok(mut import) => {
                    import.by_ref().try_for_each(send)?;
                    import
                        .skipped()
                        .try_for_each(|(what, count)| sender.send(News::Skipped(what.into(), count)))?;
                }
            }
            done += size;
        }
        Ok::<_, mpsc::SendError<_>>(())
    });
    Ok(receiver)
}

/// Cuts after each fault and, if asked, between conversations.
fn cut(
    input: &Arc<str>,
    items: Vec<(Place, chatledger::Result<Event>)>,
    splits_conversations: bool,
) -> impl Iterator<Item = Batch> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let first = items.as_slice().first()?.1.as_ref().ok().map(Event::conversation_id);
        let belongs = |event: &Event| !splits_conversations || Some(event.conversation_id()) == first;
        let len = items.as_slice().iter().take_while(|(_, event)| event.as_ref().is_ok_and(belongs)).count();
        let (mut places, mut events) = (Vec::with_capacity(len), Vec::with_capacity(len));
        for (place, event) in items.by_ref().take(len) {
            places.push(place);
            events.extend(event);
        }
        let is_fault = items.as_slice().first().is_some_and(|(_, event)| event.is_err());
        let fault = is_fault.then(|| items.next()).flatten().and_then(|(place, it)| Some((place, it.err()?)));
        Some(Batch { input: input.clone(), places, events, fault })
    })
}

/// A file or stdin. It is opened by its first read, and moves the progress bar.
struct Input {
    path: PathBuf,
    file: Option<File>,
    done: u64,
    total: u64,
    progress: Progress,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if is_stdin(&self.path) {
            return io::stdin().read(buffer);
        }
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let read = self.file.insert(file).read(buffer)?;
        self.done += read as u64;
        self.progress.set(self.done, self.total);
        Ok(read)
    }
}

/// Reports what becomes of each event, and sums it up.
struct Tally<'a> {
    terminal: &'a mut Terminal,
    prints_receipts: bool,
    appended: u64,
    duplicates: u64,
    refused: u64,
    conversations: HashSet<ConversationId, foldhash::fast::RandomState>,
    skipped: BTreeMap<String, u64>,
}

impl<'a> Tally<'a> {
    fn new(terminal: &'a mut Terminal, prints_receipts: bool) -> Self {
        let (appended, duplicates, refused, conversations, skipped) = Default::default();
        Self { terminal, prints_receipts, appended, duplicates, refused, conversations, skipped }
    }

    fn batch_of(&mut self, news: News) -> Option<Batch> {
        match news {
            News::Batch(batch) => return Some(batch),
            News::Skipped(what, count) => *self.skipped.entry(what).or_default() += count,
        }
        None
    }

    fn answers(
        &mut self,
        input: &str,
        places: Vec<Place>,
        answers: Vec<Result<Receipt, Refusal>>,
    ) -> Outcome {
        for (place, answer) in places.iter().zip(&answers) {
            match answer {
                Ok(receipt) => self.receipt(receipt)?,
                Err(refusal) => self.refusal(input, place, refusal)?,
            }
        }
        self.terminal.flush()
    }

    fn receipt(&mut self, receipt: &Receipt) -> Outcome {
        if receipt.outcome == Stored::Appended {
            self.appended += 1;
            self.conversations.insert(receipt.conversation_id.clone());
        } else {
            self.duplicates += 1;
        }
        if self.prints_receipts { self.terminal.json(receipt) } else { Ok(()) }
    }

    fn refusal(&mut self, input: &str, place: &Place, refusal: &Refusal) -> Outcome {
        self.refused += 1;
        let message = match place.to_string() {
            place if place.is_empty() => format!("{input}: {refusal}"),
            place => format!("{input}, {place}: {refusal}"),
        };
        self.terminal.note(format_args!("error: {message}"));
        if self.prints_receipts {
            let mut receipt = json!({"outcome": refusal.code(), "message": message});
            refusal.position().into_iter().for_each(|position| receipt["position"] = json!(position));
            self.terminal.json(&receipt)?;
        }
        self.terminal.flush()
    }

    fn fault(&mut self, input: &str, fault: Option<(Place, Error)>) -> Outcome {
        match fault {
            None => Ok(()),
            Some((place, Error::Refused(refusal))) => self.refusal(input, &place, &refusal),
            Some((_, Error::Io { cause, .. })) => Err(Status::Storage.because(format!("{input}: {cause}"))),
            Some((_, error)) => Err(error.into()),
        }
    }

    fn finish(self, outcome: Outcome) -> Outcome {
        let Self { terminal, appended, duplicates, refused, conversations, skipped, prints_receipts } = self;
        terminal.wants_json &= !prints_receipts;
        let mut words = format!(
            "Appended {} to {}",
            count(appended, "event"),
            count(conversations.len(), "conversation")
        );
        words.extend((duplicates > 0).then(|| format!("; {}", count(duplicates, "duplicate"))));
        words.extend((refused > 0).then(|| format!("; {refused} refused")));
        if !skipped.is_empty() {
            let kinds =
                Vec::from_iter(skipped.iter().map(|(what, count)| format!("{what} ({count})"))).join(", ");
            words += &format!("; skipped {}: {kinds}", skipped.values().sum::<u64>());
        }
        let value = json!({
            "appended": appended, "duplicates": duplicates, "refused": refused,
            "conversations": conversations.len(), "skipped": skipped,
        });
        let said = terminal.done(format_args!("{words}."), &value);
        match outcome {
            Err(Failure { status: Status::OutputClosed, .. }) => {
                Err(Status::Storage.because("nobody reads the receipts, so the rest of the input was left"))
            }
            Ok(()) if refused > 0 => Err(Status::Refused.because("")),
            outcome => outcome.and(said),
        }
    }
}
