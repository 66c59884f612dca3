//! The kernel and the API server, as the engine reaches them.

use std::collections::BTreeMap;

use crate::model::{Bytes, CpuTotals, Lru, Pod, ReadPlan, Scope, Snapshot, Usage, Write, WriteError};
use crate::node::step::Plan;

/// No method waits.
pub trait Backend {
    /// The limits alone, for a head start. `None` if there is to be none.
    fn read_limits(&mut self, pod: &Pod) -> Option<Snapshot>;

    /// Makes a head start's writes at once. They take less time than handing them over would.
    fn grow(&mut self, pod: &Pod, writes: &[(Scope, Write)]) -> Result<(), WriteError>;

    /// `memory.current` alone, by container name. It keeps the tripwires from lapsing, and is `None` if one has gone or
    /// a process was killed.
    fn memory_totals(&mut self, pod: &Pod) -> Option<BTreeMap<String, Bytes>>;

    /// The usage alone, by container name.
    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)>;

    /// All that a whole step needs, or the reason why the cgroups cannot be read.
    fn read(&mut self, pod: &Pod, plan: ReadPlan) -> Result<Snapshot, String>;

    /// Its writes, its call and its publication are each to be answered through `Engine::replied`.
    fn carry_out(&mut self, pod: &Pod, plan: Plan);

    /// By container name.
    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals>;

    fn lru(&self) -> Lru;
}
