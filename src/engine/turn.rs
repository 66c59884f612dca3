//! One Pod's turn: what is read, the step, and what is carried out. The agent and the stories both run this.

use std::collections::BTreeMap;

use super::Engine;
use super::pod::Surroundings;
use super::schedule::Due;
use crate::model::{CpuTotals, Lru, Pod, ReadPlan, Reply, Scope, Snapshot, Time, Uid, Usage, Write, WriteError};
use crate::node::step::{Plan, SWEEP};

/// The kernel and the API server, as the engine reaches them. No method waits.
pub trait Backend {
    /// The limits alone, for a head start. `None` if there is to be none.
    fn read_limits(&mut self, pod: &Pod) -> Option<Snapshot>;

    /// Makes a head start's writes at once. They take less time than handing them over would.
    fn grow(&mut self, pod: &Pod, writes: &[(Scope, Write)]) -> Result<(), WriteError>;

    /// The usage alone, by container name.
    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)>;

    /// All that a whole step needs, or the reason why the cgroups cannot be read.
    fn read(&mut self, pod: &Pod, plan: ReadPlan) -> Result<Snapshot, String>;

    /// Its writes, its call and its publication are each to be answered through [`Engine::replied`].
    fn carry_out(&mut self, pod: &Pod, plan: Plan);

    /// By container name.
    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals>;

    fn lru(&self) -> Lru;
}

impl Engine {
    /// When the next Pod is due.
    pub fn due_at(&self) -> Option<Time> {
        self.schedule.first_time().into_iter().chain(self.glances.first_time()).min().filter(|_| self.is_ready())
    }

    /// Gives one Pod its turn, if one is due.
    pub fn turn(&mut self, backend: &mut impl Backend, now: Time) {
        let Some(first) = self.due_at() else { return };
        if self.schedule.first_time() != Some(first) {
            return self.glance(backend, now);
        }
        let Some(uid) = self.schedule.due(now) else { return };
        let Some(state) = self.pods.get(&uid) else { return };
        if state.wants_head_start(&self.config)
            && let Some(snapshot) = backend.read_limits(state.pod())
        {
            return self.give_head_start(&uid, snapshot, backend, now);
        }
        if state.is_active() {
            let reading = backend.read(state.pod(), state.read_plan(&self.config));
            let plan = self.step(&uid, reading, now);
            if let Some(pod) = self.pod(&uid) {
                backend.carry_out(pod, plan);
            }
        } else {
            let samples = backend.sample(state.pod());
            self.sampled(&uid, samples, now);
        }
        self.measure(&uid, backend, now);
        if let Some(time) = self.pods.get(&uid).and_then(|state| state.next_glance(&self.config, now)) {
            self.glances.no_later_than(&uid, Due::At(time));
        }
        self.plan(now);
    }

    fn glance(&mut self, backend: &mut impl Backend, now: Time) {
        let Some(uid) = self.glances.due(now) else { return };
        let Some(state) = self.pods.get_mut(&uid) else { return self.glances.set(&uid, None) };
        let next = state.next_glance(&self.config, now);
        self.glances.set(&uid, next.map(Due::At));
        if next.is_none() || state.is_writing() {
            return;
        }
        if state.glances_at_memory(now) {
            for (container, usage) in backend.sample(state.pod()) {
                state.sampled(&container, usage, &self.config, now);
            }
        }
        if state.glanced(&backend.cpu_totals(state.pod()), now) {
            self.wake(&uid, Due::Soon);
        }
    }

    /// Shares out the node's forecast, once the Pods that were due have been measured.
    fn plan(&mut self, now: Time) {
        if self.planner.is_due(self.schedule.due(now).is_some(), now) {
            let residents = self.pods.values_mut().map(|state| state.as_resident()).collect();
            for uid in self.planner.plan(residents, &mut self.ledger, now) {
                self.wake(&uid, Due::At(now));
            }
        }
    }

    fn give_head_start(&mut self, uid: &Uid, snapshot: Snapshot, backend: &mut impl Backend, now: Time) {
        let plan = self.step(uid, Ok(snapshot), now);
        if let Some(pod) = self.pod(uid).filter(|_| plan.has_writes()) {
            let result = backend.grow(pod, &plan.writes);
            self.replied(uid, Reply::Written(result), now);
        } else {
            self.wake(uid, Due::HeadStart);
        }
    }

    fn sampled(&mut self, uid: &Uid, samples: Vec<(String, Usage)>, now: Time) {
        self.pass_time(now);
        let Some(state) = self.pods.get_mut(uid) else { return };
        for (container, usage) in samples {
            state.sampled(&container, usage, &self.config, now);
        }
        self.schedule.set(uid, Some(Due::At(now.next_tick(SWEEP))));
    }

    /// One reconcile step of one Pod, on a reading of its cgroups or on the reason why there is none.
    fn step(&mut self, uid: &Uid, reading: Result<Snapshot, String>, now: Time) -> Plan {
        self.ledger.expire_vacancies(now);
        // While it is out of the map, the Pod can be changed and the others read.
        let Some(mut state) = self.pods.remove(uid) else { return Plan::default() };
        let charges = self.charges_of(state.pod());
        let surroundings = Surroundings {
            config: &self.config,
            namespace: self.namespaces.get(&state.pod().id.namespace),
            charges: charges.as_deref(),
        };
        let mut plan = state.step(reading, surroundings, &mut self.ledger, now);
        let commands = state.preempt(self.pods.values().map(Box::as_ref), &self.config, now, &mut plan);
        self.deliver(&state.pod().id, commands, now);
        self.wake_queue();

        plan.wake_by(now.next_tick(SWEEP));
        self.schedule.set(uid, plan.wake.filter(|_| !state.is_writing()).map(Due::At));
        self.pods.insert(uid.clone(), state);
        plan
    }

    /// This comes last, so that no write waits for it. Cgroups that are being written are measured next time.
    fn measure(&mut self, uid: &Uid, backend: &mut impl Backend, now: Time) {
        if let Some(state) = self.pods.get_mut(uid)
            && !state.is_writing()
            && state.needs_measuring(&self.config, now)
            && state.measured(&backend.cpu_totals(state.pod()), backend.lru(), now)
        {
            self.wake(uid, Due::At(now));
        }
        if let Some(time) = self.pods.get(uid).and_then(|state| state.early_measurement(&self.config, now)) {
            self.wake(uid, Due::At(time));
        }
    }
}
