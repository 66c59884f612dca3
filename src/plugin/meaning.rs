//! What each state of a resize means, and the command to run next.

use super::health::Remedy;
use super::view::{KubeletState, State};
use crate::model::{Pod, Qos, Reason, text};

const WATCH: &str = "kubectl resize status {} --watch";
const CANCEL: &str = "kubectl resize cancel {}";
const QUEUE: &str = "kubectl resize queue {node}";
const DOCTOR: &str = "resize-agent doctor    # on the node, or in its agent's Pod";
const EVENTS: &str = "kubectl describe pod {}";
const AGAIN: &str = "kubectl resize set {} {flag} memory=SIZE";

/// What the state means, and the next command. `{}` stands for the Pod and its namespace.
pub fn of_state(state: State) -> (&'static str, &'static str) {
    match state {
        State::Kubelet(KubeletState::Steady) => {
            ("The Pod runs at the size in its spec, and no resize is under way.", AGAIN)
        }
        State::Kubelet(KubeletState::Unanswered) => (
            "The Pod has a resize request that no agent has taken up. Its node may have no agent, or the Pod or \
             its namespace is one that the agent ignores.",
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
                ("The resize waits until each of its gates is removed.", "kubectl resize ungate {} {gate}")
            }
            Reason::QuotaExceeded => (
                "The resize is over a quota, and goes on when there is quota again.",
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
            Reason::Partial => ("Part of the resize is done: as much as fitted the node, or was safe.", AGAIN),
            Reason::Rescued => (
                "The agent grew the Pod because it was running out of memory or CPU.",
                "kubectl events -n {namespace} --for pod/{name}",
            ),
            Reason::Infeasible => ("This node can never run the Pod at that size.", CANCEL),
            Reason::MemoryInUse => {
                ("The program kept using more memory than the new limit allows, so the agent gave up.", CANCEL)
            }
            Reason::Unsupported => ("The agent does not resize this kind of Pod.", EVENTS),
            Reason::InvalidRequest => ("The resize request has a mistake, so nothing was done.", AGAIN),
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

/// The next command for a Pod that is not healthy.
pub fn of_remedy(remedy: &Remedy) -> String {
    match remedy {
        Remedy::MoreMemory(container) => format!("kubectl resize set {{}} -c {container} {{flag}} memory=SIZE"),
        Remedy::Logs(container) => format!("kubectl logs {{}} -c {container} --previous"),
        Remedy::Events => EVENTS.into(),
    }
}

/// Fills in the names that a command of this file leaves open.
pub fn command(pod: &Pod, template: &str) -> String {
    let name = &pod.id.name;
    let namespace = &pod.id.namespace;
    let gate = pod.annotations.gates().first().copied().unwrap_or("GATE");
    // A Guaranteed Pod must stay one.
    let flag = if Qos::of(&pod.spec()) == Qos::Guaranteed { "--size" } else { "--limits" };
    let command = template
        .replace("{flag}", flag)
        .replace("{}", &format!("{name} -n {namespace}"))
        .replace("{name}", name)
        .replace("{namespace}", namespace);
    text::plain(&command.replace("{node}", pod.node.as_deref().unwrap_or("NODE")).replace("{gate}", gate), 600)
}
