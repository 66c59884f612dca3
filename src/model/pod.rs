//! A Pod, reduced to what a resize depends on.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::time::Duration;

use super::{
    Amounts, AnnotationMistake, Annotations, Bytes, Container, Kueue, MilliCpu, Quantities, Reason, Resources, Role,
    RuntimeReport, Runtimes, Sizes, TemplateRecord, Time, Uid, Unit, UsageReport, Verdict,
};

/// Names a Pod in calls and messages. The UID tells it from a namesake.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodId {
    pub uid: Uid,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for PodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A Pod's spec and status, as last heard from the API server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Pod {
    pub id: PodId,
    pub node: Option<String>,
    pub generation: i64,
    pub phase: Phase,
    pub priority: i32,
    /// `preemptionPolicy: Never`.
    pub never_preempts: bool,
    pub owner: Option<Owner>,
    pub kueue: Option<Kueue>,
    pub runtime_class: Option<String>,
    /// Init containers first, in their order. The Pod's own size, if it has one, comes last.
    pub containers: Vec<Container>,
    pub overhead: Amounts,
    /// The limit of the Pod's cgroup on huge pages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    /// It has DRA claims, which the kubelet may add to its cgroup limits.
    pub has_resource_claims: bool,
    /// For how long its containers can stand still before a liveness probe restarts one. `None` if they have none.
    pub tolerated_pause: Option<Duration>,
    /// Its condition `Ready`, which waits for readiness gates too, is not true.
    pub awaits_readiness: bool,
    /// It is being removed by an eviction through the API, a preemption or a taint.
    pub is_disrupted: bool,
    /// Why it must not be moved to another node, as far as the Pod itself shows.
    pub anchor: Option<Anchor>,
    pub kubelet: Kubelet,
    pub annotations: Annotations,
    pub annotation_mistakes: Vec<AnnotationMistake>,
    /// The agent's condition that is true.
    pub condition: Option<Verdict>,
}

/// What ties a Pod to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Anchor {
    #[strum(to_string = "it has data on its node or on a claimed volume")]
    Data,
    #[strum(to_string = "it is marked as not to be disrupted")]
    Mark,
    #[strum(to_string = "it selects its node by name")]
    NodeName,
}

/// A Pod's `status.phase`, or that it is being deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Terminating,
    Succeeded,
    Failed,
    Unknown,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

/// A controller. A static Pod's is its `Node`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

/// What the kubelet says about the Pod and its resize.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kubelet {
    pub version: KubeletVersion,
    pub admitted_at: Option<Time>,
    /// What it counts in place of `spec.resources.requests`, for the resources that are named there: the greater of the
    /// admitted and the applied value. These include the overhead, and the kubelet adds it once more.
    pub allocated: Option<Quantities>,
    /// Absent before Kubernetes 1.34.
    pub observed_generation: Option<i64>,
    /// `PodResizePending`.
    pub refusal: Option<Refusal>,
    /// `PodResizeInProgress`.
    pub actuation: Actuation,
    /// When either of them last changed.
    pub since: Option<Time>,
}

/// Whether the kubelet resizes a Pod's own size and a running init container. Its report on any Pod shows that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KubeletVersion {
    /// It has not reported on the Pod yet.
    #[default]
    Unknown,
    Before1_36,
    From1_36,
}

/// The kubelet's `PodResizePending` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// `Deferred` or `Infeasible`.
    pub verdict: Verdict,
    pub generation: Option<i64>,
}

/// The kubelet's `PodResizeInProgress` condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Actuation {
    #[default]
    Idle,
    Busy,
    Error(String),
}

/// A Pod's quality-of-service class, which a resize may not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Qos {
    Guaranteed,
    Burstable,
    BestEffort,
}

impl Qos {
    pub fn of(sizes: &Sizes) -> Self {
        let fixed = |r: &Resources| r.requests == r.limits && r.limits.cpu.is_some() && r.limits.memory.is_some();
        if sizes.values().all(|resources| *resources == Resources::default()) {
            Self::BestEffort
        } else if sizes.pod_level().map_or_else(|| sizes.values().all(fixed), |own| fixed(&own)) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }
}

impl Pod {
    pub fn usage_report(&self) -> Option<UsageReport> {
        UsageReport::parse(self.annotations.usage.as_ref()?, &self.id.uid)?.since(self.annotations.reset)
    }

    /// The sizes that the Pod's user chose, as far as the agent or the admission policy has said.
    pub fn baseline(&self) -> Sizes {
        let records = self.annotations.template.as_deref().map(TemplateRecord::parse_all).unwrap_or_default();
        let chosen = records.into_iter().filter_map(|record| Some((record.container, record.given?.chosen)));
        self.status().map_or_else(|| self.spec().with(&chosen.collect()), |status| status.baseline)
    }

