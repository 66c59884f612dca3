//! What an agent has written on a right-sized Pod after three days.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

/// The hours end with so many millicores.
pub fn annotations(uid: &Value, last_hour: u64) -> Value {
    let stamp = |time| humantime::format_rfc3339_seconds(time).to_string();
    let size =
        |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": "1", "memory": "512Mi"}});
    let now = SystemTime::now();
    let earlier: Vec<_> = (0..71).map(|hour| format!("{}/{}", 20 + hour % 24, 60 + hour % 24)).collect();
    let hours = format!("v1 {} {} {last_hour}/70", stamp(now - Duration::from_hours(71)), earlier.join(" "));
    let usage = json!({
        "watched": "3days", "learned": true, "sized": ["cpu", "memory"], "startCpu": "20m", "hours": hours,
        "use": {"cpu": "25m", "memory": "70Mi"}, "peak": {"cpu": "43m", "memory": "83Mi"},
        "advice": size("50m", "90Mi"), "share": {"cpu": "35m", "memory": "86Mi"},
    });
    let report = json!({"version": 1, "uid": uid, "at": stamp(now), "containers": {"app": usage}});
    let record =
        json!({"version": 1, "container": "app", "image": "lab.local/load:1", "template": size("100m", "128Mi")});
    json!({"resize-agent/template": format!("{record}\n"), "resize-agent/usage": report.to_string()})
}
