//! Who the server lets in, what each may do, and what the access log says of it.
#![cfg(feature = "cli")]

use std::fs;
use std::io::read_to_string;

use chatledger::{Store, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::binary::*;
use crate::build::*;

const KEY: &str = "0123456789abcdef0123456789abcdef";
const CHAT: &str = "/v1/conversations/chat";
const ALL_RIGHTS: [&str; 3] = ["read", "write", "remove"];

fn in_seconds(seconds: i64) -> i64 {
    Timestamp::now().millis() / 1000 + seconds
}

fn claims(rights: &[&str]) -> Value {
    json!({"sub": "ann", "exp": in_seconds(600), "chatledger": {"scope": "acme/ann", "can": rights}})
}

fn signed_by(algorithm: Algorithm, key: &str, claims: &Value) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), claims, &EncodingKey::from_secret(key.as_bytes())).unwrap()
}

fn signed(claims: &Value) -> String {
    signed_by(Algorithm::HS256, KEY, claims)
}

struct Served {
    server: Server,
    store: Store,
    dir: TempDir,
}

impl Served {
    fn start() -> Self {
        Self::with_token(KEY)
    }

    fn with_token(token: &str) -> Self {
        let dir = tempdir().unwrap();
        let [place, key, log] = ["store", "key", "access.jsonl"].map(|name| dir.path().join(name));
        let store = Store::open(&place).unwrap();
        add(&store, &[say("acme/ann/chat", "Mine"), say("acme/bob/chat", "Theirs")]);
        fs::write(&key, token).unwrap();
        let options = format!("--token-file {} --access-log {}", key.display(), log.display());
        Self { server: Server::start(place, &options), store, dir }
    }

    fn send(&self, token: &str, request: &str, body: &str) -> Response {
        self.server.send(request, &[&format!("Authorization: Bearer {token}")], body)
    }

    fn ticket(&self, token: &str, body: &str) -> String {
        self.send(token, "POST /v1/tickets", body).json().1["ticket"].as_str().unwrap().to_owned()
    }
}

#[test]
fn a_token_that_is_not_wholly_in_order_is_refused() {
    let served = Served::start();
    let good = claims(&["read"]);
    let with = |key: &str, value: Value| {
        let mut claims = good.clone();
        claims[key] = value;
        signed(&claims)
    };
    let own_claim = |claim| with("chatledger", claim);
    let bad = [
        String::new(),
        signed_by(Algorithm::HS256, "another key", &good),
        signed_by(Algorithm::HS512, KEY, &good),
        served.ticket(&signed(&good), ""),
        with("exp", json!(in_seconds(0))),
        with("exp", Value::Null),
        with("nbf", json!(in_seconds(600))),
        with("aud", json!("billing")),
        own_claim(json!({"can": ["read"]})),
        own_claim(json!({"scope": "", "can": ["read"]})),
        own_claim(json!({"scope": "acme/ann/..", "can": ["read"]})),
        own_claim(json!({"scope": "acme/ann", "can": ["read", "administer"]})),
        own_claim(json!({"scope": "acme/ann", "can": ["read"], "only": "chat"})),
    ];
    for (index, token) in bad.iter().enumerate() {
        assert_eq!(
            served.send(token, "GET /v1/conversations", "").problem(),
            (401, "unauthorized".into()),
            "{index}"
        );
    }
    for token in [signed(&good), with("exp", json!(in_seconds(600) as f64 + 0.5)), with("exp", json!(1e18))] {
        assert_eq!(served.send(&token, &format!("GET {CHAT}/transcript"), "").json().1[0]["text"], "Mine");
    }
}

#[test]
fn a_short_token_opens_the_server_and_signs_nothing() {
    let short = &KEY[1..];
    let served = Served::with_token(short);
    assert_eq!(served.send(short, "GET /v1/conversations", "").json().0, 200);

    let token = signed_by(Algorithm::HS256, short, &claims(&["read"]));
    assert_eq!(served.send(&token, "GET /v1/conversations", "").problem(), (401, "unauthorized".into()));
    assert_eq!(served.send(short, "POST /v1/tickets", "").problem(), (403, "forbidden".into()));
    let ticket = signed_by(Algorithm::HS256, &format!("{short} tickets"), &json!({"exp": in_seconds(60)}));
    let stream = served.server.send(&format!("GET /v1/changes?follow=false&ticket={ticket}"), &[], "");
    assert_eq!(stream.problem(), (401, "unauthorized".into()));
}

