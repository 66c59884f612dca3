//! How low a request may be under an HPA. The benchmark `tests/services` shows what a change of the ratios does.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::policy::{ScaledResource, Scaling, Standing, Utilization};
use crate::model::{Bytes, Container, MilliCpu, Pod, Role, Sizes, Time, Unit};
use crate::node::step::Input;
use crate::node::step::pins::Pins;
use crate::node::step::settings::Settings;
use crate::node::usage::gauges::{Gauge, Gauges};
use crate::node::usage::series::{ONE, Ratio};

/// A request is lowered until its peak takes this much of the target.
const AIM: Ratio = 750;
/// It rises when the use passes this much. An HPA acts only above the whole target, whatever its tolerance.
const ALARM: Ratio = 900;
/// The use then takes this much, so that a load which keeps rising needs few resizes.
const AFTER_A_RISE: Ratio = 600;
/// No request falls under this much of its baseline, or the least stir of an idle program would look like a load.
const LEAST: Ratio = 100;
/// A peak counts for the policy's `learn`, within these. An HPA may still see it for as long as the first.
const SHORTEST_MEMORY: Duration = Duration::from_mins(2);
const LONGEST_MEMORY: Duration = Duration::from_hours(1);

/// A Pod, with all that decides its requests under an HPA.
#[derive(Clone, Copy)]
pub struct Scaled<'a> {
    pub pod: &'a Pod,
    pub settings: &'a Settings,
    pub gauges: &'a Gauges,
    pub baseline: &'a Sizes,
    pub now: Time,
}

/// One utilisation that an HPA computes.
#[derive(Clone, Copy)]
pub struct Metric<'a> {
    scope: &'a ScaledResource,
    pub scaling: Scaling,
}

/// The request of which `used` takes this `part` of the target.
fn request_for<U: Unit>(used: U, part: Ratio, target: Utilization) -> U {
    used.share(100 * ONE, target.percent() * part)
}

/// What a request is lowered to, for such a peak.
pub fn request_at<U: Unit>(peak: U, target: Utilization) -> U {
    request_for(peak, AIM, target)
}

pub fn lowest_request<U: Unit>(chosen: U) -> U {
    chosen.share(LEAST, ONE)
}

impl<'a> Scaled<'a> {
    pub fn of(input: &Input<'a>, baseline: &'a Sizes) -> Self {
        Self { pod: input.pod, settings: input.settings, gauges: input.gauges, baseline, now: input.now }
    }

    fn follows<U: Unit>(self, container: &Container) -> bool {
        Pins::new(self.pod, container, self.settings, self.now).follows_hpa::<U>()
    }

    /// Those whose divisor this request is a part of. There are none unless it follows an HPA.
    fn metrics_of<U: Unit>(self, container: &'a Container) -> impl Iterator<Item = Metric<'a>> {
        let policy = self.settings.policy().filter(|_| self.follows::<U>(container));
        let scopes = policy.into_iter().flat_map(|policy| policy.scalers_of::<U>(&container.name));
        scopes.filter_map(|scope| Some(Metric { scope, scaling: scope.scaling? }))
    }

    /// Those of all the Pod's requests that follow an HPA, some more than once.
    pub fn metrics<U: Unit>(self) -> impl Iterator<Item = Metric<'a>> {
        self.pod.containers.iter().flat_map(move |container| self.metrics_of::<U>(container))
    }

    /// The request that the container must get at once, if that is more than it has.
    pub fn rise<U: Unit>(self, container: &'a Container) -> Option<U> {
        let needed = |metric: Metric| {
            let requested = self.requested(metric, |each| U::part(each.spec.requests.amounts()));
            let Scaling { target, standing, .. } = metric.scaling;
            if standing != Standing::AtMinimum {
                self.chosen(container)
            } else if request_for(self.used(metric, Gauge::now::<U>), ALARM, target) > requested {
                self.part_of(request_for(self.used(metric, Gauge::ahead), AFTER_A_RISE, target), metric, container)
            } else {
                U::default()
            }
        };
        let present = U::of(container.spec.requests)?;
        self.metrics_of::<U>(container).map(needed).max().filter(|needed| *needed > present)
    }

    /// A request is not lowered until the Pod has been seen at `minReplicas` for as long as a peak counts, which also
    /// slows any loop with the HPA.
    fn is_settled<U: Unit>(self, container: &Container) -> bool {
        self.gauges.at_minimum_since.get(U::NAME).is_some_and(|since| *since + self.memory(container) <= self.now)
    }

