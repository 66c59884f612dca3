//! Ctrl-C and SIGTERM, which `set` puts off until it has said where each Pod stands.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

const POLL: Duration = Duration::from_millis(50);

/// The number of the signal that has come, or zero.
#[derive(Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// Until this is called, a signal ends the program at once.
    pub fn listen(&self) -> anyhow::Result<()> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(signal, self.0.clone(), signal.try_into()?)?;
        }
        Ok(())
    }

    fn signal(&self) -> Option<c_int> {
        self.0.load(Ordering::SeqCst).try_into().ok().filter(|signal| *signal != 0)
    }

    pub fn has_come(&self) -> bool {
        self.signal().is_some()
    }

    pub async fn wait(&self) {
        while !self.has_come() {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Ends the program by the signal, if one has come. An exit code would not stop a shell's loop.
    pub fn pass_on(&self) {
        if let Some(signal) = self.signal() {
            // It fails only for a signal that it does not know.
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}
