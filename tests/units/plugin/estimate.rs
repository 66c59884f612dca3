//! `report --prometheus`, against a mock of the server. `tests/report` has a real one.

use std::collections::HashMap;
use std::net::TcpListener;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order};
use super::inventory::requests;
use super::top::squeezed;

const GIB: u64 = 1 << 30;
const HOUR: u64 = 3600;

/// Whether a Pod had a sample so many seconds ago.
type Presence = fn(&str, u64) -> bool;

fn parameters(head: &[String]) -> HashMap<String, String> {
    form_urlencoded::parse(head[0].split(['?', ' ']).nth(2).unwrap().as_bytes()).into_owned().collect()
}

/// Each Pod uses 250m and 1Gi.
fn answer(pods: &[String], head: &[String], was_there: Presence) -> (&'static str, String) {
    let (form, now) = (parameters(head), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let [start, end] = ["start", "end"].map(|key| form[key].parse::<u64>().unwrap());
    let value = if form["query"].contains("cpu_usage") { "0.25".into() } else { GIB.to_string() };
    let series = |pod: &String| {
        let times = (start..=end).step_by(300).filter(|at| was_there(pod, now - at));
        json!({"metric": {"pod": pod, "container": "app"}, "values": times.map(|at| json!([at, value])).collect::<Vec<_>>()})
    };
    let result: Vec<_> = pods.iter().map(series).collect();
    ("200 OK", json!({"status": "success", "data": {"resultType": "matrix", "result": result}}).to_string())
}

/// Eight Pods of `web` take four nodes.
fn shop() -> (Api, Vec<String>) {
    let api = Api::with([]);
    api.add_nodes(4);
    let pods = api.add_workload("Deployment", ("default", "web"), 8, &requests("4", "4Gi"));
    (api, pods)
}

fn serve(api: &Api, pods: Vec<String>, was_there: Presence) {
    api.state().prometheus = Box::new(move |head| answer(&pods, head, was_there));
}

fn command(api: &Api) -> String {
    format!("report --prometheus {} --since 6h", api.url)
}

fn workload<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["workloads"].as_array().unwrap().iter().find(|it| it["name"] == name).expect(name)
}

#[test]
fn idle_requests_are_saved_in_nodes_and_money_and_an_earlier_rollout_counts() {
    let (api, mut pods) = shop();
    pods.extend(["web-7f8c6d4b9-bbbbb", "web-worker-bbbbb"].map(String::from));
    serve(&api, pods, |pod, age| pod.ends_with("bbbbb") == (age > 2 * HOUR));
    let report = api.json(&format!("{} --prices cpu=0.1", command(&api)));
    let (total, nodes) = (&report["total"], &report["nodes"]);
    assert_eq!(total["chosen"], json!({"millicores": 32_000, "bytes": 32 * GIB}));
    assert_eq!(total["used"], json!({"millicores": 2000, "bytes": 8 * GIB}));
    assert!((2000..3000).contains(&total["requested"]["millicores"].as_u64().unwrap()), "{total}");
    assert!((8 * GIB..11 * GIB).contains(&total["requested"]["bytes"].as_u64().unwrap()), "{total}");
    assert_eq!(["chosen", "vpa", "requested", "saved"].map(|key| &nodes[key]), [4.0, 1.0, 1.0, 3.0]);
    assert!((nodes["perMonth"]["saved"].as_f64().unwrap() - 3.0 * (0.8 + 0.16) * 730.0).abs() < 0.01, "{nodes}");
    let said = squeezed(&api.run(&format!("{} --prices cpu=0.1", command(&api))).unwrap());
    let words =
        ["1.0 nodes in place of 4.0", "CPU, cores 2.00 32.0", "OUT OF CPU", "0.1 (as given)", "0.005 (assumed)"];
    mentions_in_order(&said, &words);
}

