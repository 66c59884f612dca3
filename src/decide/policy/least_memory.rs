//! The lowest memory limit that the agent chooses by itself.

use crate::decide::rescue::gauge::leftover;
use crate::decide::step::Input;
use crate::decide::usage::margin::{calm_limit, safe_limit};
use crate::model::{Bytes, Container, Role};

/// It is above the peak of the whole history, not about to be rescued, and no less than the program has sized itself
/// for. `None` for a container that has not been sampled yet.
pub fn least_memory(input: &Input, container: &Container) -> Option<Bytes> {
    let peak = input.histories.memory(&container.name)?.peak(input.config.shrink.history, input.now);
    let mut least = safe_limit(peak);
    if input.settings.rescues(input.pod) {
        least = least.max(calm_limit(peak + leftover(input)));
    }
    Some(least.max(largest_setting(input, container).unwrap_or_default()))
}

/// The most memory that a setting has told the running program to take.
pub fn largest_setting(input: &Input, container: &Container) -> Option<Bytes> {
    if container.is_pod_level() {
        let lasting = input.pod.real_containers().filter(|each| each.role != Role::Init);
        return lasting.filter_map(|each| largest_setting(input, each)).reduce(|sum, setting| sum + setting);
    }
    let size_at_start = input.starts.get(&container.name).map_or(container.applied(), |start| start.size);
    let launch = input.extras.launches.get(&container.name);
    let settings = launch.into_iter().flat_map(|launch| launch.memory_settings(size_at_start));
    let own = container.self_size.as_ref().map(|size| size.bytes);
    settings.filter_map(|setting| setting.bytes.finite()).max().max(own)
}

/// What the container's next start needs, if the agent has seen its start-up and no rescue stands behind it.
pub fn least_for_start(input: &Input, container: &Container) -> Option<Bytes> {
    let max = input.settings.max(container).map(|max| max.value).unwrap_or_default();
    let has_ceiling = max.limits.memory.or(max.requests.memory).is_some();
    let start = input.starts.get(&container.name).filter(|start| !start.inferred && !has_ceiling)?;
    // While the history still has such a peak, the safe shrink goes by that.
    let recent = input.histories.memory(&container.name)?.peak(input.config.shrink.history, input.now);
    (start.peak > recent).then(|| safe_limit(start.peak))
}
