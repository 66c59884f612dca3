//! Resizes that the kubelet would refuse, and objects that contradict themselves.

use super::{always_had, has_cpu, is_judged};
use crate::case;
use crate::cases::right_size::{apply, has_memory};
use crate::cases::workloads::at_creation::keep;
use crate::harness::controller::policy;
use crate::harness::kubelet;
use crate::harness::pod::condition;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_request_that_would_let_a_container_swap_is_not_sent).alone(),
        case!(nothing_is_sent_under_disk_pressure).alone(),
        case!(a_min_above_its_max_and_an_absurd_size_are_refused).on(Node::ApiOnly),
    ]
}

fn was_never_refused(pod: &Pod) -> Result<()> {
    let history = pod.history();
    let refusal = history.iter().map(|pod| condition(pod, "PodResizePending")).find(|found| !found.is_null());
    same("the kubelet's refusal", &refusal, &None)
}

fn a_request_that_would_let_a_container_swap_is_not_sent() -> Result<()> {
    kubelet::with_swap(json!({}))?;
    apply("swapless", json!({}))?;
    let manifest = Manifest::new("swapless", "anon=20", "cpu=100m/ memory=256Mi/256Mi").label("app", "swapless");
    let twins = manifest.twins_say("ready")?;
    has_cpu(&twins[0], 0..100)?;
    for pod in &twins {
        pod.patch("cpu=200m/")?;
        has_cpu(pod, 200..201)?;
        always_had(pod, "requests/memory", "256Mi")?;
        was_never_refused(pod)?;
    }
    Ok(())
}

fn fill_disk() -> Result<()> {
    lab::ssh("fallocate -l 1G /ballast")?;
    lab::wait(&["node/node1", "--for=condition=DiskPressure=True"])
}

fn free_disk() -> Result<()> {
    lab::ssh("rm -f /ballast")?;
    lab::wait(&["node/node1", "--for=condition=DiskPressure=False"])
}

fn nothing_is_sent_under_disk_pressure() -> Result<()> {
    let free: u64 = lab::ssh("df --output=avail -B1 / | tail -1")?.trim().parse()?;
    let config = json!({
        "evictionSoft": {"nodefs.available": (free - mib(512)).to_string()},
        // This keeps the kubelet from evicting.
        "evictionSoftGracePeriod": {"nodefs.available": "9h"},
        "evictionPressureTransitionPeriod": "1s",
    });
    kubelet::on_changed_node(&config, free_disk)?;
    let manifest = Manifest::new("pressed", "anon=20", "cpu=100m/ memory=256Mi/512Mi").label("app", "pressed");
    let [pod, twin] = manifest.twins_say("ready")?;
    fill_disk()?;
    apply("pressed", json!({}))?;
    is_judged(&pod)?;
    [&pod, &twin].iter().try_for_each(|each| same("its generation", &each.now()["metadata"]["generation"], &1))?;
    free_disk()?;
    has_memory(&pod, 0..100)?;
    was_never_refused(&pod)
}

fn a_min_above_its_max_and_an_absurd_size_are_refused() -> Result<()> {
    let crossed = json!({"min": {"memory": "2Gi", "cpu": "0.5x"}, "max": {"memory": "1Gi", "cpu": 1}});
    refused(lab::apply(&policy("crossed", json!({"rightSize": crossed}))), &["spec.rightSize.min.memory"])?;
    let containers = json!([{"name": "db", "rightSize": {"min": {"cpu": 2}, "max": {"cpu": "1500m"}}}]);
    let words = ["spec.containers[db].rightSize.min.cpu"];
    refused(lab::apply(&policy("crossed", json!({"containers": containers}))), &words)?;
    let absurd = keep("Deployment", "absurd", &[("app", "memory=/999999Ti")]);
    refused(lab::apply(&absurd), &["spec.containers[app].limits.memory"])
}
