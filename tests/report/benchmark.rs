//! `cargo test --release --test report -- --ignored --nocapture`. `docs/performance.md` has the figures.

use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[test]
#[ignore = "a benchmark"]
fn a_week_of_three_hundred_workloads_and_of_ten_times_as_many() {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        ((usage.user_time() + usage.system_time()).num_seconds(), usage.max_rss() / 1024)
    };
    for workloads in [300, 3000] {
        let api = crate::load::cluster(workloads);
        let (began, (before, _)) = (Instant::now(), spent());
        let report = api.json(&format!("report -A --prometheus {}", api.url));
        let (seconds, (after, peak)) = (began.elapsed().as_secs(), spent());
        assert_eq!(report["total"]["pods"], 2 * workloads);
        println!(
            "{workloads} workloads: {seconds} s, {} s of CPU, {peak} MiB. Nodes: {}",
            after - before,
            report["nodes"]
        );
    }
}
