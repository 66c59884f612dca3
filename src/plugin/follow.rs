//! One Pod's request, from the annotation to the outcome, with its progress on show.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep};

use super::interrupt::Interrupt;
use super::output::paint;
use super::plan::Plan;
use super::request::SentRequest;
use super::risks;
use super::terminal::Terminal;
use super::view::View;
use crate::cluster::Cluster;
use crate::model::{Condition, Pod, Reason, Verdict, annotations, text};

/// An agent answers within milliseconds. This allows for a busy node.
const ECHO: Duration = Duration::from_secs(10);
/// Reading needs only `get`, which more users have than `watch`.
const POLL: Duration = Duration::from_millis(250);

/// What the Pods of one `set` have in common.
pub struct Session<'a> {
    pub cluster: &'a Cluster,
    pub terminal: Terminal,
    pub interrupt: &'a Interrupt,
    /// `--yes`.
    pub accepts_risk: bool,
    /// Stop at the agent's first answer.
    pub no_wait: bool,
    pub timeout: Duration,
    /// Print no progress.
    pub quiet: bool,
}

struct Follower<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    node: &'a str,
    request: SentRequest,
    spinner: ProgressBar,
    /// The agent's latest answer.
    last: Option<Verdict>,
}

pub async fn resize(session: &Session<'_>, plan: &Plan) -> anyhow::Result<View> {
    let node = plan.pod.node.as_ref().context("it is not on a node yet, so no agent can resize it.")?;
    let spinner = session.terminal.spinner(format!("pod/{}: asking the agent on {node}", plan.pod.id.name))?;
    let request = SentRequest::send(session.cluster, plan, session.accepts_risk).await?;
    let mut follower = Follower { session, plan, node, request, spinner, last: None };
    if follower.request.gate().is_some() {
        follower.pass_gate().await?;
    }
    follower.await_outcome().await
}

