//! One container's heap, from run to run.

use std::time::Duration;

use super::exhaustion::Signs;
use super::jvm_history::{self, JvmHistory};
use super::leak::{self, Rise};
use super::subject::Subject;
use super::trim::{self, Trimmer};
use super::{growth, oom_score};
use crate::model::runtime::{CapSetting, Counters, Observation, OomScore, Order, Runtime, RuntimeKind, RuntimeNews};
use crate::model::{Bytes, Container, ContainerRuntime, Event, Instance, Time};

/// A script may run for this long before it starts the runtime that the container's last run had.
const LATEST_START: Duration = Duration::from_mins(5);

/// What waits for a Pod's next step.
#[derive(Debug, Default)]
pub struct Outbox {
    pub events: Vec<Event>,
    pub orders: Vec<(String, Order)>,
    /// Something has changed that a step must see.
    pub has_news: bool,
}

/// What is kept for one container's present run, beside what is published.
#[derive(Debug, Default)]
struct Run {
    /// How its ID begins. It is empty until its processes have been looked at.
    id: String,
    first_limit: Option<Bytes>,
    runtime: Option<Box<Runtime>>,
    /// Since when it has had no runtime.
    unseen_since: Option<Time>,
    jvm: Option<Box<JvmHistory>>,
    rise: Rise,
    trimmer: Trimmer,
    oom_score: Option<OomScore>,
}

#[derive(Debug, Default)]
pub struct Tracker {
    run: Run,
    /// The ID of the run before, whose last counters may still come.
    past_run: String,
    /// The run that the kernel's figures are of. It is known even where no process can be read.
    sampled_run: String,
    signs: Signs,
}

fn running_id(container: &Container) -> Option<&str> {
    container.running.as_ref().map(|run| Instance::short_id(&run.id))
}

impl Tracker {
    pub fn new(container: &Container) -> Self {
        Self { signs: Signs::new(container), ..Self::default() }
    }

    /// Takes in the memory that the container cannot give up, as the kernel counts it. Returns whether there is news.
    pub fn sampled(
        &mut self,
        known: Option<&mut ContainerRuntime>,
        container: &Container,
        heap: Bytes,
        now: Time,
    ) -> bool {
        let new_run = running_id(container).filter(|id| *id != self.sampled_run);
        if let Some(id) = new_run {
            (self.sampled_run, self.run.rise) = (id.into(), Rise::default());
        }
        let has_rise = self.run.jvm.is_none() && self.run.rise.record(heap, now);
        let Some(known) = known else { return has_rise };
        let has_leak_ended = known.leak.take_if(|_| new_run.is_some_and(|id| id != known.run)).is_some();
        growth::record(known, heap, now);
        self.signs.sampled(known, heap, now) || has_rise || has_leak_ended
    }

    pub fn heard(
        &mut self,
        news: RuntimeNews,
        known: &mut ContainerRuntime,
        container: &Container,
        subject: Subject,
        out: &mut Outbox,
    ) {
        match news {
            RuntimeNews::Seen(seen) if Instance::short_id(&seen.run) == self.past_run => {
                self.signs.last_counters(seen.runtime.and_then(|runtime| runtime.counters));
            }
            RuntimeNews::Seen(seen) => out.has_news |= self.take_in(*seen, known, container, subject),
            RuntimeNews::Trimmed(result) => {
                out.events.extend(self.run.trimmer.answered(result, known, &container.name, subject.now));
                if let Some(jvm) = self.run.jvm.as_mut().filter(|_| result.is_ok()) {
                    jvm.forget_samples();
                }
            }
        }
    }

