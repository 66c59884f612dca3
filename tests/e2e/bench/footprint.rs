//! What the agent costs its node.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::figure;
use crate::case;
use crate::harness::controller::{self, POLICY};
use crate::harness::pod::{NAMESPACE, items, text};
use crate::harness::prelude::*;
use crate::harness::program::Program;

pub fn cases() -> Vec<Case> {
    vec![case!(memory_and_cpu), case!(under_a_policy), case!(under_the_readmes_policy), case!(reading_processes)]
}

pub fn create_all(objects: impl Iterator<Item = Value>) -> Result<Value> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.collect::<Vec<_>>()});
    let created = lab::feed(&["kubectl", "create", "--validate=false", "-o", "json", "-f", "-"], &list.to_string())?;
    Ok(serde_json::Deserializer::from_str(&created).into_iter::<Value>().collect::<Result<Vec<_>, _>>()?.into())
}

pub fn nodes(names: &[String]) -> Result<()> {
    afterwards(|| lab::kubectl(&["delete", "--raw", "/api/v1/nodes?labelSelector=paper"]));
    let allocatable = json!({"cpu": "1000", "memory": "4Ti", "pods": "2000"});
    let node = |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"paper": ""}}, "spec": {"unschedulable": true}, "status": {"allocatable": allocatable}});
    create_all(names.iter().map(node)).map(drop)
}

/// With the labels, variables, probes and volumes of an ordinary service.
pub fn realistic(index: usize) -> Value {
    let variables: Vec<_> = (0..20)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("service-{n}.shop.svc.cluster.local:8080")}))
        .collect();
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    let mut manifest =
        Manifest::new(&format!("paper-{index}"), "--port=8080 --log=json", "cpu=100m/1 memory=128Mi/512Mi")
            .set("nodeName", "paper")
            .set("automountServiceAccountToken", true)
            .set("tolerations", json!([{"operator": "Exists"}]))
            .set_on("app", "env", variables)
            .set_on("app", "livenessProbe", probe.clone())
            .set_on("app", "readinessProbe", probe);
    for n in 0..6 {
        manifest = manifest
            .label(&format!("example.com/label-{n}"), "a-typical-value")
            .annotate(&format!("example.com/note-{n}"), &"x".repeat(80));
    }
    manifest.0
}

const PID: &str = "$(systemctl show -P MainPID paper)";

fn resident_mib() -> Result<f64> {
    Ok(lab::ssh(&format!("awk '/VmRSS/ {{print $2}}' /proc/{PID}/status"))?.parse::<f64>()? / 1024.0)
}

/// By the cgroup, which also counts the threads that have ended.
fn cpu_time() -> Result<Duration> {
    let script = "awk '/usage_usec/ {print $2}' /sys/fs/cgroup/system.slice/paper.service/cpu.stat";
    Ok(Duration::from_micros(lab::ssh(script)?.parse()?))
}

/// The agent's CPU time for one change of one Pod.
fn cost_of_an_event(pod: &str) -> Result<Duration> {
    let (before, events) = (cpu_time()?, 100);
    for count in 0..events {
        lab::kubectl(&["label", "pod", pod, "-n", NAMESPACE, "--overwrite", &format!("count={count}")])?;
    }
    Ok(cpu_time()?.saturating_sub(before) / events)
}

/// How much slower the guest is at opening and reading small kernel files, which is what the sweep does.
fn calibration() -> Result<f64> {
    let script = "a=${EPOCHREALTIME/./}; for ((i = 0; i < 5000; i++)); do read -r _ </proc/self/stat; done; echo $((${EPOCHREALTIME/./} - a))";
    Ok(lab::ssh(script)?.parse::<f64>()? / lab::run(&["exec", "bash", "-c", script])?.parse::<f64>()?)
}

