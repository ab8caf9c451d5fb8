//! Any file: no importer panics, and how the input is cut into reads changes nothing.
#![no_main]

use std::io::Read;

use chatledger::{Anchor, Import, Provider};

fn outcome(import: Import<'_>) -> Vec<String> {
    import
        .flatten()
        .map(|(place, event)| format!("{place}: {:?}", event.map(|it| it.as_json().to_owned())))
        .collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (first, second) =
        bytes.split_at(bytes.last().map_or(0, |last| bytes.len() * usize::from(*last) / 256));
    assert_eq!(outcome(Import::events(bytes)), outcome(Import::events(first.chain(second))));
    for provider in [Provider::OpenAi, Provider::Anthropic] {
        outcome(Import::histories(provider, bytes).default_name("c".parse().unwrap()));
    }
    let _ = Anchor::read_all(bytes);
    let file = std::env::temp_dir().join(format!("chatledger-fuzz-{}", std::process::id()));
    std::fs::write(&file, bytes).unwrap();
    outcome(Import::opencode(&file).unwrap());
    std::fs::remove_file(file).unwrap();
});
