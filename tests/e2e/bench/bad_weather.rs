//! Each scenario of rescue in bad weather, with ten Pods.

use anyhow::anyhow;

use super::figure;
use crate::cases::weather::{self, Row};
use crate::harness::case::clean_up;
use crate::harness::pod::take_created;
use crate::harness::prelude::*;
use crate::harness::trials::Trials;

pub const TRIALS: usize = 10;

pub fn cases() -> Vec<Case> {
    let scored = |row: Row| Case { name: format!("bad_weather::{}", row.case.name), body: row.bench, ..row.case };
    weather::rows().into_iter().map(scored).collect()
}

/// Prints how many of the Pods got the right outcome, and fails unless all did.
pub fn score(name: &str, play: fn(usize) -> Result<Trials>, side_by_side: usize) -> Result<()> {
    let mut failures = Vec::new();
    let mut notes = Vec::new();
    let mut example = None;
    for _ in 0..TRIALS / side_by_side {
        let trials = play(side_by_side)?;
        notes.extend(trials.notes);
        for (pod, verdict) in trials.pods.iter().zip(trials.verdicts) {
            if let Err(error) = verdict {
                failures.push(format!("{error:#}"));
                example.get_or_insert_with(|| pod.describe());
            }
        }
        // One description is enough, and the runner would make one of every Pod.
        take_created();
        clean_up()?;
    }
    notes.dedup();
    figure(&format!("{}: {} of {TRIALS}; {}", name.replace('_', " "), TRIALS - failures.len(), notes.join("; ")));
    example.map_or(Ok(()), |pod| Err(anyhow!("{}\n{pod}", failures.join("\n"))))
}
