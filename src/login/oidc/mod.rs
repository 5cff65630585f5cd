//! The `oidc` auth provider: an ID token, and a refresh token that gets the next one.

use std::{collections::HashMap, fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Request, Uri, header::CONTENT_TYPE};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Config,
    config::{Kubeconfig, NamedAuthInfo},
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    credentials::{Credentials, data_or_file},
    origin::File,
    profile::{roots, variable},
    proxy,
};
use crate::kube_io::{self, Failure};

const DEADLINE: Duration = Duration::from_secs(30);
/// A token is replaced this long before it expires.
const MARGIN_SECONDS: i64 = 10;
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

pub struct Oidc {
    fields: HashMap<String, String>,
    /// A client certificate may stand beside the provider.
    stored: Credentials,
}

impl Oidc {
    pub fn new(mut fields: HashMap<String, String>, stored: Credentials) -> Self {
        fields.retain(|_, value| !value.is_empty());
        Self { fields, stored }
    }

    pub async fn credentials(&self, files: &[File]) -> Result<Credentials> {
        let saved = self.field(ID_TOKEN).map(|token| self.with_token(token));
        if let Some(saved) = saved.filter(|saved| !saved.have_expired()) {
            return Ok(saved);
        }
        let refreshed = timeout(DEADLINE, self.refresh(files)).await;
        let token = refreshed.context("the issuer did not answer").flatten();
        Ok(self.with_token(&token.context("cannot refresh the OIDC token")?))
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    fn required(&self, name: &str) -> Result<&str> {
        self.field(name)
            .with_context(|| format!("auth-provider has no {name}; log in again"))
    }

    fn with_token(&self, token: &str) -> Credentials {
        Credentials {
            token: Some(token.into()),
            expiry: expiry(token),
            ..self.stored.clone()
        }
    }

    async fn refresh(&self, files: &[File]) -> Result<String> {
        let refresh_token = self.required(REFRESH_TOKEN)?;
        let issuer = self.required("idp-issuer-url")?.trim_end_matches('/');
        let discovery = format!("{issuer}/.well-known/openid-configuration");
        let metadata = self.call(&discovery, None).await?;
        let endpoint = metadata["token_endpoint"]
            .as_str()
            .context("the issuer names no token_endpoint")?;
        let grant = Grant {
            refresh_token,
            client_id: self.required("client-id")?,
            client_secret: self.field("client-secret"),
        };
        // An issuer takes a client's secret either in the form or in a header, and seldom says which.
        let tokens = match self.call(endpoint, Some(grant.in_form())).await {
            Err(_) if grant.client_secret.is_some() => {
                self.call(endpoint, Some(grant.in_header())).await
            }
            answer => answer,
        }?;
        let id_token = tokens["id_token"]
            .as_str()
            .context("the issuer gave no id_token")?;
        if let Some(next) = tokens["refresh_token"]
            .as_str()
            .filter(|next| *next != refresh_token)
        {
            let holds_it = |file: &&File| {
                file.contents
                    .auth_infos
                    .iter()
                    .any(|user| holds(user, refresh_token))
            };
            for File { path, .. } in files.iter().filter(holds_it) {
                save(path, refresh_token, id_token, next).with_context(|| {
                    format!("cannot save the new refresh token in {}", path.display())
                })?;
            }
        }
        Ok(id_token.into())
    }

    async fn call(&self, url: &str, post: Option<Post>) -> Result<Value> {
        let url: Uri = url.parse().with_context(|| format!("{url} is not a URL"))?;
        let (Some(scheme), Some(host)) = (url.scheme(), url.authority()) else {
            bail!("{url} is not a URL");
        };
        let mut config = Config::new(format!("{scheme}://{host}").parse()?);
        let name = "idp-certificate-authority";
        let authority = data_or_file(name, self.field(&format!("{name}-data")), self.field(name))?;
        config.root_cert = authority.as_deref().map(roots).transpose()?;
        config.proxy_url = proxy::of_environment(&url, variable)?;
        let request = match post {
            None => Request::get(&url).body(Vec::new())?,
            Some(Post { form, basic }) => {
                (config.auth_info.username, config.auth_info.password) =
                    basic.map(|(id, secret)| (id, secret.into())).unzip();
                Request::post(&url)
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form.into())?
            }
        };
        let reply = kube_io::client(config)?.send(request.map(Into::into)).await;
        let (head, body) = reply
            .map_err(Failure::from)
            .with_context(|| url.to_string())?
            .into_parts();
        let body: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        match body["error"].as_str() {
            _ if head.status.is_success() => Ok(body),
            Some(error) => bail!("{url} answered {error}; log in again"),
            None => bail!("{url} answered {}", head.status),
        }
    }
}

struct Grant<'a> {
    refresh_token: &'a str,
    client_id: &'a str,
    client_secret: Option<&'a str>,
}

struct Post {
    form: String,
    basic: Option<(String, String)>,
}

impl Grant<'_> {
    fn form(&self, client: &[(&str, Option<&str>)]) -> String {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", self.refresh_token)
            .extend_pairs(
                client
                    .iter()
                    .filter_map(|(name, value)| Some((name, (*value)?))),
            )
            .finish()
    }

    fn in_form(&self) -> Post {
        let client = [
            ("client_id", Some(self.client_id)),
            ("client_secret", self.client_secret),
        ];
        Post {
            form: self.form(&client),
            basic: None,
        }
    }

    fn in_header(&self) -> Post {
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let basic = self
            .client_secret
            .map(|secret| (encode(self.client_id), encode(secret)));
        Post {
            form: self.form(&[]),
            basic,
        }
    }
}

fn expiry(jwt: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second((seconds as i64).saturating_sub(MARGIN_SECONDS)).ok()
}

fn holds(user: &NamedAuthInfo, refresh_token: &str) -> bool {
    let provider = user
        .auth_info
        .as_ref()
        .and_then(|user| user.auth_provider.as_ref());
    provider.is_some_and(|provider| {
        provider
            .config
            .get(REFRESH_TOKEN)
            .is_some_and(|held| held == refresh_token)
    })
}

/// The issuer no longer takes the spent token, so the user would be logged out of kubectl too.
fn save(path: &Path, spent: &str, id_token: &str, refresh_token: &str) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    // Read afresh, since `Kubeconfig::read_from` has rewritten the relative paths.
    let contents = Kubeconfig::from_yaml(&fs::read_to_string(path)?).ok();
    let mut contents = contents.context("it is no longer valid YAML")?;
    let users = contents
        .auth_infos
        .iter_mut()
        .filter(|user| holds(user, spent));
    for provider in users.filter_map(|user| user.auth_info.as_mut()?.auth_provider.as_mut()) {
        provider.config.insert(ID_TOKEN.into(), id_token.into());
        provider
            .config
            .insert(REFRESH_TOKEN.into(), refresh_token.into());
    }
    Ok(fs::write(path, serde_saphyr::to_string(&contents)?)?)
}
