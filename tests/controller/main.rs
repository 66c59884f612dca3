//! `cargo test --release --test controller -- WORKLOADS...` runs the controller on a large cluster, which is a mock.
//! `docs/performance.md` has the figures.

mod cluster;
#[path = "../e2e/bench/reported.rs"]
mod reported;
mod server;
mod store;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use procfs::process::Process;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::server::Shared;

/// So long without a write is rest.
const QUIET: Duration = Duration::from_secs(30);
const BETWEEN_NEW_PODS: Duration = Duration::from_secs(1);

struct Controller {
    process: Child,
    address: SocketAddr,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Controller {
    fn start(server: &str) -> Self {
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let config = json!({
            "current-context": "mock",
            "clusters": [{"name": "mock", "cluster": {"server": server}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_resize-agent"));
        command.args(["controller", "--listen", &address.to_string(), "--kubeconfig"]).arg(kubeconfig.path());
        let process = command.env("RESIZE_AGENT_LOG", "error").stdin(Stdio::null()).spawn().unwrap();
        Self { process, address, _kubeconfig: kubeconfig }
    }

    /// `None` until it serves. `name` has its labels, and lacks the common prefix.
    async fn metric(&self, name: &str) -> Option<u64> {
        let address = self.address;
        let read = move || {
            let (mut connection, mut page) = (TcpStream::connect(address)?, String::new());
            connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            connection.read_to_string(&mut page).map(|_| page)
        };
        let page = tokio::task::spawn_blocking(read).await.unwrap().ok()?;
        page.lines().find_map(|line| line.strip_prefix(&format!("resize_agent_controller_{name} "))?.parse().ok())
    }

    /// To Pods, and to WorkloadSizes.
    async fn writes(&self) -> [u64; 2] {
        let of = async |kind| self.metric(&format!("writes_total{{kind=\"{kind}\"}}")).await.unwrap_or_default();
        [of("pod").await, of("workload_size").await]
    }

    fn cpu_seconds(&self) -> u64 {
        let stat = self.inspect().stat().unwrap();
        (stat.utime + stat.stime) / procfs::ticks_per_second()
    }

    fn inspect(&self) -> Process {
        Process::new(self.process.id().try_into().unwrap()).unwrap()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// The time until a new Pod has its policy.
async fn serve_a_new_pod(store: &Shared, set: &Value) -> Duration {
    let (began, name) = (Instant::now(), format!("new-{}", store.lock().unwrap().version));
    // With no owner, so that it changes no WorkloadSize.
    let mut pod = cluster::pod(set, &name);
    pod["metadata"]["ownerReferences"] = json!([]);
    store.lock().unwrap().put("pods", pod);
    let key = store::key("pods", set["metadata"]["namespace"].as_str().unwrap(), &name);
    while store.lock().unwrap().get(&key).unwrap()["metadata"]["annotations"]["resize-agent/policy"].is_null() {
        assert!(began.elapsed() < Duration::from_mins(10), "a new Pod gets no policy");
        sleep(Duration::from_millis(5)).await;
    }
    began.elapsed()
}

/// Creates a Pod each second, until the controller has come to rest.
async fn measure(what: &str, controller: &Controller, store: &Shared, set: &Value) {
    let (began, cpu_before, before) = (Instant::now(), controller.cpu_seconds(), controller.writes().await);
    let (mut waits, mut writes, mut last_write, mut backlog) = (Vec::new(), [0, 0], Instant::now(), 0);
    while last_write.elapsed() < QUIET || waits.len() < 30 {
        waits.push(serve_a_new_pod(store, set).await);
        sleep(BETWEEN_NEW_PODS).await;
        let [pods, sizes] = controller.writes().await;
        let now = [pods - before[0] - waits.len() as u64, sizes - before[1]];
        if std::mem::replace(&mut writes, now) != now {
            last_write = Instant::now();
        }
        backlog = backlog.max(controller.metric("backlog").await.unwrap());
    }
    let first = waits.remove(0);
    waits.sort();
    let memory = controller.inspect().status().unwrap();
    let [resident, peak] = [memory.vmrss, memory.vmhwm].map(|kib| kib.unwrap() / 1024);
    println!(
        "  {what}: {writes:?} writes to Pods and WorkloadSizes in {:.0?}, with a backlog of up to {backlog}, and {} s of \
         CPU; {resident} MiB, and at most {peak} so far. The first new Pod waited {first:.1?}, and the others {:.0?} at \
         the median and {:.0?} at most",
        last_write - began,
        controller.cpu_seconds() - cpu_before,
        waits[waits.len() / 2],
        waits[waits.len() - 1],
    );
}

async fn play(workloads: usize) {
    let store = Shared::default();
    let set = cluster::fill(&mut store.lock().unwrap(), workloads);
    store.lock().unwrap().end_the_watches();
    let controller = Controller::start(&server::start(store.clone()).await);
    println!("{workloads} workloads");
    measure("from the start to rest", &controller, &store, &set).await;
    let sizes: Value = serde_json::from_str(&store.lock().unwrap().page("workloadsizes", usize::MAX, None)).unwrap();
    let learned = sizes["items"].as_array().unwrap().iter().filter(|size| size["status"]["state"] == "Learned");
    assert_eq!(learned.count(), workloads);
    for _ in 0..3 {
        store.lock().unwrap().end_the_watches();
        measure("a relist", &controller, &store, &set).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let counts: Vec<usize> =
        std::env::args().skip(1).map(|count| count.parse().expect("a number of workloads")).collect();
    assert!(!counts.is_empty(), "usage: cargo test --release --test controller -- WORKLOADS...");
    for workloads in counts {
        play(workloads).await;
    }
}
