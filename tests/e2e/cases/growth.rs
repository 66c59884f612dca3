//! Growth, and changes of CPU, by a change of the spec.

use std::io::{BufRead, BufReader, Write};

use crate::case;
use crate::harness::cgroup::whole_mib;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(small_changes_each_complete_once),
        case!(keeps_the_container_and_its_connection),
        case!(two_in_flight_never_lower_the_limit),
        case!(needs_no_kubelet_and_outlasts_systemd_and_kubelet_restarts).alone(),
    ]
}

fn keeps_the_container_and_its_connection() -> Result<()> {
    let pod = Manifest::new("grow", "anon=20 echo=7000", "cpu=500m/1 memory=512Mi/1Gi").start()?;
    let app = pod.app();
    // Sends each line of its input over one connection, and prints the reply.
    let relay = r#"exec 3<>"/dev/tcp/$0/7000"; while read -r line; do echo "$line" >&3; read -rt 60 -u 3 line || exit; echo "$line"; done"#;
    let mut client = lab::spawn(&["exec", "bash", "-c", relay, &pod.ip()?])?;
    let mut replies = BufReader::new(client.stdout.take().context("no pipe")?).lines();
    let mut echo = |word: &str| {
        writeln!(client.stdin.as_mut().context("no pipe")?, "{word}")?;
        same("the echo", &replies.next().context("the connection broke")??, word)
    };
    echo("before")?;

    let resize = pod.patch("cpu=1/2 memory=1Gi/2Gi")?;
    resize.completes()?;
    same("the outcomes", &resize.outcomes(), &["Growing", "Completed"])?;
    echo("after")?;
    client.wait()?;
    same("the container's cgroup", &pod.app().0, &app.0)?;
    for cgroup in [app, pod.cgroup()] {
        cgroup.holds("cpu.max", "200000 100000")?;
        cgroup.holds("memory.max", mib(2048))?;
    }
    pod.event("ContainerResizeInProgress")?;
    pod.event("ContainerResizeCompleted")?;
    pod.unharmed()
}

fn small_changes_each_complete_once() -> Result<()> {
    let pod = Manifest::new("small", "anon=10", "cpu=10m/1 memory=200Mi/512Mi").start()?;
    a_request_alone_writes_no_limit(&pod).context("only the request changes")?;
    ten_cpu_resizes(&pod).context("ten CPU resizes")?;
    a_quota_that_systemd_rounds(&pod).context("417m, then memory")?;
    a_burst_above_the_new_quota(&pod).context("cpu.max.burst")?;
    pod.unharmed()
}

fn a_request_alone_writes_no_limit(pod: &Pod) -> Result<()> {
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    pod.patch("memory=400Mi/")?.completes()?;
    pod.reports("app", "requests/memory", "400Mi")?;
    recording.saw_no_change()
}

fn ten_cpu_resizes(pod: &Pod) -> Result<()> {
    let mut resizes = Vec::new();
    for millis in [300, 900, 200, 800, 400, 1200, 500, 700, 600, 1100] {
        let resize = pod.patch(&format!("cpu=/{millis}m"))?;
        resize.completes()?;
        pod.app().holds("cpu.max", format!("{} 100000", millis * 100))?;
        resizes.push(resize);
    }
    for outcomes in resizes.iter().map(crate::harness::resize::Resize::outcomes) {
        let completed = outcomes.iter().position(|outcome| outcome == "Completed");
        ensure!(completed == Some(outcomes.len() - 1), "a condition went back: {outcomes:?}");
    }
    Ok(())
}

fn a_quota_that_systemd_rounds(pod: &Pod) -> Result<()> {
    pod.patch("cpu=/417m")?.completes()?;
    let growth = pod.patch("memory=/640Mi")?;
    growth.completes()?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    agent::let_sweeps_pass(2);
    recording.saw_no_change()?;
    let quota = pod.app().read("cpu.max")?;
    ensure!(["41700 100000", "42000 100000"].contains(&quota.as_str()), "cpu.max is {quota}");
    same("the last outcome", &growth.outcomes().pop().as_deref(), &Some("Completed"))
}

/// The kernel refuses a quota below the burst.
fn a_burst_above_the_new_quota(pod: &Pod) -> Result<()> {
    pod.patch("cpu=/1")?.completes()?;
    pod.app().write("cpu.max.burst", 80_000)?;
    let resize = pod.patch("cpu=/200m")?;
    match resize.fails() {
        Ok(message) => mentions(&message, &["cpu.max.burst"]),
        Err(_) => resize.completes().and_then(|()| pod.app().holds("cpu.max", "20000 100000")),
    }
}

/// The kubelet replays the sizes that it has seen, so a second write ahead of it would be undone.
fn two_in_flight_never_lower_the_limit() -> Result<()> {
    let pod = Manifest::new("twice", "climb=300,300", "cpu=10m/ memory=32Mi/128Mi").start()?;
    let app = pod.app();
    let files = [app.file("memory.max"), pod.cgroup().file("memory.max")];
    let recording = Recording::of(&files)?;
    let script = format!("{} && {}", app.awaiting("memory.max", "is", mib(512)), app.signalling("USR2"));
    let climber = lab::Trigger::arm(&script)?;

    // One kubectl takes about the 100 ms that should lie between the two.
    pod.patch("memory=/256Mi")?;
    let second = pod.patch("memory=/512Mi")?;
    climber.fired()?;
    second.completes()?;
    pod.says("app", "climbed")?;
    let changes = recording.finish()?;
    files.iter().try_for_each(|file| changes.never_fell(file))?;
    pod.unharmed()
}

/// With the kubelet stopped, whatever reaches the kernel and systemd is the agent's doing.
fn needs_no_kubelet_and_outlasts_systemd_and_kubelet_restarts() -> Result<()> {
    let pod = Manifest::new("ahead", "climb=200,200", "cpu=10m/500m memory=32Mi/128Mi").start()?;
    let cgroups = [pod.cgroup(), pod.app()];
    let files = cgroups.each_ref().map(|cgroup| cgroup.file("memory.max"));
    let recording = Recording::of(&files)?;
    afterwards(|| lab::ssh("systemctl start kubelet"));
    lab::ssh("systemctl stop kubelet")?;

    let resize = pod.patch("cpu=/1 memory=/384Mi")?;
    resize.reaches("Growing")?;
    cgroups.iter().try_for_each(|cgroup| cgroup.property_becomes("MemoryMax", mib(384)))?;
    pod.app().signal("USR2")?;
    pod.says("app", "climbed")?;
    let [slice, scope] = cgroups.each_ref().map(Cgroup::unit);
    lab::ssh(&format!(
        "systemctl daemon-reload; for unit in {slice} {scope}; do systemctl set-property --runtime $unit TasksMax=4000; done"
    ))?;
    cgroups.iter().try_for_each(|cgroup| cgroup.holds("cpu.max", "100000 100000"))?;

    lab::ssh("systemctl start kubelet; systemctl restart kubelet")?;
    resize.completes()?;
    pod.reports("app", "limits/memory", "384Mi")?;
    let changes = recording.finish()?;
    for file in &files {
        let mut sizes: Vec<_> = changes.bytes(file).into_iter().map(whole_mib).collect();
        sizes.dedup();
        same(file, &sizes, &[mib(128), mib(384)])?;
    }
    let [outer, inner] = [changes.time_of_limit(&files[0], mib(384))?, changes.time_of(&files[1], mib(384))?];
    ensure!(outer <= inner, "the container grew before its Pod: {changes:#?}");
    pod.unharmed()
}
