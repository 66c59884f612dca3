//! The ways to systemd: the system bus, and then its private socket.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use async_io::{Async, Timer};
use futures::future::{Either, select};
use zbus::blocking::Connection;
use zbus::connection::Builder;

use super::{private, proxies};

/// For a connection to be made, and for each call on it.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A socket on which systemd can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Route {
    #[strum(to_string = "the system bus")]
    SystemBus,
    /// It speaks D-Bus with no broker, and only to root.
    #[strum(to_string = "its private socket")]
    PrivateSocket,
}

impl Route {
    /// The bus's usual address goes through `/var/run`, which the agent's image does not have.
    fn socket(self) -> &'static str {
        match self {
            Self::SystemBus => "dbus/system_bus_socket",
            Self::PrivateSocket => "systemd/private",
        }
    }
}

/// Takes the first route on which systemd lets the agent change units. `run` is the `/run` directory.
pub fn connect(run: &Path) -> Result<(Connection, Route), String> {
    // A node without systemd may have a stand-in for the bus, whose one place is meant for the kubelet.
    if run.join("systemd").is_dir() && !run.join("systemd/system").is_dir() {
        return Err("the node does not run systemd".into());
    }
    let mut causes = Vec::new();
    for route in [Route::SystemBus, Route::PrivateSocket] {
        let socket = run.join(route.socket());
        match within(TIMEOUT, open(&socket, route)) {
            Ok(connection) => return Ok((connection.into(), route)),
            Err(cause) => causes.push(format!("{}: {cause}", socket.display())),
        }
    }
    Err(causes.join("; "))
}

async fn open(socket: &Path, route: Route) -> zbus::Result<zbus::Connection> {
    let stream = Async::<UnixStream>::connect(socket).await?;
    let builder = match route {
        Route::SystemBus => Builder::socket(stream),
        Route::PrivateSocket => Builder::socket(private::readable(stream)).p2p(),
    };
    let connection = builder.method_timeout(TIMEOUT).build().await?;
    // A change of no property passes the same checks of rights as a real one.
    proxies::async_manager(&connection).await?.set_unit_properties("-.slice", true, &[]).await?;
    Ok(connection)
}

/// The handshake has no timeout of its own. Dropping it closes the socket, and leaves no thread behind.
fn within<T>(limit: Duration, attempt: impl Future<Output = zbus::Result<T>>) -> zbus::Result<T> {
    match async_io::block_on(select(pin!(attempt), Timer::after(limit))) {
        Either::Left((result, _)) => result,
        Either::Right(_) => Err(io::Error::new(io::ErrorKind::TimedOut, "no answer").into()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Read;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn run_directory(directories: &[&str]) -> tempfile::TempDir {
        let run = tempfile::tempdir().unwrap();
        for directory in directories {
            fs::create_dir_all(run.path().join(directory)).unwrap();
        }
        run
    }

    #[test]
    fn the_error_names_each_socket_that_was_tried() {
        let run = run_directory(&["systemd/system"]);
        let cause = connect(run.path()).unwrap_err();
        assert!(cause.contains("dbus/system_bus_socket") && cause.contains("systemd/private"), "{cause}");
    }

    #[test]
    fn the_bus_of_a_node_without_systemd_is_left_alone() {
        let run = run_directory(&["systemd", "dbus"]);
        let bus = UnixListener::bind(run.path().join(Route::SystemBus.socket())).unwrap();
        assert_eq!(connect(run.path()).unwrap_err(), "the node does not run systemd");
        bus.set_nonblocking(true).unwrap();
        assert_eq!(bus.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }

    #[test]
    fn an_attempt_on_a_socket_that_never_answers_ends_and_closes_its_end() {
        let run = run_directory(&[]);
        let socket = run.path().join("mute");
        let mute = UnixListener::bind(&socket).unwrap();
        let error = within(Duration::from_millis(50), open(&socket, Route::SystemBus)).unwrap_err();
        assert!(error.to_string().contains("no answer"), "{error}");
        let (mut accepted, _) = mute.accept().unwrap();
        accepted.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        accepted.read_to_end(&mut Vec::new()).expect("the other end is closed");
    }
}
