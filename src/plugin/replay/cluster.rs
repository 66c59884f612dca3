//! The replay of a directory: each file is a workload on a model of a cluster, whose nodes are counted.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::plot;
use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, text};
use crate::plugin::output::{ReplayFormat, in_cores, lasted, say, width};
use crate::plugin::table::{Cell, Table};
use crate::sim::{self, Outcome, Setup, Sizer, Trace};

/// The work grows with the time that is replayed.
const LONGEST_SPAN: Duration = Duration::from_hours(100 * 24);
const LONGEST_NAME: usize = 255;

// The values of `--sizer`.
#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum SizerName {
    Agent,
    Vpa,
    Template,
}

/// What is the same for every sizer.
pub struct Trial {
    pub node_size: Amounts,
    pub block: RightSizeBlock,
    pub seed: u64,
}

impl Trial {
    pub fn run(
        &self,
        files: Vec<(String, Trace)>,
        sizer: Option<SizerName>,
        format: Option<ReplayFormat>,
    ) -> anyhow::Result<()> {
        let (names, traces) = self.suitable(files)?;
        let (first, last) = Trace::span(&traces).context("the files have no rows")?;
        let span = last.saturating_sub(first);
        ensure!(
            span <= LONGEST_SPAN,
            "the files span {}, and the limit is {}; they must all be on one clock",
            lasted(span),
            lasted(LONGEST_SPAN)
        );
        if let Some(ReplayFormat::Csv) = format {
            return print_csv(&names, &self.play(&traces, sizer.unwrap_or(SizerName::Agent)));
        }
        let sizers = sizer.map_or_else(|| SizerName::value_variants().to_vec(), |sizer| vec![sizer]);
        let outcomes: Vec<_> = sizers.into_iter().map(|sizer| (sizer, self.play(&traces, sizer))).collect();
        let unscored = outcomes.first().map(|(_, outcome)| outcome.unscored).unwrap_or_default();
        say(&format!("Workloads: {}, over {}, on nodes with {}.", traces.len(), lasted(span), self.node_size))?;
        say(&format!("The figures leave out the first {}, in which the sizers learn.\n", lasted(unscored)))?;
        print_summary(&outcomes)
    }

    /// Leaves out the workloads that are too large for the nodes, and says so.
    fn suitable(&self, all: Vec<(String, Trace)>) -> anyhow::Result<(Vec<String>, Vec<Trace>)> {
        let (kept, left_out): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, trace)| trace.suits(self.node_size));
        ensure!(!kept.is_empty(), "every workload's peak is above 0.6 of a node; give larger --nodes");
        if !left_out.is_empty() {
            let names = text::list(left_out.iter().map(|(name, _)| name));
            eprintln!("Left out, for a peak above 0.6 of a node: {}", text::plain(&names, 1000));
        }
        Ok(kept.into_iter().unzip())
    }

    fn play(&self, traces: &[Trace], sizer: SizerName) -> Outcome {
        let sizer = match sizer {
            SizerName::Agent => Sizer::Agent(self.block),
            SizerName::Vpa => Sizer::Vpa,
            SizerName::Template => Sizer::Template,
        };
        sim::run(traces, Setup { node_size: self.node_size, sizer, seed: self.seed, sizes_at_creation: true })
    }
}

fn print_csv(names: &[String], outcome: &Outcome) -> anyhow::Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["seconds", "workload", "node", "cpu_request", "memory_request", "event"])?;
    for row in &outcome.rows {
        csv.write_record([
            row.at.as_secs_f64().to_string().as_str(),
            &text::plain(&names[row.workload], LONGEST_NAME),
            &row.node.to_string(),
            &in_cores(row.request.cpu),
            &row.request.memory.0.to_string(),
            row.replacement.map_or("", Into::into),
        ])?;
    }
    say(String::from_utf8(csv.into_inner()?)?.trim_end())
}

fn print_summary(outcomes: &[(SizerName, Outcome)]) -> anyhow::Result<()> {
    let row = |(sizer, Outcome { score, .. }): &(SizerName, Outcome)| {
        let cells = [
            sizer.to_string(),
            format!("{:.1}", score.mean_nodes()),
            format!("{:.3}%", score.out_of_cpu() * 100.0),
            format!("{:.3}%", score.out_of_memory() * 100.0),
            format!("{:.3}", score.moves_per_pod_day()),
            format!("{:.1}", score.resizes_per_pod_day()),
        ];
        cells.map(Cell::from).into()
    };
    Table::new(["SIZER", "NODES", "OUT OF CPU", "OUT OF MEMORY", "MOVES", "RESIZES"], None)
        .print(outcomes.iter().map(row))?;
    say("\nOUT OF is the share of the Pods' time on a node that has less than they use.")?;
    say("MOVES and RESIZES are for each Pod and day.\n")?;
    let lines: Vec<_> = outcomes.iter().map(|(sizer, outcome)| (sizer.to_string(), &outcome.nodes[..])).collect();
    say(&plot::draw_counts("nodes", &lines, width().unwrap_or(80)))
}
