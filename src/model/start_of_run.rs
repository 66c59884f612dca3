//! What a Pod itself tells of how a container's present run started.

use super::{Bytes, Container, Instance, Pod, Start};

impl Start {
    /// `None` if the container is not running.
    pub fn from_pod(pod: &Pod, container: &Container) -> Option<Self> {
        let instance = container.running.as_ref()?;
        let status = pod.status();
        let known = status.as_ref().and_then(|status| status.starts.get(&container.name));
        if let Some(known) = known.filter(|known| known.is_of(instance)) {
            return Some(known.clone());
        }
        let resized_since = status.as_ref().filter(|status| status.since > instance.started);
        let before = resized_since.map(|status| &status.previous).filter(|sizes| sizes.contains_key(&container.name));
        Some(Self {
            run: Instance::short_id(&instance.id).into(),
            size: before.unwrap_or(&pod.applied()).in_effect(&container.name),
            peak: known.map_or(Bytes::ZERO, |earlier| earlier.peak),
            lasting: known.and_then(|earlier| earlier.lasting),
            inferred: known.is_some_and(|earlier| earlier.inferred),
        })
    }

    pub fn is_of(&self, instance: &Instance) -> bool {
        Instance::short_id(&instance.id) == self.run
    }
}
