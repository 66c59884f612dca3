//! The start of each container, which is kept after the history of usage has forgotten it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::memory::MemoryHistory;
use crate::model::{Bytes, Container, Pod, Start, Time};

/// A start-up lasts at least this long, because a container with no readiness probe is ready at once.
const SHORTEST_STARTUP: Duration = Duration::from_mins(5);
/// A container that is not ready after so long is no longer starting.
const LONGEST_STARTUP: Duration = Duration::from_hours(1);

/// Whether a run's usage still counts towards the start-up peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Starting,
    Started,
}

/// A container as it runs now.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub is_ready: bool,
    /// The memory limit of its baseline.
    pub chosen_limit: Option<Bytes>,
}

/// The starts by container name.
#[derive(Debug, Default)]
pub struct Starts(BTreeMap<String, (Start, Phase)>);

impl Starts {
    pub fn get(&self, container: &str) -> Option<&Start> {
        self.0.get(container).map(|(start, _)| start)
    }

    pub fn all(&self) -> BTreeMap<String, Start> {
        self.0.iter().map(|(name, (start, _))| (name.clone(), start.clone())).collect()
    }

    /// To be called after each sample.
    pub fn record(&mut self, run: Run, memory: &MemoryHistory, now: Time) {
        let Run { pod, container, is_ready, chosen_limit } = run;
        let Some(instance) = &container.running else { return };
        let age = now.since(instance.started);
        let is_new_run = self.get(&container.name).is_none_or(|start| !start.is_of(instance));
        if is_new_run {
            self.begin_run(pod, container, age);
        }
        let Some((start, phase @ Phase::Starting)) = self.0.get_mut(&container.name) else { return };
        // A heap above the chosen limit was rescued, and would be again. One that outgrows its first limit after the
        // container is ready is at work. Neither must bar the way back.
        let caps = [chosen_limit, start.size.limits.memory.filter(|_| is_ready)];
        start.peak = start.peak.max(caps.into_iter().flatten().fold(memory.lasting_peak(age, now), Bytes::min));
        if age >= LONGEST_STARTUP || (age >= SHORTEST_STARTUP && is_ready) {
            *phase = Phase::Started;
        }
    }

    fn begin_run(&mut self, pod: &Pod, container: &Container, age: Duration) {
        let Some(mut start) = Start::from_pod(pod, container) else { return };
        if let Some(earlier) = self.get(&container.name) {
            start.peak = start.peak.max(earlier.peak);
            start.inferred = earlier.inferred;
        }
        let was_missed = age >= SHORTEST_STARTUP;
        let is_known = start.peak.0 > 0;
        start.inferred |= was_missed && !is_known;
        let phase = if was_missed && is_known { Phase::Started } else { Phase::Starting };
        self.0.insert(container.name.clone(), (start, phase));
    }
}
