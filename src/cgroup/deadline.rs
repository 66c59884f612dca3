//! Cuts a write short. A program that refills its cache can keep a reclaiming write in the kernel for ever, and only
//! a signal ends it.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::Signal;

/// Without a handler this signal is ignored, so sending it can never end the process.
const SIGNAL: Signal = Signal::SIGURG;

static HANDLER: LazyLock<()> = LazyLock::new(|| {
    if let Err(error) = signal_hook::flag::register(SIGNAL as i32, Arc::default()) {
        tracing::warn!(%error, "reclaim cannot be interrupted");
    }
});

pub fn within<T>(limit: Duration, write: impl FnOnce() -> T) -> T {
    LazyLock::force(&HANDLER);
    let writer = pthread_self();
    let (done, waiting) = channel::<()>();
    thread::scope(|scope| {
        let timer = thread::Builder::new().spawn_scoped(scope, move || {
            while waiting.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) && pthread_kill(writer, SIGNAL).is_ok()
            {
            }
        });
        if let Err(error) = timer {
            tracing::warn!(%error, "reclaim cannot be interrupted");
        }
        let result = write();
        drop(done);
        result
    })
}
