//! Kept and learned sizes for Pods that run, with the admission policy and without it.

use serde_json::Value;

use super::{at_creation, event, kubectl, reaches, size, status_of, workload_size};
use crate::case;
use crate::cases::rescue::armed;
use crate::cases::right_size::{has_memory, usage};
use crate::harness::controller::{govern, policy};
use crate::harness::manifest::resources;
use crate::harness::objects::{pod_of, pods_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::text;
use crate::harness::prelude::*;
use crate::harness::program::Program;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_database_comes_back_at_its_kept_size),
        case!(a_kept_size_outlasts_all_but_a_new_template),
        case!(the_next_pod_starts_with_what_the_last_one_needed),
        case!(a_short_run_of_a_cron_job_teaches_the_next),
        case!(a_kept_size_is_given_after_its_kind_was_deleted_and_applied_again).alone(),
        case!(with_the_admission_policy_each_pod_is_created_at_its_size).alone(),
    ]
}

/// Who gives a new Pod its size.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sizer {
    Agent,
    AdmissionPolicy,
}

fn a_database_comes_back_at_its_kept_size() -> Result<()> {
    database("db", Sizer::Agent)
}

fn a_kept_size_outlasts_all_but_a_new_template() -> Result<()> {
    deployment("shop", Sizer::Agent)
}

fn the_next_pod_starts_with_what_the_last_one_needed() -> Result<()> {
    learned("pupil", Sizer::Agent)
}

/// The policy's `learn` is two hours, and a run ends as soon as it has been measured.
fn a_short_run_of_a_cron_job_teaches_the_next() -> Result<()> {
    govern(&policy("brief", json!({"rightSize": {"mode": "Apply"}})))?;
    temporary(&Manifest::new("brief", "anon=40", "cpu=100m/ memory=400Mi/").cron_job("brief"))?;
    let run = |name: &str| {
        kubectl(&["create", "job", name, "--from=cronjob/brief"])?;
        pod_of(&format!("job-name={name}"))
    };
    let first = run("brief-29000000")?;
    let advice = |pod: &Value| bytes(&usage(pod)["advice"]["requests"]["memory"]).unwrap_or_default();
    first.wait("advice", |pod| advice(pod) >= mib(30))?;
    first.app().signal("TERM")?;
    reaches("cronjob-brief", "Learned")?;
    mentions(&shell(None, "kubectl resize top cronjob/brief")?, &["cronjob/brief", "no Pod"])?;
    let second = run("brief-29000001")?;
    has_memory(&second, 30..100)?;
    second.unharmed()
}

fn with_the_admission_policy_each_pod_is_created_at_its_size() -> Result<()> {
    Pod::drain()?;
    at_creation::install()?;
    database("db-2", Sizer::AdmissionPolicy)?;
    deployment("shop-2", Sizer::AdmissionPolicy)?;
    learned("pupil-2", Sizer::AdmissionPolicy)
}

/// The API server's admission may miss the new objects until it restarts, and the node must then give the size.
fn a_kept_size_is_given_after_its_kind_was_deleted_and_applied_again() -> Result<()> {
    at_creation::install()?;
    temporary(&Manifest::new("again", "", "cpu=10m/ memory=32Mi/128Mi").deployment("again", 1))?;
    let first = pod_of("app=again")?;
    afterwards(agent::apply_rights_and_policies);
    lab::kubectl(&["delete", "-f", &lab::source("deploy/crds/workloadsizes.yaml")])?;
    agent::apply_rights_and_policies()?;
    temporary(&at_creation::keep("Deployment", "again", &[("app", "memory=/256Mi")]))?;
    reaches("deployment-again", "Kept")?;
    let second = replace(&first, "again")?;
    second.app().becomes("memory.max", mib(256))?;
    second.unharmed()
}

fn has_limit(pod: &Pod, limit: &str, sizer: Sizer) -> Result<()> {
    pod.reports("app", "limits/memory", limit)?;
    pod.app().becomes("memory.max", bytes(&json!(limit))?)?;
    same("whether it was resized", &(pod.now()["metadata"]["generation"] != 1), &(sizer == Sizer::Agent))?;
    pod.unharmed()
}

/// Deletes the workload's one Pod, and returns the next.
fn replace(pod: &Pod, app: &str) -> Result<Pod> {
    pod.kubectl("delete", &["--now", "--wait=false"])?;
    let selector = format!("-lapp={app}");
    poll("the Pod to go", || Ok(!kubectl(&["get", "pods", &selector, "-o", "jsonpath={..uid}"])?.contains(&pod.uid)))?;
    pod_of(&format!("app={app}"))
}

fn generation(workload: &str) -> Result<String> {
    kubectl(&["get", workload, "-o", "jsonpath={.metadata.generation}"])
}

fn database(app: &str, sizer: Sizer) -> Result<()> {
    let server = Program("postgres").manifest("-D /data", "cpu=100m/ memory=256Mi/768Mi")?;
    let mut set = server.set("securityContext", json!({"runAsUser": 999, "runAsGroup": 999})).deployment(app, 1);
    set["kind"] = "StatefulSet".into();
    temporary(&set)?;
    let first = pod_of(&format!("app={app}"))?;
    let said = shell(None, &format!("kubectl resize set sts/{app} --limits memory=1Gi --keep 2>&1"))?;
    mentions(&said, &["Completed", "get this size too"])?;
    has_limit(&first, "1Gi", Sizer::Agent)?;

    let second = replace(&first, app)?;
    has_limit(&second, "1Gi", sizer)?;
    Program("postgres")
        .client(&format!("pgbench --host {} --username postgres --initialize --quiet postgres", second.ip()?))?;
    mentions(&shell(None, &format!("kubectl resize explain sts/{app}"))?, &["keeps app: memory limit 768Mi -> 1Gi"])?;
    same("the StatefulSet's generation", &generation(&format!("sts/{app}"))?, &"1".to_owned())?;
    kubectl(&["delete", "sts", app, "--wait=false"])?;
    poll("its WorkloadSize to go", || Ok(workload_size(&format!("statefulset-{app}"))?.is_null()))
}

