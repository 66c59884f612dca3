//! `report` and `history`, on a cluster that has the product.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, report};
use super::inventory::requests;
use super::top::{measured, squeezed, template};

const POLICY: &str = "/apis/policy.resize-agent/v1alpha1";

/// `db-0` and `db-1` request 1 core and 1Gi, in place of 4 and 3Gi. The fixture's changes are two days old.
fn cluster() -> Api {
    let pods = ["db-0", "db-1"].map(|name| {
        let mut pod = measured(name, 256, true);
        report(&mut pod, "ResizeCompleted", "Completed", "", &json!({"baseline": {"app": requests("4", "3Gi")}}));
        pod
    });
    let api = Api::with_workload(pods, template());
    api.add_nodes(2);
    api.add_workload("Deployment", ("default", "plain"), 1, &requests("2", "1Gi"));
    let day = humantime::format_rfc3339(SystemTime::now() - Duration::from_hours(48)).to_string();
    let stored = include_str!("../../fixtures/workload-size-v1alpha1-history.json");
    let mut object: Value =
        serde_json::from_str(&stored.replace("2027-01-01", &day[..10]).replace("2026-12-29", &day[..10])).unwrap();
    object["status"]["suspension"] =
        json!({"active": true, "until": "2099-01-01T00:00:00Z", "count": 1, "symptom": "Restarted"});
    api.put(POLICY, "workloadsizes", ("default", "statefulset-db"), object);
    api
}

#[test]
fn the_saving_is_what_was_chosen_less_what_is_requested() {
    let report = cluster().json("report --prices cpu=0.1,memory=0.01");
    let total = &report["total"];
    assert_eq!(total["saved"], json!({"millicores": 6000, "bytes": 4_u64 << 30}));
    assert_eq!(total["used"], json!({"millicores": 200, "bytes": 512 << 20}));
    assert_eq!(total["advised"], json!({"millicores": 250, "bytes": 552 << 20}));
    assert!((total["perMonth"]["saved"].as_f64().unwrap() - 0.64 * 730.0).abs() < 0.01, "{total}");
    // The Pod that has no usage takes its room too.
    assert_eq!(["chosen", "requested"].map(|key| &report["nodes"][key]), [1.25, 0.5]);
    assert_eq!(
        (&report["withoutHistory"][0]["name"], &report["suspended"][0]["name"]),
        (&json!("plain"), &json!("db"))
    );
}

#[test]
fn only_a_heap_that_passed_its_old_limit_is_a_kill_prevented_and_only_in_the_time_asked_for() {
    let api = cluster();
    let counts = |since| {
        let total = api.json(&format!("report --since {since}"))["total"].take();
        ["rescues", "prevented", "kills", "moves"].map(|key| total[key].as_u64().unwrap())
    };
    assert_eq!([counts("7d"), counts("12h")], [[2, 1, 1, 1], [0; 4]]);
}

#[test]
fn the_terminal_and_the_page_say_which_prices_are_assumed_and_what_is_paused() {
    let api = cluster();
    let pause = include_str!("../../fixtures/pause-v1alpha1.json").replace("slow", "<b>slow");
    api.state().objects.insert(format!("{POLICY}/resizepauses/cluster"), serde_json::from_str(&pause).unwrap());
    let words = [
        "6.00 cores and 4.00 GiB",
        "CPU, cores 0.20 8.00 2.00 0.25 6.00 75%",
        "Suspended: 1",
        "by on-call",
        "0.03 (assumed)",
    ];
    mentions_in_order(&squeezed(&api.run("report -A").unwrap()), &words);
    mentions_in_order(&api.run("report -A -o html").unwrap(), &["<svg", "&lt;b&gt;slow", "0.03 (assumed)"]);
}

#[test]
fn mistakes_are_named() {
    for (args, cause) in [
        ("--prices cpu=0,03", "\"03\" is no price"),
        ("--prices gpu=1", "is no price"),
        ("--prices cpu=-1", "is no price"),
        ("--prices cpu=NaN", "is no price"),
        ("--since 7", "from 1h to 31d"),
        ("--since 1y", "from 1h to 31d"),
        ("-n other", "no running Pod in the namespace other"),
        ("--prometheus ftp://host", "neither http nor https"),
    ] {
        let said = cluster().run(&format!("report {args}")).unwrap_err();
        assert!(said.contains(cause), "{args}: {said}");
    }
    let bare = Api::with([]);
    bare.add_workload("Deployment", ("default", "web"), 1, &requests("1", "1Gi"));
    assert!(bare.run("report").unwrap_err().contains("add --prometheus URL"));
}

#[test]
fn the_history_has_each_change_with_its_cause() {
    let api = cluster();
    let lines =
        ["RightSize db: cpu request 1 -> 250m", "Rescue", "a heap of 702Mi", "db-1 Move evicted", "suspended until"];
    mentions_in_order(&squeezed(&api.run("history sts/db").unwrap()), &lines);
    assert!(api.run("history deploy/plain").unwrap_err().contains("has no WorkloadSize"));
}
