//! What goes into a Pod's runtime annotation, and when that is worth a write.

use std::time::Duration;

use crate::model::runtime::{HeapCap, RuntimeKind};
use crate::model::{
    Annotate, Bytes, ContainerRuntime, Exhaustion, HeapFigures, Leak, RuntimeReport, Runtimes, TrimRecord, annotations,
};
use crate::node::step::Input;

/// Figures that have moved are written after a quarter of the container's age, within these bounds.
const SHORTEST_GAP: Duration = Duration::from_secs(30);
const LONGEST_GAP: Duration = Duration::from_mins(30);
const REFRESH: Duration = Duration::from_hours(6);
const LEAST_MOVE: Bytes = Bytes::mib(8);
const LEAST_MOVE_PERMILLE: u64 = 10;

/// The part of what is known that is written as soon as it changes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Outline {
    kind: Option<RuntimeKind>,
    cap: Option<HeapCap>,
    has_counters: bool,
    exhaustion: Option<Exhaustion>,
    leak: Option<Leak>,
    trim: Option<TrimRecord>,
    untrimmed: Option<String>,
}

impl Outline {
    pub fn of(known: &ContainerRuntime) -> Self {
        Self {
            kind: known.kind,
            cap: known.cap.clone(),
            has_counters: known.heap.is_some(),
            exhaustion: known.exhaustion.clone(),
            leak: known.leak,
            trim: known.trim,
            untrimmed: known.untrimmed.clone(),
        }
    }
}

/// Keeps the report that the annotation is to have, and its text.
#[derive(Debug, Default)]
pub struct RuntimeReporter(Option<Box<(RuntimeReport, String)>>);

impl RuntimeReporter {
    /// A Pod that has asked nothing of the agent gets it only for trouble. That of a Pod that has ended stays as it is.
    pub fn annotation(&mut self, input: &Input) -> Option<Annotate> {
        let Input { pod, now, .. } = *input;
        if !pod.phase.is_live() {
            return None;
        }
        let has_asked = input.is_delegated || input.settings.policy().is_some();
        let is_told = |known: &ContainerRuntime| {
            (has_asked && known.kind.is_some()) || known.exhaustion.is_some() || known.leak.is_some()
        };
        let told = || input.runtimes.iter().filter(|(_, known)| is_told(known));
        if told().next().is_none() {
            return Some(self.removal());
        }
        if let Some(text) = pod.annotations.runtime.as_ref().filter(|_| self.0.is_none()) {
            self.0 = RuntimeReport::parse(text, &pod.id.uid).map(|report| Box::new((report, text.clone())));
        }
        let is_current = |last: &RuntimeReport| {
            let is_same = |(name, new): (&String, &ContainerRuntime)| {
                let run = pod.container(name).and_then(|container| container.running.as_ref());
                let age = run.map(|run| now.since(run.started)).unwrap_or_default();
                let may_follow = now.since(last.at) >= (age / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
                last.containers.get(name).is_some_and(|old| {
                    (&old.run, Outline::of(old)) == (&new.run, Outline::of(new)) && !(may_follow && has_moved(old, new))
                })
            };
            let needs_refresh = now.since(last.at) >= REFRESH && told().any(|(_, known)| known.heap.is_some());
            !needs_refresh
                && told().count() == last.containers.len()
                && told().all(|(name, known)| is_same((name, known)))
        };
        if !self.0.as_ref().is_some_and(|kept| is_current(&kept.0)) {
            let containers: Runtimes = told().map(|(name, known)| (name.clone(), known.clone())).collect();
            let report =
                RuntimeReport { version: RuntimeReport::VERSION, uid: pod.id.uid.to_string(), at: now, containers };
            let text = report.to_text();
            self.0 = Some(Box::new((report, text)));
        }
        Some(Annotate { key: annotations::RUNTIME, value: self.0.as_ref().map(|kept| kept.1.clone()) })
    }

    pub fn removal(&mut self) -> Annotate {
        self.0 = None;
        Annotate { key: annotations::RUNTIME, value: None }
    }
}

fn has_moved(old: &ContainerRuntime, new: &ContainerRuntime) -> bool {
    let differs =
        |one: Bytes, other: Bytes| one.max(other) - one.min(other) > one.min(other).scaled(1, 4).max(LEAST_MOVE);
    let need = |known: &ContainerRuntime| known.need.map(|need| need.bytes).unwrap_or_default();
    let figures_differ = |(old, new): (HeapFigures, HeapFigures)| {
        let least_move = (old.collecting_permille / 2).max(LEAST_MOVE_PERMILLE);
        differs(old.live, new.live)
            || old.may_be_garbage != new.may_be_garbage
            || old.collecting_permille.abs_diff(new.collecting_permille) >= least_move
    };
    differs(need(old), need(new)) || old.heap.zip(new.heap).is_some_and(figures_differ)
}
