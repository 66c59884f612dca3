//! A preemption, from the victim's side: what it can spare, and the order that it carries out.

use std::time::Duration;

use super::give_back::least_memory;
use super::turn::{Context, Turn};
use crate::model::{
    Action, Amounts, Bytes, Call, CallError, Container, Event, MilliCpu, Pod, PodId, Qos, Role, Sizes, Time, Unit,
};

/// A victim that could not be shrunk or evicted is not asked again for this long.
const EXEMPTION: Duration = Duration::from_secs(30);
/// A dry run that takes longer counts as refused. The API server answers 500 for a Pod under two budgets.
const VETTING: Duration = Duration::from_secs(15);
/// The priority of `system-cluster-critical`.
const CRITICAL: i32 = 2_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    Shrink(Sizes),
    Evict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderStage {
    /// A dry run is to show that the API server allows it.
    Proposed,
    Vetting,
    Vetted,
    Go,
    Begun,
    Done,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub for_pod: PodId,
    pub measure: Measure,
    pub stage: OrderStage,
    pub since: Time,
}

#[derive(Debug, Default)]
pub struct Yielder {
    /// The lowest sizes that it consents to and that are safe, as of its last turn.
    pub least: Option<Sizes>,
    pub order: Option<Order>,
    /// Why its last order failed, and until when that counts.
    refusal: Option<(String, Time)>,
}

pub fn is_untouchable(pod: &Pod) -> bool {
    pod.is_owned_by("Node") || pod.is_owned_by("DaemonSet") || pod.priority >= CRITICAL || pod.kueue.is_some()
}

/// The sizes in `resize-agent/min`, as far as they are above what the containers use.
pub fn least(cx: &Context, min: &Sizes) -> Sizes {
    fn lower<U: Unit>(sizes: &mut Sizes, guaranteed: bool, container: &Container, consent: Option<U>, used: U) {
        if let (Some(resources), Some(consent), (Some(old), limit)) =
            (sizes.get_mut(&container.name), consent, container.spec.pair::<U>())
            && !container.restarts_for::<U>()
        {
            let new = consent.max(used).min(old);
            resources.set(Some(new), if guaranteed { Some(new) } else { limit });
        }
    }
    let (mut sizes, observe) = (cx.pod.spec(), cx.config.shrink.observe);
    let guaranteed = Qos::of(&sizes) == Qos::Guaranteed;
    for container in cx.pod.containers.iter().filter(|c| c.role != Role::Init && cx.reading(c).is_some()) {
        let Some(history) = cx.histories.get(&container.name).filter(|h| h.covers(observe, cx.now) && h.cpu.is_known())
        else {
            continue;
        };
        let consent = min.of(&container.name).requests.or(min.of(&container.name).limits);
        lower(&mut sizes, guaranteed, container, consent.cpu, history.cpu.peak(observe, cx.now).scaled(11, 10));
        // With room for the peak to creep while the shrink is under way.
        if let Some(memory) = least_memory(cx, container) {
            lower(&mut sizes, guaranteed, container, consent.memory, memory.share(21, 20));
        }
    }
    sizes
}

/// The sizes between the spec and `least` that free `amount`, and no more.
pub fn freeing(pod: &Pod, least: &Sizes, amount: Amounts) -> Sizes {
    fn take<U: Unit>(sizes: &mut Sizes, least: &Sizes, mut amount: U) {
        for (name, resources) in sizes.iter_mut() {
            let ((Some(old), limit), (Some(floor), lowest_limit)) = (resources.pair::<U>(), least.of(name).pair::<U>())
            else {
                continue;
            };
            let new = (old - amount).max(floor);
            amount = amount - (old - new);
            resources.set(Some(new), if lowest_limit == limit { limit } else { Some(new) });
        }
    }
    let mut sizes = pod.spec();
    take::<MilliCpu>(&mut sizes, least, amount.cpu);
    take::<Bytes>(&mut sizes, least, amount.memory.approx());
    sizes
}

impl Yielder {
    pub fn refusal(&self, now: Time) -> Option<&str> {
        self.refusal.as_ref().filter(|(_, until)| now < *until).map(|(cause, _)| &**cause)
    }

    pub fn refuse(&mut self, cause: String, now: Time) {
        (self.order, self.refusal) = (None, Some((cause, now + EXEMPTION)));
    }

    /// The shrink that is to be requested now.
    pub fn wish(&self) -> Option<Sizes> {
        match &self.order {
            Some(Order { measure: Measure::Shrink(sizes), stage: OrderStage::Begun, .. }) => Some(sizes.clone()),
            _ => None,
        }
    }

    pub fn step(&mut self, cx: &Context, turn: &mut Turn) {
        let Some(order) = &mut self.order else { return };
        let allowed = if order.stage < OrderStage::Vetted { VETTING } else { cx.config.shrink.timeout };
        if order.stage == OrderStage::Vetted {
            order.since = cx.now;
        } else if order.stage != OrderStage::Done && cx.now.since(order.since) > allowed {
            return self.refuse(format!("it had not made room after {}", humantime::format_duration(allowed)), cx.now);
        }
        let (spec, winner) = (cx.pod.spec(), &order.for_pod);
        let announce = |what: String, turn: &mut Turn| {
            let message = format!("To make room for the growth of {winner}, which has a higher priority: {what}.");
            turn.actions.push(Action::Event(Event::warning("ContainerResizePreempted", message)));
        };
        order.stage = match (order.stage, &order.measure) {
            (OrderStage::Proposed, Measure::Shrink(sizes))
                if cx.call(turn, Call::Validate(sizes.changes_from(&spec))) =>
            {
                OrderStage::Vetting
            }
            (OrderStage::Proposed, Measure::Evict) if cx.call(turn, Call::Evict { dry_run: true }) => {
                OrderStage::Vetting
            }
            (OrderStage::Go, Measure::Shrink(sizes)) => {
                announce(format!("{}. It gets that back when there is room", sizes.describe_from(&spec)), turn);
                OrderStage::Begun
            }
            (OrderStage::Go, Measure::Evict) if cx.call(turn, Call::Evict { dry_run: false }) => {
                announce("this Pod is evicted".into(), turn);
                OrderStage::Begun
            }
            (OrderStage::Begun, Measure::Shrink(sizes)) if *sizes == spec && cx.pod.kubelet_agrees() => {
                OrderStage::Done
            }
            (OrderStage::Begun, Measure::Evict) if !cx.pod.phase.is_live() => OrderStage::Done,
            (stage, _) => stage,
        };
    }

    /// Whether the answer was to a call of this order's.
    pub fn replied(&mut self, call: &Call, result: Result<(), &CallError>, now: Time) -> bool {
        let Some(order) = &mut self.order else { return false };
        let (passed, again) = match (order.stage, call) {
            (OrderStage::Vetting, _) => (OrderStage::Vetted, OrderStage::Proposed),
            (OrderStage::Begun, Call::Evict { .. }) => (OrderStage::Begun, OrderStage::Go),
            _ => return false,
        };
        match result {
            Ok(()) => order.stage = passed,
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => order.stage = again,
            Err(error) => self.refuse(error.to_string(), now),
        }
        true
    }
}
