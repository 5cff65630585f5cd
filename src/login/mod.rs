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
use http::Uri;
use kube::{Client, Config};

use self::{origin::Origin, session::Session};
use crate::kube_io::{self, Failure};

#[derive(Clone)]
pub struct Login {
    /// The server, with no credentials.
    config: Config,
    session: Arc<Session>,
}

impl Login {
    /// It has no deadline, since a plugin may wait for its user.
    pub async fn open(file: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let origin = Origin::find(file, context)?;
        let profile = origin.profile()?;
        Ok(Self {
            config: profile.config.clone(),
            session: Arc::new(Session::start(origin, profile).await?),
        })
    }

    /// The context's, or the pod's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// When the server asks it to come back within `patience`, it does so by itself.
    pub fn client(&self, patience: Duration) -> Client {
        let session = self.session.clone();
        kube_io::obeying(patience, move |request| {
            session.clone().send(request, patience)
        })
    }

    /// For requests that bring their own credentials, and whose senders obey `Retry-After` each for
    /// themselves.
    pub fn anonymous_client(&self) -> Result<Client, Failure> {
        let mut config = self.config.clone();
        config.default_retry = false;
        Ok(config.try_into()?)
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = &self.config.cluster_url;
        write!(
            f,
            "{}://{}{}",
            url.scheme_str().unwrap_or_default(),
            address(url),
            url.path()
        )?;
        match &self.config.proxy_url {
            Some(url) => write!(f, " through the proxy {}", address(url)),
            None => Ok(()),
        }
    }
}

/// The host and port, without any password.
fn address(url: &Uri) -> &str {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or_default()
}
