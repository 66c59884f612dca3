//! `report --prometheus --hand-over`, from a real Prometheus to the Pod.

use std::fmt::Write;
use std::process::Command;
use std::time::SystemTime;

use super::{SIZES, deployed, resize};
use crate::case;
use crate::cases::right_size::usage;
use crate::cases::workloads::workload_size;
use crate::harness::controller::{govern, policy};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;

const ADDRESS: &str = "127.0.0.1:9090";

pub fn cases() -> Vec<Case> {
    vec![case!(a_peak_from_before_the_install_is_in_the_advice).alone()]
}

/// Serves six hours in which the Pod has used 100m and 300Mi, until the case ends.
fn serve_history(pod: &Pod) -> Result<()> {
    let (now, mut cpu, mut memory) = (SystemTime::UNIX_EPOCH.elapsed()?.as_secs(), String::new(), String::new());
    let labels = format!(r#"{{namespace="{}",pod="{}",container="app"}}"#, pod.namespace, pod.name);
    for (minute, at) in (now - 6 * 3600..now).step_by(60).enumerate() {
        writeln!(cpu, "container_cpu_usage_seconds_total{labels} {} {at}", minute * 6)?;
        writeln!(memory, "container_memory_working_set_bytes{labels} {} {at}", mib(300))?;
    }
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("samples"), format!("{cpu}{memory}# EOF\n"))?;
    let tools = lab::checked(&Command::new(lab::source("tests/packaging/tools")).output()?)?;
    let script = format!(
        "cd {}; {tools}/promtool tsdb create-blocks-from openmetrics samples data >log; echo {{}} >prometheus.yml
         exec {tools}/prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={ADDRESS} 2>log",
        directory.path().display()
    );
    let mut server = lab::spawn(&["exec", "bash", "-ec", &script])?;
    afterwards(move || Ok(server.kill().and_then(|()| server.wait()).and_then(|_| directory.close())?));
    let ready = format!("http://{ADDRESS}/-/ready");
    poll("Prometheus", || Ok(lab::run(&["exec", "curl", "-fsS", "--noproxy", "*", &ready]).is_ok()))
}

fn a_peak_from_before_the_install_is_in_the_advice() -> Result<()> {
    govern(&policy("heir", json!({"rightSize": {"mode": "Recommend", "learn": "20s"}})))?;
    let pod = deployed("heir", "anon=40", SIZES)?;
    let is_advised = |mebibytes: std::ops::Range<u64>| {
        let advice = |pod: &_| bytes(&usage(pod)["advice"]["requests"]["memory"]);
        pod.wait(&format!("advice of {mebibytes:?} MiB"), |pod| {
            advice(pod).is_ok_and(|it| mebibytes.contains(&(it >> 20)))
        })
    };
    is_advised(40..100)?;

    serve_history(&pod)?;
    let said = resize(&format!("report --prometheus http://{ADDRESS} --since 6h --hand-over"))?;
    mentions(&said, &["handed over: 1"])?;
    is_advised(300..384)?;
    poll("the controller to take the annotation", || {
        Ok(workload_size("deployment-heir")?["metadata"]["annotations"]["resize-agent/hours"].is_null())
    })?;
    pod.unharmed()
}
