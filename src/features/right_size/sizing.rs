//! What bounds the right-sizing of each container of a Pod, and the notes that tell users about it.

use std::time::Duration;

use super::advice::Advice;
use super::terms::{Terms, start_cpu_need};
use crate::features::hpa::bounds::Scaled;
use crate::features::runtime::growth::{self, Outlook};
use crate::model::policy::Mode;
use crate::model::{Bytes, Container, Field, Hour, MilliCpu, Qos, Resources, Role, Sizes, Unit, annotations};
use crate::node::proposer::ProposerContext;
use crate::node::room::ledger::Ledger;
use crate::node::step::Input;
use crate::node::step::least_limit::{self, least_memory};
use crate::node::step::ownership::Ownership;
use crate::node::step::pins::Pin;
use crate::node::usage::margin::calm_limit;
use crate::node::usage::profile::{DAY, Profile};

/// A container is not lowered for this long after it has restarted, or for `learn` if that is longer.
pub const CALM: Duration = Duration::from_mins(10);

/// What decides whether a lowered Guaranteed container could get its memory back.
#[derive(Clone, Copy)]
pub struct WayBack<'a> {
    /// How far dry runs have shown that a rescue can go.
    reach: Option<&'a Sizes>,
    /// What the node's reserve holds. `None` if the node has none.
    reserve: Option<Bytes>,
}

impl<'a> WayBack<'a> {
    pub fn new(reach: Option<&'a Sizes>, ledger: &Ledger) -> Self {
        Self { reach, reserve: ledger.reserved().map(|reserved| reserved.memory) }
    }
}

/// One container's terms, and why they are tighter than its policy's.
pub struct Sizing<'a> {
    pub container: &'a Container,
    pub profile: &'a Profile,
    pub terms: Terms,
    pub notes: Vec<String>,
}

impl<'a> Sizing<'a> {
    /// `None` unless the container is right-sized.
    pub fn of(input: &Input<'a>, container: &'a Container, context: &ProposerContext) -> Option<Self> {
        Self::to_apply(input, container, context.baseline, WayBack::new(context.reach, context.ledger))
    }

    /// The terms of the advice. `None` for a container that has no profile, or is to get no advice.
    pub fn to_advise(
        input: &Input<'a>,
        container: &'a Container,
        present: Resources,
        baseline: &Sizes,
    ) -> Option<Self> {
        let mut sizing = Self::new(input, container, present, baseline)?;
        sizing.advise_baseline_under_hpa::<MilliCpu>(input);
        sizing.advise_baseline_under_hpa::<Bytes>(input);
        Some(sizing)
    }

    fn new(input: &Input<'a>, container: &'a Container, present: Resources, baseline: &Sizes) -> Option<Self> {
        let block = input.settings.right_size(container)?.value;
        let profile = input.profiles.get(&container.name)?;
        let chosen = baseline.of(&container.name);
        let is_guaranteed = Qos::of(baseline) == Qos::Guaranteed;
        let ceilings = input.settings.max(container).map(|max| max.value.of(chosen).limits).unwrap_or_default();
        let mut terms = Terms::new(block, (present, chosen), is_guaranteed, ceilings, profile, input.now);
        if container.is_pod_level() {
            terms.enclose::<MilliCpu>(input.pod.least_pod_level(&input.pod.spec()));
            terms.enclose::<Bytes>(input.pod.least_pod_level(&input.pod.spec()));
        } else {
            input.limit_ranges.for_containers().iter().for_each(|range| terms.bound_by(range));
        }
        if is_guaranteed {
            terms.keep_above(least_memory(input, container).unwrap_or_else(|| least_limit::of(input, container)));
            let known_peak = input.settings.workload().and_then(|workload| workload.peaks.get(&container.name));
            terms.keep_above(known_peak.copied().map(calm_limit).unwrap_or_default());
            // Room for the way back is never certain, and a start that is too slow fails its probes.
            terms.raise_to(start_cpu_need(profile.start_cpu, chosen));
            if input.settings.boost(container).is_none_or(|boost| boost.value.cpu.is_none()) {
                terms.keep_cpu_for_a_start();
            }
        }
        let mut sizing = Self { container, profile, terms, notes: Vec::new() };
        sizing.spare_others_requests::<MilliCpu>(input);
        sizing.spare_others_requests::<Bytes>(input);
        let last_exit = container.past_runs.map(|past| past.last_ended_at);
        if last_exit.is_some_and(|at| input.now.since(at) < CALM.max(block.learn())) {
            // What it has used is that of a run that was cut short.
            sizing.terms.lower_nothing();
            sizing.notes.push("nothing is lowered, because it has restarted lately".into());
        }
        sizing.keep_room_for_heaps(input);
        Some(sizing)
    }

