//! What each parser must do with any text. A check panics where it does not.

#[path = "counters_file.rs"]
pub mod counters_file;
#[path = "objects.rs"]
mod objects;

use std::time::Duration;

use resize_agent::internals::cluster::prometheus;
use resize_agent::internals::features::right_size::advice::Advice;
use resize_agent::internals::features::right_size::replay::Replay;
use resize_agent::internals::features::right_size::terms::Terms;
use resize_agent::internals::features::runtime::advice::Heap;
use resize_agent::internals::model::policy::workload::WorkloadStatus;
use resize_agent::internals::model::policy::{PodPolicy, RightSizeBlock};
use resize_agent::internals::model::runtime::{Counters, Invocation, JvmOptions, counters};
use resize_agent::internals::model::{
    Amounts, Bytes, Config, EnvValue, HandedHours, HarmReport, Launch, MilliCpu, Quantities, RescueStatus,
    ReserveShare, Resources, RuntimeReport, Status, TemplateRecord, Time, UsageReport, quantity, resources_map,
};
use resize_agent::internals::node::usage::profile::{Cpu, Measurement, Profile};
use resize_agent::internals::plugin::replay::policy_file::PolicyFile;
use resize_agent::internals::plugin::replay::samples;
use resize_agent::internals::plugin::report::prices::Prices;
use serde_json::{Value, json};

pub type Check = fn(&str);

/// By the name of their folder in `samples/`.
pub const CHECKS: &[(&str, Check)] = &[
    ("quantities", quantities),
    ("resources-maps", resources_maps),
    ("config", config),
    ("annotations", annotations),
    ("factors", factors),
    ("history", history),
    ("launches", launches),
    ("counters", jvm_counters),
    ("invocations", invocations),
    ("policy-files", policy_files),
    ("traces", traces),
    ("objects", objects::check),
    ("report-input", report_input),
    #[cfg(target_os = "linux")]
    ("journal", journal),
    #[cfg(target_os = "linux")]
    ("cgroup-files", cgroup_files),
];

#[track_caller]
fn is_one_plain_line(error: &impl ToString) {
    let error = error.to_string();
    assert!(error.len() < 4000 && !error.chars().any(char::is_control), "{error:?}");
}

fn quantities(text: &str) {
    match quantity::memory(text) {
        Ok(bytes) => assert_eq!(quantity::stored_memory(&bytes.to_string()), Ok(bytes)),
        Err(error) => is_one_plain_line(&error),
    }
    match quantity::cpu(text) {
        Ok(cpu) => assert_eq!(quantity::stored_cpu(&cpu.to_string()), Ok(cpu)),
        Err(error) => is_one_plain_line(&error),
    }
}

fn resources_maps(text: &str) {
    match resources_map::parse(text) {
        Ok(sizes) => assert_eq!(serde_json::from_value(serde_json::json!(sizes)).ok(), Some(sizes)),
        Err(error) => is_one_plain_line(&error),
    }
    resources_map::parse_list(text).err().iter().for_each(is_one_plain_line);
}

fn config(text: &str) {
    Config::parse(text).err().iter().for_each(is_one_plain_line);
}

#[cfg(target_os = "linux")]
fn journal(text: &str) {
    use resize_agent::internals::cgroup::journal::Entry;
    use resize_agent::internals::runtime::journal::Entry as Trim;
    if let Some(entry) = Trim::parse(text) {
        assert_eq!(Trim::parse(&entry.to_text()), Some(entry));
    }
    if let Ok(entry) = Entry::parse(text.as_bytes()) {
        assert!(entry.cgroup.is_relative() && entry.cgroup.iter().all(|part| part != ".."));
        assert_eq!(Entry::parse(&serde_json::to_vec(&entry).unwrap()), Ok(entry));
    }
}

#[cfg(target_os = "linux")]
fn cgroup_files(text: &str) {
    use resize_agent::internals::cgroup::files;
    assert!(files::cpu_max(text).is_none_or(|max| !max.period.is_zero()));
    assert!(files::cpu_stat(text).is_none() || text.contains("usage_usec "));
    assert!(files::cgroup_events(text).is_none() || text.contains("populated "));
    assert!(files::memory_stat(text).is_none() || text.contains("file_writeback "));
    assert!(files::memory_pressure(text).is_none() || text.contains("total="));
    if let Some(limit) = files::memory_limit(text) {
        assert_eq!(files::memory_limit(&files::memory_limit_text(limit)), Some(limit));
    }
}

