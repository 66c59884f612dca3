//! The warning about a container that is short of page cache.

use crate::decide::step::Input;
use crate::decide::usage::history::History;
use crate::decide::usage::thrashing::Episode;
use crate::model::{Event, counted_events};

/// One for each container that is thrashing. Its text stays the same for the whole episode.
pub fn warnings<'a>(input: &Input<'a>) -> impl Iterator<Item = Event> + use<'a> {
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
