//! API calls as someone other than the administrator. Not by kubectl, which needs `get` before it patches.

use std::io::Write;
use std::process::Child;

use anyhow::{Context, Result};
use serde_json::Value;

use super::lab;
use super::pod::{Pod, text};

pub struct User {
    headers: Vec<String>,
}

fn kubeconfig(name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(lab::file(name)?)?)?)
}

impl User {
    pub fn with_token(token: &str) -> Self {
        Self { headers: vec![format!("Authorization: Bearer {token}")] }
    }

    /// One of the lab's accounts: `admin.conf`, `kubelet.conf` or `agent.conf`.
    pub fn of(account: &str) -> Result<Self> {
        Ok(Self::with_token(text(&kubeconfig(account)?["users"][0]["user"]["token"])))
    }

    /// Anyone, by impersonation.
    pub fn named(name: &str, group: &str) -> Result<Self> {
        let mut user = Self::of("admin.conf")?;
        user.headers.extend([format!("Impersonate-User: {name}"), format!("Impersonate-Group: {group}")]);
        Ok(user)
    }

    /// A strategic merge patch; `suffix` is empty, or such as `/status`.
    pub fn patch(&self, pod: &Pod, suffix: &str, patch: &Value) -> Result<String> {
        finish(self.begin_patch(pod, suffix)?, patch)
    }

    /// Starts a patch, which stays in flight until its body is written to the child's input.
    pub fn begin_patch(&self, pod: &Pod, suffix: &str) -> Result<Child> {
        let path = format!("/api/v1/namespaces/{}/pods/{}{suffix}", pod.namespace, pod.name);
        self.begin("PATCH", "application/strategic-merge-patch+json", &path)
    }

    /// A merge patch of any object.
    pub fn merge_at(&self, path: &str, change: &Value) -> Result<String> {
        finish(self.begin("PATCH", "application/merge-patch+json", path)?, change)
    }

    pub fn post(&self, path: &str, object: &Value) -> Result<String> {
        finish(self.begin("POST", "application/json", path)?, object)
    }

    fn begin(&self, method: &str, media: &str, path: &str) -> Result<Child> {
        let url = format!("{}{path}", text(&kubeconfig("admin.conf")?["clusters"][0]["cluster"]["server"]));
        let (authority, media) = (lab::file("tls.crt")?.display().to_string(), format!("Content-Type: {media}"));
        let mut curl = vec!["exec", "curl", "-sS", "--fail-with-body", "--stderr", "-", "--http1.1"];
        curl.extend(["--noproxy", "*", "--cacert", &authority, "-X", method, &url, "-T", "-", "-H", &media]);
        curl.extend(self.headers.iter().flat_map(|header| ["-H", header]));
        lab::spawn(&curl)
    }
}

fn finish(mut call: Child, body: &Value) -> Result<String> {
    // A call that is refused before its body is read has a better error than the broken pipe.
    let _ = call.stdin.take().context("no pipe")?.write_all(body.to_string().as_bytes());
    lab::checked(&call.wait_with_output()?)
}
