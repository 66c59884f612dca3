//! Heaps climb on a node whose CPUs are all taken.

use std::time::Duration;

use super::{Row, SMALL_CEILING, ceiling};
use crate::bench::percentile;
use crate::cases::rescue::armed;
use crate::harness::cgroup::Changes;
use crate::harness::prelude::*;
use crate::harness::sizes::millis;
use crate::harness::trials::{MAX, Trials};

const CLIMBER_MILLIS: u64 = 50;

pub fn rows() -> Vec<Row> {
    vec![row!(rescued_beside_eight_spinning_threads, side_by_side: 5).alone()]
}

/// At least four heaps climb at once.
pub fn rescued_beside_eight_spinning_threads(count: usize) -> Result<Trials> {
    let count = count.max(4);
    Pod::drain()?;
    let sizes = format!("cpu={CLIMBER_MILLIS}m/ memory=32Mi/64Mi");
    let manifest = Manifest::new("crowded", "climb=300,100", &sizes).annotate(MAX, &ceiling(SMALL_CEILING));
    let mut trials = Trials::start(count, &manifest)?;
    trials.check(|pod| armed(&pod.app()));
    let spinner = spin_on_the_rest()?;

    let apps: Vec<_> = trials.pods.iter().map(Pod::app).collect();
    let files = apps.iter().flat_map(|app| [app.file("memory.max"), app.file("memory.current")]);
    let recording = Recording::of(&files.collect::<Vec<_>>())?;
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("climbed"));
    let changes = recording.finish()?;
    trials.check(|pod| pod.settles_above(mib(300)));

    let times: Vec<_> = apps.iter().flat_map(|app| raises(&changes, app)).collect();
    if !times.is_empty() {
        let (median, longest) = (percentile(&times, 50), percentile(&times, 100));
        trials.notes.push(format!("{} raises took {median:.1?} at the median, and up to {longest:.1?}", times.len()));
    }
    trials.notes.push(weights(&spinner)?);
    trials.and_bare_dies()
}

/// The spinning Pod requests all the CPU that is left, so the agent's share is as small as its request allows.
pub fn spin_on_the_rest() -> Result<Pod> {
    let rest = lab::unrequested("cpu", millis)?;
    Manifest::new("spinner", &"spin ".repeat(8), &format!("cpu={rest}m/")).start()
}

fn weights(spinner: &Pod) -> Result<String> {
    let agent = agent::pod()?.cgroup();
    Ok(format!(
        "cpu.weight is {} for the agent's Pod, {} for its parent, and {} for the spinning Pod",
        agent.read("cpu.weight")?,
        agent.read("../cpu.weight")?,
        spinner.cgroup().read("cpu.weight")?
    ))
}

/// For each raise, the time since usage reached 90% of the limit, to a tenth of a second. An earlier raise took none.
fn raises(changes: &Changes, app: &Cgroup) -> Vec<Duration> {
    let (mut limit, mut needed_at, mut times) = (u64::MAX, None, Vec::new());
    for change in changes.0.iter().filter(|change| change.file.starts_with(&app.0)) {
        let value = change.value.parse().unwrap_or(u64::MAX);
        if change.file.ends_with("memory.max") {
            if value > limit {
                times.push(Duration::from_micros(needed_at.take().map_or(0, |at| change.microseconds - at)));
            }
            limit = value;
        } else if value >= limit / 10 * 9 {
            needed_at.get_or_insert(change.microseconds);
        }
    }
    times
}
