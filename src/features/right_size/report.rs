//! What goes into a Pod's usage annotation, and when that is worth a write. It resizes nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::horizon::Horizon;
use super::sizing::{Sizing, WayBack};
use super::terms::Terms;
use crate::features::hpa::bounds::Scaled;
use crate::model::policy::Mode;
use crate::model::{
    Amounts, Annotate, Bytes, Container, ContainerUsage, Hour, Hours, MilliCpu, MoveRequest, Phase, Quantities, Reason,
    Sizes, Time, Unit, UsageReport, annotations,
};
use crate::node::intent::Intent;
use crate::node::step::least_limit::least_memory;
use crate::node::step::{Input, support};
use crate::node::usage::profile::NOISE;
use crate::node::usage::series::SLOT;

const FIRST_AFTER: Duration = Duration::from_mins(1);
/// With the first few, this makes at most twelve writes in a day for a steady Pod.
const REFRESH: Duration = Duration::from_hours(3);
const KILL_COUNTS_FOR: Duration = Duration::from_hours(24);
const LONGEST_GAP_FOR_NEWS: Duration = Duration::from_mins(30);

/// What the node's forecast has found about one Pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shortage {
    /// Each container that needs more than it requests and can get, with the resource.
    pub starved: BTreeSet<(String, &'static str)>,
    pub move_request: Option<Box<MoveRequest>>,
}

/// The Pod's sizes, as the report needs them.
#[derive(Clone, Copy)]
struct Basis<'a> {
    /// The spec, without any boost.
    present: &'a Sizes,
    baseline: &'a Sizes,
    way_back: WayBack<'a>,
    /// Why the agent will never resize the Pod.
    obstacle: Option<&'a str>,
    shortage: &'a Shortage,
    near_target: &'a BTreeSet<String>,
}

/// Keeps the text that the annotation is to have.
#[derive(Debug, Default)]
pub struct UsageReporter {
    text: Option<String>,
    /// The time of the measurement that was last looked at, and the Pod's generation, shortage and `near_target` then.
    looked_at: (Time, i64, Shortage, BTreeSet<String>),
}

impl UsageReporter {
    /// `None` leaves it as it is: before there is something to write, for a Pod that has ended, and while it marks a
    /// lowered memory limit.
    pub fn annotation(
        &mut self,
        input: &Input,
        intent: &Intent,
        way_back: WayBack,
        shortage: &Shortage,
    ) -> Option<Annotate> {
        let Input { pod, settings, .. } = *input;
        if !pod.phase.is_live() {
            let has_successor = pod.phase == Phase::Terminating && pod.owner.is_some();
            return has_successor.then(|| self.with_last_hours(input)).flatten();
        }
        if !settings.advises(pod) {
            let is_lowered = pod.containers.iter().any(|container| settings.is_lowered(container));
            return (!is_lowered).then(|| self.removal());
        }
        let near_target = &Scaled::of(input, intent.baseline()).near_target();
        let has_news = input.kills.has_unreported() || with_short_runs(input).next().is_some();
        let present = (input.profiles.changed_at(), pod.generation, shortage.clone(), near_target.clone());
        if std::mem::replace(&mut self.looked_at, present) != self.looked_at || has_news {
            let obstacle = support::obstacle(input).filter(|verdict| verdict.reason == Reason::Unsupported);
            let baseline = intent.baseline();
            let present = &intent.boosts().without(pod.spec(), baseline);
            let obstacle = obstacle.as_ref().map(|verdict| verdict.message.as_str());
            self.update(input, Basis { present, baseline, way_back, obstacle, shortage, near_target });
        }
        Some(Annotate { key: annotations::USAGE, value: Some(self.text.clone()?) })
    }

    pub fn removal(&mut self) -> Annotate {
        *self = Self::default();
        Annotate { key: annotations::USAGE, value: None }
    }

    fn last_report(&self, input: &Input) -> Option<UsageReport> {
        UsageReport::parse(self.text.as_ref().or(input.pod.annotations.usage.as_ref())?, &input.pod.id.uid)
    }

    /// The hours since the last report would be lost to the workload with the Pod.
    fn with_last_hours(&mut self, input: &Input) -> Option<Annotate> {
        let mut report = self.last_report(input)?;
        let last = report.clone();
        for (name, usage) in &mut report.containers {
            let later = input.profiles.get(name)?.hours.iter().filter(|(hour, _)| *hour >= Hour::of(last.at));
            usage.hours.extend(later);
        }
        if report != last {
            self.text = Some(report.to_text());
        }
        Some(Annotate { key: annotations::USAGE, value: Some(self.text.clone()?) })
    }

