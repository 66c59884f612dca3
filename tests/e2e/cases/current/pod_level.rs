//! Pods that have a size of their own, `spec.resources`.

use serde_json::Value;

use super::survives_its_climb;
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::controller::{govern, policy};
use crate::harness::manifest::resources;
use crate::harness::plugin::shell;
use crate::harness::pod::text;
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![
        case!(heaps_that_climb_together_are_rescued_guarded_and_given_back),
        case!(it_is_shrunk_through_the_cache_of_all_containers),
        case!(a_policy_boosts_and_right_sizes_it),
        case!(a_containers_own_limit_takes_the_pods_with_it),
        case!(a_growth_needs_no_kubelet_and_waits_for_room).alone(),
        case!(a_rescue_needs_no_api_server).alone(),
    ]
}

/// Neither container has a size.
fn shared(name: &str, app: &str, other: &str, size: &str) -> Manifest {
    Manifest::new(name, app, "").container("other", other, "").set("resources", resources(size))
}

fn own_memory(pod: &Value, side: &str) -> u64 {
    bytes(&pod["spec"]["resources"][side]["memory"]).unwrap_or_default()
}

/// The kernel and systemd have this limit on the Pod and on both containers, and nothing was killed.
fn settled(pod: &Pod, limit: u64) -> Result<()> {
    for cgroup in [pod.cgroup(), pod.app(), pod.container("other")] {
        cgroup.becomes("memory.max", limit)?;
        cgroup.property_becomes("MemoryMax", limit)?;
    }
    pod.unharmed()
}

fn a_growth_needs_no_kubelet_and_waits_for_room() -> Result<()> {
    Pod::drain()?;
    let manifest = shared("grower", "anon=10", "", "cpu=100m/500m memory=64Mi/256Mi");
    // The runtime reports the inherited memory limit only for a container that has some other limit.
    let pod = manifest.set_on("other", "resources", resources("cpu=10m/200m")).start()?;
    let kubelet = lab::freeze("kubelet")?;
    let growth = pod.patch_with(&[("Pod", "cpu=/1 memory=/512Mi")], &[])?;
    growth.reaches("Growing")?;
    settled(&pod, mib(512))?;
    pod.app().holds("cpu.max", "100000 100000")?;
    pod.container("other").holds("cpu.max", "20000 100000")?;
    same("the outcomes with no kubelet", &growth.outcomes(), &["Growing"])?;
    kubelet.thaw()?;
    mentions(&growth.reaches("Completed")?, &["Pod: cpu limit 500m -> 1, memory limit 256Mi -> 512Mi"])?;

    let neighbour = Manifest::new("neighbour", "", "cpu=1/").start()?;
    let waiting = pod.patch_with(&[("Pod", "cpu=1200m/1500m")], &[])?;
    waiting.reaches("Deferred")?;
    pod.cgroup().holds("cpu.max", "100000 100000")?;
    neighbour.kubectl("delete", &["--now"])?;
    waiting.completes()?;
    pod.cgroup().becomes("cpu.max", "150000 100000")?;
    pod.unharmed()
}

fn it_is_shrunk_through_the_cache_of_all_containers() -> Result<()> {
    let pod = shared("cached", "anon=60 cache=300 reread", "anon=60 cache=300", "cpu=10m/ memory=32Mi/1Gi").start()?;
    pod.cgroup().fills_to(mib(700))?;
    pod.patch_with(&[("Pod", "memory=/384Mi")], &[])?.completes()?;
    settled(&pod, mib(384))?;

    let name = &pod.name;
    let said = shell(None, &format!("kubectl resize set {name} --limits memory=256Mi --yes"))?;
    mentions(&said, &["Completed", "Pod: memory limit 384Mi -> 256Mi"])?;
    settled(&pod, mib(256))?;
    pod.cgroup().becomes("memory.high", "max")?;
    let table = shell(None, &format!("kubectl resize status {name} | tr -s ' '"))?;
    mentions(&table, &["Pod memory 32Mi/256Mi 32Mi 32Mi/256Mi Completed"])?;

    // Each heap would fit by itself.
    let refusal = pod.request_text("Pod: {limits: {memory: 100Mi}}")?.reaches("MemoryInUse")?;
    mentions(&refusal, &["Memory of the Pod", "Under 100Mi"])?;
    settled(&pod, mib(256))
}

