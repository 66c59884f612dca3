//! The calls, against a mock of systemd's private socket in a temporary directory.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::pin::pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use async_io::Async;
use futures::StreamExt;
use futures::future::select;
use zbus::connection::Builder;
use zbus::zvariant::{ObjectPath, OwnedValue};
use zbus::{Message, MessageStream};

use super::*;
use crate::model::{Limit, MilliCpu};

const ON_MANAGER: &str = "/org/freedesktop/systemd1 org.freedesktop.systemd1.Manager";

/// `None` hangs up.
fn answer(call: &Message) -> Option<Message> {
    let header = call.header();
    let body = call.body();
    let names = |unit: &str| body.data().windows(unit.len()).any(|bytes| bytes == unit.as_bytes());
    if names("fatal.") {
        return None;
    }
    if names("missing.") {
        let error = Message::error(&header, "org.freedesktop.systemd1.NoSuchUnit").unwrap();
        return Some(error.build(&"not loaded").unwrap());
    }
    let reply = Message::method_return(&header).unwrap();
    let reply = match header.member().unwrap().as_str() {
        "GetUnit" | "StartTransientUnit" => reply.build(&ObjectPath::try_from("/object").unwrap()),
        "Get" => {
            let (interface, property): (&str, &str) = body.deserialize().unwrap();
            reply.build(&Value::from(format!("/{interface}/{property}")))
        }
        _ => reply.build(&()),
    };
    Some(reply.unwrap())
}

async fn serve(socket: UnixStream, log: Sender<Message>) {
    let builder = Builder::socket(Async::new(socket).unwrap()).server(zbus::Guid::generate()).unwrap().p2p();
    // Its own executor could read the first call, and drop it, before there is a stream.
    let connection = builder.internal_executor(false).build().await.unwrap();
    let mut stream = MessageStream::from(&connection);
    let reading = async {
        loop {
            connection.executor().tick().await;
        }
    };
    let answering = async {
        while let Some(Ok(call)) = stream.next().await {
            let Some(reply) = answer(&call) else { break };
            log.send(call).unwrap();
            connection.send(&reply).await.unwrap();
        }
    };
    select(pin!(reading), pin!(answering)).await;
    drop(connection.close().await);
}

/// A connection to the mock, and the calls that it gets after the one that checks the rights.
fn connected() -> (Systemd, Receiver<Message>) {
    let run = tempfile::tempdir().unwrap();
    fs::create_dir_all(run.path().join("systemd/system")).unwrap();
    let listener = UnixListener::bind(run.path().join("systemd/private")).unwrap();
    let (log, calls) = channel();
    thread::spawn(move || async_io::block_on(serve(listener.accept().unwrap().0, log)));

    let (connection, route) = connect::connect(run.path()).unwrap();
    assert_eq!(route, Route::PrivateSocket);
    assert_eq!(summaries(&calls), [format!("{ON_MANAGER}.SetUnitProperties sba(sv)")]);
    let systemd = Systemd::default();
    // Otherwise a lost connection would be made anew, to this machine's systemd.
    systemd.stop_connecting_on_demand();
    *systemd.link() = Link::Up(connection);
    (systemd, calls)
}

fn summary(call: &Message) -> String {
    let header = call.header();
    assert_eq!(header.destination().unwrap().as_str(), "org.freedesktop.systemd1");
    let path = header.path().unwrap();
    let interface = header.interface().unwrap();
    let member = header.member().unwrap();
    format!("{path} {interface}.{member} {}", header.signature().to_string_no_parens())
}

fn summaries(calls: &Receiver<Message>) -> Vec<String> {
    calls.try_iter().map(|call| summary(&call)).collect()
}

#[test]
fn both_limits_go_in_one_call() {
    let (systemd, calls) = connected();
    systemd.set_limits("db.scope", Some(Limit::At(MilliCpu(255))), Some(Limit::Unlimited)).unwrap();
    let call = calls.try_recv().unwrap();
    let properties = vec![("MemoryMax".into(), u64::MAX.into()), ("CPUQuotaPerSecUSec".into(), 260_000_u64.into())];
    let sent: (String, bool, Vec<(String, OwnedValue)>) = call.body().deserialize().unwrap();
    assert_eq!(sent, ("db.scope".into(), true, properties));
    assert_eq!(summary(&call), format!("{ON_MANAGER}.SetUnitProperties sba(sv)"));
    assert_eq!(summaries(&calls), [""; 0]);
}

#[test]
fn a_property_takes_one_call_and_so_does_a_ping() {
    let (systemd, calls) = connected();
    assert_eq!(systemd.version().unwrap(), "/org.freedesktop.systemd1.Manager/Version");
    systemd.ping();
    assert!(systemd.is_connected());
    let get = "/org/freedesktop/systemd1 org.freedesktop.DBus.Properties.Get ss";
    assert_eq!(summaries(&calls), [get, "/org/freedesktop/systemd1 org.freedesktop.DBus.Peer.Ping "]);
}

#[test]
fn each_kind_of_unit_is_asked_for_its_cgroup_in_its_own_interface() {
    let (systemd, calls) = connected();
    for (unit, kind) in [("a.service", "Service"), ("a.scope", "Scope"), ("a.slice", "Slice")] {
        let cgroup = systemd.control_group(unit).unwrap();
        assert_eq!(cgroup, Some(format!("org.freedesktop.systemd1.{kind}/ControlGroup")));
        let get = "/object org.freedesktop.DBus.Properties.Get ss".to_owned();
        assert_eq!(summaries(&calls), [format!("{ON_MANAGER}.GetUnit s"), get]);
    }
}

#[test]
fn a_service_is_started_with_its_socket() {
    let (systemd, calls) = connected();
    let (socket, _other_end) = UnixStream::pair().unwrap();
    systemd.start_service("a.service", "A", &["/bin/true".into()], socket.as_fd()).unwrap();
    let call = calls.try_recv().unwrap();
    assert_eq!(summary(&call), format!("{ON_MANAGER}.StartTransientUnit ssa(sv)a(sa(sv))"));
    assert!(!call.data().fds().is_empty());
}

#[test]
fn a_missing_unit_is_no_error() {
    let (systemd, _calls) = connected();
    assert_eq!(systemd.control_group("missing.service").unwrap(), None);
    systemd.set_limits("missing.scope", None, Some(Limit::Unlimited)).unwrap();
    assert!(systemd.is_connected());
}

#[test]
fn a_hang_up_loses_the_link() {
    let (systemd, _calls) = connected();
    systemd.set_limits("fatal.scope", None, Some(Limit::Unlimited)).unwrap_err();
    assert!(matches!(*systemd.link(), Link::Down { .. }));
}
