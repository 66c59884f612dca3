//! The Helm chart, and its agreement with the kustomization and with the agent's config.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use resize_agent::internals::model::Config;
use serde_json::{Value, json};

use crate::{attempt, list, read, run, text, yaml};

const CHART: &str = "charts/resize-agent";
const DAEMON_SET: &str = "DaemonSet/resize-agent";
const CONTROLLER: &str = "Deployment/resize-agent-controller";
const CRDS: [&str; 3] = [
    "CustomResourceDefinition/workloadsizes.policy.resize-agent",
    "CustomResourceDefinition/clusterresizepolicies.policy.resize-agent",
    "CustomResourceDefinition/resizepolicies.policy.resize-agent",
];
const CONFIG_MAP: &str = "ConfigMap/resize-agent";
const QUOTA: &str = "ResourceQuota/resize-agent";
const USER_ROLE: &str = "ClusterRole/resize-agent-user";

/// By `Kind/name`.
type Objects = BTreeMap<String, Value>;

fn objects(stream: &str) -> Objects {
    let documents = stream.split("\n---\n").map(yaml).filter(|object| !object.is_null());
    documents.map(|each| (format!("{}/{}", text(&each["kind"]), text(&each["metadata"]["name"])), each)).collect()
}

fn template(release: &str, namespace: &str, settings: &[&str]) -> Result<String, String> {
    template_of(CHART, release, namespace, settings)
}

fn template_of(chart: &str, release: &str, namespace: &str, settings: &[&str]) -> Result<String, String> {
    let mut helm = Command::new("helm");
    helm.args(["template", release, chart, "--namespace", namespace, "--kube-version", "1.33.0"]);
    attempt(helm.args(settings.iter().flat_map(|setting| ["--set", setting])))
}

fn chart(settings: &[&str]) -> Objects {
    objects(&template("resize-agent", "resize-agent", settings).unwrap())
}

fn pod(objects: &Objects) -> &Value {
    &objects[DAEMON_SET]["spec"]["template"]
}

fn security_context(objects: &Objects) -> &Value {
    &pod(objects)["spec"]["containers"][0]["securityContext"]
}

fn kustomization(directory: &str) -> String {
    run("kubectl", &["kustomize", directory])
}

fn config(objects: &Objects) -> Config {
    Config::parse(text(&objects[CONFIG_MAP]["data"]["config.yaml"])).unwrap()
}

fn remove_annotation(object: &mut Value, key: &str) {
    let left = object["metadata"]["annotations"].as_object_mut().unwrap();
    left.remove(key).unwrap();
    if left.is_empty() {
        object["metadata"].as_object_mut().unwrap().remove("annotations");
    }
}

fn is_hook(object: &Value) -> bool {
    !object["metadata"]["annotations"]["helm.sh/hook"].is_null()
}

