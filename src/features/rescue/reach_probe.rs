//! Finds out how far a Pod can be rescued as soon as it has ceilings, and not when a container needs them.

use std::collections::BTreeMap;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::raisable;
use super::raisable::{Raisable, RequestRule};
use super::reach_search::ReachSearch;
use crate::model::{
    Amounts, Bytes, Call, CallError, Event, MilliCpu, RescueStatus, SizeBounds, Sizes, Time, Unit, counted_events,
};
use crate::node::status::warnings;
use crate::node::step::settings::Origin;
use crate::node::step::{Caller, Input, Plan};

/// A quota may have been freed, which no watch shows, so a ceiling that was out of reach is tried again.
const WHILE_LIMITED: Duration = Duration::from_mins(10);
/// The least time from one search to the next that a refused rescue starts.
const AFTER_REFUSAL: Duration = Duration::from_mins(1);

/// All that the agent watches and that a search depends on.
#[derive(Debug, Default, PartialEq, Eq)]
struct Basis {
    /// The top of each `Raisable`.
    tops: Sizes,
    bounds: Vec<SizeBounds>,
    baseline: Sizes,
}

/// The result of a search over all of a Pod's raisable values.
#[derive(Debug, Default)]
struct Findings {
    reach: Sizes,
    /// The container and the resource of each limit whose resource request must keep its proportion.
    in_proportion: BTreeSet<(String, &'static str)>,
    limitations: Vec<String>,
}

/// The dry runs that are under way.
#[derive(Debug)]
struct Search {
    /// The spec that the ladders start from.
    spec: Sizes,
    searches: VecDeque<ReachSearch>,
    awaits_reply: bool,
    findings: Findings,
}

/// One Pod's ceilings, and what dry runs have shown about them.
#[derive(Debug, Default)]
pub struct ReachProbe {
    max: Sizes,
    basis: Basis,
    search: Option<Search>,
    /// Of the last search that ended, with the time at which it did.
    findings: Option<(Findings, Time)>,
    /// The API server has refused a rescue since.
    is_in_doubt: bool,
}

impl ReachProbe {
    /// Takes in the ceilings, and returns the warnings about them that hold now.
    pub fn read(&mut self, input: &Input, baseline: &Sizes) -> Vec<Event> {
        self.max = input.settings.ceilings(input.pod, baseline);
        let mut events = events(input, &self.max, baseline);
        events.extend(self.limitations().iter().map(|message| Event::warning(counted_events::LIMITED, message)));
        events
    }

    pub fn max(&self) -> &Sizes {
        &self.max
    }

    /// The highest value of each `Raisable` that a dry run has passed. `None` while that is not known.
    pub fn reach(&self) -> Option<&Sizes> {
        self.findings.as_ref().filter(|_| !self.is_in_doubt).map(|(findings, _)| &findings.reach)
    }

    pub fn reach_of<U: Unit>(&self, raisable: &Raisable<U>) -> Option<U> {
        raisable.value_in(self.reach()?)
    }

    pub fn limitations(&self) -> &[String] {
        self.findings.as_ref().map_or(&[], |(findings, _)| &findings.limitations)
    }

    pub fn request_rule<U: Unit>(&self, raisable: &Raisable<U>) -> RequestRule {
        let key = (raisable.name().clone(), U::NAME);
        match &self.findings {
            Some((findings, _)) if findings.in_proportion.contains(&key) => RequestRule::InProportion,
            _ => RequestRule::Least,
        }
    }

    /// The Pod has no ceilings that can have an effect.
    pub fn disarm(&mut self) {
        self.search = None;
        self.findings = None;
    }

    /// The API server has refused a rescue, so its rules have changed.
    pub fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    /// What `resize-agent/rescue` is to hold. `None` while it is to stay as it is.
    pub fn status(&self, uid: &str) -> Option<RescueStatus> {
        let (findings, _) = self.findings.as_ref()?;
        Some(RescueStatus {
            version: RescueStatus::VERSION,
            uid: uid.to_owned(),
            reach: findings.reach.clone(),
            limited_by: findings.limitations.clone(),
        })
    }

    /// Begins a search if one is due, and sends its next dry run.
    pub fn step(&mut self, input: &Input, baseline: &Sizes, allocatable: Amounts, out: &mut Plan) {
        if input.pod.evades_quota() {
            self.search = None;
            return self.recall(input);
        }
        let memory = Raisable::<Bytes>::all(input, &self.max, allocatable);
        let cpu = Raisable::<MilliCpu>::all(input, &self.max, allocatable);
        let mut tops = Sizes::default();
        for raisable in &memory {
            raisable.note(raisable.top, &mut tops);
        }
        for raisable in &cpu {
            raisable.note(raisable.top, &mut tops);
        }
        let basis = Basis { tops, bounds: input.limit_ranges.for_containers(), baseline: baseline.clone() };
        if basis != self.basis || self.is_search_due(input) {
            self.basis = basis;
            let searches = memory.iter().map(ReachSearch::new).chain(cpu.iter().map(ReachSearch::new)).collect();
            let findings = Findings::default();
            self.search = Some(Search { spec: input.pod.spec(), searches, awaits_reply: false, findings });
        }
        if let Some(search) = self.search.take_if(|search| search.step(input, out)) {
            self.conclude(search.findings, input.now);
            // The next step reports on it.
            out.wake_by(input.now);
        }
    }

