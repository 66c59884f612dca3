//! Rescue in bad weather. A scenario takes a number of Pods: one as a case, and ten in the benchmark.

/// A scenario, as a case and as a benchmark. `side_by_side` is for one of which ten Pods do not fit the node.
macro_rules! row {
    ($play:ident) => {
        row!($play, side_by_side: $crate::bench::bad_weather::TRIALS)
    };
    ($play:ident, side_by_side: $count:expr) => {
        $crate::cases::weather::Row {
            case: $crate::harness::case::Case::new(module_path!(), stringify!($play), || $play(1)?.all_held()),
            bench: || $crate::bench::bad_weather::score(stringify!($play), $play, $count),
        }
    };
}
pub(crate) use row;

pub mod outages;
pub mod overbooked;
pub mod pending;
mod policies;
pub mod saturated;
mod signs;
pub mod starts;
mod warnings;

use super::programs::redis;
use super::rescue::armed;
use crate::harness::prelude::*;
use crate::harness::trials::{MAX, Trials};

pub struct Row {
    pub case: Case,
    pub bench: fn() -> Result<()>,
}

impl Row {
    pub fn alone(self) -> Self {
        Self { case: self.case.alone(), ..self }
    }
}

pub fn rows() -> Vec<Row> {
    let subjects = [
        starts::rows,
        signs::rows,
        policies::rows,
        redis::rows,
        warnings::rows,
        pending::rows,
        outages::rows,
        saturated::rows,
        overbooked::rows,
    ];
    subjects.iter().flat_map(|rows| rows()).collect()
}

pub fn cases() -> Vec<Case> {
    let others =
        [starts::cases, policies::cases, warnings::cases, outages::cases].into_iter().flat_map(|cases| cases());
    let cases = rows().into_iter().map(|row| row.case).chain(others);
    cases.map(|case| Case { name: format!("weather::{}", case.name), ..case }.with(Install::Shipped)).collect()
}

/// The text of `resize-agent/max` for a memory limit.
pub fn ceiling(size: &str) -> String {
    json!({"app": {"limits": {"memory": size}}}).to_string()
}

/// Small enough that ten fit the node at their ceilings.
const SMALL: &str = "cpu=10m/ memory=32Mi/64Mi";
const SMALL_CEILING: &str = "448Mi";

/// Starts small Pods with a ceiling, and waits for their tripwires.
fn armed_trials(count: usize, name: &str, load: &str) -> Result<Trials> {
    let mut trials = Trials::start(count, &Manifest::new(name, load, SMALL).annotate(MAX, &ceiling(SMALL_CEILING)))?;
    trials.check(|pod| armed(&pod.app()));
    Ok(trials)
}

/// The heap reaches the top of its climb, and everyone comes to agree on a limit that holds it.
fn rescued(pod: &Pod, heap_mib: u64) -> Result<()> {
    pod.lives_to_say("climbed")?;
    pod.settles_above(mib(heap_mib))
}

/// Waits until the agent has learned by a dry run how far the Pod may grow.
fn checked(pod: &Pod) -> Result<()> {
    pod.wait("the dry run", |pod| pod["metadata"]["annotations"]["resize-agent/rescue"].is_string()).map(drop)
}
