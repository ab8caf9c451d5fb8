//! Importing files and folders into a store: [`Store::import`].
//!
//! `walk.rs` lists the files, `unchanged.rs` sets aside those that need no reading, `detect.rs` finds each one's
//! format, `choice.rs` decides whether to import it, and this file hands it to that format's reader.
//!
//! A fault in a file goes into the report, and the next file is taken. Only a fault of the store ends the import.

mod choice;
mod detect;
mod options;
mod unchanged;
mod walk;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use self::choice::{Choice, choose, plainly_other};
pub use self::options::{ImportFormat, ImportOptions};
use self::unchanged::{Fingerprint, Unchanged};
use self::walk::{Candidate, Origin};
use super::agents::{claude, codex};
use super::exports::{self, Product};
use super::histories::rename_edited;
use super::opencode;
use super::place::Place;
use super::progress::Progress;
use super::reader::Import;
use super::report::ImportReport;
use super::sessions::{Synced, sync_with_subagents};
use super::writer::Writer;
use crate::error::{At, Error, Result};
use crate::event::{ConversationId, Event, Refusal};
use crate::message::Provider;
use crate::store::Store;

impl Store {
    /// Imports other programs' histories from files and folders, and says what became of them. `-` is stdin.
    ///
    /// It finds each file's format unless the options name it, and only reads its sources. Importing again adds only
    /// what is new, and does not read a coding agent's files that have not changed. What it adds is durable on return.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chatledger::Store::open(dir.path().join("store"))?;
    /// # let home = dir.path().join(".claude");
    /// # std::fs::create_dir(&home)?;
    /// let report = store.import(&[home], &chatledger::ImportOptions::new())?;
    /// println!("{} conversations grew; {} files were refused", report.conversations, report.refused);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Only the store's. One bad file does not stop the rest, and is named in [`ImportReport::errors`].
    pub fn import(&self, paths: &[impl AsRef<Path>], options: &ImportOptions) -> Result<ImportReport> {
        let engine = self.shared_engine()?;
        if engine.options.read_only {
            return Err(Error::read_only());
        }
        let mut writer = Writer::new(self)?;
        let candidates = walk::list(paths, &mut writer.report);
        if options.conversation.is_some() && candidates.iter().any(|file| file.origin != Origin::Named) {
            return Err(
                Refusal::invalid("one conversation was named, so give its file and not a folder").into()
            );
        }
        let mut run = Run {
            options,
            writer,
            unchanged: Unchanged::load(&engine.views, &self.scope),
            homes: codex::Homes::default(),
            replays: claude::Replays::default(),
            threads: HashSet::new(),
            has_named_a_session: false,
        };
        run.writer.progress.expect(candidates.iter().map(Candidate::size).sum());
        for file in &candidates {
            run.writer.progress.begin_file(file.size());
            run.file(file)?;
        }
        run.writer.settle()?;
        run.unchanged.save(&run.writer.incomplete)?;
        Ok(run.writer.report)
    }
}

struct Run<'a> {
    options: &'a ImportOptions,
    writer: Writer<'a>,
    unchanged: Unchanged<'a>,
    homes: codex::Homes,
    replays: claude::Replays,
    /// The first file of each Codex thread that has been read, with all its other files.
    threads: HashSet<PathBuf>,
    /// Whether a coding agent's session has taken the ID that the options name.
    has_named_a_session: bool,
}

