//! A Pod in the lab, as the API server and the node show it.

use std::cell::RefCell;
use std::fmt::Display;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::case::afterwards;
use super::cgroup::Cgroup;
use super::{PATIENCE, TIMEOUT, agent, lab, same, watch};

pub const NAMESPACE: &str = "e2e";

thread_local! {
    static CREATED: RefCell<Vec<Pod>> = const { RefCell::new(Vec::new()) };
}

/// The Pods of the case that ran on this thread.
pub fn take_created() -> Vec<Pod> {
    CREATED.take()
}

pub fn reset_namespace() -> Result<()> {
    lab::apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
    ]}))?;
    await_service_account(NAMESPACE)?;
    Pod::drain()
}

/// A new namespace refuses Pods until it has its default `ServiceAccount`.
pub fn await_service_account(namespace: &str) -> Result<()> {
    lab::wait(&["-n", namespace, "--for=create", "serviceaccount/default"])
}

/// The entries of a JSON list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A container's part of a Pod's spec, be it an init container or not.
pub fn spec_of<'a>(pod: &'a Value, container: &str) -> &'a Value {
    named(&pod["spec"], ["containers", "initContainers"], container)
}

pub fn status_of<'a>(pod: &'a Value, container: &str) -> &'a Value {
    named(&pod["status"], ["containerStatuses", "initContainerStatuses"], container)
}

fn named<'a>(parent: &'a Value, lists: [&str; 2], name: &str) -> &'a Value {
    lists.iter().flat_map(|list| items(&parent[*list])).find(|each| each["name"] == name).unwrap_or(&Value::Null)
}

