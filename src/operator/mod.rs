//! Wires the operator together, and ends the process when any part of it dies.

mod certificate;
mod controller;
mod metrics;
mod server;
mod signals;

use std::{convert::Infallible, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use kube::{Api, Client};
use tokio::task::JoinSet;
use tracing::info;

pub use certificate::Keeper;

use self::{
    controller::{
        Hub, LeaderState, Shared, Writer,
        lease::{Election, Term},
    },
    metrics::Metrics,
    server::{Health, Listener, Shutdown, Tls},
    signals::Signals,
};
use crate::{
    access::{self, Asking, Cache},
    base::Name,
    login::Login,
    model::Settings,
    policy::executor::derived::MANIFEST_WORKS,
    source::{LiveSnapshot, kinds},
};

type Tasks = JoinSet<Result<Infallible>>;

pub struct Operator {
    pub login: Login,
    pub settings: Settings,
    pub cache: access::Options,
    pub refreshes_per_second: u32,
    pub metrics_addr: Vec<SocketAddr>,
    pub per_namespace_metrics: bool,
    pub api: Option<ApiAddress>,
    /// How long it goes on answering once it is told to stop.
    pub shutdown_delay: Duration,
    /// `None` if this is the only replica.
    pub lease: Option<LeaseConfig>,
    pub lease_duration: Duration,
    pub hub: Option<HubConfig>,
    pub derives_from_gitops: bool,
}

/// Where reviews and the webhook are served.
pub struct ApiAddress {
    pub address: Vec<SocketAddr>,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub struct LeaseConfig {
    pub namespace: String,
    pub name: String,
}

/// An Open Cluster Management hub.
pub struct HubConfig {
    pub login: Login,
    /// Our name on it.
    pub cluster: Name,
}

impl Operator {
    pub async fn run(self) -> Result<()> {
        let mut signals = Signals::listen()?;
        let shared = self.shared()?;
        controller::register_gauges(&shared, self.per_namespace_metrics)?;

        let mut tasks = Tasks::new();
        let shutdown = Shutdown::default();
        self.serve(&shared, &shutdown, &mut tasks).await?;
        watch(&shared, &mut tasks)?;
        info!(version = env!("CARGO_PKG_VERSION"), server = %self.login, "started");

        let mut election = self.lease.map(|LeaseConfig { namespace, name }| {
            Election::new(
                Api::namespaced(shared.client.clone(), &namespace),
                name,
                self.lease_duration,
            )
        });
        let stop = async {
            signals.next().await;
            info!("stopping");
            shutdown.begin();
            shared.writer.drain().await;
        };
        tokio::select! {
            error = first_death(&mut tasks) => return Err(error),
            Err(error) = lead(&shared, election.as_mut()) => return Err(error.context("the controller died")),
            () = stop => {}
        }
        if let Some(election) = election {
            election.release().await;
        }
        tokio::select! {
            error = first_death(&mut tasks) => return Err(error),
            () = shutdown.linger(self.shutdown_delay) => {}
            () = signals.next() => {}
        }
        shutdown.finish().await;
        Ok(())
    }

    fn shared(&self) -> Result<Shared> {
        let client = connect(&self.login);
        let metrics = Metrics::new()?;
        let live = LiveSnapshot::new(self.settings.clone());
        let server = access::Server::new(client.clone(), Asking::AboutOthers);
        let write_deadline = Election::write_deadline(self.lease_duration);
        let hub = self.hub.as_ref().map(|HubConfig { login, cluster }| Hub {
            client: connect(login),
            live: LiveSnapshot::new(Settings::default()),
            cluster: cluster.clone(),
        });
        Ok(Shared {
            cache: Cache::new(
                server,
                live.rbac_view(),
                self.cache.clone(),
                &metrics.registry,
            )?,
            writer: Arc::new(Writer::new(
                client.clone(),
                metrics.writes.clone(),
                write_deadline,
            )),
            state: Arc::default(),
            refreshes_per_second: self.refreshes_per_second,
            derives_from_gitops: self.derives_from_gitops,
            live,
            hub,
            client,
            metrics,
        })
    }

    async fn serve(&self, shared: &Shared, shutdown: &Shutdown, tasks: &mut Tasks) -> Result<()> {
        let listener = Listener::bind(&self.metrics_addr, shutdown.clone()).await?;
        tasks.spawn(listener.serve(None, Health::new(shared, shutdown.clone())?));
        if let Some(ApiAddress {
            address,
            certificate,
            key,
        }) = &self.api
        {
            let tls = Tls::load(certificate.clone(), key.clone())?;
            let listener = Listener::bind(address, shutdown.clone()).await?;
            let api = server::Api::new(shared, self.login.anonymous_client()?);
            tasks.spawn(listener.serve(Some(tls.clone()), Arc::new(api)));
            tasks.spawn(tls.reload());
        }
        Ok(())
    }
}

/// Every part keeps its own deadlines and retries, so no request waits inside the client.
fn connect(login: &Login) -> Client {
    login.client(Duration::ZERO)
}

fn watch(shared: &Shared, tasks: &mut Tasks) -> Result<()> {
    let registry = &shared.metrics.registry;
    let errors = shared.metrics.watch_errors.clone();
    let watcher = shared.live.watcher(
        shared.client.clone(),
        kinds::watched(),
        None,
        errors.clone(),
    );
    watcher.register_gauges(registry)?;
    shared.live.spawn_witness()?;
    tasks.spawn(watcher.run());
    if let Some(Hub {
        client,
        live,
        cluster,
    }) = &shared.hub
    {
        live.spawn_witness()?;
        tasks.spawn(
            live.watcher(
                client.clone(),
                &[MANIFEST_WORKS.kind()],
                Some(cluster),
                errors,
            )
            .run(),
        );
    }
    Ok(())
}

async fn first_death(tasks: &mut Tasks) -> anyhow::Error {
    let error = match tasks.join_next().await {
        Some(Ok(Err(error))) => error,
        Some(Err(panic)) => panic.into(),
        None => anyhow!("there are none"),
    };
    error.context("a background task died")
}

/// Runs the controller for each term as leader. Followers compute nothing, and so cost the API
/// server no reviews.
async fn lead(shared: &Shared, election: Option<&mut Election>) -> Result<Infallible> {
    let Some(election) = election else {
        shared.writer.set_term(Term::Unlimited);
        return controller::run(shared.clone()).await;
    };
    loop {
        let end = election.acquire(&shared.writer).await;
        tokio::select! {
            died = controller::run(shared.clone()) => return died,
            () = election.keep(&shared.writer, end) => *shared.state.lock() = LeaderState::default(),
        }
    }
}
