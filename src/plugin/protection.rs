//! Whether rescue and the guard are armed for a Pod, and up to what. Only the agent's own word counts as armed.

use serde::Serialize;

use crate::decide::resize::support;
use crate::decide::step::validate;
use crate::model::annotations::{GUARD, IGNORE, MAX};
use crate::model::{Bytes, MilliCpu, Pod, PodExtras, RescueStatus, Resources, Sizes, Unit, text};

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

pub fn rescue(pod: &Pod, extras: &PodExtras) -> Protection {
    let Some(max) = &pod.annotations.max else {
        return Arming::Off.because(&format!("The annotation {MAX} switches it on."));
    };
    let ceilings = match validate::read(pod, max) {
        Ok(ceilings) => ceilings,
        Err(cause) => return Arming::NotArmed.because(&format!("{MAX} has a mistake: {cause}.")),
    };
    let unsupported = support::unsupported_with(pod, extras).map(|verdict| verdict.message);
    if let Some(obstacle) = obstacle(pod).or(unsupported) {
        return Arming::NotArmed.because(&obstacle);
    }
    let Some(status) = extras.rescue_status.as_ref().and_then(|text| RescueStatus::parse(text, &pod.id.uid)) else {
        return Arming::Unconfirmed.because(&format!(
            "{MAX} allows {}, but no agent has confirmed that. \
             The node may have no agent, or an older one that rescues without saying so.",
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
        sentences.push(format!("The agent can raise nothing under {MAX}. The Pod's events say why."));
    }
    state.because(&sentences.join(" "))
}

pub fn guard(pod: &Pod) -> Protection {
    if !pod.annotations.guard {
        return Arming::Off.because(&format!("The annotation {GUARD} switches it on."));
    }
    let floors = pod.annotations.floors_of(&pod.id.uid);
    if floors.is_empty() {
        let obstacle = obstacle(pod).unwrap_or_else(|| "No agent has published a floor for the Pod.".into());
        return Arming::NotArmed.because(&obstacle);
    }
    let floors = text::list(floors.iter().map(|(name, floor)| format!("under {floor} for {name}")));
    Arming::Armed.because(&format!("The guard refuses a memory limit {floors}."))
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
