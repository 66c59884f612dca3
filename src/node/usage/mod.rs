//! The history of each container's usage, and whether a memory limit fits it.
//!
//! The *heap* is the memory that can never be reclaimed. *Unreclaimable* memory is the heap and all that cannot be
//! reclaimed just now, such as dirty pages.

mod cpu;
pub mod fit;
pub mod gauges;
pub mod history;
pub mod interval;
pub mod kills;
pub mod margin;
pub mod memory;
pub mod meter;
mod peaks;
pub mod profile;
pub mod profiles;
pub mod series;
mod sigkills;
mod starts;
pub mod steering;
pub mod thrashing;
