//! The credentials in use, and when they are replaced.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use http::{Request, Response, StatusCode};
use kube::{Client, Config, client::Body};
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::{
    credentials::Credentials,
    origin::Origin,
    profile::{Profile, Supply},
};

/// How often files are read again, and at most how often a plugin is run.
const PERIOD: Duration = Duration::from_secs(5);
/// A plugin that hangs must not be the last to run.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(120);

pub struct Session {
    current: parking_lot::Mutex<Arc<Current>>,
    /// Held for the length of a renewal.
    renewer: Arc<tokio::sync::Mutex<Renewer>>,
}

struct Current {
    config: Config,
    credentials: Credentials,
    client: Client,
    is_rejected: AtomicBool,
}

struct Renewer {
    origin: Origin,
    due: Instant,
    /// Why the last renewal failed, so that each cause is logged once.
    trouble: Option<String>,
}

impl Current {
    async fn log_in(profile: Profile) -> Result<Arc<Self>> {
        let (credentials, client) = profile.log_in().await?;
        Ok(Arc::new(Self {
            config: profile.config,
            credentials,
            client,
            is_rejected: false.into(),
        }))
    }

    fn is_as_good_as(&self, profile: &Profile) -> bool {
        profile.config.root_cert == self.config.root_cert
            && match &profile.supply {
                Supply::Stored(stored) => *stored == self.credentials,
                Supply::Plugin(_) | Supply::Oidc(_) => {
                    !self.is_rejected.load(Ordering::Relaxed) && !self.credentials.expire_soon()
                }
            }
    }
}

impl Session {
    pub async fn start(origin: Origin, profile: Profile) -> Result<Self> {
        let current = Current::log_in(profile).await?;
        let renewer = Renewer {
            origin,
            due: Instant::now() + PERIOD,
            trouble: None,
        };
        Ok(Self {
            current: current.into(),
            renewer: Arc::new(renewer.into()),
        })
    }

    /// Only `patience` is spent on a renewal, and only when the credentials have run out. A watch has
    /// none: it must fail rather than wait, since it passes for live until it does.
    pub async fn send(
        self: Arc<Self>,
        request: Request<Body>,
        patience: Duration,
    ) -> kube::Result<Response<Body>> {
        self.clone().renew_if_due();
        if !patience.is_zero() && self.current().credentials.have_expired() {
            timeout(patience, self.renewer.lock()).await.ok();
        }
        let current = self.current();
        let reply = current.client.send(request).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            current.is_rejected.store(true, Ordering::Relaxed);
        }
        Ok(reply)
    }

    fn current(&self) -> Arc<Current> {
        self.current.lock().clone()
    }

    /// If it fails, as it does while files are half written, the old credentials stay in use.
    fn renew_if_due(self: Arc<Self>) {
        let renewer = self.renewer.clone().try_lock_owned().ok();
        let Some(mut renewer) = renewer.filter(|renewer| renewer.due <= Instant::now()) else {
            return;
        };
        tokio::spawn(async move {
            let renewed = timeout(RENEWAL_DEADLINE, self.renew(&mut renewer.origin)).await;
            let renewed = renewed.context("logging in took too long").flatten();
            let trouble = renewed.err().map(|error| format!("{error:#}"));
            if let Some(error) = trouble.as_ref().filter(|_| trouble != renewer.trouble) {
                warn!(error, "keeping the old credentials");
            }
            renewer.trouble = trouble;
            renewer.due = Instant::now() + PERIOD;
        });
    }

    async fn renew(&self, origin: &mut Origin) -> Result<()> {
        origin.reload();
        let (profile, current) = (origin.profile()?, self.current());
        ensure!(
            profile.config.cluster_url == current.config.cluster_url,
            "the kubeconfig now names another server; restart to use it"
        );
        if !current.is_as_good_as(&profile) {
            let renewed = Current::log_in(profile).await?;
            if renewed.credentials != current.credentials {
                info!("renewed the credentials");
            }
            *self.current.lock() = renewed;
        }
        Ok(())
    }
}
