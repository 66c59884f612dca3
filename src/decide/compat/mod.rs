//! The public API of `decide`, as it was released. Nothing in the crate imports this folder.
//!
//! A type that still has its released shape is re-exported. The others are adapters around what replaced them.

mod engine;
mod solo;

pub use self::engine::Engine;
pub use self::solo::{Solo, Turn};
pub use crate::decide::actuate::fence::FENCE_LIMIT;
pub use crate::decide::actuate::goal::drift;
pub use crate::decide::engine::{Chore, Depth, Reply};
pub use crate::decide::resize::standalone::StandaloneState as SoloState;
pub use crate::decide::step::SWEEP;

/// The Pods that the agent cannot resize.
pub mod support {
    pub use crate::decide::resize::support::unsupported;
}

/// The mistakes in a resize that can be named without asking the API server.
pub mod validate {
    pub use crate::decide::step::validate::{read, target};
}
