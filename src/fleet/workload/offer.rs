//! The sizes that new Pods are offered. A node may lie, so whatever was learned is held within the policy's bounds.

use crate::features::right_size::terms::start_cpu_request;
use crate::model::policy::workload::{ContainerSizes, Offer, WorkloadStatus};
use crate::model::policy::{ByContainer, Mode, PodPolicy};
use crate::model::{
    Bytes, EVERY_CONTAINER, Given, MilliCpu, Qos, Resources, Size, SizeBounds, TemplateRecord, Typed, Unit,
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

/// For each container, the offer for its present image comes before that for any other.
pub fn all(status: &WorkloadStatus, policy: &PodPolicy) -> Vec<Offer> {
    let is_guaranteed = Qos::of(&status.templates()) == Qos::Guaranteed;
    let mut offers = Vec::new();
    for container in status.containers.iter().filter(|container| !container.init && !container.unproven) {
        let learner = Learner { container, policy, is_guaranteed, is_pinned: status.pod_owner == "DaemonSet" };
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

/// One container, and what bounds its learned size.
struct Learner<'a> {
    container: &'a ContainerSizes,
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
        let ContainerSizes { name, advice, start_peak, start_cpu, needed_limit, .. } = self.container;
        let chosen = self.container.chosen();
        // Only the advice may raise a limit, because it leaves alone one that the program reads.
        let under_limit = chosen.limits.memory.map(|limit| limit - Bytes::GRAIN);
        let start_peak = under_limit.into_iter().fold(start_peak.share(9, 8), Bytes::min);
        let sizing = block(&self.policy.right_size, name).unwrap_or_default();
        let ceilings = block(&self.policy.rescue, name).unwrap_or_default().max;
        let cpu = Lesson {
            advice: advice.cpu,
            needed_limit: None,
            may_fall: image == Image::Watched,
            bounds: [sizing.min.cpu, sizing.max.cpu, ceilings.cpu],
        };
        let memory = Lesson {
            advice: advice.memory.map(|advice| advice.max(start_peak)),
            needed_limit: *needed_limit,
            // In a Guaranteed Pod the limit would fall too, with no reserve behind it yet.
            may_fall: image == Image::Watched && !self.is_guaranteed,
            bounds: [sizing.min.memory, sizing.max.memory, ceilings.memory],
        };
        let mut size = chosen;
        self.apply::<MilliCpu>(cpu, &mut size);
        self.apply::<Bytes>(memory, &mut size);

        let for_start = start_cpu_request(*start_cpu, chosen, self.is_guaranteed);
        let once_started = size.requests.cpu.filter(|request| *request < for_start);
        if once_started.is_some() {
            size.set(Some(for_start), size.limits.cpu.max(chosen.limits.cpu));
        }
        (size, once_started)
    }

    fn is_right_sized<U: Unit>(&self) -> bool {
        let ContainerSizes { name, sized, .. } = self.container;
        block(&self.policy.right_size, name).is_some_and(|block| block.mode() == Mode::Apply && block.covers::<U>())
            && self.policy.scaler_of::<U>(name).is_none()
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
        let ceiling = ceiling.map_or(own_top, |ceiling| ceiling.of(own_top));
        let is_right_sized = self.is_right_sized::<U>();
        let most = max.map_or(ceiling.max(own_top + own_top), |max| max.of(own_top));
        let least = min.map_or(own_request.share(1, 10), |min| min.of(own_request));
        let least = if lesson.may_fall { least } else { least.max(own_request) };
        let ranges: Vec<SizeBounds> = self.policy.limit_ranges.iter().copied().map(Into::into).collect();
        let allowed = |value: U| ranges.iter().filter_map(|range| U::of(range.max)).fold(value, U::min);
        let least = ranges.iter().filter_map(|range| U::of(range.min)).fold(least, U::max);

        let advice = lesson.advice.filter(|_| is_right_sized);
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

/// What has been learned about one resource.
#[derive(Clone, Copy)]
struct Lesson<U> {
    advice: Option<U>,
    needed_limit: Option<U>,
    may_fall: bool,
    /// Right-sizing's `min` and `max`, and the rescue's ceiling.
    bounds: [Option<Size<U>>; 3],
}
