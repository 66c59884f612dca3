//! The events about ceilings that can have no effect.

use std::collections::BTreeMap;

use super::lever;
use crate::decide::status::warnings;
use crate::decide::step::Input;
use crate::decide::step::settings::Origin;
use crate::model::{Bytes, Event, MilliCpu, Sizes, counted_events};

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
            lever::without_effect::<MilliCpu>(container, max, chosen),
            lever::without_effect::<Bytes>(container, max, chosen).filter(|_| !is_way_back),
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
