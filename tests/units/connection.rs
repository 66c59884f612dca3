//! How the plugin finds its cluster, against mocks on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{fs, io, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

/// An API server with no Pods. It is an HTTP and a SOCKS proxy too, whose every tunnel leads to itself.
struct Mock {
    address: String,
    heard: Receiver<String>,
}

impl Mock {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (log, heard) = mpsc::channel();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream, &log)));
        Self { address, heard }
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    #[track_caller]
    fn has_heard(&self, lines: &[&str]) {
        let heard: String = self.heard.try_iter().collect();
        assert!(lines.iter().all(|line| heard.contains(line)), "{lines:?} are not all in: {heard}");
    }
}

fn serve(mut stream: &TcpStream, log: &Sender<String>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        match reader.fill_buf()?.first() {
            Some(5) => {
                reader.read_exact(&mut [0; 3])?;
                stream.write_all(&[5, 0])?;
                let mut start = [0; 5];
                reader.read_exact(&mut start)?;
                let mut target = vec![0; usize::from(start[4]) + 2];
                reader.read_exact(&mut target)?;
                _ = log.send(format!("socks {}", String::from_utf8_lossy(&target)));
                stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
            }
            Some(b'A'..=b'Z') => {
                let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                _ = log.send(head.to_lowercase());
                if head.starts_with("CONNECT") {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                } else {
                    let body = r#"{"metadata": {}, "items": []}"#;
                    return write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
                }
            }
            // The end, or TLS.
            _ => return Ok(()),
        }
    }
}

fn kubeconfig(cluster: &Value) -> Value {
    json!({
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "ann", "namespace": "shop"}}],
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "ann", "user": {"token": "anns"}}, {"name": "bob", "user": {"token": "bobs"}}],
    })
}

/// Runs `kubectl resize status` beside the kubeconfigs `main` and `blank`. An error is what it printed.
fn status(config: &Value, variables: &[(&str, &str)], flags: &str) -> Result<(), String> {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("main"), config.to_string()).unwrap();
    fs::write(home.path().join("blank"), "current-context: \"\"\n").unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-resize"))
        .current_dir(&home)
        .env_clear()
        .env("HOME", home.path())
        .env("KUBECONFIG", "main")
        .envs(variables.iter().copied())
        .arg("status")
        .args(flags.split_whitespace())
        .output()
        .unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

#[test]
fn a_missing_file_or_an_empty_entry_in_kubeconfig_is_passed_over() {
    let api = Mock::start();
    let config = kubeconfig(&json!({"server": api.url()}));
    let list = std::env::join_paths(["", "missing", "blank", "", "main"]).unwrap();
    status(&config, &[("KUBECONFIG", list.to_str().unwrap())], "").unwrap();
    api.has_heard(&["/namespaces/shop/pods", "bearer anns"]);
    assert!(status(&config, &[("KUBECONFIG", "missing")], "").unwrap_err().contains("no usable kubeconfig"));
    assert!(status(&config, &[], "--kubeconfig missing").unwrap_err().contains("check --kubeconfig"));
}

#[test]
fn flags_choose_the_cluster_and_the_identity() {
    let (first, second) = (Mock::start(), Mock::start());
    let mut config = kubeconfig(&json!({"server": first.url()}));
    config["clusters"].as_array_mut().unwrap().push(json!({"name": "other", "cluster": {"server": second.url()}}));

    status(&config, &[], "--as eve --as-group dev --as-group ops --as-uid 7").unwrap();
    first.has_heard(&[
        "impersonate-user: eve",
        "impersonate-group: dev",
        "impersonate-group: ops",
        "impersonate-uid: 7",
    ]);
    status(&config, &[], "--cluster other --user bob").unwrap();
    second.has_heard(&["bearer bobs"]);
    status(&config, &[("KUBECONFIG", "missing")], &format!("-s {} --token mine", second.url())).unwrap();
    second.has_heard(&["/namespaces/default/pods", "bearer mine"]);

    for (flags, words) in [("--as-group dev", "add --as"), ("--user x", "no user"), ("--cluster x", "no cluster")] {
        assert!(status(&config, &[], flags).unwrap_err().contains(words), "{flags}");
    }
}

#[test]
fn the_environments_proxy_is_used_with_or_without_a_scheme() {
    let proxy = Mock::start();
    let plain = kubeconfig(&json!({"server": "http://api.invalid:8080"}));
    status(&plain, &[("http_proxy", &proxy.address), ("NO_PROXY", "other.invalid,")], "").unwrap();
    proxy.has_heard(&["connect api.invalid:8080", "/namespaces/shop/pods"]);

    // The mock speaks no TLS, so the command gets only as far as the tunnel.
    let secure = kubeconfig(&json!({"server": "https://api.invalid:6443", "insecure-skip-tls-verify": true}));
    let said = status(&secure, &[("HTTPS_PROXY", &format!("http://me:secret@{}", proxy.address))], "").unwrap_err();
    proxy.has_heard(&["connect api.invalid:6443", "proxy-authorization: basic"]);
    assert!(said.contains("cannot reach") && !said.contains("secret"), "{said}");
}

#[test]
fn loopback_is_reached_with_no_proxy() {
    let (api, proxy) = (Mock::start(), Mock::start());
    let variables = [("HTTP_PROXY", &*proxy.address), ("HTTPS_PROXY", &*proxy.address)];
    status(&kubeconfig(&json!({"server": api.url()})), &variables, "").unwrap();
    api.has_heard(&["/namespaces/shop/pods"]);
    assert_eq!(proxy.heard.try_iter().count(), 0);
}

#[test]
fn a_proxy_url_is_used_whatever_the_environment_says() {
    let proxy = Mock::start();
    for (scheme, tunnel) in [("http", "connect api.invalid"), ("socks5", "socks api.invalid")] {
        let cluster =
            json!({"server": "http://api.invalid:8080", "proxy-url": format!("{scheme}://{}", proxy.address)});
        status(&kubeconfig(&cluster), &[("NO_PROXY", "*")], "").unwrap();
        proxy.has_heard(&[tunnel, "/namespaces/shop/pods"]);
    }
}
