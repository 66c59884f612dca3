use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::server::{Asked, Server, event_after, list, refusal, silence};
use crate::cluster::Selection;
use crate::model::{NodeEvent, WatchEvent};

const MINUTE: Duration = Duration::from_mins(1);

async fn watch_pods_for(server: &Server, time: Duration) {
    server.cluster.watch_pods(&Selection::on_node("node1")).take_until(sleep(time)).count().await;
}

fn lists(server: &Server) -> usize {
    server.asked().iter().filter(|asked| !asked.is_watch()).count()
}

#[tokio::test(start_paused = true)]
async fn a_missing_crd_is_seldom_listed_and_noticed_once_it_is_there() {
    let server = Server::start(|asked| match asked {
        _ if asked.is_watch() => silence(),
        _ if asked.uri.contains("verticalpodautoscalers") && asked.at < 10 * MINUTE => refusal(404),
        _ => list(&[]),
    })
    .await;
    let start = Instant::now();
    let news = server.cluster.watch_namespace("shop").take_until(sleep(11 * MINUTE + Duration::from_secs(5)));
    let is_listed = news.any(async |news| matches!(news, NodeEvent::Vpa(_, WatchEvent::ListEnded))).await;
    assert!(is_listed, "not listed after {:?}", start.elapsed());
    assert!((10..30).contains(&lists(&server)), "{} lists", lists(&server));
}

#[tokio::test(start_paused = true)]
async fn after_a_long_outage_the_pods_are_listed_within_seconds() {
    let expired = json!({"type": "ERROR", "object": {"status": "Failure", "code": 410}});
    let server = Server::start(move |asked| match asked {
        _ if asked.is_watch() && asked.at < 5 * MINUTE => refusal(503),
        _ if asked.is_watch() => event_after(0, &expired),
        _ => list(&[]),
    })
    .await;
    watch_pods_for(&server, 5 * MINUTE + Duration::from_secs(8)).await;
    assert!(lists(&server) >= 2);
    let tries: Vec<_> = server.asked().iter().map(|asked| asked.at).filter(|at| *at > MINUTE).collect();
    let rests: BTreeSet<_> = tries.windows(2).map(|pair| pair[1].saturating_sub(pair[0]).as_millis() / 500).collect();
    assert!(tries.len() < 110 && rests.len() > 4, "{} tries, with rests of {rests:?} half seconds", tries.len());
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_resumes_within_a_minute_on_a_new_connection() {
    let server = Server::start(|asked| if asked.is_watch() { silence() } else { list(&[]) }).await;
    let call = async {
        // Leaves an idle connection behind, which the watch must not take.
        sleep(MINUTE / 2).await;
        server.cluster.pods(&Selection::on_node("node1")).await.unwrap();
    };
    tokio::join!(watch_pods_for(&server, MINUTE), call);
    let asked = server.asked();
    assert_eq!(asked.iter().map(Asked::is_watch).collect::<Vec<_>>(), [false, true, false, true]);
    assert!(asked[3].uri.contains("resourceVersion=7"), "{asked:?}");
    assert_eq!(asked.iter().map(|asked| asked.peer).collect::<BTreeSet<_>>().len(), 4, "{asked:?}");
}

#[tokio::test(start_paused = true)]
async fn an_idle_watch_goes_on_from_its_bookmark_with_no_list() {
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"resourceVersion": "9"}});
    let bookmark = json!({"type": "BOOKMARK", "object": object});
    let server =
        Server::start(move |asked| if asked.is_watch() { event_after(45, &bookmark) } else { list(&[]) }).await;
    watch_pods_for(&server, 5 * MINUTE).await;
    let last = server.asked().pop().unwrap();
    assert!(last.uri.contains("resourceVersion=9") && last.uri.contains("timeoutSeconds=45"), "{last:?}");
    assert_eq!(lists(&server), 1);
}

#[tokio::test(start_paused = true)]
async fn the_watch_of_a_node_shows_its_pods() {
    let pod = json!({"metadata": {"name": "db"}, "spec": {"resourceClaims": [{"name": "gpu"}]}});
    let server =
        Server::start(move |asked| if asked.is_watch() { silence() } else { list(std::slice::from_ref(&pod)) }).await;
    let news: Vec<_> = server.cluster.watch_node("node1").take_until(sleep(MINUTE)).collect().await;
    let is_claimed =
        |news: &&NodeEvent| matches!(news, NodeEvent::Pod(WatchEvent::Present(pod)) if pod.has_resource_claims);
    assert_eq!(news.iter().filter(is_claimed).count(), 1, "{news:?}");
}
