//! Tells systemd the limits, because it writes its own idea of them at every reload.

mod connect;
mod private;
mod proxies;
#[cfg(test)]
mod tests;

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use zbus::blocking::Connection;
use zbus::zvariant::{Fd, Value};

use self::connect::Route;
use super::Error;
use crate::model::{Bytes, Limit, MilliCpu};

/// After a failure, calls fail at once for this long, so that a series of them does not wait one after another.
const PAUSE: Duration = Duration::from_secs(5);

/// Connects at the first call, and again after the connection is lost, unless a monitor does that.
#[derive(Debug, Default)]
pub struct Systemd {
    link: Mutex<Link>,
    monitored: AtomicBool,
    was_reached: AtomicBool,
}

/// The state of the connection to systemd.
#[derive(Debug, Default)]
enum Link {
    #[default]
    Untried,
    Up(Connection),
    Down {
        cause: String,
        since: Instant,
    },
}

impl Systemd {
    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn stop_connecting_on_demand(&self) {
        self.monitored.store(true, Relaxed);
    }

    pub(super) fn is_monitored(&self) -> bool {
        self.monitored.load(Relaxed)
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(&*self.link(), Link::Up(connection) if !connection.is_closed())
    }

    /// Whether a call would fail at once, because the monitor has no connection.
    pub(super) fn is_off(&self) -> bool {
        self.is_monitored() && !self.is_connected()
    }

    /// Whether the monitor has never had a connection, so that none is to be expected.
    pub(super) fn is_absent(&self) -> bool {
        self.is_monitored() && !self.was_reached.load(Relaxed)
    }

    /// Blocks for up to a few seconds on each route.
    pub fn connect(&self) -> Result<Route, Error> {
        match connect::connect(Path::new("/run")) {
            Ok((connection, route)) => {
                *self.link() = Link::Up(connection);
                self.was_reached.store(true, Relaxed);
                Ok(route)
            }
            Err(cause) => {
                let error = Error::Systemd(format!("cannot reach systemd over D-Bus: {cause}"));
                *self.link() = Link::Down { cause, since: Instant::now() };
                Err(error)
            }
        }
    }

    /// Drops the connection if systemd does not answer on it.
    pub(super) fn ping(&self) {
        if let Err(error) = self.call(|connection| proxies::peer(connection)?.ping()) {
            self.lose_link(&error);
        }
    }

    fn lose_link(&self, error: &zbus::Error) {
        *self.link() = Link::Down { cause: error.to_string(), since: Instant::now() };
    }

    fn connection(&self) -> Result<Connection, String> {
        let is_pausing = matches!(&*self.link(), Link::Down { since, .. } if since.elapsed() < PAUSE);
        if !self.is_monitored() && !self.is_connected() && !is_pausing {
            // The link holds the cause of a failure.
            drop(self.connect());
        }
        match &*self.link() {
            Link::Up(connection) => Ok(connection.clone()),
            Link::Down { cause, .. } => Err(cause.clone()),
            Link::Untried => Err("there is no connection yet".into()),
        }
    }

    /// Drops the connection if it breaks or times out during the calls.
    fn call<T>(&self, calls: impl FnOnce(&Connection) -> zbus::Result<T>) -> zbus::Result<T> {
        let connection = self.connection().map_err(zbus::Error::Failure)?;
        let reply = calls(&connection);
        if let Err(error @ zbus::Error::InputOutput(_)) = &reply {
            self.lose_link(error);
        }
        reply
    }

    pub fn version(&self) -> Result<String, Error> {
        self.call(|connection| proxies::manager(connection)?.version())
            .map_err(|error| Error::Systemd(format!("cannot reach systemd over D-Bus: {error}")))
    }

    /// In one call, since systemd rewrites every file of a unit when one property changes.
    pub fn set_limits(
        &self,
        unit: &str,
        cpu: Option<Limit<MilliCpu>>,
        memory: Option<Limit<Bytes>>,
    ) -> Result<(), Error> {
        // Rounded up as runc does: some versions of systemd would round down at the next reload.
        let quota = |cpu: MilliCpu| cpu.rounded_up(MilliCpu::STEP).0.saturating_mul(1000);
        let cpu = cpu.map(|cpu| ("CPUQuotaPerSecUSec", Value::from(cpu.finite().map_or(u64::MAX, quota))));
        let memory = memory.map(|memory| ("MemoryMax", Value::from(memory.finite().map_or(u64::MAX, |bytes| bytes.0))));
        let properties: Vec<_> = memory.into_iter().chain(cpu).collect();
        match self.call(|connection| proxies::manager(connection)?.set_unit_properties(unit, true, &properties)) {
            Err(error) if !is_no_such_unit(&error) => {
                Err(Error::Systemd(format!("cannot tell systemd about {unit}: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Starts a transient service, with no capabilities, whose input and output is `socket`.
    pub(super) fn start_service(
        &self,
        unit: &str,
        description: &str,
        command: &[String],
        socket: BorrowedFd,
    ) -> Result<(), Error> {
        // `$$` is systemd's way to write `$`.
        let arguments: Vec<_> = command.iter().map(|argument| argument.replace('$', "$$")).collect();
        let program = command.first().cloned().unwrap_or_default();
        let properties = [
            ("Description", Value::from(description)),
            ("ExecStart", Value::from(vec![(program, arguments, false)])),
            ("StandardInputFileDescriptor", Value::from(Fd::from(socket))),
            ("StandardOutputFileDescriptor", Value::from(Fd::from(socket))),
            ("StandardError", Value::from("null")),
            ("CapabilityBoundingSet", Value::from(0_u64)),
            ("NoNewPrivileges", Value::from(true)),
            ("CollectMode", Value::from("inactive-or-failed")),
        ];
        let reply =
            self.call(|connection| proxies::manager(connection)?.start_transient_unit(unit, "fail", &properties, &[]));
        reply.map(drop).map_err(|error| Error::Systemd(format!("cannot start {unit}: {error}")))
    }

    /// The cgroup of a running unit, below the cgroup root.
    pub fn control_group(&self, unit: &str) -> Result<Option<String>, Error> {
        match self.call(|connection| proxies::unit(connection, unit)?.control_group()) {
            Ok(path) => Ok(Some(path.trim_start_matches('/').to_owned()).filter(|path| !path.is_empty())),
            Err(error) if is_no_such_unit(&error) => Ok(None),
            Err(error) => Err(Error::Systemd(format!("cannot ask systemd about {unit}: {error}"))),
        }
    }
}

fn is_no_such_unit(error: &zbus::Error) -> bool {
    matches!(error, zbus::Error::MethodError(name, ..) if name.as_str() == "org.freedesktop.systemd1.NoSuchUnit")
}
