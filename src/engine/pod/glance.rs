//! Hands a Pod's HPA watch what it goes by.

use std::collections::BTreeMap;

use super::PodState;
use crate::features::hpa::watch::Subject;
use crate::model::{Config, CpuTotals, Time};

impl PodState {
    fn subject(&self, now: Time) -> Subject<'_> {
        Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now }
    }

    /// `None` unless one of its requests follows an HPA.
    pub fn next_glance(&self, config: &Config, now: Time) -> Option<Time> {
        self.hpa_watch.next(self.subject(now)).filter(|_| self.may_act(config))
    }

    pub fn glances_at_memory(&self, now: Time) -> bool {
        self.hpa_watch.reads_memory(self.subject(now))
    }

    pub(super) fn notice_hpa(&mut self, now: Time) {
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        if self.hpa_watch.begin_step(subject) {
            self.profiler.notice_new_terms();
        }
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
