//! The lowest memory limit that the agent chooses by itself.

use super::rescue::calm_limit;
use crate::decide::step::Input;
use crate::decide::usage::margin::safe_limit;
use crate::model::{Bytes, Container};

/// It is above the peak of the whole history, not about to be rescued, and no less than the program has sized its
/// heap for. `None` for a container that has not been sampled yet.
pub fn least_memory(input: &Input, container: &Container) -> Option<Bytes> {
    let peak = input.histories.memory(&container.name)?.peak(input.config.shrink.history, input.now);
    let mut least = safe_limit(peak);
    if input.pod.annotations.max.is_some() {
        least = least.max(calm_limit(peak));
    }
    if let Some(self_size) = &container.self_size {
        least = least.max(self_size.bytes);
    }
    Some(least)
}
