-- Times are RFC 3339 in UTC. A fork has rows for the messages, calls, labels and state that it inherits.

create table conversations (
    id        text primary key,
    title     text,
    status    text not null,
    active_at text not null
);

create table labels (
    conversation_id text not null,
    key             text not null,
    value           text not null,
    primary key (conversation_id, key)
);

create table state (
    conversation_id text not null,
    key             text not null,
    value           text not null, -- JSON
    primary key (conversation_id, key)
);

create table messages (
    conversation_id text    not null,
    position        integer not null,
    id              text    not null,
    type            text    not null,
    at              text,
    text            text    not null, -- for a reply, what it says, without its reasoning
    reasoning       text,
    model           text
);
create index messages_by_position on messages (conversation_id, position);

create table tool_calls (
    conversation_id  text    not null,
    position         integer not null,
    id               text    not null,
    name             text    not null,
    at               text,
    status           text    not null,
    approval         text,
    approval_by      text,
    input            text    not null, -- JSON
    output           text,             -- the result, or the error
    message_position integer not null
);
create index tool_calls_by_message on tool_calls (conversation_id, message_position);

-- Each request to a model once, under the conversation that made it. Its rows outlive a deletion.
create table usage (
    conversation_id text    not null,
    position        integer not null,
    at              text,
    model           text,
    input           integer not null,
    output          integer not null,
    reasoning       integer not null,
    cache_read      integer not null,
    cache_write     integer not null,
    cost            real,
    primary key (conversation_id, position)
);

-- Yours to fill, with the price of a million tokens of each kind.
create table prices (
    model       text primary key,
    input       real,
    output      real,
    reasoning   real,
    cache_read  real,
    cache_write real
);

-- A request that has neither a cost of its own nor a price for each kind of token that it took has no cost here.
create view spend as
select u.conversation_id, u.position, u.at, u.model, u.input, u.output, u.reasoning, u.cache_read, u.cache_write,
    coalesce(u.cost, (
          case when u.input = 0 then 0 else u.input * p.input end
        + case when u.output = 0 then 0 else u.output * p.output end
        + case when u.reasoning = 0 then 0 else u.reasoning * p.reasoning end
        + case when u.cache_read = 0 then 0 else u.cache_read * p.cache_read end
        + case when u.cache_write = 0 then 0 else u.cache_write * p.cache_write end
    ) / 1e6) as cost
from usage u left join prices p on p.model = u.model;

-- One row. While `scrubbed` is below `removals`, the file's unused bytes may still hold removed text.
create table chatledger_feed (
    version  integer not null,
    cursor   text,
    removals integer not null,
    scrubbed integer not null
);
insert into chatledger_feed values (1, null, 0, 0);

-- The positions of each conversation's first and last own records, and the state that counts its requests.
create table chatledger_progress (
    conversation_id text primary key,
    first           integer not null,
    last            integer not null,
    requests        text    not null
);
