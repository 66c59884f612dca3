//! The start-up boosts that are in a Pod's spec, or on their way there, and the sizes that the Pod has without them.

use std::collections::BTreeMap;

use crate::model::{BoostRecord, Container, MilliCpu, Pod, Qos, Sizes, Unit};

/// By container name.
#[derive(Clone, Debug, Default)]
pub struct Boosts(BTreeMap<String, BoostRecord>);

impl Boosts {
    pub fn new(stored: BTreeMap<String, BoostRecord>) -> Self {
        Self(stored)
    }

    pub fn records(&self) -> &BTreeMap<String, BoostRecord> {
        &self.0
    }

    pub fn is_boosted(&self, container: &Container) -> bool {
        self.0.get(&container.name).is_some_and(|boost| container.spec.limits.cpu == Some(boost.limit))
    }

    pub fn any_in(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| self.is_boosted(container))
    }

    /// A boost is about to ask for `target`.
    pub fn add(&mut self, spec: &Sizes, target: &Sizes) {
        for (name, resources) in target.iter() {
            if let Some((before, limit)) = spec.of(name).limits.cpu.zip(resources.limits.cpu)
                && before < limit
            {
                self.0.insert(name.clone(), BoostRecord { before, limit });
            }
        }
    }

    /// Forgets those that are not in the spec, and those whose limit a user has chosen since.
    pub fn keep_in_force(&mut self, spec: &Sizes, baseline: &Sizes) {
        let limit = |sizes: &Sizes, name: &str| sizes.of(name).limits.cpu;
        self.0
            .retain(|name, boost| limit(spec, name) == Some(boost.limit) && limit(baseline, name) < Some(boost.limit));
    }

    /// Takes the container's boost out of `sizes`.
    pub fn take_back(&self, name: &str, sizes: &mut Sizes, baseline: &Sizes) {
        if let Some(boost) = self.0.get(name).filter(|boost| sizes.of(name).limits.cpu == Some(boost.limit)) {
            set_cpu_limit(sizes, name, boost.before.max(baseline.of(name).limits.cpu.unwrap_or_default()));
        }
    }

    /// `sizes` without the boosts whose limit is no longer in `spec`.
    pub fn without_replaced(&self, mut sizes: Sizes, spec: &Sizes) -> Sizes {
        for (name, _) in self.0.iter().filter(|(name, boost)| spec.of(name).limits.cpu != Some(boost.limit)) {
            self.take_back(name, &mut sizes, &Sizes::default());
        }
        sizes
    }

    pub fn without(&self, mut sizes: Sizes, baseline: &Sizes) -> Sizes {
        for name in self.0.keys() {
            self.take_back(name, &mut sizes, baseline);
        }
        sizes
    }
}

/// Sets a container's CPU limit as near to `limit` as its request and the Pod's QoS class allow.
pub fn set_cpu_limit(sizes: &mut Sizes, name: &str, limit: MilliCpu) {
    let qos = Qos::of(sizes);
    let request = if sizes.is_tied(name) { Some(limit) } else { sizes.of(name).requests.cpu };
    let limit = limit.max(request.unwrap_or_default());
    for limit in [limit, limit + MilliCpu::GRAIN] {
        if let Some(resources) = sizes.get_mut(name) {
            resources.set(request, Some(limit));
        }
        if Qos::of(sizes) == qos {
            return;
        }
    }
}
