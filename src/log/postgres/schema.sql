-- `$.` stands for the schema. Every table has a key, since logical replication refuses to update one that has none.

create table $.store (
    version integer not null,
    id      bytea   primary key,
    -- The wrapped keys of an encrypted store.
    keys    bytea
);

-- Numbers the commits. Its values become visible out of order.
create sequence $.commits;

-- The end of each conversation. A writer locks its row, compares the position and the head, and appends.
-- The usual commit changes no indexed column, so the server updates the row within its page, and needs no vacuum for it.
create table $.conversations (
    id           text collate "C" primary key,
    position     bigint      not null default 0,
    head         bytea,
    -- Its own events follow position `base`.
    parent       text collate "C",
    base         bigint      not null default 0,
    erased       boolean     not null default false,
    commit       bigint      not null default 0,
    committed_at timestamptz not null default now(),
    line_bytes   bigint      not null default 0,
    -- The position of the last tombstone of a deletion. It and all before it are hidden.
    floor        bigint      not null default 0,
    -- The position of the last record of a redaction, and whether its lines are still being replaced.
    redaction    bigint      not null default 0,
    is_redacting boolean     not null default false,
    -- If the last commit held only upkeep, such as a label, the time of the last that held activity.
    quiet_since  timestamptz,
    -- The store from which `sync` brought the last commit.
    copied_from  bytea,
    -- The transaction of the last commit, and a bound up to 2,048 above it, which is indexed in its place.
    xid          bigint      not null default 0,
    xid_ceiling  bigint      not null default 0
);
create index conversations_changes on $.conversations (xid_ceiling);
create index conversations_hashes on $.conversations (hashtext(id));
create index conversations_removals on $.conversations (id) where erased or floor > 0 or redaction > 0;
create index on $.conversations (parent) where parent is not null;

-- The evidence: the lines from `first` to `last` of one conversation. The server never looks into a body.
create table $.packed_blocks (
    first        bigint  not null,
    last         bigint  not null,
    -- The transaction that committed the last line.
    xid          bigint  not null,
    line_bytes   bigint  not null,
    conversation text collate "C" not null,
    body         bytea   not null,
    primary key (conversation, last)
);
-- A body is compressed already, or else short-lived.
alter table $.packed_blocks alter body set storage external;

-- A block for each append, until it is packed. It is a table of its own so that vacuuming it costs only what is recent.
create table $.loose_blocks (like $.packed_blocks including all) with (toast_tuple_target = 8160);

-- A view: the rows of `list`, with a hash of each label. A row is current while its conversation has that commit.
-- The row with the empty ID is the catalog's cursor.
create table $.listings (
    conversation text collate "C" primary key,
    labels       bigint[] not null,
    listing      bytea    not null,
    commit       bigint   not null,
    -- In milliseconds since 1970.
    active_at    bigint   not null
);
create index listings_by_activity on $.listings (active_at, commit);
create index on $.listings using gin (labels);
