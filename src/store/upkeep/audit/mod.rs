//! The audit: checksums, chains and rules, from the log alone, and then anchors and views against that log.

mod anchors;
mod chain;
mod edits;
mod proof;
mod report;

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::anchors::Finding;
use self::chain::Flaw;
pub use self::proof::Proof;
pub use self::report::{Anchor, Problem, Report};
use crate::error::{Error, Result};
use crate::event::Refusal;
use crate::log::disk::Disk;
use crate::log::{Link, Log, Progress};
use crate::scope::Scope;
use crate::store::conversation::{Conversation, Extent};
use crate::store::handle::Store;
use crate::store::mode::Mode;
use crate::store::options::Options;
use crate::store::place::refuse_connection_string;
use crate::views::Views;

/// Checks a store's evidence. It reads every byte from storage, trusts no view, and changes nothing in the
/// log.
///
/// It works beside live writers, and on a read-only mount.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use chatledger::{Audit, Store};
///
/// let chat = Store::open(dir.path())?.conversation("support-42")?;
/// chat.user("Refund 10 euros")?;
/// let anchor = chat.anchor()?;
/// chat.user("Thank you")?;
///
/// let report = Audit::open(dir.path())?.verify_against(&[anchor])?;
/// assert!(report.ok && report.events == 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Audit {
    open: Box<dyn Fn() -> Result<Arc<dyn Log>> + Send + Sync>,
    verify_views: Box<dyn Fn() -> Result<Vec<Problem>> + Send + Sync>,
    /// Where to note the damage that it finds.
    views: Option<Arc<Views>>,
    marks_damaged: bool,
    progress: Progress,
    scope: Scope,
    checks_views: bool,
    is_strict: bool,
    allows_removals: bool,
}

impl<M: Mode> Conversation<M> {
    /// Its position and head, to keep somewhere else and later [verify against](Audit::verify_against).
    pub fn anchor(&self) -> M::Answer<Anchor> {
        self.run(|chat| {
            let Extent { mut history, last } = chat.evidence()?;
            let Link { position, head } = history.link_at(last)?;
            Ok(Anchor::new(history.conversation, position, head))
        })
    }
}

impl Store {
    /// An audit of this store, which shares none of its caches.
    ///
    /// That of a scope checks the scope's conversations. The [views](Audit::views) are the whole store's, and so are
    /// `forbidden` there.
    pub fn audit(&self) -> Audit {
        let progress = self
            .shared_engine()
            .map_or_else(|_| Options::default().progress, |it| it.options.progress.clone());
        let (store, for_views) = (self.clone(), self.clone());
        let open = move || store.shared_engine()?.log.reopen();
        let views = self.shared_engine().ok().map(|engine| engine.views.clone());
        let marks_damaged = views.as_ref().is_some_and(|views| !views.read_only);
        let audit = Audit::new(open, move || for_views.verify_views(), progress);
        Audit { scope: self.scope.clone(), views, marks_damaged, ..audit }
    }
}

impl Audit {
    fn new(
        open: impl Fn() -> Result<Arc<dyn Log>> + Send + Sync + 'static,
        verify_views: impl Fn() -> Result<Vec<Problem>> + Send + Sync + 'static,
        progress: Progress,
    ) -> Self {
        let (open, verify_views) = (Box::new(open), Box::new(verify_views));
        Self {
            open,
            verify_views,
            views: None,
            marks_damaged: false,
            progress,
            scope: Scope::default(),
            checks_views: false,
            is_strict: false,
            allows_removals: false,
        }
    }

