//! One node on a fake clock, with the agent's own engine on it.

mod api;
mod backend;
mod calm;
mod effects;
pub mod formulas;
pub mod kernel;
mod kubelet;
pub mod pod;
mod watch;

use proptest::test_runner::{self, RngSeed};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use self::effects::{Batch, LateCall};
use self::kernel::{Cgroup, Kernel};
use self::pod::{SimPod, resources, sizes};
use crate::engine::{Engine, Stored};
use crate::model::policy::Pauses;
use crate::model::runtime::RuntimeNews;
use crate::model::{
    Amounts, Bytes, CallError, Charge, ChargeCall, Config, LimitRange, Lru, Node, NodeEvent, Pod, Reply, Sizes, Time,
    Uid, Vpa, WatchEvent, Write,
};
use crate::node::actuator::fence::FENCE_LIMIT;
use crate::node::usage::profile::Profile;

pub mod prelude {
    pub use crate::model::Reason::*;
    pub use crate::model::{Bytes, Limit, MilliCpu};

    pub use super::World;
    pub use super::kernel::Heap;

    pub fn mib(count: u64) -> Limit<Bytes> {
        Limit::At(Bytes::mib(count))
    }
}

/// In milliseconds.
pub const TICK: u64 = 50;

#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "each fault comes and goes by itself")]
pub struct Faults {
    /// Every call and publication gets this.
    pub api: Option<CallError>,
    /// Every call and publication times out. A call still lands after this long, and a publication at once.
    pub calls_land_after: Option<Duration>,
    /// Every publication gets this, and no call.
    pub publications: Option<CallError>,
    /// A publication that has this annotation is refused.
    pub refused_annotation: Option<&'static str>,
    pub watch_down: bool,
    /// Events of the watches come this late, and so after the reply to the call that caused them.
    pub watch_lag: Duration,
    /// Each reclaim and each call to systemd takes this long, and holds up the rest of its batch.
    pub slow_writes: Duration,
    pub kubelet_down: bool,
    /// Calls to systemd fail, and the agent does not know that beforehand.
    pub systemd_down: bool,
    /// The agent knows that it has no way to systemd.
    pub no_systemd: bool,
    /// Every write that needs the journal gets this.
    pub journal: Option<String>,
    pub reads: Option<String>,
}

/// The settings of a property test. The environment can ask for more cases, or others.
pub fn seeded(cases: u32) -> test_runner::Config {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().unwrap());
    test_runner::Config {
        cases: number("PROPTEST_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(number("PROPTEST_RNG_SEED").unwrap_or(2026).into()),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..test_runner::Config::default()
    }
}

pub struct World {
    pub now: Time,
    pub node: Node,
    pub kernel: Kernel,
    pub pods: BTreeMap<String, SimPod>,
    pub faults: Faults,
    /// The most that the Pods' specs may request together.
    pub quota: Option<Amounts>,
    /// Admission's verdict on a Pod's new sizes.
    pub admission: fn(&Sizes) -> Result<(), CallError>,
    /// The one that the watch shows. Only `admission` enforces anything.
    pub limit_range: Option<LimitRange>,
    /// The namespaces that the agent watches, and what they have to show.
    pub watched: Vec<String>,
    pub charges: Vec<Charge>,

    pub vpa: Option<Vpa>,
    pauses: Pauses,
    news: Vec<NodeEvent>,
    /// What the watches have yet to show, and when they will.
    lagging: VecDeque<(Time, NodeEvent)>,
    config: Config,
    engine: Option<Engine>,
    batches: Vec<Batch>,
    late_calls: Vec<LateCall>,
    replies: Vec<(Time, Uid, Reply)>,
}

impl World {
    /// A node with 4 CPUs and 8Gi.
    pub fn new(config: &str) -> Self {
        let mut world = Self {
            now: Time(1_800_000_001_000),
            node: Node {
                allocatable: resources("cpu=4/ memory=8Gi/").requests.amounts(),
                memory_capacity: Bytes::mib(10_000),
                ..Node::default()
            },
            pods: BTreeMap::new(),
            faults: Faults::default(),
            quota: None,
            admission: |_| Ok(()),
            limit_range: None,
            charges: Vec::new(),
            watched: Vec::new(),
            kernel: Kernel { resets_peak: true, lru: Lru::Classic },
            vpa: None,
            pauses: Pauses::default(),
            news: Vec::new(),
            lagging: VecDeque::new(),
            config: Config::parse(config).unwrap(),
            engine: None,
            batches: Vec::new(),
            late_calls: Vec::new(),
            replies: Vec::new(),
        };
        world.start_agent();
        world
    }

    /// A node whose one Pod, `p`, has run for a minute.
    pub fn with(size: &str, heap: kernel::Heap, cache: u64) -> Self {
        let mut world = Self::new("");
        world.add("p", size).heap(heap).cache(cache);
        world.run(60.0);
        world
    }

    /// A node whose one Pod, `p`, has had a ceiling for long enough to be armed.
    pub fn armed(size: &str, ceiling: &str) -> Self {
        let mut world = Self::new("");
        world.add("p", size).annotate_sizes("max", ceiling);
        world.run(15.0);
        world
    }

    pub fn add(&mut self, name: &str, size: &str) -> &mut SimPod {
        self.pods.entry(name.into()).or_insert(SimPod::new(name, &sizes(size), self.now))
    }

    pub fn pod(&mut self, name: &str) -> &mut SimPod {
        self.pods.get_mut(name).unwrap()
    }

    pub fn p(&mut self) -> &mut SimPod {
        self.pod("p")
    }

