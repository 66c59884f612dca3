//! The node's reserve: a placeholder Pod whose requests keep room from the scheduler, and give it up to a growth.
//! A Guaranteed Pod's memory is lowered only beside it.
//!
//! Its spec asks for as much of its share as is free. More would keep the scheduler from placing any Pod on the node,
//! even the successor of one that has just left it.

use std::time::Duration;

use crate::model::policy::Mode;
use crate::model::{
    Amounts, Bytes, Call, CallError, Event, MilliCpu, Pod, Qos, Quantities, Reason, ReserveShare, Resources, Sizes,
    Time, annotations, counted_events,
};
use crate::node::room::ledger::{Holding, Ledger, Reliance};
use crate::node::step::settings::Settings;
use crate::node::step::{Caller, Input, Plan};

/// What the placeholder keeps for its own process. Kubernetes cannot remove a request.
const OWN: Amounts = Amounts { cpu: MilliCpu(1), memory: Bytes::mib(4) };
const AFTER_REFUSAL: Duration = Duration::from_mins(1);

/// Sizes one placeholder.
#[derive(Debug, Default)]
pub struct Placeholder {
    /// Why the API server refused the last patch, and when.
    refusal: Option<(String, Time)>,
}

impl Placeholder {
    /// `share` is the text of the annotation. Returns the warning that holds now.
    pub fn step(&mut self, share: &str, input: &Input, ledger: &mut Ledger, out: &mut Plan) -> Option<Event> {
        let Input { pod, now, .. } = *input;
        let uid = &pod.id.uid;
        let read = match &pod.containers[..] {
            [only] if only.spec.limits.is_empty() && !only.spec.requests.is_empty() => {
                ReserveShare::parse(share).map(|share| (share, only))
            }
            _ => Err("a placeholder must have one container, with requests and no limits".into()),
        };
        let is_infeasible = pod.refusal().is_some_and(|refusal| refusal.reason == Reason::Infeasible);
        let (share, container) = match read {
            Ok(_) if !pod.phase.is_live() || input.pod.kubelet.admitted_at.is_none() => {
                ledger.set_reserve(uid, None);
                return None;
            }
            Ok(read) => read,
            Err(cause) => {
                ledger.set_reserve(uid, None);
                return Some(trouble(&cause));
            }
        };
        let full = share.of(ledger.node().allocatable, ledger.relied_on()).max(OWN);
        let holding = Holding { full, desired: pod.room_desired(), own: OWN + pod.overhead };
        let is_stuck = is_infeasible || self.refusal.is_some();
        if !ledger.set_reserve(uid, Some(holding).filter(|_| !is_stuck)) {
            return None;
        }
        // One that is stuck is not in the ledger, and goes on asking for the room that nobody holds.
        let most = ledger.most_for_reserve().unwrap_or_else(|| pod.room_held() + ledger.spare());
        let wanted = (most - pod.overhead).max(OWN).min(full);
        let requests = Quantities { cpu: Some(wanted.cpu), memory: Some(wanted.memory) };
        let retry_at = self.refusal.as_ref().map_or(now, |(_, at)| *at + AFTER_REFUSAL);
        if now < retry_at {
            out.wake_by(retry_at);
        } else if requests == container.spec.requests {
            self.refusal = None;
        } else {
            let changes = Sizes::from_iter([(container.name.clone(), Resources { requests, ..Resources::default() })]);
            input.try_call(Caller::Placeholder, Call::Resize(changes), out);
        }
        let by_kubelet = pod.refusal().filter(|_| is_infeasible).map(|refusal| &refusal.message);
        let cause = self.refusal.as_ref().map(|(cause, _)| cause).or(by_kubelet)?;
        Some(trouble(&format!("the placeholder cannot be resized: {cause}")))
    }

    pub fn replied(&mut self, result: Result<(), &CallError>, now: Time) {
        match result {
            Ok(()) => self.refusal = None,
            Err(CallError::Rejected(cause) | CallError::OverQuota(cause) | CallError::OverCapacity(cause)) => {
                self.refusal = Some((cause.clone(), now));
            }
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => {}
        }
    }

    /// `--dry-run` has only logged the patch.
    pub fn only_logged(&mut self, now: Time) {
        self.refusal = Some(("the agent runs with --dry-run".into(), now));
    }
}

pub fn reliance(pod: &Pod, settings: &Settings, baseline: &Sizes) -> Reliance {
    let mut sum = Reliance::default();
    for container in pod.containers.iter().filter(|container| pod.phase.is_live() && !container.is_finished) {
        let chosen = baseline.of(&container.name).limits.amounts().memory;
        let is_lowered = settings.is_lowered(container);
        let opts_in = settings.right_size(container).map(|setting| setting.value).is_some_and(|block| {
            block.mode() == Mode::Apply && block.covers::<Bytes>() && block.may_lower_guaranteed()
        });
        if is_lowered {
            sum.way_back = sum.way_back + (chosen - container.spec.limits.amounts().memory);
        }
        if is_lowered || (opts_in && Qos::of(baseline) == Qos::Guaranteed) {
            sum.baseline = sum.baseline + chosen;
        }
    }
    sum
}

pub fn trouble(cause: &str) -> Event {
    Event::warning(counted_events::INVALID, format!("{} is ignored: {cause}.", annotations::RESERVE))
}
