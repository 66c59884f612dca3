//! Seeded fuzzing of the parsers.

#[path = "../fuzz/parsers.rs"]
pub mod parsers;
#[path = "../fuzz/seeded.rs"]
mod seeded;

use proptest::prelude::*;
use resize_agent::internals::model::{Bytes, MilliCpu, quantity};

use self::seeded::seeded;

#[test]
fn every_parser_copes_with_its_samples_whole_and_damaged() {
    for (parser, check) in parsers::CHECKS {
        seeded::copes_with_its_samples_whole_and_damaged(parser, *check);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_printed_reads_back_the_same(value in 0..=i64::MAX.unsigned_abs(), shift in 0..63_u32) {
        let value = value >> shift << (shift / 2);
        prop_assert_eq!(quantity::stored_memory(&Bytes(value).to_string()), Ok(Bytes(value)));
        prop_assert_eq!(quantity::stored_cpu(&MilliCpu(value).to_string()), Ok(MilliCpu(value)));
    }
}
