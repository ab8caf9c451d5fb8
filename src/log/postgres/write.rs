//! The second half of a transaction: with the rows locked and their heads compared, write the blocks and commit.

use std::collections::{HashMap, HashSet};
use std::pin::Pin;

use futures_util::future::{join, join_all};

use super::connection::{Connection, Outcome};
use super::database::{Effort, Failure, Statements};
use super::insert::{INSERT_LOOSE, INSERT_PACKED, NewBlocks, insert};
use super::parameter::Parameters;
use super::removal::{self, FAMILY, Needless};
use super::rows::{bigint, column};
use crate::encryption::Cipher;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position, Timestamp};
use crate::log::{Append, Commit, Link, Origin, Stamp, Tip, Tips, orphaned_forks};

/// The ceiling gets no headroom here, since most conversations that come this way are not written again soon.
const ADVANCE: &str = "
    update $.conversations c set
        position = a.position, head = a.head, parent = a.parent, base = a.base, erased = a.erased,
        line_bytes = a.bytes + case when a.has_tombstone then 0 else c.line_bytes end,
        quiet_since = coalesce(
            timestamptz 'epoch' + a.activity_stored_at / 1000 * interval '1 s' + a.activity_stored_at % 1000 * interval '1 ms',
            case when a.is_quiet and c.position > c.floor then coalesce(c.quiet_since, c.committed_at) end
        ),
        floor = a.floor, redaction = a.redaction, is_redacting = a.is_redacting, copied_from = a.copied_from,
        commit = a.commit, committed_at = now(), xid = txid_current(), xid_ceiling = txid_current()
    from (
        select *, nextval('$.commits') as commit
        from unnest(
            $1::text[], $2::bigint[], $3::bytea[], $4::text[], $5::bigint[], $6::boolean[], $7::boolean[], $8::bigint[],
            $9::bigint[], $10::bigint[], $11::boolean[], $12::boolean[], $13::bigint[], $14::bytea[]
        ) a (
            id, position, head, parent, base, erased, has_tombstone, bytes,
            floor, redaction, is_redacting, is_quiet, activity_stored_at, copied_from
        )
    ) a
    where c.id = a.id and c.id = any($1)";
/// Removes the rows that were made only to be locked.
const DROP_PLACEHOLDERS: &str = "delete from $.conversations where id = any($1) and position = 0";

/// Why the second half did not commit.
pub(super) enum WriteError {
    /// Nothing was changed, and the transaction is still open.
    Refused(Error),
    /// It failed before it asked to commit.
    Aborted(Error),
    /// It may have asked to commit.
    Failed(Failure),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Aborted(error)
    }
}

/// A statement that is not yet sent.
type Unsent<'a> = Pin<Box<dyn Future<Output = Outcome<()>> + 'a>>;

pub(super) struct Writer<'a> {
    /// They run in a transaction.
    pub statements: Statements<'a>,
    /// Where each locked conversation ends.
    pub locked: &'a HashMap<ConversationId, Link>,
    /// See [`Settings::withdrawal`](super::Settings::withdrawal).
    pub withdrawal: &'static str,
}

