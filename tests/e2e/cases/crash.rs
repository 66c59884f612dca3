//! The agent dies, or cannot keep its journal, in the middle of a shrink.

use super::rescue::{armed, climber};
use super::shrink::settled;
use crate::case;
use crate::harness::agent::JOURNAL;
use crate::harness::prelude::*;
use crate::harness::resize::Resize;
use crate::harness::troubles::{separate_the_state_directory, with_the_state_directory_full};

pub fn cases() -> Vec<Case> {
    let cases = [case!(no_way_of_dying_leaves_a_fence), case!(a_broken_journal_stops_only_what_needs_it)];
    cases.map(|case| case.with(Install::Service).alone()).into()
}

/// Runs the service's command, but not under its unit, so that nothing tidies up or restarts after it.
const RUN_BARE: &str = "systemd-run -q --collect --unit resize-agent-bare -p Type=notify resize-agent run \
    --node-name node1 --kubeconfig /lab/agent.conf --config /etc/resize-agent/config.yaml";
const BARE_IS_GONE: &str = "[ $(systemctl show -P LoadState resize-agent-bare) = not-found ]";

fn restore_the_service() {
    afterwards(|| lab::ssh("systemctl stop resize-agent-bare 2>&- || true; systemctl restart resize-agent"));
}

fn cached(name: &str) -> Result<Pod> {
    Manifest::new(name, "anon=20 cache=250", "cpu=10m/ memory=32Mi/384Mi").start()
}

/// Brings the Pod back to 384Mi, full of cache.
fn refill(pod: &Pod) -> Result<()> {
    pod.patch("memory=/384Mi")?.completes()?;
    pod.app().signal("HUP")?;
    pod.app().fills_to(mib(250))
}

/// Asks for 128Mi, and runs `action` on the node as soon as the fence stands.
fn at_the_fence(pod: &Pod, action: &str) -> Result<Resize> {
    let trigger = lab::Trigger::arm(&format!(
        "pid={}; {}; {action}",
        agent::PID,
        pod.app().awaiting("memory.high", "not", "max")
    ))?;
    let resize = pod.request("memory=/128Mi")?;
    trigger.fired()?;
    Ok(resize)
}

fn nothing_stands(pod: &Pod) -> Result<()> {
    pod.app().holds("memory.high", "max")?;
    same("the journal", &lab::ssh(&format!("find {JOURNAL} -name '*.json'"))?, "")
}

/// One request outlives an agent that ends in each way, and then the agent is killed at random points.
fn no_way_of_dying_leaves_a_fence() -> Result<()> {
    let pod = cached("crash")?;
    let fence = pod.app().awaiting("memory.high", "not", "max");
    restore_the_service();

    // Frozen first, so that only ExecStopPost can have lifted the fence.
    let resize = at_the_fence(
        &pod,
        "kill -STOP $pid; systemctl stop --no-block resize-agent; kill -KILL $pid; systemctl stop resize-agent",
    )?;
    nothing_stands(&pod).context("after the unit stopped")?;

    lab::ssh(&format!("{RUN_BARE}; {fence}; systemctl stop resize-agent-bare"))?;
    nothing_stands(&pod).context("after SIGTERM")?;

    lab::until(BARE_IS_GONE)?;
    lab::ssh(&format!("{RUN_BARE}; pid={}; {fence}; kill -KILL $pid", agent::PID))?;
    lab::until(BARE_IS_GONE)?;
    ensure!(
        !lab::ssh(&format!("find {JOURNAL} -name '*.json'"))?.is_empty(),
        "a fence was set without a journal entry"
    );
    lab::ssh("resize-agent release")?;
    nothing_stands(&pod).context("after release")?;

    lab::ssh(RUN_BARE)?;
    resize.completes()?;
    settled(&pod, 128)?;

    for (round, by_request) in rounds(10).flat_map(|round| [(round, false), (round, true)]) {
        refill(&pod)?;
        let delay = fastrand::u32(0..3000);
        let kill = format!("pid={}; {fence}; sleep {delay}e-3; kill -KILL $pid", agent::PID);
        let trigger = lab::Trigger::arm(&kill)?;
        let resize = if by_request { pod.request("memory=/128Mi")? } else { pod.patch("memory=/128Mi")? };
        trigger.fired()?;
        lab::until(BARE_IS_GONE)?;
        lab::ssh(RUN_BARE)?;
        let finished = resize.completes().and_then(|()| settled(&pod, 128));
        finished
            .with_context(|| format!("round {round}, by request: {by_request}, killed {delay} ms after the fence"))?;
    }
    Ok(())
}

fn a_broken_journal_stops_only_what_needs_it() -> Result<()> {
    let pod = cached("journal")?;
    separate_the_state_directory(r#"mkdir journal; echo '{"version": 1, "cgr' >journal/torn.json"#)?;
    lab::until(&format!("ls {JOURNAL}/torn*.damaged"))?;
    lab::until("journalctl -q -u resize-agent | grep -q torn.damaged")?;

    with_the_state_directory_full(|| {
        pod.patch("memory=/512Mi")?.completes().context("a growth with a full state directory")?;
        let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
        mentions(&pod.request("memory=/128Mi")?.reaches("CgroupError")?, &["No space left"])?;
        recording.saw_no_change()?;

        let heap = climber("climb=600,1000000", "1Gi").start()?;
        armed(&heap.app())?;
        heap.app().signal("USR2")?;
        heap.lives_to_say("climbed")
    })?;
    pod.request("memory=/128Mi")?.completes()?;
    settled(&pod, 128)
}
