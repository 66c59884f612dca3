//! A JVM whose live heap outgrows its cap.

use super::{JAVA_17, NEWEST, heap, plugin, runtime};
use crate::case;
use crate::cases::right_size::{apply, has_memory, usage};
use crate::harness::controller::{govern, policy};
use crate::harness::pod::{status_of, text};
use crate::harness::prelude::*;
use crate::harness::program::Program;

const EXHAUSTED: &str = "ContainerHeapExhausted";

pub fn cases() -> Vec<Case> {
    vec![
        case!(java_17_with_serial_is_alive_by_the_third_restart),
        case!(the_newest_with_g1_is_alive_by_the_third_restart),
        case!(a_fixed_cap_is_named_and_nothing_is_lowered),
    ]
}

fn java_17_with_serial_is_alive_by_the_third_restart() -> Result<()> {
    is_alive_by_the_third_restart(JAVA_17, "serial", "-XX:+UseSerialGC")
}

fn the_newest_with_g1_is_alive_by_the_third_restart() -> Result<()> {
    is_alive_by_the_third_restart(NEWEST, "g1", "-XX:+UseG1GC")
}

/// The live heap needs both doublings.
fn is_alive_by_the_third_restart(java: Program, name: &str, collector: &str) -> Result<()> {
    govern(&policy(name, json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let is_counted = agent::counter("resize_agent_heap_exhaustions_total")?;
    let options = format!("{collector} -XX:MaxRAMPercentage=50");
    let manifest = heap(java, name, &options, "280 280", "cpu=10m/ memory=64Mi/256Mi")?;
    let [pod, twin] = [manifest.create()?, manifest.twin().create()?];
    let told = pod.event(EXHAUSTED)?;
    mentions(
        text(&told["message"]),
        &["cap of 128Mi", "MaxRAMPercentage=50", "next start gets a memory limit of up to 512Mi"],
    )?;
    is_counted()?;
    pod.wait("a run under the ceiling", |pod| {
        let app = status_of(pod, "app");
        let has_room = runtime(pod)["cap"]["basis"]["limit"] == "1Gi" && app["state"]["running"].is_object();
        has_room || app["restartCount"].as_u64() > Some(3)
    })?;
    pod.says("app", "ready")?;
    ensure!(pod.restarts() <= 3, "alive only after {} restarts", pod.restarts());
    mentions(&plugin("explain", &pod)?, &["HeapExhausted", "ran out of heap", "JVM heap cap 512Mi"])?;
    twin.wait("the twin to go on dying", |twin| status_of(twin, "app")["restartCount"].as_u64() > Some(3))?;
    twin.has_no_event(EXHAUSTED)?;
    pod.never_killed()
}

fn a_fixed_cap_is_named_and_nothing_is_lowered() -> Result<()> {
    let mut spec = json!({"rescue": {"max": {"memory": "4x"}}});
    govern(&policy("fixed", spec.clone()))?;
    let size = "cpu=200m/ memory=400Mi/512Mi";
    let dying = heap(NEWEST, "fixed", "-Xmx48m", "100 100", size)?.create()?;
    mentions(text(&dying.event(EXHAUSTED)?["message"]), &["ran out of heap", "raise -Xmx48m"])?;
    // It holds more than its old generation does, and lives on with one full collection after another.
    let serial = |live| heap(JAVA_17, "fixed", "-Xmx64m -XX:+UseSerialGC", live, size)?.start();
    let (stuck, well) = (serial("54 54 5")?, serial("8 8 5")?);
    mentions(text(&stuck.event(EXHAUSTED)?["message"]), &["is out of heap", "raise -Xmx64m"])?;
    // The collections take CPU, and a request would rightly grow with them if the node had room.
    spec["rightSize"]["max"]["cpu"] = "200m".into();
    apply("fixed", spec)?;
    has_memory(&well, 96..200)?;
    stuck.wait("the note", |pod| usage(pod)["notes"].to_string().contains("heap has lately been exhausted"))?;
    mentions(&plugin("top -o wide", &stuck)?, &["out of heap", "JVM heap cap 64Mi", "-Xmx128m would fit"])?;
    for pod in [&dying, &stuck] {
        same("the generation", &pod.now()["metadata"]["generation"], &1)?;
    }
    well.has_no_event(EXHAUSTED)
}
