//! The fastest climb that is survived ten times of ten, with a tripwire and with sampling alone.

use super::figure;
use crate::case;
use crate::cases::rescue::{armed, climber};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(climbs)]
}

/// No pause between pages.
const UNLIMITED: u32 = 1_000_000;

/// A guest command that returns when `app` has climbed or died, and prints how many milliseconds that took.
fn climb(app: &Cgroup) -> Result<u64> {
    let (current, signal) = (app.file("memory.current"), app.signalling("USR2"));
    let wait = format!(
        "while read -r used <{current} && ((used < {})) && [ -n \"$(<{})\" ]; do sleep 0.02; done",
        mib(600),
        app.file("cgroup.procs")
    );
    Ok(lab::ssh(&format!(
        "a=${{EPOCHREALTIME/./}}; {signal}; {wait} 2>&-; echo $(((${{EPOCHREALTIME/./}} - a) / 1000))"
    ))?
    .parse()?)
}

fn survived(rate: u32, tripwire: bool) -> Result<usize> {
    let pod = climber(&format!("climb=600,{rate}"), "1Gi").set("restartPolicy", "Never").start()?;
    for round in 0..10 {
        if tripwire {
            armed(&pod.app())?;
        }
        climb(&pod.app())?;
        if pod.unharmed().is_err() {
            return Ok(round);
        }
        pod.settles_above(mib(600))?;
        pod.app().signal("USR1")?;
        // The peak ages first, so that each climb is new to the agent. The first may count as the start-up peak.
        agent::let_sweeps_pass(1);
        pod.insist("memory=/256Mi")?.completes()?;
    }
    Ok(10)
}

fn climbs() -> Result<()> {
    Pod::drain()?;
    let free = Manifest::new("free", &format!("climb=600,{UNLIMITED}"), "cpu=10m/").start()?;
    let mut rates = Vec::new();
    for _ in 0..3 {
        rates.push(600_000 / climb(&free.app())?);
        free.app().signal("USR1")?;
        lab::until(&format!("(( $(<{}) < {} ))", free.app().file("memory.current"), mib(50)))?;
    }
    figure(&format!("allocation with no limit: {rates:?} MiB/s"));
    let config = std::fs::read_to_string(lab::source("tests/e2e/overlay/config.yaml"))?
        .replace("observe: 5s", "observe: 2s\n  hold: 0s")
        .replace("history: 1m", "history: 5s");
    for tripwire in [true, false] {
        agent::replace_config(&format!("{config}rescue: {{tripwire: {tripwire}}}"))?;
        for rate in [UNLIMITED, 800, 400, 200, 100] {
            let count = survived(rate, tripwire)?;
            let speed = if rate == UNLIMITED { "full speed".into() } else { format!("{rate} MiB/s") };
            figure(&format!("tripwire {tripwire}, {speed}: {count} of 10 survived, counted up to the first kill"));
            if count == 10 {
                break;
            }
        }
    }
    Ok(())
}
