//! The start-up boost. A test decides when a container gets ready.

use serde_json::Value;

use crate::case;
use crate::harness::controller::{govern, policy};
use crate::harness::objects::{list, temporary};
use crate::harness::pod::{NAMESPACE, condition, spec_of, status_of, text};
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::sizes::millis;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_start_and_a_restart_are_boosted_until_ready),
        case!(a_pod_that_never_gets_ready_loses_it_at_the_timeout_or_with_its_policy),
        // Beside other cases one start can take over 30 s, and a run that long is no part of a crash loop.
        case!(a_crash_loop_neither_ratchets_nor_writes_much).alone(),
        case!(it_ends_though_the_agent_is_killed).alone(),
        case!(a_guaranteed_pod_borrows_free_room_and_gives_way).alone(),
        case!(twenty_pods_that_fill_the_node_all_start).alone(),
    ]
}

const BURSTABLE: &str = "cpu=10m/100m memory=32Mi/64Mi";

/// The Pod is ready once `app` listens.
pub fn probed(manifest: Manifest) -> Manifest {
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5});
    manifest.set_on("app", "readinessProbe", probe)
}

/// It listens after a `SIGUSR1`.
pub fn gated(app: &str, sizes: &str) -> Manifest {
    probed(Manifest::new(app, "quota gate echo=8080", sizes).label("app", app))
}

pub fn boost(app: &str, timeout: &str) -> Result<()> {
    govern(&policy(app, json!({"boost": {"cpu": "10x", "timeout": timeout}})))
}

/// Waits until spec, kubelet, kernel and systemd all have this CPU limit, in millicores.
fn has_cpu(pod: &Pod, limit: u64) -> Result<()> {
    let has_it = |container: &Value| millis(&container["resources"]["limits"]["cpu"]).is_ok_and(|found| found == limit);
    pod.wait(&format!("a CPU limit of {limit}m"), |pod| has_it(spec_of(pod, "app")) && has_it(status_of(pod, "app")))?;
    let quota = if limit == 1000 { "1s".into() } else { format!("{limit}ms") };
    for cgroup in [pod.cgroup(), pod.app()] {
        cgroup.becomes("cpu.max", format!("{} 100000", limit * 100))?;
        cgroup.property_becomes("CPUQuotaPerSecUSec", &quota)?;
    }
    Ok(())
}

pub fn is_boosted(pod: &Pod) -> Result<()> {
    pod.says("app", "gate")?;
    has_cpu(pod, 1000)
}

pub fn ends_because(pod: &Pod, why: &str) -> Result<()> {
    has_cpu(pod, 100)?;
    mentions(text(&pod.event("ContainerBoostEnded")?["message"]), &["100m", why])?;
    pod.wait("Completed", |pod| status(pod)["outcome"] == "Completed" && status(pod)["boosts"].is_null())?;
    same("the baseline", &status(&pod.now())["baseline"]["app"]["limits"]["cpu"], "100m")?;
    pod.has_no_event("ResizeFailed")
}

/// Each CPU limit that the spec has had, in order.
fn limits(pod: &Pod) -> Vec<String> {
    let limit = |pod: &Value| text(&spec_of(pod, "app")["resources"]["limits"]["cpu"]).to_owned();
    let mut limits: Vec<_> = pod.history().iter().map(limit).collect();
    limits.dedup();
    limits
}

fn a_start_and_a_restart_are_boosted_until_ready() -> Result<()> {
    boost("starter", "10m")?;
    let pod = gated("starter", BURSTABLE).create()?;
    is_boosted(&pod)?;
    pod.specifies("app", "requests/cpu", "10m")?;
    mentions(text(&pod.event("ContainerBoosted")?["message"]), &["app", "until it is ready"])?;
    let explained = crate::harness::plugin::shell(None, &format!("kubectl resize explain {}", pod.name))?;
    mentions(&explained, &["Policy: ResizePolicy/starter", "boost of app: cpu 10x", "app has a CPU limit of 1 now"])?;
    pod.app().signal("USR1")?;
    ends_because(&pod, "it is ready")?;

    pod.app().signal("TERM")?;
    pod.wait("a restart", |pod| status_of(pod, "app")["restartCount"] == 1)?;
    is_boosted(&pod)?;
    pod.app().signal("USR1")?;
    has_cpu(&pod, 100)?;
    same("its limits", &limits(&pod), &["100m", "1", "100m", "1", "100m"])
}

