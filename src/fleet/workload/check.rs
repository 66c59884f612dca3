//! Whether a Pod could be created at the offered size. One that cannot must not keep its workload from making Pods.

use crate::model::policy::workload::{
    ContainerSizes, Excess, FailedCreate, KeptContainer, Offer, Quota, WorkloadRef, WorkloadStatus,
};
use crate::model::{
    Amounts, Bytes, Container, LimitRange, MilliCpu, Pod, Qos, Quantities, Resources, Role, SizeBounds, Sizes, Unit,
    text,
};
use crate::node::step::validate;

/// No machine has more, so a larger size is a slip. The admission policy for WorkloadSizes has the same figures.
const LARGEST: Amounts = Amounts { cpu: MilliCpu(10_000_000), memory: Bytes::mib(64 << 20) };
/// A refusal that has none of these words is not about a size.
const SIZE_WORDS: [&str; 4] = ["cpu", "memory", "requests", "limits"];

/// The controllers that record `FailedCreate`.
const REPORT_REFUSALS: [&str; 5] = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"];

/// What a new Pod in one namespace has to pass.
#[derive(Debug, Default)]
pub struct Limits<'a> {
    pub ranges: Vec<&'a LimitRange>,
    pub quotas: Vec<&'a Quota>,
    /// What the cluster's nodes have, each size once.
    pub nodes: &'a [Amounts],
    pub failures: Vec<&'a FailedCreate>,
    /// It then gets nothing that was learned.
    pub is_paused: bool,
}

pub fn kept_sizes(kept: &[KeptContainer], status: &WorkloadStatus) -> Result<(), String> {
    let known = || status.containers.iter().filter(|container| !container.init).map(|container| &container.name);
    if let Some(unknown) = kept.iter().find(|kept| known().all(|name| *name != kept.name)) {
        let (name, known) = (text::plain(&unknown.name, 64), text::plain(&text::list(known()), 300));
        return Err(format!("the Pods have no container or sidecar \"{name}\"; they have {known}"));
    }
    kept.iter().try_for_each(within_reason)?;
    let chosen: Sizes = status.containers.iter().map(|each| (each.name.clone(), each.chosen())).collect();
    let (from, to) = (Qos::of(&status.templates()), Qos::of(&chosen));
    if from != to {
        return Err(format!("the kept size would change the QoS class from {from} to {to}"));
    }
    validate::in_order(&chosen)
}

fn within_reason(kept: &KeptContainer) -> Result<(), String> {
    fn check<U: Unit>(container: &str, side: &str, values: Quantities) -> Result<(), String> {
        match U::of(values).filter(|value| *value > U::part(LARGEST)) {
            Some(value) => Err(format!(
                "spec.containers[{container}].{side}.{} is {value}, and may be at most {}",
                U::NAME,
                U::part(LARGEST)
            )),
            None => Ok(()),
        }
    }
    let name = text::plain(&kept.name, 64);
    [("requests", kept.requests), ("limits", kept.limits)]
        .into_iter()
        .try_for_each(|(side, values)| check::<MilliCpu>(&name, side, values).and(check::<Bytes>(&name, side, values)))
}

