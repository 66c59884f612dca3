//! After a resize has completed: puts back a limit that someone else has changed.

use crate::model::{Event, Scope, Time, Verdict};
use crate::node::actuator::goal::Goal;
use crate::node::actuator::{Actuator, Progress};
use crate::node::status::messages;
use crate::node::step::{Input, Plan, SWEEP};

/// Whether the limits in the kernel are still the spec's.
#[derive(Debug, Default)]
pub enum DriftRepair {
    #[default]
    InSync,
    /// Nothing has been written yet.
    Drifted { since: Time },
    /// Users have been told.
    Repairing { since: Time },
}

impl DriftRepair {
    /// A verdict is the reason to give up.
    pub fn step(&mut self, input: &Input, actuator: &mut Actuator, out: &mut Plan) -> Option<Verdict> {
        let Input { pod, cgroups, now, .. } = *input;
        let goal = Goal::at(pod, |container| container.spec.limits, input.emergency);
        actuator.kubelet_is_done();
        // What a request that has ended left behind is the agent's own doing.
        let has_leftovers = matches!(self, Self::InSync) && cgroups.values().any(|reading| reading.overrides.temporary);
        if has_leftovers || goal.is_met(cgroups) || !pod.kubelet_agrees() {
            actuator.clean_up(cgroups, now, out);
            *self = Self::InSync;
            return None;
        }
        let since = match *self {
            Self::Drifted { since } | Self::Repairing { since } => since,
            Self::InSync => {
                *self = Self::Drifted { since: now };
                now
            }
        };
        // The other writer may be the kubelet, with a spec that the watch has yet to show.
        let is_confirmed = input.is_fresh && input.known_latest_at >= since;
        if !is_confirmed && !actuator.is_shrinking() {
            input.refresh(out);
            return None;
        }
        let progress = actuator.follow_spec(&goal, input, out);
        if out.has_writes() && matches!(self, Self::Drifted { .. }) {
            *self = Self::Repairing { since };
            let message = "Someone else changed a limit in the Pod's cgroups. The agent puts back the spec's.";
            out.events.push(Event::warning("ContainerLimitRepaired", message));
        }
        match progress {
            Progress::Contested(scope) => Some(messages::other_writer(&scope)),
            Progress::Failed(cause) => Some(messages::cgroup_error(&cause)),
            _ if now.since(since) > input.shrink_timeout() + SWEEP => Some(messages::other_writer(&Scope::Pod)),
            _ => None,
        }
    }
}
