//! Providers' message histories: the part of a request that holds the conversation.

use super::foreign;
use super::place::Place;
use super::source::Found;
use super::values::Reader;
use super::writer::Writer;
use crate::error::Error;
use crate::event::{Body, ConversationId, Event, EventId, ProviderMessage, Refusal, Uuid};
use crate::json::{Json, Node, Type};
use crate::message::{Placement, Provider};

pub(super) struct Histories {
    provider: Provider,
    count: u64,
    has_other_format: bool,
}

impl Reader for Histories {
    fn value(&mut self, place: Place, value: Node<'_>, found: &mut Found) -> Result<(), Refusal> {
        let is_list_of_histories = value.items().next().is_some_and(|first| list_of(first).is_some());
        if !is_list_of_histories {
            return self.history(&place, value, found);
        }
        value.items().try_for_each(|history| self.history(&place, history, found))
    }

    fn has_given_up(&self) -> bool {
        self.has_other_format
    }
}

impl Histories {
    pub fn new(provider: Provider) -> Self {
        Self { provider: provider.stored_as(), count: 0, has_other_format: false }
    }

    fn history(&mut self, place: &Place, history: Node<'_>, found: &mut Found) -> Result<(), Refusal> {
        self.count += 1;
        if let Some(reason) = foreign::of_value(history) {
            self.has_other_format = true;
            return Err(Refusal::invalid(reason));
        }
        // Other programs have an `info` beside their messages too, but not in each of them.
        let first = history.list("messages").chain(history.items()).next();
        if first.is_some_and(|first| first.get("info").is_some() && first.get("role").is_none()) {
            return Err(Refusal::invalid("this is an opencode export, not a provider's history"));
        }
        if let Some((other, sign)) = self.other_format(history) {
            // Plain messages pass as several formats. Stored under the wrong one, they would conflict for good.
            found.batch.clear();
            self.has_other_format = true;
            return Err(sign
                .invalid(format_args!("is of the `{other}` format, not of `{}`", self.provider))
                .into());
        }
        let messages = self.messages(history)?;
        let conversation = self.name(history, found)?;
        let start = found.batch.len();
        for (index, (what, message)) in messages.into_iter().enumerate() {
            let event =
                Event::with_id(&conversation, &self.event_id(&conversation, index, &message), None, message);
            let is_refused = event.is_err();
            if is_refused {
                found.batch.truncate(start);
            }
            found.push(place.within(what), event);
            if is_refused {
                break;
            }
        }
        if found.batch.len() == start {
            found.skip("histories with no messages");
        }
        Ok(())
    }