    /// Draws the conclusions from all that has been taken in.
    pub fn review(&mut self, known: &mut ContainerRuntime, container: &Container, subject: Subject, out: &mut Outbox) {
        let (Self { run, signs, .. }, name) = (self, &container.name);
        let is_long_watched = || subject.histories.memory(name).is_some_and(|it| it.covers(LATEST_START, subject.now));
        // An earlier agent had the rights to read processes, and this one has not.
        if known.kind.is_some() && run.id.is_empty() && is_long_watched() {
            *known = ContainerRuntime::default();
        }
        if let Some(leak) = run.rise.take_leak(known, container, subject) {
            known.leak = Some(leak);
            running_id(container).unwrap_or_default().clone_into(&mut known.run);
            out.events.push(leak::event(name, known, leak));
        }
        if !run.id.is_empty()
            && let Some(score) = oom_score::wanted(subject.pod, container, subject.node)
            && run.oom_score.replace(score) != Some(score)
        {
            out.orders.push((name.clone(), Order::OomScore(score)));
        }
        out.events.extend(signs.judge(known, container, subject));
        let jvm = run.runtime.as_deref().zip(run.jvm.as_deref());
        out.orders.extend(run.trimmer.step(known, jvm, container, subject).map(|order| (name.clone(), order)));
        known.need.take_if(|need| subject.now.since(need.at) > jvm_history::NEED_COUNTS_FOR);
    }

    /// Returns whether there is news beyond what is published.
    fn take_in(
        &mut self,
        seen: Observation,
        known: &mut ContainerRuntime,
        container: &Container,
        subject: Subject,
    ) -> bool {
        let (id, now) = (Instance::short_id(&seen.run), subject.now);
        if self.run.id != id {
            self.begin_run(id, known, container, subject);
        }
        id.clone_into(&mut known.run);
        let has_other_settings = std::mem::replace(&mut known.settings, seen.settings) != known.settings;
        if seen.runtime.as_ref().is_none_or(|runtime| runtime.counters.is_none() && runtime.kind != RuntimeKind::Go) {
            (self.run.jvm, known.heap) = (None, None);
            self.signs.lose_sight(known, now);
        }
        let Some(runtime) = seen.runtime else {
            self.run.runtime = None;
            let is_gone = now.since(*self.run.unseen_since.get_or_insert(now)) > LATEST_START;
            if is_gone && known.trouble(now).is_none() {
                (known.kind, known.cap) = (None, None);
            }
            return has_other_settings;
        };
        if self.run.runtime.as_ref().is_some_and(|last| last.process != runtime.process) {
            self.run.jvm = None;
        }
        let measured = runtime.counters.map(|counters| counters.cap);
        let resolve = |cap: &CapSetting| cap.resolve(self.run.first_limit, subject.node.memory_capacity, measured);
        (known.kind, known.cap) = (Some(runtime.kind), runtime.cap.as_ref().map(resolve));
        let has_rise = runtime.counters.is_some_and(|counters| self.count(counters, known, now));
        (self.run.runtime, self.run.unseen_since) = (Some(Box::new(runtime)), None);
        has_other_settings || has_rise
    }

    fn begin_run(&mut self, id: &str, known: &mut ContainerRuntime, container: &Container, subject: Subject) {
        let run = Run { id: id.into(), first_limit: subject.first_limit(container, id), ..Run::default() };
        self.past_run = std::mem::replace(&mut self.run, run).id;
        // After a restart of the agent, the run is the one that it knew.
        if known.run == id {
            self.run.first_limit = known.cap.as_ref().and_then(|cap| cap.limit_for(cap.bytes)).or(self.run.first_limit);
            return;
        }
        self.signs.begin_run(known, subject.now);
        known.leak = None;
        known.trim = known.trim.and_then(|record| trim::after_restart(record, container, subject.now));
    }

    /// Returns whether the heap may be leaking.
    fn count(&mut self, counters: Counters, known: &mut ContainerRuntime, now: Time) -> bool {
        let Run { jvm, rise, .. } = &mut self.run;
        let jvm = jvm.get_or_insert_with(|| {
            *rise = Rise::default();
            Box::default()
        });
        let collected = jvm.record(counters, now);
        known.heap = Some(jvm.figures(counters));
        self.signs.counted(counters, known, now);
        let Some(live) = collected else { return false };
        jvm_history::raise_need(known, live, now);
        rise.record(live, now)
    }
}
