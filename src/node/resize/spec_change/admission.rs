//! Whether the kubelet has room for a Pod's new spec, or will have.

use crate::model::{Pod, Reason, Refusal, Sizes, Verdict};
use crate::node::room::ledger::{Ledger, Via};
use crate::node::status::messages::{how_to_cancel, no_room};
use crate::node::step::{Input, Plan, Preemption, Shortfall};

/// Tells the kubelet's refusal of this spec from one of an earlier spec.
#[derive(Debug, Default)]
pub struct Admission {
    /// Before Kubernetes 1.34 a refusal names no generation, so one that was already there is about an earlier spec.
    earlier_refusal: Option<Refusal>,
}

/// A spec that the node has no room for.
pub struct NoRoom {
    pub verdict: Verdict,
    /// The kubelet has said so. Otherwise the ledger foresees it.
    pub is_refused: bool,
}

impl Admission {
    /// For the spec that follows that of `old`.
    pub fn after(old: &Pod) -> Self {
        Self { earlier_refusal: old.kubelet.refusal.clone() }
    }

    /// Asks for room to be made, if that could help. `previous` are the sizes that the resize started from.
    pub fn check(&mut self, input: &Input, ledger: &Ledger, previous: &Sizes, out: &mut Plan) -> Option<NoRoom> {
        let pod = input.pod;
        self.earlier_refusal.take_if(|earlier| Some(&*earlier) != pod.kubelet.refusal.as_ref());
        let is_about_this_spec = self.earlier_refusal.as_ref().is_none_or(|earlier| earlier.generation.is_some());
        let refusal = pod.refusal().filter(|_| is_about_this_spec);
        let lacking = ledger.lacking(&pod.id.uid, pod.room_desired());
        if refusal.is_none() && (lacking.is_zero() || pod.is_admitted()) {
            return None;
        }
        let is_refused = refusal.is_some();
        if let Some(verdict) = ledger.infeasible(pod.room_desired()) {
            return Some(NoRoom { verdict, is_refused });
        }
        let change = pod.spec().describe_from(previous);
        let verdict = match refusal {
            // The room is made, and the kubelet has yet to notice.
            Some(_) if lacking.is_zero() && matches!(input.preemption, Preemption::Underway { .. }) => {
                no_room("", &change, input.preemption)
            }
            // The kubelet counts something that the ledger does not.
            Some(refusal) if lacking.is_zero() || refusal.reason == Reason::Infeasible => {
                refusal.reason.because(format!("The kubelet refuses {change}: {}.", refusal.message))
            }
            _ => {
                let standing = ledger.standing(&pod.id.uid, Via::Spec, input.config.queue.strategy);
                let beyond_reserve = lacking - ledger.lendable();
                let missing = standing.map_or(beyond_reserve, |standing| standing.lacking.max(beyond_reserve));
                out.shortfall = Some(Shortfall { lacking: missing, in_spec: true });
                let standing = match standing {
                    Some(standing) => standing.to_string(),
                    None if missing.is_zero() => format!("The node's reserve is giving up {lacking}"),
                    None => format!("The node lacks {missing}"),
                };
                no_room(&standing, &change, input.preemption)
            }
        };
        Some(NoRoom { verdict: verdict.and(&how_to_cancel(pod)), is_refused })
    }
}
