//! Whether there is enough history. A gap may hide a peak, and a saving that is made from one would be wrong.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::lanes::Lane;
use super::past::{Grid, Metric, Past, STEP};
use crate::model::{Role, Time};
use crate::plugin::output::lasted;

/// Of the time, for the server and for each workload.
const LEAST_PERCENT: usize = 80;
/// Half of it is not scored, and nothing is lowered in the first two hours.
const SHORTEST: Duration = Duration::from_hours(4);
const SHORTEST_WITH_DAILY_PEAKS: Duration = Duration::from_hours(48);

/// From the first to the last step for which the server has any data.
pub struct Window {
    pub grid: Grid,
    pub steps: Range<usize>,
    is_covered: Vec<bool>,
    /// How many steps are.
    covered: usize,
}

fn length(steps: usize) -> Duration {
    STEP.saturating_mul(steps.try_into().unwrap_or(u32::MAX))
}

impl Window {
    pub fn of(pasts: &[Past], grid: Grid) -> anyhow::Result<Self> {
        for metric in Metric::BOTH {
            ensure!(
                pasts.iter().any(|past| (0..grid.steps).any(|step| past.has(metric, step))),
                "it has no {metric} for these Pods in that time. It must scrape the kubelets' /metrics/cadvisor of this \
                 cluster, and keep the labels namespace, pod and container"
            );
        }
        let is_covered: Vec<_> =
            (0..grid.steps).map(|step| pasts.iter().any(|past| past.highest(step).is_some())).collect();
        let first = is_covered.iter().position(|it| *it).context("it never has both CPU and memory for a Pod")?;
        let last = is_covered.iter().rposition(|it| *it).unwrap_or(first);
        let covered = is_covered.iter().filter(|it| **it).count();
        let window = Self { grid, steps: first..last + 1, is_covered, covered };
        ensure!(
            covered * 100 >= (grid.steps - first) * LEAST_PERCENT,
            "{}, which is over {}% of the time; give a --since that has fewer gaps",
            window.gaps().unwrap_or_default(),
            100 - LEAST_PERCENT
        );
        let span = length(last - first);
        ensure!(span >= SHORTEST, "it covers {}, and a replay needs {}", lasted(span), lasted(SHORTEST));
        Ok(window)
    }

    /// Since 1970.
    pub fn span(&self) -> (Duration, Duration) {
        (self.grid.at(self.steps.start), self.grid.at(self.steps.end - 1))
    }

    /// The last scrape may be a step ago.
    fn gaps(&self) -> Option<String> {
        let steps: Vec<_> = (self.steps.start..self.grid.steps - 1).filter(|step| !self.is_covered[*step]).collect();
        let longest = steps.chunk_by(|one, next| one + 1 == *next).max_by_key(|gap| gap.len())?;
        let (all, most) = (lasted(length(steps.len())), lasted(length(longest.len())));
        Some(format!("there is no data for {all}, of which {most} from {}", Time::default() + self.grid.at(longest[0])))
    }

    pub fn notes(&self) -> Vec<String> {
        let span = length(self.steps.len() - 1);
        let notes = [
            (self.steps.start > 1).then(|| format!("The history goes back only {}.", lasted(span))),
            (span < SHORTEST_WITH_DAILY_PEAKS)
                .then(|| "It is too short to show daily peaks, so less may be saved.".into()),
            self.gaps().map(|gaps| format!("In the history {gaps}. In a gap, the use is taken to stay as it was.")),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Why a lane is not replayed.
    pub fn lack(&self, lane: &Lane, past: &Past) -> Option<String> {
        let percent = self.steps.clone().filter(|step| past.highest(*step).is_some()).count() * 100 / self.covered;
        let who = lane.member.map_or("it", String::as_str);
        match percent {
            _ if lane.pods.iter().any(|details| details.pod.is_owned_by("Job")) => Some("it runs as Jobs".into()),
            0 => Some(format!("{who} has no history")),
            1..LEAST_PERCENT => Some(format!("{who} has history for {percent}% of the time")),
            _ => {
                let mut all = lane.pods.iter().flat_map(|details| &details.pod.containers);
                let unknown = all.find(|it| it.role != Role::Init && !it.is_pod_level() && !past.knows(&it.name))?;
                Some(format!("{who} has no history for its container {}", unknown.name))
            }
        }
    }
}
