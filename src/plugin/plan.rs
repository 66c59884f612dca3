//! What `kubectl resize set` is about to ask for.

use crate::model::{Pod, Sizes, TemplateRecord};

/// The resize of one Pod.
pub struct Plan {
    pub pod: Pod,
    /// Only what the user named.
    pub changes: Sizes,
    /// The whole spec, with the changes.
    pub target: Sizes,
}

/// The sizes that the Pod's user chose, as far as the agent or the admission policy has said.
pub fn baseline(pod: &Pod) -> Sizes {
    let records = pod.annotations.template.as_deref().map(TemplateRecord::parse_all).unwrap_or_default();
    let chosen = records.into_iter().filter_map(|record| Some((record.container, record.given?.chosen)));
    pod.status().map_or_else(|| pod.spec().with(&chosen.collect()), |status| status.baseline)
}
