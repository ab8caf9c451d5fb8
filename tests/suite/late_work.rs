//! Work that a deletion, an edit or a cancellation overtakes. The second store of each test is another process.

use std::thread;
use std::time::{Duration, Instant};

use chatledger::*;
use serde_json::json;

use crate::build::*;
use crate::site::Site;

on_both_logs!(
    work_that_began_before_a_deletion_is_refused,
    work_on_a_question_that_was_taken_back_is_refused_and_its_run_ends,
    a_reply_whose_question_was_hidden_ends_as_cancelled_and_shows_no_error,
    edits_that_spare_the_question_spare_the_work,
    a_reply_that_races_a_deletion_never_outlives_it,
    a_reader_that_resumes_gets_the_tombstone,
    a_silent_recording_hears_a_cancellation
);

const CHUNK: &str = r#"{"choices": [{"delta": {"content": "About that"}}]}"#;

/// One conversation, as two processes have it, with a question whose ID is `q`.
fn asked(site: &Site) -> (Conversation, Conversation) {
    let [ours, theirs] = ["a", "b"].map(|machine| site.open(machine).conversation("c").unwrap());
    ours.with_event_id("q".parse().unwrap()).user("A private question").unwrap();
    (ours, theirs)
}

fn pay(chat: &Conversation) -> OpenCall {
    let call = json!({"id": "x", "type": "function", "function": {"name": "pay", "arguments": "{}"}});
    chat.add(Provider::OpenAi, json!({"role": "assistant", "tool_calls": [call]})).unwrap();
    chat.open_calls().unwrap().pop().unwrap()
}

/// Begins each kind of work, and gives what tries to go on with all of it.
fn begin_work(chat: &Conversation) -> impl Fn() -> Vec<RefusalCode> {
    let call = chat.call(&pay(chat));
    let seen = chat.at(chat.position().unwrap());
    let run = chat.start_run("agent", "1.0.0").unwrap();
    let part = run.start_child(RunId::generate(), "helper", "1.0.0").unwrap();
    let reply = part.message().unwrap();
    let resumed = chat.resume_run(chat.start_run("agent", "1.0.0").unwrap().id()).unwrap();
    let silent = chat.record_stream(Provider::OpenAi).unwrap();
    let flowing = chat.record_stream(Provider::OpenAi).unwrap();
    flowing.push(CHUNK).and_then(|_| chat.label("after", "the chunk")).unwrap();
    move || {
        let outcomes = [
            call.answer("Paid").map(drop),
            call.approve(None).map(drop),
            seen.summarize("It was private.", 0).map(drop),
            seen.add(Provider::OpenAi, json!({"role": "assistant", "content": "Late"})).map(drop),
            seen.start_run("agent", "1.0.0").map(drop),
            reply.text("Late").and_then(|()| reply.flush()),
            run.message().map(drop),
            resumed.progress("late").map(drop),
            silent.push(CHUNK).and_then(|_| silent.finish()).map(drop),
            flowing.finish().map(drop),
        ];
        outcomes.map(|outcome| refusal(outcome).code()).into()
    }
}

fn work_that_began_before_a_deletion_is_refused(site: &Site) {
    let (ours, theirs) = asked(site);
    for is_used_again in [false, true] {
        ours.user("Another").unwrap();
        let go_on = begin_work(&ours);
        theirs.delete().unwrap();
        if is_used_again {
            theirs.user("A new start").unwrap();
            pay(&theirs);
        }
        let position = theirs.position().unwrap();
        assert_eq!(go_on(), [RefusalCode::ConversationDeleted; 10]);
        assert_eq!(theirs.position().unwrap(), position);
    }
    // Work that begins now belongs to the new history.
    ours.call(&ours.open_calls().unwrap()[0]).answer("Paid").unwrap();
    ours.start_run("agent", "1.0.0").unwrap().complete().unwrap();
}

