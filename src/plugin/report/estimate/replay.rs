//! Plays the cells under each sizer, and adds up what comes out.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;

use super::cells::{self, Cell};
use super::coverage::Window;
use super::parts::{Class, Part};
use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, Bytes, Hour, MilliCpu, Time};
use crate::plugin::report::figures::{Hourly, Sizings, Strain, Tally};
use crate::plugin::report::load::Load;
use crate::sim::{self, Player, Sample, Score, Setup, Sizer, Trace};

/// For the Pods of DaemonSets, which are sized before it is known what they leave of a node.
const ROOM_FOR_ALL: Amounts = Amounts { cpu: MilliCpu(1 << 30), memory: Bytes(1 << 50) };

pub struct Outcome {
    /// One for each part.
    pub tallies: Vec<Tally>,
    /// The mean count for each class.
    pub nodes: Vec<Sizings<f64>>,
    pub strain: Sizings<Strain>,
}

pub fn run(parts: &[Part], classes: &[Class], window: &Window, block: RightSizeBlock, bar: &ProgressBar) -> Outcome {
    let cells: Vec<_> = (0..classes.len()).map(|class| cells::of_class(parts, class)).collect();
    // The other two sizers take next to no time.
    bar.set_length((cells.iter().flatten().map(|cell| cell.parts.len()).sum::<usize>() * window.steps.len()) as u64);
    let stage = Stage { parts, classes, cells: &cells, window };
    let [chosen, vpa] = [Sizer::Template, Sizer::Vpa].map(|sizer| stage.play(sizer, &ProgressBar::hidden()));
    let agent = stage.play(Sizer::Agent(block), bar);
    let all = Sizings { chosen: &chosen, requested: &agent, vpa: Some(&vpa), advised: None };
    let strain = |Played { score, .. }: &Played| Strain {
        out_of_cpu: score.out_of_cpu(),
        out_of_memory: score.out_of_memory(),
        moves_per_pod_day: score.moves_per_pod_day(),
        resizes_per_pod_day: score.resizes_per_pod_day(),
    };
    Outcome {
        tallies: (0..parts.len()).map(|part| stage.tally(&parts[part], all.map(|it| &it.requests[part]))).collect(),
        nodes: (0..classes.len()).map(|class| all.map(|played| played.nodes[class])).collect(),
        strain: all.map(strain),
    }
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: Amounts,
    count: u64,
}

impl Mean {
    fn add(&mut self, Self { sum, count }: Self, times: u64) {
        *self = Self { sum: self.sum + sum.scaled(times, 1), count: self.count + count * times };
    }

    fn of(&mut self, one: Amounts) {
        self.add(Self { sum: one, count: 1 }, 1);
    }

    fn times(self, pods: usize) -> Amounts {
        self.sum.scaled(pods as u64, self.count)
    }
}

/// Those of one Pod.
#[derive(Clone, Default)]
struct Requests {
    scored: Mean,
    hours: BTreeMap<Hour, Mean>,
}

impl Requests {
    fn add(&mut self, other: &Self, times: u64) {
        self.scored.add(other.scored, times);
        for (hour, mean) in &other.hours {
            self.hours.entry(*hour).or_default().add(*mean, times);
        }
    }
}

/// The whole cluster under one sizer.
struct Played {
    /// By part.
    requests: Vec<Requests>,
    /// By class.
    nodes: Vec<f64>,
    score: Score,
}

struct Stage<'a> {
    parts: &'a [Part<'a>],
    classes: &'a [Class],
    /// By class.
    cells: &'a [Vec<Cell>],
    window: &'a Window,
}

