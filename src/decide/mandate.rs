//! One owner for a Pod's size: what the agent may do by itself, given the VPAs in the Pod's namespace.

use super::namespaces::Namespace;
use crate::model::{ContainerBounds, Event, Owner, Pod, Vpa, VpaMode, annotations, text};

/// The controllers above the Pod's own, such as its Deployment and the operator's object that owns that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Lineage {
    #[default]
    Unknown,
    Known(Vec<Owner>),
}

#[derive(Clone, Copy, Debug)]
pub enum Mandate<'a> {
    /// The VPAs are not listed yet.
    Unknown,
    /// It depends on the Pod's lineage.
    AskOwner,
    Ours(Option<&'a Namespace>, &'a Lineage),
    /// This VPA updates the Pod.
    Vpa(&'a Vpa),
}

fn targets(vpa: &Vpa, pod: &Pod, lineage: &Lineage) -> bool {
    pod.owner.as_ref() == Some(&vpa.target) || matches!(lineage, Lineage::Known(owners) if owners.contains(&vpa.target))
}

impl<'a> Mandate<'a> {
    pub fn of(pod: &Pod, namespace: Option<&'a Namespace>, lineage: &'a Lineage) -> Self {
        let Some(known) = namespace.filter(|_| pod.annotations.delegates()) else { return Self::Ours(None, lineage) };
        if !known.vpas.known {
            return Self::Unknown;
        }
        if *lineage == Lineage::Unknown && pod.owner.is_some() && known.vpas.iter().next().is_some() {
            return Self::AskOwner;
        }
        let updates =
            |vpa: &&Vpa| matches!(vpa.mode, VpaMode::InPlace | VpaMode::Evicting) && targets(vpa, pod, lineage);
        let updating =
            known.vpas.iter().map(|vpa| &**vpa).filter(updates).min_by_key(|vpa| vpa.mode == VpaMode::InPlace);
        updating.map_or(Self::Ours(namespace, lineage), Self::Vpa)
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Ours(..))
    }

    /// Any other VPA would multiply a raised limit at its next update.
    pub fn may_rescue(self, container: &str) -> bool {
        self.is_ours() || matches!(self, Self::Vpa(vpa) if vpa.policy(container).requests_only)
    }

    /// A VPA evicts a Pod whose resize is denied. `None` while that cannot be told.
    pub fn may_guard(self) -> Option<bool> {
        match self {
            Self::Unknown | Self::AskOwner => None,
            Self::Ours(..) => Some(true),
            Self::Vpa(vpa) => Some(vpa.mode == VpaMode::InPlace),
        }
    }

    /// The VPA that the Pod asks to follow, with the namespace's bounds; or why it cannot be followed.
    pub fn followed(self, pod: &Pod) -> Option<Result<(&'a Vpa, Vec<ContainerBounds>), String>> {
        let (Self::Ours(Some(namespace), lineage), Some(name)) = (self, &pod.annotations.vpa) else { return None };
        let shown = text::plain(name, 100);
        Some(match namespace.vpas.iter().find(|vpa| vpa.name == *name) {
            _ if !namespace.limit_ranges.known => return None,
            None => Err(format!("the namespace has no VerticalPodAutoscaler \"{shown}\"")),
            Some(vpa) if vpa.mode != VpaMode::Off => Err(format!("the updateMode of {shown} is not \"Off\"")),
            Some(vpa) if !targets(vpa, pod, lineage) => {
                Err(format!("the target of {shown}, {} {}, does not own this Pod", vpa.target.kind, vpa.target.name))
            }
            Some(vpa) => Ok((vpa, namespace.limit_ranges.iter().flat_map(|range| range.containers.clone()).collect())),
        })
    }

    /// Says which annotations a VPA makes inert.
    pub fn warning(self, pod: &Pod) -> Option<Event> {
        let (Self::Vpa(vpa), notes) = (self, &pod.annotations) else { return None };
        let inert = [
            (annotations::MAX, notes.max.is_some() && !pod.containers.iter().any(|c| self.may_rescue(&c.name))),
            (annotations::MIN, notes.min.is_some()),
            (annotations::VPA, notes.vpa.is_some()),
            (annotations::GUARD, notes.guard && vpa.mode != VpaMode::InPlace),
        ];
        let inert = text::list(inert.into_iter().filter_map(|(key, inert)| inert.then_some(key)));
        (!inert.is_empty()).then(|| {
            let message = format!(
                "The VerticalPodAutoscaler {} updates this Pod, and a size has one owner. Without effect: {inert}. \
                 To hand the Pod to the agent, set that VPA's updateMode to \"Off\".",
                vpa.name
            );
            Event::warning("ResizeOwnedByVPA", message)
        })
    }
}