/// The routes come from the description of the API, which another test holds against the router.
#[test]
fn every_route_needs_its_right() {
    const REMOVALS: [&str; 4] = ["/delete", "/expire", "/erase", "/redact"];
    const READS: [&str; 3] = ["/verify", "/verify-proof", "/tickets"];
    let served = Served::start();
    let before = stored_lines(&served.store, "acme/ann/chat");
    let mut path = String::new();
    let mut checked = 0;
    for line in include_str!("../../../docs/openapi.yaml").lines() {
        if let Some(rest) = line.strip_prefix("  /v1") {
            path = format!("/v1{}", rest.trim_end_matches(':').replace("{id}", "chat"));
        }
        let ends_in = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        let (method, right) = match line {
            "    get:" => ("GET", "read"),
            "    post:" if ends_in(&READS) => ("POST", "read"),
            "    post:" if ends_in(&REMOVALS) => ("POST", "remove"),
            "    post:" => ("POST", "write"),
            "    delete:" => ("DELETE", "remove"),
            _ => continue,
        };
        let query = match path.rsplit('/').next().unwrap() {
            "context" => "?for=openai",
            "explain" | "prove" => "?message=m",
            "search" => "?q=mine",
            "fork" => "?to=new",
            _ => "",
        };
        let token = signed(&claims(&Vec::from_iter(ALL_RIGHTS.into_iter().filter(|it| *it != right))));
        let answer = served.send(&token, &format!("{method} {path}{query}"), "").problem();
        assert_eq!(answer, (403, "forbidden".into()), "{method} {path}");
        checked += 1;
    }
    assert!(checked > 30);
    let writer = signed(&claims(&["write"]));
    for request in [&format!("POST {CHAT}/pop"), "GET /viewer/private/find?limit=1"] {
        assert_eq!(served.send(&writer, request, "").status, 403, "{request}");
    }
    assert_eq!(served.send(&signed(&claims(&ALL_RIGHTS)), "POST /v1/events?restore=true", "").status, 403);
    assert_eq!(stored_lines(&served.store, "acme/ann/chat"), before);
}

