//! Right-sizing under an HPA. At `minReplicas`, a request that the HPA divides by may fall as long as the utilisation
//! stays under the target. It rises ahead of the load, and from its baseline on the HPA sees what it would have seen.

pub mod bounds;
pub mod watch;

use self::bounds::Scaled;
use super::rescue::pressure::is_rescue_near;
use crate::model::{Amounts, Bytes, Container, MilliCpu, Sizes, Source, Unit};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::resize::request::partial;
use crate::node::step::Input;

/// Proposes the requests that keep an HPA from acting on what right-sizing has lowered. It has no time for the sizer's
/// pace, or for the node's next plan. It takes only room that is there: right-sizing waits for the rest, and can
/// grow the Pod's other requests meanwhile.
#[derive(Debug)]
pub struct AheadOfHpa;

impl Proposer for AheadOfHpa {
    fn source(&self) -> Source {
        Source::Hpa
    }

    fn setting(&self) -> &'static str {
        "The request for an HPA"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let (pod, ledger) = (input.pod, context.ledger);
        let mut target = pod.spec();
        for container in &pod.containers {
            raise::<MilliCpu>(&mut target, container, input, context.baseline);
            raise::<Bytes>(&mut target, container, input, context.baseline);
        }
        if target == pod.spec() || is_rescue_near(input, context.ceilings, &target) {
            return Proposal::default();
        }
        let open = ledger.open_to(&pod.id.uid);
        let open = Amounts { memory: ledger.beside_ways_back(&pod.id.uid).unwrap_or(open.memory), ..open };
        let fits = (pod.room_for(&target) - pod.room_desired()).fits_in(open);
        Proposal::of(if fits { Some(target) } else { partial::within_room(pod, &target, open) })
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed.asks_much_more_than(requested)
    }
}

fn raise<U: Unit>(target: &mut Sizes, container: &Container, input: &Input, baseline: &Sizes) {
    let may_change = !container.restarts_for::<U>() && input.ownership.may_set_request::<U>(container);
    let rise = Scaled::of(input, baseline).rise::<U>(container).filter(|_| may_change);
    if let Some((request, size)) = rise.zip(target.get_mut(&container.name)) {
        *U::slot(&mut size.requests) = Some(request);
    }
}
