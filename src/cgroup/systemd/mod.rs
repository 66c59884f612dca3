//! Tells systemd the limits, because it writes its own idea of them at every reload.

mod connect;
mod private;

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use zbus::blocking::Connection;
use zbus::zvariant::{DynamicType, Fd, OwnedObjectPath, OwnedValue, Value};

use self::connect::Route;
use super::Error;
use crate::model::{Bytes, Limit, MilliCpu};

const SERVICE: &str = "org.freedesktop.systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
/// After a failure, calls fail at once for this long, so that a series of them does not wait one after another.
const PAUSE: Duration = Duration::from_secs(5);

/// Connects at the first call, and again after the connection is lost, unless a monitor does that.
#[derive(Debug, Default)]
pub struct Systemd {
    link: Mutex<Link>,
    monitored: AtomicBool,
    was_reached: AtomicBool,
}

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
    pub(crate) fn connect(&self) -> Result<Route, Error> {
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
        if let Err(error) = self.call(MANAGER_PATH, "org.freedesktop.DBus.Peer", "Ping", &()) {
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

    fn call<B>(&self, path: &str, interface: &str, method: &str, body: &B) -> zbus::Result<zbus::Message>
    where
        B: serde::Serialize + DynamicType,
    {
        let connection = self.connection().map_err(zbus::Error::Failure)?;
        let reply = connection.call_method(Some(SERVICE), path, Some(interface), method, body);
        if let Err(error @ zbus::Error::InputOutput(_)) = &reply {
            self.lose_link(error);
        }
        reply
    }

    fn manager<B: serde::Serialize + DynamicType>(&self, method: &str, body: &B) -> zbus::Result<zbus::Message> {
        self.call(MANAGER_PATH, MANAGER, method, body)
    }

    fn property(&self, path: &str, interface: &str, name: &str) -> zbus::Result<String> {
        let reply = self.call(path, "org.freedesktop.DBus.Properties", "Get", &(interface, name))?;
        Ok(reply.body().deserialize::<OwnedValue>()?.try_into()?)
    }

    pub fn version(&self) -> Result<String, Error> {
        self.property(MANAGER_PATH, MANAGER, "Version")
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
        match self.manager("SetUnitProperties", &(unit, true, properties)) {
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
        let properties = vec![
            ("Description", Value::from(description)),
            ("ExecStart", Value::from(vec![(program, arguments, false)])),
            ("StandardInputFileDescriptor", Value::from(Fd::from(socket))),
            ("StandardOutputFileDescriptor", Value::from(Fd::from(socket))),
            ("StandardError", Value::from("null")),
            ("CapabilityBoundingSet", Value::from(0_u64)),
            ("NoNewPrivileges", Value::from(true)),
            ("CollectMode", Value::from("inactive-or-failed")),
        ];
        let no_others: Vec<(&str, Vec<(&str, Value)>)> = Vec::new();
        let reply = self.manager("StartTransientUnit", &(unit, "fail", properties, no_others));
        reply.map(drop).map_err(|error| Error::Systemd(format!("cannot start {unit}: {error}")))
    }

    /// The cgroup of a running unit, below the cgroup root.
    pub fn control_group(&self, unit: &str) -> Result<Option<String>, Error> {
        let ask = || {
            let path: OwnedObjectPath = self.manager("GetUnit", &(unit,))?.body().deserialize()?;
            let interface = match unit.rsplit('.').next() {
                Some("scope") => "org.freedesktop.systemd1.Scope",
                Some("slice") => "org.freedesktop.systemd1.Slice",
                _ => "org.freedesktop.systemd1.Service",
            };
            self.property(&path, interface, "ControlGroup")
        };
        match ask() {
            Ok(path) => Ok(Some(path.trim_start_matches('/').to_owned()).filter(|path| !path.is_empty())),
            Err(error) if is_no_such_unit(&error) => Ok(None),
            Err(error) => Err(Error::Systemd(format!("cannot ask systemd about {unit}: {error}"))),
        }
    }
}

fn is_no_such_unit(error: &zbus::Error) -> bool {
    matches!(error, zbus::Error::MethodError(name, ..) if name.as_str() == "org.freedesktop.systemd1.NoSuchUnit")
}
