//! A container's heap in words, and the setting that would fit it.

use std::time::Duration;

use humantime::format_duration;

use crate::model::runtime::{CapBasis, HeapCap, RuntimeKind};
use crate::model::{Bytes, ContainerRuntime, Exhaustion, ExhaustionState, HeapFigures, Leak, Time, TrimRecord};
use crate::node::step::least_limit::with_overhead;

/// A collector needs room beside the live heap, or it runs all the time.
const ROOM_FACTOR: u64 = 2;
const STEP: Bytes = Bytes::mib(32);
/// The share of a memory limit that a heap may have, in percent. A JVM needs more beside its heap than Go does.
const MOST_FOR_HEAP: u64 = 75;
const MOST_FOR_GO: u64 = 90;

/// One container's heap, with the sizes that bear on it.
#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub known: &'a ContainerRuntime,
    /// The memory limit that its user chose, and the one that it has.
    pub chosen_limit: Option<Bytes>,
    pub limit: Option<Bytes>,
    /// It has been watched for long enough to be advised a smaller heap.
    pub is_learned: bool,
    pub now: Time,
}

impl Heap<'_> {
    /// Such as `heap cap 1Gi from -Xmx1g, 100Mi live, 0.4% of the time in collection`.
    pub fn figures(&self) -> Option<String> {
        let cap = self.known.cap.as_ref().map_or_else(
            || "has no heap cap".to_owned(),
            |cap| format!("heap cap {} from {}", cap.bytes.approx(), cap.written()),
        );
        let of_counters = |HeapFigures { live, may_be_garbage, collecting_permille: share, .. }| {
            let doubt = if may_be_garbage { "at most " } else { "" };
            format!(", {doubt}{live} live, {}.{}% of the time in collection", share / 10, share % 10)
        };
        Some(format!("{} {cap}{}", self.known.kind?, self.known.heap.map(of_counters).unwrap_or_default()))
    }

    /// Such as `-Xmx256m would fit`. `None` if the present setting does, or too little is known.
    pub fn fit(&self) -> Option<String> {
        let setting = match self.known.kind? {
            RuntimeKind::Go => self.for_go()?,
            kind => self.for_heap(kind, self.known.cap.as_ref()?)?,
        };
        Some(format!("{setting} would fit"))
    }

    /// Go collects by its own pace under that limit, so it only has to be under the container's.
    fn for_go(&self) -> Option<String> {
        let is_short = self.known.trouble(self.now).is_some();
        let limit = if is_short { self.limit } else { self.chosen_limit }?;
        let fit = limit.scaled(MOST_FOR_GO, 100).rounded_down(Bytes::MIB);
        let is_better = self.known.cap.as_ref().is_none_or(|cap| cap.bytes > limit || (is_short && fit > cap.bytes));
        is_better.then(|| format!("GOMEMLIMIT={}MiB{}", mib(fit), self.needed_limit(limit)))
    }

    fn for_heap(&self, kind: RuntimeKind, cap: &HeapCap) -> Option<String> {
        let live = self.known.need.map(|need| need.bytes).max(self.known.heap.map(|heap| heap.live))?;
        let fit = live.scaled(ROOM_FACTOR, 1).rounded_up(STEP).max(STEP + STEP);
        // What may be garbage is no reason for a larger heap.
        let is_short = self.known.need.is_some_and(|need| need.bytes > cap.under(self.chosen_limit).bytes.scaled(2, 3));
        if !(is_short || (self.is_learned && fit < cap.under(self.chosen_limit).bytes.scaled(3, 4))) {
            return None;
        }
        let limit = fit.scaled(100, MOST_FOR_HEAP).max(with_overhead(fit)).rounded_up(STEP);
        let setting = match (kind, cap.basis, self.chosen_limit) {
            (RuntimeKind::Jvm, CapBasis::Limit(_), Some(chosen)) => {
                format!("-XX:MaxRAMPercentage={}", fit.scaled(100, chosen.max(limit).0).0)
            }
            (RuntimeKind::NodeJs, ..) => format!("--max-old-space-size={}", mib(fit)),
            (RuntimeKind::DotNet, ..) => format!("DOTNET_GCHeapHardLimit={:#x}", fit.0),
            _ => format!("-Xmx{}m", mib(fit)),
        };
        Some(setting + &self.needed_limit(limit))
    }

    fn needed_limit(&self, limit: Bytes) -> String {
        let is_higher = self.chosen_limit.is_some_and(|chosen| limit > chosen);
        if is_higher { format!(" with a memory limit of {limit}") } else { String::new() }
    }

    /// Says so if the limit has risen, and the heap cannot follow it.
    pub fn out_of_reach(&self) -> Option<String> {
        let (cap, limit) = self.known.cap.as_ref().zip(self.limit)?;
        let reason = match cap.basis {
            CapBasis::Limit(first) if limit > first.scaled(11, 10) => "until its next start".to_owned(),
            CapBasis::Fixed if self.limit > self.chosen_limit && limit > with_overhead(cap.bytes) => {
                format!("while it has {}", cap.flag)
            }
            _ => return None,
        };
        Some(format!("the raised limit of {limit} is out of the heap's reach {reason}"))
    }
}

fn mib(bytes: Bytes) -> u64 {
    bytes.0 >> 20
}

pub fn of_exhaustion(name: &str, kind: Option<RuntimeKind>, Exhaustion { cap, state, .. }: &Exhaustion) -> String {
    let what = match (state, kind) {
        (ExhaustionState::Died, _) => "ran out of heap and ended at",
        (ExhaustionState::AtCap, Some(RuntimeKind::Go)) => "collects far more often than it would, because it is above",
        (ExhaustionState::AtCap, _) => "is out of heap at",
        (ExhaustionState::Recovered, _) => "was out of heap at",
    };
    let runtime = match kind {
        Some(RuntimeKind::Jvm) => "JVM".to_owned(),
        Some(kind) => format!("{kind} runtime"),
        None => "runtime".to_owned(),
    };
    format!("The {runtime} in {name} {what} its own cap of {}, which comes from {}.", cap.bytes.approx(), cap.written())
}

/// In whole hours, or in minutes if it is less than two.
fn roughly(span: Duration) -> String {
    match span.as_secs() / 60 {
        minutes @ ..120 => format!("{minutes} minutes"),
        minutes => format!("{} hours", (minutes + 30) / 60),
    }
}

pub fn of_leak(name: &str, known: &ContainerRuntime, Leak { from, to, ceiling, full_at }: Leak, now: Time) -> String {
    let is_cap = known.cap.as_ref().is_some_and(|cap| cap.bytes == ceiling);
    let (what, top) = if is_cap { ("live heap", "cap") } else { ("memory", "ceiling") };
    let when = if full_at > now { format!("in about {}", roughly(full_at.since(now))) } else { "about now".into() };
    format!(
        "The {what} of {name} has only risen for {}, from {} to {}. At that pace it reaches its {top} of {} {when}.",
        roughly(to.at.since(from.at)),
        from.bytes,
        to.bytes,
        ceiling.approx(),
    )
}

pub fn of_trim(name: &str, TrimRecord { before, after, longest_pause, .. }: TrimRecord) -> String {
    let pause = format_duration(longest_pause);
    format!(
        "The JVM in {name} was asked to give memory back. Its heap went from {before} to {after}, and its longest pause was {pause}."
    )
}
