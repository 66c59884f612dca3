//! Starts the minder's script as a transient systemd service.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::cgroup::Error;
use crate::cgroup::systemd::Systemd;

/// It undoes a limit before its fence, and ends a freeze last, as `Cgroup::undo_all` does. It prints a line when it
/// begins, and one when it ends.
pub const SCRIPT: &str = include_str!("script.sh");
/// How long the service may take to start.
const PATIENCE: Duration = Duration::from_secs(5);

pub fn failed(cause: &io::Error) -> Error {
    Error::Systemd(format!("a service that runs /bin/sh to lift fences and tripwires does not answer: {cause}"))
}

/// Returns the agent's end of the socket, once the service runs. The service ends after so much `silence`.
pub fn start(systemd: &Systemd, silence: Duration) -> Result<UnixStream, Error> {
    let (mut ours, theirs) = UnixStream::pair().map_err(|cause| failed(&cause))?;
    // The shell's `read` has no portable timeout, so the socket has one.
    theirs.set_read_timeout(Some(silence)).map_err(|cause| failed(&cause))?;
    ours.set_read_timeout(Some(PATIENCE)).map_err(|cause| failed(&cause))?;

    let command = ["/bin/sh", "-c", SCRIPT, "minder"].map(String::from);
    let unit = format!("resize-agent-minder-{:016x}.service", fastrand::u64(..));
    systemd.start_service(&unit, "Lifts temporary limits if resize-agent stops or hangs", &command, theirs.as_fd())?;
    drop(theirs);
    ours.read_exact(&mut [0]).map_err(|cause| failed(&cause))?;
    Ok(ours)
}

/// Checks that a minder starts on this node, and that silence ends it.
pub fn probe(systemd: &Systemd) -> Result<(), Error> {
    start(systemd, Duration::from_millis(50))?.read_exact(&mut [0]).map_err(|cause| failed(&cause))
}
