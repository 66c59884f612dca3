//! What `top` and `explain` say about the heaps of a Pod's containers.

use std::time::SystemTime;

use super::output::age;
use crate::features::runtime::advice::{self, Heap};
use crate::model::runtime::RuntimeKind;
use crate::model::{Bytes, Container, ContainerRuntime, POD_LEVEL, Pod, Runtimes, Time};
use crate::node::step::settings::Settings;

pub struct Heaps<'a> {
    pod: &'a Pod,
    runtimes: Runtimes,
    now: Time,
}

impl<'a> Heaps<'a> {
    pub fn of(pod: &'a Pod) -> Self {
        Self { pod, runtimes: pod.runtimes(), now: SystemTime::now().into() }
    }

    /// Those of the container of this name. The Pod's own size stands for all of its containers.
    fn within<'b>(&'b self, name: &'b str) -> impl Iterator<Item = (&'b String, &'b ContainerRuntime)> {
        let each = self.runtimes.iter().filter(move |(own, _)| *own == name || name == POD_LEVEL);
        each.map(|(name, known)| (name, &**known))
    }

    fn heap<'b>(&self, name: &str, known: &'b ContainerRuntime) -> Heap<'b> {
        let usage = self.pod.usage_report().map(|report| report.containers).unwrap_or_default();
        Heap {
            known,
            chosen_limit: self.pod.baseline().in_effect(name).limits.memory,
            limit: self.pod.spec().in_effect(name).limits.memory,
            is_learned: usage.get(name).or(usage.get(POD_LEVEL)).is_some_and(|usage| usage.learned),
            now: self.now,
        }
    }

    /// The figures and the advice for one container, as clauses.
    pub fn notes(&self, name: &str) -> Vec<String> {
        let heaps = self.within(name).map(|(name, known)| self.heap(name, known));
        heaps.flat_map(|heap| [heap.figures(), heap.out_of_reach(), heap.fit()]).flatten().collect()
    }

    /// For each container that has a runtime: its name, how much its heap needs, and its notes.
    pub fn by_need(&self) -> impl Iterator<Item = (&String, Bytes, Vec<String>)> {
        self.runtimes.iter().filter(|(_, known)| known.kind.is_some()).map(|(name, known)| {
            let need = known.need.map(|need| need.bytes).max(known.heap.map(|heap| heap.live));
            (name, need.unwrap_or_default(), self.notes(name))
        })
    }

    pub fn is_exhausted(&self, name: &str) -> bool {
        self.within(name).any(|(_, known)| known.trouble(self.now).is_some())
    }

    pub fn is_leaking(&self, name: &str) -> bool {
        self.within(name).any(|(_, known)| known.leak.is_some())
    }

    pub fn exhaustions(&self) -> Vec<String> {
        let describe = |(name, known): (&String, &ContainerRuntime)| {
            let exhaustion = known.trouble(self.now)?;
            let words = advice::of_exhaustion(name, known.kind, exhaustion);
            Some(format!("{words} It got there {} ago.", age(Some(exhaustion.at))))
        };
        self.within(POD_LEVEL).filter_map(describe).collect()
    }

    pub fn leaks(&self) -> Vec<String> {
        self.within(POD_LEVEL)
            .filter_map(|(name, known)| Some(advice::of_leak(name, known, known.leak?, self.now)))
            .collect()
    }

    /// For `explain`.
    pub fn sentences(&self, settings: &Settings) -> Vec<String> {
        let of_container = |container: &Container| {
            let (name, known) = (&container.name, self.runtimes.get(&container.name).map(Box::as_ref));
            let notes = Some(self.notes(name)).filter(|notes| !notes.is_empty());
            let figures = notes.map(|notes| format!("{name}: {}.", notes.join("; ")));
            let is_blind = known.is_some_and(|known| known.kind == Some(RuntimeKind::Jvm) && known.heap.is_none());
            let blindness = (is_blind && container.running.is_some()).then(|| {
                format!(
                    "The live heap of {name} is not known, because its JVM has no counters. They need a writable /tmp, \
                     a user that has a name, and neither -XX:-UsePerfData nor -XX:+PerfDisableSharedMem."
                )
            });
            let last_trim = known.and_then(|known| known.trim);
            let trimmed =
                last_trim.map(|it| format!("{} That was {} ago.", advice::of_trim(name, it), age(Some(it.at))));
            let untrimmed = settings.trims(container).then(|| why_untrimmed(name, known)).flatten();
            [figures, blindness, trimmed, untrimmed]
        };
        self.pod.real_containers().flat_map(of_container).flatten().collect()
    }
}

fn why_untrimmed(name: &str, known: Option<&ContainerRuntime>) -> Option<String> {
    let cause = match known.filter(|known| known.kind == Some(RuntimeKind::Jvm)) {
        Some(jvm) => jvm.untrimmed.as_deref()?,
        None => "the agent has found no JVM in it. If there is one, run `resize-agent doctor` on the node",
    };
    Some(format!("{name} is not trimmed, because {cause}."))
}
