//! Sizes that the agent chose, so that a case cannot know them beforehand.

use anyhow::{Context, Result};
use serde_json::Value;

use super::cgroup::mib;
use super::pod::{Pod, spec_of, status_of, text};
use super::{lab, poll};

/// The API server writes 1024Mi as 1Gi, and 1000m as 1.
fn number(quantity: &str, units: &[(&str, u64)]) -> Result<u64> {
    let found = units.iter().find_map(|(suffix, unit)| Some((quantity.strip_suffix(suffix)?, unit)));
    let (digits, unit) = found.with_context(|| format!("the unit of {quantity}"))?;
    Ok(digits.parse::<u64>().with_context(|| format!("the quantity {quantity:?}"))? * unit)
}

pub fn bytes(quantity: &Value) -> Result<u64> {
    number(text(quantity), &[("Ki", 1024), ("Mi", mib(1)), ("Gi", mib(1024)), ("", 1)])
}

pub fn millis(quantity: &Value) -> Result<u64> {
    number(text(quantity), &[("m", 1), ("", 1000)])
}

/// The memory limit of `app`, if the kubelet reports the one in the spec.
fn agreed_limit(pod: &Value) -> Option<u64> {
    let limit = |container: &Value| bytes(&container["resources"]["limits"]["memory"]).ok();
    limit(spec_of(pod, "app")).filter(|wanted| limit(status_of(pod, "app")) == Some(*wanted))
}

impl Pod {
    /// The memory of `app` in the spec; `kind` is `requests` or `limits`.
    pub fn memory(&self, kind: &str) -> Result<u64> {
        bytes(&spec_of(&self.now(), "app")["resources"][kind]["memory"])
    }

    /// Waits until spec, kubelet, kernel and systemd agree on a memory limit above `floor`, in a Pod of one container.
    pub fn settles_above(&self, floor: u64) -> Result<()> {
        let what = format!("spec and kubelet to agree on a limit above {floor}");
        poll("the kernel and systemd to agree with the spec", || {
            let pod = self.lives_to_see(&what, |pod| agreed_limit(pod) > Some(floor))?;
            self.never_killed()?;
            Ok(self.limits_on_the_node()?.lines().all(|held| held.parse().ok() == agreed_limit(&pod)))
        })
    }

    /// A line for each of the container and the Pod, from the kernel and from systemd.
    fn limits_on_the_node(&self) -> Result<String> {
        let scripts = [self.app(), self.cgroup()].map(|cgroup| {
            format!("echo $(<{}); systemctl show -P MemoryMax {}", cgroup.file("memory.max"), cgroup.unit())
        });
        lab::ssh(&scripts.join("; "))
    }
}
