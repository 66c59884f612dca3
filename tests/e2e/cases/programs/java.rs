//! A JVM, which sizes its heap once, from the limit that it starts under.

use super::is_warned_first;
use crate::case;
use crate::harness::prelude::*;
use crate::harness::program::Program;

pub fn cases() -> Vec<Case> {
    vec![case!(a_shrink_below_the_heaps_share_prints_the_risk_first)]
}

fn a_shrink_below_the_heaps_share_prints_the_risk_first() -> Result<()> {
    let args = "-XX:MaxRAMPercentage=75 -XX:+PrintCommandLineFlags -cp / Hold";
    let pod = Program("java").manifest(args, "cpu=10m/ memory=64Mi/512Mi")?.start()?;
    let flags = lab::ssh(&format!("cat {}", pod.log_of_run("app", 0)))?;
    mentions(&flags, &[&format!("MaxHeapSize={}", mib(384))])?;
    is_warned_first(&pod, "256Mi", "MaxRAMPercentage")
}
