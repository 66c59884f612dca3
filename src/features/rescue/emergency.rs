//! Takes a rescue's memory limit into the kernel without waiting for the control plane, and keeps it there.
//!
//! An ordinary growth is written ahead of the kubelet only when that is sure to be safe. A container that is being
//! rescued would die of the wait, so its limit is written once it is in the spec, whatever the kubelet is doing. In an
//! API outage it is written even before that.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Bytes, Container, Scope, Sizes, Time};
use crate::node::room::ledger::Ledger;
use crate::node::step::emergency::{self, EmergencyLimit, EmergencyLimits, Standing};
use crate::node::step::{Input, Plan};
use crate::node::usage::margin::{LAST_MOMENT, calm_limit, needs_rescue, tripwire};

/// An API server that has not answered for this long counts as down.
const OUTAGE: Duration = Duration::from_millis(300);
/// A kubelet that has not applied a spec in this time is late, and after the second it is taken to be stopped.
const LATE: Duration = Duration::from_secs(2);
const STOPPED: Duration = Duration::from_secs(10);

/// What rescue needs and is allowed, for each container.
#[derive(Clone, Copy)]
pub struct Needs<'a> {
    /// The memory limits that containers need now.
    pub limits: &'a BTreeMap<String, Bytes>,
    /// The sizes that the Pod's settings allow.
    pub ceilings: &'a Sizes,
    /// The sizes that a dry run has allowed.
    pub reach: Option<&'a Sizes>,
    /// The target of a patch that is on its way to the API server.
    pub sent: Option<&'a Sizes>,
}

/// One Pod's emergency limits, from when each is set until the kubelet has it or it is not needed any more.
#[derive(Debug, Default)]
pub struct Emergency {
    limits: EmergencyLimits,
    /// When a limit was last set.
    set_at: Time,

    /// The agent has seen the Pod's cgroups before.
    has_looked: bool,
}

impl Emergency {
    pub fn limits(&self) -> &EmergencyLimits {
        &self.limits
    }

    /// The API server refuses to take the limits into the spec.
    pub fn refused(&mut self) {
        for emergency in self.limits.values_mut().filter(|emergency| emergency.standing == Standing::KernelOnly) {
            emergency.standing = Standing::Refused;
        }
    }

    /// Sets and ends limits. If it has ended one that never entered the spec, it returns the sizes to shrink from.
    pub fn update(&mut self, input: &Input, needs: Needs, ledger: &Ledger, out: &mut Plan) -> Option<Sizes> {
        if let Some(outage) = input.unanswered_since.map(|since| since + OUTAGE)
            && input.now < outage
            && !needs.limits.is_empty()
        {
            out.wake_by(outage);
        }
        let mut shrink_from = None;
        for container in &input.pod.containers {
            let before = self.limits.remove(&container.name);
            let kept = before.and_then(|before| self.keep(before, container, input));
            if let Some(ended) = before.filter(|before| kept.is_none() && before.standing == Standing::Refused) {
                let sizes: &mut Sizes = shrink_from.get_or_insert_with(|| input.pod.spec());
                sizes.entry(container.name.clone()).or_default().limits.memory = Some(ended.limit);
            }
            let held = kept.or_else(|| self.adopt(container, needs, input).filter(|_| before.is_none()));
            let raised = self.raise(container, needs, input, ledger);
            if raised.is_some() || (held.is_some() && before.is_none()) {
                self.set_at = input.now;
            }
            self.limits.extend(raised.or(held).map(|limit| (container.name.clone(), limit)));
        }
        self.has_looked |= !input.cgroups.is_empty();
        shrink_from
    }

