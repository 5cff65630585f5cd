//! The cache as other controllers embed it.

use std::{sync::Arc, time::Duration};

use kube::{Client, Config};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Asking, Cache, Error, Options, Reviewer};
use crate::{
    base::Key,
    kube_io::watch::Watcher,
    operator::metrics::Metrics,
    rbac::{Decision, Identity, Question},
    snapshot::{Kind, Snapshot},
    source::LiveSnapshot,
};

const DISCOVERY_WAIT: Duration = Duration::from_secs(10);

/// A SubjectAccessReview cache that RBAC events invalidate.
///
/// It needs the rights to create `subjectaccessreviews`, and to list and watch the four RBAC kinds. Whenever those
/// watches are not synced and connected, every question goes to the API server. Clones share one cache, and the
/// watches stop when the last is dropped.
#[derive(Clone)]
pub struct AccessCache {
    cache: Cache,
    metrics: Metrics,
    _watcher: Arc<AbortOnDropHandle<()>>,
}

impl AccessCache {
    /// Starts the watches in the background. It must be called inside a Tokio runtime.
    ///
    /// # Errors
    /// If no client can be built from the configuration.
    pub fn start(mut config: Config, options: Options) -> Result<Self, Error> {
        let runtime = tokio::runtime::Handle::try_current().map_err(|error| Error::Setup(error.to_string()))?;
        let metrics = Metrics::new().map_err(|error| Error::Setup(error.to_string()))?;
        let reviewer =
            Reviewer::connect(config.clone(), Asking::AboutOthers, options.reviews_per_second, metrics.review.clone())?;
        config.default_retry = false;
        let client = Client::try_from(config).map_err(|error| Error::Setup(error.to_string()))?;
        let view = LiveSnapshot::new(Snapshot::default());
        let watcher = Watcher {
            client,
            view: view.clone(),
            kinds: Kind::RBAC,
            namespace: "".into(),
            metrics: metrics.watch.clone(),
        };
        let task = runtime.spawn(async move {
            let Err(error) = watcher.run().await;
            tracing::error!(%error, "the RBAC watch died; every question now goes to the API server");
        });
        Ok(Self {
            cache: Cache::new(reviewer, view, options),
            metrics,
            _watcher: Arc::new(AbortOnDropHandle::new(task)),
        })
    }

    /// Waits until answers are being cached. Checks are right before then too, only slower.
    pub async fn ready(&self) {
        self.wait_for(|snapshot| snapshot.is_live(Kind::RBAC)).await;
    }

    /// The API server's decision, from the cache if it still holds.
    ///
    /// # Errors
    /// If the API server had to be asked and gave no decision. Treat that as "could not tell".
    pub async fn check(&self, question: &Question) -> Result<Decision, Error> {
        Ok(self.cache.check(question).await?.decision.clone())
    }

    /// Checks a verb on a kind, such as `Deployment` or `apps/v1/Deployment`, as the real request would be checked.
    /// An empty `namespace` or `name` stands for all.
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
        let discovered = timeout(DISCOVERY_WAIT, self.wait_for(|snapshot| snapshot.catalog.is_live())).await;
        discovered.map_err(|_| Error::Unavailable("discovery has not succeeded yet".into()))?;
        let action = self
            .cache
            .view()
            .with_snapshot(|it| it.catalog.resolve(kind).map(|it| it.action(verb, "", &Key::new(namespace, name))));
        self.check(&Question::new(who, action.map_err(|error| Error::UnknownKind(error.to_string()))?)).await
    }

    /// The cache's and the watches' metrics, in Prometheus' text format.
    pub fn metrics(&self) -> String {
        self.metrics.render(&self.cache, Vec::new())
    }

    async fn wait_for(&self, condition: impl Fn(&Snapshot) -> bool) {
        // The view outlives this call, so the channel cannot close.
        drop(self.cache.view().subscribe().wait_for(|snapshot| condition(snapshot)).await);
    }
}

impl std::fmt::Debug for AccessCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AccessCache").finish_non_exhaustive()
    }
}
