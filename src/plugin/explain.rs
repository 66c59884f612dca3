//! `kubectl resize explain`.

use super::output::{Format, Table, age, for_machines, paint, paragraph, say, width};
use super::status::{SIZE_COLUMNS, size_rows};
use super::view::{KubeletState, State, View, current_status};
use crate::model::{Actuation, Bytes, Condition, Footprint, Pod, Reason, text};

/// What the state means, and the next command. `{}` stands for the Pod and its namespace.
fn meaning(state: State) -> (&'static str, &'static str) {
    const WATCH: &str = "kubectl resize status {} --watch";
    const CANCEL: &str = "kubectl resize cancel {}";
    const QUEUE: &str = "kubectl resize queue {node}";
    const DOCTOR: &str = "resize-agent doctor    # on the node, or in its agent's Pod";
    const EVENTS: &str = "kubectl describe pod {}";
    const AGAIN: &str = "kubectl resize set {} --limits memory=SIZE";
    match state {
        State::Kubelet(KubeletState::Steady) => {
            ("The Pod runs at the size in its spec, and no resize is under way.", AGAIN)
        }
        State::Kubelet(KubeletState::Unanswered) => (
            "The Pod has a request that no agent has taken up. Its node may have no agent, or the Pod or its namespace is one that the agent ignores.",
            CANCEL,
        ),
        State::Kubelet(KubeletState::InProgress) => ("The kubelet is applying the new spec.", WATCH),
        State::Kubelet(KubeletState::Error) => (
            "The kubelet cannot apply the new spec, and retries for ever. It refuses a memory limit below the usage, and counts page cache, which it never reclaims.",
            CANCEL,
        ),
        State::Kubelet(KubeletState::Deferred) => {
            ("The kubelet finds no room for it on the node now, and tries again when Pods shrink or leave.", QUEUE)
        }
        State::Kubelet(KubeletState::Infeasible) => {
            ("The kubelet finds that this node can never run the Pod at that size, and does not try again.", CANCEL)
        }
        State::Agent(reason) => match reason {
            Reason::Deferred => {
                ("The node has no room for it now. It waits in the node's queue, by priority and then by age.", QUEUE)
            }
            Reason::Gated => {
                ("The request waits until each of its gates is removed.", "kubectl resize ungate {} {gate}")
            }
            Reason::QuotaExceeded => (
                "The request is over a quota, and goes on when there is quota again.",
                "kubectl describe quota -n {namespace}",
            ),
            Reason::Preempting => ("Pods of lower priority are being shrunk or evicted to make room for it.", QUEUE),
            Reason::NotRunning => ("The Pod, or a container that is to shrink, is not running.", EVENTS),
            Reason::Growing => ("The kernel has the new limits, and the kubelet is catching up.", WATCH),
            Reason::Observing => ("The agent is watching how high the memory goes before it lowers the limit.", WATCH),
            Reason::Shrinking => ("The agent is lowering the limits step by step.", WATCH),
            Reason::WaitingForMemory => (
                "The program uses more memory than the new limit allows. Nothing is touched until it frees some.",
                CANCEL,
            ),
            Reason::WaitingForKubelet => ("The rest is up to the kubelet.", WATCH),
            Reason::Completed => ("The resize is done: spec, kubelet and kernel agree.", ""),
            Reason::Partial => ("As much as fitted, or was safe, is done.", AGAIN),
            Reason::Rescued => (
                "The agent grew the Pod because it was running out of memory or CPU.",
                "kubectl events -n {namespace} --for pod/{name}",
            ),
            Reason::Infeasible => ("This node can never run the Pod at that size.", CANCEL),
            Reason::MemoryInUse => {
                ("The program kept using more memory than the new limit allows, so the agent gave up.", CANCEL)
            }
            Reason::Unsupported => ("The agent does not resize this kind of Pod.", EVENTS),
            Reason::InvalidRequest => ("The request has a mistake, so nothing was done.", AGAIN),
            Reason::Rejected => (
                "The API server does not allow that size, so nothing was done.",
                "kubectl describe limitrange,quota -n {namespace}",
            ),
            Reason::TimedOut => ("The resize took longer than it may.", CANCEL),
            Reason::Conflict => ("Someone else changed the same values, so the agent backed off.", DOCTOR),
            Reason::CgroupError => ("The agent could not read or write something on the node.", DOCTOR),
            Reason::Cancelled => ("The resize was withdrawn, and the Pod keeps the limits it had.", ""),
        },
    }
}

