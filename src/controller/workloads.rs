//! The calls that bring the WorkloadSizes up to date.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::moves;
use super::reconcile::Context;
use crate::fleet::WorkloadWrite;
use crate::model::policy::OwnerRef;
use crate::model::{CallError, Severity};

const AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Together these make at most 100 writes a second, and fewer if the API server is slow.
const AT_ONCE: usize = 4;
const SHORTEST_WRITE: Duration = Duration::from_millis(40);

/// The governor asks again for any that has failed.
pub async fn write_all(writes: Vec<WorkloadWrite>, context: Arc<Context>) {
    let mut by_object = Vec::<Vec<WorkloadWrite>>::new();
    for write in writes {
        match by_object.iter_mut().find(|earlier| earlier[0].object().is_some_and(|uid| write.object() == Some(uid))) {
            Some(earlier) => earlier.push(write),
            None => by_object.push(vec![write]),
        }
    }
    let each = stream::iter(by_object).map(|writes| write_in_order(writes, &context)).buffer_unordered(AT_ONCE);
    if each.collect::<Vec<_>>().await.contains(&false) {
        sleep(AFTER_FAILURE).await;
    }
}

/// Returns whether none has failed.
async fn write_in_order(writes: Vec<WorkloadWrite>, context: &Context) -> bool {
    let mut is_complete = true;
    for write in writes {
        match tokio::join!(write_one(write, context), sleep(SHORTEST_WRITE)).0 {
            Ok(()) => context.metrics.wrote("workload_size"),
            Err(CallError::Stale) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot write a WorkloadSize");
                context.metrics.api_error("workload_size");
                is_complete = false;
            }
        }
    }
    is_complete
}

/// A workload that is deleted with its Pods left behind must not take a kept size with it.
async fn check_owner(namespace: &str, owner: &OwnerRef, context: &Context) -> Result<(), CallError> {
    if context.cluster.is_gone(namespace, owner).await? {
        context.state().governor.owner_is_gone(namespace, owner);
        return Err(CallError::Stale);
    }
    Ok(())
}

async fn write_one(write: WorkloadWrite, context: &Context) -> Result<(), CallError> {
    let Context { cluster, metrics, clock, .. } = context;
    match write {
        WorkloadWrite::Move(planned) => moves::carry_out(*planned, context).await,
        WorkloadWrite::Create { namespace, workload } => {
            check_owner(&namespace, &workload, context).await?;
            cluster.create_workload_size(&namespace, &workload).await
        }
        WorkloadWrite::Delete { object } => cluster.delete_workload_size(&object).await,
        WorkloadWrite::TakeHours { object } => cluster.hand_hours(&object, None).await,
        WorkloadWrite::Metadata { object, owner, is_marked } => {
            if let Some(owner) = &owner {
                check_owner(&object.namespace, owner, context).await?;
            }
            cluster.write_workload_metadata(&object, owner.as_ref(), is_marked).await
        }
        WorkloadWrite::Status { object, status, events } => {
            cluster.write_workload_status(&object, &status).await?;
            for event in events {
                let (namespace, name) = (&object.namespace, &object.name);
                if event.severity == Severity::Warning {
                    tracing::warn!(namespace, name, reason = event.reason, detail = event.message, "event");
                    metrics.warned(event.reason);
                } else {
                    tracing::info!(namespace, name, reason = event.reason, detail = event.message, "event");
                }
                cluster.record_on_workload(&object, &event, clock.now()).await?;
            }
            Ok(())
        }
    }
}
