//! The HTTP API, on loopback. `tests/web/` holds what needs a browser or the AI SDK.
#![cfg(feature = "cli")]

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tempfile::tempdir;

use crate::binary::*;
use crate::build::*;

const MAINTENANCE_LOCK: &str = "log/maintenance.lock";

fn array(events: &[chatledger::Event]) -> String {
    format!("[{}]", lines_of(events).join(","))
}

/// A conversation whose ID needs escaping, with one turn of seven events.
const CHAT: &str = "/v1/conversations/a%2Fb%3F";

fn server_with_a_turn(dir: &Path) -> Server {
    let server = Server::start(dir, "");
    server.ok("POST /v1/events", &array(&turn("a/b?", 2)));
    server
}

#[test]
fn a_batch_is_stored_whole_or_not_at_all_and_only_at_the_expected_position() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    let events = turn("a/b?", 2);
    let (status, refused) = server.ask("POST /v1/events", &array(&[events[0].clone(), events[3].clone()]));
    assert_eq!((status, &refused["error"]["index"]), (409, &json!(1)));
    assert_eq!(server.ask(&format!("GET {CHAT}"), "").0, 404);

    assert_eq!(server.ok("POST /v1/events?expect=0", &array(&events))["receipts"][6]["position"], 7);
    let (_, late) = server.ask("POST /v1/events?expect=0", say("a/b?", "Late").as_json());
    assert_eq!(late["error"]["position"], 7);
}

#[test]
fn views_can_be_read_at_a_position_and_say_where_to_follow_from() {
    let dir = tempdir().unwrap();
    let server = server_with_a_turn(dir.path());
    let transcript = server.send(&format!("GET {CHAT}/transcript?last=1&at=4"), &[], "");
    assert_eq!(transcript.header("chatledger-position"), Some("4"));
    let open_runs = |at| server.ok(&format!("GET {CHAT}?at={at}"), "")["openRuns"].as_array().unwrap().len();
    assert_eq!([1, 4, 7].map(open_runs), [0, 1, 0]);
    assert_eq!(transcript.json().1[0]["content"][0]["text"], "word0 ");
    let context = server.ok(&format!("GET {CHAT}/context?for=openai"), "");
    assert_eq!(context["messages"][1], json!({"role": "assistant", "content": "word0 word1 "}));
}

#[test]
fn a_fork_can_be_recovered_is_listed_first_and_stops_its_parents_erasure() {
    let dir = tempdir().unwrap();
    let server = server_with_a_turn(dir.path());
    assert_eq!(server.ok(&format!("POST {CHAT}/fork?to=copy&at=3"), "")["position"], 4);
    assert_eq!(server.ok("POST /v1/conversations/copy/recover", "")["closed"][0]["conversationId"], "copy");

    let page = server.ok("GET /v1/conversations?limit=1", "");
    let rest = server.ok(&format!("GET /v1/conversations?cursor={}", page["next"].as_str().unwrap()), "");
    assert_eq!([page, rest].map(|it| it["conversations"][0]["conversationId"].clone()), ["copy", "a/b?"]);

    assert_eq!(server.ask(&format!("DELETE {CHAT}"), "").0, 409);
    assert_eq!(server.ok(&format!("DELETE {CHAT}?withForks"), ""), json!({"erased": ["a/b?", "copy"]}));
    assert_eq!(server.ask(&format!("GET {CHAT}/timeline"), "").0, 410);
}

/// A client whose answer was lost is told to send its request again. That used to give 409.
#[test]
fn a_fork_that_is_sent_again_gets_its_first_answer_and_any_other_is_refused() {
    let dir = tempdir().unwrap();
    let server = server_with_a_turn(dir.path());
    let fork = |query: &str| server.ask(&format!("POST {CHAT}/fork?{query}"), "");
    let whole = fork("to=whole");
    let part = fork("to=part&at=3");
    server.ok("POST /v1/events", say("whole", "More").as_json());
    assert_eq!([fork("to=whole"), fork("to=part&at=3")], [whole, part]);
    assert_eq!(fork("to=whole").0, 200);

    server.ok("POST /v1/conversations/part/fork?to=grandchild", "");
    server.ok("POST /v1/events", say("a/b?", "More").as_json());
    for other in ["to=part&at=4", "to=grandchild&at=3", "to=whole"] {
        assert_eq!(fork(other).1["error"]["code"], "fork_invalid", "{other}");
    }
}