#[test]
fn a_user_exports_and_forgets_their_scope_and_acts_in_no_other_name() {
    let served = Served::start();
    let token = signed(&claims(&ALL_RIGHTS));
    let export = read_to_string(served.send(&token, "GET /v1/export", "").body).unwrap();
    assert_eq!(Vec::from_iter(export.lines()), stored_lines(&served.store, "acme/ann/chat"));

    let approval = json!({"kind": "call", "conversationId": "acme/ann/chat",
        "event": {"eventId": "e", "callId": "x", "type": "approved", "by": "the boss"}});
    assert_eq!(
        served.send(&token, "POST /v1/events", &approval.to_string()).problem(),
        (403, "forbidden".into())
    );
    add(&served.store, &[say("acme/ann/other", "Mine")]);
    served.send(&token, &format!("DELETE {CHAT}?by=the+boss"), "");
    let erased = served.send(&token, "POST /v1/erase", r#"{"all": true, "by": "the boss"}"#);
    assert_eq!(erased.json(), (200, json!({"erased": ["other"]})));
    for name in ["acme/ann/chat", "acme/ann/other"] {
        assert_eq!(json(&stored_lines(&served.store, name)[0])["event"]["by"], "ann");
    }
    assert_eq!(served.send(KEY, "POST /v1/erase", r#"{"all": true}"#).status, 403);
}

#[test]
fn a_ticket_opens_one_conversations_streams_and_they_end_with_its_token() {
    let served = Served::start();
    let mut brief = claims(&ALL_RIGHTS);
    let token = signed(&brief);
    let ticket = served.ticket(&token, r#"{"conversationId": "chat"}"#);
    let with_ticket =
        |request: &str, ticket: &str| served.server.send(&format!("{request}?ticket={ticket}"), &[], "");
    for request in [
        "GET /v1/conversations/other/events",
        "GET /v1/conversations",
        &format!("GET {CHAT}/transcript"),
        &format!("DELETE {CHAT}"),
        "POST /v1/tickets",
    ] {
        assert_eq!(with_ticket(request, &ticket).status, 401, "{request}");
    }
    let events = format!("GET {CHAT}/events");
    assert_eq!([&token, KEY].map(|token| with_ticket(&events, token).status), [401, 401]);
    assert!(with_ticket(&events, &ticket).data().next().unwrap().contains("Mine"));

    brief["exp"] = json!(in_seconds(4));
    let token = signed(&brief);
    let ticket = served.ticket(&token, r#"{"conversationId": "chat"}"#);
    let streams = [served.send(&token, &events, ""), with_ticket(&events, &ticket)];
    assert_eq!(streams.map(|stream| stream.data().count()), [1, 1]);
    assert_eq!(with_ticket(&events, &ticket).status, 401);
}

#[test]
#[cfg_attr(windows, ignore = "it sends SIGTERM")]
fn the_access_log_says_who_did_what_and_has_no_content_or_token() {
    let served = Served::start();
    let token = signed(&claims(&["read", "write"]));
    let ticket = served.ticket(&token, r#"{"conversationId": "a/b"}"#);
    served.send(&token, "POST /v1/events", say("acme/ann/a/b", "Zanzibar").as_json());
    served.server.send(&format!("GET /v1/conversations/a%2Fb/events?follow=0&ticket={ticket}"), &[], "");
    served.send(&token, "GET /v1/search?q=Zanzibar", "");
    served.send(&token, &format!("DELETE {CHAT}?reason=Zanzibar"), "");
    served.send("Zanzibar", &format!("ZANZIBAR /{KEY}"), "");
    served.send(KEY, "POST /v1/redact", r#"{"secrets": ["Zanzibar"]}"#);
    assert!(served.server.stop());

    let log = fs::read_to_string(served.dir.path().join("access.jsonl")).unwrap();
    assert!(
        [KEY, &token, &ticket, "Zanzibar", "ZANZIBAR"].iter().all(|secret| !log.contains(secret)),
        "{log}"
    );
    let keys = ["credential", "sub", "method", "route", "conversations", "status"];
    let entries = Vec::from_iter(log.lines().map(|line| keys.map(|key| json(line)[key].take())));
    let chat = ["acme/ann/a/b"];
    let expected = json!([
        ["signed-token", "ann", "POST", "/v1/tickets", chat, 200],
        ["signed-token", "ann", "POST", "/v1/events", chat, 200],
        ["ticket", "ann", "GET", "/v1/conversations/{id}/events", chat, 200],
        ["signed-token", "ann", "GET", "/v1/search", [], 200],
        ["signed-token", "ann", "DELETE", "/v1/conversations/{id}", ["acme/ann/chat"], 403],
        [null, null, "OTHER", null, [], 401],
        ["server-token", null, "POST", "/v1/redact", chat, 200],
    ]);
    assert_eq!(json!(entries), expected);
}

#[test]
fn a_server_with_no_token_makes_one_and_lets_in_only_its_own_account_without_it() {
    let dir = tempdir().unwrap();
    let server = Server::start(dir.path(), "");
    let list = |headers: &[&str]| server.send_as_given("GET /v1/conversations", headers, "").status;
    let bearer = format!("Authorization: Bearer {}", server.made_token.as_ref().unwrap());
    assert_eq!(list(&[&bearer, "Host: tunnel.example"]), 200);
    assert_eq!(list(&[]), if cfg!(target_os = "linux") { 200 } else { 401 });
    assert_eq!([list(&["Authorization: Bearer wrong"]), list(&["X-Forwarded-For: 192.0.2.1"])], [401, 401]);
    assert_ne!(Server::start(dir.path(), "").made_token, server.made_token);
}

#[test]
fn the_command_takes_a_scope() {
    let dir = tempdir().unwrap();
    let ann = |arguments: &str, input: &str| run(dir.path(), &format!("--scope acme/ann {arguments}"), input);
    run(dir.path(), "append", say("acme/bob/chat", "Theirs").as_json()).ok();
    ann("append --conversation chat", say("acme/ann/chat", "Mine").as_json()).ok();
    ann("append --expect 0", say("chat", "Stray").as_json()).fails(1, "forbidden");
    assert_eq!(json(&ann("list --json", "").ok())["conversationId"], "chat");
    for job in ["compact", "salvage elsewhere", "verify --views"] {
        ann(job, "").fails(1, "forbidden");
    }
    run(dir.path(), "--scope acme/ verify", "").fails(1, "segment");
    run(dir.path(), "erase --all", "").fails(1, "forbidden");
    assert_eq!(ann("erase --all --json", "").ok().trim(), r#"{"erased":["chat"]}"#);
}
