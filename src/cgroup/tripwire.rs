//! Makes a tripwire lapse when the agent dies.
//!
//! A transient systemd service reads from a socket whose other end only the agent holds. When that end closes, for
//! whatever reason, the service puts back `memory.high`. Unlike a timer it needs no renewal, and acts at once.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::{Error, Host, files};
use crate::model::{Bytes, Limit};

/// Each line gives a tripwire's level and the value to go back to. `$$` is systemd's way to write `$`.
const SCRIPT: &str = r#"echo; while read -r a b; do level=$$a; original=$$b; done
if read -r high <"$$0" && [ "$$high" = "$$level" ]; then echo "$$original" >"$$0"; fi"#;

/// Where systemd has the cgroups, whatever the agent's own mount.
const HOST_ROOT: &str = "/sys/fs/cgroup";

#[derive(Debug)]
pub struct Minder(UnixStream);

fn failed(cause: &io::Error) -> Error {
    Error::Systemd(format!("the service that would lift the tripwire does not answer: {cause}"))
}

impl Minder {
    /// Returns once the service runs. `cgroup` is below the root.
    pub fn start(host: &Host, cgroup: &Path) -> Result<Self, Error> {
        let (mut ours, theirs) = UnixStream::pair().map_err(|cause| failed(&cause))?;
        let file = Path::new(HOST_ROOT).join(cgroup).join("memory.high");
        let unit = format!("resize-agent-tripwire-{:016x}.service", fastrand::u64(..));
        let command = ["/bin/sh", "-c", SCRIPT, &file.to_string_lossy().replace('$', "$$")];
        host.systemd.start_service(&unit, "Lifts a tripwire when resize-agent stops", &command, theirs.as_fd())?;
        drop(theirs);
        let greeted = ours.set_read_timeout(Some(Duration::from_secs(5))).and_then(|()| ours.read_exact(&mut [0]));
        greeted.map(|()| Self(ours)).map_err(|cause| failed(&cause))
    }

    pub fn mind(&mut self, level: Bytes, original: Limit<Bytes>) -> Result<(), Error> {
        let original = files::memory_limit_text(original);
        self.0.write_all(format!("{} {original}\n", level.0).as_bytes()).map_err(|cause| failed(&cause))
    }
}
