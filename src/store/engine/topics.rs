//! Tells followers of new records: at once of this process's, and through one watching thread of the others'.
//!
//! Each followed conversation has a [`Topic`], which keeps the latest few records so that followers who keep up never
//! read the log. It is only ever a short cut. Each record comes with the link that it follows, and a follower takes it
//! only if that is the very link where it stands. Whenever the news does not continue what the topic has, because much
//! was written or the log went back, the topic forgets its records, and each follower asks the log.
//!
//! The topic of a prefix has no records. It only wakes those who watch all the conversations under it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::event::{ConversationId, Event, Position, Record};
use crate::log::{Append, Changes, History, Link, Log, Warn};
use crate::monitor::Monitor;

const RECENT_RECORDS: usize = 32;
const RECENT_BYTES: usize = 32 << 10;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub(in crate::store) struct Topics {
    log: Arc<dyn Log>,
    warn: Warn,
    subscriptions: Mutex<Subscriptions>,
}

#[derive(Default)]
struct Subscriptions {
    topics: HashMap<ConversationId, Weak<Topic>>,
    prefixes: HashMap<String, Weak<Topic>>,
    watcher: Option<JoinHandle<()>>,
}

/// What the followers of one conversation share.
#[derive(Default)]
pub(in crate::store) struct Topic {
    pub news: Monitor<News>,
}

#[derive(Default)]
pub(in crate::store) struct News {
    /// Rises with each announcement.
    pub version: u64,
    /// Where the conversation ends, if that is known.
    pub end: Option<Link>,
    /// Consecutive records up to `end`.
    pub recent: VecDeque<Published>,
    /// By follower.
    pub wakers: HashMap<u64, Waker>,
}

pub(in crate::store) struct Published {
    pub follows: Link,
    pub record: Record,
}

impl News {
    /// Takes the newest records, which reach up to `end`.
    fn extend(&mut self, records: Vec<Published>, end: Link) {
        if records.first().map(|first| first.follows) != self.end {
            self.recent.clear();
        }
        self.recent.extend(records);
        self.end = Some(end);
        let mut bytes: usize = self.recent.iter().map(|kept| kept.record.event.as_json().len()).sum();
        while (bytes > RECENT_BYTES || self.recent.len() > RECENT_RECORDS)
            && let Some(oldest) = self.recent.pop_front()
        {
            bytes -= oldest.record.event.as_json().len();
        }
    }

    fn forget(&mut self) {
        self.end = None;
        self.recent.clear();
    }
}

impl Topic {
    /// Changes the news and wakes the followers, unless `change` says that there is nothing to tell.
    fn announce(&self, change: impl FnOnce(&mut News) -> bool) -> bool {
        let mut news = self.news.lock();
        if !change(&mut news) {
            return false;
        }
        news.version += 1;
        let wakers = std::mem::take(&mut news.wakers);
        self.news.notify(news);
        wakers.into_values().for_each(Waker::wake);
        true
    }
}

impl Topics {
    pub fn new(log: &Arc<dyn Log>, warn: &Warn) -> Arc<Self> {
        Arc::new(Self { log: log.clone(), warn: warn.clone(), subscriptions: Mutex::default() })
    }

    fn get(&self, conversation: &ConversationId) -> Option<Arc<Topic>> {
        self.subscriptions.lock().topics.get(conversation)?.upgrade()
    }

