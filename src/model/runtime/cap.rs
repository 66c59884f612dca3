//! The largest heap that a runtime allows itself, which it fixes at its start.

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Limit, MemorySetting};

const MILLION: u64 = 1_000_000;

/// How a runtime was told its cap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CapSetting {
    /// As the user would look for it, such as `-Xmx2g`.
    flag: String,
    rule: Rule,
    /// A JVM raises a share to its least heap, which has this flag and size.
    least: Option<(String, Bytes)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    Fixed(Bytes),
    /// In millionths of the container's memory limit, or of the node's memory if it has none.
    Share(u64),
    /// The same for a runtime's default, which it varies for small and large amounts.
    DefaultShare(u64, Limit<Bytes>),
    ShareOfNode(u64),
}

/// The cap of one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapCap {
    pub flag: String,
    pub bytes: Bytes,
    pub basis: CapBasis,
}

/// What a cap is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CapBasis {
    Fixed,
    /// A share of this limit, under which the run started.
    Limit(Bytes),
    Node,
}

fn millionths((numerator, denominator): (u64, u64)) -> Option<u64> {
    Some(Bytes(MILLION).scaled(numerator, denominator).0).filter(|share| (1..=MILLION).contains(share))
}

impl CapSetting {
    pub(super) fn fixed(flag: String, bytes: Bytes) -> Self {
        Self { flag, rule: Rule::Fixed(bytes), least: None }
    }

    /// `None` unless the fraction is above nothing, and at most the whole.
    pub(super) fn share(flag: String, fraction: (u64, u64)) -> Option<Self> {
        Some(Self { flag, rule: Rule::Share(millionths(fraction)?), least: None })
    }

    pub(super) fn default_share(flag: &str, percent: u64, most: Limit<Bytes>) -> Self {
        Self { flag: flag.into(), rule: Rule::DefaultShare(percent * MILLION / 100, most), least: None }
    }

    /// For a runtime that is told to take its share of `ram`, or else of the node's memory.
    pub(super) fn apart_from_limit(self, flag: &str, ram: Option<Bytes>) -> Self {
        let (Rule::Share(share) | Rule::DefaultShare(share, _)) = self.rule else { return self };
        let rule = ram.map_or(Rule::ShareOfNode(share), |ram| Rule::Fixed(ram.scaled(share, MILLION)));
        Self { flag: format!("{} with {flag}", self.flag), rule, ..self }
    }

    pub(super) fn at_least(self, least: Option<(String, Bytes)>) -> Self {
        Self { least, ..self }
    }

    /// `None` if it depends on a limit.
    pub fn if_fixed(&self) -> Option<MemorySetting> {
        matches!(self.rule, Rule::Fixed(_)).then(|| self.resolve(None, Bytes::ZERO, None).as_setting())
    }

    /// The cap of a run that is thought to have started under `limit`. `measured` is the runtime's own word on it.
    pub fn resolve(&self, limit: Option<Bytes>, node: Bytes, measured: Option<Bytes>) -> HeapCap {
        let of_ram = |share| limit.unwrap_or(node).scaled(share, MILLION);
        if let (Rule::Share(share) | Rule::DefaultShare(share, _), Some((flag, least))) = (self.rule, &self.least)
            && *least > of_ram(share)
            && measured.is_none_or(|cap| cap < least.scaled(11, 10))
        {
            return HeapCap { flag: flag.clone(), bytes: measured.unwrap_or(*least), basis: CapBasis::Fixed };
        }
        let basis = limit.map_or(CapBasis::Node, CapBasis::Limit);
        let (bytes, basis) = match (self.rule, measured) {
            (Rule::Fixed(bytes), _) => (bytes, CapBasis::Fixed),
            (Rule::ShareOfNode(share), _) => (node.scaled(share, MILLION), CapBasis::Node),
            // A resize can race with the start, and then only the cap shows which limit the runtime saw.
            (Rule::Share(share), Some(cap)) if limit.is_some() && cap.0.abs_diff(of_ram(share).0) > cap.0 / 10 => {
                (cap, CapBasis::Limit(cap.scaled(MILLION, share).approx()))
            }
            (Rule::DefaultShare(share, Limit::At(most)), _) if of_ram(share) > most => (most, CapBasis::Fixed),
            (Rule::Share(share) | Rule::DefaultShare(share, _), _) => (of_ram(share), basis),
        };
        HeapCap { flag: self.flag.clone(), bytes: measured.unwrap_or(bytes), basis }
    }
}

impl HeapCap {
    /// The cap of a run that starts under `limit`.
    pub fn under(&self, limit: Option<Bytes>) -> Self {
        match (self.basis, limit) {
            (CapBasis::Limit(old), Some(new)) => {
                Self { flag: self.flag.clone(), bytes: self.bytes.scaled(new.0, old.0), basis: CapBasis::Limit(new) }
            }
            _ => self.clone(),
        }
    }

    /// The limit under which a start gets a cap of `bytes`. `None` if no limit changes the cap.
    pub fn limit_for(&self, bytes: Bytes) -> Option<Bytes> {
        let CapBasis::Limit(limit) = self.basis else { return None };
        Some(limit.scaled(bytes.0, self.bytes.0).approx())
    }

    /// Such as `-XX:MaxRAMPercentage=50 of the 1Gi that it started with`.
    pub fn written(&self) -> String {
        match self.basis {
            CapBasis::Fixed => self.flag.clone(),
            CapBasis::Limit(limit) => format!("{} of the {limit} that it started with", self.flag),
            CapBasis::Node => format!("{} of the node's memory", self.flag),
        }
    }

    pub fn as_setting(&self) -> MemorySetting {
        let bytes = if self.basis == CapBasis::Node { Limit::Unlimited } else { Limit::At(self.bytes) };
        MemorySetting { of: MemorySetting::HEAP, written: self.written(), bytes }
    }
}
