//! The credentials in use, and when they are replaced.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, Config};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    credentials::Credentials,
    origin::Origin,
    profile::{Profile, Supply},
};

/// How often files are read again, and at most how often rejected credentials are replaced.
const PERIOD: Duration = Duration::from_secs(5);
/// A plugin that hangs must not hold up every request for good.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(120);

pub struct Session {
    origin: Origin,
    config: Config,
    credentials: Credentials,
    client: Client,
    /// Cancelled once the server has answered 401 to these credentials.
    rejected: CancellationToken,
    due: Instant,
    /// Why the last renewal failed, so that each cause is logged once.
    trouble: Option<String>,
}

impl Session {
    pub async fn start(origin: Origin, profile: Profile) -> Result<Self> {
        let (credentials, client) = profile.log_in(&origin).await?;
        Ok(Self {
            due: next_look(&credentials),
            config: profile.config,
            origin,
            credentials,
            client,
            rejected: CancellationToken::new(),
            trouble: None,
        })
    }

    pub fn client(&self) -> (Client, CancellationToken) {
        (self.client.clone(), self.rejected.clone())
    }

    pub fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }

    /// If it fails, as it does while files are half written, the old credentials stay in use.
    pub async fn renew(&mut self) {
        let renewed = timeout(RENEWAL_DEADLINE, self.try_to_renew()).await;
        let renewed = renewed.context("logging in took too long").flatten();
        let trouble = renewed.err().map(|error| format!("{error:#}"));
        if let Some(error) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            warn!(error, "keeping the old credentials");
        }
        self.trouble = trouble;
        self.due = next_look(&self.credentials);
    }

    async fn try_to_renew(&mut self) -> Result<()> {
        self.origin.reload();
        let profile = self.origin.profile()?;
        ensure!(
            profile.config.cluster_url == self.config.cluster_url,
            "the kubeconfig now names another server; restart to use it"
        );
        let is_current = match &profile.supply {
            Supply::Stored(stored) => *stored == self.credentials,
            Supply::Plugin(_) | Supply::Oidc(_) => {
                !self.rejected.is_cancelled() && !self.credentials.have_expired()
            }
        };
        if is_current && profile.config.root_cert == self.config.root_cert {
            return Ok(());
        }
        (self.credentials, self.client) = profile.log_in(&self.origin).await?;
        self.config = profile.config;
        self.rejected = CancellationToken::new();
        info!("renewed the credentials");
        Ok(())
    }
}

fn next_look(credentials: &Credentials) -> Instant {
    let left = credentials
        .expiry
        .map(|expiry| expiry.duration_since(Timestamp::now()));
    let left = left.and_then(|left| Duration::try_from(left).ok());
    Instant::now() + left.map_or(PERIOD, |left| left.min(PERIOD))
}