    /// A Pod's own size holds the heaps of all of its containers.
    fn keep_room_for_heaps(&mut self, input: &Input) {
        let within = input
            .pod
            .real_containers()
            .filter(|each| self.container.is_pod_level() || each.name == self.container.name);
        let mut possible = Bytes::ZERO;
        let mut is_exhausted = false;
        for (container, known) in within.filter_map(|each| Some((each, input.runtimes.get(&each.name)?))) {
            let outlook = Outlook {
                to_settle: self.terms.block.horizon().unwrap_or(Hour::LENGTH).min(DAY),
                has_history: self.terms.horizon.is_some_and(|horizon| horizon.is_known),
                is_trimmed: input.settings.trims(container),
            };
            possible = possible + growth::possible_need(known, container, outlook, input.now).unwrap_or_default();
            is_exhausted |= known.trouble(input.now).is_some();
        }
        if is_exhausted {
            self.terms.lower_nothing();
            self.notes.push("nothing is lowered, because its heap has lately been exhausted".into());
        } else if possible > Bytes::ZERO && !self.terms.is_fixed::<Bytes>() {
            self.terms.keep_above(possible);
            self.notes.push(format!(
                "its memory is not lowered under {possible}, because its heap may still grow to its cap"
            ));
        }
    }

    /// The terms of what is done. `None` unless the container is under `Apply`.
    pub fn to_apply(input: &Input<'a>, container: &'a Container, baseline: &Sizes, way_back: WayBack) -> Option<Self> {
        let sizing = Self::new(input, container, container.spec, baseline);
        let mut sizing = sizing.filter(|sizing| sizing.terms.block.mode() == Mode::Apply)?;
        if let Some(cause) = other_owner(input) {
            sizing.terms.fix::<MilliCpu>();
            sizing.terms.fix::<Bytes>();
            sizing.notes = vec![cause];
            return Some(sizing);
        }
        sizing.keep_to_pins::<MilliCpu>(input);
        sizing.keep_to_pins::<Bytes>(input);
        sizing.keep_under_target::<MilliCpu>(input, baseline);
        sizing.keep_under_target::<Bytes>(input, baseline);
        // An init container is unready for as long as it runs.
        if container.is_unready && container.role != Role::Init {
            sizing.terms.lower_nothing();
        }
        if input.settings.workload().is_some_and(|workload| workload.held) {
            sizing.terms.lower_nothing();
            sizing
                .notes
                .push("nothing is lowered for now, because that kept getting its workload's nodes drained".into());
        }
        if container.restarts_for::<MilliCpu>() {
            sizing.fix::<MilliCpu>("its resizePolicy restarts it for cpu".into());
        }
        if container.restarts_for::<Bytes>() {
            sizing.fix::<Bytes>("its resizePolicy restarts it for memory".into());
        } else if input.may_swap(container) {
            sizing.fix::<Bytes>("it may swap, so its memory request cannot change in place".into());
        }
        if input.pod.kueue.is_some() {
            let chosen = sizing.terms.chosen.requests.amounts();
            sizing.terms.raise_to(chosen.cpu);
            sizing.terms.raise_to(chosen.memory);
            sizing.notes.push("Kueue admitted the Pod, and lower requests would free none of its quota".into());
        } else if sizing.terms.is_guaranteed && !sizing.terms.is_fixed::<Bytes>() {
            sizing.keep_way_back(input, way_back);
        }
        Some(sizing)
    }

    pub fn advice(&self) -> Advice {
        Advice::new(self.profile, &self.terms)
    }

    /// Whether its requests are its share of the node's forecast. That leaves it short when its neighbours peak
    /// with it, so it takes a Pod that can be moved, and a day's history to tell when they do.
    pub fn shares_forecast(&self, input: &Input) -> bool {
        let Terms { horizon, is_guaranteed, .. } = self.terms;
        horizon.is_some_and(|horizon| horizon.is_known) && !is_guaranteed && input.is_movable()
    }

    /// The request that the sizer wants, if that resource is the sizer's.
    pub fn wanted<U: Unit>(&self) -> Option<U> {
        U::of(self.advice().size.requests).filter(|_| !self.terms.is_fixed::<U>())
    }

    fn fix<U: Unit>(&mut self, note: String) {
        if !self.terms.is_fixed::<U>() {
            self.terms.fix::<U>();
            self.notes.extend(Some(note).filter(|note| !self.notes.contains(note)));
        }
    }

