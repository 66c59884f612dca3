//! `resize-agent apply`: a resize of one cgroup, with no cluster.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use indicatif::ProgressBar;
use tokio::time::sleep_until;

use super::args::Paths;
use super::release;
use crate::cgroup::{Cgroup, Host, PodCgroups};
use crate::daemon::clock::Clock;
use crate::daemon::signals::Stop;
use crate::model::{Limit, Quantities, Reading, Scope, parse_duration, resources_map, text};
use crate::node::resize::standalone::{Standalone, StandaloneState};
use crate::node::step::Plan;

// The arguments of `apply`.
#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub subject: UnitOrCgroup,
    /// The new limits, such as cpu=2,memory=4Gi
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list)]
    pub limits: Quantities,
    /// How long to watch the memory's peak before a shrink
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    pub observe: Duration,
    /// When to give up
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Duration,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub paths: Paths,
}

// What to resize.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct UnitOrCgroup {
    /// A running systemd unit, such as postgresql.service
    #[arg(long, value_name = "NAME")]
    pub unit: Option<String>,
    /// A cgroup's directory, whole or below the cgroup root
    #[arg(long, value_name = "DIR")]
    pub cgroup: Option<PathBuf>,
}

/// The subject's name, and its directory.
fn locate(host: &Host, subject: &UnitOrCgroup) -> anyhow::Result<(String, PathBuf)> {
    if let Some(unit) = &subject.unit {
        let typed = [".service", ".scope", ".slice"].iter().any(|suffix| unit.ends_with(suffix));
        let unit = if typed { unit.clone() } else { format!("{unit}.service") };
        let cgroup = host.systemd.control_group(&unit)?;
        let cgroup = cgroup.with_context(|| format!("the unit {unit} is not running; see `systemctl list-units`"))?;
        return Ok((unit, host.root.join(cgroup)));
    }
    let dir = subject.cgroup.clone().unwrap_or_default();
    // /proc/PID/cgroup gives a path that begins with a slash, and is below the root.
    let below_root = dir.strip_prefix(&host.root).or_else(|_| dir.strip_prefix("/")).unwrap_or(&dir);
    let path = host.root.join(below_root).canonicalize();
    let path = path.with_context(|| format!("there is no cgroup {} below {}", dir.display(), host.root.display()))?;
    Ok((text::plain(&below_root.to_string_lossy(), 200), path))
}

/// A spinner on a terminal; a line for each change anywhere else.
struct Display {
    spinner: Option<ProgressBar>,
    last: String,
}

impl Display {
    fn new() -> Self {
        let spinner = std::io::stderr().is_terminal().then(ProgressBar::new_spinner);
        let spinner = spinner.inspect(|spinner| spinner.enable_steady_tick(Duration::from_millis(120)));
        Self { spinner, last: String::new() }
    }

    fn show(&mut self, state: &str, reading: &Reading) {
        let usage = reading.usage;
        let limit = reading.memory_max;
        let line = format!("{state}: memory limit {limit}");
        let figures =
            format!("{} in use, {} of it not reclaimable", usage.current.approx(), usage.unreclaimable.approx());
        match &self.spinner {
            Some(spinner) => spinner.set_message(format!("{line}, {figures}")),
            None if line != self.last => eprintln!("{line}, {figures}"),
            None => {}
        }
        self.last = line;
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn check_systemd(host: &Host, cgroup: &Cgroup, name: &str) -> anyhow::Result<()> {
    if cgroup.unit().is_some() {
        host.systemd.version().with_context(|| format!("systemd would undo a change of {name}, so none is made"))?;
    }
    Ok(())
}

/// It only reads: it takes no lock, and undoes nothing that an earlier run left.
fn preview(host: &Host, mut cgroup: Cgroup, name: &str, limits: Quantities) -> anyhow::Result<()> {
    check_systemd(host, &cgroup, name)?;
    let reading = cgroup.read()?;
    let cpu = limits.cpu.map(|cpu| format!("cpu limit {} -> {cpu}", reading.cpu_max));
    let memory = limits.memory.map(|memory| format!("memory limit {} -> {memory}", reading.memory_max));
    println!("{name}: {} (dry run)", text::list(cpu.into_iter().chain(memory)));
    if let Some(forecast) = Standalone::forecast(limits, &reading) {
        println!("  {forecast}");
    }
    Ok(())
}

pub async fn apply(args: ApplyArgs) -> anyhow::Result<()> {
    Host::check(&args.paths.cgroup_root)?;
    let root = args.paths.cgroup_root.canonicalize()?;
    let reader = Host::new(&root, None);
    let (name, path) = locate(&reader, &args.subject)?;
    if args.dry_run {
        return preview(&reader, Cgroup::open(&reader, &path)?, &name, args.limits);
    }
    let state_dir = release::apply_dir(&args.paths.state_dir, Cgroup::open(&reader, &path)?.id());
    let host = Host::new(&root, Some(release::lock(&state_dir)?));
    release::logged(&host);

    let scope = Scope::Container(name.clone());
    let mut cgroup = Cgroup::open(&host, &path)?;
    check_systemd(&host, &cgroup, &name)?;
    let shrinks = Limit::from(args.limits.memory) < cgroup.read()?.memory_max;
    if shrinks && let Err(error) = host.probe_minder() {
        eprintln!("warning: the shrink has no fence: {}", text::plain(&error.to_string(), 1000));
    }
    let mut cgroups = PodCgroups::single(scope.clone(), cgroup);
    let result = drive(&args, &host, &mut cgroups, &scope).await;
    cgroups.release(&host);
    // Only an empty journal can be removed.
    if std::fs::remove_dir(state_dir.join("journal")).is_ok() {
        std::fs::remove_dir_all(&state_dir)?;
    }
    let Reading { cpu_max, memory_max, .. } = result?;
    println!("{name} now has cpu={cpu_max},memory={memory_max}");
    Ok(())
}

async fn drive(args: &ApplyArgs, host: &Host, cgroups: &mut PodCgroups, scope: &Scope) -> anyhow::Result<Reading> {
    let clock = Clock::start();
    let mut stop = Stop::listen()?;
    let mut display = Display::new();
    let mut resize = Standalone::new(scope.clone(), args.limits, args.observe, args.timeout, clock.now());
    loop {
        let snapshot = cgroups.read(host)?;
        let reading = *snapshot
            .cgroups
            .get(scope)
            .with_context(|| format!("{scope} has ended, or lacks the memory controller"))?;
        let mut out = Plan::default();
        match resize.step(&snapshot, clock.now(), &mut out) {
            StandaloneState::Working(reason) => display.show(reason.into(), &reading),
            StandaloneState::Done => return Ok(reading),
            StandaloneState::Failed(verdict) => bail!("{}: {}", verdict.reason, verdict.message),
        }
        let mut wake = out.wake.unwrap_or_default();
        if out.has_writes() {
            resize.written(cgroups.apply(host, &out.writes), clock.now());
            wake = clock.now();
        }
        tokio::select! {
            biased;
            () = stop.asked() => bail!("interrupted; a shrink that was under way is undone"),
            () = sleep_until(clock.instant(wake)) => {}
        }
    }
}
