//! An upgrade from the manifests of the first release, which had no policies. It needs that commit in the clone.

use std::process::Command;

use crate::case;
use crate::cases::rescue::armed;
use crate::harness::controller::{govern, policy};
use crate::harness::lab::source;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let cases = [case!(by_kustomize_every_annotation_keeps_working), case!(by_helm_every_annotation_keeps_working)];
    cases.map(|case| case.with(Install::Stopped).alone()).into()
}

const RELEASED: &str = "6380998";
const NAMESPACE: &str = "--namespace=resize-agent";

/// Removes what the harness has installed, until the case ends, and unpacks the released manifests.
fn go_back() -> Result<tempfile::TempDir> {
    let directory = tempfile::tempdir()?;
    let unpack =
        format!("set -o pipefail; git archive {RELEASED} deploy charts | tar -x -C {}", directory.path().display());
    lab::checked(&Command::new("bash").args(["-c", &unpack]).current_dir(source("")).output()?)?;
    afterwards(|| uninstall().and_then(|()| Install::Stopped.set_up()));
    uninstall()?;
    Ok(directory)
}

fn uninstall() -> Result<()> {
    let all_but_the_namespace = "!pod-security.kubernetes.io/enforce";
    lab::run(&["exec", "helm", "uninstall", "resize-agent", NAMESPACE, "--ignore-not-found"])?;
    lab::kubectl(&["delete", "-k", &source("deploy"), "-l", all_but_the_namespace, "--ignore-not-found"]).map(drop)
}

fn rolled_out(workload: &str) -> Result<()> {
    lab::kubectl(&["rollout", "status", NAMESPACE, workload, TIMEOUT]).map(drop)
}

fn outlives(upgrade: impl FnOnce() -> Result<String>) -> Result<()> {
    rolled_out("daemonset/resize-agent")?;
    let pod = Manifest::new("veteran", "anon=60 climb=200,100", "cpu=10m/100m memory=32Mi/128Mi")
        .label("app", "veteran")
        .annotate("resize-agent/guard", "true")
        .annotate("resize-agent/max", "app: {limits: {memory: 512Mi}}")
        .annotate("resize-agent/gates", "upgrade")
        .start()?;
    let request = pod.request("cpu=/200m")?;
    request.reaches("Gated")?;

    upgrade()?;
    rolled_out("daemonset/resize-agent")?;
    rolled_out("deployment/resize-agent-controller")?;
    govern(&policy("veteran", json!({"guard": false, "rescue": {"max": {"memory": "1.5x"}}})))?;
    pod.is_given("/guard/enabled", false)?;
    pod.annotate("resize-agent/gates-")?;
    request.completes()?;
    pod.wait("a floor", |pod| pod["metadata"]["annotations"]["floor.resize-agent/app"].is_string())?;
    refused(pod.patch("memory=/48Mi"), &["floor", "resize-agent/guard-"])?;
    armed(&pod.app())?;
    pod.app().signal("USR2")?;
    pod.lives_to_say("climbed")?;
    pod.settles_above(mib(260))
}

fn by_kustomize_every_annotation_keeps_working() -> Result<()> {
    let released = go_back()?;
    lab::kubectl(&["apply", "-k", &format!("{}/deploy", released.path().display())])?;
    outlives(|| lab::kubectl(&["apply", "-k", &source("deploy")]))
}

fn by_helm_every_annotation_keeps_working() -> Result<()> {
    let released = go_back()?;
    let chart = format!("{}/charts/resize-agent", released.path().display());
    lab::run(&["exec", "helm", "install", "resize-agent", &chart, NAMESPACE])?;
    let upgrade = || {
        lab::run(&[
            "exec",
            "helm",
            "upgrade",
            "resize-agent",
            &source("charts/resize-agent"),
            NAMESPACE,
            "--reuse-values",
        ])
    };
    outlives(upgrade)?;
    upgrade()?;
    lab::run(&["exec", "helm", "uninstall", "resize-agent", NAMESPACE])?;
    lab::kubectl(&["get", "resizepolicy/veteran", "-n", crate::harness::pod::NAMESPACE])
        .context("a policy after the uninstall")?;
    Ok(())
}
