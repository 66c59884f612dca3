//! Carries out the engine's plans, and brings it the replies. Each takes one tick, unless a fault slows it.

use std::collections::VecDeque;
use std::time::Duration;

use super::World;
use super::pod::SimPod;
use crate::engine::Engine;
use crate::model::{Call, CallError, Pod, Publication, Reply, Scope, Term, Time, Uid, Write, WriteError};

/// How long the agent waits for the API server's answer.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// What is left of a batch of writes.
pub struct Batch {
    pub uid: Uid,
    writes: VecDeque<(Scope, Write)>,
    /// When the first of them began.
    began: Time,
}

/// A call on its way to the API server. It outlives the agent.
pub struct LateCall {
    lands: Time,
    known: Pod,
    call: Call,
}

impl World {
    pub(super) fn begin_writing(&mut self, uid: &Uid, writes: Vec<(Scope, Write)>) {
        self.go_on_writing(Batch { uid: uid.clone(), writes: writes.into(), began: self.now });
    }

    pub(super) fn send_publication(&mut self, uid: &Uid, publication: Publication) {
        let result = self.publish(uid, publication);
        if self.faults.calls_land_after.is_some() {
            self.reply_after(CALL_TIMEOUT, uid, Reply::Published(Err(no_answer())));
        } else {
            self.reply_after(Duration::ZERO, uid, Reply::Published(result));
        }
    }

    pub(super) fn deliver_replies(&mut self, engine: &mut Engine) {
        for (_, uid, reply) in self.replies.extract_if(.., |(due, ..)| *due <= self.now) {
            engine.replied(&uid, reply, self.now);
        }

        for batch in std::mem::take(&mut self.batches) {
            self.go_on_writing(batch);
        }
    }

    pub(super) fn land_late_calls(&mut self) {
        let landing: Vec<_> = self.late_calls.extract_if(.., |late| late.lands <= self.now).collect();
        for late in landing {
            _ = self.call(&late.known, &late.call);
        }
    }

    fn reply_after(&mut self, delay: Duration, uid: &Uid, reply: Reply) {
        self.replies.push((self.now + delay, uid.clone(), reply));
    }

    pub(super) fn send(&mut self, known: &Pod, call: &Call) {
        let (delay, result) = if let Some(delay) = self.faults.calls_land_after {
            self.late_calls.push(LateCall { lands: self.now + delay, known: known.clone(), call: call.clone() });
            (CALL_TIMEOUT, Err(no_answer()))
        } else {
            (Duration::ZERO, self.call(known, call))
        };
        let pod = self.pods.get(&known.id.name);
        let reply = match call {
            Call::Resize(_) | Call::Validate(_) => {
                let is_news = matches!((call, &result), (Call::Resize(_), Ok(())) | (_, Err(CallError::Stale)));
                Reply::Patched { result, latest: pod.filter(|_| is_news).map(SimPod::version) }
            }
            Call::FindOwner => {
                Reply::FoundOwners(result.map(|()| Vec::from_iter(pod.and_then(|pod| pod.grandparent.clone()))))
            }
            _ => Reply::Called(result),
        };
        self.reply_after(delay, &known.id.uid, reply);
    }

    fn go_on_writing(&mut self, mut batch: Batch) {
        let mut result = Ok(());
        while result.is_ok()
            && let Some((scope, write)) = batch.writes.front()
        {
            let can_block = matches!(write, Write::Reclaim(_) | Write::TellSystemd);
            if can_block && self.now < batch.began + self.faults.slow_writes {
                return self.batches.push(batch);
            }
            result = self.write(&batch.uid, scope, *write);
            batch.writes.pop_front();
            batch.began = self.now;
        }
        self.reply_after(Duration::ZERO, &batch.uid, Reply::Written(result));
    }

    pub(super) fn write(&mut self, uid: &str, scope: &Scope, write: Write) -> Result<(), WriteError> {
        match (write, &self.faults.journal) {
            (Write::TellSystemd | Write::Tripwire(_), _) if self.faults.systemd_down => {
                return Err(WriteError::Systemd("no bus".into()));
            }
            (Write::Fence(_) | Write::LowerMemory { .. }, Some(cause)) => {
                return Err(WriteError::Failed(cause.clone()));
            }
            _ => {}
        }
        let pod = self.pods.get_mut(uid).ok_or(WriteError::Overtaken)?;
        pod.cgroup_writes += 1;
        pod.add_up();
        let cgroup = pod.cgroups.get_mut(scope).ok_or(WriteError::Overtaken)?;
        let owed_before = cgroup.untold;
        cgroup.apply(write, self.now)?;
        if self.faults.no_systemd {
            let is_temporary = matches!(write, Write::LowerMemory { term: Term::Temporary, .. });
            let needs_systemd = matches!(write, Write::Fence(_) | Write::Tripwire(_) | Write::TellSystemd);
            assert!(!is_temporary && !needs_systemd, "with no way to systemd: {write}");
            cgroup.short |= *scope == Scope::Pod && matches!(write, Write::LowerMemory { .. } | Write::RaiseMemory(_));
            cgroup.untold = owed_before;
        }
        pod.reclaim_for_whole();
        Ok(())
    }
}

fn no_answer() -> CallError {
    CallError::Unavailable("no answer within 10s".into())
}