    /// `None` once the limit has done its work.
    fn keep(&self, emergency: EmergencyLimit, container: &Container, input: &Input) -> Option<EmergencyLimit> {
        let spec = container.spec.limits.memory?;
        let applied = container.applied().limits.memory?;
        let history = input.histories.memory(&container.name);
        let peak = history.map_or(applied, |memory| memory.peak(input.config.shrink.observe, input.now));
        let is_old = input.now.since(self.set_at) >= input.config.shrink.observe;
        let has_fit = |limit: Bytes| is_old && calm_limit(peak) <= limit;
        let standing = match emergency.standing {
            _ if applied >= emergency.limit => return None,
            // The kubelet will not apply it, and the container has done without it for long enough.
            _ if spec >= emergency.limit && input.pod.refusal().is_some() && has_fit(applied) => return None,
            _ if spec >= emergency.limit => Standing::InSpec,
            // Someone has taken it out of the spec again.
            Standing::InSpec if !needs_rescue(peak, spec) => return None,
            Standing::Refused if has_fit(spec) => return None,
            Standing::InSpec | Standing::KernelOnly => Standing::KernelOnly,
            Standing::Refused => Standing::Refused,
        };
        Some(EmergencyLimit { standing, ..emergency })
    }

    /// Takes a limit in the kernel that the kubelet knows nothing of for an emergency limit: one that an earlier run
    /// of the agent has left, or one that the heap has grown into.
    fn adopt(&self, container: &Container, needs: Needs, input: &Input) -> Option<EmergencyLimit> {
        let heap = input.reading(container)?.usage.heap;
        let limit = input.memory_limit(container)?;
        let applied = container.applied().limits.memory.filter(|applied| *applied < limit)?;
        let spec = container.spec.limits.memory?;
        let ceiling = needs.ceilings.of(&container.name);
        let is_rescues = Some(limit) <= ceiling.limits.or(ceiling.requests).memory;
        let is_needed = !self.has_looked || needs_rescue(heap, spec.min(applied));
        let standing = if spec >= limit { Standing::InSpec } else { Standing::KernelOnly };
        (is_rescues && is_needed).then_some(EmergencyLimit { limit, standing })
    }

    /// The higher limit that the container needs and may have now.
    fn raise(&self, container: &Container, needs: Needs, input: &Input, ledger: &Ledger) -> Option<EmergencyLimit> {
        let needed = *needs.limits.get(&container.name)?;
        let spec = container.spec.limits.memory?;
        let is_outage = input.unanswered_since.is_some_and(|since| input.now.since(since) >= OUTAGE);
        let limit_in = |sizes: &Sizes| sizes.of(&container.name).limits.memory;
        let reach = needs.reach.and_then(limit_in).unwrap_or_default();
        // A patch may land late, and the kubelet would write its limit over a higher one. That risk is taken only for a
        // heap that is about to be killed anyway.
        let heap = input.reading(container).map_or(Bytes::ZERO, |reading| reading.usage.heap);
        let sent = needs.sent.and_then(limit_in).filter(|sent| heap < sent.scaled(LAST_MOMENT, 100));
        let beyond_spec = sent.map_or(reach, |sent| sent.min(reach));
        let by_spec = if input.pod.evades_quota() { spec.min(reach) } else { spec };
        let allowed = needed.min(if is_outage { by_spec.max(beyond_spec) } else { by_spec });
        let limit = self.with_room(container, input, ledger).map_or(allowed, |most| allowed.min(most));
        let present = input.memory_limit(container).max(emergency::limit_of(input.emergency, container))?;
        let standing = if limit <= spec { Standing::InSpec } else { Standing::KernelOnly };
        (limit > present).then_some(EmergencyLimit { limit, standing })
    }

