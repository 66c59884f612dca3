//! Seeded fuzzing of the parsers, with samples that are cut and spliced. `PROPTEST_CASES` makes it longer.

#[path = "../fuzz/parsers.rs"]
mod parsers;

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use resize_agent::model::{Bytes, MilliCpu, quantity};

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..ProptestConfig::default() }
}

fn mutated(samples: Vec<String>) -> impl Strategy<Value = String> {
    let piece = prop_oneof![r#"[-+.eE0-9{}\[\]:,"'&*!|>#?= \n\t\\]{0,4}"#, "9{1,45}", "\\PC{0,2}", "[\\x00-\\x1f]"];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..6_usize, piece), 1..5);
    (prop::sample::select(samples), edits).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for (place, cut, piece) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + cut), piece.chars());
        }
        text.into_iter().collect()
    })
}

fn samples(parser: &str) -> Vec<String> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/samples").join(parser)).unwrap();
    files.map(|file| String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned()).collect()
}

#[test]
fn every_parser_copes_with_its_samples_whole_and_damaged() {
    for (parser, check) in parsers::CHECKS {
        let mut samples = samples(parser);
        samples.sort();
        samples.iter().map(String::as_str).for_each(check);
        let result = TestRunner::new(seeded()).run(&mutated(samples), |text| {
            check(&text);
            Ok(())
        });
        assert_eq!(result, Ok(()), "{parser}");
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
