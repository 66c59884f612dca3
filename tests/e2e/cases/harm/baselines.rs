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

/// Inserts (`-I`) or deletes (`-D`) rules by which the node loses every answer of the API server.
/// Acknowledgements and the handshake of a new connection pass, so the node's calls still arrive.
fn lose_answers(verb: &str) -> Result<()> {
    let from_api = format!("iptables {verb} PREROUTING -t mangle -p tcp --sport 6443");
    let handshake = "-m connbytes --connbytes 0:2500 --connbytes-dir reply --connbytes-mode bytes";
    lab::ssh(&format!("{from_api} -m length --length 300: -j DROP; {from_api} {handshake} -j ACCEPT")).map(drop)
}

fn a_rescue_whose_reply_is_lost_leaves_the_baseline() -> Result<()> {
    govern(&policy("unanswered", json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let manifest = Manifest::new("unanswered", "climb=400,10", "cpu=10m/ memory=32Mi/128Mi").label("app", "unanswered");
    let [pod, twin] = manifest.twins_say("ready")?;
    armed(&pod.app())?;
    agent::let_sweeps_pass(1);
    afterwards(|| Ok(lose_answers("-D").ok()));
    lose_answers("-I")?;
    [&pod, &twin].iter().try_for_each(|each| each.app().signal("USR2"))?;
    pod.wait("the patch to land", |pod| pod["metadata"]["generation"] != 1)?;
    pod.lives_to_say("climbed")?;
    lose_answers("-D")?;
    pod.settles_above(mib(400))?;
    pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    has_baseline(&pod, "32Mi", "128Mi")?;
    ensure!(pod.memory("limits")? <= mib(512), "the limit is above four times the baseline");
    twin.is_killed()
}
