//! A plain client of the API server, or of the operator.

use http_body_util::BodyExt;
use kube::{Client, Config};
use serde_json::{Value, json};

use super::collection_url;

pub const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Sends raw requests to a server.
#[derive(Clone)]
pub struct Http(pub Client);

impl Http {
    pub fn new(mut config: Config) -> Self {
        config.default_retry = false;
        config.proxy_url = None;
        Self(Client::try_from(config).unwrap())
    }

    /// The code is 0 if there was no reply.
    pub async fn raw(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> (u16, String) {
        let mut request = http::Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let Ok(reply) = self.0.send(request.body(body.into()).unwrap()).await else {
            return (0, String::new());
        };
        let code = reply.status().as_u16();
        reply
            .into_body()
            .collect()
            .await
            .map_or((0, String::new()), |body| {
                (code, String::from_utf8_lossy(&body.to_bytes()).into())
            })
    }

    pub async fn send(&self, method: &str, url: &str, body: &Value) -> (u16, Value) {
        let (media_type, url) = match method {
            "APPLY" => (
                "application/apply-patch+yaml",
                format!("{url}?fieldManager=test&force=true"),
            ),
            "PATCH" => ("application/merge-patch+json", url.into()),
            _ => ("application/json", url.into()),
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into()
        };
        let (code, text) = self
            .raw(
                &method.replace("APPLY", "PATCH"),
                &url,
                &[("content-type", media_type)],
                body,
            )
            .await;
        (code, serde_json::from_str(&text).unwrap_or_default())
    }

    pub async fn text(&self, url: &str) -> String {
        self.raw("GET", url, &[], Vec::new()).await.1
    }

    pub async fn allows(&self, spec: &Value) -> Option<bool> {
        self.send("POST", REVIEWS, &json!({"spec": spec})).await.1["status"]["allowed"].as_bool()
    }

    pub async fn dry_create(&self, object: &Value) -> (u16, Value) {
        self.send(
            "POST",
            &format!("{}?dryRun=All", collection_url(object)),
            object,
        )
        .await
    }
}
