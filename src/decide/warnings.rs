//! Events that change no condition, each said once.

use std::collections::BTreeSet;

use super::margin::need;
use super::turn::{Context, Turn};
use crate::model::{Action, Event, Limit, Sizes, annotations, parse_duration};

/// Remembers which standing warnings have been given. One that lapses and comes back is given again.
#[derive(Debug, Default)]
pub struct Warnings(BTreeSet<String>);

impl Warnings {
    pub fn update(&mut self, standing: Vec<Event>, turn: &mut Turn) {
        let given = std::mem::replace(&mut self.0, standing.iter().map(|event| event.message.clone()).collect());
        turn.actions.extend(standing.into_iter().filter(|event| !given.contains(&event.message)).map(Action::Event));
    }
}

pub fn invalid(key: &str, cause: &str) -> Event {
    Event::warning("ResizeAnnotationInvalid", format!("{key} is ignored: {cause}."))
}

pub fn about_timeout(cx: &Context) -> Option<Event> {
    let cause = parse_duration(cx.pod.annotations.timeout.as_ref()?).err()?;
    Some(invalid(annotations::TIMEOUT, &cause))
}

/// A user may shrink below the peak of the whole history, but should know.
pub fn about_shrink(cx: &Context, previous: &Sizes, target: &Sizes) -> Vec<Event> {
    let window = cx.config.shrink.history;
    let mut events = Vec::new();
    for (name, resources) in target.iter() {
        let lowered = |new: &_| Limit::At(*new) < previous.of(name).limits.memory.into();
        let Some(limit) = resources.limits.memory.filter(lowered) else { continue };
        let own = cx.pod.container(name).and_then(|container| container.self_size.as_ref());
        if let Some(own) = own.filter(|own| own.bytes > limit) {
            let message = format!(
                "{name} sized its heap at start, with {}, and does not notice a lower limit. \
                 Under {limit} it may be OOM-killed as it grows; lower that setting and restart it.",
                own.setting
            );
            events.push(Event::warning("ResizeRisky", message));
        }
        let peak = cx.histories.get(name).map(|history| history.peak(window, cx.now));
        if let Some(peak) = peak.filter(|peak| need(*peak) > limit) {
            let (window, need) = (humantime::format_duration(window), need(peak));
            let message = format!(
                "Memory of {name} that cannot be reclaimed peaked at {peak} within the last {window}. \
                 Under {limit}, such a peak would get it OOM-killed; {need} is safe."
            );
            events.push(Event::warning("ResizeRisky", message));
        }
    }
    events
}
