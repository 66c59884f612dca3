//! What a request can be waiting for, the condition that says so, and for how long it has waited.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Amounts, Reason, Sizes, Time, Verdict, text};
use crate::node::room::queue::Standing;
use crate::node::status::messages;
use crate::node::step::Input;
use crate::node::usage::fit::Shortage;

/// Why a request is not in the spec yet.
#[derive(Clone, Debug)]
pub enum Wait {
    /// `kubectl resize set` is showing its risks. Unlike other gates, this one is followed by no time to gather.
    Confirmation,
    Gates,
    /// A `ResourceQuota`, in the API server's words.
    Quota(String),
    /// Kueue has yet to admit a Workload for this much.
    Kueue(Amounts),
    /// The Pod, or a container that is to shrink, is not running.
    Start(Verdict),
    Room(Standing),
    /// The spec change before it still needs the actuator.
    EarlierResize,
    /// A container has not been watched for long enough to know its peak.
    Peak,
    Memory(Shortage),
    /// The fence is on its way down, or is being held.
    Shrink,
    /// The API server has yet to show the patch.
    Patch,
    /// What the agent said before it restarted.
    Recovered(Verdict),
}

/// Why Kueue keeps a request from going on.
#[derive(Debug)]
pub enum Objection {
    /// Kueue has yet to admit a Workload for this much.
    NotAdmitted(Amounts),
    Refused(Verdict),
}

impl Wait {
    pub fn clock(&self) -> Clock {
        match self {
            Self::Confirmation | Self::Gates => Clock::Gates,
            Self::Quota(_) | Self::Kueue(_) | Self::Start(_) | Self::Room(_) => Clock::Queue,
            Self::EarlierResize | Self::Peak | Self::Memory(_) | Self::Shrink | Self::Patch | Self::Recovered(_) => {
                Clock::Work
            }
        }
    }

    pub fn condition(&self, input: &Input, target: &Sizes) -> Verdict {
        let pod = input.pod;
        let change = target.describe_from(&pod.spec());
        match self {
            Self::Confirmation => Reason::Gated.because(format!(
                "{change} waits behind the gate {} while `kubectl resize set` shows its risks. {}",
                text::plain(pod.annotations.confirmation_gate().unwrap_or_default(), 200),
                messages::how_to_cancel(pod)
            )),
            Self::Gates => Reason::Gated.because(format!(
                "{change} waits for these gates: {}. To remove one: kubectl resize ungate {} GATE -n {}",
                text::plain(&text::list(pod.annotations.gates()), 200),
                pod.id.name,
                pod.id.namespace
            )),
            Self::Quota(message) => {
                Reason::QuotaExceeded.because(format!("{change} goes on when there is quota: {message}."))
            }
            Self::Kueue(extra) => {
                Reason::QuotaExceeded.because(format!("It goes on when Kueue admits a Workload for the extra {extra}."))
            }
            Self::Start(verdict) | Self::Recovered(verdict) => verdict.clone(),
            Self::Room(standing) => messages::no_room(&standing.to_string(), &change, input.preemption),
            Self::EarlierResize => {
                Reason::WaitingForKubelet.because(format!("{change} waits for an earlier resize to finish."))
            }
            Self::Peak => messages::observing(&change, input.config),
            Self::Memory(shortage) => messages::waiting_for_memory(shortage),
            Self::Shrink => messages::shrinking(&change),
            Self::Patch => messages::direction(&pod.spec(), target).because(format!("{change}. Applying it now.")),
        }
    }
}

/// The kinds of wait that have a timeout of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// It never times out.
    Gates,
    /// For room, quota or the Pod's start: `queue.timeout`.
    Queue,
    /// For memory, the API server or the kubelet: `shrink.timeout`.
    Work,
}

/// One clock runs at a time. Each goes on where it stopped, so that a request that flips between waits still ends.
#[derive(Debug)]
pub struct Timeouts {
    running: Clock,
    /// When the running clock would have started, had it never stopped.
    since: Time,
    stopped: BTreeMap<Clock, Duration>,
}

impl Timeouts {
    pub fn new(running: Clock, now: Time) -> Self {
        Self { running, since: now, stopped: BTreeMap::new() }
    }

    pub fn running(&self) -> Clock {
        self.running
    }

    /// When the running clock reaches `timeout`.
    pub fn deadline(&self, timeout: Duration) -> Time {
        self.since + timeout
    }

    pub fn switch_to(&mut self, clock: Clock, now: Time) {
        if clock != self.running {
            self.stopped.insert(self.running, now.since(self.since));
            self.running = clock;
            self.since = now - self.stopped.get(&clock).copied().unwrap_or_default();
        }
    }
}
