//! The search index: which messages hold which words, in tantivy, under `views/search/`.
//!
//! No append touches it. A search asks the [feed](super::feed) what the index lacks, its *backlog*:
//!
//! ```text
//! large backlog:   take the lock, index it, commit        then ask the index
//! small backlog:   replay its messages and match them     and ask the index for the rest
//! ```
//!
//! The second way writes nothing and takes no lock, so a search right after an append is quick. It is also how a
//! read-only store is searched, and, with the whole log as the backlog, one whose index cannot be had.
//!
//! The index holds words and positions, but no text. Each hit is read from the log to make its snippet. A message
//! that forks share is indexed once, and [lent](loan) to them.

mod backlog;
mod files;
mod forks;
mod generation;
mod hits;
mod loan;
mod merging;
mod pattern;
mod ranking;
mod request;
mod revision;
mod schema;
mod snippet;
#[cfg(feature = "cli")]
mod spot;
mod text;
mod within;
mod words;
mod writer;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use self::backlog::{SearchBacklog, StaleConversation};
use self::files::IndexDirectory;
use self::generation::Generation;
use self::hits::Finder;
use self::pattern::Pattern;
use self::ranking::Ranked;
pub use self::request::{Hit, Search};
use self::revision::Reindexing;
#[cfg(feature = "cli")]
pub(crate) use self::spot::{Spot, Spotter};
use self::within::Detours;
pub(crate) use self::within::Within;
use self::writer::Indexer;
use super::directory::Views;
use super::feed::{self, Fault, Reading};
use super::search_files;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::Progress;

const VIEW: &str = "the search index";
/// A search that keeps meeting other processes' commits gives up on the index after this many tries.
const MOST_ATTEMPTS: usize = 4;

pub(crate) struct SearchIndex {
    views: Arc<Views>,
    directory: IndexDirectory,
    /// The last one that a search found to agree with the log.
    generation: Mutex<Option<Arc<Generation>>>,
    detours: Detours,
}

/// The index as it is now, if there is one, and what it lacks.
struct Current {
    generation: Option<Arc<Generation>>,
    backlog: SearchBacklog,
}

/// tantivy panics on some errors that it does not expect, such as a read that fails.
fn guarded<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Fault::view("tantivy panicked")))
}

impl SearchIndex {
    pub fn new(views: &Arc<Views>) -> Self {
        let directory = IndexDirectory::new(views.fs.clone(), views.dir.join(search_files::NAME));
        Self { views: views.clone(), directory, generation: Mutex::default(), detours: Detours::default() }
    }

    /// `within` has the conversations of the search's scope and labels, if it has any.
    pub fn search(&self, search: &Search, within: Option<Within>, progress: &Progress) -> Result<Vec<Hit>> {
        let pattern = Pattern::parse(&search.text);
        let (within, unindexed) = within.map(|it| (it.conversations, it.unindexed)).unzip();
        let within = within.as_deref();
        if pattern.phrases.is_empty() || search.limit == 0 || within.is_some_and(<[_]>::is_empty) {
            return Ok(Vec::new());
        }
        let finder = Finder { views: &self.views, pattern: &pattern, within, limit: search.limit };
        let backlog = match unindexed.flatten() {
            Some(backlog) => Ok(backlog),
            None => match (self.rank_with_index(&finder, progress), within) {
                (Ok(Some(ranked)), _) => return finder.read(ranked),
                // The damage that kept the index from catching up may be none of these conversations'.
                (Ok(None) | Err(Error::Damaged(_)), Some(within)) => {
                    Ok(Within::backlog_of(&self.views, within)?)
                }
                (Ok(None), None) => SearchBacklog::of(&self.views, None),
                (Err(error), _) => return Err(error),
            },
        };
        match backlog.and_then(|backlog| finder.rank(None, &backlog)) {
            Ok(ranked) => finder.read(ranked),
            Err(Fault::Log(error)) => Err(error),
            Err(Fault::View(_) | Fault::Diverged) => unreachable!("no index was used"),
        }
    }

    /// Whether there is no index, and no search in some conversations has gone without one before. Even to learn what an
    /// index lacks would cost the whole store, which a machine that may never search again should not pay.
    fn is_first_without_index(&self) -> bool {
        /// An empty file among the views, so that the next process knows too.
        const SEARCHED: &str = "searched";
        if !matches!(self.directory.read_meta(), Ok(None)) || self.views.read_file(SEARCHED).is_ok() {
            return false;
        }
        // Where that cannot be written, neither can an index.
        let _ = self.views.write_file(SEARCHED, &[]);
        true
    }

    /// `None` if the index is not to be used, or cannot be even when it is made again.
    fn rank_with_index(&self, finder: &Finder<'_>, progress: &Progress) -> Result<Option<Vec<Ranked>>> {
        if finder.within.is_some() && self.is_first_without_index() {
            return Ok(None);
        }
        let mut was_dropped = false;
        for _ in 0..MOST_ATTEMPTS {
            let mut last_meta = None;
            let attempt = guarded(|| {
                let mut current = self.current(&mut last_meta)?;
                if !self.views.read_only
                    && current.backlog.is_worth_indexing()
                    && finder
                        .within
                        .is_none_or(|within| self.detours.justify_indexing(&current.backlog, within))
                    && self.update(progress, &mut last_meta)?
                {
                    current = self.current(&mut last_meta)?;
                }
                finder.rank(current.generation.as_deref(), &current.backlog)
            });
            let fault = match attempt {
                Ok(ranked) => return Ok(Some(ranked)),
                Err(Fault::Log(error)) => return Err(error),
                Err(fault) => fault,
            };
            *self.generation.lock() = None;
            // A writer removes the files of the segments that it has merged, even while a reader is opening them.
            if last_meta.is_some() && self.directory.read_meta().ok().flatten() != last_meta {
                continue;
            }
            fault.report(&self.views, VIEW)?;
            if self.views.read_only {
                break;
            }
            if let Err(error) = search_files::remove(&self.views) {
                (self.views.warn)(&format!("{VIEW} cannot be made again, so searches are slower: {error}"));
                break;
            }
            if was_dropped {
                break;
            }
            was_dropped = true;
        }
        Ok(None)
    }

