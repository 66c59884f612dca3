//! Finds that a runtime is at its own cap, or has died there. The kernel sees neither, because no limit is reached.

use std::time::Duration;

use super::subject::Subject;
use super::{advice, jvm_history};
use crate::model::runtime::counters::FULL_PERCENT;
use crate::model::runtime::{CapBasis, Counters, HeapCap, RuntimeKind};
use crate::model::{
    Bytes, Container, ContainerRuntime, Event, Exhaustion, ExhaustionState, PastRuns, Phase, Time, counted_events,
};

/// A heap is at its cap once it has been full for this long.
const FULL_FOR: Duration = Duration::from_secs(30);
/// A JVM that ends this soon after a collection of last resort has died of it. The Pod's status has whole seconds.
const TO_DIE: Duration = Duration::from_secs(15);
const ROUNDING: Duration = Duration::from_secs(2);
/// Go's limit is soft, and does not cover all of a process.
const BESIDE_GO: Bytes = Bytes::mib(32);
/// The exit codes of a process that has done its work, or was asked to stop.
const ORDERLY: [i32; 2] = [0, 143];
/// Those of `abort()`. The first process of a container ignores `SIGABRT`, and then dies of a trap or a fault.
const ABORTED: [i32; 3] = [133, 134, 139];
/// That of `-XX:+ExitOnOutOfMemoryError`.
const JVM_OUT_OF_MEMORY: i32 = 3;

/// A JVM's last collection for want of room.
#[derive(Clone, Debug)]
struct Strain {
    at: Time,
    is_full: bool,
    cap: HeapCap,
}

/// What one container's runs have shown.
#[derive(Debug, Default)]
pub struct Signs {
    strain: Option<Strain>,
    full_since: Option<Time>,
    /// The cap of the run before, and when the present one was first seen.
    past_cap: Option<(HeapCap, Time)>,
    /// So many runs had ended when the kernel's figures were last asked about an end.
    judged_runs: u32,
    /// Users have yet to hear of the exhaustion.
    is_untold: bool,
}

impl Signs {
    pub fn new(container: &Container) -> Self {
        Self { judged_runs: container.past_runs.unwrap_or_default().count, ..Self::default() }
    }

    pub fn begin_run(&mut self, known: &mut ContainerRuntime, now: Time) {
        self.past_cap = known.cap.clone().map(|cap| (cap, now));
        self.lose_sight(known, now);
    }

    /// The runtime has ended, or its counters have gone.
    pub fn lose_sight(&mut self, known: &mut ContainerRuntime, now: Time) {
        self.set_full(false, known, now);
    }

    fn note_strain(&mut self, counters: Counters, cap: Option<&HeapCap>) -> bool {
        let is_new = counters.strained_at > self.strain.as_ref().map(|strain| strain.at);
        if let Some((at, cap)) = counters.strained_at.zip(cap).filter(|_| is_new) {
            self.strain = Some(Strain { at, is_full: counters.old_percent >= FULL_PERCENT, cap: cap.clone() });
        }
        is_new
    }

    /// Those of the run before.
    pub fn last_counters(&mut self, counters: Option<Counters>) {
        if let Some((counters, (cap, _))) = counters.zip(self.past_cap.clone()) {
            self.note_strain(counters, Some(&cap));
        }
    }

    /// Garbage fills the space too, but then no collection has come since.
    pub fn counted(&mut self, counters: Counters, known: &mut ContainerRuntime, now: Time) {
        let is_first = self.strain.is_none() && counters.strained_at.is_some_and(|at| now.since(at) > FULL_FOR);
        let was_collected = self.note_strain(counters, known.cap.as_ref()) && !is_first;
        let was_full = self.full_since.is_some() || is_at_cap(known);
        self.set_full(counters.old_percent >= FULL_PERCENT && (was_collected || was_full), known, now);
    }

    /// Returns whether there is news.
    pub fn sampled(&mut self, known: &mut ContainerRuntime, heap: Bytes, now: Time) -> bool {
        let Some(cap) = known.cap.as_ref().filter(|_| known.kind == Some(RuntimeKind::Go)) else { return false };
        let was_at_cap = is_at_cap(known);
        self.set_full(heap > cap.bytes.scaled(11, 10) + BESIDE_GO, known, now);
        was_at_cap != is_at_cap(known)
    }

    fn set_full(&mut self, is_full: bool, known: &mut ContainerRuntime, now: Time) {
        self.full_since = is_full.then(|| self.full_since.unwrap_or(now));
        let has_lasted = self.full_since.is_some_and(|since| now.since(since) >= FULL_FOR);
        let is_same = known
            .trouble(now)
            .is_some_and(|it| it.state != ExhaustionState::Died && Some(&it.cap) == known.cap.as_ref());
        match (&mut known.exhaustion, known.cap.clone()) {
            (Some(exhaustion), _) if !is_full && exhaustion.state == ExhaustionState::AtCap => {
                exhaustion.state = ExhaustionState::Recovered;
            }
            // A heap that hovers at its cap is told of once.
            (Some(exhaustion), _) if has_lasted && is_same => exhaustion.state = ExhaustionState::AtCap,
            (_, Some(cap)) if has_lasted => {
                self.record(Exhaustion { at: now, cap, state: ExhaustionState::AtCap }, known);
            }
            _ => {}
        }
    }