/// The objects that differ, apart from the Namespace and from what only tells one of the tools how to act.
fn drift(mut chart: Objects, kustomized: &str) -> Vec<String> {
    let hashed = objects(kustomized).into_keys().find_map(|key| key.strip_prefix("ConfigMap/").map(str::to_owned));
    let mut plain = objects(&kustomized.replace(&hashed.unwrap(), "resize-agent"));
    plain.remove("Namespace/resize-agent").unwrap();
    chart.retain(|_, object| !is_hook(object));
    // Kustomize does not know that these are cluster-wide, and gives them a namespace that the API server drops.
    let kinds = ["ValidatingAdmissionPolicy", "FlowSchema", "PriorityLevelConfiguration"];
    for (_, object) in plain.iter_mut().filter(|(key, _)| kinds.iter().any(|kind| key.starts_with(kind))) {
        object["metadata"].as_object_mut().unwrap().remove("namespace");
    }
    for workload in [DAEMON_SET, CONTROLLER] {
        remove_annotation(&mut chart.get_mut(workload).unwrap()["spec"]["template"], "checksum/config");
    }
    for crd in CRDS {
        remove_annotation(chart.get_mut(crd).unwrap(), "helm.sh/resource-policy");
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
    assert_eq!(drift(chart(&[]), &plain.replacen("- limitranges", "- secrets", 1)), ["ClusterRole/resize-agent"]);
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
    assert_eq!(objects(&kustomization("deploy/reserve")), added("reserve.enabled=true"));
}

#[test]
fn one_switch_on_either_side_takes_away_the_rights_on_other_processes() {
    let without = chart(&["processes.enabled=false"]);
    assert_eq!(pod(&without)["spec"]["hostPID"], Value::Null);
    assert_eq!(security_context(&without)["capabilities"], json!({"drop": ["ALL"]}));
    assert_eq!(drift(without, &kustomization("tests/packaging/no-processes")), Vec::<String>::new());
}

#[test]
fn the_reserve_keeps_the_agents_affinity_beside_its_own() {
    let pool = json!({"key": "pool", "operator": "In", "values": ["db"]});
    let with = |expressions: Value| {
        let terms = json!([{"matchExpressions": expressions}]);
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
    };
    let affinity = format!("--set-json=affinity={}", with(json!([pool])));
    let all = objects(&run(
        "helm",
        &["template", "resize-agent", CHART, "--kube-version=1.34.0", "--set=reserve.enabled=true", &affinity],
    ));
    let found: Vec<_> = all.values().filter_map(|object| object.pointer("/spec/template/spec/affinity")).collect();
    let both = json!([pool, {"key": "kubernetes.io/hostname", "operator": "Exists"}]);
    assert!(found.contains(&&with(json!([pool]))) && found.contains(&&with(both)), "{found:?}");
}

#[test]
fn the_policy_for_new_pods_comes_where_its_api_is_and_matches_the_overlays() {
    let defaults = chart(&[]);
    for (version, directory) in [("v1", "deploy/at-creation"), ("v1beta1", "deploy/at-creation-beta")] {
        let api = format!("--api-versions=admissionregistration.k8s.io/{version}/MutatingAdmissionPolicy");
        for (setting, wanted) in [("true", objects(&kustomization(directory))), ("false", Objects::new())] {
            let setting = format!("--set=atCreation.enabled={setting}");
            let mut all =
                objects(&run("helm", &["template", "resize-agent", CHART, "--kube-version=1.36.0", &api, &setting]));
            all.retain(|key, _| !defaults.contains_key(key));
            assert_eq!(all, wanted);
        }
    }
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
    for (policy, wanted) in [
        ("sizer-confinement", &["ops:sizer"][..]),
        ("sizer-annotations", &["ops:sizer", "ops:sizer-controller"]),
        ("sizer-guard", &["ops:sizer"]),
        ("sizer-pause", &["ops:sizer"]),
        ("sizer-controller", &["ops:sizer-controller"]),
        ("sizer-policies", &["ops:sizer-controller"]),
        ("sizer-sizes", &["ops:sizer-controller"]),
    ] {
        let spec = all[&format!("ValidatingAdmissionPolicy/{policy}")]["spec"].to_string();
        let accounts = spec.split("'system:serviceaccount:").skip(1).filter_map(|rest| rest.split('\'').next());
        assert_eq!(Vec::from_iter(accounts.collect::<BTreeSet<_>>()), wanted, "{policy}");
        assert_eq!(all[&format!("ValidatingAdmissionPolicyBinding/{policy}")]["spec"]["policyName"], policy);
    }
    for role in ["sizer", "sizer-evict", "sizer-kueue"] {
        let binding = &all[&format!("ClusterRoleBinding/{role}")];
        assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "sizer", "namespace": "ops"}]));
        assert_eq!(binding["roleRef"]["name"], all[&format!("ClusterRole/{role}")]["metadata"]["name"]);
    }
}

#[test]
fn the_controller_is_not_root_and_has_no_access_to_its_node() {
    let all = objects(&template("sizer", "ops", &["controller.replicas=2,controller.tolerations[0].key=gpu"]).unwrap());
    let deployment = &all["Deployment/sizer-controller"]["spec"];
    let pod = &deployment["template"]["spec"];
    assert_eq!((&deployment["replicas"], &pod["tolerations"][0]["key"]), (&json!(2), &json!("gpu")));
    assert_eq!(pod["containers"][0]["securityContext"]["runAsNonRoot"], true);
    assert!(!pod.to_string().contains("\"host"), "{pod}");
    for binding in
        ["ClusterRoleBinding/sizer-controller", "ClusterRoleBinding/sizer-owners", "RoleBinding/sizer-controller"]
    {
        let account = json!([{"kind": "ServiceAccount", "name": pod["serviceAccountName"], "namespace": "ops"}]);
        assert_eq!(all[binding]["subjects"], account);
    }
}

#[test]
fn without_the_controller_the_admission_policies_stay() {
    let without = chart(&["controller.enabled=false,podMonitor.enabled=true"]);
    let left: Vec<_> = without.keys().filter(|key| key.contains("-controller") || key.starts_with("Custom")).collect();
    let wanted = [
        "CustomResourceDefinition/resizepauses.policy.resize-agent",
        "ValidatingAdmissionPolicy/resize-agent-controller",
        "ValidatingAdmissionPolicyBinding/resize-agent-controller",
    ];
    assert_eq!(left, wanted);
}

