//! Histories for OpenAI and Anthropic: valid, whole and stable, whatever the log holds.

#[path = "common/chatter.rs"]
mod chatter;
#[path = "common/provider_rules.rs"]
mod provider_rules;

use chatledger::{
    Context, ContextOptions, Event, Projection, Provider, Record, RepairKind, Store, Thinking, Transcript,
};
use serde_json::{Value, json};

const PROVIDERS: [Provider; 2] = [Provider::OpenAi, Provider::Anthropic];

fn value(it: &impl serde::Serialize) -> Value {
    serde_json::to_value(it).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn checked(transcript: &Transcript, provider: Provider, options: ContextOptions) -> Value {
    let history = value(&Context::of(transcript, options));
    let verdict = provider_rules::check(provider.as_str(), &history);
    verdict.unwrap_or_else(|fault| panic!("{fault}: {history:#}"));
    history
}

/// The words of users, systems and models in those messages, but for what a compaction replaced.
fn spoken(messages: &[Value]) -> Vec<&str> {
    let is_compaction = |message: &Value| message["type"] == "compaction" && message["streaming"] != true;
    let messages = &messages[messages.iter().rposition(is_compaction).unwrap_or(0)..];
    let parts =
        messages.iter().flat_map(|message| list(&message["content"])).filter(|part| part["type"] == "text");
    messages
        .iter()
        .chain(parts)
        .filter_map(|it| it["text"].as_str())
        .flat_map(str::split_whitespace)
        .collect()
}

#[test]
fn every_prefix_and_window_is_valid_and_loses_no_text() {
    for seed in 0..70 {
        let (mut transcript, mut rng) = (Transcript::default(), fastrand::Rng::with_seed(seed));
        for (position, line) in (1..).zip(chatter::conversation("c", seed, 90)) {
            transcript.apply(&Record::new(position, Event::from_json(&line).unwrap()));
            let (messages, provider) = (value(&transcript), PROVIDERS[rng.usize(..2)]);
            for last in [usize::MAX, rng.usize(..7)] {
                let history =
                    checked(&transcript, provider, ContextOptions::new(provider).last(last)).to_string();
                let window = &list(&messages)[transcript.len().saturating_sub(last)..];
                for word in spoken(window) {
                    assert!(history.contains(word), "seed {seed} at {position} lost {word}");
                }
            }
        }
    }
}

/// Whether an event left every earlier message as it was, and hid none behind a compaction.
fn only_adds(before: &Value, after: &Value) -> bool {
    let added = list(after).strip_prefix(list(before));
    added.is_some_and(|added| added.iter().all(|it| it["type"] != "compaction"))
}

#[test]
fn what_was_sent_stays_and_thinking_keeps_the_past_that_it_was_signed_for() {
    let (mut stable, mut kept_thoughts) = (0, 0);
    for seed in 0..70 {
        let (mut transcript, mut messages) = (Transcript::default(), json!([]));
        let mut sent = [json!({"messages": []}), json!({"messages": []})];
        let mut signed_for = std::collections::HashMap::new();
        for (position, line) in (1..).zip(chatter::conversation("c", seed, 90)) {
            transcript.apply(&Record::new(position, Event::from_json(&line).unwrap()));
            let earlier = std::mem::replace(&mut messages, value(&transcript));
            let now = PROVIDERS.map(|provider| checked(&transcript, provider, provider.into()));
            for (sent, now) in sent.iter().zip(&now).filter(|_| only_adds(&earlier, &messages)) {
                let (old, new) = (list(&sent["messages"]), list(&now["messages"]));
                assert!(new.starts_with(old), "seed {seed} at {position}: {sent:#} became {now:#}");
                assert!(old.is_empty() || sent["system"] == now["system"], "seed {seed} at {position}");
                stable += 1;
            }
            sent = now;
            let history = list(&sent[1]["messages"]);
            for (index, message) in history.iter().enumerate() {
                for signature in
                    list(&message["content"]).iter().filter_map(|block| block["signature"].as_str())
                {
                    let past = json!([sent[1]["system"], history[..index]]);
                    let first = signed_for.entry(signature.to_owned()).or_insert_with(|| past.clone());
                    assert_eq!(*first, past, "seed {seed} at {position}: {signature}");
                    kept_thoughts += 1;
                }
            }
        }
    }
    assert!(stable > 2000 && kept_thoughts > 500, "{stable} and {kept_thoughts} test too little");
}

#[test]
fn a_store_gives_the_history_of_a_full_replay() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    for seed in 0..21 {
        let (id, mut transcript) = (format!("c{seed}"), Transcript::default());
        let events: Vec<_> =
            chatter::conversation(&id, seed, 200).iter().map(|it| Event::from_json(it).unwrap()).collect();
        (1..)
            .zip(&events)
            .for_each(|(position, event)| transcript.apply(&Record::new(position, event.clone())));
        let chat = store.conversation(&id).unwrap();
        chat.append_batch(events, chatledger::Expect::Any).unwrap();
        for options in
            PROVIDERS.map(ContextOptions::new).into_iter().flat_map(|it| [it, it.last(1), it.last(6)])
        {
            assert_eq!(chat.context(options).unwrap(), Context::of(&transcript, options), "seed {seed}");
        }
    }
}

