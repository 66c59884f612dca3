//! Hands a Pod's HPA watch what it goes by.

use std::collections::BTreeMap;

use super::PodState;
use crate::features::hpa::watch::{Subject, Watch};
use crate::model::{Config, CpuTotals, Time};

impl PodState {
    /// `None` unless one of its requests follows an HPA.
    pub fn next_glance(&mut self, config: &Config, now: Time) -> Option<Time> {
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        let next = self.hpa_watch.next(subject).filter(|_| self.may_act(config));
        if next.is_none() {
            self.hpa_watch = Watch::default();
        }
        next
    }

    pub fn glances_at_memory(&self, now: Time) -> bool {
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        self.hpa_watch.reads_memory(subject)
    }

    /// Returns whether a whole step is to follow.
    pub fn glanced(&mut self, totals: &BTreeMap<String, CpuTotals>, now: Time) -> bool {
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        let has_news = self.hpa_watch.glance(subject, totals, &self.histories);
        if has_news {
            self.profiler.ask_for_step();
        }
        has_news
    }
}
