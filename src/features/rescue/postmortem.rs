//! The event about an OOM kill, which says why no rescue prevented it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::raisable;
use super::raisable::Raisable;
use super::reach_probe::ReachProbe;
use crate::model::policy::PauseLevel;
use crate::model::{
    Amounts, Bytes, Condition, Container, Event, Quantities, Resources, Sizes, Time, Verdict, counted_events,
};
use crate::node::step::Input;
use crate::node::usage::kills::{Exhausted, Kill};

/// What held a rescue up this long ago can still be the cause of a kill, because the tripwire delays it.
const RECENT: Duration = Duration::from_secs(45);
/// A kill by a limit that the kubelet has written is seen within this time.
const JUST_NOW: Duration = Duration::from_secs(5);

/// What has lately stood in the way of one Pod's rescues.
#[derive(Debug, Default)]
pub struct Postmortem {
    /// When each container last got less than it needed for lack of free memory.
    node_was_full: BTreeMap<String, Time>,
    /// The last condition of a rescue that had to wait or failed.
    held_up: Option<(Verdict, Time)>,
    /// When the kubelet was last late with a spec, while a rescue was ahead of it.
    kubelet_was_late: Option<Time>,
    /// By container: the last fall of the memory limit that its user chose.
    shrinks: BTreeMap<String, Shrink>,
}

#[derive(Clone, Copy, Debug)]
struct Shrink {
    from: Bytes,
    to: Bytes,
    at: Time,
}

impl Postmortem {
    pub fn node_is_full_for(&mut self, container: String, now: Time) {
        self.node_was_full.insert(container, now);
    }

    pub fn kubelet_is_late(&mut self, now: Time) {
        self.kubelet_was_late = Some(now);
    }

    pub fn baseline_changed(&mut self, old: &Sizes, new: &Sizes, now: Time) {
        for (name, size) in new.iter() {
            match old.of(name).limits.memory.zip(size.limits.memory) {
                Some((from, to)) if to < from => _ = self.shrinks.insert(name.clone(), Shrink { from, to, at: now }),
                Some((from, to)) if to > from => _ = self.shrinks.remove(name),
                _ => {}
            }
        }
    }

    /// The shrink that has left the container with no more than `limit`, by itself or through its ceiling.
    fn shrink_behind(&self, container: &Container, limit: Bytes, input: &Input) -> Option<String> {
        let Shrink { from, to, at } = *self.shrinks.get(&container.name)?;
        let most = |chosen: Bytes| {
            let size = Resources { limits: Quantities { cpu: None, memory: Some(chosen) }, ..container.spec };
            let ceiling = input.settings.max(container).and_then(|max| max.value.of(size).limits.memory);
            chosen.max(ceiling.unwrap_or_default())
        };
        let ago = humantime::format_duration(Duration::from_secs(input.now.since(at).as_secs()));
        let also = if most(to) > to { " Its ceiling fell with it." } else { "" };
        (most(to) <= limit && limit < most(from)).then(|| {
            format!("A resize lowered its limit from {from} to {to}, {ago} ago.{also} Raise that limit again.")
        })
    }

    /// Takes in the condition of a rescue's request.
    pub fn note(&mut self, verdict: &Verdict, now: Time) {
        let is_held_up = matches!(verdict.reason.condition(), Condition::Pending | Condition::Failed);
        self.held_up = is_held_up.then(|| (verdict.clone(), now));
    }

