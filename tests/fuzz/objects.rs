//! The objects that the API server passes on from their authors. Whatever one holds, the agent has to go on.

use resize_agent::internals::cluster::{hpa_from_json, pod_from_json};
use resize_agent::internals::engine::pod::{PodState, Relation, Surroundings};
use resize_agent::internals::model::policy::Pauses;
use resize_agent::internals::model::{
    Amounts, Bytes, Config, Container, Limit, MilliCpu, Node, Pod, Reading, Scope, Snapshot, Time, Usage,
};
use resize_agent::internals::node::room::ledger::Ledger;
use serde_json::{Value, json};

pub fn check(text: &str) {
    let Ok(object) = serde_json::from_str::<Value>(text) else { return };
    if let Ok(pauses) = serde_json::from_value::<Pauses>(object.clone()) {
        assert!(pauses.sentences(None).iter().all(|sentence| !sentence.chars().any(char::is_control)));
        assert_eq!(serde_json::from_value(json!(pauses)).ok(), Some(pauses));
    }
    if let Ok(hpa) = hpa_from_json(object.clone()) {
        // They reach the agent in the policy annotation.
        assert_eq!(serde_json::from_value(json!(hpa.resources)).ok(), Some(hpa.resources));
    }
    pod_from_json(object).into_iter().for_each(step);
}

/// A step never writes to a cgroup that it has not read.
fn step(pod: Pod) {
    let (heap, now) = (Bytes::mib(470), Time(1_800_000_000_000));
    let usage = Usage { current: heap, heap, unreclaimable: heap, ..Usage::default() };
    let reading = Reading { usage, memory_max: Limit::At(Bytes::mib(512)), ..Reading::default() };
    let running = pod.containers.iter().filter(|container| container.running.is_some());
    let scopes: Vec<_> = running.map(Container::scope).chain([Scope::Pod]).collect();
    let snapshot = Snapshot { cgroups: scopes.iter().map(|it| (it.clone(), reading)).collect(), ..Snapshot::default() };

    let mut ledger = Ledger::default();
    ledger
        .set_node(Node { allocatable: Amounts { cpu: MilliCpu(8000), memory: Bytes::mib(32_000) }, ..Node::default() });
    let mut state = PodState::new(pod, Relation::Other, <_>::default(), now);
    state.record_in(&mut ledger, now);
    let surroundings = Surroundings { config: &Config::default(), namespace: None, charges: None };
    let plan = state.step(Ok(snapshot), surroundings, &mut ledger, now);
    assert!(plan.writes.iter().all(|(scope, _)| scopes.contains(scope)));
}
