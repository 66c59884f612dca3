//! Resizes by annotation, where the agent is in charge.

use super::shrink::settled;
use crate::case;
use crate::harness::held::Held;
use crate::harness::pod::spec_of;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_heap_that_climbs_after_the_first_step_keeps_its_limit),
        case!(a_heap_that_grows_into_the_fence_lifts_it_and_a_shrink_holds_before_the_spec_changes),
        case!(no_file_but_the_limits_ever_differs).alone(),
        case!(one_busy_container_fails_the_request_and_nothing_is_touched),
        case!(a_best_effort_pod_is_refused_by_its_class),
    ]
}

/// Checks that `app` has the limit that it had, in the spec and in the kernel.
pub fn as_before(pod: &Pod, size: u64, written: &str) -> Result<()> {
    pod.specifies("app", "limits/memory", written)?;
    pod.app().becomes("memory.max", mib(size))?;
    pod.cgroup().becomes("memory.max", mib(size))?;
    pod.unfenced()?;
    pod.unharmed()
}

/// The largest size that a message gives in MiB, below a bound.
pub fn largest_size_below(message: &str, bound: f64) -> f64 {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let sizes = words.filter_map(|word| word.trim_end_matches('.').strip_suffix("Mi")?.parse::<f64>().ok());
    sizes.filter(|size| *size < bound).fold(0.0, f64::max)
}

fn a_heap_that_climbs_after_the_first_step_keeps_its_limit() -> Result<()> {
    let pod = Manifest::new("climb", "anon=100 cache=400 climb=300,20", "cpu=10m/ memory=32Mi/768Mi")
        .annotate("resize-agent/timeout", "30s")
        .start()?;
    let app = pod.app();
    let climber =
        lab::Trigger::arm(&format!("{}; {}", app.awaiting("memory.high", "not", "max"), app.signalling("USR2")))?;
    let resize = pod.insist("memory=/192Mi")?;
    climber.fired()?;
    resize.reaches("MemoryInUse")?;
    pod.says("app", "climbed")?;
    as_before(&pod, 768, "768Mi")
}

fn a_heap_that_grows_into_the_fence_lifts_it_and_a_shrink_holds_before_the_spec_changes() -> Result<()> {
    let probe = json!({"httpGet": {"port": 7000}, "periodSeconds": 2, "timeoutSeconds": 5, "initialDelaySeconds": 2});
    let starting = json!({"httpGet": {"port": 7000}, "periodSeconds": 2, "timeoutSeconds": 5, "failureThreshold": 90});
    let pod = Manifest::new("fence", "anon=40 cache=300 climb=300,100 echo=7000", "cpu=10m/ memory=32Mi/512Mi")
        .set_on("app", "startupProbe", starting)
        .set_on("app", "livenessProbe", probe)
        .start()?;
    let app = pod.app();
    let climber =
        lab::Trigger::arm(&format!("{}; {}", app.awaiting("memory.high", "not", "max"), app.signalling("USR2")))?;
    let resize = pod.insist("memory=/160Mi")?;
    climber.fired()?;
    pod.says("app", "climbed")?;
    resize.reaches("WaitingForMemory")?;
    as_before(&pod, 512, "512Mi")?;
    let events =
        lab::kubectl(&["get", "events", "-A", "--field-selector", &format!("involvedObject.uid={}", pod.uid)])?;
    ensure!(!events.contains("Liveness probe failed"), "the probe failed:\n{events}");

    pod.annotate("resize-agent/request-")?;
    resize.reaches("Cancelled")?;

    // With the heap gone and the cache back, the same request holds.
    app.signal("USR1")?;
    app.signal("HUP")?;
    app.fills_to(mib(300))?;
    let resize = pod.insist("memory=/160Mi")?;
    resize.completes()?;
    let id = status(&pod.now())["id"].take();
    let shrinking =
        pod.history().into_iter().find(|pod| status(pod)["id"] == id && status(pod)["outcome"] == "Shrinking");
    let first = shrinking.context("it never said Shrinking")?;
    same("the spec while shrinking", &spec_of(&first, "app")["resources"]["limits"]["memory"], "512Mi")?;
    pod.specifies("app", "limits/memory", "160Mi")?;
    pod.wait("the request's removal", |pod| pod["metadata"]["annotations"]["resize-agent/request"].is_null())?;
    settled(&pod, 160)
}