    /// One for each kill that users have yet to hear of.
    /// `obstacle` is what keeps the agent from resizing the Pod.
    pub fn events(
        &self,
        input: &Input,
        probe: &ReachProbe,
        obstacle: Option<&str>,
        allocatable: Amounts,
    ) -> Vec<Event> {
        let pod_limit = input.pod.pod_level().and_then(|own| own.spec.limits.memory);
        let event = |(name, kill): (&String, &Kill)| {
            let container = kill.limiter(input.pod, input.pod.container(name)?);
            let message = match (kill.reached(), kill.exhausted) {
                (Some(limit), _) => {
                    let cause = match obstacle {
                        Some(obstacle) => format!("The agent cannot rescue this Pod. {obstacle}"),
                        None => self
                            .shrink_behind(container, limit, input)
                            .unwrap_or_else(|| self.cause(container, limit, input, probe, allocatable)),
                    };
                    let whose = if container.is_pod_level() { "its Pod's" } else { "a" };
                    let doubt = self.doubt(input.now);
                    format!("{name} was OOM-killed under {whose} memory limit of {limit}. {cause}{doubt}")
                }
                (None, Exhausted::Limit) if pod_limit.is_some() => {
                    format!("{name} was OOM-killed under its Pod's memory limit, which the agent does not resize.")
                }
                _ => format!("{name} was OOM-killed because the node itself ran out of memory, which no limit helps."),
            };
            Some(Event::warning(counted_events::OOM_KILLED, message))
        };
        input.kills.unreported().filter_map(event).collect()
    }

    /// The cgroup goes with the container, so nothing shows which limit it had last.
    fn doubt(&self, now: Time) -> &'static str {
        if self.kubelet_was_late.is_some_and(|at| now.since(at) < JUST_NOW) {
            " But the kubelet was late with a resize, so the real cause may be that it wrote an earlier, lower limit."
        } else {
            ""
        }
    }

    fn cause(&self, container: &Container, limit: Bytes, input: &Input, probe: &ReachProbe, node: Amounts) -> String {
        let name = &container.name;
        let Some(raisable) = Raisable::<Bytes>::of(input, container, probe.max(), node) else {
            return not_armed(container, input, probe);
        };
        let is_recent = |at: &Time| input.now.since(*at) < RECENT;
        let reach = probe.reach_of(&raisable);
        if limit >= raisable.ceiling {
            format!("That is its ceiling. Raise {} to allow more.", input.settings.max_origin(container))
        } else if reach.is_some_and(|reach| limit >= reach) && !probe.limitations().is_empty() {
            probe.limitations().join(" ")
        } else if self.node_was_full.get(name).is_some_and(is_recent) {
            "It got less than it needed, because the node has no memory to spare. Move it, or free memory there.".into()
        } else if let Some((verdict, _)) = self.held_up.as_ref().filter(|(_, at)| is_recent(at)) {
            format!("Its rescue was held up as {}: {}", verdict.reason, verdict.message)
        } else if input.pod.evades_quota() && reach.is_none_or(|reach| limit >= reach) {
            "Another resize of the Pod is Infeasible, and until it is cancelled no quota can be checked.".into()
        } else if input.unanswered_since.is_some() && reach.is_none() {
            "The API server did not answer, and no dry run had shown how far the limit may rise without it.".into()
        } else {
            too_fast(container, input)
        }
    }
}

fn too_fast(container: &Container, input: &Input) -> String {
    let has_tripwires = input.abilities.sets_temporary && input.config.rescue.tripwire;
    let why = if has_tripwires { "" } else { ", since this node has no tripwires" };
    let is_finished = container.is_finished || !input.pod.phase.is_live();
    let next = if is_finished { "Give it a higher limit from the start" } else { "Its next start gets a higher limit" };
    format!("Its memory grew faster than the agent could act{why}. {next}.")
}

fn not_armed(container: &Container, input: &Input, probe: &ReachProbe) -> String {
    let max = probe.max().of(&container.name);
    if input.settings.pause() >= Some(PauseLevel::All) {
        "Memory rescues are paused. `kubectl resize resume` ends that.".into()
    } else if max.limits.or(max.requests).memory.is_none() {
        format!("It has no memory ceiling. Give it one in {} to have it rescued.", input.settings.max_origin(container))
    } else if let Some(cause) = raisable::without_effect::<Bytes>(container, max, container.spec) {
        format!("Rescue is off for it: {cause}.")
    } else {
        "Rescue is off for it, because a VerticalPodAutoscaler owns its size, or the agent cannot list such objects."
            .into()
    }
}