fn climbers(size: &str) -> Result<Pod> {
    let manifest = shared("climbers", "climb=200,1000", "climb=200,1000", size);
    let pod = manifest.annotate("resize-agent/max", "Pod: {limits: {memory: 4x}}").start()?;
    pod.wait("the dry runs", |pod| text(&pod["metadata"]["annotations"]["resize-agent/rescue"]).contains("1Gi"))?;
    armed(&pod.cgroup()).map(|()| pod)
}

fn both_climb(pod: &Pod) -> Result<()> {
    lab::ssh(&[pod.app(), pod.container("other")].map(|cgroup| cgroup.signalling("USR2")).join("; "))?;
    ["app", "other"].into_iter().try_for_each(|container| survives_its_climb(pod, container))
}

fn is_rescued(pod: &Pod) -> Result<()> {
    let is_over = |pod: &Value| status(pod)["outcome"] == "Rescued" && own_memory(pod, "limits") > mib(440);
    settled(pod, own_memory(&pod.wait("the rescue's end", is_over)?, "limits"))
}

fn heaps_that_climb_together_are_rescued_guarded_and_given_back() -> Result<()> {
    let pod = climbers("cpu=500m/500m memory=256Mi/256Mi")?;
    both_climb(&pod)?;
    is_rescued(&pod)?;

    pod.annotate("resize-agent/guard=true")?;
    pod.wait("a floor", |pod| bytes(&pod["metadata"]["annotations"]["floor.resize-agent/Pod"]).ok() > Some(mib(400)))?;
    refused(pod.patch_with(&[("Pod", "memory=300Mi/300Mi")], &[]), &["could kill the Pod", "floor"])?;

    pod.app().signal("USR1")?;
    pod.container("other").signal("USR1")?;
    pod.wait("the baseline", |pod| own_memory(pod, "requests") == mib(256))?;
    settled(&pod, mib(256))
}

fn a_rescue_needs_no_api_server() -> Result<()> {
    let pod = climbers("cpu=10m/ memory=32Mi/256Mi")?;
    afterwards(|| lab::run(&["apiserver", "start"]));
    lab::run(&["apiserver", "stop"])?;
    both_climb(&pod)?;
    lab::run(&["apiserver", "start"])?;
    is_rescued(&pod)
}

fn a_containers_own_limit_takes_the_pods_with_it() -> Result<()> {
    govern(&policy("nested", json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let manifest = shared("nested", "climb=300,1000", "", "cpu=10m/ memory=64Mi/160Mi").label("app", "nested");
    let pod = manifest.set_on("app", "resources", resources("memory=32Mi/128Mi")).start()?;
    armed(&pod.app())?;
    pod.app().signal("USR2")?;
    survives_its_climb(&pod, "app")?;
    pod.wait("the rescue's end", |pod| status(pod)["outcome"] == "Rescued" && own_memory(pod, "limits") > mib(300))?;
    pod.has_no_event("ContainerRescueLimited")?;
    pod.unharmed()
}

fn a_policy_boosts_and_right_sizes_it() -> Result<()> {
    let blocks = json!({"boost": {"cpu": "4x"}, "rightSize": {"mode": "Apply", "learn": "20s"}});
    govern(&policy("whole", blocks))?;
    let manifest = shared("whole", "anon=60 gate echo=7000", "anon=20", "cpu=200m/250m memory=768Mi/1Gi");
    let probe = json!({"tcpSocket": {"port": 7000}, "periodSeconds": 1});
    let pod = manifest.label("app", "whole").set_on("app", "readinessProbe", probe).create()?;
    pod.says("app", "gate")?;
    pod.app().becomes("cpu.max", "100000 100000")?;
    pod.app().signal("USR1")?;
    mentions(text(&pod.event("ContainerBoostEnded")?["message"]), &["Pod is back at a CPU limit of 250m"])?;
    pod.app().becomes("cpu.max", "25000 100000")?;

    let is_sized = |pod: &Value| {
        let allocated = bytes(&pod["status"]["allocatedResources"]["memory"]).unwrap_or_default();
        (mib(80)..mib(160)).contains(&allocated) && status(pod)["outcome"] == "Completed"
    };
    same("the limit", &own_memory(&pod.wait("a lower request", is_sized)?, "limits"), &mib(1024))?;
    mentions(&shell(None, &format!("kubectl resize top {}", pod.name))?, &[&pod.name, "The agent has freed"])?;
    mentions(&shell(None, &format!("kubectl resize explain {}", pod.name))?, &["rightSize of Pod: Apply"])?;
    pod.unharmed()
}
