//! A conversation is as old as its last activity, however lately it was written.

use std::thread::sleep;
use std::time::Duration;

use chatledger::*;
use serde_json::json;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    lists_and_pages_go_by_activity_whether_or_not_rows_are_stored,
    upkeep_leaves_a_conversation_as_old_as_it_was,
    a_call_that_awaits_approval_shows_in_the_status
);

const DAY: Duration = Duration::from_secs(86_400);

pub fn on_day(day: i64) -> Timestamp {
    Timestamp::from_millis(day * DAY.as_millis() as i64).unwrap()
}

pub fn said(conversation: &str, time: Option<Timestamp>) -> Event {
    let mut event = json!({"eventId": EventId::generate(), "format": "openai"});
    event["message"] = json!({"role": "user", "content": "My key is sk-123456"});
    if let Some(time) = time {
        event["occurredAt"] = json!(time);
    }
    Event::from_json(&json!({"kind": "message", "conversationId": conversation, "event": event}).to_string())
        .unwrap()
}

fn names(store: &Store, query: Query) -> Vec<String> {
    store.list(&query).unwrap().iter().map(|row| row.conversation_id.to_string()).collect()
}

/// There are more than the last rows of a catalog hold, or one query of PostgreSQL's.
fn lists_and_pages_go_by_activity_whether_or_not_rows_are_stored(site: &Site) {
    const COUNT: i64 = 700;
    let store = site.open("a");
    let days = (0..COUNT).map(|number| number * 37 % COUNT - 100);
    for day in days {
        store.append(said(&format!("d{day}"), Some(on_day(day)))).unwrap();
    }
    let named = |days: std::ops::Range<i64>| Vec::from_iter(days.rev().map(|day| format!("d{day}")));

    for machine in ["b", "b", "a"] {
        let store = site.open(machine);
        assert_eq!(names(&store, Query::new().limit(3)), named(597..600));
        assert_eq!(names(&store, Query::new().since(on_day(-2)).until(on_day(3))), named(-2..3));
        assert_eq!(names(&store, Query::new().since(on_day(3)).until(on_day(-2))), named(0..0));
        let mut paged = store.list(&Query::new().limit(300)).unwrap();
        store.conversation("d7").unwrap().label("seen", machine).unwrap();
        paged.extend(store.list(&Query::new().after(paged[299].cursor())).unwrap());
        assert_eq!(Vec::from_iter(paged.iter().map(|row| row.conversation_id.to_string())), named(-100..600));
    }
    assert_eq!(names(&store, Query::new().label("seen", "a").until(on_day(8))), ["d7"]);
    assert_eq!(names(&store, Query::new().without("seen").until(on_day(9)).limit(2)), ["d8", "d6"]);
}

fn upkeep_leaves_a_conversation_as_old_as_it_was(site: &Site) {
    let store = site.open("a");
    let times = || Vec::from_iter(store.list(&Query::new()).unwrap().iter().map(|row| row.active_at));
    for (name, time) in [("old", Some(on_day(1))), ("timeless", None), ("ahead", Some(on_day(99_999)))] {
        store.append(said(name, time)).unwrap();
    }
    let crashed = store.conversation("crashed").unwrap();
    let run = crashed.start_run("agent", "1.0.0").unwrap();
    let reply = run.message().unwrap();
    reply.flush().unwrap();
    let before = times();
    assert!(before[0] <= Timestamp::now() && before[3] == on_day(1));

    sleep(Duration::from_millis(20));
    crashed.recover().unwrap();
    for name in ["old", "timeless", "ahead", "timeless"] {
        store.conversation(name).unwrap().label("plan", "free").unwrap();
    }
    store.compact().unwrap();
    assert_eq!(times(), before);
    assert_eq!(names(&store, Query::new().status(Status::Failed)), ["crashed"]);
    assert_eq!(store.expire(&Expiry::older_than(Duration::MAX)).unwrap(), []);
    assert_eq!(store.expire(&Expiry::older_than(DAY)).unwrap(), [id("old")]);

    store.append(said("timeless", None)).unwrap();
    assert_eq!(names(&store, Query::new().limit(1)), ["timeless"]);
    assert!(times()[0] > before[0]);
}

fn a_call_that_awaits_approval_shows_in_the_status(site: &Site) {
    let store = site.open("a");
    let waiting = || names(&store, Query::new().status(Status::AwaitingIntervention));
    let [asked, saved] = ["asked", "saved"].map(|name| store.conversation(name).unwrap());
    let call = json!({"id": "x", "type": "function", "function": {"name": "pay", "arguments": "{}"}});
    asked.add(Provider::OpenAi, json!({"role": "assistant", "tool_calls": [call]})).unwrap();
    assert!(waiting().is_empty());

    asked.call("x").request_approval().unwrap();
    let part = json!({
        "type": "tool-pay", "toolCallId": "x", "state": "approval-requested", "input": {}, "approval": {"id": "a"}
    });
    saved.add(Provider::AiSdk, json!({"id": "m", "role": "assistant", "parts": [part]})).unwrap();
    assert_eq!(waiting(), ["saved", "asked"]);
    assert_eq!(asked.timeline().unwrap().status, Status::Idle);

    asked.call("x").approve(None).unwrap();
    saved.hide("m").unwrap();
    assert!(waiting().is_empty());
}

#[test]
fn a_time_of_opencodes_that_is_in_seconds_is_read_as_such() {
    let time_of = |timestamp: serde_json::Value| {
        let data = json!({"timestamp": timestamp, "sessionID": "ses_1"});
        let event = json!({"id": "evt_1", "type": "session.next.revert.cleared", "data": data});
        let line = json!({"kind": "session", "conversationId": "c", "event": event}).to_string();
        Event::from_json(&line).unwrap().occurred_at().unwrap().millis()
    };
    assert_eq!(time_of(json!(1_772_357_400)), 1_772_357_400_000);
    assert_eq!(time_of(json!(1_772_357_400.25)), 1_772_357_400_250);
    assert_eq!(time_of(json!(1_772_357_400_250_i64)), 1_772_357_400_250);
    assert_eq!(time_of(json!(5)), 5);
}
