//! A preemption, from the victim's side: what the Pod can spare, and the order that it carries out.

use std::time::Duration;

use crate::model::{Amounts, Bytes, Call, CallError, Event, MilliCpu, Pod, PodId, PreemptionMode, Sizes, Time, Unit};
use crate::node::step::{Caller, Input, Plan};

/// A victim that could not be shrunk or evicted is not asked again for this long.
const EXEMPTION: Duration = Duration::from_secs(30);
/// A dry run that takes longer counts as refused. The API server answers 500 for a Pod under two disruption budgets.
const DRY_RUN_LIMIT: Duration = Duration::from_secs(15);
/// The priority of `system-cluster-critical`.
const CRITICAL: i32 = 2_000_000_000;

/// How a victim frees room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    Shrink(Sizes),
    Evict,
}

impl Measure {
    pub fn mode(&self) -> PreemptionMode {
        match self {
            Self::Shrink(_) => PreemptionMode::Shrink,
            Self::Evict => PreemptionMode::Evict,
        }
    }
}

/// How far a victim is with its order. The variants are in the order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderState {
    /// A dry run is to show that the API server allows the measure.
    DryRunDue,
    DryRunSent,
    /// It waits until every victim has passed its dry run, and the growth is in its spec.
    Allowed,
    Due,
    Begun,
    Done,
}

/// What a Pod is to do for the growth of another.
#[derive(Clone, Debug)]
pub struct Order {
    pub preemptor: PodId,
    pub measure: Measure,
    pub state: OrderState,
    /// The time limit runs from here.
    pub since: Time,
}

/// What a preemptor says to a victim. The engine carries it from one Pod to the other.
#[derive(Clone, Debug)]
pub enum VictimCommand {
    /// Make a dry run of the measure.
    Prepare(Measure),
    Begin,
    /// The order is over. A shrink that is not in the victim's spec yet is undone.
    Dismiss,
}

/// One Pod's part as a possible victim.
#[derive(Debug, Default)]
pub struct Victim {
    /// The lowest sizes that it consents to and that are safe, as of its last step.
    least: Option<Sizes>,
    order: Option<Order>,
    /// Why its last order failed, and until when that counts.
    refusal: Option<(String, Time)>,
}

/// Whether no other Pod may preempt this one, whatever its annotations say. Only its direct controller counts.
pub fn is_exempt(pod: &Pod) -> bool {
    pod.is_owned_by("Node") || pod.is_owned_by("DaemonSet") || pod.priority >= CRITICAL || pod.kueue.is_some()
}

impl Victim {
    pub fn set_least(&mut self, least: Option<Sizes>) {
        self.least = least;
    }

    /// The room that a shrink could free.
    pub fn spare(&self, pod: &Pod) -> Amounts {
        self.least.as_ref().map(|least| pod.room_held() - pod.room_for(least)).unwrap_or_default()
    }

    /// The sizes that free `amount`, and no more.
    pub fn sizes_freeing(&self, pod: &Pod, amount: Amounts) -> Option<Sizes> {
        let least = self.least.as_ref()?;
        let mut sizes = pod.spec();
        lower::<MilliCpu>(&mut sizes, least, amount.cpu);
        lower::<Bytes>(&mut sizes, least, amount.memory.approx());
        Some(sizes)
    }

    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    pub fn obey(&mut self, preemptor: &PodId, command: VictimCommand, now: Time) {
        match command {
            VictimCommand::Prepare(measure) => {
                let preemptor = preemptor.clone();
                self.order = Some(Order { preemptor, measure, state: OrderState::DryRunDue, since: now });
            }
            VictimCommand::Begin => {
                if let Some(order) = &mut self.order {
                    order.state = OrderState::Due;
                }
            }
            VictimCommand::Dismiss => {
                self.order.take_if(|order| order.preemptor == *preemptor);
            }
        }
    }

    /// Drops the order, so that the preemptor plans again.
    pub fn drop_order(&mut self) {
        self.order = None;
    }

    /// Drops the order if there is one, and is not asked again for a while.
    pub fn refuse(&mut self, cause: String, now: Time) {
        if self.order.take().is_some() {
            self.refusal = Some((cause, now + EXEMPTION));
        }
    }

