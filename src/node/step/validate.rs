//! Finds the mistakes in a resize that can be named without asking the API server.

use crate::model::{
    Bytes, EVERY_CONTAINER, MilliCpu, POD_LEVEL, Pod, Qos, Resources, SizeRules, Sizes, Unit, resources_map, text,
};

/// Reads a resources map that is about `pod`.
pub fn read(pod: &Pod, input: &str) -> Result<Sizes, String> {
    let sizes = resources_map::parse(input)?;
    names(pod, sizes.keys())?;
    Ok(sizes)
}

/// The same for a map that may have factors, and an entry for every container.
pub fn read_rules(pod: &Pod, input: &str) -> Result<SizeRules, String> {
    let rules = resources_map::parse_rules(input)?;
    names(pod, rules.keys().filter(|name| *name != EVERY_CONTAINER))?;
    Ok(rules)
}

fn names<'a>(pod: &Pod, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    match names.find(|name| pod.container(name).is_none()) {
        Some(name) if name == POD_LEVEL => {
            Err("the Pod has no size of its own (spec.resources); name a container".into())
        }
        Some(name) => {
            let known = text::list(pod.containers.iter().map(|container| &container.name));
            Err(format!("the Pod has no container \"{}\"; it has {known}", text::plain(name, 64)))
        }
        None => Ok(()),
    }
}

/// The Pod's sizes after a user's `changes`. A request that the agent has set, and that they leave out, follows a lower limit.
pub fn users_target(pod: &Pod, changes: &Sizes, baseline: &Sizes) -> Result<Sizes, String> {
    fn follow<U: Unit>(change: &mut Resources, present: Resources, chosen: Resources) {
        if let (None, limit) = change.pair::<U>() {
            change.set(following(present, chosen, limit), limit);
        }
    }
    let spec = pod.spec();
    let mut changes = changes.clone();
    for (name, change) in changes.iter_mut().filter(|(name, _)| !spec.is_tied(name)) {
        follow::<MilliCpu>(change, spec.of(name), baseline.of(name));
        follow::<Bytes>(change, spec.of(name), baseline.of(name));
    }
    target(pod, &changes)
}

/// The Pod's sizes after `changes`.
pub fn target(pod: &Pod, changes: &Sizes) -> Result<Sizes, String> {
    names(pod, changes.keys())?;
    let spec = pod.spec();
    let target = spec.with(changes);
    let (from, to) = (Qos::of(&spec), Qos::of(&target));
    if from != to {
        let remedy = match (from, to) {
            (Qos::Guaranteed, _) => "give requests and limits the same values",
            (Qos::BestEffort, _) => "re-create the Pod with requests",
            _ => "keep a request below its limit",
        };
        return Err(format!(
            "it would change the QoS class from {from} to {to}, which a running Pod cannot do; {remedy}"
        ));
    }
    in_order(&target)?;
    enclosed::<MilliCpu>(pod, &target)?;
    enclosed::<Bytes>(pod, &target)?;
    Ok(target)
}

/// The Pod's own size has to hold its containers'.
fn enclosed<U: Unit>(pod: &Pod, sizes: &Sizes) -> Result<(), String> {
    let (least_request, least_limit) = pod.least_pod_level::<U>(sizes);
    let resource = U::NAME;
    match sizes.of(POD_LEVEL).pair::<U>() {
        (Some(request), _) if request < least_request => Err(format!(
            "the Pod's own {resource} request, {request}, would be under its containers', which are {least_request} together"
        )),
        (_, Some(limit)) if limit < least_limit => Err(format!(
            "the Pod's own {resource} limit, {limit}, would be under a container's, which is {least_limit}"
        )),
        _ => Ok(()),
    }
}

/// No request may be above its limit.
pub fn in_order(sizes: &Sizes) -> Result<(), String> {
    for (name, resources) in sizes.iter() {
        ordered::<MilliCpu>(name, *resources)?;
        ordered::<Bytes>(name, *resources)?;
    }
    Ok(())
}

fn ordered<U: Unit>(container: &str, resources: Resources) -> Result<(), String> {
    match resources.pair::<U>() {
        (Some(request), Some(limit)) if request > limit => Err(format!(
            "the {} request of {container}, {request}, would be above its limit, {limit}; change both",
            U::NAME
        )),
        _ => Ok(()),
    }
}

/// Where a request goes that the agent has set, if a new `limit` leaves it no room.
pub fn following<U: Unit>(present: Resources, chosen: Resources, limit: Option<U>) -> Option<U> {
    let request = U::of(present.requests).filter(|request| Some(*request) != U::of(chosen.requests))?;
    limit.filter(|limit| request >= *limit).map(just_under)
}

/// A request that reached its limit could change the QoS class.
pub fn just_under<U: Unit>(limit: U) -> U {
    (limit - U::GRAIN).max(U::GRAIN).min(limit)
}