#[test]
fn the_hook_has_its_rights_only_at_a_deletion_and_changes_nothing_if_it_is_applied_by_hand() {
    let (all, without) = (chart(&[]), chart(&["uninstallHook.enabled=false"]));
    let added: Vec<_> = all.iter().filter(|(key, _)| !without.contains_key(*key)).map(|(_, object)| object).collect();
    assert_eq!(added.len(), 4);
    assert!(added.iter().all(|object| object["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"));
    let container = &all["Job/resize-agent-uninstall"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["args"], json!(["uninstall", "--dry-run"]));
    let verbs = list(&all["ClusterRole/resize-agent-uninstall"]["rules"]).iter().flat_map(|rule| list(&rule["verbs"]));
    assert_eq!(verbs.map(text).collect::<BTreeSet<_>>(), ["get", "list"].into());
}

#[test]
fn no_policy_resizes_the_controller() {
    assert_eq!(chart(&[])[CONTROLLER]["spec"]["template"]["metadata"]["annotations"]["resize-agent/ignore"], "true");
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
fn the_agent_can_reach_systemd_on_any_node() {
    let all = chart(&[]);
    let spec = &pod(&all)["spec"];
    for path in ["/run/dbus", "/run/systemd"] {
        let volume = list(&spec["volumes"]).iter().find(|volume| volume["hostPath"]["path"] == path).expect(path);
        assert_eq!(volume["hostPath"]["type"], "DirectoryOrCreate");
        let mount = json!({"name": volume["name"], "mountPath": path, "readOnly": true});
        assert!(list(&spec["containers"][0]["volumeMounts"]).contains(&mount), "{path}");
    }
    assert_eq!(security_context(&all)["appArmorProfile"], json!({"type": "Unconfined"}));
}

#[test]
fn the_quota_follows_a_critical_priority_class() {
    for (class, critical) in
        [("system-node-critical", true), ("system-cluster-critical", true), ("high", false), ("", false)]
    {
        let all = chart(&[&format!("priorityClassName={class}"), &format!("controller.priorityClassName={class}")]);
        assert_eq!(pod(&all)["spec"]["priorityClassName"].as_str(), Some(class).filter(|class| !class.is_empty()));
        let scopes = all.get(QUOTA).map(|quota| quota["spec"]["scopeSelector"]["matchExpressions"].clone());
        assert_eq!(
            scopes,
            critical.then(|| json!([{"scopeName": "PriorityClass", "operator": "In", "values": [class]}]))
        );
    }
    let only_the_controllers = chart(&["priorityClassName=high"]);
    let scope = &only_the_controllers[QUOTA]["spec"]["scopeSelector"]["matchExpressions"][0];
    assert_eq!(scope["values"], json!(["system-cluster-critical"]));
}

#[test]
fn the_openshift_switch_and_overlay_agree() {
    let drifted = drift(chart(&["openshift.enabled=true"]), &kustomization("deploy/openshift"));
    assert!(drifted.is_empty(), "{CHART} and deploy/openshift differ in {drifted:?}");
}

#[test]
fn the_constraint_has_the_fields_that_openshift_requires() {
    let scc = &objects(&kustomization("deploy/openshift"))["SecurityContextConstraints/resize-agent"];
    let required = "allowHostDirVolumePlugin allowHostIPC allowHostNetwork allowHostPID allowHostPorts \
        allowPrivilegedContainer allowedCapabilities defaultAddCapabilities fsGroup priority readOnlyRootFilesystem \
        requiredDropCapabilities runAsUser seLinuxContext supplementalGroups volumes";
    for field in required.split_whitespace() {
        assert!(!scc[field].is_null(), "{field}");
    }
}

#[test]
fn the_constraint_admits_the_pod_of_the_release() {
    for settings in [
        "openshift.enabled=true",
        "openshift.enabled=true,processes.enabled=false",
        "openshift.enabled=true,securityContext.seLinuxOptions.type=mine_t",
    ] {
        let all = objects(&template("sizer", "ops", &[settings]).unwrap());
        let (scc, pod) = (&all["SecurityContextConstraints/sizer"], &all["DaemonSet/sizer"]["spec"]["template"]);
        let context = &pod["spec"]["containers"][0]["securityContext"];
        assert_eq!(pod["metadata"]["annotations"]["openshift.io/required-scc"], "sizer");
        assert_eq!(scc["seLinuxContext"]["seLinuxOptions"], context["seLinuxOptions"]);
        assert_eq!(context["seLinuxOptions"]["level"], "s0");
        assert_eq!(scc["runAsUser"]["uid"], context["runAsUser"]);
        assert_eq!(scc["requiredDropCapabilities"], context["capabilities"]["drop"]);
        assert_eq!(list(&scc["allowedCapabilities"]), context["capabilities"]["add"].as_array().unwrap_or(&Vec::new()));
        assert_eq!(scc["allowHostPID"], pod["spec"]["hostPID"] == true);
        assert_eq!(scc["allowPrivilegedContainer"], context["privileged"]);
        let fields = list(&pod["spec"]["volumes"]).iter().flat_map(|volume| volume.as_object().unwrap().keys());
        let kinds = fields.map(String::as_str).filter(|field| *field != "name").chain(["projected"]);
        assert_eq!(kinds.collect::<BTreeSet<_>>(), list(&scc["volumes"]).iter().map(text).collect());

        let binding = &all["RoleBinding/sizer-scc"];
        assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "sizer", "namespace": "ops"}]));
        let role = &all[&format!("Role/{}", text(&binding["roleRef"]["name"]))];
        assert_eq!(role["rules"][0]["resourceNames"], json!(["sizer"]));
    }
}

