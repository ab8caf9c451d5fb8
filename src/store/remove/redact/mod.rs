//! Redacting: taking a secret out of every file, while the audit and earlier anchors still hold.
//!
//! 1. Search the lines, and work out a substitute for each that holds a piece of a secret.
//! 2. Append records that name the substitutes, to every conversation that shows one. From here on the redaction can
//!    be [finished](finish) without the secret, also after a crash.
//! 3. Have the log replace the lines. Heads do not change, so no cache or checkpoint would notice that by itself.
//! 4. Append a closing record. Whatever was derived at an earlier position is stale from then on, in every process.
//! 5. Purge the views, and free what is left of deleted conversations, which were not searched.
//! 6. Search those conversations again, and repeat all this if the secret is there. Another redaction may have replaced
//!    a line first, or a stream may have stored its final message before the mask was there to be carried over.

mod finish;
mod plan;
mod scan;
mod shown;
mod superseded;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use serde::Serialize;

pub(super) use self::finish::unless_removed;
use self::plan::{Plan, with_forks};
use self::shown::Shown;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position, Redacted, Refusal};
use crate::log::{Tips, Wait};
use crate::masking::Secrets;
use crate::scope::Scope;
use crate::store::engine::Engine;
use crate::store::handle::Store;

/// Keeps each record far below the limit on an event's size.
const LINES_PER_RECORD: usize = 256;
/// Each round that loses to another redaction lets one of those finish.
const MOST_ROUNDS: usize = 100;

/// What to [redact](Store::redact).
#[derive(Clone)]
#[must_use]
pub struct Redact {
    secrets: Vec<String>,
    conversations: Option<Vec<ConversationId>>,
    reason: Option<String>,
    by: Option<String>,
    dry_run: bool,
}

impl Redact {
    /// These secrets, in all conversations. Each has at least 4 characters, and there are 1,000 at most.
    pub fn secrets(secrets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            secrets: secrets.into_iter().map(Into::into).collect(),
            conversations: None,
            reason: None,
            by: None,
            dry_run: false,
        }
    }

    /// Only in these conversations, with what they inherit, and in their forks.
    pub fn only_in(self, conversations: &[ConversationId]) -> Self {
        Self { conversations: Some(conversations.to_vec()), ..self }
    }

    /// Why. It stays in the log.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Who does it. It stays in the log too.
    pub fn by(self, name: impl Into<String>) -> Self {
        Self { by: Some(name.into()), ..self }
    }

    /// Whether only to search, and change nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

impl fmt::Debug for Redact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redact").finish_non_exhaustive()
    }
}

/// What a redaction has masked, or in a dry run would mask.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RedactionReport {
    /// The conversations that showed a secret, in order.
    pub conversations: Vec<ConversationId>,
    /// How many events held one, or a piece of one. Those that forks share count once.
    pub events: u64,
    /// How many of them were stored with no salt, by an earlier release or by a restore of its export. Whoever knows
    /// the rest of such a line can try guesses of the secret against its digest. Only erasing protects those.
    pub unsalted_events: u64,
    /// How many of those are deltas, whose few characters are the easiest to guess.
    pub guessable_deltas: u64,
}

impl Store {
    /// Masks secrets as `[redacted]`, however they are escaped, nested in strings or cut into deltas. On return no
    /// file of the store holds them.
    ///
    /// No head changes, and any event with a masked line's ID is a duplicate. A later version of a masked message is
    /// stored masked. Each conversation that showed a secret gets [`Redacted`] events. A redaction that a crash cut short
    /// is finished when the store is next opened. Backups are not touched. Of a secret's other encodings, it finds
    /// percent-encoding, and base64 from 12 bytes on.
    ///
    /// ```
    /// use chatledger::{Redact, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// let chat = store.conversation("support-42")?;
    /// chat.user("My key is sk-4f9a1c")?;
    ///
    /// store.redact(&Redact::secrets(["sk-4f9a1c"]).reason("leak"))?;
    /// assert_eq!(chat.summary()?.title(), Some("My key is [redacted]"));
    /// assert!(store.audit().verify()?.ok);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsupported`] if a secret is also part of an ID or of an event's form, which cannot be masked. All
    /// else has been masked then. After an error of storage, call it again. No error repeats a secret.
    ///
    /// In a scope it is `forbidden`, and masks nothing, if a conversation outside shares an event that holds a secret.
    pub fn redact(&self, redact: &Redact) -> Result<RedactionReport> {
        let mut report = self.scoped(|engine| self.redact_with(engine, redact))?;
        report.conversations = self.relative_ids(report.conversations);
        Ok(report)
    }

