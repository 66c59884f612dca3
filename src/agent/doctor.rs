//! `resize-agent doctor`: checks what the agent depends on, and changes nothing.

use std::fmt::Display;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use nix::unistd::{AccessFlags, access};

use super::args::Paths;
use crate::cgroup::{Host, Layout, PodCgroups, monitor};
use crate::cluster::{Access, Cluster, Selection};
use crate::daemon::config::Files;
use crate::model::{Config, PreemptionMode, text};
use crate::node::actuator::goal::drift;
use crate::runtime::Rights;

// The arguments of `doctor`.
#[derive(Args)]
pub struct DoctorArgs {
    /// This node's name in the cluster [default: its host name]
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    pub node_name: Option<String>,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub paths: Paths,
}

/// Prints each check, and counts those that fail.
#[derive(Default)]
struct Checklist {
    failures: usize,
}

impl Checklist {
    fn line(mark: &str, subject: &str, detail: &impl Display) {
        println!("{mark:<5} {subject}: {}", text::plain(&format!("{detail:#}"), 1000));
    }

    /// An error holds its remedy.
    fn check<T: Display>(&mut self, subject: &str, result: anyhow::Result<T>) -> bool {
        let passed = result.is_ok();
        match result {
            Ok(detail) => Self::line("ok", subject, &detail),
            Err(error) => Self::line("FAIL", subject, &error),
        }
        self.failures += usize::from(!passed);
        passed
    }
}

fn writable(path: &Path, remedy: &str) -> anyhow::Result<String> {
    access(path, AccessFlags::W_OK)
        .map_err(|cause| anyhow!("cannot write {} ({}); {remedy}", path.display(), cause.desc()))?;
    Ok(format!("{} is writable", path.display()))
}

fn machine(report: &mut Checklist, args: &DoctorArgs, host: &Host, layout: &Layout) {
    let Some(pods) = layout.parents().first() else {
        report.check::<&str>(
            "layout",
            Err(anyhow!("no kubepods cgroup below {}; start the kubelet, or check --cgroup-root", host.root.display())),
        );
        return;
    };
    let driver = if layout.has_slices() { "systemd" } else { "cgroupfs" };
    Checklist::line("ok", "layout", &format!("the {driver} driver, with Pods in {}", pods.display()));
    for (file, since, without) in [
        ("memory.reclaim", "Linux 5.19", "the fence alone reclaims, and without one no shrink gets through page cache"),
        ("memory.peak", "Linux 5.19", "every shrink is observed first, and a spike between samples goes unseen"),
        ("memory.pressure", "psi=1 at boot", "refaults alone slow a shrink"),
    ] {
        if pods.join(file).exists() {
            Checklist::line("ok", file, &"present");
        } else {
            Checklist::line("warn", file, &format!("absent, so {without}; it needs {since}"));
        }
    }
    report
        .check("cgroup access", writable(&pods.join("memory.max"), "run as root, with the cgroups mounted read-write"));
    let state = args.paths.state_dir.ancestors().find(|dir| dir.exists()).unwrap_or(Path::new("."));
    report.check("state directory", writable(state, "run as root, or choose another --state-dir"));
    systemd(host);
    processes();
}

/// The agent runs without these rights, so whatever is missing here is a warning.
fn processes() {
    let rights = Rights::own();
    for (subject, result, with, without) in [
        (
            "processes",
            rights.to_read(),
            "their memory settings and a JVM's counters are read",
            "memory settings come only from specs, and no JVM's heap is seen",
        ),
        ("trim", rights.to_trim(), "a policy can have a JVM trimmed", "runtime.trim has no effect"),
        (
            "OOM scores",
            rights.to_set_oom_scores(),
            "they follow the memory requests",
            "they stay as they were at each container's start",
        ),
    ] {
        match result {
            Ok(()) => Checklist::line("ok", subject, &with),
            Err(lacking) => Checklist::line("warn", subject, &format!("the agent lacks {lacking}, so {without}")),
        }
    }
}

/// The agent runs without systemd, so whatever is missing here is a warning.
fn systemd(host: &Host) {
    match host.systemd.connect().and_then(|route| Ok((host.systemd.version()?, route))) {
        Ok((version, route)) => Checklist::line("ok", "D-Bus", &format!("systemd {version} answers on {route}")),
        Err(error) => {
            let remedy = "where the node has systemd, run as root, and in a Pod mount /run/dbus and /run/systemd";
            let detail = format!("{error}; so {}; {remedy}", monitor::OFF_WITHOUT_SYSTEMD);
            return Checklist::line("warn", "D-Bus", &detail);
        }
    }
    match host.probe_minder() {
        Ok(()) => Checklist::line("ok", "fences", &"they lapse by themselves if the agent stops or hangs"),
        Err(error) => Checklist::line("warn", "fences", &format!("{error}; so {}", monitor::OFF_WITHOUT_MINDER)),
    }
}

