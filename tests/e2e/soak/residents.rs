//! Workloads that live through the whole soak under `Apply`, each beside a twin that must end no better off: a service
//! under an HPA, one that shares the node's forecast, and a JVM that is trimmed.

use std::time::{Duration, Instant, SystemTime};

use super::common::{Goal, Tally, count, insisting};
use crate::cases::right_size::hpa::{SYNC, Service, load};
use crate::cases::right_size::{apply, usage};
use crate::cases::runtime::{NEWEST, heap, runtime};
use crate::cases::workloads::workload_size;
use crate::harness::metrics_server::MetricsServer;
use crate::harness::objects::{pods_of, temporary};
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

const SCALED: [Service; 2] = [Service::small("scaled"), Service::small("scaled-twin")];
const SHARING: &str = "sharing";
/// The kubelet's sample, the scrape and the HPA's sync each come at a time of their own for either service.
const CHANCE: Duration = SYNC.saturating_mul(3);

/// Each pair has the agent's Pod first.
pub struct Residents {
    sharing: Vec<[Pod; 2]>,
    jvms: [Pod; 2],
    _metrics: MetricsServer,
}

fn ignored(manifest: Manifest) -> Manifest {
    manifest.annotate("resize-agent/ignore", "true")
}

/// A share needs a day of history, which the workload gets as from `report --hand-over`.
fn start_sharing() -> Result<Vec<[Pod; 2]>> {
    apply(SHARING, json!({"guard": true, "rescue": {"max": {"memory": "2x"}}}))?;
    let manifest = || Manifest::new(SHARING, "anon=20 spike=40,30", "cpu=50m/ memory=192Mi/256Mi");
    temporary(&manifest().deployment(SHARING, 2))?;
    temporary(&ignored(manifest()).deployment("sharing-twin", 2))?;
    let (own, twins) = (pods_of("app=sharing", 2)?, pods_of("app=sharing-twin", 2)?);
    let name = format!("deployment-{SHARING}");
    poll("the WorkloadSize", || Ok(workload_size(&name).is_ok_and(|it| it["status"]["containers"].is_array())))?;
    let first_hour =
        SystemTime::UNIX_EPOCH + Duration::from_hours(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 3600 - 48);
    let hours = format!("v1 {}{}", humantime::format_rfc3339_seconds(first_hour), " 20/70".repeat(48));
    let handed = json!({"version": 1, "series": [{"container": "app", "hours": hours}]});
    lab::kubectl(&["annotate", "workloadsize", &name, "-n", NAMESPACE, &format!("resize-agent/hours={handed}")])?;
    for pod in &own {
        pod.wait("a share of the forecast", |pod| usage(pod)["share"].is_object())?;
    }
    Ok(own.into_iter().zip(twins).map(Into::into).collect())
}

fn failed_requests(jvm: &Pod) -> Result<u64> {
    let totals = lab::ssh(&format!("grep -a ' failed ' {} | tail -n 1", jvm.log_of_run("app", 0)))?;
    totals.rsplit(' ').next().unwrap_or_default().parse().with_context(|| format!("the JVM's totals: {totals}"))
}

impl Residents {
    /// They go with this thread's clean-ups.
    pub fn start() -> Result<Self> {
        let metrics = MetricsServer::start()?;
        SCALED[0].start(|manifest| manifest)?;
        SCALED[1].start(ignored)?;
        // By default, a service that has scaled out keeps its room for a day.
        apply("scaled", json!({"rightSize": {"horizon": "1h"}}))?;
        let sharing = start_sharing()?;
        apply("jvm", json!({"guard": true, "rescue": {"max": {"memory": "2x"}}, "runtime": {"trim": true}}))?;
        let jvm = heap(NEWEST, "jvm", "-Xmx300m -Xms16m -XX:+UseSerialGC", "150 10 2", "cpu=50m/ memory=384Mi/512Mi")?;
        Ok(Self { sharing, jvms: [jvm.start()?, jvm.twin().start()?], _metrics: metrics })
    }

    /// Swings the load under the HPAs until the goal is reached, and then compares each pair.
    pub fn live(self, goal: &Goal) -> Result<Tally> {
        let mut tally = Tally::new();
        // After a swing, a request also covers that swing's peak.
        while goal.wait(|| SCALED[0].has_requests(&(10..=90)))? {
            let [own, twin] = scale_to(4, 185)?;
            ensure!(
                own <= twin + CHANCE,
                "the service had its replicas after {own:.0?}, and its twin after {twin:.0?}"
            );
            scale_to(2, 0)?;
            count(&mut tally, "swing of the load under an HPA");
        }
        ensure!(!tally.is_empty(), "the service under the HPA was never lowered");
        for [own, twin] in self.sharing.iter().chain([&self.jvms]) {
            own.never_killed()?;
            ensure!(own.restarts() <= twin.restarts(), "{} has restarted more often than its twin", own.name);
        }
        let [own, twin] = &self.jvms;
        ensure!(runtime(&own.now())["trim"]["count"].as_u64() > Some(0), "the JVM was never trimmed");
        ensure!(failed_requests(own)? <= failed_requests(twin)?, "the JVM has failed more requests than its twin");
        Ok(tally)
    }
}

/// Plays a load until both services have these replicas. Returns how soon each had at least as many.
fn scale_to(replicas: u64, millicores: u64) -> Result<[Duration; 2]> {
    load(&SCALED, millicores)?;
    let (began, mut times) = (Instant::now(), [None; 2]);
    poll(&format!("{replicas} replicas of both services"), || {
        let now = insisting(|| Ok([SCALED[0].replicas()?, SCALED[1].replicas()?]))?;
        for (time, _) in times.iter_mut().zip(now).filter(|(_, now)| *now >= replicas) {
            time.get_or_insert(began.elapsed());
        }
        Ok(now == [replicas; 2])
    })?;
    Ok(times.map(Option::unwrap_or_default))
}
