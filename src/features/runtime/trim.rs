//! When a JVM is asked to give back the heap that it does not need, and why it is not.

use std::time::Duration;

use humantime::format_duration;

use super::jvm_history::JvmHistory;
use super::subject::Subject;
use crate::model::runtime::{Collector, Counters, Order, Runtime, RuntimeKind, TrimRefusal, Trimmed};
use crate::model::{
    Bytes, Container, ContainerRuntime, Event, HeapFigures, MilliCpu, Time, TrimRecord, counted_events, millis,
};
use crate::node::step::backoff::{Failures, doubled};
use crate::node::usage::margin::needs_rescue;

/// No trim is begun whose pause is expected to be longer, and none follows one whose pause was.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What a full collection gets through in a second on one CPU, at the worst that was measured.
const PER_CPU_SECOND: Bytes = Bytes::mib(1000);
/// G1's full collection uses several CPUs, and gains little from more than these.
const MOST_CPUS: MilliCpu = MilliCpu(4000);
/// Serial shrinks by nothing, a tenth, four tenths and then all, in successive collections.
const SERIAL_COLLECTIONS: u32 = 4;
/// A heap is idle if it has spent no more than this share of so long in pauses.
const IDLE_PERMILLE: u64 = 30;
const IDLE_FOR: Duration = Duration::from_mins(1);
/// A trim has backfired if that share rises by this much, or the container ends, within so long.
const RISE_PERMILLE: u64 = 20;
const AFTERMATH: Duration = Duration::from_mins(5);
const LEAST_GAIN: Bytes = Bytes::mib(32);
/// The time between trims doubles, so a heap that keeps needing its memory is soon left in peace.
const FIRST_GAP: Duration = Duration::from_mins(15);
const LONGEST_GAP: Duration = Duration::from_hours(6);
const FIRST_RETRY: Duration = Duration::from_mins(1);
/// A node's trims take turns.
const TO_ANSWER: Duration = Duration::from_mins(15);
/// The first release that lets root attach to another user's JVM.
const LEAST_RELEASE: u32 = 11;

#[derive(Debug, Default)]
pub struct Trimmer {
    not_before: Time,
    failures: Failures,
    refusal: Option<TrimRefusal>,
    /// The share of the time in pauses when the last order was given.
    was_collecting_permille: u64,
}

impl Trimmer {
    /// Says in `known` why there is to be no trim, or returns the order for one.
    pub fn step(
        &mut self,
        known: &mut ContainerRuntime,
        jvm: Option<(&Runtime, &JvmHistory)>,
        container: &Container,
        subject: Subject,
    ) -> Option<Order> {
        let now = subject.now;
        if let Some(((record, heap), (_, history))) = known.trim.as_mut().zip(known.heap).zip(jvm) {
            let has_risen = heap.collecting_permille > record.was_collecting_permille + RISE_PERMILLE;
            record.has_backfired |= has_risen && history.span() >= IDLE_FOR && now.since(record.at) < AFTERMATH;
        }
        known.untrimmed = None;
        let is_allowed = subject.settings.trims(container) && subject.settings.pause().is_none();
        if !is_allowed || known.kind != Some(RuntimeKind::Jvm) {
            return None;
        }
        let gap = |record: TrimRecord| record.at + doubled(FIRST_GAP, record.count.saturating_sub(1), LONGEST_GAP);
        let is_due = now >= self.not_before.max(known.trim.map(gap).unwrap_or_default());
        let found = Jvm::of(known, jvm, container, subject).and_then(|jvm| jvm.check(is_due).map(|()| jvm));
        known.untrimmed = found.as_ref().err().cloned().or(self.refusal.map(|refusal| refusal.to_string()));
        let jvm = found.ok().filter(|_| is_due)?;
        (self.not_before, self.was_collecting_permille) = (now + TO_ANSWER, jvm.heap.collecting_permille);
        let collections = if jvm.heap.collector == Collector::Serial { SERIAL_COLLECTIONS } else { 1 };
        Some(Order::Trim { process: jvm.runtime.process, collections, longest_pause: jvm.longest_pause() })
    }

    pub fn answered(
        &mut self,
        result: Result<Trimmed, TrimRefusal>,
        known: &mut ContainerRuntime,
        name: &str,
        now: Time,
    ) -> Option<Event> {
        self.refusal = result.err();
        let Ok(Trimmed { before, after, longest_pause, is_cut_short }) = result else {
            let is_busy = self.refusal == Some(TrimRefusal::Busy);
            self.not_before = now + if is_busy { FIRST_RETRY } else { self.failures.add(FIRST_RETRY, LONGEST_GAP) };
            return None;
        };
        (self.not_before, self.failures) = (now, Failures::default());
        let record = TrimRecord {
            count: known.trim.map_or(0, |record| record.count).saturating_add(1),
            at: now,
            before: before.approx(),
            after: after.approx(),
            longest_pause: Duration::from_millis(millis(longest_pause)),
            was_collecting_permille: self.was_collecting_permille,
            has_backfired: is_cut_short,
        };
        known.trim = Some(record);
        Some(Event::normal(counted_events::TRIMMED, super::advice::of_trim(name, record)))
    }
}

