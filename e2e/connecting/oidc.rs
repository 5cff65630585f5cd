//! The `oidc` auth provider, with an issuer that accepts each refresh token once, as Dex does.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::net::TcpListener;

use super::*;
use crate::support::proxy::{Reply, reply, serve_tls};

/// A JWT whose claims are `{"exp":1}`.
const EXPIRED: &str = "e30.eyJleHAiOjF9.e30";

struct Issuer {
    url: String,
    id_token: String,
    refreshes: AtomicUsize,
}

impl Issuer {
    async fn start(cluster: &Cluster, id_token: String) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/realm", listener.local_addr().unwrap());
        let issuer = Arc::new(Self {
            url,
            id_token,
            refreshes: 0.into(),
        });
        let serving = issuer.clone();
        serve_tls(cluster, listener, move |request| {
            serving.clone().answer(request)
        });
        issuer
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        if request.uri() == "/realm/.well-known/openid-configuration" {
            return reply(
                200,
                json!({"token_endpoint": format!("{}/token", self.url)}),
            );
        }
        let form = request.into_body().collect().await.unwrap().to_bytes();
        let has = |name: &str, value: &str| {
            form_urlencoded::parse(&form).any(|pair| pair == (name.into(), value.into()))
        };
        if !has("client_id", "kubernetes") {
            return reply(401, json!({"error": "invalid_client"}));
        }
        if !has("refresh_token", &format!("refresh-{}", self.refreshes())) {
            return reply(400, json!({"error": "invalid_grant"}));
        }
        let next = self.refreshes.fetch_add(1, Ordering::SeqCst) + 1;
        reply(
            200,
            json!({"access_token": "unused", "id_token": self.id_token, "refresh_token": format!("refresh-{next}")}),
        )
    }

    fn refreshes(&self) -> usize {
        self.refreshes.load(Ordering::SeqCst)
    }

    /// Of a public client, which has no secret.
    fn kubeconfig(&self, cluster: &Cluster, refresh_token: &str) -> String {
        let config = json!({
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": base64_of(&cluster.path("ca.crt")),
            "client-id": "kubernetes",
            "id-token": EXPIRED,
            "refresh-token": refresh_token,
        });
        as_user(
            cluster,
            json!({"auth-provider": {"name": "oidc", "config": config}}),
        )
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_token_is_refreshed_once_and_the_login_still_works_afterwards() {
    let (cluster, token) = with_jane().await;
    let issuer = Issuer::start(&cluster, token.clone()).await;
    let kubeconfig = issuer.kubeconfig(&cluster, "refresh-0");
    let expire = || {
        let saved = fs::read_to_string(&kubeconfig).unwrap();
        fs::write(&kubeconfig, saved.replace(&token, EXPIRED)).unwrap();
    };
    for (round, first) in [our_user, kubectls_user, our_user].into_iter().enumerate() {
        expire();
        assert_eq!(first(&cluster, &kubeconfig, &[]), JANE);
        assert_both_are(JANE, &cluster, &kubeconfig, &[]);
        assert_eq!(issuer.refreshes(), round + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_that_start_together_spend_the_refresh_token_once() {
    let (cluster, token) = with_jane().await;
    let issuer = Issuer::start(&cluster, token).await;
    let link = cluster.path("link");
    std::os::unix::fs::symlink(issuer.kubeconfig(&cluster, "refresh-0"), &link).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(our_user(&cluster, &link, &[]), JANE));
        }
    });
    assert_eq!(issuer.refreshes(), 1);
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_refresh_is_explained() {
    let (cluster, token) = with_jane().await;
    let issuer = Issuer::start(&cluster, token).await;
    let failed = ask(&cluster, &issuer.kubeconfig(&cluster, "spent"), &[]);
    assert_refused(&failed, "invalid_grant; log in again");
}
