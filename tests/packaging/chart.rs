//! The Helm chart, and its agreement with the kustomization and with the agent's config.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use resize_agent::model::Config;
use serde_json::{Value, json};

use crate::{attempt, list, read, run, text, yaml};

const CHART: &str = "charts/resize-agent";
const DAEMON_SET: &str = "DaemonSet/resize-agent";
const CONFIG_MAP: &str = "ConfigMap/resize-agent";

/// By `Kind/name`.
type Objects = BTreeMap<String, Value>;

fn objects(stream: &str) -> Objects {
    let documents = stream.split("\n---\n").map(yaml).filter(|object| !object.is_null());
    documents.map(|each| (format!("{}/{}", text(&each["kind"]), text(&each["metadata"]["name"])), each)).collect()
}

fn template(release: &str, namespace: &str, settings: &[&str]) -> Result<String, String> {
    let mut helm = Command::new("helm");
    helm.args(["template", release, CHART, "--namespace", namespace, "--kube-version", "1.33.0"]);
    attempt(helm.args(settings.iter().flat_map(|setting| ["--set", setting])))
}

fn chart(settings: &[&str]) -> Objects {
    objects(&template("resize-agent", "resize-agent", settings).unwrap())
}

fn kustomization(directory: &str) -> String {
    run("kubectl", &["kustomize", directory])
}

fn config(objects: &Objects) -> Config {
    Config::parse(text(&objects[CONFIG_MAP]["data"]["config.yaml"])).unwrap()
}

/// The objects that differ, apart from the Namespace and from how each tool makes a new config restart the Pods.
fn drift(mut chart: Objects, kustomized: &str) -> Vec<String> {
    let hashed = objects(kustomized).into_keys().find_map(|key| key.strip_prefix("ConfigMap/").map(str::to_owned));
    let mut plain = objects(&kustomized.replace(&hashed.unwrap(), "resize-agent"));
    plain.remove("Namespace/resize-agent").unwrap();
    // Kustomize does not know that policies are cluster-wide, and gives them a namespace that the API server drops.
    for (_, policy) in plain.iter_mut().filter(|(key, _)| key.starts_with("ValidatingAdmissionPolicy")) {
        policy["metadata"].as_object_mut().unwrap().remove("namespace");
    }
    let annotations = "/spec/template/metadata/annotations";
    let daemon_set = chart.get_mut(DAEMON_SET).unwrap();
    let left = daemon_set.pointer_mut(annotations).unwrap().as_object_mut().unwrap();
    left.remove("checksum/config").unwrap();
    if left.is_empty() {
        daemon_set["spec"]["template"]["metadata"].as_object_mut().unwrap().remove("annotations");
    }
    for side in [&mut chart, &mut plain] {
        let file = &mut side.get_mut(CONFIG_MAP).unwrap()["data"]["config.yaml"];
        *file = yaml(text(file));
    }
    let keys: BTreeSet<_> = chart.keys().chain(plain.keys()).collect();
    keys.into_iter().filter(|key| chart.get(*key) != plain.get(*key)).cloned().collect()
}

#[test]
fn the_chart_and_the_kustomization_agree() {
    let drifted = drift(chart(&[]), &kustomization("deploy"));
    assert!(drifted.is_empty(), "{CHART} and deploy differ in {drifted:?}");
}

#[test]
fn a_drift_on_either_side_is_found() {
    let plain = kustomization("deploy");
    assert_eq!(drift(chart(&["resources.limits.memory=1Gi"]), &plain), [DAEMON_SET]);
    assert_eq!(drift(chart(&["config.shrink.hold=6s"]), &plain), [CONFIG_MAP]);
    assert_eq!(drift(chart(&[]), &plain.replace("- limitranges", "- secrets")), ["ClusterRole/resize-agent"]);
    assert_eq!(
        drift(chart(&["guard.enabled=false"]), &plain),
        ["ValidatingAdmissionPolicy/resize-agent-guard", "ValidatingAdmissionPolicyBinding/resize-agent-guard"]
    );
}

#[test]
fn optional_rights_come_with_their_setting_and_match_the_kustomizations() {
    let defaults = chart(&[]);
    let added = |setting| chart(&[setting]).into_iter().filter(|(key, _)| !defaults.contains_key(key)).collect();
    for (setting, directory) in
        [("config.preemption.mode=Evict", "deploy/evict"), ("config.kueue.charge=true", "deploy/kueue")]
    {
        let mut plain = objects(&kustomization(directory));
        let subjects = plain.values_mut().find_map(|object| object.get_mut("subjects")).unwrap();
        let service = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "resize-agent"});
        assert_eq!(subjects.as_array_mut().unwrap().pop(), Some(service));
        assert_eq!(plain, added(setting));
    }
    assert_eq!(Objects::new(), added("config.preemption.mode=Shrink"));
}

