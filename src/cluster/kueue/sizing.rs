//! The sizes of a charge's Workload. Kueue fills in a namespace's LimitRange defaults and checks its bounds, as if the
//! Workload were a Pod. It counts Pod-level requests in place of the containers'.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::object::Kind;
use crate::model::{Amounts, quantity};

/// A quantity of any resource, ordered by its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Amount {
    thousandths: u64,
    text: String,
}

impl From<String> for Amount {
    fn from(text: String) -> Self {
        Self { thousandths: quantity::stored_cpu(&text).unwrap_or_default().0, text }
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.text
    }
}

/// Amounts by the name of their resource.
type ResourceList = BTreeMap<String, Amount>;

/// A LimitRange with all its resources, not only CPU and memory.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ranges {
    limits: Option<Vec<Range>>,
}

impl Kind for Ranges {
    const NAMES: [&'static str; 4] = ["", "v1", "LimitRange", "limitranges"];
    type Status = IgnoredAny;
}

/// A `LimitRange`'s bounds and defaults for one type of object, for any resource.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Range {
    #[serde(rename = "type")]
    kind: String,
    min: ResourceList,
    max: ResourceList,
    default: ResourceList,
    default_request: ResourceList,
}

fn of_kind<'a>(all: &'a [Ranges], kind: &str) -> Vec<&'a Range> {
    all.iter().flat_map(|ranges| ranges.limits.iter().flatten()).filter(|range| range.kind == kind).collect()
}

fn raised(amount: Amount, resource: &str, ranges: &[&Range]) -> Amount {
    ranges.iter().filter_map(|range| range.min.get(resource).cloned()).fold(amount, Amount::max)
}

fn lowered(amount: Amount, resource: &str, ranges: &[&Range]) -> Amount {
    ranges.iter().filter_map(|range| range.max.get(resource).cloned()).fold(amount, Amount::min)
}

/// The resources that a charge's Workload asks for.
pub struct Sizing {
    /// The `resources` of the Workload's one container.
    pub container: Value,
    /// Its Pod-level `resources`, where the container's bounds leave no other way to name the growth.
    pub pod: Option<Value>,
}

pub fn sizing(growth: Amounts, ranges: &[Ranges]) -> Sizing {
    let for_containers = of_kind(ranges, "Container");
    let for_pods = of_kind(ranges, "Pod");
    let grown = [("cpu", growth.cpu.to_string()), ("memory", growth.memory.to_string())];
    let grown = grown.map(|(resource, text)| (resource.to_owned(), Amount::from(text)));
    let mut wanted: ResourceList = grown.into_iter().filter(|(_, amount)| amount.thousandths > 0).collect();
    // Only a value of its own keeps a default out.
    let defaulted: BTreeSet<_> =
        for_containers.iter().flat_map(|range| range.default.keys().chain(range.default_request.keys())).collect();
    for resource in defaulted {
        wanted.entry(resource.clone()).or_insert_with(|| "0".to_owned().into());
    }

    let mut container = ResourceList::new();
    let mut pod = ResourceList::new();
    for (resource, amount) in wanted {
        let charged = raised(amount, &resource, &for_pods);
        let allowed = lowered(raised(charged.clone(), &resource, &for_containers), &resource, &for_containers);
        if allowed.thousandths != charged.thousandths && matches!(&*resource, "cpu" | "memory") {
            pod.insert(resource.clone(), charged);
        }
        container.insert(resource, allowed);
    }
    Sizing {
        // A limit that equals its request suits every ratio.
        container: json!({"requests": container, "limits": container}),
        pod: (!pod.is_empty()).then(|| json!({"requests": pod})),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bytes, MilliCpu};

    /// The container's requests and the Pod's, for 300m more. Each range is a LimitRange of its own.
    fn sized(ranges: &[Value]) -> Value {
        let read = |range: &Value| serde_json::from_value(json!({"limits": [range]})).unwrap();
        let ranges: Vec<Ranges> = ranges.iter().map(read).collect();
        let Sizing { container, pod } = sizing(Amounts { cpu: MilliCpu(300), memory: Bytes::ZERO }, &ranges);
        assert_eq!(container["requests"], container["limits"]);
        json!([container["requests"], pod.unwrap_or_default()["requests"]])
    }

    #[test]
    fn with_no_range_the_container_asks_for_the_growth() {
        assert_eq!(sized(&[]), json!([{"cpu": "300m"}, null]));
    }

    #[test]
    fn no_default_is_charged() {
        let default = json!({"cpu": "100m", "memory": "256Mi"});
        let range = json!({"type": "Container", "default": default, "defaultRequest": {"ephemeral-storage": "1Gi"}});
        assert_eq!(sized(&[range]), json!([{"cpu": "300m", "memory": "0", "ephemeral-storage": "0"}, null]));
    }

    #[test]
    fn the_container_keeps_to_the_tightest_bounds_and_the_pod_names_the_growth() {
        let least = json!({"cpu": "500m", "memory": "64Mi"});
        let low = json!({"type": "Container", "min": least, "defaultRequest": least});
        let higher = json!({"type": "Container", "min": {"cpu": "1"}});
        assert_eq!(sized(&[higher, low]), json!([{"cpu": "1", "memory": "64Mi"}, {"cpu": "300m", "memory": "0"}]));
        let most = json!({"type": "Container", "max": {"cpu": "200m"}, "default": {"cpu": "200m"}});
        assert_eq!(sized(&[most]), json!([{"cpu": "200m"}, {"cpu": "300m"}]));
    }

    #[test]
    fn a_pods_minimum_raises_the_charge_and_its_maximum_never_lowers_it() {
        let least = json!({"type": "Pod", "min": {"cpu": "500m", "memory": "1Gi"}});
        assert_eq!(sized(&[least]), json!([{"cpu": "500m"}, null]));
        assert_eq!(sized(&[json!({"type": "Pod", "max": {"cpu": "100m"}})]), json!([{"cpu": "300m"}, null]));
    }
}
