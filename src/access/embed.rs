//! The cache as other controllers embed it.

use std::{sync::Arc, time::Duration};

use kube::Config;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Asking, Cache, Error, Options, RbacView, Server,
    store::{State, Store},
};
use crate::{
    base::Key,
    kube_io::{
        self,
        watch::{Heartbeat, Watcher, error_counter},
    },
    metrics::Registry,
    rbac::{Decision, Identity, Question},
};

const DISCOVERY_WAIT: Duration = Duration::from_secs(10);

/// A SubjectAccessReview cache that RBAC events invalidate.
///
/// It needs the rights to create `subjectaccessreviews`, and to list and watch the four RBAC kinds.
/// Whenever those watches are not synced and connected, every question goes to the API server.
/// Clones share one cache, and the watches stop when the last is dropped.
#[derive(Clone)]
pub struct AccessCache {
    cache: Cache,
    state: watch::Sender<State>,
    registry: Registry,
    _watcher: Arc<AbortOnDropHandle<()>>,
}

impl AccessCache {
    /// Starts the watches in the background. It must be called inside a Tokio runtime.
    ///
    /// # Errors
    /// If no client can be built from the configuration.
    pub fn start(config: Config, options: Options) -> Result<Self, Error> {
        Self::set_up(config, options).map_err(|error| Error::Setup(error.to_string()))
    }

    fn set_up(config: Config, options: Options) -> anyhow::Result<Self> {
        let runtime = Handle::try_current()?;
        let registry = Registry::default();
        let heartbeat = Heartbeat::default();
        let view = Arc::new(RbacView::new(heartbeat.clone()));
        let server = Server::new(kube_io::client(config.clone())?, Asking::AboutOthers);
        let cache = Cache::new(server, view.clone(), options, &registry)?;

        let state = watch::Sender::default();
        let store = Store {
            state: state.clone(),
            view,
        };
        let errors = error_counter(&registry)?;
        let watcher = Watcher::new(
            kube_io::client(config)?,
            store,
            Store::watches(),
            heartbeat,
            errors,
        );
        watcher.register_gauges(&registry)?;
        let task = runtime.spawn(async move {
            let Err(error) = watcher.run().await;
            tracing::error!(%error, "the RBAC watch died; every question now goes to the API server");
        });
        Ok(Self {
            cache,
            state,
            registry,
            _watcher: Arc::new(AbortOnDropHandle::new(task)),
        })
    }

    /// Waits until answers are being cached. Checks are right before then too, only slower.
    pub async fn ready(&self) {
        self.wait_for(State::is_live).await;
    }

    /// The API server's decision, from the cache if it still holds.
    ///
    /// # Errors
    /// If the API server had to be asked and gave no decision. Treat that as "could not tell".
    pub async fn check(&self, question: &Question) -> Result<Decision, Error> {
        self.cache.check(question).await
    }

    /// Checks a verb on a kind, such as `Deployment` or `apps/v1/Deployment`, as the real request
    /// would be checked. An empty `namespace` or `name` stands for all.
    ///
    /// # Errors
    /// As [`check`](Self::check), and if discovery does not know the kind.
    pub async fn check_kind(
        &self,
        who: &Identity,
        verb: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Decision, Error> {
        let discovered = timeout(
            DISCOVERY_WAIT,
            self.wait_for(|state| state.catalog.is_live()),
        )
        .await;
        discovered.map_err(|_| Error::Unavailable("discovery has not succeeded yet".into()))?;
        let catalog = self.state.borrow().catalog.clone();
        let resource = catalog
            .resolve(kind)
            .map_err(|error| Error::UnknownKind(error.to_string()))?;
        self.check(&Question::new(
            who,
            resource.action(verb, "", &Key::new(namespace, name)),
        ))
        .await
    }

    /// The cache's and the watches' metrics, in Prometheus' text format.
    pub fn metrics(&self) -> String {
        self.registry.render()
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        // The sender lives in `self`, so this cannot fail.
        drop(self.state.subscribe().wait_for(condition).await);
    }
}

impl std::fmt::Debug for AccessCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AccessCache").finish_non_exhaustive()
    }
}
