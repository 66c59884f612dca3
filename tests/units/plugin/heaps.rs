//! What `top`, `explain` and a dry run say about a runtime's heap.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order};
use super::top::{measured, squeezed, template};

/// A Pod with a memory limit of 2Gi, whose `app` has this runtime.
fn with(runtime: &Value) -> Value {
    let mut pod = measured("db-0", 100, true);
    let report = json!({"version": 1, "uid": "db-0", "at": "2026-01-01T00:00:00Z", "containers": {"app": runtime}});
    pod["metadata"]["annotations"]["resize-agent/runtime"] = report.to_string().into();
    pod
}

fn jvm(cap: &Value, live: &str) -> Value {
    let heap =
        json!({"collector": "G1", "committed": "1Gi", "live": live, "mayBeGarbage": false, "collectingPermille": 4});
    json!({"kind": "JVM", "cap": cap, "heap": heap, "need": {"bytes": live, "at": "2026-01-01T00:00:00Z"}})
}

fn fixed(flag: &str, bytes: &str) -> Value {
    json!({"flag": flag, "bytes": bytes, "basis": "fixed"})
}

fn share(flag: &str, bytes: &str, limit: &str) -> Value {
    json!({"flag": flag, "bytes": bytes, "basis": {"limit": limit}})
}

fn on_one_line(api: &Api, command: &str) -> String {
    squeezed(&api.run(command).unwrap()).replace('\n', " ")
}

#[test]
fn each_view_has_the_cap_the_live_heap_and_the_setting_that_fits() {
    let api = Api::with_workload([with(&jvm(&fixed("-Xmx1g", "1Gi"), "100Mi"))], template());
    let line = "JVM heap cap 1Gi from -Xmx1g, 100Mi live, 0.4% of the time in collection; -Xmx224m would fit";
    for command in ["explain db-0", "top -o wide", "top --by workload -o wide", "top -o patch"] {
        mentions_in_order(&on_one_line(&api, command), &[line]);
    }
    let patch: Value = serde_saphyr::from_str(&api.run("top -o patch").unwrap()).unwrap();
    assert_eq!(patch["kind"], "StatefulSet");
}

#[test]
fn the_advice_is_in_the_runtimes_own_terms() {
    let need = json!({"bytes": "1Gi", "at": "2026-01-01T00:00:00Z"});
    for (runtime, words) in [
        (jvm(&share("-XX:MaxRAMPercentage=75", "1536Mi", "2Gi"), "250Mi"), "; -XX:MaxRAMPercentage=25 would fit"),
        (jvm(&fixed("-Xmx1g", "1Gi"), "900Mi"), "; -Xmx1824m with a memory limit of 2432Mi would fit"),
        (jvm(&fixed("-Xmx1g", "1Gi"), "500Mi"), "in collection. "),
        (
            jvm(&share("-XX:MaxRAMPercentage=50", "512Mi", "1Gi"), "450Mi"),
            "limit of 2Gi is out of the heap's reach until",
        ),
        (json!({"kind": "Go"}), "Go has no heap cap; GOMEMLIMIT=1843MiB would fit"),
        (json!({"kind": "Node.js", "cap": fixed("--max-old-space-size=1024", "1Gi"), "need": need}), "size=2048 with"),
        (
            json!({"kind": "JVM", "cap": fixed("-Xmx1g\u{1b}[2J", "1Gi")}),
            "-Xmx1g\\u{1b}[2J. The live heap of app is not known",
        ),
    ] {
        mentions_in_order(&on_one_line(&Api::with([with(&runtime)]), "explain db-0"), &["Runtime:", words]);
    }
}

#[test]
fn an_exhausted_heap_is_trouble_for_an_hour() {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    for (at, is_trouble) in [(&*now, true), ("2026-01-01T00:00:00Z", false)] {
        let cap = fixed("-Xmx1g", "1Gi");
        let runtime = json!({"kind": "JVM", "cap": cap, "exhaustion": {"at": at, "cap": cap, "state": "Died"}});
        let api = Api::with([with(&runtime)]);
        assert_eq!(on_one_line(&api, "top").contains("out of heap"), is_trouble);
        assert_eq!(
            on_one_line(&api, "explain db-0").starts_with("default/db-0: HeapExhausted The JVM in app ran"),
            is_trouble
        );
    }
}

#[test]
fn a_dry_run_refuses_a_limit_under_a_published_cap() {
    let api = Api::with([with(&jvm(&fixed("-Xmx1g", "1Gi"), "100Mi"))]);
    let said = api.run("set db-0 --limits memory=1100Mi --dry-run=client").unwrap_err();
    mentions_in_order(&said, &["Risk: ", "-Xmx1g", "--yes"]);
}
