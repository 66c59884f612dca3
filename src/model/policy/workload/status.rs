//! The `status` of a WorkloadSize, which is the controller's only memory of the workload, and what a Pod is told of it.
//! The doc comments of the status are what `kubectl explain` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changes::Change;
use crate::model::formats::template_record::KeptSize;
use crate::model::policy::selector::Labels;
use crate::model::policy::{AdviceOnly, schema};
use crate::model::resources::{Amounts, Quantities, Resources, Sizes, Unit};
use crate::model::time::Time;
use crate::model::units::Bytes;
use crate::model::{Hours, MilliCpu, RescueRecord, Symptom};

/// What the controller has found, and what new Pods get. Only the controller writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: i64,
    pub state: State,
    /// The state in a sentence.
    pub message: String,
    pub summary: Summary,
    /// The kind of the Pods' own controller.
    pub pod_owner: String,
    /// Its API group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_owner_group: Option<String>,
    /// The labels of one of the Pods, by which policies are matched while no Pod runs.
    #[schemars(with = "String")]
    pub pod_labels: Labels,
    /// When the Pod was created that first showed the present template.
    #[schemars(with = "String")]
    pub seen_at: Time,
    /// What is known about each container.
    pub containers: Vec<ContainerSizes>,
    /// A container of a new Pod gets the first of these that fits it.
    pub offers: Vec<Offer>,
    /// For the members of a StatefulSet. A member's own come before the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub member_offers: Vec<Offer>,
    /// When the offers last changed.
    #[schemars(with = "String")]
    pub offered_at: Time,
    /// The refusal of a new Pod that has had the offers withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Withdrawal>,
    /// The last time that harm stopped the workload's automatic resizes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// The last time that one of the Pods was moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_move: Option<LastMove>,
    /// The last drains of Pods that had just been lowered, and whose replacements were larger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drains: Option<Drains>,
    /// New hours are not written before this time, unless they hold a new peak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hours_due_at: Option<Time>,
    /// The last automatic changes of its Pods, the oldest first. `kubectl resize history` shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drains {
    /// How many there have been in a row.
    #[schemars(with = "i64")]
    pub count: u32,
    /// The time of the last one.
    #[schemars(with = "String")]
    pub at: Time,
    /// The Pods that were created since then are not lowered before this time.
    #[schemars(with = "String")]
    pub until: Time,
}