    /// In a Guaranteed Pod a limit is a request too, so it needs room. `None` for any other limit.
    fn with_room(&self, container: &Container, input: &Input, ledger: &Ledger) -> Option<Bytes> {
        let pod = input.pod;
        let sizes = pod.spec();
        if !sizes.is_tied(&container.name) {
            return None;
        }
        // Only Kueue can say that there is quota.
        let spec = container.spec.limits.memory.filter(|_| pod.kueue.is_some());
        let held = |container: &Container| container.allocated.unwrap_or(container.applied().requests).amounts().memory;
        let beyond = |other: &Container| emergency::limit_of(&self.limits, other).unwrap_or_default() - held(other);
        let tied = pod.containers.iter().filter(|other| sizes.is_tied(&other.name));
        let taken = tied.map(beyond).fold(Bytes::ZERO, |sum, taken| sum + taken);
        let most = held(container) + (ledger.open_to(&pod.id.uid).memory - taken).rounded_down(Bytes::MIB);
        Some(spec.map_or(most, |spec| most.min(spec)))
    }

    /// Whether the kubelet may be about to update a container that has one, which erases its tripwire and may bring a
    /// lower limit. `sent` is the target of a patch that is on its way.
    pub fn awaits_kubelet(&self, sent: Option<&Sizes>, input: &Input) -> bool {
        let is_expected = input.specs.kubelet_behind_for(input.now).is_some_and(|time| time < STOPPED);
        self.limits.iter().any(|(name, emergency)| {
            let sent = sent.and_then(|sent| sent.of(name).limits.memory);
            is_expected || sent.is_some_and(|sent| sent < emergency.limit)
        })
    }

    /// Whether the kubelet is slow to apply a rescue, so that it may write that limit long after the next one.
    pub fn is_kubelet_late(&self, input: &Input) -> bool {
        !self.limits.is_empty() && input.specs.kubelet_behind_for(input.now).is_some_and(|time| time >= LATE)
    }

    /// The least `memory.max` of each cgroup that has an emergency limit, and of the Pod's above them.
    pub fn least_limits(&self, input: &Input) -> BTreeMap<Scope, Bytes> {
        let pod = input.pod;
        let own = |container: &Container| {
            Some((container.scope(), emergency::limit_of(&self.limits, pod.limiter::<Bytes>(container))?))
        };
        let mut least: BTreeMap<_, _> = pod.real_containers().filter_map(own).collect();
        if !self.limits.is_empty() {
            least.extend(pod.limit(|container| self.limit_now(container, input)).map(|sum| (Scope::Pod, sum)));
        }
        least
    }

    fn limit_now(&self, container: &Container, input: &Input) -> Option<Bytes> {
        Some(input.memory_limit(container)?.max(emergency::limit_of(&self.limits, container).unwrap_or_default()))
    }

    /// Moves the wanted tripwires up with their limits. But while the kubelet may replay a lower limit, a tripwire
    /// keeps the heap under that one. Returns those lower limits, without any that is only a sum.
    pub fn place_tripwires(&self, tripwires: &mut BTreeMap<Scope, Bytes>, input: &Input) -> BTreeMap<Scope, Bytes> {
        let mut older = BTreeMap::new();
        let mut held_back = Bytes::ZERO;
        for (scope, limit) in self.least_limits(input).into_iter().rev() {
            let Some(reading) = input.cgroups.get(&scope) else { continue };
            let own_replay = input.specs.lowest_pending_limit(scope.name(), input.now);
            let (limit, replayed) = match &scope {
                Scope::Pod if input.pod.pod_level_with_limit::<Bytes>().is_none() => (limit, Some(limit - held_back)),
                // A container that inherits the limit gets none of the overhead.
                Scope::Pod => (limit - input.pod.overhead.memory, own_replay),
                Scope::Container(_) => (limit, own_replay),
            };
            // A tripwire far under the heap would stop the program, and save nothing.
            let is_worthwhile = |lower: &Bytes| *lower < limit && reading.usage.heap < *lower;
            if let Some(lower) = replayed.filter(is_worthwhile).filter(|_| input.config.rescue.tripwire) {
                held_back = held_back + (limit - lower);
                older.extend(own_replay.map(|_| (scope.clone(), lower)));
                tripwires.insert(scope, tripwire(lower));
            } else if let Some(level) = tripwires.get_mut(&scope) {
                *level = tripwire(limit).max(*level);
            }
        }
        older
    }
}
