//! The index against a full replay, on random conversations.

#[path = "../../../tests/common/chatter.rs"]
mod chatter;

use super::{MessageOps, NeedsEarlierOps, OpenMessages, Outline, Overview, Selection};
use crate::context::{Context, ContextOptions, Excerpt, Window, estimator, fit};
use crate::event::{Event, Position, Record};
use crate::message::Provider;
use crate::projection::{Message, Projection, Summary, Transcript};

fn records(seed: u64) -> Vec<Record> {
    let generate = if seed.is_multiple_of(2) { chatter::conversation } else { chatter::edited_conversation };
    let lines = generate("c", seed, 250);
    (1..).zip(lines).map(|(position, line)| Record::new(position, Event::from_json(&line).unwrap())).collect()
}

fn ops(records: &[Record]) -> MessageOps {
    let mut ops = MessageOps::default();
    records.iter().for_each(|record| ops.push(record.position, &record.event));
    ops
}

fn replay(records: &[Record]) -> Transcript {
    let mut transcript = Transcript::default();
    records.iter().for_each(|record| transcript.apply(record));
    transcript
}

fn build(mut selection: Selection, records: &[Record]) -> Vec<Message> {
    for range in selection.ranges() {
        let chosen = &records[range.start().get() as usize - 1..range.end().get() as usize];
        chosen.iter().for_each(|record| selection.apply(record));
    }
    selection.finish()
}

fn position(count: usize) -> Position {
    Position::from(count as u64)
}

fn whole_outline(records: &[Record]) -> Outline {
    Outline::of([&ops(records)], Position::ZERO, position(records.len()), &Overview::default(), |_| false)
}

/// An outline of the records after the first `skipped`, with an overview from somewhere among them.
fn partial_outline(records: &[Record], skipped: usize, at: usize, rng: &mut fastrand::Rng) -> Outline {
    let seam = rng.usize(skipped..=records.len());
    let pages = [ops(&records[skipped..seam]), ops(&records[seam..])];
    let overview = whole_outline(&records[..rng.usize(skipped..=at)]).overview().unwrap();
    let earlier: Vec<_> = ops(&records[..skipped]).introduced_keys().collect();
    Outline::of(&pages, position(skipped), position(at), &overview, |key| earlier.contains(&key))
}

