//! Indirect access, held to the API server. Each account is given a few rights and then tries every
//! technique with its own token. `who-can --indirect` must list exactly those that succeed.

mod techniques;
mod webhooks;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use self::techniques::Account;
use crate::support::*;

const CSR: &str = "certificatesigningrequests";

/// The rules of a RoleBinding in the account's namespace, and those of a ClusterRoleBinding.
type Case = (&'static str, &'static str);

const TO_SECRETS: &[Case] = &[
    ("list secrets", ""),
    ("watch secrets", ""),
    ("list secrets prize", ""),
    ("patch secrets", ""),
    ("delete secrets", ""),
    ("deletecollection secrets", ""),
    ("create secrets; get secrets free", ""),
    ("create serviceaccounts/token", ""),
    ("impersonate serviceaccounts reader", ""),
    ("", "impersonate users reader"),
    ("", "impersonate groups; impersonate users nobody"),
    ("impersonate serviceaccounts idle", "impersonate groups"),
    ("bind clusterroles; create rolebindings", ""),
    ("bind clusterroles edit; create rolebindings", ""),
    ("bind roles; patch rolebindings", ""),
    ("", "bind clusterroles; create clusterrolebindings"),
    ("escalate,patch roles", ""),
    ("escalate,create roles; get pods waiting", ""),
    ("escalate,patch roles reader; create rolebindings", ""),
    ("escalate,patch roles reader; patch rolebindings", ""),
    ("get pods", "escalate,create,delete roles"),
    ("get pods", "escalate,create,deletecollection roles"),
    ("create pods", ""),
    ("create,patch pods new", ""),
    ("patch pods running", ""),
    ("patch pods/ephemeralcontainers", ""),
    ("create deployments", ""),
    ("patch deployments web", ""),
    ("create serviceaccounts/token relay", ""),
    (
        "",
        "create CSR; update CSR/approval; approve signers kubernetes.io/kube-apiserver-client",
    ),
];

const NOT_TO_SECRETS: &[Case] = &[
    ("get,list,watch,patch,delete secrets taken", ""),
    ("deletecollection secrets prize", ""),
    ("create secrets", ""),
    ("update secrets", ""),
    ("create secrets; get secrets taken", ""),
    ("get secrets.example.com", ""),
    ("create serviceaccounts/token idle", ""),
    ("impersonate serviceaccounts idle", ""),
    ("impersonate serviceaccounts relay", ""),
    ("impersonate users,groups", ""),
    ("", "impersonate groups"),
    ("", "impersonate users nobody"),
    ("create,patch rolebindings", ""),
    ("bind clusterroles,roles", ""),
    ("create,bind rolebindings", ""),
    ("bind clusterroles view; create rolebindings", ""),
    ("bind clusterroles edit; patch rolebindings", ""),
    ("bind clusterroles; create clusterrolebindings", ""),
    ("patch roles", ""),
    ("escalate roles", ""),
    ("escalate,create roles", ""),
    ("escalate,create roles; create rolebindings", ""),
    ("escalate,patch roles reader", ""),
    (
        "get pods",
        "escalate,create roles; deletecollection roles own",
    ),
    ("", "create,patch clusterroles"),
    ("create pods new", ""),
    ("create deployments new", ""),
    ("", "create CSR; update CSR/approval"),
    (
        "",
        "create CSR; update CSR/approval; approve signers example.com/own",
    ),
];

const TO_NODES: &[Case] = &[
    ("create pods; patch namespaces", ""),
    ("create pods; patch namespaces/status", ""),
    ("create pods; update namespaces/finalize", ""),
    ("create pods", "create persistentvolumes"),
];

const NOT_TO_NODES: &[Case] = &[
    ("create pods", ""),
    ("patch namespaces", ""),
    ("create pods,persistentvolumeclaims,persistentvolumes", ""),
    ("create persistentvolumeclaims", "create persistentvolumes"),
];

/// Rules such as `get,list secrets one; create pods`.
fn rules(text: &str) -> Vec<Value> {
    let one = |text: &str| {
        let text = text.replace("CSR", CSR);
        let words = Vec::from_iter(text.split_whitespace());
        let (resources, group) = words[1].split_once('.').unwrap_or((words[1], ""));
        let group = match resources {
            "deployments" => "apps",
            _ if resources.contains("role") => "rbac.authorization.k8s.io",
            _ if resources.contains("sign") => "certificates.k8s.io",
            _ => group,
        };
        let mut rule = rule(words[0], group, resources);
        rule["resourceNames"] = json!(words[2..]);
        rule
    };
    text.split_terminator(';').map(one).collect()
}

