//! Makes temporary settings lapse when the agent dies or hangs.
//!
//! The *minder* is a transient systemd service that runs `script.sh`, and reads from a socket whose other end only the
//! agent holds. The agent tells it each setting before writing it. When the socket closes, or stays silent for as long
//! as a lease lasts, the minder puts all original values back and exits.
//!
//! A line is a key, a cgroup's slot, and a text. `cgroup` and `child` give directories, `values` the settings, and
//! `lapse` undoes those of one slot. The script evaluates only keys and slots, because a tenant may name a child.

mod lease;
mod service;
#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use self::lease::Lease;
pub use self::service::probe;
use super::Error;
use super::systemd::Systemd;
use crate::model::LEASE;

/// The minder hears from the agent no more often than this, unless a setting changes.
const RENEWAL: Duration = Duration::from_secs(2);

/// One cgroup's place among the script's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Free,
    /// Since its lease was last renewed.
    Held(Instant),
    /// Its settings are undone, and its holder has yet to hear of that.
    Lapsed,
}

/// A running minder. No call waits for it, because the agent's loop makes most of them.
#[derive(Clone, Debug)]
pub struct Minder(Arc<Mutex<Channel>>);

#[derive(Debug)]
struct Channel {
    /// `None` once the minder has ended.
    socket: Option<UnixStream>,
    /// What the socket has had no room for, because the minder is behind with its reading.
    unsent: Vec<u8>,
    sent_at: Instant,
    slots: Vec<Slot>,
}

impl Minder {
    /// Returns once the service runs.
    pub fn start(systemd: &Systemd) -> Result<Self, Error> {
        Self::behind(service::start(systemd, LEASE)?).map_err(|cause| service::failed(&cause))
    }

    pub fn behind(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let channel = Channel { socket: Some(socket), unsent: Vec::new(), sent_at: Instant::now(), slots: Vec::new() };
        Ok(Self(Arc::new(Mutex::new(channel))))
    }

    fn channel(&self) -> MutexGuard<'_, Channel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the leases that have run out, and fails if it has ended itself. While a lease is held, only renewals keep it
    /// running, so that it outlasts no hung holder.
    pub fn tend(&self, now: Instant) -> Result<(), Error> {
        let mut channel = self.channel();
        let is_idle = channel.slots.iter().all(|slot| !matches!(slot, Slot::Held(_)));
        channel.tend(is_idle, now)
    }

    /// Whether it has taken all that it was sent. One that has not must not be given more.
    pub fn is_ready(&self) -> bool {
        let mut channel = self.channel();
        channel.tend(false, Instant::now()).is_ok() && channel.unsent.is_empty()
    }
}

impl Channel {
    fn tend(&mut self, keeps_it_running: bool, now: Instant) -> Result<(), Error> {
        let too_early = now.checked_sub(LEASE);
        for index in 0..self.slots.len() {
            if matches!(self.slots[index], Slot::Held(renewed) if Some(renewed) <= too_early) {
                self.slots[index] = Slot::Lapsed;
                self.queue("lapse", index, b"");
            }
        }
        if keeps_it_running && self.unsent.is_empty() && now.duration_since(self.sent_at) >= RENEWAL {
            self.unsent.push(b'\n');
        }
        self.send(now)
    }

    /// No text has a line break: the kernel allows none in a cgroup's name.
    fn queue(&mut self, key: &str, slot: usize, text: &[u8]) {
        self.unsent.extend([format!("{key} {slot} ").as_bytes(), text, b"\n"].concat());
    }

    /// As much as the socket takes. A minder that has not had all for a whole lease counts as ended.
    fn send(&mut self, now: Instant) -> Result<(), Error> {
        // systemd keeps the other end open for a moment after the service has ended, so a write would not show it.
        let is_in_time = now.duration_since(self.sent_at) < LEASE;
        let written = match self.socket.as_mut().filter(|_| is_in_time) {
            Some(_) if self.unsent.is_empty() => return Ok(()),
            Some(socket) => socket.write(&self.unsent),
            None => Err(io::Error::other("it has ended")),
        };
        match written {
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Err(cause) => {
                self.unsent = Vec::new();
                // It fails if the other end is closed already.
                _ = self.socket.take().map(|socket| socket.shutdown(Shutdown::Write));
                return Err(service::failed(&cause));
            }
        }
        if self.unsent.is_empty() {
            self.sent_at = now;
        }
        Ok(())
    }
}
