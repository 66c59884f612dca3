//! Nodes with another way to systemd than the system bus, or with none.

use super::rescue::{armed, climber};
use super::shrink::settled;
use crate::case;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(with_no_way_to_systemd_nothing_is_killed_and_a_shrink_still_works).with(Install::Service).alone(),
        case!(with_no_shell_growth_is_written_ahead_and_a_shrink_has_no_fence).with(Install::Service).alone(),
        case!(a_systemd_that_hangs_after_a_write_blocks_nothing_and_is_told_by_the_kubelet)
            .with(Install::Service)
            .alone(),
        case!(the_service_needs_no_system_bus).on(Node::NoBus).with(Install::Service).alone(),
        case!(the_daemon_set_needs_no_system_bus).on(Node::NoBus).alone(),
    ]
}

fn the_service_needs_no_system_bus() -> Result<()> {
    mentions(&lab::ssh("resize-agent doctor --kubeconfig /lab/agent.conf")?, &["its private socket", "ok    fences"])?;
    the_daemon_set_needs_no_system_bus()
}

fn the_daemon_set_needs_no_system_bus() -> Result<()> {
    lab::ssh("[ ! -e /run/dbus/system_bus_socket ]").context("the node has a bus")?;
    let (cached, rescued) = (cached("no-bus", "").create()?, climber("climb=400,1000", "512Mi").start()?);
    cached.started()?;
    agent::logs(&["connected to systemd", "its private socket"])?;
    grows_ahead_of_the_kubelet(&cached)?;

    cached.request("memory=/128Mi")?.completes()?;
    outlasts_a_reload(&cached, 128)?;

    armed(&rescued.app())?;
    rescued.app().signal("USR2")?;
    rescued.says("app", "climbed")?;
    rescued.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    outlasts_a_reload(&rescued, 512)
}

fn cached(name: &str, more: &str) -> Manifest {
    Manifest::new(name, &format!("anon=20 cache=200 {more}"), "cpu=10m/500m memory=32Mi/256Mi")
}

/// With the kubelet frozen, only the agent can have told systemd.
fn grows_ahead_of_the_kubelet(pod: &Pod) -> Result<()> {
    let frozen = lab::freeze("kubelet")?;
    let growth = pod.patch("cpu=/1 memory=/512Mi")?;
    for cgroup in [pod.cgroup(), pod.app()] {
        cgroup.property_becomes("MemoryMax", mib(512))?;
        cgroup.becomes("cpu.max", "100000 100000")?;
    }
    frozen.thaw()?;
    growth.completes()?;
    outlasts_a_reload(pod, 512)
}

fn outlasts_a_reload(pod: &Pod, size: u64) -> Result<()> {
    pod.reports("app", "limits/memory", &format!("{size}Mi"))?;
    lab::ssh("systemctl daemon-reload")?;
    for cgroup in [pod.cgroup(), pod.app()] {
        cgroup.property_becomes("MemoryMax", mib(size))?;
        cgroup.holds("memory.max", mib(size))?;
    }
    pod.unharmed()
}

/// The order that kills if systemd keeps an old limit: grow, fill the room, and have the kubelet touch the slice.
fn fills_the_growth_and_lives(pod: &Pod) -> Result<()> {
    pod.app().signal("USR2")?;
    pod.says("app", "climbed")?;
    pod.patch("cpu=20m/")?.completes()?;
    outlasts_a_reload(pod, 512)
}

fn never_failed(pod: &Pod) -> Result<()> {
    let failed = |version| crate::harness::pod::condition(version, "ResizeFailed")["status"] == "True";
    let history = pod.history();
    ensure!(!history.iter().any(failed), "a resize that happened was called failed");
    Ok(())
}

fn is_healthy() -> Result<()> {
    let ask = r"exec 3<>/dev/tcp/127.0.0.1/9464; printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3; timeout 60 cat <&3";
    mentions(&lab::ssh(ask)?, &["200 OK"])
}

fn unfenced_shrink(pod: &Pod, by_request: bool) -> Result<()> {
    let recording = Recording::of(&[pod.app().file("memory.high")])?;
    if by_request { pod.request("memory=/128Mi")? } else { pod.patch("memory=/128Mi")? }.completes()?;
    recording.saw_no_change()?;
    settled(pod, 128)?;
    outlasts_a_reload(pod, 128)
}

