//! One Pod's request, from the annotation to the outcome, with its progress on show.

use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::{Instant, sleep};

use super::output::{paint, say};
use super::plan::Plan;
use super::view::View;
use crate::cluster::Cluster;
use crate::model::{CallError, Condition, Pod, Reason, Verdict, annotations, text};

/// An agent answers within milliseconds. This allows for a busy node.
const ECHO: Duration = Duration::from_secs(10);
/// Reading needs only `get`, which more users have than `watch`.
const POLL: Duration = Duration::from_millis(250);

/// How far to follow a request, and whether to print its progress.
#[derive(Clone, Copy)]
pub struct Options {
    /// Stop at the agent's first answer.
    pub no_wait: bool,
    pub timeout: Duration,
    pub quiet: bool,
}

/// A spinner on a terminal; a line for each change anywhere else.
struct ProgressLine<'a> {
    display: &'a MultiProgress,
    spinner: ProgressBar,
    name: &'a str,
    quiet: bool,
    last: Option<Verdict>,
}

impl ProgressLine<'_> {
    fn show(&mut self, verdict: &Verdict, last: bool) -> anyhow::Result<()> {
        let reason = paint(verdict.reason.into(), Some(verdict.reason.condition()));
        let line = format!("pod/{}: {reason}: {}", self.name, text::plain(&verdict.message, 1000));
        let is_news = self.last.replace(verdict.clone()).as_ref() != Some(verdict);
        if !self.quiet && (last || (is_news && self.display.is_hidden())) {
            self.display.suspend(|| say(&line))?;
        }
        self.spinner.set_message(line);
        Ok(())
    }
}

/// Leaves the annotations as they were. False if an agent got there first.
async fn take_back(cluster: &Cluster, before: &Pod, request: &str) -> anyhow::Result<bool> {
    let notes = &before.annotations;
    let earlier =
        [(annotations::REQUEST, notes.request.as_deref()), (annotations::REQUEST_ID, notes.request_id.as_deref())];
    match cluster.annotate(&before.id, Some((annotations::REQUEST, request)), &earlier).await {
        Err(CallError::Stale) => Ok(false),
        other => other.map(|()| true).context("no agent answered, and the request could not be taken back"),
    }
}

pub async fn resize(cluster: &Cluster, plan: &Plan, options: Options, display: &MultiProgress) -> anyhow::Result<View> {
    let pod = &plan.pod;
    let request = serde_json::to_string(&plan.changes)?;
    let node = pod.node.as_ref().context("it is not on a node yet, so no agent can resize it.")?;
    let id = format!("kubectl-{:08x}", fastrand::u32(..));
    cluster
        .annotate(&pod.id, None, &[(annotations::REQUEST, Some(&request)), (annotations::REQUEST_ID, Some(&id))])
        .await?;

    let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {wide_msg}")?);
    let spinner = display.add(
        spinner
            .with_finish(ProgressFinish::AndClear)
            .with_message(format!("pod/{}: asking the agent on {node}", pod.id.name)),
    );
    spinner.enable_steady_tick(Duration::from_millis(120));
    let mut progress = ProgressLine { display, spinner, name: &pod.id.name, quiet: options.quiet, last: None };
    let began = Instant::now();
    loop {
        let now = cluster.pod(&pod.id.namespace, &pod.id.name).await?;
        if now.id.uid != pod.id.uid {
            bail!("it was replaced by a new Pod of the same name.");
        }
        if now.annotations.request_id.as_ref() != Some(&id) {
            bail!("someone else replaced the request.");
        }
        let ours = now.status().is_some_and(|status| status.id.as_ref() == Some(&id));
        match now.condition.as_ref().filter(|_| ours) {
            Some(verdict) if verdict.reason.condition() == Condition::Failed => {
                bail!("{}: {}", verdict.reason, verdict.message)
            }
            Some(verdict) if verdict.reason.is_outcome() || options.no_wait => {
                return progress.show(verdict, true).map(|()| View::from(&now));
            }
            Some(verdict) => progress.show(verdict, false)?,
            // A later resize has taken the conditions over.
            None if now.annotations.request.is_none() && progress.last.is_some() => {
                anyhow::ensure!(
                    now.spec().with(&plan.changes) == now.spec(),
                    "another resize took its place; see `kubectl resize explain {}`.",
                    pod.id.name
                );
                if now.kubelet_agrees() {
                    return progress
                        .show(&Reason::Completed.because(plan.target.describe_from(&pod.spec())), true)
                        .map(|()| View::from(&now));
                }
            }
            None if progress.last.is_none() && began.elapsed() > ECHO && take_back(cluster, pod, &request).await? => {
                let why = if pod.annotations.ignore { annotations::IGNORE } else { "the agent's `namespaces`" };
                bail!(
                    "no resize-agent serves it on the node {node}, so the request is taken back. Check that one runs there, and {why}."
                );
            }
            None => {}
        }
        if began.elapsed() > options.timeout && (progress.last.is_some() || began.elapsed() > ECHO * 2) {
            let state = progress
                .last
                .as_ref()
                .map(|verdict| format!(" {}: {}", verdict.reason, verdict.message))
                .unwrap_or_default();
            let timeout = humantime::format_duration(options.timeout);
            let name = &pod.id.name;
            let namespace = &pod.id.namespace;
            bail!(
                "not done after {timeout}.{state} The agent goes on; to stop it: kubectl resize cancel {name} -n {namespace}"
            );
        }
        sleep(POLL).await;
    }
}