fn a_pod_that_never_gets_ready_loses_it_at_the_timeout_or_with_its_policy() -> Result<()> {
    boost("patient", "1h")?;
    boost("hasty", "20s")?;
    let (patient, hasty) = (gated("patient", BURSTABLE).create()?, gated("hasty", BURSTABLE).create()?);
    hasty.event("ContainerBoosted")?;
    hasty.says("app", "gate")?;
    ends_because(&hasty, "timeout")?;
    is_boosted(&patient)?;
    lab::kubectl(&["delete", "resizepolicy/patient", "-n", NAMESPACE])?;
    ends_because(&patient, "no policy")?;
    same("its readiness", &condition(&hasty.now(), "Ready")["status"], "False")
}

fn a_crash_loop_neither_ratchets_nor_writes_much() -> Result<()> {
    boost("looper", "2m")?;
    let mark = audit::mark()?;
    // With no probe, it is ready for a moment in each run.
    let pod = Manifest::new("looper", "", BURSTABLE).label("app", "looper");
    let pod = pod.set_on("app", "command", json!(["sh", "-c", "sleep 3; exit 1"])).create()?;
    pod.wait("a crash loop", |pod| status_of(pod, "app")["restartCount"].as_u64() >= Some(5))?;
    let limits = limits(&pod);
    ensure!(limits.iter().all(|limit| ["100m", "1"].contains(&limit.as_str())), "a ratchet: {limits:?}");
    ensure!(limits.len() <= 6 && limits.last().is_some_and(|limit| limit == "1"), "its limits are {limits:?}");
    let writes = mark.writes()?.iter().filter(|call| call.uri.contains(&pod.name)).count();
    ensure!(writes <= 20, "{writes} writes for six runs");
    Ok(())
}

fn it_ends_though_the_agent_is_killed() -> Result<()> {
    boost("orphan", "10m")?;
    let pod = gated("orphan", BURSTABLE).create()?;
    is_boosted(&pod)?;
    // Stopped first, so that it is the next agent that finds the Pod ready.
    let pid = lab::ssh(&format!("pid={}; kill -STOP $pid; echo $pid", agent::PID))?;
    let ready = pod.app().signal("USR1").and_then(|()| pod.wait("Ready", |pod| status_of(pod, "app")["ready"] == true));
    lab::ssh(&format!("kill -KILL {pid}"))?;
    ready?;
    ends_because(&pod, "it is ready")
}

/// The node has two CPUs, of which the agent requests 200m.
fn a_guaranteed_pod_borrows_free_room_and_gives_way() -> Result<()> {
    agent::empty_the_node()?;
    boost("borrower", "10m")?;
    let neighbour = Manifest::new("neighbour", "", "cpu=1200m/ memory=32Mi/").start()?;
    let pod = gated("borrower", "cpu=100m/100m memory=64Mi/64Mi").create()?;
    pod.says("app", "gate")?;
    has_cpu(&pod, 600)?;
    pod.specifies("app", "requests/cpu", "600m")?;
    neighbour.request("cpu=1600m/")?.completes()?;
    ends_because(&pod, "the node needs the room")?;
    pod.specifies("app", "requests/cpu", "100m")
}

fn twenty_pods_that_fill_the_node_all_start() -> Result<()> {
    agent::empty_the_node()?;
    boost("crowd", "10m")?;
    // They leave 200m, and a full boost would take 720m for each.
    let pods = Manifest::new("crowd", "gate", "cpu=80m/80m memory=32Mi/32Mi");
    let never = json!({"tcpSocket": {"port": 1}, "periodSeconds": 60});
    temporary(&pods.set_on("app", "readinessProbe", never).deployment("crowd", 20))?;
    poll("twenty Pods", || Ok(list("pods", "app=crowd")?.len() >= 20))?;
    let crowd = list("pods", "app=crowd")?.iter().map(Pod::adopt).collect::<Result<Vec<_>>>()?;
    for pod in &crowd {
        pod.wait("a start or a failure", |pod| pod["status"]["phase"] != "Pending")?;
        same("the phase", &pod.now()["status"]["phase"], "Running")?;
        let was_unschedulable = |pod: &Value| condition(pod, "PodScheduled")["status"] == "False";
        ensure!(!pod.history().iter().any(was_unschedulable), "{} had to wait for room", pod.name);
    }
    same("the number of Pods", &list("pods", "app=crowd")?.len(), &20)?;
    let boosted: Vec<_> = crowd.iter().map(limits).filter(|limits| limits.len() > 1).collect();
    same("the boosts", &boosted, &[["80m", "280m"]])
}