fn deployment(app: &str, sizer: Sizer) -> Result<()> {
    let (workload, name, selector) = (format!("deploy/{app}"), format!("deployment-{app}"), format!("app={app}"));
    let rolled_out =
        |count| kubectl(&["rollout", "status", &workload, TIMEOUT]).and_then(|_| pods_of(&selector, count));
    let mut object = Manifest::new(app, "", "cpu=10m/ memory=32Mi/64Mi").deployment(app, 1);
    temporary(&object)?;
    let first = pod_of(&selector)?;
    lab::apply(&at_creation::keep("Deployment", app, &[("app", "memory=48Mi/128Mi")]))?;
    has_limit(&first, "128Mi", Sizer::Agent)?;
    reaches(&name, "Kept")?;

    object["spec"]["replicas"] = 2.into();
    lab::apply(&object)?;
    rolled_out(2)?.iter().filter(|pod| pod.uid != first.uid).try_for_each(|pod| has_limit(pod, "128Mi", sizer))?;
    lab::ssh("ctr -n k8s.io images tag --force lab.local/load:1 lab.local/load:2")?;
    object["spec"]["template"]["spec"]["containers"][0]["image"] = "lab.local/load:2".into();
    lab::apply(&object)?;
    let pods = rolled_out(2)?;
    pods.iter().try_for_each(|pod| has_limit(pod, "128Mi", sizer))?;
    status_of(&name, "the new image", |status| status["containers"][0]["image"] == "lab.local/load:2")?;

    let versions = || {
        let generations = pods.iter().map(|pod| pod.now()["metadata"]["generation"].take());
        anyhow::Ok((generation(&workload)?, workload_size(&name)?, generations.collect::<Vec<_>>()))
    };
    let before = versions()?;
    lab::apply(&object)?;
    agent::let_sweeps_pass(0);
    same("what a second apply has left", &versions()?, &before)?;
    pods[0].request("memory=/160Mi")?.completes()?;
    mentions(
        &shell(None, &format!("kubectl resize status {workload}"))?,
        &["48Mi/128Mi to 48Mi/160Mi", "1 of 2 Pods"],
    )?;

    let has_template = |wanted: &str| {
        let pod = rolled_out(1)?.remove(0);
        status_of(&name, "lapsed", |status| {
            status["containers"][0]["template"] == resources(wanted) && status["state"] == "Lapsed"
        })?;
        same("its size", size(&pod.now(), "app"), &resources(wanted))
    };
    object["spec"]["replicas"] = 1.into();
    object["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] = "96Mi".into();
    lab::apply(&object)?;
    has_template("cpu=10m/ memory=32Mi/96Mi")?;
    mentions(&event(&name, "SizeLapsed")?, &["limit 64Mi -> 96Mi", "kept size has lapsed", "64Mi -> 128Mi"])?;
    shell(None, &format!("kubectl resize set {workload} --limits memory=192Mi --keep"))?;
    kubectl(&["rollout", "undo", &workload])?;
    has_template("cpu=10m/ memory=32Mi/64Mi")?;
    poll("the second lapse", || Ok(event(&name, "SizeLapsed")?.contains("96Mi -> 192Mi")))?;

    shell(None, &format!("kubectl resize forget {workload}"))?;
    ensure!(workload_size(&name)?.is_null(), "it is not forgotten");
    kubectl(&["delete", &workload, "--wait=false"]).map(drop)
}

fn learned(app: &str, sizer: Sizer) -> Result<()> {
    let name = format!("deployment-{app}");
    govern(&policy(app, json!({"rescue": {"max": {"memory": "4x"}}, "rightSize": {"mode": "Apply", "learn": "10s"}})))?;
    temporary(&Manifest::new(app, "anon=40 climb=110,100", "cpu=500m/ memory=96Mi/128Mi").deployment(app, 1))?;
    let first = pod_of(&format!("app={app}"))?;
    reaches(&name, "Learned")?;
    armed(&first.app())?;
    first.app().signal("USR2")?;
    first.lives_to_say("climbed")?;
    let memory = |size: &Value, side: &str| bytes(&size[side]["memory"]).unwrap_or_default();
    let has_room = |size: &Value| memory(size, "limits") > mib(165);
    status_of(&name, "the rescue's room", |status| has_room(&status["offers"][0]["size"]))?;

    let second = replace(&first, app)?;
    let is_sized = |pod: &Value| has_room(size(pod, "app")) && size(pod, "app")["requests"]["cpu"] != "500m";
    let now = second.wait("the learned size", is_sized)?;
    let at_creation = &second.history()[0];
    same("whether it was created so", &is_sized(at_creation), &(sizer == Sizer::AdmissionPolicy))?;
    ensure!(memory(size(&now, "app"), "requests") > mib(40), "its request is under its start-up peak");
    if sizer == Sizer::Agent {
        let is_by_offer =
            |pod: &Value| text(&pod["metadata"]["annotations"]["resize-agent/status"]).contains("Learned");
        ensure!(second.history().iter().any(is_by_offer), "the Pod has only learned its size anew");
    }
    second.unharmed()
}
