//! Pods in every state, and Pods that are not the agent's to resize.

use crate::case;
use crate::harness::pod::{NAMESPACE, condition, status_of, text};
use crate::harness::prelude::*;
use crate::harness::resize::status;

const SMALL: &str = "cpu=10m/500m memory=32Mi/128Mi";

pub fn cases() -> Vec<Case> {
    vec![
        case!(an_oom_crash_loop_ends_when_the_limit_grows).alone(),
        case!(an_oom_kill_that_containerd_misses_is_reported),
        case!(a_sidecar_grows_while_init_containers_run),
        case!(a_restart_policy_is_left_to_the_kubelet),
        case!(a_gated_pod_starts_at_its_new_size_and_a_terminating_one_is_left_alone),
        // Three Pods start and two stop at once. Beside other cases, containerd times out on the exits and retries them.
        case!(a_pod_that_has_not_started_or_has_ended_is_not_running).alone(),
        case!(a_container_grows_beside_one_that_has_ended),
        case!(static_pods_and_the_agents_own_are_unsupported),
        case!(ignored_pods_and_excluded_namespaces_get_nothing),
        case!(a_pod_of_unknown_phase_is_not_touched).alone(),
    ]
}

fn an_oom_crash_loop_ends_when_the_limit_grows() -> Result<()> {
    let pod = Manifest::new("crash-loop", "anon=200", "cpu=10m/ memory=32Mi/64Mi").create()?;
    pod.wait("a back-off after an OOM kill", |pod| {
        let app = status_of(pod, "app");
        app["state"]["waiting"]["reason"] == "CrashLoopBackOff" && app["lastState"]["terminated"]["exitCode"] == 137
    })?;
    // Frozen, because the kubelet does grow the Pod if it happens to catch the container alive.
    let frozen = lab::freeze("kubelet")?;
    let resize = pod.patch("memory=/512Mi")?;
    pod.cgroup().becomes("memory.max", mib(512))?;
    frozen.thaw()?;
    lab::until(&format!("grep -qs ready /var/log/pods/*_{}/app/*.log", pod.uid))?;
    resize.completes()?;
    pod.reports("app", "limits/memory", "512Mi")?;
    poll("the status to name the container that lives", || Ok(pod.app().read("memory.max").is_ok()))?;
    pod.app().holds("memory.max", mib(512))?;
    pod.app().fills_to(mib(200))
}

/// The Pod's shim stands still until systemd has removed the container's cgroup, as it can on a busy node.
fn an_oom_kill_that_containerd_misses_is_reported() -> Result<()> {
    let pod = Manifest::new("unnamed", "climb=150,100", "cpu=10m/ memory=32Mi/64Mi").start()?;
    let processes = pod.app().file("cgroup.procs");
    let shim = lab::ssh(&format!("read -r _ _ _ parent _ </proc/$(<{processes})/stat; echo $parent"))?;
    let thaw = format!("kill -CONT {shim}");
    let thaw_at_last = format!("{thaw} || true");
    afterwards(move || lab::ssh(&thaw_at_last).map(drop));
    lab::ssh(&format!("kill -STOP {shim}; {}", pod.app().signalling("USR2")))?;
    lab::until(&format!("[ ! -e {processes} ]"))?;
    lab::ssh(&thaw)?;

    // The kubelet may have removed the run, and forgotten its reason, by the time that it reports the restart.
    pod.wait("a restart", |pod| status_of(pod, "app")["restartCount"] == 1)?;
    let versions = pod.history();
    let mut states = versions.iter().flat_map(|pod| ["state", "lastState"].map(|state| &status_of(pod, "app")[state]));
    let reason = states.find_map(|state| state["terminated"]["reason"].as_str());
    same("the kubelet's reason", &reason, &Some("Error"))?;
    mentions(text(&pod.event("ContainerOOMKilled")?["message"]), &["limit of 64Mi", "no memory ceiling"])
}

fn a_sidecar_grows_while_init_containers_run() -> Result<()> {
    let pod =
        Manifest::new("sidecar", "", SMALL).sidecar("proxy", "", SMALL).init_container("setup", "", SMALL).create()?;
    pod.says("setup", "ready")?;
    pod.patch_with(&[("proxy", "memory=/256Mi")], &[])?;
    pod.container("proxy").becomes("memory.max", mib(256))?;
    pod.cgroup().becomes("memory.max", mib(384))?;
    same("the phase", &pod.now()["status"]["phase"], "Pending")?;

    pod.container("setup").signal("TERM")?;
    pod.started()?;
    pod.wait("completion", |pod| status(pod)["outcome"] == "Completed")?;
    pod.container("proxy").holds("memory.max", mib(256))?;
    pod.unharmed()
}

fn a_restart_policy_is_left_to_the_kubelet() -> Result<()> {
    let policy = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let pod = Manifest::new("restarts", "anon=10", SMALL).set_on("app", "resizePolicy", policy).start()?;
    let recording = Recording::of_limits(&[pod.app()])?;
    let resize = pod.patch("memory=/256Mi")?;
    resize.reaches("WaitingForKubelet")?;
    resize.completes()?;
    recording.saw_no_change().context("in the first container")?;
    pod.wait("a restart", |pod| status_of(pod, "app")["restartCount"] == 1)?;
    pod.started()?;
    pod.app().holds("memory.max", mib(256))
}

