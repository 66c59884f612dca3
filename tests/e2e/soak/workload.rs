//! A Deployment under a policy that has every block. It goes through one round before each restart.

use serde_json::Value;

use super::common::{Tally, count, insisting};
use crate::cases::rescue::armed;
use crate::harness::controller::{govern, policy};
use crate::harness::objects::{pod_of, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::{NAMESPACE, spec_of, status_of, text};
use crate::harness::prelude::*;
use crate::harness::resize::{has_ended, status};
use crate::harness::sizes::bytes;

const NAME: &str = "governed";

pub struct Workload {
    pod: Pod,
    /// The kept memory limit, in MiB.
    kept: u64,
}

impl Workload {
    pub fn create() -> Result<Self> {
        let blocks = json!({
            "guard": true,
            "rescue": {"max": {"memory": "1Gi"}},
            "boost": {"cpu": "4x", "timeout": "20s"},
            "rightSize": {"mode": "Apply", "learn": "20s"},
        });
        govern(&policy(NAME, blocks))?;
        let manifest = Manifest::new(NAME, "anon=30 climb=200,100", "cpu=50m/250m memory=96Mi/128Mi");
        temporary(&manifest.deployment(NAME, 1))?;
        Ok(Self { pod: pod_of(&format!("app={NAME}"))?, kept: 128 })
    }

    /// Waits until the Pod has its kept size, with no boost and nothing under way.
    fn settles(&self) -> Result<Value> {
        self.pod.lives_to_see("its kept size and no boost", |pod| {
            let (spec, now) = (&spec_of(pod, "app")["resources"], status(pod));
            bytes(&spec["limits"]["memory"]).ok() >= Some(mib(self.kept))
                && spec["limits"]["cpu"] == "250m"
                && status_of(pod, "app")["resources"] == *spec
                && now["boosts"].is_null()
                && (now.is_null() || has_ended(pod))
        })
    }

    /// Keeps a new size, or else has the heap rescued, and replaces the Pod. The next one starts during the restart.
    pub fn play(&mut self, round: usize, tally: &mut Tally) -> Result<()> {
        self.settles()?;
        if round.is_multiple_of(2) {
            self.kept += 1;
            let set = format!("kubectl resize set deploy/{NAME} --limits memory={}Mi --keep --yes", self.kept);
            shell(None, &set)?;
            count(tally, "kept size: Completed");
        } else {
            armed(&self.pod.app())?;
            self.pod.app().signal("USR2")?;
            self.pod.lives_to_say("climbed")?;
            count(tally, "climb under a policy: Rescued");
        }
        self.count_resizes(tally)?;
        self.pod.kubectl("delete", &["--now", TIMEOUT]).map(drop)
    }

    pub fn find_next_pod(&mut self) -> Result<()> {
        self.pod = insisting(|| pod_of(&format!("app={NAME}")))?;
        Ok(())
    }

    /// Those that the agent has made by itself, by their source.
    fn count_resizes(&self, tally: &mut Tally) -> Result<()> {
        let source = |now: &Value| now["requester"].as_str().unwrap_or(text(&now["source"])).to_owned();
        let statuses = self.pod.history().into_iter().map(|pod| status(&pod));
        let mut done: Vec<_> = statuses.filter(|now| now["outcome"] == "Completed").collect();
        done.dedup_by_key(|now| now["generation"].clone());
        for now in done.iter().filter(|now| now["source"] != "Request") {
            count(tally, format!("{} by the policy: Completed", source(now)));
        }
        self.pod.never_killed()
    }

    pub fn finish(self, tally: &mut Tally) -> Result<()> {
        self.settles()?;
        self.pod.app().becomes("cpu.max", "25000 100000")?;
        self.count_resizes(tally)?;
        lab::kubectl(&["delete", "deployment", NAME, "-n", NAMESPACE]).map(drop)
    }
}
