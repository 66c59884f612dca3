//! Gives a victim of preemption its resource requests back, once the node has room that nobody waits for.

use std::time::Duration;

use super::proposal::{Policy, PolicyContext, Proposal};
use crate::decide::step::Input;
use crate::decide::step::rules::Requester;
use crate::model::{Bytes, Config, MilliCpu, Resources, Unit};

/// Proposes the baseline's value for each resource request that is under it.
#[derive(Debug)]
pub struct Restore;

impl Policy for Restore {
    fn requester(&self) -> Requester {
        Requester::Restore
    }

    fn setting(&self) -> &'static str {
        "The baseline"
    }

    fn propose(&mut self, input: &Input, context: &PolicyContext) -> Proposal {
        let pod = input.pod;
        let mut target = pod.spec();
        for (name, resources) in target.iter_mut() {
            restore::<MilliCpu>(resources, context.baseline.of(name));
            restore::<Bytes>(resources, context.baseline.of(name));
        }
        if target == pod.spec() || !input.ownership.is_agent() {
            return Proposal::default();
        }
        // Once its request is under way, its own claim has taken the spare room.
        let is_under_way = matches!(context.request, Some((Requester::Restore, _)));
        let extra = pod.room_for(&target) - pod.room_desired();
        Proposal::of((is_under_way || extra.fits_in(context.ledger.spare())).then_some(target))
    }

    fn resized(&mut self, config: &Config) -> Option<Duration> {
        Some(config.shrink.observe)
    }
}

fn restore<U: Unit>(resources: &mut Resources, baseline: Resources) {
    let (request, limit) = resources.pair::<U>();
    let (base_request, base_limit) = baseline.pair::<U>();
    if request < base_request {
        resources.set(base_request, limit.max(base_limit));
    }
}
