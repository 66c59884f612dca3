//! A Pod's effective policy, and where each part of it comes from.

use serde::Serialize;

use crate::model::policy::workload::{Keep, PodWorkload};
use crate::model::policy::{Block, BoostBlock, Mode, Moves, RightSizeBlock};
use crate::model::{Bytes, MilliCpu, Pod, Role, SizeRule, Sizes, text};
use crate::node::step::settings::{Origin, Settings};

/// This is also the `-o json` form.
#[derive(Debug, Serialize)]
pub struct EffectivePolicy {
    /// Every policy that selects the Pod, the strongest first.
    pub policies: Vec<String>,
    pub parts: Vec<Part>,
    /// The autoscalers that the agent keeps out of the way of.
    pub autoscalers: Vec<String>,
    /// Why the Pod gets only advice and memory rescue.
    #[serde(rename = "adviceOnly", skip_serializing_if = "Option::is_none")]
    pub advice_only: Option<String>,
    /// The sizes that are kept for the Pod's workload.
    pub kept: Vec<String>,
}

/// One block, for the containers that have the same value from the same source.
#[derive(Debug, Serialize)]
pub struct Part {
    block: Block,
    /// Empty for the guard, which is the whole Pod's.
    containers: Vec<String>,
    value: String,
    from: String,
}

impl EffectivePolicy {
    pub fn of(pod: &Pod, settings: &Settings) -> Self {
        let policy = settings.policy();
        let vpa = settings.vpa().map(|vpa| format!("The VerticalPodAutoscaler {} updates the Pod.", vpa.name));
        let hpas = policy.iter().flat_map(|policy| &policy.hpa).map(|scaled| {
            format!("The HorizontalPodAutoscaler {} scales on the use of {}.", scaled.name, scaled.resource)
        });
        let mut effective = Self {
            policies: policy.map(|policy| policy.policies.clone()).unwrap_or_default(),
            parts: Vec::new(),
            autoscalers: vpa.into_iter().chain(hpas).collect(),
            advice_only: settings
                .advice_only()
                .map(|cause| format!("The Pod gets only advice and memory rescue: {cause}")),
            kept: settings.workload().into_iter().flat_map(describe_kept).collect(),
        };
        if let Some(guard) = settings.guard() {
            effective.add(Block::Guard, None, if guard.value { "on" } else { "off" }.into(), guard.origin);
        }
        for container in &pod.containers {
            let name = Some(&container.name);
            if let Some(max) =
                settings.max(container).filter(|max| pod.pod_level().is_none() || max.value != SizeRule::default())
            {
                effective.add(Block::Rescue, name, describe_rule("up to", max.value), max.origin);
            }
            if let Some(boost) = settings.boost(container).filter(|_| container.role != Role::Init) {
                effective.add(Block::Boost, name, describe_boost(boost.value), boost.origin);
            }
            if let Some(block) = settings.stated_right_size(container).filter(|_| settings.can_be_sized(container)) {
                effective.add(Block::RightSize, name, describe_right_size(block.value), block.origin);
            }
            if let Some(min) = settings.min(container) {
                effective.add(Block::Yield, name, describe_rule("down to", min.value), min.origin);
            }
            if let Some(runtime) = settings.runtime(container) {
                effective.add(
                    Block::Runtime,
                    name,
                    if runtime.value.trim { "trim" } else { "off" }.into(),
                    runtime.origin,
                );
            }
        }
        effective.parts.sort_by_key(|part| part.block);
        effective
    }

    fn add(&mut self, block: Block, container: Option<&String>, value: String, origin: Origin) {
        let from = match origin {
            Origin::Annotation(key) => format!("the annotation {key}"),
            Origin::Policy(name) => name.to_owned(),
        };
        match self.parts.iter_mut().find(|part| (part.block, &part.value, &part.from) == (block, &value, &from)) {
            Some(part) => part.containers.extend(container.cloned()),
            None => self.parts.push(Part { block, containers: Vec::from_iter(container.cloned()), value, from }),
        }
    }
}

impl Part {
    pub fn sentence(&self) -> String {
        let Self { block, containers, value, from } = self;
        let whose = if containers.is_empty() { String::new() } else { format!(" of {}", text::list(containers)) };
        format!("{block}{whose}: {value}, from {from}")
    }
}

fn describe_kept(workload: &PodWorkload) -> impl Iterator<Item = String> {
    workload.keep.iter().map(|Keep { container, template, kept }| {
        let alone = |size| Sizes::from_iter([(container.clone(), size)]);
        format!(
            "WorkloadSize/{} keeps {}.",
            workload.name,
            alone(kept.over(*template)).describe_from(&alone(*template))
        )
    })
}

fn describe_rule(direction: &str, SizeRule { requests, limits }: SizeRule) -> String {
    let sides = [("limits", limits), ("requests", requests)].into_iter().filter(|(_, sizes)| !sizes.is_empty());
    let sides = text::list(sides.map(|(side, sizes)| format!("{side} {direction} {sizes}")));
    if sides.is_empty() { "off".into() } else { sides }
}

fn describe_boost(boost: BoostBlock) -> String {
    let timeout = humantime::format_duration(boost.timeout());
    boost.cpu.map_or("off".into(), |cpu| format!("cpu {cpu} for at most {timeout}"))
}

fn describe_right_size(block: RightSizeBlock) -> String {
    if block.mode() == Mode::Never {
        return "off".into();
    }
    let parts = [
        Some(block.mode().to_string()),
        (!block.covers::<Bytes>()).then(|| "cpu only".into()),
        (!block.covers::<MilliCpu>()).then(|| "memory only".into()),
        (!block.min.is_empty()).then(|| format!("at least {}", block.min)),
        (!block.max.is_empty()).then(|| format!("at most {}", block.max)),
        Some(format!("lowered after {}", humantime::format_duration(block.learn()))),
        block.horizon.map(|span| format!("peaks count for {}", humantime::format_duration(span))),
        (block.moves == Some(Moves::Never)).then(|| "never moved".into()),
        (!block.may_lower_under_hpa()).then(|| "no request that an HPA divides by".into()),
        block.may_lower_guaranteed().then(|| "a Guaranteed Pod's memory too".into()),
    ];
    text::list(parts.into_iter().flatten())
}
