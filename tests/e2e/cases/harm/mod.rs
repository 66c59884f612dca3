//! Workloads that an automatic resize could harm. Each runs beside a twin that the agent ignores, and is no worse off.

mod baselines;
mod blocking;
mod least_limit;
mod neighbours;
mod operators;
mod page_cache;
mod refusals;
mod starts;

use serde_json::Value;

use super::right_size::usage;
use crate::harness::pod::{spec_of, status_of};
use crate::harness::prelude::*;
use crate::harness::sizes::millis;

pub fn cases() -> Vec<Case> {
    let subjects = [
        starts::cases,
        least_limit::cases,
        operators::cases,
        page_cache::cases,
        baselines::cases,
        neighbours::cases,
        refusals::cases,
        blocking::cases,
        super::weather::overbooked::cases,
    ];
    subjects.into_iter().flat_map(|cases| cases()).collect()
}

/// Waits until the kubelet has applied a CPU request of so many millicores to `app`.
fn has_cpu(pod: &Pod, range: std::ops::Range<u64>) -> Result<()> {
    let is_within = |side: &Value| millis(&side["resources"]["requests"]["cpu"]).is_ok_and(|cpu| range.contains(&cpu));
    let what = format!("a CPU request of {range:?} millicores");
    pod.wait(&what, |pod| is_within(spec_of(pod, "app")) && is_within(status_of(pod, "app"))).map(drop)
}

/// Waits until the agent has advice, and has had its chance to act on it.
fn is_judged(pod: &Pod) -> Result<()> {
    pod.wait("advice", |pod| usage(pod)["learned"] == true)?;
    agent::let_sweeps_pass(2);
    Ok(())
}

/// Checks that the spec of `app` has never had another value; `path` is such as `requests/cpu`.
fn always_had(pod: &Pod, path: &str, size: &str) -> Result<()> {
    let pointer = format!("/resources/{path}");
    let mut values: Vec<_> = pod.history().iter().map(|pod| spec_of(pod, "app").pointer(&pointer).cloned()).collect();
    values.dedup();
    same(&format!("each {path} so far"), &values, &[Some(json!(size))])
}

/// Ends the process of `app`, and waits until the kubelet has started the next.
fn restart(pod: &Pod) -> Result<()> {
    let before = pod.restarts();
    pod.app().signal("TERM")?;
    let is_back = |app: &Value| app["restartCount"].as_u64() > Some(before) && app["state"]["running"].is_object();
    pod.wait("a restart", |pod| is_back(status_of(pod, "app"))).map(drop)
}

fn gets_ready(pod: &Pod) -> Result<()> {
    pod.wait("app to be ready", |pod| status_of(pod, "app")["ready"] == true).map(drop)
}
