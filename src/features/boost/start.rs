//! Whether a container is starting. Its cgroup shows an exit a second before the Pod's status does, and the kubelet
//! starts it again in that second, so both are watched.

use std::time::Duration;

use crate::model::{Container, PastRuns, Time};
use crate::node::step::Input;

/// A container that has ended twice, and the last time sooner than this, is in a crash loop. It counts as ready only
/// once it has run for this long, so that its boost does not come and go with every run.
const SHORT_RUN: Duration = Duration::from_secs(30);

/// How far a container is with one start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It has no process yet, or none again.
    Waiting,
    Running,
    Ready,
    /// It has ended, and may not start again.
    Over,
}

/// A container's latest start.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// How many runs came before it.
    pub number: u32,
    pub stage: Stage,
    /// When it began to wait or, once it has a process, to run.
    pub since: Time,
    /// When a container in a crash loop will count as ready.
    pub trusted_at: Option<Time>,
}

/// Follows one container from start to start.
#[derive(Debug, Default)]
pub struct StartWatch {
    latest: Option<Start>,
    had_cgroup: bool,
    /// The ID of a run whose cgroup has gone.
    ended_run: Option<String>,
}

impl StartWatch {
    pub fn look(&mut self, container: &Container, input: &Input) -> Start {
        let Input { pod, now, .. } = *input;
        let has_cgroup = input.is_watched(container);
        if std::mem::replace(&mut self.had_cgroup, has_cgroup)
            && !has_cgroup
            && let Some(run) = &container.running
        {
            self.ended_run = Some(run.id.clone());
        }
        let run = container.running.as_ref().filter(|run| Some(&run.id) != self.ended_run.as_ref());
        let is_status_behind = run.is_none() && container.running.is_some();
        let past = container.past_runs.unwrap_or_default();
        let may_be_final = is_status_behind && container.may_complete;
        let mut stage = match run {
            _ if may_be_final || container.is_finished => Stage::Over,
            Some(_) if !container.is_unready => Stage::Ready,
            None if !has_cgroup => Stage::Waiting,
            _ => Stage::Running,
        };
        let number = past.count.saturating_add(is_status_behind.into());
        let waiting_since = pod.kubelet.admitted_at.unwrap_or(now).max(past.last_ended_at);
        let since = self.since(number, stage, run.map_or(waiting_since, |run| run.started), now);
        let trusted_at = Some(since + SHORT_RUN).filter(|at| stage == Stage::Ready && is_loop(past) && now < *at);
        if trusted_at.is_some() {
            stage = Stage::Running;
        }
        *self.latest.insert(Start { number, stage, since, trusted_at })
    }

    /// What the agent has witnessed goes by its own clock, which the kubelet's may have left.
    fn since(&self, number: u32, stage: Stage, by_kubelet: Time, now: Time) -> Time {
        let waits = |stage| stage == Stage::Waiting;
        match self.latest {
            None => by_kubelet.min(now),
            Some(latest) if latest.number == number && waits(latest.stage) == waits(stage) => latest.since,
            Some(_) => now,
        }
    }

    pub fn number(&self) -> Option<u32> {
        self.latest.map(|start| start.number)
    }
}

fn is_loop(past: PastRuns) -> bool {
    past.keep_ending_within(SHORT_RUN)
}