async fn rights(report: &mut Checklist, cluster: &Cluster, config: &Config) {
    let base = "deploy/rbac.yaml or systemd/rbac.yaml";
    let evict = "deploy/evict";
    let kueue = "deploy/kueue";
    let evicts = config.preemption.mode == PreemptionMode::Evict;
    let charges = config.kueue.charge;
    let needed = [
        (true, base, "", "nodes", &["get", "list", "watch"][..]),
        (true, base, "", "pods", &["list", "watch"]),
        (true, base, "", "pods/status", &["patch"]),
        (true, base, "", "pods/resize", &["patch"]),
        (true, base, "", "events", &["create"]),
        (true, base, "", "limitranges", &["list", "watch"]),
        (true, base, "autoscaling.k8s.io", "verticalpodautoscalers", &["list", "watch"]),
        (true, base, "apps", "replicasets", &["get"]),
        (true, base, "apps", "statefulsets", &["get"]),
        (true, base, "batch", "jobs", &["get"]),
        (evicts, evict, "", "pods/eviction", &["create"]),
        (charges, kueue, "kueue.x-k8s.io", "workloads", &["list", "watch", "create", "delete"]),
        (charges, kueue, "kueue.x-k8s.io", "workloads/status", &["patch"]),
    ];
    for (_, manifest, group, resource, verbs) in needed.into_iter().filter(|(wanted, ..)| *wanted) {
        let ask = async {
            for verb in verbs {
                ensure!(cluster.may(verb, group, resource).await?, "{verb} is not allowed; apply {manifest}");
            }
            Ok(text::list(verbs))
        };
        report.check(&format!("RBAC for {resource}"), ask.await);
    }
    // Older manifests lack these, and the agent works without them.
    for (group, resource) in [("apps", "deployments"), ("apps", "daemonsets"), ("batch", "cronjobs")] {
        if cluster.may("get", group, resource).await.is_ok_and(|allowed| !allowed) {
            let detail = format!("get is not allowed, so a VPA or a job above one is not found; apply {base}");
            Checklist::line("warn", &format!("RBAC for {resource}"), &detail);
        }
    }
}

/// The agent runs without policies, so whatever is missing here is a warning.
async fn policies(cluster: &Cluster) {
    let crds = async {
        let missing = cluster.missing_policy_kinds().await?;
        ensure!(
            missing.is_empty(),
            "the cluster lacks {}, so what needs them is off; apply deploy/crds",
            text::list(missing)
        );
        Ok("ResizePolicy, ClusterResizePolicy, WorkloadSize and ResizePause are served".to_owned())
    };
    let controller = async {
        let holder = cluster.controller_lease().await.context("cannot read its Lease")?;
        let holder = holder.filter(|holder| holder.until >= SystemTime::now().into());
        let holder = holder.context("none holds the Lease, so new Pods get no policy; apply deploy/controller.yaml")?;
        anyhow::Ok(format!("{} holds the Lease", holder.identity))
    };
    let pauses = async {
        let stored =
            cluster.stored_pauses().await.context("cannot read them, so none would hold; apply deploy/pause.yaml")?;
        let sentences = stored.unwrap_or_default().sentences(None);
        ensure!(sentences.is_empty(), "{} `kubectl resize resume` ends that", sentences.join(" "));
        Ok("nothing is paused".to_owned())
    };
    for (subject, result) in [("CRDs", crds.await), ("controller", controller.await), ("pauses", pauses.await)] {
        match result {
            Ok(detail) => Checklist::line("ok", subject, &detail),
            Err(error) => Checklist::line("warn", subject, &error),
        }
    }
}

async fn cgroups(
    report: &mut Checklist,
    cluster: &Cluster,
    node: &str,
    host: &Host,
    layout: &mut Layout,
) -> anyhow::Result<()> {
    let pods = cluster.pods(&Selection::on_node(node)).await?;
    let mut matching = 0;
    for pod in
        pods.iter().filter(|pod| pod.phase.is_live() && pod.kubelet_agrees() && pod.annotations.request.is_none())
    {
        let mut cgroups = PodCgroups::default();
        cgroups.find(host, layout, pod)?;
        let differences = drift(pod, &cgroups.read(host)?.cgroups);
        if differences.is_empty() {
            matching += 1;
        } else {
            let remedy = "find what else writes there; a resize of the Pod puts it right";
            report.check::<&str>(&format!("Pod {}", pod.id), Err(anyhow!("{}; {remedy}", differences.join("; "))));
        }
    }
    Checklist::line(
        "ok",
        "Pods",
        &format!("{matching} of {} are at rest, with cgroups that match their spec", pods.len()),
    );
    Ok(())
}

pub async fn run(args: DoctorArgs) -> anyhow::Result<()> {
    let mut report = Checklist::default();
    let root = &args.paths.cgroup_root;
    let config = args.files.read_config();
    report.check("config", config.as_ref().map(|_| "valid").map_err(|error| anyhow!("{error:#}")));
    let kernel = nix::sys::utsname::uname()?;
    let has_cgroups = report.check(
        "cgroup v2",
        Host::check(root)
            .map(|()| format!("at {}, on Linux {}", root.display(), kernel.release().display()))
            .map_err(Into::into),
    );
    let host = Host::new(root, None);
    let mut layout = Layout::new(root);
    if has_cgroups {
        machine(&mut report, &args, &host, &layout);
    }

    let node = args.node_name.clone().unwrap_or_else(|| kernel.nodename().to_string_lossy().to_lowercase());
    let reach = async {
        let cluster = Cluster::connect(&Access { kubeconfig: args.files.kubeconfig.clone(), context: None }).await?;
        anyhow::Ok((cluster.check_resize().await?, cluster))
    };
    match reach.await {
        Err(error) => drop(report.check::<&str>("API server", Err(error))),
        Ok((version, mut cluster)) => {
            Checklist::line("ok", "API server", &format!("Kubernetes {version} serves pods/resize"));
            rights(&mut report, &cluster, &config.unwrap_or_default()).await;
            policies(&cluster).await;
            if report.check("node", cluster.settle_on(&node).await.map(|()| &node))
                && has_cgroups
                && let Err(error) = cgroups(&mut report, &cluster, &node, &host, &mut layout).await
            {
                report.check::<&str>(
                    "Pods",
                    Err(error).context("cannot compare cgroups with specs; fix the failures above"),
                );
            }
        }
    }
    ensure!(report.failures == 0, "{} of the checks failed", report.failures);
    Ok(())
}
