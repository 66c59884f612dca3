//! What a spec change that is being applied can be doing, and the condition that says so.

use std::time::Duration;

use crate::model::{Actuation, Container, Reason, Sizes, Time, Verdict};
use crate::node::status::messages;
use crate::node::step::{Input, Plan};
use crate::node::usage::fit::Shortage;

/// What the agent is doing about a spec change, or waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The first writes are due or under way. They take no time, so there is no condition yet.
    Starting,
    /// The Pod is not running or not supported, or the node has no room.
    Blocked(Verdict),
    Observing,
    WaitingForMemory(Shortage),
    /// A memory limit is under its least limit, for this reason, so the agent gives it no help.
    Unsafe(String),
    Shrinking,
    /// The agent has written the limits, and the kubelet is expected to confirm them soon.
    Written,
    /// The rest is up to the kubelet, or it is late.
    WaitingForKubelet,
    /// Calls to systemd keep failing with this error.
    WaitingForSystemd(String),
}

impl Activity {
    /// Whether the limits are in motion, so that no other shrink may begin.
    pub fn is_moving(&self) -> bool {
        matches!(self, Self::Starting | Self::Shrinking | Self::Written | Self::WaitingForKubelet)
    }

    /// `previous` are the sizes that the resize started from.
    pub fn condition(&self, input: &Input, previous: &Sizes) -> Option<Verdict> {
        let pod = input.pod;
        let change = pod.spec().describe_from(previous);
        Some(match self {
            Self::Starting => return None,
            Self::Blocked(verdict) => verdict.clone(),
            Self::Observing => messages::observing(&change, input.config),
            Self::WaitingForMemory(shortage) => {
                messages::waiting_for_memory(shortage).and(&messages::stays_in_spec(pod))
            }
            Self::Unsafe(risk) => Reason::WaitingForMemory
                .because(format!("Nothing is touched: {risk}"))
                .and(&messages::stays_in_spec(pod)),
            Self::Shrinking => messages::shrinking(&change),
            Self::Written => {
                let reason = messages::direction(previous, &pod.spec());
                reason.because(format!("{change}. The kernel has the new limits; the kubelet has yet to report them."))
            }
            Self::WaitingForKubelet => {
                Reason::WaitingForKubelet.because(format!("{change}. {}.", kubelets_next_step(input)))
            }
            Self::WaitingForSystemd(error) => messages::systemd_not_told(error),
        })
    }
}

fn kubelets_next_step(input: &Input) -> String {
    let restarts = |container: &&Container| container.restarts_between(container.applied());
    if let Some(container) = input.pod.containers.iter().find(restarts) {
        format!("The resizePolicy of {} leaves it to the kubelet, which restarts the container", container.name)
    } else if let Actuation::Error(error) = &input.pod.kubelet.actuation {
        format!("The kubelet has yet to try again after: {error}")
    } else if !input.abilities.writes_ahead {
        "The agent cannot reach systemd, so it leaves growth and CPU to the kubelet, which has yet to report".into()
    } else {
        "The kubelet has yet to apply and report it".into()
    }
}

const MOST_NUDGES: u32 = 5;

/// The schedule of writes to the status annotation, each of which makes the kubelet sync the Pod. By itself it
/// retries only every 10 to 15 s.
#[derive(Debug)]
pub struct Nudges {
    spent: u32,
    due: Time,
}

impl Nudges {
    pub fn new(now: Time) -> Self {
        Self { spent: 0, due: now + Duration::from_secs(1) }
    }

    /// Whether one is due now. Each waits twice as long as the last.
    pub fn take(&mut self, now: Time, out: &mut Plan) -> bool {
        if self.spent == MOST_NUDGES {
            return false;
        }
        let is_due = now >= self.due;
        if is_due {
            self.spent += 1;
            self.due = now + Duration::from_secs(1 << self.spent);
        }
        out.wake_by(self.due);
        is_due
    }
}