fn grant(place: &str, text: &str, subjects: &[&str]) -> [Value; 2] {
    [role(place, &rules(text)), binding(place, place, subjects)]
}

/// A namespace that enforces Pod Security, with the Secret `prize`. The account `reader` may get that,
/// `relay` may impersonate `reader`, and `idle` may do nothing.
fn namespace_of(name: &str, (own, cluster_wide): Case) -> Vec<Value> {
    let place = |object: &str| format!("{name}/{object}");
    let account = |object: &str| format!("ServiceAccount {name}/{object}");
    let labels = json!({"matchLabels": {"app": "web"}});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": techniques::pod_spec()});
    let mut objects = vec![
        namespace(
            name,
            json!({"pod-security.kubernetes.io/enforce": "baseline"}),
        ),
        object(
            "Secret",
            &place("prize"),
            json!({"data": {"key": techniques::PRIZE}}),
        ),
        named("Secret", &place("taken")),
        with_spec("Pod", &place("running"), techniques::pod_spec()),
        with_spec(
            "Deployment",
            &place("web"),
            json!({"selector": labels, "template": template}),
        ),
    ];
    objects.extend(["reader", "relay", "idle"].map(|own| named("ServiceAccount", &place(own))));
    objects.extend(grant(
        &place("reader"),
        "get secrets prize",
        &[&account("reader"), "User reader"],
    ));
    objects.extend(grant(
        &place("relay"),
        "impersonate serviceaccounts reader",
        &[&account("relay")],
    ));
    objects.extend(grant(&place("own"), own, &[&account("tried")]));
    objects.extend(grant(name, cluster_wide, &[&account("tried")]));
    if own.contains("waiting") {
        objects.push(binding(
            &place("waiting"),
            &place("missing"),
            &[&account("tried")],
        ));
    }
    objects
}

/// Each in a namespace of its own.
async fn accounts<'a>(
    cluster: &'a Cluster,
    prefix: &str,
    cases: &[Case],
) -> Vec<(Case, Account<'a>)> {
    let set_up = async |(index, case): (usize, Case)| {
        let namespace = format!("{prefix}-{index}");
        cluster.put_all(&namespace_of(&namespace, case)).await;
        (case, Account::new(cluster, namespace).await)
    };
    let set_ups = stream::iter(cases.iter().copied().enumerate()).map(set_up);
    set_ups.buffered(4).collect().await
}

/// The namespaces whose account `tried` is listed.
fn listed(cluster: &Cluster, question: &str) -> BTreeSet<String> {
    let answer = cluster.inforce(&format!("who-can {question} --indirect -o json"), "");
    assert_eq!(answer.code, 0, "{answer:#?}");
    let subjects = answer.json()["subjects"].as_array().unwrap().clone();
    let tried = subjects.iter().filter(|own| own["name"] == "tried");
    tried.map(|own| text(&own["namespace"])).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn those_are_listed_who_succeed() {
    let cluster = Cluster::bare("");
    let controllers = "serviceaccount-token-controller,certificatesigningrequest-signing-controller,ephemeral-volume-controller";
    cluster.control("controllers", controllers);
    // Those that fail go first, since a new cluster-admin changes roles that others have.
    let to_secrets = accounts(&cluster, "s", &[NOT_TO_SECRETS, TO_SECRETS].concat()).await;
    let to_nodes = accounts(&cluster, "n", &[TO_NODES, NOT_TO_NODES].concat()).await;
    techniques::await_authorizer(&cluster).await;
    let with_secrets = listed(&cluster, "get secrets/prize --any-namespace");
    let with_nodes = listed(&cluster, "get nodes --subresource proxy");

    let mut wrong = Vec::new();
    let mut compare = |case: &Case, is_meant: bool, is_listed: bool, succeeds: bool| {
        if is_listed != is_meant || succeeds != is_meant {
            wrong.push(format!("{case:?}: listed {is_listed}, succeeds {succeeds}"));
        }
    };
    for (case, account) in &to_secrets {
        let is_listed = with_secrets.contains(&account.namespace);
        compare(
            case,
            TO_SECRETS.contains(case),
            is_listed,
            account.gets_the_prize().await,
        );
    }
    for (case, account) in &to_nodes {
        let is_listed = with_nodes.contains(&account.namespace);
        compare(
            case,
            TO_NODES.contains(case),
            is_listed,
            account.gets_onto_a_node().await,
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
