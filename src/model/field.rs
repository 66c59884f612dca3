//! The names of the four values in a container's size.

use serde::{Deserialize, Serialize};

use super::{Amounts, MilliCpu, Resources, Unit};

/// As the downward API and a `ResourceQuota` name it. A quota may leave out `requests.`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub enum Field {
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

    /// This value of a size, with none of the other resource.
    pub fn of(self, size: Resources) -> Amounts {
        let (requests, limits) = (size.requests.amounts(), size.limits.amounts());
        match self {
            Self::CpuRequest => Amounts { cpu: requests.cpu, ..Amounts::default() },
            Self::CpuLimit => Amounts { cpu: limits.cpu, ..Amounts::default() },
            Self::MemoryRequest => Amounts { memory: requests.memory, ..Amounts::default() },
            Self::MemoryLimit => Amounts { memory: limits.memory, ..Amounts::default() },
        }
    }
}