    pub fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.tell(NodeEvent::Pod(WatchEvent::Gone(Box::new(pod.api))));
    }

    /// Restarts the agent with a peak as version 0.1.0 stores it: rescues and dirty pages count, and no part is `lasting`.
    pub fn upgrade_with_start_up_peak(&mut self, peak_mib: u64) {
        let mut status = self.p().api.status().unwrap();
        let start = status.starts.get_mut("app").unwrap();
        (start.peak, start.lasting) = (Bytes::mib(peak_mib), None);
        self.p().annotate("status", &status.to_text());
        self.start_agent();
    }

    /// `kill -9`: whatever was written stays.
    pub fn kill_agent(&mut self) {
        self.engine = None;
        self.batches.clear();
        self.replies.clear();

        self.lagging.clear();
        self.pods.values_mut().flat_map(|pod| pod.cgroups.values_mut()).for_each(|cgroup| cgroup.frozen = false);
    }

    /// The processes of a container of the Pod `p` have shown this.
    pub fn hear(&mut self, container: &str, news: RuntimeNews) {
        if let Some(engine) = &mut self.engine {
            engine.heard(&"p".into(), container, news, self.now);
        }
    }

    pub fn agent_runs(&self) -> bool {
        self.engine.is_some()
    }

    pub fn start_agent(&mut self) {
        self.start_agent_with(HashMap::new());
    }

    /// An orderly restart, in which the profiles go through their stored form.
    pub fn restart_with_history(&mut self) {
        let mut stored = HashMap::<_, Stored>::new();
        for (uid, name, profile) in self.engine.iter().flat_map(Engine::profiles) {
            let profile = Profile::parse(&profile.to_text()).unwrap();
            stored.entry(uid.clone()).or_default().profiles.insert(name.clone(), profile);
        }
        self.start_agent_with(stored);
    }

    fn start_agent_with(&mut self, mut stored: HashMap<Uid, Stored>) {
        for pod in self.pods.values() {
            stored.entry(pod.api.id.uid.clone()).or_default().patches.clone_from(&pod.sent_patches);
        }
        let mut engine = Engine::new(self.config.clone(), Some("agent".into()));
        engine.recall(stored);
        self.kill_agent();
        self.watched.clear();
        self.list_charges();
        for pod in self.pods.values_mut() {
            for cgroup in pod.cgroups.values_mut() {
                cgroup.apply(Write::Undo, self.now).unwrap();
                if cgroup.untold && !self.faults.systemd_down {
                    cgroup.apply(Write::TellSystemd, self.now).unwrap();
                }
            }
        }
        for pod in self.pods.values().map(SimPod::version).collect::<Vec<_>>() {
            self.deliver(&mut engine, NodeEvent::Pod(WatchEvent::Present(pod)));
        }
        engine.on_event(NodeEvent::Pod(WatchEvent::ListEnded), self.now);
        engine.on_event(NodeEvent::Pause(WatchEvent::Present(self.pauses.clone())), self.now);
        self.engine = Some(engine);
    }

    pub fn run(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        while self.now < end {
            self.tick();
            self.skip_calm_ticks(end);
        }
    }

    #[track_caller]
    pub fn run_until(&mut self, seconds: f64, mut done: impl FnMut(&mut Self) -> bool) {
        let end = self.now + Duration::from_secs_f64(seconds);
        while !done(self) {
            let verdicts = || self.pods.iter().map(|(name, pod)| (name, &pod.verdicts)).collect::<Vec<_>>();
            assert!(self.now < end, "not within {seconds} s: {:#?}", verdicts());
            self.tick();
        }
    }

    pub fn allocated(&self) -> Amounts {
        self.pods.values().fold(Amounts::default(), |sum, pod| sum + pod.holds())
    }

    pub fn tick(&mut self) {
        self.now = self.now + Duration::from_millis(TICK);
        let mut allocated = self.allocated();
        for pod in self.pods.values_mut() {
            pod.run(self.now);
            if !self.faults.kubelet_down {
                let others = allocated - pod.holds();
                pod.kubelet(self.node.allocatable - others, self.node.allocatable, self.now);
                allocated = others + pod.holds();
            }
        }
        self.land_late_calls();
        if let Some(mut engine) = self.engine.take() {
            self.check_fences();
            self.drive(&mut engine);
            self.engine = Some(engine);
        }
    }

    /// A dead agent's fences are not its loop's to lift, so this holds only while it runs.
    fn check_fences(&self) {
        for since in self.pods.values().flat_map(|pod| pod.cgroups.values()).filter_map(Cgroup::fenced_since) {
            assert!(self.now.since(since) <= FENCE_LIMIT, "a fence has stood for {:?}", self.now.since(since));
        }
    }

    fn drive(&mut self, engine: &mut Engine) {
        self.deliver_news(engine);
        for pod in self.pods.values_mut() {
            for cgroup in pod.cgroups.values_mut() {
                let is_crossed = cgroup.read().overrides.tripwire.is_some_and(|level| cgroup.current() >= level);
                if std::mem::take(&mut cgroup.is_rewritten) {
                    engine.cgroups_changed(&pod.api.id.uid);
                } else if is_crossed {
                    engine.alarm(&pod.api.id.uid);
                }
            }
        }
        for (_, name) in engine.orphaned_charges() {
            self.charge(&Pod::default(), &ChargeCall::Delete(name));
        }
        self.deliver_replies(engine);
        let mut turns = 0;
        while engine.due_at().is_some_and(|due| due <= self.now) {
            turns += 1;
            assert!(turns <= 20 * (self.pods.len() + 1).pow(2), "the engine spins");
            engine.turn(self, self.now);
        }
    }
}
