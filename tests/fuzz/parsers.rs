//! What each parser must do with any text. A check panics where it does not.

use resize_agent::model::{Config, Status, quantity, resources_map};

pub type Check = fn(&str);

/// By the name of their folder in `samples/`.
pub const CHECKS: &[(&str, Check)] = &[
    ("quantities", quantities),
    ("resources-maps", resources_maps),
    ("config", config),
    ("status", status),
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

fn status(text: &str) {
    if let Ok(status) = serde_json::from_str::<Status>(text) {
        assert_eq!(serde_json::from_value(serde_json::json!(status)).ok(), Some(status));
    }
}

#[cfg(target_os = "linux")]
fn journal(text: &str) {
    use resize_agent::cgroup::journal::Entry;
    if let Ok(entry) = Entry::parse(text.as_bytes()) {
        assert!(entry.cgroup.is_relative() && entry.cgroup.iter().all(|part| part != ".."));
        assert_eq!(Entry::parse(&serde_json::to_vec(&entry).unwrap()), Ok(entry));
    }
}

#[cfg(target_os = "linux")]
fn cgroup_files(text: &str) {
    use resize_agent::cgroup::files;
    assert!(files::cpu_max(text).is_none_or(|max| !max.period.is_zero()));
    assert!(files::cpu_stat(text).is_none() || text.contains("usage_usec "));
    assert!(files::cgroup_events(text).is_none() || text.contains("populated "));
    assert!(files::memory_stat(text).is_none() || text.contains("file_writeback "));
    assert!(files::memory_pressure(text).is_none() || text.contains("total="));
    if let Some(limit) = files::memory_limit(text) {
        assert_eq!(files::memory_limit(&files::memory_limit_text(limit)), Some(limit));
    }
}