    /// A sign that a history is of another format. Frameworks leave other formats' parts in their messages, so those
    /// count only if nothing shows that it is of this one.
    fn other_format<'a>(&self, history: Node<'a>) -> Option<(Provider, Node<'a>)> {
        let own_list = history.get(self.provider.format().list_key());
        let list = own_list.or_else(|| list_of(history)).unwrap_or(history);
        let sign_of =
            |provider: Provider| list.items().find_map(|message| provider.format().telltale(message));
        let has_another_key = own_list.is_none() && list_of(history).is_some();
        if !has_another_key && sign_of(self.provider).is_some() {
            return None;
        }
        let by_its_messages = self.provider.others().find_map(|other| Some((other, sign_of(other)?)));
        let by_its_key = || {
            self.provider.others().find_map(|other| Some((other, history.get(other.format().list_key())?)))
        };
        by_its_messages.or_else(|| by_its_key().filter(|_| has_another_key))
    }

    /// The system prompt and the messages, each with how an error names it.
    fn messages(&self, history: Node<'_>) -> Result<Vec<(String, ProviderMessage)>, Refusal> {
        let format = self.provider.format();
        let mut messages = Vec::new();
        if let Some(prompt) = format.prompt_keys().iter().find_map(|key| history.given(key)) {
            let prompt = ProviderMessage::new(self.provider, format.prompt_message(prompt));
            messages.push(("the system prompt".to_owned(), prompt));
        }
        let list = match history.get(format.list_key()) {
            Some(list) => list,
            None => bare_list(history, format.list_key())?,
        };
        if let Some(question) = list.as_str().and_then(|text| format.bare_question(&text)) {
            messages.push(("message 0".to_owned(), ProviderMessage::new(self.provider, question)));
            return Ok(messages);
        }
        for (index, message) in list.of_type(Type::Array)?.items().enumerate() {
            messages.push((format!("message {index}"), self.message(message)));
        }
        Ok(messages)
    }

    /// A saved response also says who wrote it, what that took, and why it ended.
    fn message(&self, message: Node<'_>) -> ProviderMessage {
        ProviderMessage {
            model: message.text("model").map(String::from),
            finish: message.text("stop_reason").map(String::from),
            usage: message.get("usage").map(Node::to_json).filter(Json::is_object),
            ..ProviderMessage::new(self.provider, message.to_json())
        }
    }

    /// A message's index names it, so a grown history adds only what is new and an edited one conflicts. A message
    /// that can replace an earlier one is named by its length too, so a grown version of it is a new event. Its text
    /// must not name it: the ID outlives a redaction, and would confirm a guess.
    fn event_id(&self, conversation: &ConversationId, index: usize, message: &ProviderMessage) -> EventId {
        let mut name = format!("import {conversation} {index}");
        if has_versions(message) {
            name += &format!(" {}", message.message.as_str().len());
        }
        Uuid::derive(name.as_bytes()).into()
    }

    fn name(&self, history: Node<'_>, found: &Found) -> Result<ConversationId, Refusal> {
        match (&found.conversation, history.given("id"), &found.default_name) {
            (Some(_), ..) if self.count > 1 => {
                Err(Refusal::invalid("one conversation was named, and this is a further history"))
            }
            (Some(id), ..) => Ok(id.clone()),
            (_, Some(id), _) if id.ty() == Type::Number => id.raw().parse(),
            (_, Some(id), _) => Ok(id.read()?),
            (.., Some(name)) if self.count > 1 => format!("{name}-{}", self.count).parse(),
            (.., Some(name)) => Ok(name.clone()),
            _ => Err(Refusal::invalid("the history has no `id`; name its conversation")),
        }
    }
}

/// Whether a later message with its ID takes its place.
fn has_versions(message: &ProviderMessage) -> bool {
    let doc = message.message.doc();
    message
        .format
        .read(doc.root())
        .is_ok_and(|parsed| parsed.placement == Placement::Replaces && parsed.id.is_some())
}

/// Gives another ID to each `UIMessage` whose own is taken by a version that is just as long.
pub(super) fn rename_edited(batch: &mut [(Place, Event)], writer: &mut Writer<'_>) -> Result<(), Error> {
    let Some((_, first)) = batch.first() else { return Ok(()) };
    let chat = writer.read(first.conversation_id())?;
    let stored = |id: &EventId| match chat.event_by_id(id) {
        Err(Error::NotFound(_) | Error::Erased(_)) => Ok(None),
        found => found,
    };
    for (_, event) in batch {
        let message = match event.body() {
            Body::Message(message) if has_versions(message) => ProviderMessage::clone(message),
            _ => continue,
        };
        while stored(event.id())?.is_some_and(|stored| !event.says_the_same_as(&stored.event)) {
            let id = Uuid::derive(event.id().as_str().as_bytes()).into();
            *event = Event::with_id(chat.id(), &id, None, message.clone())?;
        }
    }
    Ok(())
}

/// A history's list of messages, under the key of any format. An item of Responses has a `type`, and may have an
/// `input` of its own.
pub(super) fn list_of(history: Node<'_>) -> Option<Node<'_>> {
    let is_message =
        history.get("type").or(history.get("role")).is_some() && history.get("messages").is_none();
    Provider::all().find_map(|provider| history.get(provider.format().list_key())).filter(|_| !is_message)
}

/// A value that has no list under its key is a history only if it is an array of messages.
fn bare_list<'a>(value: Node<'a>, list_key: &str) -> Result<Node<'a>, Refusal> {
    let has = |key| value.get(key).or_else(|| value.items().next()?.get(key)).is_some();
    Err(Refusal::invalid(match value.ty() {
        _ if has("conversationId") && has("event") => "this is a chatledger event, not a history; append it",
        Type::Array => return Ok(value),
        _ if has("role") => "this is one message, not a history; put the messages in an array",
        _ => return Err(value.missing(list_key).into()),
    }))
}
