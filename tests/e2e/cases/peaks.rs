//! Peaks that are over before a sample can see them, under the default config.

use super::requests::{as_before, largest_size_below};
use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(a_brief_peak_refuses_a_shrink_whatever_memory_peak_holds).with(Install::Service).alone()]
}

/// A 200 MiB peak every `period` seconds. Page cache that once filled the limit keeps `memory.peak` from rising.
fn blipping(period: u32, old_peak: bool) -> Result<Pod> {
    let load = format!("anon=20 cache={} blip=200,{period}", if old_peak { 520 } else { 1 });
    Manifest::new(&format!("every-{period}"), &load, "cpu=10m/ memory=32Mi/512Mi")
        // Longer than `shrink.observe` and `shrink.hold`, so that a missed peak would end in a shrink.
        .annotate("resize-agent/timeout", "45s")
        .create()
}

fn a_brief_peak_refuses_a_shrink_whatever_memory_peak_holds() -> Result<()> {
    agent::replace_config("{}")?;
    let kinds = [2, 12, 25].into_iter().flat_map(|period| [(period, true), (period, false)]);
    let pods = kinds.map(|(period, old_peak)| blipping(period, old_peak)).collect::<Result<Vec<_>>>()?;
    pods.iter().try_for_each(|pod| pod.says("app", "blipped"))?;
    // Only then does the sweep's history alone cover `shrink.observe`.
    agent::let_sweeps_pass(4);

    let files = pods.iter().flat_map(|pod| ["memory.max", "memory.high"].map(|name| pod.app().file(name)));
    let recording = Recording::of(&files.collect::<Vec<_>>())?;
    for round in rounds(10) {
        let resizes = pods.iter().map(|pod| pod.insist("memory=/192Mi")).collect::<Result<Vec<_>>>()?;
        for (resize, pod) in resizes.iter().zip(&pods) {
            let message = resize.reaches("MemoryInUse").with_context(|| format!("{}, round {round}", pod.name))?;
            ensure!(largest_size_below(&message, 512.0) > 200.0, "no peak in: {message}");
        }
    }
    recording.saw_no_change()?;
    pods.iter().try_for_each(|pod| as_before(pod, 512, "512Mi"))
}