fn work_on_a_question_that_was_taken_back_is_refused_and_its_run_ends(site: &Site) {
    let (ours, theirs) = asked(site);
    let edits: [fn(&Conversation) -> Result<Receipt>; 2] =
        [|chat| chat.rewind("q"), |chat| chat.record(Pop::new(1))];
    for edit in edits {
        let go_on = begin_work(&ours);
        edit(&theirs).unwrap();
        theirs.user("Another question").unwrap();
        assert_eq!(go_on(), [RefusalCode::PositionConflict; 10]);
        assert_eq!(theirs.transcript().all().unwrap().len(), 1);
        assert_eq!(
            (theirs.open_runs().unwrap(), theirs.summary().unwrap().status),
            (vec![], Status::Cancelled)
        );
    }
    assert_verifies(&site.open("b"));
}

fn a_reply_whose_question_was_hidden_ends_as_cancelled_and_shows_no_error(site: &Site) {
    let (ours, theirs) = asked(site);
    let reply = ours.start_run("agent", "1.0.0").unwrap().message().unwrap();
    theirs.hide("q").unwrap();
    assert_eq!(refusal(reply.finish()).code(), RefusalCode::PositionConflict);
    let MessageKind::Assistant(shown) = theirs.transcript().all().unwrap().pop().unwrap().kind else {
        panic!("the reply is not the last message")
    };
    assert_eq!((shown.finish.as_deref(), shown.error), (Some("cancelled"), None));
}

fn edits_that_spare_the_question_spare_the_work(site: &Site) {
    let (ours, theirs) = asked(site);
    ours.user("The real question").unwrap();
    let seen = ours.at(ours.position().unwrap());
    let reply = ours.start_run("agent", "1.0.0").unwrap().message().unwrap();
    theirs.user("Never mind").and_then(|_| theirs.pop()).unwrap();
    seen.summarize("Two questions", 0).unwrap();
    theirs.hide("q").unwrap();
    reply.text("An answer").and_then(|()| reply.finish()).unwrap();
    // A summary rests on all that it saw, and would bring the hidden message back.
    assert_eq!(refusal(seen.summarize("Two questions", 0)).code(), RefusalCode::PositionConflict);
}

fn a_reply_that_races_a_deletion_never_outlives_it(site: &Site) {
    let [ours, theirs] = ["a", "b"].map(|machine| site.open(machine));
    for round in 0..20 {
        let [chat, same] = [&ours, &theirs].map(|store| store.conversation(format!("c{round}")).unwrap());
        let question = chat.with_event_id("q".parse().unwrap()).user("Hello").unwrap();
        let run = chat.start_run("agent", "1.0.0").unwrap();
        let call = chat.call(&pay(&chat));
        thread::scope(|scope| {
            scope.spawn(|| while run.message().and_then(|reply| reply.finish()).is_ok() {});
            scope.spawn(|| while call.answer_preliminary("Paying").is_ok() {});
            scope.spawn(|| while chat.at(question.position).summarize("A greeting", 0).is_ok() {});
            same.follow(question.position.get() + 2 + round / 2).next().unwrap().unwrap();
            if round % 2 == 0 { same.delete().map(drop) } else { same.rewind("q").map(drop) }.unwrap();
        });
        match same.transcript().all() {
            Ok(messages) => assert_eq!((round % 2, messages), (1, vec![])),
            Err(error) => assert_eq!((round % 2, error.code()), (0, "not_found")),
        }
    }
}

fn a_reader_that_resumes_gets_the_tombstone(site: &Site) {
    let (ours, theirs) = asked(site);
    let read =
        |after| Vec::from_iter(ours.records(after).unwrap().map(|record| record.unwrap().position.get()));
    theirs.user("More").and_then(|_| theirs.delete()).unwrap();
    assert_eq!((read(1), read(2)), (vec![3], vec![3]));
    assert!(matches!(ours.records(1).unwrap().next().unwrap().unwrap().event.body(), Body::Deleted(_)));
    theirs.user("A new start").unwrap();
    assert_eq!((read(0), read(1), read(3)), (vec![4], vec![3, 4], vec![4]));
    assert_eq!(ours.follow(1).next().unwrap().unwrap().position.get(), 3);
    theirs.start_run("agent", "1.0.0").unwrap();
    let mut timeline = ours.follow_timeline(1);
    assert_eq!(refusal(timeline.next().unwrap()).code(), RefusalCode::ConversationDeleted);
    assert_eq!(timeline.next().unwrap().unwrap().0.get(), 5);
}

