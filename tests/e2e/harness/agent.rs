//! Building, installing and questioning the agent.

use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::case::afterwards;
use super::lab::{self, source};
use super::manifest::Manifest;
use super::objects::await_crds;
use super::pod::{NAMESPACE, Pod, items, text};
use super::{PATIENCE, TIMEOUT, controller, poll, refused, same};

pub const JOURNAL: &str = "/run/resize-agent/journal";
/// A guest expression for the running agent's process ID, however it was installed.
pub const PID: &str = "$(pgrep -f '^[^ ]*resize-agent run')";
const LABEL: &str = "app.kubernetes.io/name";

/// How the agent runs. The policies and both sets of RBAC are in place with each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Install {
    /// Only the binary is on the node.
    Stopped,
    Service,
    /// With the lab's overlay. It has the controller beside it, as has the next.
    DaemonSet,
    /// The `DaemonSet` exactly as `deploy/` has it.
    Shipped,
}

/// The static agent, built once a run.
pub fn binary() -> Result<String> {
    static DIRECTORY: OnceLock<Result<String, String>> = OnceLock::new();
    let build = || {
        let built = Command::new(source("packaging/build-static")).arg("lab").stderr(Stdio::inherit()).output()?;
        lab::checked(&built).context("building the agent")
    };
    let directory = DIRECTORY.get_or_init(|| {
        std::env::var("RESIZE_AGENT_BIN_DIR").or_else(|_| build()).map_err(|error: anyhow::Error| format!("{error:#}"))
    });
    directory.as_ref().map(|directory| format!("{directory}/resize-agent")).map_err(|why| anyhow!("{why}"))
}

impl Install {
    /// Removes whatever ran before, so that a kept lab never tests an older binary.
    pub fn set_up(self) -> Result<()> {
        let namespace = "--namespace=resize-agent";
        let apply = |directory: &str| {
            lab::kubectl(&["apply", "-k", &source(directory)])?;
            lab::kubectl(&["rollout", "status", namespace, "daemonset/resize-agent", TIMEOUT])?;
            controller::rolled_out()
        };
        apply_rights_and_policies()?;
        lab::kubectl(&["delete", namespace, "daemonsets,deployments,jobs", "--all"])?;
        lab::kubectl(&["delete", namespace, "pods", "--all", TIMEOUT])?;
        lab::ssh("if [ -e /etc/systemd/system/resize-agent.service ]; then systemctl stop resize-agent; fi")?;
        lab::kubectl(&["delete", "resizepauses", "--all"])?;
        match self {
            Self::Stopped => Ok(()),
            Self::Service => install_service(),
            Self::DaemonSet => apply("tests/e2e/overlay"),
            Self::Shipped => apply("deploy"),
        }
        .map_err(|error| anyhow!("{error:#}\n{}", log().unwrap_or_default()))
    }
}

/// All of the manifests but the workloads, and the service's rights.
pub fn apply_rights_and_policies() -> Result<()> {
    lab::kubectl(&["apply", "-k", &source("tests/e2e/overlay"), "-l", &format!("!{LABEL}")])?;
    await_crds(&source("deploy/crds"))?;
    lab::kubectl(&["apply", "-f", &source("systemd/rbac.yaml")])?;
    await_policies()
}

/// The API server enforces a policy a moment after it has stored it.
fn await_policies() -> Result<()> {
    let probe = Manifest::new("probe", "", "").set("schedulerName", "none").0;
    lab::apply(&probe)?;
    let on_probe = |verb: &str, args: &[&str]| {
        lab::kubectl(&[&[verb, "pod", text(&probe["metadata"]["name"]), "-n", NAMESPACE], args].concat())
    };
    poll("the admission policies", || {
        let forged = on_probe("annotate", &["--dry-run=server", "resize-agent/status={}"]);
        Ok(refused(forged, &["only resize-agent writes"]).is_ok())
    })?;
    on_probe("delete", &[]).map(drop)
}

fn install_service() -> Result<()> {
    lab::put(&source("systemd/resize-agent.service"), "/etc/systemd/system/resize-agent.service")?;
    lab::put(&source("systemd/resize-agent.env"), "/etc/resize-agent/resize-agent.env")?;
    lab::put(&source("tests/e2e/overlay/config.yaml"), "/etc/resize-agent/config.yaml")?;
    lab::ssh(
        "cd /etc/resize-agent; cp /lab/agent.conf kubeconfig; sed -i 's/^#\\(RESIZE_AGENT_CONFIG\\)/\\1/' resize-agent.env
         systemctl daemon-reload; systemctl start resize-agent",
    )
    .map(drop)
}

fn lab_config() -> Result<String> {
    Ok(std::fs::read_to_string(source("tests/e2e/overlay/config.yaml"))?)
}

/// Restarts the service with more config, until the case ends.
pub fn configure(more: &str) -> Result<()> {
    replace_config(&(lab_config()? + more))
}

pub fn replace_config(config: &str) -> Result<()> {
    let script =
        "cat >/etc/resize-agent/config.yaml; systemctl reset-failed resize-agent; systemctl restart resize-agent";
    afterwards(move || lab::feed(&["ssh", script], &lab_config()?));
    lab::feed(&["ssh", script], config).map(drop)
}