    fn record(&mut self, exhaustion: Exhaustion, known: &mut ContainerRuntime) {
        jvm_history::raise_need(known, exhaustion.cap.bytes, exhaustion.at);
        known.exhaustion = Some(exhaustion);
        self.is_untold = true;
    }

    /// Returns the event, if there is one to record.
    pub fn judge(&mut self, known: &mut ContainerRuntime, container: &Container, subject: Subject) -> Option<Event> {
        // What ends in a Pod that is being deleted was made to.
        if let Some(past) = container.past_runs.filter(|_| subject.pod.phase != Phase::Terminating) {
            let is_known = |it: &Exhaustion| it.state == ExhaustionState::Died && it.at >= past.last_ended_at;
            let is_kernels = container.last_oom_kill == Some(past.last_ended_at);
            let by_kernel = self.by_kernel(past, known, container, subject);
            if let Some(cap) = self.by_counters(past).or(by_kernel)
                && !is_kernels
                && !known.exhaustion.as_ref().is_some_and(is_known)
            {
                self.full_since = None;
                self.record(Exhaustion { at: past.last_ended_at, cap, state: ExhaustionState::Died }, known);
            }
        }
        let exhaustion = known.exhaustion.as_ref().filter(|_| std::mem::take(&mut self.is_untold))?;
        Some(event(exhaustion, known, container, subject))
    }

    /// The cap at which the last run has died, if its counters show that.
    fn by_counters(&mut self, past: PastRuns) -> Option<HeapCap> {
        let has_failed = past.last_exit_code.is_some_and(|code| !ORDERLY.contains(&code));
        let began = past.last_lasted.map(|lasted| past.last_ended_at - lasted)?;
        let is_cause = |strain: &&Strain| {
            (began.max(past.last_ended_at - TO_DIE)..=past.last_ended_at + ROUNDING).contains(&strain.at)
        };
        let strain = self.strain.as_ref().filter(is_cause)?;
        (has_failed || strain.is_full).then(|| strain.cap.clone())
    }

    /// The same from the way in which it ended, if it had taken most of its cap by then.
    fn by_kernel(
        &mut self,
        past: PastRuns,
        known: &ContainerRuntime,
        container: &Container,
        subject: Subject,
    ) -> Option<HeapCap> {
        let (code, lasted) = past.last_exit_code.zip(past.last_lasted)?;
        let is_new = std::mem::replace(&mut self.judged_runs, past.count) < past.count;
        let is_its_way = match known.kind? {
            RuntimeKind::Jvm => code == JVM_OUT_OF_MEMORY,
            RuntimeKind::NodeJs | RuntimeKind::DotNet => ABORTED.contains(&code),
            RuntimeKind::Go => false,
        };
        let earlier = self.past_cap.as_ref().filter(|(_, until)| *until > past.last_ended_at).map(|(cap, _)| cap);
        let cap = earlier.or(known.cap.as_ref()).filter(|_| is_new && is_its_way)?;
        let window = subject.now.since(past.last_ended_at - lasted);
        let peak = subject.histories.memory(&container.name)?.lasting_peak(window, subject.now);
        (peak >= cap.bytes.scaled(3, 4)).then(|| cap.clone())
    }
}

fn is_at_cap(known: &ContainerRuntime) -> bool {
    known.exhaustion.as_ref().is_some_and(|exhaustion| exhaustion.state == ExhaustionState::AtCap)
}

fn event(exhaustion: &Exhaustion, known: &ContainerRuntime, container: &Container, subject: Subject) -> Event {
    let cap = &exhaustion.cap;
    let remedy = match (cap.basis, subject.ceiling(container)) {
        (CapBasis::Limit(_), _) if container.is_finished || !subject.pod.phase.is_live() => {
            "Give it a higher memory limit from the start.".into()
        }
        (CapBasis::Limit(first), Some(ceiling)) if ceiling > first => {
            format!("Its next start gets a memory limit of up to {}, and so a larger heap.", ceiling.min(first + first))
        }
        (CapBasis::Limit(_), _) => {
            let origin = subject.settings.max_origin(subject.pod.limiter::<Bytes>(container));
            format!(
                "Raise its memory limit, or give it a higher ceiling in {origin}, for a larger heap at its next start."
            )
        }
        _ => format!("No memory limit changes that, so raise {}.", cap.flag),
    };
    let what = advice::of_exhaustion(&container.name, known.kind, exhaustion);
    Event::warning(counted_events::HEAP_EXHAUSTED, format!("{what} {remedy}"))
}
