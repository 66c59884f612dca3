//! What is wrong with a Pod, in words. A size means little while its Pod does not run.

use std::time::Duration;

use serde::Serialize;

use super::heaps::Heaps;
use super::output::age;
use crate::model::{Cause, ContainerHealth, Exit, Health, Phase, Pod, RunState, Time, text};

/// A container that has run well for this long since it failed is healthy again.
const RECENT: Duration = Duration::from_hours(1);

/// Where to turn next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// For this container.
    MoreMemory(String),
    /// Those of this container's last run.
    Logs(String),
    Events,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// One word, and Kubernetes' own where it has one.
    pub reason: String,
    pub message: String,
    #[serde(skip)]
    pub remedy: Remedy,
}

impl Problem {
    fn new(reason: &str, message: &str, remedy: Remedy) -> Self {
        Self { reason: text::plain(reason, 64), message: text::plain(message.trim_end(), 1000), remedy }
    }

    fn from_cause(cause: &Cause, lead: &str) -> Self {
        let reason = if cause.reason.is_empty() { "Pending" } else { &cause.reason };
        Self::new(reason, &format!("{lead} {}", cause.message), Remedy::Events)
    }
}

/// The gravest comes first. Empty for a Pod that runs, is ready and has the room that it needs.
pub fn problems(pod: &Pod, health: &Health, now: Time) -> Vec<Problem> {
    let mut found = Vec::from_iter(of_whole_pod(pod, health));
    // An exhausted heap is the cause of a failure, and a leak is none yet.
    let (exhaustions, leaks) = of_heaps(pod);
    found.extend(exhaustions);
    found.extend(health.containers.iter().filter_map(|container| recent_failure(container, now)));
    found.extend(starved(pod));
    found.extend(leaks);
    if found.is_empty() {
        found.extend(health.containers.iter().filter_map(not_up));
    }
    if found.is_empty() && pod.phase == Phase::Pending {
        found.push(Problem::new("Pending", "The Pod has not started yet.", Remedy::Events));
    } else if found.is_empty() && !health.is_ready {
        found.push(Problem::new("NotReady", "The Pod is not ready.", Remedy::Events));
    }
    found
}

fn of_whole_pod(pod: &Pod, health: &Health) -> Option<Problem> {
    let in_phase = |words| Some(Problem::new(&pod.phase.to_string(), words, Remedy::Events));
    match (pod.phase, &health.failure, &health.unscheduled) {
        (Phase::Failed, Some(cause), _) => Some(Problem::from_cause(cause, "The Pod has failed.")),
        (Phase::Failed | Phase::Succeeded, ..) => in_phase("The Pod has ended."),
        (Phase::Terminating, ..) => in_phase("The Pod is being deleted."),
        (Phase::Unknown, ..) => in_phase("The Pod's node does not report on it."),
        (_, _, Some(cause)) => Some(Problem::from_cause(cause, "The Pod is not on a node.")),
        _ => None,
    }
}

fn of_heaps(pod: &Pod) -> (Vec<Problem>, Vec<Problem>) {
    let heaps = Heaps::of(pod);
    let problems =
        |reason, words: Vec<String>| words.iter().map(|it| Problem::new(reason, it, Remedy::Events)).collect();
    (problems("HeapExhausted", heaps.exhaustions()), problems("Leaking", heaps.leaks()))
}

fn starved(pod: &Pod) -> Vec<Problem> {
    let containers = pod.usage_report().filter(|_| pod.phase.is_live()).map(|report| report.containers);
    let problem = |name: &String, resources: &[String]| {
        let message =
            format!("{name} needs more {} than it requests, and its node has no room.", resources.join(" and "));
        Problem::new("Starved", &message, Remedy::Events)
    };
    let starved = containers.iter().flatten().filter(|(_, usage)| !usage.starved.is_empty());
    starved.map(|(name, usage)| problem(name, &usage.starved)).collect()
}

fn recent_failure(container: &ContainerHealth, now: Time) -> Option<Problem> {
    let ContainerHealth { name, state, restarts, last_exit } = container;
    let exit = (*last_exit)?;
    let is_backing_off = matches!(state, RunState::Waiting(cause) if cause.reason == "CrashLoopBackOff");
    let has_failed = exit.is_oom_kill || exit.code != 0;
    let is_recent = *state == RunState::Ended || exit.at.is_some_and(|at| now.since(at) < RECENT);
    let reason = match state {
        _ if is_backing_off => "CrashLoopBackOff",
        _ if !has_failed || !is_recent => return None,
        _ if exit.is_oom_kill => "OOMKilled",
        RunState::Ready | RunState::Unready => "Restarted",
        RunState::Waiting(_) | RunState::Ended => "Error",
    };
    let present = match state {
        _ if is_backing_off => "waits to start again",
        RunState::Ready | RunState::Unready => "runs again",
        RunState::Waiting(_) | RunState::Ended => "is not running",
    };
    let history = match restarts {
        0 => String::new(),
        1 => " It has been restarted once.".into(),
        _ => format!(" It has been restarted {restarts} times."),
    };
    let remedy = if exit.is_oom_kill { Remedy::MoreMemory(name.clone()) } else { Remedy::Logs(name.clone()) };
    Some(Problem::new(reason, &format!("{name} {}, and {present}.{history}", describe(exit)), remedy))
}

fn describe(exit: Exit) -> String {
    let how = if exit.is_oom_kill { "was OOM-killed".into() } else { format!("exited with code {}", exit.code) };
    if exit.at.is_some() { format!("{how} {} ago", age(exit.at)) } else { how }
}

fn not_up(ContainerHealth { name, state, .. }: &ContainerHealth) -> Option<Problem> {
    match state {
        RunState::Waiting(cause) => Some(Problem::from_cause(cause, &format!("{name} has not started."))),
        RunState::Unready => Some(Problem::new("NotReady", &format!("{name} runs, but is not ready."), Remedy::Events)),
        RunState::Ready | RunState::Ended => None,
    }
}
