//! One owner for a Pod's size: what the agent may do by itself, given the VPAs in the Pod's namespace.

use super::namespaces::Namespace;
use super::settings::{Origin, Settings};
use crate::model::{ContainerBounds, Event, Owner, Pod, Vpa, VpaMode, annotations, counted_events, text};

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

/// The one that counts among the VPAs that target a Pod. One that evicts leaves the agent the least to do.
pub fn updating_vpa<'a>(targeting: impl Iterator<Item = &'a Vpa>) -> Option<&'a Vpa> {
    let updating = targeting.filter(|vpa| matches!(vpa.mode, VpaMode::InPlace | VpaMode::Evicting));
    updating.min_by_key(|vpa| vpa.mode == VpaMode::InPlace)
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
    /// The controller has found that no VPA updates the Pod, and that its LimitRanges have these bounds.
    Governed(&'a [ContainerBounds]),
    /// This VPA updates the Pod.
    Vpa(&'a Vpa),
}

impl<'a> Ownership<'a> {
    /// By the controller's word. `None` for a Pod that has no policy.
    pub fn by_policy(settings: &'a Settings) -> Option<Self> {
        settings.policy()?;
        Some(settings.vpa().map_or(Self::Governed(settings.bounds()), Self::Vpa))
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
            Self::Governed(_) | Self::Vpa(_) => true,
        }
    }

    /// What the namespace's LimitRanges say about the containers of a Pod that the agent sizes.
    pub fn bounds(self) -> impl Iterator<Item = &'a ContainerBounds> {
        let namespace = if let Self::Agent { namespace, .. } = self { namespace } else { None };
        let from_policy = if let Self::Governed(bounds) = self { bounds } else { &[] };
        namespace.into_iter().flat_map(Namespace::bounds).chain(from_policy)
    }

    pub fn is_agent(self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Governed(_))
    }

    /// A VPA that controls limits would multiply a raised limit at its next update.
    pub fn may_rescue(self, container: &str) -> bool {
        self.is_agent() || matches!(self, Self::Vpa(vpa) if vpa.policy(container).requests_only)
    }

    /// Says which settings have no effect because of a VPA.
    pub fn warning(self, pod: &Pod, settings: &Settings) -> Option<Event> {
        let Self::Vpa(vpa) = self else { return None };
        let set = &pod.annotations;
        let may_rescue = pod.containers.iter().any(|container| self.may_rescue(&container.name));
        let max = pod.containers.iter().find_map(|container| Some(settings.max(container)?.origin));
        let min = pod.containers.iter().find_map(|container| Some(settings.min(container)?.origin));
        let guard = settings.guard().filter(|guard| guard.value && vpa.mode != VpaMode::InPlace);
        let inert = [
            ("rescue", max.filter(|_| settings.rescues(pod) && !may_rescue)),
            ("yield", min.filter(|_| settings.yields(pod))),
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
            "The VerticalPodAutoscaler {} updates this Pod, and a size has one owner. Without effect: {inert}. \
             To hand the Pod to the agent, set that VPA's updateMode to \"Off\".",
            vpa.name
        );
        Some(Event::warning(counted_events::OWNED_BY_VPA, message))
    }
}
