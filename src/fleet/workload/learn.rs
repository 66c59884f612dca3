//! What a workload's Pods show: its template, and what its containers need. Small changes are left out, so that the
//! status is written rarely.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::policy::PodMetadata;
use crate::model::policy::workload::{ContainerSizes, KeptContainer, Replica, WorkloadStatus};
use crate::model::{
    Bytes, ContainerUsage, Event, Incident, Limit, MilliCpu, Quantities, RescueRecord, Sizes, Time, Unit,
};
use crate::node::usage::margin::safe_limit;
use crate::node::usage::profile::NOISE;

const PEAKS_LAST: Duration = Duration::from_hours(7 * 24);
/// A node's clock may be this far ahead. A later record would stay in the status for good.
pub const CLOCK_SKEW: Duration = Duration::from_mins(10);

/// The Pods of one workload.
#[derive(Debug, Default)]
pub struct Pods<'a> {
    pub live: Vec<&'a PodMetadata>,
    /// Those that are being deleted, or have just gone. Their peaks still count.
    pub leaving: Vec<&'a PodMetadata>,
    /// The last of a series of replacements that followed automatic resizes.
    pub replaced: Option<Incident>,
}

/// Takes the template from the newest Pod, and binds each kept size to it. Returns the event about what has lapsed.
pub fn follow_template(status: &mut WorkloadStatus, kept: &[KeptContainer], pods: &Pods) -> Option<Event> {
    let before = status.containers.clone();
    let is_known = |pod: &PodMetadata| {
        let theirs = pod.replicas.iter().map(|each| (&each.name, each.template, &each.image));
        theirs.eq(before.iter().map(|each| (&each.name, each.template, &each.image)))
    };
    let recorded = pods.live.iter().chain(&pods.leaving).filter(|pod| !pod.replicas.is_empty());
    // A creation time is in whole seconds, and a tie must not undo anything.
    let newest = recorded.max_by_key(|pod| (pod.created, is_known(pod)));
    if let Some(pod) = newest.filter(|pod| pod.created >= status.seen_at && !is_known(pod)) {
        let earlier = |replica: &Replica| before.iter().find(|container| container.name == replica.name);
        status.containers = pod.replicas.iter().map(|replica| carry_over(earlier(replica), replica)).collect();
        status.seen_at = pod.created;
    }
    for container in &mut status.containers {
        let wanted = kept.iter().find(|kept| kept.name == container.name).map(KeptContainer::kept);
        container.lapsed.take_if(|lapsed| Some(&*lapsed) != wanted.as_ref());
        let kept = wanted.filter(|wanted| container.lapsed.is_none() && wanted.is_for(container.template));
        let was_proven = kept == container.kept && !container.unproven;
        container.kept = kept;
        container.unproven = !was_proven && !is_proven(container, pods);
    }
    let lapses: Vec<_> = before.iter().filter_map(|old| lapse(old, status)).collect();
    (!lapses.is_empty()).then(|| Event::warning("SizeLapsed", lapses.join(" ")))
}

/// A lower memory limit at creation has no safe shrink before it, so each running Pod has to pass one first.
fn is_proven(container: &ContainerSizes, pods: &Pods) -> bool {
    let limit = container.chosen().limits.memory;
    let replicas = pods.live.iter().flat_map(|pod| &pod.replicas);
    let own: Vec<_> =
        replicas.filter(|each| (&each.name, each.template) == (&container.name, container.template)).collect();
    let all_have_had_it = !own.is_empty() && own.iter().all(|each| each.kept.as_deref() == container.kept.as_ref());
    Limit::from(limit) >= container.template.limits.memory.into()
        || (all_have_had_it && limit >= Some(safe_limit(container.start_peak)))
}

/// Peaks and kills are facts about the program, and outlast both its template and its image.
fn carry_over(earlier: Option<&ContainerSizes>, replica: &Replica) -> ContainerSizes {
    let mut sizes = earlier.cloned().unwrap_or_default();
    if sizes.template != replica.template {
        sizes.lapsed = sizes.kept.take().or(sizes.lapsed);
        sizes.needed_limit = None;
    }
    if (sizes.template, &sizes.image) != (replica.template, &replica.image) {
        let members = sizes.members.iter_mut().map(|member| &mut member.learned);
        for learned in members.chain([&mut sizes.learned]) {
            (learned.advice, learned.share) = Default::default();
        }
    }
    let Replica { name, image, init, template, .. } = replica.clone();
    ContainerSizes { name, image, init, template, ..sizes }
}

fn lapse(old: &ContainerSizes, status: &WorkloadStatus) -> Option<String> {
    let new = status.containers.iter().find(|new| new.name == old.name && new.template != old.template)?;
    let alone = |size| Sizes::from_iter([(old.name.clone(), size)]);
    let was_learned = status.offers.iter().find(|offer| offer.container == old.name).filter(|offer| offer.is_learned());
    let (what, size) = match (&old.kept, was_learned) {
        (Some(_), _) => ("kept", old.chosen()),
        (None, Some(offer)) => ("learned", offer.size),
        (None, None) => return None,
    };
    Some(format!(
        "The template has changed ({}), so the {what} size has lapsed ({}).",
        alone(new.template).describe_from(&alone(old.template)),
        alone(size).describe_from(&alone(old.template))
    ))
}

