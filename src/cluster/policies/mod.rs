//! What the controller watches and writes.

#[cfg(test)]
mod crds;
mod election;
mod hpa;
mod kinds;
mod lease;
mod moves;
mod pause;
mod pods;
mod refusals;
mod workload_sizes;

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::election::Election;
pub use self::hpa::hpa_from_json;
use self::kinds::{ClusterPolicy, NamespacedPolicy};
pub use self::pods::PodEntry;
use super::inventory::named;
use super::object::{Kind, Object, is_name};
use super::watch::watch;
use super::{Cluster, autoscaling};
use crate::model::policy::{Budget, ClusterEvent, Hpa, Labels, Named};
use crate::model::{CallError, Node, Vpa, WatchEvent};

/// Names the kind Namespace.
#[derive(Clone, Debug, Default, Deserialize)]
struct NamespaceSpec {}

impl Kind for NamespaceSpec {
    const NAMES: [&'static str; 4] = ["", "v1", "Namespace", "namespaces"];
    type Status = IgnoredAny;
}

fn namespace(object: Object<NamespaceSpec>) -> Named<Labels> {
    let named = named(object, |object| object.labels().into());
    Named { namespace: named.name.clone(), ..named }
}

fn vpa_without_advice(object: Object<autoscaling::VpaSpec>) -> Vpa {
    Vpa { recommendations: <_>::default(), ..autoscaling::vpa(object) }
}

impl Cluster {
    /// All that a Pod's policy and a WorkloadSize's status depend on, but for the Pods.
    pub fn watch_facts(&self) -> SelectAll<BoxStream<'static, ClusterEvent>> {
        let refused = watcher::Config::default().fields("reason=FailedCreate");
        stream::select_all([
            self.watch_all::<NamespacedPolicy, _>(|object| named(object, kinds::policy), ClusterEvent::Policy),
            self.watch_all::<ClusterPolicy, _>(|object| named(object, kinds::policy), ClusterEvent::ClusterPolicy),
            self.watch_all(namespace, ClusterEvent::Namespace),
            self.watch_all(|object| named(object, vpa_without_advice), ClusterEvent::Vpa),
            self.watch_all(|object| named(object, hpa::hpa), ClusterEvent::Hpa),
            self.watch_all(|object| named(object, autoscaling::limit_range), ClusterEvent::LimitRange),
            self.watch_all(
                |object| named(object, |size| workload_sizes::workload_size(size).into()),
                ClusterEvent::WorkloadSize,
            ),
            self.watch_all(|object| named(object, refusals::quota), ClusterEvent::Quota),
            self.watch_all(|object| named(object, moves::budget), ClusterEvent::Budget),
            self.watch_all(|object| named(object, |node| Node::from(node).allocatable), ClusterEvent::Node),
            self.watch_pauses().map(ClusterEvent::Pause).boxed(),
            watch(Api::all(self.watch_client.clone()), refused, refusals::failed_create)
                .map(ClusterEvent::FailedCreate)
                .boxed(),
        ])
    }

    pub async fn hpas(&self, namespace: Option<&str>) -> Result<Vec<Named<Hpa>>, CallError> {
        self.list_named(namespace, hpa::hpa).await
    }

    pub async fn budgets(&self, namespace: Option<&str>) -> Result<Vec<Named<Budget>>, CallError> {
        self.list_named(namespace, moves::budget).await
    }

    /// False too if the caller may not know.
    pub async fn lacks_namespace(&self, name: &str) -> bool {
        !is_name(name) || matches!(self.api::<NamespaceSpec>(None).get_opt(name).await, Ok(None))
    }

    fn watch_all<K: Kind, T: 'static>(
        &self,
        convert: fn(Object<K>) -> T,
        fact: fn(WatchEvent<T>) -> ClusterEvent,
    ) -> BoxStream<'static, ClusterEvent> {
        self.watch(None, watcher::Config::default(), convert).map(fact).boxed()
    }
}
