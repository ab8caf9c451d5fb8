//! A store's directory: telling a store from anything else, and creating one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::directory::WRITE_LOCK;
use super::keys::{SPARE_NAME, keep_spare};
use super::manifest::{self, Manifest};
use super::segment::Name;
use super::settings::Settings;
use crate::error::{At, Error, Result};
use crate::fs::lock::Lock;
use crate::fs::{Access, Fs, unless};
use crate::log::StoreId;

pub(super) fn log_dir(root: &Path) -> PathBuf {
    root.join("log")
}

/// Whether `root` holds a log, sound or not. If it does not, it must hold nothing else either.
pub(super) fn holds_log(fs: &dyn Fs, root: &Path) -> Result<bool> {
    // Another process may be creating the store. It makes the manifest before `views/`, so if the first listing has
    // `views/`, the second has the manifest.
    let in_root = names_in(fs, root)?;
    let in_log = names_in(fs, &log_dir(root))?;
    if in_log.iter().any(|name| name == manifest::FILE_NAME || Name::parse(name).is_some()) {
        return Ok(true);
    }
    let foreign_in_root = in_root
        .iter()
        .find(|name| !matches!(name.as_str(), "log" | "lost+found" | ".DS_Store" | "desktop.ini"));
    let foreign_in_log = in_log.iter().find(|name| {
        ![manifest::DRAFT_NAME, SPARE_NAME].contains(&name.as_str()) && !name.starts_with(WRITE_LOCK)
    });
    match foreign_in_root.or(foreign_in_log) {
        Some(name) => Err(Error::unusable(root, format!("it is not a chatledger store, and holds `{name}`"))),
        None => Ok(false),
    }
}

fn names_in(fs: &dyn Fs, dir: &Path) -> Result<Vec<String>> {
    match fs.list(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            Err(Error::unusable(dir, "it is not a directory"))
        }
        names => names.at(dir),
    }
}

/// Creates an empty log, unless another process is first.
pub(super) fn create(root: &Path, settings: &Settings) -> Result<()> {
    let Settings { fs, keys, lock_timeout, .. } = settings;
    let dir = make_dirs(root, settings)?;
    let _held = Lock::new(fs, &dir, WRITE_LOCK).take(Access::Exclusive, *lock_timeout)?;
    if !holds_log(&**fs, root)? {
        let store = StoreId::generate();
        let cipher = keys.new_cipher(store.0);
        keep_spare(&**fs, &dir, store, &cipher)?;
        Manifest::new(store).replace(&**fs, &dir, &cipher)?;
        fs.sync_dir(&dir).at(&dir)?;
    }
    Ok(())
}

/// Makes the directories of a store that is to be a copy of another, and gives that of its log.
pub(super) fn make_room_for_copy(root: &Path, settings: &Settings) -> Result<PathBuf> {
    if holds_log(&*settings.fs, root)? {
        return Err(Error::unusable(root, "it already holds a store"));
    }
    make_dirs(root, settings)
}

fn make_dirs(root: &Path, Settings { fs, warn, .. }: &Settings) -> Result<PathBuf> {
    let dir = log_dir(root);
    fs.ensure_dir(root).at(root)?;
    // Whoever made the folder for this user may have kept the right to change its permissions.
    if let Err(error) = fs.restrict(root) {
        warn(&format!(
            "{} keeps its permissions, so other users may be able to read it: {error}",
            root.display()
        ));
    }
    unless(ErrorKind::AlreadyExists, fs.create_dir(&dir)).at(&dir)?;
    fs.sync_dir(root).at(root)?;
    Ok(dir)
}