    fn spare_others_requests<U: Unit>(&mut self, input: &Input) {
        let resource = U::NAME;
        if self.terms.block.covers::<U>() && U::of(self.terms.chosen.requests).is_none() {
            self.notes.push(format!("it has no {resource} request, and one that is added could never be removed"));
        }
        // The advice is for the template too, where these two would mislead or harm just as much.
        let pins = input.pins(self.container);
        let is_for_template = |pin: &Pin| match pin {
            Pin::Hpa(..) => !pins.follows_hpa::<U>(),
            other => matches!(other, Pin::Read(_)),
        };
        if let Some(pin) = pins.against_request_rise::<U>().find(is_for_template) {
            self.fix::<U>(pin.to_string());
        } else if self.container.downward.contains(&Field::limit::<U>()) {
            self.terms.cap(U::of(self.terms.chosen.limits));
        }
    }

    /// The advice is for the template too, and a new Pod comes when the HPA needs all of it.
    fn advise_baseline_under_hpa<U: Unit>(&mut self, input: &Input) {
        if input.pins(self.container).follows_hpa::<U>() {
            let request = U::slot(&mut self.terms.present.requests);
            *request = U::of(self.terms.chosen.requests).max(*request);
            self.terms.fix::<U>();
        }
    }

    fn keep_under_target<U: Unit>(&mut self, input: &Input, baseline: &Sizes) {
        let (scaled, container) = (Scaled::of(input, baseline), self.container);
        let Some(target) = scaled.target::<U>(container) else { return };
        if U::of(container.spec.requests) > U::of(self.terms.chosen.requests) {
            // A rescued heap may still need it, so the way down is the give-back's.
            return self.terms.fix::<U>();
        }
        self.terms.under_hpa.add::<U>(target);
        self.terms.keep_above(scaled.floor::<U>(container));
        // What `AheadOfHpa` finds no room for is waited for here, and the node's forecast makes room for it.
        self.terms.raise_to(scaled.rise::<U>(container).unwrap_or_default());
        if let Some(horizon) = self.terms.horizon.filter(|_| !self.shares_forecast(input)) {
            self.terms.keep_above(self.terms.under_hpa.request_for(U::part(horizon.peak)));
        }
    }

    fn keep_to_pins<U: Unit>(&mut self, input: &Input) {
        let (container, chosen) = (self.container, self.terms.chosen);
        let pins = input.pins(container);
        if let Ownership::Vpa(vpa) = input.ownership
            && vpa.controls::<U>(container)
        {
            self.fix::<U>(format!("the VerticalPodAutoscaler {} updates the Pod", vpa.name));
        } else if let Some(pin) = pins.against_sizing::<U>() {
            self.fix::<U>(pin.to_string());
        } else if pins.against_request_rise::<U>().next().is_some() {
            self.terms.hold_under(U::of(chosen.requests));
        } else if pins.against_limit_rise::<U>().next().is_some() {
            self.terms.hold_under(U::of(chosen.limits));
        }
    }

    /// A lower limit is safe only while a rescue can undo it.
    fn keep_way_back(&mut self, input: &Input, WayBack { reach, reserve }: WayBack) {
        let chosen = self.terms.chosen.limits.memory.unwrap_or_default();
        let ceiling = input.settings.stated_max(self.container).map(|max| max.value.of(self.terms.chosen));
        let reach = reach.map(|reach| reach.of(&self.container.name).limits.memory);
        let cause = if !self.terms.block.may_lower_guaranteed() {
            "rightSize.guaranteed is not true".into()
        } else if ceiling.and_then(|ceiling| ceiling.limits.memory) < Some(chosen) {
            format!("it has no ceiling for a rescue up to {chosen}")
        } else if let Some(reserve) = reserve {
            let can_return = reach.flatten() >= Some(chosen);
            self.terms.keep_above(if can_return { chosen - reserve } else { chosen });
            if reach.is_some() && !can_return {
                self.notes.push(format!("its memory is not lowered, because a rescue could not get back to {chosen}"));
            }
            return;
        } else {
            // A placeholder may be gone only for a moment. `RightSize` raises the limit if it stays away.
            self.terms.keep_above(chosen);
            return self
                .notes
                .push("its memory is not lowered, because it is Guaranteed and the node has no reserve".into());
        };
        self.terms.raise_to(chosen);
        self.notes.push(format!("its memory is not lowered, because it is Guaranteed and {cause}"));
    }
}

/// Why no request of the Pod is the sizer's to set.
fn other_owner(input: &Input) -> Option<String> {
    if input.pod.annotations.vpa.is_some() {
        Some(format!("the Pod follows a VerticalPodAutoscaler through {}", annotations::VPA))
    } else if input.pod.kueue.is_some() && !input.config.kueue.charge {
        Some("Kueue admitted the Pod, and kueue.charge is off in the agent's config".into())
    } else {
        None
    }
}
