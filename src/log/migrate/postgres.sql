-- The first step of a migration from format 1 or 2. It moves no row. `$.` stands for the schema.
if (select version from $.store) >= 3 then
    return;
end if;

if (select version from $.store) = 1 then
    alter table $.conversations
        add floor        bigint  not null default 0,
        add redaction    bigint  not null default 0,
        add is_redacting boolean not null default false;
    alter table $.conversations rename recorded_at to committed_at;
    alter table $.events add previous_head bytea;
    create index on $.conversations (parent) where parent is not null;
else
    alter table $.store drop features;
    alter table $.conversations drop recorded_at;
    alter table $.conversations rename written_at to committed_at;
    drop type $."version 2, which needs a later chatledger";
    drop index if exists $.conversations_id_idx1, $.conversations_id_idx2;
end if;

-- A process of an earlier release that is still running names `events`, `listed`, or the time under its old name,
-- whenever it reads or writes. So from here on the server refuses it.
alter table $.events rename to unmigrated_events;
alter table $.conversations
    drop listed,
    add quiet_since timestamptz,
    add copied_from bytea,
    add xid         bigint not null default 0,
    add xid_ceiling bigint not null default 0;
drop index if exists $.conversations_id_idx;
create index conversations_changes on $.conversations (xid_ceiling);
create index conversations_hashes on $.conversations (hashtext(id));
create index conversations_removals on $.conversations (id) where erased or floor > 0 or redaction > 0;

create table $.packed_blocks (
    first        bigint  not null,
    last         bigint  not null,
    xid          bigint  not null,
    line_bytes   bigint  not null,
    conversation text collate "C" not null,
    body         bytea   not null,
    primary key (conversation, last)
);
alter table $.packed_blocks alter body set storage external;
create table $.loose_blocks (like $.packed_blocks including all) with (toast_tuple_target = 8160);

-- The new tables take the place of the old one, so they get its owner, its grants and its publications.
-- Packing deletes rows, so whoever could write may do that too.
for statement in
    select statements.* from pg_class old, unnest(array['$.packed_blocks', '$.loose_blocks']) new_table, lateral (
        select format('alter table %s owner to %s', new_table, old.relowner::regrole)
        union all
        select format(
            'grant %s on %s to %s',
            case privilege_type when 'INSERT' then 'INSERT, DELETE' else privilege_type end,
            new_table,
            case grantee when 0 then 'public' else grantee::regrole::text end
        ) from aclexplode(old.relacl)
        union all
        select format('alter publication %I add table %s', pubname, new_table)
        from pg_publication_rel join pg_publication p on p.oid = prpubid where prrelid = old.oid
    ) statements
    where old.oid = '$.unmigrated_events'::regclass
loop
    execute statement;
end loop;

-- It is a view, and is made again by the next list. It is altered, and not dropped, so that its grants stay.
delete from $.listings;
alter table $.listings add commit bigint not null, add active_at bigint not null;
create index listings_by_activity on $.listings (active_at, commit);

-- The key comes first: logical replication refuses to update a table that has none.
alter table $.store add primary key (id), add keys bytea;
update $.store set version = 3;