impl Limits<'_> {
    /// Why the offers would be refused, as far as that can be known beforehand.
    pub fn objection(&self, status: &WorkloadStatus, offers: &[Offer], pods: usize) -> Option<String> {
        let template = status.total(&status.templates());
        let new_pod = WorkloadStatus { offers: offers.to_vec(), ..status.clone() }.new_pod();
        let offered = status.total(&new_pod);
        // An operator may say nothing when a Pod is refused, so its next Pod has to fit beside those that it has.
        let sharing = if REPORT_REFUSALS.contains(&status.pod_owner.as_str()) { 1 } else { pods as u64 + 1 };
        let part = |Quantities { cpu, memory }| Quantities {
            cpu: cpu.map(|cpu| cpu.scaled(1, sharing)),
            memory: memory.map(|memory| memory.scaled(1, sharing)),
        };
        let of_quota = |quota: &&Quota| {
            let most = Resources { requests: part(quota.hard.requests), limits: part(quota.hard.limits) };
            let what =
                above::<MilliCpu>(offered, template, most).or_else(|| above::<Bytes>(offered, template, most))?;
            Some(format!("the ResourceQuota {} does not allow {what}", quota.name))
        };
        let has_node = |size: Resources| self.nodes.iter().any(|node| size.requests.amounts().fits_in(*node));
        let of_nodes = || {
            (has_node(template) && !has_node(offered)).then(|| format!("no node has {}", offered.requests.amounts()))
        };
        // Where the template is refused too, taking the offers back helps nobody.
        let of_ranges =
            self.out_of_range(status, &new_pod).filter(|_| self.out_of_range(status, &status.templates()).is_none());
        of_ranges.or_else(|| self.quotas.iter().find_map(of_quota)).or_else(of_nodes)
    }

    fn out_of_range(&self, status: &WorkloadStatus, sizes: &Sizes) -> Option<String> {
        let violation = |bounds: &SizeBounds, whose: &str, size: Resources| {
            let what = bounds.violation::<MilliCpu>(size).or_else(|| bounds.violation::<Bytes>(size))?;
            Some(format!("a LimitRange does not allow {whose} {what}"))
        };
        let container = |each: &ContainerSizes| Container {
            name: each.name.clone(),
            role: if each.init { Role::Init } else { Role::Main },
            ..Container::default()
        };
        let whole =
            Pod { containers: status.containers.iter().map(container).collect(), ..Pod::default() }.total(sizes);
        self.ranges.iter().find_map(|range| {
            let of_container = |bounds| sizes.iter().find_map(|(name, size)| violation(bounds, name, *size));
            range
                .containers
                .iter()
                .find_map(of_container)
                .or_else(|| range.pods.iter().find_map(|bounds| violation(bounds, "the Pod", whole)))
        })
    }

    /// The API server's words, if it has refused a Pod since the offers in `status` were made, and they are why.
    pub fn refusal(&self, workload: &WorkloadRef, status: &WorkloadStatus, pods: usize) -> Option<&str> {
        // An event's time is in whole seconds, so one from the second of the offers may be about earlier ones. If it
        // is not, the controller's next try brings another.
        let is_about_offers = |failure: &&&FailedCreate| {
            failure.controller.kind == status.pod_owner
                && workload.is_behind(&failure.controller)
                && failure.at >= status.offered_at
                && self.is_caused(failure, status, pods)
        };
        self.failures.iter().find(is_about_offers).map(|failure| failure.message.as_str())
    }

    /// Whether a Pod of the template's size would have been made. A webhook's words do not tell, so there any that
    /// are about sizes count.
    fn is_caused(&self, failure: &FailedCreate, status: &WorkloadStatus, pods: usize) -> bool {
        let message = &failure.message;
        let (template, offered) = (status.total(&status.templates()), status.total(&status.new_pod()));
        if message.contains("exceeded quota") {
            // The running Pods may have taken more of the quota too.
            let is_ours = |&Excess { field, amount: excess, .. }: &Excess| {
                let extra = field.of(offered) - field.of(template);
                excess.fits_in(std::iter::repeat_n(extra, pods + 1).sum())
            };
            let exceeded = &failure.over_quota;
            return !exceeded.is_empty() && exceeded.iter().all(is_ours);
        }
        let is_templates = message.contains("failed quota") || self.out_of_range(status, &status.templates()).is_some();
        status.new_pod() != status.templates() && !is_templates && SIZE_WORDS.iter().any(|word| message.contains(word))
    }
}

/// A value in `size` that is above both the template's and the one in `most`.
fn above<U: Unit>(size: Resources, template: Resources, most: Resources) -> Option<String> {
    let sides = [
        ("request", size.requests, template.requests, most.requests),
        ("limit", size.limits, template.limits, most.limits),
    ];
    sides.into_iter().find_map(|(side, size, template, most)| {
        let (value, most) = U::of(size).zip(U::of(most))?;
        (value > most && Some(value) > U::of(template)).then(|| format!("a {} {side} of {value}", U::NAME))
    })
}
