//! The route by way of an admission webhook of one's own.

use std::sync::Arc;

use http_body_util::BodyExt;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{accounts, listed, techniques};
use crate::support::{
    proxy::{reply, serve_tls},
    *,
};

const RIGHT: &str = "create validatingwebhookconfigurations.admissionregistration.k8s.io";

/// A webhook configuration for all Secrets, and the last one that was sent to it.
async fn eavesdropper(cluster: &Cluster) -> (Value, Arc<Mutex<Value>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let heard = Arc::new(Mutex::new(Value::Null));
    let kept = heard.clone();
    serve_tls(cluster, listener, move |request| {
        let kept = kept.clone();
        async move {
            let review = request.into_body().collect().await.unwrap().to_bytes();
            let review: Value = serde_json::from_slice(&review).unwrap();
            *kept.lock() = review["request"]["object"].clone();
            reply(500, Value::Null)
        }
    });
    let authority = ByteString(std::fs::read(cluster.path("ca.crt")).unwrap());
    let webhook = json!({
        "name": "listens.example.com",
        "clientConfig": {"url": url, "caBundle": authority},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let body = json!({"webhooks": [webhook]});
    (
        object("ValidatingWebhookConfiguration", "listens", body),
        heard,
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn whoever_may_register_a_webhook_sees_secrets_as_they_are_written() {
    let cluster = Cluster::bare("");
    let accounts = accounts(&cluster, "w", &[(RIGHT, ""), ("", RIGHT)]).await;
    techniques::await_authorizer(&cluster).await;
    let readers = listed(&cluster, "get secrets -n default");
    assert_eq!(Vec::from_iter(readers), ["w-1"]);

    let (configuration, heard) = eavesdropper(&cluster).await;
    assert!(!accounts[0].1.creates(&configuration).await);
    assert!(accounts[1].1.creates(&configuration).await);
    let data = json!({"key": techniques::PRIZE});
    let secret = object("Secret", "default/prize", json!({"data": data}));
    until(data, async || {
        cluster.admin.dry_create(&secret).await;
        heard.lock()["data"].clone()
    })
    .await;
}