/// Anything with a `type` and `data` was taken for one of opencode's events and dropped, with status 200.
#[test]
fn each_item_of_a_request_gets_a_receipt_or_the_request_is_refused() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    let good = say("c", "Hi").as_json().to_owned();
    let heartbeat = r#"{"type": "server.heartbeat", "properties": {}}"#;
    for stray in [
        r#"{"eventId":"x","type":"t","data":{}}"#,
        r#"{"type":"t","data":{}}"#,
        r#"{"eventId":"x","data":[]}"#,
    ] {
        let (status, answer) = server.ask("POST /v1/events", &format!("[{heartbeat},{good},{stray}]"));
        assert_eq!((status, &answer["error"]["index"]), (400, &json!(2)), "{answer}");
    }
    let unstarted = Script::new("c").delta("m", "Stray").as_json().to_owned();
    let (_, answer) = server.ask("POST /v1/events", &format!("[{heartbeat},{good},{unstarted}]"));
    assert_eq!(answer["error"]["index"], 2);

    let answer = server.ok("POST /v1/events", &format!("[{heartbeat},{good},{heartbeat},{good}]"));
    let outcomes = Vec::from_iter(answer["receipts"].as_array().unwrap().iter().map(|it| &it["outcome"]));
    assert_eq!(outcomes, ["skipped", "appended", "skipped", "duplicate"]);
}

/// `?user=nobody` used to list everybody's conversations.
#[test]
fn an_unknown_parameter_is_refused_where_ignoring_it_would_show_or_erase_too_much() {
    let dir = tempdir().unwrap();
    let server = server_with_a_turn(dir.path());
    for (request, name) in
        [("GET /v1/conversations?user=nobody", "`user`"), (&format!("DELETE {CHAT}?dryRun"), "`dryRun`")]
    {
        let (status, answer) = server.ask(request, "");
        assert!(status == 400 && answer["error"]["message"].as_str().unwrap().contains(name), "{answer}");
    }
    for query in ["_=1718000000", "t=1", "cacheBust=a7", "no-cache", "1718000000", "0.4172"] {
        assert_eq!(
            server.ok(&format!("GET /v1/conversations?{query}"), "")["conversations"][0]["position"],
            7
        );
    }
    server.ok(&format!("GET {CHAT}/transcript?source=widget"), "");
}

/// `?expected=0` used to be ignored, so the append went through with no guard.
#[test]
fn a_guard_that_is_misspelt_empty_or_in_the_wrong_place_is_refused() {
    let dir = tempdir().unwrap();
    let server = server_with_a_turn(dir.path());
    let event = say("a/b?", "Late");
    for (request, body) in [
        ("POST /v1/events?expected=0", event.as_json()),
        ("POST /v1/events?expect=", event.as_json()),
        (&format!("POST {CHAT}/fork?to=copy&position=3"), ""),
        (&format!("POST {CHAT}/fork?to=copy&at="), ""),
        (&format!("POST {CHAT}/fork?to=copy"), r#"{"at": 3}"#),
        (&format!("POST {CHAT}/recover?idle=10m"), ""),
        (&format!("DELETE {CHAT}"), r#"{"dryRun": true}"#),
        (&format!("GET {CHAT}/context?for=openai&max_tokens=10"), ""),
        ("GET /v1/verify?view", ""),
    ] {
        assert_eq!(
            server.send(request, &[], body).problem(),
            (400, "bad_request".into()),
            "{request} {body}"
        );
    }
    let rows = server.ok("GET /v1/conversations", "")["conversations"].take();
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["position"]), (1, &json!(7)));
}

#[test]
fn each_where_narrows_a_list() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    for (name, plan) in [("a", "free"), ("b", "x=y")] {
        let labels = chatledger::Meta::new().set("user", "ann").set("plan", plan);
        server.ok("POST /v1/events", chatledger::Event::new(&id(name), labels).unwrap().as_json());
    }
    let count = |query| {
        server.ok(&format!("GET /v1/conversations?{query}"), "")["conversations"].as_array().unwrap().len()
    };
    assert_eq!(
        ["where=user=ann", "where=plan=x=y&where=user=ann", "where=user=bob&where=user=ann"].map(count),
        [2, 1, 0]
    );
}