#[test]
fn whatever_an_outline_answers_is_what_a_full_replay_gives() {
    let [mut pages, mut overviews, mut windows, mut open_lists] = [0; 4];
    for seed in 0..140 {
        let records = records(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..20 {
            let at = rng.usize(2..=records.len());
            let outline = partial_outline(&records, rng.usize(1..at), at, &mut rng);
            let transcript = replay(&records[..at]);
            let whole: Vec<_> = transcript.messages().cloned().collect();

            let made: Vec<_> = outline.router.list.visible().collect();
            assert_eq!(
                build(outline.select(&made), &records),
                whole[whole.len() - made.len()..],
                "seed {seed}"
            );

            let before = position(rng.usize(1..at + 20));
            let count = rng.usize(1..8);
            if let Some(page) = outline.page(before, count) {
                let earlier = &whole[..whole.partition_point(|message| message.position < before)];
                assert_eq!(
                    build(page, &records),
                    earlier[earlier.len().saturating_sub(count)..],
                    "seed {seed}"
                );
                pages += 1;
            }
            if let Some(page) = outline.items(before, count) {
                let expected = whole_outline(&records[..at]).items(before, count).unwrap();
                assert_eq!(page.given, expected.given, "seed {seed}");
                assert_eq!(
                    build(page.never_given, &records),
                    build(expected.never_given, &records),
                    "seed {seed}"
                );
            }
            if let Some(overview) = outline.overview() {
                assert_eq!(Some(overview), whole_outline(&records[..at]).overview(), "seed {seed}");
                overviews += 1;
            }
            let open_at = |at| whole_outline(&records[..at]).open_messages(&OpenMessages::default()).unwrap();
            if let Some(open) = outline.open_messages(&open_at(rng.usize(..=at))) {
                assert_eq!(open, open_at(at), "seed {seed}");
                assert!(build(open.select(), &records).iter().all(|it| whole.contains(it)), "seed {seed}");
                open_lists += 1;
            }
            if let Some(shows) = outline.shows(before) {
                assert_eq!(shows, whole.iter().any(|message| message.position == before), "seed {seed}");
            }
            if let Some(count) = outline.count_made_up_to(before) {
                assert_eq!(count, whole.partition_point(|it| it.position <= before) as u64, "seed {seed}");
            }
            let target = rng.choice(Vec::from_iter(Provider::all().filter(|it| it.is_target()))).unwrap();
            let options =
                ContextOptions::new(target).last(if rng.u8(..5) == 0 { usize::MAX } else { count - 1 });
            let read = |options| {
                let window =
                    Window::choose(&outline.router, &outline.past().ok_or(NeedsEarlierOps)?, options)?;
                let mut messages = build(Selection::of_landmarks(window.landmarks()), &records);
                messages.extend(build(outline.select(&window.slots()), &records));
                Ok::<_, NeedsEarlierOps>(Excerpt { window, messages })
            };
            if let Ok(context) = fit(options, estimator(options), read) {
                assert_eq!(context, Context::of(&transcript, options), "seed {seed}");
                windows += 1;
            }
        }
    }
    let answers = [pages, overviews, windows, open_lists];
    assert!(answers.iter().all(|count| *count > 300), "{answers:?} test too little");
}

#[test]
fn the_summary_counts_the_transcript_and_survives_its_checkpoints() {
    for seed in 0..70 {
        let mut transcript = Transcript::default();
        let mut summary = Summary::default();
        let mut restored = Summary::default();
        for record in records(seed) {
            transcript.apply(&record);
            summary.apply(&record);
            restored.apply(&record);
            if record.position.get() % 16 == 0 {
                restored = serde_json::from_str(&serde_json::to_string(&restored).unwrap()).unwrap();
            }
            assert_eq!(summary.message_count(), transcript.messages().count(), "seed {seed}");
            assert_eq!(transcript.len(), restored.message_count(), "seed {seed}");
        }
        assert_eq!(summary, restored, "seed {seed}");
    }
}

/// Streams with all that can come between their deltas, and with final forms of each placement.
fn streams(rng: &mut fastrand::Rng) -> Vec<Record> {
    const RUN: &str = "0190a0b0-0000-7000-8000-000000000001";
    let content = |message, kind: &str, facts: &str| {
        let facts =
            format!(r#""facts":{{"messageId":"{message}"{facts}}},"redaction":{{"kind":"not-required"}}"#);
        ("content", format!(r#""kind":"interaction.message.{kind}","sequence":1,"runId":"{RUN}",{facts}"#))
    };
    let whole = |id, format: &str, message: &str| {
        ("message", format!(r#""runId":"{RUN}","messageId":"{id}","format":"{format}","message":{message}"#))
    };
    let mut events = vec![content("a", "started", ""), content("b", "started", "")];
    while events.len() < 80 {
        let id = if rng.usize(..8) == 0 { "b" } else { "a" };
        let call = format!(r#","toolCallId":"c{}","toolName":"t""#, rng.usize(..3));
        let text = format!(r#","text":"{}""#, rng.choice(["x", "y", r"\ud83d", r"\ude00"]).unwrap());
        events.push(match rng.usize(..20) {
            0 => content(id, "tool.call", &format!(r#"{call},"projectedInput":{{}}"#)),
            1 => content(id, "tool.result", &format!(r#"{call},"projectedResult":1,"isError":false"#)),
            2 => whole(id, "openai", r#"{"role":"assistant","content":"Whole"}"#),
            3 => whole(
                id,
                "openai-responses",
                r#"{"type":"function_call","call_id":"c1","name":"t","arguments":"{}"}"#,
            ),
            4 => whole(id, "ai-sdk", &format!(r#"{{"id":"{id}","role":"assistant","parts":[]}}"#)),
            5..8 => content(id, "reasoning.delta", &text),
            _ => content(id, "text.delta", &text),
        });
    }
    let record = |(position, (kind, fields)): (u64, (&str, String))| {
        let is_masked = kind == "content" && rng.usize(..150) == 0;
        let mask = if is_masked { format!(r#","redacted":"{}""#, "0".repeat(64)) } else { String::new() };
        let event = format!(
            r#"{{"eventId":"{}","occurredAt":"2026-01-01T00:00:00.{position:03}Z",{fields}}}"#,
            crate::Uuid::generate()
        );
        let line = format!(r#"{{"kind":"{kind}","conversationId":"c","event":{event}{mask}}}"#);
        Record::new(position, Event::restore(&line).unwrap())
    };
    (1..).zip(events).map(record).collect()
}

#[test]
fn a_stream_is_built_without_the_deltas_that_its_final_form_replaces() {
    let mut skipped = 0;
    for seed in 0..100 {
        let records = streams(&mut fastrand::Rng::with_seed(seed));
        for at in (10..=records.len()).step_by(10) {
            let selection = whole_outline(&records[..at]).select(&[0, 1]);
            let read = selection.ranges().into_iter().map(|range| range.end().next().since(*range.start()));
            skipped += at as u64 - read.sum::<u64>();
            let whole = Vec::from_iter(replay(&records[..at]).messages().take(2).cloned());
            assert_eq!(build(selection, &records), whole, "seed {seed}");
        }
    }
    assert!(skipped > 8000, "only {skipped} were skipped");
}

#[test]
fn appended_stretches_equal_one_in_which_deltas_are_merged() {
    for seed in 0..14 {
        let records = records(seed);
        let whole = ops(&records);
        let mut joined = MessageOps::default();
        records.chunks(3).for_each(|chunk| joined.append(ops(chunk)));
        assert_eq!(joined, whole);
        assert!(seed % 7 == 0 || whole.0.iter().any(|entry| entry.count > 2), "seed {seed}");
    }
}
