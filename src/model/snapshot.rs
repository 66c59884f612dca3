//! What the kernel says about a Pod's cgroups, and about its node.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{BoostRecord, Bytes, Limit, MilliCpu};

/// A temporary setting lapses by itself when the agent has not looked at its cgroup for this long.
pub const LEASE: Duration = Duration::from_secs(10);

/// What a step needs beside the limits and the usage of a Pod's cgroups.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadPlan<'a> {
    /// The limits on huge pages, by page size, that are to be put back first.
    pub hugepages: Option<&'a BTreeMap<Bytes, Bytes>>,
    /// The Pod's boosts, if its containers are to be found before its status names them. A boosted container may still
    /// start with its earlier CPU limit.
    pub new_containers: Option<&'a BTreeMap<String, BoostRecord>>,
    pub ooms: bool,
    pub node_memory: bool,
    /// The containers' processes are to be observed from now on.
    pub processes: bool,
}

/// One reading of a Pod's cgroups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub cgroups: Readings,
    pub abilities: Abilities,
    /// This and the next are read only if the [`ReadPlan`] asks for them.
    pub ooms: BTreeMap<Scope, OomCounts>,
    pub node_memory: Option<NodeMemory>,
    /// A cgroup has just appeared in the Pod's, and does not show yet which container it belongs to.
    pub has_new_cgroup: bool,
    /// No usage was read, because the reading is for a growth's head start.
    pub limits_only: bool,
}

/// One of a Pod's cgroups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Pod,
    Container(String),
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("the Pod"),
            Self::Container(name) => f.write_str(name),
        }
    }
}

/// The cgroups that exist, the Pod's first.
pub type Readings = BTreeMap<Scope, Reading>;

/// A cgroup's use of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// `memory.current`.
    pub current: Bytes,
    /// The heap, plus dirty page cache, plus what is in swap.
    pub unreclaimable: Bytes,
    /// What can never be reclaimed: all but page cache, clean or dirty, and reclaimable slab.
    pub heap: Bytes,
    /// `memory.peak`, cache included, where the kernel has it.
    pub peak: Option<Bytes>,
    /// The part of `unreclaimable` that is page cache, and can go once it is written out.
    pub dirty: Bytes,
    /// What was reclaimed and then needed again, so far.
    pub refaults: Bytes,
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
    /// The page cache that the kernel would reclaim first.
    pub inactive_cache: Bytes,
}

impl Usage {
    /// As the kubelet counts it.
    pub fn working_set(&self) -> Bytes {
        self.current - self.inactive_cache
    }

    /// All that can be reclaimed.
    pub fn cache(&self) -> Bytes {
        self.current - self.heap
    }
}

/// One cgroup's limits and usage at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub cpu_max: Limit<MilliCpu>,
    pub memory_max: Limit<Bytes>,
    pub usage: Usage,
    /// Time stalled on memory so far, where the kernel has PSI.
    pub stall: Option<Duration>,
    /// Without the time that was waited, which is in another file.
    pub cpu_time: CpuTotals,
    pub management: Management,
    pub overrides: Overrides,
}

/// Signs of kubelet features that limit what may be resized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Management {
    /// The static CPU or memory manager sets its cpuset.
    pub pinned: bool,
    /// It has a swap allowance, which follows from its memory request.
    pub swaps: bool,
    /// The lowest limit that its CFS period allows.
    pub least_cpu: MilliCpu,
}

/// What the journal holds on a cgroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// The agent's `memory.high`, if the file still holds it.
    pub fence: Option<Bytes>,
    /// The level that was asked for, where it is there to slow a climbing heap.
    pub tripwire: Option<Bytes>,
    /// A shrink has left a temporary setting to undo.
    pub temporary: bool,
    /// systemd has yet to hear of the limits in the files.
    pub systemd_stale: bool,
}

/// The totals in `memory.events`, which include those of the cgroups below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OomCounts {
    /// How often an allocation failed at a memory limit.
    pub at_limit: u64,
    /// How often that limit was this cgroup's own. It is read only for a Pod's cgroup.
    pub at_own_limit: u64,
    /// The processes that were killed, also because the whole node ran out of memory.
    pub kills: u64,
}

/// The memory of the whole node, as the kernel has it, without huge pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeMemory {
    pub total: Bytes,
    /// What is free, and the page cache that both the kernel and the kubelet count as available.
    pub available: Bytes,
    /// The limit of the cgroup of all Pods, which is the allocatable memory plus the eviction threshold.
    pub pods_limit: Option<Bytes>,
    /// The working set of all Pods, as the kubelet counts it for eviction: all but the inactive page cache.
    pub pods_use: Bytes,
}

/// A container's time with the CPU so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTotals {
    pub used: Duration,
    pub throttled: Duration,
    /// The periods in which it ran, and those of them in which it used up its quota.
    pub periods: u64,
    pub throttled_periods: u64,
    /// The time for which some task was ready and did not run, throttled or not. Zero where the kernel has no PSI.
    pub waited: Duration,
}

/// What the agent can do safely in a Pod's cgroups. All of it depends on systemd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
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
pub enum Lru {
    /// A page that is used twice becomes active.
    #[default]
    Classic,
    /// A page that is only read stays inactive, however often that is.
    MultiGenerational,
}
