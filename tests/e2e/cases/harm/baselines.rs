//! A size that the agent has set never becomes the one that a user chose.

use crate::case;
use crate::cases::rescue::armed;
use crate::cases::right_size::{apply, has_memory};
use crate::harness::controller::{govern, policy};
use crate::harness::plugin::shell;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_right_sized_request_follows_a_new_limit_and_its_baseline_stays),
        case!(a_rescue_whose_reply_is_lost_leaves_the_baseline).alone(),
    ]
}

fn has_baseline(pod: &Pod, request: &str, limit: &str) -> Result<()> {
    let baseline = &status(&pod.now())["baseline"]["app"];
    same("the baseline", &[&baseline["requests"]["memory"], &baseline["limits"]["memory"]], &[request, limit])
}

fn a_right_sized_request_follows_a_new_limit_and_its_baseline_stays() -> Result<()> {
    apply("capped", json!({"rightSize": {"resources": ["memory"], "min": {"memory": "300Mi"}}}))?;
    let manifest = Manifest::new("capped", "anon=20", "cpu=10m/ memory=64Mi/512Mi").label("app", "capped");
    let [pod, twin] = manifest.twins_say("ready")?;
    has_memory(&pod, 300..301)?;
    shell(None, &format!("kubectl resize set {} --limits memory=256Mi", pod.name))?;
    twin.patch("memory=/256Mi")?;
    for each in [&pod, &twin] {
        each.reports("app", "limits/memory", "256Mi")?;
        has_memory(each, 64..256)?;
    }
    has_baseline(&pod, "64Mi", "256Mi")
}

/// Every answer of the API server is lost, while the node's own packets and their acknowledgements pass.
fn a_rescue_whose_reply_is_lost_leaves_the_baseline() -> Result<()> {
    const RULE: &str = "PREROUTING -t raw -p tcp --sport 6443 -m length --length 300: -j DROP";
    govern(&policy("unanswered", json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let manifest = Manifest::new("unanswered", "climb=400,10", "cpu=10m/ memory=32Mi/128Mi").label("app", "unanswered");
    let [pod, twin] = manifest.twins_say("ready")?;
    armed(&pod.app())?;
    agent::let_sweeps_pass(1);
    afterwards(|| lab::ssh(&format!("iptables -D {RULE} || true")));
    lab::ssh(&format!("iptables -I {RULE}"))?;
    [&pod, &twin].iter().try_for_each(|each| each.app().signal("USR2"))?;
    pod.wait("the patch to land", |pod| pod["metadata"]["generation"] != 1)?;
    pod.lives_to_say("climbed")?;
    lab::ssh(&format!("iptables -D {RULE}"))?;
    pod.settles_above(mib(400))?;
    pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    has_baseline(&pod, "32Mi", "128Mi")?;
    ensure!(pod.memory("limits")? <= mib(512), "the limit is above four times the baseline");
    twin.is_killed()
}
