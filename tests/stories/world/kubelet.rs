//! A model of the kubelet, with the habits that matter: it is slow, it replays the sizes that it has seen, it trusts
//! one sample of usage, and it skips a Pod cgroup that already holds the value.

use std::time::Duration;

use super::formulas::{self, pod_limits};
use super::pod::SimPod;
use crate::model::{Actuation, Amounts, Limit, Reason, Refusal, Scope, Sizes, Time};

pub const LAG: Duration = Duration::from_millis(400);
const RETRY: Duration = Duration::from_secs(12);

impl SimPod {
    pub fn holds(&self) -> Amounts {
        if self.api.phase.has_ended() { Amounts::default() } else { formulas::room(&self.api, &self.allocated) }
    }

    /// `room` is what other Pods leave.
    pub fn kubelet(&mut self, room: Amounts, allocatable: Amounts, now: Time) {
        let deferred = self.api.refusal().is_some_and(|refusal| refusal.reason == Reason::Deferred);
        if self.inbox.front().is_some_and(|(due, ..)| *due <= now) {
            let (_, spec, generation) = self.inbox.pop_front().unwrap();
            self.seen_generation = generation;
            self.admit(spec, room, allocatable, now);
            self.report_at = Some(self.report_at.unwrap_or(now + LAG));
        } else if deferred && self.inbox.is_empty() && formulas::desired(&self.api).fits_in(room) {
            self.admit(self.api.spec(), room, allocatable, now);
        }
        if self.sync_at.take_if(|due| *due <= now).is_some() {
            self.actuate(now);
        }
        if self.report_at.take_if(|due| *due <= now).is_some() {
            self.report();
        }
    }

    fn admit(&mut self, spec: Sizes, room: Amounts, allocatable: Amounts, now: Time) {
        let needs = formulas::room(&self.api, &spec);
        let reason = if needs.fits_in(allocatable) { Reason::Deferred } else { Reason::Infeasible };
        let generation = self.api.kubelet.observed_generation.map(|_| self.seen_generation);
        let refusal = Refusal { verdict: reason.because(format!("Node didn't have {needs}")), generation };
        self.touch().kubelet.refusal = (!needs.fits_in(room)).then_some(refusal);
        if needs.fits_in(room) {
            for container in &mut self.api.containers {
                container.allocated = Some(spec.of(&container.name).requests);
            }
            self.api.kubelet.actuation = Actuation::Busy;
            (self.allocated, self.sync_at) = (spec, Some(now));
        }
    }

    fn actuate(&mut self, now: Time) {
        let limits = |scope: &Scope, sizes: &Sizes| match scope {
            Scope::Pod => pod_limits(&self.api, sizes),
            Scope::Container(name) => formulas::container_limits(sizes, name),
        };
        let mut updates = Vec::new();
        for (scope, cgroup) in &self.cgroups {
            let (old, new) = (limits(scope, &self.actuated), limits(scope, &self.allocated));
            let (old_max, changed) = match scope {
                // With no container running, the kubelet leaves the Pod's cgroup alone.
                Scope::Pod if self.cgroups.len() == 1 => continue,
                Scope::Pod => {
                    (cgroup.max, cgroup.short || (cgroup.cpu, cgroup.max) != (new.cpu.into(), new.memory.into()))
                }
                Scope::Container(name) => {
                    let has_new_weight = self.actuated.of(name).requests.cpu != self.allocated.of(name).requests.cpu;
                    (old.memory.into(), old != new || has_new_weight)
                }
            };
            let is_too_low = Limit::from(new.memory) < old_max && Limit::At(cgroup.current()) >= new.memory.into();
            if is_too_low && !self.kubelet_is_blind {
                self.touch().kubelet.actuation = Actuation::Error("cannot decrease memory limits".into());
                self.sync_at = Some(now + RETRY);
                return;
            }
            updates.extend(changed.then(|| (scope.clone(), new)));
        }
        for (scope, limits) in updates {
            self.cgroups.get_mut(&scope).unwrap().configure(limits);
        }
        self.actuated = self.allocated.clone();
        self.kill_over_limits(now);
        self.report_at = Some(self.report_at.unwrap_or(now + LAG));
    }

    fn report(&mut self) {
        let (actuated, generation, done) =
            (self.actuated.clone(), self.seen_generation, self.actuated == self.allocated);
        let runtime_reports = self.runtime_reports;
        let api = self.touch();
        for container in &mut api.containers {
            container.reported = Some(runtime_reports(container.applied(), actuated.of(&container.name)));
        }
        api.kubelet.observed_generation = api.kubelet.observed_generation.map(|_| generation);
        if done {
            api.kubelet.actuation = Actuation::Idle;
        }
    }
}
