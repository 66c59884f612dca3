//! A model of the HPA controller with its default behaviour, for Pods that are ready as soon as they run.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::policy::{ScaledResource, Scaling, Standing, Utilization};
use crate::model::{Amounts, Bytes, MilliCpu, Unit};

pub const SYNC: Duration = Duration::from_secs(15);
/// It scales down only to the highest number that it has wanted within this time.
const STABILIZATION: Duration = Duration::from_mins(5);
const TOLERANCE_IN_PERCENT: u64 = 10;

/// What an HPA's spec says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HpaRules {
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub cpu: Option<Utilization>,
    pub memory: Option<Utilization>,
}

impl HpaRules {
    pub fn targets(self) -> impl Iterator<Item = (&'static str, Utilization)> {
        [(MilliCpu::NAME, self.cpu), (Bytes::NAME, self.memory)].into_iter().filter_map(|(name, it)| Some((name, it?)))
    }

    /// As the controller's watch shows them.
    pub(super) fn scaled_resources(self, current: u32, desired: u32) -> Vec<ScaledResource> {
        let Self { min_replicas, max_replicas, .. } = self;
        let standing = Standing::of(current, desired, min_replicas, max_replicas);
        let scaled = |(resource, target): (&str, _)| ScaledResource {
            name: "hpa".into(),
            resource: resource.into(),
            container: None,
            scaling: Some(Scaling { target, min_replicas, standing }),
        };
        self.targets().map(scaled).collect()
    }
}

/// One Pod at a sync.
#[derive(Clone, Copy)]
pub struct Measured {
    pub request: Amounts,
    /// `None` until the metrics server has figures for it.
    pub used: Option<Amounts>,
}

pub struct Autoscaler {
    rules: HpaRules,
    wanted: VecDeque<(Duration, u64)>,
}

impl Autoscaler {
    pub fn new(rules: HpaRules) -> Self {
        Self { rules, wanted: VecDeque::new() }
    }

    /// The number of replicas from now on.
    pub fn sync(&mut self, pods: &[Measured], at: Duration) -> u32 {
        let HpaRules { min_replicas, max_replicas, cpu, memory } = self.rules;
        let current = pods.len() as u64;
        let by_cpu = cpu.map(|target| replicas_for::<MilliCpu>(pods, target.percent()));
        let by_memory = memory.map(|target| replicas_for::<Bytes>(pods, target.percent()));
        self.wanted.retain(|(then, _)| *then + STABILIZATION >= at);
        self.wanted.push_back((at, by_cpu.max(by_memory).unwrap_or(current)));
        let stable = self.wanted.iter().map(|(_, replicas)| *replicas).max().unwrap_or(current);
        let in_one_step = stable.min((2 * current).max(4));
        u32::try_from(in_one_step).unwrap_or(u32::MAX).min(max_replicas).max(min_replicas)
    }
}

fn replicas_for<U: Unit>(pods: &[Measured], target: u64) -> u64 {
    let current = pods.len() as u64;
    let request = |pod: &Measured| u128::from(U::part(pod.request).count());
    let used: u128 = pods.iter().filter_map(|pod| pod.used).map(|used| u128::from(U::part(used).count())).sum();
    let known: u128 = pods.iter().filter(|pod| pod.used.is_some()).map(request).sum();
    let missing: u128 = pods.iter().filter(|pod| pod.used.is_none()).map(request).sum();
    let Some(of_known) = (used * 100).checked_div(known) else { return current };
    // A Pod with no figures counts as idle on the way up, and as busy on the way down.
    let is_rising = of_known > target.into();
    let assumed = if is_rising { 0 } else { missing * u128::from(target.max(100)) };
    let percent = u64::try_from((used * 100 + assumed) / (known + missing)).unwrap_or(u64::MAX);
    let is_tolerated = percent.abs_diff(target).saturating_mul(100) <= target * TOLERANCE_IN_PERCENT;
    if is_tolerated || is_rising != (percent > target) {
        current
    } else {
        percent.saturating_mul(current).div_ceil(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each Pod requests one core, and the target is 50%.
    fn replicas(used: &[Option<u64>]) -> u64 {
        let cpu = |count| Amounts { cpu: MilliCpu(count), memory: Bytes::ZERO };
        let pods: Vec<_> = used.iter().map(|used| Measured { request: cpu(1000), used: used.map(cpu) }).collect();
        replicas_for::<MilliCpu>(&pods, 50)
    }

    #[test]
    fn it_tolerates_a_tenth_and_a_pod_with_no_figures_damps_each_change() {
        assert_eq!([550, 560, 450, 300].map(|used| replicas(&[Some(used); 4])), [4, 5, 4, 3]);
        assert_eq!([1500, 900, 100].map(|used| replicas(&[Some(used), None])), [3, 2, 2]);
        assert_eq!(replicas(&[Some(0), Some(0), Some(0), None]), 2);
        assert_eq!(replicas(&[None, None]), 2);
    }
}