impl Run<'_> {
    fn file(&mut self, file: &Candidate) -> Result<()> {
        let thread = codex::is_rollout(&file.path).then(|| self.homes.thread_of(&file.absolute));
        let is_repeat =
            thread.as_ref().is_some_and(|thread| !self.threads.insert(thread.segments[0].clone()));
        if is_repeat {
            let is_wanted = self.options.format.is_none_or(|format| format == ImportFormat::Codex);
            self.writer.report.files += u64::from(is_wanted);
            return Ok(());
        }
        let fingerprint = Fingerprint::of(file, thread.as_ref(), self.options);
        if let Some(fingerprint) = fingerprint
            && self.unchanged.holds(fingerprint)?
        {
            self.writer.report.files += 1;
            self.writer.report.unchanged += 1;
            return Ok(());
        }

        let Some(format) = self.format_of(file) else { return Ok(()) };
        self.writer.report.files += 1;
        let errors_before = self.writer.report.errors.len();
        let name = self.options.conversation.as_ref();
        let imported = match format {
            ImportFormat::ClaudeCode | ImportFormat::Codex => self.session(file, format, thread)?,
            ImportFormat::ChatGpt => exports::import(&file.path, Product::ChatGpt, name, &mut self.writer)?,
            ImportFormat::ClaudeAi => exports::import(&file.path, Product::ClaudeAi, name, &mut self.writer)?,
            _ => self.histories(file, format)?,
        };
        if let (Synced::Wholly(conversations), Some(fingerprint)) = (imported, fingerprint)
            && self.writer.report.errors.len() == errors_before
        {
            self.unchanged.remember(fingerprint, conversations);
        }
        Ok(())
    }

    /// `None` for a file that is not to be imported, which goes into the report.
    fn format_of(&mut self, file: &Candidate) -> Option<ImportFormat> {
        let report = &mut self.writer.report;
        match choose(file, self.options.format) {
            Ok(Choice::Import(format)) => return Some(format),
            Ok(Choice::Skip(what)) => report.skip(what, 1),
            Ok(Choice::Broken(why)) => {
                report.skip("files that are not JSON", 1);
                report.warn(&file.path, &Place::default(), why);
            }
            Err(error) => report.fail(&file.path, &Place::default(), &error),
        }
        None
    }

    /// A coding agent's session.
    fn session(
        &mut self,
        file: &Candidate,
        format: ImportFormat,
        thread: Option<codex::ThreadFiles>,
    ) -> Result<Synced> {
        let name = self.options.conversation.as_ref();
        if name.is_some() && std::mem::replace(&mut self.has_named_a_session, true) {
            let refusal = Refusal::invalid("one conversation was named, and this is another");
            self.writer.report.fail(&file.path, &Place::default(), &refusal.into());
            return Ok(Synced::Partly);
        }
        if format == ImportFormat::Codex {
            let thread = thread.unwrap_or_else(|| self.homes.thread_of(&file.absolute));
            let session = codex::read(&thread, name, &mut self.writer.report);
            sync_with_subagents(session, &file.path, &mut self.writer)
        } else {
            let sessions = claude::read(&file.path, name, &mut self.replays, &mut self.writer.report);
            sync_with_subagents(sessions, &file.path, &mut self.writer)
        }
    }

    /// A file of any number of providers' histories or opencode's sessions.
    fn histories(&mut self, file: &Candidate, format: ImportFormat) -> Result<Synced> {
        let mut import = match self.open(file, format) {
            Ok(import) => import,
            Err(error) => {
                self.writer.report.fail(&file.path, &Place::default(), &error);
                return Ok(Synced::Partly);
            }
        };
        let mut conversations = Vec::new();
        let mut is_first = true;
        while let Some(found) = import.next() {
            let mut batch = Vec::<(Place, Event)>::new();
            for (place, event) in found {
                let goes_on = match (&event, batch.last()) {
                    (Ok(event), Some((_, last))) => event.conversation_id() == last.conversation_id(),
                    _ => false,
                };
                if !goes_on {
                    self.submit(file, format, std::mem::take(&mut batch), &mut conversations)?;
                }
                match event {
                    Ok(event) => batch.push((place, event)),
                    // The file's format was taken on trust. What it really is makes a better message.
                    Err(_) if is_first && let Some(error) = plainly_other(file, format) => {
                        self.writer.report.fail(&file.path, &Place::default(), &error);
                        return Ok(Synced::Partly);
                    }
                    Err(error) => self.writer.report.fail(&file.path, &place, &error),
                }
                is_first = false;
            }
            self.submit(file, format, batch, &mut conversations)?;
            if let Some(share) = import.done_share() {
                self.writer.progress.within_file(share);
            }
        }
        import.report_gaps(&file.path, &mut self.writer.report);
        if is_first && import.skipped().next().is_none() {
            self.writer.report.files -= 1;
            self.writer.report.skip("empty files", 1);
            return Ok(Synced::Partly);
        }
        // A file that is named is always read, and so its duplicates are counted. A database changes in its `-wal`.
        let is_remembered = file.origin != Origin::Named && file.is_json();
        Ok(if is_remembered { Synced::Wholly(conversations) } else { Synced::Partly })
    }

    fn open(&self, file: &Candidate, format: ImportFormat) -> Result<Import<'static>> {
        let is_stdin = file.path == Path::new("-");
        let mut import = match format {
            ImportFormat::Provider(provider) if is_stdin => Import::histories(provider, io::stdin()),
            ImportFormat::Provider(provider) => {
                let progress = self.writer.progress.clone();
                Import::histories(
                    provider,
                    Counted { file: File::open(&file.path).at(&file.path)?, bytes: 0, progress },
                )
            }
            _ if is_stdin => Import::opencode_exports(io::stdin()),
            _ => Import::opencode(&file.path)?,
        };
        if let Ok(name) = file.name.parse() {
            import = import.default_name(name);
        }
        if let Some(id) = &self.options.conversation {
            import = import.conversation(id.clone());
        }
        Ok(import)
    }

    /// Stores the events of one conversation, and adds that to the list.
    fn submit(
        &mut self,
        file: &Candidate,
        format: ImportFormat,
        mut batch: Vec<(Place, Event)>,
        conversations: &mut Vec<ConversationId>,
    ) -> Result<()> {
        if let (Some((_, first)), false) = (batch.first(), file.origin == Origin::Named) {
            conversations.push(first.conversation_id().clone());
        }
        match format {
            ImportFormat::Opencode => {
                // The labels come last, and have the time of the session's last change.
                let updated = batch.last().and_then(|(_, last)| last.occurred_at());
                opencode::drop_old_labels(&mut batch, &mut self.writer)?;
                batch = opencode::v2::merge(batch, updated, &mut self.writer)?;
            }
            ImportFormat::Provider(Provider::AiSdk) => rename_edited(&mut batch, &mut self.writer)?,
            _ => {}
        }
        self.writer.submit(&file.path, batch)
    }
}

/// A file that reports how far it has been read.
struct Counted {
    file: File,
    bytes: u64,
    progress: Progress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.bytes += len as u64;
        self.progress.bytes_within_file(self.bytes);
        Ok(len)
    }
}
