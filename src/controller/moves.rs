//! The calls that move one Pod.

use std::time::Duration;

use super::reconcile::Context;
use crate::fleet::Move;
use crate::model::CallError;

/// The API server's admission has read a WorkloadSize's new offers by then.
const OFFERS_SPREAD_WITHIN: Duration = Duration::from_secs(1);

/// The status comes first. It holds only for the version that the move was planned on, so two controllers cannot both
/// go on, and it keeps a controller that restarts here from taking a second Pod.
pub async fn carry_out(mut planned: Move, context: &Context) -> Result<(), CallError> {
    let Context { cluster, metrics, clock, .. } = context;
    let found = cluster.inspect(&planned.pod, &planned.owner).await?;
    let permit = context.state().governor.permit_move(&mut planned, &found, clock.now());
    let event = if let Err(cause) = permit {
        planned.refused(&cause)
    } else {
        cluster.write_workload_status(&planned.object, &planned.status).await?;
        if !planned.object.is_marked && planned.status.has_offers() {
            cluster.write_workload_metadata(&planned.object, None, true).await?;
        }
        tokio::time::sleep(OFFERS_SPREAD_WITHIN).await;
        cluster.evict(&planned.pod, false).await?;
        metrics.moved(&planned.pod.namespace);
        planned.done()
    };
    tracing::info!(pod = %planned.pod, reason = event.reason, detail = event.message, "event");
    cluster.record(&planned.pod, "controller", &event, clock.now()).await
}
