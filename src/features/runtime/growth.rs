//! A JVM grows towards its cap as garbage gathers, even under a steady load. Until it has stopped, what it has taken so
//! far says little.

use std::time::Duration;

use crate::model::runtime::RuntimeKind;
use crate::model::{Bytes, Container, ContainerRuntime, Mark, Time};
use crate::node::step::least_limit::with_overhead;

pub(super) fn record(known: &mut ContainerRuntime, heap: Bytes, now: Time) {
    if known.kind == Some(RuntimeKind::Jvm) && known.high.is_none_or(|high| heap > high.bytes.scaled(21, 20)) {
        known.high = Some(Mark { bytes: heap.approx(), at: now });
    }
}

/// What is known of a container beside its heap.
#[derive(Clone, Copy)]
pub struct Outlook {
    /// A heap that has reached no new high for this long has settled.
    pub to_settle: Duration,
    /// Its workload's history shows what a heap does in that time.
    pub has_history: bool,
    pub is_trimmed: bool,
}

/// The memory that the container takes with its heap at the cap, if it may still grow there.
pub fn possible_need(known: &ContainerRuntime, container: &Container, outlook: Outlook, now: Time) -> Option<Bytes> {
    let cap = known.cap.as_ref().filter(|_| known.kind == Some(RuntimeKind::Jvm))?;
    let is_recent = |at: Time| now.since(at) < outlook.to_settle;
    let is_foretold = outlook.has_history && container.running.as_ref().is_some_and(|run| is_recent(run.started));
    let is_kept_small = outlook.is_trimmed && known.trim.is_some() && known.untrimmed.is_none();
    (known.high.is_none_or(|high| is_recent(high.at)) && !is_foretold && !is_kept_small)
        .then(|| with_overhead(cap.bytes))
}
