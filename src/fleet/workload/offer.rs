//! The sizes that new Pods are offered. A node may lie, so whatever was learned is held within the policy's bounds.

use crate::features::right_size::terms::start_cpu_request;
use crate::model::policy::workload::{ContainerSizes, Learned, Member, Offer, WorkloadStatus};
use crate::model::policy::{ByContainer, Mode, PodPolicy};
use crate::model::{
    Amounts, Bytes, EVERY_CONTAINER, Given, Hours, MilliCpu, Qos, Quantities, Resources, Size, SizeBounds,
    TemplateRecord, Typed, Unit,
};

/// Whether the advice was learned from the image that a new Pod has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Image {
    Watched,
    Other,
}

pub fn block<T: Copy>(blocks: &ByContainer<T>, container: &str) -> Option<T> {
    blocks.get(container).or(blocks.get(EVERY_CONTAINER)).map(|sourced| sourced.block)
}

/// The highest requests that what other Pods have needed may lead to.
pub fn most(container: &ContainerSizes, policy: &PodPolicy) -> Amounts {
    let max = block(&policy.right_size, &container.name).unwrap_or_default().max;
    let ceilings = block(&policy.rescue, &container.name).unwrap_or_default().max;
    let chosen = container.chosen();
    let top = chosen.limits.or(chosen.requests).amounts();
    Amounts { cpu: highest(top.cpu, max.cpu, ceilings.cpu), memory: highest(top.memory, max.memory, ceilings.memory) }
}

/// `top` is the chosen limit or, without one, the chosen request.
fn highest<U: Typed>(top: U, max: Option<Size<U>>, ceiling: Option<Size<U>>) -> U {
    max.map_or(ceiling.map_or(top, |ceiling| ceiling.of(top)).max(top + top), |max| max.of(top))
}

/// For each container, the offer for its present image comes before that for any other.
pub fn all(status: &WorkloadStatus, policy: &PodPolicy) -> Vec<Offer> {
    let mut offers = Vec::new();
    for learner in learners(status, policy) {
        let container = learner.container;
        let (watched, other) = (learner.size(Image::Watched), learner.size(Image::Other));
        if watched != other {
            offers.push(learner.offer(Some(&container.image), watched));
        }
        if other != (container.template, None) {
            offers.push(learner.offer(None, other));
        }
    }
    offers
}

/// One for each member that has been watched for long enough. It is made even where it is the template's size, because
/// the common offer would take its place.
pub fn for_members(status: &WorkloadStatus, policy: &PodPolicy) -> Vec<Offer> {
    let mut offers = Vec::new();
    // Only the common offers are checked against quotas, and withdrawn.
    let new_pod = status.new_pod();
    for common in learners(status, policy) {
        let checked = new_pod.of(&common.container.name);
        let [requests, limits] = [checked.requests, checked.limits].map(Quantities::amounts);
        let members = common.container.members.iter().filter(|member| !member.learned.advice.is_empty());
        for Member { pod, learned } in members {
            let is_moving = status.last_move.as_ref().is_some_and(|last| last.pod == *pod);
            let needs = if is_moving { common.needs } else { Quantities::default() };
            // Its own advice covers its own starts.
            let learner = Learner { learned, needs, takes_share: true, start_peak: Bytes::ZERO, ..common };
            let offer = learner.offer(Some(&common.container.image), learner.size(Image::Watched));
            if offer.size.requests.amounts().fits_in(requests) && offer.size.limits.amounts().fits_in(limits) {
                offers.push(Offer { pod: Some(pod.clone()), ..offer });
            }
        }
    }
    let is_any_learned = offers.iter().any(Offer::is_learned) || status.offers.iter().any(Offer::is_learned);
    if is_any_learned { offers } else { Vec::new() }
}

fn learners<'a>(status: &'a WorkloadStatus, policy: &'a PodPolicy) -> impl Iterator<Item = Learner<'a>> {
    let is_guaranteed = Qos::of(&status.templates()) == Qos::Guaranteed;
    let containers = status.containers.iter().filter(|container| !container.init && !container.unproven);
    containers.map(move |container| Learner {
        container,
        learned: &container.learned,
        takes_share: container.members.is_empty(),
        start_peak: container.start_peak,
        needs: status.last_move.as_ref().and_then(|last| last.needs.get(&container.name)).copied().unwrap_or_default(),
        policy,
        is_guaranteed,
        is_pinned: status.pod_owner == "DaemonSet",
    })
}

/// One container, and what bounds its learned size.
#[derive(Clone, Copy)]
struct Learner<'a> {
    container: &'a ContainerSizes,
    learned: &'a Learned,
    /// The common offer of a StatefulSet is for its largest member, and not for the one with the lowest share.
    takes_share: bool,
    start_peak: Bytes,
    /// Those of the replacement for a Pod that is being moved.
    needs: Quantities,
    policy: &'a PodPolicy,
    is_guaranteed: bool,
    /// Each Pod has one node to go to, and what another node's Pod has needed may not fit there.
    is_pinned: bool,
}