impl Writer<'_> {
    pub fn write(&self, appends: &[Append], new: &NewBlocks) -> Result<(), WriteError> {
        let Statements { database, connection } = self.statements;
        let additions = Vec::from_iter(appends.iter().filter(|append| !append.is_empty()));
        let withdrawing = ids_where(&additions, Append::removes_text);
        if withdrawing.is_empty() {
            let commit = self.send(&additions, new, connection.script("commit"));
            return database.exchange(connection, new.effort(), commit).map_err(WriteError::Failed);
        }
        // A removal costs round trips of its own, which ordinary appends do not pay.
        let needless = self.needless_after(appends, &additions)?;
        let withdraw = async { connection.query(self.withdrawal, &[&withdrawing]).await.map(drop) };
        self.statements.run(Effort::Bulk, self.send(&additions, new, withdraw))?;
        needless.free(self.statements)?;
        database.exchange(connection, Effort::Bulk, connection.script("commit")).map_err(WriteError::Failed)
    }

    /// The lines that the tombstones among the additions take away, of the conversations that could be locked.
    fn needless_after(&self, appends: &[Append], additions: &[&Append]) -> Result<Needless, WriteError> {
        // Whoever makes a fork locks its parent, so with the parents locked here no new fork can slip in.
        let rows = self.statements.query(Effort::Bulk, FAMILY, &[&ids_where(additions, has_tombstone)])?;
        let mut family = removal::tips_of(self.statements.database, &rows)?;
        additions.iter().for_each(|append| add_to_family(&mut family, append));
        let orphans = orphaned_forks(appends, &family);
        if !orphans.is_empty() {
            return Err(WriteError::Refused(Error::HasForks(orphans)));
        }
        let mut needless = Needless::in_family(&family);
        for erasure in additions.iter().filter(|append| is_erasure(append)) {
            let all_but_the_tombstone = Position::ZERO..=erasure.end().position.previous();
            needless.0.insert(erasure.conversation.clone(), vec![all_but_the_tombstone]);
        }
        let locked = removal::try_lock(self.statements, needless.0.keys().map(|id| id.as_str()).collect())?;
        needless.0.retain(|conversation, _| locked.contains(conversation));
        Ok(needless)
    }

    /// Sends all that the additions write in one round trip, with `last` behind it.
    async fn send(
        &self,
        additions: &[&Append],
        new: &NewBlocks,
        last: impl Future<Output = Outcome<()>>,
    ) -> Outcome<()> {
        let connection = self.statements.connection;
        let cipher = self.statements.database.cipher();
        let mut placeholders = Vec::new();
        let written = HashSet::<_>::from_iter(additions.iter().map(|append| &append.conversation));
        for (conversation, end) in self.locked {
            if *end == Link::default() && !written.contains(conversation) {
                placeholders.push(conversation.as_str());
            }
        }

        let mut statements: Vec<(_, Unsent<'_>)> =
            vec![(ADVANCE, Box::pin(advance_rows(connection, additions, &cipher)))];
        for (sql, blocks) in [(INSERT_LOOSE, &new.loose), (INSERT_PACKED, &new.packed)] {
            if !blocks.is_empty() {
                statements.push((sql, Box::pin(insert(connection, sql, blocks))));
            }
        }
        if !placeholders.is_empty() {
            let query = async { connection.query(DROP_PLACEHOLDERS, &[&placeholders]).await.map(drop) };
            statements.push((DROP_PLACEHOLDERS, Box::pin(query)));
        }
        for (sql, _) in &statements {
            connection.prepare(sql).await?;
        }
        // Each is sent when it is first polled, which `join_all` does in their order.
        let written = join_all(statements.into_iter().map(|(_, statement)| statement));
        let (written, last) = join(written, last).await;
        written.into_iter().collect::<Outcome<()>>().and(last)
    }
}

fn is_erasure(append: &Append) -> bool {
    append.origin == Origin::Erased
}

fn has_tombstone(append: &Append) -> bool {
    is_erasure(append) || append.marks.floor > append.start.position
}

fn ids_where<'a>(additions: &[&'a Append], condition: impl Fn(&Append) -> bool) -> Vec<&'a str> {
    additions.iter().filter(|append| condition(append)).map(|append| append.conversation.as_str()).collect()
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

/// The size of those of its lines that no deletion among them hides.
fn visible_bytes(append: &Append) -> usize {
    if is_erasure(append) || !has_tombstone(append) {
        return append.text().len();
    }
    append.pieces(1).filter(|line| line.end.position > append.marks.floor).map(|line| line.text.len()).sum()
}

async fn advance_rows(connection: &Connection, additions: &[&Append], cipher: &Cipher) -> Outcome<()> {
    let parents = column(additions, |it| match &it.origin {
        Origin::Fork { parent, .. } => Some(parent.as_str()),
        Origin::Root | Origin::Erased => None,
    });
    let bases = column(additions, |it| match it.origin {
        Origin::Root => 0,
        Origin::Fork { position, .. } => bigint(position.get()),
        Origin::Erased => bigint(it.end().position.previous().get()),
    });
    let columns: Parameters<'_> = &[
        &column(additions, |it| it.conversation.as_str()),
        &column(additions, |it| bigint(it.end().position.get())),
        &column(additions, |it| it.end().head.to_bytes().to_vec()),
        &parents,
        &bases,
        &column(additions, |it| is_erasure(it)),
        &column(additions, |it| has_tombstone(it)),
        &column(additions, |it| bigint(cipher.padded_bytes(visible_bytes(it) as u64))),
        &column(additions, |it| bigint(it.marks.floor.get())),
        &column(additions, |it| bigint(it.marks.redaction.get())),
        &column(additions, |it| it.marks.is_redacting),
        &column(additions, |it| it.is_quiet),
        &column(additions, |it| it.activity_stored_at.map(Timestamp::millis)),
        &column(additions, |it| it.copied_from.as_ref().map(|id| id.0.as_slice())),
    ];
    connection.query(ADVANCE, columns).await.map(drop)
}
