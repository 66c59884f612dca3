//! What the watch over a Pod's heaps goes by.

use crate::model::{Bytes, Container, Node, Pod, Sizes, Start, Time};
use crate::node::step::settings::Settings;
use crate::node::usage::history::Histories;

/// One Pod, as its heaps are judged.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pod: &'a Pod,
    pub settings: &'a Settings,
    pub histories: &'a Histories,
    pub baseline: &'a Sizes,
    pub node: Node,
    pub now: Time,
}

impl Subject<'_> {
    /// The highest memory limit that the container can get.
    pub(super) fn ceiling(&self, container: &Container) -> Option<Bytes> {
        let limiter = self.pod.limiter::<Bytes>(container);
        let ceiling = self.settings.ceilings(self.pod, self.baseline).of(&limiter.name).limits.memory;
        limiter.spec.limits.memory.map(|limit| limit.max(ceiling.unwrap_or_default()))
    }

    /// The memory limit that a run has started under, which the Pod's status may not show yet.
    pub(super) fn first_limit(&self, container: &Container, run: &str) -> Option<Bytes> {
        let recorded = self.histories.start(&container.name).cloned();
        let starts = recorded.into_iter().chain(Start::from_pod(self.pod, container));
        let size = starts.filter(|start| start.run == run).map(|start| start.size).next();
        size.unwrap_or_else(|| self.pod.spec().in_effect(&container.name)).limits.memory
    }
}
