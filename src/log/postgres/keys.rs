//! An encrypted store's keys, in the row of `store`.
//!
//! No commit reads that row. Instead, a constraint on each table admits only bodies that begin with the number of the
//! newest key, and a rekey changes those constraints under the tables' locks. So a process that has missed a rekey is
//! refused by the server, and once no block of an older key is left, none can come.

use std::time::{Duration, Instant};

use super::database::{Database, Effort, Statements};
use crate::encryption::{Cipher, EncryptionKey};
use crate::error::{Error, Result};
use crate::log::StoreId;

const READ: &str = "select id, keys from $.store";
const REPLACE: &str = "update $.store set keys = $2 where keys = $1 returning id";
pub(super) const CONSTRAINT: &str = "newest_key";
/// Others lock the three tables in either order. So a rekey lets go of them before the server would see a deadlock, which
/// by default takes a second, and fail one of the two.
const LOCK_BRIEFLY: &str = "set local lock_timeout = 200; lock $.loose_blocks, $.packed_blocks, $.listings;";
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(50);

/// The statements that make the tables admit only what this cipher encrypts. They look at no row.
pub(super) fn constraints(cipher: &Cipher) -> String {
    let Some(number) = cipher.key_number() else { return String::new() };
    let admit = |(table, column)| {
        format!(
            "alter table $.{table} drop constraint if exists {CONSTRAINT},
            add constraint {CONSTRAINT} check (substring({column} for 1) in ('', decode('{number:02x}', 'hex'))) not valid;"
        )
    };
    [("loose_blocks", "body"), ("packed_blocks", "body"), ("listings", "listing")].map(admit).concat()
}

impl Statements<'_> {
    /// The cipher of the keys as they are now. A transaction that has written to a table of blocks can rely on it, since
    /// a rekey must wait for that.
    pub fn read_cipher(self) -> Result<Cipher> {
        let rows = self.query(Effort::Small, READ, &[])?;
        let keys = rows.last().and_then(|row| {
            let store = StoreId(row.try_get::<_, &[u8]>("id").ok()?.try_into().ok()?);
            Some((store, row.try_get::<_, Option<&[u8]>>("keys").ok()?))
        });
        let (store, wrapped) = keys.ok_or_else(|| Error::NoStore(self.database.place.clone()))?;
        let cipher = self.database.user_keys.unlock(&self.database.place, store.0, wrapped)?;
        self.database.set_cipher(cipher.clone());
        Ok(cipher)
    }

    /// The same, with no query for a plain store, which stays one.
    pub fn current_cipher(self) -> Result<Cipher> {
        if self.database.cipher().is_plain() { Ok(Cipher::default()) } else { self.read_cipher() }
    }

    /// `false` means that the keys are no longer `old`.
    fn replace_keys(self, old: &Cipher, new: &Cipher) -> Result<bool> {
        let [old, new] = [old, new].map(|cipher| cipher.wrapped_keys().unwrap_or_default());
        Ok(!self.query(Effort::Small, REPLACE, &[&old, &new])?.is_empty())
    }
}

impl Database {
    /// Whether the store's keys are others by now than these. If the user's key does not open them, that is an error.
    pub fn has_other_keys_than(&self, cipher: &Cipher) -> Result<bool> {
        Ok(!cipher.is_plain()
            && self.anywhere(|it| it.read_cipher())?.wrapped_keys() != cipher.wrapped_keys())
    }
}

/// As [`Log::rekey`](crate::log::Log::rekey). The listings go, since their labels' hashes are of the old key.
pub(super) fn rekey(database: &Database, key: &EncryptionKey) -> Result<()> {
    let started = Instant::now();
    loop {
        match try_to_rekey(database, key) {
            Err(Error::Busy(_)) if started.elapsed() < database.lock_timeout => {
                std::thread::sleep(PAUSE_BETWEEN_TRIES);
            }
            outcome => return outcome,
        }
    }
}

fn try_to_rekey(database: &Database, key: &EncryptionKey) -> Result<()> {
    let new = database.in_transaction(|statements| {
        let old = statements.read_cipher()?;
        let new = old.rekeyed(key)?;
        database.user_keys.add(key.clone());
        if !statements.replace_keys(&old, &new)? {
            return Err(Error::Busy(format!("another change of the keys of {}", database.place)));
        }
        let script = format!("{LOCK_BRIEFLY} {} truncate $.listings", constraints(&new));
        statements.run(Effort::Bulk, statements.connection.script(&script)).map(|()| new)
    })?;
    database.set_cipher(new);
    Ok(())
}

/// For when all blocks are under the newest key of `cipher`. After a further rekey it does nothing.
pub(super) fn drop_older_keys(database: &Database, cipher: &Cipher) -> Result<()> {
    let Some(newest_alone) = cipher.without_older_keys() else { return Ok(()) };
    database.in_transaction(|statements| statements.replace_keys(cipher, &newest_alone)).map(drop)
}
