//! The endpoint, compared with the API server's own.

use serde_json::{Value, json};

use super::{get_pods, with_caller};
use crate::support::{cluster::REVIEWS, *};

const SELF_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

async fn let_impersonate(cluster: &Cluster) {
    let mut impersonates = rule("impersonate", "", "users,groups");
    impersonates["resourceNames"] = json!(["jane", "bob", "dev"]);
    cluster
        .put_all(&[
            role("as", &[impersonates]),
            binding("as", "as", &["ServiceAccount default/asker"]),
        ])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_answers_and_refuses_as_the_api_server_does() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let_impersonate(&cluster).await;
    let review = |spec: Value| {
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}).to_string()
    };
    let own =
        || json!({"spec": {"resourceAttributes": get_pods("")["resourceAttributes"]}}).to_string();
    let selectors = |selector: Value| {
        review(
            json!({"user": "jane", "resourceAttributes": {"verb": "list", "resource": "pods", "labelSelector": selector}}),
        )
    };
    let as_json = ("content-type", "application/json");
    let cases = [
        ("POST", REVIEWS, vec![as_json], review(get_pods("jane"))),
        ("POST", REVIEWS, vec![as_json], review(get_pods("bob"))),
        (
            "POST",
            REVIEWS,
            vec![],
            review(
                json!({"groups": ["dev"], "uid": null, "extra": {"a": ["b"]}, "resourceAttributes": get_pods("")["resourceAttributes"]}),
            ),
        ),
        (
            "POST",
            REVIEWS,
            vec![as_json],
            review(
                json!({"groups": ["system:masters"], "nonResourceAttributes": {"path": "/x", "verb": "get"}}),
            ),
        ),
        (
            "POST",
            REVIEWS,
            vec![as_json],
            selectors(json!({"rawSelector": "a in ("})),
        ),
        ("POST", REVIEWS, vec![as_json], selectors(json!({}))),
        ("POST", REVIEWS, vec![as_json], review(get_pods(""))),
        (
            "POST",
            REVIEWS,
            vec![as_json],
            review(json!({"user": "jane"})),
        ),
        ("POST", REVIEWS, vec![as_json], review(json!({"user": 5}))),
        (
            "POST",
            REVIEWS,
            vec![as_json],
            json!({"metadata": {"name": "x"}, "spec": get_pods("jane")}).to_string(),
        ),
        ("POST", REVIEWS, vec![as_json], "{".into()),
        (
            "POST",
            REVIEWS,
            vec![("content-type", "text/plain")],
            review(get_pods("jane")),
        ),
        (
            "POST",
            REVIEWS,
            vec![as_json, ("accept", "text/html")],
            review(get_pods("jane")),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![as_json],
            review(get_pods("jane")),
        ),
        ("POST", SELF_REVIEWS, vec![as_json], own()),
        (
            "POST",
            SELF_REVIEWS,
            vec![as_json, ("impersonate-user", "jane")],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![
                as_json,
                ("impersonate-user", "bob"),
                ("impersonate-group", "dev"),
            ],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![as_json, ("impersonate-user", "eve")],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![
                as_json,
                ("impersonate-user", "system:serviceaccount:default:x"),
            ],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![
                as_json,
                ("impersonate-user", "bob"),
                ("impersonate-group", "system:masters"),
            ],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![
                as_json,
                ("impersonate-user", "bob"),
                ("impersonate-uid", "1"),
            ],
            own(),
        ),
        (
            "POST",
            SELF_REVIEWS,
            vec![
                as_json,
                ("impersonate-user", "bob"),
                ("impersonate-extra-scope", "x"),
            ],
            own(),
        ),
        (
            "POST",
            REVIEWS,
            vec![as_json, ("impersonate-user", "jane")],
            review(get_pods("jane")),
        ),
    ];
    for token in [
        token.as_str(),
        "wrong",
        &cluster.token("default/nobody").await,
    ] {
        let [ours, theirs] =
            [&operator.api, &cluster.server].map(|server| cluster.client(server, token));
        for (method, url, headers, body) in &cases {
            let ask = async |server: &cluster::Http| {
                let (code, text) = server.raw(method, url, headers, body.clone().into()).await;
                let reply: Value = serde_json::from_str(&text).unwrap_or_default();
                json!([code, reply["kind"], reply["reason"], reply["status"]])
            };
            assert_eq!(
                ask(&ours).await,
                ask(&theirs).await,
                "{url} {headers:?} {body}"
            );
        }
    }
    assert!(!operator.log().contains(&token));
}

#[tokio::test(flavor = "multi_thread")]
async fn kubectl_can_use_it() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let_impersonate(&cluster).await;
    // kubectl sends protobuf, and needs discovery to find the group of `deploy`.
    let kubeconfig = cluster.kubeconfig(&operator.api, &token);
    let can_i =
        |args: &str| cluster.kubectl(&format!("--kubeconfig {kubeconfig} auth can-i {args}"), "");
    let verbose = can_i("get deploy -v 8");
    assert!(
        verbose.out == "yes\n" && verbose.err.contains("vnd.kubernetes.protobuf"),
        "{verbose:#?}"
    );
    assert_eq!(
        [
            can_i("get pods").out,
            can_i("get pods --as jane").out,
            can_i("get /healthz").out
        ],
        ["no\n", "yes\n", "yes\n"]
    );
    assert!(
        can_i("get pods --as eve")
            .err
            .contains("Error from server (Forbidden)")
    );
    assert!(!operator.log().contains(&token));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoke_reaches_its_answers_and_its_callers() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let ours = cluster.client(&operator.api, &token);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    cluster.delete(&named("RoleBinding", "default/jane")).await;
    until(Some(false), async || ours.allows(&get_pods("jane")).await).await;
    cluster.delete(&named("ClusterRoleBinding", "asker")).await;
    until(403, async || {
        ours.send("POST", REVIEWS, &json!({"spec": get_pods("jane")}))
            .await
            .0
    })
    .await;
    assert!(!operator.log().contains(&token));
}
