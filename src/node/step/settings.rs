//! What the agent may do by itself for one Pod. Block by block, the Pod's own annotation beats its policy.

use std::fmt;

use super::validate;
use crate::model::annotations::{GUARD, MAX, MIN, POLICY};
use crate::model::policy::workload::PodWorkload;
use crate::model::policy::{
    AdviceOnly, BoostBlock, ByContainer, Mode, PauseLevel, PodPolicy, RightSizeBlock, RuntimeBlock,
};
use crate::model::{
    Bytes, Container, EVERY_CONTAINER, KubeletVersion, MilliCpu, Pod, Resources, Role, Size, SizeList, SizeRule,
    SizeRules, Sizes, Unit, Vpa,
};

/// Where a setting comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin<'a> {
    /// The Pod's annotation of this name.
    Annotation(&'static str),
    /// Such as `ResizePolicy/web`.
    Policy(&'a str),
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation(key) => f.write_str(key),
            Self::Policy(name) => f.write_str(name),
        }
    }
}

/// One block, as it applies to one container.
#[derive(Clone, Copy, Debug)]
pub struct Setting<'a, T> {
    pub value: T,
    pub origin: Origin<'a>,
    /// It names the container, and does not merely stand for every one.
    pub is_named: bool,
}

/// The parsed annotations of one Pod. One that has a mistake counts as absent.
#[derive(Debug, Default)]
pub struct Settings {
    policy: Option<Box<PodPolicy>>,
    /// What the controller has found in the Pod's namespace.
    vpa: Option<Box<Vpa>>,

    max: Option<SizeRules>,
    min: Option<SizeRules>,
    guard: Option<bool>,
    lowered: Vec<String>,
    pause: Option<PauseLevel>,
    /// The Pod's own size.
    pod_level: Option<Resources>,
    kubelet: KubeletVersion,
    /// Each annotation that has a mistake, with the cause.
    mistakes: Vec<(&'static str, String)>,
}

impl Settings {
    pub fn read(pod: &Pod) -> Self {
        fn keep<T>(key: &'static str, read: Option<Result<T, String>>, settings: &mut Settings) -> Option<T> {
            read?.map_err(|cause| settings.mistakes.push((key, cause))).ok()
        }
        let mut settings =
            Self { pod_level: pod.pod_level().map(|own| own.spec), kubelet: pod.kubelet.version, ..Self::default() };
        let rules = |text: &Option<String>| text.as_ref().map(|text| validate::read_rules(pod, text));
        settings.max = keep(MAX, rules(&pod.annotations.max), &mut settings);
        settings.min = keep(MIN, rules(&pod.annotations.min), &mut settings);
        settings.guard = pod.annotations.guard;
        let policy = pod.annotations.policy.as_ref().and_then(|text| PodPolicy::parse(text, &pod.id.uid));
        if let Some(policy) = keep(POLICY, policy, &mut settings) {
            settings.vpa = policy.vpa.as_ref().map(|vpa| Box::new(vpa.into()));

            settings.policy = Some(Box::new(policy));
        }
        settings
    }

    /// Whether two versions of a Pod have the same settings, so that they need not be parsed again.
    pub fn are_same(old: &Pod, new: &Pod) -> bool {
        fn texts(pod: &Pod) -> impl Eq {
            let set = &pod.annotations;
            (&set.max, &set.min, set.guard, &set.policy, pod.pod_level().map(|own| own.spec), pod.kubelet.version)
        }
        texts(old) == texts(new)
    }

    pub fn mistakes(&self) -> &[(&'static str, String)] {
        &self.mistakes
    }

    pub fn policy(&self) -> Option<&PodPolicy> {
        self.policy.as_deref()
    }

    pub fn advice_only(&self) -> Option<&AdviceOnly> {
        self.policy()?.advice_only.as_ref()
    }

    pub fn workload(&self) -> Option<&PodWorkload> {
        self.policy()?.workload.as_ref()
    }

    /// The VPA that the controller has found to update the Pod.
    pub fn vpa(&self) -> Option<&Vpa> {
        self.vpa.as_deref()
    }

    pub fn guard(&self) -> Option<Setting<'_, bool>> {
        let own = self.guard.map(|value| (value, Origin::Annotation(GUARD)));
        let shared = self.policy().and_then(|policy| policy.guard.as_ref());
        let (value, origin) = own.or(shared.map(|guard| (guard.block.enabled, Origin::Policy(&guard.from))))?;
        Some(Setting { value, origin, is_named: false })
    }

