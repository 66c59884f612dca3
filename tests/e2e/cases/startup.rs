//! Whatever keeps the agent from working gets one line, and a non-zero exit.

use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(each_mistake_is_named),
        case!(an_api_server_with_resize_switched_off_is_refused).on(Node::Legacy).alone(),
    ];
    if long() {
        cases.push(case!(an_api_server_without_resize_is_refused).on(Node::TooOld));
    }
    cases.into_iter().map(|case| case.with(Install::Stopped)).collect()
}

fn run(node: &str, kubeconfig: &str, more: &str) -> Result<String> {
    let own = "--state-dir /run/startup/state --listen 127.0.0.1:9467";
    agent::fatal(&format!("run --node-name {node} --kubeconfig {kubeconfig} {own} {more}"))
}

fn each_mistake_is_named() -> Result<()> {
    afterwards(|| lab::ssh("umount /run/startup/v1; rm -r /run/startup"));
    lab::ssh(
        "mkdir -p /run/startup/v1; cd /run/startup; mount -t cgroup -o none,name=e2e cgroup v1
         echo 'shrink: {observ: 5s}' >typo.yaml; echo '{not yaml' >torn.conf
         sed 's/\"token\": \".*\"/\"token\": \"wrong\"/' /lab/agent.conf >stranger.conf",
    )?;
    let good = "/lab/agent.conf";
    mentions(&run("node1", good, "--cgroup-root /run/startup/v1")?, &["cgroup v2"])?;
    mentions(&run("node1", good, "--config /run/startup/typo.yaml")?, &["typo.yaml", "observe"])?;
    mentions(&run("node9", good, "")?, &["node9", "--node-name"])?;
    for kubeconfig in ["/run/startup/absent.conf", "/run/startup/torn.conf"] {
        mentions(&run("node1", kubeconfig, "")?, &[kubeconfig])?;
    }
    mentions(&run("node1", "/run/startup/stranger.conf", "")?.to_lowercase(), &["unauthorized"])
}

fn an_api_server_without_resize_is_refused() -> Result<()> {
    mentions(&run("node1", "/lab/agent.conf", "")?, &["/resize", "1.33"])
}

fn an_api_server_with_resize_switched_off_is_refused() -> Result<()> {
    afterwards(|| lab::run(&["apiserver", "restart"]));
    lab::run(&["apiserver", "restart", "--feature-gates=InPlacePodVerticalScaling=false"])?;
    an_api_server_without_resize_is_refused()
}
