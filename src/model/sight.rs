//! What the agent sees on its node beyond an [`Observation`](super::Observation), whose shape is public and fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{BoostRecord, Bytes, Scope};

/// A temporary setting lapses by itself when the agent has not looked at its cgroup for this long.
pub(crate) const LEASE: Duration = Duration::from_secs(10);

/// What one look at a Pod's cgroups shows beside their readings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sight {
    /// By container name.
    pub records: BTreeMap<String, MemoryRecord>,
    pub abilities: Abilities,
    /// It is read only for a Pod that has a ceiling or a new kill, and the two fields below only for the former.
    pub ooms: BTreeMap<Scope, OomCounts>,
    pub node_memory: Option<NodeMemory>,
    /// A cgroup has just appeared in the Pod's, and does not show yet which container it belongs to.
    pub has_new_cgroup: bool,
    /// No usage was read, because the look is for a growth's head start.
    pub limits_only: bool,
}

/// What it takes to know a new cgroup for a container's, before the Pod's status names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Awaited<'a> {
    /// The containers that will not start again. Any other may start at any moment.
    pub finished: &'a BTreeSet<String>,
    /// A boosted container may still start with its earlier CPU limit.
    pub boosts: &'a BTreeMap<String, BoostRecord>,
}

/// The totals in `memory.events`, which include those of the cgroups below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OomCounts {
    /// How often an allocation failed at a memory limit.
    pub at_limit: u64,
    /// How often that limit was this cgroup's own. It is read only for a Pod's cgroup.
    pub at_own_limit: u64,
    /// The processes that were killed, also because the whole node ran out of memory.
    pub kills: u64,
}

/// The memory of the whole node, as the kernel has it, without huge pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeMemory {
    pub total: Bytes,
    /// What is free, and the page cache that both the kernel and the kubelet count as available.
    pub available: Bytes,
    /// The limit of the cgroup of all Pods, which is the allocatable memory plus the eviction threshold.
    pub pods_limit: Option<Bytes>,
    /// The working set of all Pods, as the kubelet counts it for eviction: all but the inactive page cache.
    pub pods_use: Bytes,
}

/// What the kernel has recorded of a container's memory, which shows what happened between two samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemoryRecord {
    /// The highest `memory.current` since the last sample, on Linux 6.12 and later.
    pub recent_peak: Option<Bytes>,
    /// All that page faults have mapped so far. The heap cannot grow by more than this does.
    pub faulted: Bytes,
    /// All that reclaim has taken so far.
    pub evicted: Bytes,
    /// The slab that is taken to be reclaimable, and so is not counted as heap.
    pub slab: Bytes,
    /// The slab that a reclaim has failed to free, and so is.
    pub pinned_slab: Bytes,
    /// The page cache that has been used more than once, or is mapped.
    pub hot_cache: Bytes,
}

/// A container's time with the CPU so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CpuTotals {
    pub used: Duration,
    pub throttled: Duration,
    /// The time for which some task was ready and did not run, throttled or not. Zero where the kernel has no PSI.
    pub waited: Duration,
}

/// What the agent can do safely in a Pod's cgroups. All of it depends on systemd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abilities {
    /// It can write a limit ahead of the kubelet, because systemd can be told, or has no say in these cgroups.
    pub writes_ahead: bool,
    /// It can set a fence or a tripwire that lapses by itself.
    pub sets_temporary: bool,
    /// No runtime is still setting up a container. systemd attaches a unit's device filter anew at each call, and runc
    /// fails the container's start if the filter that it is about to replace has gone.
    pub may_call_systemd: bool,
}

impl Default for Abilities {
    fn default() -> Self {
        Self { writes_ahead: true, sets_temporary: true, may_call_systemd: true }
    }
}

/// How the kernel keeps track of the pages that are in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lru {
    /// A page that is used twice becomes active.
    #[default]
    Classic,
    /// A page that is only read stays inactive, however often that is.
    MultiGenerational,
}