    /// It leaves the list of segments that it went by in `last_meta`, for the caller to tell a race from damage.
    fn current(&self, last_meta: &mut Option<Vec<u8>>) -> Result<Current, Fault> {
        *last_meta = None;
        let meta = self.directory.read_meta()?;
        last_meta.clone_from(&meta);
        let known = self.generation.lock().clone().filter(|known| Some(&known.meta) == meta.as_ref());
        let generation = match (known, meta) {
            (None, Some(meta)) => Generation::open(&self.directory, meta, self.views.log.id())?.map(Arc::new),
            (known, _) => known,
        };
        let backlog = SearchBacklog::of(&self.views, generation.as_deref())?;
        self.generation.lock().clone_from(&generation);
        Ok(Current { generation, backlog })
    }

    /// Indexes the backlog. `false` means that the lock cannot be had.
    fn update(&self, progress: &Progress, last_meta: &mut Option<Vec<u8>>) -> Result<bool, Fault> {
        let _lock = match self.views.lock(search_files::NAME, self.views.lock_timeout) {
            Ok(lock) => lock,
            Err(Error::Busy(_)) => return Ok(false),
            Err(error) => {
                (self.views.warn)(&format!("{VIEW} cannot be written, so searches are slower: {error}"));
                return Ok(false);
            }
        };
        // Whoever had the lock may have done the work.
        let Current { generation, backlog } = self.current(last_meta)?;
        if !backlog.is_worth_indexing() {
            return Ok(true);
        }
        // Under the lock there are no races.
        *last_meta = None;
        let mut writer = Indexer::new(&self.views, &self.directory, generation.as_deref())?;
        writer.take_in(&backlog, progress)?;
        if backlog.changes.iter().any(StaleConversation::must_leave_the_files) {
            writer.expunge()?;
        }
        Ok(true)
    }

    /// Durably takes the words of erased, deleted and redacted text out of the files. It reads no events.
    pub fn scrub(&self) -> Result<()> {
        let Some(lock) = search_files::lock(&self.views)? else { return Ok(()) };
        let scrubbed = guarded(|| {
            let Some(meta) = self.directory.read_meta()? else { return Ok(false) };
            let Some(generation) = Generation::open(&self.directory, meta, self.views.log.id())? else {
                return Ok(false);
            };
            let backlog = SearchBacklog::of(&self.views, Some(&generation))?;
            let is_withdrawn = |it: &&StaleConversation| {
                it.before.as_ref().is_some_and(|old| old.seen.is_withdrawn_by(&it.tip))
            };
            let withdrawn =
                Vec::from_iter(backlog.changes.iter().filter(is_withdrawn).map(|it| &it.conversation));
            let mut writer = Indexer::new(&self.views, &self.directory, Some(&generation))?;
            if withdrawn.is_empty() && !generation.has_leftovers() {
                return writer.remove_unused_files().map(|()| true);
            }
            writer.forget(&withdrawn)?;
            writer.expunge().map(|()| true)
        });
        *self.generation.lock() = None;
        // Keeping the rest only saves time. It may fail for lack of room, and the words must go anyway.
        if matches!(scrubbed, Ok(true)) { Ok(()) } else { search_files::remove_under(&self.views, &lock) }
    }

    /// The conversations of which the index has other messages than a replay gives. It writes nothing.
    pub fn false_entries(&self) -> Result<Vec<ConversationId>> {
        let checked = guarded(|| {
            let Some(meta) = self.directory.read_meta()? else { return Ok(Vec::new()) };
            match Generation::open(&self.directory, meta, self.views.log.id())? {
                Some(generation) => self.false_entries_of(&generation),
                None => Ok(Vec::new()),
            }
        });
        match checked {
            Ok(conversations) => Ok(conversations),
            Err(Fault::Log(error)) => Err(error),
            // An index that cannot be read is never used.
            Err(Fault::View(_) | Fault::Diverged) => Ok(Vec::new()),
        }
    }

    fn false_entries_of(&self, generation: &Generation) -> Result<Vec<ConversationId>, Fault> {
        let mut false_entries = Vec::new();
        let tips = self.views.log.tips()?;
        // This comes second, so that it has each conversation whose tip is newer than the index.
        let later = feed::since(&self.views, generation.header.moment.as_ref())?.changed;
        let later = HashSet::<_>::from_iter(later.into_iter().map(|it| it.conversation));
        for (conversation, tip) in tips {
            if later.contains(&conversation) || generation.header.lacks_messages_of(&conversation) {
                continue;
            }
            let spans = match feed::read_one(&self.views, &conversation, &tip, |history| {
                Reindexing::of(history, None, |_| true)
            })? {
                Reading::Read(replayed) => {
                    let mut spans = Vec::from_iter(replayed.documents.iter().map(|document| document.span));
                    spans.sort();
                    spans
                }
                Reading::Gone if tip.is_live() => continue,
                Reading::Gone => Vec::new(),
                Reading::Damaged(damage) => return Err(damage.into()),
            };
            if !feed::covers(generation.seen(&conversation)?, &tip)
                || generation.spans(&conversation)? != spans
            {
                false_entries.push(conversation);
            }
        }
        Ok(false_entries)
    }
}
