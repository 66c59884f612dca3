//! `replay`, and the files that people give it.

use std::fmt::Write;

use super::api::{Api, mentions_in_order};

const REQUESTS: &str = "--requests cpu=2,memory=2Gi";

fn replay_with(file: &[u8], policy: &str, args: &str) -> Result<String, String> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("use.csv"), file).unwrap();
    std::fs::write(directory.path().join("policy.yaml"), policy).unwrap();
    let mut command = Api::command(env!("CARGO_BIN_EXE_kubectl-resize"));
    let output = command.current_dir(&directory).args(["replay", "use.csv"]).args(args.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Six hours in which memory doubles after the fifth. `row` gets the minute, the millicores and the MiB.
fn file(header: &str, row: impl Fn(u64, u64, u64) -> String) -> String {
    (0..72).fold(header.to_owned(), |mut text, index| {
        write!(text, "\n{}", row(index * 5, 250, if index < 60 { 400 } else { 800 })).unwrap();
        text
    })
}

fn clean() -> String {
    file("seconds,cpu,memory", |minute, cpu, memory| format!("{},{cpu}m,{memory}Mi", minute * 60))
}

/// The requests of each row.
fn requests(file: &[u8], policy: &str, args: &str) -> Vec<String> {
    let printed = replay_with(file, policy, &format!("{args} -o csv")).unwrap();
    printed.lines().map(|line| line.split(',').skip(3).take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_row_has_the_size_from_before_it_was_seen() {
    let rows = requests(clean().as_bytes(), "", REQUESTS);
    assert_eq!((rows.len(), &*rows[0]), (73, "cpu_request memory_request"));
    let [learning, lowered, surprised, grown] = [25, 26, 61, 62].map(|row| &*rows[row]);
    assert_eq!([learning, lowered], ["2.000 2147483648", "0.313 524288000"]);
    assert!(surprised == lowered && grown.ends_with(" 1006632960"), "{surprised} {grown}");
}

#[test]
fn the_summary_has_both_scores_and_a_plot_that_fits() {
    let said = replay_with(clean().as_bytes(), "", REQUESTS).unwrap();
    let words = ["72 samples over 5h. Resizes: 2.", "cpu", "as given", "87.50%", "right-sized", "memory", "1.39%", "█"];
    mentions_in_order(&said, &words);
    assert!(said.lines().all(|line| line.chars().count() <= 80), "{said}");
}

#[test]
fn exports_give_what_the_clean_file_gives() {
    let clock = |minute: u64| format!("{:02}:{:02}:00", minute / 60, minute % 60);
    let excel =
        file("\u{feff}sep=;\r\nMemory;CPU;Seconds\r", |minute, _, mib| format!("{};0,25;{}\r", mib << 20, minute * 60));
    let exports = [
        excel.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        excel.into_bytes(),
        file("\"Time\",\"cpu\",\"memory\"", |minute, _, mib| format!("2026-03-01 {},0.25,{mib} MiB", clock(minute)))
            .into(),
        file("timestamp\tpod\tcpu\tmem", |minute, _, mib| {
            format!("2026-03-01T{}+02:00\tdb\t2.5e-01\t{mib}Mi", clock(minute))
        })
        .into(),
        file("\ntime, cpu, memory", |minute, _, mib| {
            format!("{}, .25, {mib}Mi\n", 1_800_000_000_000 + minute * 60_000)
        })
        .into(),
        file("time,cpu,memory", |minute, _, mib| format!("{}000000,.25,{mib}Mi", 1_800_000_000 + minute * 60)).into(),
    ];
    for export in exports {
        assert_eq!(requests(&export, "", REQUESTS), requests(clean().as_bytes(), "", REQUESTS));
    }
}

#[test]
fn a_gap_is_no_low_use_and_no_time_watched() {
    let holes = clean().replace("\n600,250m,400Mi", "\n600,NaN,").replace("\n900,250m,400Mi", "\n900");
    assert_eq!(requests(holes.as_bytes(), "", REQUESTS)[..61], requests(clean().as_bytes(), "", REQUESTS)[..61]);
    let away = file("seconds,cpu,memory", |minute, _, _| format!("{},1,1Gi", minute * 60 + minute.min(5) * 86_400));
    assert_eq!(requests(away.as_bytes(), "", REQUESTS)[20], "2.000 2147483648");
    assert!(replay_with(away.as_bytes(), "", REQUESTS).unwrap().contains("the rows cover 5h"));
}

#[test]
fn rows_may_be_hours_apart_and_a_few_may_be_tiny() {
    let sparse = file("seconds,cpu,memory", |minute, _, _| {
        format!("{},1,{}", minute * 1440, if minute == 100 { 524_288 } else { 1 << 30 })
    });
    assert_eq!(requests(sparse.as_bytes(), "", REQUESTS)[3], "1.250 1342177280");
}

#[test]
fn a_smooth_daily_cycle_is_followed_in_large_steps() {
    let week = (0..7 * 288).fold(String::from("seconds,cpu,memory"), |mut text, slot| {
        let wave = (f64::from(slot) * std::f64::consts::TAU / 288.0).sin();
        write!(text, "\n{},{:.3},{:.0}Mi", slot * 300, 1.0 + 0.7 * wave, 1000.0 + 300.0 * wave).unwrap();
        text
    });
    let mut sizes = requests(week.as_bytes(), "", REQUESTS).split_off(5 * 288);
    sizes.dedup();
    assert!(sizes.len() <= 2 * 25, "{}", sizes.len());
}

#[test]
fn a_bad_file_is_refused_by_its_line_and_its_cause() {
    for (text, cause) in [
        ("", "it is empty"),
        ("0,1,1Gi\n", "no column \"seconds\""),
        ("time,cpu,cpu,memory\n", "two columns for cpu"),
        ("seconds,cpu,memory\n", "no row"),
        ("seconds,cpu,memory\n0,1,400\n", "line 2: memory: \"400\" is less than 1Mi; if the column is in MiB"),
        ("seconds,cpu,memory\n0,-1,1Gi\n", "line 2: cpu: \"-1\" is negative"),
        ("seconds,cpu,memory\n0,0,25,1Gi\n", "4 values"),
        ("seconds;cpu;memory\n0;1;1,024Mi\n", "separator of thousands"),
        ("\nseconds,cpu,memory\n5,1,1Gi\n5,1,1Gi\n", "line 4: its time, \"5\", is not after"),
        ("seconds,cpu,memory\nnoon,1,1Gi\n", "is not a time"),
        ("seconds,cpu,memory\n\u{1b}[31m,1,1Gi\n", "\"\\u{1b}[31m\" is not a time"),
    ] {
        let said = replay_with(text.as_bytes(), "", REQUESTS).unwrap_err();
        assert!(said.contains("use.csv") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_policy_bounds_it_and_a_mistake_in_one_is_named() {
    let args = "--requests cpu=2,memory=2Gi --limits cpu=2,memory=2Gi --policy policy.yaml";
    for (block, lowered) in
        [("{learn: 10m}", "0.500 2147483648"), ("{learn: 10m, guaranteed: true, min: {cpu: 1}}", "1.000 524288000")]
    {
        let policy = format!("kind: ResizePolicy\nspec:\n  rightSize: {block}\n");
        assert_eq!(requests(clean().as_bytes(), &policy, args)[5], lowered);
    }
    for (policy, cause) in [
        ("spec: {}", "no spec.rightSize"),
        ("spec: {rightSize: {lern: 1h}}", "no key \"lern\""),
        ("spec: {rightSize: {min: {ram: 1Gi}}}", "rightSize.min has no key"),
        ("spec: {rightSize: {mode: Never}}", "nothing to try"),
    ] {
        assert!(replay_with(clean().as_bytes(), policy, args).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn under_an_hpa_it_shows_replicas_and_requests_beside_a_twin() {
    let policy = "spec: {rightSize: {learn: 10m, horizon: 1h}}\n---\n\
                  kind: HorizontalPodAutoscaler\nspec: {minReplicas: 2, maxReplicas: 9}";
    let load = |minute| if minute < 300 { "20m" } else { "3" };
    let file = file("seconds,cpu,memory", |minute, _, _| format!("{},{},400Mi", minute * 60, load(minute)));
    let replay = |more: &str| replay_with(file.as_bytes(), policy, &format!("--policy policy.yaml {more}"));
    let said = replay("--requests cpu=1,memory=1Gi").unwrap();
    let words =
        ["2 to 9 replicas, and cpu at 80%", "twin", "2.3", "sized", "2.3", "fewer for 0.00%", "replicas over time"];
    mentions_in_order(&said, &words);
    assert!(said.lines().all(|line| line.chars().count() <= 80), "{said}");
    let rows = replay("--requests cpu=1,memory=1Gi -o csv").unwrap();
    mentions_in_order(&rows, &["twin_replicas", ",2,0.200,", ",2,2.000,2147483648\n", ",4,4.000,", ",4,4.000,"]);
    assert!(replay("--requests cpu=1,memory=1Gi --limits cpu=2").unwrap_err().contains("takes no --limits"));
}
