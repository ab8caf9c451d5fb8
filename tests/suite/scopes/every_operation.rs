//! Every operation answers a scope in the same way whether or not other scopes hold data, and changes none of theirs.
//!
//! The operations are taken from the library's own table, and from its source, so a new one fails here until it has
//! its requests.
#![cfg(feature = "cli")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use chatledger::api::{self, ApiError, Operation, handles};
use chatledger::*;
use serde_json::{Value, json};

use crate::build::*;
use crate::site::Site;

on_both_logs!(a_scope_is_answered_as_if_it_were_alone, a_fork_does_not_name_its_parent_outside);

/// It is in the ID of some conversations outside, and in the text of all.
const OUTSIDER: &str = "outsider";
const SECRET: &str = "sk-123456";
/// Those that an ID or a prefix could reach by mistake.
const LOOK_ALIKES: [&str; 9] = [
    "chat",
    "absent",
    "acme/ann",
    "acme/ann/",
    "acme/ann0",
    "acme/anna/chat",
    "acme/bob/chat",
    "acme/bob/outsider",
    "x/acme/ann/chat",
];
/// The first is there. The others are not, though something outside has each as its whole ID or its path.
const ASKED_FOR: [&str; 4] = ["chat", "absent", "acme/bob/chat", "../bob/chat"];

fn event(conversation: &str, kind: &str, facts: Value) -> Value {
    json!({"kind": kind, "conversationId": conversation, "event": facts})
}

/// Labels, state, the messages `q` and `r`, the open calls `x` and `y`, and a run in mid-reply.
fn conversation(id: &str, text: &str) -> Vec<Event> {
    let message = |name, message| {
        event(id, "message", json!({"eventId": name, "format": "openai", "message": message}))
    };
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "pay", "arguments": "{}"}});
    let given = [
        event(id, "meta", json!({"eventId": "labels", "set": {"plan": "free", "parent": "chat"}})),
        event(id, "state", json!({"eventId": "state", "set": {"k": text}})),
        message("q", json!({"role": "user", "content": format!("Hello {text} {SECRET}")})),
        message("r", json!({"role": "user", "content": text})),
        message("s", json!({"role": "assistant", "content": text, "tool_calls": [call("x"), call("y")]})),
    ];
    let mut events = Vec::from_iter(given.iter().map(|it| Event::from_json(&it.to_string()).unwrap()));
    let mut script = Script::new(id);
    events.extend([script.start(), script.content("m", ContentFact::Started), script.delta("m", text)]);
    events
}

/// The scope's own data, with a fork, a deletion and an erasure. Each world restores it, and so has the same heads.
fn own_lines() -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    for name in ["chat", "sub/chat", "erased"] {
        add(&store, &conversation(&format!("acme/ann/{name}"), "mine"));
    }
    let ann = store.scope(["acme", "ann"]).unwrap();
    ann.conversation("sub/chat").unwrap().fork("fork").unwrap();
    ann.delete(&[id("sub/chat")]).unwrap();
    ann.erase(&[id("erased")], &Erasure::new()).unwrap();
    store.export(&store.conversation_ids().unwrap()).unwrap().map(Result::unwrap).collect()
}

struct World {
    whole: Store,
    ann: Store,
}

impl World {
    fn new(site: &Site, name: &str) -> Self {
        let dir = site.dir.path().join(name);
        let whole = match &site.url {
            Some(url) => tiny().cache_dir(dir).connect(&format!("{url}-{name}")),
            None => tiny().open(dir),
        };
        let whole = whole.unwrap();
        Self { ann: whole.scope(["acme", "ann"]).unwrap(), whole }
    }

    fn crowd(&self) {
        add(&self.whole, &LOOK_ALIKES.map(|name| conversation(name, OUTSIDER)).concat());
        self.whole.conversation("acme/bob/chat").unwrap().fork("acme/bob/fork").unwrap();
        self.whole.delete(&[id("acme/ann0")]).unwrap();
    }

