//! A container's start, which is kept after the history of usage has forgotten it.

use std::time::Duration;

use super::memory::MemoryHistory;
use crate::model::{Bytes, Container, Pod, Start, Time};

/// A start-up lasts at least this long, because a container with no readiness probe is ready at once.
const SHORTEST_STARTUP: Duration = Duration::from_mins(5);
/// A container that is not ready after so long is no longer starting.
const LONGEST_STARTUP: Duration = Duration::from_hours(1);

/// Whether a run's usage still counts towards the start-up peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Starting,
    Started,
}

/// It is empty until the container has been seen to run.
#[derive(Debug, Default)]
pub struct StartHistory(Option<(Start, Stage)>);

impl StartHistory {
    pub fn get(&self) -> Option<&Start> {
        self.0.as_ref().map(|(start, _)| start)
    }

    /// To be called after each sample. `chosen_limit` is the memory limit of the container's baseline.
    pub fn record(
        &mut self,
        pod: &Pod,
        container: &Container,
        chosen_limit: Option<Bytes>,
        memory: &MemoryHistory,
        now: Time,
    ) {
        let Some(instance) = &container.running else { return };
        let (age, is_ready) = (now.since(instance.started), !container.is_unready);
        if self.get().is_none_or(|start| !start.is_of(instance)) {
            self.begin_run(pod, container, age);
        }
        let Some((start, stage)) = &mut self.0 else { return };
        // A stored peak may include a rescue, as those of version 0.1.0 do.
        if let Some(chosen) = chosen_limit.filter(|chosen| container.spec.limits.memory > Some(*chosen)) {
            start.peak = start.size.limits.memory.map_or(start.peak, |first| start.peak.min(first.max(chosen)));
            start.lasting = start.lasting.min(Some(start.peak));
        }
        let Stage::Starting = stage else { return };
        // A heap above the chosen limit was rescued, and would be again. One that outgrows its first limit after the
        // container is ready is at work. Neither must bar the way back.
        let caps = [chosen_limit, start.size.limits.memory.filter(|_| is_ready)];
        let seen = caps.into_iter().flatten().fold(memory.lasting_peak(age, now), Bytes::min);
        start.peak = start.peak.max(seen);
        start.lasting = start.lasting.max(Some(seen));
        if age >= LONGEST_STARTUP || (age >= SHORTEST_STARTUP && is_ready) {
            *stage = Stage::Started;
        }
    }

    fn begin_run(&mut self, pod: &Pod, container: &Container, age: Duration) {
        let Some(mut start) = Start::from_pod(pod, container) else { return };
        if let Some(earlier) = self.get() {
            start.peak = start.peak.max(earlier.peak);
            start.lasting = start.lasting.max(earlier.lasting);
            start.inferred = earlier.inferred;
        }
        let was_missed = age >= SHORTEST_STARTUP;
        let is_known = start.peak.0 > 0;
        start.inferred |= was_missed && !is_known;
        self.0 = Some((start, if was_missed && is_known { Stage::Started } else { Stage::Starting }));
    }
}
