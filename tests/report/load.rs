//! A made-up cluster, whose use has a daily cycle and some noise.

use std::collections::{BTreeMap, HashMap};
use std::f64::consts::TAU;
use std::fmt::Write;

use crate::api::Api;
use crate::inventory::requests;

const MIB: f64 = 1_048_576.0;

/// Cores and bytes. `seed` is the workload's number.
#[expect(clippy::cast_precision_loss, reason = "the numbers are small")]
fn used(seed: u64, at: u64) -> (f64, f64) {
    let mut own = fastrand::Rng::with_seed(seed);
    let wave = (((at % 86_400) as f64 / 86_400.0 + own.f64() / 3.0) * TAU).sin();
    let noise = fastrand::Rng::with_seed(seed << 32 | at).f64();
    (
        (0.05 + own.f64() * 0.3) * (1.0 + 0.6 * wave + 0.4 * noise),
        (200.0 + own.f64() * 900.0) * (1.0 + 0.15 * wave) * MIB,
    )
}

/// Deployments with one to three replicas, ten in each namespace. The mock answers as their Prometheus too.
pub fn cluster(workloads: u64) -> Api {
    let api = Api::with([]);
    api.add_nodes(usize::try_from(workloads / 4 + 1).unwrap());
    let mut pods = BTreeMap::<String, Vec<(u64, String)>>::new();
    for seed in 0..workloads {
        let (namespace, replicas) = (format!("team-{}", seed / 10), usize::try_from(seed % 3 + 1).unwrap());
        let names =
            api.add_workload("Deployment", (&namespace, &format!("app-{seed}")), replicas, &requests("1", "2Gi"));
        pods.entry(namespace).or_default().extend(names.into_iter().map(|name| (seed, name)));
    }
    api.state().prometheus = Box::new(move |head| {
        let query = head[0].split(['?', ' ']).nth(2).unwrap();
        let form: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let [start, end] = ["start", "end"].map(|key| form[key].parse::<u64>().unwrap());
        let series = |(seed, pod): &(u64, String)| {
            let mut values = String::new();
            for at in (start..=end).step_by(300) {
                let (cores, bytes) = used(*seed, at);
                write!(
                    values,
                    r#",[{at},"{}"]"#,
                    if form["query"].contains("cpu_usage") { cores } else { bytes.round() }
                )
                .unwrap();
            }
            format!(r#"{{"metric":{{"pod":"{pod}","container":"app"}},"values":[{}]}}"#, &values[1..])
        };
        let all: Vec<_> = pods[form["query"].split('"').nth(1).unwrap()].iter().map(series).collect();
        ("200 OK", format!(r#"{{"status":"success","data":{{"resultType":"matrix","result":[{}]}}}}"#, all.join(",")))
    });
    api
}
