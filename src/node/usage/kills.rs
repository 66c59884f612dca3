//! The OOM kills of a Pod's containers.
//!
//! The kernel's counters show a kill at once, even in an API outage and when only one process dies. The Pod's status
//! shows the kills that the counters cannot assign to a container, and all kills where they are not read.

use std::collections::BTreeMap;
use std::time::Duration;

use super::sigkills::Sigkills;
use crate::model::{Bytes, Container, OomCounts, Pod, Readings, Role, Scope, Sizes, Time};

/// A kill asks for a higher limit for this long, which covers the kubelet's longest back-off.
pub const AFTER_KILL: Duration = Duration::from_mins(10);
/// The processes of one container die one after another, and that is one kill.
const SAME_KILL: Duration = Duration::from_secs(3);
/// The kernel prints its report between the failed allocation and the kill, which takes long on a slow console.
const REPORT: Duration = Duration::from_secs(10);

/// What ran out of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exhausted {
    /// The limit in the container's cgroup, or the sum in its Pod's.
    #[default]
    Limit,
    /// The limit in the Pod's own size.
    PodLimit,
    Node,
}

/// One OOM kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kill {
    /// When the agent learned of it.
    pub at: Time,
    /// The container's memory limit at that time.
    pub limit: Option<Bytes>,
    /// The Pod's own.
    pod_limit: Option<Bytes>,
    pub exhausted: Exhausted,
    /// Users have yet to hear of it.
    is_unreported: bool,
    /// The Pod's status has yet to show it.
    is_ahead_of_status: bool,
}
impl Kill {
    /// The limit that was reached, unless the node ran out first.
    pub fn reached(&self) -> Option<Bytes> {
        match self.exhausted {
            Exhausted::Limit => self.limit,
            Exhausted::PodLimit => self.pod_limit,
            Exhausted::Node => None,
        }
    }

    /// The entry that this limit belongs to.
    pub fn limiter<'a>(&self, pod: &'a Pod, killed: &'a Container) -> &'a Container {
        pod.pod_level().filter(|_| self.exhausted == Exhausted::PodLimit).unwrap_or(pod.limiter::<Bytes>(killed))
    }
}

/// The latest kill of each container, and what it takes to notice the next.
#[derive(Debug, Default)]
pub struct Kills {
    latest: BTreeMap<String, Kill>,
    pub sigkills: Sigkills,
    counts: BTreeMap<Scope, OomCounts>,
    /// The limit that the kernel last showed for each container's present run.
    limits: BTreeMap<String, Bytes>,
    limit_hit_at: Option<Time>,
    pod_limit_hit_at: Option<Time>,
    /// Of the Pod's latest kill.
    exhausted: Exhausted,
}

impl Kills {
    /// A container that is down after a kill is in a crash loop, unless a resize has answered that kill already.
    pub fn recover(pod: &Pod, now: Time) -> Self {
        let mut kills = Self { sigkills: Sigkills::new(pod), ..Self::default() };
        for container in pod.real_containers().filter(|container| container.running.is_none()) {
            let is_unanswered = |killed_at: Time| pod.status().is_none_or(|status| status.since < killed_at);
            if pod.phase.is_live() && container.last_oom_kill.is_some_and(is_unanswered) {
                kills.shown_in_status(pod, container, now);
            }
        }
        kills
    }

    fn latest(&self, container: &str) -> Option<Kill> {
        self.latest.get(container).copied()
    }

    /// The latest kill of a container that runs under this entry's memory limit.
    pub fn latest_under(&self, pod: &Pod, limiter: &Container) -> Option<Kill> {
        let under = |container: &Container| {
            self.latest(&container.name).filter(|kill| kill.limiter(pod, container).name == limiter.name)
        };
        pod.real_containers().filter_map(under).max_by_key(|kill| kill.at)
    }

    /// A container that has been killed since a resize `began`, or shortly before and under the `previous` limit.
    pub fn around(&self, began: Time, previous: &Sizes) -> Option<&String> {
        let is_related = |(name, kill): &(&String, &Kill)| {
            let is_answered = began.since(kill.at) < AFTER_KILL && kill.limit >= previous.of(name).limits.memory;
            kill.at >= began || is_answered
        };
        self.latest.iter().find(is_related).map(|(name, _)| name)
    }

    /// The kills that users have yet to hear of, by container.
    pub fn unreported(&self) -> impl Iterator<Item = (&String, &Kill)> {
        self.latest.iter().filter(|(_, kill)| kill.is_unreported)
    }

    pub fn has_unreported(&self) -> bool {
        self.unreported().next().is_some()
    }

    /// Whether the next step needs the kernel's counters.
    pub fn needs_counts(&self, is_served: bool) -> bool {
        self.has_unreported() || self.sigkills.needs_counts(is_served)
    }

    pub fn mark_reported(&mut self) {
        self.latest.values_mut().for_each(|kill| kill.is_unreported = false);
    }

    /// The Pod's status shows a new kill. `pod` and `before` are as the status had them until then.
    pub fn shown_in_status(&mut self, pod: &Pod, before: &Container, now: Time) {
        if !self.latest.get_mut(&before.name).is_some_and(|kill| std::mem::take(&mut kill.is_ahead_of_status)) {
            self.add(pod, before, false, now);
        }
    }