/// In the service's view, the private socket is gone, and the bus accepts a connection and never answers.
fn with_no_way_to_systemd_nothing_is_killed_and_a_shrink_still_works() -> Result<()> {
    const HIDDEN: &str = "-p BindPaths=/run/mute:/run/dbus -p InaccessiblePaths=/run/systemd/private";
    afterwards(|| lab::ssh("systemctl stop mute; rm -r /run/mute"));
    lab::ssh(
        "mkdir /run/mute
         systemd-run -q --collect -u mute -p StandardOutput=file:/run/mute/log load mute /run/mute/system_bus_socket",
    )?;
    lab::until("[ -S /run/mute/system_bus_socket ]")?;
    agent::restart_with(&HIDDEN.replace("-p ", "").replace(' ', "\n"))?;
    let (grown, shrunk) = (cached("grown", "climb=380,200").create()?, cached("shrunk", "reread").start()?);
    grown.started()?;
    agent::logs(&["some features are off", "no answer", "growth is left to the kubelet"])?;
    let doctor = format!("systemd-run -q --pipe {HIDDEN} resize-agent doctor --kubeconfig /lab/agent.conf");
    mentions(&lab::ssh(&doctor)?, &["warn  D-Bus", "growth is left to the kubelet", "no tripwire"])?;

    let recording = Recording::of_limits(&[grown.app(), grown.cgroup()])?;
    let frozen = lab::freeze("kubelet")?;
    let growth = grown.patch("cpu=/1 memory=/512Mi")?;
    mentions(&growth.reaches("WaitingForKubelet")?, &["cannot reach systemd"])?;
    recording.saw_no_change()?;
    frozen.thaw()?;
    growth.completes()?;
    fills_the_growth_and_lives(&grown)?;

    unfenced_shrink(&shrunk, true)?;
    shrunk.patch("memory=/256Mi")?.completes()?;
    shrunk.app().fills_to(mib(200))?;
    unfenced_shrink(&shrunk, false)?;

    // Each attempt that leaked would hold a socket, and a thread to read it. One attempt may be under way.
    // A socket whose peer has closed has the peer 0.
    lab::until("(( $(wc -l </run/mute/log) >= 5 ))")?;
    let connections = lab::ssh("ss -xH state established | awk '/\\/run\\/mute\\// && $NF != 0' | wc -l")?;
    ensure!(connections.parse::<u32>()? <= 1, "{connections} connections to the mute bus are open");
    lab::until(&format!("(( $(ls /proc/{}/task | wc -l) <= 4 ))", agent::PID))?;
    is_healthy()?;
    [grown, shrunk].iter().try_for_each(never_failed)
}

fn with_no_shell_growth_is_written_ahead_and_a_shrink_has_no_fence() -> Result<()> {
    let pod = cached("no-shell", "").start()?;
    afterwards(|| lab::ssh("mv /usr/bin/sh.aside /usr/bin/sh; systemctl restart resize-agent"));
    lab::ssh("mv /usr/bin/sh /usr/bin/sh.aside; systemctl restart resize-agent")?;
    agent::logs(&["some features are off", "/bin/sh", "no fence"])?;
    mentions(&lab::ssh("resize-agent doctor --kubeconfig /lab/agent.conf")?, &["ok    D-Bus", "warn  fences"])?;
    grows_ahead_of_the_kubelet(&pod)?;
    unfenced_shrink(&pod, true)
}

/// The bus stops between two of the agent's pings, so the agent writes in the belief that it can tell systemd.
fn a_systemd_that_hangs_after_a_write_blocks_nothing_and_is_told_by_the_kubelet() -> Result<()> {
    agent::restart_with("InaccessiblePaths=/run/systemd/private")?;
    let pod = cached("hang", "climb=380,200").container("other", "", "cpu=10m/500m memory=16Mi/64Mi").start()?;
    agent::logs(&["connected to systemd", "the system bus"])?;

    let (kubelet, bus) = (lab::freeze("kubelet")?, lab::freeze("dbus-daemon")?);
    let growth = pod.patch_with(&[("app", "memory=/448Mi"), ("other", "memory=/128Mi")], &[])?;
    pod.app().becomes("memory.max", mib(448))?;
    pod.cgroup().holds("memory.max", mib(576) - 4096).context("the kubelet would skip the slice")?;
    pod.container("other").signal("TERM")?;
    agent::logs(&["some features are off"])?;
    is_healthy()?;

    // The agent stays stopped, so that only the kubelet can tell systemd.
    let agent = lab::freeze("resize-agent")?;
    bus.thaw()?;
    kubelet.thaw()?;
    pod.reports("app", "limits/memory", "448Mi")?;
    pod.cgroup().property_becomes("MemoryMax", mib(576))?;
    agent.thaw()?;
    growth.completes()?;
    pod.unjournalled()?;
    never_failed(&pod)
}
