//! Finds out how far a Pod can be rescued as soon as it has ceilings, and not when a container needs them.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::idle_ceilings;
use super::ladder::Ladder;
use super::lever::{Lever, RequestRule};
use crate::decide::step::{Caller, Input, Plan};
use crate::model::{
    Amounts, Bytes, Call, CallError, Event, MilliCpu, RescueStatus, SizeBounds, Sizes, Time, Unit, counted_events,
};

/// A quota may have been freed, which no watch shows, so a ceiling that was out of reach is tried again.
const WHILE_LIMITED: Duration = Duration::from_mins(10);
/// The least time from one search to the next that a refused rescue starts.
const AFTER_REFUSAL: Duration = Duration::from_mins(1);

/// All that the agent watches and that a search depends on.
#[derive(Debug, Default, PartialEq, Eq)]
struct Basis {
    /// The top of each lever.
    tops: Sizes,
    bounds: Vec<SizeBounds>,
    baseline: Sizes,
}

/// The result of a search over all levers.
#[derive(Debug, Default)]
struct Findings {
    reach: Sizes,
    /// The container and the resource of each lever whose resource request must keep its proportion.
    in_proportion: BTreeSet<(String, &'static str)>,
    limitations: Vec<String>,
}

/// The dry runs that are under way.
#[derive(Debug)]
struct Search {
    /// The spec that the ladders start from.
    spec: Sizes,
    ladders: VecDeque<Ladder>,
    awaits_reply: bool,
    findings: Findings,
}

/// One Pod's ceilings, and what dry runs have shown about them.
#[derive(Debug, Default)]
pub struct Arming {
    max: Sizes,
    basis: Basis,
    search: Option<Search>,
    /// Of the last search that ended, with the time at which it did.
    findings: Option<(Findings, Time)>,
    /// The API server has refused a rescue since.
    is_in_doubt: bool,
}

impl Arming {
    /// Takes in the ceilings, and returns the warnings about them that hold now.
    pub fn read(&mut self, input: &Input, baseline: &Sizes) -> Vec<Event> {
        self.max = input.settings.ceilings(input.pod, baseline);
        let mut events = idle_ceilings::events(input, &self.max, baseline);
        events.extend(self.limitations().iter().map(|message| Event::warning(counted_events::LIMITED, message)));
        events
    }

    pub fn max(&self) -> &Sizes {
        &self.max
    }

    /// The highest value of each lever that a dry run has passed. `None` while that is not known.
    pub fn reach(&self) -> Option<&Sizes> {
        self.findings.as_ref().filter(|_| !self.is_in_doubt).map(|(findings, _)| &findings.reach)
    }

    pub fn reach_of<U: Unit>(&self, lever: &Lever<U>) -> Option<U> {
        lever.value_in(self.reach()?)
    }

    pub fn limitations(&self) -> &[String] {
        self.findings.as_ref().map_or(&[], |(findings, _)| &findings.limitations)
    }

    pub fn request_rule<U: Unit>(&self, lever: &Lever<U>) -> RequestRule {
        let key = (lever.name().clone(), U::NAME);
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
        let memory = Lever::<Bytes>::all(input, &self.max, allocatable);
        let cpu = Lever::<MilliCpu>::all(input, &self.max, allocatable);
        let mut tops = Sizes::default();
        for lever in &memory {
            lever.note(lever.top, &mut tops);
        }
        for lever in &cpu {
            lever.note(lever.top, &mut tops);
        }
        let basis = Basis { tops, bounds: input.ownership.bounds().copied().collect(), baseline: baseline.clone() };
        if basis != self.basis || self.is_search_due(input) {
            self.basis = basis;
            let ladders = memory.iter().map(Ladder::new).chain(cpu.iter().map(Ladder::new)).collect();
            let findings = Findings::default();
            self.search = Some(Search { spec: input.pod.spec(), ladders, awaits_reply: false, findings });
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
        let Some(ladder) = search.ladders.front_mut() else { return };
        match result {
            Ok(()) => ladder.passed(),
            Err(CallError::Rejected(cause) | CallError::OverQuota(cause) | CallError::OverCapacity(cause)) => {
                ladder.refused(cause);
            }
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => {}
        }
    }
}

impl Search {
    /// Returns true once it has ended.
    fn step(&mut self, input: &Input, out: &mut Plan) -> bool {
        while let Some(ladder) = self.ladders.pop_front_if(|ladder| ladder.next_try().is_none()) {
            self.findings.add(ladder);
        }
        let Some(changes) = self.ladders.front().and_then(Ladder::next_try) else { return true };
        let call = Call::Validate(input.pod.enclosing(self.spec.with(changes)).changes_from(&self.spec));
        self.awaits_reply |= input.try_call(Caller::Arming, call, out);
        false
    }
}

impl Findings {
    fn add(&mut self, ladder: Ladder) {
        let key = (ladder.container.clone(), ladder.resource);
        let found = ladder.into_found();
        self.reach.entry(key.0.clone()).or_default();
        self.reach = self.reach.with(&found.value);
        self.limitations.extend(found.limitation);
        if found.rule == RequestRule::InProportion {
            self.in_proportion.insert(key);
        }
    }
}