fn next_command(pod: &Pod, template: &str) -> String {
    let name = &pod.id.name;
    let namespace = &pod.id.namespace;
    let gate = pod.annotations.gates().first().copied().unwrap_or("GATE");
    let command = template
        .replace("{}", &format!("{name} -n {namespace}"))
        .replace("{name}", name)
        .replace("{namespace}", namespace);
    text::plain(&command.replace("{node}", pod.node.as_deref().unwrap_or("NODE")).replace("{gate}", gate), 600)
}

/// `[####====|....]`: heap, page cache and free room under the limit, and the target where there is one.
fn bar(footprint: Footprint, limit: Option<Bytes>, target: Option<Bytes>, cells: u64) -> String {
    let used = footprint.heap + footprint.cache;
    let whole = used.max(limit.unwrap_or_default()).max(target.unwrap_or_default());
    let cell = |bytes: Bytes| bytes.scaled(cells, whole.0).0;
    let mark = |index| match index {
        _ if target.is_some_and(|target| cell(target) == index) => '|',
        _ if index <= cell(footprint.heap) => '#',
        _ if index <= cell(used) => '=',
        _ => '.',
    };
    format!("[{}]", (1..=cells).map(mark).collect::<String>())
}

pub fn run(pod: &Pod, output: Option<Format>) -> anyhow::Result<()> {
    let view = View::from(pod);
    let (words, next) = meaning(view.state);
    let next = next_command(pod, next);
    if for_machines(output, &serde_json::json!({"resize": view, "meaning": words, "next": next}))? {
        return Ok(());
    }
    let since = view.since.map(|_| format!(", {} ago", age(view.since))).unwrap_or_default();
    let source = view.source.as_ref().map(|source| format!(" ({source}{since})")).unwrap_or_default();
    say(&format!(
        "{}: {}{source}",
        paint(&pod.id.to_string(), None),
        paint(&view.state.name(), view.state.condition())
    ))?;
    for text in [words, &view.message].into_iter().filter(|text| !text.is_empty()) {
        say(&paragraph(text))?;
    }
    if let (State::Agent(reason), Actuation::Error(error)) = (view.state, &pod.kubelet.actuation)
        && reason.condition() != Condition::Completed
    {
        say(&paragraph(&format!("The kubelet says: {error}")))?;
    }
    say("")?;
    Table::new(SIZE_COLUMNS).print(size_rows(&view))?;

    let status = current_status(pod);
    for (name, footprint, target) in
        status.iter().flat_map(|s| s.memory.iter().map(|(name, footprint)| (name, *footprint, s.target.of(name))))
    {
        let limit = view.actual.of(name).limits.memory;
        let target = target.limits.memory.filter(|target| Some(*target) != limit);
        let cells = width().map_or(50, |width| width.min(54) as u64 - 4);
        say(&format!(
            "\nMemory of {}, at the agent's last report:\n  {}",
            paint(name, None),
            bar(footprint, limit, target, cells)
        ))?;
        let figures = [
            ("# heap", Some(footprint.heap)),
            ("= cache", Some(footprint.cache)),
            ("| target", target),
            ("limit", limit),
        ];
        say(&paragraph(&text::list(
            figures.into_iter().filter_map(|(what, bytes)| Some(format!("{what} {}", bytes?))),
        )))?;
    }
    for (name, floor) in pod.annotations.floors_of(&pod.id.uid) {
        say(&format!("\nThe guard refuses a memory limit under {floor} for {}.", paint(name, None)))?;
    }
    if next.is_empty() { Ok(()) } else { say(&format!("\nNext:\n  {next}")) }
}