#[test]
fn replicas_that_cannot_share_a_node_keep_one_each() {
    let repelling = |app: &str, key: &str| {
        let terms = json!([{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]);
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
    };
    for (affinity, port, nodes) in [
        (json!({}), json!({"containerPort": 80}), 1.0),
        (json!({}), json!({"containerPort": 80, "hostPort": 80}), 3.0),
        (repelling("web", "kubernetes.io/hostname"), json!({}), 3.0),
        (repelling("db", "kubernetes.io/hostname"), json!({}), 1.0),
    ] {
        let api = Api::with([]);
        api.add_nodes(3);
        let pods = api.add_workload("Deployment", ("default", "web"), 3, &requests("6", "4Gi"));
        for pod in api.state().objects.values_mut().filter(|object| object["spec"]["containers"].is_array()) {
            pod["metadata"]["labels"]["app"] = "web".into();
            pod["spec"]["affinity"] = affinity.clone();
            pod["spec"]["containers"][0]["ports"] = json!([port]);
        }
        serve(&api, pods, |_, _| true);
        assert_eq!(api.json(&command(&api))["nodes"]["requested"], nodes, "{affinity} {port}");
    }
}

#[test]
fn what_the_product_would_leave_alone_saves_nothing() {
    let (api, mut pods) = shop();
    let size = requests("1", "4Gi");
    let guaranteed = json!({"requests": size["requests"], "limits": size["requests"]});
    for (kind, name, size) in [
        ("Deployment", "scaled", &size),
        ("StrimziPodSet", "kafka", &size),
        ("StatefulSet", "db", &guaranteed),
        ("DaemonSet", "logs", &size),
        ("Deployment", "unsized", &json!({})),
    ] {
        pods.extend(api.add_workload(kind, ("default", name), 2, size));
    }
    pods.extend(api.add_workload("Deployment", ("kube-system", "dns"), 2, &size));
    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}});
    let spec =
        json!({"scaleTargetRef": {"kind": "Deployment", "name": "scaled"}, "maxReplicas": 9, "metrics": [metric]});
    api.put("/apis/autoscaling/v2", "horizontalpodautoscalers", ("default", "scaled"), json!({"spec": spec}));
    serve(&api, pods, |_, _| true);
    let report = api.json(&format!("{} -A", command(&api)));
    let saves =
        |name| ["millicores", "bytes"].map(|key| workload(&report, name)["saved"][key].as_i64().unwrap().signum());
    let found = ["scaled", "kafka", "db", "logs", "unsized", "dns"].map(saves);
    assert_eq!(found, [[0, 1], [0, 0], [1, 0], [1, 1], [0, 0], [0, 0]]);
}

#[test]
fn init_containers_overhead_and_gpus_keep_their_room_and_an_unseen_container_is_named() {
    let changed = |kind: &str, change: fn(&mut Value)| {
        let (api, pods) = shop();
        api.state().objects.iter_mut().filter(|(path, _)| path.contains(kind)).for_each(|(_, object)| change(object));
        serve(&api, pods, |_, _| true);
        api
    };
    let nodes = |api: Api| api.json(&command(&api))["nodes"]["requested"].take();
    let with_init =
        |pod: &mut Value| pod["spec"]["initContainers"] = json!([{"name": "init", "resources": requests("4", "1Gi")}]);
    assert_eq!(nodes(changed("/pods/", with_init)), 4.0);
    assert!(nodes(changed("/pods/", |pod| pod["spec"]["overhead"] = json!({"cpu": "1"}))).as_f64() >= Some(2.0));
    assert_eq!(nodes(changed("/nodes/", |node| node["status"]["allocatable"]["nvidia.com/gpu"] = "1".into())), 4.0);
    let api = changed("/pods/", |pod| pod["spec"]["containers"][0]["name"] = "other".into());
    assert!(api.run(&command(&api)).unwrap_err().contains("no history for its container other"));
}

#[test]
fn workloads_with_too_little_history_are_named_and_keep_their_nodes() {
    let (api, mut pods) = shop();
    pods.extend(api.add_workload("Deployment", ("default", "new"), 1, &requests("8", "1Gi")));
    api.add_workload("StatefulSet", ("default", "unseen"), 1, &requests("8", "1Gi"));
    serve(&api, pods, |pod, age| !pod.starts_with("new") || age < 3 * HOUR);
    let report = api.json(&command(&api));
    assert_eq!((&report["total"]["pods"], report["nodes"]["requested"].as_f64()), (&json!(8), Some(3.0)));
    let said = squeezed(&api.run(&command(&api)).unwrap());
    mentions_in_order(&said, &["Without history: 2", "deployment/new it has history for", "unseen-0 has no history"]);
}

#[test]
fn a_history_that_cannot_be_trusted_gives_its_cause_and_no_figure() {
    let cases: [(Presence, &str); 4] = [
        (|_, _| false, "no container_cpu_usage_seconds_total"),
        (|_, age| !(HOUR..4 * HOUR).contains(&age), "there is no data for 3h"),
        (|_, age| age > 2 * HOUR, "there is no data for"),
        (|_, age| age < 2 * HOUR, "a replay needs 4h"),
    ];
    for (was_there, cause) in cases {
        let (api, pods) = shop();
        serve(&api, pods, was_there);
        let said = api.run(&command(&api)).unwrap_err();
        assert!(said.contains(cause) && !said.contains("Saving"), "{said}");
    }
    let (api, pods) = shop();
    serve(&api, pods, |_, age| age < 5 * HOUR && !(HOUR..HOUR + 1800).contains(&age));
    mentions_in_order(&api.run(&command(&api)).unwrap(), &["goes back only 4h", "no data for 30m"]);
}

