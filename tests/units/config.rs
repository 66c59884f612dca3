use std::time::Duration;

use resize_agent::internals::model::{Config, Strategy};

#[test]
fn an_empty_file_and_the_shipped_one_hold_the_defaults() {
    for text in
        ["", "# nothing yet\n", "{}", "---\n", "shrink:\n  # observe: 10s\n", include_str!("../../deploy/config.yaml")]
    {
        assert_eq!(Config::parse(text), Ok(Config::default()), "{text}");
    }
    assert!(Config::default().namespaces.covers("shop") && !Config::default().namespaces.covers("kube-system"));
}

#[test]
fn the_manual_shows_the_defaults() {
    let (_, block) = include_str!("../../docs/reference.md").split_once("```yaml config\n").unwrap();
    assert_eq!(Config::parse(block.split_once("```").unwrap().0), Ok(Config::default()));
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let config = Config::parse("\u{feff}shrink:\r\n  observe: 1m 30s\r\nqueue:\r\n  strategy: StrictFIFO\r\n").unwrap();
    assert_eq!((config.shrink.observe, config.queue.strategy), (Duration::from_secs(90), Strategy::StrictFifo));
}

#[test]
fn exclusion_wins_over_inclusion() {
    let namespaces = Config::parse("namespaces: {include: [a, b], exclude: [b]}").unwrap().namespaces;
    assert_eq!(["a", "b", "c"].map(|name| namespaces.covers(name)), [true, false, false]);
}

#[test]
fn each_mistake_is_named_in_one_line() {
    let long = "#".repeat(20_000);
    for (text, words) in [
        ("shrinks: {}", "shrinks"),
        ("shrink: {observ: 5s}", "observe"),
        ("shrink: {observe: 30}", "such as 30s"),
        ("shrink: {hold: 1m}", "shrink.hold"),
        ("shrink: {observe: 2h}", "shrink.history"),
        ("queue: {strategy: FIFO}", "BestEffortFIFO"),
        ("kueue: {}\nkueue: {}", "duplicate"),
        (&long, "16 KiB"),
    ] {
        let error = Config::parse(text).unwrap_err();
        assert!(error.contains(words) && !error.contains('\n'), "{text:.40}: {error}");
    }
}
