//! The Helm chart and the Debian package, from install to removal, and the manifests under GKE's admission.

use std::path::Path;
use std::process::Command;

use super::operations::leave::{has_no_trace, is_gone};
use super::shrink::settled;
use super::workloads::at_creation::keep;
use super::workloads::reaches;
use crate::case;
use crate::harness::held::Held;
use crate::harness::lab::source;
use crate::harness::objects::{pod_of, temporary};
use crate::harness::prelude::*;
use crate::harness::resize::Resize;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(helm_upgrades_and_uninstalls_during_a_shrink),
        case!(helms_hook_puts_the_sizes_back_and_leaves_nothing),
        case!(the_debian_package_resizes_a_pod),
        case!(the_daemon_set_rolls_out_where_critical_pods_need_a_quota),
    ];
    cases.map(|case| case.with(Install::Stopped).alone()).into()
}

/// Not the kustomization's name, so that only the chart's own rights and policies can let the agent work.
const RELEASE: &str = "charted";
const NAMESPACE: &str = "--namespace=resize-agent";

fn bin_dir() -> Result<String> {
    Ok(Path::new(&agent::binary()?).parent().context("no directory")?.display().to_string())
}

/// Takes away rights or policies that the harness has applied, until the case ends.
fn withdraw(files: &[&str]) -> Result<()> {
    afterwards(|| Install::Stopped.set_up());
    files.iter().try_for_each(|file| lab::kubectl(&["delete", "-f", &source(file)]).map(drop))
}

fn helm(verb: &str, args: &[&str]) -> Result<String> {
    lab::run(&[&["exec", "helm", verb, RELEASE, NAMESPACE], args].concat())
}

fn deploy(verb: &str, timeout: &str) -> Result<String> {
    let config = format!("--set=config.shrink.observe=5s,config.shrink.history=1m,config.shrink.timeout={timeout}");
    helm(verb, &[&source("charts/resize-agent"), &config])
}

fn rolled_out() -> Result<String> {
    lab::kubectl(&["rollout", "status", NAMESPACE, &format!("daemonset/{RELEASE}"), TIMEOUT])
}

/// Starts a shrink, and holds the agent at its fence until `change` has made the kubelet signal it to stop.
pub fn during_a_shrink(pod: &Pod, sizes: &str, change: impl FnOnce() -> Result<String>) -> Result<Resize> {
    let (held, resize) = Held::at_fence(pod, sizes)?;
    let pid = &held.pid;
    change()?;
    // SIGTERM is the fifteenth bit of the pending signals.
    lab::until(&format!("(( 0x$(sed -n 's/^ShdPnd:\\s*//p' /proc/{pid}/status) & 0x4000 ))"))?;
    ensure!(pod.app().read("memory.high")? != "max", "the shrink was over before the agent was told to stop");
    held.release()?;
    lab::until(&format!("[ ! -e /proc/{pid} ]"))?;
    Ok(resize)
}

fn install_the_chart() -> Result<()> {
    // These policies know the kustomization's ServiceAccount, and would refuse the release's.
    withdraw(&["deploy/confinement.yaml", "deploy/guard.yaml"])?;
    afterwards(|| helm("uninstall", &["--ignore-not-found", "--no-hooks"]));
    deploy("install", "5m")?;
    rolled_out().map(drop)
}

fn helms_hook_puts_the_sizes_back_and_leaves_nothing() -> Result<()> {
    temporary(&Manifest::new("hooked", "anon=20", "cpu=10m/ memory=32Mi/128Mi").deployment("hooked", 1))?;
    install_the_chart()?;
    let pod = pod_of("app=hooked")?;
    temporary(&keep("Deployment", "hooked", &[("app", "memory=/256Mi")]))?;
    reaches("deployment-hooked", "Kept")?;
    pod.reports("app", "limits/memory", "256Mi")?;
    helm("uninstall", &[])?;
    pod.app().holds("memory.max", mib(128))?;
    has_no_trace(&pod)?;
    ["workloadsizes", "resizepauses"].into_iter().try_for_each(is_gone)?;
    let left = lab::kubectl(&["get", "jobs,leases,serviceaccounts,clusterroles", NAMESPACE, "-o", "name"])?;
    ensure!(!left.contains(RELEASE) && !left.contains("lease.coordination"), "objects are left:\n{left}");
    pod.unharmed()
}

fn helm_upgrades_and_uninstalls_during_a_shrink() -> Result<()> {
    let pod = Manifest::new("helm", "anon=20 cache=250", "cpu=10m/ memory=32Mi/384Mi").start()?;
    install_the_chart()?;

    let plugin = format!("{}/kubectl-resize", bin_dir()?);
    lab::run(&["exec", &plugin, "set", &pod.name, "-n", &pod.namespace, "--limits", "memory=512Mi"])?;
    pod.app().holds("memory.max", mib(512))?;

    let resize = during_a_shrink(&pod, "memory=/224Mi", || deploy("upgrade", "6m"))?;
    rolled_out()?;
    resize.completes()?;
    settled(&pod, 224)?;

    let page = agent::http("/metrics")?;
    mentions(&page, &["resize_agent_resizes_total{"])?;
    let tools = lab::checked(&Command::new(source("tests/packaging/tools")).output()?)?;
    lab::feed(&["exec", &format!("{tools}/promtool"), "check", "metrics"], &format!("{page}\n"))?;

    during_a_shrink(&pod, "memory=/96Mi", || helm("uninstall", &["--no-hooks"]))?;
    pod.app().holds("memory.high", "max")?;
    pod.unjournalled()?;
    let kinds = "daemonsets,deployments,roles,rolebindings,configmaps,resourcequotas,serviceaccounts,clusterroles,clusterrolebindings,\
        validatingadmissionpolicies,validatingadmissionpolicybindings,flowschemas,prioritylevelconfigurations";
    let left = lab::kubectl(&["get", kinds, NAMESPACE, "-o", "name"])?;
    ensure!(!left.contains(RELEASE), "the release left objects behind:\n{left}");
    pod.unharmed()
}

