//! The usual commit in one round trip: further lines for conversations that exist.
//!
//! One statement locks the conversations' rows, compares their ends, and writes only if it has got them all and all
//! are as expected. It never waits for a row. If it does nothing, it does not say why: the caller then takes the long
//! way, which finds out and keeps the locks.
//!
//! On a direct connection the statement is a transaction of its own. It makes its commit durable whatever the server's
//! default, which can change while the session lasts.

use futures_util::future::join3;

use super::block::{Block, Columns};
use super::connection::{Connection, Outcome};
use super::parameter::Parameters;
use super::rows::{bigint, column};
use super::snapshot::MOST_HEADROOM;
use crate::log::{Append, Link};

/// What a commit sets besides the end. The ceiling stays while it can, and `$8` is its headroom when it has to move.
macro_rules! stamp {
    () => {
        "commit = nextval('$.commits'), committed_at = now(), quiet_since = null, copied_from = null, xid = txid_current(),
        xid_ceiling = case when xid_ceiling - txid_current() between 0 and {headroom} then xid_ceiling else txid_current() + $8 end"
    };
}

macro_rules! make_durable {
    () => {
        "case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end"
    };
}

/// For a lone writer. Setting up the arrays of [`MANY`] would take the server longer than the work itself.
const ONE: &str = concat!(
    "with advanced as (
        update $.conversations set position = $3, head = $7, line_bytes = line_bytes + $4, ",
    stamp!(),
    "   where ctid = (
            select ctid from $.conversations
            where id = $1 and position = $2::bigint - 1 and head = $6 and not is_redacting
            for no key update skip locked
        )
        returning xid
    )
    insert into $.loose_blocks ({block}) select $1, $2, $3, xid, $4, $5 from advanced returning ",
    make_durable!()
);

/// The arrays lie in a subquery of their own, where the planner cannot see their length. Otherwise it would plan each
/// small commit anew, which takes as long as to run it.
const MANY: &str = concat!(
    "with held as (
        select a.*, c.ctid as place from (
            select unnest(ids) as id, unnest(firsts) as first, unnest(lasts) as last, unnest(sizes) as line_bytes,
                   unnest(bodies) as body, unnest(starts) as start_head, unnest(heads) as head
            from (select $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::bytea[] offset 0)
                arrays (ids, firsts, lasts, sizes, bodies, starts, heads)
        ) a, lateral (
            select ctid from $.conversations c
            where c.id = a.id and c.position = a.first - 1 and c.head = a.start_head and not is_redacting
            for no key update skip locked
        ) c
    ), agreed as (
        select from held having count(*) = cardinality($1)
    ), advanced as (
        update $.conversations c set position = h.last, head = h.head, line_bytes = c.line_bytes + h.line_bytes, ",
    stamp!(),
    "   from held h where c.ctid = h.place and exists (select from agreed)
    ), inserted as (
        insert into $.loose_blocks ({block})
        select id, first, last, txid_current(), line_bytes, body from held where exists (select from agreed)
    )
    select ",
    make_durable!(),
    " from agreed"
);

/// Whether it changes nothing of its conversation but the end.
pub(super) fn only_extends(append: &Append) -> bool {
    let continues = append.expected != Link::default() && append.start == append.expected;
    continues
        && !append.is_empty()
        && !append.removes_text()
        && !append.marks.is_redacting
        && !append.is_quiet
        && append.activity_stored_at.is_none()
        && append.copied_from.is_none()
}

/// Commits appends that [only extend](only_extends), each with its block, and gives whether it has. `begin` starts a
/// transaction, which only a pooler needs.
pub(super) async fn try_commit(
    connection: &Connection,
    begin: impl FnOnce() -> String,
    appends: &[Append],
    blocks: &[Block],
) -> Outcome<bool> {
    assert_eq!(appends.len(), blocks.len());
    let extend = extend(connection, appends, blocks);
    if connection.is_direct {
        return extend.await;
    }
    let (begun, is_done, committed) =
        join3(connection.script(&begin()), extend, connection.script("commit")).await;
    begun?;
    let is_done = is_done?;
    committed.map(|()| is_done)
}

async fn extend(connection: &Connection, appends: &[Append], blocks: &[Block]) -> Outcome<bool> {
    // The conversations of a commit share the headroom, which bounds the rows that a feed looks at in vain.
    let headroom = bigint(MOST_HEADROOM / appends.len() as u64);
    let rows = if let ([append], [block]) = (appends, blocks) {
        let [start_head, head] = [append.start, append.end()].map(|link| link.head.to_bytes());
        let parameters: Parameters<'_> = &[
            &block.conversation,
            &bigint(block.first.get()),
            &bigint(block.last.get()),
            &bigint(block.line_bytes),
            &block.body.as_slice(),
            &start_head.as_slice(),
            &head.as_slice(),
            &headroom,
        ];
        connection.query(ONE, parameters).await?
    } else {
        let Columns { conversations, firsts, lasts, line_bytes, bodies, .. } = Columns::of(blocks);
        let start_heads = column(appends, |it| it.start.head.to_bytes().to_vec());
        let heads = column(appends, |it| it.end().head.to_bytes().to_vec());
        let parameters: Parameters<'_> =
            &[&conversations, &firsts, &lasts, &line_bytes, &bodies, &start_heads, &heads, &headroom];
        connection.query(MANY, parameters).await?
    };
    Ok(!rows.is_empty())
}
