//! Keeps the serving certificate in its Secret, and its authority in the webhook's `caBundle`.
//!
//! A chart cannot do this: rendered without the cluster, it would make a new authority each time.
//! It runs apart from the operator, which so needs no right to Secrets or to its own webhook.

mod issue;
mod plan;

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::ValidatingWebhookConfiguration,
        core::v1::{Secret, ServiceAccount},
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::plan::{Certificate, Held, Step};
use super::{Signals, connect};
use crate::{kube_io::Failure, login::Login};

/// It is also the time that API servers have to learn of an authority before anything is issued by
/// it.
const PERIOD: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(15);
const ISSUED_AT: &str = "inforce.dev/issued-at";
const NAMES: &str = "inforce.dev/names";

pub struct Keeper {
    /// The certificate's DNS names.
    pub names: Vec<String>,
    pub secret: String,
    pub authority_secret: String,
    /// The ServiceAccount with which the Secrets go, when it is uninstalled.
    pub owner: String,
    pub webhook: Option<String>,
}

impl Keeper {
    pub async fn run(self, login: &Login) -> Result<()> {
        let mut signals = Signals::listen()?;
        let client = connect(login);
        let keep = async {
            let mut logged = None;
            loop {
                let stepped = timeout(DEADLINE, self.step(&client, login.namespace())).await;
                let stepped = stepped
                    .context("the server did not answer in time")
                    .flatten();
                let trouble = stepped.err().map(|error| format!("{error:#}"));
                if let Some(error) = trouble.as_ref().filter(|_| trouble != logged) {
                    warn!(error, "could not keep the certificate; retrying");
                }
                logged = trouble;
                sleep(PERIOD).await;
            }
        };
        tokio::select! { () = keep => {}, () = signals.next() => {} }
        Ok(())
    }

    async fn step(&self, client: &Client, namespace: &str) -> Result<()> {
        let secrets = &Api::<Secret>::namespaced(client.clone(), namespace);
        let webhooks = &Api::<ValidatingWebhookConfiguration>::all(client.clone());
        let authority = secrets
            .get_opt(&self.authority_secret)
            .await
            .map_err(Failure::from)?;
        let serving = secrets.get_opt(&self.secret).await.map_err(Failure::from)?;
        let webhook = match &self.webhook {
            Some(name) => webhooks.get_opt(name).await.map_err(Failure::from)?,
            None => None,
        };
        let held = Held {
            authority: authority.as_ref().and_then(read),
            serving: serving.as_ref().and_then(read),
            bundle: webhook.as_ref().map(bundle),
        };
        let now = Timestamp::now();
        match held.next_step(&self.names, now) {
            Step::Rest => {}
            Step::MakeAuthority => {
                let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
                let owner = accounts.get(&self.owner).await.map_err(Failure::from)?;
                let mut secret = secret(&self.authority_secret, &issue::authority(now)?);
                secret.owner_references_mut().extend(owner.owner_ref(&()));
                apply(secrets, &self.authority_secret, secret).await?;
                info!(
                    secret = self.authority_secret,
                    "made a certificate authority"
                );
            }
            Step::Trust(bundle) => {
                let webhook = webhook.context("there is no webhook")?;
                apply(webhooks, &webhook.name_any(), with_bundle(&webhook, bundle)).await?;
                info!(webhook = webhook.name_any(), "set the caBundle");
            }
            Step::Issue(issuer) => {
                let mut secret = secret(&self.secret, &issue::serving(issuer, &self.names, now)?);
                secret.type_ = Some("kubernetes.io/tls".into());
                secret
                    .owner_references_mut()
                    .extend(authority.and_then(|owner| owner.owner_ref(&())));
                apply(secrets, &self.secret, secret).await?;
                info!(secret = self.secret, "issued a serving certificate");
            }
        }
        Ok(())
    }
}

async fn apply<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    object: impl Serialize + Debug,
) -> Result<K, Failure> {
    let params = PatchParams::apply("inforce-certificate").force();
    Ok(api.patch(name, &params, &Patch::Apply(object)).await?)
}

/// `None` unless it holds a whole certificate that we or an older chart made.
fn read(secret: &Secret) -> Option<Certificate> {
    let field = |name| {
        let text = String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok();
        text.filter(|text| !text.is_empty())
    };
    let is_helms = secret
        .labels()
        .get("app.kubernetes.io/managed-by")
        .is_some_and(|manager| manager == "Helm");
    let (issued, names) = match (
        secret.annotations().get(ISSUED_AT),
        secret.annotations().get(NAMES),
    ) {
        (Some(time), Some(names)) => (
            time.parse().ok()?,
            Some(names.split_whitespace().map(Into::into).collect()),
        ),
        _ => (secret.creation_timestamp().filter(|_| is_helms)?.0, None),
    };
    Some(Certificate {
        pem: field("tls.crt")?,
        key: field("tls.key")?,
        authority: field("ca.crt")?,
        issued,
        names,
    })
}

fn secret(name: &str, certificate: &Certificate) -> Secret {
    let Certificate {
        pem,
        key,
        authority,
        issued,
        names,
    } = certificate;
    let data = [("tls.crt", pem), ("tls.key", key), ("ca.crt", authority)];
    let data = data.map(|(field, text)| (field.into(), ByteString(text.clone().into())));
    let mut secret = Secret {
        data: Some(data.into()),
        ..Secret::default()
    };
    secret.metadata.name = Some(name.into());
    let names = names.as_deref().unwrap_or_default().join(" ");
    secret.annotations_mut().extend([
        (ISSUED_AT.into(), issued.to_string()),
        (NAMES.into(), names),
    ]);
    secret
}

/// The chart's configuration has one webhook.
fn bundle(configuration: &ValidatingWebhookConfiguration) -> String {
    // An upgrade can add a webhook, which then has none.
    let webhooks = configuration.webhooks.iter().flatten();
    let bundles = webhooks.map(|webhook| webhook.client_config.ca_bundle.as_ref());
    let bundle = bundles.min_by_key(|bundle| bundle.is_some()).flatten();
    bundle
        .map(|bundle| String::from_utf8_lossy(&bundle.0).into())
        .unwrap_or_default()
}

/// Only that field, so that the rest stays its installer's.
fn with_bundle(
    configuration: &ValidatingWebhookConfiguration,
    bundle: String,
) -> serde_json::Value {
    let bundle = ByteString(bundle.into());
    let webhooks = configuration.webhooks.iter().flatten();
    let webhooks =
        webhooks.map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}));
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": configuration.name_any(), "resourceVersion": configuration.resource_version()},
        "webhooks": Vec::from_iter(webhooks),
    })
}
