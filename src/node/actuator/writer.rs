//! Sends batches of cgroup writes, backs off after failures, and notices when someone else keeps overwriting a value.

use std::time::Duration;

use super::goal::Batch;
use crate::model::{Limit, Scope, Time, Write, WriteError};
use crate::node::step::Plan;
use crate::node::step::backoff::Backoff;

/// Failed batches in a row before a resize fails.
const ATTEMPTS: u32 = 3;
/// Failed calls to systemd before users hear of it. They span about 4 s, which a restart of the bus fits in.
const SYSTEMD_ATTEMPTS: u32 = 5;
/// Writes of one value before the agent takes it that someone else wants another.
const REPEATS: usize = 3;
/// The same, while the kubelet may still replay old sizes.
const REPEATS_BESIDE_KUBELET: usize = 8;
/// A write no longer counts as a repeat after this long.
const REPEAT_WINDOW: Duration = Duration::from_mins(10);
/// Where a tripwire cannot be set, sampling serves until the next try.
const TRIPWIRE_PAUSE: Duration = Duration::from_mins(1);
/// The pause before another look for the minder grows with the wait, because many Pods may be waiting for it.
const SHORTEST_MINDER_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_MINDER_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a write that found the cgroup changed.
const OVERTAKEN_PAUSE: Duration = Duration::from_millis(50);

/// Who else may be expected to write the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum OtherWriter {
    /// The kubelet has yet to confirm the resize.
    #[default]
    Kubelet,
    Nobody,
}

/// How a batch bears on the shrink that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aftermath {
    Nothing,
    /// A fence was refused, because it would not have lapsed by itself.
    FenceRefused,
}

/// A final value that was written.
#[derive(Debug)]
struct Written {
    at: Time,
    scope: Scope,
    write: Write,
}

/// One Pod's cgroup writes. Limits, systemd and tripwires back off separately, so that none holds up another.
#[derive(Debug, Default)]
pub struct Writer {
    in_flight: Batch,
    written: Vec<Written>,
    expected: OtherWriter,
    kernel: Backoff<String>,
    systemd: Backoff<String>,
    tripwires: Backoff<String>,
    /// The times of the first and the latest of the tries in a row that have found no minder.
    minder_wait: Option<(Time, Time)>,
}

impl Writer {
    /// Forgets the failures and the repeats so far.
    pub fn start_afresh(&mut self) {
        self.written.clear();
        self.expected = OtherWriter::Kubelet;
        self.kernel.reset();
    }

    pub fn forget_repeats(&mut self) {
        self.written.clear();
    }

    /// From here on, a value that has to be written again was changed by a third party.
    pub fn kubelet_is_done(&mut self) {
        if self.expected == OtherWriter::Kubelet {
            self.expected = OtherWriter::Nobody;
            self.written.clear();
        }
    }

    /// With `--dry-run` a tripwire never appears, and would be logged at every step.
    pub fn pause_tripwires_after_dry_run(&mut self, now: Time) {
        self.tripwires.pause(REPEAT_WINDOW, now);
    }

    pub fn may_write(&self, now: Time, out: &mut Plan) -> bool {
        self.kernel.is_due(now, out)
    }

    pub fn may_set_tripwire(&self, now: Time, out: &mut Plan) -> bool {
        self.tripwires.is_due(now, out)
    }

    /// The error that writes keep failing with.
    pub fn lasting_error(&self) -> Option<&String> {
        self.kernel.error_after(ATTEMPTS)
    }

    /// The error that calls to systemd keep failing with.
    pub fn lasting_systemd_error(&self) -> Option<&String> {
        self.systemd.error_after(SYSTEMD_ATTEMPTS)
    }

    pub fn systemd_has_failed(&self) -> bool {
        self.systemd.last_error().is_some()
    }

