//! The cluster's Pods by namespace, so that a change in one namespace costs no look at the Pods of the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::policy::PodMetadata;

/// Each namespace's Pods are sorted by name. That takes a pointer for each Pod, where a `Store` would also take a key.
#[derive(Debug, Default)]
pub struct PodIndex(BTreeMap<String, Vec<Arc<PodMetadata>>>);

impl PodIndex {
    /// It takes the place of any Pod of the same name.
    pub fn insert(&mut self, pod: Arc<PodMetadata>) {
        let pods = self.0.entry(pod.id.namespace.clone()).or_default();
        match pods.binary_search_by(|other| other.id.name.cmp(&pod.id.name)) {
            Ok(place) => pods[place] = pod,
            Err(place) => pods.insert(place, pod),
        }
    }

    pub fn remove(&mut self, pod: &PodMetadata) {
        let Some(pods) = self.0.get_mut(&pod.id.namespace) else { return };
        if let Ok(place) = pods.binary_search_by(|other| other.id.name.cmp(&pod.id.name)) {
            pods.remove(place);
        }
        if pods.is_empty() {
            self.0.remove(&pod.id.namespace);
        }
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &PodMetadata> + use<'_> {
        self.0.get(namespace).into_iter().flatten().map(Arc::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = &PodMetadata> {
        self.0.values().flatten().map(Arc::as_ref)
    }
}

impl FromIterator<Arc<PodMetadata>> for PodIndex {
    fn from_iter<Pods: IntoIterator<Item = Arc<PodMetadata>>>(pods: Pods) -> Self {
        let mut index = Self::default();
        for pod in pods {
            index.insert(pod);
        }
        index
    }
}
