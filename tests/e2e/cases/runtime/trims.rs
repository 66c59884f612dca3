//! Asking a JVM to give memory back, and leaving alone whatever would not, or could be harmed.

use super::{JAVA_17, NEWEST, heap, plugin, runtime, tmp};
use crate::case;
use crate::harness::controller::{govern, policy};
use crate::harness::pod::text;
use crate::harness::prelude::*;

const SIZE: &str = "cpu=10m/ memory=64Mi/768Mi";
const TRIMMED: &str = "ContainerTrimmed";

pub fn cases() -> Vec<Case> {
    // Beside other cases, the emulated node would make each pause too long for a second collection.
    vec![
        case!(g1_and_serial_give_memory_back_and_keep_their_own_flags).alone(),
        case!(all_others_get_no_signal_and_a_reason).alone(),
    ]
}

/// As the JVM itself prints them.
fn free_ratios(pod: &Pod) -> Result<String> {
    let ask = |flag: &str| lab::ssh(&format!("load attach {}/.java_pid1 printflag {flag} ''", tmp(pod)?));
    Ok([ask("MinHeapFreeRatio")?, ask("MaxHeapFreeRatio")?].join("\n").split_whitespace().collect::<Vec<_>>().join(" "))
}

fn g1_and_serial_give_memory_back_and_keep_their_own_flags() -> Result<()> {
    govern(&policy("idle", json!({"runtime": {"trim": true}})))?;
    let is_counted = agent::counter("resize_agent_trims_total")?;
    let mut pods = Vec::new();
    for (java, collector) in [(JAVA_17, "G1"), (JAVA_17, "Serial"), (NEWEST, "G1"), (NEWEST, "Serial")] {
        let options = format!("-Xmx400m -Xms16m -XX:+Use{collector}GC -XX:MinHeapFreeRatio=35");
        pods.push(heap(java, "idle", &options, "200 20", SIZE)?.start()?);
        pods[pods.len() - 1].app().fills_to(mib(200))?;
    }
    let own = "0 -XX:MinHeapFreeRatio=35 0 -XX:MaxHeapFreeRatio=70";
    for pod in &pods {
        pod.event(TRIMMED)?;
        poll("the memory to go back", || Ok(pod.app().count("memory.stat", "anon")? < mib(120)))?;
        same("the flags", &*free_ratios(pod)?, own)?;
        same("what is left in /tmp", &*lab::ssh(&format!("cd {}; echo .[a-z]*", tmp(pod)?))?, ".java_pid1")?;
        same("the JVM's output", &lab::ssh(&format!("wc -l <{}", pod.log_of_run("app", 0)))?, &"1".to_owned())?;
        pod.unharmed()?;
    }
    is_counted()?;
    pods[0].wait("the record", |pod| runtime(pod)["trim"]["count"] == 1)?;
    mentions(&plugin("explain", &pods[0])?, &["runtime of app: trim", "was asked to give memory back"])?;

    // This is what an agent leaves that is killed in the middle of a trim.
    let (pid, socket) = (pods[0].app().read("cgroup.procs")?, tmp(&pods[0])? + "/.java_pid1");
    lab::ssh(&format!(
        r#"load attach {socket} setflag MinHeapFreeRatio 10; load attach {socket} setflag MaxHeapFreeRatio 30
           started=$(cut -d' ' -f22 /proc/{pid}/stat)
           printf '{{"version":1,"process":{{"pid":{pid},"started":%s}},"freeRatios":{{"min":35,"max":70}}}}' $started \
               >/run/resize-agent/trims/{pid}-$started"#
    ))?;
    lab::until("[ -z \"$(ls /run/resize-agent/trims)\" ]")?;
    same("the flags after a crash", &*free_ratios(&pods[0])?, own)
}

fn all_others_get_no_signal_and_a_reason() -> Result<()> {
    govern(&policy("untrimmed", json!({"runtime": {"trim": true}})))?;
    let jvm = |java, options: &str| heap(java, "untrimmed", &format!("-Xmx200m {options}"), "80 10", SIZE);
    let script = "trap 'echo signalled' QUIT; echo ready; read line";
    let impostor =
        jvm(NEWEST, "")?.set_on("app", "command", json!(["/impostor/java", "-c", script])).set_on("app", "stdin", true);
    let mut pods = vec![(impostor.start()?, "found no JVM")];
    let never_ready = json!({"tcpSocket": {"port": 1}});
    for (manifest, words) in [
        (jvm(NEWEST, "-Xms16m -XX:+DisableAttachMechanism")?, "DisableAttachMechanism"),
        (jvm(NEWEST, "-XX:+UseZGC")?, "uses ZGC"),
        (jvm(JAVA_17, "-XX:+UseParallelGC")?, "uses Parallel"),
        (jvm(NEWEST, "-Xms200m")?, "-Xms is about as large"),
        (jvm(JAVA_17, "-XX:+PerfDisableSharedMem")?, "no counters"),
        (jvm(NEWEST, "")?.set_on("app", "securityContext", json!({"readOnlyRootFilesystem": true})), "no counters"),
        (jvm(JAVA_17, "")?.set_on("app", "readinessProbe", never_ready), "is starting"),
    ] {
        pods.push((manifest.start()?, words));
    }
    // With -Xrs a JVM has no handler, and listens from its start. Without its socket, only a signal could reach it.
    let unhandled = jvm(JAVA_17, "-Xms16m -Xrs")?.start()?;
    lab::ssh(&format!("rm {}/.java_pid1", tmp(&unhandled)?))?;
    lab::ssh(&format!("cp -a {}/hsperfdata_app {}", tmp(&unhandled)?, tmp(&pods[0].0)?))?;
    pods.push((unhandled, "that signal could kill it"));

    let frozen = jvm(JAVA_17, "-Xms16m")?.start()?;
    frozen.app().write("cgroup.freeze", 1)?;
    let thawed = frozen.app();
    afterwards(move || thawed.write("cgroup.freeze", 0));
    is_left_alone(&frozen, "frozen or stopped")?;
    frozen.app().write("cgroup.freeze", 0)?;
    pods.iter().try_for_each(|(pod, words)| is_left_alone(pod, words))?;
    mentions(text(&frozen.event(TRIMMED)?["message"]), &["Its heap went from"])
}

fn is_left_alone(pod: &Pod, words: &str) -> Result<()> {
    poll(&format!("explain to say {words:?}"), || {
        let said = plugin("explain", pod)?;
        Ok(said.split_once("app is not trimmed, because").is_some_and(|(_, why)| why.contains(words)))
    })?;
    let pending = format!("grep ShdPnd /proc/{}/status | tr -d '\\t'", pod.app().read("cgroup.procs")?);
    same("the pending signals", &*lab::ssh(&pending)?, "ShdPnd:0000000000000000")?;
    same("what is in /tmp", &*lab::ssh(&format!("cd {}; echo .[a-z]*", tmp(pod)?))?, ".[a-z]*")?;
    let said = lab::ssh(&format!("cat {}", pod.log_of_run("app", 0)))?;
    ensure!(!said.contains("signalled") && !said.contains("thread dump"), "{words}: {said}");
    pod.has_no_event(TRIMMED)?;
    pod.unharmed()
}
