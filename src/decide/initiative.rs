//! The requests that the agent makes by itself, and the pauses between them.

use std::collections::BTreeMap;
use std::time::Duration;

use strum::IntoEnumIterator;

use super::ledger::Ledger;
use super::rescue::{Rescuer, raises_memory};
use super::turn::{Context, Turn};
use super::{follower, give_back, validate, warnings, yielding};
use crate::model::{Bytes, Event, Pod, PreemptionMode, Scope, Sizes, Source, Time, annotations};

/// After a request of the agent's own has failed.
const SETBACK: Duration = Duration::from_secs(30);

/// A resources map in an annotation, read once for each text.
#[derive(Debug, Default)]
struct Bound(Option<(String, Result<Sizes, String>)>);

impl Bound {
    fn read(&mut self, pod: &Pod, text: Option<&String>) -> Option<&Result<Sizes, String>> {
        if self.0.as_ref().map(|(known, _)| known) != text {
            self.0 = text.map(|text| (text.clone(), validate::read(pod, text)));
        }
        self.0.as_ref().map(|(_, sizes)| sizes)
    }
}

#[derive(Debug, Default)]
pub struct Initiative {
    max: Bound,
    min: Bound,
    rescuer: Rescuer,
    /// When the Pod last needed a rescue; at first, when the agent began to watch it.
    last_pressure: Option<Time>,
    not_before: BTreeMap<Source, Time>,
    cpu_not_before: Time,
    /// Stays while the Pod keeps its size, so that it is said once.
    at_ceiling: Vec<Event>,
}

#[derive(Debug, Default)]
pub struct Wishes {
    /// What each source wants now, the most urgent first.
    pub wanted: BTreeMap<Source, Sizes>,
    pub tripwires: BTreeMap<Scope, Bytes>,
    /// What to reclaim, to learn whether slab can be freed.
    pub slab_trials: BTreeMap<Scope, Bytes>,
    pub warnings: Vec<Event>,
    /// What the Pod could be shrunk to for another.
    pub least: Option<Sizes>,
}

impl Initiative {
    pub fn is_due(&self, source: Source, now: Time) -> bool {
        self.not_before.get(&source).is_none_or(|time| now >= *time)
    }

    pub fn failed(&mut self, source: Source, target: &Sizes, cx: &Context) {
        if source == Source::Rescue && !raises_memory(cx.pod, target) {
            self.cpu_not_before = cx.now + SETBACK;
            return;
        }
        let pause = if source == Source::Follower { SETBACK.max(cx.config.vpa.cooldown) } else { SETBACK };
        self.not_before.insert(source, cx.now + pause);
    }

    pub fn rest(&mut self, now: Time) {
        self.not_before.extend(Source::iter().map(|source| (source, now + SETBACK)));
    }

    /// The spec has changed, by whoever's doing.
    pub fn resized(&mut self, cx: &Context) {
        self.at_ceiling.clear();
        self.not_before.insert(Source::Follower, cx.now + cx.config.vpa.cooldown);
        self.not_before
            .extend([Source::GiveBack, Source::Restore].map(|source| (source, cx.now + cx.config.shrink.observe)));
    }

    /// `shrinking`: the limits in the kernel are on their way down, and the mover watches the heap.
    /// `current`: the source of the request that is under way.
    pub fn wishes(
        &mut self,
        cx: &Context,
        baseline: &Sizes,
        ledger: &Ledger,
        shrinking: bool,
        current: Option<Source>,
        turn: &mut Turn,
    ) -> Wishes {
        let (mut wishes, notes) = (Wishes::default(), &cx.pod.annotations);
        let mut wanted = Vec::new();
        wishes.warnings.extend(cx.mandate.warning(cx.pod));
        match self.min.read(cx.pod, notes.min.as_ref()) {
            Some(Err(cause)) => wishes.warnings.push(warnings::invalid(annotations::MIN, cause)),
            Some(Ok(min)) if cx.mandate.is_ours() && cx.config.preemption.mode != PreemptionMode::Never => {
                wishes.least = Some(yielding::least(cx, min));
            }
            _ => {}
        }
        // It does not queue, so that it never holds up anyone else.
        let fits = |target: &Sizes| {
            (cx.pod.room_for(target) - cx.pod.room_desired()).fits_in(ledger.spare())
                || current == Some(Source::Restore)
        };
        let restored = give_back::restored(cx.pod, baseline).filter(|target| cx.mandate.is_ours() && fits(target));
        wanted.extend(restored.map(|target| (Source::Restore, "The baseline", target)));
        match self.max.read(cx.pod, notes.max.as_ref()) {
            Some(Err(cause)) => wishes.warnings.push(warnings::invalid(annotations::MAX, cause)),
            // A rescue on top of a shrink that is stuck in the spec does that shrink, which must not call it off.
            Some(Ok(ceilings)) if !shrinking || current == Some(Source::Rescue) => {
                let found = self.rescuer.assess(cx, ceilings, ledger.node().allocatable.memory, turn);
                self.last_pressure.take_if(|_| found.under_pressure);
                self.at_ceiling.extend(
                    found.at_ceiling.into_iter().filter(|event| !self.at_ceiling.contains(event)).collect::<Vec<_>>(),
                );
                wishes.tripwires = found.tripwires;
                wishes.slab_trials = found.trials;
                wanted.extend(
                    found
                        .memory
                        .or(found.cpu.filter(|_| cx.now >= self.cpu_not_before))
                        .map(|target| (Source::Rescue, annotations::MAX, target)),
                );
            }
            _ => {}
        }
        wishes.warnings.extend(self.at_ceiling.clone());
        match cx.mandate.followed(cx.pod) {
            Some(Ok((vpa, bounds))) => {
                wanted.extend(
                    follower::target(cx, baseline, vpa, &bounds)
                        .map(|target| (Source::Follower, annotations::VPA, target)),
                );
            }
            Some(Err(cause)) => wishes.warnings.push(warnings::invalid(annotations::VPA, &cause)),
            None => {}
        }
        if cx.now.since(*self.last_pressure.get_or_insert(cx.now)) >= cx.config.shrink.history {
            wanted.extend(give_back::target(cx, baseline).map(|target| (Source::GiveBack, "The baseline", target)));
        }
        // The VPA will put back the sizes that it boosted, so only a rescue is worth making meanwhile.
        if cx.extras.is_boosted_by_vpa {
            wanted.retain(|(source, ..)| *source == Source::Rescue);
            wishes.least = None;
        }
        for (source, origin, target) in wanted {
            match validate::target(cx.pod, &target) {
                Ok(target) => drop(wishes.wanted.insert(source, target)),
                Err(cause) => wishes.warnings.push(warnings::invalid(origin, &cause)),
            }
        }
        wishes
    }
}
