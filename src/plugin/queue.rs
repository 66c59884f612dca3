//! `kubectl resize queue`.

use super::output::{Format, age, for_machines};
use super::table::{Cell, Table};
use super::view::{KubeletState, List, State, View};
use crate::cluster::{Cluster, Selection};
use crate::model::{Condition, Pod, Reason, text};
use crate::node::room::queue::Rank;

fn wants_room(view: &View) -> bool {
    matches!(view.state, State::Agent(Reason::Deferred | Reason::Preempting) | State::Kubelet(KubeletState::Deferred))
}

/// The Pods of one node or of all, and whether the user sees every namespace. Only then is a place known.
async fn list(cluster: &Cluster, namespace: &str, node: Option<&str>) -> anyhow::Result<(Vec<Pod>, bool)> {
    if let Some(node) = node {
        cluster.node_if_allowed(node).await?;
    }
    let sees_all = cluster.may("list", "", "pods").await?;
    if !sees_all {
        eprintln!(
            "warning: you may not list Pods in all namespaces; these are the ones in {}",
            text::plain(namespace, 64)
        );
    }
    let field = node.and_then(|node| Selection::on_node(node).field);
    let selection = Selection { namespace: (!sees_all).then(|| namespace.into()), labels: None, field };
    Ok((cluster.pods(&selection).await?, sees_all))
}

/// With no node, it lists each node's queue in turn.
pub async fn run(cluster: &Cluster, namespace: &str, node: Option<&str>, output: Option<Format>) -> anyhow::Result<()> {
    let node = node.map(|node| node.strip_prefix("node/").unwrap_or(node));
    let (pods, sees_all) = list(cluster, namespace, node).await?;
    let waiting = pods.iter().filter(|pod| pod.phase.is_live() && pod.node.is_some()).map(|pod| (pod, View::from(pod)));
    let mut waiting: Vec<(&Pod, View)> =
        waiting.filter(|(_, view)| view.state.condition() == Some(Condition::Pending)).collect();
    let rank = |view: &View| Rank::new(view.priority, view.since.unwrap_or_default());
    waiting.sort_by_key(|(pod, view)| (pod.node.clone(), !wants_room(view), rank(view), pod.id.uid.clone()));

    let views: Vec<_> = waiting.iter().map(|(_, view)| view.clone()).collect();
    if for_machines(output, &List { items: &views })? {
        return Ok(());
    }
    if waiting.is_empty() {
        eprintln!("No resize waits on {}.", text::plain(node.unwrap_or("any node"), 253));
        return Ok(());
    }
    let is_wide = output == Some(Format::Wide);
    let row = |(index, (pod, view)): (usize, &(&Pod, View))| {
        let place = if sees_all && wants_room(view) { (index + 1).to_string() } else { "-".into() };
        let wants = pod.room_for(&pod.spec().with(&view.desired)) - pod.room_held();
        let mut row = Vec::from_iter(view.node.as_ref().filter(|_| node.is_none()).map(Cell::from));
        row.extend([
            place.into(),
            (&view.namespace).into(),
            (&view.name).into(),
            view.priority.into(),
            wants.into(),
            Cell::painted(&view.state.name(), view.state.condition()),
            age(view.since).into(),
        ]);
        row.extend(is_wide.then(|| Cell::from(&view.message)));
        row
    };
    let mut header = Vec::from_iter(node.is_none().then_some("NODE"));
    header.extend(["PLACE", "NAMESPACE", "POD", "PRIORITY", "WANTS", "STATE", "AGE"]);
    header.extend(is_wide.then_some("MESSAGE"));
    let queues = waiting.chunk_by(|(one, _), (other, _)| one.node == other.node);
    Table::new(header, output).print(queues.flat_map(|queue| queue.iter().enumerate()).map(row))
}
