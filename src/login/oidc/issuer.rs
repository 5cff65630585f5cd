//! Trades a refresh token for new tokens.

use anyhow::{Context, Result, bail};
use http::{Request, Uri, header::CONTENT_TYPE};
use kube::{Config, config::AuthInfo};
use serde::Deserialize;
use serde_json::Value;

use super::{Fields, REFRESH_TOKEN};
use crate::{
    kube_io::{self, Failure},
    login::{
        credentials::data_or_file,
        profile::{roots, variable},
        proxy,
    },
};

#[derive(Deserialize)]
pub struct Tokens {
    pub id_token: String,
    pub refresh_token: Option<String>,
}

pub async fn refresh(fields: &Fields) -> Result<Tokens> {
    let grant = [
        ("grant_type", "refresh_token"),
        ("refresh_token", fields.required(REFRESH_TOKEN)?),
    ];
    let (id, secret) = (fields.required("client-id")?, fields.get("client-secret"));
    let issuer = fields.required("idp-issuer-url")?.trim_end_matches('/');
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let discovery = discovery
        .body(Vec::new())
        .context("idp-issuer-url is not a URL")?;
    let metadata = call(fields, discovery, AuthInfo::default()).await?;
    let endpoint = metadata["token_endpoint"]
        .as_str()
        .context("the issuer names no token_endpoint")?;

    // An issuer takes a client's secret either in the form or in a header, and seldom says which.
    let client = [("client_id", id)]
        .into_iter()
        .chain(secret.map(|secret| ("client_secret", secret)));
    let in_form = post(endpoint, grant.into_iter().chain(client))?;
    let tokens = match (call(fields, in_form, AuthInfo::default()).await, secret) {
        (Err(_), Some(secret)) => call(fields, post(endpoint, grant)?, basic(id, secret)).await?,
        (answer, _) => answer?,
    };
    serde_json::from_value(tokens)
        .ok()
        .context("the issuer gave no id_token")
}

fn post<'a>(
    url: &str,
    form: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Request<Vec<u8>>> {
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(form)
        .finish();
    Ok(Request::post(url)
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form.into())?)
}

fn basic(id: &str, secret: &str) -> AuthInfo {
    let encode = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    AuthInfo {
        username: Some(encode(id)),
        password: Some(encode(secret).into()),
        ..AuthInfo::default()
    }
}

async fn call(fields: &Fields, request: Request<Vec<u8>>, who: AuthInfo) -> Result<Value> {
    let url = request.uri().clone();
    let mut config = config(fields, &url)?;
    config.auth_info = who;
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

fn config(fields: &Fields, url: &Uri) -> Result<Config> {
    let (scheme, host) = url
        .scheme()
        .zip(url.authority())
        .with_context(|| format!("{url} is not a URL"))?;
    let mut config = Config::new(format!("{scheme}://{host}").parse()?);
    let name = "idp-certificate-authority";
    let authority = data_or_file(name, fields.get(&format!("{name}-data")), fields.get(name))?;
    config.root_cert = authority.as_deref().map(roots).transpose()?;
    config.proxy_url = proxy::of_environment(url, variable)?;
    Ok(config)
}
