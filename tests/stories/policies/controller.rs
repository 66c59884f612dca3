//! The controller's decisions, on a made-up cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fleet::backlog::{Backlog, Change};
use crate::fleet::pod_index::PodIndex;
use crate::fleet::{Governor, Need, Outdated};
use crate::model::policy::{Block, ClusterEvent, Hpa, Labels, Named, OwnerRef, PodMetadata, PolicyId, ResizePolicy};
use crate::model::{Config, Owner, PodId, Time, WatchEvent};

pub const NOW: Time = Time(1_800_000_000_000);

fn labels(pairs: &[(&str, &str)]) -> Labels {
    (&pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect::<BTreeMap<_, _>>()).into()
}

pub fn named<T>(namespace: &str, name: &str, value: T) -> Named<T> {
    Named { namespace: namespace.into(), name: name.into(), value }
}

/// Every kind is listed. The namespaces are `shop`, which has the label `env=prod`, `shop-2` and `kube-system`.
pub fn cluster() -> Governor {
    let mut governor = Governor::new(Config::default());
    for (name, env) in [("shop", "prod"), ("shop-2", "test"), ("kube-system", "prod")] {
        governor.on_event(ClusterEvent::Namespace(WatchEvent::Present(named(name, name, labels(&[("env", env)])))));
    }
    for fact in [
        ClusterEvent::Policy(WatchEvent::ListEnded),
        ClusterEvent::ClusterPolicy(WatchEvent::ListEnded),
        ClusterEvent::Namespace(WatchEvent::ListEnded),
        ClusterEvent::Vpa(WatchEvent::Unserved),
        ClusterEvent::Hpa(WatchEvent::ListEnded),
        ClusterEvent::WorkloadSize(WatchEvent::ListEnded),
        ClusterEvent::Quota(WatchEvent::ListEnded),
        ClusterEvent::Pause(WatchEvent::ListEnded),
        ClusterEvent::Budget(WatchEvent::ListEnded),
        ClusterEvent::Node(WatchEvent::ListEnded),
        ClusterEvent::FailedCreate(WatchEvent::ListEnded),
    ] {
        governor.on_event(fact);
    }
    assert!(!governor.is_ready() && governor.take_outdated().is_none());
    governor.on_event(ClusterEvent::LimitRange(WatchEvent::ListEnded));
    assert_eq!(governor.take_outdated(), Some(Outdated::Everything));
    governor
}

/// `id` is `NAMESPACE/NAME`, with no namespace for a cluster's policy.
pub fn policy(id: &str, created: u64, spec: &str) -> ResizePolicy {
    let (namespace, name) = id.split_once('/').unwrap();
    ResizePolicy {
        id: PolicyId { namespace: Some(namespace.to_owned()).filter(|name| !name.is_empty()), name: name.into() },
        created: Time(created),
        generation: 1,
        spec: serde_json::from_value(serde_saphyr::from_str(spec).unwrap()).map_err(|error| error.to_string()),
        status: None,
    }
}

pub fn apply(governor: &mut Governor, policy: ResizePolicy) {
    let fact = if policy.id.namespace.is_some() { ClusterEvent::Policy } else { ClusterEvent::ClusterPolicy };
    let PolicyId { namespace, name } = policy.id.clone();
    governor.on_event(fact(WatchEvent::Present(named(&namespace.unwrap_or_default(), &name, policy))));
}

pub fn pod(namespace: &str, name: &str) -> PodMetadata {
    let id = PodId { uid: format!("uid-{name}").into(), namespace: namespace.into(), name: name.into() };
    PodMetadata { id, labels: labels(&[("app", name), ("app.example.com/tier", "web")]), ..PodMetadata::default() }
}

pub fn annotation(governor: &Governor, pod: &PodMetadata) -> Value {
    match governor.need(pod, NOW) {
        Need::Annotation(Some(text)) => serde_json::from_str(&text).unwrap(),
        Need::Nothing => Value::Null,
        other => panic!("{other:?}"),
    }
}

