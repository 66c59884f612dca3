//! The part of `status` that sets a workload's template, kept and learned sizes beside those that its Pods have.

use super::output::{paragraph, say};
use super::table::{Cell, Table};
use crate::model::policy::workload::{ContainerSizes, WorkloadSize, WorkloadStatus};
use crate::model::{Bytes, MilliCpu, Pod, Resources, Unit, text};

/// Otherwise the output stays the one table that scripts know.
pub fn has_sizes(object: &WorkloadSize) -> bool {
    !object.spec.containers.is_empty() || object.status.as_ref().is_some_and(|status| !status.offers.is_empty())
}

pub fn print(object: &WorkloadSize, pods: &[Pod]) -> anyhow::Result<()> {
    let Some(status) = &object.status else {
        return say(&format!("\nworkloadsize/{}: no controller has taken it up.", object.name));
    };
    say(&format!("\nworkloadsize/{}: {}", object.name, status.state))?;
    say(&paragraph(&text::plain(&status.message, 700)))?;
    let pods: Vec<_> = pods.iter().filter(|pod| pod.phase.is_live()).collect();
    let containers = status.containers.iter().filter(|container| !container.init);
    let rows = containers.flat_map(|each| [row::<MilliCpu>(each, status, &pods), row::<Bytes>(each, status, &pods)]);
    let rows: Vec<_> = rows.flatten().collect();
    if rows.is_empty() {
        return Ok(());
    }
    say("")?;
    Table::new(["CONTAINER", "RESOURCE", "TEMPLATE", "KEPT", "LEARNED", "ACTUAL", "DRIFT"], None).print(rows)
}

/// A Pod has drifted if its baseline is not what a new Pod's would be. A rescue or right-sizing is no drift.
fn row<U: Unit>(container: &ContainerSizes, status: &WorkloadStatus, pods: &[&Pod]) -> Option<Vec<Cell>> {
    let name = &container.name;
    let chosen = container.chosen();
    let is_set = |size: Resources| size.pair::<U>() != (None, None);
    let kept = match (&container.kept, &container.lapsed) {
        (Some(kept), _) if is_set(kept.size) => chosen.shown::<U>(),
        (_, Some(lapsed)) if is_set(lapsed.size) => "lapsed".into(),
        _ => "-".into(),
    };
    let offer = status.offers.iter().find(|offer| offer.container == *name);
    let learned = offer.map(|offer| offer.size).filter(|size| size.pair::<U>() != chosen.pair::<U>());
    let mut actual: Vec<_> = pods.iter().map(|pod| pod.applied().of(name)).collect();
    actual.sort_by_key(|size| size.pair::<U>());
    actual.dedup_by_key(|size| size.pair::<U>());
    let shown = match actual[..] {
        [] => "-".into(),
        [only] => only.shown::<U>(),
        [lowest, .., highest] => format!("{} to {}", lowest.shown::<U>(), highest.shown::<U>()),
    };
    let has_drifted = |pod: &&&Pod| {
        let baseline = pod.status().map(|status| status.baseline.of(name));
        match baseline {
            Some(baseline) => baseline.pair::<U>() != chosen.pair::<U>(),
            None => {
                ![Some(chosen), learned].iter().flatten().any(|size| size.pair::<U>() == pod.spec().of(name).pair())
            }
        }
    };
    let drift = match pods.iter().filter(has_drifted).count() {
        0 => "-".into(),
        count => format!("{count} of {} Pods", pods.len()),
    };
    let learned = learned.map_or("-".into(), Resources::shown::<U>);
    let cells = [name.clone(), U::NAME.into(), container.template.shown::<U>(), kept, learned, shown, drift];
    (is_set(chosen) || actual.into_iter().any(is_set)).then(|| cells.map(Cell::from).into())
}
