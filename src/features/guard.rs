//! The floors: the memory limits under which the guard's admission policy refuses a patch. They resize nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Bytes, Config, Container, Time, annotations};
use crate::node::step::ownership::Ownership;
use crate::node::step::{Input, least_limit};
use crate::node::usage::history::Histories;
use crate::node::usage::margin::safe_limit;
use crate::node::usage::memory::MemoryHistory;

/// The mean time between samples of a guarded Pod.
const SAMPLE: Duration = Duration::from_millis(250);

/// The floors to rewrite, by container. `None` removes one.
pub type FloorChanges = BTreeMap<String, Option<Bytes>>;

/// Whether a Pod is to have floors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Guarding {
    On,
    Off,
    /// It is not known yet whether a VPA updates the Pod, so its floors stay as they are.
    Undecided,
}

impl Guarding {
    fn of(input: &Input) -> Self {
        if !input.settings.is_guarded() || !input.pod.phase.is_live() {
            return Self::Off;
        }
        match input.ownership {
            Ownership::Unknown | Ownership::NeedsAncestors => Self::Undecided,
            ownership if !input.pod.containers.iter().any(|container| ownership.may_guard(container)) => Self::Off,
            Ownership::Agent { .. } | Ownership::Governed | Ownership::Vpa(_) => Self::On,
        }
    }
}

/// One Pod's guard.
#[derive(Debug, Default)]
pub struct Guard {
    /// By container: the floors that glances compare the peaks with. There are none if the sweep is enough.
    watched: BTreeMap<String, Bytes>,
}

impl Guard {
    pub fn floor_changes(&mut self, input: &Input, last_written: Time) -> FloorChanges {
        self.watched.clear();
        match Guarding::of(input) {
            Guarding::On => {
                let changes = follow_peaks(input, last_written);
                if needs_fast_samples(input) {
                    self.watch(&changes, input);
                }
                changes
            }
            Guarding::Off => remove_all(input),
            Guarding::Undecided => FloorChanges::new(),
        }
    }

    /// The first sample of a container that has no floor yet brings a step.
    fn watch(&mut self, changes: &FloorChanges, input: &Input) {
        let published = input.pod.annotations.floors_of(&input.pod.id.uid);
        for Container { name, .. } in input.pod.containers.iter().filter(|it| input.ownership.may_guard(it)) {
            let floor = changes.get(name).copied().flatten().or(published.get(name.as_str()).copied());
            self.watched.insert(name.clone(), floor.unwrap_or_default());
        }
    }

    pub fn next_glance(&self, now: Time) -> Option<Time> {
        (!self.watched.is_empty()).then(|| now.next_sample(SAMPLE))
    }

    pub fn is_outgrown(&self, histories: &Histories, config: &Config, now: Time) -> bool {
        let needs = |name| histories.memory(name).map(|memory| for_peak(memory, config.shrink.history, now));
        self.watched.iter().any(|(name, floor)| needs(name) > Some(*floor))
    }
}

/// The kubelet reclaims nothing, so nothing would show whether the slab can be freed.
fn for_peak(memory: &MemoryHistory, window: Duration, now: Time) -> Bytes {
    safe_limit(memory.lasting_peak(window, now) + memory.slab())
}

/// A policy guards every Pod on a node, and most of them take too few page faults to hide a peak from the sweep.
fn needs_fast_samples(input: &Input) -> bool {
    let (pod, shrink) = (input.pod, &input.config.shrink);
    if pod.annotations.guard == Some(true) {
        return true;
    }
    let floors = pod.annotations.floors_of(&pod.id.uid);
    let mut running = pod
        .containers
        .iter()
        .filter(|container| input.reading(container).is_some() && input.ownership.may_guard(container));
    running.any(|container| {
        let memory = input.histories.memory(&container.name).filter(|memory| memory.covers(shrink.observe, input.now));
        let unseen = memory.map(|memory| memory.unseen_peak_so_far(shrink.history, input.now));
        unseen.zip(floors.get(container.name.as_str())).is_none_or(|(unseen, floor)| safe_limit(unseen) > *floor)
    })
}

pub fn remove_all(input: &Input) -> FloorChanges {
    input.pod.annotations.floors.keys().map(|name| (name.clone(), None)).collect()
}

/// Each floor is the least limit, with a tenth more for a peak, so that a creeping one is not an API write a second.
fn follow_peaks(input: &Input, last_written: Time) -> FloorChanges {
    let Input { pod, now, .. } = *input;
    let window = input.config.shrink.history;
    let published = &pod.annotations.floors;
    let own = pod.annotations.floors_of(&pod.id.uid);
    let mark = annotations::floor_mark(&pod.id.uid);
    // Another Pod's floors go in the same write that brings the mark, which would make them this Pod's.
    let copies = published.keys().filter(|name| **name != mark && !own.contains_key(name.as_str()));
    let mut changes: FloorChanges = copies.map(|name| (name.clone(), None)).collect();
    for container in &pod.containers {
        let name = &container.name;
        if !input.ownership.may_guard(container) {
            changes.extend(own.contains_key(name.as_str()).then(|| (name.clone(), None)));
            continue;
        }
        let Some(memory) = input.histories.memory(name) else { continue };
        let for_peak = for_peak(memory, window, now);
        let safe = for_peak.max(least_limit::of(input, container));
        let floor = for_peak.scaled(11, 10).approx().max(safe);
        // After a restart the history is short, and the published floor is all that remembers the peak.
        let may_fall = memory.covers(window, now) && now.since(last_written) >= window / 4;
        let is_outdated = |old: &Bytes| safe > *old || (may_fall && floor < old.scaled(9, 10));
        if own.get(name.as_str()).is_none_or(is_outdated) {
            changes.insert(name.clone(), Some(floor));
        }
    }
    let has_floors = !own.is_empty() || changes.values().any(Option::is_some);
    if has_floors && !published.contains_key(&mark) {
        changes.insert(mark, Some(Bytes::ZERO));
    }
    changes
}
