//! `top`: its rows, its totals and its patches.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};

/// A Pod that requests 1 CPU and 1Gi, and uses 100m and this much memory.
pub fn measured(name: &str, used: u64, learned: bool) -> Value {
    let mut pod = pod(name, "2Gi");
    pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "1", "memory": "1Gi"});
    let usage = json!({
        "watched": "5h", "learned": learned, "kills": 2, "throttledPercent": 12,
        "use": {"cpu": "100m", "memory": format!("{used}Mi")},
        "peak": {"cpu": "1250m", "memory": "1000Mi"},
        "advice": {"requests": {"cpu": "125m", "memory": format!("{}Mi", used + 20)}, "limits": {"memory": "2Gi"}},
        "notes": ["a \u{1b}[31mnote"],
    });
    let usage = json!({"version": 1, "uid": name, "at": "2026-01-01T00:00:00Z", "containers": {"app": usage}});
    pod["metadata"]["annotations"]["resize-agent/usage"] = usage.to_string().into();
    pod
}

pub fn template() -> Value {
    json!({"template": {"spec": measured("db", 0, true)["spec"]}})
}

pub fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect::<Vec<_>>().concat()
}

#[test]
fn the_largest_waste_is_first_and_the_totals_are_last() {
    let mut copy = measured("db-0", 1, true);
    copy["metadata"]["name"] = "copy".into();
    copy["metadata"]["uid"] = "copy".into();
    let said = Api::with([measured("db-0", 900, true), measured("db-1", 256, false), copy]).run("top").unwrap();
    let lines = [
        "1 of 3 Pods have no usage yet",
        "db-1 cpu 1 100m 1250m 125m 90% 12% throttled 5h*\n",
        "db-1 memory 1Gi 256Mi 1000Mi 276Mi 75% 2 kills 5h*\n",
        "db-0 memory 1Gi 900Mi 1000Mi 920Mi 12% 2 kills 5h\n",
        "TOTAL memory 2Gi 1156Mi 2000Mi 1196Mi 43% 4 kills",
        "would free 1750m of CPU and 852Mi of memory",
        "1 of 2 Pods may still change",
    ];
    mentions_in_order(&squeezed(&said), &lines);
}

#[test]
fn rows_are_summed_by_workload_or_namespace_and_notes_stay_text() {
    let api = Api::with_workload([measured("db-0", 100, true), measured("db-1", 300, true)], template());
    assert!(squeezed(&api.run("top --by workload").unwrap()).contains("statefulset/db memory 2Gi 400Mi"));
    assert!(squeezed(&api.run("top -A --by namespace").unwrap()).contains("default cpu 2 200m"));
    mentions_in_order(&api.run("top sts/db -o wide").unwrap(), &["CONTAINER", "NOTES", "app", "a \\u{1b}[31mnote"]);
}

#[test]
fn a_starved_pod_comes_first_marks_its_node_and_is_explained() {
    let mut starved = measured("1f0c", 0, true);
    starved["metadata"]["annotations"]["resize-agent/usage"] = include_str!("../../fixtures/usage-v1-move.json").into();
    starved["spec"]["nodeName"] = "node2".into();
    let api = Api::with([measured("db-0", 100, true), measured("db-1", 300, true), starved]);
    let by_node = squeezed(&api.run("top -A --by node").unwrap());
    let rows = ["NODE", "node2 memory 1Gi 310Mi 402Mi 435Mi", "starved", "node1 memory 2Gi 400Mi", "has no room"];
    mentions_in_order(&by_node, &rows);
    assert!(!by_node.contains("NAMESPACE") && !api.run("top db-0").unwrap().contains("starved"), "{by_node}");
    let explained = api.run("explain 1f0c").unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    mentions_in_order(&explained, &["Starved", "app needs more memory", "its share of its node's forecast"]);
}

