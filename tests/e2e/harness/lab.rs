//! Commands in the lab, all through `tests/lab/lab`.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::case::afterwards;
use super::pod::items;
use super::{PATIENCE, TIMEOUT};

/// A way to boot the lab. The order is the order of the run: the node with hours of cases comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    /// No node at all: the control plane alone, for cases that start no container.
    ApiOnly,
    /// Kubernetes 1.32, which has no `/resize`.
    TooOld,
    /// Kubernetes 1.33 with the cgroupfs driver and the static CPU policy, on a kernel without PSI.
    Legacy,
    /// The main node with no system bus, as kind's nodes are.
    NoBus,
    /// Kubernetes 1.34, or the one in `LAB_K8S_BIN`, with the systemd driver.
    Main,
}

static CGROUPFS: AtomicBool = AtomicBool::new(false);

impl Node {
    fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::ApiOnly => &[("LAB_NODE", "0")],
            Self::Main => &[],
            Self::NoBus => &[("LAB_BUS", "0")],
            Self::Legacy => &[
                ("LAB_K8S", "1.33.4"),
                ("LAB_K8S_BIN", ""),
                ("LAB_CGROUP_DRIVER", "cgroupfs"),
                ("LAB_PSI", "0"),
                ("LAB_CPUS", "4"),
                ("LAB_KUBELET_CONFIG", r#"{"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}"#),
            ],
            Self::TooOld => &[("LAB_K8S", "1.32.3"), ("LAB_K8S_BIN", "")],
        }
    }

    /// Boots this node, unless it is the one that runs.
    pub fn boot(self) -> Result<()> {
        let mut lab = command(&["ensure"]);
        lab.envs(self.settings().iter().copied());
        checked(&lab.stdin(Stdio::null()).output()?).with_context(|| format!("booting the {self:?} node"))?;
        let cgroupfs = self != Self::ApiOnly && ssh("[ -d /sys/fs/cgroup/kubepods ] && echo yes || echo no")? == "yes";
        CGROUPFS.store(cgroupfs, Ordering::Relaxed);
        Ok(())
    }
}

/// How the node's kernel ages page cache. It boots with the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lru {
    MultiGenerational,
    Classic,
}

impl Lru {
    pub fn switch_to(self) -> Result<()> {
        let is_on = if self == Self::Classic { 'n' } else { 'y' };
        ssh(&format!("echo {is_on} >/sys/kernel/mm/lru_gen/enabled")).map(drop)
    }
}

/// How much of a resource of the node no Pod's spec asks for, in the unit of `parse`.
pub fn unrequested(resource: &str, parse: fn(&Value) -> Result<u64>) -> Result<u64> {
    let allocatable = parse(&kubectl_json(&["get", "node/node1"])?["status"]["allocatable"][resource])?;
    let pods = kubectl_json(&["get", "pods", "-A", "--field-selector=spec.nodeName=node1"])?;
    let containers = items(&pods["items"]).flat_map(|pod| items(&pod["spec"]["containers"]));
    let requested: u64 = containers.filter_map(|each| parse(&each["resources"]["requests"][resource]).ok()).sum();
    Ok(allocatable.saturating_sub(requested))
}

pub fn uses_cgroupfs() -> bool {
    CGROUPFS.load(Ordering::Relaxed)
}

/// A path in the repository.
pub fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(source("tests/lab/lab"));
    command.args(args);
    command
}

/// A command's output, or its complaint as the error.
pub fn checked(output: &Output) -> Result<String> {
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if output.status.success() {
        Ok(out.trim_end().to_owned())
    } else {
        Err(anyhow!("{}: {}", output.status, format!("{err}{out}").trim_end()))
    }
}

/// Starts a lab command with its input and output piped.
pub fn spawn(args: &[&str]) -> Result<Child> {
    Ok(command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?)
}

pub fn output(args: &[&str], input: &str) -> Result<Output> {
    let mut child = command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // A command that fails before it reads has a better error than the broken pipe.
    let _ = child.stdin.take().context("no pipe")?.write_all(input.as_bytes());
    Ok(child.wait_with_output()?)
}

pub fn feed(args: &[&str], input: &str) -> Result<String> {
    checked(&output(args, input)?).with_context(|| format!("lab {:.400}", args.join(" ")))
}

pub fn run(args: &[&str]) -> Result<String> {
    feed(args, "")
}

pub fn kubectl(args: &[&str]) -> Result<String> {
    run(&[&["kubectl"], args].concat())
}

pub fn kubectl_json(args: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&kubectl(&[args, &["-o", "json"]].concat())?)?)
}

/// `kubectl wait`, with the lab's patience.
pub fn wait(args: &[&str]) -> Result<()> {
    kubectl(&[&["wait", TIMEOUT], args].concat()).map(drop)
}

pub fn apply(object: &Value) -> Result<()> {
    feed(&["kubectl", "apply", "--validate=false", "-f", "-"], &object.to_string()).map(drop)
}

/// Runs a script on the node, stopping at its first failure.
pub fn ssh(script: &str) -> Result<String> {
    run(&["ssh", &format!("set -e; {script}")])
}

/// Waits, inside the node, until a shell condition holds.
pub fn until(condition: &str) -> Result<()> {
    let limit = PATIENCE.as_secs();
    ssh(&format!("until {condition}; do ((SECONDS < {limit})) || {{ echo timed out; exit 1; }}; sleep 0.5; done"))
        .map(drop)
}

pub fn put(file: &str, guest_path: &str) -> Result<()> {
    run(&["put", file, guest_path]).map(drop)
}

/// One of the lab's files on the host, such as `audit.log` or `agent.conf`.
pub fn file(name: &str) -> Result<PathBuf> {
    Ok(Path::new(&run(&["dir"])?).join(name))
}

/// The node's console, if its kernel has panicked.
pub fn kernel_panic() -> Option<String> {
    let console = std::fs::read(file("qemu.log").ok()?).ok()?;
    Some(String::from_utf8_lossy(&console).into_owned()).filter(|console| console.contains("Kernel panic"))
}

/// A script that lies in wait on the node, so that it acts at a moment too brief for the host to catch.
pub struct Trigger(Child);

impl Trigger {
    /// Returns once the script has started.
    pub fn arm(script: &str) -> Result<Self> {
        let mut child = spawn(&["ssh", &format!("set -e; exec 2>&1; echo; {script}")])?;
        child.stdout.as_mut().context("no pipe")?.read_exact(&mut [0])?;
        Ok(Self(child))
    }

    /// Waits for the script's end.
    pub fn fired(self) -> Result<()> {
        checked(&self.0.wait_with_output()?).context("a script on the node").map(drop)
    }
}

/// Stopped programs on the node. They go on when the case ends, at the latest.
pub struct Frozen(&'static str);

/// Takes the programs' names, separated by spaces.
pub fn freeze(programs: &'static str) -> Result<Frozen> {
    afterwards(move || Frozen(programs).thaw());
    ssh(&format!("kill -STOP $(pidof {programs})"))?;
    Ok(Frozen(programs))
}

impl Frozen {
    pub fn thaw(self) -> Result<()> {
        ssh(&format!("kill -CONT $(pidof {})", self.0)).map(drop)
    }
}
