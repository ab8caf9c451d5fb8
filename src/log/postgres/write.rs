//! The second half of a transaction: with the rows locked and their heads compared, write the lines and commit.

use std::collections::{HashMap, HashSet};
use std::pin::Pin;

use futures_util::future::{join, join_all};

use super::connection::{Connection, Outcome};
use super::database::{Database, Effort, Failure};
use super::lines::{INSERT, NewLines};
use super::parameter::Parameters;
use super::removal::{self, FAMILY, Needless};
use super::rows::{bigint, column};
use crate::error::{Error, Result};
use crate::event::{ConversationId, Timestamp};
use crate::log::{Append, Commit, Link, Origin, Stamp, Tip, Tips, orphaned_forks};

const ADVANCE: &str = "
    update $.conversations c set
        position = a.position, head = a.head, parent = a.parent, erased = a.erased,
        base = case when a.erased or c.position = 0 then a.start else c.base end,
        base_head = case when a.erased or c.position = 0 then a.start_head else c.base_head end,
        line_bytes = case when a.position = a.floor then 0 when a.erased then a.bytes else c.line_bytes + a.bytes end,
        quiet_since = case when a.is_quiet and c.position > c.floor then coalesce(c.quiet_since, c.committed_at) end,
        commit = a.commit, committed_at = now(), floor = a.floor, redaction = a.redaction, is_redacting = a.is_redacting
    from (
        select *, nextval('$.commits') as commit
        from unnest(
            $1::text[], $2::bigint[], $3::bytea[], $4::text[], $5::boolean[], $6::bigint[], $7::bytea[], $8::bigint[],
            $9::bigint[], $10::bigint[], $11::boolean[], $12::boolean[]
        ) a (id, position, head, parent, erased, start, start_head, bytes, floor, redaction, is_redacting, is_quiet)
    ) a
    where c.id = a.id and c.id = any($1)";
/// Removes the rows that were made only to be locked.
const DROP_PLACEHOLDERS: &str = "delete from $.conversations where id = any($1) and position = 0";
/// Removes the lines of the erased conversations `$1`, and the catalog's rows of the conversations `$2`, which hold text too.
const WITHDRAW: &str = "
    with unlisted as (delete from $.listings where conversation = any($2))
    delete from $.events where conversation = any($1)";
/// A tombstone must stay readable when the line before it is gone.
const ANCHOR_TOMBSTONES: &str = "
    update $.events e set previous_head = t.head
    from unnest($1::text[], $2::bigint[], $3::bytea[]) t (conversation, position, head)
    where e.conversation = t.conversation and e.position = t.position";

/// Why the second round trip did not commit.
pub(super) enum WriteError {
    /// Nothing was changed, and the transaction is still open.
    Refused(Error),
    Failed(Failure),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// A statement that is not yet sent.
type Unsent<'a> = Pin<Box<dyn Future<Output = Outcome<()>> + 'a>>;

pub(super) struct Writer<'a> {
    pub database: &'a Database,
    /// It is in a transaction.
    pub connection: &'a Connection,
    /// Where each locked conversation ends.
    pub locked: &'a HashMap<ConversationId, Link>,
}

impl Writer<'_> {
    /// Removes what the tombstones and redaction records among the additions take away. It comes before they are
    /// written, and costs round trips of its own, which ordinary appends do not pay.
    fn remove_text(&self, appends: &[Append]) -> Result<(), WriteError> {
        let connection = self.connection;
        let withdrawing = ids_where(appends, |it| {
            is_erasure(it) || is_deletion(it) || it.marks.redaction > it.start.position
        });
        if withdrawing.is_empty() {
            return Ok(());
        }
        // Whoever makes a fork locks its parent, so with the parents locked here no new fork can slip in.
        let ending = ids_where(appends, |it| is_erasure(it) || is_deletion(it));
        let rows = self.database.exchange(connection, Effort::Bulk, connection.query(FAMILY, &[&ending]))?;
        let mut family = removal::tips_of(self.database, &rows)?;
        for append in appends.iter().filter(|append| !append.is_empty()) {
            add_to_family(&mut family, append);
        }
        let orphans = orphaned_forks(appends, &family);
        if !orphans.is_empty() {
            return Err(Error::HasForks(orphans).into());
        }
        let erased = ids_where(appends, is_erasure);
        let remove = async {
            connection.query(WITHDRAW, &[&erased, &withdrawing]).await?;
            Needless::in_family(&family).delete(connection).await
        };
        Ok(self.database.exchange(connection, Effort::Bulk, remove)?)
    }

    async fn write_and_commit(&self, additions: &[&Append], new: &NewLines<'_>) -> Outcome<()> {
        let connection = self.connection;
        let mut placeholders = Vec::new();
        let written = HashSet::<_>::from_iter(additions.iter().map(|append| &append.conversation));
        for (conversation, end) in self.locked {
            if *end == Link::default() && !written.contains(conversation) {
                placeholders.push(conversation.as_str());
            }
        }
        let tombstones = Vec::from_iter(additions.iter().copied().filter(|append| is_deletion(append)));

        let mut statements: Vec<(_, Unsent<'_>)> =
            vec![(ADVANCE, Box::pin(advance_rows(connection, additions)))];
        if new.are_worth_copying(connection) {
            new.copy(connection).await?;
        } else {
            statements.push((INSERT, Box::pin(new.insert(connection))));
        }
        if !placeholders.is_empty() {
            let query = async { connection.query(DROP_PLACEHOLDERS, &[&placeholders]).await.map(drop) };
            statements.push((DROP_PLACEHOLDERS, Box::pin(query)));
        }
        if !tombstones.is_empty() {
            statements.push((ANCHOR_TOMBSTONES, Box::pin(anchor_tombstones(connection, &tombstones))));
        }
        for (sql, _) in &statements {
            connection.prepare(sql).await?;
        }
        // Each is sent when it is first polled, which `join_all` does in their order.
        let written = join_all(statements.into_iter().map(|(_, statement)| statement));
        let (written, committed) = join(written, connection.script("commit")).await;
        written.into_iter().collect::<Outcome<()>>().and(committed)
    }

    pub fn write(&self, appends: &[Append], new: &NewLines<'_>) -> Result<(), WriteError> {
        let connection = self.connection;
        self.remove_text(appends)?;
        let additions = Vec::from_iter(appends.iter().filter(|append| !append.is_empty()));
        Ok(self.database.exchange(connection, new.effort(), self.write_and_commit(&additions, new))?)
    }
}

