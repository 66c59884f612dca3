//! `kubectl resize queue`.

use super::output::{Cell, Format, Table, age, for_machines};
use super::view::{KubeletState, List, State, View};
use crate::cluster::{Cluster, Selection};
use crate::decide::capacity::queue::Rank;
use crate::model::{Condition, Pod, Reason, text};

fn wants_room(view: &View) -> bool {
    matches!(view.state, State::Agent(Reason::Deferred | Reason::Preempting) | State::Kubelet(KubeletState::Deferred))
}

pub async fn run(cluster: &Cluster, namespace: &str, node: &str, output: Option<Format>) -> anyhow::Result<()> {
    let node = node.strip_prefix("node/").unwrap_or(node);
    cluster.node_if_allowed(node).await?;
    let everywhere = cluster.may("list", "", "pods").await?;
    if !everywhere {
        eprintln!(
            "warning: you may not list Pods in all namespaces; these are the ones in {}",
            text::plain(namespace, 64)
        );
    }
    let pods = cluster
        .pods(&Selection { namespace: (!everywhere).then(|| namespace.into()), ..Selection::on_node(node) })
        .await?;
    let waiting = pods.iter().filter(|pod| pod.phase.is_live()).map(|pod| (pod, View::from(pod)));
    let mut waiting: Vec<(&Pod, View)> =
        waiting.filter(|(_, view)| view.state.condition() == Some(Condition::Pending)).collect();
    let rank = |view: &View| Rank::new(view.priority, view.since.unwrap_or_default());
    waiting.sort_by_key(|(pod, view)| (!wants_room(view), rank(view), pod.id.uid.clone()));

    let views: Vec<_> = waiting.iter().map(|(_, view)| view.clone()).collect();
    if for_machines(output, &List { items: &views })? {
        return Ok(());
    }
    if waiting.is_empty() {
        eprintln!("No resize waits on {}.", text::plain(node, 253));
        return Ok(());
    }
    let wide = output == Some(Format::Wide);
    let row = |(index, (pod, view)): (usize, &(&Pod, View))| {
        let place = if everywhere && wants_room(view) { (index + 1).to_string() } else { "-".into() };
        let wants = pod.room_for(&pod.spec().with(&view.desired)) - pod.room_held();
        let state = Cell::painted(&view.state.name(), view.state.condition());
        let row = [
            place.into(),
            (&view.namespace).into(),
            (&view.name).into(),
            view.priority.into(),
            wants.into(),
            state,
            age(view.since).into(),
        ];
        row.into_iter().chain(wide.then(|| (&view.message).into())).collect()
    };
    let header =
        ["PLACE", "NAMESPACE", "POD", "PRIORITY", "WANTS", "STATE", "AGE"].into_iter().chain(wide.then_some("MESSAGE"));
    Table::new(header).print(waiting.iter().enumerate().map(row))
}
