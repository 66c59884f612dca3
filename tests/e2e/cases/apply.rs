//! `resize-agent apply`: the same engine with no cluster.

use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(resizes_a_unit_and_tells_systemd).with(Install::Stopped),
        case!(resizes_a_plain_cgroup_without_psi).with(Install::Stopped).on(Node::Legacy),
    ]
}

fn resizes_a_unit_and_tells_systemd() -> Result<()> {
    afterwards(|| lab::ssh("systemctl stop e2e-load; rm -f /data/cache"));
    lab::ssh(
        "mkdir -p /data; rm -f /run/e2e-load.log
         systemd-run -q --collect --unit e2e-load -p MemoryMax=512M -p CPUQuota=100% \
             -p StandardOutput=file:/run/e2e-load.log load anon=60 cache=300
         load await /run/e2e-load.log has ready 180",
    )?;
    let unit = Cgroup("/sys/fs/cgroup/system.slice/e2e-load.service".into());
    let apply =
        |limits| lab::ssh(&format!("resize-agent apply --unit e2e-load.service --observe 2s --limits {limits}"));

    mentions(&apply("cpu=2,memory=32Mi --dry-run")?, &["512Mi -> 32Mi (dry run)", "would wait"])?;
    mentions(&apply("memory=256Mi --dry-run")?, &["step by step"])?;
    unit.holds("cpu.max", "100000 100000")?;
    untouched_at(&unit, 512)?;

    apply("cpu=2,memory=1Gi")?;
    unit.holds("cpu.max", "200000 100000")?;
    unit.holds("memory.max", mib(1024))?;
    apply("memory=160Mi")?;
    unit.property_becomes("MemoryMax", mib(160))?;
    refused(apply("memory=32Mi --timeout 4s"), &["32Mi"])?;
    untouched_at(&unit, 160)?;
    mentions(&agent::fatal("apply --unit absent.service --limits cpu=1")?, &["absent.service"])
}

fn resizes_a_plain_cgroup_without_psi() -> Result<()> {
    let cgroup = Cgroup("/sys/fs/cgroup/e2e-plain".into());
    afterwards(|| lab::until("cd /sys/fs/cgroup; echo 1 >e2e-plain/cgroup.kill; rm -f /data/cache; rmdir e2e-plain"));
    lab::ssh(&format!(
        "mkdir -p /data {0}; echo 512M >{0}/memory.max
         (echo 0 >{0}/cgroup.procs; exec setsid load anon=60 cache=300) </dev/null &>/run/e2e-plain.log &
         load await /run/e2e-plain.log has ready 180",
        cgroup.0
    ))?;
    ensure!(lab::ssh(&format!("cat {}", cgroup.file("memory.pressure"))).is_err(), "this kernel has PSI");
    lab::ssh(&format!("resize-agent apply --cgroup {} --observe 2s --limits memory=160Mi", cgroup.0))?;
    untouched_at(&cgroup, 160)
}

fn untouched_at(cgroup: &Cgroup, size: u64) -> Result<()> {
    cgroup.holds("memory.max", mib(size))?;
    cgroup.holds("memory.high", "max")?;
    mentions(&cgroup.read("memory.events")?, &["oom_kill 0"])
}