pub fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    items(&pod["status"]["conditions"]).find(|each| each["type"] == kind).unwrap_or(&Value::Null)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Pod {
    pub fn create(manifest: &Value) -> Result<Self> {
        let create = ["kubectl", "create", "--validate=false", "-o", "json", "-f", "-"];
        let pod = Self::adopt(&serde_json::from_str(&lab::feed(&create, &manifest.to_string())?)?)?;
        let doomed = pod.clone();
        afterwards(move || {
            // No kubelet would confirm the deletion of a Pod that is bound elsewhere.
            let grace = if doomed.now()["spec"]["nodeName"] == "node1" { "--now" } else { "--force" };
            doomed.kubectl("delete", &[grace, "--wait=false", "--ignore-not-found"])
        });
        Ok(pod)
    }

    /// A handle on a Pod that something else made, and will delete.
    pub fn adopt(object: &Value) -> Result<Self> {
        let field = |name| object["metadata"][name].as_str().map(str::to_owned).context("not a Pod");
        let pod = Self { namespace: field("namespace")?, name: field("name")?, uid: field("uid")? };
        pod.wait("the watch to see the Pod", |_| true)?;
        CREATED.with_borrow_mut(|all| {
            all.retain(|other| other.uid != pod.uid);
            all.push(pod.clone());
        });
        Ok(pod)
    }

    /// Deletes every test Pod, and waits until the node is rid of them.
    pub fn drain() -> Result<()> {
        lab::kubectl(&["delete", "pods", "--all", "-n", NAMESPACE, "--now", TIMEOUT]).map(drop)
    }

    /// `kubectl VERB pod NAME ARGS`.
    pub fn kubectl(&self, verb: &str, args: &[&str]) -> Result<String> {
        lab::kubectl(&[&[verb, "pod", &self.name, "-n", &self.namespace], args].concat())
    }

    /// Takes `KEY=VALUE`, or `KEY-` to remove one.
    pub fn annotate(&self, change: &str) -> Result<()> {
        self.kubectl("annotate", &["--overwrite", change]).map(drop)
    }

    pub fn history(&self) -> Vec<Value> {
        watch::history(&self.uid)
    }

    /// The latest version that the watch has seen.
    pub fn now(&self) -> Value {
        self.history().pop().unwrap_or_default()
    }

    /// Waits until the latest version passes the test, and returns it.
    pub fn wait(&self, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        watch::wait(&self.uid, what, |versions| versions.last().filter(|pod| test(pod)).cloned())
    }

    pub fn started(&self) -> Result<()> {
        items(&self.now()["spec"]["containers"]).try_for_each(|each| self.says(text(&each["name"]), "ready"))
    }

    /// Waits until a container runs, and has printed this word.
    pub fn says(&self, container: &str, word: &str) -> Result<()> {
        let what = format!("container {container} to run");
        let runs = |pod: &Value| status_of(pod, container)["state"]["running"].is_object();
        let pod = self.wait(&what, |pod| runs(pod) || pod["status"]["phase"] == "Failed")?;
        ensure!(runs(&pod), "the Pod failed while waiting for {what}: {}", pod["status"]["message"]);
        let log = self.log_of_run(container, &status_of(&pod, container)["restartCount"]);
        lab::ssh(&format!("load await {log} has {word} {}", PATIENCE.as_secs())).map(drop)
    }

    /// Its path on the node.
    pub fn log_of_run(&self, container: &str, run: impl Display) -> String {
        let Self { namespace, name, uid } = self;
        format!("/var/log/pods/{namespace}_{name}_{uid}/{container}/{run}.log")
    }

    /// Waits until the kubelet reports a container's size; `path` is such as `limits/memory`.
    pub fn reports(&self, container: &str, path: &str, size: &str) -> Result<()> {
        let (what, pointer) = (format!("the kubelet to report {path} {size}"), format!("/resources/{path}"));
        self.wait(&what, |pod| status_of(pod, container).pointer(&pointer).is_some_and(|found| found == size)).map(drop)
    }

    /// Checks a size in the spec.
    pub fn specifies(&self, container: &str, path: &str, size: &str) -> Result<()> {
        let pod = self.now();
        let found = spec_of(&pod, container)["resources"].pointer(&format!("/{path}")).map(text);
        same(&format!("the spec's {path}"), &found, &Some(size))
    }

    /// Waits for an event with this reason, and returns it.
    pub fn event(&self, reason: &str) -> Result<Value> {
        let selector = format!("involvedObject.uid%3D{},reason%3D{reason}", self.uid);
        let url = format!("/api/v1/events?watch=1&timeoutSeconds={}&fieldSelector={selector}", PATIENCE.as_secs());
        let mut kubectl = lab::spawn(&["kubectl", "get", "--raw", &url])?;
        let stream = serde_json::Deserializer::from_reader(kubectl.stdout.take().context("no pipe")?);
        let first = stream.into_iter::<Value>().next();
        kubectl.kill()?;
        kubectl.wait()?;
        Ok(first.with_context(|| format!("no {reason} event"))??["object"].take())
    }

    /// The events with this reason so far.
    pub fn events(&self, reason: &str) -> Result<Vec<Value>> {
        let selector = format!("--field-selector=involvedObject.uid={},reason={reason}", self.uid);
        Ok(items(&lab::kubectl_json(&["get", "events", "-n", &self.namespace, &selector])?["items"]).cloned().collect())
    }

    pub fn has_no_event(&self, reason: &str) -> Result<()> {
        let messages: Vec<_> = self.events(reason)?.iter().map(|event| event["message"].to_string()).collect();
        ensure!(messages.is_empty(), "unwanted {reason}: {}", messages.join(", "));
        Ok(())
    }

    pub fn ip(&self) -> Result<String> {
        let pod = self.wait("an address", |pod| pod["status"]["podIP"].is_string())?;
        Ok(text(&pod["status"]["podIP"]).to_owned())
    }

    pub fn cgroup(&self) -> Cgroup {
        Cgroup::of_pod(&self.uid, text(&self.now()["status"]["qosClass"]))
    }

    pub fn container(&self, name: &str) -> Cgroup {
        let pod = self.now();
        self.cgroup().of_container(text(&status_of(&pod, name)["containerID"]).trim_start_matches("containerd://"))
    }

    pub fn app(&self) -> Cgroup {
        self.container("app")
    }

    /// Checks that nothing in the Pod was ever killed or restarted.
    pub fn unharmed(&self) -> Result<()> {
        self.unharmed_but_for(0)
    }

    /// Likewise, but for so many `restarts` of each container, whose cause the caller knows.
    pub fn unharmed_but_for(&self, restarts: usize) -> Result<()> {
        let events = self.cgroup().read("memory.events")?;
        ensure!(events.lines().any(|line| line == "oom_kill 0"), "the kernel killed a process:\n{events}");
        for container in items(&self.now()["status"]["containerStatuses"]) {
            let name = text(&container["name"]);
            same(&format!("the restart count of {name}"), &container["restartCount"], &restarts)?;
            ensure!(!self.container(name).read("cgroup.procs")?.is_empty(), "{name} has no process");
        }
        Ok(())
    }

    /// Waits until the agent has nothing temporary standing on `app`.
    pub fn unfenced(&self) -> Result<()> {
        self.app().becomes("memory.high", "max")?;
        self.unjournalled()
    }

    pub fn unjournalled(&self) -> Result<()> {
        // systemd's names hold the UID with underscores.
        let uid = self.uid.replace('-', ".");
        lab::until(&format!("! grep -qs '{uid}' {}/*.json", agent::JOURNAL))
    }

    /// All that helps to explain a failure.
    pub fn describe(&self) -> String {
        let pod = self.now();
        let mut lines = vec![format!("--- {}/{}: {}", self.namespace, self.name, pod["status"]["phase"])];
        lines.push(format!(
            "generation {}, {:.2000}",
            pod["metadata"]["generation"],
            pod["metadata"]["annotations"].to_string()
        ));
        for each in items(&pod["status"]["conditions"]).filter(|each| text(&each["type"]).contains("Resize")) {
            lines.push(["type", "status", "reason", "message"].map(|field| text(&each[field])).join(" "));
        }
        for each in items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"])) {
            let (name, restarts) = (text(&each["name"]), &each["restartCount"]);
            lines.push(format!("{name}: spec {}, reported {}", spec_of(&pod, name)["resources"], each["resources"]));
            lines.push(format!("{name}: {restarts} restarts, {}, before {}", each["state"], each["lastState"]));
        }
        let log = agent::log().map(|log| {
            let key = format!("{}/{}", self.namespace, self.name);
            let mine: Vec<_> = log.lines().filter(|line| line.contains(&key) || line.contains("error:")).collect();
            mine[mine.len().saturating_sub(40)..].join("\n")
        });
        let parts = [self.cgroup().describe(), log, Self::stops(&pod)];
        lines.extend(parts.map(|part| part.unwrap_or_else(|error| format!("{error:#}"))));
        lines.join("\n")
    }

    /// What the node logged around each container's last end, which shows who stopped it.
    fn stops(pod: &Value) -> Result<String> {
        let ends =
            items(&pod["status"]["containerStatuses"]).map(|each| &each["lastState"]["terminated"]["finishedAt"]);
        let around = |end| {
            lab::ssh(&format!(
                "at=$(date -d {end} +%s); journalctl -q -o short-precise -S @$((at - 15)) -U @$((at + 2)) |
                 grep -v 'sshd\\|containerd.sock\\|left-over\\|unclean' | cut -c -400 | tail -n 150"
            ))
        };
        Ok(ends.filter_map(Value::as_str).map(around).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
