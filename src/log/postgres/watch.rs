//! Hears of other machines' commits through `LISTEN`.
//!
//! A notification can be lost, and a failover sends none. So once a second the watch says that it does not know, and
//! its caller compares the conversations that it follows. Through a pooler it cannot listen, and says so more often.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::timeout;

use super::connection::Connection;
use super::database::{Database, Effort};
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::log::{Changes, Watch};

const COMPARE_INTERVAL: Duration = Duration::from_secs(1);
const COMPARE_INTERVAL_THROUGH_POOLER: Duration = Duration::from_millis(100);
/// Closing a store waits this long for its watcher at most.
const MOMENT: Duration = Duration::from_millis(50);

pub(super) struct Listener<'a> {
    database: &'a Database,
    connection: Connection,
    payloads: UnboundedReceiver<String>,
    compare_interval: Duration,
    last_compared: Instant,
}

impl<'a> Listener<'a> {
    pub fn start(database: &'a Database, channel: &str) -> Result<Self> {
        let (sender, payloads) = mpsc::unbounded_channel();
        let connection = database.connect(Some(sender))?;
        let mut compare_interval = COMPARE_INTERVAL_THROUGH_POOLER;
        if connection.is_direct {
            database.on(&connection).run(Effort::Small, connection.script(&format!("listen {channel}")))?;
            compare_interval = COMPARE_INTERVAL;
        }
        Ok(Self { database, connection, payloads, compare_interval, last_compared: Instant::now() })
    }
}

/// Reads `POSITION ID`. Any role may notify any channel, so it may be something else.
fn parse(payload: &str) -> Option<(ConversationId, Position)> {
    let (position, conversation) = payload.split_once(' ')?;
    Some((conversation.parse().ok()?, position.parse::<u64>().ok()?.into()))
}

impl Watch for Listener<'_> {
    fn next(&mut self) -> Result<Changes> {
        if self.last_compared.elapsed() >= self.compare_interval {
            self.last_compared = Instant::now();
            return Ok(Changes::Unknown);
        }
        let wait = async { timeout(MOMENT, self.payloads.recv()).await };
        let first = match self.connection.reactor.block_on(wait) {
            Ok(Ok(Some(payload))) => Some(payload),
            Ok(Err(_)) => None,
            Ok(Ok(None)) | Err(_) => {
                let reason = "the connection that listens for commits was lost".into();
                return Err(self.database.io_error(ErrorKind::ConnectionReset, reason));
            }
        };
        let payloads = first.into_iter().chain(std::iter::from_fn(|| self.payloads.try_recv().ok()));
        Ok(Changes::Written(payloads.filter_map(|payload| parse(&payload)).collect()))
    }
}
