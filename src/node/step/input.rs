//! What one reconcile step of a Pod may read.

use std::time::Duration;

use super::emergency::{self, EmergencyLimits};
use super::namespaces::LimitRanges;
use super::ownership::Ownership;
use super::pins::Pins;
use super::plan::{Caller, Plan, Preemption};
use super::rules::Window;
use super::settings::Settings;
use super::spec_log::SpecLog;
use crate::model::{
    Abilities, Bytes, Call, Charge, Config, Container, Node, NodeMemory, Pod, Qos, Reading, Readings, Runtimes, Scope,
    Sizes, Time, parse_duration,
};
use crate::node::usage::fit::Evidence;
use crate::node::usage::gauges::Gauges;
use crate::node::usage::history::Histories;
use crate::node::usage::kills::Kills;
use crate::node::usage::profiles::Profiles;

/// Less than this in a Pod's cgroup is its sandbox.
const LEAST_LEFTOVER: Bytes = Bytes::mib(4);

/// One Pod as the API server and the kernel show it at `now`.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Input<'a> {
    pub pod: &'a Pod,
    pub specs: &'a SpecLog,
    pub settings: &'a Settings,
    pub cgroups: &'a Readings,
    pub abilities: Abilities,
    pub node: Node,
    /// `None` unless the Pod has a ceiling.
    pub node_memory: Option<NodeMemory>,
    pub histories: &'a Histories,
    pub kills: &'a Kills,
    pub runtimes: &'a Runtimes,
    pub emergency: &'a EmergencyLimits,

    pub profiles: &'a Profiles,
    pub gauges: &'a Gauges,
    pub config: &'a Config,
    /// The Pod's settings let the agent act by itself.
    pub is_delegated: bool,
    pub ownership: Ownership<'a>,
    pub limit_ranges: LimitRanges<'a>,
    /// The Kueue Workloads that charge the Pod's growth, once they are listed.
    pub charges: Option<&'a [Charge]>,
    /// What preemption is doing for this Pod's growth.
    pub preemption: &'a Preemption,
    pub now: Time,
    /// The API server has lately confirmed `pod`. A broken watch must not lead to a shrink that nobody wants.
    pub is_fresh: bool,
    /// When the last dry run that passed was sent. Unlike a watch event, it shows that `pod` was the latest then.
    pub known_latest_at: Time,
    /// The status annotation has the latest report.
    pub is_reported: bool,
    /// A write to the Pod's status is under way.
    pub is_publishing: bool,
    /// A resize patch that an earlier step has sent is under way.
    pub has_patch_in_flight: bool,
    /// No API call is under way for the Pod, and none is backing off.
    pub can_call: bool,
    /// When the first of the calls was sent that the API server has not answered, or could not serve.
    pub unanswered_since: Option<Time>,
}

