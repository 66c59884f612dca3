//! Emergency limits: the memory limits that a rescue holds in the kernel until the kubelet has applied them.

use std::collections::BTreeMap;

use crate::model::{Bytes, Container, Reason, Sizes, Verdict, text};

/// How an emergency limit stands with the Pod's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InSpec,
    /// It is in the kernel alone, and is to enter the spec when the API server answers.
    KernelOnly,
    /// It is in the kernel alone, and the API server has refused it.
    Refused,
}

/// The limit of one container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EmergencyLimit {
    pub limit: Bytes,
    pub standing: Standing,
}

/// By container name. No goal lowers one, and no patch puts a lower limit into the spec.
pub type EmergencyLimits = BTreeMap<String, EmergencyLimit>;

/// For a step of a Pod that has none.
pub static NO_LIMITS: EmergencyLimits = BTreeMap::new();

pub fn limit_of(limits: &EmergencyLimits, container: &Container) -> Option<Bytes> {
    limits.get(&container.name).map(|emergency| emergency.limit)
}

/// Whether `target` has each of the limits. The kubelet would write a lower one over a heap that has outgrown it.
pub fn are_in(limits: &EmergencyLimits, target: &Sizes) -> bool {
    limits.iter().all(|(name, emergency)| target.of(name).limits.memory >= Some(emergency.limit))
}

/// The outcome of a rescue that the spec refuses, though the kernel has its limit already. `None` if it does not.
pub fn conflict(limits: &EmergencyLimits, refusal: &Verdict) -> Option<Verdict> {
    let kernel_only = limits.iter().filter(|(_, emergency)| emergency.standing != Standing::InSpec);
    let raised = text::list(kernel_only.map(|(name, emergency)| format!("{name} to {}", emergency.limit)));
    let is_refusal = matches!(refusal.reason, Reason::Rejected | Reason::Infeasible | Reason::QuotaExceeded);
    (is_refusal && !raised.is_empty()).then(|| {
        Reason::Conflict.because(format!(
            "A rescue raised the memory limit of {raised} in the kernel alone, and cannot put it into the spec. That \
             limit stays until the heap fits the spec's limit again. Until then, any other resize of the Pod can get \
             it OOM-killed. {}",
            refusal.message
        ))
    })
}
