//! The limits of a Pod's cgroup on huge pages.

use std::collections::BTreeMap;

use crate::cluster::wire::{Container, PodSpec};
use crate::model::Bytes;

/// By page size. The kubelet limits the Pod's cgroup to the Pod's requests.
pub fn of(spec: &PodSpec) -> BTreeMap<Bytes, Bytes> {
    let containers = spec.all_containers();
    let lists = containers.filter_map(|container| container.resources.requests.as_ref());
    let lists = lists.chain(spec.own_requests()).chain([&spec.overhead]);
    let mut pages = BTreeMap::new();
    for entry in lists.flat_map(|list| &list.hugepages) {
        pages.insert(&*entry.name, entry.page);
    }
    let mut limits = BTreeMap::<Bytes, Bytes>::new();
    for (name, page) in pages {
        let own = spec.own_requests().and_then(|own| own.hugepages_named(name));
        let overhead = spec.overhead.hugepages_named(name).unwrap_or_default();
        let limit = limits.entry(page).or_default();
        *limit = *limit + own.unwrap_or_else(|| at_once(spec, name)) + overhead;
    }
    limits
}

/// The most that the containers need at one time.
fn at_once(spec: &PodSpec, name: &str) -> Bytes {
    let asked = |container: &Container| {
        container.resources.requests.as_ref().and_then(|list| list.hugepages_named(name)).unwrap_or_default()
    };
    let mut sidecars = Bytes::ZERO;
    let mut start = Bytes::ZERO;
    for container in &spec.init_containers {
        start = start.max(sidecars + asked(container));
        if container.is_sidecar() {
            sidecars = sidecars + asked(container);
        }
    }
    start.max(spec.containers.iter().fold(sidecars, |sum, container| sum + asked(container)))
}
