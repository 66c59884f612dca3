//! What the agent knows of the heaps in a Pod's containers, and what it asks of their runtimes.

pub mod advice;
mod exhaustion;
pub mod growth;
mod jvm_history;
mod leak;
mod oom_score;
pub mod report;
mod subject;
mod tracker;
mod trim;

use std::collections::BTreeMap;

use self::report::Outline;
pub use self::subject::Subject;
use self::tracker::{Outbox, Tracker};
use crate::model::runtime::RuntimeNews;
use crate::model::{Bytes, Container, ContainerRuntime, Pod, Runtimes, Time};
use crate::node::step::Plan;

/// By container.
type Trackers = BTreeMap<String, Box<Tracker>>;

/// The watch over one Pod's heaps.
#[derive(Debug, Default)]
pub struct HeapWatch {
    /// Only the containers of which something is known.
    runtimes: Runtimes,
    trackers: Trackers,
    outbox: Outbox,
}

fn tracker<'a>(trackers: &'a mut Trackers, container: &Container) -> &'a mut Tracker {
    trackers.entry(container.name.clone()).or_insert_with(|| Box::new(Tracker::new(container)))
}

impl HeapWatch {
    pub fn recover(pod: &Pod) -> Self {
        Self { runtimes: pod.runtimes(), ..Self::default() }
    }

    pub fn runtimes(&self) -> &Runtimes {
        &self.runtimes
    }

    pub fn wants_step(&self) -> bool {
        self.outbox.has_news || !self.outbox.events.is_empty() || !self.outbox.orders.is_empty()
    }

    pub fn sampled(&mut self, container: &Container, heap: Bytes, now: Time) {
        let known = self.runtimes.get_mut(&container.name).map(Box::as_mut);
        self.outbox.has_news |= tracker(&mut self.trackers, container).sampled(known, container, heap, now);
    }

    pub fn heard(&mut self, name: &str, news: RuntimeNews, subject: Subject) {
        let Some(container) = subject.pod.container(name) else { return };
        self.update(container, |tracker, known, outbox| {
            let before = Outline::of(known);
            tracker.heard(news, known, container, subject, outbox);
            tracker.review(known, container, subject, outbox);
            outbox.has_news |= Outline::of(known) != before;
        });
    }

    /// In each whole step of a Pod that the agent serves.
    pub fn step(&mut self, subject: Subject, out: &mut Plan) {
        for container in subject.pod.real_containers() {
            self.update(container, |tracker, known, outbox| tracker.review(known, container, subject, outbox));
        }
        let Outbox { events, orders, .. } = std::mem::take(&mut self.outbox);
        out.events.extend(events);
        out.orders.extend(orders);
    }

    fn update(&mut self, container: &Container, change: impl FnOnce(&mut Tracker, &mut ContainerRuntime, &mut Outbox)) {
        let mut known = self.runtimes.remove(&container.name).unwrap_or_default();
        change(tracker(&mut self.trackers, container), &mut known, &mut self.outbox);
        if known.kind.is_some() || known.leak.is_some() || !known.settings.is_empty() {
            self.runtimes.insert(container.name.clone(), known);
        }
    }
}