    pub fn is_guarded(&self) -> bool {
        self.guard().is_some_and(|guard| guard.value)
    }

    /// Right-sizing has left the memory limits of these containers under what their user chose.
    pub fn set_lowered(&mut self, containers: Vec<String>) {
        self.lowered = containers;
    }

    pub fn set_pause(&mut self, level: Option<PauseLevel>) {
        self.pause = level;
    }

    pub fn pause(&self) -> Option<PauseLevel> {
        self.pause
    }

    pub fn is_lowered(&self, container: &Container) -> bool {
        self.lowered.contains(&container.name)
    }

    /// The ceilings for a rescue. A container that right-sizing has lowered keeps its way back, whatever its policy
    /// says by now.
    pub fn max(&self, container: &Container) -> Option<Setting<'_, SizeRule>> {
        let stated = self.stated_max(container).map(|max| self.unless_paused(max));
        if !self.is_lowered(container) || stated.is_some_and(|max| max.value.limits.memory.is_some()) {
            return stated;
        }
        let mut value = stated.map(|max| max.value).unwrap_or_default();
        value.limits.memory = Some(Size::SAME);
        Some(Setting { value, origin: stated.map_or(Origin::Annotation(MAX), |max| max.origin), is_named: false })
    }

    /// A pause leaves only the ceilings for memory, or none.
    fn unless_paused<'a>(&self, max: Setting<'a, SizeRule>) -> Setting<'a, SizeRule> {
        let Some(level) = self.pause else { return max };
        let left = |list: SizeList| SizeList { cpu: None, memory: list.memory.filter(|_| level == PauseLevel::Sizing) };
        Setting { value: SizeRule { requests: left(max.value.requests), limits: left(max.value.limits) }, ..max }
    }

    /// The ceilings that an annotation or a policy gives.
    pub fn stated_max(&self, container: &Container) -> Option<Setting<'_, SizeRule>> {
        if let Some(rules) = &self.max {
            return from_annotation(MAX, rules, container).map(|max| self.own_part(max, container));
        }
        let Setting { value, origin, is_named } = from_policy(&self.policy()?.rescue, container)?;
        let value = match container.spec.limits.memory {
            // Only a memory limit is raised then, because there the alternative is a kill.
            limit if self.advice_only().is_some() => {
                SizeRule { limits: SizeList { cpu: None, memory: limit.and(value.max.memory) }, ..SizeRule::default() }
            }
            Some(_) => SizeRule { limits: value.max, ..SizeRule::default() },
            None => SizeRule {
                limits: SizeList { memory: None, ..value.max },
                requests: SizeList { cpu: None, ..value.max },
            },
        };
        Some(self.own_part(Setting { value, origin, is_named }, container))
    }

    /// How far a preemption may shrink the container.
    pub fn min(&self, container: &Container) -> Option<Setting<'_, SizeRule>> {
        if let Some(rules) = &self.min {
            return from_annotation(MIN, rules, container).map(|min| self.own_part(min, container));
        }
        let Setting { value, origin, is_named } =
            from_policy(&self.policy()?.yields, container).filter(|_| self.advice_only().is_none())?;
        let value = SizeRule { requests: value.min, ..SizeRule::default() };
        Some(self.own_part(Setting { value, origin, is_named }, container))
    }

    /// A setting for every container is shared out between them and the Pod's own size.
    fn own_part<'a>(&self, setting: Setting<'a, SizeRule>, container: &Container) -> Setting<'a, SizeRule> {
        if setting.is_named {
            return setting;
        }
        let SizeRule { requests, limits } = setting.value;
        let requests = SizeList {
            cpu: requests.cpu.filter(|_| self.holds_request::<MilliCpu>(container)),
            memory: requests.memory.filter(|_| self.holds_request::<Bytes>(container)),
        };
        let limits = SizeList {
            cpu: limits.cpu.filter(|_| self.holds_limit::<MilliCpu>(container)),
            memory: limits.memory.filter(|_| self.holds_limit::<Bytes>(container)),
        };
        Setting { value: SizeRule { requests, limits }, ..setting }
    }

    /// The Pod's own request stands for those of its containers.
    fn holds_request<U: Unit>(&self, container: &Container) -> bool {
        container.is_pod_level() == self.pod_level.is_some_and(|own| U::of(own.requests).is_some())
    }

    /// The Pod's own limit stands only for the limits that its containers lack.
    fn holds_limit<U: Unit>(&self, container: &Container) -> bool {
        let has_pod_limit = self.pod_level.is_some_and(|own| U::of(own.limits).is_some());
        U::of(container.spec.limits).is_some() || !(has_pod_limit || container.is_pod_level())
    }

    pub fn boost(&self, container: &Container) -> Option<Setting<'_, BoostBlock>> {
        from_policy(&self.policy()?.boost, container)
            .filter(|boost| boost.is_named || self.holds_limit::<MilliCpu>(container))
    }

    /// `None` if the container is to get no advice. Under any policy, the default is to give it.
    pub fn right_size(&self, container: &Container) -> Option<Setting<'_, RightSizeBlock>> {
        let setting = self.stated_right_size(container).or_else(|| {
            // A kept size alone brings the annotation too.
            let policy = self.policy().filter(|policy| !policy.policies.is_empty() || policy.workload.is_none())?;
            let origin = Origin::Policy(policy.policies.first().map_or("its policy", String::as_str));
            Some(Setting { value: RightSizeBlock::default(), origin, is_named: false })
        });
        setting.filter(|setting| setting.value.mode() != Mode::Never && self.can_be_sized(container))
    }

    /// In a Pod that has a size of its own, only that takes room.
    pub fn can_be_sized(&self, container: &Container) -> bool {
        let is_resizable =
            container.role != Role::Init || (container.running.is_some() && self.kubelet == KubeletVersion::From1_36);
        is_resizable && container.is_pod_level() == self.pod_level.is_some()
    }

    pub fn stated_right_size(&self, container: &Container) -> Option<Setting<'_, RightSizeBlock>> {
        from_policy(&self.policy()?.right_size, container)
    }

    pub fn runtime(&self, container: &Container) -> Option<Setting<'_, RuntimeBlock>> {
        from_policy(&self.policy()?.runtime, container).filter(|_| !container.is_pod_level())
    }

    pub fn trims(&self, container: &Container) -> bool {
        self.runtime(container).is_some_and(|runtime| runtime.value.trim)
    }

    pub fn advises(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| self.right_size(container).is_some())
    }

    /// What to edit to change the container's ceilings.
    pub fn max_origin(&self, container: &Container) -> Origin<'_> {
        self.max(container).map_or(Origin::Annotation(MAX), |max| max.origin)
    }

    /// The ceilings of the containers that have any, for a Pod whose user chose the sizes `baseline`.
    pub fn ceilings(&self, pod: &Pod, baseline: &Sizes) -> Sizes {
        amounts(pod, baseline, |container| self.max(container))
    }

    /// The same for the lowest sizes that the Pod consents to.
    pub fn least_sizes(&self, pod: &Pod, baseline: &Sizes) -> Sizes {
        amounts(pod, baseline, |container| self.min(container))
    }

    pub fn rescues(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| is_set(self.max(container)))
    }

    pub fn yields(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| is_set(self.min(container)))
    }

    pub fn boosts(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| self.boost(container).is_some_and(|boost| boost.value.cpu.is_some()))
    }

    /// Whether they let the agent act by itself, and so need a whole step at each sweep. Right-sizing asks for its
    /// steps when it needs them.
    pub fn delegate(&self, pod: &Pod) -> bool {
        let has_block = || self.is_guarded() || self.rescues(pod) || self.yields(pod) || self.boosts(pod);
        pod.annotations.delegates() || (!pod.annotations.ignore && has_block())
    }
}

