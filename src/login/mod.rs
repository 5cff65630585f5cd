//! Reaches the cluster that kubectl would reach, as the same user, and keeps the credentials
//! current.
//!
//! kube parses the kubeconfig and makes the connections. It is given only plain tokens and
//! certificates, because it runs a plugin three times for each client, reads a certificate only
//! once, and forgets a refresh token that the issuer has replaced.

mod credentials;
mod oidc;
mod origin;
mod plugin;
mod profile;
mod proxy;
mod session;

use std::{fmt, path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use http::{Request, Response, StatusCode};
use kube::{Client, Config, client::Body};
use tokio::sync::Mutex;

use self::{origin::Origin, session::Session};
use crate::kube_io::{self, Failure};

#[derive(Clone)]
pub struct Login {
    /// The server, with no credentials.
    config: Config,
    session: Arc<Mutex<Session>>,
}

impl Login {
    /// It has no deadline, since a plugin may wait for its user.
    pub async fn open(file: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let origin = Origin::find(file, context)?;
        let profile = origin.profile()?;
        Ok(Self {
            config: profile.config.clone(),
            session: Arc::new(Session::start(origin, profile).await?.into()),
        })
    }

    /// The context's, or the pod's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// When the server asks it to come back within `patience`, it does so by itself.
    pub fn client(&self, patience: Duration) -> Client {
        let session = self.session.clone();
        kube_io::obeying(patience, move |request| send(session.clone(), request))
    }

    /// For requests that bring their own credentials.
    pub fn anonymous_client(&self) -> Result<Client, Failure> {
        kube_io::client(self.config.clone())
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.config.cluster_url)?;
        match &self.config.proxy_url {
            Some(url) => write!(f, " through the proxy {}", proxy::address(url)),
            None => Ok(()),
        }
    }
}

async fn send(
    session: Arc<Mutex<Session>>,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let mut current = session.lock_owned().await;
    if current.is_due() {
        // A task of its own, so that a caller who gives up cannot lose a new refresh token.
        let renewal = tokio::spawn(async move {
            current.renew().await;
            current
        });
        current = renewal
            .await
            .map_err(|panic| kube::Error::Service(panic.into()))?;
    }
    let (client, rejected) = current.client();
    drop(current);
    let reply = client.send(request).await?;
    if reply.status() == StatusCode::UNAUTHORIZED {
        rejected.cancel();
    }
    Ok(reply)
}
