//! Reads cAdvisor's series from Prometheus, page by page, and keeps only what a replay needs of them.

#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "Prometheus has floats, and a cast from one saturates"
)]

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use super::lanes::{Directory, Lane};
use crate::cluster::prometheus::{Point, Prometheus, QueryError, Range, Series};
use crate::model::{Amounts, Bytes, Hour, Hours, MilliCpu, Time, text};

pub const STEP: Duration = Duration::from_mins(5);
/// About 6 MB of JSON.
const POINTS_IN_A_PAGE: usize = 200_000;
const NAMESPACES_AT_ONCE: usize = 4;

#[derive(Clone, Copy, strum::Display)]
pub enum Metric {
    #[strum(to_string = "container_cpu_usage_seconds_total")]
    Cpu,
    #[strum(to_string = "container_memory_working_set_bytes")]
    Memory,
}

impl Metric {
    pub const BOTH: [Self; 2] = [Self::Cpu, Self::Memory];
}

/// The times that are asked for.
#[derive(Clone, Copy)]
pub struct Grid {
    start: Duration,
    pub steps: usize,
}

impl Grid {
    pub fn between(from: Time, to: Time) -> Self {
        let [first, last] = [from, to].map(|time| time.since(Time::default()).as_secs() / STEP.as_secs());
        Self { start: Duration::from_secs(first * STEP.as_secs()), steps: (last - first) as usize + 1 }
    }

    pub fn at(self, step: usize) -> Duration {
        self.start + STEP * step as u32
    }

    pub fn hour(self, step: usize) -> Hour {
        Hour::of(Time::default() + self.at(step))
    }

    /// Some servers align the times anew.
    fn step(self, at: Duration) -> Option<usize> {
        Some(((at + STEP / 2).checked_sub(self.start)?.as_secs() / STEP.as_secs()) as usize)
    }
}

/// Of a lane's Pods at one time, in cores or bytes.
#[derive(Clone, Copy, Default)]
struct Reading {
    highest: f32,
    sum: f32,
    pods: u16,
}

/// One lane's. Each array has CPU and then memory.
pub struct Past {
    readings: Vec<[Reading; 2]>,
    /// By container.
    peaks: BTreeMap<String, BTreeMap<Hour, [Option<f32>; 2]>>,
}

fn amounts([cores, bytes]: [f32; 2]) -> Amounts {
    Amounts { cpu: MilliCpu((cores * 1000.0).round() as u64), memory: Bytes(bytes as u64) }
}

impl Past {
    pub fn has(&self, metric: Metric, step: usize) -> bool {
        self.readings[step][metric as usize].pods > 0
    }

    fn both(&self, step: usize) -> Option<[Reading; 2]> {
        Some(self.readings[step]).filter(|both| both.iter().all(|reading| reading.pods > 0))
    }

    /// The use of the busiest Pod.
    pub fn highest(&self, step: usize) -> Option<Amounts> {
        self.both(step).map(|both| amounts(both.map(|reading| reading.highest)))
    }

    pub fn mean(&self, step: usize) -> Option<Amounts> {
        self.both(step).map(|both| amounts(both.map(|reading| reading.sum / f32::from(reading.pods))))
    }

    pub fn knows(&self, container: &str) -> bool {
        self.peaks.get(container).is_some_and(|peaks| peaks.values().any(|both| both.iter().all(Option::is_some)))
    }

    pub fn hours(&self) -> impl Iterator<Item = (&String, Hours)> {
        let known = |(hour, [cpu, memory]): (&Hour, &[Option<f32>; 2])| Some((*hour, amounts([(*cpu)?, (*memory)?])));
        self.peaks.iter().map(move |(container, peaks)| (container, peaks.iter().filter_map(known).collect()))
    }
}

/// Turns `cluster=prod` into `,cluster="prod"`. A list that has quotes is PromQL already.
pub fn matchers(list: &str) -> anyhow::Result<String> {
    let list = list.trim().trim_start_matches('{').trim_end_matches('}');
    if list.contains('"') {
        return Ok(format!(",{list}"));
    }
    let one = |item: &str| {
        let mistake = || format!("\"{}\" is no matcher; write --prometheus-labels cluster=prod", text::plain(item, 64));
        let (name, value) = item.split_once('=').with_context(mistake)?;
        Ok(format!(",{}={}", name.trim(), serde_json::json!(value.trim().trim_matches('\''))))
    };
    list.split(',').filter(|item| !item.trim().is_empty()).map(one).collect()
}

