//! Every decision. State, cgroup readings and the time go in; actions and the next wake-up come out.
//!
//! Each row imports only the rows below it. `docs/architecture.md` follows a growth and a shrink through them.
//!
//! ```text
//! engine/                        watch events in, which Pod is next, commands between Pods
//! govern/                        the controller's decisions: each Pod's policy, the pace of writes, a policy's status
//! pod/       workload/           one Pod's reconcile step and API calls | one WorkloadSize's status
//! policy/    resize/             which size is wanted | how a wanted size reaches the spec and the kernel
//! rescue/    boost/    sizing/   how far each may go, and what a container needs
//! capacity/  actuate/  status/   room, queue and preemption | cgroup writes | what users are told
//! step/                          the input and the output of one reconcile step
//! usage/                         the history of usage, and whether a limit fits it
//! ```

pub mod actuate;
pub mod boost;
pub mod capacity;
pub mod engine;
pub mod govern;
mod pod;
mod policy;
mod rescue;
pub mod resize;
pub mod sizing;
pub mod status;
pub mod step;
pub mod usage;
mod workload;
