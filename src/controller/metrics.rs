//! The controller's metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::daemon::metrics::{Labels, add, encode, level};
use crate::fleet::Census;

/// All that `/metrics` serves.
pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    pods: Gauge,
    governed_pods: Gauge,
    backlog: Gauge,
    invalid_policies: Gauge,
    writes: Family<Labels<1>, Counter>,
    size_warnings: Family<Labels<1>, Counter>,
    moves: Family<Labels<1>, Counter>,
    api_errors: Family<Labels<1>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("resize_agent_controller");
        let r = &mut registry;
        Self {
            leader: add(r, "leader", "Whether this controller holds the Lease", Gauge::default()),
            pods: add(r, "pods", "Pods in the cluster that have not ended", Gauge::default()),
            governed_pods: add(r, "governed_pods", "Pods that a policy selects", Gauge::default()),
            backlog: add(r, "backlog", "Writes to Pods and WorkloadSizes that wait", Gauge::default()),
            invalid_policies: add(r, "invalid_policies", "Policies that have a mistake", Gauge::default()),
            writes: add(r, "writes", "Writes to Pods, WorkloadSizes and the status of policies", Family::default()),
            size_warnings: add(
                r,
                "size_warnings",
                "Sizes that lapsed, were withdrawn or suspended, or are invalid",
                Family::default(),
            ),
            moves: add(r, "moves", "Pods that were evicted from a node with too little room", Family::default()),
            api_errors: add(r, "api_errors", "Failed calls to the API server", Family::default()),
            registry,
        }
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        encode(&self.registry)
    }

    pub fn is_leader(&self) -> bool {
        self.leader.get() == 1
    }

    /// A standby counts nothing, so that a sum over the replicas is right.
    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
        self.count(0, &Census::default());
        self.set_backlog(0);
    }

    pub fn count(&self, pods: usize, census: &Census) {
        self.pods.set(level(pods));
        self.governed_pods.set(level(census.governed_pods));
        self.invalid_policies.set(level(census.invalid_policies));
    }

    pub fn set_backlog(&self, writes: usize) {
        self.backlog.set(level(writes));
    }

    pub fn wrote(&self, kind: &'static str) {
        self.writes.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    pub fn warned(&self, reason: &'static str) {
        self.size_warnings.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    pub fn moved(&self, namespace: &str) {
        self.moves.get_or_create(&[("namespace", namespace.to_owned())]).inc();
    }

    pub fn api_error(&self, operation: &'static str) {
        self.api_errors.get_or_create(&[("operation", operation.to_owned())]).inc();
    }
}