    /// Announces lines that this process has made durable.
    pub fn publish<'e>(&self, append: &Append, events: impl Iterator<Item = &'e Event>) {
        let Some(topic) = self.get(&append.conversation).filter(|_| !append.is_empty()) else { return };
        let mut records = Vec::new();
        let links = std::iter::once(append.start).chain(append.pieces(1).map(|line| line.end));
        let too_old =
            (append.end().position.since(append.start.position) as usize).saturating_sub(RECENT_RECORDS);
        for (event, follows) in events.zip(links).skip(too_old) {
            if event.as_json().len() > RECENT_BYTES {
                records.clear();
            } else {
                records
                    .push(Published { follows, record: Record::new(follows.position.next(), event.clone()) });
            }
        }
        topic.announce(|news| {
            match news.end {
                // The watcher has seen the commit first.
                Some(end) if end == append.end() => return false,
                // It has even seen a later one, or else the log went back. Only the log can tell which.
                Some(end) if end.position >= append.end().position => news.forget(),
                _ if append.removes_text() => news.forget(),
                _ => news.extend(records, append.end()),
            }
            true
        });
    }

    /// All that becomes durable after this call is announced on the topic.
    pub fn subscribe(self: &Arc<Self>, conversation: &ConversationId) -> Result<Arc<Topic>> {
        let mut subscriptions = self.watched()?;
        let topic = subscriptions.topics.get(conversation).and_then(Weak::upgrade).unwrap_or_default();
        subscriptions.topics.insert(conversation.clone(), Arc::downgrade(&topic));
        Ok(topic)
    }

    /// The topic's version rises after each later commit to a conversation with this prefix, which is empty or ends
    /// in a slash.
    pub fn subscribe_to_prefix(self: &Arc<Self>, prefix: &str) -> Result<Arc<Topic>> {
        let mut subscriptions = self.watched()?;
        subscriptions.prefixes.retain(|_, topic| topic.strong_count() > 0);
        let topic = subscriptions.prefixes.get(prefix).and_then(Weak::upgrade).unwrap_or_default();
        subscriptions.prefixes.insert(prefix.to_owned(), Arc::downgrade(&topic));
        Ok(topic)
    }

    /// The subscriptions, with a watcher at work.
    fn watched(self: &Arc<Self>) -> Result<MutexGuard<'_, Subscriptions>> {
        let mut subscriptions = self.subscriptions.lock();
        if subscriptions.watcher.is_none() {
            let topics = self.clone();
            let watcher =
                thread::Builder::new().name("chatledger-watch".into()).spawn(move || topics.watch());
            subscriptions.watcher = Some(watcher.map_err(|cause| Error::io("a new thread".as_ref(), cause))?);
        }
        Ok(subscriptions)
    }

    /// Forgets a topic that is losing its last follower.
    pub fn leave(&self, conversation: &ConversationId, topic: &Arc<Topic>) {
        let topics = &mut self.subscriptions.lock().topics;
        if Arc::strong_count(topic) == 1 {
            topics.remove(conversation);
        }
    }

    /// Whether anybody follows. If not, the watcher that asks is to end, and the next follower starts another.
    fn are_followed(&self) -> bool {
        let mut subscriptions = self.subscriptions.lock();
        let Subscriptions { topics, prefixes, .. } = &*subscriptions;
        let are_followed = topics.values().chain(prefixes.values()).any(|topic| topic.strong_count() > 0);
        if !are_followed {
            *subscriptions = Subscriptions::default();
        }
        are_followed
    }

    /// Waits for the watcher to end. There are no followers by now.
    pub fn stop(&self) {
        let watcher = self
            .subscriptions
            .lock()
            .watcher
            .take_if(|watcher| watcher.thread().id() != thread::current().id());
        if let Some(watcher) = watcher {
            // Only a follower's waker can have made it panic, and that was reported then.
            let _ = watcher.join();
        }
    }

    fn followed(&self) -> Vec<(ConversationId, Arc<Topic>)> {
        let topics = &self.subscriptions.lock().topics;
        topics
            .iter()
            .filter_map(|(conversation, topic)| Some((conversation.clone(), topic.upgrade()?)))
            .collect()
    }

    fn watch(&self) {
        let mut is_reported = false;
        while let Err(error) = self.watch_until_failure(&mut is_reported)
            && self.are_followed()
        {
            if !std::mem::replace(&mut is_reported, true) {
                (self.warn)(&format!("followers cannot watch the log for now: {error}"));
            }
            // Each follower then asks the log itself, and gets the news or the error.
            for (_, topic) in self.followed() {
                topic.announce(|news| {
                    news.forget();
                    true
                });
            }
            self.wake_prefixes(&Changes::Unknown);
            thread::sleep(PAUSE_AFTER_FAILURE);
        }
    }

    fn watch_until_failure(&self, is_reported: &mut bool) -> Result<()> {
        let mut watch = self.log.watch()?;
        // Something may have been written between a follower's first read and the start of the watch.
        let mut changes = Changes::Unknown;
        while self.are_followed() {
            self.wake_prefixes(&changes);
            match changes {
                Changes::Written(written) => self.relay_written(written)?,
                Changes::Unknown => self.relay_all()?,
            }
            *is_reported = false;
            changes = watch.next()?;
        }
        Ok(())
    }

    fn wake_prefixes(&self, changes: &Changes) {
        let subscriptions = self.subscriptions.lock();
        let mut topics = Vec::new();
        match changes {
            Changes::Written(written) => {
                for id in written.iter().map(|(conversation, _)| conversation.as_str()) {
                    let prefixes = id.match_indices('/').map(|(slash, _)| &id[..=slash]).chain([""]);
                    topics
                        .extend(prefixes.filter_map(|prefix| subscriptions.prefixes.get(prefix)?.upgrade()));
                }
            }
            Changes::Unknown => topics.extend(subscriptions.prefixes.values().filter_map(Weak::upgrade)),
        }
        drop(subscriptions);
        for topic in topics {
            topic.announce(|_| true);
        }
    }

    fn relay_written(&self, written: Vec<(ConversationId, Position)>) -> Result<()> {
        for (conversation, position) in written {
            // Most are this process's own commits, which the topic has already.
            if let Some(topic) = self.get(&conversation)
                && topic.news.lock().end.is_none_or(|end| end.position != position)
            {
                self.relay(&conversation, &topic)?;
            }
        }
        Ok(())
    }

    fn relay_all(&self) -> Result<()> {
        let followed = self.followed();
        let ends = self.log.ends(&Vec::from_iter(followed.iter().map(|(conversation, _)| conversation)))?;
        for ((conversation, topic), end) in followed.iter().zip(ends) {
            if topic.news.lock().end != Some(end) {
                self.relay(conversation, topic)?;
            }
        }
        Ok(())
    }

    /// Reads a conversation's newest records once, for all its followers.
    fn relay(&self, conversation: &ConversationId, topic: &Topic) -> Result<()> {
        loop {
            let (version, known) = {
                let news = topic.news.lock();
                (news.version, news.end)
            };
            let mut history = History::open(&self.log, conversation)?;
            let end = history.as_ref().map(|history| history.tip.end).unwrap_or_default();
            if known == Some(end) {
                return Ok(());
            }
            let records = match (&mut history, known) {
                // Damage is for this conversation's followers to meet. It must not stop the watch for all.
                (Some(history), Some(known)) => records_since(history, known).unwrap_or_default(),
                _ => Vec::new(),
            };
            // If the committer has announced something meanwhile, this may be older, and is read again.
            let is_announced = topic.announce(|news| {
                let is_current = news.version == version;
                if is_current {
                    news.extend(records, end);
                }
                is_current
            });
            if is_announced {
                return Ok(());
            }
        }
    }
}

/// The records after a link, if they are few and simply continue it.
fn records_since(history: &mut History, mut link: Link) -> Result<Vec<Published>> {
    let mut records = Vec::new();
    let are_few = history.end().since(link.position) <= RECENT_RECORDS as u64;
    if are_few && history.tip.last_removal() <= link.position && history.contains(link)? {
        history.replay(link.position, history.end(), |record| {
            let follows = link;
            link = link.after(record.event.as_json());
            records.push(Published { follows, record: record.clone() });
        })?;
    }
    Ok(records)
}