/// What the harness puts on the node, and the package would overwrite or be overridden by.
const IN_THE_WAY: &str = "/usr/bin/resize-agent /etc/resize-agent /etc/systemd/system/resize-agent.service";
const PACKAGE: &str = "/var/tmp/resize-agent.deb";

fn unit(property: &str) -> Result<String> {
    lab::ssh(&format!("systemctl show -P {property} resize-agent"))
}

fn the_debian_package_resizes_a_pod() -> Result<()> {
    let out = tempfile::tempdir()?;
    let built = Command::new(source("packaging/build-deb")).arg(bin_dir()?).env("OUT_DIR", out.path()).output()?;
    lab::put(&lab::checked(&built)?, PACKAGE)?;
    let pod = Manifest::new("deb", "anon=20", "cpu=10m/ memory=32Mi/128Mi").start()?;

    withdraw(&["systemd/rbac.yaml", "deploy/confinement.yaml"])?;
    lab::ssh(&format!("for path in {IN_THE_WAY}; do [ ! -e $path ] || mv $path $path.aside; done"))?;
    afterwards(|| {
        lab::ssh(&format!(
            "dpkg --purge resize-agent || failed=1; rm -rf {PACKAGE} {IN_THE_WAY}
             for path in {IN_THE_WAY}; do [ ! -e $path.aside ] || mv $path.aside $path; done
             systemctl daemon-reload; [ -z \"$failed\" ]"
        ))
    });
    mentions(&lab::ssh(&format!("dpkg -i {PACKAGE}"))?, &["/etc/resize-agent/kubeconfig"])?;
    for file in ["rbac.yaml", "confinement.yaml", "user.yaml"] {
        lab::feed(&["kubectl", "apply", "-f", "-"], &lab::ssh(&format!("cat /usr/share/resize-agent/{file}"))?)?;
    }
    lab::ssh("install -m600 /lab/agent.conf /etc/resize-agent/kubeconfig; systemctl enable --now resize-agent")?;
    mentions(&unit("FragmentPath")?, &["lib/systemd/system/resize-agent.service"])?;
    mentions(&lab::ssh("kubectl-resize --version")?, &[env!("CARGO_PKG_VERSION")])?;
    pod.request("memory=/256Mi")?.completes()?;
    pod.app().holds("memory.max", mib(256))?;

    let before = unit("MainPID")?;
    lab::ssh(&format!("echo '# edited' >>/etc/resize-agent/config.yaml; dpkg -i {PACKAGE}"))?;
    same("the unit after an upgrade", &unit("ActiveState")?, "active")?;
    ensure!(unit("MainPID")? != before, "the upgrade did not restart the agent");
    mentions(&lab::ssh("cat /etc/resize-agent/config.yaml")?, &["# edited"])?;

    lab::ssh("dpkg --remove resize-agent")?;
    same("the unit after removal", &unit("ActiveState")?, "inactive")?;
    lab::ssh("dpkg --purge resize-agent")?;
    let left = lab::ssh("find /etc/resize-agent/* /etc/systemd/system/*.wants -path '*resize-agent*'")?;
    same("what a purge leaves", &left, "/etc/resize-agent/kubeconfig")?;
    pod.unharmed()
}

fn the_daemon_set_rolls_out_where_critical_pods_need_a_quota() -> Result<()> {
    let critical = json!({"scopeName": "PriorityClass", "operator": "In",
        "values": ["system-node-critical", "system-cluster-critical"]});
    let version = "apiserver.config.k8s.io/v1";
    let admission = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": [
        {"name": "ResourceQuota", "configuration": {"apiVersion": version, "kind": "ResourceQuotaConfiguration",
         "limitedResources": [{"resource": "pods", "matchScopes": [critical]}]}},
    ]});
    let file = lab::file("admission.json")?;
    std::fs::write(&file, admission.to_string())?;
    afterwards(|| lab::run(&["apiserver", "restart"]).and_then(|_| Install::Stopped.set_up()));
    lab::kubectl(&["delete", NAMESPACE, "resourcequota/resize-agent"])?;
    lab::run(&["apiserver", "restart", &format!("--admission-control-config-file={}", file.display())])?;

    // The label selects the DaemonSet alone.
    lab::kubectl(&["apply", "-k", &source("tests/e2e/overlay"), "-l", "app.kubernetes.io/name=resize-agent"])?;
    let uid = lab::kubectl(&["get", NAMESPACE, "daemonset/resize-agent", "-o", "jsonpath={.metadata.uid}"])?;
    let failures = format!("--field-selector=reason=FailedCreate,involvedObject.uid={uid}");
    poll("the refusal of the DaemonSet's Pod", || {
        Ok(lab::kubectl(&["get", "events", NAMESPACE, &failures])?.contains("insufficient quota to match these scopes"))
    })?;
    same("the agent's Pods", &lab::kubectl(&["get", "pods", NAMESPACE, "-o", "name"])?, "")?;

    Install::DaemonSet.set_up()?;
    same("the priority class", &agent::pod()?.now()["spec"]["priorityClassName"], "system-node-critical")
}
