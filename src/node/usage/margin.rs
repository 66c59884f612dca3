//! How much room a memory limit must leave.

use crate::model::Bytes;

const LEAST: Bytes = Bytes::mib(8);
/// It must fit inside the containers' margins.
const OF_SUM: Bytes = Bytes::mib(4);
/// Left under the fence for the pages of the program itself.
const SLACK: Bytes = Bytes::mib(4);

/// What a cgroup's memory limit is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitKind {
    /// A container's, or a Pod's own.
    Own,
    /// The sum of the containers' limits, which are what protects the Pod's processes.
    Sum,
}

/// The distance between a limit and the fence under it: 5%, and at least 8Mi.
pub fn margin(kind: LimitKind, limit: Bytes) -> Bytes {
    match kind {
        LimitKind::Sum => OF_SUM,
        LimitKind::Own => limit.scaled(1, 20).max(LEAST),
    }
}

/// The lowest limit that is safe for a container whose unreclaimable memory has reached `peak`.
pub fn safe_limit(peak: Bytes) -> Bytes {
    (peak + SLACK + LEAST).max((peak + SLACK).scaled(20, 19)).approx()
}

/// Percent of the limit: a heap at this level is rescued.
pub const RESCUE_LEVEL: u64 = 90;
/// Percent of the limit: above the rescue level, so that a heap that the kernel slows is always rescued.
pub const TRIPWIRE_LEVEL: u64 = 92;
/// Percent of the limit: halfway from the tripwire to a kill.
pub const LAST_MOMENT: u64 = 96;

/// The memory limit under which a heap that has reached `peak` is not about to be rescued.
pub fn calm_limit(peak: Bytes) -> Bytes {
    peak.scaled(100, RESCUE_LEVEL - 3).approx()
}

pub fn needs_rescue(heap: Bytes, limit: Bytes) -> bool {
    heap >= limit.scaled(RESCUE_LEVEL, 100)
}

/// The `memory.high` that is the tripwire under `limit`.
pub fn tripwire(limit: Bytes) -> Bytes {
    limit.scaled(TRIPWIRE_LEVEL, 100).approx()
}
