//! A Pod of the model: its API object, its cgroups and its programs.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::formulas::{OWN, container_limits, pod_limits};
use super::kernel::{Cgroup, Heap};
use crate::model::runtime::Order;
use crate::model::{
    AnnotationMistake, Annotations, Bytes, Container, Event, Instance, Launch, Limit, MilliCpu, Owner, PastRuns, Phase,
    Pod, PodId, Reason, Resources, Role, Scope, Sizes, Source, Status, Time, Verdict, quantity,
};

/// Reads `cpu=500m/1 memory=/1Gi`: a request, a slash and a limit, of which either may be left out.
pub fn resources(text: &str) -> Resources {
    let mut resources = Resources::default();
    for word in text.split_whitespace() {
        let (name, pair) = word.split_once('=').unwrap();
        let (request, limit) = pair.split_once('/').unwrap();
        if name == "cpu" {
            (resources.requests.cpu, resources.limits.cpu) = (quantity::cpu(request).ok(), quantity::cpu(limit).ok());
        } else {
            resources.requests.memory = quantity::memory(request).ok();
            resources.limits.memory = quantity::memory(limit).ok();
        }
    }
    resources
}

/// Reads `a: cpu=/1; b: memory=/1Gi`. With no name it is about `app`.
pub fn sizes(text: &str) -> Sizes {
    let entry = |part: &str| {
        let (name, sizes) = part.split_once(':').unwrap_or(("app", part));
        (name.trim().to_owned(), resources(sizes))
    };
    text.split(';').map(entry).collect()
}

/// What the Pod's status calls an OOM kill.
#[derive(Clone, Copy)]
pub enum ShownAs {
    OomKilled,
    /// The runtime has missed it.
    Sigkill,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct SimPod {
    pub api: Pod,
    pub annotations: BTreeMap<String, String>,
    pub cgroups: BTreeMap<Scope, Cgroup>,
    pub heaps: BTreeMap<String, Heap>,
    /// The size of a file that `app` reads again and again.
    pub reread: Option<Bytes>,
    /// What is charged to the Pod's cgroup alone, such as the files in a memory-backed volume.
    pub leftover: Bytes,
    pub kills: u32,
    /// Those that the kernel has counted for the Pod, though it was not at a limit.
    pub kills_by_node: u32,
    pub oom_kills_show_as: ShownAs,
    pub kills_by_pod_limit: u32,
    /// With this, a killed program starts again only after so long, and with the same heap.
    pub back_off: Option<Duration>,
    /// The containers that fail their readiness probe.
    pub unready: Vec<String>,
    /// The runtime has yet to finish starting a container.
    pub is_being_set_up: bool,
    /// The time of the last tick.
    now: Time,
    /// When each container that is down starts.
    starts: BTreeMap<String, Time>,
    /// Its disruption budget allows an eviction.
    pub disruptable: bool,
    pub grandparent: Option<Owner>,
    /// The kubelet's side: the specs it has yet to look at, what it admitted, what it applied, and its next steps.
    pub inbox: VecDeque<(Time, Sizes, i64)>,
    pub allocated: Sizes,
    pub actuated: Sizes,
    pub seen_generation: i64,
    pub sync_at: Option<Time>,
    pub report_at: Option<Time>,
    /// The kubelet has no figure of the usage to refuse a lower limit by, as just after its start.
    pub kubelet_is_blind: bool,
    /// Its garbage collector removes the last run of a container as the next one starts.
    pub kubelet_forgets_runs: bool,
    /// What the runtime reports, given its last report and what it has applied.
    pub runtime_reports: fn(Resources, Resources) -> Resources,
    /// What the agent keeps in its state directory.
    pub sent_patches: Vec<Status>,
    /// What the agent has published.
    pub verdicts: Vec<Verdict>,
    pub sources: Vec<Source>,

    pub events: Vec<Event>,
    pub orders: Vec<Order>,
    pub api_writes: u32,
    pub cgroup_writes: u32,
    pub steps: u32,
    /// The watch has yet to show the latest version.
    pub dirty: bool,
}

impl SimPod {
    pub fn new(name: &str, sizes: &Sizes, now: Time) -> Self {
        let container = |(name, spec): (&String, &Resources)| Container {
            name: name.clone(),
            spec: *spec,
            reported: Some(*spec),
            allocated: Some(spec.requests),
            running: Some(Instance { id: "0".into(), started: now }),
            ..Container::default()
        };
        let mut api = Pod {
            id: PodId { uid: name.into(), namespace: "default".into(), name: name.into() },
            generation: 1,
            phase: Phase::Running,
            containers: sizes.iter().map(container).collect(),
            ..Pod::default()
        };
        api.kubelet.observed_generation = Some(1);
        api.kubelet.admitted_at = Some(now);
        api.containers.sort_by_key(|container| container.name == OWN);
        let real = || sizes.keys().filter(|name| *name != OWN);
        let containers =
            real().map(|name| (Scope::Container(name.clone()), Cgroup::new(container_limits(sizes, name))));
        Self {
            cgroups: containers.chain([(Scope::Pod, Cgroup::new(pod_limits(&api, sizes)))]).collect(),
            api,
            annotations: BTreeMap::new(),
            heaps: real().map(|name| (name.clone(), Heap::Steady(20))).collect(),
            reread: None,
            leftover: Bytes::ZERO,
            kills: 0,
            kills_by_node: 0,
            oom_kills_show_as: ShownAs::OomKilled,
            kills_by_pod_limit: 0,
            back_off: None,
            unready: Vec::new(),
            is_being_set_up: false,
            now,
            starts: BTreeMap::new(),
            disruptable: true,
            grandparent: None,
            inbox: VecDeque::new(),
            allocated: sizes.clone(),
            actuated: sizes.clone(),
            seen_generation: 1,
            sync_at: None,
            report_at: None,
            kubelet_is_blind: false,
            kubelet_forgets_runs: false,
            runtime_reports: |_, applied| applied,
            sent_patches: Vec::new(),
            verdicts: Vec::new(),
            sources: Vec::new(),

            events: Vec::new(),
            orders: Vec::new(),
            api_writes: 0,
            cgroup_writes: 0,
            steps: 0,
            dirty: true,
        }
    }

