//! The lowest memory limit that the agent chooses by itself.

use crate::decide::rescue::gauge::leftover;
use crate::decide::step::{Input, least_limit};
use crate::decide::usage::margin::{calm_limit, safe_limit};
use crate::model::{Bytes, Container};

/// It is no less than the least limit, a safe shrink can reach it, and it is not about to be rescued. `None` for a
/// container that has not been sampled yet.
pub fn least_memory(input: &Input, container: &Container) -> Option<Bytes> {
    Some(above_use(input, container)?.max(least_limit::of(input, container)))
}

/// The same for a request that moves without its limit. A start may go above it, and is not killed for that.
pub fn least_request(input: &Input, container: &Container) -> Option<Bytes> {
    Some(above_use(input, container)?.max(least_limit::for_settings(input, container)))
}

/// Dirty pages count here, because a program that writes in bursts would be slowed without room for them.
fn above_use(input: &Input, container: &Container) -> Option<Bytes> {
    let peak = input.histories.memory(&container.name)?.peak(input.config.shrink.history, input.now);
    let calm = input.settings.rescues(input.pod).then(|| calm_limit(peak + leftover(input)));
    Some(safe_limit(peak).max(calm.unwrap_or_default()))
}
