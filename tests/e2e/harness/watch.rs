//! One watch on all Pods, which keeps every version: waits cost nothing, and no brief state is missed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::{Condvar, Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{PATIENCE, lab};

/// A label for the Pods that are too many to keep.
pub const UNWATCHED: &str = "unwatched";

static VERSIONS: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();
static KUBECTL: Mutex<Option<Child>> = Mutex::new(None);

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        thread::spawn(|| {
            // The watch ends whenever the API server or the lab does.
            loop {
                follow();
                thread::sleep(Duration::from_secs(1));
            }
        });
    });
}

pub fn stop() {
    if let Some(mut child) = KUBECTL.lock().unwrap().take() {
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn follow() {
    let url = format!("/api/v1/pods?watch=1&labelSelector=!{UNWATCHED}");
    let Ok(mut child) = lab::spawn(&["kubectl", "get", "--raw", &url]) else { return };
    let events = child.stdout.take().expect("piped");
    *KUBECTL.lock().unwrap() = Some(child);
    for line in BufReader::new(events).lines().map_while(Result::ok) {
        let Ok(mut event) = serde_json::from_str::<Value>(&line) else { continue };
        let pod = event["object"].take();
        if let Some(uid) = pod["metadata"]["uid"].as_str() {
            VERSIONS.lock().unwrap().entry(uid.to_owned()).or_default().push(pod);
            CHANGED.notify_all();
        }
    }
    stop();
}

pub fn history(uid: &str) -> Vec<Value> {
    VERSIONS.lock().unwrap().get(uid).cloned().unwrap_or_default()
}

/// Waits until `find` finds something in a Pod's versions, oldest first.
pub fn wait<T>(uid: &str, what: &str, mut find: impl FnMut(&[Value]) -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut versions = VERSIONS.lock().unwrap();
    loop {
        if let Some(found) = versions.get(uid).and_then(|versions| find(versions)) {
            return Ok(found);
        }
        let left = deadline.saturating_duration_since(Instant::now());
        ensure!(!left.is_zero(), "timed out waiting for {what}");
        versions = CHANGED.wait_timeout(versions, left).unwrap().0;
    }
}
