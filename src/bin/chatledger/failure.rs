//! Why a command failed, and so its exit status.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use chatledger::Error;

use crate::terminal::Terminal;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Whoever reads the output has seen enough.
    OutputClosed = 0,
    Refused = 1,
    Usage = 2,
    Storage = 3,
}

pub struct Failure {
    pub status: Status,
    /// Empty if all has been said.
    pub message: String,
}

impl Status {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { status: self, message: message.to_string() }
    }
}

impl Failure {
    pub fn of_output(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Status::OutputClosed.because(""),
            _ => Status::Storage.because(format!("cannot write the output: {error}")),
        }
    }

    pub fn report(self, terminal: &Terminal) -> ExitCode {
        if !self.message.is_empty() {
            terminal.note(format_args!("error: {}", self.message));
        }
        ExitCode::from(self.status as u8)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, hint) = match error {
            Error::Refused(_) | Error::NotFound(_) | Error::Erased(_) | Error::Unsupported(_) => {
                (Status::Refused, "")
            }
            Error::HasForks(_) => (Status::Refused, "; --with-forks erases them too"),
            Error::NoStore(_) => {
                (Status::Refused, "; `append` and `import` create one, and --store names another")
            }
            Error::Damaged(_) => (Status::Storage, ". Restore a backup, or run `chatledger salvage DIR`"),
            _ => (Status::Storage, ""),
        };
        status.because(format!("{error}{hint}"))
    }
}