impl Stage<'_> {
    #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
    fn play(&self, sizer: Sizer, bar: &ProgressBar) -> Played {
        let mut requests = vec![Requests::default(); self.parts.len()];
        let daemons: Vec<_> = (0..self.parts.len()).filter(|part| self.parts[*part].is_on_every_node()).collect();
        for (part, own) in daemons.iter().zip(self.play_cell(&daemons, ROOM_FOR_ALL, sizer, &ProgressBar::hidden()).0) {
            requests[*part] = own;
        }
        let in_class = |class: usize| self.parts.iter().enumerate().filter(move |(_, part)| part.class == class);
        let left_of_node = |(index, Class { size, nodes }): (usize, &Class)| {
            let daemons = in_class(index).filter(|(_, part)| part.is_on_every_node());
            let taken: Amounts = daemons.map(|(index, part)| requests[index].scored.times(part.pods)).sum();
            (size.room - taken.scaled(1, nodes.len() as u64)).max(size.room.scaled(1, 10))
        };
        let rooms: Vec<_> = self.classes.iter().enumerate().map(left_of_node).collect();

        let all: Vec<_> =
            self.cells.iter().enumerate().flat_map(|(class, cells)| cells.iter().map(move |it| (class, it))).collect();
        let outcomes = on_every_core(&all, |(class, cell)| self.play_cell(&cell.parts, rooms[*class], sizer, bar));
        let (mut score, mut filled) = (Score::default(), vec![Vec::new(); self.classes.len()]);
        for ((class, Cell { times, parts }), (own, outcome)) in all.into_iter().zip(outcomes) {
            parts.iter().zip(&own).for_each(|(part, own)| requests[*part].add(own, *times as u64));
            score.add_pods(&outcome.score, *times as u64);
            filled[class].resize(outcome.filled_nodes.len(), 0.0);
            filled[class].iter_mut().zip(outcome.filled_nodes).for_each(|(sum, one)| *sum += one * *times as f64);
        }
        let mean_nodes = |(index, (Class { size, nodes }, filled)): (usize, (&Class, Vec<f64>))| {
            // The model does not know what Pods ask of GPUs, so it must not remove such a node.
            if size.has_gpus {
                return nodes.len() as f64;
            }
            let least = least_nodes(in_class(index).map(|(_, part)| part), size.pods as usize, nodes.len());
            filled.iter().map(|sum| sum.ceil().max(least as f64)).sum::<f64>() / filled.len().max(1) as f64
        };
        Played { requests, nodes: self.classes.iter().zip(filled).enumerate().map(mean_nodes).collect(), score }
    }

    fn play_cell(
        &self,
        parts: &[usize],
        node_size: Amounts,
        sizer: Sizer,
        bar: &ProgressBar,
    ) -> (Vec<Requests>, sim::Outcome) {
        let traces: Vec<_> = parts.iter().map(|part| self.trace(&self.parts[*part])).collect();
        let player = |(part, trace): (&usize, _)| {
            let Part { request, for_agent, for_vpa, .. } = self.parts[*part];
            Player { trace, request, traits: if matches!(sizer, Sizer::Vpa) { for_vpa } else { for_agent } }
        };
        let players: Vec<_> = parts.iter().zip(&traces).map(player).collect();
        let mut requests = vec![Requests::default(); parts.len()];
        let setup = Setup { node_size, sizer, seed: 1, sizes_at_creation: true };
        let outcome = sim::play(&players, self.window.span(), setup, |row| {
            let (own, Player { request: template, traits, .. }) = (&mut requests[row.workload], players[row.workload]);
            // The model cuts a request to its node, which is no saving.
            let request =
                if matches!(sizer, Sizer::Template) { template } else { traits.fixed.hold(row.request, template) };
            own.hours.entry(Hour::of(Time::default() + row.at)).or_default().of(request);
            if self.is_scored(row.at) {
                own.scored.of(request);
            }
            bar.inc(1);
        });
        (requests, outcome)
    }

    fn is_scored(&self, at: std::time::Duration) -> bool {
        let (first, last) = self.window.span();
        at >= first + sim::unscored(last.abs_diff(first))
    }

    /// Each replica plays the busiest one.
    fn trace(&self, part: &Part) -> Trace {
        let used = |step| {
            part.past.map_or(Some(part.request), |past| Some((past.highest(step)? + part.overhead).max(part.floor)))
        };
        let samples = self.window.steps.clone().map(|step| Sample { at: self.window.grid.at(step), used: used(step) });
        Trace(samples.skip_while(|sample| sample.used.is_none()).collect())
    }

    fn tally(&self, part: &Part, requests: Sizings<&Requests>) -> Tally {
        let Window { grid, steps, .. } = self.window;
        let (mut used, mut peaks) = (Mean::default(), BTreeMap::<_, Amounts>::new());
        for (step, mean) in steps.clone().filter_map(|step| Some((step, part.past?.mean(step)?))) {
            let peak = peaks.entry(grid.hour(step)).or_default();
            *peak = mean.max(*peak);
            if self.is_scored(grid.at(step)) {
                used.of(mean);
            }
        }
        let hourly = |hour: &Hour| Hourly {
            used: peaks.get(hour).map(|peak| peak.scaled(part.pods as u64, 1).into()),
            sizings: requests.map(|it| it.hours.get(hour).copied().unwrap_or_default().times(part.pods).into()),
        };
        Tally {
            pods: part.pods,
            sizings: requests.map(|it| Load::from(it.scored.times(part.pods))),
            used: used.times(part.pods).into(),
            incidents: None,
            hours: requests.chosen.hours.keys().map(|hour| (*hour, hourly(hour))).collect(),
        }
    }
}

/// What these parts take however small their requests are. They are on so many `nodes` now.
fn least_nodes<'a>(parts: impl Iterator<Item = &'a Part<'a>>, pods_on_a_node: usize, nodes: usize) -> usize {
    let (mut daemons, mut others, mut spread) = (0, 0, BTreeMap::<_, usize>::new());
    for part in parts {
        *if part.is_on_every_node() { &mut daemons } else { &mut others } += part.pods;
        if part.is_spread && !part.is_on_every_node() {
            *spread.entry(part.name).or_default() += part.pods;
        }
    }
    let by_count = usize::div_ceil(others, pods_on_a_node.saturating_sub(daemons / nodes).max(1));
    spread.into_values().fold(by_count, usize::max)
}

/// The results are in the order of the jobs.
fn on_every_core<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    // Each thread holds a cell in memory.
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(4);
    let mut results: Vec<_> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| std::iter::from_fn(next).for_each(|(job, result)| *result = Some(work(job))));
        }
    });
    results.into_iter().flatten().collect()
}
