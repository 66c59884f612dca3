//! What a trim gives back, and what it costs, beside an untrimmed twin.

use std::time::{Duration, Instant};

use super::figure;
use crate::case;
use crate::cases::runtime::{JAVA_17, NEWEST, heap, runtime};
use crate::harness::controller::{govern, policy};
use crate::harness::pod::text;
use crate::harness::prelude::*;

/// Both serve requests for this many sweeps after the trim, so that a heap that needs its memory has taken it again.
const SWEEPS: u64 = 9;

pub fn cases() -> Vec<Case> {
    vec![case!(a_jvm_after_a_peak)]
}

fn cpu_time(pod: &Pod) -> Result<Duration> {
    Ok(Duration::from_micros(pod.app().count("cpu.stat", "usage_usec")?))
}

/// The target is 0.6 of the twin's resident memory.
fn a_jvm_after_a_peak() -> Result<()> {
    govern(&policy("peak", json!({"runtime": {"trim": true}})))?;
    for (java, collector) in [(JAVA_17, "G1"), (JAVA_17, "Serial"), (NEWEST, "G1"), (NEWEST, "Serial")] {
        let options = format!("-Xmx1g -XX:+Use{collector}GC");
        let manifest = heap(java, "peak", &options, "500 100 10", "cpu=100m/ memory=64Mi/1536Mi")?;
        let twins = manifest.twins_say("sent")?;
        let (began, before) = (Instant::now(), [cpu_time(&twins[0])?, cpu_time(&twins[1])?]);
        let trim = runtime(&twins[0].wait("a trim", |pod| runtime(pod)["trim"].is_object())?)["trim"].take();
        agent::let_sweeps_pass(SWEEPS);
        let mut resident = Vec::new();
        for ((pod, before), name) in twins.iter().zip(before).zip(["trimmed", "twin"]) {
            let requests = lab::ssh(&format!("tail -n 1 {} | cut -d' ' -f4-", pod.log_of_run("app", 0)))?;
            ensure!(requests.ends_with("failed 0"), "{name}: {requests}");
            pod.unharmed()?;
            let kib =
                lab::ssh(&format!("awk '/VmRSS/ {{print $2}}' /proc/{}/status", pod.app().read("cgroup.procs")?))?;
            resident.push(kib.parse::<f64>()? / 1024.0);
            let (cpu, span) = (cpu_time(pod)?.saturating_sub(before), began.elapsed());
            figure(&format!(
                "{} {collector}, {name}: {:.0} MiB, {cpu:.1?} of CPU in {span:.0?}, {requests}",
                java.0,
                resident[resident.len() - 1]
            ));
        }
        figure(&format!(
            "  {:.2} of the twin's memory; the longest pause was {}",
            resident[0] / resident[1],
            text(&trim["longestPause"])
        ));
        Pod::drain()?;
    }
    Ok(())
}
