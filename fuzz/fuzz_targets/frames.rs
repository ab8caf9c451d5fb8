//! Frames, directories and the manifest: recovery, reading and salvage never panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| chatledger::fuzz::log(bytes));
