//! Advice, and requests that follow the use.

use serde_json::Value;

use super::{apply, free_memory, has_memory, pending, usage};
use crate::case;
use crate::harness::controller::{govern, policy};
use crate::harness::objects::{hpa_on_cpu, pod_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::{spec_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::{bytes, millis};

pub fn cases() -> Vec<Case> {
    vec![
        case!(under_an_hpa_that_cannot_scale_up_only_memory_is_sized),
        case!(recommend_writes_no_size_and_its_patch_fits_the_workload),
        case!(requests_fall_make_room_and_follow_a_heap_that_triples).alone(),
        case!(history_outlives_the_agent_and_a_damaged_file_costs_one_container).alone(),
    ]
}

const SIZES: &str = "cpu=200m/1 memory=768Mi/1Gi";

fn requests_fall_make_room_and_follow_a_heap_that_triples() -> Result<()> {
    Pod::drain()?;
    let pod =
        Manifest::new("idle", "anon=100 climb=200,100", "cpu=1/2 memory=768Mi/1Gi").label("app", "idle").start()?;
    let waiting = pending(free_memory()? + 200)?;
    apply("idle", json!({}))?;
    has_memory(&pod, 100..160)?;
    ensure!(millis(&spec_of(&pod.now(), "app")["resources"]["requests"]["cpu"])? < 100, "its CPU request stayed");
    waiting.started()?;
    mentions(text(&pod.event("ContainerRightSized")?["message"]), &["memory request 768Mi -> "])?;
    poll("the saving in the metrics", || Ok(agent::metric("resize_agent_saved").is_ok_and(|saved| saved > 6e8)))?;

    pod.app().signal("USR2")?;
    has_memory(&pod, 300..420)?;
    pod.specifies("app", "limits/memory", "1Gi")?;
    pod.specifies("app", "limits/cpu", "2")?;
    mentions(&shell(None, "kubectl resize top")?, &[&pod.name, "The agent has freed"])?;
    pod.unharmed()
}

fn under_an_hpa_that_cannot_scale_up_only_memory_is_sized() -> Result<()> {
    temporary(&hpa_on_cpu("scaled"))?;
    apply("scaled", json!({}))?;
    temporary(
        &Manifest::new("scaled", "anon=40", SIZES).sidecar("proxy", "", "memory=256Mi/").deployment("scaled", 1),
    )?;
    let pod = pod_of("app=scaled")?;
    has_memory(&pod, 40..80)?;
    pod.specifies("app", "requests/cpu", "200m")?;
    pod.reports("proxy", "requests/memory", "32Mi")?;
    let explained = shell(None, "kubectl resize explain deploy/scaled")?;
    mentions(
        &explained,
        &["rightSize of proxy, app: Apply", "HorizontalPodAutoscaler scaled scales on its cpu request"],
    )
}

fn recommend_writes_no_size_and_its_patch_fits_the_workload() -> Result<()> {
    let deployment = Manifest::new("advised", "anon=100 cache=200", SIZES).deployment("advised", 1);
    temporary(&deployment)?;
    let pod = pod_of("app=advised")?;
    let files = ["memory.max", "memory.high", "cpu.max", "cpu.weight"].map(|file| pod.app().file(file));
    let (mark, recording) = (audit::mark()?, Recording::of(&files)?);
    govern(&policy("advised", json!({"rightSize": {"learn": "20s"}})))?;
    let advice = usage(&pod.wait("advice", |pod| usage(pod)["learned"] == true)?)["advice"].take();
    ensure!((mib(100)..mib(160)).contains(&bytes(&advice["requests"]["memory"])?), "the advice is {advice}");
    agent::let_sweeps_pass(1);
    recording.saw_no_change()?;
    ensure!(pod.app().count("memory.stat", "file")? >= mib(200), "its page cache was reclaimed");
    let resizes = mark.calls()?.into_iter().filter(|call| call.uri.contains(&format!("{}/resize", pod.name)));
    same("the calls to resize it", &resizes.count(), &0)?;

    let script = format!(
        "cd $(mktemp -d); trap 'rm -r $PWD' EXIT; echo '{deployment}' >app.json
         kubectl resize top deploy/advised -o patch >sizes.yaml
         echo '{{resources: [app.json], patches: [{{path: sizes.yaml}}]}}' >kustomization.yaml
         kubectl apply -k . --dry-run=server -o json"
    );
    let patched: Value = serde_json::from_str(&shell(None, &script)?)?;
    let resources = &spec_of(&patched["spec"]["template"], "app")["resources"];
    ensure!(
        bytes(&resources["requests"]["memory"])? < mib(160) && resources["limits"]["memory"] == "1Gi",
        "{resources}"
    );
    Ok(())
}

fn history_outlives_the_agent_and_a_damaged_file_costs_one_container() -> Result<()> {
    govern(&policy("kept", json!({"rightSize": {"learn": "40s"}})))?;
    let pod =
        Manifest::new("kept", "anon=40", SIZES).container("log", "", "memory=64Mi/").label("app", "kept").start()?;
    pod.wait("advice", |pod| usage(pod)["learned"] == true)?;
    let damaged = format!("/run/resize-agent/history/{}_log.json", pod.uid);
    // The kubelet starts the next agent no sooner than the last one has saved its files.
    let frozen = lab::freeze("kubelet")?;
    let pid = lab::ssh(&format!("pid={}; kill $pid; echo $pid", agent::PID))?;
    lab::until(&format!("[ ! -e /proc/{pid} ]"))?;
    lab::ssh(&format!("grep -q version {damaged}; echo '{{' >{damaged}"))?;
    frozen.thaw()?;
    agent::logs(&["history is damaged", "_log.json"])?;
    let is_anew =
        |pod: &Value| text(&pod["metadata"]["annotations"]["resize-agent/usage"]).contains("\"learned\":false");
    let after = pod.wait("one container to learn anew", is_anew)?;
    same("whether app has learned", &usage(&after)["learned"], &true)
}
