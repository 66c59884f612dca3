//! The messages that spec changes and requests share.

use std::time::Duration;

use humantime::format_duration;

use super::preemption::Relief;
use super::readiness::Shortage;
use super::turn::Context;
use crate::model::{Pod, Reason, Scope, Verdict};

pub fn way_back(pod: &Pod) -> String {
    format!("To take it back: kubectl resize cancel {} -n {}", pod.id.name, pod.id.namespace)
}

pub fn armed(pod: &Pod) -> String {
    format!("The resize stays in the spec, and the kubelet may apply it at any time. {}", way_back(pod))
}

/// `standing` is the place in the queue, and what is lacking.
pub fn no_room(standing: &str, change: &str, relief: &Relief) -> Verdict {
    match relief {
        Relief::Underway(deeds) => Reason::Preempting.because(format!("Making room for {change}, by {deeds}.")),
        Relief::Impossible(why) => Reason::Deferred
            .because(format!("{standing} for {change}. Nobody is preempted: {why}. It goes on when there is room.")),
        Relief::Nothing | Relief::Ready => {
            Reason::Deferred.because(format!("{standing} for {change}. It goes on when there is room."))
        }
    }
}

pub fn observing(change: &str, cx: &Context) -> Verdict {
    let observe = format_duration(cx.config.shrink.observe);
    Reason::Observing
        .because(format!("{change}. Watching the memory's peak for up to {observe} before anything is touched."))
}

pub fn shrinking(change: &str) -> Verdict {
    Reason::Shrinking.because(format!("{change}. Reclaiming page cache and lowering the limit step by step."))
}

pub fn waiting_for_memory(shortage: &Shortage, overdue: bool, cx: &Context) -> Verdict {
    if overdue {
        in_use(shortage, cx.shrink_timeout())
    } else {
        Reason::WaitingForMemory.because(format!("Nothing is touched: {shortage}. It goes on once memory is freed."))
    }
}

pub fn in_use(shortage: &Shortage, timeout: Duration) -> Verdict {
    let waited = format_duration(timeout);
    Reason::MemoryInUse.because(format!("Not done after {waited}: {shortage}. Free memory, or ask for more."))
}

pub fn timed_out(timeout: Duration, last_state: &str) -> Verdict {
    Reason::TimedOut.because(format!("Gave up after {}. Its last state: {last_state}", format_duration(timeout)))
}

pub fn untold(trouble: &str) -> Verdict {
    Reason::CgroupError.because(format!(
        "The kernel has the new limits but systemd does not, so a reload may undo them: {trouble}. \
         The agent keeps trying."
    ))
}

pub fn contested(scope: &Scope) -> Verdict {
    Reason::Conflict.because(format!(
        "Something other than the kubelet keeps changing the limits of {scope}, so the agent has backed off. \
         Find that writer, then resize again."
    ))
}

pub fn broken(cause: &str) -> Verdict {
    Reason::CgroupError.because(format!("{cause}. Run `resize-agent doctor` on the node, then resize again."))
}
