//! Constrained impersonation, which the API server of these tests is too old to have.

use http::{Request, header::AUTHORIZATION};
use hyper::body::Incoming;
use serde_json::json;

use super::{get_pods, with_caller};
use crate::support::{
    proxy::{pass_on, serve, upstream},
    *,
};

async fn grant_constrained_rights(cluster: &Cluster) {
    let rules = [
        rule("impersonate:user-info", "authentication.k8s.io", "users"),
        rule(
            "impersonate-on:user-info:create",
            "authorization.k8s.io",
            "selfsubjectaccessreviews",
        ),
    ];
    cluster
        .put_all(&[
            role("as", &rules),
            binding("as", "as", &["ServiceAccount default/asker"]),
        ])
        .await;
}

/// The status code, and whether Jane may get pods.
async fn ask_as_jane(cluster: &Cluster, server: &str, token: &str) -> (u16, bool) {
    let url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let review = json!({"spec": {"resourceAttributes": get_pods("")["resourceAttributes"]}});
    let client = cluster.client(server, token);
    let (code, body) = client
        .raw(
            "POST",
            url,
            &[("impersonate-user", "jane")],
            review.to_string().into(),
        )
        .await;
    (code, body.contains(r#""allowed":true"#))
}

#[tokio::test(flavor = "multi_thread")]
async fn its_rights_admit_nobody_where_the_server_lacks_it() {
    let (cluster, token) = with_caller().await;
    grant_constrained_rights(&cluster).await;
    let operator = Operator::start(&cluster, "").await;
    for server in [&cluster.server, &operator.api] {
        assert_eq!(ask_as_jane(&cluster, server, &token).await, (403, false));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_with_its_rights_gets_the_answer_of_a_server_that_has_it() {
    let (cluster, token) = with_caller().await;
    cluster
        .put(&binding(
            "root",
            "cluster-admin",
            &["ServiceAccount default/root"],
        ))
        .await;
    let [caller, root] =
        [token.clone(), cluster.token("default/root").await].map(|token| format!("Bearer {token}"));
    let upstream = upstream(&cluster);
    // It stands in for such a server by letting the caller impersonate.
    let newer = serve(move |mut request: Request<Incoming>| {
        if request
            .headers()
            .get(AUTHORIZATION)
            .is_some_and(|sent| *sent == caller)
        {
            request
                .headers_mut()
                .insert(AUTHORIZATION, root.parse().unwrap());
        }
        let upstream = upstream.clone();
        async move { pass_on(&upstream, request).await }
    });
    let operator = Operator::spawn(&cluster, &newer.await, "").await;
    operator.ready().await;
    assert_eq!(
        ask_as_jane(&cluster, &operator.api, &token).await,
        (403, false)
    );
    grant_constrained_rights(&cluster).await;
    until((201, true), async || {
        ask_as_jane(&cluster, &operator.api, &token).await
    })
    .await;
}
