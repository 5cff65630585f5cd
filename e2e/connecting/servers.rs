//! Servers that are not a plain kube-apiserver over TLS.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Request, header};
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::*;
use crate::support::{
    operator::converged,
    proxy::{pass_on, reply, serve, upstream},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_server_in_plain_http_is_sent_no_token() {
    let (cluster, token) = with_jane().await;
    let upstream = upstream(&cluster);
    let bob = format!("Bearer {}", cluster.token("default/bob").await);
    // Like `kubectl proxy`, it logs in for those who do not.
    let url = serve(move |mut request: Request<Incoming>| {
        request
            .headers_mut()
            .entry(header::AUTHORIZATION)
            .or_insert(bob.parse().unwrap());
        let upstream = upstream.clone();
        async move { pass_on(&upstream, request).await }
    });
    let url = url.await;
    // 0.0.0.0 is this machine, but does not count as loopback.
    for server in [
        url.replace("http://", ""),
        url.replace("127.0.0.1", "0.0.0.0"),
    ] {
        let kubeconfig = cluster.kubeconfig(&server, &token);
        assert_both_are(
            "system:serviceaccount:default:bob",
            &cluster,
            &kubeconfig,
            &[],
        );
    }
}

/// A proxy that knows nothing of aggregated discovery, and that fails for the paths under one.
async fn legacy(cluster: &Cluster, failing: &'static str) -> String {
    let upstream = upstream(cluster);
    serve(move |mut request: Request<Incoming>| {
        request.headers_mut().remove(header::ACCEPT);
        let upstream = upstream.clone();
        async move {
            if request.uri().path().starts_with(failing) {
                return reply(503, Value::Null);
            }
            pass_on(&upstream, request).await
        }
    })
    .await
}

async fn administrators_token(cluster: &Cluster) -> String {
    cluster
        .put(&binding(
            "root",
            "cluster-admin",
            &["ServiceAccount default/root"],
        ))
        .await;
    cluster.token("default/root").await
}

#[tokio::test(flavor = "multi_thread")]
async fn legacy_discovery_gives_the_same_answers() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let proxy = legacy(&cluster, "/nothing").await;
    let kubeconfig = cluster.kubeconfig(&proxy, &administrators_token(&cluster).await);
    for args in [
        "can-i update deploy --subresource scale -n shop --as jane",
        "who-can get po -n shop",
        "explain -A",
    ] {
        let direct = cluster.inforce(args, "");
        let proxied = with(&cluster, INFORCE, args, &kubeconfig, &[]);
        assert_eq!(
            (proxied.code, proxied.out, proxied.err),
            (direct.code, direct.out, direct.err)
        );
    }
    let _operator = Operator::spawn(&cluster, &proxy, "").await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_whose_legacy_discovery_fails_is_not_taken_for_absent() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let proxy = legacy(&cluster, "/apis/security.istio.io/").await;
    let kubeconfig = cluster.kubeconfig(&proxy, &administrators_token(&cluster).await);
    let explained = with(&cluster, INFORCE, "explain -n shop", &kubeconfig, &[]);
    assert!(
        explained.code == 2 && explained.err.contains("security.istio.io"),
        "{explained:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_a_failing_group_may_have_gets_no_answer() {
    let cluster = Cluster::bare("");
    let token = administrators_token(&cluster).await;
    for (failing, cause) in [
        ("/apis/apps/", "apps is not answering"),
        ("/api/v1", "the core group"),
    ] {
        let kubeconfig = cluster.kubeconfig(&legacy(&cluster, failing).await, &token);
        for args in ["can-i get deployments --as jane", "who-can get deployments"] {
            assert_refused(&with(&cluster, INFORCE, args, &kubeconfig, &[]), cause);
        }
    }
}

/// A proxy that answers the first request for each path that holds one of these words with a 429.
struct Throttle {
    url: String,
    /// For each such path, when it was refused and how much later the next request came.
    waits: Arc<Mutex<HashMap<String, Wait>>>,
}

type Wait = (Instant, Option<Duration>);

impl Throttle {
    const WAIT: Duration = Duration::from_secs(2);

    async fn start(cluster: &Cluster, words: &'static [&str]) -> Self {
        let upstream = upstream(cluster);
        let waits = Arc::new(Mutex::new(HashMap::<String, Wait>::new()));
        let seen = waits.clone();
        let url = serve(move |request: Request<Incoming>| {
            let path = request.uri().path();
            let is_refused = words.iter().any(|word| path.ends_with(word)) && {
                let mut seen = seen.lock();
                let entry = seen.entry(path.into()).and_modify(|(refused, wait)| {
                    wait.get_or_insert(refused.elapsed());
                });
                entry.or_insert((Instant::now(), None)).1.is_none()
            };
            let upstream = upstream.clone();
            async move {
                if !is_refused {
                    return pass_on(&upstream, request).await;
                }
                let mut refusal = reply(429, "Too many requests".into());
                refusal
                    .headers_mut()
                    .insert(header::RETRY_AFTER, Self::WAIT.as_secs().into());
                refusal
            }
        });
        Self {
            url: url.await,
            waits,
        }
    }

    async fn assert_obeyed(&self, paths: usize) {
        until(paths, async || {
            self.waits
                .lock()
                .values()
                .filter(|(_, wait)| wait.is_some())
                .count()
        })
        .await;
        for (path, (_, wait)) in &*self.waits.lock() {
            assert!(
                *wait >= Some(Self::WAIT),
                "{path} was asked for again after {wait:?}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_waits_as_long_as_it_is_told_and_tries_again() {
    let cluster = Cluster::bare("");
    let throttle = Throttle::start(
        &cluster,
        &[
            "/apis",
            "/clusterroles",
            "/selfsubjectreviews",
            "accessreviews",
        ],
    )
    .await;
    let kubeconfig = cluster.kubeconfig(&throttle.url, &administrators_token(&cluster).await);
    let asked = with(&cluster, INFORCE, "can-i get pods", &kubeconfig, &[]);
    assert!(asked.code == 0 && asked.err.is_empty(), "{asked:#?}");
    throttle.assert_obeyed(4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_waits_as_long_as_it_is_told() {
    let cluster = Cluster::start().await;
    cluster.put(&executor("default/ci", 1)).await;
    let paths = &[
        "/rolebindings",
        "/leases/inforce",
        "/subjectaccessreviews",
        "/ci/status",
    ];
    let throttle = Throttle::start(&cluster, paths).await;
    let _operator = Operator::spawn(
        &cluster,
        &throttle.url,
        "--leader-elect --lease-namespace inforce-system",
    )
    .await;
    until("False", async || cluster.authorized("default/ci").await).await;
    throttle.assert_obeyed(4).await;
}
