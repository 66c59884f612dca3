//! Whole resizes as stories on a fake clock: the real decisions, against a model of the kernel, the kubelet and the
//! API server.

mod delays;
mod faults;
mod guard;
mod kueue;
mod misreports;
mod preemption;
mod pressure;
mod properties;
mod queue;
mod requests;
mod rescue;
mod rollback;
mod shrinks;
mod solo;
mod spec_changes;
mod vpa;
#[allow(dead_code, reason = "the stories inside the crate use the rest")]
mod world;
