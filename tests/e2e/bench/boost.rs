//! What a boost does for a real JVM's start, and how early and how long it is in the kernel.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{figure, percentile};
use crate::case;
use crate::cases::policies::boost::probed;
use crate::harness::controller::{govern, policy};
use crate::harness::pod::status_of;
use crate::harness::prelude::*;
use crate::harness::program::Program;

pub fn cases() -> Vec<Case> {
    vec![case!(a_jvm_starts_beside_one_without), case!(the_first_instruction)]
}

const STARTS: usize = 10;
const BOOSTED: &str = "quota 100000 100000";

fn is_ready(pod: &Value) -> bool {
    status_of(pod, "app")["ready"] == true
}

/// Whether this run of `app` had its boost when it first looked.
fn began_boosted(pod: &Pod, run: u64) -> Result<bool> {
    let log = pod.log_of_run("app", run);
    Ok(lab::ssh(&format!("load await {log} has quota 300; cat {log}"))?.contains(BOOSTED))
}

/// The time from Ready, as the watch shows it, until the kernel has 100m again.
fn way_back(pod: &Pod, ready_at: Instant) -> Result<Duration> {
    pod.app().becomes("cpu.max", "10000 100000")?;
    Ok(ready_at.elapsed())
}

fn a_jvm_starts_beside_one_without() -> Result<()> {
    govern(&policy("boosted", json!({"boost": {"cpu": "10x", "timeout": "10m"}})))?;
    let script = "read -r quota </sys/fs/cgroup/cpu.max; echo quota $quota; exec java -cp / Hold 8080";
    let create = |app: &str| {
        let manifest = Program("java").manifest("", "cpu=100m/100m memory=128Mi/256Mi")?.label("app", app);
        probed(manifest.set_on("app", "command", json!(["/usr/bin/dash", "-c", script]))).create()
    };
    // The first run of an image also reads it from the disk.
    create("warm-up").and_then(|pod| pod.patch("cpu=/2").and_then(|_| pod.wait("Ready", is_ready)))?;
    let (mut with, mut without, mut back, mut early) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for _ in 0..STARTS {
        Pod::drain()?;
        let began = Instant::now();
        let (boosted, plain) = (create("boosted")?, create("plain")?);
        boosted.wait("Ready", is_ready)?;
        with.push(began.elapsed());
        same("its failed starts", &boosted.restarts(), &0)?;
        back.push(way_back(&boosted, Instant::now())?);
        early += usize::from(began_boosted(&boosted, 0)?);
        plain.wait("Ready", is_ready)?;
        without.push(began.elapsed());
        ensure!(!began_boosted(&plain, 0)?, "the baseline was boosted too");
    }
    let (with, without) = (percentile(&with, 50), percentile(&without, 50));
    figure(&format!(
        "creation to Ready, median of {STARTS}: {with:.1?} with the boost, {without:.1?} without; {:.1} times sooner",
        without.div_duration_f64(with)
    ));
    figure(&format!("boosted from the first instruction: {early} of {STARTS}"));
    figure(&format!("Ready to 100m: median {:.2?}, at most {:.2?}", percentile(&back, 50), percentile(&back, 100)));
    Ok(())
}

/// With a static program, which reads its quota in its first milliseconds.
fn the_first_instruction() -> Result<()> {
    govern(&policy("early", json!({"boost": {"cpu": "10x", "timeout": "10m"}})))?;
    for (class, sizes) in
        [("Burstable", "cpu=10m/100m memory=32Mi/64Mi"), ("Guaranteed", "cpu=100m/100m memory=64Mi/64Mi")]
    {
        let (mut starts, mut restarts) = (0, 0);
        for _ in 0..STARTS {
            Pod::drain()?;
            let pod = probed(Manifest::new("early", "quota echo=8080", sizes).label("app", "early")).create()?;
            starts += usize::from(began_boosted(&pod, 0)?);
            pod.wait("Ready", is_ready)?;
            pod.reports("app", "limits/cpu", "100m")?;
            way_back(&pod, Instant::now())?;
            pod.app().signal("TERM")?;
            restarts += usize::from(began_boosted(&pod, 1)?);
        }
        figure(&format!(
            "{class}, boosted from the first instruction: {starts} of {STARTS} starts, {restarts} restarts"
        ));
    }
    Ok(())
}
