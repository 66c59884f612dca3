//! A right-sized container starts as it would at its template's size.

use super::{always_had, gets_ready, has_cpu, is_judged, restart};
use crate::case;
use crate::cases::policies::boost::probed;
use crate::cases::right_size::{apply, has_memory, usage};
use crate::harness::plugin::shell;
use crate::harness::pod::status_of;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(what_is_read_through_the_downward_api_stays),
        case!(a_container_that_keeps_exiting_is_not_lowered),
        case!(a_restart_has_the_request_that_a_start_needs),
        case!(a_guaranteed_restart_passes_its_startup_probe).alone(),
    ]
}

/// The start takes 10 s at the template's size, and would take 40 s at a quarter of it.
fn a_guaranteed_restart_passes_its_startup_probe() -> Result<()> {
    Pod::drain()?;
    apply("slow", json!({"rightSize": {"guaranteed": true, "resources": ["cpu"]}}))?;
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 35});
    let manifest = Manifest::new("slow", "work=6000 echo=8080", "cpu=600m/600m memory=64Mi/64Mi").label("app", "slow");
    let twins = manifest.set_on("app", "startupProbe", probe).twins_say("ready")?;
    is_judged(&twins[0])?;
    twins.iter().try_for_each(restart)?;
    for pod in &twins {
        pod.wait("a start or its failure", |pod| {
            status_of(pod, "app")["ready"] == true || status_of(pod, "app")["restartCount"] == 2
        })?;
        same("the restarts", &pod.restarts(), &1)?;
        has_cpu(pod, 600..601)?;
    }
    Ok(())
}

fn a_restart_has_the_request_that_a_start_needs() -> Result<()> {
    apply("hungry", json!({"boost": {"cpu": "4x"}, "rightSize": {"resources": ["cpu"]}}))?;
    let manifest = Manifest::new("hungry", "work=4000 gate echo=8080", "cpu=300m/ memory=32Mi/64Mi");
    let twins = probed(manifest.label("app", "hungry")).twins_say("gate")?;
    twins.iter().try_for_each(|pod| pod.app().signal("USR1"))?;
    has_cpu(&twins[0], 0..300)?;
    for pod in &twins {
        restart(pod)?;
        pod.says("app", "gate")?;
        has_cpu(pod, 300..301)?;
    }
    twins[0].app().holds("cpu.weight", twins[1].app().read("cpu.weight")?)?;
    twins[0].app().signal("USR1")?;
    gets_ready(&twins[0])?;
    has_cpu(&twins[0], 0..300)
}

fn what_is_read_through_the_downward_api_stays() -> Result<()> {
    apply("reader", json!({}))?;
    let source = json!({"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}});
    let manifest = Manifest::new("reader", "anon=20", "cpu=100m/ memory=512Mi/1Gi").label("app", "reader");
    let twins = manifest.set_on("app", "env", json!([{"name": "REQ", "valueFrom": source}])).twins_say("ready")?;
    has_cpu(&twins[0], 0..100)?;
    for pod in &twins {
        restart(pod)?;
        pod.says("app", "ready")?;
        let environment = format!("tr '\\0' '\\n' </proc/$(<{})/environ", pod.app().file("cgroup.procs"));
        same("the variable", lab::ssh(&format!("{environment} | grep REQ="))?.as_str(), "REQ=512")?;
        always_had(pod, "requests/memory", "512Mi")?;
    }
    Ok(())
}

fn a_container_that_keeps_exiting_is_not_lowered() -> Result<()> {
    apply("exiting", json!({}))?;
    let manifest = Manifest::new("exiting", "", "cpu=50m/ memory=400Mi/400Mi").label("app", "exiting");
    let failing = manifest.clone().set_on("app", "command", json!(["sh", "-c", "sleep 15; exit 1"]));
    let twins = [failing.create()?, failing.twin().create()?];
    // It shows that the policy would have lowered them by now.
    let mut steady = manifest;
    steady.0["metadata"]["name"] = crate::harness::manifest::unique("steady").into();
    has_memory(&steady.start()?, 0..100)?;
    for pod in &twins {
        pod.wait("three restarts", |pod| status_of(pod, "app")["restartCount"].as_u64() >= Some(3))?;
        always_had(pod, "requests/memory", "400Mi")?;
        always_had(pod, "requests/cpu", "50m")?;
    }
    twins[0].wait("its usage", |pod| !usage(pod).is_null())?;
    mentions(&shell(None, &format!("kubectl resize top {}", twins[0].name))?, &["restart"])
}
