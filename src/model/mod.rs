//! Plain values, and how they are written down. Nothing here does I/O or reads a clock.

mod action;
pub mod annotations;
mod autoscaling;
mod config;
mod extras;
mod kueue;
mod node;
mod observation;
mod pod;
pub mod quantity;
mod report;
mod resources;
pub mod resources_map;
mod seen;
mod self_size;
mod sight;
pub mod text;
mod time;
mod units;
mod yaml;

pub use action::*;
pub use annotations::Annotations;
pub use autoscaling::*;
pub use config::*;
pub(crate) use extras::*;
pub use kueue::*;
pub use node::*;
pub use observation::*;
pub use pod::*;
pub use report::*;
pub use resources::*;
pub use seen::*;
pub use self_size::*;
pub(crate) use sight::*;
pub use time::*;
pub use units::*;
