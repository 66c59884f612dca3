//! From a Pod's status to its [`Health`].

use crate::cluster::wire::{ContainerStatus, PodStatus, Run, holding};
use crate::model::{Cause, ContainerHealth, Exit, Health, RunState};

pub fn of(status: &PodStatus) -> Health {
    let scheduled = status.conditions.iter().find(|condition| condition.kind == "PodScheduled");
    let unscheduled = scheduled.filter(|condition| condition.status == "False");
    Health {
        unscheduled: unscheduled.map(|condition| cause(&condition.reason, &condition.message)),
        failure: (!status.reason.is_empty()).then(|| cause(&status.reason, &status.message)),
        is_ready: holding(&status.conditions).any(|condition| condition.kind == "Ready"),
        containers: status.init_container_statuses.iter().chain(&status.container_statuses).map(container).collect(),
    }
}

fn cause(reason: &str, message: &str) -> Cause {
    Cause { reason: reason.into(), message: message.into() }
}

fn container(status: &ContainerStatus) -> ContainerHealth {
    let state = if status.state.terminated.is_some() {
        RunState::Ended
    } else if status.state.running.is_none() {
        let waiting = status.state.waiting.as_ref();
        RunState::Waiting(waiting.map(|waiting| cause(&waiting.reason, &waiting.message)).unwrap_or_default())
    } else if status.ready {
        RunState::Ready
    } else {
        RunState::Unready
    };
    let exit = |run: &Run| Exit { code: run.exit_code, is_oom_kill: run.is_oom_kill(), at: run.finished_at };
    ContainerHealth {
        name: status.name.clone(),
        state,
        restarts: status.restart_count,
        last_exit: status.state.terminated.as_ref().or(status.last_state.terminated.as_ref()).map(exit),
    }
}
