//! `serve`: from its flags to a running server.

use std::net::TcpListener;
use std::{env, fs, io};

use crate::args::ServeArgs;
use crate::failure::{ExitStatus, Failure, Outcome};
use crate::server::{self, AccessLog, AccessPolicy, Guard, Limits};
use crate::storage::Storage;
use crate::terminal::Terminal;

pub fn serve(storage: &mut Storage, args: ServeArgs, terminal: &mut Terminal) -> Outcome {
    let ServeArgs { listen, token_file, allow_origin, read_only, access_log, max_body_bytes, timeout } = args;
    let token = match &token_file {
        Some(path) => Some(fs::read_to_string(path).map_err(|error| Failure::of_argument(path, error))?),
        None => env::var("CHATLEDGER_TOKEN").ok(),
    };
    let guard = Guard::new(listen, AccessPolicy { token, origins: allow_origin, read_only });
    let guard = guard.map_err(|reason| ExitStatus::Usage.because(reason))?;
    let open_log = |path| AccessLog::open(path).map_err(|error| Failure::of_argument(path, error));
    let access_log = access_log.as_deref().map(open_log).transpose()?;

    // The port is taken before the store is opened, so that a busy port leaves no new store behind.
    let cannot_serve = |error| ExitStatus::Storage.because(format!("cannot serve on {listen}: {error}"));
    let listener = TcpListener::bind(listen).map_err(cannot_serve)?;
    let address = listener.local_addr().map_err(cannot_serve)?;

    // A server outlives the reader of its log, and must not stop over a line that cannot be written.
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    log.with_max_level(tracing::Level::WARN).with_target(false).init();
    // The store reports each warning through `tracing` too, where it gets a time. The hook would say it twice.
    let store =
        storage.open_with(|options| options.create(!read_only).read_only(read_only).on_warning(|_| {}))?;
    terminal.progress().end();

    let limits = Limits { body_bytes: max_body_bytes, time: timeout };
    // Behind the `#`, the token reaches no log on its way.
    let link = guard.made_token().map(|token| format!("http://{address}/#token={token}"));
    let announce = || {
        terminal.note(format_args!("Listening on http://{address}"));
        if let Some(link) = link {
            terminal.note(format_args!("The viewer is at {link}"));
        }
    };
    server::run(listener, store.clone(), guard, access_log, limits, announce).map_err(cannot_serve)
}
