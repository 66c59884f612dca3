use super::server::{Server, list, object, owned_by, refusal};
use crate::cluster::pod_from_json;
use crate::model::CallError;

/// The names above a Pod's controller. `above` has the end of each object's path, and its controller or a status code.
async fn ancestors(controller: &'static str, above: &'static [(&str, &str)]) -> Result<Vec<String>, CallError> {
    let server = Server::start(move |asked| {
        let path = asked.uri.split('?').next().unwrap();
        match above.iter().find(|(end, _)| path.ends_with(end)) {
            Some((_, answer)) => answer.parse().map_or_else(|_| object(&owned_by(answer)), refusal),
            None if path.ends_with("/pods") => list(&[owned_by(controller)]),
            None => refusal(404),
        }
    })
    .await;
    let pod = pod_from_json(owned_by(controller)).unwrap();
    Ok(server.cluster.ancestors(&pod).await?.into_iter().map(|owner| owner.name).collect())
}

#[tokio::test(start_paused = true)]
async fn the_chain_goes_up_to_an_operators_kind() {
    let above = &[("replicasets/a", "apps/v1 Deployment b"), ("deployments/b", "shop.test/v1 Store c")];
    assert_eq!(ancestors("apps/v1 ReplicaSet a", above).await.unwrap(), ["b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_cannot_be_read_is_an_error() {
    let above = &[("replicasets/a", "apps/v1 Deployment b"), ("deployments/b", "403"), ("jobs/a", "403")];
    assert!(matches!(ancestors("apps/v1 ReplicaSet a", above).await, Err(CallError::Unauthorized(_))));
    assert!(matches!(ancestors("batch/v1 Job a", above).await, Err(CallError::Unauthorized(_))));
    assert!(matches!(
        ancestors("apps/v1 DaemonSet a", &[("daemonsets/a", "500")]).await,
        Err(CallError::Unavailable(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_namesake_in_another_group_is_not_followed() {
    let above = &[("statefulsets/a", "shop.test/v1 Store b")];
    assert_eq!(ancestors("apps/v1 StatefulSet a", above).await.unwrap(), ["b"]);
    assert_eq!(ancestors("apps.kruise.io/v1beta1 StatefulSet a", above).await, Ok(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_ends_the_chain() {
    let above = &[("jobs/a", "batch/v1 CronJob b"), ("cronjobs/b", "batch/v1 Job a")];
    assert_eq!(ancestors("batch/v1 Job a", above).await.unwrap(), ["b"]);
}