#[test]
fn block_by_block_the_namespaces_policy_wins_and_then_the_oldest() {
    let mut governor = cluster();
    let wide = "{guard: true, rescue: {max: {memory: 4x}}, boost: {cpu: 2}, containers: [{name: proxy, rescue: {}, boost: {}}]}";
    apply(&mut governor, policy("/wide", 1, wide));
    apply(&mut governor, policy("shop/a-young", 3, "{guard: false, rescue: {max: {cpu: 8x}}}"));
    apply(&mut governor, policy("shop/old", 2, "{rescue: {max: {memory: 2x}}, containers: [{name: log, boost: {}}]}"));
    let wanted = json!({
        "version": 1,
        "uid": "uid-web",
        "policies": ["ResizePolicy/old", "ResizePolicy/a-young", "ClusterResizePolicy/wide"],
        "guard": {"enabled": false, "from": "ResizePolicy/a-young"},
        "rescue": {"*": {"max": {"memory": "2x"}, "from": "ResizePolicy/old"}},
        "boost": {
            "*": {"cpu": "2", "from": "ClusterResizePolicy/wide"},
            "log": {"from": "ResizePolicy/old"},
            "proxy": {"from": "ClusterResizePolicy/wide"},
        },
    });
    assert_eq!(annotation(&governor, &pod("shop", "web")), wanted);

    let own = PodMetadata { annotated: vec![Block::Guard], ..pod("shop", "own") };
    let census = governor.census([pod("shop", "web"), own, pod("shop-2", "far")].iter());
    let statuses: BTreeMap<_, _> =
        governor.new_statuses(&census, NOW).into_iter().map(|(id, status)| (id.name, json!(status))).collect();
    assert_eq!(statuses["old"]["overlap"], "beats ClusterResizePolicy/wide and 1 more");
    assert_eq!((&statuses["wide"]["pods"], &statuses["old"]["pods"]), (&json!(3), &json!(2)));
    let losses = json!([
        {"name": "ResizePolicy/old", "namespace": "shop", "blocks": ["rescue", "boost"], "pods": 2},
        {"name": "annotation resize-agent/guard", "blocks": ["guard"], "pods": 1},
        {"name": "ResizePolicy/a-young", "namespace": "shop", "blocks": ["guard"], "pods": 1},
    ]);
    assert_eq!(statuses["wide"]["overriddenBy"], losses);
}

#[test]
fn selectors_mean_what_they_do_in_kubernetes() {
    let expression = |text| format!("{{selector: {{matchExpressions: [{text}]}}}}");
    for (spec, selects) in [
        ("{}".into(), true),
        ("{selector: {matchLabels: {app: web, app.example.com/tier: web}}}".into(), true),
        ("{selector: {matchLabels: {app: we}}}".into(), false),
        ("{selector: {matchLabels: {ap: ''}}}".into(), false),
        ("{namespaceSelector: {matchLabels: {env: prod}}}".into(), true),
        ("{namespaceSelector: {matchLabels: {env: test}}}".into(), false),
        (expression("{key: app, operator: In, values: [db, web]}"), true),
        (expression("{key: app, operator: NotIn, values: [web]}"), false),
        (expression("{key: zone, operator: NotIn, values: [a]}"), true),
        (expression("{key: zone, operator: Exists}"), false),
        (expression("{key: zone, operator: DoesNotExist}"), true),
    ] {
        let mut governor = cluster();
        apply(&mut governor, policy("/wide", 1, &spec));
        assert_eq!(annotation(&governor, &pod("shop", "web")).is_object(), selects, "{spec}");
    }
}

#[test]
fn a_pod_that_no_agent_would_serve_gets_no_policy() {
    let mut governor = cluster();
    apply(&mut governor, policy("/wide", 1, "{}"));
    for pod in [pod("kube-system", "dns"), PodMetadata { is_exempt: true, ..pod("shop", "ignored") }] {
        assert_eq!(governor.need(&pod, NOW), Need::Nothing);
        assert_eq!(governor.need(&PodMetadata { policy: Some("{}".into()), ..pod }, NOW), Need::Annotation(None));
    }
    let early = PodMetadata { policy: Some("{}".into()), ..pod("unheard-of", "web") };
    assert_eq!(governor.need(&early, NOW), Need::Nothing);
}

#[test]
fn an_unreadable_policy_governs_nothing_and_says_why() {
    let mut governor = cluster();
    let mut bad = policy("shop/bad", 1, "{rescue: {max: {memory: 4GB}}}");
    apply(&mut governor, bad.clone());
    let census = governor.census([pod("shop", "web")].iter());
    let (_, status) = governor.new_statuses(&census, NOW).remove(0);
    assert_eq!((status.pods, status.conditions[0].status.as_str(), census.invalid_policies), (0, "False", 1));
    assert!(status.conditions[0].message.contains("did you mean 4Gi"), "{status:?}");

    governor.take_outdated();
    bad.status = Some(status);
    apply(&mut governor, bad);
    assert_eq!(governor.new_statuses(&census, NOW + Duration::from_hours(1)), []);
    assert_eq!(governor.take_outdated(), None);
}

#[test]
fn a_write_is_not_repeated_while_the_watch_has_yet_to_show_it() {
    let mut governor = cluster();
    apply(&mut governor, policy("shop/web", 1, "{guard: true}"));
    assert_eq!(governor.take_outdated(), Some(Outdated::Namespaces(["shop".into()].into())));
    let bare = pod("shop", "web");
    let Need::Annotation(text) = governor.need(&bare, NOW) else { panic!() };
    governor.writing(&bare, text.clone(), NOW);
    governor.saw(&bare);
    assert_eq!(governor.need(&bare, NOW), Need::Nothing);

    let annotated = PodMetadata { policy: text.clone(), ..bare.clone() };
    governor.saw(&annotated);
    assert_eq!(governor.need(&annotated, NOW), Need::Nothing);
    assert_eq!(governor.need(&bare, NOW), Need::Annotation(text));
}

