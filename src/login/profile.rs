//! One cluster and one user of a kubeconfig, with their fields read as kubectl reads them.

use std::{env, fs, path::PathBuf};

use anyhow::{Context as _, Result, anyhow};
use http::Uri;
use kube::{
    Client, Config,
    config::{AuthInfo, Cluster, Context},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};

use super::{
    credentials::{Credentials, data_or_file, file, given},
    oidc::{Entry, Oidc},
    plugin::Plugin,
    proxy,
};

pub struct Profile {
    /// The server, with no credentials.
    pub config: Config,
    pub supply: Supply,
    user_name: String,
    /// The user's fields that are left to kube.
    rest: AuthInfo,
}

pub enum Supply {
    Stored(Credentials),
    Plugin(Box<Plugin>),
    Oidc(Box<Oidc>),
}

impl Profile {
    /// kube itself follows the pod's token and CA.
    pub fn of_pod(config: &Config) -> Result<Self> {
        let mut config = config.clone();
        config.proxy_url = proxy::of_environment(&config.cluster_url, variable)?;
        Ok(Self {
            rest: std::mem::take(&mut config.auth_info),
            config,
            supply: Supply::Stored(Credentials::default()),
            user_name: "the pod's service account".into(),
        })
    }

    pub fn of_context(
        context: &Context,
        cluster: &Cluster,
        mut user: AuthInfo,
        defined_in: PathBuf,
    ) -> Result<Self> {
        let (mut config, authority) = server(cluster)
            .with_context(|| format!("the kubeconfig's cluster {:?}", context.cluster))?;
        config.default_namespace = given(&context.namespace).unwrap_or("default").into();
        let url = &config.cluster_url;
        // kubectl never sends credentials in the clear. We do only when told to, and on this machine.
        if url.scheme_str() == Some("http") && !(has_scheme(cluster) && proxy::is_loopback(url)) {
            user = AuthInfo {
                impersonate: user.impersonate,
                impersonate_groups: user.impersonate_groups,
                ..AuthInfo::default()
            };
        }
        let user_name = format!(
            "the kubeconfig's user {:?}",
            given(&context.user).unwrap_or_default()
        );
        let stored = stored(&user).with_context(|| user_name.clone())?;
        let oidc = user
            .auth_provider
            .take_if(|provider| provider.name == "oidc");
        let supply = match (oidc, user.exec) {
            (Some(provider), _) => {
                let entry = Entry {
                    file: defined_in,
                    user: context.user.clone().unwrap_or_default(),
                };
                Supply::Oidc(Oidc::new(provider.config, entry, stored).into())
            }
            (None, Some(exec)) if stored.are_empty() => {
                Supply::Plugin(Plugin::new(exec, cluster, authority)?.into())
            }
            _ => Supply::Stored(stored),
        };
        let set = |field: Option<String>| field.filter(|text| !text.is_empty());
        let rest = AuthInfo {
            username: set(user.username),
            password: user.password,
            impersonate: set(user.impersonate),
            impersonate_uid: set(user.impersonate_uid),
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            auth_provider: user.auth_provider,
            ..AuthInfo::default()
        };
        Ok(Self {
            config,
            supply,
            user_name,
            rest,
        })
    }

    pub async fn log_in(&self) -> Result<(Credentials, Client)> {
        let credentials = match &self.supply {
            Supply::Stored(stored) => Ok(stored.clone()),
            Supply::Plugin(plugin) => plugin.run().await,
            Supply::Oidc(oidc) => oidc.credentials().await,
        };
        let logged_in = credentials.and_then(|credentials| {
            let client = credentials.client(self.config.clone(), self.rest.clone())?;
            Ok((credentials, client))
        });
        logged_in.with_context(|| self.user_name.clone())
    }
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok()
}

fn has_scheme(cluster: &Cluster) -> bool {
    given(&cluster.server).is_some_and(|server| server.contains("://"))
}

/// Also returns the certificate authority, as it was written.
fn server(cluster: &Cluster) -> Result<(Config, Option<Vec<u8>>)> {
    let scheme = if has_scheme(cluster) { "" } else { "http://" };
    let url = format!("{scheme}{}", given(&cluster.server).unwrap_or_default());
    let url = url.parse::<Uri>().ok();
    let url = url
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some())
        .context("server must be a URL such as https://HOST:PORT")?;
    let authority = data_or_file(
        "certificate-authority",
        given(&cluster.certificate_authority_data),
        file(&cluster.certificate_authority),
    )?;
    let mut config = Config::new(url);
    config.root_cert = authority.as_deref().map(roots).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    if config.accept_invalid_certs || config.cluster_url.scheme_str() == Some("http") {
        // Else kube would load the system's roots, and fail where there are none.
        config.root_cert.get_or_insert_default();
    }
    config.tls_server_name = given(&cluster.tls_server_name).map(String::from);
    config.proxy_url = match given(&cluster.proxy_url) {
        Some(url) => Some(proxy::parse(url).context("proxy-url")?),
        None => proxy::of_environment(&config.cluster_url, variable)?,
    };
    Ok((config, authority))
}

pub fn roots(pem: &[u8]) -> Result<Vec<Vec<u8>>> {
    let roots: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .flatten()
        .map(|root| root.to_vec())
        .collect();
    anyhow::ensure!(
        !roots.is_empty(),
        "the certificate authority holds no PEM certificate"
    );
    Ok(roots)
}

fn stored(user: &AuthInfo) -> Result<Credentials> {
    let secret = |field: &Option<SecretString>| {
        let text = field
            .as_ref()
            .map(|secret| secret.expose_secret().to_owned());
        text.filter(|text| !text.is_empty())
    };
    let from_file = file(&user.token_file).map(|path| (path, fs::read_to_string(path)));
    let token = match (from_file, secret(&user.token)) {
        (Some((_, Ok(text))), _) if !text.trim().is_empty() => Some(text),
        (_, Some(token)) => Some(token),
        (Some((path, Ok(_))), None) => return Err(anyhow!("tokenFile {path} is empty")),
        (Some((path, Err(error))), None) => return Err(anyhow!("tokenFile {path}: {error}")),
        (None, None) => None,
    };
    Ok(Credentials {
        token: token.map(|token| token.trim().into()),
        certificate: data_or_file(
            "client-certificate",
            given(&user.client_certificate_data),
            file(&user.client_certificate),
        )?,
        key: data_or_file(
            "client-key",
            secret(&user.client_key_data).as_deref(),
            file(&user.client_key),
        )?,
        expiry: None,
    })
}
