//! A Pod's recent specs, and how far the kubelet has come with each.
//!
//! The kubelet applies the specs that it has seen one after another. Each update of a container sends the memory limit
//! of that spec, even if only the CPU changes, so it can put a limit back under a heap that has outgrown it. A kubelet
//! that is starting does the same with the spec that it has listed, and shows no sign of life until then.

mod misreports;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::time::Duration;

use self::misreports::Misreports;
use super::plan::Plan;
use crate::model::{Actuation, Bytes, Container, Limit, MilliCpu, Pod, Readings, Resources, Sizes, Time};

/// The longest that a kubelet is taken to need from reading a spec to writing its limits.
pub const LONGEST_DELAY: Duration = Duration::from_secs(15);
const MAX_SPECS: usize = 64;

/// The sizes that a Pod had for one generation or more.
#[derive(Debug, Default)]
struct Spec {
    first_generation: i64,
    last_generation: i64,
    sizes: Sizes,
    /// The next spec came before the kubelet had reported this one. It may be in force all the same.
    is_overtaken: bool,
    /// While the kubelet may yet write it: when the next spec took its place, or else when it came.
    last_read: Option<Time>,
}

#[derive(Debug, Default)]
pub struct SpecLog {
    /// Oldest first. The last is the present one.
    specs: VecDeque<Spec>,
    /// Since when the kubelet has had a spec to apply.
    behind_since: Option<Time>,
    /// The size of the Pod's own that the kubelet has applied, with its generation.
    applied_own: Option<(i64, Resources)>,
    misreports: Misreports,
}

impl SpecLog {
    /// For a Pod that the agent sees for the first time.
    pub fn recover(pod: &mut Pod, now: Time) -> Self {
        let mut log = Self::default();
        let in_force = pod.status().and_then(|status| status.in_force);
        log.specs.extend(in_force.map(|sizes| Spec { sizes, is_overtaken: true, ..Spec::default() }));
        log.push(pod);
        log.correct(pod, now);
        log
    }

    /// Takes in the version that follows `old`, and corrects what the kubelet reports in it.
    pub fn take_in(&mut self, old: &Pod, new: &mut Pod, now: Time) {
        let is_resized = new.is_resized_from(old);
        if is_resized && !old.is_resizing() {
            self.specs.iter_mut().for_each(|spec| spec.is_overtaken = false);
        }
        if let Some(latest) = self.specs.back_mut().filter(|_| is_resized || new.generation != old.generation) {
            latest.last_read = latest.last_read.and(Some(now));
            if is_resized {
                latest.is_overtaken = old.is_resizing();
                self.push(new);
            } else {
                latest.last_generation = new.generation;
            }
        }
        self.correct(new, now);
    }

    /// To be called in each whole step, because a report that stays wrong is no event.
    pub fn step(&mut self, pod: &mut Pod, now: Time, out: &mut Plan) {
        self.misreports.learn(pod, now, out);
        self.follow_kubelet(pod, now);
    }

    fn push(&mut self, pod: &Pod) {
        let applied_own = self.applied_own.map_or(i64::MAX, |(generation, _)| generation);
        let is_spent =
            |spec: &Spec| !spec.is_overtaken && spec.last_read.is_none() && spec.last_generation <= applied_own;
        while self.specs.len() >= MAX_SPECS || (self.specs.len() > 1 && self.specs.front().is_some_and(is_spent)) {
            self.specs.pop_front();
        }
        let (first_generation, last_generation) = (pod.generation, pod.generation);
        self.specs.push_back(Spec { first_generation, last_generation, sizes: pod.spec(), ..Spec::default() });
    }

    fn correct(&mut self, pod: &mut Pod, now: Time) {
        self.correct_own_size(pod);
        self.misreports.correct(pod, now);
        self.follow_kubelet(pod, now);
    }

    /// The status does not say which size of its own the kubelet has applied to a Pod. Its limits are read from the
    /// Pod's cgroup, so they show the agent's writes too. It does say when the kubelet has nothing in progress, and
    /// which requests it has admitted.
    fn correct_own_size(&mut self, pod: &mut Pod) {
        let is_idle = pod.kubelet.actuation == Actuation::Idle && pod.kubelet_has_seen(pod.generation);
        let refused = pod.refusal().map(|_| pod.generation);
        let Some(own) = pod.containers.last_mut().filter(|last| last.is_pod_level()) else { return };
        let applied = self.applied_own.get_or_insert((0, if pod.generation <= 1 { own.spec } else { own.applied() }));
        let later = self.specs.iter().filter(|spec| is_idle && spec.last_generation > applied.0);
        let is_admitted = |(generation, size): &(i64, Resources)| {
            Some(*generation) != refused && own.allocated.is_none_or(|allocated| allocated == size.requests)
        };
        let latest = later.filter_map(|spec| Some((spec.last_generation, spec.sizes.pod_level()?))).rfind(is_admitted);
        *applied = latest.unwrap_or(*applied);
        own.reported = Some(applied.1);
    }

