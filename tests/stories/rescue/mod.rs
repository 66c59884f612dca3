//! Growth under pressure.

pub mod arming;
pub mod baselines;
mod calm;
pub mod ceilings;
pub mod climbs;
pub mod free_memory;
pub mod freezes;
pub mod kills;
pub mod outages;
