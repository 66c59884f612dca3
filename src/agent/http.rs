//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

use super::metrics::Metrics;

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

    fn is_alive(&self) -> bool {
        self.started.elapsed().as_secs() < self.last_beat.load(Relaxed) + STUCK_SECONDS
    }
}

fn answer(well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

pub fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> Arc<Health> {
    let health =
        Arc::new(Health { started: Instant::now(), last_beat: AtomicU64::new(0), ready: AtomicBool::new(false) });
    let alive = health.clone();
    let ready = health.clone();
    let scrape = async move || {
        let text = metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text)
    };
    let routes = Router::new()
        .route("/healthz", get(async move || answer(alive.is_alive(), "the loop is stuck\n")))
        .route("/readyz", get(async move || answer(ready.ready.load(Relaxed), "waiting for the first list of Pods\n")))
        .route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes).into_future());
    health
}
