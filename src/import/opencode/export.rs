//! What `opencode export` writes, or `opencode session export` since version 2: `{"info", "messages"}`.

use super::envelope::Envelope;
use super::session::{About, Session};
use super::{v1, v2};
use crate::event::{Refusal, Timestamp};
use crate::import::emit::{Emitter, number};
use crate::import::place::Place;
use crate::import::source::Found;
use crate::import::values::Reader;
use crate::json::{Node, Type};

#[derive(Default)]
pub(in crate::import) struct Exports {
    count: u64,
}

impl Exports {
    /// Whether a value can only be such an export. A provider's history may have an `info` of its own too.
    pub fn recognises(value: Node<'_>) -> bool {
        let id = value.get("info").and_then(|info| info.text("id"));
        id.is_some_and(|id| id.starts_with("ses")) && value.get("messages").is_some()
    }
}

impl Reader for Exports {
    fn value(&mut self, place: Place, export: Node<'_>, found: &mut Found) -> Result<(), Refusal> {
        let (Some(info), Some(messages)) = (export.get("info"), export.get("messages")) else {
            return Err(Refusal::invalid(match Envelope::of(export) {
                Some(_) => "this is one of opencode's events, not an export; append it",
                None => "this is not what `opencode export` writes, which has `info` and `messages`",
            }));
        };
        let messages = messages.of_type(Type::Array)?;
        self.count += 1;
        let conversation = match &found.conversation {
            Some(_) if self.count > 1 => {
                return Err(Refusal::invalid("one conversation was named, and this is another"));
            }
            Some(conversation) => conversation.clone(),
            None => info.field("id")?,
        };
        let emitter = Emitter { conversation, session: info.field("id")? };
        let within = |outer, key| info.get(outer).and_then(|outer| outer.text(key)).map(String::from);
        let about = About {
            title: info.optional("title")?,
            directory: info.optional("directory")?.or_else(|| within("location", "directory")),
            parent: info.optional("parentID")?.or_else(|| within("fork", "sessionID")),
        };
        // Version 1 has each message's own members under `info`.
        let rows = if messages.items().next().is_some_and(|first| first.get("type").is_some()) {
            v2::convert(&emitter, &Vec::from_iter(messages.items()), found)
        } else {
            v1::convert(&emitter, &v1::messages(messages)?, found)
        };
        let updated = info.get("time").and_then(|time| number(time, "updated"));
        let updated = updated.and_then(|millis| Timestamp::from_millis(millis as i64));
        Session { emitter, place, about, updated }.give(rows, found);
        Ok(())
    }
}
