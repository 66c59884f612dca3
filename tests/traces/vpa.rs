//! The requests that the model of VPA gives a job, on a node that always has room.

#![allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the figures were whole numbers")]

use std::time::Duration;

use resize_agent::internals::model::{Amounts, Bytes, MilliCpu};
use resize_agent::internals::sim::vpa::Recommender;

use crate::trace::{Pair, Row, Trace};

pub fn replay(trace: &Trace) -> Trace {
    let amounts =
        |Pair { cpu, memory }| Amounts { cpu: MilliCpu((cpu * 1000.0).round() as u64), memory: Bytes(memory as u64) };
    let mut recommender = Recommender::default();
    let mut request = amounts(trace.0[0].request);
    let mut rows = Vec::new();
    for &Row { seconds, used, .. } in &trace.0 {
        let in_force = Pair { cpu: request.cpu.0 as f64 / 1000.0, memory: request.memory.0 as f64 };
        rows.push(Row { seconds, used, request: in_force });
        let at = Duration::from_secs_f64(seconds);
        recommender.see(amounts(used), at);
        request = recommender.update(request, at, |wanted| wanted).unwrap_or(request);
    }
    Trace(rows)
}
