//! Asking for a resize, in either way, and following what the agent reports about it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::manifest::resources;
use super::pod::{Pod, condition, items, text};
use super::{lab, same, watch};

const CONDITIONS: [&str; 4] = ["ResizePending", "ResizeInProgress", "ResizeCompleted", "ResizeFailed"];

/// The agent's status annotation, or null.
pub fn status(pod: &Value) -> Value {
    serde_json::from_str(text(&pod["metadata"]["annotations"]["resize-agent/status"])).unwrap_or_default()
}

#[derive(Debug)]
pub struct Resize {
    pod: Pod,
    /// The status annotation's field and value that name this resize.
    key: (&'static str, Value),
}

impl Pod {
    /// Changes the spec of `app`; `sizes` is such as `cpu=1/2 memory=/1Gi`.
    pub fn patch(&self, sizes: &str) -> Result<Resize> {
        self.patch_with(&[("app", sizes)], &[])
    }

    /// The name `Pod` stands for the Pod's own size.
    pub fn patch_with(&self, changes: &[(&str, &str)], flags: &[&str]) -> Result<Resize> {
        let pod = self.now();
        let mut patch = json!({});
        for list in ["containers", "initContainers"] {
            let listed = changes.iter().filter(|(name, _)| items(&pod["spec"][list]).any(|each| each["name"] == *name));
            let listed: Vec<_> =
                listed.map(|(name, sizes)| json!({"name": name, "resources": resources(sizes)})).collect();
            if !listed.is_empty() {
                patch["spec"][list] = listed.into();
            }
        }
        if let Some((_, sizes)) = changes.iter().find(|(name, _)| *name == "Pod") {
            patch["spec"]["resources"] = resources(sizes);
        }
        let args = ["--subresource=resize", "-o", "json", "-p", &patch.to_string()];
        let answer: Value = serde_json::from_str(&self.kubectl("patch", &[&args, flags].concat())?)?;
        Ok(Resize { pod: self.clone(), key: ("generation", answer["metadata"]["generation"].clone()) })
    }

    /// Asks the agent to resize `app`.
    pub fn request(&self, sizes: &str) -> Result<Resize> {
        self.request_text(&json!({"app": resources(sizes)}).to_string())
    }

    /// The same with the risk accepted, for a limit under a peak that the agent has seen.
    pub fn insist(&self, sizes: &str) -> Result<Resize> {
        self.submit(&json!({"app": resources(sizes)}).to_string(), &["request-id", "accept-risk"])
    }

    /// Sets the request annotation to exactly this text, under a new id.
    pub fn request_text(&self, request: &str) -> Result<Resize> {
        self.submit(request, &["request-id"])
    }

    fn submit(&self, request: &str, keys_of_id: &[&str]) -> Result<Resize> {
        let id = format!("e2e-{:08x}", fastrand::u32(..));
        let mut patch = json!({"metadata": {"annotations": {"resize-agent/request": request}}});
        for key in keys_of_id {
            patch["metadata"]["annotations"][format!("resize-agent/{key}")] = id.as_str().into();
        }
        // Not as an argument, which is too short for the longest requests.
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, patch.to_string())?;
        let name = file.path().to_string_lossy();
        lab::kubectl(&["patch", "pod", &self.name, "-n", &self.namespace, "--patch-file", &name])?;
        Ok(Resize { pod: self.clone(), key: ("id", id.into()) })
    }
}

impl Resize {
    /// A Pod that was made from an export has another Pod's status at first.
    fn is_in(&self, pod: &Value) -> bool {
        let status = status(pod);
        status["uid"] == self.pod.uid && status[self.key.0] == self.key.1
    }

    /// Every outcome reported so far, in order, without immediate repeats.
    pub fn outcomes(&self) -> Vec<String> {
        let history = self.pod.history();
        let mine = history.iter().filter(|pod| self.is_in(pod));
        let mut outcomes: Vec<_> = mine.map(|pod| text(&status(pod)["outcome"]).to_owned()).collect();
        outcomes.dedup();
        outcomes
    }

    /// Waits for an outcome, and returns its message. Fails as soon as the resize ends in another.
    pub fn reaches(&self, outcome: &str) -> Result<String> {
        let found = self.first(outcome, |pod| status(pod)["outcome"] == outcome || has_ended(pod))?;
        same(&format!("the outcome ({})", found["message"]), &found["reason"], outcome)?;
        Ok(text(&found["message"]).to_owned())
    }

    /// Like `reaches`, for an outcome that comes after the resize has ended once.
    pub fn turns_to(&self, outcome: &str) -> Result<String> {
        Ok(text(&self.first(outcome, |pod| status(pod)["outcome"] == outcome)?["message"]).to_owned())
    }

    pub fn completes(&self) -> Result<()> {
        self.reaches("Completed").map(drop)
    }

    /// Waits for any end, and returns its reason.
    pub fn ends(&self) -> Result<String> {
        Ok(text(&self.first("an outcome", has_ended)?["reason"]).to_owned())
    }

    /// Waits for a failure with any reason, and returns its message.
    pub fn fails(&self) -> Result<String> {
        let found = self.first("a failure", has_ended)?;
        same(&format!("the condition ({})", found["message"]), &found["type"], "ResizeFailed")?;
        Ok(text(&found["message"]).to_owned())
    }

    /// The true condition of the first version that passes the test. It must be the only one, and match the annotation.
    fn first(&self, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let what = format!("{what} with {} {}", self.key.0, self.key.1);
        let pod =
            watch::wait(&self.pod.uid, &what, |all| all.iter().find(|pod| self.is_in(pod) && test(pod)).cloned())?;
        let active: Vec<_> =
            CONDITIONS.map(|kind| condition(&pod, kind)).into_iter().filter(|c| c["status"] == "True").collect();
        ensure!(active.len() == 1, "exactly one condition should be true: {active:?}");
        same("the status annotation's version", &status(&pod)["version"], &1)?;
        same("the true condition's reason", &active[0]["reason"], &status(&pod)["outcome"])?;
        Ok(active[0].clone())
    }
}

pub fn has_ended(pod: &Value) -> bool {
    ["ResizeCompleted", "ResizeFailed"].iter().any(|kind| condition(pod, kind)["status"] == "True")
}
