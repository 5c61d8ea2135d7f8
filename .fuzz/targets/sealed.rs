#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nodeboot::fuzzing::sealed_file(bytes));