    pub fn refusal(&self, now: Time) -> Option<&str> {
        let (cause, until) = self.refusal.as_ref()?;
        (now < *until).then_some(cause)
    }

    /// The shrink that is to be requested now.
    pub fn target(&self) -> Option<&Sizes> {
        match &self.order {
            Some(Order { measure: Measure::Shrink(sizes), state: OrderState::Begun, .. }) => Some(sizes),
            _ => None,
        }
    }

    pub fn step(&mut self, input: &Input, out: &mut Plan) {
        let Some(order) = &mut self.order else { return };
        let limit = if order.state < OrderState::Allowed { DRY_RUN_LIMIT } else { input.config.shrink.timeout };
        if order.state == OrderState::Allowed {
            // Waiting for the other victims does not count against this one.
            order.since = input.now;
        } else if order.state != OrderState::Done && input.now.since(order.since) > limit {
            let cause = format!("it had not made room after {}", humantime::format_duration(limit));
            return self.refuse(cause, input.now);
        }
        order.state = advance(order, input, out).unwrap_or(order.state);
    }

    pub fn replied(&mut self, result: Result<(), &CallError>, now: Time) {
        let Some(order) = &mut self.order else { return };
        let (on_success, on_retry) = match (order.state, &order.measure) {
            (OrderState::DryRunSent, _) => (OrderState::Allowed, OrderState::DryRunDue),
            (OrderState::Begun, Measure::Evict) => (OrderState::Begun, OrderState::Due),
            // The call was for an earlier order.
            _ => return,
        };
        match result {
            Ok(()) => order.state = on_success,
            Err(error) if *error == CallError::Stale || error.may_pass() => order.state = on_retry,
            Err(error) => self.refuse(error.to_string(), now),
        }
    }
}

/// The order's next state, if it can move on now.
fn advance(order: &Order, input: &Input, out: &mut Plan) -> Option<OrderState> {
    let pod = input.pod;
    let announce = |what: &str, out: &mut Plan| {
        let preemptor = &order.preemptor;
        let message = format!("To make room for the growth of {preemptor}, which has a higher priority: {what}.");
        out.events.push(Event::warning("ContainerResizePreempted", message));
        OrderState::Begun
    };
    match (order.state, &order.measure) {
        (OrderState::DryRunDue, measure) => {
            let dry_run = match measure {
                Measure::Shrink(sizes) => Call::Validate(sizes.changes_from(&pod.spec())),
                Measure::Evict => Call::Evict { dry_run: true },
            };
            input.try_call(Caller::Victim, dry_run, out).then_some(OrderState::DryRunSent)
        }
        (OrderState::Due, Measure::Shrink(sizes)) => {
            let change = sizes.describe_from(&pod.spec());
            Some(announce(&format!("{change}. It gets that back when there is room"), out))
        }
        (OrderState::Due, Measure::Evict) => {
            let is_sent = input.try_call(Caller::Victim, Call::Evict { dry_run: false }, out);
            is_sent.then(|| announce("this Pod is evicted", out))
        }
        (OrderState::Begun, Measure::Shrink(sizes)) => {
            (*sizes == pod.spec() && pod.kubelet_agrees()).then_some(OrderState::Done)
        }
        (OrderState::Begun, Measure::Evict) => (!pod.phase.is_live()).then_some(OrderState::Done),
        (OrderState::DryRunSent | OrderState::Allowed | OrderState::Done, _) => None,
    }
}

/// Takes `amount` off the requests in `sizes`, container by container, and none under its request in `least`.
fn lower<U: Unit>(sizes: &mut Sizes, least: &Sizes, mut amount: U) {
    for (name, resources) in sizes.iter_mut() {
        let (request, limit) = resources.pair::<U>();
        let (least_request, least_limit) = least.of(name).pair::<U>();
        let Some((old, least_request)) = request.zip(least_request) else { continue };
        let new = (old - amount).max(least_request);
        amount = amount - (old - new);
        // Only in a Guaranteed Pod does the limit go down with the request.
        let limit = if least_limit == limit { limit } else { Some(new) };
        resources.set(Some(new), limit);
    }
}
