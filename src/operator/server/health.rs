//! `/metrics`, `/healthz` and `/readyz`.

use http::StatusCode;
use tokio_util::sync::CancellationToken;

use super::{Handler, Request, Response, Session, respond};
use crate::{
    operator::{controller::Shared, metrics::single},
    snapshot::{Kind, Snapshot, SyncState},
};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Health {
    pub shared: Shared,
    pub per_namespace: bool,
    pub stopping: CancellationToken,
}

impl Health {
    /// A foreign kind that cannot be listed shows in statuses, and does not take the replica out of its Service.
    fn unready(&self, snapshot: &Snapshot) -> Vec<String> {
        let essential =
            |kind: &Kind| *kind == Kind::Namespace || Kind::RBAC.contains(kind) || Kind::OURS.contains(kind);
        let causes = Kind::WATCHED.iter().flat_map(|kind| match snapshot.state(*kind) {
            SyncState::Absent if essential(kind) => {
                vec![format!("{} are not served; install the CRDs", kind.resource())]
            }
            source if essential(kind) || source.is_syncing() => snapshot.unlisted(&[*kind]),
            _ => Vec::new(),
        });
        let paused = (!self.shared.live.is_awake()).then(|| "the process was paused".into());
        causes.chain(paused).chain(self.stopping.is_cancelled().then(|| "stopping".into())).collect()
    }
}

impl Handler for Health {
    async fn handle(&self, request: Request, _: &Session) -> Response {
        let Shared { live, writer, state, metrics, hub, .. } = &self.shared;
        let snapshot = live.snapshot();
        match request.uri().path() {
            "/healthz" => respond(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" => match &self.unready(&snapshot)[..] {
                [] => respond(StatusCode::OK, TEXT, "ok\n"),
                causes => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, causes.join("\n") + "\n"),
            },
            "/metrics" => {
                let mut gauges =
                    if writer.leads() { state.lock().gauges(&snapshot, self.per_namespace) } else { Vec::new() };
                gauges.push(single("leader", "1 if this replica writes statuses.", writer.leads().into()));
                gauges.push(single("ready", "1 if /readyz passes.", self.unready(&snapshot).is_empty().into()));
                let hub_live = hub.as_ref().map(|hub| hub.view.snapshot().is_live(&[Kind::ManifestWork]));
                gauges.extend(hub_live.map(|live| {
                    single("hub_watch_live", "1 while ManifestWorks are watched on the hub.", live.into())
                }));
                respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics.render(gauges))
            }
            _ => respond(StatusCode::NOT_FOUND, TEXT, "see /metrics, /healthz and /readyz\n"),
        }
    }
}
