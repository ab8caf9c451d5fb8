//! The HTTP API, on loopback. `tests/web/` holds what needs a browser or the AI SDK.
#![cfg(feature = "cli")]

#[path = "common/binary.rs"]
mod binary;
#[path = "common/build.rs"]
mod build;

use binary::*;
use build::*;
use serde_json::json;
use tempfile::tempdir;

fn array(events: &[chatledger::Event]) -> String {
    format!("[{}]", lines_of(events).join(","))
}

#[test]
fn a_batch_is_atomic_and_the_views_say_where_to_follow_from() {
    let (dir, events) = (tempdir().unwrap(), turn("a/b?", 2));
    let (server, chat) = (Server::start(dir.path(), ""), "/v1/conversations/a%2Fb%3F");
    let (status, refused) = server.ask("POST /v1/events", &array(&[events[0].clone(), events[3].clone()]));
    assert_eq!((status, &refused["error"]["index"]), (409, &json!(1)));
    assert_eq!(server.ask(&format!("GET {chat}"), "").0, 404);

    assert_eq!(server.ask("POST /v1/events?expect=0", &array(&events)).1["receipts"][6]["position"], 7);
    assert_eq!(
        server.ask("POST /v1/events?expect=0", say("a/b?", "Late").as_json()).1["error"]["position"],
        7
    );
    let transcript = server.send(&format!("GET {chat}/transcript?last=1&at=4"), &[], "");
    assert!(transcript.head.contains("chatledger-position: 4\r\n"), "{}", transcript.head);
    assert_eq!(transcript.json().1[0]["content"][0]["text"], "word0 ");
    let context = server.ask(&format!("GET {chat}/context?for=openai"), "").1;
    assert_eq!(context["messages"][1], json!({"role": "assistant", "content": "word0 word1 "}));

    assert_eq!(server.ask(&format!("POST {chat}/fork?to=copy&at=3"), "").1["position"], 4);
    assert_eq!(
        server.ask("POST /v1/conversations/copy/recover", "").1["closed"][0]["conversationId"],
        "copy"
    );
    let page = server.ask("GET /v1/conversations?limit=1", "").1;
    let rest = server.ask(&format!("GET /v1/conversations?cursor={}", page["next"].as_str().unwrap()), "").1;
    assert_eq!([page, rest].map(|it| it["conversations"][0]["conversationId"].clone()), ["copy", "a/b?"]);
    assert_eq!(server.ask(&format!("DELETE {chat}"), "").0, 409);
    assert_eq!(server.ask(&format!("DELETE {chat}?withForks"), "").1, json!({"erased": ["a/b?", "copy"]}));
    assert_eq!(server.ask(&format!("GET {chat}/timeline"), "").0, 410);
}

#[test]
fn a_stream_carries_other_processes_events_ends_at_shutdown_and_resumes_with_no_gap() {
    let (dir, events, route) = (tempdir().unwrap(), turn("c", 5), "GET /v1/conversations/c/events");
    let (server, other) = (Server::start(dir.path(), ""), chatledger::Store::open(&dir).unwrap());
    let mut stream = server.send(route, &[], "").data();
    add(&other, &events[..4]);
    let mut seen = Vec::from_iter(stream.by_ref().take(4));
    assert!(server.stop());
    assert_eq!(stream.next(), None);

    add(&other, &events[4..7]);
    let server = Server::start(dir.path(), "");
    let stream = server.send(&format!("{route}?after=1"), &["Last-Event-ID: 4"], "").data();
    server.ask("POST /v1/events", &array(&events[7..]));
    seen.extend(stream.take(6));
    assert_eq!(seen, lines_of(&events));
}

#[test]
fn bad_requests_get_a_code_and_the_server_goes_on() {
    let (dir, deep) = (tempdir().unwrap(), "[".repeat(600) + &"]".repeat(600));
    let server = Server::start(dir.path(), "--max-body-bytes 2000 --timeout 2s");
    for (request, headers, body, status, code) in [
        ("POST /v1/events", &[][..], "{", 400, "invalid_event"),
        ("POST /v1/events", &[], "", 400, "invalid_event"),
        ("POST /v1/events", &[], &deep, 400, "too_deep"),
        ("POST /v1/events", &[], &array(&[say("a", "Hi"), say("b", "Hi")]), 400, "conversation_mismatch"),
        ("POST /v1/events", &["Content-Length: 2001"], "", 413, "too_large"),
        ("POST /v1/events", &["Content-Length: 10"], "{", 408, "timed_out"),
        ("POST /v1/events?expect=-1", &[], "[]", 400, "bad_request"),
        ("GET /v1/conversations/c/context?for=nobody", &[], "", 400, "bad_request"),
        ("GET /v1/conversations/c/events", &["Last-Event-ID: x"], "", 400, "bad_request"),
        ("GET /v2", &[], "", 404, "not_found"),
        ("PUT /v1/events", &[], "", 405, "method_not_allowed"),
    ] {
        assert_eq!(server.send(request, headers, body).problem(), (status, code.into()), "{request} {body}");
    }
    assert_eq!(server.ask("GET /v1/conversations", ""), (200, json!({"conversations": []})));
}

#[test]
fn only_allowed_pages_and_bearers_of_the_token_are_served() {
    let (dir, tokens, list) = (tempdir().unwrap(), tempdir().unwrap(), "GET /v1/conversations");
    let open = Server::start(dir.path(), "--allow-origin https://app.example");
    assert_eq!(open.send(list, &["Host: app.example"], "").problem(), (403, "forbidden_host".into()));
    for origin in ["Origin: https://other.example", "Origin: null"] {
        assert_eq!(open.send(list, &[origin], "").problem(), (403, "forbidden_origin".into()));
    }
    let allowed = open.send(list, &["Origin: https://app.example"], "");
    assert!(allowed.head.contains("access-control-allow-origin: https://app.example\r\n"));

    let file = tokens.path().join("token");
    std::fs::write(&file, "\u{FEFF}sesame\r\n").unwrap();
    let closed = Server::start(dir.path(), &format!("--read-only --token-file {}", file.display()));
    let [wrong, right] = [["Authorization: Bearer sesam"], ["Authorization: Bearer sesame"]];
    assert_eq!([&[][..], &wrong, &right].map(|it| closed.send(list, it, "").status), [401, 401, 200]);
    let write = closed.send("POST /v1/events", &right, say("c", "Hi").as_json());
    assert_eq!(write.problem(), (403, "read_only".into()));
    assert!(closed.send("GET /", &[], "").head.contains("content-security-policy: default-src 'none'"));
}
