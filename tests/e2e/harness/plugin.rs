//! A user's shell, with `kubectl resize` installed.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::pod::NAMESPACE;
use super::{agent, lab};

/// Runs a script in the tests' namespace, as the admin or as a user with no rights but those given to that name.
pub fn shell(user: Option<&str>, script: &str) -> Result<String> {
    let mut config: Value = serde_json::from_slice(&std::fs::read(lab::file("admin.conf")?)?)?;
    config["contexts"][0]["context"]["namespace"] = NAMESPACE.into();
    config["users"][0]["user"]["as"] = user.into();
    let kubeconfig = tempfile::NamedTempFile::new()?;
    std::fs::write(&kubeconfig, config.to_string())?;
    let binary = agent::binary()?;
    let directory = Path::new(&binary).parent().context("no directory")?.display();
    let script = format!("export KUBECONFIG={} PATH={directory}:$PATH\n{script}", kubeconfig.path().display());
    lab::run(&["exec", "bash", "-ec", &script])
}
