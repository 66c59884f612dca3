//! OOM kills, by the kernel's count for the whole Pod, and waits that end as soon as there is one.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::pod::{Pod, status_of};
use super::{PATIENCE, lab};

/// The exit code of a container that got `SIGKILL`.
const KILLED: u8 = 137;

impl Pod {
    pub fn kills(&self) -> Result<u64> {
        self.cgroup().count("memory.events", "oom_kill")
    }

    pub fn never_killed(&self) -> Result<()> {
        ensure!(self.kills()? == 0, "OOM-killed");
        Ok(())
    }

    /// How often `app` has restarted.
    pub fn restarts(&self) -> u64 {
        status_of(&self.now(), "app")["restartCount"].as_u64().unwrap_or_default()
    }

    /// A test for `load await`, which also passes once the Pod is evicted. It waits for the Pod's cgroup to exist.
    fn is_harmed(&self) -> Result<String> {
        self.wait("a first start", |pod| status_of(pod, "app")["containerID"].is_string())?;
        Ok(format!("{} lacks 'oom_kill 0'", self.cgroup().file("memory.events")))
    }

    pub fn is_killed(&self) -> Result<()> {
        lab::ssh(&format!("load await {} {}", self.is_harmed()?, PATIENCE.as_secs()))?;
        ensure!(self.kills()? > 0, "not OOM-killed");
        Ok(())
    }

    /// Waits until `app` has printed these words or is killed. Once it runs, this needs no API server and no kubelet.
    pub fn says_or_is_killed(&self, words: &str) -> Result<()> {
        let is_harmed = self.is_harmed()?;
        let log = self.log_of_run("app", self.restarts());
        lab::ssh(&format!("load await {log} has '{words}' {is_harmed} {}", PATIENCE.as_secs())).map(drop)
    }

    pub fn lives_to_say(&self, words: &str) -> Result<()> {
        self.says_or_is_killed(words)?;
        self.never_killed()
    }

    /// Like `wait`, but it fails as soon as the kubelet reports a kill of `app`.
    pub fn lives_to_see(&self, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let pod = self.wait(what, |pod| shows_a_kill(pod) || test(pod))?;
        ensure!(!shows_a_kill(&pod), "killed while waiting for {what}");
        Ok(pod)
    }
}

fn shows_a_kill(pod: &Value) -> bool {
    let app = status_of(pod, "app");
    ["state", "lastState"].iter().any(|state| app[*state]["terminated"]["exitCode"] == KILLED)
}
