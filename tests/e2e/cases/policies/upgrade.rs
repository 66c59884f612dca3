//! Upgrades from each release, and the way back to the first, which had no policies. They need those commits in the clone.

use std::process::Command;

use serde_json::Value;

use super::boost::{boost, ends_because, gated, is_boosted};
use crate::case;
use crate::cases::install::during_a_shrink;
use crate::cases::rescue::armed;
use crate::cases::right_size::{apply, has_memory, usage};
use crate::cases::shrink::settled;
use crate::cases::workloads::{at_creation::keep, reaches, workload_size};
use crate::harness::controller::{govern, policy};
use crate::harness::lab::source;
use crate::harness::objects::{pod_of, temporary};
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(by_kustomize_every_annotation_keeps_working),
        case!(by_helm_every_annotation_keeps_working),
        case!(with_the_released_agent_and_back_nothing_is_lost),
        case!(from_the_second_release_in_mid_shrink_nothing_is_lost),
    ];
    cases.map(|case| case.with(Install::Stopped).alone()).into()
}

const FIRST: &str = "6380998";
const SECOND: &str = "a1b946f";
const NAMESPACE: &str = "--namespace=resize-agent";

fn in_clone(script: &str) -> Result<String> {
    lab::checked(&Command::new("bash").args(["-eo", "pipefail", "-c", script]).current_dir(source("")).output()?)
}

