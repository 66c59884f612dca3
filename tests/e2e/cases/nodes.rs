//! Nodes that are set up in other ways.

use super::shrink::settled;
use crate::case;
use crate::harness::held::Held;
use crate::harness::kubelet;
use crate::harness::objects::temporary;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(with_swap_and_memory_qos_the_kubelets_own_fence_comes_back).alone(),
        case!(under_crun_both_of_a_containers_cgroups_are_resized),
        case!(resizes_end_with_no_cfs_quota_and_with_a_short_period).alone(),
        case!(the_limit_on_huge_pages_is_put_back).alone(),
        case!(on_cgroupfs_a_growth_works_and_1_33_rejects_a_lower_limit).on(Node::Legacy).alone(),
        case!(exclusive_cpus_are_unsupported).on(Node::Legacy),
    ]
}

fn with_swap_and_memory_qos_the_kubelets_own_fence_comes_back() -> Result<()> {
    kubelet::with_swap(json!({"featureGates": {"MemoryQoS": true}}))?;
    let pod = Manifest::new("qos", "anon=20 cache=250", "cpu=10m/ memory=64Mi/512Mi").start()?;
    let app = pod.app();
    let kubelets = app.read("memory.high")?;
    ensure!(kubelets != "max" && app.read("memory.swap.max")? != "0", "MemoryQoS or swap is not in effect");

    let (held, resize) = Held::at_fence(&pod, "memory=/160Mi")?;
    pod.annotate("resize-agent/request-")?;
    held.release()?;
    resize.reaches("Cancelled")?;
    app.becomes("memory.high", &kubelets)?;
    app.becomes("memory.max", mib(512))?;

    app.signal("HUP")?;
    app.fills_to(mib(250))?;
    pod.patch("memory=/160Mi")?.completes()?;
    pod.unjournalled()?;
    app.holds("memory.max", mib(160))?;
    // The kubelet's formula: the request and nine tenths of the rest, in whole pages.
    app.becomes("memory.high", (mib(64) + mib(96) * 9 / 10) / 4096 * 4096)?;
    pod.unharmed()
}

fn cached(name: &str) -> Manifest {
    Manifest::new(name, "anon=10 cache=200", "cpu=10m/500m memory=32Mi/256Mi")
}

fn under_crun_both_of_a_containers_cgroups_are_resized() -> Result<()> {
    temporary(
        &json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "crun"}, "handler": "crun"}),
    )?;
    let pod = cached("crun").set("runtimeClassName", "crun").start()?;
    let layers = [pod.app(), Cgroup(pod.app().file("container"))];
    pod.patch("cpu=/1 memory=/512Mi")?.completes()?;
    for layer in &layers {
        layer.holds("memory.max", mib(512))?;
        layer.holds("cpu.max", "100000 100000")?;
    }
    pod.request("memory=/96Mi")?.completes()?;
    for layer in &layers {
        layer.holds("memory.max", mib(96))?;
    }
    pod.unfenced()?;
    same("the restart count", &pod.now()["status"]["containerStatuses"][0]["restartCount"], &0)?;
    mentions(&pod.cgroup().read("memory.events")?, &["oom_kill 0"])
}

/// With either setting, the kubelet never reports the CPU limit of the spec.
fn resizes_end_with_no_cfs_quota_and_with_a_short_period() -> Result<()> {
    let short = json!({"cpuCFSQuotaPeriod": "5ms", "featureGates": {"CustomCPUCFSQuotaPeriod": true}});
    for (config, quota) in [(json!({"cpuCFSQuota": false}), "max 100000"), (short, "1000 5000")] {
        kubelet::with(&config)?;
        let pod = cached("cfs").start()?;
        let resizes = || {
            pod.patch("cpu=/1 memory=/512Mi")?.completes()?;
            pod.patch("cpu=/100m")?.completes()?;
            pod.app().holds("cpu.max", quota)?;
            pod.patch("memory=/96Mi")?.completes()?;
            settled(&pod, 96)
        };
        resizes().with_context(|| config.to_string())?;
    }
    Ok(())
}

fn the_limit_on_huge_pages_is_put_back() -> Result<()> {
    lab::ssh("echo 32 >/proc/sys/vm/nr_hugepages")?;
    kubelet::on_changed_node(&json!({}), || lab::ssh("echo 0 >/proc/sys/vm/nr_hugepages").map(drop))?;
    lab::wait(&["node/node1", "--for=jsonpath={.status.allocatable.hugepages-2Mi}=64Mi"])?;
    // The kubelet admits Pods by its cached Node, which can lag behind the scheduler's. At a start it reads the Node first.
    lab::run(&["kubelet"])?;
    let huge = |name| Manifest::new(name, "", "cpu=10m/500m memory=32Mi/128Mi hugepages-2Mi=32Mi/32Mi");
    let (pod, ignored) = (huge("huge").create()?, huge("ignored").annotate("resize-agent/ignore", "true").start()?);
    pod.started()?;
    // A new CPU request is written by the kubelet alone.
    ignored.patch("cpu=20m/")?;
    ignored.cgroup().becomes("hugetlb.2MB.max", 0).context("this kubelet does not zero the limit")?;
    for sizes in ["cpu=20m/", "memory=/256Mi"] {
        pod.patch(sizes)?.completes()?;
        pod.cgroup().holds("hugetlb.2MB.max", mib(32))?;
    }
    pod.unharmed()
}

fn on_cgroupfs_a_growth_works_and_1_33_rejects_a_lower_limit() -> Result<()> {
    let pod = Manifest::new("legacy", "anon=10 cache=150", "cpu=10m/500m memory=32Mi/256Mi").start()?;
    ensure!(lab::uses_cgroupfs(), "the node does not use the cgroupfs driver");
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    pod.request("memory=/96Mi")?.reaches("Rejected")?;
    recording.saw_no_change()?;
    pod.app().fills_to(mib(150))?;
    pod.annotate("resize-agent/request-")?;

    // With the kubelet frozen, the writes can only be the agent's.
    let frozen = lab::freeze("kubelet")?;
    let resize = pod.patch("cpu=/1 memory=/512Mi")?;
    for cgroup in [pod.cgroup(), pod.app()] {
        cgroup.becomes("memory.max", mib(512))?;
        cgroup.becomes("cpu.max", "100000 100000")?;
    }
    frozen.thaw()?;
    resize.completes()?;
    pod.unharmed()
}

fn exclusive_cpus_are_unsupported() -> Result<()> {
    let pod = Manifest::new("pinned", "anon=10", "cpu=1/1 memory=128Mi/128Mi").start()?;
    ensure!(pod.app().read("cpuset.cpus")?.parse::<u32>().is_ok(), "the container has no CPU of its own");
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    pod.request("cpu=2/2")?.reaches("Unsupported").context("by request")?;
    pod.specifies("app", "limits/cpu", "1")?;
    pod.annotate("resize-agent/request-")?;
    pod.patch("cpu=2/2")?.reaches("Unsupported").context("by a change of the spec")?;
    recording.saw_no_change()?;
    pod.unharmed()
}
