//! The `oidc` auth provider: an ID token, and a refresh token that gets the next one.

mod entry;
mod issuer;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;

pub use entry::Entry;

use super::credentials::Credentials;

const DEADLINE: Duration = Duration::from_secs(30);
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// The provider's `config`.
#[derive(Clone)]
struct Fields(HashMap<String, String>);

impl Fields {
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|text| !text.is_empty())
    }

    fn required(&self, name: &str) -> Result<&str> {
        self.get(name)
            .with_context(|| format!("auth-provider has no {name}; log in again"))
    }
}

pub struct Oidc {
    fields: Fields,
    entry: Entry,
    /// A client certificate may stand beside the provider.
    stored: Credentials,
}

impl Oidc {
    pub fn new(config: HashMap<String, String>, entry: Entry, stored: Credentials) -> Self {
        Self {
            fields: Fields(config),
            entry,
            stored,
        }
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        if let Some(saved) = self.unexpired(&self.fields) {
            return Ok(saved);
        }
        let refreshed = timeout(DEADLINE, self.refresh()).await;
        let refreshed = refreshed.context("the issuer did not answer").flatten();
        refreshed.context("cannot refresh the OIDC token")
    }

    async fn refresh(&self) -> Result<Credentials> {
        // An issuer may take a refresh token only once, and another command may have just spent it.
        let _lock = self.entry.lock().await;
        let fields = self.entry.read().unwrap_or_else(|| self.fields.clone());
        if let Some(saved) = self.unexpired(&fields) {
            return Ok(saved);
        }
        let tokens = issuer::refresh(&fields).await?;
        let saved = self.entry.save(&tokens);
        // Without the new one the user is logged out, of kubectl too, and must hear of it.
        if tokens
            .refresh_token
            .as_deref()
            .is_some_and(|new| Some(new) != fields.get(REFRESH_TOKEN))
        {
            saved.with_context(|| {
                format!(
                    "cannot save the new refresh token in {}",
                    self.entry.file.display()
                )
            })?;
        }
        Ok(self.with_token(&tokens.id_token))
    }

    fn unexpired(&self, fields: &Fields) -> Option<Credentials> {
        Some(self.with_token(fields.get(ID_TOKEN)?)).filter(|saved| !saved.expire_soon())
    }

    fn with_token(&self, token: &str) -> Credentials {
        Credentials {
            token: Some(token.into()),
            expiry: expiry(token),
            ..self.stored.clone()
        }
    }
}

fn expiry(jwt: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second(seconds as i64).ok()
}
