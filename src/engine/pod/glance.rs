//! A *glance* is a look at a Pod between its steps. It reads little, decides nothing, and says whether a step is needed.

use super::PodState;
use crate::engine::backend::Backend;
use crate::features::hpa::watch::Subject;
use crate::model::{Config, Time};

/// What a glance is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumCount, strum::EnumIter)]
pub enum Glance {
    /// A rescue that is far off.
    Rescue,
    /// A peak that the sweep could miss.
    Guard,
    /// A request that an HPA divides by.
    Hpa,
}

impl PodState {
    /// `None` if it needs none of that kind.
    pub fn next_glance(&self, kind: Glance, config: &Config, now: Time) -> Option<Time> {
        match kind {
            Glance::Rescue => self.reconciler.calm().map(|calm| calm.next_glance(&self.histories, now)),
            Glance::Guard => self.reconciler.guard().next_glance(now),
            Glance::Hpa => self.hpa_watch.next(self.subject(now)).filter(|_| self.may_act(config)),
        }
    }

    /// Returns whether a step is to follow.
    pub fn glance(&mut self, kind: Glance, backend: &mut impl Backend, config: &Config, now: Time) -> bool {
        let has_news = match kind {
            Glance::Rescue => self.glance_for_rescue(backend, config, now),
            Glance::Guard => {
                self.sample(backend, config, now);
                self.reconciler.guard().is_outgrown(&self.histories, config, now)
            }
            Glance::Hpa => self.glance_for_hpa(backend, config, now),
        };
        has_news || self.heaps.wants_step()
    }

    fn glance_for_rescue(&mut self, backend: &mut impl Backend, config: &Config, now: Time) -> bool {
        let Some(totals) = backend.memory_totals(&self.pod) else { return true };
        if self.reconciler.calm().is_some_and(|calm| calm.needs_sample(&totals, &self.histories)) {
            self.sample(backend, config, now);
        } else {
            self.histories.record_stillness(&totals, config.shrink.observe, now);
        }
        if self.reconciler.calm().is_some_and(|calm| calm.needs_cpu(&self.histories, now)) {
            let is_boosted = |name| self.pod.container(name).is_some_and(|it| self.reconciler.boosts().is_boosted(it));
            for (name, totals) in backend.cpu_totals(&self.pod).iter().filter(|(name, _)| !is_boosted(name)) {
                self.histories.record_cpu(name, *totals, now);
            }
        }
        self.reconciler.calm().is_none_or(|calm| calm.has_ended(&self.histories, now))
    }

    fn subject(&self, now: Time) -> Subject<'_> {
        Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now }
    }

    pub(super) fn notice_hpa(&mut self, now: Time) {
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        if self.hpa_watch.begin_step(subject) {
            self.profiler.notice_new_terms();
        }
    }

    fn glance_for_hpa(&mut self, backend: &mut impl Backend, config: &Config, now: Time) -> bool {
        if self.hpa_watch.reads_memory(self.subject(now)) {
            self.sample(backend, config, now);
        }
        let subject = Subject { pod: &self.pod, settings: &self.settings, baseline: self.reconciler.baseline(), now };
        let has_news = self.hpa_watch.glance(subject, &backend.cpu_totals(&self.pod), &self.histories);
        if has_news {
            self.profiler.ask_for_step();
        }
        has_news
    }
}
