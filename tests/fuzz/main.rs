//! Coverage-guided fuzzing of the parser that `FUZZ_PARSER` names. `tests/fuzz/run` builds and runs it.
#![no_main]

mod parsers;

use std::sync::LazyLock;

static CHECK: LazyLock<parsers::Check> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_PARSER").expect("FUZZ_PARSER is set");
    parsers::CHECKS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_PARSER names a parser").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(&String::from_utf8_lossy(bytes)));
