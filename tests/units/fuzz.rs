//! Seeded fuzzing of the parsers, with valid samples that are cut and spliced. `PROPTEST_CASES` makes it longer.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use resize_agent::model::{Bytes, Config, MilliCpu, Status, quantity, resources_map};

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..ProptestConfig::default() }
}

fn mutated(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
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

fn is_one_plain_line(error: &str) -> bool {
    error.len() < 2000 && !error.chars().any(char::is_control)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_printed_reads_back_the_same(value in 0..=i64::MAX.unsigned_abs(), shift in 0..63_u32) {
        let value = value >> shift << (shift / 2);
        prop_assert_eq!(quantity::stored_memory(&Bytes(value).to_string()), Ok(Bytes(value)));
        prop_assert_eq!(quantity::stored_cpu(&MilliCpu(value).to_string()), Ok(MilliCpu(value)));
    }

    #[test]
    fn quantities(text in mutated(&["1.5Gi", "2e8", "500m", "0.001", "7Ei", "1e-32768"])) {
        for error in quantity::memory(&text).err().into_iter().chain(quantity::cpu(&text).err()) {
            prop_assert!(is_one_plain_line(&error.to_string()), "{error:?}");
        }
    }

    #[test]
    fn resources_maps(text in mutated(&[
        r#"{"app": {"requests": {"cpu": 0.5}, "limits": {"memory": "4Gi"}}}"#,
        "a: &x\n  limits:\n    cpu: 2\nb: *x\n",
        "cpu=2,memory=4Gi",
    ])) {
        match resources_map::parse(&text) {
            Ok(sizes) => prop_assert_eq!(serde_json::from_value(serde_json::json!(sizes)).ok(), Some(sizes)),
            Err(error) => prop_assert!(is_one_plain_line(&error), "{error:?}"),
        }
        prop_assert!(resources_map::parse_list(&text).err().is_none_or(|error| is_one_plain_line(&error)));
    }

    #[test]
    fn config_files(text in mutated(&["shrink: {observe: 30s, history: 1h}\nnamespaces:\n  include: [a]\n"])) {
        prop_assert!(Config::parse(&text).err().is_none_or(|error| is_one_plain_line(&error)));
    }

    #[test]
    fn status_annotations(text in mutated(&[include_str!("../fixtures/status-v1.json")])) {
        if let Ok(status) = serde_json::from_str::<Status>(&text) {
            prop_assert_eq!(serde_json::from_value(serde_json::json!(status)).ok(), Some(status));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn journal_entries(text in mutated(&[include_str!("../fixtures/journal-v1.json")])) {
        use resize_agent::cgroup::journal::Entry;
        if let Ok(entry) = Entry::parse(text.as_bytes()) {
            prop_assert!(entry.cgroup.is_relative() && entry.cgroup.iter().all(|part| part != ".."));
            prop_assert_eq!(Entry::parse(&serde_json::to_vec(&entry).unwrap()), Ok(entry));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn cgroup_files(text in mutated(&[
        "max 100000\n",
        "41700 100000\n",
        "active_file 1\ninactive_file 18446744073709551615\nfile_dirty 0\nfile_writeback 0\n",
        "some avg10=0.00 avg60=0.00 avg300=0.00 total=7\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=3\n",
    ])) {
        use resize_agent::cgroup::files;
        prop_assert!(files::cpu_max(&text).is_none_or(|max| !max.period.is_zero()));
        prop_assert!(files::memory_stat(&text).is_none() || text.contains("file_writeback "));
        prop_assert!(files::memory_pressure(&text).is_none() || text.contains("total="));
        prop_assert!(files::memory_limit(&text).is_none() || !text.trim().contains(' '));
    }
}
