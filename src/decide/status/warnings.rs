//! Events that change no condition, each recorded once.

use std::collections::BTreeSet;

use crate::decide::step::{Input, Output};
use crate::decide::usage::margin::safe_limit;
use crate::model::{Event, Limit, Pod, Sizes, annotations, parse_duration};

/// The messages of the warnings that hold now. A warning that lapses and comes back is recorded again.
#[derive(Debug, Default)]
pub struct Warnings(BTreeSet<String>);

impl Warnings {
    pub fn update(&mut self, holding: Vec<Event>, out: &mut Output) {
        let messages = holding.iter().map(|event| event.message.clone()).collect();
        let recorded = std::mem::replace(&mut self.0, messages);
        for event in holding.into_iter().filter(|event| !recorded.contains(&event.message)) {
            out.event(event);
        }
    }
}

pub fn invalid(key: &str, cause: &str) -> Event {
    Event::warning("ResizeAnnotationInvalid", format!("{key} is ignored: {cause}."))
}

pub fn about_timeout(pod: &Pod) -> Option<Event> {
    let cause = parse_duration(pod.annotations.timeout.as_ref()?).err()?;
    Some(invalid(annotations::TIMEOUT, &cause))
}

/// A user may shrink below the peak of the whole history, but should know.
pub fn about_shrink(input: &Input, previous: &Sizes, target: &Sizes) -> Vec<Event> {
    let window = input.config.shrink.history;
    let mut events = Vec::new();
    for (name, resources) in target.iter() {
        let old_limit = Limit::from(previous.of(name).limits.memory);
        let Some(limit) = resources.limits.memory.filter(|new| Limit::At(*new) < old_limit) else { continue };
        let self_size = input.pod.container(name).and_then(|container| container.self_size.as_ref());
        if let Some(self_size) = self_size.filter(|size| size.bytes > limit) {
            let message = format!(
                "{name} sized its heap at start, with {}, and does not notice a lower limit. \
                 Under {limit} it may be OOM-killed as it grows; lower that setting and restart it.",
                self_size.setting
            );
            events.push(Event::warning("ResizeRisky", message));
        }
        let peak = input.histories.memory(name).map(|memory| memory.peak(window, input.now));
        if let Some(peak) = peak.filter(|peak| safe_limit(*peak) > limit) {
            let message = format!(
                "Memory of {name} that cannot be reclaimed peaked at {peak} within the last {}. \
                 Under {limit}, such a peak would get it OOM-killed; {} is safe.",
                humantime::format_duration(window),
                safe_limit(peak)
            );
            events.push(Event::warning("ResizeRisky", message));
        }
    }
    events
}
