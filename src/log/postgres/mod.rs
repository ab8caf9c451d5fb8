//! The log in PostgreSQL, which several machines may share.
//!
//! `conversations` has a row for each chain's end, which is also what a writer locks. The lines are in blocks, as on
//! disk. A commit adds a *loose* block for each append, and in the background those are joined into *packed* ones:
//!
//! ```text
//! packed_blocks   [1 ........... 350] [351 ..... 440]
//! loose_blocks                                        [441] [442 443] [444]
//! conversations                                                        444, and its head
//! ```
//!
//! No process keeps any state about the tables, so after a crash or a failover there is nothing to recover: the next
//! comparison of heads shows what the database holds.
//!
//! | For | See |
//! |---|---|
//! | Committing | [`transaction`], with its short way [`extend`] |
//! | A block's bytes | [`block`] |
//! | Changing an encrypted store's keys | [`keys`] |
//! | Packing and removing lines | [`rewrite`], and then [`pack`] and [`removal`] |
//! | What has committed since some moment | [`snapshot`], and then [`delta`] |

mod announce;
mod block;
mod connect;
mod connection;
mod database;
mod delta;
mod extend;
mod gather;
mod insert;
mod keys;
mod migration;
mod pack;
mod packer;
mod parameter;
mod pool;
mod reactor;
mod read;
mod removal;
mod rewrite;
mod rows;
mod schema;
mod snapshot;
mod transaction;
mod watch;
mod write;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use self::announce::Announcer;
use self::database::Database;
pub(crate) use self::database::Effort;
pub(crate) use self::delta::id_pattern;
use self::packer::Packer;
use self::parameter::Parameters;
pub(crate) use self::rows::bigint;
pub(crate) use self::snapshot::{FUTURE, Snapshot};
use super::{
    Commit, Delta, DeltaQuery, Lines, Link, Log, Moment, Progress, Removals, StoreId, Substitutes, Tip, Tips,
    Transaction, Visit, Wait, Warn, Watch,
};
use crate::encryption::{Cipher, EncryptionKey, UserKeys};
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Position};

#[derive(Clone)]
pub(crate) struct Settings {
    pub keys: UserKeys,
    pub create: bool,
    pub read_only: bool,
    pub migrates_any_size: bool,
    pub lock_timeout: Duration,
    /// A statement that takes the text of the conversations `$1` out of the views that lie in the same database. It
    /// runs in the transaction that erases, deletes or redacts them.
    pub withdrawal: &'static str,
    pub warn: Warn,
    pub progress: Progress,
}

/// Clones share their connections.
#[derive(Clone)]
pub(crate) struct Postgres {
    database: Arc<Database>,
    id: StoreId,
    announcer: Arc<Announcer>,
    packer: Arc<Packer>,
    settings: Settings,
}

impl Postgres {
    pub fn connect(connection_string: &str, settings: Settings) -> Result<Self> {
        let database =
            Arc::new(Database::new(connection_string, settings.lock_timeout, settings.keys.clone())?);
        let id = schema::open(&database, &settings)?;
        let announcer = Announcer::new(&database, format!("chatledger_{id}"));
        let packer = Packer::new(&database, settings.warn.clone());
        Ok(Self { database, id, announcer, packer, settings })
    }

    /// Runs a query, in which `$.` stands for the schema, `{tip}` for the columns that [`tip_of`](Self::tip_of) reads,
    /// and `{snapshot}` for those of a [`Snapshot`].
    pub fn query(&self, effort: Effort, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.database.query(effort, sql, parameters)
    }

    /// The same for a query that is planned each time, for the values that it has.
    pub fn query_unprepared(
        &self,
        effort: Effort,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        self.database.query_unprepared(effort, sql, parameters)
    }

    /// Whether the store's keys are others by now than these.
    pub fn has_other_keys_than(&self, cipher: &Cipher) -> Result<bool> {
        self.database.has_other_keys_than(cipher)
    }

    pub fn tip_of(&self, row: &Row) -> Result<(ConversationId, Tip)> {
        self.database.tip_of(row)
    }

    fn refuse_if_read_only(&self) -> Result<()> {
        if self.settings.read_only { Err(Error::read_only()) } else { Ok(()) }
    }

    fn number(&self, sql: &'static str) -> Result<u64> {
        let rows = self.query(Effort::Small, sql, &[])?;
        let number = rows.first().and_then(|row| rows::number(row, "number"));
        number.ok_or_else(|| self.database.malformed_row(None).into())
    }
}

impl Log for Postgres {
    fn id(&self) -> StoreId {
        self.id
    }

    fn cipher(&self) -> Cipher {
        self.database.cipher()
    }

    fn rekey(&self, key: &EncryptionKey) -> Result<()> {
        self.refuse_if_read_only()?;
        keys::rekey(&self.database, key)
    }

    fn reopen(&self) -> Result<Arc<dyn Log>> {
        Ok(Arc::new(self.clone()))
    }

    fn tip(&self, conversation: &ConversationId) -> Result<Option<Tip>> {
        const QUERY: &str = "select {tip} from $.conversations c where id = $1 and position > 0";
        match self.query(Effort::Small, QUERY, &[&conversation.as_str()])?.first() {
            Some(row) => Ok(Some(self.tip_of(row)?.1)),
            None => Ok(None),
        }
    }