impl Learner<'_> {
    fn offer(&self, image: Option<&String>, (size, cpu_once_started): (Resources, Option<MilliCpu>)) -> Offer {
        let ContainerSizes { name, template, kept, .. } = self.container;
        let chosen = self.container.chosen();
        let given = Some(Given { size, chosen });
        Offer {
            container: name.clone(),
            pod: None,
            image: image.cloned(),
            template: *template,
            chosen,
            size,
            cpu_once_started,
            guaranteed: self.is_guaranteed,
            record: TemplateRecord { given, kept: kept.clone(), ..TemplateRecord::new(name, *template) }.to_line(),
        }
    }

    /// The size to start with, and the lower CPU request that is to follow the start.
    fn size(&self, image: Image) -> (Resources, Option<MilliCpu>) {
        let ContainerSizes { name, start_cpu, needed_limit, .. } = self.container;
        let Learned { advice, share, hours } = self.learned;
        let share = if self.takes_share && !advice.is_empty() { *share } else { Quantities::default() };
        let chosen = self.container.chosen();
        // Only the advice may raise a limit, because it leaves alone one that the program reads.
        let under_limit = chosen.limits.memory.map(|limit| limit - Bytes::GRAIN);
        let start_peak = under_limit.into_iter().fold(self.start_peak.share(9, 8), Bytes::min);
        let sizing = block(&self.policy.right_size, name).unwrap_or_default();
        let ceilings = block(&self.policy.rescue, name).unwrap_or_default().max;
        let cpu = Lesson {
            advice: share.cpu.or(advice.cpu),
            needed_limit: None,
            may_fall: image == Image::Watched,
            bounds: [sizing.min.cpu, sizing.max.cpu, ceilings.cpu],
        };
        let memory = Lesson {
            advice: share.memory.or(advice.memory.map(|advice| advice.max(start_peak))),
            needed_limit: *needed_limit,
            // In a Guaranteed Pod the limit would fall too, with no reserve behind it yet.
            may_fall: image == Image::Watched && !self.is_guaranteed,
            bounds: [sizing.min.memory, sizing.max.memory, ceilings.memory],
        };
        let mut size = chosen;
        self.apply::<MilliCpu>(cpu, &mut size);
        self.apply::<Bytes>(memory, &mut size);

        let for_start = start_cpu_request(*start_cpu, chosen, self.is_guaranteed);
        // A start that needs no more than the program does at other times is in the node's forecast, as those are.
        let is_ordinary = share.cpu.is_some() && start_cpu.is_some_and(|need| need <= highest_cpu(hours).share(5, 4));
        let once_started = size.requests.cpu.filter(|request| *request < for_start && !is_ordinary);
        if once_started.is_some() {
            size.set(Some(for_start), size.limits.cpu.max(chosen.limits.cpu));
        }
        (size, once_started)
    }

    fn is_right_sized<U: Unit>(&self) -> bool {
        let ContainerSizes { name, sized, .. } = self.container;
        block(&self.policy.right_size, name).is_some_and(|block| block.mode() == Mode::Apply && block.covers::<U>())
            && self.policy.scalers_of::<U>(name).next().is_none()
            && sized.iter().any(|resource| resource == U::NAME)
    }

    fn apply<U: Typed>(&self, lesson: Lesson<U>, size: &mut Resources) {
        let is_kept = self.container.kept.as_ref().is_some_and(|kept| kept.size.pair::<U>() != (None, None));
        let (Some(own_request), own_limit) = size.pair::<U>() else { return };
        if is_kept {
            return;
        }
        let [min, max, ceiling] = lesson.bounds;
        let own_top = own_limit.unwrap_or(own_request);
        let most = highest(own_top, max, ceiling);
        let ceiling = ceiling.map_or(own_top, |ceiling| ceiling.of(own_top));
        let is_right_sized = self.is_right_sized::<U>();
        let least = min.map_or(own_request.share(1, 10), |min| min.of(own_request));
        let least = if lesson.may_fall { least } else { least.max(own_request) };
        let ranges: Vec<SizeBounds> = self.policy.limit_ranges.iter().copied().map(Into::into).collect();
        let allowed = |value: U| ranges.iter().filter_map(|range| U::of(range.max)).fold(value, U::min);
        let least = ranges.iter().filter_map(|range| U::of(range.min)).fold(least, U::max);

        let for_move = U::of(self.needs).map(|need| need.max(lesson.advice.unwrap_or(own_request)));
        let advice = for_move.or(lesson.advice).filter(|_| is_right_sized);
        // Where nothing bounds the request on a node, a replacement may have what its Pod has had there.
        let most = if max.is_none() && own_limit.is_none() { most.max(for_move.unwrap_or_default()) } else { most };
        let request = advice.map_or(own_request, |advice| allowed(advice.min(most)).max(least));
        let request = if self.is_pinned { request.min(own_request) } else { request };
        let Some(own_limit) = own_limit else { return size.set(Some(request), None) };
        let top = allowed(if is_right_sized { most.max(ceiling) } else { ceiling });
        let needed = lesson.needed_limit.map(|needed| needed.min(top)).filter(|needed| *needed > own_limit);
        if self.is_guaranteed {
            let both = request.max(needed.filter(|_| !self.is_pinned).unwrap_or_default());
            return size.set(Some(both), Some(both));
        }
        let for_request =
            (request >= own_limit && request > own_request).then(|| allowed(request.share(9, 8).min(most)));
        let limit = own_limit.max(needed.max(for_request).unwrap_or_default());
        // A request that reached its limit could change the QoS class.
        let request = request.min((limit - U::GRAIN).max(own_request));
        let for_ratio = ranges.iter().filter_map(|range| Some(limit.in_ratio(U::THOUSAND, U::of(range.ratio)?)));
        size.set(Some(for_ratio.fold(request, U::max).min(limit)), Some(limit));
    }
}

fn highest_cpu(hours: &Hours) -> MilliCpu {
    hours.iter().map(|(_, peak)| peak.cpu).max().unwrap_or_default()
}

/// What has been learned about one resource.
#[derive(Clone, Copy)]
struct Lesson<U> {
    advice: Option<U>,
    needed_limit: Option<U>,
    may_fall: bool,
    /// Right-sizing's `min` and `max`, and the rescue's ceiling.
    bounds: [Option<Size<U>>; 3],
}
