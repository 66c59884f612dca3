//! Tells systemd the limits, because it writes its own idea of them at every reload.

use std::os::fd::BorrowedFd;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use zbus::blocking::Connection;
use zbus::blocking::connection::Builder;
use zbus::zvariant::{DynamicType, Fd, OwnedObjectPath, OwnedValue, Value};

use super::Error;
use crate::model::{Bytes, Limit, MilliCpu};

const SERVICE: &str = "org.freedesktop.systemd1";
/// The default address goes through `/var/run`, which the agent's image does not have.
const BUS: &str = "unix:path=/run/dbus/system_bus_socket";
const TIMEOUT: Duration = Duration::from_secs(5);

/// Connects at the first call, and again after the bus has gone away.
#[derive(Debug, Default)]
pub struct Systemd(Mutex<Option<Connection>>);

impl Systemd {
    fn call<B>(&self, path: &str, interface: &str, method: &str, body: &B) -> zbus::Result<zbus::Message>
    where
        B: serde::Serialize + DynamicType,
    {
        let slot = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let send = |connection: &Connection| connection.call_method(Some(SERVICE), path, Some(interface), method, body);
        let known = slot().clone();
        match known.as_ref().map(send) {
            Some(Err(zbus::Error::InputOutput(cause))) if cause.kind() != std::io::ErrorKind::TimedOut => {}
            Some(reply) => return reply,
            None => {}
        }
        *slot() = None;
        let connection = connect()?;
        *slot() = Some(connection.clone());
        send(&connection)
    }

    fn manager<B: serde::Serialize + DynamicType>(&self, method: &str, body: &B) -> zbus::Result<zbus::Message> {
        self.call("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", method, body)
    }

    fn property(&self, path: &str, interface: &str, name: &str) -> zbus::Result<String> {
        let reply = self.call(path, "org.freedesktop.DBus.Properties", "Get", &(interface, name))?;
        Ok(reply.body().deserialize::<OwnedValue>()?.try_into()?)
    }

    pub fn version(&self) -> Result<String, Error> {
        self.property("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "Version")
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
        command: &[&str; 4],
        socket: BorrowedFd,
    ) -> Result<(), Error> {
        let properties = vec![
            ("Description", Value::from(description)),
            ("ExecStart", Value::from(vec![(command[0], command.to_vec(), false)])),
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

/// On a thread of its own, because the handshake with a bus that hangs has no timeout.
fn connect() -> zbus::Result<Connection> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(Builder::address(BUS).and_then(|bus| bus.method_timeout(TIMEOUT).build())))?;
    receiver.recv_timeout(TIMEOUT).map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))?
}

fn is_no_such_unit(error: &zbus::Error) -> bool {
    matches!(error, zbus::Error::MethodError(name, ..) if name.as_str() == "org.freedesktop.systemd1.NoSuchUnit")
}
