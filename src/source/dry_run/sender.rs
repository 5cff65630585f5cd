//! Requests as one user. Every write that leaves here is a dry run.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request, header};
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::{Client, core::Status};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    base::{Gap, field, json::group_and_kind, text::escape_json_controls},
    kube_io::Failure,
    rbac::Identity,
    report::preflight::Reply,
};

/// The server waits up to 30 s for a webhook.
const DEADLINE: Duration = Duration::from_secs(40);
const JSON: &str = "application/json";
/// Anything shorter would match in every message.
const MIN_HIDDEN_BYTES: usize = 4;

pub struct Sender {
    client: Client,
    pub who: Identity,
    impersonates: bool,
}

pub enum Patch {
    Merge,
    Apply { force: bool },
}

struct Response {
    code: u16,
    body: Value,
    warnings: Vec<String>,
}

impl Sender {
    pub fn own(client: Client, who: &Identity) -> Self {
        Self {
            client,
            who: who.clone(),
            impersonates: false,
        }
    }

    /// It asks the server who it then is, since a kubeconfig that impersonates somebody has its way.
    pub async fn acting_as(client: Client, who: &Identity) -> Result<Self, Gap> {
        let mut sender = Self {
            impersonates: true,
            ..Self::own(client, who)
        };
        let why_not = match sender.identity().await {
            Ok(seen) if seen.name() == who.name() && seen.groups() == who.groups() => {
                return Ok(sender);
            }
            Ok(seen) => format!("the kubeconfig acts as {}", seen.name()),
            Err(why) => why,
        };
        // Nobody needs a right to act as themselves.
        sender.impersonates = false;
        match sender.identity().await {
            Ok(own) if own.name() == who.name() && own.groups() == who.groups() => Ok(sender),
            _ => Err(Gap::new(format_args!(
                "you may not act as {}: {why_not}",
                who.name()
            ))),
        }
    }

    async fn identity(&self) -> Result<Identity, String> {
        let url = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let Response { code, body, .. } = self
            .send(Method::POST, url, JSON, &review)
            .await
            .map_err(|failure| failure.to_string())?;
        match field::<UserInfo>(&body, "status.userInfo") {
            Ok(user) if code < 300 => Ok(Identity::authenticated(user)),
            _ => Err(status_of(code, body).message),
        }
    }

    pub async fn get(&self, url: &str) -> Result<Option<Value>, Reply> {
        match self.send(Method::GET, url, JSON, &Value::Null).await {
            Ok(Response {
                code: 200, body, ..
            }) => Ok(Some(body)),
            Ok(Response { code: 404, .. }) => Ok(None),
            other => Err(reply(other, &Value::Null)),
        }
    }

    pub async fn write(
        &self,
        method: Method,
        url: &str,
        manager: Option<&str>,
        object: &Value,
    ) -> Reply {
        reply(
            self.send(method, &dry(url, manager), JSON, object).await,
            object,
        )
    }

    pub async fn patch(&self, url: &str, patch: Patch, manager: &str, body: &Value) -> Reply {
        let url = dry(url, Some(manager));
        let (url, media_type) = match patch {
            Patch::Merge => (url, "application/merge-patch+json"),
            Patch::Apply { force } => (
                format!("{url}&force={force}"),
                "application/apply-patch+yaml",
            ),
        };
        reply(self.send(Method::PATCH, &url, media_type, body).await, body)
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Response, Failure> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(header::CONTENT_TYPE, media_type);
        if self.impersonates {
            request = request.header("Impersonate-User", self.who.name());
            // Naming a group takes a right of its own, so those that the server adds are left to it.
            let is_implied = Identity::impersonated(self.who.name(), &[] as &[&str]) == self.who;
            let named = self
                .who
                .groups()
                .iter()
                .filter(|own| !is_implied && *own != "system:authenticated");
            request = named.fold(request, |request, group| {
                request.header("Impersonate-Group", group.as_str())
            });
        }
        // An apply is parsed as YAML, which refuses some characters that JSON lets stand.
        let bytes = if body.is_null() {
            Vec::new()
        } else {
            escape_json_controls(&body.to_string()).into_bytes()
        };
        let request = request.body(bytes.into()).map_err(Failure::unreachable)?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let warnings = head.headers.get_all(header::WARNING).iter();
            Ok(Response {
                code: head.status.as_u16(),
                warnings: warnings
                    .filter_map(|own| warning_text(own.as_bytes()))
                    .collect(),
                body: serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default(),
            })
        };
        timeout(DEADLINE, exchange)
            .await
            .map_err(Failure::unreachable)?
    }
}

fn dry(url: &str, manager: Option<&str>) -> String {
    match manager {
        Some(manager) => format!("{url}?dryRun=All&fieldManager={manager}&fieldValidation=Strict"),
        None => format!("{url}?dryRun=All"),
    }
}

/// From `299 - "text"`.
fn warning_text(header: &[u8]) -> Option<String> {
    serde_json::from_slice(header.strip_prefix(b"299 - ")?).ok()
}

fn status_of(code: u16, body: Value) -> Status {
    let mut status: Status = serde_json::from_value(body).unwrap_or_default();
    if status.message.is_empty() {
        // It is not the server's own answer, but that of something on the way to it.
        status.message = format!("the reply was {code}, with no reason");
        status.code = 502;
    }
    status
}

fn reply(response: Result<Response, Failure>, sent: &Value) -> Reply {
    match response {
        Ok(Response {
            code: code @ 200..300,
            body,
            warnings,
        }) if body["metadata"].is_object() => Reply::Accepted {
            object: body,
            is_new: code == 201,
            warnings: warnings
                .into_iter()
                .map(|own| without_secrets(own, sent))
                .collect(),
        },
        Ok(Response { code, body, .. }) => {
            let mut status = status_of(code, body);
            status.message = without_secrets(status.message, sent);
            Reply::from_failure(&status)
        }
        Err(failure) => Reply::Unanswered(Gap::new(failure)),
    }
}

/// A webhook or a policy may quote what it was sent.
fn without_secrets(message: String, sent: &Value) -> String {
    let values = ["data", "stringData"]
        .iter()
        .filter_map(|field| sent[field].as_object())
        .flatten();
    let secrets = values
        .filter_map(|(_, value)| value.as_str())
        .flat_map(|text| [text.to_owned(), BASE64_STANDARD.encode(text)]);
    let hidden = secrets
        .filter(|own| group_and_kind(sent) == ("", "Secret") && own.len() >= MIN_HIDDEN_BYTES);
    hidden.fold(message, |message, secret| {
        message.replace(&secret, "(hidden)")
    })
}