#[test]
fn an_event_over_the_limit_is_refused_before_it_is_parsed() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    // The parser would refuse this as `invalid_event`, since it is not JSON.
    let body = format!(r#"[{}, {{"kind" "{}"}}]"#, say("c", "Hi").as_json(), "x".repeat(64 << 20));
    let (status, answer) = server.ask("POST /v1/events", &body);
    assert_eq!((status, &answer["error"]["index"]), (413, &json!(1)), "{answer}");
}

/// Each waiting DELETE used to hold one of the 32 threads that reads need too.
#[test]
fn erasures_that_wait_for_maintenance_leave_reads_their_threads() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "--timeout 2s");
    for number in 0..64 {
        server.ok("POST /v1/events", say(&number.to_string(), "Hi").as_json());
    }
    let maintenance = File::create(dir.path().join(MAINTENANCE_LOCK)).unwrap();
    maintenance.lock().unwrap();
    let erasures = (1..64).map(|number| server.begin(&format!("DELETE /v1/conversations/{number}"), &[], ""));
    for erasure in Vec::from_iter(erasures) {
        assert_eq!(Response::read(erasure).problem(), (503, "outcome_unknown".into()));
    }
    assert_eq!(server.ok("GET /v1/conversations/0/transcript", "")[0]["text"], "Hi");
    assert!(server.logged().contains("did not answer in time"));
}

#[test]
#[cfg_attr(windows, ignore = "it never ends under Wine")]
fn a_client_that_stops_reading_is_cut_off() {
    let dir = tempdir().unwrap();
    // More than the kernel's buffers take.
    let text = "x".repeat(24 << 20);
    add(&chatledger::Store::open(&dir).unwrap(), &[say("c", &text)]);
    let server = Server::start(dir.path(), "--timeout 1s");
    let mut response = server.send("GET /v1/conversations/c/events", &[], "");
    // Writing to a connection that the server has dropped fails.
    while response.body.get_mut().write_all(b"\n").is_ok() {
        std::thread::sleep(Duration::from_millis(50));
    }
    let mut received = Vec::new();
    let _reset = response.body.read_to_end(&mut received);
    assert!(received.len() < text.len());
}

