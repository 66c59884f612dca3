//! `pause`, `resume` and `reset`.

use super::{SIZES, deployed, resize};
use crate::case;
use crate::cases::policies::admission::author;
use crate::cases::right_size::{apply, has_memory, usage};
use crate::cases::workloads::{kubectl, workload_size};
use crate::harness::controller;
use crate::harness::plugin::shell;
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_user_may_pause_only_where_they_may_resize).on(Node::ApiOnly).alone(),
        case!(a_pause_needs_no_controller_and_outlasts_the_agent_and_a_reset_works_in_it).alone(),
    ]
}

fn a_user_may_pause_only_where_they_may_resize() -> Result<()> {
    author("writer", &["pods"])?;
    author("sizer", &["pods/resize"])?;
    afterwards(|| resize("resume -A"));
    let attempt = |user, args: &str| shell(Some(user), &format!("kubectl resize {args}"));
    refused(attempt("writer", "pause -n e2e"), &["the right to patch pods/resize"])?;
    mentions(&attempt("sizer", "pause -n e2e --reason 'slow checkouts'")?, &["by sizer", "slow checkouts"])?;
    attempt("sizer", "pause -n e2e --reason 'slow checkouts'")?;
    for (user, args) in [("sizer", "pause -A"), ("sizer", "pause -n default"), ("writer", "resume -n e2e")] {
        refused(attempt(user, args), &["the right to patch pods/resize"])?;
    }
    refused(attempt("resize-agent:node", "resume -A"), &["an agent may neither"])?;
    let forged = json!({"spec": {"namespaces": {"e2e": {"by": "somebody"}}}}).to_string();
    let patch = ["patch", "resizepause/cluster", "--as=sizer", "--type=merge", "-p", &forged];
    refused(lab::kubectl(&patch), &["the name of the user who writes it"])?;
    refused(resize("pause -n mistyped"), &["no namespace"])?;

    resize("pause -A --all")?;
    refused(attempt("sizer", "resume -n e2e"), &["resume -A"])?;
    mentions(&resize("resume -A")?, &["Resumed every namespace"])?;
    mentions(&resize("resume -A")?, &["Nothing was paused"])
}

fn a_pause_needs_no_controller_and_outlasts_the_agent_and_a_reset_works_in_it() -> Result<()> {
    apply("stilled", json!({}))?;
    let pod = deployed("stilled", "anon=40 climb=120,100", SIZES)?;
    has_memory(&pod, 40..100)?;
    afterwards(|| resize("resume -A"));
    afterwards(|| controller::scale(2));
    controller::scale(0)?;
    resize("pause -n e2e --reason 'slow checkouts'")?;
    let is_heard = || {
        poll("the agent to hear of the pause", || {
            Ok(agent::metric("resize_agent_paused_pods").unwrap_or_default() > 0.0)
        })
    };
    is_heard()?;
    let generation = pod.now()["metadata"]["generation"].take();

    lab::kubectl(&["rollout", "restart", "-n", "resize-agent", "daemonset/resize-agent"])?;
    lab::kubectl(&["rollout", "status", "-n", "resize-agent", "daemonset/resize-agent", TIMEOUT])?;
    is_heard()?;
    pod.app().signal("USR2")?;
    pod.wait("advice for the larger heap", |pod| {
        bytes(&usage(pod)["advice"]["requests"]["memory"]).is_ok_and(|it| it > mib(160))
    })?;
    agent::let_sweeps_pass(1);
    same("its generation", &pod.now()["metadata"]["generation"], &generation)?;
    for command in ["top", "explain deploy/stilled"] {
        mentions(&resize(command)?, &["paused", "slow checkouts"])?;
    }

    mentions(&resize("reset -n e2e --dry-run")?, &["-> 384Mi", "dry run"])?;
    mentions(&resize("reset deploy/stilled --yes")?, &["is back"])?;
    pod.reports("app", "requests/memory", "384Mi")?;
    pod.reports("app", "requests/cpu", "200m")?;
    ensure!(workload_size("deployment-stilled")?.is_null(), "its WorkloadSize is left");
    same(
        "the Deployment's generation",
        &*kubectl(&["get", "deploy/stilled", "-o=jsonpath={.metadata.generation}"])?,
        "1",
    )?;

    resize("resume -n e2e")?;
    has_memory(&pod, 160..260)?;
    pod.unharmed()
}
