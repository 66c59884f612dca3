//! Redis, whose heap grows with its data, with a fork's copies, and at once when it reads its dump.

use crate::case;
use crate::cases::rescue::armed;
use crate::cases::weather::{Row, ceiling, row};
use crate::harness::manifest::unique;
use crate::harness::prelude::*;
use crate::harness::program::Program;
use crate::harness::trials::{MAX, Trials};

const REDIS: Program = Program("redis");
const READY: &str = "Ready to accept";

/// Beside other cases, the load would not be fast.
pub fn rows() -> Vec<Row> {
    vec![row!(a_fast_load_gets_no_ceiling_warning).alone()]
}

pub fn cases() -> Vec<Case> {
    vec![case!(a_fill_a_save_under_writes_and_a_reload_lose_no_request)]
}

fn server(max: &str) -> Result<Manifest> {
    let manifest = REDIS.manifest("", "cpu=10m/ memory=32Mi/96Mi")?.annotate(MAX, &ceiling(max));
    let args = json!(["--protected-mode", "no", "--enable-debug-command", "yes", "--save", ""]);
    Ok(manifest.set_on("app", "args", args).set_on("app", "workingDir", "/data"))
}

/// A kill explains a client's failure better than the client can.
fn client(pod: &Pod, program: &str, args: &str) -> Result<String> {
    let answer = REDIS.client(&format!("{program} -h {} {args}", pod.ip()?));
    pod.never_killed().and(answer)
}

fn ask(pod: &Pod, command: &str) -> Result<String> {
    client(pod, "redis-cli -e", command)
}

/// Sets values of 4,000 bytes, under keys drawn from 40,000. The client fails at the first error or lost connection.
fn write(pod: &Pod, requests: u32) -> Result<()> {
    client(pod, "redis-benchmark", &format!("-q -t set -d 4000 -r 40000 -c 4 -P 16 -n {requests}")).map(drop)
}

fn a_fast_load_gets_no_ceiling_warning(count: usize) -> Result<Trials> {
    let load = |pod: &Pod| ask(pod, "debug populate 32000 key 4000");
    let mut trials = Trials::create(count, &server("400Mi")?)?;
    trials.prepare(|pod| pod.says("app", "Ready"))?;
    trials.check(|pod| armed(&pod.app()));
    trials.check(|pod| {
        load(pod)?;
        pod.settles_above(mib(125))
    });
    refused(load(&trials.bare), &["OOM-killed"])?;
    agent::let_sweeps_pass(1);
    trials.check(|pod| pod.has_no_event("ContainerRescueCeiling"));
    trials.and_bare_dies()
}

fn a_fill_a_save_under_writes_and_a_reload_lose_no_request() -> Result<()> {
    let directory = unique("/var/tmp/redis");
    let manifest = server("1Gi")?
        .set("volumes", json!([{"name": "data", "hostPath": {"path": directory, "type": "DirectoryOrCreate"}}]))
        .set_on("app", "volumeMounts", json!([{"name": "data", "mountPath": "/data"}]));
    afterwards(move || lab::ssh(&format!("rm -rf {directory}")));

    let first = manifest.create()?;
    first.lives_to_say(READY)?;
    write(&first, 80_000).context("the fill")?;
    first.settles_above(mib(125))?;
    let keys: u64 = ask(&first, "dbsize")?.parse()?;
    save_under_writes(&first).context("the save")?;
    first.unharmed()?;
    first.kubectl("delete", &["--now", TIMEOUT])?;

    // A new Pod, so that the dump meets the first limit again.
    let second = manifest.create()?;
    second.lives_to_say(READY).context("the reload")?;
    same("the number of keys", &ask(&second, "dbsize")?.parse::<u64>()?, &keys)?;
    second.settles_above(mib(125))?;
    second.unharmed()
}

fn save_under_writes(pod: &Pod) -> Result<()> {
    // The save is slowed, as a disk would slow it, so that the writes have the time to copy much of the heap.
    ask(pod, "config set rdb-key-save-delay 500")?;
    ask(pod, "bgsave")?;
    poll("the save to end", || {
        write(pod, 10_000)?;
        Ok(ask(pod, "info persistence")?.contains("rdb_bgsave_in_progress:0"))
    })?;
    let info = ask(pod, "info persistence")?;
    mentions(&info, &["rdb_last_bgsave_status:ok"])?;
    let copied = info.lines().find_map(|line| line.strip_prefix("rdb_last_cow_size:")).context("no count of copies")?;
    ensure!(copied.parse::<u64>()? > mib(32), "the writes copied only {copied} bytes");
    Ok(())
}
