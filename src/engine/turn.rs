//! One Pod's turn: what is read, the step, and what is carried out. The agent and the stories both run this.

use super::pod::Surroundings;
use super::schedule::Due;
use super::{Backend, Engine};
use crate::model::{Reply, Snapshot, Time, Uid};
use crate::node::step::{Plan, SWEEP};

impl Engine {
    /// When the next Pod is due.
    pub fn due_at(&self) -> Option<Time> {
        self.schedule
            .first_time()
            .into_iter()
            .chain(self.glances.first().map(|(time, _)| time))
            .min()
            .filter(|_| self.is_ready())
    }

    /// Gives one Pod its turn, or takes some glances, if any is due.
    pub fn turn(&mut self, backend: &mut impl Backend, now: Time) {
        if !self.is_ready() {
            return;
        }
        if self.glance_before_steps().is_some() {
            return self.take_glances(backend, now);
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
            self.sample(&uid, backend, now);
        }
        self.measure(&uid, backend, now);
        self.plan_glances(&uid, now);
        self.plan(now);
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

    fn sample(&mut self, uid: &Uid, backend: &mut impl Backend, now: Time) {
        self.pass_time(now);
        let Some(state) = self.pods.get_mut(uid) else { return };
        state.sample(backend, &self.config, now);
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
