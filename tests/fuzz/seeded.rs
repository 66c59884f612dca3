//! Seeded fuzzing, with samples that are cut and spliced. `PROPTEST_CASES` makes it longer.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

pub fn seeded() -> ProptestConfig {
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

pub fn copes_with_its_samples_whole_and_damaged(parser: &str, check: fn(&str)) {
    let mut samples = samples(parser);
    samples.sort();
    samples.iter().map(String::as_str).for_each(check);
    let result = TestRunner::new(seeded()).run(&mutated(samples), |text| {
        check(&text);
        Ok(())
    });
    assert_eq!(result, Ok(()), "{parser}");
}
