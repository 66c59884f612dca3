//! A preemption, from the side of the Pod that needs room: plan, vet every victim, submit the growth, and only then
//! shrink and evict.

use std::collections::HashMap;
use std::time::Duration;

use super::track::Track;
use super::victims::{self, Candidate, Take};
use super::yielding::{self, Measure, Order, OrderStage};
use crate::model::{Amounts, Config, Phase, PodId, PreemptionMode, Time, Uid, text};

/// Between looks at a plan that is being carried out.
const POLL: Duration = Duration::from_millis(250);
/// Between attempts to find a plan. After one that was carried out, the kubelet gets this long to use the room.
const REPLAN: Duration = Duration::from_secs(5);

/// What preemption can do for a growth that lacks room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Relief {
    #[default]
    Nothing,
    Impossible(String),
    /// The growth is to be submitted, so that the scheduler keeps the room for it.
    Ready,
    /// With the victims' names.
    Underway(String),
}

/// The room that a Pod found lacking in its last turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub lacking: Amounts,
    pub in_spec: bool,
}

#[derive(Debug, Default)]
pub struct Campaign {
    pub relief: Relief,
    victims: Vec<Uid>,
    not_before: Time,
}

/// What a look at a campaign calls for.
#[derive(Debug, Default)]
pub struct Moves {
    /// Pods that have something new to do.
    pub stirred: Vec<Uid>,
    pub wake: Time,
    pub begun: Vec<PreemptionMode>,
}

type Tracks = HashMap<Uid, Track>;

fn order<'a>(tracks: &'a mut Tracks, victim: &Uid) -> Option<&'a mut Order> {
    tracks.get_mut(victim)?.state.yielder.order.as_mut()
}

impl Campaign {
    pub fn is_idle(&self) -> bool {
        self.victims.is_empty() && self.relief == Relief::Nothing
    }

    /// Ends every order. A shrink that is not in its victim's spec yet is undone.
    pub fn call_off(&mut self, winner: &PodId, tracks: &mut Tracks) -> Vec<Uid> {
        for victim in &self.victims {
            if let Some(track) = tracks.get_mut(victim) {
                track.state.yielder.order.take_if(|order| order.for_pod == *winner);
            }
        }
        self.relief = Relief::Nothing;
        std::mem::take(&mut self.victims)
    }

    /// `tracks` does not hold the winner.
    pub fn step(
        &mut self,
        winner: &Track,
        shortfall: Shortfall,
        tracks: &mut Tracks,
        config: &Config,
        now: Time,
    ) -> Moves {
        let (mut moves, id) = (Moves::default(), &winner.pod.id);
        let has_order = |track: &Track| track.state.yielder.order.as_ref().is_some_and(|order| order.for_pod == *id);
        let failed = self.victims.iter().any(|victim| tracks.get(victim).is_some_and(|track| !has_order(track)));
        if failed {
            let relief = self.relief.clone();
            moves.stirred = self.call_off(id, tracks);
            (self.not_before, self.relief) = (now, if shortfall.in_spec { relief } else { Relief::Nothing });
        }
        if self.victims.is_empty() && now >= self.not_before {
            self.not_before = now + REPLAN;
            self.plan(winner, shortfall.lacking, tracks, config, now);
            moves.stirred.extend(self.victims.clone());
        }
        if self.victims.is_empty() {
            moves.wake = self.not_before;
            return moves;
        }
        moves.wake = now + POLL;
        let mut least_stage = |evictions: bool| {
            let stage = |victim| {
                order(tracks, victim)
                    .filter(|order| (order.measure == Measure::Evict) == evictions)
                    .map(|order| order.stage)
            };
            self.victims.iter().filter_map(stage).min().unwrap_or(OrderStage::Done)
        };
        let (shrinks, evictions) = (least_stage(false), least_stage(true));
        if shrinks.min(evictions) == OrderStage::Done {
            let relief = self.relief.clone();
            self.call_off(id, tracks);
            (self.relief, self.not_before) = (relief, now + REPLAN);
        } else if shrinks.min(evictions) >= OrderStage::Vetted {
            if shortfall.in_spec {
                self.begin(shrinks == OrderStage::Done, tracks, &mut moves);
            } else {
                self.relief = Relief::Ready;
            }
        }
        moves
    }