/// Restarts the service with more lines in its unit's `[Service]` section, until the case ends.
pub fn restart_with(settings: &str) -> Result<()> {
    const DROP_IN: &str = "/run/systemd/system/resize-agent.service.d";
    const RESTART: &str = "systemctl daemon-reload; systemctl restart resize-agent";
    afterwards(|| lab::ssh(&format!("rm -r {DROP_IN}; {RESTART}")));
    let script = format!("mkdir -p {DROP_IN}; cat >{DROP_IN}/case.conf; {RESTART}");
    lab::feed(&["ssh", &script], &format!("[Service]\n{settings}\n")).map(drop)
}

/// Waits until the running agent has logged a line with all of these words.
pub fn logs(words: &[&str]) -> Result<()> {
    let script =
        format!("journalctl -q -o cat _PID={PID} || true; cat /var/log/pods/resize-agent_*/agent/*.log 2>&- || true");
    let has_words = |line: &str| words.iter().all(|word| line.contains(word));
    poll(&format!("the agent to log {words:?}"), || Ok(lab::ssh(&script)?.lines().any(has_words)))
}

/// What the `DaemonSet`'s Pods and the units named `resize-agent*` have logged.
pub fn log() -> Result<String> {
    lab::ssh(
        "journalctl -q -o cat -u 'resize-agent*' || true; cat /var/log/pods/resize-agent_*/agent/*.log 2>&- || true",
    )
}

/// Takes the `DaemonSet`'s Pod off the node, until the case ends.
pub fn remove() -> Result<()> {
    let select = |value: serde_json::Value| {
        let patch =
            serde_json::json!({"spec": {"template": {"spec": {"nodeSelector": {"absent": value}}}}}).to_string();
        lab::kubectl(&["patch", "-n", "resize-agent", "daemonset/resize-agent", "-p", &patch])
    };
    afterwards(move || {
        select(serde_json::Value::Null)?;
        lab::kubectl(&["rollout", "status", "-n", "resize-agent", "daemonset/resize-agent", TIMEOUT])
    });
    let running = pod()?;
    select("true".into())?;
    lab::wait(&["--for=delete", "-n", "resize-agent", &format!("pod/{}", running.name)])
}

/// The `DaemonSet`'s Pod.
pub fn pod() -> Result<Pod> {
    let list = lab::kubectl_json(&["get", "pods", "-n", "resize-agent", "-l", &format!("{LABEL}=resize-agent")])?;
    Pod::adopt(items(&list["items"]).next().context("the agent has no Pod")?)
}

/// Gets a path from the `DaemonSet`'s Pod; any status but success is an error.
pub fn http(path: &str) -> Result<String> {
    lab::run(&["exec", "curl", "-fsS", "--noproxy", "*", "-m", "60", &format!("http://{}:9464{path}", pod()?.ip()?)])
}

/// The sum of a metric over its labels.
pub fn metric(name: &str) -> Result<f64> {
    let page = http("/metrics")?;
    let samples: Vec<_> = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)).collect();
    ensure!(!samples.is_empty(), "no metric {name} in:\n{page}");
    total(samples)
}

/// Deletes every test Pod, and waits until the agent no longer keeps their room for successors.
pub fn empty_the_node() -> Result<()> {
    Pod::drain()?;
    poll("the vacated room to be free", || {
        let pods = lab::kubectl(&["get", "pods", "-A", "--field-selector=spec.nodeName=node1", "-o", "name"])?;
        let has_seen_them_go = metric("resize_agent_pods")? <= f64::from(u32::try_from(pods.lines().count())?);
        Ok(has_seen_them_go && metric("resize_agent_vacated")? <= 0.0)
    })
}

/// Notes a counter of the tests' namespace, and returns a wait for it to rise.
pub fn counter(name: &'static str) -> Result<impl Fn() -> Result<()> + Sync> {
    let before = counted(name)?;
    Ok(move || poll(&format!("{name} to rise"), || Ok(counted(name)? > before)))
}

/// A counter has no sample until it first counts.
fn counted(name: &str) -> Result<f64> {
    let page = http("/metrics")?;
    let start = format!("{name}{{");
    let label = format!("namespace=\"{NAMESPACE}\"");
    total(page.lines().filter(|line| line.starts_with(&start) && line.contains(&label)))
}

fn total<'a>(samples: impl IntoIterator<Item = &'a str>) -> Result<f64> {
    samples.into_iter().map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
}

/// Runs the agent on the node, expects it to give up with one line, and returns that line.
pub fn fatal(args: &str) -> Result<String> {
    let output = lab::output(&["ssh", &format!("timeout {} resize-agent {args}", PATIENCE.as_secs())], "")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    same(&format!("the exit status of `{args}` ({stderr})"), &output.status.code(), &Some(1))?;
    let plain: Vec<_> = stderr.lines().filter(|line| !line.starts_with('{')).collect();
    ensure!(plain.len() == 1 && plain[0].starts_with("error: "), "expected one error line, got: {stderr}");
    Ok(plain[0].to_owned())
}

/// Gives the agent's ten-second sweep this many chances to do what it must not. Absence has no condition to wait on.
pub fn let_sweeps_pass(count: u64) {
    std::thread::sleep(std::time::Duration::from_secs(10 * count + 1));
}
