//! `ResizePolicy` and `ClusterResizePolicy`: their admission, the controller, and what the agent makes of them.

pub mod admission;
pub mod boost;
mod controller;
mod protection;
mod upgrade;

use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let subjects = [boost::cases, protection::cases, admission::cases, controller::cases, upgrade::cases];
    subjects.into_iter().flat_map(|cases| cases()).collect()
}