fn is_erasure(append: &Append) -> bool {
    append.origin == Origin::Erased
}

/// A tombstone is always the last line of its append.
fn is_deletion(append: &Append) -> bool {
    !is_erasure(append) && append.marks.floor == append.end().position
}

fn ids_where(appends: &[Append], condition: impl Fn(&Append) -> bool) -> Vec<&str> {
    let chosen = appends.iter().filter(|append| !append.is_empty() && condition(append));
    chosen.map(|append| append.conversation.as_str()).collect()
}

/// Gives a family the tips that it will have after the commit, with a fork that is made in the same one.
fn add_to_family(family: &mut Tips, append: &Append) {
    let joins = matches!(&append.origin, Origin::Fork { parent, .. } if family.contains_key(parent));
    // An erasure keeps its old tip, which leads from its forks to its ancestors.
    if is_erasure(append) || !(joins || family.contains_key(&append.conversation)) {
        return;
    }
    let stamp = Stamp { commit: Commit::default(), recorded_at: Timestamp::now() };
    let tip = Tip {
        end: append.end(),
        origin: append.origin.clone(),
        marks: append.marks,
        stamp,
        quiet_since: None,
        copied_from: None,
        line_bytes: 0,
    };
    family.insert(append.conversation.clone(), tip);
}

async fn anchor_tombstones(connection: &Connection, deletions: &[&Append]) -> Outcome<()> {
    let before_last = |append: &Append| {
        let ends = append.pieces(1).map(|line| line.end).take_while(|link| *link != append.end());
        ends.last().unwrap_or(append.start)
    };
    let ids = column(deletions, |it| it.conversation.as_str());
    let positions = column(deletions, |it| bigint(it.end().position.get()));
    let heads = column(deletions, |it| before_last(it).head.to_bytes().to_vec());
    connection.query(ANCHOR_TOMBSTONES, &[&ids, &positions, &heads]).await.map(drop)
}

async fn advance_rows(connection: &Connection, additions: &[&Append]) -> Outcome<()> {
    let ids = column(additions, |it| it.conversation.as_str());
    let positions = column(additions, |it| bigint(it.end().position.get()));
    let heads = column(additions, |it| it.end().head.to_bytes().to_vec());
    let parents = column(additions, |it| match &it.origin {
        Origin::Fork { parent, .. } => Some(parent.as_str()),
        Origin::Root | Origin::Erased => None,
    });
    let erased = column(additions, |it| it.origin == Origin::Erased);
    let starts = column(additions, |it| bigint(it.start.position.get()));
    let start_heads = column(additions, |it| it.start.head.to_bytes().to_vec());
    let bytes = column(additions, |it| bigint(it.text().len() as u64));
    let floors = column(additions, |it| bigint(it.marks.floor.get()));
    let redactions = column(additions, |it| bigint(it.marks.redaction.get()));
    let redacting = column(additions, |it| it.marks.is_redacting);
    let columns: Parameters<'_> = &[
        &ids,
        &positions,
        &heads,
        &parents,
        &erased,
        &starts,
        &start_heads,
        &bytes,
        &floors,
        &redactions,
        &redacting,
        &column(additions, |it| it.is_quiet),
    ];
    connection.query(ADVANCE, columns).await.map(drop)
}
