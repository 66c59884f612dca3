//! Requests and limits, for one container and for a whole Pod.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Deref, DerefMut, Sub};

use litemap::LiteMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Bytes, Limit, MilliCpu, text};

/// The `requests` or the `limits` of a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quantities {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<MilliCpu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
}

impl Quantities {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        Self { cpu: self.cpu.or(other.cpu), memory: self.memory.or(other.memory) }
    }

    /// Only the values that `other` does not have.
    fn unlike(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.filter(|_| self.cpu != other.cpu),
            memory: self.memory.filter(|_| self.memory != other.memory),
        }
    }

    /// Kubernetes reads a zero as it reads a missing value.
    pub fn without_zeros(self) -> Self {
        self.unlike(Self { cpu: Some(MilliCpu::ZERO), memory: Some(Bytes::ZERO) })
    }

    pub fn amounts(self) -> Amounts {
        Amounts { cpu: self.cpu.unwrap_or_default(), memory: self.memory.unwrap_or_default() }
    }
}

/// Lets one function serve CPU and memory.
pub trait Unit: Copy + Ord + Default + fmt::Display + Add<Output = Self> + Sub<Output = Self> {
    const NAME: &'static str;
    /// The step of the sizes that the agent chooses by itself.
    const GRAIN: Self;
    const THOUSAND: Self;
    /// `self × numerator ÷ denominator`, rounded up to the grain.
    fn share(self, numerator: u64, denominator: u64) -> Self;
    fn slot(quantities: &mut Quantities) -> &mut Option<Self>;
    fn part(amounts: Amounts) -> Self;
    /// In millicores or bytes.
    fn count(self) -> u64;
    /// `self × to ÷ from`, rounded up to the grain.
    fn in_ratio(self, to: Self, from: Self) -> Self;
    fn of(mut quantities: Quantities) -> Option<Self> {
        *Self::slot(&mut quantities)
    }
}

macro_rules! resource {
    ($unit:ty, $field:ident, $grain:expr) => {
        impl Unit for $unit {
            const NAME: &'static str = stringify!($field);
            const GRAIN: Self = $grain;
            const THOUSAND: Self = Self(1000);
            fn share(self, numerator: u64, denominator: u64) -> Self {
                self.scaled(numerator, denominator).rounded_up(Self::GRAIN)
            }
            fn slot(quantities: &mut Quantities) -> &mut Option<Self> {
                &mut quantities.$field
            }
            fn part(amounts: Amounts) -> Self {
                amounts.$field
            }

            fn count(self) -> u64 {
                self.0
            }
            fn in_ratio(self, to: Self, from: Self) -> Self {
                self.share(to.0, from.0)
            }
        }
    };
}

resource!(MilliCpu, cpu, MilliCpu(1));
resource!(Bytes, memory, Bytes::MIB);

/// The requests and limits of a container or a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    pub requests: Quantities,
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    pub limits: Quantities,
}

impl Resources {
    pub fn only_requests(Amounts { cpu, memory }: Amounts) -> Self {
        Self { requests: Quantities { cpu: Some(cpu), memory: Some(memory) }, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        Self { requests: self.requests.or(other.requests), limits: self.limits.or(other.limits) }
    }

    /// One resource for a table: the request, a slash and the limit.
    pub fn shown<U: Unit>(self) -> String {
        let shown = |value: Option<U>| value.map_or_else(|| "-".into(), |value| value.to_string());
        format!("{}/{}", shown(U::of(self.requests)), shown(U::of(self.limits)))
    }

    pub fn without_zeros(self) -> Self {
        Self { requests: self.requests.without_zeros(), limits: self.limits.without_zeros() }
    }

    pub fn set<U: Unit>(&mut self, request: Option<U>, limit: Option<U>) {
        (*U::slot(&mut self.requests), *U::slot(&mut self.limits)) = (request, limit);
    }

    /// Takes over the request and the limit of one resource.
    pub fn copy<U: Unit>(&mut self, from: Self) {
        let (request, limit) = from.pair::<U>();
        self.set(request, limit);
    }

    /// The request and the limit of one resource.
    pub fn pair<U: Unit>(self) -> (Option<U>, Option<U>) {
        (U::of(self.requests), U::of(self.limits))
    }
}

/// Room on a node: taken, free or lacking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amounts {
    pub cpu: MilliCpu,
    pub memory: Bytes,
}

impl Amounts {
    /// How much of a node this is: the sum of both resources' parts, in millionths.
    pub fn part_of(self, node: Self) -> u64 {
        self.cpu.scaled(1_000_000, node.cpu.0).0.saturating_add(self.memory.scaled(1_000_000, node.memory.0).0)
    }

    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        Self { cpu: self.cpu.scaled(numerator, denominator), memory: self.memory.scaled(numerator, denominator) }
    }

    /// As `scaled`, and rounded up as requests are.
    pub fn share(self, numerator: u64, denominator: u64) -> Self {
        Self { cpu: self.cpu.share(numerator, denominator), memory: self.memory.share(numerator, denominator) }
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), memory: self.memory.min(other.memory) }
    }

    pub fn fits_in(self, room: Self) -> bool {
        (self - room).is_zero()
    }
}