/// What a container's next run inherits.
pub fn after_restart(record: TrimRecord, container: &Container, now: Time) -> Option<TrimRecord> {
    // The status may still show the run as running, and then it has only just ended.
    let ended =
        container.past_runs.map(|past| past.last_ended_at).filter(|at| *at + Duration::from_secs(1) >= record.at);
    let has_ended_soon = ended.unwrap_or(now).since(record.at) < AFTERMATH;
    (record.has_backfired || has_ended_soon).then_some(TrimRecord { has_backfired: true, ..record })
}

/// A JVM that has counters.
struct Jvm<'a> {
    runtime: &'a Runtime,
    counters: Counters,
    heap: HeapFigures,
    watched: Duration,
    last_trim: Option<TrimRecord>,
    is_in_trouble: bool,
    container: &'a Container,
    subject: Subject<'a>,
}

impl<'a> Jvm<'a> {
    fn of(
        known: &ContainerRuntime,
        jvm: Option<(&'a Runtime, &JvmHistory)>,
        container: &'a Container,
        subject: Subject<'a>,
    ) -> Result<Self, String> {
        if container.running.is_none() || container.is_starting(subject.now) {
            return Err("it is starting, or is not ready".into());
        }
        let found = jvm.and_then(|(runtime, history)| Some((runtime, history, runtime.counters?, known.heap?)));
        let (runtime, history, counters, heap) = found.ok_or("the JVM has no counters that the agent can read")?;
        let is_in_trouble = known.trouble(subject.now).is_some();
        Ok(Self {
            runtime,
            counters,
            heap,
            watched: history.span(),
            last_trim: known.trim,
            is_in_trouble,
            container,
            subject,
        })
    }

    /// A liveness probe must not notice it.
    fn longest_pause(&self) -> Duration {
        self.subject.pod.tolerated_pause.map_or(LONGEST_PAUSE, |tolerated| LONGEST_PAUSE.min(tolerated / 2))
    }

    /// As if all that it retains were live.
    fn expected_pause(&self) -> Duration {
        let limit = self.subject.pod.applied().in_effect(&self.container.name).limits.cpu;
        let usable = if self.heap.collector == Collector::Serial { MilliCpu(1000) } else { MOST_CPUS };
        let cpus = limit.unwrap_or(usable).min(usable).min(self.subject.node.allocatable.cpu);
        Duration::from_millis(self.heap.live.scaled(1000, PER_CPU_SECOND.0).scaled(1000, cpus.0).0)
    }

    /// What rules out any trim of this run.
    fn check_kind(&self) -> Result<(), String> {
        let Counters { collector, release, can_attach, cap, .. } = self.counters;
        Err(match self.last_trim {
            _ if !matches!(collector, Collector::G1 | Collector::Serial) => {
                format!("it uses {collector}, and only G1 and Serial give memory back when they are asked")
            }
            _ if !can_attach => "it has -XX:+DisableAttachMechanism".into(),
            _ if release < LEAST_RELEASE => format!("it is older than Java {LEAST_RELEASE}"),
            _ if cap - self.runtime.least_heap < LEAST_GAIN => "its -Xms is about as large as its cap".into(),
            Some(record) if record.has_backfired => "it collected more, stalled or ended after the last trim".into(),
            Some(record) if record.longest_pause > self.longest_pause() => {
                format!("the last trim paused it for more than {}", format_duration(self.longest_pause()))
            }
            _ => return Ok(()),
        })
    }

    /// Between trims, only what lasts is an obstacle.
    fn check(&self, is_due: bool) -> Result<(), String> {
        self.check_kind()?;
        let Subject { pod, histories, .. } = self.subject;
        let resident = histories.memory(&self.container.name).map(|memory| memory.usage().heap).unwrap_or_default();
        let limit = || pod.applied().in_effect(&self.container.name).limits.memory;
        Err(if !is_due {
            return Ok(());
        } else if self.watched < IDLE_FOR {
            "its heap has been watched for less than a minute".into()
        } else if self.is_in_trouble {
            "its heap has lately been exhausted".into()
        } else if self.heap.collecting_permille > IDLE_PERMILLE {
            format!("its heap is not idle: it is in collection for more than {}% of the time", IDLE_PERMILLE / 10)
        } else if self.heap.committed.min(resident) - self.runtime.least_heap < LEAST_GAIN {
            format!("it has less than {LEAST_GAIN} to give back")
        } else if limit().is_some_and(|limit| needs_rescue(resident, limit)) {
            "it is too near its memory limit, and a collection takes some memory".into()
        } else if self.expected_pause() > self.longest_pause() {
            format!("a full collection might pause it for more than {}", format_duration(self.longest_pause()))
        } else {
            return Ok(());
        })
    }
}
