//! Lines of event JSON: whatever is accepted keeps its stored form, and every view can read it.
#![no_main]

use chatledger::{
    Context, ContextOptions, Event, Lifecycle, Outcome, Projection, Provider, Summary, Timeline, Transcript,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lifecycle = None;
    for event in text.lines().flat_map(Event::from_json) {
        let stored = Event::from_json(event.as_json()).unwrap();
        assert_eq!(stored.as_json(), event.as_json());
        let lifecycle = lifecycle.get_or_insert_with(|| Lifecycle::new(event.conversation_id().clone()));
        if lifecycle.append(event).is_ok() {
            assert_eq!(lifecycle.append(stored).unwrap().outcome, Outcome::Duplicate);
        }
    }
    let (mut transcript, mut timeline, mut summary) = <(Transcript, Timeline, Summary)>::default();
    for record in lifecycle.iter().flat_map(Lifecycle::records) {
        transcript.apply(record);
        timeline.apply(record);
        summary.apply(record);
    }
    assert_eq!(summary.message_count(), transcript.len());
    assert_eq!(serde_json::from_str::<Summary>(&serde_json::to_string(&summary).unwrap()).unwrap(), summary);
    serde_json::to_string(&(&transcript, timeline)).unwrap();
    for options in [Provider::OpenAi, Provider::Anthropic].map(ContextOptions::new) {
        serde_json::to_string(&[
            Context::of(&transcript, options),
            Context::of(&transcript, options.last(2)),
        ])
        .unwrap();
    }
});