fn a_gated_pod_starts_at_its_new_size_and_a_terminating_one_is_left_alone() -> Result<()> {
    let pod = Manifest::new("gated", "", SMALL)
        .set("schedulingGates", json!([{"name": "example.com/hold"}]))
        // As process 1, a shell with no handler outlives SIGTERM.
        .set_on("app", "command", json!(["/bin/sh", "-c", "echo ready; sleep 1000; true"]))
        .create()?;
    let resize = pod.request("memory=/256Mi")?;
    pod.kubectl("patch", &["--type=json", "-p", r#"[{"op": "remove", "path": "/spec/schedulingGates"}]"#])?;
    pod.started()?;
    resize.completes()?;
    pod.app().holds("memory.max", mib(256))?;

    // A second deletion does not shorten a stop that the kubelet has begun, so the Pod would hold up later cases.
    let (doomed, app) = (pod.clone(), pod.app());
    afterwards(move || {
        app.write("cgroup.kill", 1)?;
        doomed.kubectl("delete", &["--now", "--ignore-not-found", TIMEOUT])
    });
    pod.kubectl("delete", &["--grace-period=600", "--wait=false"])?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    pod.request("memory=/512Mi")?.reaches("NotRunning")?;
    recording.saw_no_change()?;
    pod.specifies("app", "limits/memory", "256Mi")
}

fn a_pod_that_has_not_started_or_has_ended_is_not_running() -> Result<()> {
    let ending = |name, command| {
        Manifest::new(name, "", SMALL).set("restartPolicy", "Never").set_on("app", "command", json!([command]))
    };
    let pending = Manifest::new("pending", "", SMALL).stuck_on("node1").create()?;
    let ended = [
        ("Succeeded", ending("succeeded", "/bin/true").create()?),
        ("Failed", ending("failed", "/bin/false").create()?),
    ];
    for (phase, pod) in ended {
        pod.wait(phase, |pod| pod["status"]["phase"] == phase)?;
        pod.request("memory=/256Mi")?.reaches("NotRunning").context(phase)?;
        pod.specifies("app", "limits/memory", "128Mi")?;
    }

    // Once a Pod has its cgroup, a growth goes into the spec, so that the container starts at the new size.
    pending.wait("its sandbox", |pod| status_of(pod, "app")["state"]["waiting"]["reason"] == "ErrImageNeverPull")?;
    pending.request("memory=/256Mi")?.reaches("NotRunning").context("Pending")?;
    pending.specifies("app", "limits/memory", "256Mi")
}

fn a_container_grows_beside_one_that_has_ended() -> Result<()> {
    let manifest = Manifest::new("half", "anon=10", SMALL).container("done", "", SMALL);
    let pod = manifest.set_on("done", "command", json!(["/bin/true"])).set("restartPolicy", "Never").create()?;
    pod.says("app", "ready")?;
    pod.wait("one container's end", |pod| status_of(pod, "done")["state"]["terminated"].is_object())?;
    pod.patch("memory=/256Mi")?.completes()?;
    pod.app().holds("memory.max", mib(256))?;
    pod.cgroup().holds("memory.max", mib(384))
}

fn static_pods_and_the_agents_own_are_unsupported() -> Result<()> {
    let manifest = Manifest::new("static", "", SMALL).0;
    let mirror = format!("pod/{}-node1", crate::harness::pod::text(&manifest["metadata"]["name"]));
    afterwards(|| lab::ssh("rm /etc/kubernetes/manifests/e2e.json"));
    lab::feed(&["ssh", "cat >/run/e2e.json && mv /run/e2e.json /etc/kubernetes/manifests/"], &manifest.to_string())?;
    lab::wait(&["-n", NAMESPACE, "--for=create", &mirror])?;
    let pod = Pod::adopt(&lab::kubectl_json(&["get", "-n", NAMESPACE, &mirror])?)?;
    pod.wait("the static Pod to run", |pod| condition(pod, "Ready")["status"] == "True")?;
    mentions(&pod.request("memory=/256Mi")?.reaches("Unsupported")?.to_lowercase(), &["static"])?;

    let own = agent::pod()?;
    own.request_text("agent: {limits: {memory: 256Mi}}")?.reaches("Unsupported")?;
    own.annotate("resize-agent/request-")?;
    own.container("agent").holds("memory.max", mib(128))
}

fn ignored_pods_and_excluded_namespaces_get_nothing() -> Result<()> {
    let ignored = Manifest::new("ignored", "", SMALL).annotate("resize-agent/ignore", "true").create()?;
    let excluded = Manifest::new("excluded", "", SMALL).namespace("kube-system").create()?;
    let audit = audit::mark()?;
    for pod in [&ignored, &excluded] {
        pod.started()?;
        pod.request("cpu=/1")?;
        pod.patch("memory=/256Mi")?;
    }
    for pod in [&ignored, &excluded] {
        pod.reports("app", "limits/memory", "256Mi")?;
        pod.app().holds("cpu.max", "50000 100000")?;
        let writes = audit.writes()?;
        ensure!(!writes.iter().any(|call| call.uri.contains(&pod.name)), "the agent wrote: {writes:?}");
    }
    Ok(())
}

/// A running kubelet would put the phase right at once.
fn a_pod_of_unknown_phase_is_not_touched() -> Result<()> {
    let pod = Manifest::new("unknown", "", SMALL).start()?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    let frozen = lab::freeze("kubelet")?;
    pod.kubectl("patch", &["--subresource=status", "-p", r#"{"status": {"phase": "Unknown"}}"#])?;
    let resize = pod.request("memory=/256Mi")?;
    resize.reaches("NotRunning")?;
    recording.saw_no_change()?;

    pod.kubectl("patch", &["--subresource=status", "-p", r#"{"status": {"phase": "Running"}}"#])?;
    frozen.thaw()?;
    resize.completes()?;
    pod.app().holds("memory.max", mib(256))
}
