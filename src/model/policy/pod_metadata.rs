//! A Pod as the controller sees it, which is without its spec and its status.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::Block;
use super::objects::OwnerRef;
use super::selector::Labels;
use super::workload::{Change, Replica};
use crate::model::{
    Bytes, HarmReport, MilliCpu, MoveRequest, PodId, Status, TemplateRecord, Time, Unit, UsageReport, annotations,
    resources_map,
};

const MIRROR: &str = "kubernetes.io/config.mirror";

/// All that the controller knows of a Pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodMetadata {
    pub id: PodId,
    pub created: Time,
    pub labels: Labels,
    pub owner: Option<OwnerRef>,
    /// It has `resize-agent/ignore`, or mirrors a static Pod.
    pub is_exempt: bool,
    pub is_terminating: bool,
    /// The blocks that the Pod's own annotations set.
    pub annotated: Vec<Block>,
    /// The text of `resize-agent/policy`.
    pub policy: Option<String>,
    /// The admission policy has given it its workload's size.
    pub was_sized: bool,
    /// When it last got a size that no user chose, and that no memory rescue needed.
    pub changed_at: Option<Time>,
    /// Its latest resize, if that is an automatic one and is complete.
    pub last_change: Option<Box<Change>>,
    pub harm: Option<Box<HarmReport>>,
    pub move_request: Option<Box<MoveRequest>>,
    /// The resources in which it is near its HPA's target even at its baseline.
    pub near_target: BTreeSet<String>,
    /// What its agent has said about each container. It is empty for a bare Pod.
    pub replicas: Vec<Replica>,
}

impl PodMetadata {
    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.owner.kind == kind)
    }

    /// Fills in all that comes from the Pod's annotations.
    pub fn with_annotations(self, notes: &BTreeMap<String, String>) -> Self {
        // The agent ignores an annotation that has a mistake.
        let is_set = |block: &Block| match block.annotation() {
            Some(annotations::GUARD) => annotations::flag(notes, annotations::GUARD).is_some(),
            key => key.and_then(|key| notes.get(key)).is_some_and(|text| resources_map::parse_rules(text).is_ok()),
        };
        let uid = &self.id.uid;
        let records = notes.get(annotations::TEMPLATE).filter(|_| self.owner.is_some());
        let records = records.map(|text| TemplateRecord::parse_all(text)).unwrap_or_default();
        let report = notes.get(annotations::USAGE).filter(|_| !records.is_empty());
        let mut report = report.and_then(|text| UsageReport::parse(text, uid)?.since(annotations::reset(notes)));
        let move_request = report.as_mut().and_then(|report| report.move_request.take()).map(|mut request| {
            request.needs.retain(|name, _| records.iter().any(|record| record.container == *name));
            Box::new(request)
        });
        let is_near = |name: &&str| report.as_ref().is_some_and(|report| report.near_target.contains(*name));
        let near_target = [MilliCpu::NAME, Bytes::NAME].into_iter().filter(is_near).map(Into::into).collect();
        let status = notes.get(annotations::STATUS).filter(|_| self.owner.is_some());
        let status = status.and_then(|text| Status::parse(text, uid));
        let resized_at = status.as_ref().and_then(Status::changed_at_will);
        let is_learned = records.iter().filter_map(|record| record.given).any(|given| given.size != given.chosen);
        Self {
            changed_at: resized_at.or(is_learned.then_some(self.created)),
            last_change: status.and_then(|status| Change::of_resize(&self.id.name, &status)).map(Box::new),
            harm: notes.get(annotations::HARM).and_then(|text| HarmReport::parse(text, uid)).map(Box::new),
            is_exempt: annotations::flag(notes, annotations::IGNORE) == Some(true) || notes.contains_key(MIRROR),
            annotated: Block::ALL.into_iter().filter(is_set).collect(),
            policy: notes.get(annotations::POLICY).cloned(),
            was_sized: records.iter().any(|record| record.given.is_some()),
            move_request,
            near_target,
            replicas: Replica::all(records, report),
            ..self
        }
    }
}
