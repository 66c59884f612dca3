//! Whose Pods may be resized at will. Some operators replace a Pod whose size differs from their own wish.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Symptom, Time, text};

const BUILT_IN: [(&str, &str); 5] = [
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "ReplicationController"),
];
/// These compare a Pod with a spec that they have stored, and not with the live one.
const TOLERANT: [(&str, &str); 1] = [("postgresql.cnpg.io", "Cluster")];

/// The kind of a Pod's own controller, as its `metadata.ownerReferences` names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ControllerKind {
    /// The API group, which is the apiVersion without its version, such as core.strimzi.io.
    #[schemars(length(max = 253), pattern(r"^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"))]
    pub group: String,
    /// The kind, such as StrimziPodSet.
    #[schemars(length(max = 63), pattern(r"^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
}

impl ControllerKind {
    pub fn is_built_in(&self) -> bool {
        BUILT_IN.contains(&(&self.group, &self.kind))
    }

    pub fn is_tolerant(&self) -> bool {
        self.is_built_in() || TOLERANT.contains(&(&self.group, &self.kind))
    }
}

/// Why a Pod gets advice and memory rescue, and no other automatic resize.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AdviceOnly {
    /// No policy names the kind of its controller.
    Controller(ControllerKind),
    Suspended {
        symptom: Symptom,
        until: Time,
    },
}

impl fmt::Display for AdviceOnly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Controller(ControllerKind { group, kind }) => {
                let (group, kind) = (text::plain(group, 253), text::plain(kind, 63));
                write!(
                    f,
                    "its controller, a {kind}, may replace a Pod that is resized; if it does not, add this line to \
                     the policy's spec: controllers: [{{group: {group}, kind: {kind}}}]"
                )
            }
            Self::Suspended { symptom, until } => write!(
                f,
                "automatic resizes are suspended until {until}: the workload's Pods {symptom} soon after them"
            ),
        }
    }
}
