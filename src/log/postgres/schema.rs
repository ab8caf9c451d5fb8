//! Finding a store's tables, and creating them. `schema.sql` declares them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio_postgres::error::SqlState;

use super::database::{Database, Effort};
use super::{Settings, keys, migration};
use crate::error::{Error, Result};
use crate::log::StoreId;
use crate::log::migrate::{self, FORMAT};

/// What the table `store` says.
struct Identity {
    id: StoreId,
    format: u32,
}

/// Gives the store's ID, once its tables are there and in the present format.
pub(super) fn open(database: &Database, settings: &Settings) -> Result<StoreId> {
    let mut found = identify(database)?;
    if found.is_none() && settings.create && !settings.read_only {
        create(database)?;
        found = identify(database)?;
    }
    let Some(Identity { id, format }) = found else { return Err(Error::NoStore(database.place.clone())) };
    if format < FORMAT {
        // Those formats have no encryption, so a key is refused before anything is changed.
        database.user_keys.unlock(&database.place, id.0, None)?;
    } else {
        database.anywhere(|statements| statements.read_cipher())?;
    }
    if format < FORMAT || !database.query(Effort::Small, migrate::postgres::IF_UNFINISHED, &[])?.is_empty() {
        migration::run(database, format, settings)?;
    }
    Ok(id)
}

/// `None` if the schema has no store. A later format is an error.
fn identify(database: &Database) -> Result<Option<Identity>> {
    let unusable = |reason| Error::Unusable { place: database.place.clone(), reason };
    let foreign = || unusable("its table `store` is not chatledger's".to_owned());
    let connection = database.connection()?;
    let query = connection.query_unprepared("select version, id from $.store", &[]);
    let rows = match database.exchange(&connection, Effort::Small, query) {
        Ok(rows) => rows,
        Err(failure) if failure.is(&SqlState::UNDEFINED_TABLE) => return Ok(None),
        Err(failure) if failure.is(&SqlState::UNDEFINED_COLUMN) => return Err(foreign()),
        Err(failure) => return Err(database.error(&failure)),
    };
    let Some(row) = rows.last() else { return Ok(None) };
    let format = row.try_get::<_, i32>("version").ok().and_then(|version| u32::try_from(version).ok());
    let id = row.try_get::<_, &[u8]>("id").ok().and_then(|id| id.try_into().ok());
    match (format, id) {
        (Some(format @ 1..=FORMAT), Some(id)) => Ok(Some(Identity { id: StoreId(id), format })),
        (Some(later @ 1..), _) if later > FORMAT => {
            Err(unusable(format!("it has version {later}, which needs a later chatledger")))
        }
        _ => Err(foreign()),
    }
}

/// Creates the tables in one transaction, unless another process is first.
fn create(database: &Database) -> Result<()> {
    let schema = database.schema();
    let tables = include_str!("schema.sql");
    let id = StoreId::generate();
    let cipher = database.user_keys.new_cipher(id.0);
    let keys = cipher
        .wrapped_keys()
        .map_or("null".into(), |keys| format!("decode('{}', 'base64')", STANDARD.encode(keys)));
    let constraints = keys::constraints(&cipher);
    // `create schema if not exists` would need a right on the database even where the schema is there.
    let script = format!(
        "set local lock_timeout = 0;
        select pg_advisory_xact_lock(hashtext('chatledger {schema}'));
        do $create$ begin
            if not exists (select from pg_namespace where nspname = '{schema}') then
                create schema \"{schema}\";
            end if;
            if not exists (select from pg_tables where schemaname = '{schema}' and tablename = 'store') then
                {tables}
                insert into $.store (version, id, keys) values ({FORMAT}, decode('{id}', 'hex'), {keys});
                {constraints}
            end if;
        end $create$"
    );
    let connection = database.connection()?;
    database.on(&connection).run(Effort::Small, connection.script(&script))
}