    /// The target of each request that may be lowered now.
    pub fn open_targets<U: Unit>(self) -> impl Iterator<Item = Utilization> {
        self.pod.containers.iter().filter(move |it| self.is_settled::<U>(it)).filter_map(move |it| self.target::<U>(it))
    }

    /// What the request is not lowered under.
    pub fn floor<U: Unit>(self, container: &'a Container) -> U {
        let (from, chosen) = (self.now - self.memory(container), self.chosen::<U>(container));
        let floor = |metric: Metric| {
            if !self.is_settled::<U>(container) || metric.scaling.standing != Standing::AtMinimum {
                return chosen;
            }
            let peak = self.used(metric, |gauge| gauge.peak_since(from));
            self.part_of::<U>(request_at(peak, metric.scaling.target), metric, container).max(lowest_request(chosen))
        };
        self.metrics_of::<U>(container).map(floor).max().unwrap_or_default()
    }

    /// The lowest of those that the request follows.
    pub fn target<U: Unit>(self, container: &'a Container) -> Option<Utilization> {
        self.metrics_of::<U>(container).map(|metric| metric.scaling.target).min()
    }

    /// The resources in which even the baseline leaves the Pod near a target, so that no other replica may be lowered.
    pub fn near_target(self) -> BTreeSet<String> {
        let each = [(MilliCpu::NAME, self.is_near_target::<MilliCpu>()), (Bytes::NAME, self.is_near_target::<Bytes>())];
        each.into_iter().filter(|(_, is_near)| *is_near).map(|(name, _)| name.into()).collect()
    }

    fn is_near_target<U: Unit>(self) -> bool {
        self.pod.containers.iter().any(|container| {
            let from = self.now - self.memory(container) / 4;
            self.metrics_of::<U>(container).any(|metric| {
                let peak: U = self.used(metric, |gauge| gauge.peak_since(from));
                // In any other state all are at their baselines already, and it would only cost writes.
                matches!(metric.scaling.standing, Standing::AtMinimum | Standing::NearTarget)
                    && request_for(peak, ALARM, metric.scaling.target)
                        > self.requested(metric, |each| self.chosen(each))
            })
        })
    }

    fn memory(self, container: &Container) -> Duration {
        let block = self.settings.right_size(container).map(|setting| setting.value).unwrap_or_default();
        block.learn().clamp(SHORTEST_MEMORY, LONGEST_MEMORY)
    }

    fn chosen<U: Unit>(self, container: &Container) -> U {
        U::part(self.baseline.of(&container.name).requests.amounts())
    }

    fn used<U: Unit>(self, metric: Metric, read: impl Fn(&Gauge) -> U) -> U {
        let counted = self.pod.real_containers().filter(|each| metric.scope.measures::<U>(&each.name));
        let gauges = counted.filter_map(|each| self.gauges.containers.get(&each.name));
        gauges.fold(U::default(), |sum, gauge| sum + read(gauge))
    }

    /// The metric's divisor: the Pod's own request if it has one, and else those of its containers and sidecars.
    fn requested<U: Unit>(self, metric: Metric, request: impl Fn(&Container) -> U) -> U {
        let has_own = metric.scope.container.is_none()
            && self.pod.pod_level().is_some_and(|own| U::of(own.spec.requests).is_some());
        let counts = |each: &&Container| {
            each.is_pod_level() == has_own && each.role != Role::Init && metric.scope.measures::<U>(&each.name)
        };
        self.pod.containers.iter().filter(counts).fold(U::default(), |sum, each| sum + request(each))
    }

    /// The container's part of a `divisor`. Those that follow the HPA all get the same fraction of their baselines, so
    /// that an idle one makes up for a sidecar that is above its own request.
    fn part_of<U: Unit>(self, divisor: U, metric: Metric, container: &Container) -> U {
        let present = |each: &Container| U::part(each.spec.requests.amounts());
        let fixed = self.requested(metric, |each| if self.follows::<U>(each) { U::default() } else { present(each) });
        let most =
            self.requested(metric, |each| if self.follows::<U>(each) { self.chosen(each) } else { U::default() });
        let chosen: U = self.chosen(container);
        chosen.in_ratio(divisor - fixed, most).min(chosen)
    }
}
