//! The calls that bring one Pod's annotation, the policies' statuses or the WorkloadSizes up to date.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::runtime::controller::Action;

use super::metrics::Metrics;
use crate::cluster::{Cluster, PodEntry};
use crate::daemon::clock::Clock;
use crate::fleet::backlog::Backlog;
use crate::fleet::{Governor, Need, WorkloadWrite};
use crate::model::policy::{OwnerRef, PodMetadata, PolicyId, PolicyStatus};
use crate::model::{CallError, Severity};

const STATUS_GAP: Duration = Duration::from_millis(50);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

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
    let pod = &entry.pod;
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

/// The governor asks again for any that has failed.
pub async fn workloads(writes: Vec<WorkloadWrite>, context: Arc<Context>) {
    let mut has_failed = false;
    for write in writes {
        match workload(&write, &context).await {
            Ok(()) => context.metrics.wrote("workload_size"),
            Err(CallError::Stale) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot write a WorkloadSize");
                context.metrics.api_error("workload_size");
                has_failed = true;
            }
        }
        tokio::time::sleep(STATUS_GAP).await;
    }
    if has_failed {
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}

/// A workload that is deleted with its Pods left behind must not take a kept size with it.
async fn check_owner(namespace: &str, owner: &OwnerRef, context: &Context) -> Result<(), CallError> {
    if context.cluster.is_gone(namespace, owner).await? {
        context.state().governor.owner_is_gone(namespace, owner);
        return Err(CallError::Stale);
    }
    Ok(())
}

async fn workload(write: &WorkloadWrite, context: &Context) -> Result<(), CallError> {
    let Context { cluster, metrics, clock, .. } = context;
    match write {
        WorkloadWrite::Create { namespace, workload } => {
            check_owner(namespace, workload, context).await?;
            cluster.create_workload_size(namespace, workload).await
        }
        WorkloadWrite::Delete { object } => cluster.delete_workload_size(object).await,
        WorkloadWrite::Metadata { object, owner, is_marked } => {
            if let Some(owner) = owner {
                check_owner(&object.namespace, owner, context).await?;
            }
            cluster.write_workload_metadata(object, owner.as_ref(), *is_marked).await
        }
        WorkloadWrite::Status { object, status, events } => {
            cluster.write_workload_status(object, status).await?;
            for event in events {
                let (namespace, name) = (&object.namespace, &object.name);
                if event.severity == Severity::Warning {
                    tracing::warn!(namespace, name, reason = event.reason, detail = event.message, "event");
                    metrics.warned(event.reason);
                } else {
                    tracing::info!(namespace, name, reason = event.reason, detail = event.message, "event");
                }
                cluster.record_on_workload(object, event, clock.now()).await?;
            }
            Ok(())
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