impl Follower<'_> {
    /// The gate goes either way. Unless the request is confirmed, it goes too.
    async fn pass_gate(&mut self) -> anyhow::Result<()> {
        let cluster = self.session.cluster;
        let error = match self.review().await {
            Ok(accepts_risk) => {
                let stuck = format!("the request still waits behind its gate ({})", self.cancel_command());
                return self.request.confirm(cluster, accepts_risk).await.context(stuck);
            }
            Err(error) => error,
        };
        Err(match self.request.take_back(cluster).await {
            Ok(true) => anyhow!("{error:#} The request is taken back, and the Pod keeps its size."),
            Ok(false) => error,
            Err(cause) if cause.to_string() == error.to_string() => error,
            Err(cause) => {
                anyhow!("{error:#} The request could not be taken back ({}): {cause:#}", self.cancel_command())
            }
        })
    }

    /// Waits for the agent's first answer, and puts the risks to the user. Returns whether a deadly one was accepted.
    async fn review(&mut self) -> anyhow::Result<bool> {
        let Session { cluster, terminal, interrupt, .. } = self.session;
        let began = Instant::now();
        loop {
            let pod = self.look().await?;
            if let Some(verdict) = self.answer(&pod) {
                self.last = Some(verdict.clone());
                if verdict.reason.is_outcome() {
                    return Ok(false);
                }
                let risks = risks::find_with_agents(cluster, &pod, self.plan).await?;
                terminal.confirm(&pod.id.name, &risks, interrupt).await?;
                return Ok(!risks.deadly.is_empty());
            }
            ensure!(!interrupt.has_come(), "interrupted.");
            ensure!(began.elapsed() <= ECHO, "no resize-agent serves it on the node {}. {}", self.node, self.checks());
            sleep(POLL).await;
        }
    }

    async fn await_outcome(&mut self) -> anyhow::Result<View> {
        let Session { cluster, interrupt, no_wait, timeout, .. } = *self.session;
        let mut has_answered = self.last.take().is_some();
        let began = Instant::now();
        loop {
            // Both come before the look, so that the last word is about the Pod as it is then.
            let waited = began.elapsed();
            let is_interrupted = interrupt.has_come();
            let pod = self.look().await?;
            match self.answer(&pod) {
                Some(verdict) if verdict.reason.condition() == Condition::Failed => {
                    bail!("{}: {}", verdict.reason, verdict.message)
                }
                // The agent has yet to notice that the gate is gone.
                Some(verdict) if self.request.gate().is_some_and(|gate| verdict.message.contains(gate)) => {}
                Some(verdict) if verdict.reason.is_outcome() || no_wait => return self.finish(verdict, &pod).await,
                Some(verdict) => {
                    has_answered = true;
                    self.show(verdict).await?;
                }
                None if has_answered && pod.annotations.request.is_none() => {
                    if let Some(verdict) = self.outcome_by_spec(&pod)? {
                        return self.finish(&verdict, &pod).await;
                    }
                }
                None if !has_answered && waited > ECHO => {
                    let taken_back = self.request.take_back(cluster).await;
                    ensure!(
                        !taken_back.context("no agent answered, and the request could not be taken back")?,
                        "no resize-agent serves it on the node {}, so the request is taken back. {}",
                        self.node,
                        self.checks()
                    );
                }
                None => {}
            }
            ensure!(!is_interrupted, "interrupted.{}", self.standing(has_answered));
            if waited > timeout && (has_answered || waited > ECHO * 2) {
                bail!("not done after {}.{}", humantime::format_duration(timeout), self.standing(has_answered));
            }
            sleep(POLL).await;
        }
    }

    async fn look(&self) -> anyhow::Result<Pod> {
        let id = &self.plan.pod.id;
        let pod = self.session.cluster.pod(&id.namespace, &id.name).await?;
        ensure!(pod.id.uid == id.uid, "it was replaced by a new Pod of the same name.");
        ensure!(pod.annotations.request_id.as_ref() == Some(self.request.id()), "someone else replaced the request.");
        Ok(pod)
    }

    /// The Pod's condition, if it is about this request.
    fn answer<'p>(&self, pod: &'p Pod) -> Option<&'p Verdict> {
        let is_ours = pod.status().is_some_and(|status| status.id.as_ref() == Some(self.request.id()));
        pod.condition.as_ref().filter(|_| is_ours)
    }

    /// For a request whose conditions a later resize has taken over.
    fn outcome_by_spec(&self, pod: &Pod) -> anyhow::Result<Option<Verdict>> {
        let Plan { pod: before, changes, target, .. } = self.plan;
        ensure!(
            pod.spec().with(changes) == pod.spec(),
            "another resize took its place; see `kubectl resize explain {}`.",
            pod.id.name
        );
        Ok(pod.kubelet_agrees().then(|| Reason::Completed.because(target.describe_from(&before.spec()))))
    }

    fn line(&self, verdict: &Verdict) -> String {
        let reason = paint(verdict.reason.into(), Some(verdict.reason.condition()));
        format!("pod/{}: {reason}: {}", self.plan.pod.id.name, text::plain(&verdict.message, 1000))
    }

    /// A spinner on a terminal; a line for each change anywhere else.
    async fn show(&mut self, verdict: &Verdict) -> anyhow::Result<()> {
        let is_news = self.last.replace(verdict.clone()).as_ref() != Some(verdict);
        if is_news && !self.session.quiet {
            self.session.terminal.say_unless_spinning(&self.line(verdict)).await?;
        }
        self.spinner.set_message(self.line(verdict));
        Ok(())
    }

    async fn finish(&self, verdict: &Verdict, pod: &Pod) -> anyhow::Result<View> {
        if !self.session.quiet {
            self.session.terminal.say(&self.line(verdict)).await?;
        }
        Ok(View::from(pod))
    }

    /// What becomes of the request when the command stops following it.
    fn standing(&self, has_answered: bool) -> String {
        let state = self.last.as_ref().map(|verdict| format!(" {}: {}", verdict.reason, verdict.message));
        let future = if has_answered { "The agent goes on" } else { "No agent has answered, and the request stays" };
        format!("{} {future}; {}", state.unwrap_or_default(), self.cancel_command())
    }

    fn cancel_command(&self) -> String {
        let id = &self.plan.pod.id;
        format!("to stop it: kubectl resize cancel {} -n {}", id.name, id.namespace)
    }

    fn checks(&self) -> String {
        let setting = if self.plan.pod.annotations.ignore { annotations::IGNORE } else { "the agent's `namespaces`" };
        format!("Check that one runs there, and {setting}.")
    }
}
