//! The fields of a Pod and of a Node, as the API server sends them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeAffinity;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::object::{Kind, Object};
use super::resource_list::ResourceList;
use crate::model::policy::Selector;
use crate::model::{Node, Quantities, Resources, Time};

/// A Pod's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub affinity: Affinity,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub overhead: ResourceList,
    pub resources: Option<Sides>,
    pub resource_claims: Option<Vec<IgnoredAny>>,
    pub priority: i32,
    pub preemption_policy: Option<String>,
    pub runtime_class_name: Option<String>,
    pub restart_policy: Option<String>,
    pub volumes: Vec<Volume>,
}

impl PodSpec {
    /// Those in `spec.resources`.
    pub fn own_requests(&self) -> Option<&ResourceList> {
        self.resources.as_ref()?.requests.as_ref()
    }

    /// Init containers first.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }
}

impl Kind for PodSpec {
    const NAMES: [&'static str; 4] = ["", "v1", "Pod", "pods"];
    type Status = PodStatus;
}

/// A Pod's `affinity`, as far as it rules nodes out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Option<Box<NodeAffinity>>,
    pub pod_anti_affinity: AntiAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AntiAffinity {
    pub required_during_scheduling_ignored_during_execution: Vec<AntiAffinityTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AntiAffinityTerm {
    pub label_selector: Option<Selector>,
    pub topology_key: String,
}

/// One of a container's `ports`. The API server fills in `hostPort` for a Pod in the host's network.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub host_port: i32,
}

/// A container in a Pod's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub resources: Sides,
    pub resize_policy: Vec<ResizePolicy>,
    pub restart_policy: Option<String>,
    pub restart_policy_rules: Vec<RestartRule>,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub ports: Vec<Port>,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
    pub startup_probe: Option<Probe>,
}

impl Container {
    /// For an init container.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

/// A `resources` field, in which a missing list differs from an empty one.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Sides {
    pub requests: Option<ResourceList>,
    pub limits: Option<ResourceList>,
}

impl Sides {
    pub fn has_fraction(&self) -> bool {
        self.requests.iter().chain(&self.limits).any(|list| list.has_fraction)
    }

    /// The names of the lists that it has.
    pub fn present(&self) -> Vec<&'static str> {
        let sides = [("requests", self.requests.is_some()), ("limits", self.limits.is_some())];
        sides.into_iter().filter_map(|(side, is_there)| is_there.then_some(side)).collect()
    }

    pub fn sizes(&self) -> Resources {
        let read = |list: Option<&ResourceList>| list.map(|list| list.quantities).unwrap_or_default();
        Resources { requests: read(self.requests.as_ref()), limits: read(self.limits.as_ref()) }
    }
}

/// A container's rule for restarting after some exit codes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartRule {
    pub action: String,
    pub exit_codes: Option<ExitCodes>,
}

/// The exit codes that a rule is about.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExitCodes {
    pub operator: String,
    pub values: Vec<i32>,
}

/// A volume, or one source of a projected volume, as far as it has data or files of the downward API.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    #[serde(rename = "downwardAPI")]
    pub downward_api: DownwardFiles,
    pub projected: Projection,
    pub empty_dir: Option<EmptyDir>,
    pub host_path: Option<IgnoredAny>,
    pub ephemeral: Option<IgnoredAny>,
    pub persistent_volume_claim: Option<IgnoredAny>,
}

/// A volume's `emptyDir`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EmptyDir {
    pub medium: String,
}

/// A volume's `downwardAPI`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DownwardFiles {
    pub items: Vec<VariableSource>,
}

/// A volume's `projected`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Projection {
    pub sources: Option<Vec<Volume>>,
}

/// The timing of a probe. The API server fills in both fields.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub period_seconds: u32,
    pub failure_threshold: u32,
}

/// An environment variable of a container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Option<VariableSource>,
}

/// A variable's `valueFrom`, or a file of the downward API.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VariableSource {
    pub resource_field_ref: Option<Box<ResourceField>>,
}

/// A request or a limit, as the downward API gives it to a program.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceField {
    pub container_name: String,
    pub resource: String,
    pub divisor: String,
}

/// Whether a change of one resource restarts the container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResizePolicy {
    pub resource_name: String,
    pub restart_policy: String,
}

/// A Pod's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub start_time: Option<Time>,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    pub resources: Option<Resources>,
    pub allocated_resources: Option<Quantities>,
    pub extended_resource_claim_status: Option<IgnoredAny>,
}

/// An entry in any object's `status.conditions`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
    pub observed_generation: Option<i64>,
}

/// The conditions that are true.
pub fn holding(conditions: &[Condition]) -> impl Iterator<Item = &Condition> {
    conditions.iter().filter(|condition| condition.status == "True")
}

/// The kubelet's report on one container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
    pub resources: Option<Resources>,
    pub allocated_resources: Option<Quantities>,
}

/// A container's `state` or `lastState`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ContainerState {
    pub waiting: Option<Waiting>,
    pub running: Option<Run>,
    pub terminated: Option<Run>,
}

/// Why a container does not run yet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

/// One run of a container, under way or ended.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub exit_code: i32,
    pub reason: String,
}

impl Run {
    /// 128 and the number of `SIGKILL`.
    const KILLED: i32 = 137;

    pub fn is_oom_kill(&self) -> bool {
        self.reason == "OOMKilled"
    }

    pub fn is_plain_sigkill(&self) -> bool {
        self.exit_code == Self::KILLED && !self.is_oom_kill()
    }
}

/// Names the kind Node. Nothing in its `spec` is read.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeSpec {}

impl From<Object<NodeSpec>> for Node {
    fn from(node: Object<NodeSpec>) -> Self {
        let reports =
            |kinds: &[&str]| holding(&node.status.conditions).any(|condition| kinds.contains(&&*condition.kind));
        let defers_resizes = reports(&["DiskPressure", "PIDPressure"]);
        Self {
            allocatable: node.status.allocatable.amounts(),
            memory_capacity: node.status.capacity.amounts().memory,
            under_pressure: defers_resizes || reports(&["MemoryPressure"]),
            defers_resizes,
            has_swap: node.status.node_info.swap.is_some(),
        }
    }
}

impl Kind for NodeSpec {
    const NAMES: [&'static str; 4] = ["", "v1", "Node", "nodes"];
    type Status = NodeStatus;
}

/// A Node's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub allocatable: Quantities,
    pub capacity: Quantities,
    pub conditions: Vec<Condition>,
    pub node_info: NodeInfo,
}

/// A Node's `status.nodeInfo`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    /// It is there only if the node has swap.
    pub swap: Option<IgnoredAny>,
}