fn a_silent_recording_hears_a_cancellation(site: &Site) {
    let (ours, theirs) = asked(site);
    let stream = ours.record_stream(Provider::OpenAi).unwrap();
    stream.push(CHUNK).unwrap();
    let run = ours.start_run("agent", "1.0.0").unwrap();
    let reply = run.message().unwrap();
    for id in ["started", "waiting"] {
        reply.tool_call(id, "pay", json!({}), Redaction::NotRequired).unwrap();
    }
    assert!(!stream.should_stop());

    let once = theirs.by("Zoë").with_event_id("stop-1".parse().unwrap());
    assert_eq!(once.cancel().unwrap().len(), 2);
    assert_eq!(theirs.cancel().unwrap(), []);
    let patience = Instant::now() + Duration::from_secs(60);
    while !(stream.should_stop() && run.should_stop()) {
        assert!(Instant::now() < patience, "the runs have not heard");
        thread::sleep(Duration::from_millis(10));
    }
    let stopped = stream.fail("connection-lost").unwrap();
    assert_eq!((stopped.failure.as_deref(), stopped.error), (Some("cancelled"), None));
    reply.tool_result("started", "Paid", Redaction::NotRequired).unwrap();
    reply.fail("cancelled").and_then(|_| run.fail("cancelled")).unwrap();

    let shown = serde_json::to_value(theirs.transcript().all().unwrap()).unwrap();
    assert_eq!([&shown[1]["content"][0]["text"], &shown[1]["finish"]], ["About that", "cancelled"]);
    assert_eq!([&shown[1]["error"], &shown[2]["error"]], [&json!(null); 2]);
    assert_eq!(shown[2]["content"][0]["state"]["result"], "Paid");
    assert_eq!((theirs.open_calls().unwrap().len(), theirs.runnable_calls().unwrap()), (1, vec![]));
    assert_eq!(theirs.summary().unwrap().status, Status::Cancelled);
    assert_eq!(lines(&site.open("b"), "c").iter().filter(|line| line.contains(r#""by":"Zoë""#)).count(), 2);

    // The same request again spares the next reply, and a new one ends that even if its process has died.
    ours.start_run("agent", "1.0.0").unwrap();
    assert_eq!((once.cancel().unwrap().len(), theirs.cancel().unwrap().len()), (0, 1));
    theirs.recover().unwrap();
    assert_eq!(theirs.summary().unwrap().status, Status::Cancelled);
}

/// An edit and a later token of one process may come to share a commit.
#[cfg(feature = "tokio")]
#[test]
fn an_edit_that_is_only_queued_fences_the_work_behind_it() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    for round in 0..20 {
        let chat = store.conversation(format!("c{round}")).unwrap();
        chat.user("Hello").unwrap();
        let run = chat.start_run("agent", "1.0.0").unwrap().to_async();
        drop((chat.to_async().label("busy", "yes"), chat.to_async().record(Pop::new(1))));
        assert_eq!(refusal(run.message().wait()).code(), RefusalCode::PositionConflict);
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_stops_recording_when_another_process_cancels_or_deletes() {
    use std::io::Write;

    for (overtaking, status) in [("cancel c", 0), ("delete c", 1)] {
        let dir = tempfile::tempdir().unwrap();
        let chat = Store::open(&dir).unwrap().conversation("c").unwrap();
        chat.user("Hello").unwrap();
        let mut recorder = crate::binary::command(dir.path(), "record c --from openai").spawn().unwrap();
        // Its input stays open, as that of a provider which has gone silent.
        let mut input = recorder.stdin.take().unwrap();
        writeln!(input, "data: {CHUNK}\n").unwrap();
        chat.follow(3).next().unwrap().unwrap();
        crate::binary::run(dir.path(), overtaking, "").ok();
        assert_eq!(recorder.wait().unwrap().code(), Some(status));
        assert_eq!(
            chat.summary().ok().map(|summary| summary.status),
            (status == 0).then_some(Status::Cancelled)
        );
    }
}
