//! Needs other than a heap at its limit: a resource request that is too low, and a throttled CPU.

use super::Row;
use crate::harness::pod::status_of;
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::sizes::bytes;
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    vec![row!(with_no_limit_the_request_follows_the_heap), row!(a_users_resize_does_not_make_a_rescue_the_baseline)]
}

fn with_no_limit_the_request_follows_the_heap(count: usize) -> Result<Trials> {
    let manifest = Manifest::new("no-limit", "climb=150,50", "cpu=10m/ memory=32Mi/")
        .annotate(MAX, "app: {requests: {memory: 384Mi}}");
    let mut trials = Trials::start(count, &manifest)?;
    trials.climb()?;
    trials.check(|pod| {
        pod.lives_to_say("climbed")?;
        pod.wait("a request above the heap", |pod| {
            bytes(&status_of(pod, "app")["resources"]["requests"]["memory"]).is_ok_and(|request| request > mib(150))
        })?;
        ensure!(pod.memory("requests")? <= mib(384), "the request is above its ceiling");
        pod.app().holds("memory.max", "max")
    });
    trials.and_bare_keeps_its_size()
}

fn a_users_resize_does_not_make_a_rescue_the_baseline(count: usize) -> Result<Trials> {
    let manifest =
        Manifest::new("baseline", "spin", "cpu=10m/100m memory=32Mi/64Mi").annotate(MAX, "app: {limits: {cpu: 200m}}");
    let mut trials = Trials::start(count, &manifest)?;
    trials.check(|pod| {
        pod.reports("app", "limits/cpu", "200m")?;
        pod.patch("memory=/96Mi")?.completes()?;
        let baseline = |pod: &serde_json::Value| status(pod)["baseline"]["app"]["limits"].clone();
        let now = pod.wait("a new baseline", |pod| baseline(pod)["memory"] != "64Mi")?;
        same("the baseline's limits", &baseline(&now), &json!({"cpu": "100m", "memory": "96Mi"}))
    });
    trials.and_bare_keeps_its_size()
}