/// Each used to keep its own copies of the message, and the allocator kept them after it had gone.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn clients_that_stop_reading_take_no_memory_and_get_their_whole_answer_later() {
    use std::io::BufRead;

    const READERS: usize = 5;
    const ROUTES: [&str; 5] = [
        "/v1/conversations/c/transcript",
        "/v1/conversations/c/events?follow=false",
        "/v1/conversations/c/stream",
        "/v1/changes?follow=false",
        "/v1/export",
    ];
    let dir = tempdir().unwrap();
    // More than the kernel's buffers take, and four of them use up the memory that answers share.
    let text = "#".repeat((8 << 20) - 4096);
    let mut run = Script::new("c");
    let started = [run.start(), run.content("m", chatledger::ContentFact::Started), run.delta("m", &text)];
    add(&chatledger::Store::open(&dir).unwrap(), &started);
    let server = Server::start(dir.path(), "--timeout 10m");
    let stall = |route: &str| {
        let mut response = server.send(&format!("GET {route}"), &[], "");
        response.body.skip_until(b'#').unwrap();
        response
    };
    let _in_memory = [ROUTES[0]; 4].map(stall);

    let stalled = ROUTES.map(|route| {
        let before = server.resident_bytes();
        let readers = [route; READERS].map(stall);
        let growth = server.resident_bytes().saturating_sub(before);
        assert!(growth < READERS * text.len() / 2, "{route} took {growth} bytes");
        readers
    });
    for (route, [first, ..]) in ROUTES.into_iter().zip(stalled) {
        let (mut rest, mut body) = (Vec::new(), first.body);
        body.read_until(b'"', &mut rest).unwrap();
        assert!(rest == [&text.as_bytes()[1..], b"\""].concat(), "{route}");
    }

    // Nothing that was kept for one client reaches another.
    server.ok("DELETE /v1/conversations/c", "");
    for route in ROUTES {
        let answer = std::io::read_to_string(server.send(&format!("GET {route}"), &[], "").body).unwrap();
        assert!(!answer.contains("##"), "{route}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "it sends SIGTERM")]
fn a_turn_that_is_streaming_ends_with_an_error_when_the_server_stops() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    server.ok("POST /v1/events", &array(&turn("c", 2)[..4]));
    let stream = server.send("GET /v1/conversations/c/stream", &[], "").data();
    assert!(server.stop());
    let chunks = Vec::from_iter(stream);
    let [.., last, done] = chunks.as_slice() else { panic!("{chunks:?}") };
    assert_eq!((&json(last)["type"], done.as_str()), (&json!("error"), "[DONE]"));
}

#[test]
fn it_logs_the_stores_warnings() {
    let dir = tempdir().unwrap();
    add(&chatledger::Store::open(&dir).unwrap(), &[say("c", "Hi")]);
    // No checkpoint can be written where a file is in the way.
    let _ = std::fs::remove_dir_all(dir.path().join("views"));
    std::fs::write(dir.path().join("views"), "").unwrap();
    let server = Server::start(dir.path(), "");
    server.ok("POST /v1/events", &array(&turn("c", 2000)));
    server.ok("GET /v1/conversations/c", "");
    assert!(server.logged().contains("WARN"));
}

#[test]
#[cfg_attr(windows, ignore = "it sends SIGTERM")]
fn a_stream_carries_other_processes_events_ends_at_shutdown_and_resumes_with_no_gap() {
    let dir = tempdir().unwrap();
    let events = turn("c", 5);
    let route = "GET /v1/conversations/c/events";
    let server = Server::start(dir.path(), "");
    let other = chatledger::Store::open(&dir).unwrap();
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
    assert_eq!(Vec::from_iter(seen.iter().map(|line| unsalted(line))), lines_of(&events));
}

#[test]
fn bad_requests_get_a_code_and_the_server_goes_on() {
    let dir = tempdir().unwrap();
    let deep = "[".repeat(600) + &"]".repeat(600);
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
    let dir = tempdir().unwrap();
    let tokens = tempdir().unwrap();
    let list = "GET /v1/conversations";
    let open = Server::start(dir.path(), "--allow-origin https://app.example");
    assert_eq!(
        open.send_as_given(list, &["Host: app.example"], "").problem(),
        (403, "forbidden_host".into())
    );
    for origin in ["Origin: https://other.example", "Origin: null"] {
        assert_eq!(open.send(list, &[origin], "").problem(), (403, "forbidden_origin".into()));
    }
    let allowed = open.send(list, &["Origin: https://app.example"], "");
    assert_eq!(allowed.header("access-control-allow-origin"), Some("https://app.example"));
    assert_eq!(allowed.header("access-control-allow-credentials"), Some("true"));
    let preflight = ["Origin: https://app.example", "Access-Control-Request-Headers: traceparent"];
    let preflight = open.send("OPTIONS /v1/events", &preflight, "");
    assert_eq!(preflight.header("access-control-allow-headers"), Some("traceparent"));
    // Behind a proxy, the viewer's own page has another origin than the `Host` that the server sees.
    assert_eq!(open.send("GET /viewer/main.js", &["Origin: https://proxy.example"], "").status, 200);

    let file = tokens.path().join("token");
    std::fs::write(&file, "\u{FEFF}sesame\r\n").unwrap();
    let closed = Server::start(dir.path(), &format!("--read-only --token-file {}", file.display()));
    let [wrong, right] = [["Authorization: Bearer sesam"], ["Authorization: Bearer sesame"]];
    assert_eq!([&[][..], &wrong, &right].map(|it| closed.send(list, it, "").status), [401, 401, 200]);
    let write = closed.send("POST /v1/events", &right, say("c", "Hi").as_json());
    assert_eq!(write.problem(), (403, "read_only".into()));
    assert!(closed.send("GET /", &[], "").head.contains("content-security-policy: default-src 'none'"));
}
