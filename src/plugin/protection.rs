//! Whether rescue, the guard and the boost are armed for a Pod, and up to what. Only the agent's own word counts as armed.

use std::time::SystemTime;

use serde::Serialize;

use crate::features::boost::reach;
use crate::model::annotations::{GUARD, IGNORE, MAX};
use crate::model::{Bytes, Container, MilliCpu, Pod, RescueStatus, Resources, Role, Sizes, Unit, text};
use crate::node::step::namespaces::LimitRanges;
use crate::node::step::ownership::Ownership;
use crate::node::step::pins::Pins;
use crate::node::step::settings::Settings;
use crate::node::step::support;

const PAUSED: &str = "It is paused.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Arming {
    /// The Pod does not ask for it.
    #[strum(to_string = "off")]
    Off,
    /// The Pod asks for it in vain.
    #[strum(to_string = "not armed")]
    NotArmed,
    /// The Pod asks for it, and no agent has said whether it works.
    #[strum(to_string = "not confirmed")]
    Unconfirmed,
    #[strum(to_string = "armed")]
    Armed,
    /// The Pod asks for it, nothing is in the way, and it needs no dry runs first.
    #[strum(to_string = "on")]
    On,
}

/// Where one kind of protection stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Protection {
    pub state: Arming,
    pub message: String,
}

impl Arming {
    fn because(self, message: &str) -> Protection {
        Protection { state: self, message: text::plain(message, 2000) }
    }
}

pub fn rescue(pod: &Pod, settings: &Settings) -> Protection {
    let ceilings = settings.ceilings(pod, &pod.baseline());
    let Some(first) = pod.containers.iter().find(|container| ceilings.contains_key(&container.name)) else {
        return match settings.mistakes().iter().find(|(key, _)| *key == MAX) {
            Some((_, cause)) => Arming::NotArmed.because(&format!("{MAX} has a mistake: {cause}.")),
            None if settings.pause().is_some() && pod.containers.iter().any(|it| settings.stated_max(it).is_some()) => {
                Arming::NotArmed.because(PAUSED)
            }
            None => Arming::Off.because(&format!("A policy or the annotation {MAX} switches it on.")),
        };
    };
    let origin = settings.max_origin(first);
    let unsupported = support::unsupported(pod).map(|verdict| verdict.message);
    if let Some(obstacle) = obstacle(pod).or(unsupported) {
        return Arming::NotArmed.because(&obstacle);
    }
    let Some(status) = pod.annotations.rescue.as_ref().and_then(|text| RescueStatus::parse(text, &pod.id.uid)) else {
        return Arming::Unconfirmed.because(&format!(
            "{origin} allows {}, but no agent has confirmed that. \
             The node may have no agent, or one that needs an upgrade.",
            describe_ceilings(&ceilings)
        ));
    };
    let mut values = Vec::new();
    for (name, reach) in status.reach.iter() {
        let present = pod.spec().of(name);
        values.extend(Reach::of::<Bytes>(name, present, *reach));
        values.extend(Reach::of::<MilliCpu>(name, present, *reach));
    }
    let state = if values.iter().any(|value| value.can_grow) { Arming::Armed } else { Arming::NotArmed };
    let mut sentences: Vec<_> = values.into_iter().map(|value| value.sentence).collect();
    sentences.extend(status.limited_by.iter().map(|cause| format!("{}.", cause.trim_end_matches('.'))));
    if sentences.is_empty() {
        sentences.push(format!("The agent can raise nothing under {origin}. The Pod's events say why."));
    }
    state.because(&sentences.join(" "))
}

pub fn guard(pod: &Pod, settings: &Settings) -> Protection {
    if !settings.is_guarded() {
        return Arming::Off.because(&format!("A policy or the annotation {GUARD} switches it on."));
    }
    let floors = pod.annotations.floors_of(&pod.id.uid);
    if floors.is_empty() {
        let obstacle = obstacle(pod).unwrap_or_else(|| "No agent has published a floor for the Pod.".into());
        return Arming::NotArmed.because(&obstacle);
    }
    let floors = text::list(floors.iter().map(|(name, floor)| format!("under {floor} for {name}")));
    Arming::Armed.because(&format!("The guard refuses a memory limit {floors}."))
}

pub fn boost(pod: &Pod, settings: &Settings) -> Protection {
    let Some(ownership) = Ownership::by_policy(settings).filter(|_| settings.boosts(pod)) else {
        return Arming::Off.because("A policy switches it on.");
    };
    let unsupported = support::unsupported(pod).map(|verdict| verdict.message);
    if let Some(obstacle) = obstacle(pod).or(unsupported).or(settings.pause().map(|_| PAUSED.into())) {
        return Arming::NotArmed.because(&obstacle);
    }
    let baseline = pod.baseline();
    let limit_ranges = LimitRanges { namespace: None, policy: settings.policy() };
    let in_force = pod.status().map(|status| status.boosts).unwrap_or_default();
    let outlook = |container: &Container| {
        let name = &container.name;
        let size = settings.boost(container)?.value.cpu.filter(|_| container.role != Role::Init)?;
        if let Some(boost) = in_force.get(name).filter(|boost| Some(boost.limit) == container.spec.limits.cpu) {
            return Some(Ok(format!(
                "{name} has a CPU limit of {} now, and goes back to {}.",
                boost.limit, boost.before
            )));
        }
        let pins = Pins::new(pod, container, settings, SystemTime::now().into());
        let limit = reach::limit(pod, container, size, baseline.of(name).limits.cpu, pins, ownership, limit_ranges);
        Some(limit.map(|limit| format!("{name} starts with a CPU limit of up to {limit}.")))
    };
    let outlooks: Vec<_> = pod.containers.iter().filter_map(outlook).collect();
    let state = if outlooks.iter().any(Result::is_ok) { Arming::On } else { Arming::NotArmed };
    let sentences = outlooks.into_iter().map(|outlook| outlook.unwrap_or_else(|cause| format!("No boost: {cause}.")));
    state.because(&sentences.collect::<Vec<_>>().join(" "))
}

/// What keeps any agent from protecting the Pod.
fn obstacle(pod: &Pod) -> Option<String> {
    if pod.annotations.ignore {
        Some(format!("The Pod has {IGNORE}."))
    } else if !pod.phase.is_live() {
        Some(format!("The Pod is {}.", pod.phase))
    } else {
        pod.node.is_none().then(|| "The Pod is not on a node yet.".into())
    }
}

fn describe_ceilings(ceilings: &Sizes) -> String {
    let describe = |(name, ceiling): (&String, &Resources)| {
        format!("{name} up to {}", ceiling.limits.or(ceiling.requests).amounts())
    };
    text::list(ceilings.iter().map(describe))
}

/// How far a rescue can take one value.
struct Reach {
    can_grow: bool,
    sentence: String,
}

impl Reach {
    fn of<U: Unit>(container: &str, present: Resources, reach: Resources) -> Option<Self> {
        let (side, present, reach) = match reach.pair::<U>() {
            (_, Some(limit)) => ("limit", U::of(present.limits), limit),
            (request, None) => ("request", U::of(present.requests), request?),
        };
        let value = format!("The {} {side} of {container}", U::NAME);
        Some(match present.filter(|present| *present >= reach) {
            Some(present) => {
                Self { can_grow: false, sentence: format!("{value} is {present}, and can rise no further.") }
            }
            None => Self { can_grow: true, sentence: format!("{value} can rise to {reach}.") },
        })
    }
}
