//! The bounds within which one container is sized.

use super::horizon::Horizon;
use crate::features::hpa::bounds::request_at;
use crate::model::policy::{RightSizeBlock, Utilization};
use crate::model::{Amounts, Bytes, MilliCpu, Quantities, Resources, Size, SizeBounds, Time, Typed, Unit};
use crate::node::usage::margin::{calm_limit, safe_limit};
use crate::node::usage::profile::Profile;

const DEFAULT_MIN: Amounts = Amounts { cpu: MilliCpu(10), memory: Bytes::mib(32) };

/// The target of each request that follows an HPA.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnderHpa {
    cpu: Option<Utilization>,
    memory: Option<Utilization>,
}

impl UnderHpa {
    fn slot<U: Unit>(&mut self) -> &mut Option<Utilization> {
        if U::NAME == MilliCpu::NAME { &mut self.cpu } else { &mut self.memory }
    }

    pub fn add<U: Unit>(&mut self, target: Utilization) {
        *self.slot::<U>() = Some(target);
    }

    pub fn has<U: Unit>(mut self) -> bool {
        self.slot::<U>().is_some()
    }

    /// The request that this need calls for.
    pub fn request_for<U: Unit>(mut self, need: U) -> U {
        self.slot::<U>().map_or(need, |target| request_at(need, target).max(need))
    }
}

/// A container, and all that bounds its size but its own profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub block: RightSizeBlock,
    pub present: Resources,
    /// The size that its user chose.
    pub chosen: Resources,
    pub is_guaranteed: bool,
    /// `None` if only the last hour counts.
    pub horizon: Option<Horizon>,
    /// A request that is under this is raised to it.
    pub least: Quantities,
    /// No request is lowered under this.
    pub floor: Quantities,
    pub most: Quantities,
    /// The lowest `maxLimitRequestRatio`, in thousandths.
    pub ratio: Quantities,
    pub under_hpa: UnderHpa,
    /// The resources that are named here stay as they are.
    fixed: Quantities,
}

impl Terms {
    /// `ceilings` are those of its rescue.
    pub fn new(
        block: RightSizeBlock,
        (present, chosen): (Resources, Resources),
        is_guaranteed: bool,
        ceilings: Quantities,
        profile: &Profile,
        now: Time,
    ) -> Self {
        let horizon = Horizon::of(&block, &profile.hours, now);
        let mut terms = Self { block, present, chosen, is_guaranteed, horizon, ..Self::default() };
        terms.bound_by_policy(block.min.cpu, block.max.cpu, ceilings.cpu);
        terms.bound_by_policy(block.min.memory, block.max.memory, ceilings.memory);
        terms.keep_above(profile.held_while_filling().share(9, 8));
        if is_guaranteed {
            // The limit goes down too, and a limit has to hold the rarest peak.
            let peak = profile.peak();
            let killed_at = profile.last_kill.map_or(Bytes::ZERO, |(_, limit)| limit);
            let memory = peak.memory.max(profile.start_peak).max(killed_at);
            terms.keep_above(calm_limit(memory).max(safe_limit(memory)));
            terms.keep_above(peak.cpu.share(5, 4));
        }
        terms
    }

    fn bound_by_policy<U: Typed>(&mut self, min: Option<Size<U>>, max: Option<Size<U>>, ceiling: Option<U>) {
        let (request, limit) = self.chosen.pair::<U>();
        let Some(request) = request.filter(|_| self.block.covers::<U>()) else { return self.fix::<U>() };
        *U::slot(&mut self.least) = Some(min.map_or(U::part(DEFAULT_MIN).min(request), |min| min.of(request)));
        let by_default = limit.map(|limit| (limit + limit).max(ceiling.unwrap_or_default()));
        *U::slot(&mut self.most) = max.map(|max| max.of(limit.unwrap_or(request))).or(by_default);
    }

    pub fn bound_by(&mut self, range: &SizeBounds) {
        fn tighten<U: Unit>(terms: &mut Terms, range: &SizeBounds) {
            terms.cap(U::of(range.max));
            *U::slot(&mut terms.ratio) = U::of(terms.ratio).into_iter().chain(U::of(range.ratio)).min();
            terms.raise_to(U::of(range.min).unwrap_or_default());
        }
        tighten::<MilliCpu>(self, range);
        tighten::<Bytes>(self, range);
    }

    /// For a Pod's own size, which cannot go under this request and this limit.
    pub fn enclose<U: Unit>(&mut self, (request, limit): (U, U)) {
        self.raise_to(if self.is_guaranteed { request.max(limit) } else { request });
    }

    pub fn raise_to<U: Unit>(&mut self, least: U) {
        *U::slot(&mut self.least) = U::of(self.least).max(Some(least));
    }

    pub fn cap<U: Unit>(&mut self, most: Option<U>) {
        *U::slot(&mut self.most) = U::of(self.most).into_iter().chain(most).min();
    }

    /// Unlike `cap`, it also beats the policy's `min`.
    pub fn hold_under<U: Unit>(&mut self, most: Option<U>) {
        self.cap(most);
        *U::slot(&mut self.least) = U::of(self.least).map(|least| most.map_or(least, |most| least.min(most)));
    }

    pub fn lower_nothing(&mut self) {
        let present = self.present.requests.amounts();
        self.keep_above(present.cpu);
        self.keep_above(present.memory);
    }

    pub fn keep_above<U: Unit>(&mut self, floor: U) {
        *U::slot(&mut self.floor) = U::of(self.floor).max(Some(floor));
    }

    /// A start may need its CPU in bursts that no measurement shows.
    pub fn keep_cpu_for_a_start(&mut self) {
        self.keep_above(self.chosen.requests.cpu.unwrap_or_default().share(1, 4));
    }

    pub fn fix<U: Unit>(&mut self) {
        *U::slot(&mut self.fixed) = Some(U::default());
    }

    pub fn is_fixed<U: Unit>(&self) -> bool {
        U::of(self.fixed).is_some()
    }
}

/// The CPU that a right-sized container starts with: what its starts have needed, with a quarter more. Without
/// a measurement, and at the most, it is the chosen request.
pub fn start_cpu_need(measured: Option<MilliCpu>, chosen: Resources) -> MilliCpu {
    let chosen = chosen.requests.cpu.unwrap_or_default();
    measured.map_or(chosen, |measured| measured.share(5, 4).min(chosen))
}

/// A start has the chosen CPU limit, which in a Guaranteed Pod is the request too.
pub fn start_cpu_request(measured: Option<MilliCpu>, chosen: Resources, is_guaranteed: bool) -> MilliCpu {
    start_cpu_need(measured.filter(|_| !is_guaranteed), chosen)
}
