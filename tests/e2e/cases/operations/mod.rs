//! What an operator does to the product as a whole: to see what it saves, to stop it, and to remove it.

mod hand_over;
pub mod leave;
mod pause;
mod report;

use crate::harness::objects::{pod_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::prelude::*;

const SIZES: &str = "cpu=200m/1 memory=384Mi/512Mi";

pub fn cases() -> Vec<Case> {
    [pause::cases, leave::cases, report::cases, hand_over::cases].into_iter().flat_map(|cases| cases()).collect()
}

/// All that the plugin says.
fn resize(args: &str) -> Result<String> {
    shell(None, &format!("kubectl resize {args} 2>&1"))
}

fn deployed(name: &str, load: &str, sizes: &str) -> Result<Pod> {
    temporary(&Manifest::new(name, load, sizes).deployment(name, 1))?;
    pod_of(&format!("app={name}"))
}
