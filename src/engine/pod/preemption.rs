//! A Pod's part in preemption: as the one that needs room, and as the others see it.

use super::PodState;
use crate::features::preemption::preemptor::{Commands, Need, Neighbour};
use crate::features::preemption::victim::{self, VictimCommand};
use crate::model::{Config, PodId, PreemptionMode, Time};
use crate::node::resize::request::Request;
use crate::node::step::{Plan, SWEEP};

impl PodState {
    /// Moves the Pod's preemption on after a step, and returns the commands for its victims.
    pub fn preempt<'a>(
        &mut self,
        others: impl Iterator<Item = &'a Self>,
        config: &Config,
        now: Time,
        out: &mut Plan,
    ) -> Commands {
        let mode = config.preemption.mode;
        match out.shortfall.filter(|shortfall| !shortfall.lacking.is_zero()) {
            Some(shortfall) if mode != PreemptionMode::Never => {
                let others: Vec<_> = others.map(|other| other.as_neighbour(config, now)).collect();
                self.preemptor.step(Need { pod: &self.pod, shortfall, mode }, &others, now, out)
            }
            None if !self.preemptor.is_idle() && !self.is_taking_room() => self.cancel_preemption(),
            _ => Commands::new(),
        }
    }

    pub fn cancel_preemption(&mut self) -> Commands {
        self.preemptor.cancel()
    }

    /// Whether a growth has been granted, and the kubelet has yet to admit it.
    fn is_taking_room(&self) -> bool {
        let is_unadmitted = self.pod.phase.is_live() && !self.pod.room_desired().fits_in(self.pod.room_held());
        is_unadmitted || self.reconciler.request().is_some_and(Request::has_room)
    }

    fn as_neighbour(&self, config: &Config, now: Time) -> Neighbour<'_> {
        let pod = &self.pod;
        let may_be_preempted =
            self.is_served(config) && !self.is_agent() && !self.is_paused() && !victim::is_exempt(pod);
        let is_at_rest = pod.phase.is_live() && pod.kubelet_agrees() && self.reconciler.request().is_none();
        let is_new = now.since(self.first_seen) < config.shrink.observe + SWEEP * 2;
        let is_boosted = self.reconciler.boosts().any_in(pod);
        Neighbour {
            pod,
            victim: self.reconciler.victim(),
            is_available: may_be_preempted && is_at_rest && !is_boosted,
            is_unmeasured: is_new && self.settings.yields(pod),
            borrowed: self.reconciler.borrowed_room(pod),
        }
    }

    pub fn obey(&mut self, preemptor: &PodId, command: VictimCommand, now: Time) {
        self.reconciler.obey(preemptor, command, now);
    }
}
