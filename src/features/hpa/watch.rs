//! Looks at a Pod's use between the sweeps, so that a request rises before its HPA hears of the load. Such a glance
//! reads only what the HPA measures.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::bounds::Scaled;
use crate::model::policy::{Standing, Utilization};
use crate::model::{Bytes, Container, CpuTotals, MilliCpu, Pod, Sizes, Time, Unit};
use crate::node::step::SWEEP;
use crate::node::step::settings::Settings;
use crate::node::usage::gauges::Gauges;
use crate::node::usage::history::Histories;

/// A load takes from a few seconds to a minute to reach an HPA through the kubelet and the metrics server.
const GLANCE: Duration = Duration::from_secs(2);
/// An HPA leaves out the CPU of a Pod that is this young and not ready.
const CPU_INITIALIZATION: Duration = Duration::from_mins(5);

/// What a glance goes by, beside the CPU's totals.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pod: &'a Pod,
    pub settings: &'a Settings,
    pub baseline: &'a Sizes,
    pub now: Time,
}

#[derive(Debug, Default)]
pub struct Watch {
    gauges: Gauges,
    near_target: BTreeSet<String>,
    /// Those of the last whole step, or `None` if no HPA divided by a request then.
    terms: Option<Vec<Utilization>>,
}

impl Watch {
    pub fn gauges(&self) -> &Gauges {
        &self.gauges
    }

    fn scaled<'a>(&'a self, Subject { pod, settings, baseline, now }: Subject<'a>) -> Scaled<'a> {
        Scaled { pod, settings, gauges: &self.gauges, baseline, now }
    }

    /// In each whole step. Returns whether the requests are to be sized on other terms than in the last.
    pub fn begin_step(&mut self, subject: Subject) -> bool {
        let terms = self.terms(subject);
        let has_changed = terms != self.terms;
        if self.next(subject).is_none() {
            *self = Self::default();
        }
        self.terms = terms;
        has_changed
    }

    fn terms(&self, subject: Subject) -> Option<Vec<Utilization>> {
        let scaled = self.scaled(subject);
        let policy = subject.settings.policy().filter(|policy| !policy.hpa.is_empty());
        policy.map(|_| scaled.open_targets::<MilliCpu>().chain(scaled.open_targets::<Bytes>()).collect())
    }

    /// The time of the next glance, if the Pod needs any.
    pub fn next(&self, subject: Subject) -> Option<Time> {
        let scaled = self.scaled(subject);
        let metrics = scaled.metrics::<MilliCpu>().chain(scaled.metrics::<Bytes>());
        let gaps = metrics.map(|it| if it.scaling.standing == Standing::AboveMinimum { SWEEP } else { GLANCE });
        gaps.min().map(|gap| subject.now.next_tick(gap))
    }

    /// Whether a glance needs a new sample of the memory.
    pub fn reads_memory(&self, subject: Subject) -> bool {
        self.scaled(subject).metrics::<Bytes>().next().is_some()
    }

    /// Returns whether a whole step is to follow.
    pub fn glance(&mut self, subject: Subject, totals: &BTreeMap<String, CpuTotals>, histories: &Histories) -> bool {
        let Subject { pod, now, .. } = subject;
        let is_starting =
            pod.awaits_readiness && pod.kubelet.admitted_at.is_none_or(|at| now.since(at) < CPU_INITIALIZATION);
        for Container { name, running, .. } in pod.real_containers() {
            let cpu_time = totals.get(name).filter(|_| running.is_some() && !is_starting).map(|totals| totals.used);
            let memory = histories.memory(name).filter(|_| running.is_some());
            let working_set = memory.map(|memory| memory.usage().working_set()).unwrap_or_default();
            self.gauges.containers.entry(name.clone()).or_default().record(cpu_time, working_set, now);
        }
        self.note_standing::<MilliCpu>(subject);
        self.note_standing::<Bytes>(subject);

        let scaled = self.scaled(subject);
        let must_rise = |each| scaled.rise::<MilliCpu>(each).is_some() || scaled.rise::<Bytes>(each).is_some();
        let (is_short, near_target) = (pod.containers.iter().any(must_rise), scaled.near_target());
        let has_news = is_short || near_target != self.near_target || self.terms(subject) != self.terms;
        self.near_target = near_target;
        has_news
    }

    fn note_standing<U: Unit>(&mut self, subject: Subject) {
        let each = self.scaled(subject).metrics::<U>().map(|metric| metric.scaling.standing == Standing::AtMinimum);
        if each.min() == Some(true) {
            self.gauges.at_minimum_since.entry(U::NAME).or_insert(subject.now);
        } else {
            self.gauges.at_minimum_since.remove(U::NAME);
        }
    }
}
