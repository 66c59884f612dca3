//! The names of the four values in a container's size.

use serde::{Deserialize, Serialize};

use super::{MilliCpu, Unit};

/// As the downward API and a `ResourceQuota` name it. A quota may leave out `requests.`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub(crate) enum Field {
    #[serde(rename = "requests.cpu")]
    #[strum(to_string = "requests.cpu", serialize = "cpu")]
    CpuRequest,
    #[serde(rename = "limits.cpu")]
    #[strum(to_string = "limits.cpu")]
    CpuLimit,
    #[serde(rename = "requests.memory")]
    #[strum(to_string = "requests.memory", serialize = "memory")]
    MemoryRequest,
    #[serde(rename = "limits.memory")]
    #[strum(to_string = "limits.memory")]
    MemoryLimit,
}

impl Field {
    pub fn request<U: Unit>() -> Self {
        if U::NAME == MilliCpu::NAME { Self::CpuRequest } else { Self::MemoryRequest }
    }

    pub fn limit<U: Unit>() -> Self {
        if U::NAME == MilliCpu::NAME { Self::CpuLimit } else { Self::MemoryLimit }
    }
}