    fn redact_with(&self, engine: &Engine, redact: &Redact) -> Result<RedactionReport> {
        let scope = &self.scope;
        let secrets = Secrets::new(&redact.secrets)?;
        if [&redact.reason, &redact.by].into_iter().flatten().any(|text| secrets.are_in(text)) {
            return Err(Refusal::invalid("the reason or the name holds a secret").into());
        }
        let mut tally = Tally::default();
        let mut named = redact.conversations.as_deref().map(|ids| self.whole_ids(ids)).transpose()?;
        if redact.dry_run {
            let (plan, tips) = search(engine, scope, named.as_deref(), &secrets)?;
            tally.add(plan, &tips);
            return tally.conclude(scope, &secrets);
        }

        // The lines must be as the earlier redactions leave them.
        engine.finish_removals(Wait::Yes)?;
        // This takes the secret, so it is done before the records, from which the rest can be finished without.
        engine.log.mask_set_aside(&|bytes| secrets.find_in_string(bytes))?;
        for _ in 0..MOST_ROUNDS {
            let (plan, tips) = search(engine, scope, named.as_deref(), &secrets)?;
            let records = records(redact, &plan, &tips);
            let is_clean = records.is_empty();
            let owners = Vec::from_iter(plan.lines.keys().cloned());
            tally.add(plan, &tips);
            if is_clean {
                // What it has found now lies in lines that nobody shows, and that an earlier release left whole.
                engine.blank_unshown_lines(&owners, Wait::Yes)?;
                // The search may have passed over a conversation that was deleted just now, or read a line that another
                // redaction has not finished with.
                engine.finish_removals(Wait::Yes)?;
                return tally.conclude(scope, &secrets);
            }
            engine.write_records(records)?;
            engine.finish_removals(Wait::Yes)?;
            // The whole store need not be searched twice.
            named = named.or(Some(owners));
        }
        Err(Error::Busy("conversations to which the secret is still being written".into()))
    }
}

/// The conversations of a scope, and all that may share lines with them.
fn related_tips(engine: &Engine, scope: &Scope) -> Result<Tips> {
    let mut tips = engine.log.census(scope, Err)?;
    if !scope.is_whole_store() {
        tips.extend(engine.log.family(&Vec::from_iter(tips.keys().cloned()))?);
        engine.log.add_ancestors(&mut tips)?;
    }
    Ok(tips)
}

fn search(
    engine: &Engine,
    scope: &Scope,
    named: Option<&[ConversationId]>,
    secrets: &Secrets,
) -> Result<(Plan, Tips)> {
    let tips = related_tips(engine, scope)?;
    let chosen = match named {
        None => tips.keys().collect(),
        Some(named) => match named.iter().find(|conversation| !tips.contains_key(*conversation)) {
            None => with_forks(&tips, named),
            // The mistake may be that a secret was given in its place.
            Some(unknown) if secrets.are_in(unknown.as_str()) => {
                return Err(Refusal::invalid("a secret was given as a conversation's ID").into());
            }
            Some(unknown) => return Err(Error::NotFound(unknown.clone())),
        },
    };
    let chosen = chosen.into_iter().filter(|conversation| scope.contains(conversation));
    let plan = Plan::new(&engine.log, &tips, chosen, secrets, &engine.options.progress)?;
    let mut shown = Shown::new(&tips, &plan.lines);
    for (outside, tip) in tips.iter().filter(|(conversation, _)| !scope.contains(conversation)) {
        let owns_a_line =
            plan.lines.contains_key(outside) || plan.unmaskable.iter().any(|(it, _)| it == outside);
        if owns_a_line || tip.is_live() && !shown.by(outside).is_empty() {
            return Err(Scope::reaches_outside().into());
        }
    }
    Ok((plan, tips))
}

/// The records that name the substitutes, for each conversation that shows one. Those come last written last, so that
/// the records leave `list` in its order.
fn records(redact: &Redact, plan: &Plan, tips: &Tips) -> Vec<(ConversationId, Redacted)> {
    let mut living = Vec::from_iter(tips.iter().filter(|(_, tip)| tip.is_live()));
    living.sort_by_key(|(_, tip)| tip.stamp.commit);
    let mut records = Vec::new();
    let mut shown = Shown::new(tips, &plan.lines);
    for (conversation, _) in living {
        for lines in shown.by(conversation).chunks(LINES_PER_RECORD) {
            let lines = lines.iter().copied().cloned().collect();
            records.push((
                conversation.clone(),
                Redacted { reason: redact.reason.clone(), by: redact.by.clone(), lines },
            ));
        }
    }
    records
}

/// What the rounds have found. Lines are known by their owners and positions, so that each counts once.
#[derive(Default)]
struct Tally {
    conversations: BTreeSet<ConversationId>,
    lines: HashSet<(ConversationId, Position)>,
    unsalted: HashMap<(ConversationId, Position), bool>,
    unmaskable: BTreeSet<(ConversationId, Position)>,
}

impl Tally {
    fn add(&mut self, plan: Plan, tips: &Tips) {
        let mut shown = Shown::new(tips, &plan.lines);
        for (conversation, tip) in tips {
            if tip.is_live() && !shown.by(conversation).is_empty() {
                self.conversations.insert(conversation.clone());
            }
        }
        for (owner, lines) in plan.lines {
            self.lines.extend(lines.into_keys().map(|position| (owner.clone(), position)));
        }
        self.unsalted.extend(plan.unsalted);
        self.unmaskable.extend(plan.unmaskable);
    }

    fn conclude(mut self, scope: &Scope, secrets: &Secrets) -> Result<RedactionReport> {
        let count = self.unmaskable.len();
        if let Some((mut conversation, position)) = self.unmaskable.pop_first() {
            scope.shorten(&mut conversation);
            let name = if secrets.are_in(conversation.as_str()) {
                "a conversation".into()
            } else {
                format!("`{conversation}`")
            };
            return Err(Error::Unsupported(format!(
                "in {count} events, first at position {position} of {name}, a secret is part of an ID or of the event's form, or \
                 may be in a value that a framework serialized. It cannot be masked there; delete or erase those conversations"
            )));
        }
        Ok(RedactionReport {
            conversations: self.conversations.into_iter().collect(),
            events: self.lines.len() as u64,
            unsalted_events: self.unsalted.len() as u64,
            guessable_deltas: self.unsalted.values().filter(|is_delta| **is_delta).count() as u64,
        })
    }
}