/// A transcript of whole messages, each given as JSON text.
fn imported(format: Provider, messages: &[&str]) -> Transcript {
    let mut transcript = Transcript::default();
    for (position, message) in (1..).zip(messages) {
        let event = format!(r#"{{"eventId":"m{position}","format":"{format}","message":{message}}}"#);
        let line = format!(r#"{{"kind":"message","conversationId":"c","event":{event}}}"#);
        transcript.apply(&Record::new(position, Event::from_json(&line).unwrap()));
    }
    transcript
}

fn repairs(context: &Context) -> Vec<(u64, RepairKind)> {
    context.repairs.iter().map(|repair| (repair.position.get(), repair.kind)).collect()
}

const OPENAI: [&str; 9] = [
    r#"{"content":"Be brief.","role":"developer"}"#,
    r#"{"role":"user","name":"u","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA==","detail":"low"}},{"type":"text","text":"This?"},{"type":"novel","n":1.0}]}"#,
    r#"{"role":"assistant","content":null,"refusal":null,"tool_calls":[{"function":{"arguments":"{ \"n\": 1.0 }","name":"a"},"id":"x","type":"function"},{"id":"y","type":"custom","custom":{"name":"b","input":"ls"}}]}"#,
    r#"{"role":"tool","tool_call_id":"y","name":"b","content":""}"#,
    r#"{"role":"tool","tool_call_id":"x","content":[{"type":"text","text":"One"}]}"#,
    r#"{"role":"assistant","content":null,"function_call":{"name":"old","arguments":"{"}}"#,
    r#"{"role":"function","name":"old","content":"Two"}"#,
    r#"{"role":"system","content":"Wrap up."}"#,
    r#"{"role":"assistant","content":"Done.","annotations":[]}"#,
];

const ANTHROPIC: [&str; 6] = [
    r#"{"role":"user","content":[{"type":"document","title":"T","source":{"type":"text","media_type":"text/plain","data":"Terms"},"cache_control":{"type":"ephemeral"}}]}"#,
    r#"{"content":[{"signature":"s1","thinking":"","type":"thinking"},{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}},{"type":"tool_use","id":"x","name":"a","input":{"n":1.0}},{"type":"tool_use","id":"y","name":"b","input":{}}],"role":"assistant"}"#,
    r#"{"content":[{"type":"tool_result","tool_use_id":"y","content":[{"type":"image","source":{"type":"url","url":"https://example.com/a.png"}}]},{"type":"tool_result","tool_use_id":"x","is_error":true,"content":"No"},{"type":"text","text":"Hurry."}],"role":"user"}"#,
    r#"{"role":"assistant","content":[{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[]},{"type":"redacted_thinking","data":"d"},{"type":"novel"},{"type":"text","text":"Done."}]}"#,
    r#"{"role":"user","content":"Thanks"}"#,
    r#"{"role":"user","content":[{"type":"text","text":"Bye"}]}"#,
];

#[test]
fn a_valid_history_comes_back_byte_for_byte() {
    for (format, messages) in [(Provider::OpenAi, &OPENAI[..]), (Provider::Anthropic, &ANTHROPIC)] {
        let context = Context::of(&imported(format, messages), format);
        assert_eq!(
            serde_json::to_string(&context).unwrap(),
            format!(r#"{{"messages":[{}]}}"#, messages.join(","))
        );
        assert_eq!((repairs(&context), context.ends_with_reply), (vec![], format == Provider::OpenAi));
    }
}

#[test]
fn openai_converts_to_anthropic() {
    let context = Context::of(&imported(Provider::OpenAi, &OPENAI), Provider::Anthropic);
    let call = |id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let want = json!({"system": "Be brief.", "messages": [
        {"role": "user", "content": [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}},
            {"type": "text", "text": "This?"},
        ]},
        {"role": "assistant", "content": [call("x", "a", json!({"n": 1.0})), call("y", "b", json!({"input": "ls"}))]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "x", "content": "One"},
            {"type": "tool_result", "tool_use_id": "y"},
        ]},
        {"role": "assistant", "content": [call("old", "old", json!({"input": "{"}))]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "old", "content": "Two"}]},
        {"role": "user", "content": "Wrap up."},
        {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    ]});
    assert_eq!(value(&context), want);
    use RepairKind::*;
    assert_eq!(
        repairs(&context),
        [(2, Unsupported), (3, WrappedInput), (6, WrappedInput), (8, SystemAsUser)]
    );
}

