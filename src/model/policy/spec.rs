//! The `spec` of a policy. The doc comments of fields are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::{BoostBlock, RescueBlock, RuntimeBlock, YieldBlock};
use super::right_size::RightSizeBlock;
use super::selector::Selector;
use super::{ControllerKind, schema};

/// Which Pods the policy governs, and what the agent does for them. Every field is optional. Block by block, a Pod's
/// own annotation beats a ResizePolicy, which beats a ClusterResizePolicy. Among policies of one kind the oldest wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicySpec {
    /// Selects Pods by their labels. Without it, the policy governs every Pod.
    #[serde(default)]
    #[schemars(skip_serializing_if = "never_shown")]
    pub selector: Selector,
    /// Whether the API server refuses to lower a memory limit under the container's recent peak.
    pub guard: Option<bool>,
    #[serde(flatten)]
    pub blocks: ContainerBlocks,
    /// Further kinds of controller whose Pods may be boosted and right-sized. Some operators replace a Pod that is
    /// resized, so their Pods get only advice and memory rescue until they are named here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub controllers: Vec<ControllerKind>,
    /// Exceptions for the containers of these names. A block here replaces the whole block above.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub containers: Vec<ContainerException>,
}

impl PolicySpec {
    /// The first contradiction in it, with the names of the fields.
    pub fn mistake(&self) -> Option<String> {
        let named = self.containers.iter().map(|each| (format!("containers[{}].", each.name), each.blocks));
        let mut all = [(String::new(), self.blocks)].into_iter().chain(named);
        all.find_map(|(path, blocks)| Some(format!("spec.{path}{}", blocks.right_size?.mistake()?)))
    }
}

/// Which Pods the policy governs, and what the agent does for them. Every field is optional. Block by block, a Pod's
/// own annotation beats a ResizePolicy, which beats a ClusterResizePolicy. Among policies of one kind the oldest wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPolicySpec {
    /// Selects namespaces by their labels. Without it, the policy governs every namespace that the agent serves.
    #[serde(default)]
    #[schemars(skip_serializing_if = "never_shown")]
    pub namespace_selector: Selector,
    #[serde(flatten)]
    pub common: PolicySpec,
}

/// Keeps a default out of the schema, or the API server would write it into every policy.
fn never_shown(_: &Selector) -> bool {
    true
}

// The blocks that can differ from container to container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerBlocks {
    pub rescue: Option<RescueBlock>,
    pub boost: Option<BoostBlock>,
    #[serde(rename = "rightSize")]
    pub right_size: Option<RightSizeBlock>,
    #[serde(rename = "yield")]
    pub yields: Option<YieldBlock>,
    pub runtime: Option<RuntimeBlock>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContainerException {
    /// The name of a container or a sidecar, or "Pod" for the Pod's own size. A Pod that has none of this name is not affected.
    #[schemars(schema_with = "schema::container_name")]
    pub name: String,
    #[serde(flatten)]
    pub blocks: ContainerBlocks,
}
