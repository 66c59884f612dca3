//! `/healthz`, `/readyz` and `/metrics`.

use std::net::{AddrParseError, IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

/// The loop beats far more often than this.
const STUCK_SECONDS: u64 = 60;
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What the loop has told `/healthz` and `/readyz`.
pub struct Health {
    started: Instant,
    last_beat: AtomicU64,
    ready: AtomicBool,
}

impl Health {
    pub fn beat(&self) {
        self.last_beat.store(self.started.elapsed().as_secs(), Relaxed);
    }

    /// True the first time.
    pub fn become_ready(&self) -> bool {
        !self.ready.swap(true, Relaxed)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.ready.store(is_ready, Relaxed);
    }

    fn is_alive(&self) -> bool {
        self.started.elapsed().as_secs() < self.last_beat.load(Relaxed) + STUCK_SECONDS
    }
}

fn answer(well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

/// Reads the value of `--listen`.
pub fn address<const DEFAULT_PORT: u16>(input: &str) -> Result<SocketAddr, AddrParseError> {
    input.parse().or_else(|_| input.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, DEFAULT_PORT)))
}

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}; choose another --listen"))
}

pub fn serve(
    listener: TcpListener,
    metrics: impl Fn() -> Result<String, std::fmt::Error> + Clone + Send + Sync + 'static,
) -> Arc<Health> {
    let health =
        Arc::new(Health { started: Instant::now(), last_beat: AtomicU64::new(0), ready: AtomicBool::new(false) });
    let alive = health.clone();
    let ready = health.clone();
    let scrape = async move || {
        let text = metrics().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text)
    };
    let routes = Router::new()
        .route("/healthz", get(async move || answer(alive.is_alive(), "the loop is stuck\n")))
        .route("/readyz", get(async move || answer(ready.ready.load(Relaxed), "waiting for the first list of Pods\n")))
        .route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes).into_future());
    health
}