    /// A new version of the API object.
    pub fn touch(&mut self) -> &mut Pod {
        self.api.annotations = Annotations::read(&self.api.id.uid, self.annotations.clone());
        self.api.annotation_mistakes = AnnotationMistake::find(&self.annotations, &BTreeMap::new());
        self.dirty = true;
        &mut self.api
    }

    /// The Pod as the API server would send it now.
    pub fn version(&self) -> Box<Pod> {
        let mut pod = Box::new(self.api.clone());
        for container in &mut pod.containers {
            let is_unready = container.role == Role::Init || self.unready.contains(&container.name);
            container.is_unready = container.running.is_some() && is_unready;
            if let Some((past, run)) = container.past_runs.as_mut().zip(container.running.as_ref())
                && self.kubelet_forgets_runs
            {
                *past = PastRuns { last_ended_at: run.started, last_lasted: None, ..*past };
            }
        }
        pod
    }

    /// That of the first container.
    pub fn command(&mut self, command: &str) -> &mut Self {
        self.touch().containers[0].launch = Some(Launch { command: vec![command.into()], environment: Vec::new() });
        self
    }

    /// The first container reads this field of its size through the downward API.
    pub fn reads(&mut self, field: &str) -> &mut Self {
        self.touch().containers[0].downward.insert(field.parse().unwrap());
        self
    }

    /// Takes the part after `resize-agent/`.
    pub fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        self.annotations.insert(format!("resize-agent/{key}"), value.into());
        self.touch();
        self
    }

    pub fn annotate_sizes(&mut self, key: &str, text: &str) -> &mut Self {
        self.annotate(key, &serde_json::to_string(&sizes(text)).unwrap())
    }

    pub fn request(&mut self, text: &str) -> &mut Self {
        self.annotate_sizes("request", text)
    }

    /// As `kubectl resize set --yes` does.
    pub fn accept_risk(&mut self) -> &mut Self {
        let id = self.annotations.get("resize-agent/request-id").cloned().unwrap_or_else(|| "sure".into());
        self.annotate("request-id", &id).annotate("accept-risk", &id)
    }

    pub fn remove(&mut self, key: &str) {
        self.annotations.remove(&format!("resize-agent/{key}"));
        self.touch();
    }

    pub fn heap(&mut self, heap: Heap) -> &mut Self {
        self.heaps.insert("app".into(), heap);
        self
    }

    pub fn cache(&mut self, mib: u64) -> &mut Self {
        self.cgroup("app").cache = Bytes::mib(mib);
        self
    }

    pub fn cgroup(&mut self, container: &str) -> &mut Cgroup {
        self.cgroups.get_mut(&Scope::Container(container.into())).unwrap()
    }

    pub fn app(&self) -> &Cgroup {
        &self.cgroups[&Scope::Container("app".into())]
    }

