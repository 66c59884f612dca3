//! From the containers of a Pod's spec to their [`Launch`]es.

use std::collections::BTreeMap;

use crate::cluster::wire::{Container, PodSpec, Variable};
use crate::model::{Bytes, EnvValue, Launch, quantity};

/// By container. Only a launch that has a memory setting is kept, because an environment can be large.
pub fn of(spec: &PodSpec) -> BTreeMap<String, Launch> {
    let containers = || spec.all_containers();
    let read = |container: &Container| {
        let variable = |variable: &Variable| Some((variable.name.clone(), value(variable, container, containers())?));
        let launch = Launch {
            command: container.command.iter().chain(&container.args).cloned().collect(),
            environment: container.env.iter().filter_map(variable).collect(),
        };
        let has_setting = !launch.memory_settings(container.resources.sizes()).is_empty();
        has_setting.then(|| (container.name.clone(), launch))
    };
    containers().filter_map(read).collect()
}

/// `None` if the value is in another object, such as a `ConfigMap`, or is not about memory.
fn value<'a>(variable: &Variable, own: &Container, mut all: impl Iterator<Item = &'a Container>) -> Option<EnvValue> {
    let Some(source) = &variable.value_from else { return Some(EnvValue::Text(variable.value.clone())) };
    let field = source.resource_field_ref.as_ref()?;
    // The API server writes a divisor that was left out as "0".
    let divisor = quantity::stored_memory(&field.divisor).unwrap_or_default().max(Bytes(1));
    let other = all.find(|other| other.name == field.container_name && other.name != own.name);
    let fixed = |bytes: Option<Bytes>| Some(EnvValue::Text(bytes?.scaled(1, divisor.0).0.to_string()));
    match (field.resource.as_str(), other) {
        ("limits.memory", None) => Some(EnvValue::MemoryLimit { divisor }),
        ("requests.memory", None) => Some(EnvValue::MemoryRequest { divisor }),
        ("limits.memory", Some(other)) => fixed(other.resources.sizes().limits.memory),
        ("requests.memory", Some(other)) => fixed(other.resources.sizes().requests.memory),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Limit;

    #[test]
    fn the_downward_api_is_read_with_its_divisor_and_its_container() {
        for (field, mib) in [
            (json!({"resource": "limits.memory", "divisor": "0"}), Some(1024)),
            (json!({"resource": "limits.memory", "containerName": "app"}), Some(1024)),
            (json!({"resource": "requests.memory", "divisor": "2"}), Some(256)),
            (json!({"resource": "limits.memory", "containerName": "other"}), Some(64)),
            (json!({"resource": "limits.cpu"}), None),
        ] {
            let env = json!([
                {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}},
                {"name": "GOMEMLIMIT", "valueFrom": {"resourceFieldRef": field}},
            ]);
            let resources = json!({"requests": {"memory": "512Mi"}, "limits": {"memory": "1Gi"}});
            let other = json!({"name": "other", "resources": {"limits": {"memory": "64Mi"}}});
            let spec = json!({"containers": [{"name": "app", "env": env, "resources": resources}, other]});
            let spec: PodSpec = serde_json::from_str(&spec.to_string()).unwrap();
            let sizes = spec.containers[0].resources.sizes();
            let found: Vec<_> = of(&spec).values().map(|launch| launch.memory_settings(sizes)[0].bytes).collect();
            assert_eq!(found, Vec::from_iter(mib.map(Bytes::mib).map(Limit::At)), "{field}");
        }
    }
}
