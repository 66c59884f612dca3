//! Like Pods that go through one scenario together, beside a Pod with no ceiling. Each has a verdict of its own.

use std::thread;

use anyhow::{Context, Result, ensure};

use super::lab;
use super::manifest::Manifest;
use super::pod::{Pod, text};

pub const MAX: &str = "resize-agent/max";

pub struct Trials {
    pub pods: Vec<Pod>,
    pub verdicts: Vec<Result<()>>,
    /// The same Pod with no ceiling. It shows that the scenario does harm.
    pub bare: Pod,
    /// Figures for the benchmark to print.
    pub notes: Vec<String>,
}

impl Trials {
    /// Creates the Pods, and does not wait for them.
    pub fn create(count: usize, manifest: &Manifest) -> Result<Self> {
        let numbered = |ending: &str| {
            let mut copy = manifest.clone();
            copy.0["metadata"]["name"] = format!("{}-{ending}", text(&copy.0["metadata"]["name"])).into();
            copy
        };
        let mut bare = numbered("bare");
        if let Some(annotations) = bare.0["metadata"]["annotations"].as_object_mut() {
            annotations.remove(MAX);
        }
        let bare = bare.create()?;
        let pods = (0..count).map(|index| numbered(&index.to_string()).create()).collect::<Result<_>>()?;
        Ok(Self { pods, verdicts: (0..count).map(|_| Ok(())).collect(), bare, notes: Vec::new() })
    }

    pub fn start(count: usize, manifest: &Manifest) -> Result<Self> {
        let trials = Self::create(count, manifest)?;
        trials.prepare(Pod::started)?;
        Ok(trials)
    }

    fn all(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().chain([&self.bare])
    }

    /// A step of the set-up, for `bare` too. Its failure is no verdict: it ends the scenario.
    pub fn prepare(&self, step: impl Fn(&Pod) -> Result<()>) -> Result<()> {
        self.all().try_for_each(|pod| step(pod).with_context(|| format!("preparing {}", pod.name)))
    }

    /// Gives the ceiling to Pods that already run, all in one command.
    pub fn annotate(&self, max: &str) -> Result<()> {
        let annotation = format!("{MAX}={max}");
        let mut args = vec!["annotate", "pods", "-n", &self.bare.namespace];
        args.extend(self.pods.iter().map(|pod| pod.name.as_str()));
        args.push(&annotation);
        lab::kubectl(&args).map(drop)
    }

    /// Starts every heap's climb at once.
    pub fn climb(&self) -> Result<()> {
        lab::ssh(&self.all().map(|pod| pod.app().signalling("USR2")).collect::<Vec<_>>().join("; ")).map(drop)
    }

    /// Checks the Pods that have not failed yet. It does so side by side, so that their timeouts do not add up.
    pub fn check(&mut self, check: impl Fn(&Pod) -> Result<()> + Sync) {
        let check = &check;
        thread::scope(|scope| {
            for (pod, verdict) in self.pods.iter().zip(&mut self.verdicts).filter(|(_, verdict)| verdict.is_ok()) {
                scope.spawn(move || *verdict = check(pod).with_context(|| pod.name.clone()));
            }
        });
    }

    /// Ends a scenario that is deadly without a ceiling.
    pub fn and_bare_dies(mut self) -> Result<Self> {
        self.bare.is_killed().context("the Pod with no ceiling lives, so the scenario proves nothing")?;
        self.notes.push("the Pod with no ceiling died".into());
        Ok(self)
    }

    /// Ends a scenario that kills nothing.
    pub fn and_bare_keeps_its_size(mut self) -> Result<Self> {
        ensure!(self.bare.now()["metadata"]["generation"] == 1, "the Pod with no ceiling was resized");
        self.notes.push("the Pod with no ceiling kept its size".into());
        Ok(self)
    }

    pub fn all_held(self) -> Result<()> {
        self.verdicts.into_iter().collect()
    }
}