/// Removes what the harness has installed, until the case ends, and unpacks the released manifests.
fn go_back(commit: &str) -> Result<tempfile::TempDir> {
    let directory = tempfile::tempdir()?;
    let (path, version) = (directory.path().display(), env!("CARGO_PKG_VERSION"));
    // The node has the image under the present version's tag alone.
    in_clone(&format!(
        "git archive {commit} | tar -x -C {path}
        sed -i -E 's/(image: resize-agent:|^appVersion: ).*/\\1{version}/' \
            {path}/deploy/*.yaml {path}/charts/resize-agent/Chart.yaml"
    ))?;
    afterwards(|| uninstall().and_then(|()| Install::Stopped.set_up()));
    uninstall()?;
    Ok(directory)
}

fn uninstall() -> Result<()> {
    let all_but_the_namespace = "!pod-security.kubernetes.io/enforce";
    lab::run(&["exec", "helm", "uninstall", "resize-agent", NAMESPACE, "--ignore-not-found", "--no-hooks"])?;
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
    let released = go_back(FIRST)?;
    lab::kubectl(&["apply", "-k", &format!("{}/deploy", released.path().display())])?;
    outlives(|| lab::kubectl(&["apply", "-k", &source("deploy")]))
}

fn by_helm_every_annotation_keeps_working() -> Result<()> {
    let released = go_back(FIRST)?;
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

/// Builds that commit, in a directory that stays so that the next run is quick.
fn released_agent(commit: &str) -> Result<String> {
    let build = format!(
        "mkdir -p target/released/{commit}; git archive {commit} | tar -x -C target/released/{commit}
        env -u CARGO_TARGET_DIR target/released/{commit}/packaging/build-static lab"
    );
    Ok(in_clone(&build)? + "/resize-agent")
}

/// Replaces the agent and its manifests while a fence stands, and sees the shrink through.
fn replace_during_a_shrink(cached: &Pod, size: u64, binary: &str, manifests: &str) -> Result<()> {
    lab::run(&["agent", binary])?;
    let resize = during_a_shrink(cached, &format!("memory=/{size}Mi"), || lab::kubectl(&["apply", "-k", manifests]))?;
    rolled_out("daemonset/resize-agent")?;
    resize.completes()?;
    settled(cached, size)
}

fn runs(binary: &str) -> Result<()> {
    let sum = in_clone(&format!("sha256sum <{binary}"))?;
    same("the running agent's checksum", &lab::ssh(&format!("sha256sum </proc/{}/exe", agent::PID))?, &sum)
}

fn climber() -> Result<Pod> {
    let manifest = Manifest::new("rescued", "climb=200,100", "cpu=10m/ memory=32Mi/128Mi");
    manifest.annotate("resize-agent/max", "app: {limits: {memory: 1Gi}}").start()
}

/// Only the baseline that each agent has handed on leads back there.
fn returns_to_its_baseline(pod: &Pod) -> Result<()> {
    pod.settles_above(mib(200))?;
    armed(&pod.app())?;
    pod.app().signal("USR1")?;
    pod.reports("app", "limits/memory", "128Mi")?;
    pod.unharmed()
}

fn is_rescued(pod: &Pod) -> Result<()> {
    armed(&pod.app())?;
    pod.app().signal("USR2")?;
    pod.app().fills_to(mib(200))?;
    pod.settles_above(mib(200))?;
    let now = pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    same("the baseline", &status(&now)["baseline"]["app"]["limits"]["memory"], "128Mi")
}

fn with_the_released_agent_and_back_nothing_is_lost() -> Result<()> {
    let (old, new) = (released_agent(FIRST)?, agent::binary()?);
    let released = go_back(FIRST)?;
    let old_manifests = format!("{}/tests/e2e/overlay", released.path().display());
    afterwards(|| lab::run(&["agent", &agent::binary()?]));
    lab::run(&["agent", &old])?;
    lab::kubectl(&["apply", "-k", &old_manifests])?;
    rolled_out("daemonset/resize-agent")?;
    let (by_old, by_new) = (climber()?, climber()?);
    let cached = Manifest::new("cached", "anon=20 cache=400", "cpu=10m/ memory=32Mi/512Mi").start()?;
    is_rescued(&by_old)?;

    runs(&old)?;
    replace_during_a_shrink(&cached, 320, &new, &source("tests/e2e/overlay"))?;
    runs(&new)?;
    armed(&by_old.app())?;
    is_rescued(&by_new)?;

    lab::kubectl(&["delete", NAMESPACE, "deployment/resize-agent-controller"])?;
    replace_during_a_shrink(&cached, 128, &old, &old_manifests)?;
    runs(&old)?;
    [&by_old, &by_new].into_iter().try_for_each(returns_to_its_baseline)
}

fn from_the_second_release_in_mid_shrink_nothing_is_lost() -> Result<()> {
    let (old, released) = (released_agent(SECOND)?, go_back(SECOND)?);
    let workloads = ["daemonset/resize-agent", "deployment/resize-agent-controller"];
    afterwards(|| lab::run(&["agent", &agent::binary()?]));
    lab::run(&["agent", &old])?;
    lab::kubectl(&["apply", "-k", &format!("{}/tests/e2e/overlay", released.path().display())])?;
    workloads.into_iter().try_for_each(rolled_out)?;
    apply("stored", json!({"guard": true, "rescue": {"max": {"memory": "2x"}}}))?;
    temporary(&Manifest::new("stored", "anon=40", "cpu=100m/ memory=256Mi/384Mi").deployment("stored", 1))?;
    let pod = pod_of("app=stored")?;
    has_memory(&pod, 40..100)?;
    temporary(&keep("Deployment", "stored", &[("app", "cpu=50m/")]))?;
    reaches("deployment-stored", "Kept")?;
    let has_kept = |pod: &Value| status(pod)["requester"] == "Kept" && status(pod)["outcome"] == "Completed";
    let before = pod.wait("the kept size", |pod| has_kept(pod) && usage(pod)["learned"] == true)?;
    boost("starting", "10m")?;
    let starting = gated("starting", "cpu=10m/100m memory=32Mi/64Mi").create()?;
    let cached = Manifest::new("cached", "anon=20 cache=400", "cpu=10m/ memory=32Mi/512Mi").start()?;
    let rescued = climber()?;
    is_boosted(&starting)?;
    is_rescued(&rescued)?;
    let (object, versions) = (workload_size("deployment-stored")?, pod.history().len());

    replace_during_a_shrink(&cached, 128, &agent::binary()?, &source("tests/e2e/overlay"))?;
    runs(&agent::binary()?)?;
    rolled_out(workloads[1])?;
    is_boosted(&starting)?;
    starting.app().signal("USR1")?;
    ends_because(&starting, "it is ready")?;
    returns_to_its_baseline(&rescued)?;

    // Only the new controller writes this field.
    temporary(&json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "stored", "namespace": pod.namespace},
        "spec": {"limits": [{"type": "Pod", "max": {"memory": "1Gi"}}]},
    }))?;
    pod.is_given("/podLimitRanges/0/max/memory", "1Gi")?;
    agent::let_sweeps_pass(2);
    let annotation = |pod: &Value, key: &str| pod["metadata"]["annotations"][key].clone();
    for now in pod.history().iter().skip(versions) {
        same("whether it has learned", &usage(now)["learned"], &true)?;
        same("the baseline", &status(now)["baseline"], &status(&before)["baseline"])?;
        for key in ["resize-agent/template", "resize-agent/rescue"] {
            same(key, &annotation(now, key), &annotation(&before, key))?;
        }
    }
    ensure!(!agent::log()?.contains("history is damaged"), "a history was not read");
    has_memory(&pod, 40..100)?;
    reaches("deployment-stored", "Kept")?;
    let now = workload_size("deployment-stored")?;
    same("the WorkloadSize", &[&now["metadata"]["uid"], &now["spec"]], &[&object["metadata"]["uid"], &object["spec"]])
}
