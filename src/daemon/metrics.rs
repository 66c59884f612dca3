//! Helpers for a program's metrics.

use prometheus_client::registry::{Metric, Registry};

/// A metric's labels, as names and values.
pub type Labels<const N: usize> = [(&'static str, String); N];

pub fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// A count, as a gauge takes it.
pub fn level(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub fn encode(registry: &Registry) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, registry).map(|()| text)
}