    fn update(&mut self, input: &Input, basis: Basis) {
        let last = self.last_report(input);
        let (last, last_request, last_near_target) =
            last.map(|last| (last.containers, last.move_request, last.near_target)).unwrap_or_default();
        let entry = |container: &Container| Some((container.name.clone(), usage(input, container, basis)?));
        let report = UsageReport {
            version: UsageReport::VERSION,
            uid: input.pod.id.uid.to_string(),
            at: input.now,
            containers: input.pod.containers.iter().filter_map(entry).collect(),
            move_request: basis.shortage.move_request.as_deref().cloned(),
            near_target: basis.near_target.clone(),
        };
        let is_job = input.pod.is_owned_by("Job");
        let has_news = |(name, new)| is_news(last.get(name), new) || (is_job && is_news_of_a_job(last.get(name), new));
        let has_lost_one = last.keys().any(|name| !report.containers.contains_key(name));
        let is_for_controller = last_request != report.move_request || last_near_target != report.near_target;
        let cannot_wait =
            with_short_runs(input).any(|name| report.containers.contains_key(name) && !last.contains_key(name));
        if has_lost_one || is_for_controller || cannot_wait || report.containers.iter().any(has_news) {
            self.text = Some(report.to_text());
        }
    }
}

/// The containers in a crash loop, which may never be watched for as long as a first report takes.
fn with_short_runs<'a>(input: &Input<'a>) -> impl Iterator<Item = &'a String> {
    let now = input.now;
    let has_short_runs = move |container: &&Container| {
        let is_young = container.running.as_ref().is_none_or(|run| now.since(run.started) < FIRST_AFTER);
        let keeps_ending = container.past_runs.is_some_and(|past| past.keep_ending_within(FIRST_AFTER));
        keeps_ending && is_young && !container.is_finished
    };
    input.pod.containers.iter().filter(has_short_runs).map(|container| &container.name)
}

fn usage(input: &Input, container: &Container, basis: Basis) -> Option<ContainerUsage> {
    let sizing = Sizing::to_advise(input, container, basis.present.of(&container.name), basis.baseline)?;
    let profile = sizing.profile;
    let advice = sizing.advice().size;
    let needed_limit = needed_limit(input, &sizing);
    let applied = Sizing::to_apply(input, container, basis.baseline, basis.way_back);
    let sized = applied.as_ref().filter(|_| basis.obstacle.is_none()).map(sized_resources).unwrap_or_default();
    let sharing = applied.as_ref().filter(|applied| applied.shares_forecast(input));
    let share = sharing.map(|sizing| sized_requests(sizing, false)).unwrap_or_default();
    let under_hpa = applied.as_ref().map(|sizing| sized_requests(sizing, true)).unwrap_or_default();
    let starved = basis.shortage.starved.iter().filter(|(name, _)| *name == container.name);
    let hours = hours(input, &sizing);
    let notes = match (applied, basis.obstacle) {
        (Some(_), Some(obstacle)) => vec![obstacle.trim_end_matches('.').into()],
        (Some(applied), None) => applied.notes,
        (None, _) => sizing.notes,
    };
    let peak = profile.peak();
    Some(ContainerUsage {
        watched: Duration::from_secs(profile.watched().as_secs()),
        learned: profile.watched() >= sizing.terms.block.learn(),
        used: profile.used(),
        peak: Amounts { memory: peak.memory.approx(), ..peak },
        start_peak: profile.start_peak.approx(),
        start_cpu: profile.start_cpu,
        kills: profile.kills,
        last_kill_at: profile.last_kill.map(|(at, _)| at),
        needed_limit,
        throttled_percent: profile.throttled_percent(),
        advice,
        share,
        under_hpa,
        starved: starved.map(|(_, resource)| (*resource).into()).collect(),
        hours,
        sized,
        notes,
        rescues: profile.rescues.clone(),
        reset: profile.reset,
    })
}

