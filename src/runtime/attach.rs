//! HotSpot's attach mechanism, through which `jcmd` too gives commands to a JVM.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, unlinkat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with, sockopt};
use rustix::process::Signal;

use super::process::{Process, held_path, locate};
use super::rights::Rights;
use crate::model::runtime::TrimRefusal;

/// How long a JVM has to open its socket, and to answer a command.
const TO_LISTEN: Duration = Duration::from_secs(5);
const TO_ANSWER: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(20);
const MAX_ANSWER: usize = 1024;
/// HotSpot starts this thread only when it handles signals, and before any of the program's threads.
const SIGNAL_THREAD: &str = "Signal Dispatch";
const MAX_THREADS_BEFORE_IT: usize = 512;

/// A JVM that listens for commands.
pub struct Attached<'a> {
    process: &'a Process,
    socket: OwnedFd,
}

/// Fails unless `SIGQUIT` is certain to reach HotSpot's own handler. Any other process dies of it.
fn check_signal(process: &Process) -> Result<(), TrimRefusal> {
    let status = process.status().map_err(|_| TrimRefusal::Gone)?;
    let is_caught = status.sigcgt & 1 << (Signal::QUIT.as_raw() - 1) != 0;
    // Another program may have a JVM inside it, and a handler of its own.
    let is_launcher = process.link("exe").is_ok_and(|program| program.ends_with("/java"));
    let has_thread = || process.thread_names(MAX_THREADS_BEFORE_IT).iter().any(|name| name == SIGNAL_THREAD);
    if !(is_caught && is_launcher && has_thread()) {
        return Err(TrimRefusal::NoHandler);
    }
    Rights::own().to_trim().map_err(|_| TrimRefusal::NoRight)
}

/// Makes the JVM open its socket. Without the file, it would print its threads instead.
fn wake(process: &Process, pid: i32, find: impl Fn() -> Option<OwnedFd>) -> Result<OwnedFd, TrimRefusal> {
    check_signal(process)?;
    let tmp = process.root().and_then(|root| locate(root, Path::new("/tmp"), FileType::Directory));
    let (tmp, trigger) = (tmp.map_err(|_| TrimRefusal::NoTmp)?, format!(".attach_pid{pid}"));
    let create = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    if openat(&tmp, &trigger, create, Mode::RUSR).is_err_and(|error| error != Errno::EXIST) {
        return Err(TrimRefusal::NoTmp);
    }
    let deadline = Instant::now() + TO_LISTEN;
    let socket = process.signal(Signal::QUIT).map_err(|_| TrimRefusal::Gone).and_then(|()| {
        let mut attempts =
            std::iter::repeat_with(|| std::thread::sleep(POLL)).take_while(|()| Instant::now() < deadline);
        attempts.find_map(|()| find()).ok_or(TrimRefusal::NoAnswer)
    });
    _ = unlinkat(&tmp, &trigger, AtFlags::empty());
    socket
}

impl<'a> Attached<'a> {
    /// It signals the JVM only if that does not listen yet.
    pub fn to(process: &'a Process) -> Result<Self, TrimRefusal> {
        let pid = Self::pid_in_container(process)?;
        let socket = Self::find_socket(process, pid)
            .map_or_else(|| wake(process, pid, || Self::find_socket(process, pid)), Ok)?;
        Ok(Self { process, socket })
    }

    /// For a JVM that the agent has attached to before, and may not be able to identify now.
    pub fn without_signal(process: &'a Process) -> Result<Self, TrimRefusal> {
        let socket = Self::find_socket(process, Self::pid_in_container(process)?).ok_or(TrimRefusal::NoAnswer)?;
        Ok(Self { process, socket })
    }

    /// Fails for a process that could not answer.
    fn pid_in_container(process: &Process) -> Result<i32, TrimRefusal> {
        let status = process.status().map_err(|_| TrimRefusal::Gone)?;
        let own_users = std::fs::read_link("/proc/self/ns/user").unwrap_or_default();
        if status.state.starts_with(['T', 't']) {
            Err(TrimRefusal::Frozen)
        } else if process.link("ns/user").is_ok_and(|users| Path::new(&users) != own_users) {
            Err(TrimRefusal::UserNamespace)
        } else {
            Ok(status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid))
        }
    }

    fn find_socket(process: &Process, pid: i32) -> Option<OwnedFd> {
        locate(process.root().ok()?, Path::new(&format!("/tmp/.java_pid{pid}")), FileType::Socket).ok()
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let stream = UnixStream::from(socket);
        // That also bounds the wait for a listener that accepts nothing.
        stream.set_write_timeout(Some(TO_LISTEN))?;
        connect(&stream, &SocketAddrUnix::new(held_path(&self.socket))?)?;
        // The container chooses what lies at that path, and root must say nothing to any other listener.
        let is_jvm = sockopt::socket_peercred(&stream)?.pid.as_raw_pid() == self.process.id.pid;
        if is_jvm && self.process.exists() { Ok(stream) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    fn exchange(&self, request: &str) -> io::Result<String> {
        let mut stream = self.connect()?;
        stream.write_all(request.as_bytes())?;
        let deadline = Instant::now() + TO_ANSWER;
        let (mut answer, mut length) = ([0; MAX_ANSWER], 0);
        loop {
            // A timeout of nothing is an error, which ends an answer that only trickles.
            stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            match stream.read(&mut answer[length..])? {
                0 => return Ok(String::from_utf8_lossy(&answer[..length]).into_owned()),
                more => length += more,
            }
        }
    }

    /// Returns what the JVM prints.
    fn command(&self, name: &str, [first, second]: [&str; 2]) -> Result<String, TrimRefusal> {
        let answer = self.exchange(&format!("1\0{name}\0{first}\0{second}\0\0")).map_err(|_| TrimRefusal::NoAnswer)?;
        answer.strip_prefix("0\n").map(str::to_owned).ok_or(TrimRefusal::NoAnswer)
    }

    pub fn flag(&self, name: &str) -> Result<u8, TrimRefusal> {
        let printed = self.command("printflag", [name, ""])?;
        printed.trim().rsplit('=').next().and_then(|value| value.parse().ok()).ok_or(TrimRefusal::NoAnswer)
    }

    pub fn set_flag(&self, name: &str, value: u8) -> Result<(), TrimRefusal> {
        self.command("setflag", [name, &value.to_string()]).map(drop)
    }

    pub fn collect(&self) -> Result<(), TrimRefusal> {
        self.command("jcmd", ["GC.run", ""]).map(drop)
    }
}