#[test]
fn anthropic_converts_to_openai() {
    let call = |id, name, arguments| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    let want = json!({"messages": [
        {"role": "user", "content": "[Attachment: T]\nTerms"},
        {"role": "assistant", "content": null, "tool_calls": [call("x", "a", r#"{"n":1.0}"#), call("y", "b", "{}")]},
        {"role": "tool", "tool_call_id": "x", "content": "Error: No"},
        {"role": "tool", "tool_call_id": "y", "content": "[A file follows in the next user message.]"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]},
        {"role": "user", "content": "Hurry."},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "Thanks"},
        {"role": "user", "content": "Bye"},
    ]});
    assert_eq!(value(&Context::of(&imported(Provider::Anthropic, &ANTHROPIC), Provider::OpenAi)), want);
}

fn thoughtful(signature: &str, call: &str) -> String {
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": signature});
    json!({"role": "assistant", "content": [thought, {"type": "tool_use", "id": call, "name": "f", "input": {}}]}).to_string()
}

fn result(call: &str) -> String {
    json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": "Ok"}]})
        .to_string()
}

fn signatures(context: &Context) -> Vec<String> {
    let history = value(context);
    let blocks = list(&history["messages"]).iter().flat_map(|message| list(&message["content"]));
    blocks.filter_map(|block| Some(block["signature"].as_str()?.to_owned())).collect()
}

#[test]
fn each_repair_names_its_evidence() {
    let log =
        [thoughtful("s1", "a"), thoughtful("s2", "b:1"), result("a"), result("a"), thoughtful("s3", "a")];
    let transcript = imported(Provider::Anthropic, &log.each_ref().map(String::as_str));
    let context = Context::of(&transcript, Provider::Anthropic);
    use RepairKind::*;
    let of_the_second = [(2, DroppedThinking), (2, Renamed), (2, UnansweredCall)];
    let later = [(3, MovedResult), (4, OrphanedResult), (5, Renamed), (5, UnansweredCall)];
    assert_eq!(repairs(&context), [&[(1, Placeholder)][..], &of_the_second, &later].concat());
    assert_eq!(signatures(&context), ["s1", "s3"]);
    let without = ContextOptions::new(Provider::Anthropic).thinking(Thinking::Drop);
    assert_eq!(signatures(&Context::of(&transcript, without)), [""; 0]);
}

#[test]
fn a_window_keeps_the_prompt_and_the_question_and_drops_thinking_once_it_cuts() {
    let said = |role, text| json!({"role": role, "content": text}).to_string();
    let log = [
        said("system", "Rules"),
        said("user", "Go"),
        thoughtful("s1", "a"),
        result("a"),
        thoughtful("s2", "b"),
        result("b"),
    ];
    let transcript = imported(Provider::Anthropic, &log.each_ref().map(String::as_str));
    let window = |last| Context::of(&transcript, ContextOptions::new(Provider::Anthropic).last(last));
    assert_eq!(window(2), window(9));
    assert_eq!(signatures(&window(2)), ["s1", "s2"]);
    let cut = value(&window(1));
    assert_eq!((&cut["system"], &cut["messages"][0]["content"]), (&json!("Rules"), &json!("Go")));
    assert_eq!(
        cut["messages"][1]["content"],
        json!([{"type": "tool_use", "id": "b", "name": "f", "input": {}}])
    );
}

#[test]
fn only_the_last_four_cache_markers_stay() {
    let marked =
        r#"{"role":"user","content":[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral"}}]}"#;
    let context = Context::of(&imported(Provider::Anthropic, &[marked; 6]), Provider::Anthropic);
    let kept: Vec<_> = context.messages.iter().map(|message| message.as_str() == marked).collect();
    assert_eq!(kept, [false, false, true, true, true, true]);
}

#[test]
fn a_call_is_pending_while_its_run_is_open() {
    let dir = tempfile::tempdir().unwrap();
    let chat = Store::open(dir.path()).unwrap().conversation("c").unwrap();
    chat.user("Book it").unwrap();
    let run = chat.start_run("agent", "1.0.0").unwrap();
    let reply = run.message().unwrap();
    reply.tool_call("call_1", "book", json!({}), chatledger::Redaction::NotRequired).unwrap();
    reply.finish().unwrap();
    let open = chat.context(Provider::OpenAi).unwrap();
    assert_eq!((open.pending[0].id.as_str(), repairs(&open)), ("call_1", vec![]));
    run.complete().unwrap();
    let ended = chat.context(Provider::OpenAi).unwrap();
    assert_eq!((ended.pending.len(), repairs(&ended)), (0, vec![(4, RepairKind::UnansweredCall)]));
    assert_eq!(open.messages, ended.messages);
}