    /// The heads outside cover every byte there, since masking adds a record.
    fn heads_outside(&self) -> Vec<Anchor> {
        let mut ids = self.whole.conversation_ids().unwrap();
        ids.retain(|id| id.as_str().strip_prefix("acme/ann/").is_none_or(str::is_empty));
        ids.iter().map(|id| self.whole.conversation(id).unwrap().anchor().unwrap()).collect()
    }
}

/// Runs one operation on a request.
type Ask = fn(&Store, &str, &str) -> Result<String, ApiError>;

fn by_name(store: &Store, name: &str, request: &str) -> Result<String, ApiError> {
    Ok(api::call(store, name, request)?.json)
}

fn by_type<O: Operation>(store: &Store, _: &str, request: &str) -> Result<String, ApiError> {
    Ok(json!(serde_json::from_str::<O>(request).unwrap().run(store)?).to_string())
}

/// What `api::call` does not reach, by the names in the source.
const OTHERS: &[(&str, Ask)] = &[
    ("Summarize", by_type::<api::Summarize>),
    ("VerifyProof", |_, _, _| Ok("It takes no store.".into())),
    ("Reducer", |_, _, _| Ok("It takes no store.".into())),
    ("open", |_, _, _| Ok("It takes no store.".into())),
    ("Queued", |_, _, _| Ok("It takes no store.".into())),
    ("ChangeLine", |_, _, _| Ok("It takes no store.".into())),
    ("Find", by_type::<viewer::Find>),
    ("FindMessages", by_type::<viewer::FindMessages>),
    ("FindStarter", by_type::<viewer::FindStarter>),
    ("ListEnds", by_type::<viewer::ListEnds>),
    ("ListEvents", by_type::<viewer::ListEvents>),
    ("ListModels", by_type::<viewer::ListModels>),
    ("Locate", by_type::<viewer::Locate>),
    ("ReadText", by_type::<viewer::ReadText>),
    ("Relatives", by_type::<viewer::Relatives>),
    ("ShowRequest", by_type::<viewer::ShowRequest>),
    ("ShowSections", by_type::<viewer::ShowSections>),
    ("Standing", by_type::<viewer::Standing>),
    ("queue", |store, _, request| handles::queue(store, "note", request)?.wait()),
    ("queue_events", |store, _, request| handles::queue_events(store, request, None)?.wait()),
    ("Replay", |store, _, request| {
        Ok(handles::Replay::new(store, request)?.next_page()?.unwrap_or_default())
    }),
    ("Follower", |store, _, request| {
        Ok(handles::Follower::blocking(store, request)?.next_page_within(Duration::ZERO)?.unwrap_or_default())
    }),
    ("TurnFollower", |store, _, request| {
        let Some(mut turn) = handles::TurnFollower::new(store, request)? else { return Ok("None".into()) };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        Ok(runtime.block_on(turn.next_page())?.unwrap_or_default())
    }),
    ("Feed", |store, _, request| {
        let mut feed = handles::Feed::new(store, request)?;
        Ok(feed.next_page_within(Duration::ZERO)?.unwrap_or_default())
    }),
    ("ReadChanges", |store, _, _| {
        let lines = handles::ReadChanges::default().lines(store)?.map(|line| line.unwrap().json);
        Ok(format!("[{}]", Vec::from_iter(lines).join(",")))
    }),
    ("Memo", |store, _, request| {
        let memo = handles::Memo::new(store, request)?;
        memo.write(b"kept".to_vec())?;
        Ok(json!(memo.read()?).to_string())
    }),
    ("Keeper", |store, _, request| handles::Keeper::new(store, request)?.next_page_within(Duration::ZERO)),
    ("RunHandle", |store, _, request| handles::RunHandle::start(store, request)?.call(r#"{"end": {}}"#)),
    ("StreamHandle", |store, _, request| handles::StreamHandle::start(store, request)?.end(None)),
];

/// An operation's requests. The first must succeed, unless the operation is one that no scope may ask for.
fn requests(operation: &str, files: &Path) -> Vec<Value> {
    let on_each = |fields: Value| {
        let with_id = |id| {
            let mut request = fields.clone();
            request["conversationId"] = json!(id);
            request
        };
        ASKED_FOR.into_iter().chain(["fork", "erased"]).map(with_id).collect()
    };
    let choices = |more: &[Value]| {
        let by_id = ASKED_FOR.map(|id| json!({"ids": [id]}));
        [&by_id[..], &[json!({"where": {"plan": "free"}})], more].concat()
    };
    let message = json!({"role": "user", "content": "Else"});
    let fork_of = |parent| json!({"eventId": "f", "parent": parent, "position": 1, "head": "0".repeat(64)});
    let labels = |id| event(id, "meta", json!({"eventId": "new", "set": {"k": "v"}}));
    let events =
        ["acme/ann/chat", "chat", "absent", "acme/ann", "acme/ann/", "acme/bob/chat", "acme/bob/absent"]
            .map(labels)
            .into_iter()
            .chain(
                ["chat", "acme/bob/chat", "acme/bob/absent"]
                    .map(|parent| event("acme/ann/new", "fork", fork_of(parent))),
            );
    let anchor = |id| json!({"anchors": [{"conversationId": id, "position": 1, "head": "0".repeat(64)}]});
    let searches = ["hello", "hel*", OUTSIDER].map(|words| json!({"q": words}));
    match operation {
        "calls" | "cancel" | "describe" | "items" | "log" | "pop" | "position" | "state" | "timeline" => {
            on_each(json!({}))
        }
        "Follower" | "Relatives" | "Standing" | "StreamHandle" | "TurnFollower" => on_each(json!({})),
        "transcript" => [on_each(json!({})), on_each(json!({"as": "ui", "last": 2}))].concat(),
        "context" | "sdk-context" => on_each(json!({"for": "openai"})),
        "explain" => on_each(json!({"message": "q"})),
        "prove" => on_each(json!({"message": ["q"]})),
        "add" => on_each(json!({"format": "openai", "message": message})),
        "note" | "queue" => on_each(json!({"facts": {"user": "More"}})),
        "set-state" => on_each(json!({"set": {"k": 2}})),
        "approve" | "deny" | "request-approval" => on_each(json!({"callId": "x"})),
        "answer" => on_each(json!({"callId": "x", "output": "Paid"})),
        "hide" => on_each(json!({"messageId": "q"})),
        "rewind" => on_each(json!({"before": "r"})),
        "replace" => on_each(json!({"messageId": "q", "format": "openai", "message": message})),
        "summarize" | "Summarize" => on_each(json!({"summary": "Short"})),
        "fork" => [on_each(json!({"to": "acme/anna/chat"})), on_each(json!({"to": "absent"}))].concat(),
        "delete-at" => on_each(json!({"expect": 8})),
        "edit-list" => on_each(json!({"list": [[0, 2]]})),
        "follow-list" => on_each(json!({"change": {"parent": [[0, 1]], "list": []}})),
        "pool" => on_each(json!({"pool": "", "numbers": [[0, 2]]})),
        "free-state" => on_each(json!({"prefix": "", "reason": "pruned"})),
        "show-claude-code" => on_each(json!({"prefix": "none"})),
        "Replay" => {
            [on_each(json!({})), on_each(json!({"projection": {"name": "p", "version": 1}}))].concat()
        }
        "Memo" => on_each(json!({"at": 3, "version": 1})),
        "RunHandle" => on_each(json!({"agent": "a", "version": "1.0.0"})),
        "ListEvents" => on_each(json!({"at": 99, "around": 8})),
        "ReadText" => [1, 9].map(|it| on_each(json!({"at": 99, "source": format!("event/{it}")}))).concat(),
        "FindStarter" => on_each(json!({})),
        "ListEnds" => vec![json!({"id": ASKED_FOR})],
        "ListModels" => on_each(json!({"at": 99})),
        "Locate" => on_each(json!({"at": 99, "around": 3, "q": "hello plan=free"})),
        "ShowRequest" => on_each(json!({"at": 99, "for": "openai"})),
        "ShowSections" => on_each(json!({"at": 99, "around": 1, "earlier": 9, "later": 9})),
        "append" => events.map(|event| json!({"events": event})).collect(),
        "queue_events" => events.collect(),
        "restore" => events.map(|event| json!({"lines": [event.to_string()]})).collect(),
        "import" => ASKED_FOR
            .map(|id| json!({"paths": [files.join("history.json")], "from": "openai", "conversation": id}))
            .into(),
        "list" => vec![
            json!({}),
            json!({"limit": 1}),
            json!({"where": {"plan": "free"}}),
            json!({"without": ["k"]}),
        ],
        "Find" | "FindMessages" => {
            let typed = ["", "acme", "hello plan=free", "hel*"].into_iter().chain(ASKED_FOR);
            typed.map(|q| json!({"q": q, "limit": 9})).collect()
        }
        "search" => [&searches[..], &[json!({"q": "hello", "where": {"plan": "free"}})]].concat(),
        "anchor" | "export" => choices(&[json!({})]),
        "delete" => choices(&[]),
        "erase" => choices(&[json!({"all": true})]),
        "expire" => vec![json!({"olderThanMs": 0, "dryRun": true}), json!({"olderThanMs": 0})],
        "recover" => [&ASKED_FOR.map(|id| json!({"ids": [id]}))[..], &[json!({"idleMs": 0})]].concat(),
        "redact" => {
            let named = ASKED_FOR.map(|id| json!({"secrets": [SECRET], "ids": [id]}));
            [&named[..], &[json!({"secrets": [OUTSIDER], "dryRun": true}), json!({"secrets": [SECRET]})]]
                .concat()
        }
        "verify" => vec![json!({}), json!({"views": true}), anchor("acme/ann/chat"), anchor("acme/bob/chat")],
        "sync" => vec![json!({"dest": files.join("copy")})],
        "tables" => vec![json!({"file": files.join("tables.db")})],
        "Keeper" => vec![json!({"sync": {"dest": files.join("copy")}})],
        "ChangeLine" | "Feed" | "ReadChanges" => vec![json!({})],
        "backup" => vec![json!({"dir": files.join("backup")})],
        "rekey" => vec![json!({"newKey": "1f".repeat(32)})],
        "compact" | "rebuild" | "stats" | "open" | "Queued" | "Reducer" | "VerifyProof" => vec![json!({})],
        other => panic!("give the operation `{other}` some requests here, to show that it keeps to a scope"),
    }
}

const FOR_THE_WHOLE_STORE: [&str; 4] = ["backup", "compact", "rebuild", "rekey"];

fn operations() -> impl Iterator<Item = (&'static str, Ask)> {
    api::operations().map(|name| (name, by_name as Ask)).chain(OTHERS.iter().copied())
}

/// The answers to an operation's requests, and then all that the scope holds.
fn answers(scope: &Store, operation: &str, ask: Ask) -> Vec<Result<Value, Value>> {
    let dir = tempfile::tempdir().unwrap();
    let files = dir.path();
    fs::write(files.join("history.json"), r#"{"messages": [{"role": "user", "content": "Imported"}]}"#)
        .unwrap();
    let answers = requests(operation, files).into_iter().map(|it| ask(scope, operation, &it.to_string()));
    let answers = answers.chain(std::iter::once_with(|| by_name(scope, "list", "{}")));
    let parsed = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    let answers = answers.map(|answer| answer.map(parsed).map_err(|error| json!(error))).collect();
    for written in ["copy", "tables.db"].map(|name| files.join(name)).iter().filter(|path| path.exists()) {
        assert!(!holds(written, OUTSIDER), "{operation}");
    }
    answers
}

fn holds(path: &Path, word: &str) -> bool {
    if path.is_dir() {
        let copy = Store::open(path).unwrap();
        return copy
            .export(&copy.conversation_ids().unwrap())
            .unwrap()
            .any(|line| line.unwrap().contains(word));
    }
    String::from_utf8_lossy(&fs::read(path).unwrap()).contains(word)
}

/// Blanks what differs between any two stores: times, cursors, new IDs and the hashes of salted lines.
fn settled(value: &Value) -> Value {
    const CHANCE: [&str; 6] = ["activeAt", "recordedAt", "time", "next", "cursor", "head"];
    match value {
        Value::Object(members) => {
            let known = members.iter().filter(|(key, _)| !CHANCE.contains(&key.as_str()));
            known.map(|(key, value)| (key.clone(), settled(value))).collect()
        }
        Value::Array(items) => items.iter().map(settled).collect(),
        Value::String(text) => {
            let words = text.split([' ', ')']);
            json!(Vec::from_iter(words.map(|word| if word.parse::<Uuid>().is_ok() { "UUID" } else { word })))
        }
        other => other.clone(),
    }
}

fn a_scope_is_answered_as_if_it_were_alone(site: &Site) {
    let own = own_lines();
    for (number, (operation, ask)) in operations().enumerate() {
        let [alone, crowded] = ["alone", "crowded"].map(|name| World::new(site, &format!("{name}{number}")));
        crowded.crowd();
        for world in [&alone, &crowded] {
            restore(&world.ann, own.iter().cloned().map(Ok));
        }
        let before = crowded.heads_outside();
        let [alone_answers, crowded_answers] =
            [&alone, &crowded].map(|world| answers(&world.ann, operation, ask));

        match &alone_answers[0] {
            Err(error) => assert!(
                FOR_THE_WHOLE_STORE.contains(&operation) && error["code"] == "forbidden",
                "{operation}: {error}"
            ),
            Ok(_) => assert!(!FOR_THE_WHOLE_STORE.contains(&operation), "{operation}"),
        }
        for (index, (alone, crowded)) in alone_answers.iter().zip(&crowded_answers).enumerate() {
            let [alone, crowded] =
                [alone, crowded].map(|answer| answer.as_ref().map(settled).map_err(settled));
            assert_eq!(alone, crowded, "request {index} of {operation}");
        }
        assert_eq!(crowded.heads_outside(), before, "{operation}");
        assert_eq!(alone.heads_outside(), [], "{operation}");
    }
}

fn a_fork_does_not_name_its_parent_outside(site: &Site) {
    for (number, (operation, ask)) in operations().enumerate() {
        let world = World::new(site, &format!("forked{number}"));
        let parent = world.whole.conversation("acme/bob/outsider").unwrap();
        add(&world.whole, &conversation(parent.id().as_str(), "shared"));
        parent.fork("acme/ann/chat").unwrap();
        parent.user(&format!("Hello again, {OUTSIDER}")).unwrap();
        world.ann.conversation("chat").unwrap().fork("fork").unwrap();
        let before = world.heads_outside();

        let answers = json!(answers(&world.ann, operation, ask)).to_string();
        assert!(!answers.contains(OUTSIDER), "{operation}: {answers}");
        assert_eq!(world.heads_outside(), before, "{operation}");
    }
}

#[test]
fn no_operation_or_handle_is_left_out() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    let word =
        |text: &str| text.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap().to_owned();

    let mut names = BTreeSet::new();
    for file in [files(&source.join("api")), files(&source.join("viewer"))].concat() {
        names.extend(read(&file).split("impl Operation for ").skip(1).map(word));
    }
    let table = read(&source.join("api/mod.rs"));
    names.retain(|name| !table.contains(&format!("<{name}>)")) && !table.contains(&format!("::{name}>)")));
    for export in
        read(&source.join("api/handles/mod.rs")).lines().filter_map(|line| line.strip_prefix("pub use "))
    {
        let exported = export.rsplit("::").next().unwrap().trim_start_matches('{');
        names.extend(exported.split(", ").map(word));
    }
    assert_eq!(names, OTHERS.iter().map(|(name, _)| name.to_string()).collect());
}
