//! A kubelet with other settings, until the case ends.
//!
//! A kubelet that starts admits the running Pods again, and may refuse one. So a case changes it before it has any Pod.

use anyhow::Result;
use serde_json::{Value, json};

use super::case::afterwards;
use super::lab;
use super::pod::Pod;

/// Restarts it with more config.
pub fn with(config: &Value) -> Result<()> {
    on_changed_node(config, || Ok(()))
}

/// For a setting that its config does not have.
pub fn with_flags(flags: &str) -> Result<()> {
    const DROP_IN: &str = "/run/systemd/system/kubelet.service.d";
    let command = lab::ssh("grep ^ExecStart= /etc/systemd/system/kubelet.service")?;
    let script = format!("mkdir -p {DROP_IN}; cat >{DROP_IN}/case.conf; systemctl daemon-reload");
    lab::feed(&["ssh", &script], &format!("[Service]\nExecStart=\n{command} {flags}\n"))?;
    on_changed_node(&json!({}), || lab::ssh(&format!("rm -r {DROP_IN}; systemctl daemon-reload")).map(drop))
}

/// Restarts it with more config, on a node that lets containers swap.
pub fn with_swap(mut config: Value) -> Result<()> {
    config["memorySwap"] = json!({"swapBehavior": "LimitedSwap"});
    lab::run(&["swap", "on"])?;
    on_changed_node(&config, || lab::run(&["swap", "off"]).map(drop))
}

/// Restarts it with more config. `undo` puts the node back, after the Pods have gone and before the next restart.
pub fn on_changed_node(config: &Value, undo: fn() -> Result<()>) -> Result<()> {
    afterwards(move || Pod::drain().and_then(|()| undo()).and_then(|()| lab::run(&["kubelet"])));
    Pod::drain()?;
    lab::run(&["kubelet", &config.to_string()]).map(drop)
}