    /// Goes by what an earlier run of the agent has found, where no dry run can tell.
    fn recall(&mut self, input: &Input) {
        let stored = input.pod.annotations.rescue.as_ref().filter(|_| self.findings.is_none());
        if let Some(status) = stored.and_then(|text| RescueStatus::parse(text, &input.pod.id.uid)) {
            let findings = Findings { reach: status.reach, limitations: status.limited_by, ..Findings::default() };
            self.findings = Some((findings, input.now));
        }
    }

    fn is_search_due(&self, input: &Input) -> bool {
        match (&self.search, &self.findings) {
            (Some(search), _) => search.spec != input.pod.spec(),
            (None, None) => true,
            (None, Some((_, at))) if self.is_in_doubt => input.now >= *at + AFTER_REFUSAL,
            (None, Some((findings, at))) => findings.reach != self.basis.tops && input.now >= *at + WHILE_LIMITED,
        }
    }

    fn conclude(&mut self, mut findings: Findings, now: Time) {
        // The API server's words hold figures that change, such as the use of a quota, and are no news.
        if let Some((earlier, _)) = self.findings.take()
            && earlier.reach == findings.reach
            && earlier.limitations.len() == findings.limitations.len()
        {
            findings.limitations = earlier.limitations;
        }
        self.findings = Some((findings, now));
        self.is_in_doubt = false;
    }

    pub fn replied(&mut self, result: Result<(), &CallError>) {
        // Otherwise the call was an earlier search's.
        let Some(search) = self.search.as_mut().filter(|search| search.awaits_reply) else { return };
        search.awaits_reply = false;
        let Some(search) = search.searches.front_mut() else { return };
        match result {
            Ok(()) => search.passed(),
            Err(CallError::Rejected(cause) | CallError::OverQuota(cause) | CallError::OverCapacity(cause)) => {
                search.refused(cause);
            }
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => {}
        }
    }
}

impl Search {
    /// Returns true once it has ended.
    fn step(&mut self, input: &Input, out: &mut Plan) -> bool {
        while let Some(search) = self.searches.pop_front_if(|search| search.next_try().is_none()) {
            self.findings.add(search);
        }
        let Some(changes) = self.searches.front().and_then(ReachSearch::next_try) else { return true };
        let call = Call::Validate(input.pod.enclosing(self.spec.with(changes)).changes_from(&self.spec));
        self.awaits_reply |= input.try_call(Caller::ReachProbe, call, out);
        false
    }
}

impl Findings {
    fn add(&mut self, search: ReachSearch) {
        let key = (search.container.clone(), search.resource);
        let found = search.into_found();
        self.reach.entry(key.0.clone()).or_default();
        self.reach = self.reach.with(&found.value);
        self.limitations.extend(found.limitation);
        if found.rule == RequestRule::InProportion {
            self.in_proportion.insert(key);
        }
    }
}

/// A ceiling for a container of a given name is a mistake there. One for every container is expected to miss some.
pub fn events(input: &Input, ceilings: &Sizes, baseline: &Sizes) -> Vec<Event> {
    let mut events = Vec::new();
    let mut missed = BTreeMap::<Origin, Vec<String>>::new();
    for container in &input.pod.containers {
        let Some(setting) = input.settings.max(container) else { continue };
        let (max, chosen) = (ceilings.of(&container.name), baseline.of(&container.name));
        let may_be_lowered = input.settings.is_lowered(container)
            || input.settings.right_size(container).is_some_and(|block| block.value.may_lower_guaranteed());
        let is_way_back = may_be_lowered && max.limits.memory.is_some() && max.limits.memory == chosen.limits.memory;
        let causes = [
            raisable::without_effect::<MilliCpu>(container, max, chosen),
            raisable::without_effect::<Bytes>(container, max, chosen).filter(|_| !is_way_back),
        ];
        for cause in causes.into_iter().flatten() {
            if setting.is_named {
                events.push(warnings::invalid(&format!("A ceiling in {}", setting.origin), &cause));
            } else {
                missed.entry(setting.origin).or_default().push(cause);
            }
        }
    }
    events.extend(missed.into_iter().map(|(origin, causes)| skipped(origin, &causes.join("; "))));
    events
}

/// For a Pod that the agent cannot resize at all.
pub fn all_ignored(input: &Input, why: &str) -> Vec<Event> {
    let origin = input.pod.containers.iter().find_map(|container| Some(input.settings.max(container)?.origin));
    Vec::from_iter(origin.map(|origin| match origin {
        Origin::Annotation(key) => Event::warning(counted_events::INVALID, format!("{key} is ignored. {why}")),
        Origin::Policy(_) => skipped(origin, why.trim_end_matches('.')),
    }))
}

fn skipped(origin: Origin, causes: &str) -> Event {
    Event::normal(counted_events::RESCUE_SKIPPED, format!("A ceiling in {origin} has no effect here: {causes}."))
}
