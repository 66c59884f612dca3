//! The file of `--policy`: a policy, an HPA, or both. No API server has checked it, or filled in its defaults.

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::cluster::hpa_from_json;
use crate::model::policy::{Mode, RightSizeBlock};
use crate::model::{Bytes, MilliCpu, Unit, text, yaml};
use crate::sim::services::HpaRules;

const HPA_KEYS: [&str; 6] =
    ["scaleTargetRef", "minReplicas", "maxReplicas", "metrics", "behavior", "targetCPUUtilizationPercentage"];
/// The work grows with the replicas.
const MOST_REPLICAS: u32 = 100;

#[derive(Debug, Default)]
pub struct PolicyFile {
    pub block: RightSizeBlock,
    pub hpa: Option<WrittenHpa>,
}

#[derive(Debug)]
pub struct WrittenHpa {
    pub rules: HpaRules,
    /// What it has that the model does not.
    pub left_out: Vec<&'static str>,
}

impl PolicyFile {
    pub fn parse(input: &str) -> anyhow::Result<Self> {
        let documents: Vec<Value> = yaml::parse_all(input).map_err(|cause| anyhow!(cause))?;
        let objects =
            documents.iter().flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let is_hpa =
            |it: &&Value| it["kind"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("HorizontalPodAutoscaler"));
        let (hpas, policies): (Vec<_>, Vec<_>) = objects.filter(|it| !it.is_null()).partition(is_hpa);
        ensure!(hpas.len() <= 1 && policies.len() <= 1, "it may have one policy and one HPA, and nothing else");
        let block = match policies.first() {
            None if !hpas.is_empty() => RightSizeBlock::default(),
            policy => RightSizeBlock::from_policy(policy.unwrap_or(&&Value::Null)).map_err(|cause| anyhow!(cause))?,
        };
        ensure!(block.mode() != Mode::Never, "its rightSize.mode is Never, so there is nothing to try");
        Ok(Self { block, hpa: hpas.first().map(|hpa| read_hpa(&hpa["spec"])).transpose()? })
    }
}

fn read_hpa(spec: &Value) -> anyhow::Result<WrittenHpa> {
    let mut keys = spec.as_object().context("the HPA has no spec")?.keys();
    if let Some(key) = keys.find(|key| !HPA_KEYS.contains(&key.as_str())) {
        bail!("the HPA's spec has no key \"{}\"; it has {}", text::plain(key, 64), text::list(HPA_KEYS));
    }
    let count = |key: &str, default: Option<u32>| {
        let count = if spec[key].is_null() { default } else { spec[key].as_u64().and_then(|it| it.try_into().ok()) };
        let count = count.filter(|count| (1..=MOST_REPLICAS).contains(count));
        count.with_context(|| format!("the HPA's {key} must be a number from 1 to {MOST_REPLICAS}"))
    };
    let (min_replicas, max_replicas) = (count("minReplicas", Some(1))?, count("maxReplicas", None)?);
    ensure!(min_replicas <= max_replicas, "the HPA's minReplicas is above its maxReplicas");

    let target = json!({"averageUtilization": spec.get("targetCPUUtilizationPercentage").unwrap_or(&json!(80))});
    let only_cpu = json!([{"resource": {"name": "cpu", "target": target}}]);
    let metrics = spec.get("metrics").filter(|metrics| !metrics.is_null()).unwrap_or(&only_cpu);
    let read = hpa_from_json(json!({"metadata": {}, "spec": {"metrics": metrics}}));
    let scaled =
        read.map_err(|error| anyhow!("the HPA's metrics: {}", text::plain(&error.to_string(), 300)))?.resources;
    let targets = |name| scaled.iter().filter(move |it| it.resource == name).filter_map(|it| Some(it.scaling?.target));
    let (cpu, memory) = (targets(MilliCpu::NAME).min(), targets(Bytes::NAME).min());
    ensure!(
        cpu.or(memory).is_some(),
        "the HPA has no averageUtilization above 0 for cpu or memory, so it divides by no request; replay without it"
    );
    let followed = targets(MilliCpu::NAME).chain(targets(Bytes::NAME)).count();
    let parts = [
        ("its other metrics", metrics.as_array().is_some_and(|all| all.len() > followed)),
        ("its behavior", !spec["behavior"].is_null()),
    ];
    let left_out = parts.into_iter().filter(|(_, is_there)| *is_there).map(|(what, _)| what).collect();
    Ok(WrittenHpa { rules: HpaRules { min_replicas, max_replicas, cpu, memory }, left_out })
}
