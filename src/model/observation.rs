//! What the kernel says about a Pod's cgroups.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Bytes, Limit, MilliCpu};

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
pub type Observation = BTreeMap<Scope, Reading>;

/// A cgroup's use of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// `memory.current`.
    pub current: Bytes,
    /// Unreclaimable memory: the heap, plus dirty page cache, plus what is in swap. It is not the guard's floor.
    pub floor: Bytes,
    /// What can never be reclaimed: all but page cache, clean or dirty, and reclaimable slab.
    pub heap: Bytes,
    /// `memory.peak`, cache included, where the kernel has it.
    pub peak: Option<Bytes>,
    /// The part of `floor` that is page cache, and can go once it is written out.
    pub dirty: Bytes,
    /// What was reclaimed and then needed again, so far.
    pub refaults: Bytes,
}

/// One cgroup's limits and usage at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub cpu_max: Limit<MilliCpu>,
    pub memory_max: Limit<Bytes>,
    pub usage: Usage,
    /// Time stalled on memory so far, where the kernel has PSI.
    pub stall: Option<Duration>,
    pub cpu_time: CpuTime,
    pub management: Management,
    pub traces: Traces,
}

/// The totals in `cpu.stat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    pub used: Duration,
    /// The periods in which it ran, and those of them in which it used up its quota.
    pub periods: u64,
    pub throttled: u64,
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
pub struct Traces {
    /// The agent's `memory.high`, if the file still holds it.
    pub fence: Option<Bytes>,
    /// The level that was asked for, where it is there to slow a climbing heap.
    pub tripwire: Option<Bytes>,
    /// A shrink has left a temporary setting to undo.
    pub temporary: bool,
    /// systemd has yet to hear of the limits in the files.
    pub untold: bool,
}
