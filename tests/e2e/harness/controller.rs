//! Policies, and the controller as a Deployment or as a process on the host.

use std::process::Child;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::objects::temporary;
use super::pod::{NAMESPACE, Pod, text};
use super::{TIMEOUT, lab, poll};

pub const POLICY: &str = "resize-agent/policy";
pub const USER: &str = "system:serviceaccount:resize-agent:resize-agent-controller";
const DEPLOYMENT: &str = "deployment/resize-agent-controller";

/// A policy of the tests' namespace, for the Pods with the label `app=NAME`.
pub fn policy(name: &str, mut spec: Value) -> Value {
    if spec["selector"].is_null() {
        spec["selector"] = json!({"matchLabels": {"app": name}});
    }
    json!({
        "apiVersion": "policy.resize-agent/v1alpha1",
        "kind": "ResizePolicy",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// The same for the whole cluster.
pub fn cluster_policy(name: &str, spec: Value) -> Value {
    let mut policy = policy(name, spec);
    policy["kind"] = "ClusterResizePolicy".into();
    policy["metadata"] = json!({"name": name});
    policy
}

/// Applies a policy until the case ends, and waits until the controller has seen it.
pub fn govern(policy: &Value) -> Result<()> {
    temporary(policy)?;
    status_of(policy, "a status", Value::is_object).map(drop)
}

/// Waits until the policy's status passes the test, and returns it.
pub fn status_of(policy: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
    let name = format!("{}/{}", text(&policy["kind"]), text(&policy["metadata"]["name"]));
    let mut status = Value::Null;
    let waited = poll(&format!("{what} of {name}"), || {
        status = lab::kubectl_json(&["get", &name, "-n", NAMESPACE])?["status"].take();
        Ok(test(&status))
    });
    waited.with_context(|| format!("its status is {status}"))?;
    Ok(status)
}

/// The Pod's policy annotation, or null.
pub fn policy_of(pod: &Value) -> Value {
    serde_json::from_str(text(&pod["metadata"]["annotations"][POLICY])).unwrap_or_default()
}

impl Pod {
    /// Waits until the policy annotation has this value at a JSON pointer. Null stands for none.
    pub fn is_given(&self, pointer: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        let has_it = |pod: &Value| *policy_of(pod).pointer(pointer).unwrap_or(&Value::Null) == value;
        self.wait(&format!("its policy to have {value} at {pointer}"), has_it).map(drop)
    }
}

pub fn rolled_out() -> Result<()> {
    lab::kubectl(&["rollout", "status", "-n", "resize-agent", DEPLOYMENT, TIMEOUT]).map(drop)
}

/// Scales the Deployment, and waits until its Pods are all there, or all gone.
pub fn scale(replicas: usize) -> Result<()> {
    lab::kubectl(&["scale", "-n", "resize-agent", DEPLOYMENT, &format!("--replicas={replicas}")])?;
    let pods =
        ["get", "pods", "-n", "resize-agent", "-l", "app.kubernetes.io/name=resize-agent-controller", "-o", "name"];
    poll("the controller's Pods", || Ok(lab::kubectl(&pods)?.lines().count() == replicas))?;
    rolled_out()
}

/// A controller on the host, with the Deployment's rights. It is killed when this is dropped.
pub struct Controller {
    process: Child,
    address: String,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Controller {
    pub fn start(binary: &str, port: u16) -> Result<Self> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(lab::file("admin.conf")?)?)?;
        config["contexts"][0]["context"]["namespace"] = "resize-agent".into();
        let token = lab::kubectl(&["create", "token", "-n", "resize-agent", "resize-agent-controller"])?;
        config["users"][0]["user"]["token"] = token.into();
        let kubeconfig = tempfile::NamedTempFile::new()?;
        std::fs::write(&kubeconfig, config.to_string())?;
        let (path, address) = (kubeconfig.path().display().to_string(), format!("127.0.0.1:{port}"));
        let health = format!("http://{address}/healthz");
        let is_taken = lab::run(&["exec", "curl", "-fsS", "--noproxy", "*", "-m", "60", &health]).is_ok();
        // A controller that a killed run has left would answer in the place of this one.
        anyhow::ensure!(!is_taken, "another controller listens on {address}");
        let process = lab::spawn(&["exec", binary, "controller", "--kubeconfig", &path, "--listen", &address])?;
        let controller = Self { process, address, _kubeconfig: kubeconfig };
        poll("the controller to serve", || Ok(controller.http("/healthz").is_ok()))?;
        Ok(controller)
    }

    pub fn http(&self, path: &str) -> Result<String> {
        lab::run(&["exec", "curl", "-fsS", "--noproxy", "*", "-m", "60", &format!("http://{}{path}", self.address)])
    }

    /// The sum over its labels; `name` is without the common prefix.
    pub fn metric(&self, name: &str) -> Result<u64> {
        let (page, name) = (self.http("/metrics")?, format!("resize_agent_controller_{name}"));
        let samples = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
        samples.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?)).sum()
    }

    /// Waits until it leads, has counted the Pods, and has nothing left to write.
    pub fn comes_to_rest(&self) -> Result<()> {
        poll("the controller to come to rest", || Ok(self.metric("pods")? > 0 && self.metric("backlog")? == 0))
    }

    /// The most memory that it has had resident, in KiB.
    pub fn peak_memory(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        Ok(line.trim().trim_end_matches(" kB").parse()?)
    }

    pub fn signal(&self, signal: &str) -> Result<()> {
        lab::run(&["exec", "bash", "-c", &format!("kill -{signal} {}", self.process.id())]).map(drop)
    }

    /// Stops it as the kubelet would.
    pub fn terminate(mut self) -> Result<()> {
        self.signal("TERM")?;
        anyhow::ensure!(self.process.wait()?.success(), "the controller did not stop in good order");
        Ok(())
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