    /// Takes in the kernel's counters.
    pub fn observe(&mut self, pod: &Pod, cgroups: &Readings, counts: BTreeMap<Scope, OomCounts>, now: Time) {
        let before = std::mem::replace(&mut self.counts, counts);
        // The first totals are about the past.
        if let Some((before_in_pod, in_pod)) = before.get(&Scope::Pod).zip(self.counts.get(&Scope::Pod).copied()) {
            // The Pod's counters are read first, so a container's may be ahead of them.
            let has_hit_limit = |(scope, counts): (&Scope, &OomCounts)| {
                counts.at_limit > before.get(scope).map_or(0, |earlier| earlier.at_limit)
            };
            if self.counts.iter().any(has_hit_limit) {
                self.limit_hit_at = Some(now);
            }
            if in_pod.at_own_limit > before_in_pod.at_own_limit && pod.pod_level_with_limit::<Bytes>().is_some() {
                self.pod_limit_hit_at = Some(now);
            }
            let mut killed = self.with_more_kills(pod, &before);
            let has_kill = in_pod.kills > before_in_pod.kills;
            if has_kill && killed.is_empty() {
                killed.extend(only_container_without_cgroup(pod, |scope| {
                    // It may have gone between the reading and the counters.
                    cgroups.contains_key(scope) && (self.counts.contains_key(scope) || !before.contains_key(scope))
                }));
            }
            if has_kill || !killed.is_empty() {
                self.exhausted = self.exhausted_lately(now);
            }
            self.blame(self.exhausted);
            for container in killed {
                self.counted(pod, container, now);
            }
        }
        // In a Pod that has never reached a limit, any kill was the node's.
        if self.counts.get(&Scope::Pod).is_some_and(|pod| pod.kills > 0)
            && self.counts.values().all(|counts| counts.at_limit == 0)
        {
            self.blame(Exhausted::Node);
        }
        self.note_limits(pod, cgroups);
    }

    fn exhausted_lately(&self, now: Time) -> Exhausted {
        let is_recent = |hit_at: Option<Time>| hit_at.is_some_and(|at| now.since(at) < REPORT);
        if is_recent(self.pod_limit_hit_at) {
            Exhausted::PodLimit
        } else if is_recent(self.limit_hit_at) {
            Exhausted::Limit
        } else {
            Exhausted::Node
        }
    }

    /// For the kills that the status has shown before the counters were read.
    fn blame(&mut self, exhausted: Exhausted) {
        for kill in self.latest.values_mut().filter(|kill| kill.is_unreported) {
            kill.exhausted = exhausted;
        }
    }

    fn with_more_kills<'a>(&self, pod: &'a Pod, before: &BTreeMap<Scope, OomCounts>) -> Vec<&'a Container> {
        let mut killed = Vec::new();
        for (scope, counts) in &self.counts {
            let Scope::Container(name) = scope else { continue };
            let earlier = before.get(scope).copied().unwrap_or_default();
            if counts.kills > earlier.kills {
                killed.extend(pod.container(name));
            }
        }
        killed
    }

    fn counted(&mut self, pod: &Pod, container: &Container, now: Time) {
        if self.latest(&container.name).is_some_and(|kill| now.since(kill.at) < SAME_KILL) {
            return;
        }
        self.add(pod, container, true, now);
    }

    fn add(&mut self, pod: &Pod, container: &Container, is_ahead_of_status: bool, now: Time) {
        let seen = |name: &str| self.limits.get(name).copied();
        let limit = seen(&container.name).max(pod.limiter::<Bytes>(container).applied().limits.memory);
        let pod_limit = pod.pod_level().and_then(|own| seen(&own.name).max(own.applied().limits.memory));
        let kill =
            Kill { at: now, limit, pod_limit, exhausted: self.exhausted, is_unreported: true, is_ahead_of_status };
        self.latest.insert(container.name.clone(), kill);
    }

    /// The agent is raising the limit of a running container, and may not see it again before a kill.
    pub fn note_raise(&mut self, container: &str, limit: Bytes) {
        if let Some(seen) = self.limits.get_mut(container) {
            *seen = limit.max(*seen);
        }
    }

    /// A run that was never seen had the limit that the kubelet reports.
    fn note_limits(&mut self, pod: &Pod, cgroups: &Readings) {
        // The status may be the first to show that a run has been killed, long after its cgroup has gone.
        let is_unseen =
            |container: &Container| container.running.is_some() && !cgroups.contains_key(&container.scope());
        self.limits.retain(|name, _| pod.container(name).is_some_and(is_unseen));
        for (scope, reading) in cgroups.iter().filter(|_| !self.counts.is_empty()) {
            if let Some(limit) = reading.memory_max.finite() {
                let overhead = if *scope == Scope::Pod { pod.overhead.memory } else { Bytes::ZERO };
                self.limits.insert(scope.name().to_owned(), limit - overhead);
            }
        }
    }
}

/// A cgroup is removed soon after its container is killed, so the Pod's counter is often all that is left.
fn only_container_without_cgroup(pod: &Pod, has_cgroup: impl Fn(&Scope) -> bool) -> Option<&Container> {
    let mut gone = pod.real_containers().filter(|container| {
        let may_have_run = container.role != Role::Init || container.running.is_some();
        may_have_run && !has_cgroup(&container.scope())
    });
    gone.next().filter(|_| gone.next().is_none())
}
