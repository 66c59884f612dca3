//! The performance counters that HotSpot keeps in the file `/tmp/hsperfdata_<user>/<pid>`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Time};

/// HotSpot's default is 32 KiB.
pub const MAX_FILE: usize = 256 << 10;
/// A space for old objects that stays this full after a collection leaves the program no room.
pub const FULL_PERCENT: u64 = 90;
const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const MAJOR_VERSION: u8 = 2;
const ENTRY_HEADER: usize = 20;
/// HotSpot cuts a text short at this length.
const MAX_TEXT: usize = 1024;
/// The causes of a collection that mean that the heap had no room.
const NO_ROOM: [&[u8]; 6] = [
    b"Allocation Failure",
    b"Allocation Stall",
    b"G1 Compaction Pause",
    b"G1 Evacuation Pause",
    b"G1 Humongous Allocation",
    b"G1 Preventive Collection",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Collector {
    G1,
    Serial,
    Parallel,
    #[serde(rename = "ZGC")]
    #[strum(to_string = "ZGC")]
    Z,
    Shenandoah,
    #[default]
    #[strum(to_string = "an unknown collector")]
    Other,
}

impl Collector {
    /// Its generations share all of the heap, and each one reports the whole as its own maximum.
    fn has_regions(self) -> bool {
        matches!(self, Self::G1 | Self::Z | Self::Shenandoah)
    }
}

/// One reading of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub collector: Collector,
    /// Such as 17. It is 0 for Java 8 and earlier.
    pub release: u32,
    pub can_attach: bool,
    pub cap: Bytes,
    pub committed: Bytes,
    /// What is in use, without the objects that are new since the last collection. It includes the garbage that no collection has found yet.
    pub retained: Bytes,
    /// How full the space for old objects is.
    pub old_percent: u64,
    /// The time of all pauses so far.
    pub paused: Duration,
    /// A count that rises whenever old objects are collected.
    pub old_collections: u64,
    /// When the whole heap was last collected, if it is at its cap and was last collected for want of room.
    pub strained_at: Option<Time>,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Text(&'a [u8]),
}

/// The file's entries, up to the first that is damaged.
struct Entries<'a> {
    rest: &'a [u8],
    left: usize,
}

/// The file is in the byte order of the machine.
fn offset(bytes: &[u8], at: usize) -> Option<usize> {
    u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?).try_into().ok()
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

impl<'a> Entries<'a> {
    fn new(file: &'a [u8]) -> Option<Self> {
        let is_known = file.starts_with(&MAGIC) && file.get(5) == Some(&MAJOR_VERSION) && file.len() <= MAX_FILE;
        is_known.then_some(Self { rest: file.get(offset(file, 24)?..)?, left: offset(file, 28)? })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = (&'a [u8], Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let length = offset(self.rest, 0).filter(|length| self.left > 0 && *length >= ENTRY_HEADER)?;
        let (entry, rest) = self.rest.split_at_checked(length)?;
        let name = until_nul(entry.get(offset(entry, 4)?..)?);
        let data = entry.get(offset(entry, 16)?..)?;
        let value = match offset(entry, 8)? {
            0 => Value::Number(i64::from_ne_bytes(*data.first_chunk()?).try_into().unwrap_or_default()),
            _ => Value::Text(until_nul(data)),
        };
        (self.rest, self.left) = (rest, self.left - 1);
        Some((name, value))
    }
}

#[derive(Clone, Copy, Default)]
struct Generation {
    cap: Bytes,
    committed: Bytes,
    used: Bytes,
}

/// One kind of pause. Its times are in ticks.
#[derive(Clone, Copy, Default)]
struct Pauses {
    count: u64,
    time: u64,
    last_ended: u64,
}

/// The counters that matter, as the file has them.
#[derive(Default)]
struct Raw<'a> {
    /// The young one, and then the old one.
    generations: [Generation; 2],
    eden: Bytes,
    /// For young collections, for full ones, and for concurrent cycles.
    pauses: [Pauses; 3],
    collector: Collector,
    last_cause: &'a [u8],
    capabilities: &'a [u8],
    release: &'a [u8],
    ticks_per_second: u64,
    began: Time,
    is_initialized: bool,
}

/// Splits `1.time` into the item and its counter.
fn indexed<'a, 'b, T>(items: &'a mut [T], name: &'b [u8]) -> Option<(&'a mut T, &'b [u8])> {
    let [digit, b'.', counter @ ..] = name else { return None };
    Some((items.get_mut(usize::from(digit.checked_sub(b'0')?))?, counter))
}

