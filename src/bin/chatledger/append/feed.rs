//! The thread that reads the input, and the batches that it hands over.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use chatledger::{ConversationId, Error, Event, Import, Place};

use crate::failure::{Outcome, Status};
use crate::terminal::Progress;

/// Events of one input, with their places. `fault` is the unreadable one that follows them.
pub struct Batch {
    pub input: Arc<str>,
    pub places: Vec<Place>,
    pub events: Vec<Event>,
    pub fault: Option<(Place, Error)>,
}

pub enum News {
    Batch(Batch),
    Skipped(String, u64),
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Starts to read the files, once all are known to exist.
pub fn read(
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
                cut(&name, items, splits_conversations).try_for_each(|it| sender.send(News::Batch(it)).ok())
            };
            match open(&path, input)
                .map(|import| conversation.clone().into_iter().fold(import, Import::conversation))
            {
                Err(error) => send(vec![(Place::default(), Err(error))])?,
                Ok(mut import) => {
                    import.by_ref().try_for_each(send)?;
                    import
                        .skipped()
                        .try_for_each(|(what, count)| sender.send(News::Skipped(what.into(), count)).ok())?;
                }
            }
            done += size;
        }
        Some(())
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
pub struct Input {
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
