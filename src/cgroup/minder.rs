//! Makes a cgroup's temporary settings lapse when the agent dies or hangs.
//!
//! A *minder* is a transient systemd service that reads from a socket whose other end only the agent holds. The agent
//! tells it each setting before writing it, and renews the lease whenever it looks at the cgroup. When the socket
//! closes, or stays silent for a whole lease, the minder puts the original values back and exits.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::journal::Override;
use super::systemd::Systemd;
use super::{Error, files};
use crate::model::LEASE;

/// The arguments are the cgroup and its runtime's child. A line names a setting, the two values that may be the
/// agent's, and the original. The limit goes back before the fence, and a freeze ends last, as in `Cgroup::undo_all`.
const SCRIPT: &str = r#"undo() {
    read -r value <"$1" && { [ "$value" = "$2" ] || [ "$value" = "$3" ]; } && echo "$4" >"$1"
}
echo
while read -r setting values; do
    case $setting in max) max=$values ;; high) high=$values ;; freeze) freeze=$values ;; esac
done
for cgroup; do [ -z "$max" ] || undo "$cgroup/memory.max" $max; done
[ -z "$high" ] || undo "$1/memory.high" $high
[ -z "$freeze" ] || undo "$1/cgroup.freeze" $freeze
echo"#;

/// Where systemd has the cgroups, whatever the agent's own mount.
const HOST_ROOT: &str = "/sys/fs/cgroup";
/// Renewals come no more often than this.
const RENEWAL: Duration = Duration::from_secs(2);
/// How long the service may take to start.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a write waits for a minder that starts in the background.
const MOMENT: Duration = Duration::from_millis(20);

/// A policy or a restart can call for a hundred minders at once, and systemd would start none of them in time.
const MOST_STARTING: usize = 10;

/// The file that holds a temporary value: `memory.high` or `memory.max`.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Setting {
    High,
    Max,
}

/// The agent's end of the socket to one minder.
#[derive(Debug)]
pub struct Minder {
    socket: UnixStream,
    renewed: Instant,
}

fn failed(cause: &io::Error) -> Error {
    Error::Systemd(format!("a service that runs /bin/sh to lift fences and tripwires does not answer: {cause}"))
}

impl Minder {
    /// Returns once the service runs. `layers` are the cgroup and its runtime's child, below the root.
    pub fn start(systemd: &Systemd, layers: &[PathBuf]) -> Result<Self, Error> {
        let socket = start_service(systemd, layers, LEASE)?;
        // The loop renews the lease, and must never wait.
        socket.set_nonblocking(true).map_err(|cause| failed(&cause))?;
        Ok(Self::behind(socket))
    }

    pub fn behind(socket: UnixStream) -> Self {
        Self { socket, renewed: Instant::now() }
    }

    /// Checks that a minder starts on this node, and that it ends when its lease does.
    pub fn probe(systemd: &Systemd) -> Result<(), Error> {
        let mut socket = start_service(systemd, &[], Duration::from_millis(50))?;
        socket.read_exact(&mut [0]).map_err(|cause| failed(&cause))
    }

    pub fn mind(&mut self, setting: Setting, record: Override) -> Result<(), Error> {
        let earlier = record.earlier.unwrap_or(record.value);
        let original = files::memory_limit_text(record.original());
        self.send(&format!("{setting} {} {} {original}\n", record.value.0, earlier.0))
    }

    /// Tells it whether the cgroup is frozen by the agent. Anyone else's freeze is theirs to end.
    pub fn mind_freeze(&mut self, is_frozen: bool) -> Result<(), Error> {
        self.send(if is_frozen { "freeze 1 1 0\n" } else { "freeze\n" })
    }

    /// Fails if the lease has run out, or the service has gone.
    pub fn renew(&mut self) -> Result<(), Error> {
        if self.renewed.elapsed() < RENEWAL { Ok(()) } else { self.send("\n") }
    }

    fn send(&mut self, line: &str) -> Result<(), Error> {
        // systemd keeps the other end open for a moment after the service has ended, so a write would not show it.
        if self.renewed.elapsed() >= LEASE {
            return Err(Error::Systemd("the lease on the temporary settings has run out".into()));
        }
        self.renewed = Instant::now();
        self.socket.write_all(line.as_bytes()).map_err(|cause| failed(&cause))
    }
}

/// A minder that is being started on a thread of its own. One that is never collected ends by itself.
#[derive(Debug)]
pub struct Starting {
    result: Receiver<Result<Minder, Error>>,
    began: Instant,
}