    /// The cgroup for which `batch` repeats a value that has been overwritten too often.
    pub fn contested<'a>(&self, batch: &'a Batch, now: Time) -> Option<&'a Scope> {
        let allowed = match self.expected {
            OtherWriter::Kubelet => REPEATS_BESIDE_KUBELET,
            OtherWriter::Nobody => REPEATS,
        };
        let is_contested = |(scope, write): &&(Scope, Write)| {
            let recent = self.written.iter().filter(|earlier| now.since(earlier.at) < REPEAT_WINDOW);
            recent.filter(|earlier| earlier.scope == *scope && earlier.write == *write).count() >= allowed
        };
        batch.iter().find(is_contested).map(|(scope, _)| scope)
    }

    /// Sends the batch whatever has failed before.
    pub fn send(&mut self, batch: Batch, out: &mut Plan) {
        if !batch.is_empty() {
            self.in_flight.clone_from(&batch);
            debug_assert!(!out.has_writes(), "a step has one batch");
            out.writes = batch;
        }
    }

    /// Sends the batch unless a failure is backing off.
    pub fn send_if_due(&mut self, batch: Batch, now: Time, out: &mut Plan) {
        if self.may_write(now, out) {
            self.send(batch, out);
        }
    }

    /// The same for a batch of `TellSystemd`. An empty one shows that systemd is up to date.
    pub fn send_to_systemd(&mut self, batch: Batch, now: Time, out: &mut Plan) {
        if batch.is_empty() {
            self.systemd.reset();
        } else if self.systemd.is_due(now, out) {
            self.send(batch, out);
        }
    }

    pub fn finished(&mut self, result: Result<(), WriteError>, now: Time) -> Aftermath {
        let batch = std::mem::take(&mut self.in_flight);
        let has = |is_kind: fn(&Write) -> bool| batch.iter().any(|(_, write)| is_kind(write));
        let is_for_tripwires =
            has(|write| matches!(write, Write::Tripwire(_))) && !has(|write| matches!(write, Write::RaiseMemory(_)));
        match result {
            Ok(()) if is_for_tripwires => self.minder_wait = None,
            Ok(()) if has(|write| *write == Write::TellSystemd) => self.systemd.reset(),
            Ok(()) => {
                // An undo follows each failure, so it is no sign that writes work again.
                if has(|write| *write != Write::Undo) {
                    self.kernel.reset();
                }
                self.remember(batch, now);
            }
            Err(WriteError::Systemd(cause)) if has(|write| matches!(write, Write::Fence(_))) => {
                self.kernel.failed(cause, now);
                return Aftermath::FenceRefused;
            }
            // The minder is not ready, or the container has gone.
            Err(WriteError::Overtaken) if is_for_tripwires => self.wait_for_minder(now),
            Err(_) if is_for_tripwires => self.tripwires.pause(TRIPWIRE_PAUSE, now),
            Err(WriteError::Overtaken) => self.kernel.pause(OVERTAKEN_PAUSE, now),
            Err(WriteError::Systemd(cause)) => self.systemd.failed(cause, now),
            Err(WriteError::Failed(cause)) => self.kernel.failed(cause, now),
        }
        Aftermath::Nothing
    }

    fn wait_for_minder(&mut self, now: Time) {
        let ongoing = self.minder_wait.filter(|(_, latest)| now.since(*latest) < LONGEST_MINDER_PAUSE * 2);
        let since = ongoing.map_or(now, |(first, _)| first);
        self.minder_wait = Some((since, now));
        self.tripwires.pause((now.since(since) / 8).clamp(SHORTEST_MINDER_PAUSE, LONGEST_MINDER_PAUSE), now);
    }

    fn remember(&mut self, batch: Batch, now: Time) {
        self.written.retain(|earlier| now.since(earlier.at) < REPEAT_WINDOW);
        let final_values = batch.into_iter().filter(|(_, write)| is_final(*write));
        self.written.extend(final_values.map(|(scope, write)| Written { at: now, scope, write }));
    }
}

/// Whether a write should be needed only once.
fn is_final(write: Write) -> bool {
    matches!(write, Write::Cpu(_) | Write::RaiseMemory(Limit::At(_)) | Write::LowerMemory { .. })
}