    fn ends(&self, conversations: &[&ConversationId]) -> Result<Vec<Link>> {
        const QUERY: &str = "select {tip} from $.conversations c where id = any($1) and position > 0";
        let ids = Vec::from_iter(conversations.iter().map(|id| id.as_str()));
        let mut ends = HashMap::new();
        for row in self.query(Effort::Small, QUERY, &[&ids])? {
            let (conversation, tip) = self.tip_of(&row)?;
            ends.insert(conversation, tip.end);
        }
        Ok(conversations.iter().map(|id| ends.get(*id).copied().unwrap_or_default()).collect())
    }

    fn read(&self, conversation: &ConversationId, first: Position, last: Position) -> Result<Arc<Lines>> {
        read::lines(&self.database, conversation, first, last)
    }

    fn scan(&self, visit: Visit<'_>) -> Result<()> {
        const PAGE_ROWS: usize = 4096;
        const PAGE: &str = "select {tip} from $.conversations c where id > $1 order by id limit $2";
        let mut after = String::new();
        loop {
            let page = self.query(Effort::Small, PAGE, &[&after, &bigint(PAGE_ROWS as u64)])?;
            for row in &page {
                visit(self.tip_of(row))?;
            }
            let Some(last) = page.get(PAGE_ROWS - 1) else { return Ok(()) };
            after = last.try_get("id").map_err(|_| self.database.malformed_row(None))?;
        }
    }

    fn delta(&self, query: &DeltaQuery<'_>) -> Result<Delta> {
        delta::delta(&self.database, query)
    }

    fn has_passed(&self, _: &str, moment: &Moment) -> Result<bool> {
        delta::has_passed(&self.database, moment)
    }

    fn stray_lines(&self) -> Result<Vec<Damage>> {
        read::stray_lines(&self.database)
    }

    fn transaction(&self) -> Result<Box<dyn Transaction + '_>> {
        self.refuse_if_read_only()?;
        Ok(Box::new(transaction::Transaction::new(self)))
    }

    fn watch(&self) -> Result<Box<dyn Watch + '_>> {
        Ok(Box::new(watch::Listener::start(&self.database, &self.announcer.channel)?))
    }

    fn family(&self, conversations: &[ConversationId]) -> Result<Tips> {
        removal::family(&self.database, &Vec::from_iter(conversations.iter().map(ConversationId::as_str)))
    }

    fn removals(&self, known_fingerprint: u64) -> Result<Option<Removals>> {
        const FINGERPRINT: &str = "
            select coalesce(abs(sum(hashtextextended(id, floor + redaction + erased::int * commit)) % (1::bigint << 62)), 0)
                ::bigint as number
            from $.conversations where erased or floor > 0 or redaction > 0";
        const ALL: &str = "select {tip} from $.conversations c where erased or floor > 0 or redaction > 0";
        // It is taken first, so that a removal which comes in between is looked for again.
        let fingerprint = self.number(FINGERPRINT)?;
        if fingerprint == known_fingerprint {
            return Ok(None);
        }
        let tips = removal::tips_of(&self.database, &self.query(Effort::Bulk, ALL, &[])?)?;
        Ok(Some(Removals { tips, through: Commit::default(), fingerprint }))
    }

    fn reclaim(&self, _: Commit, wait: Wait) -> Result<()> {
        self.refuse_if_read_only()?;
        removal::reclaim(&self.database, wait)
    }

    fn substitute(&self, substitutes: &Substitutes, wait: Wait) -> Result<()> {
        self.refuse_if_read_only()?;
        removal::substitute(&self.database, substitutes, wait)
    }

    fn reclaimable_bytes(&self) -> Result<u64> {
        removal::reclaimable_bytes(&self.database)
    }

    /// The room that it frees is used again. Giving all of it back to the file system is left to `VACUUM FULL`, which
    /// locks everybody out.
    fn compact(&self, purged: Commit) -> Result<()> {
        self.reclaim(purged, Wait::Yes)?;
        pack::compact(&self.database, &self.settings.progress)?;
        let cipher = self.database.anywhere(|statements| statements.current_cipher())?;
        pack::renew(&self.database, &cipher)?;
        keys::drop_older_keys(&self.database, &cipher)?;
        pack::vacuum_all(&self.database)
    }

    fn backup(&self, _: &Path) -> Result<()> {
        let advice = "a store in PostgreSQL is backed up by the database: use pg_dump or pg_basebackup, or else export";
        Err(Error::Unsupported(advice.into()))
    }

    fn stored_bytes(&self) -> Result<u64> {
        self.number(
            "select sum(coalesce(
                (select sum(pg_total_relation_size(relid)) from pg_partition_tree(t)), pg_total_relation_size(t)
            ))::bigint as number
            from unnest(array['$.conversations', '$.packed_blocks', '$.loose_blocks']::regclass[]) t",
        )
    }

    fn notes(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn close(&self) -> Result<()> {
        self.announcer.send();
        self.packer.close();
        Ok(())
    }
}
