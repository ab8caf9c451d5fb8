//! The same operations from the command line and over HTTP.

use chatledger::Provider;
use serde_json::{Value, json};

use super::helpers::*;
use crate::binary::{Server, json, run};

#[test]
fn commands_edit_a_history() {
    let (dir, chat) = temporary_chat();
    record_all(
        &chat,
        Provider::OpenAi,
        &[says("user", "Refnud it"), calls("c1"), calls("c2"), says("user", "Hurry")],
    );
    let ok = |arguments: &str, input: &str| run(dir.path(), arguments, input).ok();

    assert_eq!(json(&ok("pop c", "")), says("user", "Hurry"));
    let first = chat.transcript().all().unwrap().remove(0).id;
    ok(
        &format!("replace c {first} --from openai"),
        "\u{feff}{\r\n\"role\": \"user\", \"content\": \"Refund it\"}\r\n",
    );
    assert_eq!(json(&ok("items c --before 2", "")), json!([says("user", "Refund it")]));

    ok("request-approval c c1", "");
    assert!(ok("calls c", "").contains("c1    2         refund  requested"));
    let ids =
        |arguments: &str| Vec::from_iter(ok(arguments, "").lines().map(|line| json(line)["id"].clone()));
    assert_eq!(ids("--json calls c --runnable"), ["c2"]);
    assert_eq!(ids("--json calls c"), ["c1", "c2"]);
    ok("approve c c1", "");
    run(dir.path(), "deny c c1", "").fails(1, "tool_call_decided");
    ok("answer c c1", "Refunded\n");
    ok("deny c c2 --reason Twice", "");
    assert_eq!(
        sent(&chat, openai()),
        [
            json!("Refund it"),
            Value::Null,
            json!("Refunded"),
            Value::Null,
            json!("Error: The call was denied: Twice")
        ]
    );
    assert!(run(dir.path(), "context c --for openai --max-tokens 5", "").err.contains("over the budget"));

    ok("summarize c", "It was refunded.");
    assert_eq!(sent(&chat, openai()).len(), 1);
    ok(&format!("rewind c {first}"), "");
    run(dir.path(), "pop c", "").fails(1, "no item left");

    ok("state c --set a/1=[1.0] --set a/2=null --set b=2", "");
    ok("state c --remove b", "");
    assert_eq!(ok("state c a/1", ""), "[1.0]\n");
    assert_eq!(ok("state c --prefix a/ --last 1", ""), "a/2 = null\n");
    assert_eq!(json(&ok("--json state c --last 1", ""))["key"], "a/2");
    run(dir.path(), "state c b", "").fails(1, "no value");
    run(dir.path(), "state c --set name=Ada", "").fails(2, "text needs quotes");
}

#[test]
fn routes_edit_a_history() {
    let (dir, chat) = temporary_chat();
    record_all(&chat, Provider::OpenAi, &[says("user", "Refund it"), calls("c1"), says("user", "Hurry")]);
    let server = Server::start(dir.path(), "");
    let post = |route: &str, body: Value| {
        server.ask(&format!("POST /v1/conversations/c/{route}"), &body.to_string())
    };
    let get = |route: &str| server.ok(&format!("GET /v1/conversations/c/{route}"), "");

    for _ in 0..2 {
        assert_eq!(post("pop", json!({"eventId": "pop-1"})).1["item"]["value"], says("user", "Hurry"));
    }
    assert_eq!(post("pop?eventId=pop-2", json!({})).0, 400);
    assert_eq!(post("pop", json!({"count": 2})).0, 400);
    assert_eq!(
        get("items?last=1")["items"],
        json!([{"position": 2, "format": "openai", "value": calls("c1")}])
    );

    assert_eq!(get("calls")["calls"][0]["id"], "c1");
    assert_eq!(post("approve", json!({"callId": "c1"})).0, 200);
    assert_eq!(post("answer", json!({"callId": "c1", "output": {"eur": 10}})).0, 200);
    let (status, refusal) = post("answer", json!({"callId": "c1", "output": null}));
    assert_eq!((status, &refusal["error"]["code"]), (409, &json!("tool_call_missing")));
    let history = get("context?for=openai&maxTokens=1000&explain");
    assert_eq!(history["messages"][2]["content"], r#"{"eur":10}"#);
    assert!(history["tokens"].is_u64());

    assert_eq!(post("summarize", json!({"summary": "Refunded.", "keep": 1})).0, 200);
    assert_eq!(post("state", json!({"set": {"cart": [7]}, "conversationId": "other"})).0, 400);
    assert_eq!(post("state", json!({"set": {"cart": [7]}})).0, 200);
    assert_eq!(get("state?key=cart")["entries"][0]["value"], json!([7]));

    let read_only = Server::start(dir.path(), "--read-only");
    assert_eq!(read_only.ask("POST /v1/conversations/c/pop", "").0, 403);
}
