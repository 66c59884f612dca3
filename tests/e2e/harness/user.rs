//! API calls as someone other than the administrator. Not by kubectl, which needs `get` before it patches.

use anyhow::Result;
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
        let uri = format!("/api/v1/namespaces/{}/pods/{}{suffix}", pod.namespace, pod.name);
        self.call("PATCH", "application/strategic-merge-patch+json", &uri, patch)
    }

    pub fn post(&self, path: &str, object: &Value) -> Result<String> {
        self.call("POST", "application/json", path, object)
    }

    fn call(&self, method: &str, media: &str, path: &str, body: &Value) -> Result<String> {
        let url = format!("{}{path}", text(&kubeconfig("admin.conf")?["clusters"][0]["cluster"]["server"]));
        let (authority, media) = (lab::file("tls.crt")?.display().to_string(), format!("Content-Type: {media}"));
        let mut curl = vec!["exec", "curl", "-sS", "--fail-with-body", "--noproxy", "*", "--cacert", &authority];
        curl.extend(["-X", method, &url, "--data-binary", "@-", "-H", &media]);
        curl.extend(self.headers.iter().flat_map(|header| ["-H", header]));
        // Not `lab::feed`, whose error would print the token.
        lab::checked(&lab::output(&curl, &body.to_string())?)
    }
}