/// 110 running Pods on a Node with no kubelet, each with its cgroups and one idle process.
pub fn paper_pods() -> Result<Vec<Pod>> {
    Pod::drain()?;
    nodes(&["paper".into()])?;
    afterwards(|| {
        lab::kubectl(&["delete", "--raw", &format!("/api/v1/namespaces/{NAMESPACE}/pods?gracePeriodSeconds=0")])
    });
    let (mut pods, admin) = (Vec::new(), User::of("admin.conf")?);
    for object in items(&create_all((0..110).map(realistic))?) {
        let pod = Pod {
            namespace: NAMESPACE.into(),
            name: text(&object["metadata"]["name"]).into(),
            uid: text(&object["metadata"]["uid"]).into(),
        };
        let resources = &object["spec"]["containers"][0]["resources"];
        let running = json!({"name": "app", "containerID": "containerd://1", "ready": true, "resources": resources, "allocatedResources": resources["requests"], "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}});
        admin.patch(&pod, "/status", &json!({"status": {"phase": "Running", "containerStatuses": [running]}}))?;
        pods.push(pod);
    }
    afterwards(|| {
        lab::ssh(
            "systemctl stop paper; rm -rf /run/paper; cd /sys/fs/cgroup; echo 1 >paper/cgroup.kill; load await paper/cgroup.events has 'populated 0' 60; find paper -depth -type d -delete",
        )
    });
    let names: Vec<_> = pods.iter().map(|pod| format!("pod{}", pod.uid)).collect();
    lab::ssh(&format!(
        "cd /sys/fs/cgroup; mkdir -p paper/kubepods; on() {{ echo +cpu +memory >$1/cgroup.subtree_control; }}; on paper; cd paper; on kubepods; cd kubepods
         for pod in {}; do
             mkdir -p $pod/1; on $pod; echo 512M | tee $pod/memory.max >$pod/1/memory.max
             sleep 1h <&- >&- 2>&- & echo $! >$pod/1/cgroup.procs
         done",
        names.join(" ")
    ))?;
    Ok(pods)
}

pub fn start_agent() -> Result<()> {
    start_agent_with("")
}

/// `options` are for `systemd-run`.
fn start_agent_with(options: &str) -> Result<()> {
    let mut config: Value = serde_json::from_str(&lab::ssh("cat /lab/admin.conf")?)?;
    config["users"][0]["user"]["as"] = "resize-agent:paper".into();
    config["users"][0]["user"]["as-groups"] = json!(["resize-agent"]);
    let script = format!("mkdir -p /run/paper; cat >/run/paper/kubeconfig
         systemd-run -q -u paper -p Type=notify {options} resize-agent run --node-name paper --kubeconfig /run/paper/kubeconfig \
         --cgroup-root /sys/fs/cgroup/paper --state-dir /run/paper --listen 127.0.0.1:9465");
    lab::feed(&["ssh", &script], &config.to_string()).map(drop)
}

/// Lets some sweeps pass, and then measures the agent's CPU time over some more.
fn idle_cpu(what: &str, [settling, measured]: [u64; 2]) -> Result<()> {
    agent::let_sweeps_pass(settling);
    let (before, started) = (cpu_time()?, Instant::now());
    agent::let_sweeps_pass(measured);
    let share = 100.0 * cpu_time()?.saturating_sub(before).div_duration_f64(started.elapsed());
    let open = lab::ssh(&format!("ls /proc/{PID}/fd | wc -l"))?;
    ensure!(open.parse::<u32>()? > 220, "the agent holds {open} files, so it has not found the cgroups");
    let slower = calibration()?;
    figure(&format!(
        "{what}: {:.1} MiB resident; {share:.2}% of a guest core, which is {slower:.1} times slower: {:.3}% of a native one",
        resident_mib()?,
        share / slower
    ));
    Ok(())
}

/// Writes these blocks to each Pod as the controller would.
fn govern(pods: &[Pod], blocks: &Value) -> Result<()> {
    let user = User::named(controller::USER, "system:serviceaccounts")?;
    for pod in pods {
        let mut policy = blocks.clone();
        (policy["version"], policy["uid"]) = (1.into(), pod.uid.as_str().into());
        let patch = json!({"metadata": {"annotations": {POLICY: policy.to_string()}}});
        user.patch(pod, "/status", &patch)?;
    }
    Ok(())
}

/// The Pods have hours of history and a `min` of their own size, so they are at rest as right-sized Pods are.
/// The target is 20 MiB and 0.3% of a native core.
fn under_a_policy() -> Result<()> {
    let pods = paper_pods()?;
    start_agent()?;
    idle_cpu("no policy", [1, 3])?;

    let mut history: Value = serde_json::from_str(include_str!("../../fixtures/history-v1.json"))?;
    (history["watched"], history["cpu"]["recent"], history["open"]["cpu"]) =
        ("5h".into(), json!(vec![50; 12]), 0.into());
    let files: Vec<_> = pods.iter().map(|pod| format!("{}_app.json", pod.uid)).collect();
    let script = format!("systemctl stop paper; cd /run/paper/history; tee {} >/dev/null", files.join(" "));
    lab::feed(&["ssh", &script], &history.to_string())?;
    let from = "ClusterResizePolicy/all";
    let mut blocks = json!({"rightSize": {"*": {"mode": "Apply", "min": {"cpu": "1x", "memory": "1x"}, "from": from}}});
    govern(&pods, &blocks)?;
    start_agent()?;
    // Five minutes have one whole step of each Pod, and one saving of the history.
    idle_cpu("Apply", [3, 30])?;
    mentions(&pods[0].kubectl("get", &["-o", "json"])?, &["resize-agent/usage", "\"generation\": 1"])?;

    let mut scaled = blocks.clone();
    scaled["hpa"] =
        json!([{"name": "all", "resource": "cpu", "target": 70, "minReplicas": 3, "standing": "AtMinimum"}]);
    govern(&pods, &scaled)?;
    idle_cpu("Apply under an HPA", [3, 3])?;

    blocks["guard"] = json!({"enabled": true, "from": from});
    govern(&pods, &blocks)?;
    idle_cpu("Apply and the guard", [3, 3])
}

/// Every Pod needs its tripwire at once, as after a restart of the agent. The targets are 5 s for the last one, and
/// then 25 MiB with the minder and 0.4% of a native core.
fn under_the_readmes_policy() -> Result<()> {
    let (pods, from) = (paper_pods()?, "ClusterResizePolicy/all");
    let blocks = json!({
        "policies": [from],
        "boost": {"*": {"cpu": "4x", "from": from}},
        "rescue": {"*": {"max": {"memory": "2x"}, "from": from}},
        "rightSize": {"*": {"mode": "Recommend", "from": from}},
        "guard": {"enabled": true, "from": from},
    });
    start_agent()?;
    idle_cpu("no policy", [1, 3])?;
    govern(&pods, &blocks)?;
    // The guard samples fast at first, and the first usage is written after a minute.
    idle_cpu("the README's policy", [9, 6])?;
    let lapses = lab::ssh("journalctl -u paper --since -3min -o cat | grep -c 'have lapsed' || true")?;
    same("the tripwires that have lapsed", &lapses.as_str(), &"0")?;
    let minders = "cat /sys/fs/cgroup/system.slice/resize-agent-minder-*/memory.current | awk '{s += $1} END {print NR, s / 2^20}'";
    figure(&format!("minders, with that of the node's own agent, and their MiB: {}", lab::ssh(minders)?));

    lab::ssh("systemctl stop paper")?;
    let began = Instant::now();
    start_agent()?;
    let ready = began.elapsed();
    lab::until("! grep -qx max /sys/fs/cgroup/paper/kubepods/*/1/memory.high")?;
    figure(&format!("after a start, it is ready in {ready:.1?}, and all tripwires are set in {:.1?}", began.elapsed()));
    Ok(())
}

/// The target is 0.05% of a native core more than without the rights. Each JVM is stopped, which changes nothing about
/// the reading and leaves the node quiet. Only a long run has a search for new processes in it.
fn reading_processes() -> Result<()> {
    paper_pods()?;
    let compare = |what: &str| {
        for (rights, options) in [("not read", "-p CapabilityBoundingSet="), ("read", "")] {
            start_agent_with(options)?;
            idle_cpu(&format!("{what}, {rights}"), [2, if long() { 60 } else { 6 }])?;
            let counters = lab::ssh(&format!("ls -l /proc/{PID}/fd | grep -c hsperfdata || true"))?;
            figure(&format!("  counters files held open: {counters}"));
            lab::ssh("systemctl stop paper")?;
        }
        start_agent()
    };
    compare("110 Pods with no runtime")?;

    let jvm = Program("java25").manifest("-Xint -cp / Hold", "")?.start()?;
    let root = format!("/proc/{}/root", jvm.app().read("cgroup.procs")?);
    lab::ssh(&format!(
        "systemctl stop paper; cd /sys/fs/cgroup/paper/kubepods
         for container in pod*/1; do
             (echo $BASHPID >$container/cgroup.procs; LD_LIBRARY_PATH=/jvm/lib exec chroot {root} /jvm/bin/java -Xint -Xmx32m -XX:+UseSerialGC -cp / Hold) \
                 </dev/null >/run/paper/said 2>&1 &
             load await /run/paper/said has ready 300; kill -STOP $!; rm /run/paper/said
         done"
    ))?;
    compare("110 JVMs")
}

fn memory_and_cpu() -> Result<()> {
    let pods = paper_pods()?;
    start_agent()?;
    idle_cpu("110 idle Pods", [1, 3])?;

    let first = &pods[0].name;
    figure(&format!("110 Pods: {:.1} MiB resident; an event costs {:.1?}", resident_mib()?, cost_of_an_event(first)?));
    create_all((110..1100).map(realistic))?;
    lab::ssh("systemctl restart paper")?;
    agent::let_sweeps_pass(1);
    figure(&format!(
        "1,100 Pods: {:.1} MiB resident; an event costs {:.1?}",
        resident_mib()?,
        cost_of_an_event(first)?
    ));
    figure(&format!("the image's one program: {} MB", std::fs::metadata(agent::binary()?)?.len().div_ceil(1_000_000)));
    Ok(())
}
