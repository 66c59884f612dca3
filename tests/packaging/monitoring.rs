//! The alert rules and the dashboard.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{list, read, run, text, yaml};

fn metrics() -> Vec<Vec<String>> {
    ["src/agent/metrics.rs", "src/controller/metrics.rs"].into_iter().flat_map(metrics_in).collect()
}

/// The series of each metric in a source file, by its registered name and the type of its field.
fn metrics_in(file: &str) -> Vec<Vec<String>> {
    let source: String = read(file).split_whitespace().collect();
    let after = |start: &str| source.split_once(start).unwrap_or_else(|| panic!("no {start} in metrics.rs")).1;
    let prefix = after("with_prefix(\"").split('"').next().unwrap();
    let fields = after("structMetrics{").split('}').next().unwrap();
    let series = |(at, call): (usize, &str)| {
        let field = source[..at].rsplit([',', '{']).next().unwrap();
        let name = source[at + call.len()..].split('"').next().unwrap();
        let kind = fields.split_once(&format!(",{field}:")).unwrap().1.split(':').next().unwrap();
        let suffixes: &[&str] = match kind {
            _ if kind.contains("Counter") => &["_total"],
            _ if kind.contains("Gauge") => &[""],
            _ if kind.contains("Histogram") || kind.contains("Timings") => &["_bucket", "_sum", "_count"],
            _ => panic!("{field} has the unknown type {kind}"),
        };
        suffixes.iter().map(|suffix| format!("{prefix}_{name}{suffix}")).collect()
    };
    source.match_indices(":add(r,\"").map(series).collect()
}

/// The words of a query that are not functions, keywords, labels or numbers.
fn series_in(query: &str) -> BTreeSet<String> {
    let mut query = query.to_owned();
    for (open, close) in [("{", '}'), ("[", ']'), (" by (", ')')] {
        while let Some(start) = query.find(open) {
            let end = start + query[start..].find(close).expect("a closing bracket");
            query.replace_range(start..=end, " ");
        }
    }
    let words = query.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.ends_with('('));
    words
        .map(|word| word.trim_end_matches(|c: char| !c.is_alphanumeric()))
        .filter(|word| word.starts_with(char::is_alphabetic) && !["sum", "or", "unless", "offset"].contains(word))
        .map(str::to_owned)
        .collect()
}

fn unknown_in(query: &str) -> Vec<String> {
    let (known, named) = (metrics().concat(), series_in(query));
    assert!(!named.is_empty(), "no series in {query}");
    // Prometheus itself records `up`.
    named.into_iter().filter(|name| name != "up" && !known.contains(name)).collect()
}

fn alerts() -> Vec<Value> {
    let file = yaml(&read("monitoring/alerts.yaml"));
    list(&file["groups"]).iter().flat_map(|group| list(&group["rules"])).cloned().collect()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("monitoring/dashboard.json")).unwrap();
    let panels = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query");
    let selectors = variables.map(|each| text(&each["query"]).split(['(', ',']).nth(1).expect("label_values(SERIES,"));
    panels.map(|target| text(&target["expr"])).chain(selectors).map(str::to_owned).collect()
}

#[test]
fn every_query_names_only_metrics_that_exist() {
    for query in alerts().iter().map(|rule| text(&rule["expr"]).to_owned()).chain(dashboard_queries()) {
        let unknown = unknown_in(&query);
        assert!(unknown.is_empty(), "{unknown:?} in {query}");
    }
}

#[test]
fn a_wrong_name_suffix_or_prefix_is_found() {
    let query = r#"sum by (le) (rate(resize_agent_resizes{a="b"}[5m])) / resize_agent_pods or resizer_pods > 1"#;
    assert_eq!(unknown_in(query), ["resize_agent_resizes", "resizer_pods"]);
}

#[test]
fn every_metric_is_on_the_dashboard_and_in_the_manual() {
    let shown: BTreeSet<_> = dashboard_queries().iter().flat_map(|query| series_in(query)).collect();
    let manual = read("docs/monitoring.md");
    for series in metrics() {
        assert!(shown.contains(&series[0]), "the dashboard lacks {}", series[0]);
        let name = series[0].trim_start_matches("resize_agent_").trim_end_matches("_bucket");
        assert!(manual.contains(&format!("| `{name}` |")), "the manual lacks {name}");
    }
}

#[test]
fn the_queries_of_the_dashboard_parse() {
    let rules: Vec<_> = (dashboard_queries().iter().enumerate())
        .map(|(at, query)| json!({"record": format!("query{at}"), "expr": query.replace("$__rate_interval", "5m")}))
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    let answer = run("promtool", &["check", "rules", file.path().to_str().unwrap()]);
    assert!(answer.contains(&format!("{} rules found", rules.len())), "{answer}");
}

#[test]
fn every_alert_fires_when_it_should_and_is_in_the_manual() {
    run("promtool", &["test", "rules", "monitoring/alerts.test.yaml"]);
    let (tests, manual) = (yaml(&read("monitoring/alerts.test.yaml")), read("docs/monitoring.md"));
    let checks: Vec<_> = list(&tests["tests"]).iter().flat_map(|test| list(&test["alert_rule_test"])).collect();
    for rule in alerts() {
        let name = text(&rule["alert"]);
        let mine = checks.iter().filter(|check| check["alertname"] == name);
        let silent: BTreeSet<_> = mine.map(|check| list(&check["exp_alerts"]).is_empty()).collect();
        assert_eq!(silent, [false, true].into(), "{name} needs a test where it fires, and one where it does not");
        assert!(manual.contains(name), "the manual lacks {name}");
    }
}
