//! The index against a full replay, on random conversations.

#[path = "../../../tests/common/chatter.rs"]
mod chatter;

use super::{Cues, Outline, Selection};
use crate::event::{Event, Position, Record};
use crate::projection::{Message, Projection, Summary, Transcript};

fn records(seed: u64) -> Vec<Record> {
    let lines = chatter::conversation("c", seed, 250);
    (1..).zip(lines).map(|(position, line)| Record::new(position, Event::from_json(&line).unwrap())).collect()
}

fn cues(records: &[Record]) -> Cues {
    let mut cues = Cues::default();
    records.iter().for_each(|record| cues.push(record.position, &record.event));
    cues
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

#[test]
fn every_page_is_that_slice_of_a_full_replay() {
    let (mut from_a_suffix, mut inconclusive) = (0, 0);
    for seed in 0..140 {
        let (records, mut rng) = (records(seed), fastrand::Rng::with_seed(seed));
        for _ in 0..25 {
            let at = rng.usize(1..=records.len());
            let (start, seam) =
                (if rng.u8(..4) == 0 { 0 } else { rng.usize(..at) }, rng.usize(..=records.len()));
            let runs = [cues(&records[start..seam.max(start)]), cues(&records[seam.max(start)..])];
            let Some(outline) = Outline::of(&runs, Position::from(at as u64), start == 0) else {
                assert_ne!(start, 0);
                inconclusive += 1;
                continue;
            };
            let whole = replay(&records[..at]).into_messages();
            let (before, count) = (Position::from(rng.u64(1..at as u64 + 20)), rng.usize(..8));
            let earlier = &whole[..whole.partition_point(|message| message.position < before)];
            if let Some(page) = outline.page(before, count) {
                assert_eq!(
                    build(page, &records),
                    earlier[earlier.len().saturating_sub(count)..],
                    "seed {seed}"
                );
                from_a_suffix += usize::from(start > 0 && count > 0);
            }
            // All that a suffix made is exact, not just the newest.
            let made: Vec<_> = outline.router.roll.visible().collect();
            let since = whole.partition_point(|message| message.position.get() <= start as u64);
            assert_eq!(build(outline.select(&made), &records), whole[since..], "seed {seed}");
        }
    }
    assert!(from_a_suffix > 200 && inconclusive > 200, "{from_a_suffix} and {inconclusive} test too little");
}

#[test]
fn the_summary_counts_the_transcript_and_survives_its_checkpoints() {
    for seed in 0..70 {
        let (mut transcript, mut summary, mut restored) = <(Transcript, Summary, Summary)>::default();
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

#[test]
fn appended_runs_equal_one_run_in_which_deltas_are_merged() {
    for seed in 0..14 {
        let records = records(seed);
        let (whole, mut joined) = (cues(&records), Cues::default());
        records.chunks(3).for_each(|chunk| joined.append(cues(chunk)));
        assert_eq!(joined, whole);
        assert!(seed % 7 == 0 || whole.0.iter().any(|entry| entry.count > 2), "seed {seed}");
    }
}
