//! The parts of systemd's D-Bus API that the agent calls.
//!
//! No proxy caches properties: a cache would subscribe to signals and fetch every property, which costs more calls.

use zbus::blocking::Connection;
use zbus::blocking::fdo::PeerProxy;
use zbus::proxy::CacheProperties;
use zbus::zvariant::{OwnedObjectPath, Value};

/// A unit's property, and its new value.
pub type Property<'a> = (&'a str, Value<'a>);

/// systemd itself.
#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
pub trait Manager {
    /// Fails unless the unit is loaded.
    fn get_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;

    /// With `runtime`, the change lasts until the next boot.
    fn set_unit_properties(&self, name: &str, runtime: bool, properties: &[Property<'_>]) -> zbus::Result<()>;

    /// Returns the job that starts the unit.
    fn start_transient_unit(
        &self,
        name: &str,
        mode: &str,
        properties: &[Property<'_>],
        other_units: &[(&str, &[Property<'_>])],
    ) -> zbus::Result<OwnedObjectPath>;

    /// Such as `257.4-1`.
    #[zbus(property(emits_changed_signal = "false"))]
    fn version(&self) -> zbus::Result<String>;
}

/// A unit that has a cgroup. Scopes and slices have the same property, each in an interface of its own.
#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Service",
    default_service = "org.freedesktop.systemd1",
    gen_async = false
)]
pub trait Unit {
    /// Empty unless the unit runs.
    #[zbus(property(emits_changed_signal = "false"))]
    fn control_group(&self) -> zbus::Result<String>;
}

pub fn manager(connection: &Connection) -> zbus::Result<ManagerProxyBlocking<'static>> {
    ManagerProxyBlocking::builder(connection).cache_properties(CacheProperties::No).build()
}

pub async fn async_manager(connection: &zbus::Connection) -> zbus::Result<ManagerProxy<'static>> {
    ManagerProxy::builder(connection).cache_properties(CacheProperties::No).build().await
}

/// The manager, through the interface that answers pings.
pub fn peer(connection: &Connection) -> zbus::Result<PeerProxy<'static>> {
    PeerProxy::builder(connection)
        .destination("org.freedesktop.systemd1")?
        .path("/org/freedesktop/systemd1")?
        .cache_properties(CacheProperties::No)
        .build()
}

/// Asks the manager where the unit is.
pub fn unit(connection: &Connection, name: &str) -> zbus::Result<UnitProxy<'static>> {
    let path = manager(connection)?.get_unit(name)?;
    let interface = match name.rsplit('.').next() {
        Some("scope") => "org.freedesktop.systemd1.Scope",
        Some("slice") => "org.freedesktop.systemd1.Slice",
        _ => "org.freedesktop.systemd1.Service",
    };
    UnitProxy::builder(connection).path(path)?.interface(interface)?.cache_properties(CacheProperties::No).build()
}
