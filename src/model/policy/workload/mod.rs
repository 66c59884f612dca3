//! `WorkloadSize`: the sizes of a workload that outlive its Pods.

mod facts;
mod spec;
mod status;

pub(crate) use facts::{Excess, FailedCreate, Quota, Replica};
pub(crate) use spec::{KeptContainer, WorkloadRef, WorkloadSize, WorkloadSpec};
pub(crate) use status::{
    ContainerSizes, Keep, Offer, PodWorkload, State, Summary, Suspension, Withdrawal, WorkloadStatus,
};