#[test]
fn a_server_that_refuses_or_fails_is_quoted_as_text() {
    let partial = r#"{"warnings":["store 2 is down"],"data":{"resultType":"matrix","result":[]}}"#;
    for (status, body, cause) in [
        ("401 No", "\u{1b}[31mwho?", "401 Unauthorized (\\u{1b}[31mwho?); it may want --prometheus-token"),
        ("302 Login", "", "--prometheus-token"),
        ("404 No", "", "give the URL that /api/v1/query_range is under"),
        ("429 Busy\r\nretry-after: 0", "slow down", "4 times in a row"),
        ("422 No", r#"{"error":"too many samples"}"#, "even a query for one moment is refused"),
        ("200 OK", "<html>", "not the answer to a range query"),
        ("200 OK", partial, "may lack some of the data: store 2 is down"),
    ] {
        let (api, _) = shop();
        api.state().prometheus = Box::new(move |_| (status, body.into()));
        let said = api.run(&command(&api)).unwrap_err();
        assert!(said.contains(cause), "{status}: {said}");
    }
}

#[test]
fn a_server_that_is_silent_or_gone_is_named_without_its_password() {
    let (api, _) = shop();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!("report --prometheus http://me:secret@{}/graph", silent.local_addr().unwrap());
    let slow = api.run(&format!("{command} --prometheus-timeout 200ms")).unwrap_err();
    drop(silent);
    let gone = api.run(&command).unwrap_err();
    assert!(slow.contains("has not answered within 200ms") && gone.contains("cannot reach Prometheus"), "{slow}{gone}");
    let unencoded = api.run(&command.replace("secret", "1/secret")).unwrap_err();
    api.state().prometheus = Box::new(|head| ("401 No", head[1..].join(" ")));
    let echoed = api.run(&format!("report --prometheus {} --prometheus-token secret", api.url)).unwrap_err();
    assert!(unencoded.contains("percent-encoded") && echoed.contains("Bearer ..."), "{unencoded}{echoed}");
    assert!(![slow, gone, unencoded, echoed].concat().contains("secret"));
}

#[test]
fn a_busy_server_with_a_limit_and_credentials_gives_the_same_report() {
    let (api, pods) = shop();
    serve(&api, pods.clone(), |_, _| true);
    let plain = api.json(&command(&api));
    let mut calls = 0;
    api.state().prometheus = Box::new(move |head| {
        let (form, has) = (parameters(head), |line: &str| head.iter().any(|it| it == line));
        calls += 1;
        if !has("authorization: Bearer key")
            || !has("x-scope-orgid: shop")
            || !form["query"].contains(r#",cluster="a"}"#)
        {
            ("403 No", head.join(" "))
        } else if calls % 3 == 0 {
            ("503 Busy\r\nretry-after: 0", String::new())
        } else if form["end"].parse::<u64>().unwrap() - form["start"].parse::<u64>().unwrap() > HOUR {
            ("422 No", r#"{"error":"query processing would load too many samples into memory"}"#.into())
        } else {
            answer(&pods, head, |_, _| true)
        }
    });
    let flags = "--token cluster-key --prometheus-token key --prometheus-header 'X-Scope-OrgID: shop' --prometheus-labels cluster=a";
    let paged = api.json(&format!("{} {flags}", command(&api)));
    for figure in ["/total/used", "/total/chosen", "/nodes/requested", "/withoutHistory"] {
        assert_eq!(paged.pointer(figure).unwrap(), plain.pointer(figure).unwrap());
    }
}

#[test]
fn the_history_is_handed_to_the_workload_sizes_only_on_request() {
    let (api, mut pods) = shop();
    pods.extend(api.add_workload("StatefulSet", ("default", "db"), 1, &requests("1", "2Gi")));
    serve(&api, pods, |_, _| true);
    let hand_over = format!("{} --hand-over", command(&api));
    assert!(api.run(&hand_over).unwrap_err().contains("apply a policy first"));
    let object = json!({"spec": {"workload": {"kind": "StatefulSet", "name": "db"}}});
    api.put("/apis/policy.resize-agent/v1alpha1", "workloadsizes", ("default", "statefulset-db"), object);
    let handed = || {
        let path = "/apis/policy.resize-agent/v1alpha1/namespaces/default/workloadsizes/statefulset-db";
        api.state().objects[path]["metadata"]["annotations"]["resize-agent/hours"].as_str().map(String::from)
    };
    api.run(&command(&api)).unwrap();
    assert_eq!(handed(), None);
    mentions_in_order(&api.run(&hand_over).unwrap(), &["handed over: 1", "1 (default/deployment/web)"]);
    mentions_in_order(&handed().unwrap(), &[&" 250/1024".repeat(7), r#""pod":"db-0""#]);
}
