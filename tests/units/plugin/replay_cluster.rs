//! `replay` on a directory.

use std::fmt::Write;

use super::api::{Api, mentions_in_order};

const NODES: &str = "--nodes cpu=4,memory=4Gi";

/// What it prints, and then what it complains of.
fn replay(files: &[(&str, &str)], args: &str) -> Result<(String, String), String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let mut command = Api::command(env!("CARGO_BIN_EXE_kubectl-resize"));
    let output = command.current_dir(&directory).arg("replay").args(args.split(' ')).output().unwrap();
    let [printed, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok((printed, complaint)) } else { Err(complaint) }
}

/// Under it the peak of a `file` is soon forgotten.
const FOLLOWING: (&str, &str) = ("policy.yaml", "spec: {rightSize: {horizon: 1h}}");

/// Twelve hours from the second `start`, of which only the first row is high.
fn file(start: u64) -> String {
    (1..144).fold(format!("seconds,cpu,memory\n{start},2,2000Mi"), |mut text, row| {
        write!(text, "\n{},400m,400Mi", start + row * 300).unwrap();
        text
    })
}

#[test]
fn the_summary_compares_the_sizers_in_a_table_and_a_plot_that_fits() {
    let file = file(0);
    let files = [("a.csv", &*file), ("b.csv", &file), FOLLOWING];
    let (said, complaint) = replay(&files, &format!(". {NODES} --policy policy.yaml")).unwrap();
    let row = |sizer| said.lines().find(|line| line.starts_with(sizer)).unwrap().split_whitespace().nth(1);
    assert_eq!([row("agent"), row("template")], [Some("1.0"), Some("2.0")], "{said}");
    mentions_in_order(&said, &["Workloads: 2, over 11h", "the first 5h", "OUT OF MEMORY", "vpa", "█ is 2", "▄"]);
    assert!(complaint.is_empty() && said.lines().all(|line| line.chars().count() <= 80), "{said}");
}

#[test]
fn csv_has_a_row_for_each_row_read_under_the_files_stem() {
    let file = file(1_800_000_000);
    let files = [("shop, web.CSV", &*file), ("\u{1b}[1m.csv", &file), ("._shop.csv", "\0"), FOLLOWING];
    let (said, _) = replay(&files, &format!(". {NODES} -o csv --policy policy.yaml")).unwrap();
    let rows: Vec<_> = said.lines().collect();
    assert_eq!(rows.len(), 1 + 2 * 144);
    assert_eq!(rows[0], "seconds,workload,node,cpu_request,memory_request,event");
    assert_eq!(rows[2], "1800000000,\"shop, web\",node-2,3.000,3145728000,");
    assert!(!said.contains('\u{1b}') && said.contains(",consolidated\n"), "{said}");
    let (untouched, _) = replay(&files, &format!(". {NODES} -o csv --sizer Template")).unwrap();
    assert_eq!(untouched.matches(",3.000,3145728000,").count(), 2 * 144);
}

#[test]
fn a_policy_bounds_the_agents() {
    let files = [("a.csv", &*file(0)), ("policy.yaml", "spec: {rightSize: {horizon: 1h, min: {cpu: 1}}}")];
    let (said, _) = replay(&files, &format!(". {NODES} -o csv --policy policy.yaml")).unwrap();
    assert!(said.lines().last().unwrap().contains(",1.000,"), "{said}");
}

#[test]
fn a_workload_that_is_too_large_for_the_nodes_is_named_and_left_out() {
    let files = [("a.csv", &*file(0)), ("huge.csv", "seconds,cpu,memory\n0,3,1Gi")];
    let (said, complaint) = replay(&files, &format!(". {NODES} --sizer vpa")).unwrap();
    assert!(said.starts_with("Workloads: 1,") && complaint.contains("0.6 of a node: huge"), "{said}{complaint}");
}

#[test]
fn each_mistake_is_named() {
    let (good, later) = (file(0), file(1_800_000_000));
    let one = [("a.csv", &*good)];
    let cases: [(&[_], _, _); 8] = [
        (&[], ". --nodes cpu=4,memory=4Gi", "no file whose name ends in .csv"),
        (&[("a.csv", "seconds,cpu\n")], ". --nodes cpu=4,memory=4Gi", "a.csv: it has no column \"memory\""),
        (&[("a.csv", &good), ("b.csv", &later)], ". --nodes cpu=4,memory=4Gi", "they must all be on one clock"),
        (&one, ". --nodes cpu=4", "needs both cpu and memory"),
        (&one, ". --nodes cpu=1,memory=1Gi", "give larger --nodes"),
        (&one, ". --requests cpu=1,memory=1Gi", "is a directory, which takes --nodes"),
        (&one, "a.csv --nodes cpu=4,memory=4Gi", "is one file, which takes --requests"),
        (&one, ".", "<--requests <LIST>|--nodes <LIST>>"),
    ];
    for (files, args, cause) in cases {
        let complaint = replay(files, args).unwrap_err();
        assert!(complaint.contains(cause), "{complaint}");
    }
}
