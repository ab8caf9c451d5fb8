//! Whose files they are. On Windows a new file inherits the permissions of its folder, whoever creates it. So only a
//! store's own folder is restricted, once, by the system's programs.

#[cfg(feature = "postgres")]
use std::fs;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

const LOCAL_SYSTEM: &str = "S-1-5-18";
const ADMINISTRATORS: &str = "S-1-5-32-544";
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Gives a folder the permissions of a user's profile, in place of those that it inherits. What was granted on the
/// folder itself stays.
pub(super) fn restrict(dir: &Path) -> io::Result<()> {
    // It prints `"DOMAIN\name","SID"`.
    let identity = run(system_program("whoami.exe")?.args(["/user", "/fo", "csv", "/nh"]))?;
    let user = identity.rsplit('"').find(|field| field.starts_with("S-1-"));
    let user = user.ok_or_else(|| io::Error::other("whoami names no user"))?;
    let grants = [user, LOCAL_SYSTEM, ADMINISTRATORS].map(|account| format!("*{account}:(OI)(CI)F"));
    let mut icacls = system_program("icacls.exe")?;
    run(icacls.arg(std::path::absolute(dir)?).args(["/inheritance:r", "/grant:r"]).args(grants)).map(drop)
}

/// By its whole path, since a search could find another program of that name.
fn system_program(name: &str) -> io::Result<Command> {
    let root = env::var_os("SystemRoot").ok_or_else(|| io::Error::other("SystemRoot is not set"))?;
    Ok(Command::new(PathBuf::from(root).join("System32").join(name)))
}

fn run(command: &mut Command) -> io::Result<String> {
    let output = command.creation_flags(CREATE_NO_WINDOW).output()?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!(
            "{} failed: {}",
            command.get_program().display(),
            reason.trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(feature = "postgres")]
pub(crate) fn create_private_dirs(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path)?;
    restrict(path)
}

/// libpq makes no such check on Windows either.
#[cfg(feature = "postgres")]
pub(crate) fn is_open_to_others(_: &fs::Metadata) -> bool {
    false
}

#[cfg(feature = "postgres")]
pub(crate) fn user_cache_dir() -> Option<PathBuf> {
    env::var_os("LOCALAPPDATA").map(PathBuf::from)
}