    fn begin(&mut self, shrinks_are_done: bool, tracks: &mut Tracks, moves: &mut Moves) {
        let mut deeds = Vec::new();
        for victim in &self.victims {
            let Some(Track { pod, state, .. }) = tracks.get_mut(victim) else { continue };
            let Some(order) = &mut state.yielder.order else { continue };
            let (kind, verb) = if order.measure == Measure::Evict {
                (PreemptionMode::Evict, "evicting")
            } else {
                (PreemptionMode::Shrink, "shrinking")
            };
            deeds.push(format!("{verb} {}", pod.id));
            if order.stage == OrderStage::Vetted && (kind == PreemptionMode::Shrink || shrinks_are_done) {
                order.stage = OrderStage::Go;
                moves.stirred.push(victim.clone());
                moves.begun.push(kind);
            }
        }
        // The list is kept as it began, so that the condition does not change as victims go.
        if !matches!(self.relief, Relief::Underway(_)) || (!moves.begun.is_empty() && !shrinks_are_done) {
            self.relief = Relief::Underway(text::list(deeds));
        }
    }

    fn plan(&mut self, winner: &Track, lacking: Amounts, tracks: &mut Tracks, config: &Config, now: Time) {
        if winner.pod.never_preempts {
            self.relief = Relief::Impossible("its preemptionPolicy is Never".into());
            return;
        }
        let leaving = tracks.values().filter(|track| track.pod.phase == Phase::Terminating);
        let lacking = leaving.fold(lacking, |lacking, track| lacking - track.pod.room_held());
        if lacking.is_zero() {
            if !matches!(self.relief, Relief::Underway(_)) {
                self.relief = Relief::Impossible("Pods that are terminating will free enough".into());
            }
            return;
        }
        let lower =
            || tracks.values().filter(|track| track.pod.priority < winner.pod.priority && track.may_yield(config));
        let candidate = |track: &Track| Candidate {
            uid: track.pod.id.uid.clone(),
            priority: track.pod.priority,
            spare: track
                .state
                .yielder
                .least
                .as_ref()
                .map(|least| track.pod.room_held() - track.pod.room_for(least))
                .unwrap_or_default(),
            whole: track.pod.room_held(),
        };
        let candidates: Vec<_> =
            lower().filter(|track| track.state.yielder.refusal(now).is_none()).map(candidate).collect();
        // An eviction cannot be undone, so none is planned while a shrink may yet turn out to be enough.
        let mode = if lower().any(|track| track.is_unmeasured(config, now)) {
            PreemptionMode::Shrink
        } else {
            config.preemption.mode
        };
        if let Some(plan) = victims::choose(lacking, &candidates, mode) {
            for (uid, take) in plan {
                let Some(Track { pod, state, .. }) = tracks.get_mut(&uid) else { continue };
                let measure = match (take, &state.yielder.least) {
                    (Take::Shrink(amount), Some(least)) => Measure::Shrink(yielding::freeing(pod, least, amount)),
                    _ => Measure::Evict,
                };
                state.yielder.order =
                    Some(Order { for_pod: winner.pod.id.clone(), measure, stage: OrderStage::Proposed, since: now });
                self.victims.push(uid);
            }
        } else {
            let refusals =
                lower().filter_map(|track| Some(format!("; {}: {}", track.pod.id, track.state.yielder.refusal(now)?)));
            let refusal = refusals.min().unwrap_or_default();
            self.relief = Relief::Impossible(format!("Pods of lower priority cannot free that much{refusal}"));
        }
    }
}
