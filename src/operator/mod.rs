//! Wires the operator together, and ends the process when any part of it dies.

pub mod controller;
pub mod metrics;
pub mod server;

use std::{convert::Infallible, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use kube::{Api, Client, Config};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::info;

use crate::{
    access,
    access::{Asking, Cache},
    base::Name,
    operator::{
        controller::{
            Shared, Writer,
            lease::{Election, Term},
            mirror::Hub,
        },
        metrics::Metrics,
        server::Listener,
    },
    snapshot::{Kind, Settings, Snapshot},
    source::LiveSnapshot,
};

const DRAIN_DEADLINE: Duration = Duration::from_secs(5);

pub struct Operator {
    pub config: Config,
    pub settings: Settings,
    pub cache: access::Options,
    pub refreshes_per_second: u32,
    pub metrics_addr: SocketAddr,
    pub per_namespace_metrics: bool,
    /// The address, the certificate and the key.
    pub api: Option<(SocketAddr, PathBuf, PathBuf)>,
    /// The Lease's namespace and name.
    pub lease: Option<(String, String)>,
    pub lease_duration: Duration,
    /// The hub, and our name on it.
    pub hub: Option<(Config, Name)>,
}

fn client(config: Config) -> Result<Client> {
    crate::kube_io::client(config).context("cannot set up a client")
}

impl Operator {
    pub async fn run(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (client, metrics, view) =
            (client(self.config.clone())?, Metrics::new()?, LiveSnapshot::new(Snapshot::new(self.settings.clone())));
        let server = access::Server::new(self::client(self.config.clone())?, Asking::AboutOthers);
        let hub = self.hub.map(|(config, cluster)| {
            anyhow::Ok(Hub { client: self::client(config)?, view: LiveSnapshot::new(Snapshot::default()), cluster })
        });
        let shared = Shared {
            cache: Cache::new(server, view.rbac_view(), self.cache, &metrics.registry)?,
            live: view.clone(),
            writer: Arc::new(Writer::new(
                client.clone(),
                metrics.writes.clone(),
                Election::write_deadline(self.lease_duration),
            )),
            state: Arc::default(),
            refreshes_per_second: self.refreshes_per_second,
            hub: hub.transpose()?,
            client: client.clone(),
            metrics: metrics.clone(),
        };

        let mut tasks: JoinSet<Result<Infallible>> = JoinSet::new();
        let (stopping, connections) = (CancellationToken::new(), TaskTracker::new());
        let health = server::Health {
            shared: shared.clone(),
            per_namespace: self.per_namespace_metrics,
            stopping: stopping.clone(),
        };
        let listen = async |address| Listener::bind(address, stopping.clone(), connections.clone()).await;
        tasks.spawn(listen(self.metrics_addr).await?.serve(None, Arc::new(health)));
        if let Some((address, certificate, key)) = self.api {
            let tls = server::Tls::load(certificate, key)?;
            tasks.spawn(listen(address).await?.serve(Some(tls.clone()), Arc::new(server::Api::new(&shared))));
            tasks.spawn(tls.reload());
        }
        let errors = crate::kube_io::watch::error_counter(&metrics.registry)?;
        let watcher = view.watcher(client.clone(), Kind::WATCHED, "", errors.clone());
        watcher.register_gauges(&metrics.registry)?;
        tasks.spawn(watcher.run());
        if let Some(Hub { client, view, cluster }) = shared.hub.clone() {
            tasks.spawn(view.watcher(client, &[Kind::ManifestWork], &cluster, errors).run());
        }
        info!(version = env!("CARGO_PKG_VERSION"), server = %self.config.cluster_url, "started");

        let mut election = self
            .lease
            .map(|(namespace, name)| Election::new(Api::namespaced(client, &namespace), name, self.lease_duration));
        let stop = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            info!("stopping");
            stopping.cancel();
        };
        tokio::select! {
            ended = first_death(&mut tasks) => return Err(ended),
            Err(error) = lead(&shared, election.as_mut()) => return Err(error.context("the controller died")),
            () = async { stop.await; shared.writer.drain().await } => {}
        }
        if let Some(election) = election {
            election.release().await;
        }
        connections.close();
        timeout(DRAIN_DEADLINE, connections.wait()).await.ok();
        Ok(())
    }
}

async fn first_death(tasks: &mut JoinSet<Result<Infallible>>) -> anyhow::Error {
    let error = match tasks.join_next().await {
        Some(Ok(Err(error))) => error,
        Some(Err(panic)) => panic.into(),
        None => anyhow::anyhow!("there are none"),
    };
    error.context("a background task died")
}

/// Runs the controller for each term as leader. Followers compute nothing, and so cost the API server no reviews.
async fn lead(shared: &Shared, election: Option<&mut Election>) -> Result<Infallible> {
    let Some(election) = election else {
        shared.writer.set_term(Term::Unlimited);
        return controller::run(shared.clone()).await;
    };
    loop {
        let end = election.acquire(&shared.writer).await;
        tokio::select! {
            died = controller::run(shared.clone()) => return died,
            () = election.keep(&shared.writer, end) => *shared.state.lock() = controller::LeaderState::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_any_task_is_fatal() {
        let mut tasks = JoinSet::new();
        tasks.spawn(std::future::pending());
        tasks.spawn(async { panic!("on purpose") });
        let error = format!("{:#}", first_death(&mut tasks).await);
        assert!(error.starts_with("a background task died") && error.contains("on purpose"), "{error}");
    }
}
