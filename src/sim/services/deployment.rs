//! A Deployment under an HPA, whose replicas share a trace evenly.

use std::time::Duration;

use super::hpa::{Autoscaler, HpaRules, Measured, SYNC};
use super::metrics::{Metrics, SCRAPE};
use crate::model::{Amounts, Uid};
use crate::sim::api::Template;
use crate::sim::cluster::Cluster;
use crate::sim::trace::{Sample, Trace};

/// The seconds between two of the kubelet's samples.
const SAMPLE_GAPS: std::ops::RangeInclusive<u64> = 10..=15;

/// A trace is the use of all its replicas together.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub trace: &'a Trace,
    /// Each new Pod's.
    pub request: Amounts,
    pub hpa: HpaRules,
}

/// How a service stood after one sync of its HPA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub at: Duration,
    pub used: Amounts,
    pub replicas: u32,
    /// The sum over the replicas.
    pub requested: Amounts,
}

/// Something that happens every so many seconds.
#[derive(Clone, Copy)]
struct Rhythm {
    gap: u64,
    offset: u64,
}

impl Rhythm {
    fn new(gap: u64, random: &mut fastrand::Rng) -> Self {
        Self { gap, offset: random.u64(..gap) }
    }

    fn is_due(self, at: Duration) -> bool {
        at.as_secs() % self.gap == self.offset
    }
}

pub struct Deployment<'a> {
    template: Template,
    rules: HpaRules,
    autoscaler: Autoscaler,
    /// Those that have yet to be played.
    samples: &'a [Sample],
    used: Amounts,
    /// The oldest first.
    pods: Vec<(Uid, Metrics)>,
    /// They depend on the seed alone, so that two runs differ only by what their sizers do.
    syncs: Rhythm,
    scrapes: Rhythm,
    kubelets: Vec<Rhythm>,
    pub moments: Vec<Moment>,
}

impl<'a> Deployment<'a> {
    pub fn new(index: usize, Service { trace, request, hpa }: Service<'a>, random: &mut fastrand::Rng) -> Self {
        Self {
            template: Template { workload: index, revision: 1, request, traits: <_>::default() },
            rules: hpa,
            autoscaler: Autoscaler::new(hpa),
            samples: &trace.0,
            used: Amounts::default(),
            pods: Vec::new(),
            syncs: Rhythm::new(SYNC.as_secs(), random),
            scrapes: Rhythm::new(SCRAPE.as_secs(), random),
            kubelets: (0..hpa.max_replicas).map(|_| Rhythm::new(random.u64(SAMPLE_GAPS), random)).collect(),
            moments: Vec::new(),
        }
    }

    /// What the kubelets, the metrics server and the HPA do at the start of a beat.
    pub fn scale(&mut self, cluster: &mut Cluster, at: Duration) {
        for ((_, metrics), kubelet) in self.pods.iter_mut().zip(&self.kubelets) {
            if kubelet.is_due(at) {
                metrics.sample();
            }
            if self.scrapes.is_due(at) {
                metrics.scrape();
            }
        }
        if self.syncs.is_due(at) {
            self.sync(cluster, at);
        }
    }

    fn sync(&mut self, cluster: &mut Cluster, at: Duration) {
        let measure =
            |(uid, metrics): &(Uid, Metrics)| Measured { request: cluster.request(uid), used: metrics.served() };
        let replicas = self.autoscaler.sync(&self.pods.iter().map(measure).collect::<Vec<_>>(), at);
        let current = self.pods.len().try_into().unwrap_or(u32::MAX);
        cluster.show_hpa(self.template.workload, self.rules.scaled_resources(current, replicas));
        for (uid, _) in self.pods.drain(self.pods.len().min(replicas as usize)..) {
            cluster.delete(&uid);
        }
        self.pods.resize_with(replicas as usize, || (cluster.create(self.template), Metrics::default()));
        let requested = self.pods.iter().map(|(uid, _)| cluster.request(uid)).sum();
        self.moments.push(Moment { at, used: self.used, replicas, requested });
    }

    pub fn evict_from_cordoned_node(&self, cluster: &mut Cluster) {
        for (uid, _) in &self.pods {
            if cluster.is_on_cordoned_node(uid) {
                cluster.evict(uid);
            }
        }
    }

    pub fn replace_evicted_pods(&mut self, cluster: &mut Cluster) {
        for pod in &mut self.pods {
            if cluster.is_terminating(&pod.0) {
                cluster.delete(&pod.0);
                *pod = (cluster.create(self.template), Metrics::default());
            }
        }
    }

    /// A sample holds until the next that has values.
    pub fn play(&mut self, cluster: &mut Cluster, at: Duration, beat: Duration) {
        let due;
        (due, self.samples) = self.samples.split_at(self.samples.iter().take_while(|it| it.at <= at).count());
        self.used = due.iter().rev().find_map(|sample| sample.used).unwrap_or(self.used);
        let each = self.used.scaled(1, self.pods.len() as u64);
        for (uid, metrics) in &mut self.pods {
            cluster.run_program(uid, each);
            metrics.run(each, beat);
        }
    }
}
