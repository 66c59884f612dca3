//! The calls that bring one Pod's annotation or the policies' statuses up to date.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::runtime::controller::Action;

use super::metrics::Metrics;
use crate::cluster::{Cluster, PodEntry};
use crate::daemon::clock::Clock;
use crate::fleet::backlog::Backlog;
use crate::fleet::{Governor, Need};
use crate::model::CallError;
use crate::model::policy::{PodMetadata, PolicyId, PolicyStatus};

const STATUS_GAP: Duration = Duration::from_millis(50);

/// What the leader's loop and its reconcilers share.
pub struct Context {
    pub cluster: Cluster,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub state: Mutex<State>,
}

pub struct State {
    pub governor: Governor,
    pub backlog: Backlog,
}

impl Context {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It never asks kube for a retry, which would go past the backlog's pace.
pub async fn pod(entry: Arc<PodEntry>, context: Arc<Context>) -> Result<Action, Infallible> {
    let pod = &*entry.pod;
    match update(pod, &context).await {
        Ok(()) | Err(CallError::Stale) => {}
        Err(error) => {
            tracing::warn!(pod = %pod.id, %error, "cannot give the Pod its policy");
            context.metrics.api_error("pod");
            // A refusal is tried again when the Pod changes, or at the next resync.
            if error.may_pass() {
                context.state().backlog.failed(pod.into(), context.clock.now());
            }
        }
    }
    Ok(Action::await_change())
}

async fn update(pod: &PodMetadata, context: &Context) -> Result<(), CallError> {
    let Context { cluster, metrics, clock, .. } = context;
    loop {
        let need = context.state().governor.need(pod, clock.now());
        match need {
            Need::Nothing => return Ok(()),
            Need::Owners(owner) => {
                let above = cluster.owners_above(&pod.id.namespace, &owner).await?;
                context.state().governor.found_owners(&owner, above, clock.now());
            }
            Need::Annotation(text) => {
                // The watch may show the write before its reply comes.
                context.state().governor.writing(pod, text.clone(), clock.now());
                let written = cluster.write_pod_policy(&pod.id, text.as_deref()).await;
                written.inspect_err(|_| context.state().governor.write_failed(pod))?;
                tracing::debug!(pod = %pod.id, policy = text, "wrote");
                metrics.wrote("pod");
                return Ok(());
            }
        }
    }
}

/// Returns whether all were written.
pub async fn statuses(statuses: Vec<(PolicyId, PolicyStatus)>, context: Arc<Context>) -> bool {
    let mut is_complete = true;
    for (id, status) in statuses {
        match context.cluster.write_policy_status(&id, &status).await {
            Ok(()) => context.metrics.wrote("status"),
            Err(CallError::Stale) => {}
            Err(error) => {
                tracing::warn!(policy = %id, namespace = id.namespace, %error, "cannot write the policy's status");
                context.metrics.api_error("status");
                is_complete = false;
            }
        }
        tokio::time::sleep(STATUS_GAP).await;
    }
    is_complete
}