pub struct Queries<'a> {
    pub prometheus: &'a Prometheus,
    pub matchers: &'a str,
    pub grid: Grid,
}

impl Queries<'_> {
    /// One for each lane. Those of a namespace must follow each other.
    pub async fn read(&self, lanes: &[Lane<'_>], bar: &ProgressBar) -> anyhow::Result<Vec<Past>> {
        bar.set_length((lanes.len() * self.grid.steps * Metric::BOTH.len()) as u64);
        let namespaces = lanes.chunk_by(|one, next| one.name.namespace == next.name.namespace);
        let each = stream::iter(namespaces).map(|lanes| self.namespace(lanes, bar)).buffered(NAMESPACES_AT_ONCE);
        each.try_concat().await
    }

    async fn namespace(&self, lanes: &[Lane<'_>], bar: &ProgressBar) -> anyhow::Result<Vec<Past>> {
        let Grid { steps, .. } = self.grid;
        let empty = |_| Past { readings: vec![<_>::default(); steps], peaks: BTreeMap::new() };
        let (mut pasts, directory): (Vec<_>, _) = (lanes.iter().map(empty).collect(), Directory::new(lanes));
        let containers: usize = lanes.iter().flat_map(|lane| lane.pods).map(|it| it.pod.containers.len()).sum();
        let longest = (POINTS_IN_A_PAGE / containers.max(1)).clamp(1, steps);
        for metric in Metric::BOTH {
            let query = self.query(metric, lanes.first().map_or("", |lane| &lane.name.namespace));
            let (mut first, mut length) = (0, longest);
            while first < steps {
                let page = first..(first + length).min(steps);
                let range = Range { start: self.grid.at(page.start), end: self.grid.at(page.end - 1), step: STEP };
                match self.prometheus.range(&query, range).await {
                    Ok(series) => {
                        self.take_in(&mut pasts, &directory, metric, &page, &series);
                        bar.inc((lanes.len() * page.len()) as u64);
                        first = page.end;
                        // It may have been one busy hour that was too large.
                        length = (length + length.div_ceil(8)).min(longest);
                    }
                    Err(QueryError::TooLarge(_)) if page.len() > 1 => length = page.len() / 2,
                    Err(QueryError::TooLarge(error)) => {
                        return Err(error.context("even a query for one moment is refused"));
                    }
                    Err(QueryError::Failed(error)) => return Err(error),
                }
            }
        }
        Ok(pasts)
    }

    /// A series with no container is the sum for its Pod. Two scrapers give each series twice, so the highest counts.
    fn query(&self, metric: Metric, namespace: &str) -> String {
        let function = match metric {
            Metric::Cpu => "rate",
            Metric::Memory => "max_over_time",
        };
        let selector = format!(r#"namespace="{namespace}",container!="",container!="POD"{}"#, self.matchers);
        format!("max by (namespace, pod, container) ({function}({metric}{{{selector}}}[{}s]))", STEP.as_secs())
    }

    fn take_in(
        &self,
        pasts: &mut [Past],
        directory: &Directory,
        metric: Metric,
        page: &std::ops::Range<usize>,
        all: &[Series],
    ) {
        let mut pods = HashMap::<_, BTreeMap<usize, f32>>::new();
        for series in all {
            let Some(lane) = directory.lane_of(series.label("pod")) else { continue };
            let sums = pods.entry((lane, series.label("pod"))).or_default();
            let peaks = pasts[lane].peaks.entry(series.label("container").into()).or_default();
            for Point { at, value } in series.values.iter().filter(|point| (0.0..1e15).contains(&point.value)) {
                let Some(step) = self.grid.step(*at).filter(|step| page.contains(step)) else { continue };
                *sums.entry(step).or_default() += *value as f32;
                let peak = &mut peaks.entry(self.grid.hour(step)).or_default()[metric as usize];
                *peak = Some(peak.unwrap_or_default().max(*value as f32));
            }
        }
        for ((lane, _), sums) in pods {
            for (step, used) in sums {
                let Reading { highest, sum, pods } = &mut pasts[lane].readings[step][metric as usize];
                (*highest, *sum, *pods) = (highest.max(used), *sum + used, pods.saturating_add(1));
            }
        }
    }
}
