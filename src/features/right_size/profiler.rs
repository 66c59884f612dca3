//! Feeds a Pod's profiles, and says when they are worth a whole step. Most measurements need none.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::policy::Mode;
use crate::model::{Amounts, Bytes, Container, CpuTotals, Lru, Pod, Sizes, Source, Time};
use crate::node::intent::boosts::Boosts;
use crate::node::step::settings::Settings;
use crate::node::usage::history::Histories;
use crate::node::usage::kills::Kills;
use crate::node::usage::meter::{Moment, Stage};
use crate::node::usage::profile::Profile;
use crate::node::usage::profiles::Profiles;
use crate::node::usage::series::SLOT;

use crate::node::usage::steering::Author;

/// A container that is not ready after this long is no longer starting.
const LONGEST_START: Duration = Duration::from_mins(5);

/// What a measurement is taken from, beside the CPU's totals.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub pod: &'a Pod,
    pub settings: &'a Settings,
    pub histories: &'a Histories,
    pub baseline: &'a Sizes,
    pub boosts: &'a Boosts,
    pub lru: Lru,
}

#[derive(Debug, Default)]
pub struct Profiler {
    profiles: Profiles,
    stepped_at: Time,
    wants_step: bool,
}

impl Profiler {
    pub fn new(profiles: Profiles) -> Self {
        Self { profiles, ..Self::default() }
    }

    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    pub fn wants_step(&self) -> bool {
        self.wants_step
    }

    pub fn notice_new_terms(&mut self) {
        self.profiles.notice_new_terms();
    }

    pub fn follow_reset(&mut self, pod: &Pod) {
        self.profiles.follow_reset(pod);
    }

    /// A rescue has changed the spec from the `old` one.
    pub fn rescued(&mut self, old: &Pod, pod: &Pod, settings: &Settings, baseline: &Sizes, now: Time) {
        for container in pod.containers.iter().filter(|container| settings.right_size(container).is_some()) {
            let before = old.container(&container.name).and_then(|it| it.spec.limits.memory);
            if let Some(limit) = before.filter(|_| before < container.spec.limits.memory) {
                let was_raised = before > baseline.of(&container.name).limits.memory;
                self.profiles.record_rescue(&container.name, limit, was_raised, now);
            }
        }
    }

    /// A heap under a limit that its user has chosen owes nothing to a rescue.
    pub fn sampled(&mut self, container: &Container, heap: Bytes, chosen_limit: Option<Bytes>, now: Time) {
        if chosen_limit.is_some_and(|limit| heap > limit) {
            self.wants_step |= self.profiles.notice_heap(&container.name, heap, now);
        }
    }

    pub fn ask_for_step(&mut self) {
        self.wants_step = true;
    }

    pub fn measure(&mut self, totals: &BTreeMap<String, CpuTotals>, sources: Sources, now: Time) {
        let is_due = self.profiles.are_due(sources.pod, now);
        for container in sources.pod.containers.iter().filter(|each| !each.is_pod_level() || each.running.is_some()) {
            let name = &container.name;
            let Some(setting) = sources.settings.right_size(container) else { continue };
            let Some((history, cpu)) = sources.histories.get(name).zip(totals.get(name)) else { continue };
            let start_peak = history.start().map_or(Bytes::ZERO, |start| start.peak);
            let before = self.profiles.get(name).map(latest_need);
            let (stage, chosen) = (stage(container, sources, now), sources.baseline.of(name).requests.amounts().memory);
            if is_due {
                let moment = Moment { cpu: *cpu, stage, lru: sources.lru, chosen, at: now };
                self.profiles.measure(name, history, moment, start_peak);
            }
            if let Some(hours) = sources.settings.workload().and_then(|workload| workload.hours.get(name)) {
                self.profiles.inherit(name, hours, now);
            }
            self.profiles.measure_start(container, *cpu, container.is_starting(now), now);
            let Some(profile) = self.profiles.get(name).filter(|_| is_due) else { continue };

            // The advice changes fastest while little is known.
            let is_due = now.since(self.stepped_at) >= (profile.watched() / 8).min(SLOT)
                || self.profiles.due_early(sources.pod, now).is_some();
            let (need, requests) = (latest_need(profile), container.spec.requests.amounts());
            let before = before.unwrap_or_default();
            let is_closing_in = (need.cpu > before.cpu && need.cpu > requests.cpu)
                || (need.memory > before.memory && need.memory.scaled(9, 8) > requests.memory);
            self.wants_step |= is_due || (is_closing_in && setting.value.mode() == Mode::Apply);
        }
    }

    /// At the start of each whole step. `last_change` is who changed the spec last.
    pub fn begin_step(
        &mut self,
        pod: &Pod,
        settings: &Settings,
        kills: &Kills,
        last_change: Option<Source>,
        now: Time,
    ) {
        (self.stepped_at, self.wants_step) = (now, false);
        for (name, kill) in kills.unreported() {
            let sized = pod.pod_level().or(pod.container(name));
            if let Some(container) = sized.filter(|container| settings.right_size(container).is_some()) {
                self.profiles.record_kill(container, *kill);
            }
        }
        let author = match last_change {
            None | Some(Source::Spec | Source::Request) => Author::User,
            Some(Source::RightSize) => Author::Sizer,
            Some(Source::Boost | Source::Start) => Author::Boost,
            Some(_) => Author::Agent,
        };
        self.profiles.notice_spec(pod, author);
    }
}

fn latest_need(profile: &Profile) -> Amounts {
    Amounts {
        cpu: profile.cpu().map(|outlook| outlook.latest).unwrap_or_default(),
        memory: profile.memory().map(|outlook| outlook.latest.approx()).unwrap_or_default(),
    }
}

fn stage(container: &Container, sources: Sources, now: Time) -> Stage {
    let is_young = container.running.as_ref().is_none_or(|run| now.since(run.started) < LONGEST_START);
    if sources.boosts.is_boosted(container) {
        Stage::Boosted
    } else if is_young && container.is_unready {
        Stage::Starting
    } else {
        Stage::Running
    }
}
