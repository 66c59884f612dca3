//! What a WorkloadSize's status is made from, and checked against.

use crate::model::formats::template_record::{KeptSize, TemplateRecord};
use crate::model::formats::usage_report::{ContainerUsage, RescueRecord, UsageReport};
use crate::model::pod::Owner;
use crate::model::resources::Resources;
use crate::model::time::Time;
use crate::model::{Amounts, Field, Quantities, quantity};

/// What the agent has said about one container of one Pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replica {
    pub name: String,
    pub image: String,
    pub init: bool,
    pub template: Resources,
    /// The last kept size that it has had.
    pub kept: Option<Box<KeptSize>>,
    pub usage: Option<Box<ContainerUsage>>,
}

impl Replica {
    /// A Pod that has more containers is passed over, so that no node can fill the controller's memory.
    const MOST: usize = 32;
    const LONGEST_NAME: usize = 512;

    /// Empty until the agent has recorded the Pod's template.
    pub fn all(records: Vec<TemplateRecord>, mut report: Option<UsageReport>) -> Vec<Self> {
        let is_small = records.len() <= Self::MOST;
        let replica = |record: TemplateRecord| {
            let image = record.image.filter(|image| image.len().max(record.container.len()) <= Self::LONGEST_NAME)?;
            let usage = report.as_mut().and_then(|report| report.containers.remove(&record.container));
            let usage = usage.map(|mut usage| {
                usage.sized.retain(|resource| ["cpu", "memory"].contains(&resource.as_str()));
                usage.sized.truncate(2);
                usage.rescues.truncate(RescueRecord::MOST);
                Box::new(ContainerUsage { notes: Vec::new(), starved: Vec::new(), ..usage })
            });
            let is_short = |kept: &KeptSize| kept.kept_at.as_ref().is_none_or(|at| at.len() <= Self::LONGEST_NAME);
            let kept = record.kept.filter(is_short).map(Box::new);
            Some(Self { name: record.container, image, init: record.init, template: record.template, kept, usage })
        };
        records.into_iter().map(replica).collect::<Option<_>>().filter(|_| is_small).unwrap_or_default()
    }
}

/// A ResourceQuota's hard limits. They are empty if it has a scope, and so may not be about a given Pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    pub name: String,
    pub hard: Resources,
}

/// An event in which a controller says that the API server has refused one of its Pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedCreate {
    pub controller: Owner,
    pub at: Time,
    pub message: String,
    /// The `ResourceQuota` that has refused it.
    quota: Option<String>,
    /// The values in which the Pod would have passed that quota. Empty if one of them is no part of a size.
    pub over_quota: Vec<Excess>,
}

/// By how much a Pod would have passed a `ResourceQuota` in one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    pub field: Field,
    pub amount: Amounts,
    /// What the quota allowed then.
    pub hard: Amounts,
    /// Otherwise no other Pod can make room for it.
    pub fits_alone: bool,
}

impl FailedCreate {
    pub fn new(controller: Owner, at: Time, message: String) -> Self {
        let refusal = message.split_once("exceeded quota: ").and_then(|(_, rest)| rest.split_once(','));
        let quota = refusal.map(|(name, _)| name.to_owned());
        let over_quota = refusal.and_then(|(_, figures)| excesses(figures)).unwrap_or_default();
        Self { controller, at, message, quota, over_quota }
    }

    /// Whether this is the quota that refused the Pod, and it has not been raised since.
    pub fn is_upheld_by(&self, quota: &Quota) -> bool {
        self.quota.as_ref() == Some(&quota.name)
            && self.over_quota.iter().any(|excess| excess.field.of(quota.hard).fits_in(excess.hard))
    }
}

/// Reads `requested: limits.cpu=2, used: limits.cpu=3, limited: limits.cpu=4`.
fn excesses(figures: &str) -> Option<Vec<Excess>> {
    let list = |label: &str| {
        let words = figures.split_once(label)?.1;
        Some(words.split(", ").next()?.split(',').filter_map(|pair| pair.split_once('=')))
    };
    let excess = |(name, _): (&str, &str)| {
        let field = name.parse().ok()?;
        let amount = |label| {
            let value = list(label).and_then(|mut pairs| pairs.find(|(key, _)| *key == name)).unwrap_or_default().1;
            let amounts = match field {
                Field::CpuRequest | Field::CpuLimit => {
                    Quantities { cpu: quantity::stored_cpu(value).ok(), memory: None }
                }
                Field::MemoryRequest | Field::MemoryLimit => {
                    Quantities { cpu: None, memory: quantity::stored_memory(value).ok() }
                }
            };
            amounts.amounts()
        };
        let (requested, limited) = (amount("requested: "), amount("limited: "));
        Some(Excess {
            field,
            amount: amount("used: ") + requested - limited,
            hard: limited,
            fits_alone: requested.fits_in(limited),
        })
    };
    list("requested: ")?.map(excess).collect()
}
