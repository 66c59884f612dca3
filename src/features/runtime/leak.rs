//! Finds a heap whose lowest level has risen in each hour, for hours.

use std::time::Duration;

use super::advice;
use super::subject::Subject;
use crate::model::{Bytes, Container, ContainerRuntime, Event, Hour, Leak, Mark, Time, counted_events, millis};
use crate::node::step::least_limit::Known;

const LEAST_SPAN: Duration = Duration::from_hours(6);
/// A JVM shows its live heap only in the hours in which it collects old objects.
const LEAST_STEPS: u32 = 3;
const LEAST_RISE: Bytes = Bytes::mib(16);
/// A ceiling that is further away is likely to come after the next rollout.
const HORIZON: Duration = Duration::from_hours(7 * 24);

/// The hourly floors of one run.
#[derive(Debug, Default)]
pub struct Rise {
    /// The lowest level of the present hour so far, and when that hour began.
    open: Option<Mark>,
    /// The first floor of the rise and its last, and the number of steps between them.
    streak: Option<(Mark, Mark, u32)>,
    highest: Bytes,
    is_suspect: bool,
}

impl Rise {
    /// Returns whether it has just come to look like a leak.
    pub fn record(&mut self, level: Bytes, now: Time) -> bool {
        let closed = self.open.take_if(|open| now.since(open.at) >= Hour::LENGTH);
        let open = self.open.get_or_insert(Mark { bytes: level, at: now });
        open.bytes = open.bytes.min(level);
        closed.is_some_and(|floor| self.close_hour(Mark { bytes: floor.bytes.approx(), ..floor }))
    }

    fn close_hour(&mut self, floor: Mark) -> bool {
        // A daily cycle rises for hours too, but not above the day before.
        let is_record = floor.bytes > self.highest;
        self.highest = self.highest.max(floor.bytes);
        let Some((first, last, steps)) = self.streak.replace((floor, floor, 0)).filter(|_| is_record) else {
            return false;
        };
        let pace =
            |from: Mark| (floor.bytes - from.bytes).scaled(millis(Hour::LENGTH), millis(floor.at.since(from.at)));
        // A cache that fills slows down as it does.
        if pace(last) < pace(first).scaled(1, 2) {
            return false;
        }
        self.streak = Some((first, floor, steps + 1));
        let is_large = floor.bytes - first.bytes >= first.bytes.scaled(1, 10).max(LEAST_RISE);
        self.is_suspect = is_large && steps + 1 >= LEAST_STEPS && floor.at.since(first.at) >= LEAST_SPAN;
        self.is_suspect
    }

    /// The leak, unless it has been told, or the heap is only growing into what it was given.
    pub fn take_leak(&mut self, known: &ContainerRuntime, container: &Container, subject: Subject) -> Option<Leak> {
        let is_untold = known.leak.is_none();
        let (from, to, _) = self.streak.filter(|_| std::mem::take(&mut self.is_suspect) && is_untold)?;
        let cap = known.cap.as_ref().filter(|_| known.heap.is_some());
        let ceiling = if let Some(cap) = cap {
            cap.bytes
        } else if to.bytes <= (Known { runtime: Some(known), ..Known::from_spec(container) }).for_settings() {
            return None;
        } else {
            subject.ceiling(container).unwrap_or(subject.node.allocatable.memory)
        };
        let left = (ceiling - to.bytes).scaled(millis(to.at.since(from.at)), (to.bytes - from.bytes).0);
        let full_at = to.at + Duration::from_millis(left.0);
        (full_at.since(subject.now) < HORIZON).then_some(Leak { from, to, ceiling, full_at })
    }
}

pub fn event(name: &str, known: &ContainerRuntime, leak: Leak) -> Event {
    // The last floor is of an hour that has just ended.
    Event::warning(counted_events::LEAKING, advice::of_leak(name, known, leak, leak.to.at + Hour::LENGTH))
}
