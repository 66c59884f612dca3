//! What each parser that is private to the crate must do with any text. A check panics where it does not.
//!
//! `tests/fuzz/run` builds the crate with this module exported.

use std::time::Duration;

use serde_json::{Value, json};

use crate::decide::sizing::advice::Advice;
use crate::decide::sizing::replay::Replay;
use crate::decide::sizing::terms::Terms;
use crate::decide::usage::profile::{Cpu, Measurement, Profile};
use crate::model::policy::workload::WorkloadStatus;
use crate::model::policy::{PodPolicy, RightSizeBlock};
use crate::model::{
    Amounts, Bytes, EnvValue, HarmReport, Launch, MilliCpu, Quantities, RescueStatus, ReserveShare, Resources,
    StoredStatus, TemplateRecord, UsageReport, resources_map,
};
use crate::plugin::replay::samples;

pub type Check = fn(&str);

/// By the name of their folder in `tests/fuzz/samples`.
pub const CHECKS: &[(&str, Check)] = &[
    ("annotations", annotations),
    ("factors", factors),
    ("history", history),
    ("launches", launches),
    ("traces", traces),
];

/// That of the fixtures.
const UID: &str = "1f0c";

fn size() -> Resources {
    let some = Quantities { cpu: Some(MilliCpu(1000)), memory: Some(Bytes::mib(1024)) };
    Resources { requests: some, limits: some }
}

#[track_caller]
fn is_one_plain_line(error: &str) {
    assert!(error.len() < 4000 && !error.chars().any(char::is_control), "{error:?}");
}

/// What the agent and the controller write reads back the same. Each parser gets the others' texts too.
fn annotations(text: &str) {
    match PodPolicy::parse(text, UID) {
        Some(Ok(policy)) => assert_eq!(PodPolicy::parse(&policy.to_text(), UID), Some(Ok(policy))),
        Some(Err(error)) => is_one_plain_line(&error),
        None => {}
    }
    if let Some(report) = UsageReport::parse(text, UID) {
        report.containers.values().map(Profile::from_report).for_each(advise);
        assert_eq!(UsageReport::parse(&report.to_text(), UID), Some(report));
    }
    if let Some(report) = HarmReport::parse(text, UID) {
        assert_eq!(HarmReport::parse(&report.to_text(), UID), Some(report));
    }
    if let Some(status) = StoredStatus::parse(text) {
        assert_eq!(StoredStatus::parse(&json!(status).to_string()), Some(status));
    }
    if let Some(status) = RescueStatus::parse(text, UID) {
        assert_eq!(RescueStatus::parse(&json!(status).to_string(), UID), Some(status));
    }
    let records = TemplateRecord::parse_all(text);
    assert_eq!(TemplateRecord::parse_all(&records.iter().map(TemplateRecord::to_line).collect::<String>()), records);
    if let Ok(status) = serde_json::from_str::<Value>(text).and_then(serde_json::from_value::<WorkloadStatus>) {
        assert_eq!(serde_json::from_value(json!(status)).ok(), Some(status));
    }
}

fn factors(text: &str) {
    match resources_map::parse_rules(text) {
        Ok(rules) => assert!(rules.values().any(|rule| !rule.of(size()).is_empty())),
        Err(error) => is_one_plain_line(&error),
    }
    let node = Amounts { cpu: MilliCpu(u64::MAX), memory: Bytes(u64::MAX) };
    match ReserveShare::parse(text) {
        Ok(share) => assert!((share.of(node) + share.of(node)).fits_in(node)),
        Err(error) => is_one_plain_line(&error),
    }
}

/// Whatever a stored profile holds, it can take in more, and the advice keeps to its bounds.
fn advise(mut profile: Profile) {
    let cpu = Cpu::Running { used: MilliCpu(100), need: MilliCpu(100), throttled: Duration::ZERO };
    for _ in 0..3 {
        profile.record(Measurement {
            elapsed: Duration::from_mins(3),
            floor: Bytes::MIB,
            cpu,
            ..Measurement::default()
        });
    }
    let terms = Terms::new(RightSizeBlock::default(), (size(), size()), true, Quantities::default(), &profile);
    let requests = Advice::new(&profile, &terms).next.requests.amounts();
    assert!(requests.fits_in(size().limits.amounts() + size().limits.amounts()), "{requests}");
}

fn history(text: &str) {
    if let Ok(profile) = Profile::parse(text) {
        assert!(Profile::parse(&profile.to_text()).is_ok());
        advise(profile);
    }
}

/// The first line is the value of a variable, and the others are the command.
fn launches(text: &str) {
    let mut lines = text.lines().map(str::to_owned);
    let environment = vec![
        ("LIMIT".into(), EnvValue::MemoryLimit { divisor: Bytes::MIB }),
        ("JAVA_TOOL_OPTIONS".into(), EnvValue::Text(lines.next().unwrap_or_default())),
    ];
    let settings = Launch { command: lines.collect(), environment }.memory_settings(size());
    assert!(settings.is_sorted_by(|one, next| one.of < next.of), "{settings:?}");
}

fn traces(text: &str) {
    let Ok(samples) = samples::parse(text) else { return };
    assert!(samples.is_sorted_by(|one, next| one.at < next.at));
    let mut replay = Replay::new(RightSizeBlock::default(), Resources { limits: Quantities::default(), ..size() });
    for used in samples.iter().filter_map(|sample| sample.used) {
        replay.see(used, Duration::from_mins(1));
    }
}