#[test]
fn a_saving_is_counted_on_the_room_that_the_pod_takes() {
    let mut pod = measured("db-0", 100, true);
    let chosen = json!({"app": {"requests": {"cpu": "4", "memory": "1Gi"}}, "init": {"requests": {"memory": "1Gi"}}});
    report(&mut pod, "ResizeCompleted", "Completed", "", &json!({"baseline": chosen}));
    pod["spec"]["initContainers"] = json!([{"name": "init", "resources": chosen["init"]}]);
    let printed: Value = serde_json::from_str(&Api::with([pod]).run("top db-0 -o json").unwrap()).unwrap();
    assert_eq!(printed["total"]["advice"], json!({"cpu": "125m", "memory": "1Gi"}));
    assert_eq!(printed["total"]["chosen"]["cpu"], "4");
    assert_eq!(printed["items"][0]["containers"][0]["advice"]["memory"], "120Mi");
}

#[test]
fn a_patch_has_the_highest_advice_of_the_pods_that_have_learned() {
    let pods = [measured("db-0", 100, true), measured("db-1", 300, true), measured("db-2", 900, false)];
    let patch: Value =
        serde_saphyr::from_str(&Api::with_workload(pods, template()).run("top -o patch").unwrap()).unwrap();
    let container = json!({"name": "app", "resources": {"requests": {"cpu": "125m", "memory": "320Mi"}}});
    let wanted = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": "default"},
        "spec": {"template": {"spec": {"containers": [container]}}},
    });
    assert_eq!(patch, wanted);
}

