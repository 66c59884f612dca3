//! `kubectl resize replay`: right-sizing over files of past use. It needs no cluster.

mod cluster;
mod container;
pub mod input;
mod plot;
pub mod policy_file;
pub mod samples;
mod service;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{ArgGroup, Args};

use self::cluster::SizerName;
use self::policy_file::PolicyFile;
use self::samples::{Dialect, Replicas};
use super::output::ReplayFormat;
use crate::model::{Quantities, Resources, resources_map};

// The arguments of `replay`.
#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["requests", "nodes"])))]
pub struct ReplayArgs {
    /// One container's use, with the columns seconds, cpu and memory; - is standard input. With --nodes, a directory
    /// that has such a file for each workload
    #[arg(value_name = "FILE.csv | DIR")]
    path: PathBuf,
    /// If CPU and memory are in two files, the other one. Each is CSV with a column for each Pod, or Prometheus' JSON
    #[arg(value_name = "OTHER_FILE", conflicts_with = "nodes")]
    other: Option<PathBuf>,
    /// The requests that it starts with, such as cpu=1,memory=2Gi
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list, help_heading = "One file")]
    requests: Option<Quantities>,
    /// Its limits [default: none]
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list, help_heading = "One file")]
    #[arg(conflicts_with = "nodes")]
    limits: Option<Quantities>,
    /// What each node has allocatable, such as cpu=8,memory=32Gi
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list, help_heading = "A directory")]
    nodes: Option<Quantities>,
    /// Who chooses the requests [default: each in turn, or the agent with -o csv]
    #[arg(long, ignore_case = true, conflicts_with = "requests", help_heading = "A directory")]
    sizer: Option<SizerName>,
    /// It decides when the rollouts come [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "requests", help_heading = "A directory")]
    seed: Option<u64>,
    /// A policy whose rightSize block is to be tried, as if its mode were Apply. For one file it may have a
    /// horizontal Pod autoscaler (HPA) too, and the rows are then the sums over all replicas
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// csv prints each row with the sizes in force before it was seen
    #[arg(short, long)]
    output: Option<ReplayFormat>,
    #[command(flatten)]
    dialect: Dialect,
}

pub fn run(args: &ReplayArgs) -> anyhow::Result<()> {
    let ReplayArgs { path, output, dialect, .. } = args;
    let policy = || args.policy.as_deref().map(input::policy).transpose().map(Option::unwrap_or_default);
    let Some(nodes) = args.nodes.map(Quantities::without_zeros) else {
        ensure!(!path.is_dir(), "{} is a directory, which takes --nodes in place of --requests", path.display());
        let (size, PolicyFile { block, hpa }) = (args.size()?, policy()?);
        let trace = |replicas| match &args.other {
            Some(other) => input::pair([path, other], dialect, replicas),
            None => input::trace(path, dialect),
        };
        let Some(hpa) = hpa else { return container::run(path, trace(Replicas::Busiest)?, size, block, *output) };
        ensure!(
            size.limits.is_empty(),
            "a replay under an HPA takes no --limits; a Guaranteed Pod is not lowered at all"
        );
        return service::run(path, &trace(Replicas::Sum)?, size.requests.amounts(), block, &hpa, *output);
    };
    nodes.cpu.and(nodes.memory).context("--nodes needs both cpu and memory")?;
    ensure!(!path.is_file(), "{} is one file, which takes --requests in place of --nodes", path.display());
    let PolicyFile { block, hpa } = policy()?;
    ensure!(hpa.is_none(), "an HPA is replayed for one file, with --requests in place of --nodes");
    let trial = cluster::Trial { node_size: nodes.amounts(), block, seed: args.seed.unwrap_or(1) };
    trial.run(input::directory(path, dialect)?, args.sizer, *output)
}

impl ReplayArgs {
    /// As in a Pod, a request that is left out is the limit.
    fn size(&self) -> anyhow::Result<Resources> {
        let limits = self.limits.unwrap_or_default();
        let requests = self.requests.unwrap_or_default().or(limits);
        ensure!(requests.cpu.is_some() && requests.memory.is_some(), "--requests needs both cpu and memory");
        ensure!(requests.amounts().fits_in(limits.or(requests).amounts()), "a request is above its limit");
        Ok(Resources { requests, limits })
    }
}
