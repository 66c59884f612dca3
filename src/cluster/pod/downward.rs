//! The values of a Pod's size that its containers read through the downward API.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::wire::{Container, PodSpec, VariableSource};
use crate::model::{Field, POD_LEVEL};

/// By the container whose value it is, which need not be the one that reads it.
pub fn of(spec: &PodSpec) -> BTreeMap<String, BTreeSet<Field>> {
    let containers = || spec.all_containers();
    let variables = containers().flat_map(|container| {
        container.env.iter().filter_map(move |variable| Some((container.name.as_str(), variable.value_from.as_ref()?)))
    });
    let volumes = spec.volumes.iter().flat_map(|volume| volume.projected.sources.iter().flatten().chain([volume]));
    let files = volumes.flat_map(|volume| &volume.downward_api.items).map(|file| ("", file));

    let mut read = BTreeMap::<_, BTreeSet<_>>::new();
    for (reader, VariableSource { resource_field_ref }) in variables.chain(files) {
        let Some(reference) = resource_field_ref else { continue };
        let name = if reference.container_name.is_empty() { reader } else { &reference.container_name };
        if let Some((container, field)) =
            containers().find(|each| each.name == name).zip(reference.resource.parse().ok())
        {
            let name = if inherits(container, field) { POD_LEVEL } else { name };
            read.entry(name.to_owned()).or_default().insert(field);
        }
    }
    read
}

/// A container that has no limit is given its Pod's.
fn inherits(container: &Container, field: Field) -> bool {
    let limits = container.resources.sizes().limits;
    (field == Field::CpuLimit && limits.cpu.is_none()) || (field == Field::MemoryLimit && limits.memory.is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_and_files_are_found_under_the_container_whose_value_they_read() {
        let read =
            |container, resource| json!({"resourceFieldRef": {"containerName": container, "resource": resource}});
        let env = [read("", "requests.memory"), read("proxy", "requests.cpu"), read("", "limits.cpu")];
        let spec = json!({
            "containers": [
                {"name": "app", "env": env.map(|source| json!({"valueFrom": source}))},
                {"name": "proxy", "resources": {"limits": {"memory": "1Gi"}}},
            ],
            "volumes": [
                {"downwardAPI": {"items": [read("proxy", "limits.memory"), read("app", "limits.ephemeral-storage")]}},
                {"projected": {"sources": [{"secret": {}}, {"downwardAPI": {"items": [read("app", "requests.cpu")]}}]}},
            ],
        });
        let wanted = json!({
            "Pod": ["limits.cpu"],
            "app": ["requests.cpu", "requests.memory"],
            "proxy": ["requests.cpu", "limits.memory"],
        });
        assert_eq!(json!(of(&serde_json::from_value(spec).unwrap())), wanted);
    }
}
