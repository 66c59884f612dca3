use resize_agent::internals::model::{Bytes, MilliCpu, quantity};

#[test]
fn memory_is_exact_and_rounds_up() {
    let cases = [
        ("1.5Gi", 1_610_612_736),
        ("1.2Gi", 1_288_490_189),
        ("1288490188800m", 1_288_490_189),
        ("2e8", 200_000_000),
        ("2E+8", 200_000_000),
        ("500M", 500_000_000),
        (".5Gi", 536_870_912),
        ("+64.Mi", 67_108_864),
        (" 256Mi\r", 268_435_456),
        ("9007199254740993", 9_007_199_254_740_993),
        ("1E", 1_000_000_000_000_000_000),
    ];
    for (text, bytes) in cases {
        assert_eq!(quantity::memory(text), Ok(Bytes(bytes)), "{text}");
    }
}

#[test]
fn cpu_is_exact_and_rounds_up() {
    for (text, milli) in
        [("0.5", 500), ("0.1", 100), ("1.005", 1005), ("417m", 417), ("0.0001", 1), ("1e-99", 1), ("2", 2000)]
    {
        assert_eq!(quantity::cpu(text), Ok(MilliCpu(milli)), "{text}");
    }
}

#[test]
fn a_slip_gets_the_likely_meaning() {
    for (text, hint) in
        [("512m", "512Mi"), ("512", "512Mi"), ("4", "4Gi"), ("4GB", "4Gi"), ("4 Gi", "4Gi"), ("512mi", "512Mi")]
    {
        let error = quantity::memory(text).unwrap_err().to_string();
        assert!(error.ends_with(&format!("did you mean {hint}?")), "{text}: {error}");
    }
    assert!(quantity::cpu("500M").unwrap_err().to_string().ends_with("did you mean 500m?"));
}

#[test]
fn nonsense_is_refused() {
    for text in
        ["", "Mi", ".", "1,5Gi", "1.2.3", "-1Gi", "--1", "1e", "1e400", "9Ei", "0x10", "１Gi", &"9".repeat(100_000)]
    {
        assert!(quantity::memory(text).is_err(), "{text:.20}");
    }
}

#[test]
fn an_absurd_value_that_the_api_server_stored_still_counts() {
    assert_eq!(quantity::stored_cpu("1e30"), Ok(MilliCpu(i64::MAX.unsigned_abs())));
}
