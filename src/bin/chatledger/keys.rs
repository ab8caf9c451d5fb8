//! Where the command gets keys from. None is ever an argument, which the list of processes would show.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use chatledger::api::{self, Operation};
use chatledger::{EncryptionKey, Store};

use crate::failure::{ExitStatus, Failure, Outcome};
use crate::terminal::Terminal;

const VARIABLE: &str = "CHATLEDGER_KEY";
const MOST_FILE_BYTES: u64 = 4096;

/// From `--key-file`, or else from the environment. A variable that is empty is a fault and not the lack of a key,
/// since a secret that failed to arrive must not make a plain store.
pub fn of_store(file: Option<&Path>) -> Outcome<Option<EncryptionKey>> {
    match (file, std::env::var_os(VARIABLE)) {
        (Some(file), _) => read(file).map(Some),
        (None, Some(text)) => match text.to_string_lossy().parse() {
            Ok(key) => Ok(Some(key)),
            Err(error) => Err(ExitStatus::Usage.because(format!("{VARIABLE}: {error}"))),
        },
        (None, None) => Ok(None),
    }
}

pub fn read(path: &Path) -> Outcome<EncryptionKey> {
    if path.to_string_lossy().parse::<EncryptionKey>().is_ok() {
        return Err(ExitStatus::Usage.because("a key was given in the place of the file that holds it"));
    }
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MOST_FILE_BYTES).read_to_string(&mut text));
    read.map_err(|error| Failure::of_argument(path, error))?;
    text.parse().map_err(|error| Failure::of_argument(path, error))
}

pub fn rekey(store: &Store, new_key_file: &Path, terminal: &mut Terminal) -> Outcome {
    api::Rekey { new_key: read(new_key_file)? }.run(store)?;
    terminal.done(
        format_args!("The store has the new key. Run `compact`, so that the old one opens none of it."),
        &serde_json::json!({"rekeyed": true}),
    )
}