pub fn take_in_usage(container: &mut ContainerSizes, pods: &Pods, now: Time) {
    let reports = reports(pods, container);
    let all: Vec<_> = reports.iter().map(|report| report.usage).collect();
    remember_peaks(container, &all, now);

    let kills = all.iter().fold(0_u32, |sum, usage| sum.saturating_add(usage.kills));
    // A node's clock may be ahead, and must not hide the kills that follow.
    let kill_times = || all.iter().filter_map(|usage| usage.last_kill_at).filter(|at| *at <= now);
    let new_kills = kill_times().filter(|at| Some(*at) > container.last_kill_at).count();
    container.kills = kills.max(container.kills.saturating_add(new_kills.try_into().unwrap_or(u32::MAX)));
    container.last_kill_at = kill_times().max().max(container.last_kill_at);

    remember_rescues(&mut container.rescues, &all, now);

    let of_image: Vec<_> = reports.iter().filter(|report| report.has_present_image).collect();
    if !of_image.is_empty() {
        let is_sized = |name: &&str| of_image.iter().all(|report| report.usage.sized.iter().any(|sized| sized == name));
        container.sized = [MilliCpu::NAME, Bytes::NAME].into_iter().filter(is_sized).map(Into::into).collect();
    }
    advise(&mut container.learned.advice, &reports);
}

/// What one Pod's agent says about one container.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub pod: &'a String,
    pub usage: &'a ContainerUsage,
    pub is_leaving: bool,
    pub has_present_image: bool,
    /// It has been watched for the policy's `learn`, or for the whole run of a Job.
    has_learned: bool,
}

/// Those of the Pods that come from the present template.
pub fn reports<'a>(pods: &Pods<'a>, container: &ContainerSizes) -> Vec<Report<'a>> {
    let report = |(pod, is_leaving): (&'a PodMetadata, bool)| {
        let mut replicas = pod.replicas.iter();
        let replica = replicas.find(|it| (&it.name, it.template) == (&container.name, container.template))?;
        let usage = replica.usage.as_deref()?;
        let has_run_to_its_end = is_leaving && !pod.is_terminating && pod.is_owned_by("Job");
        Some(Report {
            pod: &pod.id.name,
            usage,
            is_leaving,
            has_present_image: replica.image == container.image,
            has_learned: usage.learned || has_run_to_its_end,
        })
    };
    let live = pods.live.iter().map(|pod| (*pod, false));
    live.chain(pods.leaving.iter().map(|pod| (*pod, true))).filter_map(report).collect()
}

fn remember_peaks(container: &mut ContainerSizes, reports: &[&ContainerUsage], now: Time) {
    let before = (container.peak.memory, container.start_peak, container.needed_limit);
    let are_old = !reports.is_empty() && now.since(container.peaks_at) >= PEAKS_LAST;
    if are_old {
        (container.peak, container.start_peak, container.start_cpu, container.needed_limit) = Default::default();
    }
    for usage in reports {
        raise(&mut container.peak.cpu, usage.peak.cpu);
        raise(&mut container.peak.memory, usage.peak.memory);
        raise(&mut container.start_peak, usage.start_peak);
        if let Some(start_cpu) = usage.start_cpu {
            raise(container.start_cpu.get_or_insert(start_cpu), start_cpu);
        }
        container.needed_limit = container.needed_limit.max(usage.needed_limit);
    }
    if are_old || before != (container.peak.memory, container.start_peak, container.needed_limit) {
        container.peaks_at = now;
    }
}

/// What a Pod says of a rescue replaces what was known of it.
fn remember_rescues(rescues: &mut Vec<RescueRecord>, reports: &[&ContainerUsage], now: Time) {
    let reported = reports.iter().flat_map(|usage| &usage.rescues).filter(|rescue| rescue.at <= now + CLOCK_SKEW);
    let by_time: BTreeMap<_, _> = rescues.iter().chain(reported).map(|rescue| (rescue.at, *rescue)).collect();
    *rescues = by_time.values().skip(by_time.len().saturating_sub(RescueRecord::MOST)).copied().collect();
}

fn raise<U: Unit>(peak: &mut U, new: U) {
    if new > peak.share(21, 20) {
        *peak = new;
    }
}

/// A Pod that is still learning can raise the advice, and cannot lower it.
pub fn advise(advice: &mut Quantities, reports: &[Report]) {
    advise_on::<MilliCpu>(advice, reports);
    advise_on::<Bytes>(advice, reports);
}

fn advise_on<U: Unit>(advice: &mut Quantities, reports: &[Report]) {
    let of_image = || reports.iter().filter(|report| report.has_present_image);
    let Some(highest) = of_image().filter_map(|report| U::of(report.usage.advice.requests)).max() else { return };
    let has_learned = of_image().any(|report| report.has_learned);
    let is_news = match U::of(*advice) {
        None => has_learned,
        Some(known) if highest > known => highest > known.share(11, 10).max(known + U::part(NOISE)),
        Some(known) => has_learned && highest < known.share(4, 5).min(known - U::part(NOISE)),
    };
    if is_news {
        *U::slot(advice) = Some(highest);
    }
}
