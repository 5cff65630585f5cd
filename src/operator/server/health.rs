//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use http::StatusCode;

use super::{Handler, Request, Response, Session, Shutdown, respond};
use crate::{
    base::{Gap, Gaps, SyncState, text::join},
    crd,
    metrics::{self, Registry},
    operator::controller::Shared,
    snapshot::{Kind, NAMESPACES, RBAC, Scope},
    source::{LiveSnapshot, kinds},
};

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Health {
    live: LiveSnapshot,
    registry: Registry,
    shutdown: Shutdown,
    has_started: AtomicBool,
}

/// Trouble with any other kind shows in the statuses that read it. Taking the replica out of its
/// Service for that would switch the webhook off for everything.
fn is_essential(kind: Kind) -> bool {
    kind == NAMESPACES.kind() || RBAC.contains(&kind) || kind.group() == crd::GROUP
}

impl Health {
    pub fn new(shared: &Shared, shutdown: Shutdown) -> metrics::Result<Arc<Self>> {
        let registry = shared.metrics.registry.clone();
        let health = Arc::new(Self {
            live: shared.live.clone(),
            registry,
            shutdown,
            has_started: false.into(),
        });
        let probed = health.clone();
        health
            .registry
            .gauge("ready", "1 if /readyz passes.", move || {
                probed.why_unready().is_empty().into()
            })?;
        Ok(health)
    }

    fn why_unready(&self) -> Gaps {
        let snapshot = self.live.snapshot();
        if !snapshot.is_syncing(kinds::watched()) {
            self.has_started.store(true, Ordering::Relaxed);
        }
        let is_starting = !self.has_started.load(Ordering::Relaxed);
        let mut causes = Gaps::new();
        for &kind in kinds::watched() {
            let state = snapshot.state(kind);
            if is_essential(kind) && *state == SyncState::Absent {
                causes.insert(Gap::new(format_args!(
                    "{} are not served; install the CRDs",
                    kind.resource()
                )));
            } else if is_essential(kind) || (is_starting && *state == SyncState::NotFetched) {
                causes.extend(snapshot.unlisted_in(kind, &Scope::All));
            }
        }
        if !self.live.is_awake() {
            causes.insert(Gap::new("the process was paused"));
        }
        if self.shutdown.has_begun() {
            causes.insert(Gap::new("stopping"));
        }
        causes
    }
}

impl Handler for Health {
    async fn handle(&self, request: Request, _: &Session) -> Response {
        match request.uri().path() {
            "/healthz" => respond(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" => match self.why_unready() {
                causes if causes.is_empty() => respond(StatusCode::OK, TEXT, "ok\n"),
                causes => respond(
                    StatusCode::SERVICE_UNAVAILABLE,
                    TEXT,
                    join(causes, "\n") + "\n",
                ),
            },
            "/metrics" => respond(StatusCode::OK, PROMETHEUS_TEXT, self.registry.render()),
            _ => respond(
                StatusCode::NOT_FOUND,
                TEXT,
                "see /metrics, /healthz and /readyz\n",
            ),
        }
    }
}
