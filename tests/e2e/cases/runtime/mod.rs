//! Real JVMs: their settings, their own out-of-memory, and trims.

mod exhaustion;
mod settings;
mod trims;

use serde_json::Value;

use crate::harness::plugin::shell;
use crate::harness::pod::text;
use crate::harness::prelude::*;
use crate::harness::program::Program;

pub const JAVA_17: Program = Program("java17");
pub const NEWEST: Program = Program("java25");

pub fn cases() -> Vec<Case> {
    [settings::cases, exhaustion::cases, trims::cases].into_iter().flat_map(|cases| cases()).collect()
}

/// `tests/lab/Heap.java` with these arguments, as a user other than root, and with the label `app=NAME`.
pub fn heap(java: Program, name: &str, options: &str, arguments: &str, sizes: &str) -> Result<Manifest> {
    // The second compiler would keep an emulated CPU busy for minutes.
    let manifest = java.manifest(&format!("{options} -XX:TieredStopAtLevel=1 -cp / Heap {arguments}"), sizes)?;
    Ok(manifest.label("app", name).set("securityContext", json!({"runAsUser": 1000, "runAsGroup": 1000})))
}

/// What the runtime annotation says about `app`.
pub fn runtime(pod: &Value) -> Value {
    let mut report: Value =
        serde_json::from_str(text(&pod["metadata"]["annotations"]["resize-agent/runtime"])).unwrap_or_default();
    report["containers"]["app"].take()
}

/// On one line.
fn plugin(command: &str, pod: &Pod) -> Result<String> {
    let said = shell(None, &format!("kubectl resize {command} {} 2>&1 </dev/null || echo exit $?", pod.name))?;
    Ok(said.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The node's path to the `/tmp` of `app`, which has one process.
fn tmp(pod: &Pod) -> Result<String> {
    Ok(format!("/proc/{}/root/tmp", pod.app().read("cgroup.procs")?))
}
