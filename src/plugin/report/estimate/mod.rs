//! The report on a cluster that has nothing installed: Prometheus' history, replayed on the cluster's node sizes.

mod cells;
mod coverage;
mod hand_over;
mod lanes;
mod parts;
mod past;
mod replay;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::coverage::Window;
use self::parts::Surroundings;
use self::past::{Grid, Queries};
use super::figures::{Basis, Nodes, Remark, Report, Tally};
use super::terms::Terms;
use super::workloads::Workload;
use crate::cluster::prometheus::{Prometheus, Server};
use crate::model::{Time, text};
use crate::plugin::output::lasted;
use crate::plugin::replay::input;
use crate::sim;

// The flags of a report from Prometheus.
#[derive(Args)]
pub struct EstimateArgs {
    #[command(flatten)]
    pub server: Server,
    /// Matchers that pick this cluster's series on a shared server, such as cluster=prod
    #[arg(long, value_name = "LIST", requires = "prometheus", value_parser = past::matchers)]
    prometheus_labels: Option<String>,
    /// A policy whose rightSize block is to be tried [default: one that only has mode: Apply]
    #[arg(long, value_name = "FILE", requires = "prometheus")]
    policy: Option<PathBuf>,
    /// Also give the history to the WorkloadSizes, so that a new policy need not learn it again
    #[arg(long, requires = "prometheus")]
    hand_over: bool,
}

pub async fn report(
    terms: Terms<'_>,
    workloads: &[Workload],
    prometheus: &Prometheus,
    args: &EstimateArgs,
) -> anyhow::Result<Report> {
    let block = args.policy.as_deref().map(input::policy).transpose()?.unwrap_or_default().block;
    let surroundings = Surroundings::read(terms).await?;
    let lanes = lanes::of(workloads);
    let grid = Grid::between(terms.from, terms.to);
    let queries = Queries { prometheus, matchers: args.prometheus_labels.as_deref().unwrap_or_default(), grid };
    let pasts = queries.read(&lanes, &progress("Reading the history")?).await?;
    let window =
        Window::of(&pasts, grid).with_context(|| format!("cannot use the history of {}", prometheus.address()))?;

    let lacks: Vec<_> = lanes.iter().zip(&pasts).map(|(lane, past)| window.lack(lane, past)).collect();
    let remark =
        |(lane, lack): (&lanes::Lane, &Option<String>)| Some(Remark { name: lane.name.clone(), cause: lack.clone()? });
    let without_history: Vec<_> = lanes.iter().zip(&lacks).filter_map(remark).collect();
    let causes = || text::list(without_history.iter().take(3).map(|it| format!("{} ({})", it.name, it.cause)));
    ensure!(
        without_history.len() < lanes.len(),
        "no workload has enough history, such as {}; try a shorter --since",
        causes()
    );
    let mut notes = window.notes();
    if args.hand_over {
        notes.extend(hand_over::run(terms, &lanes, &pasts).await?);
    }

    let replayed: Vec<_> = pasts.iter().zip(&lacks).map(|(past, lack)| lack.is_none().then_some(past)).collect();
    let playing = surroundings.parts(&lanes, &replayed);
    let outcome = replay::run(&playing, &surroundings.classes, &window, block, &progress("Replaying it")?);
    let mut tallies = BTreeMap::<_, Tally>::new();
    for (part, tally) in playing.iter().zip(&outcome.tallies).filter(|(part, _)| part.past.is_some()) {
        tallies.entry(part.name.clone()).or_default().add(tally);
    }
    let (from, to) = window.span();
    notes.push(format!(
        "The figures are means. They leave out the first {}, in which the sizers learn.",
        lasted(sim::unscored(to.abs_diff(from)))
    ));
    let terms = Terms { from: Time::default() + from, to: Time::default() + to, ..terms };
    let cost = |class: &parts::Class| terms.prices.per_month(class.size.room.into());
    let sum = |weight: &dyn Fn(&parts::Class) -> f64| {
        let each = surroundings
            .classes
            .iter()
            .zip(&outcome.nodes)
            .map(|(class, nodes)| nodes.map(|count| count * weight(class)));
        each.reduce(|sum, one| sum + one).unwrap_or_default().into()
    };
    let present = surroundings.classes.iter().map(|class| class.nodes.len()).sum();
    Ok(Report {
        nodes: Some(Nodes { present, needed: sum(&|_| 1.0), per_month: sum(&cost) }),
        strain: Some(outcome.strain),
        without_history,
        notes,
        ..Report::new(terms, Basis::Replayed, tallies.into_iter().collect())
    })
}

/// It shows only on a terminal.
fn progress(message: &'static str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?;
    Ok(ProgressBar::new(1).with_style(style).with_message(message).with_finish(ProgressFinish::AndClear))
}