impl<'a> Raw<'a> {
    fn take_number(&mut self, name: &[u8], number: u64) {
        match name {
            b"sun.os.hrt.frequency" => self.ticks_per_second = number,
            b"sun.rt.createVmBeginTime" => self.began = Time(number),
            b"sun.rt.vmInitDoneTime" => self.is_initialized = number > 0,
            b"sun.gc.generation.0.space.0.used" => self.eden = Bytes(number),
            _ => {}
        }
        match name.strip_prefix(b"sun.gc.generation.").and_then(|name| indexed(&mut self.generations, name)) {
            Some((generation, b"maxCapacity")) => generation.cap = Bytes(number),
            Some((generation, b"capacity")) => generation.committed = Bytes(number),
            Some((generation, name)) if name.ends_with(b".used") => generation.used = generation.used + Bytes(number),
            _ => {}
        }
        match name.strip_prefix(b"sun.gc.collector.").and_then(|name| indexed(&mut self.pauses, name)) {
            Some((pauses, b"invocations")) => pauses.count = number,
            Some((pauses, b"time")) => pauses.time = number,
            Some((pauses, b"lastExitTime")) => pauses.last_ended = number,
            _ => {}
        }
    }

    fn take_text(&mut self, name: &[u8], text: &'a [u8]) {
        match (name, text) {
            (b"sun.gc.lastCause", _) => self.last_cause = text,
            (b"sun.rt.jvmCapabilities", _) => self.capabilities = text,
            (b"java.property.java.vm.specification.version", _) => self.release = text,
            (b"sun.gc.policy.name", b"GarbageFirst") => self.collector = Collector::G1,
            (b"sun.gc.policy.name", b"Copy:MSC") => self.collector = Collector::Serial,
            (b"sun.gc.policy.name", b"ParScav:MSC") => self.collector = Collector::Parallel,
            (b"sun.gc.collector.2.name", [b'Z', ..]) => self.collector = Collector::Z,
            (b"sun.gc.collector.1.name", b"Shenandoah full") => self.collector = Collector::Shenandoah,
            _ => {}
        }
    }

    fn duration(&self, ticks: u64) -> Duration {
        let micros = u128::from(ticks) * 1_000_000 / u128::from(self.ticks_per_second.max(1));
        Duration::from_micros(micros.try_into().unwrap_or(u64::MAX))
    }

    fn counters(&self) -> Counters {
        let [young, old] = self.generations;
        let [minor, full, concurrent] = self.pauses;
        let has_regions = self.collector.has_regions();
        let used = young.used + old.used;
        // ZGC has no pause for the whole heap, and its young generation is no eden.
        let last_resort = if self.collector == Collector::Z { concurrent } else { full };
        let is_eden_unjudged = self.collector == Collector::Z || (minor.count, full.count) == (0, 0);
        let retained = if is_eden_unjudged { used } else { used - self.eden };
        // The others collect the whole heap whenever their old generation has to grow.
        let is_at_cap = has_regions || old.committed >= old.cap.scaled(19, 20);
        let old_percent = if has_regions { retained } else { old.used }.scaled(100, old.cap.0).0;
        // The cause is that of the last collection of any kind.
        let is_its_cause = last_resort.last_ended >= minor.last_ended || old_percent >= FULL_PERCENT;
        let is_strained = is_at_cap && is_its_cause && last_resort.count > 0 && NO_ROOM.contains(&self.last_cause);
        Counters {
            collector: self.collector,
            release: str::from_utf8(self.release).ok().and_then(|text| text.parse().ok()).unwrap_or_default(),
            can_attach: self.capabilities.starts_with(b"1"),
            cap: if has_regions { young.cap.max(old.cap) } else { young.cap + old.cap }.rounded_down(Bytes::MIB),
            committed: young.committed + old.committed,
            retained,
            old_percent,
            paused: self.duration(self.pauses.iter().fold(0, |sum, pauses| pauses.time.saturating_add(sum))),
            old_collections: full.count.saturating_add(concurrent.count),
            strained_at: is_strained.then(|| self.began + self.duration(last_resort.last_ended)),
        }
    }
}

impl Counters {
    /// `None` unless the file is whole, and that of a JVM that has finished starting.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let mut entries = Entries::new(file)?;
        let mut raw = Raw::default();
        for (name, value) in &mut entries {
            match value {
                Value::Number(number) => raw.take_number(name, number),
                Value::Text(text) => raw.take_text(name, text),
            }
        }
        let counters = raw.counters();
        (entries.left == 0 && raw.is_initialized && counters.cap > Bytes::ZERO).then_some(counters)
    }
}

/// The JVM's options, from wherever they came. `None` if they may have been cut short.
pub fn options(file: &[u8]) -> Option<String> {
    let (_, Value::Text(text)) = Entries::new(file)?.find(|(name, _)| *name == b"java.rt.vmArgs")? else { return None };
    (text.len() < MAX_TEXT - 1).then(|| String::from_utf8_lossy(text).into_owned())
}
