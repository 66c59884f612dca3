//! Whole resizes as stories on a fake clock: the real decisions, against a model of the kernel, the kubelet and the
//! API server.

mod cluster;
mod guard;
mod kueue;
mod mixed;
mod policies;
mod rescue;
mod resize;
mod right_size;
mod room;
mod runtime;
mod services;
mod shrink;
mod vpa;
mod workloads;
mod world;

use resize_agent::internals::{engine, features, fleet, model, node, plugin, sim};
