//! Events that change no condition, each recorded once.

use std::collections::BTreeSet;

use super::risks;
use crate::model::{Event, Pod, Sizes, annotations, counted_events, parse_duration};
use crate::node::step::{Input, Plan};
use crate::node::usage::history::History;
use crate::node::usage::thrashing::Episode;

/// A longer event is cut short.
const MAX_MESSAGE: usize = 1000;

/// The messages of the warnings that hold now. A warning that lapses and comes back is recorded again.
#[derive(Debug, Default)]
pub struct Warnings(BTreeSet<String>);

impl Warnings {
    pub fn update(&mut self, holding: Vec<Event>, out: &mut Plan) {
        let messages = holding.iter().map(|event| event.message.clone()).collect();
        let recorded = std::mem::replace(&mut self.0, messages);
        for event in holding.into_iter().filter(|event| !recorded.contains(&event.message)) {
            out.events.push(event);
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

pub fn about_annotations(input: &Input) -> impl Iterator<Item = Event> {
    let of_names = input.pod.annotation_mistakes.iter().map(|mistake| invalid(&mistake.key, &mistake.cause));
    of_names.chain(input.settings.mistakes().iter().map(|(key, cause)| invalid(key, cause)))
}

/// A user may make a risky shrink, but should know. Its risks share one event, as far as they fit.
pub fn about_shrink(input: &Input, previous: &Sizes, target: &Sizes) -> Vec<Event> {
    let mut messages: Vec<String> = Vec::new();
    for risk in risks::all(input, previous, target).all() {
        match messages.last_mut() {
            Some(message) if message.len() + risk.len() < MAX_MESSAGE => message.extend([" ", &risk]),
            _ => messages.push(risk),
        }
    }
    messages.into_iter().map(|message| Event::warning("ResizeRisky", message)).collect()
}

/// One for each container that is thrashing. Its text stays the same for the whole episode.
pub fn about_thrashing<'a>(input: &Input<'a>) -> impl Iterator<Item = Event> + use<'a> {
    input.histories.iter().filter_map(|(name, history): (_, &History)| {
        let Episode { limit, reread_per_second, stalled_percent } = history.thrashing().episode()?;
        let stalls = stalled_percent.map(|percent| format!(", and waits for memory {percent}% of the time"));
        let message = format!(
            "{name} is thrashing under its memory limit of {limit}: it reads back {} of evicted page cache each \
             second{}. A rescue does not grow a limit for page cache, so raise the limit yourself.",
            reread_per_second.approx(),
            stalls.unwrap_or_default()
        );
        Some(Event::warning(counted_events::THRASHING, message))
    })
}
