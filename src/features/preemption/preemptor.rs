//! A preemption, from the side of the Pod that needs room: plan, make a dry run for every victim, submit the growth,
//! and only then shrink and evict. The preemptor changes no other Pod; it returns commands for them.

use std::time::Duration;

use super::select_victims::{self, Candidate, Take};
use super::victim::{Measure, Order, OrderState, Victim, VictimCommand};
use crate::model::{Amounts, Phase, Pod, PreemptionMode, Time, Uid, text};
use crate::node::step::{Plan, Preemption, Shortfall};

/// The time between looks at a plan that is being carried out.
const POLL: Duration = Duration::from_millis(250);
/// The time between attempts to find a plan. After one that was carried out, the kubelet gets this long to use the room.
const REPLAN: Duration = Duration::from_secs(5);

/// Commands, each with the Pod that it is for.
pub type Commands = Vec<(Uid, VictimCommand)>;

/// Another Pod on the node, as a preemptor sees it.
#[derive(Clone, Copy)]
pub struct Neighbour<'a> {
    pub pod: &'a Pod,
    pub victim: &'a Victim,
    /// It may be preempted, and has no resize of its own under way.
    pub is_available: bool,
    /// It consents to a shrink, but has not been watched for long enough to say how much it can spare.
    pub is_unmeasured: bool,
    /// The room that it holds for a boost, which it gives back unasked.
    pub borrowed: Amounts,
}

/// A growth that lacks room.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub pod: &'a Pod,
    pub shortfall: Shortfall,
    /// The strongest measure that the config allows.
    pub mode: PreemptionMode,
}

/// Whether there are victims.
#[derive(Debug)]
enum PreemptorState {
    /// There is no plan, and none is made before this time.
    Idle { plan_at: Time },
    /// Each of these Pods has been given an order.
    Active { victims: Vec<Uid>, planned_at: Time },
}

/// Makes room for one Pod's growth.
#[derive(Debug)]
pub struct Preemptor {
    state: PreemptorState,
    /// It outlasts a plan, so that the Pod's condition does not flicker between one plan and the next.
    status: Preemption,
}

impl Default for Preemptor {
    fn default() -> Self {
        Self { state: PreemptorState::Idle { plan_at: Time::default() }, status: Preemption::None }
    }
}