fn hours(input: &Input, Sizing { profile, terms, .. }: &Sizing) -> Hours {
    let mut hours: Hours = profile.hours.recent(Horizon::kept_span(&terms.block), input.now).collect();
    // A Job may end before its first five minutes are over, and so with no peak for CPU.
    if let Some(outlook) = profile.cpu().filter(|_| input.pod.is_owned_by("Job") && profile.watched() < SLOT) {
        hours.raise(Hour::of(input.now), Amounts { cpu: outlook.level, memory: Bytes::ZERO });
    }
    hours
}

/// Those that follow an HPA, or those that do not.
fn sized_requests(Sizing { terms, .. }: &Sizing, under_hpa: bool) -> Quantities {
    fn request<U: Unit>(terms: &Terms, under_hpa: bool) -> Option<U> {
        U::of(terms.present.requests).filter(|_| !terms.is_fixed::<U>() && terms.under_hpa.has::<U>() == under_hpa)
    }
    Quantities { cpu: request(terms, under_hpa), memory: request(terms, under_hpa) }
}

fn sized_resources(Sizing { terms, .. }: &Sizing) -> Vec<String> {
    let each = [(MilliCpu::NAME, terms.is_fixed::<MilliCpu>()), (Bytes::NAME, terms.is_fixed::<Bytes>())];
    each.into_iter().filter(|(_, is_fixed)| !is_fixed).map(|(name, _)| name.into()).collect()
}

/// What the next Pod is to start with. It goes by the heap and not by the limit, which that Pod would hand on for ever.
fn needed_limit(input: &Input, Sizing { container, profile, terms, .. }: &Sizing) -> Option<Bytes> {
    let for_heap = terms.present.limits.memory.min(least_memory(input, container));
    let kill = profile.last_kill.filter(|(at, _)| input.now.since(*at) < KILL_COUNTS_FOR);
    let ceiling = input.settings.max(container).and_then(|max| max.value.of(terms.chosen).limits.memory);
    let most = ceiling.max(terms.most.memory.filter(|_| terms.block.mode() == Mode::Apply));
    let needed = for_heap.max(kill.map(|(_, limit)| limit.share(3, 2))).min(most);
    needed.filter(|needed| terms.chosen.limits.memory.is_some_and(|chosen| *needed > chosen))
}

fn is_news(last: Option<&ContainerUsage>, new: &ContainerUsage) -> bool {
    // The Pod may be gone at any moment.
    if new.needed_limit > last.and_then(|last| last.needed_limit).map(|known| known.share(21, 20)) {
        return true;
    }
    let Some(last) = last else {
        return new.learned
            || new.watched >= FIRST_AFTER
            || new.kills > 0
            || !new.rescues.is_empty()
            || !new.starved.is_empty();
    };
    // A node autoscaler plans a drain with the live requests, so a successor must not be offered more.
    let is_lower = |(last, new): (Quantities, Quantities)| {
        last.is_empty() != new.is_empty() || !last.amounts().fits_in(new.amounts())
    };
    let has_lower_request = [(last.share, new.share), (last.under_hpa, new.under_hpa)].into_iter().any(is_lower);
    let gap = last.watched.abs_diff(new.watched);
    let is_old = gap >= last.watched.saturating_mul(7).clamp(FIRST_AFTER, REFRESH);
    let has_moved = last.notes != new.notes
        || differs(last.used, new.used)
        || differs(last.advice.requests.amounts(), new.advice.requests.amounts());
    let may_follow = gap >= (last.watched / 4).min(LONGEST_GAP_FOR_NEWS);
    is_old
        || (has_moved && may_follow)
        || has_lower_request
        || (last.reset, &last.rescues) != (new.reset, &new.rescues)
        || (last.learned, last.kills, &last.sized, &last.starved) != (new.learned, new.kills, &new.sized, &new.starved)
}

/// The controller does not see what is written to a Pod that has ended, and a Job's may end at any moment.
fn is_news_of_a_job(last: Option<&ContainerUsage>, new: &ContainerUsage) -> bool {
    let Some(last) = last else { return !new.watched.is_zero() };
    !new.advice.requests.amounts().fits_in(last.advice.requests.amounts().share(11, 10) + NOISE)
}

/// By more than a quarter.
fn differs(one: Amounts, other: Amounts) -> bool {
    let (low, high) = (one.min(other), one.max(other));
    let tolerance = low.scaled(1, 4);
    !(high - low).fits_in(tolerance.max(NOISE + NOISE))
}
