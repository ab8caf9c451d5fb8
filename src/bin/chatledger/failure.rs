//! Why a command failed, and so its exit status.

use std::fmt::Display;
use std::io;
use std::path::Path;

use chatledger::api::{ApiError, ErrorKind};

pub type Outcome<T = ()> = Result<T, Failure>;

/// The exit statuses of a command that did not run to its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    /// Whoever reads the output has seen enough.
    OutputClosed = 0,
    Refused = 1,
    Usage = 2,
    Storage = 3,
}

pub struct Failure {
    pub status: ExitStatus,
    /// `None` if all has been said.
    pub message: Option<String>,
}

impl ExitStatus {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { status: self, message: Some(message.to_string()) }
    }

    /// For a command that has already said what went wrong.
    pub fn silently(self) -> Failure {
        Failure { status: self, message: None }
    }
}

impl Failure {
    pub fn of_output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => ExitStatus::OutputClosed.silently(),
            _ => ExitStatus::Storage.because(format!("cannot write the output: {error}")),
        }
    }

    /// A file that an argument names cannot be used.
    pub fn of_argument(path: &Path, cause: impl Display) -> Self {
        ExitStatus::Usage.because(format!("{}: {cause}", path.display()))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let status = match error.kind {
            ErrorKind::Damaged | ErrorKind::Unavailable | ErrorKind::Internal => ExitStatus::Storage,
            // The place holds something else than a store that this release can use.
            _ if error.code == "unusable" => ExitStatus::Storage,
            _ => ExitStatus::Refused,
        };
        let hint = match error.code {
            "has_forks" => "; --with-forks erases them too",
            "cursor_invalid" => {
                " (cursor_invalid); drop what you have built from it, and start with no --after"
            }
            "no_store" => "; `append` and `import` create one, and --store names another",
            "key_required" => " (key_required); set CHATLEDGER_KEY, or pass --key-file",
            "wrong_key" => " (wrong_key)",
            "damaged" => ". Restore a backup, or run `chatledger salvage DIR`",
            _ => "",
        };
        status.because(format!("{error}{hint}"))
    }
}

impl From<chatledger::Error> for Failure {
    fn from(error: chatledger::Error) -> Self {
        ApiError::from(error).into()
    }
}