#[test]
fn a_security_context_is_merged_over_the_defaults() {
    let mut wanted = security_context(&chart(&[])).clone();
    wanted["appArmorProfile"] = json!({"type": "Localhost", "localhostProfile": "mine"});
    wanted["capabilities"]["add"] = json!(["KILL"]);
    wanted["readOnlyRootFilesystem"] = false.into();
    let all = chart(&[
        "securityContext.appArmorProfile.type=Localhost,securityContext.appArmorProfile.localhostProfile=mine",
        "securityContext.capabilities.add[0]=KILL,securityContext.readOnlyRootFilesystem=false",
    ]);
    assert_eq!(security_context(&all), &wanted);
    assert_eq!(security_context(&chart(&["securityContext.privileged=true"]))["allowPrivilegeEscalation"], true);
}

#[test]
fn the_pods_take_labels_annotations_an_affinity_and_a_log_level() {
    let all = chart(&[
        "podLabels.team=ops,podAnnotations.note=hello,podAnnotations.checksum/config=fixed,logLevel=debug",
        "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=zone",
    ]);
    let (metadata, spec) = (&pod(&all)["metadata"], &pod(&all)["spec"]);
    assert_eq!(metadata["labels"], json!({"app.kubernetes.io/name": "resize-agent", "team": "ops"}));
    let defaults = chart(&[]);
    assert_eq!(all[DAEMON_SET]["spec"]["selector"], defaults[DAEMON_SET]["spec"]["selector"]);
    let checksum = &pod(&defaults)["metadata"]["annotations"]["checksum/config"];
    assert_eq!(metadata["annotations"], json!({"checksum/config": checksum, "note": "hello"}));
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]});
    assert_eq!(spec["affinity"], json!({"podAntiAffinity": terms}));
    assert!(list(&spec["containers"][0]["env"]).contains(&json!({"name": "RESIZE_AGENT_LOG", "value": "debug"})));
}

#[test]
fn the_user_role_is_bound_to_nobody_and_aggregated_only_on_request() {
    let defaults = chart(&[]);
    assert_eq!(defaults[USER_ROLE]["metadata"], json!({"name": "resize-agent-user"}));
    assert!(defaults.values().all(|object| object["roleRef"]["name"] != "resize-agent-user"));
    assert_eq!(
        chart(&["userRole.aggregate=true"])[USER_ROLE]["metadata"]["labels"],
        json!({"rbac.authorization.k8s.io/aggregate-to-admin": "true", "rbac.authorization.k8s.io/aggregate-to-edit": "true"})
    );
}

/// `helm upgrade --reuse-values` puts the installed chart's values in place of the new chart's.
#[test]
fn the_values_of_the_first_release_are_enough() {
    let directory = tempfile::tempdir().unwrap();
    let copy = format!("{}/chart", directory.path().display());
    run("cp", &["-r", CHART, &copy]);
    let mut values = yaml(&read(&format!("{CHART}/values.yaml")));
    let released = ["image", "config", "guard", "podMonitor", "nodeSelector", "tolerations", "resources"];
    values.as_object_mut().unwrap().retain(|key, _| released.contains(&key.as_str()));
    std::fs::write(format!("{copy}/values.yaml"), values.to_string()).unwrap();
    for settings in [&[][..], &["openshift.enabled=true"], &["securityContext.seLinuxOptions.type=spc_t"]] {
        assert_eq!(objects(&template_of(&copy, "resize-agent", "resize-agent", settings).unwrap()), chart(settings));
    }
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
        ("controller.replica=2", "replica"),
        ("controller.resources.limits.memory=1GB", "memory"),
        ("logLevel=loud", "logLevel"),
        ("openshift.enable=true", "enable"),
        ("userRole.aggregate=edit", "aggregate"),
        ("priorityClassName=Very High", "priorityClassName"),
        ("affinity.node.key=x", "node"),
        ("podAnnotations.port=9464", "port"),
        (r"podLabels.app\.kubernetes\.io/name=other", "podLabels"),
        ("securityContext.fsGroup=1", "fsGroup"),
        ("securityContext.appArmorProfile.type=Localhost", "localhostProfile"),
        ("securityContext.appArmorProfile.localhostProfile=mine", "type"),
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