impl<'a> Input<'a> {
    /// `None` if the container has no cgroup.
    pub fn reading(&self, container: &Container) -> Option<&'a Reading> {
        self.cgroups.get(&container.scope())
    }

    pub fn pins(&self, container: &'a Container) -> Pins<'a> {
        Pins::new(self.pod, container, self.settings, self.now)
    }

    /// Whether the controller may evict the Pod to make room on its node.
    pub fn is_movable(&self) -> bool {
        self.settings.policy().is_some_and(|policy| policy.movable) && self.pod.can_leave_its_node()
    }

    /// Whether its usage shows what it needs. That of the Pod's own size does so only while all containers run.
    pub fn is_watched(&self, container: &Container) -> bool {
        self.reading(container).is_some() && (!container.is_pod_level() || container.running.is_some())
    }

    /// The memory limit that the kernel has for a container, or will have when the container next runs.
    pub fn memory_limit(&self, container: &Container) -> Option<Bytes> {
        let applied = container.applied().limits.memory;
        let emergency = emergency::limit_of(self.emergency, container);
        let Some(reading) = self.reading(container) else { return applied.max(emergency) };
        let mut held = reading.memory_max.finite()? - self.pod.overhead_of(container).memory;
        if container.is_pod_level() {
            // A container that inherits the limit has a copy of it, which may be behind.
            let heirs = self.pod.containers.iter().filter(|other| self.pod.inherits_limit::<Bytes>(other));
            held = heirs.filter_map(|heir| self.reading(heir)?.memory_max.finite()).fold(held, Bytes::min);
        }
        // The kernel rounds down to a whole page.
        let mut written = [container.spec.limits.memory, applied, emergency].into_iter().flatten();
        Some(written.find(|limit| held.stands_for(*limit)).unwrap_or(held))
    }

    /// The heap that is charged to the Pod and to none of its containers, such as the files that an earlier run has left
    /// in a memory-backed volume. Where the Pod's limit is only the sum of its containers', this takes from all of them.
    pub fn leftover(&self) -> Bytes {
        let is_sum = self.pod.pod_level_with_limit::<Bytes>().is_none();
        let Some(whole) = self.cgroups.get(&Scope::Pod).filter(|_| is_sum) else { return Bytes::ZERO };
        let containers = self.pod.real_containers().filter_map(|container| self.reading(container));
        // The Pod's cgroup is read first, so a heap that falls meanwhile leaves a small difference.
        let leftover = containers.fold(whole.usage.heap, |left, reading| left - reading.usage.heap);
        let least = whole.memory_max.finite().map_or(Bytes::ZERO, |limit| limit.scaled(1, 50)).max(LEAST_LEFTOVER);
        if leftover > least + self.pod.overhead.memory { leftover } else { Bytes::ZERO }
    }

    /// Whether the kubelet may refuse a new memory request because of swap. A request that equals its limit has no
    /// swap now, so its cgroup does not tell whether a lower one would.
    pub fn may_swap(&self, container: &Container) -> bool {
        let (request, limit) = container.spec.pair::<Bytes>();
        let is_eligible = self.node.has_swap && !self.pod.is_critical() && Qos::of(&self.pod.spec()) == Qos::Burstable;
        (is_eligible && request == limit) || self.reading(container).is_some_and(|reading| reading.management.swaps)
    }

    /// How long to wait for memory to be freed: the Pod's own timeout, or else the configured one.
    pub fn shrink_timeout(&self) -> Duration {
        let own = self.pod.annotations.timeout.as_deref().and_then(|timeout| parse_duration(timeout).ok());
        own.unwrap_or(self.config.shrink.timeout)
    }

    /// How long to wait for the API server or the kubelet. A Pod's own timeout is about its memory, and hurries neither.
    pub fn control_plane_timeout(&self) -> Duration {
        self.shrink_timeout().max(self.config.shrink.timeout)
    }

    /// What a shrink is judged by.
    pub fn evidence(&self, window: Window) -> Evidence<'a> {
        let shrink = &self.config.shrink;
        let window = match window {
            Window::Observe => shrink.observe,
            Window::History => shrink.history,
        };
        Evidence { cgroups: self.cgroups, histories: self.histories, observe: shrink.observe, window, now: self.now }
    }

    /// Makes an empty dry run, which passes only if the Pod is still as the agent knows it.
    pub fn refresh(&self, out: &mut Plan) {
        self.try_call(Caller::Nobody, Call::Validate(Sizes::default()), out);
    }

    /// Whether a resize patch is under way, or goes out with this step.
    pub fn is_patching(&self, out: &Plan) -> bool {
        self.has_patch_in_flight || matches!(out.call, Some((_, Call::Resize(_))))
    }

    /// Makes the call and returns true, unless another call is under way or backing off.
    pub fn try_call(&self, caller: Caller, call: Call, out: &mut Plan) -> bool {
        let is_free = self.can_call && out.call.is_none();
        if is_free {
            out.call = Some((caller, call));
        }
        is_free
    }
}