    /// Works out which specs the kubelet may yet write.
    fn follow_kubelet(&mut self, pod: &Pod, now: Time) {
        if pod.kubelet_agrees() {
            self.behind_since = None;
            return self.specs.iter_mut().for_each(|spec| spec.last_read = None);
        }
        let has_refused = pod.refusal().is_some() && pod.kubelet.actuation == Actuation::Idle;
        self.behind_since = (!has_refused).then(|| self.behind_since.unwrap_or(now));
        if let Some(present) = self.specs.back_mut() {
            present.last_read.get_or_insert(now);
        }
        let applied = pod.applied();
        let is_applied = |spec: &Spec| {
            spec.last_read.is_some() && spec.sizes == applied && pod.kubelet_has_seen(spec.last_generation)
        };
        let done = self.specs.iter().rposition(is_applied).map_or(0, |index| index + 1);
        // Room may have come just before the next spec did. The kubelet has then admitted a deferred step of a rescue,
        // and its status shows nothing of that until it has written the limit.
        let is_raised = |(name, size): (&String, &Resources)| size.limits.memory > applied.of(name).limits.memory;
        for (index, spec) in self.specs.iter_mut().enumerate() {
            spec.last_read.take_if(|_| index < done || (has_refused && !spec.sizes.iter().any(is_raised)));
        }
    }

    /// Whether the kubelet has applied the spec just before the present one, and so will write no other.
    pub fn is_kubelet_one_behind(&self, pod: &Pod) -> bool {
        let mut latest = self.specs.iter().rev();
        let Some((present, before)) = latest.next().zip(latest.next()) else { return false };
        present.first_generation <= before.last_generation + 1
            && pod.applied() == before.sizes
            && pod.kubelet_has_seen(before.last_generation)
    }

    /// For how long the kubelet has had a spec to apply. `None` if it has none.
    pub fn kubelet_behind_for(&self, now: Time) -> Option<Duration> {
        self.behind_since.map(|since| now.since(since))
    }

    /// The lowest memory limit that the kubelet may be about to write for the container.
    pub fn lowest_pending_limit(&self, container: &str, now: Time) -> Option<Bytes> {
        let pending = self.specs.iter().filter(|spec| spec.last_read.is_some_and(|at| now.since(at) < LONGEST_DELAY));
        pending.filter_map(|spec| spec.sizes.of(container).limits.memory).min()
    }

    /// The latest overtaken spec that the kubelet or the kernel has reached, while the present one is not applied. It
    /// is the size that `kubectl resize cancel` returns to.
    pub fn in_force(&self, pod: &Pod, cgroups: &Readings) -> Option<&Sizes> {
        let overtaken = self.specs.iter().rev().filter(|spec| spec.is_overtaken && pod.is_resizing());
        let is_in_force = |sizes: &&Sizes| **sizes == pod.applied() || is_in_kernel(sizes, pod, cgroups);
        overtaken.map(|spec| &spec.sizes).filter(|sizes| **sizes != pod.spec()).find(is_in_force)
    }
}

/// Whether `sizes` has other limits than the kubelet reports, and the kernel has reached all of those.
fn is_in_kernel(sizes: &Sizes, pod: &Pod, cgroups: &Readings) -> bool {
    let limits = |container: &Container| {
        let reading = cgroups.get(&container.scope())?;
        let reported = container.applied().limits;
        let wanted = sizes.of(&container.name).limits;
        Some([
            has_reached(reported.cpu, wanted.cpu, reading.cpu_max, MilliCpu::stands_for),
            has_reached(reported.memory, wanted.memory, reading.memory_max, Bytes::stands_for),
        ])
    };
    let changed: Vec<bool> = pod.containers.iter().filter_map(limits).flatten().flatten().collect();
    !changed.is_empty() && !changed.contains(&false)
}

/// Whether a limit has come at least as far from `reported` as `wanted` is. `None` if those two are the same.
fn has_reached<U: Copy + Ord>(
    reported: Option<U>,
    wanted: Option<U>,
    held: Limit<U>,
    stands_for: fn(U, U) -> bool,
) -> Option<bool> {
    let wanted = wanted?;
    let direction = Limit::At(wanted).cmp(&reported.into());
    let is_there = held.finite().is_some_and(|held| stands_for(held, wanted) || held.cmp(&wanted) == direction);
    (direction != Ordering::Equal).then_some(is_there)
}
