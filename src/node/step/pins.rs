//! What ties a value of a container's size to its baseline. Every automatic resize but a memory rescue keeps to these.

use std::fmt;

use super::settings::Settings;
use crate::model::policy::{AdviceOnly, Mode, ScaledResource, Standing};
use crate::model::{Container, Field, HarmReport, Pod, Role, Symptom, Time, Unit};

/// Why a value is not the agent's to change.
#[derive(Clone, Copy, Debug)]
pub enum Pin<'a> {
    /// This HPA divides by the request.
    Hpa(&'a str, &'static str),
    /// A program takes it from the downward API, at its next start at the latest.
    Read(Field),
    /// A quota has refused a new Pod for it, so it may fall but not rise.
    Quota(Field),
    AdviceOnly(&'a AdviceOnly),
    /// The Pod has been harmed. This holds with no controller, and in a bare Pod.
    Harm(Symptom),
}

impl Pin<'_> {
    /// Whether a higher value than the baseline's misleads or blocks someone, and so cannot wait for a give-back.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::Hpa(..) | Self::Quota(_))
    }
}

impl fmt::Display for Pin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hpa(name, resource) => {
                write!(f, "the HorizontalPodAutoscaler {name} scales on its {resource} request")
            }
            Self::Read(field) => write!(f, "its {field} is read through the downward API"),
            Self::Quota(field) => write!(f, "a ResourceQuota has refused a new Pod for its {field}"),
            Self::AdviceOnly(cause) => cause.fmt(f),
            Self::Harm(symptom) => write!(f, "the Pod's containers {symptom} soon after its size was lowered"),
        }
    }
}

/// The pins of one container. In a Guaranteed Pod, what holds a request holds its limit too, and the reverse.
#[derive(Clone, Copy)]
pub struct Pins<'a> {
    container: &'a Container,
    harm: Option<&'a HarmReport>,
    settings: &'a Settings,
    is_tied: bool,
    now: Time,
}

impl<'a> Pins<'a> {
    pub fn new(pod: &'a Pod, container: &'a Container, settings: &'a Settings, now: Time) -> Self {
        Self {
            container,
            harm: pod.annotations.harm.as_ref(),
            settings,
            is_tied: pod.spec().is_tied(&container.name),
            now,
        }
    }

    /// What keeps the request from going under its baseline.
    pub fn against_fall<U: Unit>(self) -> Option<Pin<'a>> {
        self.against_request_rise::<U>().find(|pin| !matches!(pin, Pin::Quota(_)))
    }

    /// The same for right-sizing, which alone knows how low a request may be under an HPA.
    pub fn against_sizing<U: Unit>(self) -> Option<Pin<'a>> {
        let is_followed = |pin: &Pin| matches!(pin, Pin::Hpa(..)) && self.follows_hpa::<U>();
        self.against_request_rise::<U>().find(|pin| !matches!(pin, Pin::Quota(_)) && !is_followed(pin))
    }

    /// Whether an HPA divides by the request, and right-sizing may lower it all the same. If the way back fails, the HPA
    /// has to make up for that with replicas, and no limit may have fallen.
    pub fn follows_hpa<U: Unit>(self) -> bool {
        let Some(policy) = self.settings.policy() else { return false };
        let can_scale_up = |it: &ScaledResource| it.scaling.is_some_and(|it| it.standing != Standing::CannotScaleUp);
        let block = || self.settings.right_size(self.container).map(|setting| setting.value);
        policy.scalers_of::<U>(&self.container.name).map(can_scale_up).min() == Some(true)
            && !self.is_tied
            && self.container.role != Role::Init
            && block().is_some_and(|it| it.mode() == Mode::Apply && it.covers::<U>() && it.may_lower_under_hpa())
    }

    pub fn against_request_rise<U: Unit>(self) -> impl Iterator<Item = Pin<'a>> {
        self.on::<U>(true, self.is_tied)
    }

    pub fn against_limit_rise<U: Unit>(self) -> impl Iterator<Item = Pin<'a>> {
        self.on::<U>(self.is_tied, true)
    }

    fn on<U: Unit>(self, request: bool, limit: bool) -> impl Iterator<Item = Pin<'a>> {
        let (name, policy) = (&self.container.name, self.settings.policy());
        let fields = || request.then(Field::request::<U>).into_iter().chain(limit.then(Field::limit::<U>));
        let scaler = policy.and_then(|policy| policy.scalers_of::<U>(name).next());
        let pins = [
            scaler.filter(|_| request).map(|scaled| Pin::Hpa(&scaled.name, U::NAME)),
            self.settings.advice_only().map(Pin::AdviceOnly),
            self.harm.and_then(|report| report.harm(self.now)).map(Pin::Harm),
            fields().find(|field| self.container.downward.contains(field)).map(Pin::Read),
            fields().find(|field| policy.is_some_and(|policy| policy.over_quota.contains(field))).map(Pin::Quota),
        ];
        pins.into_iter().flatten()
    }
}
