//! What `top` and `explain` say about a Pod under an HPA, and about the waste that only the HPA's owner can end.

use super::output::Rounded;
use crate::features::hpa::bounds::{lowest_request, request_at};
use crate::model::policy::{ScaledResource, Scaling, Standing, Utilization};
use crate::model::{Amounts, Bytes, ContainerUsage, Hours, MilliCpu, Pod, Sizes, UsageReport};
use crate::node::step::settings::Settings;

/// A target is compared with this one, and is low if it is well under it.
const USUAL_TARGET: Utilization = Utilization(std::num::NonZeroU32::new(70).unwrap());
const LOW_TARGET: u64 = 60;

/// A Pod that has been measured.
#[derive(Clone, Copy)]
pub struct UnderHpa<'a> {
    pub pod: &'a Pod,
    pub settings: &'a Settings,
    pub report: &'a UsageReport,
    pub chosen: &'a Sizes,
}

/// One utilisation that an HPA computes, with the containers in it.
struct Metric<'a> {
    hpa: &'a str,
    scaling: Scaling,
    containers: Vec<(&'a String, &'a ContainerUsage)>,
}

impl<'a> UnderHpa<'a> {
    /// A sentence for each request that follows an HPA.
    pub fn standings(self) -> Vec<String> {
        self.standings_of::<MilliCpu>().chain(self.standings_of::<Bytes>()).collect()
    }

    /// A clause for each setting of an HPA that holds waste.
    pub fn waste(self) -> Vec<String> {
        if self.report.containers.values().any(|usage| !usage.learned) {
            return Vec::new();
        }
        let by_targets = self.held_by_targets::<MilliCpu>().chain(self.held_by_targets::<Bytes>());
        self.held_by_minimum().into_iter().chain(by_targets).collect()
    }

    fn metrics<U: Rounded>(self) -> impl Iterator<Item = Metric<'a>> {
        let metric = move |scaled: &'a ScaledResource| {
            let containers: Vec<_> =
                self.report.containers.iter().filter(|(name, _)| scaled.measures::<U>(name)).collect();
            (!containers.is_empty()).then_some(Metric { hpa: &scaled.name, scaling: scaled.scaling?, containers })
        };
        self.settings.policy().into_iter().flat_map(|policy| &policy.hpa).filter_map(metric)
    }

    fn standings_of<U: Rounded>(self) -> impl Iterator<Item = String> {
        self.metrics::<U>().filter(Metric::is_followed::<U>).map(|Metric { hpa, scaling, .. }| {
            let (resource, Scaling { target, min_replicas, standing }) = (U::NAME, scaling);
            let cause = match standing {
                Standing::AtMinimum => {
                    return format!(
                        "The HPA {hpa} is at its minimum of {min_replicas}, so the {resource} request may be under its \
                         baseline. It rises before the use comes to {target} of it."
                    );
                }
                Standing::NearTarget => format!("a replica is near the target of {target} of the HPA {hpa}"),
                Standing::AboveMinimum => format!("the HPA {hpa} has more replicas than its minimum of {min_replicas}"),
                Standing::Unknown | Standing::CannotScaleUp => format!("the HPA {hpa} cannot add a replica yet"),
            };
            format!("The {resource} request is to be at its baseline, because {cause}.")
        })
    }

    fn held_by_minimum(self) -> Option<String> {
        let needs = self.replicas_needed::<MilliCpu>().chain(self.replicas_needed::<Bytes>());
        let (needed, Metric { hpa, scaling, .. }) = needs.max_by_key(|(needed, _)| *needed)?;
        let least = u64::from(scaling.min_replicas);
        let Amounts { cpu, memory } = self.pod.room_desired().scaled(least.saturating_sub(needed), 1);
        (scaling.standing == Standing::AtMinimum && needed < least).then(|| {
            format!(
                "minReplicas of the HPA {hpa} holds {} of CPU and {} of memory, because the last hour's use would fit \
                 {needed} of the {least} replicas",
                cpu.rounded(),
                memory.rounded()
            )
        })
    }

    /// If every replica uses as much as this one.
    fn replicas_needed<U: Rounded>(self) -> impl Iterator<Item = (u64, Metric<'a>)> {
        self.metrics::<U>().map(move |metric| {
            let Scaling { target, min_replicas, .. } = metric.scaling;
            let used = metric.sum::<U>(|_, usage| usage.used).count().saturating_mul(100 * u64::from(min_replicas));
            let capacity = metric.sum::<U>(|name, _| self.chosen.of(name).requests.amounts()).count();
            (used.div_ceil(capacity.saturating_mul(target.percent()).max(1)).max(1), metric)
        })
    }

    fn held_by_targets<U: Rounded>(self) -> impl Iterator<Item = String> {
        self.metrics::<U>().filter(|metric| metric.scaling.target.percent() < LOW_TARGET).filter_map(move |metric| {
            let Scaling { target, standing, .. } = metric.scaling;
            let chosen: U = metric.sum(|name, _| self.chosen.of(name).requests.amounts());
            let held = if standing == Standing::AboveMinimum {
                chosen - chosen.share(target.percent(), USUAL_TARGET.percent())
            } else {
                let peak = metric.sum(|_, usage| usage.hours.peak(Hours::LONGEST, self.report.at).max(usage.used));
                let present = metric.sum(|name, _| self.pod.spec().of(name).requests.amounts());
                let at = |target| request_at::<U>(peak, target).max(lowest_request(chosen)).min(present);
                Some(at(target) - at(USUAL_TARGET)).filter(|_| metric.is_followed::<U>())?
            };
            (held > U::default()).then(|| {
                let (hpa, resource, held) = (metric.hpa, U::NAME, held.rounded());
                format!(
                    "the target of {target} of the HPA {hpa} holds {held} of {resource} for each replica that a target of \
                     {USUAL_TARGET} would free"
                )
            })
        })
    }
}

impl Metric<'_> {
    fn sum<U: Rounded>(&self, of: impl Fn(&str, &ContainerUsage) -> Amounts) -> U {
        U::part(self.containers.iter().map(|(name, usage)| of(name, usage)).sum())
    }

    fn is_followed<U: Rounded>(&self) -> bool {
        self.containers.iter().any(|(_, usage)| U::of(usage.under_hpa).is_some())
    }
}