    pub fn whole(&self) -> &Cgroup {
        &self.cgroups[&Scope::Pod]
    }

    pub fn reason(&self) -> Option<Reason> {
        self.verdicts.last().map(|verdict| verdict.reason)
    }

    pub fn reasons(&self) -> Vec<Reason> {
        let mut reasons: Vec<_> = self.verdicts.iter().map(|verdict| verdict.reason).collect();
        reasons.dedup();
        reasons
    }

    #[track_caller]
    pub fn says(&self, reason: Reason, words: &[&str]) {
        let last = self.verdicts.last().expect("no condition");
        assert!(last.reason == reason && words.iter().all(|word| last.message.contains(word)), "{:#?}", self.verdicts);
    }

    pub fn events(&self, reason: &str) -> Vec<&str> {
        self.events.iter().filter(|event| event.reason == reason).map(|event| &*event.message).collect()
    }

    /// Spec, kernel and systemd all hold these limits, nothing temporary stands, and nothing was killed.
    #[track_caller]
    pub fn rests_at(&self, text: &str) {
        assert_eq!(self.api.spec(), self.api.spec().with(&sizes(text)), "the spec; {:#?}", self.verdicts);
        self.is_consistent();
        assert_eq!(self.kills, 0, "OOM kills");
    }

    #[track_caller]
    pub fn is_consistent(&self) {
        for (scope, cgroup) in &self.cgroups {
            let limits = match scope {
                Scope::Pod => pod_limits(&self.api, &self.actuated),
                Scope::Container(name) => container_limits(&self.actuated, name),
            };
            let (cpu, max) = (cgroup.cpu.finite().zip(limits.cpu), Limit::from(limits.memory));
            assert!(
                cpu.is_none_or(|(held, wanted)| held.stands_for(wanted)),
                "cpu.max of {scope}: {cpu:?}; {:#?}",
                self.verdicts
            );
            assert_eq!((cgroup.max, cgroup.systemd.1), (max, max), "memory.max of {scope}; {:#?}", self.verdicts);
            assert_eq!(
                (cgroup.read().overrides.fence, cgroup.undo, cgroup.untold),
                (None, None, false),
                "leftovers on {scope}"
            );
        }
    }

    /// The Pod's cgroup holds its containers and a little of its own.
    pub fn add_up(&mut self) {
        let containers = self.cgroups.iter().filter(|(scope, _)| **scope != Scope::Pod);
        let (heap, cache) =
            containers.fold((Bytes::MIB + self.leftover, Bytes::ZERO), |sum, (_, c)| (sum.0 + c.heap, sum.1 + c.cache));
        let dirty = self.cgroups.iter().filter(|(scope, _)| **scope != Scope::Pod).map(|(_, c)| c.dirty.0).sum();
        if let Some(whole) = self.cgroups.get_mut(&Scope::Pod) {
            whole.dirty = Bytes(dirty);
            (whole.heap, whole.cache) = (heap, cache);
        }
    }

    fn has_own_size(&self) -> bool {
        self.api.container(OWN).is_some()
    }

    /// Under a Pod's own size, the containers lose the cache that its cgroup has lost, or has no room for.
    pub fn reclaim_for_whole(&mut self) {
        let Some(whole) = self.cgroups.get(&Scope::Pod).filter(|_| self.has_own_size()) else { return };
        let ceiling = whole.max.min(whole.high.into()).finite().unwrap_or(Bytes(u64::MAX));
        let mut left = whole.cache.min(ceiling - whole.heap);
        for (_, cgroup) in self.cgroups.iter_mut().filter(|(scope, _)| **scope != Scope::Pod) {
            cgroup.reclaim(cgroup.cache - left);
            left = left - cgroup.cache;
        }
        self.add_up();
    }

    /// All that happens in ticks that are skipped.
    pub(super) fn use_cpu_for(&mut self, ticks: u64) {
        let has_own_size = self.has_own_size();
        for (_, cgroup) in self.cgroups.iter_mut().filter(|(scope, _)| **scope != Scope::Pod || has_own_size) {
            cgroup.use_cpu(ticks);
        }
        self.now = Time(self.now.0 + ticks * super::TICK);
    }

    /// The kernel's records for a Pod's cgroup.
    fn record_for_whole(&mut self, heap_before: Bytes) {
        let containers = self.cgroups.iter().filter(|(scope, _)| **scope != Scope::Pod);
        let cpu_demand = containers.fold(MilliCpu::ZERO, |sum, (_, cgroup)| sum + cgroup.cpu_demand);
        let Some(whole) = self.cgroups.get_mut(&Scope::Pod) else { return };
        whole.cpu_demand = cpu_demand;
        whole.use_cpu(1);
        whole.faulted = whole.faulted + (whole.heap - heap_before);
        whole.peak = whole.peak.max(Some(whole.current()));
        whole.recent_peak = whole.recent_peak.max(whole.current());
    }

