//! The thread that reads the input, and the batches that it hands over.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};

use chatledger::{Error, Event, Import, Place};

use crate::failure::{Failure, Outcome};
use crate::terminal::Progress;

/// Events that follow each other in one input.
pub struct EventsRead {
    pub input: Arc<str>,
    pub events: Vec<Event>,
    /// Where each of them was found.
    pub places: Vec<Place>,
    /// What came right after them, and could not be read.
    pub fault: Option<InputFault>,
}

pub struct InputFault {
    pub place: Place,
    pub error: Error,
}

pub enum Arrival {
    Events(EventsRead),
    Skipped { what: String, count: u64 },
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Files that are known to exist.
pub struct Inputs {
    files: Vec<PathBuf>,
    sizes: Vec<u64>,
}

impl Inputs {
    pub fn of(files: Vec<PathBuf>) -> Outcome<Self> {
        Ok(Self { sizes: files.iter().map(|path| size_of(path)).collect::<Outcome<_>>()?, files })
    }

    /// Starts to read them.
    pub fn read(
        self,
        progress: Progress,
        open: impl Fn(InputFile) -> Import<'static> + Send + 'static,
    ) -> Receiver<Arrival> {
        let Self { files, sizes } = self;
        // Batches are large, and one in waiting is enough to keep the store busy.
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let total = sizes.iter().sum();
            let mut done = 0;
            for (path, size) in files.into_iter().zip(sizes) {
                let name = if is_stdin(&path) { "stdin".into() } else { path.to_string_lossy().into() };
                let input = InputFile { path, file: None, done, total, progress: progress.clone() };
                if send_all(&name, open(input), &sender).is_err() {
                    return;
                }
                done += size;
            }
        });
        receiver
    }
}

fn size_of(path: &Path) -> Outcome<u64> {
    if is_stdin(path) {
        return Ok(0);
    }
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(Failure::of_argument(path, io::ErrorKind::IsADirectory)),
        Ok(metadata) => Ok(metadata.len()),
        Err(error) => Err(Failure::of_argument(path, error)),
    }
}

/// The command has stopped at a refusal, and takes nothing more.
struct Stopped;

fn send_all(input: &Arc<str>, mut import: Import<'_>, sender: &SyncSender<Arrival>) -> Result<(), Stopped> {
    let send = |item| sender.send(item).map_err(|_| Stopped);
    let empty = |capacity| EventsRead {
        input: input.clone(),
        events: Vec::with_capacity(capacity),
        places: Vec::with_capacity(capacity),
        fault: None,
    };
    for found in import.by_ref() {
        let mut batch = empty(found.len());
        for (place, event) in found {
            match event {
                Ok(event) => {
                    batch.events.push(event);
                    batch.places.push(place);
                }
                Err(error) => {
                    batch.fault = Some(InputFault { place, error });
                    send(Arrival::Events(std::mem::replace(&mut batch, empty(0))))?;
                }
            }
        }
        if !batch.events.is_empty() {
            send(Arrival::Events(batch))?;
        }
    }
    for (what, count) in import.skipped() {
        send(Arrival::Skipped { what: what.to_owned(), count })?;
    }
    Ok(())
}

/// A file or stdin. It is opened by its first read, and moves the progress bar.
pub struct InputFile {
    path: PathBuf,
    file: Option<File>,
    done: u64,
    total: u64,
    progress: Progress,
}

impl Read for InputFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if is_stdin(&self.path) {
            return io::stdin().read(buffer);
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(File::open(&self.path)?),
        };
        let len = file.read(buffer)?;
        self.done += len as u64;
        self.progress.set(self.done, self.total);
        Ok(len)
    }
}
