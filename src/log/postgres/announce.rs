//! Tells other machines' followers of commits, through `NOTIFY`.
//!
//! A transaction that notifies holds one lock of the whole cluster until it is durable, so such commits cannot share a
//! sync. The news therefore follows in a transaction of its own, which writes nothing and waits for no disk, and which
//! the writer does not wait for. If it is lost, followers notice the commit when they next compare.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::database::{Database, Effort};
use crate::event::{ConversationId, Position};
use crate::log::Append;
use crate::monitor::Monitor;

const NOTIFY: &str = "select count(pg_notify($1, payload)) from unnest($2::text[]) payload";
/// The first commit after a lull is announced at once. Those that follow within this time are announced together.
const PAUSE: Duration = Duration::from_millis(10);
/// The thread ends when there has been no news for this long.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

pub(super) struct Announcer {
    /// Where followers listen.
    pub channel: String,
    /// The thread must not keep the connections of a closed store open.
    database: Weak<Database>,
    state: Monitor<State>,
    /// Is held while news is on its way.
    sending: Mutex<()>,
}

#[derive(Default)]
struct State {
    unsent: HashMap<ConversationId, Position>,
    has_thread: bool,
}

impl Announcer {
    pub fn new(database: &Arc<Database>, channel: String) -> Arc<Self> {
        Arc::new(Self {
            channel,
            database: Arc::downgrade(database),
            state: Monitor::default(),
            sending: Mutex::default(),
        })
    }

    pub fn announce(self: &Arc<Self>, committed: &[Append]) {
        let mut state = self.state.lock();
        for append in committed.iter().filter(|append| !append.is_empty()) {
            state.unsent.insert(append.conversation.clone(), append.end().position);
        }
        if state.has_thread {
            self.state.notify(state);
        } else {
            let announcer = self.clone();
            let thread = thread::Builder::new().name("chatledger-announce".into());
            state.has_thread = thread.spawn(move || announcer.send_until_idle()).is_ok();
        }
    }

    fn send_until_idle(&self) {
        loop {
            self.send();
            thread::sleep(PAUSE);
            let mut state = self.state.lock_within(LONGEST_IDLE, |state| !state.unsent.is_empty());
            if state.unsent.is_empty() {
                state.has_thread = false;
                return;
            }
        }
    }

    /// When it returns, all that was announced before has been sent, or is lost.
    pub fn send(&self) {
        let _sending = self.sending.lock();
        let unsent = std::mem::take(&mut self.state.lock().unsent);
        if !unsent.is_empty()
            && let Some(database) = self.database.upgrade()
        {
            let payloads = Vec::from_iter(unsent.iter().map(|(id, position)| format!("{position} {id}")));
            let _ = database.query(Effort::Small, NOTIFY, &[&self.channel, &payloads]);
        }
    }
}
