//! The CPU that a right-sized container starts with, in a new Pod and in a restart.

use crate::model::{MilliCpu, Resources, Unit};

/// What its starts have needed, with a quarter more. Without a measurement, and at the most, it is the chosen request.
pub fn cpu_need(measured: Option<MilliCpu>, chosen: Resources) -> MilliCpu {
    let chosen = chosen.requests.cpu.unwrap_or_default();
    measured.map_or(chosen, |measured| measured.share(5, 4).min(chosen))
}

/// A start has the chosen CPU limit, which in a Guaranteed Pod is the request too.
pub fn cpu_request(measured: Option<MilliCpu>, chosen: Resources, is_guaranteed: bool) -> MilliCpu {
    cpu_need(measured.filter(|_| !is_guaranteed), chosen)
}
