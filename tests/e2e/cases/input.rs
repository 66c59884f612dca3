//! Requests as people type them.

use crate::case;
use crate::harness::pod::{spec_of, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(requests_are_read_as_the_api_server_would_or_refused_with_the_cause)]
}

fn requests_are_read_as_the_api_server_would_or_refused_with_the_cause() -> Result<()> {
    let pod = Manifest::new("input", "anon=10", "cpu=10m/200m memory=32Mi/128Mi").start()?;
    mistakes(&pod)?;
    quantities(&pod)?;
    pod.unharmed()
}

fn mistakes(pod: &Pod) -> Result<()> {
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    let nested = format!("{}{}", "[".repeat(2000), "]".repeat(2000));
    let oversized = format!("app: {{limits: {{cpu: 1}}}} # {}", "x".repeat(200_000));
    let mistakes: [(&str, &[&str]); 10] = [
        ("web: {limits: {cpu: 1}}", &["web", "app"]),
        ("app: {limit: {cpu: 1}}", &["limits", "requests"]),
        ("app: {limits: {mem: 1Gi}}", &["memory"]),
        ("app: {limits: {memory: 512m}}", &["512Mi"]),
        ("app: {limits: {nvidia.com/gpu: 1}}", &["nvidia.com/gpu"]),
        ("app: {limits: {hugepages-2Mi: 4Mi}}", &["hugepages"]),
        ("app: {limits: {memory: null}}", &["remov"]),
        ("app: {requests: {cpu: 200m, memory: 128Mi}}", &["Guaranteed"]),
        (&nested, &[]),
        (&oversized, &[]),
    ];
    for (request, words) in mistakes {
        let checked = pod.request_text(request)?.fails().and_then(|message| {
            ensure!(message.len() < 2000, "the message has {} bytes", message.len());
            mentions(&message, words)
        });
        checked.with_context(|| format!("the request {request:.60}"))?;
    }
    mentions(&pod.request("cpu=100/100")?.reaches("Infeasible")?, &["100"])?;
    same("the Pod's generation", &pod.now()["metadata"]["generation"], &1)?;
    recording.saw_no_change()
}

/// Each size is a growth on the one before.
fn quantities(pod: &Pod) -> Result<()> {
    for (request, resource, typed) in [
        ("app:\r\n  limits:\r\n    cpu: 0.5\r\n", "cpu", "0.5"),
        (r#"{"app": {"limits": {"cpu": 1}}}"#, "cpu", "1"),
        ("app: {limits: {memory: 2e8}}", "memory", "2e8"),
        (r#"{"app": {"limits": {"memory": "500M"}}}"#, "memory", "500M"),
        ("app: {limits: {memory: 1.5Gi}}", "memory", "1.5Gi"),
    ] {
        pod.request_text(request)?.completes().with_context(|| format!("the request {request:?}"))?;
        // The API server counts a generation only if the value differs, however it is written.
        let now = pod.now();
        let change = json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {resource: typed}}}]}});
        let answer = User::of("admin.conf")?.patch(pod, "/resize?dryRun=All", &change)?;
        let answer: serde_json::Value = serde_json::from_str(&answer)?;
        let what =
            format!("{typed}, set as {}: the generation", text(&spec_of(&now, "app")["resources"]["limits"][resource]));
        same(&what, &answer["metadata"]["generation"], &now["metadata"]["generation"])?;
    }
    pod.app().holds("cpu.max", "100000 100000")?;
    pod.app().holds("memory.max", mib(1536))
}
