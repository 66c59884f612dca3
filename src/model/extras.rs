//! What the agent reads on a Pod beyond [`Pod`], whose shape is public and fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{AnnotationMistake, Bytes, CallError, Container, Launch, Lifecycle, News, Pod, Quantities, Role};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodExtras {
    /// It has DRA claims, which the kubelet may add to its cgroup limits.
    pub has_resource_claims: bool,
    /// A VPA has boosted its CPU for the start, and will put the sizes back.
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
    /// `resize-agent/guard` is false, which unlike its absence overrides a policy.
    pub declines_guard: bool,
    pub lifecycle: Lifecycle,
    /// By container, in a Pod that has a controller.
    pub images: BTreeMap<String, String>,
    /// How each container that has a memory setting is started.
    pub launches: BTreeMap<String, Launch>,
    /// The containers that run and are not ready.
    pub unready: Vec<String>,
    /// For how long its containers can stand still before a liveness probe restarts one. `None` if they have none.
    pub tolerated_pause: Option<Duration>,
    pub annotation_mistakes: Vec<AnnotationMistake>,
}

impl PodExtras {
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
