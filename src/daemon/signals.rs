//! The signals that ask for an orderly stop.

use futures::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listens for SIGTERM, SIGINT and SIGHUP.
pub struct Stop([Signal; 3]);

impl Stop {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]))
    }

    /// Whether a signal has come since `asked` was last awaited.
    pub async fn was_asked(&mut self) -> bool {
        // The runtime delivers signals only between tasks.
        tokio::task::yield_now().await;
        self.asked().now_or_never().is_some()
    }

    pub async fn asked(&mut self) {
        let [terminate, interrupt, hangup] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}
