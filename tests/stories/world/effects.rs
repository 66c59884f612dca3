//! Carries out the engine's actions, and brings it the replies. Each takes one tick, unless a fault slows it.

use std::collections::VecDeque;
use std::time::Duration;

use resize_agent::decide::{Engine, Reply};
use resize_agent::model::{Action, Call, CallError, Pod, Scope, Term, Time, Uid, Write, WriteError};

use super::World;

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
    pub(super) fn carry_out(&mut self, engine: &Engine, uid: &Uid, action: Action) {
        match action {
            Action::Write(writes) => {
                self.go_on_writing(Batch { uid: uid.clone(), writes: writes.into(), began: self.now });
            }
            Action::Call(call) => self.send(engine.pod(uid).unwrap(), call),
            Action::Publish(publication) => {
                let result = self.publish(uid, publication);
                if self.faults.calls_land_after.is_some() {
                    self.reply_after(CALL_TIMEOUT, uid, Reply::Published(Err(no_answer())));
                } else {
                    self.reply_after(Duration::ZERO, uid, Reply::Published(result));
                }
            }
            Action::Event(event) => {
                if let Some(pod) = self.pods.get_mut(&**uid) {
                    pod.api_writes += 1;
                    pod.events.push(event);
                }
            }
            Action::Note(_) | Action::Preempted(_) => {}
        }
    }

    pub(super) fn deliver_replies(&mut self, engine: &mut Engine) {
        for (_, uid, reply) in self.replies.extract_if(.., |(due, ..)| *due <= self.now) {
            engine.replied(&uid, reply, self.now);
        }
        for (show, (result, pod)) in self.show_reply.into_iter().cycle().zip(self.patched.drain(..)) {
            if let Some(latest) = self.pods.get(&pod.id.name) {
                show(engine, result, pod, latest, self.now);
            }
        }
        for batch in std::mem::take(&mut self.batches) {
            self.go_on_writing(batch);
        }
    }

    pub fn has_late_resize(&self) -> bool {
        self.late_calls.iter().any(|late| matches!(late.call, Call::Resize(_)))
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

    fn send(&mut self, known: &Pod, call: Call) {
        if let Some(delay) = self.faults.calls_land_after {
            self.late_calls.push(LateCall { lands: self.now + delay, known: known.clone(), call });
            self.reply_after(CALL_TIMEOUT, &known.id.uid, Reply::Called(Err(no_answer())));
        } else {
            let result = self.call(known, &call);
            if matches!(
                (&call, &result),
                (Call::Resize(_), Ok(_)) | (Call::Resize(_) | Call::Validate(_), Err(CallError::Stale))
            ) && let Some(latest) = self.pods.get(&known.id.name).filter(|_| self.show_reply.is_some())
            {
                return self.patched.push((result.map(drop), latest.api.clone()));
            }
            self.reply_after(Duration::ZERO, &known.id.uid, Reply::Called(result));
        }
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

    fn write(&mut self, uid: &str, scope: &Scope, write: Write) -> Result<(), WriteError> {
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