    /// What the agent has published on the containers' heaps.
    pub fn runtimes(&self) -> Runtimes {
        let report = self.annotations.runtime.as_ref().and_then(|text| RuntimeReport::parse(text, &self.id.uid));
        report.map(|report| report.containers).unwrap_or_default()
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    pub fn spec(&self) -> Sizes {
        self.containers.iter().map(|container| (container.name.clone(), container.spec)).collect()
    }

    pub fn applied(&self) -> Sizes {
        self.containers.iter().map(|container| (container.name.clone(), container.applied())).collect()
    }

    /// The kubelet exempts such a Pod from swap, and from its refusals under pressure.
    pub fn is_critical(&self) -> bool {
        self.priority >= 2_000_000_000
    }

    /// Whether nothing in the Pod itself speaks against a move.
    pub fn can_leave_its_node(&self) -> bool {
        self.anchor.is_none() && !self.is_critical() && self.kueue.is_none() && self.pod_level().is_none()
    }

    /// The Pod's size as a `LimitRange` of the type `Pod` sees it.
    pub fn total(&self, sizes: &Sizes) -> Resources {
        let side = |pick: fn(Resources) -> Quantities| {
            let of = |container: &Container| pick(sizes.of(&container.name)).amounts();
            let cpu = self.at_once(|container| Some(of(container).cpu));
            let memory = self.at_once(|container| Some(of(container).memory));
            pick(sizes.pod_level().unwrap_or_default()).or(Quantities { cpu, memory }.without_zeros())
        };
        Resources { requests: side(|size| size.requests), limits: side(|size| size.limits) }
    }

    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == kind)
    }

    /// The kubelet's formula: the most that is ever needed at once, overhead aside.
    pub(super) fn at_once<U: Copy + Ord + Default + Add<Output = U>>(
        &self,
        value: impl Fn(&Container) -> Option<U>,
    ) -> Option<U> {
        let mut sidecars = U::default();
        let mut mains = U::default();
        let mut init = U::default();
        for container in self.real_containers() {
            let value = value(container)?;
            match container.role {
                Role::Init => init = init.max(sidecars + value),
                Role::Sidecar => sidecars = sidecars + value,
                Role::Main => mains = mains + value,
            }
        }
        Some(init.max(sidecars + mains))
    }

    /// The Pod cgroup's limit, given each container's. It has none unless the Pod or every container has one.
    pub fn limit<U: Unit>(&self, limit: impl Fn(&Container) -> Option<U>) -> Option<U> {
        let without_overhead = match self.pod_level_with_limit::<U>() {
            Some(own) => limit(own),
            None => self.at_once(limit),
        };
        Some(without_overhead? + U::part(self.overhead))
    }

    /// The room that the Pod takes, given each container's requests.
    pub fn room(&self, requests: impl Fn(&Container) -> Amounts) -> Amounts {
        let own = self.pod_level().map(&requests).unwrap_or_default();
        let own = Quantities { cpu: Some(own.cpu), memory: Some(own.memory) }.without_zeros();
        let cpu: Option<MilliCpu> = own.cpu.or_else(|| self.at_once(|container| Some(requests(container).cpu)));
        let memory: Option<Bytes> = own.memory.or_else(|| self.at_once(|container| Some(requests(container).memory)));
        Quantities { cpu, memory }.amounts() + self.overhead
    }

    pub fn room_for(&self, sizes: &Sizes) -> Amounts {
        self.room(|container| sizes.of(&container.name).requests.amounts())
    }

    pub fn room_desired(&self) -> Amounts {
        self.room(|container| container.spec.requests.amounts())
    }

    /// What the kubelet counts against other Pods' resizes.
    pub fn room_held(&self) -> Amounts {
        if self.phase.has_ended() {
            return Amounts::default();
        }
        self.room(|container| {
            let allocated = container.allocated.unwrap_or(container.applied().requests);
            allocated.amounts().max(container.reported.unwrap_or_default().requests.amounts())
        })
    }

    /// The same, where the kubelet reports what it has allocated to the whole Pod. A Pod-level request in the spec
    /// may be one that it has refused.
    pub fn room_counted(&self) -> Amounts {
        let held = self.room_held();
        let Some(allocated) = self.kubelet.allocated.filter(|_| !self.phase.has_ended()) else { return held };
        Amounts {
            cpu: allocated.cpu.map_or(held.cpu, |cpu| cpu + self.overhead.cpu),
            memory: allocated.memory.map_or(held.memory, |memory| memory + self.overhead.memory),
        }
    }

    /// The kubelet's refusal, unless it is about an earlier spec.
    pub fn refusal(&self) -> Option<&Verdict> {
        let refusal = self.kubelet.refusal.as_ref()?;
        let outdated = refusal.generation.is_some_and(|generation| generation < self.generation);
        (!outdated).then_some(&refusal.verdict)
    }

    /// While the kubelet calls any spec `Infeasible`, a `ResourceQuota` counts only what the kubelet has applied, and
    /// so lets every patch pass.
    pub fn evades_quota(&self) -> bool {
        self.kubelet.refusal.as_ref().is_some_and(|refusal| refusal.verdict.reason == Reason::Infeasible)
    }

    /// Whether the kubelet has seen the spec of `generation`, as far as it tells.
    pub fn kubelet_has_seen(&self, generation: i64) -> bool {
        self.kubelet.observed_generation.is_none_or(|seen| seen >= generation)
    }

    /// Whether the kubelet has found room for the present spec.
    pub fn is_admitted(&self) -> bool {
        let allocated = |c: &Container| c.allocated.is_none_or(|allocated| allocated == c.spec.requests);
        self.kubelet_has_seen(self.generation) && self.refusal().is_none() && self.containers.iter().all(allocated)
    }

    pub fn is_resized_from(&self, old: &Self) -> bool {
        old.containers.iter().map(|container| container.spec).ne(self.containers.iter().map(|container| container.spec))
    }

    /// Whether the kubelet's account differs from the spec.
    pub fn is_resizing(&self) -> bool {
        let is_resizable = |container: &&Container| container.role != Role::Init || container.running.is_some();
        self.containers.iter().filter(is_resizable).any(|container| container.applied() != container.spec)
    }

    /// Whether the kubelet has applied the present spec, and has nothing left to do.
    pub fn kubelet_agrees(&self) -> bool {
        !self.is_resizing()
            && self.kubelet_has_seen(self.generation)
            && self.refusal().is_none()
            && self.kubelet.actuation == Actuation::Idle
    }
}