#[test]
fn a_patch_has_neither_a_rescued_limit_nor_a_lower_memory_limit() {
    let rescued = json!({"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "1536Mi"}});
    let guaranteed = json!({"requests": {"cpu": "1", "memory": "4Gi"}, "limits": {"cpu": "1", "memory": "4Gi"}});
    for (chosen, warns) in [(rescued, false), (guaranteed, true)] {
        let (mut pod, mut template) = (measured("db-0", 100, true), template());
        report(&mut pod, "ResizeCompleted", "Completed", "", &json!({"baseline": {"app": chosen}}));
        template["template"]["spec"]["containers"][0]["resources"] = chosen;
        let said = Api::with_workload([pod], template).run("top -o patch").unwrap();
        assert!(!said.contains("limits") && said.contains("lowers no limit") == warns, "{said}");
    }
}

#[test]
fn a_workload_that_has_no_pod_has_its_advice_and_a_patch() {
    let with_template = |pods: &[Value], memory: &str| {
        let container = json!({"name": "db", "resources": {"requests": {"cpu": "1", "memory": memory}}});
        let template = json!({"template": {"spec": {"containers": [container]}}});
        let api = Api::with_workload(pods.to_vec(), template);
        let object: Value = serde_json::from_str(include_str!("../../fixtures/workload-size-v1alpha1.json")).unwrap();
        let path = "/apis/policy.resize-agent/v1alpha1/namespaces/default/workloadsizes";
        api.state().objects.insert(path.into(), json!({"items": [object]}));
        api.state().objects.insert(format!("{path}/statefulset-db"), object);
        api
    };
    let api = with_template(&[], "512Mi");
    for command in ["top --by workload", "top sts/db"] {
        let said = squeezed(&api.run(command).unwrap());
        mentions_in_order(&said, &["statefulset/db memory 512Mi - 700Mi 600Mi - 1 kill no Pod", "for its next one"]);
        assert!(!said.contains("No running") && !said.contains("TOTAL"), "{said}");
    }
    let patch: Value = serde_saphyr::from_str(&api.run("top -o patch").unwrap()).unwrap();
    let resources = &patch["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(resources, &json!({"requests": {"cpu": "250m", "memory": "600Mi"}}), "{patch}");
    let said = with_template(&[], "4Gi").run("top -o patch").unwrap();
    assert!(said.contains("changed since its last Pod") && !said.contains("---"), "{said}");
    let said = with_template(&[measured("db-0", 100, true)], "512Mi").run("top --by workload").unwrap();
    assert!(said.contains("statefulset/db") && !said.contains("no Pod"), "{said}");
}

#[test]
fn what_gets_no_patch_is_told_why() {
    let injected = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
    for (api, cause) in [
        (Api::with([measured("db-0", 100, true)]), "no Pod template"),
        (Api::with_workload([measured("db-0", 100, false)], template()), "learn time"),
        (Api::with_workload([measured("db-0", 100, true)], injected), "app is not in the template"),
    ] {
        let said = api.run("top -o patch").unwrap();
        assert!(said.contains(cause) && !said.contains("---"), "{said}");
    }
}

#[test]
fn explain_gives_the_advice_and_its_notes() {
    let said = Api::with([measured("db-0", 100, false)]).run("explain db-0").unwrap();
    mentions_in_order(&said, &["Right-sizing:", "125m cpu and 120Mi memory", "still learning", "note"]);
}

#[test]
fn restarts_beyond_the_kills_are_trouble_too() {
    let mut pod = measured("db-0", 100, true);
    pod["status"]["containerStatuses"][0]["restartCount"] = 7.into();
    mentions_in_order(&squeezed(&Api::with([pod]).run("top").unwrap()), &["memory", "2 kills", "5 restarts"]);
}

#[test]
fn a_job_that_has_ended_is_not_listed() {
    let stored = include_str!("../../fixtures/workload-size-v1alpha1.json");
    for (kind, is_listed) in [("CronJob", true), ("Job", false)] {
        let mut object: Value = serde_json::from_str(stored).unwrap();
        object["spec"]["workload"]["kind"] = kind.into();
        object["metadata"]["name"] = format!("{}-db", kind.to_lowercase()).into();
        let api = Api::with([]);
        let path = "/apis/policy.resize-agent/v1alpha1/namespaces/default/workloadsizes";
        api.state().objects.insert(path.into(), json!({"items": [object]}));
        assert_eq!(api.run("top --by workload").unwrap().contains("job/db"), is_listed);
    }
}

#[test]
fn an_operators_object_stands_for_its_jobs_only_if_it_has_no_pods_of_its_own() {
    let owned_by = |version: &str, kind: &str, name: &str| json!([{"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true}]);
    let stack = owned_by("example.com/v1", "Stack", "db");
    let (mut backup, mut own) = (measured("backup", 100, true), measured("server", 100, true));
    backup["metadata"]["ownerReferences"] = owned_by("batch/v1", "Job", "db-1");
    own["metadata"]["ownerReferences"] = stack.clone();
    for (pods, shown) in [(vec![backup.clone(), own], [false, true]), (vec![backup], [true, false])] {
        let api = Api::with(pods);
        let job = json!({"metadata": {"name": "db-1", "ownerReferences": stack}});
        api.state().objects.insert("/apis/batch/v1/namespaces/default/jobs/db-1".into(), job);
        let said = api.run("top stack/db").unwrap();
        assert_eq!(["backup", "server"].map(|name| said.contains(name)), shown, "{said}");
    }
}

#[test]
fn the_waste_that_an_hpas_minimum_or_its_low_target_holds_is_named() {
    let minimum =
        "minReplicas of the HPA h holds 2 of CPU and 2Gi of memory, because the last hour's use would fit 2 of the 4";
    let target = |held| format!("the target of 35% of the HPA h holds {held} of cpu for each replica");
    for (percent, standing, held) in [
        (35, "AtMinimum", vec![minimum.to_owned(), target("190m")]),
        (35, "AboveMinimum", vec![target("500m")]),
        (70, "AboveMinimum", vec![]),
    ] {
        let mut pod = measured("db-0", 100, true);
        let notes = &mut pod["metadata"]["annotations"];
        let mut usage: Value = serde_json::from_str(notes["resize-agent/usage"].as_str().unwrap()).unwrap();
        usage["containers"]["app"]["underHPA"] = json!({"cpu": "1"});
        let hpa = json!({"name": "h", "resource": "cpu", "target": percent, "minReplicas": 4, "standing": standing});
        notes["resize-agent/usage"] = usage.to_string().into();
        notes["resize-agent/policy"] = json!({"version": 1, "uid": "db-0", "hpa": [hpa]}).to_string().into();
        let api = Api::with_workload([pod], template());
        for command in ["top -o wide", "top --by workload -o wide", "explain db-0"] {
            let said = api.run(command).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
            mentions_in_order(&said, &held.iter().map(String::as_str).collect::<Vec<_>>());
            assert_eq!(said.contains(" holds "), !held.is_empty(), "{said}");
        }
        assert!(!api.run("top --by node -o wide").unwrap().contains("holds"));
    }
}
