//! How long a request's last fence has to stand before the spec changes.

use std::time::Duration;

use crate::decide::actuate::actuator::Actuator;
use crate::decide::step::Input;
use crate::decide::step::rules::Window;
use crate::model::{ShrinkConfig, Source};

/// The hold adds some seconds to what has been seen of the heap. A history that is longer by as much, and in which the
/// heap stayed far from the target, says more.
pub fn needed(source: Source, actuator: &Actuator, input: &Input) -> Duration {
    let ShrinkConfig { observe, hold, .. } = input.config.shrink;
    // A config that asks for a longer hold, or has less history to offer for it, gets its hold. So do the agent's own
    // shrinks, which nobody waits for, and which find the hot cache during it.
    let usual = ShrinkConfig::default();
    let may_be_skipped = source == Source::Request && hold <= usual.hold && observe >= usual.observe;
    let evidence = input.evidence(Window::Observe);
    let is_proven =
        || actuator.shrink_targets().all(|(scope, target)| evidence.has_ample_room(scope, target, observe + hold));
    if may_be_skipped && is_proven() { Duration::ZERO } else { hold }
}
