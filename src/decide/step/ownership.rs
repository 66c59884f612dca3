//! One owner for a Pod's size: what the agent may do by itself, given the VPAs in the Pod's namespace.

use super::namespaces::Namespace;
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

/// Who sizes the Pod when no user asks for a size.
#[derive(Clone, Copy, Debug)]
pub enum Ownership<'a> {
    /// The namespace's VPAs are not listed yet.
    Unknown,
    /// It depends on the Pod's ancestors, which have to be looked up.
    NeedsAncestors,
    /// No VPA updates the Pod. The namespace is there if it is watched for this Pod.
    Agent { namespace: Option<&'a Namespace>, ancestors: &'a Ancestors },
    /// This VPA updates the Pod.
    Vpa(&'a Vpa),
}

impl<'a> Ownership<'a> {
    /// `namespace` is absent for a Pod that does not let the agent act by itself.
    pub fn of(pod: &Pod, namespace: Option<&'a Namespace>, ancestors: &'a Ancestors) -> Self {
        let agent = Self::Agent { namespace, ancestors };
        let Some(vpas) = namespace.map(Namespace::vpas) else { return agent };
        if !vpas.is_synced() {
            return Self::Unknown;
        }
        if *ancestors == Ancestors::Unknown && pod.owner.is_some() && vpas.iter().next().is_some() {
            return Self::NeedsAncestors;
        }
        vpas.iter()
            .filter(|vpa| matches!(vpa.mode, VpaMode::InPlace | VpaMode::Evicting))
            .filter(|vpa| ancestors.include_target_of(vpa, pod))
            // Of several VPAs, one that evicts leaves the agent the least to do.
            .min_by_key(|vpa| vpa.mode == VpaMode::InPlace)
            .map_or(agent, |vpa| Self::Vpa(vpa))
    }

    /// Whether the namespace's VPAs and LimitRanges, and the Pod's ancestors, are known as far as they matter.
    pub fn is_known(self) -> bool {
        match self {
            Self::Unknown | Self::NeedsAncestors => false,
            Self::Agent { namespace, .. } => namespace.is_none_or(|namespace| namespace.limit_ranges().is_synced()),
            Self::Vpa(_) => true,
        }
    }

    /// What the namespace's LimitRanges say about the containers of a Pod that the agent sizes.
    pub fn bounds(self) -> impl Iterator<Item = &'a ContainerBounds> {
        let namespace = if let Self::Agent { namespace, .. } = self { namespace } else { None };
        namespace.into_iter().flat_map(Namespace::bounds)
    }

    pub fn is_agent(self) -> bool {
        matches!(self, Self::Agent { .. })
    }

    /// A VPA that controls limits would multiply a raised limit at its next update.
    pub fn may_rescue(self, container: &str) -> bool {
        self.is_agent() || matches!(self, Self::Vpa(vpa) if vpa.policy(container).requests_only)
    }

    /// Says which annotations have no effect because of a VPA.
    pub fn warning(self, pod: &Pod) -> Option<Event> {
        let Self::Vpa(vpa) = self else { return None };
        let set = &pod.annotations;
        let may_rescue = pod.containers.iter().any(|container| self.may_rescue(&container.name));
        let inert = [
            (annotations::MAX, set.max.is_some() && !may_rescue),
            (annotations::MIN, set.min.is_some()),
            (annotations::VPA, set.vpa.is_some()),
            (annotations::GUARD, set.guard && vpa.mode != VpaMode::InPlace),
        ];
        let inert = text::list(inert.into_iter().filter_map(|(key, is_inert)| is_inert.then_some(key)));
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
