//! Dropping the views that an earlier key has encrypted, on whichever machine they lie.
//!
//! The file `key` says which key the views are of. Moving them to a new one would cost as much as making them again.

use std::io::ErrorKind;

use super::directory::Views;
use super::store_wide::StoreWideViews;
use crate::error::{At, Result};
use crate::fs::unless;

const FILE_NAME: &str = "key";

/// It is durable on return.
pub(crate) fn drop_views_of_older_keys(views: &Views, store_wide: &StoreWideViews) -> Result<()> {
    let cipher = views.log.cipher();
    let mark = cipher.conceal(0).to_le_bytes();
    if cipher.is_plain() || views.read_file(FILE_NAME).is_ok_and(|found| found == mark) {
        return Ok(());
    }
    // These have writers to wait for. All other files are small, and written in one go.
    views.remove_all_checkpoints()?;
    store_wide.remove()?;
    let names = views.fs.list(&views.dir).at(&views.dir)?;
    for path in names.iter().map(|name| views.dir.join(name)) {
        let is_lock = path.extension().is_some_and(|it| it == "lock" || it == "gate");
        if !is_lock && views.fs.list(&path).is_err() {
            unless(ErrorKind::NotFound, views.fs.remove(&path)).at(&path)?;
        }
    }
    views.fs.sync_dir(&views.dir).at(&views.dir)?;
    views.write_file(FILE_NAME, &mark).at(&views.dir)
}