    /// An audit of the store in a directory. It succeeds for a damaged store too, which `verify` then reports.
    ///
    /// # Errors
    /// [`Error::NoStore`], or [`Error::Unusable`] if the directory holds something else or a newer format.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// As [`open`](Self::open), with the [key](Options::key) of an encrypted store.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        refuse_connection_string(dir.as_ref())?;
        let dir = dir.as_ref().to_owned();
        let options = options.with_default_key()?.read_only(true);
        let settings = options.disk_settings();
        let (progress, log_dir) = (options.progress.clone(), dir.clone());
        let audit = Self::new(
            move || Ok(Disk::open(&log_dir, settings.clone())?),
            move || options.clone().open(&dir)?.verify_views(),
            progress,
        );
        match (audit.open)() {
            Ok(_) | Err(Error::Damaged(_)) => Ok(audit),
            Err(error) => Err(error),
        }
    }

    /// Whether anchored events may since have been erased, deleted or redacted. Each such removal is then among the
    /// [notes](Report::notes). The default is no.
    ///
    /// Whoever can write the files can also make up a tombstone or a redaction, and so hide or change what was
    /// anchored. So allow removals only if you hold that list against those that you ordered.
    #[must_use]
    pub fn allow_removals(self, allows_removals: bool) -> Self {
        Self { allows_removals, ..self }
    }

    /// Whether also to [compare the stored views](Store::verify_views) with a replay. The default is no.
    #[must_use]
    pub fn views(self, checks_views: bool) -> Self {
        Self { checks_views, ..self }
    }

    /// Whether what was anchored must also be what readers are shown. The default is no.
    ///
    /// A strict audit checks the [views](Self::views), and fails if a later edit hides or replaces an anchored message.
    #[must_use]
    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// Whether to note among the views which conversations are damaged, so that [lists](crate::Query::mark_damaged)
    /// mark them until an audit finds them sound. The default is yes for a store that is open for writing.
    #[must_use]
    #[doc(hidden)]
    pub fn mark_damaged(self, marks_damaged: bool) -> Self {
        Self { marks_damaged, ..self }
    }

    /// Checks every conversation's checksums, hash chain, event IDs and lifecycle rules.
    ///
    /// # Errors
    /// Only if the log cannot be read at all. Damage is in the report.
    pub fn verify(&self) -> Result<Report> {
        self.verify_against(&[])
    }

    /// Like [`verify`](Self::verify), and checks that each anchored history still begins with what was anchored.
    /// Anchored events that were since removed or masked are problems, unless that is [allowed](Self::allow_removals).
    pub fn verify_against(&self, anchors: &[Anchor]) -> Result<Report> {
        if !anchors.iter().all(|anchor| self.scope.contains(&anchor.conversation_id)) {
            let prefix = self.scope.prefix();
            let reason = format!("anchors have whole IDs, and in this scope those begin with `{prefix}`");
            return Err(Refusal::forbidden(reason).into());
        }
        let report = self.report(anchors).map_err(|error| self.scope.error(error))?;
        Ok(report.seen_from(&self.scope))
    }

    fn report(&self, anchors: &[Anchor]) -> Result<Report> {
        let mut report = Report::default();
        if let Some(log) = report.unless_damaged((self.open)())? {
            self.verify_log(&log, anchors, &mut report)?;
            for anchor in anchors {
                let Some(findings) = report.unless_damaged(anchors::check(&log, anchor, self.is_strict))?
                else {
                    continue;
                };
                report.matching_anchors += usize::from(findings.is_empty());
                findings.into_iter().for_each(|finding| self.note(finding, anchor, &mut report));
            }
            if self.scope.is_whole_store() {
                report.problems.extend(log.stray_lines()?.into_iter().map(Problem::from));
                report.notes.extend(log.notes()?);
            }
        }
        // A damaged log gives no replay to compare with.
        if (self.checks_views || self.is_strict) && report.problems.is_empty() {
            report.problems = (self.verify_views)()?;
        }
        report.ok = report.problems.is_empty();
        Ok(report)
    }

    fn note(&self, finding: Finding, Anchor { conversation_id, position, .. }: &Anchor, report: &mut Report) {
        let problem = |message: String| Problem {
            is_about_an_anchor: true,
            ..Problem::of(conversation_id, Some(*position), message)
        };
        match finding {
            Finding::Removed(how) if self.allows_removals => {
                report.notes.push(format!("`{conversation_id}` was anchored, and has been {how}"));
            }
            Finding::Removed(how) => {
                report.problems.push(problem(format!("it was anchored here, and has been {how}")))
            }
            Finding::Edited(ids) => {
                let message =
                    format!("it was anchored here, and later events hide or replace `{}`", ids.join("`, `"));
                report.problems.push(problem(message));
            }
            Finding::Contradicted(message) => report.problems.push(problem(message)),
        }
    }

    fn verify_log(&self, log: &Arc<dyn Log>, anchors: &[Anchor], report: &mut Report) -> Result<()> {
        let mut tips = log.census(&self.scope, |error| report.unless_damaged::<()>(Err(error)).map(drop))?;
        for (id, tip) in &tips {
            report.conversations += u64::from(tip.own_events() > 0);
            report.events += tip.own_events();
            if tip.is_erased() {
                report.erased.push(id.clone());
            }
        }
        report.erased.sort();

        let total_bytes = tips.values().map(|tip| tip.line_bytes).sum();
        let mut done_bytes = 0;
        let checked = Vec::from_iter(tips.keys().cloned());
        if !self.scope.is_whole_store() {
            report.unless_damaged(log.add_ancestors(&mut tips))?;
        }
        let flaws = chain::check(log, &tips, &checked, &mut |bytes| {
            done_bytes += bytes;
            (self.progress)(done_bytes.min(total_bytes), total_bytes);
        })?;
        let anchored = HashSet::<_>::from_iter(anchors.iter().map(|anchor| &anchor.conversation_id));
        let mut problems = Vec::new();
        for flaw in flaws {
            match flaw {
                // Without an anchor that is no less proof, since whoever can forge the line can forge its record too.
                Flaw::AwaitsSync(Problem { conversation_id: Some(mut id), .. })
                    if !self.is_strict && !anchored.contains(&id) && self.scope.contains(&id) =>
                {
                    self.scope.shorten(&mut id);
                    report.notes.push(format!(
                        "`{id}` has a masked line that no redaction vouches for yet: let `sync` finish, or verify its source"
                    ));
                }
                Flaw::AwaitsSync(problem) | Flaw::Problem(problem) => problems.push(problem),
            }
        }
        if let Some(views) = self.views.as_ref().filter(|_| self.marks_damaged) {
            let damaged =
                HashSet::<_>::from_iter(problems.iter().filter_map(|it| it.conversation_id.as_ref()));
            views.note_audited(checked.iter().map(|id| (id, &tips[id], damaged.contains(id))));
        }
        report.problems.extend(problems);
        Ok(())
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Audit").finish_non_exhaustive()
    }
}