impl Add for Amounts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(each: I) -> Self {
        each.fold(Self::default(), Add::add)
    }
}

impl Sub for Amounts {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { cpu: self.cpu - other.cpu, memory: self.memory - other.memory }
    }
}

impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cpu, self.memory.approx()) {
            (MilliCpu::ZERO, Bytes::ZERO) => f.write_str("nothing"),
            (cpu, Bytes::ZERO) => write!(f, "{cpu} cpu"),
            (MilliCpu::ZERO, memory) => write!(f, "{memory} memory"),
            (cpu, memory) => write!(f, "{cpu} cpu and {memory} memory"),
        }
    }
}

/// Resources by container name: a whole Pod's, or only those that change.
///
/// The agent holds several for each Pod. They are sorted vectors, because a tree takes 1 KB for a single container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(LiteMap<String, Resources>);

impl Sizes {
    pub fn of(&self, container: &str) -> Resources {
        self.get(container).copied().unwrap_or_default()
    }

    /// These sizes, with every value of `changes` laid over them.
    pub fn with(&self, changes: &Self) -> Self {
        let merged = |(name, old): (&String, &Resources)| {
            let new = changes.of(name);
            let resources = Resources { requests: new.requests.or(old.requests), limits: new.limits.or(old.limits) };
            (name.clone(), resources.without_zeros())
        };
        self.iter().map(merged).collect()
    }

    /// Only the values that differ from `old`.
    pub fn changes_from(&self, old: &Self) -> Self {
        let changed = |(name, new): (&String, &Resources)| {
            let old = old.of(name);
            let change =
                Resources { requests: new.requests.unlike(old.requests), limits: new.limits.unlike(old.limits) };
            (change != Resources::default()).then(|| (name.clone(), change))
        };
        self.iter().filter_map(changed).collect()
    }

    /// Only the values that `other` has too.
    pub fn shared_with(&self, other: &Self) -> Self {
        self.changes_from(&self.changes_from(other))
    }

    /// Whether one of its requests is more than a tenth higher.
    pub fn asks_much_more_than(&self, other: &Self) -> bool {
        self.iter()
            .any(|(name, size)| !size.requests.amounts().fits_in(other.of(name).requests.amounts().share(11, 10)))
    }

    pub fn raises_a_limit_of(&self, old: &Self) -> bool {
        self.iter().any(|(name, new)| {
            let old = old.of(name).limits;
            Limit::from(new.limits.cpu) > old.cpu.into() || Limit::from(new.limits.memory) > old.memory.into()
        })
    }

    pub fn raises_a_request_of(&self, old: &Self) -> bool {
        self.iter().any(|(name, new)| !new.requests.amounts().fits_in(old.of(name).requests.amounts()))
    }

    pub fn raises_a_memory_limit_of(&self, old: &Self) -> bool {
        self.iter().any(|(name, new)| new.limits.memory > old.of(name).limits.memory)
    }

    /// For messages: `app: memory limit 1Gi -> 256Mi`.
    pub fn describe_from(&self, old: &Self) -> String {
        fn moves<U: Unit>(old: Resources, new: Resources) -> impl Iterator<Item = String> {
            let shown = |value: Option<U>| value.map_or_else(|| "none".into(), |value| value.to_string());
            [("request", old.requests, new.requests), ("limit", old.limits, new.limits)]
                .into_iter()
                .filter(|(_, old, new)| U::of(*old) != U::of(*new))
                .map(move |(side, old, new)| {
                    format!("{} {side} {} -> {}", U::NAME, shown(U::of(old)), shown(U::of(new)))
                })
        }
        let changed = self.iter().filter(|(name, new)| old.of(name) != **new).map(|(name, new)| {
            let old = old.of(name);
            format!("{name}: {}", text::list(moves::<MilliCpu>(old, *new).chain(moves::<Bytes>(old, *new))))
        });
        let changed: Vec<_> = changed.collect();
        if changed.is_empty() { "no change of size".into() } else { changed.join("; ") }
    }
}

impl Deref for Sizes {
    type Target = LiteMap<String, Resources>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Sizes {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<(String, Resources)> for Sizes {
    fn from_iter<I: IntoIterator<Item = (String, Resources)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut sizes = LiteMap::with_capacity(entries.size_hint().0);
        sizes.extend(entries);
        Self(sizes)
    }
}

impl Serialize for Sizes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from_iter)
    }
}
