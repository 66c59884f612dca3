//! Keeps the way to systemd open and the minder running, on a thread of its own, and logs what is off without them.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::Host;

const TICK: Duration = Duration::from_secs(1);
/// Between calls that show whether systemd still answers.
const PING: Duration = Duration::from_secs(10);
/// The longest pause between attempts to connect.
const RECONNECT: Duration = Duration::from_secs(30);
/// The longest pause between trials of a minder, each of which leaves a line in systemd's log.
const RETRY_MINDER: Duration = Duration::from_mins(10);

pub const OFF_WITHOUT_SYSTEMD: &str =
    "under the systemd cgroup driver growth is left to the kubelet, a shrink has no fence, and rescue has no tripwire";
pub const OFF_WITHOUT_MINDER: &str = "a shrink has no fence, and rescue has no tripwire";

/// From here on no caller waits for a connection: a call fails at once while there is none.
pub fn start(host: Arc<Host>) -> std::io::Result<()> {
    host.systemd.stop_connecting_on_demand();
    let watch = move || {
        let mut connection = Attempts::new(RECONNECT);
        let mut minder = Attempts::new(RETRY_MINDER);
        let mut pinged = Instant::now();
        loop {
            if !host.systemd.is_connected() {
                connection.when_due(|| connect(&host));
            } else if pinged.elapsed() >= PING {
                pinged = Instant::now();
                host.systemd.ping();
            }
            let is_minded = host.minder().is_some() && host.can_mind();
            if host.systemd.is_connected() && !is_minded {
                minder.when_due(|| start_minder(&host));
            }
            thread::sleep(TICK);
        }
    };
    thread::Builder::new().name("systemd-monitor".into()).spawn(watch).map(drop)
}

fn connect(host: &Host) -> Result<(), String> {
    let route = host.systemd.connect().map_err(|error| format!("{error}; so {OFF_WITHOUT_SYSTEMD}"))?;
    tracing::info!(%route, "connected to systemd");
    Ok(())
}

fn start_minder(host: &Host) -> Result<(), String> {
    let probed = if host.can_mind() { Ok(()) } else { host.probe_minder() };
    probed.and_then(|()| host.start_minder()).map_err(|error| format!("{error}; so {OFF_WITHOUT_MINDER}"))?;
    tracing::info!("fences and tripwires are on");
    Ok(())
}

/// Tries again after ever longer pauses, and logs only the first failure in a row.
struct Attempts {
    longest_pause: Duration,
    last_failure: Option<(Instant, Duration)>,
}

impl Attempts {
    fn new(longest_pause: Duration) -> Self {
        Self { longest_pause, last_failure: None }
    }

    fn when_due(&mut self, attempt: impl FnOnce() -> Result<(), String>) {
        if self.last_failure.is_some_and(|(at, pause)| at.elapsed() < pause) {
            return;
        }
        self.last_failure = match (attempt(), self.last_failure) {
            (Ok(()), _) => None,
            (Err(error), None) => {
                tracing::warn!(error, "some features are off");
                Some((Instant::now(), TICK))
            }
            (Err(_), Some((_, pause))) => Some((Instant::now(), (pause * 2).min(self.longest_pause))),
        };
    }
}
