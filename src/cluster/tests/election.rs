use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::server::{Server, object, refusal};
use crate::cluster::Election;

/// An API server with room for one Lease.
#[derive(Default)]
struct Store {
    lease: Value,
    version: u64,
    is_down: bool,
    /// What the clock of whoever renews it says, in place of the true time.
    renewers_clock: Option<&'static str>,
}

async fn serve(store: &Arc<Mutex<Store>>) -> Server {
    let store = Arc::clone(store);
    Server::start(move |asked| {
        let store = &mut *store.lock().unwrap();
        let body = serde_json::from_str::<Value>(&asked.body).unwrap_or_default();
        let is_outdated = body["metadata"]["resourceVersion"] != store.lease["metadata"]["resourceVersion"];
        match asked.method {
            _ if store.is_down => return refusal(503),
            Method::GET | Method::PATCH if store.lease.is_null() => return refusal(404),
            Method::GET => return object(&store.lease),
            _ if is_outdated => return refusal(409),
            _ => json_patch::merge(&mut store.lease, &body),
        }
        store.version += 1;
        store.lease["metadata"]["resourceVersion"] = store.version.to_string().into();
        if let Some(hour) = store.renewers_clock.filter(|_| body["spec"]["renewTime"].is_string()) {
            store.lease["spec"]["renewTime"] = format!("{hour}:00:00.{:06}Z", store.version).into();
        }
        object(&store.lease)
    })
    .await
}

/// The first of the two leads.
async fn pair(store: &Arc<Mutex<Store>>) -> [Election; 2] {
    let server = serve(store).await;
    let mut both = ["first", "second"].map(|name| Election::new(&server.cluster, name.into()));
    assert_eq!(both[0].changed().await, Ok(true));
    both
}

/// The next change of either, whatever fails meanwhile.
async fn change_within(seconds: u64, [first, second]: &mut [Election; 2]) -> Option<(usize, bool)> {
    let next = async |election: &mut Election| loop {
        if let Ok(leads) = election.changed().await {
            return leads;
        }
    };
    let either = async {
        tokio::select! {
            leads = next(first) => (0, leads),
            leads = next(second) => (1, leads),
        }
    };
    timeout(Duration::from_secs(seconds), either).await.ok()
}

#[tokio::test(start_paused = true)]
async fn a_leader_stays_and_a_dead_one_is_followed_whatever_its_clock_says() {
    for clock in ["2001-01-01T00", "2999-01-01T00"] {
        let store = Arc::new(Mutex::new(Store { renewers_clock: Some(clock), ..Store::default() }));
        let mut both = pair(&store).await;
        assert_eq!(change_within(60, &mut both).await, None, "{clock}");

        let died = Instant::now();
        assert_eq!(both[1].changed().await, Ok(true));
        assert!((9..=18).contains(&died.elapsed().as_secs()), "{clock}: {:?}", died.elapsed());
        assert_eq!(change_within(5, &mut both).await, Some((0, false)));
        assert_eq!(store.lock().unwrap().lease["spec"]["holderIdentity"], json!("second"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_api_server_deposes_nobody() {
    let store = Arc::default();
    let mut both = pair(&store).await;
    for is_down in [false, true, false] {
        store.lock().unwrap().is_down = is_down;
        assert_eq!(change_within(30, &mut both).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_given_up_or_deleted_is_taken_at_once() {
    let store = Arc::default();
    let [first, mut second] = pair(&store).await;
    second.resign().await.unwrap();
    assert_eq!(store.lock().unwrap().lease["spec"]["holderIdentity"], json!("first"));
    first.resign().await.unwrap();
    assert_eq!(timeout(Duration::from_secs(3), second.changed()).await, Ok(Ok(true)));

    store.lock().unwrap().lease = Value::Null;
    assert!(timeout(Duration::from_secs(10), second.changed()).await.is_err());
    assert_eq!(store.lock().unwrap().lease["spec"]["holderIdentity"], json!("second"));
}
