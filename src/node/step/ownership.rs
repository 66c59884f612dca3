//! One owner for each resource of a container: what the agent may do by itself, given the VPAs in the Pod's namespace.

use super::namespaces::Namespace;
use super::settings::{Origin, Settings};
use crate::model::{
    Bytes, Container, Event, MilliCpu, Owner, Pod, SizeRule, Unit, Vpa, VpaMode, annotations, counted_events, text,
};

/// The controllers above the Pod's own, such as its Deployment and the operator's object that owns the Deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Ancestors {
    #[default]
    Unknown,
    Known(Vec<Owner>),
}

impl Ancestors {
    /// Whether the VPA's `targetRef` is the Pod's controller or one of these.
    pub fn include_target_of(&self, vpa: &Vpa, pod: &Pod) -> bool {
        let is_ancestor = matches!(self, Self::Known(owners) if owners.contains(&vpa.target));
        is_ancestor || pod.owner.as_ref() == Some(&vpa.target)
    }
}

/// The one that counts among the VPAs that target a Pod. As in VPA's updater, that is the oldest.
pub fn updating_vpa<'a>(targeting: impl Iterator<Item = &'a Vpa>) -> Option<&'a Vpa> {
    let updating = targeting.filter(|vpa| matches!(vpa.mode, VpaMode::InPlace | VpaMode::Evicting));
    updating.min_by_key(|vpa| (vpa.created, &vpa.name))
}

/// Who sizes the Pod when no user asks for a size.
#[derive(Clone, Copy, Debug)]
pub enum Ownership<'a> {
    /// The namespace's VPAs are not listed yet.
    Unknown,
    /// It depends on the Pod's ancestors, which have to be looked up.
    NeedsAncestors,
    /// No VPA updates the Pod. The namespace is there if it is watched for this Pod.
    Agent { namespace: Option<&'a Namespace>, ancestors: &'a Ancestors },
    /// The controller has found that no VPA updates the Pod.
    Governed,
    /// This VPA updates the Pod.
    Vpa(&'a Vpa),
}

impl<'a> Ownership<'a> {
    /// By the controller's word. `None` for a Pod that has no policy.
    pub fn by_policy(settings: &'a Settings) -> Option<Self> {
        settings.policy()?;
        Some(settings.vpa().map_or(Self::Governed, Self::Vpa))
    }

    /// `namespace` is absent unless it is watched for this Pod.
    pub fn of(pod: &Pod, settings: &'a Settings, namespace: Option<&'a Namespace>, ancestors: &'a Ancestors) -> Self {
        let agent = Self::Agent { namespace, ancestors };
        let Some(vpas) = namespace.map(Namespace::vpas) else { return Self::by_policy(settings).unwrap_or(agent) };
        if !vpas.is_synced() {
            return Self::Unknown;
        }
        if *ancestors == Ancestors::Unknown && pod.owner.is_some() && vpas.iter().next().is_some() {
            return Self::NeedsAncestors;
        }
        let targeting = vpas.iter().filter(|vpa| ancestors.include_target_of(vpa, pod));
        updating_vpa(targeting.map(Box::as_ref)).map_or(agent, Self::Vpa)
    }

    /// Whether the namespace's VPAs and LimitRanges, and the Pod's ancestors, are known as far as they matter.
    pub fn is_known(self) -> bool {
        match self {
            Self::Unknown | Self::NeedsAncestors => false,
            Self::Agent { namespace, .. } => namespace.is_none_or(|namespace| namespace.limit_ranges().is_synced()),
            Self::Governed | Self::Vpa(_) => true,
        }
    }

    pub fn is_agent(self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Governed)
    }

    pub fn may_set_request<U: Unit>(self, container: &Container) -> bool {
        self.is_agent() || matches!(self, Self::Vpa(vpa) if !vpa.controls::<U>(container))
    }

    /// A VPA that controls a limit would multiply a raised one at its next update.
    pub fn may_set_limit<U: Unit>(self, container: &Container) -> bool {
        self.is_agent() || matches!(self, Self::Vpa(vpa) if !vpa.controls_limit::<U>(container))
    }

    /// A VPA that may evict does so when its resize is denied.
    pub fn may_guard(self, container: &Container) -> bool {
        !matches!(self, Self::Vpa(vpa) if vpa.mode != VpaMode::InPlace && vpa.controls::<Bytes>(container))
    }

    /// Says which settings have no effect because of a VPA.
    pub fn warning(self, pod: &Pod, settings: &Settings) -> Option<Event> {
        let Self::Vpa(vpa) = self else { return None };
        let set = &pod.annotations;
        let is_idle = |rule: SizeRule, may_set: [bool; 2]| {
            let SizeRule { requests, limits } = rule;
            let is_set = [limits.cpu.or(requests.cpu).is_some(), limits.memory.or(requests.memory).is_some()];
            is_set.into_iter().zip(may_set).any(|(is_set, may_set)| is_set && !may_set)
        };
        let max = pod.containers.iter().find_map(|each| {
            let may_set = [self.may_set_limit::<MilliCpu>(each), self.may_set_limit::<Bytes>(each)];
            settings.max(each).filter(|max| is_idle(max.value, may_set))
        });
        let min = pod.containers.iter().find_map(|each| {
            let may_set = [self.may_set_request::<MilliCpu>(each), self.may_set_request::<Bytes>(each)];
            settings.min(each).filter(|min| is_idle(min.value, may_set))
        });
        let is_unguarded = pod.containers.iter().any(|each| !self.may_guard(each));
        let guard = settings.guard().filter(|guard| guard.value && is_unguarded);
        let inert = [
            ("rescue", max.map(|max| max.origin)),
            ("yield", min.map(|min| min.origin)),
            ("vpa", set.vpa.as_ref().map(|_| Origin::Annotation(annotations::VPA))),
            ("guard", guard.map(|guard| guard.origin)),
        ];
        let name = |(block, origin): (&str, Option<Origin>)| match origin? {
            Origin::Annotation(key) => Some(key.to_owned()),
            Origin::Policy(policy) => Some(format!("{block} in {policy}")),
        };
        let inert = text::list(inert.into_iter().filter_map(name));
        if inert.is_empty() {
            return None;
        }
        let message = format!(
            "The VerticalPodAutoscaler {} updates this Pod, and a size has one owner. These settings have no effect on \
             what it controls: {inert}. To hand the Pod to the agent, set that VPA's updateMode to \"Off\".",
            vpa.name
        );
        Some(Event::warning(counted_events::OWNED_BY_VPA, message))
    }
}