    /// One tick of the programs. One that outgrows a limit is killed, and by default starts again with a small heap.
    pub fn run(&mut self, now: Time) {
        self.now = now;
        for (name, _) in self.starts.extract_if(.., |_, due| *due <= now).collect::<Vec<_>>() {
            self.restart(&name, now);
        }
        self.add_up();
        let whole = self.cgroups.get(&Scope::Pod).cloned().unwrap_or_default();
        let has_own_size = self.has_own_size();
        let mut whole_heap = whole.heap;
        for (name, heap) in self.heaps.clone() {
            let Some(cgroup) = self.cgroups.get_mut(&Scope::Container(name.clone())) else { continue };
            let beside = whole_heap - cgroup.heap;
            let heap = if cgroup.frozen || whole.frozen { Heap::Paused } else { heap };
            let left_in_pod = whole.high.filter(|_| whole.tripwire || has_own_size).map(|high| high - beside);
            cgroup.run(heap, self.reread.filter(|_| name == "app"), left_in_pod, now);
            let needs = cgroup.reached + cgroup.pinned_slab;
            if has_own_size {
                whole_heap = beside + cgroup.heap;
            }
            let in_pod = needs + if has_own_size { beside } else { self.leftover };
            let is_within_own = Limit::At(needs) <= cgroup.max;
            if !is_within_own || Limit::At(in_pod) > whole.max {
                self.kills_by_pod_limit += u32::from(is_within_own);
                self.kill(&name, now);
                whole_heap = beside;
            }
        }
        self.add_up();
        if has_own_size {
            self.reclaim_for_whole();
            self.record_for_whole(whole.heap);
        }
    }

    /// The kernel kills within the very write that puts a limit under a heap.
    pub(super) fn kill_over_limits(&mut self, now: Time) {
        let is_over = |cgroup: &Cgroup| Limit::At(cgroup.heap) > cgroup.max;
        let over = self.cgroups.iter().filter(|(scope, cgroup)| **scope != Scope::Pod && is_over(cgroup));
        for name in over.map(|(scope, _)| scope.to_string()).collect::<Vec<_>>() {
            self.kill(&name, now);
        }
    }

    fn kill(&mut self, name: &str, now: Time) {
        self.kills += 1;
        let shown_as = self.oom_kills_show_as;
        let container = if let Some(back_off) = self.back_off {
            self.stop(name, now + back_off)
        } else {
            self.heaps.insert(name.into(), Heap::Steady(20));
            self.restart(name, now)
        };
        match shown_as {
            ShownAs::OomKilled => container.last_oom_kill = Some(now),
            ShownAs::Sigkill => container.last_sigkill = Some(now),
        }
    }

    /// The container has no cgroup until it starts at that time.
    pub fn stop(&mut self, name: &str, until: Time) -> &mut Container {
        self.cgroups.remove(&Scope::Container(name.into()));
        self.starts.insert(name.into(), until);
        self.end_run(name)
    }

    fn end_run(&mut self, name: &str) -> &mut Container {
        self.touch();
        self.set_own_run(None);
        let container = self.api.containers.iter_mut().find(|container| container.name == name).unwrap();
        if let Some(run) = container.running.take() {
            let count = container.past_runs.map_or(0, |past| past.count) + 1;
            let last_lasted = Some(self.now.since(run.started));
            container.past_runs = Some(PastRuns { count, last_ended_at: self.now, last_lasted, last_exit_code: None });
        }
        container
    }

    pub fn restart(&mut self, name: &str, now: Time) -> &mut Container {
        self.actuated.insert(name.into(), self.allocated.of(name));
        self.cgroups.insert(Scope::Container(name.into()), Cgroup::new(container_limits(&self.allocated, name)));
        let run = Instance { id: now.0.to_string(), started: now };
        self.end_run(name).running = Some(run.clone());
        self.set_own_run(self.starts.is_empty().then_some(run));
        self.api.containers.iter_mut().find(|container| container.name == name).unwrap()
    }

    /// The Pod's own entry runs while all containers do, and since the last one started.
    fn set_own_run(&mut self, run: Option<Instance>) {
        if let Some(own) = self.api.containers.iter_mut().find(|container| container.name == OWN) {
            own.running = run;
        }
    }
}
