//! Every codec gives back the very bytes, and no stored bytes make it panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| chatledger::fuzz::codecs(bytes));
