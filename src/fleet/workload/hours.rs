//! What changes all day: a workload's hourly peaks, its Pods' shares, and what each member of a StatefulSet needs.
//! These are written at a pace, so that a workload costs only a few writes a day.

use std::time::Duration;

use super::learn::{self, Pods, Report};
use super::offer;
use crate::features::right_size::horizon::Horizon;
use crate::model::policy::workload::{ContainerSizes, Learned, Member, WorkloadStatus};
use crate::model::policy::{PodMetadata, PodPolicy};
use crate::model::{Bytes, HandedHours, HandedSeries, Hours, MilliCpu, Time, Unit};
use crate::node::usage::profile::DAY;

const PACE: Duration = Duration::from_hours(3);
/// What should not wait may be written this far ahead of the pace, and so at most ten writes a day are paced.
const ADVANCE: Duration = Duration::from_hours(6);
/// The admission policy reads the whole object for each new Pod. Further members get what holds for all.
const MOST_MEMBERS: usize = 32;

/// How soon a change has to be in the status.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Routine,
    /// New Pods would be larger than those that they replace, or the hours of a Pod that leaves would be lost.
    Pressing,
    /// A Pod that leaves has needed more than its successor would get.
    AtOnce,
}

pub fn take_in(status: &mut WorkloadStatus, pods: &Pods, policy: &PodPolicy, has_members: bool, now: Time) {
    let mut containers = status.containers.clone();
    let mut urgency = Urgency::Routine;
    for container in &mut containers {
        let span = Horizon::kept_span(&offer::block(&policy.right_size, &container.name).unwrap_or_default());
        let reports = learn::reports(pods, container);
        urgency = urgency.max(update(&mut container.learned, &reports, span, now));
        if has_members {
            urgency = urgency.max(update_members(container, &reports, span, now));
        }
    }
    let due = status.hours_due_at.unwrap_or_default();
    let is_due = match urgency {
        Urgency::Routine => now >= due,
        Urgency::Pressing => now + ADVANCE >= due,
        Urgency::AtOnce => true,
    };
    if is_due && containers != status.containers {
        status.containers = containers;
        status.hours_due_at = Some(due.clamp(now, now + ADVANCE) + PACE);
    }
}

/// Takes in the past use that a user has handed over.
pub fn take_handed(status: &mut WorkloadStatus, handed: &HandedHours, policy: &PodPolicy, now: Time) {
    for HandedSeries { container, pod, hours } in &handed.series {
        let Some(container) = status.containers.iter_mut().find(|each| each.name == *container) else { continue };
        let span = Horizon::kept_span(&offer::block(&policy.right_size, &container.name).unwrap_or_default());
        container.learned.hours.extend(hours.recent(span, now));
        if let Some(member) = pod.as_ref().and_then(|pod| member(&mut container.members, pod)) {
            member.learned.hours.extend(hours.recent(span, now));
        }
    }
}

/// Whether the workload's hours reach a day further back than those that the Pod has reported, or have a higher peak
/// before them.
pub fn would_teach(hours: &Hours, pod: &PodMetadata, container: &str, horizon: Duration, now: Time) -> bool {
    let usage = pod.replicas.iter().find(|replica| replica.name == container).and_then(|it| it.usage.as_ref());
    let Some(own) = usage.map(|usage| &usage.hours) else { return false };
    let begins = own.iter().next().map_or(now, |(hour, _)| hour.start());
    let earlier: Hours = hours.recent(horizon, now).take_while(|(hour, _)| hour.start() < begins).collect();
    let reaches_back = earlier.iter().next().is_some_and(|(first, _)| begins.since(first.start()) >= DAY);
    reaches_back || !earlier.peak(horizon, now).fits_in(own.peak(horizon, now).share(21, 20))
}

/// A new one is added while there is room.
fn member<'a>(members: &'a mut Vec<Member>, pod: &String) -> Option<&'a mut Member> {
    if members.len() < MOST_MEMBERS && members.iter().all(|member| member.pod != *pod) {
        members.push(Member { pod: pod.clone(), learned: Learned::default() });
        members.sort_by(|one, other| one.pod.cmp(&other.pod));
    }
    members.iter_mut().find(|member| member.pod == *pod)
}

fn update(learned: &mut Learned, reports: &[Report], span: Duration, now: Time) -> Urgency {
    let mut urgency = update_share::<MilliCpu>(learned, reports).max(update_share::<Bytes>(learned, reports));
    let known: Hours = learned.hours.recent(span, now).collect();
    let nearly = known.peak(span, now).share(21, 20);
    let mut hours = known.clone();
    for Report { usage, is_leaving, .. } in reports {
        hours.extend(usage.hours.recent(span, now));
        if *is_leaving && !usage.hours.peak(span, now).fits_in(nearly) {
            urgency = Urgency::AtOnce;
        } else if *is_leaving && usage.hours.recent(span, now).any(|(hour, _)| known.at(hour).is_none()) {
            urgency = urgency.max(Urgency::Pressing);
        }
    }
    // Old hours are dropped only beside new ones, so a workload at rest costs no write.
    if hours != known {
        learned.hours = hours;
    }
    urgency
}

/// A node autoscaler plans a drain with the live requests, and loops if a replacement is larger. So the share follows
/// them down at once, and stays a little under them.
fn update_share<U: Unit>(learned: &mut Learned, reports: &[Report]) -> Urgency {
    let mut live = reports.iter().filter(|report| !report.is_leaving && report.has_present_image).peekable();
    if live.peek().is_none() {
        return Urgency::Routine;
    }
    let (known, lowest) = (U::of(learned.share), live.filter_map(|report| U::of(report.usage.share)).min());
    let urgency = match known.zip(lowest) {
        Some((known, lowest)) if (known..=known.share(6, 5)).contains(&lowest) => return Urgency::Routine,
        Some((known, lowest)) if lowest > known => Urgency::Routine,
        _ if known == lowest => Urgency::Routine,
        _ => Urgency::Pressing,
    };
    *U::slot(&mut learned.share) = lowest.map(|lowest| lowest.share(97, 100).min(lowest));
    urgency
}

fn update_members(container: &mut ContainerSizes, reports: &[Report], span: Duration, now: Time) -> Urgency {
    let members = &mut container.members;
    let is_reported = |member: &Member| reports.iter().any(|report| *report.pod == member.pod);
    members.retain(|member| is_reported(member) || member.learned.hours.recent(span, now).next().is_some());
    let mut urgency = Urgency::Routine;
    for report in reports {
        member(members, report.pod);
    }
    for Member { pod, learned } in members {
        let own: Vec<_> = reports.iter().copied().filter(|report| report.pod == pod).collect();
        let advice = learned.advice;
        learn::advise(&mut learned.advice, &own);
        urgency = urgency.max(update(learned, &own, span, now));
        if learned.advice != advice && own.iter().any(|report| report.is_leaving) {
            urgency = Urgency::AtOnce;
        }
    }
    urgency
}
