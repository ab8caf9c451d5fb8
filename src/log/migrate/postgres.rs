//! The statements that take the tables of format 1 or 2 to the present ones. `$.` stands for the schema.
//!
//! Those formats have a row of `events` for each line, with the head after it.

/// It is one transaction, and does nothing if another process was first.
///
/// While it waits for its locks, all other work on the tables queues up behind it, so it gives up soon.
pub const FENCE: &str = concat!(
    "set local lock_timeout = 200;
    lock $.conversations, $.listings, $.store;
    do $migrate$ declare statement text; begin ",
    include_str!("postgres.sql"),
    " end $migrate$"
);

pub const TAKE_TURN: &str = "select pg_advisory_xact_lock(hashtext('chatledger migrates $.'))";

/// Gives a row between the fence and the finish.
pub const IF_UNFINISHED: &str = "
    select from pg_class where relname = 'unmigrated_events'
        and relnamespace = (select relnamespace from pg_class where oid = '$.store'::regclass)";

/// The size of the old rows, which may be partitioned.
pub const SIZE: &str = "
    select coalesce((select sum(pg_total_relation_size(relid)) from pg_partition_tree(old)), pg_total_relation_size(old))
        ::bigint as bytes
    from coalesce(to_regclass('$.unmigrated_events'), to_regclass('$.events')) old";

pub const PROGRESS: &str = "
    select (select coalesce(sum(last - first + 1), 0)::bigint from $.packed_blocks) as done,
           (select count(*) from $.unmigrated_events) as total";

/// The rows after the last block, up to 16 MiB of them. `start` is the head before a row that does not follow the one
/// before it here. A tombstone has that itself, and a conversation's row has it for the first of its own lines.
pub const NEXT_ROWS: &str = "
    with copied as (select conversation, last from $.packed_blocks order by conversation desc, last desc limit 1)
    select conversation, position, head, line, case when follows then null else coalesce(
        previous_head,
        (select head from $.unmigrated_events where conversation = e.conversation and position = e.position - 1),
        (select base_head from $.conversations where id = e.conversation)
    ) end as start
    from (
        select *, sum(octet_length(line)) over in_order - octet_length(line) as before,
               lag(conversation) over in_order = conversation and lag(position) over in_order = position - 1 as follows
        from (
            select * from $.unmigrated_events
            where (conversation, position) > (coalesce((select conversation from copied), ''), coalesce((select last from copied), -1))
            order by conversation, position limit 16384
        ) e window in_order as (order by conversation, position rows unbounded preceding)
    ) e where before < 16777216 order by conversation, position";

pub const FINISH: &str = "
    set local lock_timeout = 200;
    select pg_advisory_xact_lock(hashtext('chatledger migrates $.'));
    drop table if exists $.unmigrated_events;
    alter table $.conversations drop if exists base_head";
