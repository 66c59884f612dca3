//! What users are told: risks before a shrink, a Pod's health, and annotations that have no effect.

use crate::case;
use crate::harness::plugin;
use crate::harness::pod::{condition, status_of, text};
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(set_prints_each_risk_first_and_asks_in_a_terminal),
        case!(the_start_up_peak_is_named_after_the_history_has_forgotten_it),
        case!(explain_begins_with_the_pods_health),
        case!(cancel_returns_to_the_size_in_force).alone(),
    ]
}

fn run(verb: &str, pod: &Pod, flags: &str) -> Result<String> {
    plugin::shell(None, &format!("kubectl resize {verb} {} {flags} 2>&1", pod.name))
}

/// Checks that the words are in a risk, and that only risks come before it.
fn begins_with_risk(said: &str, words: &str) -> Result<()> {
    let mut risks = said.lines().take_while(|line| line.contains(": Risk: "));
    ensure!(risks.any(|line| line.contains(words)), "it does not begin with a risk that has {words:?}: {said}");
    mentions(said, &["Completed"])
}

fn set_prints_each_risk_first_and_asks_in_a_terminal() -> Result<()> {
    let variables = json!([{"name": "JAVA_TOOL_OPTIONS", "value": "-XX:MaxRAMPercentage=75"}]);
    let pod = Manifest::new("risks", "anon=150", "cpu=10m/1 memory=256Mi/1Gi")
        .init_container("init", "await /proc/version has Linux 5", "cpu=10m/1 memory=256Mi/256Mi")
        .set_on("app", "env", variables)
        .start()?;

    let shrink = format!("kubectl resize set {} --limits memory=512Mi", pod.name);
    let said = plugin::shell(None, &format!("echo n | script -qec '{shrink}' /dev/null || echo exit $?"))?;
    mentions(&said, &["MaxRAMPercentage=75 of the 1Gi", "anyway?", "not confirmed", "exit 1"])?;
    let now = pod.wait("the request's end", |pod| status(pod)["outcome"] == "Cancelled")?;
    same("the Pod's generation", &now["metadata"]["generation"], &1)?;
    ensure!(now["metadata"]["annotations"]["resize-agent/gates"].is_null(), "a gate is left");

    begins_with_risk(&run("set", &pod, "--limits memory=512Mi --yes")?, "heap at 768Mi")?;
    mentions(text(&pod.event("ResizeRisky")?["message"]), &["MaxRAMPercentage"])?;
    pod.app().holds("memory.max", mib(512))?;

    let said = run("set", &pod, "--requests memory=16Mi")?;
    begins_with_risk(&said, "far above a request of 16Mi")?;
    begins_with_risk(&said, "frees no room")?;
    pod.unharmed()
}

fn the_start_up_peak_is_named_after_the_history_has_forgotten_it() -> Result<()> {
    // The spike is the start-up.
    let pod = Manifest::new("starter", "anon=20 spike=300,3600", "cpu=10m/1 memory=32Mi/768Mi")
        .annotate("resize-agent/guard", "true")
        .start()?;
    let floor = |pod: &serde_json::Value| {
        text(&pod["metadata"]["annotations"]["floor.resize-agent/app"]).strip_suffix("Mi")?.parse::<u64>().ok()
    };
    pod.wait("a floor above the spike", |pod| floor(pod) > Some(300))?;
    mentions(&run("explain", &pod, "")?, &["Running and ready", "Guard: armed", "Rescue: off"])?;
    poll("the history to forget the spike", || {
        let Err(refusal) = plugin::shell(None, &format!("kubectl resize set {} --limits memory=256Mi >&2", pod.name))
        else {
            anyhow::bail!("it was not refused")
        };
        agent::let_sweeps_pass(1);
        Ok(format!("{refusal:#}").contains("at start-up"))
    })?;
    ensure!(floor(&pod.now()) > Some(300), "the floor has fallen under the start-up peak");
    begins_with_risk(&run("set", &pod, "--limits memory=256Mi --yes")?, "at start-up")
}

fn explain_begins_with_the_pods_health() -> Result<()> {
    let huge = Manifest::new("huge", "", "cpu=500/ memory=32Mi/64Mi").create()?;
    let looping = Manifest::new("looping", "anon=100", "cpu=10m/1 memory=32Mi/48Mi")
        .annotate("resize-agent/gaurd", "true")
        .create()?;

    huge.wait("the scheduler's verdict", |pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable")?;
    mentions(&run("explain", &huge, "")?, &[&format!("{}: Unschedulable\n", huge.name), "Insufficient cpu"])?;

    looping.wait("an OOM kill", |pod| status_of(pod, "app")["lastState"]["terminated"]["reason"] == "OOMKilled")?;
    let said = run("explain", &looping, "")?;
    let first = said.lines().next().unwrap_or_default();
    ensure!(["CrashLoopBackOff", "OOMKilled", "Error"].iter().any(|health| first.ends_with(health)), "{said}");
    mentions(&said, &["Guard: off", "resize-agent/gaurd is ignored"])?;
    mentions(text(&looping.event("ResizeAnnotationInvalid")?["message"]), &["gaurd", "resize-agent/guard"])
}

fn cancel_returns_to_the_size_in_force() -> Result<()> {
    let pod = Manifest::new("overtaken", "anon=280", "cpu=10m/1 memory=32Mi/768Mi").start()?;
    let kubelet = lab::freeze("kubelet")?;
    pod.patch("memory=/380Mi")?.reaches("WaitingForKubelet")?;
    pod.app().holds("memory.max", mib(380))?;
    pod.patch("memory=/250Mi")?.reaches("WaitingForMemory")?;
    mentions(&run("cancel", &pod, "")?, &["250Mi -> 380Mi"])?;
    kubelet.thaw()?;
    pod.reports("app", "limits/memory", "380Mi")?;
    pod.app().holds("memory.max", mib(380))?;
    pod.unharmed()
}