/// Those of the samples.
const UID: &str = "1f0c";
const STATUS_UID: &str = "1f0c6f52-7c1e-4b0a-9d55-3a8e2b7c9e10";

fn size() -> Resources {
    let some = Quantities { cpu: Some(MilliCpu(1000)), memory: Some(Bytes::mib(1024)) };
    Resources { requests: some, limits: some }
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
    if let Some(report) = RuntimeReport::parse(text, UID) {
        for known in report.containers.values() {
            let limit = size().limits.memory;
            let heap = Heap { known, chosen_limit: limit, limit, is_learned: true, now: report.at };
            assert_eq!(heap.figures().is_some(), known.kind.is_some());
            heap.fit().iter().for_each(is_one_plain_line);
        }
        assert_eq!(RuntimeReport::parse(&report.to_text(), UID), Some(report));
    }
    if let Some(handed) = HandedHours::parse(text) {
        assert_eq!(HandedHours::parse(&handed.to_text()).map(|read| read.series.len()), Some(handed.series.len()));
    }
    if let Some(report) = HarmReport::parse(text, UID) {
        assert_eq!(HarmReport::parse(&report.to_text(), UID), Some(report));
    }
    if let Some(status) = Status::parse(text, STATUS_UID) {
        assert_eq!(Status::parse(&status.to_text(), STATUS_UID), Some(status));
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
        Ok(share) => assert!((share.of(node, node.memory) + share.of(node, node.memory)).fits_in(node)),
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
    let terms =
        Terms::new(RightSizeBlock::default(), (size(), size()), true, Quantities::default(), &profile, Time::default());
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

fn jvm_counters(text: &str) {
    for file in [text.as_bytes(), &counters_file::build(text)] {
        if let Some(read) = Counters::parse(file) {
            assert!(read.cap >= Bytes::MIB);
            assert_eq!(Counters::parse(&file[..32]), None, "a file that is cut short");
        }
        assert!(counters::options(file).is_none_or(|options| options.chars().count() < 1024));
    }
}

/// Each line is a variable if it begins with a capital, and else an argument. Every file holds the whole text. Nothing
/// of that but names and numbers may come out.
fn invocations(text: &str) {
    let mut invocation = Invocation::default();
    for line in text.lines() {
        if line.starts_with(char::is_uppercase) {
            invocation.add_variable(line);
        } else {
            invocation.arguments.push(line.into());
        }
    }
    let read = &mut |_: &str| Some(text.to_owned());
    let caps = [JvmOptions::gather(&invocation, read).cap(), invocation.node_js_cap(), invocation.dot_net_cap(read)];
    let caps =
        caps.into_iter().chain(invocation.go_cap()).map(|cap| cap.resolve(size().limits.memory, Bytes(u64::MAX), None));
    for setting in caps.map(|cap| cap.as_setting()).chain(invocation.memory_settings()) {
        is_one_plain_line(&setting.written);
        assert!(setting.written.len() < 200 && !setting.written.contains("hunter"), "{}", setting.written);
    }
}

fn policy_files(text: &str) {
    match PolicyFile::parse(text).map(|file| file.hpa.map(|hpa| hpa.rules)) {
        Ok(Some(rules)) => {
            assert!((1..=rules.max_replicas).contains(&rules.min_replicas) && rules.targets().count() > 0);
        }
        other => other.err().iter().for_each(is_one_plain_line),
    }
}

fn report_input(text: &str) {
    prometheus::matrix(text.as_bytes()).err().iter().for_each(is_one_plain_line);
    match Prices::parse(text) {
        Ok(Prices { cpu, memory }) => assert!([cpu, memory].iter().all(|price| (0.0..1e9).contains(&price.per_hour))),
        Err(error) => is_one_plain_line(&error),
    }
}

fn traces(text: &str) {
    let one = samples::parse_one::<MilliCpu>(text, &samples::Dialect::default(), samples::Replicas::Sum);
    one.err().iter().for_each(|error| is_one_plain_line(&format!("{error:#}")));
    let Ok(samples) = samples::parse(text, &samples::Dialect::default()) else { return };
    assert!(samples.is_sorted_by(|one, next| one.at < next.at));
    let mut replay = Replay::new(RightSizeBlock::default(), Resources { limits: Quantities::default(), ..size() });
    for (at, used) in samples.iter().filter_map(|sample| Some((sample.at, sample.used?))) {
        replay.see(used, Duration::from_mins(1), Time::default() + at);
    }
}
