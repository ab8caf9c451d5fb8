//! No checkpoint makes a read or an append panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| chatledger::fuzz::checkpoints(bytes));
