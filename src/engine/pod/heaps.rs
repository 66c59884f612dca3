//! Hands a Pod's heap watch what it goes by.

use super::PodState;
use crate::features::runtime::{HeapWatch, Subject};
use crate::model::runtime::RuntimeNews;
use crate::model::{Config, Node, Time};
use crate::node::step::Plan;

impl PodState {
    /// A Pod that has just ended may have died of its heap.
    fn has_heap_watch(&self, config: &Config) -> bool {
        self.is_served(config) && !self.is_agent()
    }

    fn heaps_and_subject(&mut self, node: Node, now: Time) -> (&mut HeapWatch, Subject<'_>) {
        let Self { heaps, pod, settings, histories, reconciler, .. } = self;
        (heaps, Subject { pod, settings, histories, baseline: reconciler.baseline(), node, now })
    }

    /// Returns whether a whole step is to follow.
    pub fn heard(&mut self, container: &str, news: RuntimeNews, config: &Config, node: Node, now: Time) -> bool {
        if self.has_heap_watch(config) {
            let (heaps, subject) = self.heaps_and_subject(node, now);
            heaps.heard(container, news, subject);
        }
        self.heaps.wants_step()
    }

    pub(super) fn watch_heaps(&mut self, config: &Config, node: Node, now: Time, out: &mut Plan) {
        if self.has_heap_watch(config) {
            let (heaps, subject) = self.heaps_and_subject(node, now);
            heaps.step(subject, out);
        } else {
            self.heaps = HeapWatch::default();
        }
    }
}
