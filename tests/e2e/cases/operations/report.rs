//! `report`, `history` and `import`.

use serde_json::Value;

use super::{SIZES, deployed, resize};
use crate::case;
use crate::cases::rescue::armed;
use crate::cases::right_size::{apply, has_memory, usage};
use crate::harness::controller::{govern, policy};
use crate::harness::objects::{install_crd, list, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::{NAMESPACE, spec_of};
use crate::harness::prelude::*;
use crate::harness::sizes::{bytes, millis};

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_figures_agree_with_the_api_server_and_the_kernel).alone(),
        case!(the_api_server_takes_what_import_prints).on(Node::ApiOnly),
    ]
}

fn total() -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&shell(None, "kubectl resize report -o json")?)?["total"].take())
}

fn the_figures_agree_with_the_api_server_and_the_kernel() -> Result<()> {
    Pod::drain()?;
    let thrifty = deployed("thrifty", "anon=100", SIZES)?;
    let rescued = deployed("rescued", "anon=100 climb=60,50", "cpu=10m/ memory=64Mi/128Mi")?;
    // Only now, so that the mean use has no start in it.
    apply("thrifty", json!({}))?;
    govern(&policy("rescued", json!({"rescue": {"max": {"memory": "512Mi"}}})))?;
    has_memory(&thrifty, 100..160)?;
    rescued.wait("a usage", |pod| usage(pod).is_object())?;
    armed(&rescued.app())?;
    let heaps = thrifty.app().count("memory.stat", "anon")? + rescued.app().count("memory.stat", "anon")?;
    let is_near = |used: u64| used.abs_diff(heaps) < heaps / 10;
    poll(&format!("a use near the kernel's {heaps}"), || Ok(total()?["used"]["bytes"].as_u64().is_some_and(is_near)))?;

    rescued.app().signal("USR2")?;
    rescued.lives_to_say("climbed")?;
    poll("a prevented kill", || Ok(total()?["prevented"] == 1))?;
    let requested = || {
        let pods = list("pods", "app in (thrifty,rescued)")?;
        let each = || pods.iter().map(|pod| &spec_of(pod, "app")["resources"]["requests"]);
        let cpu: u64 = each().map(|it| millis(&it["cpu"])).sum::<Result<_>>()?;
        anyhow::Ok(json!({"millicores": cpu, "bytes": each().map(|it| bytes(&it["memory"])).sum::<Result<u64>>()?}))
    };
    let (mut figures, mut sum) = (Value::Null, Value::Null);
    poll("a report with no resize beside it", || {
        (sum, figures) = (requested()?, total()?);
        Ok(sum == requested()?)
    })?;
    same("the requests", &figures["requested"], &sum)?;
    same("the templates' requests", &figures["chosen"], &json!({"millicores": 210, "bytes": mib(448)}))?;
    same("the rescues and kills", &[&figures["rescues"], &figures["kills"]], &[&json!(1), &json!(0)])?;

    for (workload, words) in [("thrifty", ["RightSize", "384Mi -> "]), ("rescued", ["Rescue", "128Mi -> "])] {
        let has_change = || Ok(mentions(&resize(&format!("history deploy/{workload}"))?, &words).is_ok());
        poll(&format!("{words:?} in the history"), has_change)?;
    }
    rescued.unharmed()
}

fn the_api_server_takes_what_import_prints() -> Result<()> {
    install_crd("vpa")?;
    temporary(&Manifest::new("imported", "", SIZES).deployment("imported", 0))?;
    let bounds = json!({"containerName": "app", "minAllowed": {"memory": "600Mi"}, "maxAllowed": {"cpu": "1500m"}});
    temporary(&json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "imported", "namespace": NAMESPACE},
        "spec": {
            "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "imported"},
            "updatePolicy": {"updateMode": "Off"},
            "resourcePolicy": {"containerPolicies": [bounds]},
        },
    }))?;
    let stored = shell(None, "kubectl resize import | kubectl create --dry-run=server -o yaml -f -")?;
    mentions(&stored, &["kind: ResizePolicy", "app: imported", "memory: 600Mi", "cpu: 1500m"])
}
