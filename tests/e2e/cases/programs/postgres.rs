//! A database whose shared buffers are charged as they are first used, and cannot be reclaimed.

use super::is_warned_first;
use crate::case;
use crate::cases::weather::ceiling;
use crate::harness::prelude::*;
use crate::harness::program::Program;
use crate::harness::trials::MAX;

const POSTGRES: Program = Program("postgres");

pub fn cases() -> Vec<Case> {
    vec![case!(pgbench_loses_no_transaction), case!(a_shrink_below_the_shared_buffers_prints_the_risk_first)]
}

fn server(limit: &str) -> Result<Manifest> {
    let manifest = POSTGRES.manifest("-D /data -c shared_buffers=256MB", &format!("cpu=10m/ memory=32Mi/{limit}"))?;
    Ok(manifest.set("securityContext", json!({"runAsUser": 999, "runAsGroup": 999})))
}

fn pgbench_loses_no_transaction() -> Result<()> {
    let pod = server("80Mi")?.annotate(MAX, &ceiling("1Gi")).start()?;
    let pgbench = |args: &str| {
        let report = POSTGRES.client(&format!("pgbench --host {} --username postgres {args} postgres", pod.ip()?));
        pod.never_killed().and(report)
    };
    pgbench("--initialize --quiet --scale 8")?;
    // The reads pull most of the table into the shared buffers.
    for (args, total) in [("--select-only --transactions 3000", 24_000), ("--transactions 300", 2400)] {
        let report = pgbench(&format!("--client 8 --protocol prepared {args}"))?;
        mentions(&report, &[&format!("processed: {total}/{total}"), "failed transactions: 0 "])?;
    }
    let shared = pod.app().count("memory.stat", "shmem")?;
    ensure!(shared > mib(80), "{shared} bytes of shared memory fit the first limit, so no rescue was needed");
    pod.settles_above(shared)?;
    pod.unharmed()
}

fn a_shrink_below_the_shared_buffers_prints_the_risk_first() -> Result<()> {
    is_warned_first(&server("512Mi")?.start()?, "192Mi", "shared_buffers")
}
