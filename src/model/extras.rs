//! What the agent reads on a Pod beyond [`Pod`], whose shape is public and fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{
    AnnotationMistake, Bytes, CallError, Container, Field, HarmReport, Launch, Lifecycle, News, Pod, Quantities, Role,
    Time,
};

const UNPROBED_START: Duration = Duration::from_secs(30);

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodExtras {
    /// It has DRA claims, which the kubelet may add to its cgroup limits.
    pub has_resource_claims: bool,
    /// A VPA, or another booster, has raised its CPU for the start, and will put the sizes back.
    pub is_boosted_by_vpa: bool,
    /// What the kubelet counts in place of `spec.resources.requests`, for the resources that are named there: the
    /// greater of the admitted and the applied value. These include the overhead, and the kubelet adds it once more.
    pub allocated: Option<Quantities>,
    pub kubelet: KubeletVersion,
    /// The limit of the Pod's cgroup on huge pages, by page size.
    pub hugepages: BTreeMap<Bytes, Bytes>,
    /// The containers that have ended, and will not start again.
    pub finished: BTreeSet<String>,
    /// The text of `resize-agent/rescue`.
    pub rescue_status: Option<String>,
    /// The text of `resize-agent/policy`.
    pub policy: Option<String>,
    /// The texts of `resize-agent/usage`, `resize-agent/template` and `resize-agent/reserve`.
    pub usage: Option<String>,
    pub template: Option<String>,
    pub reserve: Option<String>,
    pub harm: Option<HarmReport>,
    /// `resize-agent/guard` is false, which unlike its absence overrides a policy.
    pub declines_guard: bool,
    pub lifecycle: Lifecycle,
    /// By container, in a Pod that has a controller.
    pub images: BTreeMap<String, String>,
    /// How each container that has a memory setting is started.
    pub launches: BTreeMap<String, Launch>,
    /// The containers that run and are not ready.
    pub unready: Vec<String>,
    /// The containers that have no readiness or startup probe, and so are ready as soon as they run.
    pub unprobed: BTreeSet<String>,
    /// Its condition `Ready`, which waits for readiness gates too, is not true.
    pub awaits_readiness: bool,
    /// It is being removed by an eviction through the API, a preemption or a taint.
    pub is_disrupted: bool,
    /// By container: the values of its size that any container reads through the downward API.
    pub downward: BTreeMap<String, BTreeSet<Field>>,
    /// For how long its containers can stand still before a liveness probe restarts one. `None` if they have none.
    pub tolerated_pause: Option<Duration>,
    pub annotation_mistakes: Vec<AnnotationMistake>,
}

impl PodExtras {
    /// When the container's start is over at the earliest. Without a probe, its readiness says nothing about that.
    pub fn started_by(&self, container: &Container) -> Time {
        let run = container.running.as_ref().filter(|_| self.unprobed.contains(&container.name));
        run.map(|run| run.started + UNPROBED_START).unwrap_or_default()
    }

    pub fn is_starting(&self, container: &Container, now: Time) -> bool {
        self.unready.contains(&container.name) || now < self.started_by(container)
    }

    pub fn is_read(&self, container: &str, field: Field) -> bool {
        self.downward.get(container).is_some_and(|fields| fields.contains(&field))
    }

    pub fn is_finished_init(&self, container: &Container) -> bool {
        container.role == Role::Init && self.finished.contains(&container.name)
    }
}

/// Whether the kubelet resizes a Pod's own size and a running init container. Its report on any Pod shows that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum KubeletVersion {
    /// It has not reported on the Pod yet.
    #[default]
    Unknown,
    Before1_36,
    From1_36,
}

/// How a resize patch went.
#[derive(Debug)]
pub(crate) struct Patched {
    pub result: Result<(), CallError>,
    /// The Pod that the patch has made or, if the patch was outdated, the one that it should have been based on.
    pub latest: Option<(Pod, PodExtras)>,
}

/// An event of a watch. The extras are empty unless it shows a Pod.
#[derive(Debug)]
pub(crate) struct Heard {
    pub news: News,
    pub extras: PodExtras,
}

impl From<News> for Heard {
    fn from(news: News) -> Self {
        Self { news, extras: PodExtras::default() }
    }
}
