//! `WorkloadSize`: the sizes of a workload that outlive its Pods.

mod changes;
mod facts;
mod spec;
mod status;

pub use changes::Change;
pub use facts::{Excess, FailedCreate, Quota, Replica};
pub use spec::{KeptContainer, WorkloadRef, WorkloadSize, WorkloadSpec};
pub use status::{
    ContainerSizes, Drains, Keep, LastMove, Learned, Member, Offer, PodWorkload, State, Summary, Suspension,
    Withdrawal, WorkloadStatus,
};