/// systemd rewrites all of a unit's files whenever it is told a limit.
fn no_file_but_the_limits_ever_differs() -> Result<()> {
    let pod = Manifest::new("files", "anon=10 cache=300", "cpu=10m/500m memory=32Mi/512Mi")
        .container("other", "", "cpu=10m/500m memory=32Mi/64Mi")
        .start()?;
    let settings = || {
        let writable =
            "-type f -perm -u+w ! -name 'cgroup.*' ! -name '*.pressure' ! -name '*.peak' ! -name '*.reclaim'";
        lab::ssh(&format!("cd {}; find . {writable} | sort | xargs grep -s . || true", pod.cgroup().0))
    };
    let before = settings()?;
    mentions(&before, &["memory.oom.group:1"])?;
    let same_settings = |what: &str| {
        pod.unfenced()?;
        let now = settings()?;
        let differences: Vec<_> = now.lines().filter(|line| !before.lines().any(|old| old == *line)).collect();
        ensure!(differences.is_empty(), "after {what}: {differences:?}");
        Ok(())
    };

    let (held, request) = Held::at_fence(&pod, "memory=/128Mi")?;
    pod.annotate("resize-agent/request-")?;
    held.release()?;
    request.reaches("Cancelled")?;
    same_settings("a cancelled request")?;

    // A repair is told to systemd, and no update by the kubelet follows it.
    pod.patch("memory=/384Mi")?.completes()?;
    pod.patch("memory=/512Mi")?.completes()?;
    pod.app().write("memory.max", mib(400))?;
    pod.app().becomes("memory.max", mib(512))?;
    same_settings("a repair")
}

fn one_busy_container_fails_the_request_and_nothing_is_touched() -> Result<()> {
    let pod = Manifest::new("pair", "anon=300", "cpu=10m/ memory=32Mi/512Mi")
        .container("other", "anon=10", "cpu=10m/ memory=32Mi/512Mi")
        .annotate("resize-agent/timeout", "8s")
        .start()?;
    let recording = Recording::of_limits(&[pod.app(), pod.container("other"), pod.cgroup()])?;
    let resize = pod.insist("memory=/128Mi")?;
    mentions(&resize.reaches("MemoryInUse")?, &["app", "128Mi"])?;
    pod.event("ResizeFailed")?;

    // It stays failed, even once it could succeed.
    pod.app().signal("USR1")?;
    let audit = audit::mark()?;
    agent::let_sweeps_pass(1);
    let writes = audit.writes()?;
    ensure!(!writes.iter().any(|call| call.uri.contains(&pod.name)), "it was tried again: {writes:?}");
    recording.saw_no_change()?;
    pod.specifies("app", "limits/memory", "512Mi")?;

    pod.annotate("resize-agent/timeout-")?;
    pod.insist("memory=/128Mi")?.completes().context("under a new id")?;
    pod.app().holds("memory.max", mib(128))?;
    pod.container("other").holds("memory.max", mib(512))?;
    pod.unharmed()
}

fn a_best_effort_pod_is_refused_by_its_class() -> Result<()> {
    let pod = Manifest::new("best-effort", "anon=10", "").start()?;
    mentions(&pod.request("cpu=100m/ memory=64Mi/")?.fails()?, &["BestEffort"])?;
    same("the spec's resources", &spec_of(&pod.now(), "app")["resources"], &json!({}))?;
    pod.unharmed()
}