impl Preemptor {
    pub fn status(&self) -> &Preemption {
        &self.status
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, PreemptorState::Idle { .. }) && self.status == Preemption::None
    }

    /// For a Pod that needs no room any more.
    pub fn cancel(&mut self) -> Commands {
        self.status = Preemption::None;
        match self.state {
            PreemptorState::Idle { .. } => Vec::new(),
            PreemptorState::Active { planned_at, .. } => self.dismiss_victims(planned_at + REPLAN),
        }
    }

    /// `others` are all the Pods on the node but the one in `need`.
    pub fn step(&mut self, need: Need, others: &[Neighbour], now: Time, out: &mut Plan) -> Commands {
        let status_before = self.status.clone();
        let mut commands = Vec::new();
        if let PreemptorState::Active { victims, .. } = &self.state {
            // A victim that is gone from the node has done its part.
            let orders: Option<Vec<_>> = victims
                .iter()
                .filter_map(|uid| others.iter().find(|other| other.pod.id.uid == *uid))
                .map(|other| Some((other.pod, order_from(need.pod, other)?)))
                .collect();
            if let Some(orders) = orders {
                commands = self.carry_out(need, &orders, now, out);
                out.wake_by(now + POLL);
            } else {
                // A victim has refused or dropped its order, so the plan no longer adds up.
                commands = self.dismiss_victims(now);
                if !need.shortfall.in_spec {
                    self.status = Preemption::None;
                }
            }
        }
        if matches!(self.state, PreemptorState::Idle { plan_at } if now >= plan_at) {
            commands.extend(self.plan(need, others, now));
        }
        out.wake_by(match self.state {
            _ if self.status != status_before => now,
            PreemptorState::Idle { plan_at } => plan_at,
            PreemptorState::Active { .. } => now + POLL,
        });
        commands
    }

    fn dismiss_victims(&mut self, plan_at: Time) -> Commands {
        match std::mem::replace(&mut self.state, PreemptorState::Idle { plan_at }) {
            PreemptorState::Idle { .. } => Vec::new(),
            PreemptorState::Active { victims, .. } => {
                victims.into_iter().map(|uid| (uid, VictimCommand::Dismiss)).collect()
            }
        }
    }

    fn carry_out(&mut self, need: Need, orders: &[(&Pod, &Order)], now: Time, out: &mut Plan) -> Commands {
        let slowest = orders.iter().map(|(_, order)| order.state).min().unwrap_or(OrderState::Done);
        if slowest == OrderState::Done {
            self.dismiss_victims(now + REPLAN)
        } else if slowest < OrderState::Allowed {
            Vec::new()
        } else if need.shortfall.in_spec {
            self.begin(orders, out)
        } else {
            self.status = Preemption::Ready;
            Vec::new()
        }
    }

    /// Shrinks come first. An eviction cannot be undone, so it begins only once every shrink has worked.
    fn begin(&mut self, orders: &[(&Pod, &Order)], out: &mut Plan) -> Commands {
        let shrinks_are_done =
            orders.iter().all(|(_, order)| order.measure == Measure::Evict || order.state == OrderState::Done);
        let mut commands = Vec::new();
        for (pod, order) in orders {
            if order.state == OrderState::Allowed && (order.measure != Measure::Evict || shrinks_are_done) {
                commands.push((pod.id.uid.clone(), VictimCommand::Begin));
                out.preempted.push(order.measure.mode());
            }
        }
        // The list is kept as it began, so that the condition does not change as victims go.
        let begins_shrinks = !commands.is_empty() && !shrinks_are_done;
        if begins_shrinks || !matches!(self.status, Preemption::Underway { .. }) {
            let describe = |(pod, order): &(&Pod, &Order)| match order.measure {
                Measure::Shrink(_) => format!("shrinking {}", pod.id),
                Measure::Evict => format!("evicting {}", pod.id),
            };
            self.status = Preemption::Underway { measures: text::list(orders.iter().map(describe)) };
        }
        commands
    }

    fn plan(&mut self, need: Need, others: &[Neighbour], now: Time) -> Commands {
        self.state = PreemptorState::Idle { plan_at: now + REPLAN };
        if need.pod.never_preempts {
            self.status = Preemption::Impossible { why: "its preemptionPolicy is Never".into() };
            return Vec::new();
        }
        let is_terminating = |other: &Neighbour| other.pod.phase == Phase::Terminating;
        let coming = |other: &Neighbour| if is_terminating(other) { other.pod.room_held() } else { other.borrowed };
        let lacking = need.shortfall.lacking - others.iter().map(coming).sum();
        if lacking.is_zero() {
            if !matches!(self.status, Preemption::Underway { .. }) {
                let who = if others.iter().any(is_terminating) { "Pods that are terminating" } else { "boosts" };
                self.status = Preemption::Impossible { why: format!("{who} will free enough") };
            }
            return Vec::new();
        }
        // An order from this Pod is one that has just been dismissed.
        let is_free = |other: &Neighbour| other.victim.order().is_none() || order_from(need.pod, other).is_some();
        let lower: Vec<_> = others
            .iter()
            .filter(|other| other.pod.priority < need.pod.priority && other.is_available && is_free(other))
            .collect();
        let Some(measures) = choose_measures(lacking, &lower, need.mode, now) else {
            let describe = |other: &&Neighbour| Some(format!("; {}: {}", other.pod.id, other.victim.refusal(now)?));
            let refusal = lower.iter().filter_map(describe).min().unwrap_or_default();
            self.status =
                Preemption::Impossible { why: format!("Pods of lower priority cannot free that much{refusal}") };
            return Vec::new();
        };
        let victims = measures.iter().map(|(uid, _)| uid.clone()).collect();
        self.state = PreemptorState::Active { victims, planned_at: now };
        measures.into_iter().map(|(uid, measure)| (uid, VictimCommand::Prepare(measure))).collect()
    }
}

fn order_from<'a>(preemptor: &Pod, other: &Neighbour<'a>) -> Option<&'a Order> {
    other.victim.order().filter(|order| order.preemptor == preemptor.id)
}

/// `None` if these Pods cannot free all that is lacking.
fn choose_measures(
    lacking: Amounts,
    lower: &[&Neighbour],
    mode: PreemptionMode,
    now: Time,
) -> Option<Vec<(Uid, Measure)>> {
    let candidates: Vec<_> = lower
        .iter()
        .filter(|other| other.victim.refusal(now).is_none())
        .map(|Neighbour { pod, victim, .. }| Candidate {
            uid: pod.id.uid.clone(),
            priority: pod.priority,
            spare: victim.spare(pod),
            whole: pod.room_held(),
        })
        .collect();
    // An eviction cannot be undone, so none is planned while a shrink may yet turn out to be enough.
    let mode = if lower.iter().any(|other| other.is_unmeasured) { PreemptionMode::Shrink } else { mode };
    let measure = |(uid, take): (Uid, Take)| {
        let Take::Shrink(amount) = take else { return Some((uid, Measure::Evict)) };
        let other = lower.iter().find(|other| other.pod.id.uid == uid)?;
        Some((uid, Measure::Shrink(other.victim.sizes_freeing(other.pod, amount)?)))
    };
    select_victims::choose(lacking, &candidates, mode)?.into_iter().map(measure).collect()
}
