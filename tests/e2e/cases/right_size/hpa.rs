//! Services under the real HPA controller.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::apply;
use crate::case;
use crate::harness::kubelet;
use crate::harness::metrics_server::{MetricsServer, RESOLUTION};
use crate::harness::objects::{hpa_on_cpu, list, pods_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::{NAMESPACE, spec_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::millis;

pub fn cases() -> Vec<Case> {
    vec![
        case!(idle_replicas_are_lowered_and_follow_each_change_of_their_hpa).alone(),
        case!(a_step_and_a_ramp_bring_the_replicas_of_an_ignored_twin).alone(),
        case!(with_no_room_or_no_agent_the_hpa_adds_replicas).alone(),
    ]
}

/// The HPA controller's default.
pub const SYNC: Duration = Duration::from_secs(15);

/// A Deployment whose replicas share a load, and its HPA.
#[derive(Clone, Copy)]
pub struct Service {
    name: &'static str,
    /// Each Pod's millicores.
    request: u64,
    min_replicas: usize,
    target: u64,
}

impl Service {
    pub const fn small(name: &'static str) -> Self {
        Self { name, request: 100, min_replicas: 2, target: 50 }
    }

    fn hpa(self) -> Value {
        let mut hpa = hpa_on_cpu(self.name);
        hpa["spec"]["minReplicas"] = self.min_replicas.into();
        hpa["spec"]["maxReplicas"] = 8.into();
        hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] = self.target.into();
        hpa["spec"]["behavior"] = json!({"scaleDown": {"stabilizationWindowSeconds": 30}});
        hpa
    }

    pub fn start(self, change: fn(Manifest) -> Manifest) -> Result<()> {
        let directory = format!("/run/shares/{}", self.name);
        lab::ssh(&format!("rm -rf {directory}; mkdir -p {directory}/replicas"))?;
        let manifest = Manifest::new(self.name, "share", &format!("cpu={}m/1 memory=32Mi/", self.request))
            .set("volumes", json!([{"name": "share", "hostPath": {"path": directory}}]))
            .set_on("app", "volumeMounts", json!([{"name": "share", "mountPath": "/share"}]));
        apply(self.name, json!({}))?;
        temporary(&change(manifest).deployment(self.name, self.min_replicas))?;
        self.pods()?;
        temporary(&self.hpa())
    }

    fn pods(self) -> Result<Vec<Pod>> {
        pods_of(&format!("app={}", self.name), self.min_replicas)
    }

    fn get(self, kind: &str) -> Result<Value> {
        lab::kubectl_json(&["get", kind, self.name, "-n", NAMESPACE])
    }

    pub fn replicas(self) -> Result<u64> {
        self.get("deployment")?["spec"]["replicas"].as_u64().context("no replicas")
    }

    fn requests(self) -> Result<Vec<u64>> {
        let request = |pod: &Value| millis(&spec_of(pod, "app")["resources"]["requests"]["cpu"]);
        list("pods", &format!("app={}", self.name))?.iter().map(request).collect()
    }

    pub fn has_requests(self, millicores: &RangeInclusive<u64>) -> bool {
        self.requests().is_ok_and(|all| all.iter().all(|it| millicores.contains(it)))
    }

    /// Waits until each Pod's request is within the range, and says how long that took.
    fn comes_to(self, millicores: RangeInclusive<u64>, when: &str) -> Result<()> {
        let began = Instant::now();
        let what = format!("requests of {millicores:?} millicores {when}");
        let outcome = poll(&what, || Ok(self.has_requests(&millicores)));
        eprintln!("  => {when}: {:?} after {:.1?}", self.requests().unwrap_or_default(), began.elapsed());
        outcome
    }

    /// Waits until the HPA has computed a utilisation within the range.
    fn is_seen_at(self, percent: RangeInclusive<u64>) -> Result<()> {
        let seen =
            |hpa: Value| hpa["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"].as_u64();
        poll(&format!("a utilisation of {percent:?}"), || {
            Ok(seen(self.get("hpa")?).is_some_and(|it| percent.contains(&it)))
        })
    }

    fn change_hpa(self, spec: &Value) -> Result<()> {
        let patch = json!({"spec": spec}).to_string();
        lab::kubectl(&["patch", "hpa", self.name, "-n", NAMESPACE, "--type=merge", "-p", &patch]).map(drop)
    }
}

/// The replicas of each use so many millicores together.
pub fn load(services: &[Service], millicores: u64) -> Result<()> {
    let write = |it: &Service| format!("cd /run/shares/{}; echo {millicores} >next; mv next total", it.name);
    lab::ssh(&services.iter().map(write).collect::<Vec<_>>().join("; ")).map(drop)
}

fn idle_replicas_are_lowered_and_follow_each_change_of_their_hpa() -> Result<()> {
    agent::empty_the_node()?;
    let metrics = MetricsServer::start()?;
    let idle = Service { name: "idle-three", request: 500, min_replicas: 3, target: 70 };
    idle.start(|manifest| manifest)?;
    let (spec, pods) = (idle.get("hpa")?["spec"].take(), idle.pods()?);
    load(&[idle], 75)?;
    idle.comes_to(50..=125, "at rest")?;
    // With the baseline it would be 5%.
    idle.is_seen_at(20..=70)?;
    metrics.next_scrape()?;
    metrics.next_scrape()?;
    same("the HPA's spec", &idle.get("hpa")?["spec"], &spec)?;
    same("the Deployment's generation", &idle.get("deployment")?["metadata"]["generation"], &1)?;
    mentions(&shell(None, "kubectl resize top -o wide")?, &["minReplicas of the HPA idle-three holds", "1 of the 3"])?;
    mentions(&shell(None, "kubectl resize explain deploy/idle-three")?, &["is at its minimum of 3"])?;
    let patch = shell(None, "kubectl resize top deploy/idle-three -o patch")?;
    ensure!(!patch.contains("cpu:"), "the patch changes the template's CPU: {patch}");

    // If the HPA syncs before the agent hears of it, it adds replicas for a moment, and all go to their baseline.
    idle.change_hpa(&json!({"metrics": Service { target: 20, ..idle }.hpa()["spec"]["metrics"]}))?;
    idle.comes_to(140..=500, "with a target of 20%")?;
    idle.change_hpa(&json!({"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}}))?;
    idle.comes_to(500..=500, "while KEDA pauses scaling out")?;
    lab::kubectl(&["delete", "hpa", idle.name, "-n", NAMESPACE])?;
    idle.comes_to(10..=60, "with no HPA")?;
    lab::apply(&idle.hpa())?;
    idle.comes_to(500..=500, "with a new HPA")?;

    // All three at their baselines would be under the target, even with a whole core for one of them.
    idle.comes_to(50..=125, "at rest again")?;
    let procs = pods[0].app().file("cgroup.procs");
    lab::ssh(&format!("timeout 60 bash -c 'echo $$ >{procs}; while :; do :; done' <&- >&- 2>&- &"))?;
    pods[1].is_given("/hpa/0/standing", "NearTarget")?;
    idle.comes_to(500..=500, "beside a busy replica")?;
    pods.iter().try_for_each(Pod::unharmed)
}

fn a_step_and_a_ramp_bring_the_replicas_of_an_ignored_twin() -> Result<()> {
    // Otherwise it samples each container at a time of its own, and one twin's load is seen a scrape later by chance.
    kubelet::with_flags("--housekeeping-interval=2s")?;
    let metrics = MetricsServer::start()?;
    let pairs @ [step, ramp] = [["step", "step-twin"], ["ramp", "ramp-twin"]].map(|names| names.map(Service::small));
    for [sized, twin] in pairs {
        sized.start(|manifest| manifest)?;
        twin.start(|manifest| manifest.annotate("resize-agent/ignore", "true"))?;
    }
    pairs.iter().flatten().try_for_each(|service| service.is_seen_at(0..=50))?;
    pairs.iter().try_for_each(|[sized, _]| sized.comes_to(10..=25, "at rest"))?;

    let began = Instant::now();
    compare(ramp, 3, |now| (15 * (now.duration_since(began).as_secs() / 10)).min(135)).context("the ramp")?;
    ramp[0].comes_to(100..=100, "above the minimum")?;
    load(&ramp, 0)?;

    // It begins just before a scrape. At exactly twice the target, the HPA could rest at four replicas or at five.
    let begins = metrics.next_scrape()? + RESOLUTION * 4 / 5;
    compare(step, 4, |now| if now < begins { 0 } else { 185 }).context("the step")?;
    step[0].comes_to(100..=100, "above the minimum")?;
    poll("the ramp's replicas to go", || Ok([ramp[0].replicas()?, ramp[1].replicas()?] == [2, 2]))
}

/// Plays the load until both have had these replicas for three syncs.
fn compare(both @ [sized, twin]: [Service; 2], replicas: u64, millicores: impl Fn(Instant) -> u64) -> Result<()> {
    let (began, mut played) = (Instant::now(), None);
    let mut changes = vec![(Duration::ZERO, [2, 2])];
    let rested = poll("the same replicas", || {
        let wanted = millicores(Instant::now());
        if played.replace(wanted) != played {
            load(&both, wanted)?;
        }
        let (now, (since, last)) = ([sized.replicas()?, twin.replicas()?], changes[changes.len() - 1]);
        if now != last {
            changes.push((began.elapsed(), now));
        }
        Ok([now, last] == [[replicas; 2]; 2] && began.elapsed() >= since + 3 * SYNC)
    });
    eprintln!("  => its replicas and the twin's: {changes:.0?}");
    rested?;
    for pair in changes.windows(2) {
        let [(from, [own, twins]), (until, _)] = [pair[0], pair[1]];
        // The two HPAs do not sync at the same moment, so a difference is counted in whole syncs.
        let syncs = until.saturating_sub(from).as_secs() / SYNC.as_secs();
        ensure!(own <= twins + 1 || syncs == 0, "it had {own} replicas beside {twins}");
        ensure!(own >= twins || syncs <= 1, "it had fewer replicas for {syncs} syncs");
    }
    Ok(())
}

fn with_no_room_or_no_agent_the_hpa_adds_replicas() -> Result<()> {
    agent::empty_the_node()?;
    let _metrics = MetricsServer::start()?;
    let both @ [cramped, alone] = ["cramped", "alone"].map(Service::small);
    both.iter().try_for_each(|service| service.start(|manifest| manifest))?;
    both.iter().try_for_each(|service| service.comes_to(10..=30, "at rest"))?;
    let pods = [cramped.pods()?, alone.pods()?];
    // At the baseline that would be under the target.
    let gets_replicas = |service: Service| {
        load(&[service], 85)?;
        poll("more replicas", || Ok(service.replicas()? > 2))
    };

    let filler = Manifest::new("filler", "", &format!("cpu={}m/", lab::unrequested("cpu", millis)?)).start()?;
    gets_replicas(cramped)?;
    mentions(text(&pods[0][0].event("ContainerResizeDeferred")?["message"]), &["cpu"])?;
    filler.kubectl("delete", &[])?;
    cramped.comes_to(100..=100, "with room again")?;

    agent::remove()?;
    gets_replicas(alone)?;
    poll("a new Pod at its baseline", || Ok(alone.requests()?.contains(&100)))?;
    for pod in pods.iter().flatten() {
        pod.app().holds("cpu.max", "100000 100000")?;
        same("its throttled periods", &pod.app().count("cpu.stat", "nr_throttled")?, &0)?;
        pod.unharmed()?;
    }
    Ok(())
}