fn is_set(setting: Option<Setting<SizeRule>>) -> bool {
    setting.is_some_and(|setting| setting.value != SizeRule::default())
}

fn amounts<'a>(pod: &Pod, baseline: &Sizes, rule: impl Fn(&Container) -> Option<Setting<'a, SizeRule>>) -> Sizes {
    let entry = |container: &Container| {
        let amounts = rule(container)?.value.of(baseline.of(&container.name));
        (amounts != Resources::default()).then(|| (container.name.clone(), amounts))
    };
    pod.containers.iter().filter_map(entry).collect()
}

fn from_annotation<'a>(key: &'static str, rules: &SizeRules, container: &Container) -> Option<Setting<'a, SizeRule>> {
    let named = rules.get(&container.name);
    let value = *named.or(rules.get(EVERY_CONTAINER))?;
    Some(Setting { value, origin: Origin::Annotation(key), is_named: named.is_some() })
}

fn from_policy<'a, T: Copy>(blocks: &'a ByContainer<T>, container: &Container) -> Option<Setting<'a, T>> {
    let named = blocks.get(&container.name);
    let entry = named.or(blocks.get(EVERY_CONTAINER))?;
    Some(Setting { value: entry.block, origin: Origin::Policy(&entry.from), is_named: named.is_some() })
}
