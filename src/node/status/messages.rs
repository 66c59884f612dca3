//! The messages that spec changes and requests share. `change` is always the text of `Sizes::describe_from`.

use std::time::Duration;

use humantime::format_duration;

use crate::model::{Config, Pod, Reason, Scope, Sizes, Source, Verdict, annotations};
use crate::node::step::Preemption;
use crate::node::usage::fit::Shortage;

pub fn how_to_cancel(pod: &Pod) -> String {
    format!("To take it back: kubectl resize cancel {} -n {}", pod.id.name, pod.id.namespace)
}

pub fn stays_in_spec(pod: &Pod) -> String {
    format!("The resize stays in the spec, and the kubelet may apply it at any time. {}", how_to_cancel(pod))
}

/// `standing` is the place in the queue, and what is lacking.
pub fn no_room(standing: &str, change: &str, preemption: &Preemption) -> Verdict {
    match preemption {
        Preemption::Underway { measures } => {
            Reason::Preempting.because(format!("Making room for {change}, by {measures}."))
        }
        Preemption::Impossible { why } => Reason::Deferred
            .because(format!("{standing} for {change}. Nobody is preempted: {why}. It goes on when there is room.")),
        Preemption::None | Preemption::Ready => {
            Reason::Deferred.because(format!("{standing} for {change}. It goes on when there is room."))
        }
    }
}

/// `Growing` if any limit rises, and otherwise `Shrinking`. Where no limit changes, the requests decide.
pub fn direction(old: &Sizes, new: &Sizes) -> Reason {
    let grows = new.raises_a_limit_of(old) || (new.raises_a_request_of(old) && !old.raises_a_limit_of(new));
    if grows { Reason::Growing } else { Reason::Shrinking }
}

pub fn observing(change: &str, config: &Config) -> Verdict {
    let observe = format_duration(config.shrink.observe);
    Reason::Observing
        .because(format!("{change}. Watching the memory's peak for up to {observe} before anything is touched."))
}

pub fn shrinking(change: &str) -> Verdict {
    Reason::Shrinking.because(format!("{change}. Reclaiming page cache and lowering the limit step by step."))
}

pub fn waiting_for_memory(shortage: &Shortage) -> Verdict {
    Reason::WaitingForMemory.because(format!("Nothing is touched: {shortage}. It goes on once memory is freed."))
}

pub fn memory_in_use(shortage: &Shortage, timeout: Duration) -> Verdict {
    let waited = format_duration(timeout);
    Reason::MemoryInUse.because(format!("Not done after {waited}: {shortage}. Free memory, or ask for more."))
}

pub fn timed_out(timeout: Duration, last_state: &str) -> Verdict {
    Reason::TimedOut.because(format!("Gave up after {}. Its last state: {last_state}", format_duration(timeout)))
}

pub fn systemd_not_told(error: &str) -> Verdict {
    Reason::CgroupError.because(format!(
        "The kernel has the new limits but systemd does not, so a reload may undo them: {error}. \
         The agent keeps trying."
    ))
}

pub fn other_writer(scope: &Scope) -> Verdict {
    Reason::Conflict.because(format!(
        "Something other than the kubelet keeps changing the limits of {scope}, so the agent has backed off. \
         Find that writer, then resize again."
    ))
}

pub fn cgroup_error(cause: &str) -> Verdict {
    Reason::CgroupError.because(format!("{cause}. Run `resize-agent doctor` on the node, then resize again."))
}

/// `risk` says why the limit would kill.
pub fn under_least_limit(risk: &str, source: Source) -> Verdict {
    let remedy = format!(
        " To accept the risk, run `kubectl resize set` with --yes, or set {} to the id of the resize request.",
        annotations::ACCEPT_RISK
    );
    let remedy = if source == Source::Request { &remedy } else { "" };
    Reason::MemoryInUse.because(format!("Refused: {risk}{remedy}"))
}

/// The verdict on a growth that cannot be charged to Kueue.
pub fn would_bypass_quota() -> Verdict {
    Reason::Unsupported.because(
        "Kueue admitted this Pod, and larger requests would bypass its quota. \
         With kueue.charge: true in the agent's config, growth is charged to that quota.",
    )
}
