//! Seeded fuzzing of the private parsers.

#[path = "../fuzz/private_parsers.rs"]
mod parsers;
#[path = "../fuzz/seeded.rs"]
mod seeded;

#[test]
fn every_parser_copes_with_its_samples_whole_and_damaged() {
    for (parser, check) in parsers::CHECKS {
        seeded::copes_with_its_samples_whole_and_damaged(parser, *check);
    }
}