impl Drains {
    /// A replacement is created a moment before its drain is seen.
    pub fn holds_pod_from(self, created: Time) -> bool {
        (self.at - Duration::from_secs(30)..self.until).contains(&created)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LastMove {
    /// The name of the Pod that was evicted.
    pub pod: String,
    /// The node that it left.
    pub node: String,
    /// When that was decided.
    #[schemars(with = "String")]
    pub at: Time,
    /// By container: the least requests for new Pods, until the replacement has been created.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::stored_quantities_by_name")]
    pub needs: BTreeMap<String, Quantities>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Learned {
    /// The highest requests that any Pod with this image is advised to have, once one has been watched for `learn`.
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    #[schemars(schema_with = "schema::stored_quantities")]
    pub advice: Quantities,
    /// About the lowest requests of the Pods that share their nodes' forecasts. New Pods get these in place of the advice.
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    #[schemars(schema_with = "schema::stored_quantities")]
    pub share: Quantities,
    /// The highest need in each hour: a version, the first hour, and then millicores/MiB for each hour or - for a gap.
    #[serde(default, skip_serializing_if = "Hours::is_empty")]
    #[schemars(with = "String")]
    pub hours: Hours,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// The Pod's name.
    pub pod: String,
    #[serde(flatten)]
    pub learned: Learned,
}

/// New Pods get a Kept or a Learned size. In every other state they get the template's, and the message says why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum State {
    #[default]
    Waiting,
    Template,
    Kept,
    Learned,
    Lapsed,
    Withdrawn,
    Suspended,
    Paused,
    Invalid,
}

/// The sums over the containers, for `kubectl get`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The template's request and limit and, after an arrow, those of a new Pod.
    pub cpu: String,
    /// The same for memory.
    pub memory: String,
    /// The requests that would fit every Pod.
    pub advice: String,
    /// The highest need of any Pod.
    pub peak: String,
    /// How many OOM kills have been seen.
    #[schemars(with = "i64")]
    pub kills: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSizes {
    /// The container's name.
    pub name: String,
    /// The image in the newest Pod.
    pub image: String,
    /// It is an init container, and no sidecar.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub init: bool,
    /// Its size at admission, with any defaults.
    #[schemars(schema_with = "schema::stored_resources")]
    pub template: Resources,
    /// The size from the spec that is kept on top of this template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::stored_kept_size")]
    pub kept: Option<KeptSize>,
    /// The kept size lowers the memory limit, and no Pod is created with it until the running ones have been shrunk.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    /// The size from the spec that was kept on top of an earlier template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::stored_kept_size")]
    pub lapsed: Option<KeptSize>,
    #[serde(flatten)]
    pub learned: Learned,
    /// What each member of a StatefulSet has shown by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    /// The resources that the agents right-size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sized: Vec<String>,
    /// The highest need of any Pod.
    #[schemars(schema_with = "schema::stored_quantities")]
    pub peak: Amounts,
    /// The most memory that any start has taken.
    #[schemars(with = "String")]
    pub start_peak: Bytes,
    /// The most CPU that any start has needed, if one was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub start_cpu: Option<MilliCpu>,
    /// The memory limit that a rescued or killed container has needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub needed_limit: Option<Bytes>,
    /// When a memory peak last rose. A week later, those of the Pods that run take their place.
    #[schemars(with = "String")]
    pub peaks_at: Time,
    /// How many OOM kills have been seen.
    #[schemars(with = "i64")]
    pub kills: u32,
    /// The time of the last one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_kill_at: Option<Time>,
    /// The last memory rescues, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rescues: Vec<RescueRecord>,
}

impl ContainerSizes {
    /// The template's size, with the kept one over it.
    pub fn chosen(&self) -> Resources {
        self.kept.as_ref().map_or(self.template, |kept| kept.over(self.template))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    /// The container's name.
    pub container: String,
    /// The offer is for the Pod of this name only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The offer is for this image only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The offer is for a container of this size only.
    #[schemars(schema_with = "schema::stored_resources")]
    pub template: Resources,
    /// The template's size, with the kept one over it.
    #[schemars(schema_with = "schema::stored_resources")]
    pub chosen: Resources,
    /// The size that the container gets.
    #[schemars(schema_with = "schema::stored_resources")]
    pub size: Resources,
    /// The lower CPU request that it gets on its node, once it has started.
    #[serde(default, rename = "cpuOnceStarted", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub cpu_once_started: Option<MilliCpu>,
    /// It keeps a Guaranteed Pod Guaranteed.
    pub guaranteed: bool,
    /// The line for the Pod's annotation resize-agent/template.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub record: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Withdrawal {
    /// The offers are made again ten to twenty minutes later. Beside a kept size, learned ones stay away for six hours.
    #[schemars(with = "String")]
    pub at: Time,
    /// The API server's words.
    pub cause: String,
}

impl Offer {
    pub fn is_learned(&self) -> bool {
        self.size != self.chosen || self.cpu_once_started.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suspension {
    /// Whether it is still in force.
    pub active: bool,
    /// When it ends, or has ended.
    #[schemars(with = "String")]
    pub until: Time,
    /// How many there have been in a row. Each lasts four times as long as the last, from an hour up to a week.
    #[schemars(with = "i64")]
    pub count: u32,
    /// What happened to the Pods: Restarted, Unready or Replaced.
    #[schemars(with = "String")]
    pub symptom: Symptom,
}

impl Suspension {
    pub fn in_force(self) -> Option<AdviceOnly> {
        self.active.then_some(AdviceOnly::Suspended { symptom: self.symptom, until: self.until })
    }
}

impl WorkloadStatus {
    pub fn templates(&self) -> Sizes {
        self.containers.iter().map(|container| (container.name.clone(), container.template)).collect()
    }

    /// The containers that run beside each other.
    pub fn running(&self) -> impl Iterator<Item = &ContainerSizes> {
        self.containers.iter().filter(|container| !container.init)
    }

    /// The sum of their `sizes`. It has no limit unless each of them has one.
    pub fn total(&self, sizes: &Sizes) -> Resources {
        fn add<U: Unit>(sum: &mut Resources, each: &[Resources]) {
            let request = each.iter().filter_map(|size| U::of(size.requests)).reduce(U::add);
            let limit = each.iter().try_fold(U::default(), |sum, size| Some(sum + U::of(size.limits)?));
            sum.set(request, limit.filter(|_| !each.is_empty()));
        }
        let each: Vec<_> = self.running().map(|container| sizes.of(&container.name)).collect();
        let mut sum = Resources::default();
        add::<MilliCpu>(&mut sum, &each);
        add::<Bytes>(&mut sum, &each);
        sum
    }

    /// The sizes of a new Pod that has the newest images.
    pub fn new_pod(&self) -> Sizes {
        self.new_pod_named("")
    }

    pub fn new_pod_named(&self, pod: &str) -> Sizes {
        let mut sizes = self.templates();
        sizes.extend(self.offers_for(pod).rev().map(|offer| (offer.container.clone(), offer.size)));
        sizes
    }

    pub fn has_offers(&self) -> bool {
        !self.offers.is_empty() || !self.member_offers.is_empty()
    }

    /// In the order in which a new Pod of this name tries them.
    pub fn offers_for(&self, pod: &str) -> impl DoubleEndedIterator<Item = &Offer> {
        self.member_offers.iter().filter(move |offer| offer.pod.as_deref() == Some(pod)).chain(&self.offers)
    }
}

/// The field `workload` of a Pod's policy annotation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodWorkload {
    /// The WorkloadSize's.
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<Keep>,
    /// The offers, for a new Pod that has yet to get all of one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub start: Vec<Offer>,
    /// By container: the most memory that any Pod has needed, where a policy lets a limit be lowered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub peaks: BTreeMap<String, Bytes>,
    /// By container: the workload's hourly peaks, for a Pod that has reported none yet.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hours: BTreeMap<String, Hours>,
    /// Its requests are not to be lowered, because that keeps getting the workload's nodes drained.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

/// A kept size, and the template that it is kept on top of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keep {
    pub container: String,
    pub template: Resources,
    pub kept: KeptSize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_status_is_written_back_as_it_was() {
        for text in [
            include_str!("../../../../tests/fixtures/workload-size-v1alpha1.json"),
            include_str!("../../../../tests/fixtures/workload-size-v1alpha1-forecast.json"),
            include_str!("../../../../tests/fixtures/workload-size-v1alpha1-history.json"),
        ] {
            let stored: serde_json::Value = serde_json::from_str(text).unwrap();
            assert_eq!(serde_json::json!(WorkloadStatus::deserialize(&stored["status"]).unwrap()), stored["status"]);
        }
    }
}
