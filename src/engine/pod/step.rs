//! The frame of a Pod's step: it takes in the reading, and hands the reconciler its input.

use std::time::Duration;

use super::{HeadStart, PodState, Relation, Surroundings};
use crate::model::{Bytes, Config, Phase, Reading, Snapshot, Time};
use crate::node::room::ledger::Ledger;
use crate::node::status::messages;
use crate::node::step::namespaces::LimitRanges;
use crate::node::step::ownership::Ownership;
use crate::node::step::{Input, Plan, support};

/// The least time from a step to the next one that an alarm brings. Once a step has seen the heap at its tripwire,
/// the alarm is no news, and on a saturated node its steps would take the CPU from the rescue.
const ALARM_GAP: Duration = Duration::from_millis(50);
const ALARM_GAP_WHEN_KNOWN: Duration = Duration::from_secs(1);
/// The time between looks at a new cgroup, until the runtime has given it its limits.
const NEW_CGROUP_SAMPLE: Duration = Duration::from_millis(50);

/// The time between looks for the cgroup of a new Pod, and for how long they are that frequent.
const NEW_POD_SAMPLE: Duration = Duration::from_millis(100);
const NEW_POD: Duration = Duration::from_mins(1);

impl PodState {
    /// One reconcile step, on a reading of the Pod's cgroups or on the reason why there is none.
    pub fn step(
        &mut self,
        reading: Result<Snapshot, String>,
        Surroundings { config, namespace, charges }: Surroundings,
        ledger: &mut Ledger,
        now: Time,
    ) -> Plan {
        let mut out = Plan::default();
        let obstacle = match &reading {
            _ if self.is_agent() => Some(support::left_to_kubelet("It is the agent's own Pod")),
            Err(cause) => Some(messages::cgroup_error(cause)),
            Ok(_) => None,
        };
        let mut snapshot = reading.unwrap_or_default();
        if !snapshot.limits_only {
            self.observe(&mut snapshot, config, ledger, now, &mut out);
        }
        self.head_start = HeadStart::None;

        let emergency = self.reconciler.emergency_limits().clone();
        let is_served = self.is_served(config);
        let is_delegated = self.is_delegated();
        let namespace = namespace.filter(|_| self.reads_namespace());
        let input = Input {
            pod: &self.pod,
            specs: &self.specs,
            settings: &self.settings,
            cgroups: &snapshot.cgroups,
            abilities: snapshot.abilities,
            node: ledger.node(),
            node_memory: snapshot.node_memory,
            histories: &self.histories,
            kills: &self.kills,
            runtimes: self.heaps.runtimes(),
            emergency: &emergency,

            profiles: self.profiler.profiles(),
            gauges: self.hpa_watch.gauges(),
            config,
            is_delegated,
            ownership: Ownership::of(&self.pod, &self.settings, namespace, &self.ancestors),
            limit_ranges: LimitRanges { namespace, policy: self.settings.policy() },
            charges,
            preemption: self.preemptor.status(),
            now,
            is_fresh: self.api.is_pod_fresh(now),
            known_latest_at: self.api.known_latest_at(),
            is_reported: self.reconciler.is_reported(),
            is_publishing: self.reconciler.is_publishing(),
            has_patch_in_flight: self.api.has_patch_in_flight(),
            can_call: self.api.can_call(now, &mut out),
            unanswered_since: self.api.unanswered_since(now),
        };
        if snapshot.limits_only {
            self.reconciler.grow_ahead(&input, ledger, &mut out);
            self.is_writing = out.has_writes();
            if self.is_writing {
                self.head_start = HeadStart::Taken;
            }
            return out;
        }
        if std::mem::take(&mut self.is_updated) {
            self.reconciler.notice_stuck_pod(&input);
        }
        if let Some(share) = self.pod.annotations.reserve.as_ref().filter(|_| self.relation == Relation::Sibling) {
            self.reconciler.hold_reserve(share, &input, ledger, &mut out);
        } else if is_served {
            self.reconciler.reconcile(&input, obstacle, ledger, &mut out);
        } else {
            self.reconciler.wind_down(&input, ledger, &mut out);
        }
        self.kills.mark_reported();
        for container in self.pod.real_containers() {
            if let Some(emergency) = self.reconciler.emergency_limits().get(&self.pod.limiter::<Bytes>(container).name)
            {
                self.kills.note_raise(&container.name, emergency.limit);
            }
        }
        self.is_writing = out.has_writes();

        if let Some((caller, call)) = out.call.clone() {
            self.api.begin(caller, call, now);
        }
        // The step may have found that the kubelet holds less than it reports.
        self.record_in(ledger, now);
        out
    }

    /// Feeds the histories, and asks for the next look where no event would bring it.
    fn observe(&mut self, snapshot: &mut Snapshot, config: &Config, ledger: &mut Ledger, now: Time, out: &mut Plan) {
        let cgroups = &snapshot.cgroups;
        let is_braked = |reading: &Reading| reading.overrides.tripwire.is_some_and(|level| reading.usage.heap >= level);
        self.next_alarm = now + if cgroups.values().any(is_braked) { ALARM_GAP_WHEN_KNOWN } else { ALARM_GAP };
        if snapshot.has_new_cgroup {
            out.wake_by(now + NEW_CGROUP_SAMPLE);
        }
        // No watch event shows the Pod's cgroup appear, and its limits have to be ready before the first container.
        let awaits_cgroup = self.pod.phase == Phase::Pending && cgroups.is_empty() && self.awaits_containers(config);
        if awaits_cgroup && now.since(self.first_seen) < NEW_POD {
            out.wake_by(now + NEW_POD_SAMPLE);
        }
        if cgroups.values().any(|reading| reading.management.pinned) {
            ledger.note_pinned_cpus();
        }
        if let Some(old) = self.kills.sigkills.confirm(&self.pod, &snapshot.ooms) {
            self.record_oom_kills(&old, |container| container.last_sigkill, now);
        }
        self.specs.step(&mut self.pod, now, out);
        for (scope, reading) in cgroups {
            let name = scope.name();
            self.sampled(name, reading.usage, config, now);
            self.histories.record_reading(name, reading, self.reconciler.effect_on_cache(), now);
        }
        for container in self.pod.containers.iter().filter(|container| self.reconciler.boosts().is_boosted(container)) {
            self.histories.skip_cpu(&container.name);
        }
        self.kills.observe(&self.pod, cgroups, std::mem::take(&mut snapshot.ooms), now);
        self.profiler.begin_step(&self.pod, &self.settings, &self.kills, self.reconciler.last_change(), now);
        self.notice_hpa(now);
        self.watch_heaps(config, ledger.node(), now, out);
    }
}
