//! The metrics. A label is a namespace or takes its values from a fixed set, and none names a Pod.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::daemon::metrics::{Labels, add, encode, level};
use crate::engine::Totals;
use crate::model::{Amounts, Bytes, Condition, PreemptionMode, Reason, Transition, counted_events};

/// Histograms of durations, by one label.
type Timings = Family<Labels<1>, Histogram, fn() -> Histogram>;

/// A resource's name, and its part of some room in cores or bytes.
type Resource = (&'static str, fn(Amounts) -> f64);

#[expect(clippy::cast_precision_loss, reason = "a metric is a float")]
const RESOURCES: [Resource; 2] = [("cpu", |room| room.cpu.0 as f64 / 1000.0), ("memory", |room| room.memory.0 as f64)];

/// One gauge for each of `RESOURCES`, for a metric that is set too often to look up its labels each time.
struct RoomGauges([Gauge<f64, AtomicU64>; 2]);

impl From<Family<Labels<1>, Gauge<f64, AtomicU64>>> for RoomGauges {
    fn from(family: Family<Labels<1>, Gauge<f64, AtomicU64>>) -> Self {
        Self(RESOURCES.map(|(resource, _)| family.get_or_create_owned(&[("resource", resource.to_owned())])))
    }
}

impl RoomGauges {
    fn set(&self, room: Amounts) {
        for (gauge, (_, read)) in self.0.iter().zip(RESOURCES) {
            gauge.set(read(room));
        }
    }
}

/// All that `/metrics` serves.
pub struct Metrics {
    registry: Registry,
    resizes: Family<Labels<2>, Counter>,
    durations: Timings,
    writes: Counter,
    reclaimed: Counter,
    fences: Gauge,
    api_errors: Family<Labels<1>, Counter>,
    pods: Gauge,
    rescues: Counter,
    queue_length: Gauge,
    queue_wait: Histogram,
    preemptions: Family<Labels<1>, Counter>,
    oom_kills: Family<Labels<1>, Counter>,
    ceilings: Family<Labels<1>, Counter>,
    limitations: Family<Labels<1>, Counter>,
    risky_shrinks: Family<Labels<1>, Counter>,
    thrashing: Family<Labels<1>, Counter>,
    heap_exhaustions: Family<Labels<1>, Counter>,
    leaks: Family<Labels<1>, Counter>,
    trims: Family<Labels<1>, Counter>,
    starvations: Family<Labels<1>, Counter>,
    starved: Gauge,
    paused_pods: Gauge,
    ignored_settings: Family<Labels<1>, Counter>,
    skips: Family<Labels<1>, Counter>,
    prolonged_boosts: Family<Labels<1>, Counter>,
    requested: Family<Labels<2>, Gauge<f64, AtomicU64>>,
    used: Family<Labels<2>, Gauge<f64, AtomicU64>>,
    saved: Family<Labels<2>, Gauge<f64, AtomicU64>>,
    reserved: Family<Labels<1>, Gauge<f64, AtomicU64>>,
    vacated: RoomGauges,
}

/// From an eighth of a second to over an hour.
fn timing() -> Histogram {
    Histogram::new(exponential_buckets(0.125, 2.0, 16))
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("resize_agent");
        let r = &mut registry;
        Self {
            resizes: add(r, "resizes", "Resizes that reached an outcome", Family::default()),
            durations: add(
                r,
                "resize_duration_seconds",
                "Time from first sight of a resize to its completion",
                Family::new_with_constructor(timing),
            ),
            writes: add(r, "cgroup_writes", "Writes to cgroups and to systemd", Counter::default()),
            reclaimed: add(r, "reclaimed_bytes", "Page cache reclaimed by shrinks", Counter::default()),
            fences: add(r, "fences", "Cgroups that a shrink has fenced with memory.high now", Gauge::default()),
            api_errors: add(r, "api_errors", "Failed calls to the API server", Family::default()),
            pods: add(r, "pods", "Pods bound to the node", Gauge::default()),
            rescues: add(r, "rescues", "Growths under pressure that the agent completed by itself", Counter::default()),
            queue_length: add(r, "queue_length", "Resizes that wait for room on the node", Gauge::default()),
            queue_wait: add(r, "queue_wait_seconds", "Time that a resize waited for room", timing()),
            preemptions: add(
                r,
                "preemptions",
                "Pods shrunk or evicted for a Pod of higher priority",
                Family::default(),
            ),
            oom_kills: add(r, "oom_kills", "Containers that were OOM-killed", Family::default()),
            ceilings: add(
                r,
                "rescue_ceilings",
                "Times that a container needed more than its ceiling",
                Family::default(),
            ),
            limitations: add(r, "rescue_limitations", "Ceilings that were found to be out of reach", Family::default()),
            risky_shrinks: add(r, "risky_shrinks", "Warnings about the risk of a user's shrink", Family::default()),
            thrashing: add(r, "thrashing", "Periods in which a container was short of page cache", Family::default()),
            heap_exhaustions: add(r, "heap_exhaustions", "Times that a runtime reached its own cap", Family::default()),
            leaks: add(r, "leaks", "Heaps that were found to have only risen for hours", Family::default()),
            trims: add(r, "trims", "Times that a JVM was asked to give memory back", Family::default()),
            starvations: add(r, "starvations", "Times that a container became starved", Family::default()),
            starved: add(r, "starved", "Containers that are above a request on a full node", Gauge::default()),
            paused_pods: add(r, "paused_pods", "Pods whose automatic resizes are paused", Gauge::default()),
            ignored_settings: add(
                r,
                "ignored_settings",
                "Annotations that were found to have no effect",
                Family::default(),
            ),
            skips: add(r, "skips", "Times that a setting for all containers had no effect on one", Family::default()),
            prolonged_boosts: add(
                r,
                "prolonged_boosts",
                "Boosts that another resize kept from ending",
                Family::default(),
            ),
            requested: add(r, "requested", "Cores and bytes that the Pods under a policy request", Family::default()),
            used: add(r, "used", "Cores and bytes that those Pods use", Family::default()),
            saved: add(
                r,
                "saved",
                "Cores and bytes by which the requests of those Pods have been lowered",
                Family::default(),
            ),
            reserved: add(r, "reserved", "Cores and bytes that the reserve holds for growth", Family::default()),
            vacated: add(
                r,
                "vacated",
                "Cores and bytes that are kept for Pods on their way to the node",
                Family::default(),
            )
            .into(),
            registry,
        }
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        encode(&self.registry)
    }

    pub fn transition(&self, transition: &Transition) {
        let source = ("source", transition.source.to_string());
        if transition.to.is_outcome() {
            self.resizes.get_or_create(&[source.clone(), ("outcome", transition.to.to_string())]).inc();
        }
        if transition.to == Reason::Rescued {
            self.rescues.inc();
        }
        if let Some(waited) = transition.waited {
            self.queue_wait.observe(waited.as_secs_f64());
        }
        if transition.to.condition() == Condition::Completed {
            self.durations.get_or_create(&[source]).observe(transition.age.as_secs_f64());
        }
    }

    pub fn wrote(&self, writes: usize, reclaimed: Bytes) {
        self.writes.inc_by(writes as u64);
        self.reclaimed.inc_by(reclaimed.0);
    }

    pub fn move_fences(&self, before: usize, after: usize) {
        self.fences.inc_by(level(after) - level(before));
    }

    pub fn api_error(&self, operation: &'static str) {
        self.api_errors.get_or_create(&[("operation", operation.to_owned())]).inc();
    }

    /// Returns whether events of this reason are counted.
    pub fn count_event(&self, reason: &str, namespace: &str) -> bool {
        let counter = match reason {
            counted_events::OOM_KILLED => &self.oom_kills,
            counted_events::CEILING => &self.ceilings,
            counted_events::LIMITED => &self.limitations,
            counted_events::RISKY => &self.risky_shrinks,
            counted_events::THRASHING => &self.thrashing,
            counted_events::HEAP_EXHAUSTED => &self.heap_exhaustions,
            counted_events::LEAKING => &self.leaks,
            counted_events::TRIMMED => &self.trims,
            counted_events::STARVED => &self.starvations,
            counted_events::INVALID | counted_events::OWNED_BY_VPA => &self.ignored_settings,
            counted_events::RESCUE_SKIPPED
            | counted_events::BOOST_SKIPPED
            | counted_events::KEPT_SIZE_SKIPPED
            | counted_events::RIGHT_SIZE_SKIPPED
            | counted_events::RIGHT_SIZE_BACKED_OFF => &self.skips,
            counted_events::BOOST_PROLONGED => &self.prolonged_boosts,
            _ => return false,
        };
        counter.get_or_create(&[("namespace", namespace.to_owned())]).inc();
        true
    }

    pub fn preempted(&self, kind: PreemptionMode) {
        self.preemptions.get_or_create(&[("kind", <&str>::from(kind).to_owned())]).inc();
    }

    /// `totals` are by namespace. The series of a namespace that has no Pods left go away.
    pub fn set_sizes(&self, totals: &BTreeMap<&str, Totals>, reserved: Option<Amounts>) {
        for family in [&self.requested, &self.used, &self.saved] {
            family.clear();
        }
        self.reserved.clear();
        for (resource, read) in RESOURCES {
            for (namespace, totals) in totals {
                let labels = [("namespace", (*namespace).to_owned()), ("resource", resource.to_owned())];
                self.requested.get_or_create(&labels).set(read(totals.requested));
                self.used.get_or_create(&labels).set(read(totals.used));
                self.saved.get_or_create(&labels).set(read(totals.chosen) - read(totals.requested));
            }
            if let Some(reserved) = reserved {
                self.reserved.get_or_create(&[("resource", resource.to_owned())]).set(read(reserved));
            }
        }
    }

    pub fn set_starved(&self, containers: usize) {
        self.starved.set(level(containers));
    }

    pub fn set_paused(&self, pods: usize) {
        self.paused_pods.set(level(pods));
    }

    pub fn count(&self, pods: usize, queued: usize, vacated: Amounts) {
        self.vacated.set(vacated);
        self.queue_length.set(level(queued));
        self.pods.set(level(pods));
    }
}
