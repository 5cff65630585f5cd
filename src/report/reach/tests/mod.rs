//! What the recorded cases leave out: the words of an answer, and all that is unknown.

mod ends;
mod listing;
mod properties;
mod unknown;

use super::*;
use crate::{
    base::Truth,
    manifest::Files,
    policy::mesh::{
        AUTHORIZATION_POLICIES, INJECTORS,
        authorization::{Request, Token},
    },
    reach,
    snapshot::Snapshot,
    testing::*,
};

const INJECTED: &str = "istio-injection: enabled";
const AMBIENT: &str = "istio.io/dataplane-mode: ambient";

/// `web`, and `api` behind a Service.
fn shop(labels: &str, more: &[String]) -> Snapshot {
    let objects = [
        namespace("shop", labels),
        deployment("shop/web", ""),
        deployment("shop/api", ""),
        service("shop/api", "{name: http, port: 80, targetPort: 8080}"),
    ];
    read(&(objects.concat() + &more.concat()))
}

/// With what only the commands read.
fn read(manifests: &str) -> Snapshot {
    let mut snapshot = snapshot("");
    snapshot.load(
        &Files::of_text(manifests).manifests,
        &reach::command_inputs().kinds(),
    );
    snapshot
}

fn endpoint(snapshot: &Snapshot, text: &str) -> Endpoint {
    Endpoint::parse(text, "shop", &snapshot.catalog).unwrap()
}

fn ask(
    snapshot: &Snapshot,
    [source, destination]: [&str; 2],
    request: Request,
) -> anyhow::Result<Answer> {
    let question = Question {
        source: endpoint(snapshot, source),
        destination: endpoint(snapshot, destination),
        port: None,
        protocol: None,
        request,
        is_plaintext: false,
    };
    can_reach(snapshot, &question)
}

fn web_to_api(snapshot: &Snapshot) -> Answer {
    ask(snapshot, ["web", "api"], Request::default()).unwrap()
}

/// `yes`, `no`, or why it is unknown.
fn said(snapshot: &Snapshot) -> String {
    match web_to_api(snapshot).allowed {
        Truth::Yes => "yes".into(),
        Truth::No => "no".into(),
        Truth::Unknown(gap) => gap.to_string(),
    }
}

#[track_caller]
fn assert_unknown(snapshot: &Snapshot, cause: &str) {
    assert!(said(snapshot).contains(cause), "{}", said(snapshot));
}

fn admits(rule: &str) -> String {
    network_policy(
        "shop/api",
        &format!("podSelector: {{matchLabels: {{app: api}}}}, ingress: [{rule}]"),
    )
}

fn allows(rule: &str) -> String {
    istio(
        "AuthorizationPolicy",
        "shop/api",
        &format!("selector: {{matchLabels: {{app: api}}}}, rules: [{rule}]"),
    )
}

fn strict() -> String {
    peer_authentication("shop/all", "STRICT")
}

fn from_account(name: &str) -> String {
    format!("{{from: [{{source: {{principals: [cluster.local/ns/shop/sa/{name}]}}}}]}}")
}

#[test]
fn a_pass_names_the_policy_and_the_rule() {
    let ingress = web_to_api(&shop("", &[admits("{ports: [{port: 1}]}, {}")]))
        .layers
        .ingress;
    assert_eq!(ingress.policy.unwrap(), "NetworkPolicy/shop/api");
    assert_eq!(ingress.rule.unwrap(), "spec.ingress[1]");
}

#[test]
fn a_refusal_by_a_network_policy_names_the_nearest_miss() {
    let miss = |rules: &str| {
        web_to_api(&shop("", &[admits(rules)]))
            .layers
            .ingress
            .nearest_miss
            .unwrap()
    };
    let from = |app| format!("{{from: [{{podSelector: {{matchLabels: {{app: {app}}}}}}}]}}");
    assert_eq!(
        miss(&format!("{}, {}", from("batch"), from("webs"))),
        "NetworkPolicy shop/api ingress[1] allows pods app=webs, and the caller has app=web"
    );
    assert_eq!(
        miss("{ports: [{port: 80}]}"),
        "NetworkPolicy shop/api ingress[0] allows the caller on 80/TCP, and the connection arrives on 8080/TCP"
    );
}

#[test]
fn a_refusal_by_authorization_names_the_nearest_miss() {
    let rules = format!("{}, {}", from_account("batch"), from_account("webs"));
    let layer = web_to_api(&shop(INJECTED, &[allows(&rules)]))
        .layers
        .authorization;
    assert_eq!(
        layer.nearest_miss.unwrap(),
        "AuthorizationPolicy shop/api rules[1] allows sa/webs, and the caller is sa/web"
    );
}

#[test]
fn a_header_that_is_filled_from_a_claim_is_not_the_caller_s() {
    let copies = istio(
        "RequestAuthentication",
        "shop/r",
        "jwtRules: [{issuer: id, outputClaimToHeaders: [{claim: sub, header: X-User}]}]",
    );
    let cluster = shop(
        INJECTED,
        &[
            copies,
            allows("{when: [{key: 'request.headers[x-user]', values: [ann]}]}"),
        ],
    );
    let request = |subject: &str| Request {
        method: Some("GET".into()),
        path: Some("/".into()),
        headers: vec![("x-user".into(), "ann".into())],
        token: Some(Token {
            issuer: "id".into(),
            subject: subject.into(),
            claims: Vec::new(),
        }),
        ..Request::default()
    };
    let allowed = |subject| {
        ask(&cluster, ["web", "api"], request(subject))
            .unwrap()
            .allowed
    };
    assert_eq!([allowed("ann"), allowed("bob")], [Truth::Yes, Truth::No]);
}
