//! Changes a running Pod's CPU and memory in place. `docs/architecture.md` is the map of the code.
//!
//! The product is two programs, and this library is their code. It has no interface but their `main` functions.

// Elsewhere there is only the plugin, which uses a part of what the programs share.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(target_os = "linux")]
mod agent;
#[cfg(target_os = "linux")]
mod cgroup;
mod cluster;
#[cfg(target_os = "linux")]
mod controller;
#[cfg(target_os = "linux")]
mod daemon;
mod engine;
mod features;
mod fleet;
mod model;
mod node;
mod plugin;
mod reset;
#[cfg(target_os = "linux")]
mod runtime;
mod sim;

#[cfg(target_os = "linux")]
pub use agent::main as agent_main;
pub use plugin::main as plugin_main;

/// For this package's own tests, fuzzer and benchmarks. Any of it may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    #[cfg(target_os = "linux")]
    pub mod cgroup {
        pub use crate::cgroup::*;
    }
    pub mod cluster {
        pub use crate::cluster::*;
    }
    pub mod engine {
        pub use crate::engine::*;
    }
    pub mod features {
        pub use crate::features::*;
    }
    pub mod fleet {
        pub use crate::fleet::*;
    }
    pub mod model {
        pub use crate::model::*;
    }
    pub mod node {
        pub use crate::node::*;
    }
    pub mod plugin {
        pub use crate::plugin::*;
    }
    #[cfg(target_os = "linux")]
    pub mod runtime {
        pub use crate::runtime::*;
    }
    pub mod sim {
        pub use crate::sim::*;
    }
}
