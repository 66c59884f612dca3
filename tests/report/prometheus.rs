//! The queries, the limits and the TLS of a real server.

use std::fmt::Write;
use std::process::Command;
use std::time::SystemTime;

use serde_json::json;
use tempfile::TempDir;

use crate::api::{Api, mentions_in_order};
use crate::inventory::requests;
use crate::run;
use crate::server::{Server, fill};

const GIB: u64 = 1 << 30;
const HOURS: u64 = 12;

/// Four Pods of `web` have two containers each, which together use 300m and 1.25Gi. They were rolled out six hours ago.
/// As in cAdvisor, a series with no container has the Pod's sum. Two scrapers have recorded everything.
fn shop() -> (Api, TempDir) {
    let api = Api::with([]);
    api.add_nodes(2);
    let present = api.add_workload("Deployment", ("default", "web"), 4, &requests("4", "4Gi"));
    api.add_workload("Deployment", ("default", "unseen"), 1, &requests("100m", "1Gi"));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (start, rollout) = (now - HOURS * 3600 - 600, now - 6 * 3600);
    let earlier = (0..4).map(|replica| (format!("web-7f8c6d4b9-b{replica:04}"), start..rollout));
    let pods: Vec<_> = earlier.chain(present.into_iter().map(|pod| (pod, rollout - 600..now))).collect();
    let (mut cpu, mut memory) = (String::new(), String::new());
    for (pod, life) in &pods {
        for (container, millicores, bytes) in
            [("app", 250, GIB), ("proxy", 50, GIB / 4), ("POD", 1, GIB / 64), ("", 301, 2 * GIB)]
        {
            for scraper in ["a", "b"] {
                let labels =
                    format!(r#"{{namespace="default",pod="{pod}",container="{container}",replica="{scraper}"}}"#);
                for at in life.clone().step_by(60) {
                    let used = (at - start) * millicores;
                    writeln!(cpu, "container_cpu_usage_seconds_total{labels} {}.{:03} {at}", used / 1000, used % 1000)
                        .unwrap();
                    writeln!(memory, "container_memory_working_set_bytes{labels} {bytes} {at}").unwrap();
                }
            }
        }
    }
    let directory = tempfile::tempdir().unwrap();
    fill(directory.path(), &(cpu + &memory));
    (api, directory)
}

#[test]
fn the_use_is_the_sum_of_the_containers_with_and_without_a_limit_on_samples() {
    let (api, directory) = shop();
    for limit in ["--query.max-samples=50000000", "--query.max-samples=1000"] {
        let server = Server::start(directory.path(), &[limit]);
        let report = api.json(&format!("report --prometheus {}", server.address));
        let total = &report["total"];
        assert_eq!((&total["used"]["bytes"], &total["chosen"]["millicores"]), (&json!(5 * GIB), &json!(16_000)));
        // The first and the last rate of a Pod cover only a part of their five minutes.
        assert!((1180..=1200).contains(&total["used"]["millicores"].as_u64().unwrap()), "{total}");
        assert!((1200..1600).contains(&total["requested"]["millicores"].as_u64().unwrap()), "{total}");
        assert_eq!(["chosen", "requested"].map(|key| &report["nodes"][key]), [3.0, 1.0]);
        assert_eq!(report["withoutHistory"][0]["name"], "unseen");
        assert!(report["notes"][0].as_str().unwrap().contains("goes back only 12h"), "{report}");
    }
}

#[test]
fn what_the_server_refuses_or_lacks_is_named() {
    let (api, directory) = shop();
    for (flag, more, words) in [
        ("--query.max-samples=2", "", ["even a query for one moment", "too many samples"]),
        ("--log.level=info", "--prometheus-labels cluster=other", ["cannot use the history", "no container_cpu_usage"]),
        ("--log.level=info", "--prometheus-labels 'a==\"b\"'", ["400 Bad Request", "parse error"]),
        ("--web.route-prefix=/prometheus", "", ["404", "give the URL"]),
    ] {
        let server = Server::start(directory.path(), &[flag]);
        mentions_in_order(&api.run(&format!("report --prometheus {} {more}", server.address)).unwrap_err(), &words);
    }
}

#[test]
fn a_private_authority_is_trusted_only_from_its_file() {
    let (api, directory) = shop();
    let openssl = |args: &str| run(Command::new("openssl").current_dir(&directory).args(args.split(' ')));
    let new = "req -x509 -newkey rsa:2048 -nodes -days 1";
    openssl(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.crt"));
    openssl(&format!(
        "{new} -subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    std::fs::write(
        directory.path().join("web.yaml"),
        "tls_server_config: {cert_file: server.crt, key_file: server.key}",
    )
    .unwrap();
    let server = Server::start(directory.path(), &["--web.config.file=web.yaml"]);
    let command = format!("report --prometheus https://{}", server.address);
    mentions_in_order(&api.run(&command).unwrap_err(), &["certificate", "--prometheus-ca"]);
    let report = api.json(&format!("{command} --prometheus-ca {}/ca.crt", directory.path().display()));
    assert_eq!(report["total"]["pods"], 4);
}