impl Starting {
    /// `None` while too many others are starting. Each holds a clone of `crowd` until it is done.
    pub fn new(systemd: &Systemd, layers: Vec<PathBuf>, crowd: &Arc<()>) -> Result<Option<Self>, Error> {
        let place = crowd.clone();
        if Arc::strong_count(&place) > MOST_STARTING + 1 {
            return Ok(None);
        }
        let systemd = systemd.share();
        let (sender, result) = mpsc::channel();
        let start = move || {
            let started = Minder::start(&systemd, &layers);
            drop((place, sender.send(started)));
        };
        thread::Builder::new().name("minder-start".into()).spawn(start).map_err(|cause| failed(&cause))?;
        Ok(Some(Self { result, began: Instant::now() }))
    }

    /// Whether the minder's first lease has time left.
    pub fn is_current(&self) -> bool {
        self.began.elapsed() + RENEWAL < LEASE
    }

    /// `None` if it is still starting.
    pub fn wait_briefly(&self) -> Option<Result<Minder, Error>> {
        self.result.recv_timeout(MOMENT).ok()
    }
}

fn start_service(systemd: &Systemd, layers: &[PathBuf], lease: Duration) -> Result<UnixStream, Error> {
    let (mut ours, theirs) = UnixStream::pair().map_err(|cause| failed(&cause))?;
    // The shell's `read` has no portable timeout, so the socket has one.
    theirs.set_read_timeout(Some(lease)).map_err(|cause| failed(&cause))?;
    ours.set_read_timeout(Some(PATIENCE)).map_err(|cause| failed(&cause))?;

    let mut command = ["/bin/sh", "-c", SCRIPT, "minder"].map(String::from).to_vec();
    command.extend(layers.iter().map(|layer| Path::new(HOST_ROOT).join(layer).to_string_lossy().into_owned()));
    let unit = format!("resize-agent-minder-{:016x}.service", fastrand::u64(..));
    systemd.start_service(&unit, "Lifts temporary limits if resize-agent stops or hangs", &command, theirs.as_fd())?;
    drop(theirs);
    ours.read_exact(&mut [0]).map_err(|cause| failed(&cause))?;
    Ok(ours)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::fd::OwnedFd;
    use std::process::Command;

    use super::*;
    use crate::model::{Bytes, Limit};

    /// Runs the script on a directory of plain files, with a socket that stays open and silent after `tell`.
    fn lapse<const N: usize>(files: [(&str, &str); N], tell: impl FnOnce(&mut Minder)) -> [String; N] {
        let cgroup = tempfile::tempdir().unwrap();
        for (name, value) in files {
            fs::write(cgroup.path().join(name), format!("{value}\n")).unwrap();
        }
        let (socket, theirs) = UnixStream::pair().unwrap();
        theirs.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        let mut minder = Minder::behind(socket);
        tell(&mut minder);
        minder.send("\n").unwrap();

        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "minder"]).arg(cgroup.path()).stdin(OwnedFd::from(theirs)).output().unwrap();
        files.map(|(name, _)| fs::read_to_string(cgroup.path().join(name)).unwrap().trim().to_owned())
    }

    fn after_a_silent_lease(high: &str, max: &str) -> [String; 2] {
        lapse([("memory.high", high), ("memory.max", max)], |minder| {
            let first = Override::before_writing(None, Limit::Unlimited, Bytes(400));
            let second = Override::before_writing(Some(first), Limit::At(Bytes(400)), Bytes(300));
            minder.mind(Setting::High, first).unwrap();
            minder.mind(Setting::Max, Override::before_writing(None, Limit::At(Bytes(900)), Bytes(500))).unwrap();
            minder.mind(Setting::High, second).unwrap();
        })
    }

    #[test]
    fn silence_ends_the_agents_freeze_and_no_later_one() {
        let after = |told: &[bool]| {
            lapse([("cgroup.freeze", "1")], |minder| told.iter().for_each(|told| minder.mind_freeze(*told).unwrap()))
        };
        assert_eq!([after(&[]), after(&[true]), after(&[true, false])], [["1"], ["0"], ["1"]]);
    }

    #[test]
    fn silence_undoes_the_last_setting_or_the_one_before_it() {
        assert_eq!(after_a_silent_lease("300", "500"), ["max", "900"]);
        assert_eq!(after_a_silent_lease("400", "500"), ["max", "900"]);
    }

    #[test]
    fn a_value_that_someone_else_wrote_stays() {
        assert_eq!(after_a_silent_lease("350", "256"), ["350", "256"]);
    }
}