#[test]
fn the_owners_of_a_stateful_set_are_looked_up_only_beside_an_autoscaler_and_then_once_an_hour() {
    let mut governor = cluster();
    apply(&mut governor, policy("/wide", 1, "{}"));
    let owner = |kind: &str| Owner { kind: kind.into(), name: "web".into() };
    let set = OwnerRef { api_version: "apps/v1".into(), owner: owner("StatefulSet"), uid: "set".into() };
    let pod = PodMetadata { owner: Some(set.clone()), ..pod("shop", "web") };
    let resources = serde_json::from_value(json!([{"name": "h", "resource": "cpu"}])).unwrap();
    let hpa = Hpa { target: owner("Stack"), resources };
    governor.on_event(ClusterEvent::Hpa(WatchEvent::Present(named("shop-2", "h", hpa.clone()))));
    assert!(annotation(&governor, &pod)["hpa"].is_null());

    governor.on_event(ClusterEvent::Hpa(WatchEvent::Present(named("shop", "h", hpa))));
    assert_eq!(governor.need(&pod, NOW), Need::Owners(set.clone()));
    governor.found_owners(&set, vec![OwnerRef { owner: owner("Stack"), ..set.clone() }], NOW);
    governor.resync(NOW + Duration::from_mins(50));
    assert_eq!(annotation(&governor, &pod)["hpa"][0]["name"], "h");
    governor.resync(NOW + Duration::from_hours(1));
    assert_eq!(governor.need(&pod, NOW), Need::Owners(set));
}

#[test]
fn a_new_pod_passes_the_backlog_which_keeps_its_pace() {
    let mut backlog = Backlog::default();
    for index in (0..1000).chain(0..1000) {
        backlog.add(&pod("shop", &format!("old-{index}")), Change::OfMany, NOW);
    }
    let mut served = 0;
    for millis in 0..2000 {
        while let Some(key) = backlog.next(NOW + Duration::from_millis(millis)) {
            backlog.finished(&key);
            served += 1;
        }
    }
    assert!((200..=202).contains(&served) && backlog.waiting() == 1000 - served, "{served}");

    let now = NOW + Duration::from_millis(1999);
    backlog.add(&pod("shop", "old-999"), Change::OfPod, now);
    backlog.add(&PodMetadata { created: now, ..pod("shop", "new") }, Change::OfPod, now);
    assert_eq!(
        [backlog.next(now).map(|key| key.name), backlog.next(now).map(|key| key.name)],
        [Some("new".into()), None]
    );
    assert_eq!(backlog.next(now + Duration::from_millis(10)).unwrap().name, "old-999");
}

#[test]
fn a_slow_api_server_slows_the_backlog() {
    let mut backlog = Backlog::default();
    for index in 0..100 {
        backlog.add(&pod("shop", &format!("old-{index}")), Change::OfMany, NOW);
    }
    let under_way = (0..100).filter_map(|second| backlog.next(NOW + Duration::from_secs(second)));
    assert_eq!((under_way.count(), backlog.due()), (4, None));
}

#[test]
fn an_outage_slows_the_backlog_and_some_failing_pods_do_not() {
    // One Pod in so many fails; then the writes that succeed, and the most that fail, in 20 s.
    for (one_in, written, most_failures) in [(10, 900, 500), (1, 0, 30)] {
        let mut backlog = Backlog::default();
        for index in 0..1000 {
            backlog.add(
                &pod(if index % one_in == 0 { "broken" } else { "shop" }, &index.to_string()),
                Change::OfMany,
                NOW,
            );
        }
        let (mut successes, mut failures) = (0, 0);
        for now in (0..20_000).map(|millis| NOW + Duration::from_millis(millis)) {
            while let Some(key) = backlog.next(now) {
                if key.namespace == "broken" {
                    backlog.failed(key.clone(), now);
                    failures += 1;
                } else {
                    successes += 1;
                }
                backlog.finished(&key);
            }
        }
        assert!(successes == written && failures <= most_failures, "{successes} {failures}");
        assert_eq!(backlog.waiting(), 1000 - written);
    }
}

#[test]
fn the_index_has_each_pod_once_and_forgets_an_empty_namespace() {
    let listed = [("shop", "web"), ("shop-2", "web"), ("shop", "api"), ("shop", "db")];
    let mut index: PodIndex = listed.into_iter().map(|(namespace, name)| Arc::new(pod(namespace, name))).collect();
    index.insert(Arc::new(PodMetadata { is_terminating: true, ..pod("shop", "db") }));
    for (namespace, name) in [("shop", "api"), ("shop", "unknown"), ("shop-2", "web"), ("unknown", "web")] {
        index.remove(&pod(namespace, name));
    }
    let left: Vec<_> = index.in_namespace("shop").map(|pod| (pod.id.name.as_str(), pod.is_terminating)).collect();
    assert_eq!(left, [("db", true), ("web", false)]);
    assert_eq!(index.namespaces().collect::<Vec<_>>(), ["shop"]);
    assert_eq!(index.all().count(), 2);
}