#[test]
fn the_service_has_the_rights_of_the_daemon_set() {
    let service = objects(&read("systemd/rbac.yaml"));
    assert_eq!(
        list(&service["ClusterRole/resize-agent-service"]["rules"]),
        list(&chart(&[])["ClusterRole/resize-agent"]["rules"])
    );
}

#[test]
fn policies_and_bindings_name_the_account_of_the_release() {
    let all =
        objects(&template("sizer", "ops", &["config.preemption.mode=Evict", "config.kueue.charge=true"]).unwrap());
    assert_eq!(all["ServiceAccount/sizer"]["metadata"]["namespace"], "ops");
    assert_eq!(all["DaemonSet/sizer"]["spec"]["template"]["spec"]["serviceAccountName"], "sizer");
    for policy in ["sizer-confinement", "sizer-annotations", "sizer-guard"] {
        let spec = all[&format!("ValidatingAdmissionPolicy/{policy}")]["spec"].to_string();
        let accounts = spec.split("'system:serviceaccount:").skip(1).filter_map(|rest| rest.split('\'').next());
        assert_eq!(accounts.collect::<BTreeSet<_>>(), ["ops:sizer"].into(), "{policy}");
        assert_eq!(all[&format!("ValidatingAdmissionPolicyBinding/{policy}")]["spec"]["policyName"], policy);
    }
    for role in ["sizer", "sizer-evict", "sizer-kueue"] {
        let binding = &all[&format!("ClusterRoleBinding/{role}")];
        assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "sizer", "namespace": "ops"}]));
        assert_eq!(binding["roleRef"]["name"], all[&format!("ClusterRole/{role}")]["metadata"]["name"]);
    }
}

#[test]
fn a_changed_config_reaches_the_agent_and_restarts_it() {
    let (before, after) = (chart(&[]), chart(&["config.shrink.observe=1m"]));
    assert_eq!(config(&before), Config::default());
    assert_eq!(config(&after).shrink.observe.as_secs(), 60);
    assert_ne!(before[DAEMON_SET]["spec"]["template"], after[DAEMON_SET]["spec"]["template"]);
}

#[test]
fn values_reach_the_pods_and_the_monitor_finds_them() {
    let all = chart(&[
        "image.repository=mine,image.tag=v2,image.pullSecrets[0].name=key",
        "nodeSelector.pool=big,tolerations[0].key=gpu,podMonitor.enabled=true,podMonitor.labels.team=ops",
    ]);
    let (pod, monitor) = (&all[DAEMON_SET]["spec"]["template"], &all["PodMonitor/resize-agent"]);
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], "mine:v2");
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "key"}]));
    assert_eq!(pod["spec"]["nodeSelector"], json!({"kubernetes.io/os": "linux", "pool": "big"}));
    assert_eq!(pod["spec"]["tolerations"][0]["key"], "gpu");
    assert_eq!(monitor["metadata"]["labels"], json!({"team": "ops"}));
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], pod["metadata"]["labels"]);
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], container["ports"][0]["name"]);
}

#[test]
fn the_schema_refuses_bad_values() {
    for (setting, word) in [
        ("imag.tag=v1", "imag"),
        ("config.shrink.observ=5s", "observ"),
        ("config.shrink.observe=soon", "observe"),
        ("config.queue.timeout=30", "timeout"),
        ("config.preemption.mode=Always", "mode"),
        ("guard.enabled=maybe", "enabled"),
        ("resources.limits.memory=1GB", "memory"),
    ] {
        let complaint = template("resize-agent", "resize-agent", &[setting]).expect_err(setting);
        assert!(complaint.contains("schema") && complaint.contains(word), "{setting}: {complaint}");
    }
}

#[test]
fn the_schema_and_the_shipped_config_have_every_key_of_the_agent() {
    fn keys(sections: &Value, inner: fn(&Value) -> &Value) -> BTreeSet<String> {
        let names = |value| inner(value).as_object().unwrap().iter();
        names(sections).flat_map(|(name, keys)| names(keys).map(move |(key, _)| format!("{name}.{key}"))).collect()
    }
    // The pretty debug form has a field on each line, indented by its depth.
    let (debug, mut section, mut fields) = (format!("{:#?}", Config::default()), "", BTreeSet::new());
    for (name, _) in debug.lines().filter_map(|line| line.split_once(':')) {
        match name.strip_prefix("        ") {
            Some(key) => drop(fields.insert(format!("{section}.{key}"))),
            None => section = name.trim(),
        }
    }
    let schema: Value = serde_json::from_str(&read(&format!("{CHART}/values.schema.json"))).unwrap();
    assert_eq!(keys(&schema["properties"]["config"], |value| &value["properties"]), fields);
    assert_eq!(keys(&yaml(&read("deploy/config.yaml")), |value| value), fields);
}

#[test]
fn the_chart_passes_lint_and_has_the_version_of_the_crate() {
    run("helm", &["lint", "--strict", "--kube-version", "1.33.0", CHART]);
    assert_eq!(yaml(&read(&format!("{CHART}/Chart.yaml")))["appVersion"], env!("CARGO_PKG_VERSION"));
}
