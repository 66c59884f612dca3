//! The world misbehaves while the agent works.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::shrink::settled;
use crate::case;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_third_writer_is_corrected_three_times_and_then_reported),
        case!(a_pod_made_again_under_its_name_inherits_nothing),
        case!(a_resize_outlasts_the_api_server_containerd_and_dbus).alone(),
    ]
}

fn cached(name: &str) -> Manifest {
    Manifest::new(name, "anon=20 cache=200", "cpu=10m/500m memory=32Mi/384Mi")
}

fn a_third_writer_is_corrected_three_times_and_then_reported() -> Result<()> {
    let pod = Manifest::new("contested", "anon=10", "cpu=10m/500m memory=32Mi/128Mi").start()?;
    amid_other_updates(&pod).context("while others update the Pod")?;
    let resize = pod.patch("cpu=/1")?;
    resize.completes()?;
    for _ in 0..3 {
        pod.app().write("cpu.max", "30000 100000")?;
        pod.app().becomes("cpu.max", "100000 100000")?;
        // systemd writes the value again when it is told, which would erase the next change unseen.
        pod.unjournalled()?;
    }
    pod.app().write("cpu.max", "30000 100000")?;
    mentions(&resize.turns_to("Conflict")?, &["app"])?;
    pod.app().holds("cpu.max", "30000 100000")
}

/// A call that named a resource version would then get a 409 every time.
fn amid_other_updates(pod: &Pod) -> Result<()> {
    let (done, admin) = (AtomicBool::new(false), User::of("admin.conf")?);
    thread::scope(|scope| {
        let noise = scope.spawn(|| {
            (0..u32::MAX).take_while(|_| !done.load(Ordering::Relaxed)).try_for_each(|count| {
                admin.patch(pod, "", &json!({"metadata": {"labels": {"count": count.to_string()}}})).map(drop)
            })
        });
        let resized = pod.request("memory=/256Mi").and_then(|resize| resize.completes());
        done.store(true, Ordering::Relaxed);
        noise.join().expect("no panic").and(resized)
    })?;
    pod.app().holds("memory.max", mib(256))
}

fn a_pod_made_again_under_its_name_inherits_nothing() -> Result<()> {
    let manifest = cached("again");
    let first = manifest.start()?;
    let fence = lab::Trigger::arm(&first.app().awaiting("memory.high", "not", "max"))?;
    first.request("memory=/128Mi")?;
    fence.fired()?;
    first.kubectl("delete", &["--force", "--grace-period=0"])?;

    let second = manifest.start()?;
    first.unjournalled()?;
    ensure!(second.history().iter().all(|pod| status(pod).is_null()), "the new Pod got the old one's status");
    super::requests::as_before(&second, 384, "384Mi")
}

fn a_resize_outlasts_the_api_server_containerd_and_dbus() -> Result<()> {
    let pod = cached("outage").start()?;
    let process = lab::ssh(&format!("echo {}", agent::PID))?;
    without_the_api_server(&pod).context("with the API server down")?;
    with_a_stale_watch(&pod).context("after a 410")?;
    throttled(&pod).context("with 429s")?;

    lab::ssh("systemctl restart containerd dbus")?;
    lab::until("busctl -q status org.freedesktop.systemd1 &>/dev/null")?;
    let frozen = lab::freeze("kubelet")?;
    let resize = pod.patch("memory=/512Mi")?;
    pod.app().property_becomes("MemoryMax", mib(512)).context("after D-Bus restarted")?;
    frozen.thaw()?;
    resize.completes()?;
    settled(&pod, 512)?;
    same("the agent's process", &lab::ssh(&format!("echo {}", agent::PID))?, &process)
}

fn without_the_api_server(pod: &Pod) -> Result<()> {
    let fence = lab::Trigger::arm(&pod.app().awaiting("memory.high", "not", "max"))?;
    let resize = pod.request("memory=/128Mi")?;
    fence.fired()?;
    afterwards(|| lab::run(&["apiserver", "start"]));
    lab::run(&["apiserver", "stop"])?;
    pod.app().becomes("memory.high", "max").context("the fence must lapse by itself")?;
    lab::run(&["apiserver", "start"])?;
    resize.completes()?;
    settled(pod, 128)
}

/// A restarted API server no longer has the changes that the frozen agent missed.
fn with_a_stale_watch(pod: &Pod) -> Result<()> {
    // The kubelet too, or its liveness probe would end the agent.
    let frozen = lab::freeze("kubelet resize-agent")?;
    lab::run(&["apiserver", "restart"])?;
    let resize = pod.request("memory=/192Mi")?;
    lab::run(&["apiserver", "restart"])?;
    let audit = audit::mark()?;
    frozen.thaw()?;
    resize.completes()?;
    audit.wait("a fresh list", |call| {
        call.uri.contains("/pods?") && (call.verb == "list" || call.uri.contains("sendInitialEvents=true"))
    })
}

/// The smallest priority level serves one call at a time, and answers 429 while a slow one is in flight.
fn throttled(pod: &Pod) -> Result<()> {
    let (version, metadata) = ("flowcontrol.apiserver.k8s.io/v1", json!({"name": "e2e-throttle"}));
    let lift =
        || lab::kubectl(&["delete", "flowschema,prioritylevelconfiguration", "e2e-throttle", "--ignore-not-found"]);
    afterwards(lift);
    lab::apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": version, "kind": "PriorityLevelConfiguration", "metadata": metadata, "spec": {"type": "Limited",
            "limited": {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}}},
        {"apiVersion": version, "kind": "FlowSchema", "metadata": metadata, "spec": {
            "matchingPrecedence": 100, "priorityLevelConfiguration": metadata, "rules": [{
                "subjects": [{"kind": "Group", "group": {"name": "system:serviceaccounts:resize-agent"}},
                             {"kind": "Group", "group": {"name": "resize-agent"}}],
                "resourceRules": [{"verbs": ["patch"], "apiGroups": [""], "resources": ["*"], "namespaces": ["*"]}]}]}},
    ]}))?;
    lab::wait(&["flowschema/e2e-throttle", "--for=condition=Dangling=False"])?;
    let neighbour = User::of("agent.conf")?;
    // The slow call can itself be turned away, so each try brings another.
    let mut slow = Vec::new();
    poll("the level to fill", || {
        slow.push(neighbour.begin_patch(pod, "/status")?);
        Ok(refused(neighbour.patch(pod, "/status", &json!({})), &["error: 429"]).is_ok())
    })?;
    let audit = audit::mark()?;
    let resize = pod.request("memory=/256Mi")?;
    audit.wait("a 429", |call| call.code == 429 && call.user.starts_with("system:serviceaccount:"))?;
    slow.iter_mut().try_for_each(|call| call.wait().map(drop))?;
    lift()?;
    resize.completes()
}
