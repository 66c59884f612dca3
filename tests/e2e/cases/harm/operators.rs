//! Pods that their owner replaces, or that fail, when their size changes.

use serde_json::Value;

use super::{always_had, gets_ready, has_cpu, restart};
use crate::case;
use crate::cases::policies::boost::probed;
use crate::cases::right_size::apply;
use crate::cases::vpa::stack;
use crate::cases::workloads::{event, reaches};
use crate::harness::controller::{govern, policy, policy_of};
use crate::harness::objects::{pod_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::text;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_first_pod_of_an_operator_stays),
        case!(the_third_pod_of_an_operator_that_is_named_stays),
        case!(restarts_after_a_lowering_suspend_the_workload),
    ]
}

/// A Pod of the operator's object `owner`. It gets ready after a `SIGUSR1`.
fn member(owner: &Value) -> Manifest {
    let name = text(&owner["name"]);
    let mut manifest =
        probed(Manifest::new(name, "gate echo=8080", "cpu=10m/100m memory=32Mi/64Mi").label("app", name));
    manifest.0["metadata"]["ownerReferences"] = json!([owner]);
    manifest
}

/// Plays an operator that replaces any Pod whose spec differs from its own. Returns how many Pods it made, and the last.
fn operate(owner: &Value) -> Result<(usize, Pod)> {
    for made in 1..=8 {
        let pod = member(owner).create()?;
        let differs = |pod: &Value| pod["metadata"]["generation"] != 1;
        let seen =
            pod.wait("a boost, or advice only", |pod| differs(pod) || !policy_of(pod)["adviceOnly"].is_null())?;
        if !differs(&seen) {
            return Ok((made, pod));
        }
        pod.kubectl("delete", &["--now"])?;
    }
    anyhow::bail!("eight Pods were made, and none stayed")
}

fn stays(pod: &Pod, owner: &Value) -> Result<()> {
    for each in [&member(owner).twin().create()?, pod] {
        each.says("app", "gate")?;
        each.app().signal("USR1")?;
        gets_ready(each)?;
        always_had(each, "limits/cpu", "100m")?;
    }
    Ok(())
}

fn the_first_pod_of_an_operator_stays() -> Result<()> {
    let owner = stack("unnamed")?;
    govern(&policy("unnamed", json!({"boost": {"cpu": "4x"}})))?;
    let (made, pod) = operate(&owner)?;
    same("the Pods made", &made, &1)?;
    mentions(&shell(None, &format!("kubectl resize explain {}", pod.name))?, &["Stack", "controllers"])?;
    stays(&pod, &owner)
}

fn the_third_pod_of_an_operator_that_is_named_stays() -> Result<()> {
    let owner = stack("named")?;
    let controllers = json!([{"group": "lab.example.com", "kind": "Stack"}]);
    govern(&policy("named", json!({"boost": {"cpu": "4x"}, "controllers": controllers})))?;
    let (made, pod) = operate(&owner)?;
    same("the Pods made", &made, &3)?;
    reaches("stack-named", "Suspended")?;
    mentions(&event("stack-named", "SizingSuspended")?, &["were replaced"])?;
    stays(&pod, &owner)
}

fn restarts_after_a_lowering_suspend_the_workload() -> Result<()> {
    apply("fragile", json!({}))?;
    let manifest = Manifest::new("fragile", "anon=20", "cpu=100m/ memory=256Mi/512Mi");
    let twin = manifest.twin().label("app", "fragile").label("twin", "").start()?;
    temporary(&manifest.deployment("fragile", 1))?;
    let pod = pod_of("app=fragile,!twin")?;
    has_cpu(&pod, 0..100)?;
    restart(&pod)?;
    pod.says("app", "ready")?;
    restart(&pod)?;
    mentions(&event("deployment-fragile", "SizingSuspended")?, &["restarted"])?;
    for each in [&pod, &twin] {
        has_cpu(each, 100..101)?;
        each.reports("app", "requests/memory", "256Mi")?;
    }
    mentions(&shell(None, "kubectl get workloadsize deployment-fragile")?, &["Suspended"])
}
