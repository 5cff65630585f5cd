//! What Istio's CRDs and webhook refuse in a security policy.

use std::sync::LazyLock;

use anyhow::Result;
use serde_json::Value;

use crate::{
    finding::{Findings, Node, Rule},
    schema::Document,
    yaml::Step,
};

const MAX_LABELS: usize = 4096;
const MAX_LABEL_VALUE_CHARS: usize = 63;
const MODES: [&str; 4] = ["UNSET", "DISABLE", "PERMISSIVE", "STRICT"];

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Spec = selector:Selector mtls:Mtls portLevelMtls:{Mtls}
         Selector = matchLabels:{text} matchExpressions:any
         Mtls = mode:any",
    )
});

static ATTACHABLE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "AuthorizationPolicy = +Attached action:ALLOW|DENY|AUDIT|CUSTOM provider:Provider rules:[Rule]
         RequestAuthentication = +Attached jwtRules:[Jwt]
         Attached = selector:Selector targetRef:Target targetRefs:[Target]
         Selector = matchLabels:{text}
         Target = group kind! name! namespace
         Provider = name
         Rule = from:[From] to:[To] when:[When]
         From = source:Source
         Source = principals:[text] notPrincipals:[text] requestPrincipals:[text] notRequestPrincipals:[text] namespaces:[text] notNamespaces:[text] serviceAccounts:[text] notServiceAccounts:[text] trustDomains:[text] notTrustDomains:[text] ipBlocks:[text] notIpBlocks:[text] remoteIpBlocks:[text] notRemoteIpBlocks:[text]
         To = operation:Operation
         Operation = hosts:[text] notHosts:[text] ports:[text] notPorts:[text] methods:[text] notMethods:[text] paths:[text] notPaths:[text]
         When = key! values:[text] notValues:[text]
         Jwt = issuer audiences:[text] jwks jwksUri jwks_uri timeout fromHeaders:[Header] fromParams:[text] fromCookies:[text] forwardOriginalToken:bool outputPayloadToHeader outputClaimToHeaders:[Claim] presence:OPTIONAL|REQUIRED spaceDelimitedClaims:[text]
         Header = name! prefix
         Claim = claim! header!",
    )
});

/// Fails if the API server would refuse the policy, or if we could not tell what Istio makes of it.
pub(super) fn ensure_valid(policy: &Value) -> Result<()> {
    Findings::ensure_no_error(|findings| check_spec(findings, &Node::root(policy).get("spec")))
}

/// The same for the other two kinds. Istio keeps adding to what a rule can test, so a field that we
/// do not know there leaves the rest readable.
pub(super) fn ensure_valid_as(kind: &str, policy: &Value) -> Result<()> {
    let is_open = |step: &Step| matches!(step, Step::Field(name) if ["source", "operation", "jwtRules"].contains(&&**name));
    Findings::ensure_no_error(|findings| {
        check_attachable(findings, &Node::root(policy).get("spec"), kind);
        findings.retain(|found| {
            found.rule != Rule::UnknownField || !found.path.0.iter().rev().skip(1).any(is_open)
        });
    })
}

/// The spec of an AuthorizationPolicy or a RequestAuthentication.
pub fn check_attachable(findings: &mut Findings, spec: &Node<'_>, kind: &str) {
    ATTACHABLE.check_as(findings, spec, kind);
    let ways = ["selector", "targetRef", "targetRefs"];
    findings.one_of(Rule::PolicySchema, spec, &ways, false);
    check_labels(findings, &spec.get("selector").get("matchLabels"));
}

pub fn check_spec(findings: &mut Findings, spec: &Node<'_>) {
    SHAPE.check_as(findings, spec, "Spec");
    let selector = spec.get("selector");
    check_labels(findings, &selector.get("matchLabels"));
    check_selector(findings, &selector);
    check_mode(findings, &spec.get("mtls"));
    check_ports(findings, &spec.get("portLevelMtls"), &selector);
}

fn check_labels(findings: &mut Findings, labels: &Node<'_>) {
    for (key, value) in labels.fields() {
        if key.is_empty() {
            findings.flag(Rule::PeerSelector, &value, "a label key may not be empty");
        }
        if key.contains('*') || value.text().contains('*') {
            findings.flag(Rule::PeerSelector, &value, "wildcards are not supported");
        }
        if value.text().chars().count() > MAX_LABEL_VALUE_CHARS {
            let message =
                format!("a label value may have at most {MAX_LABEL_VALUE_CHARS} characters");
            findings.flag(Rule::PeerSelector, &value, message);
        }
    }
    if labels.fields().count() > MAX_LABELS {
        let message = format!("a selector may have at most {MAX_LABELS} labels");
        findings.flag(Rule::PeerSelector, labels, message);
    }
}

fn has_labels(selector: &Node<'_>) -> bool {
    selector.get("matchLabels").fields().next().is_some()
}

/// Flags a selector that covers more than it seems to.
fn check_selector(findings: &mut Findings, selector: &Node<'_>) {
    let expressions = selector.get("matchExpressions");
    if expressions.is_set() {
        let covered = if has_labels(selector) {
            "every pod that has the labels"
        } else {
            "the whole namespace"
        };
        let message = format!(
            "matchExpressions is refused or dropped; if dropped, the policy covers {covered}"
        );
        findings.flag(Rule::PeerMatchExpressions, &expressions, message);
    } else if selector.is_set() && !has_labels(selector) {
        let message = "the selector has no labels, so it covers the whole namespace";
        findings.flag(Rule::PeerSelectorEmpty, selector, message);
    }
}

fn check_ports(findings: &mut Findings, ports: &Node<'_>, selector: &Node<'_>) {
    if ports.is_set() && !has_labels(selector) {
        let message = "portLevelMtls needs a selector with a label";
        findings.flag(Rule::PeerPortsSelector, ports, message);
    }
    if ports
        .value
        .as_object()
        .is_some_and(|ports| ports.is_empty())
    {
        findings.flag(Rule::PeerPortsEmpty, ports, "portLevelMtls needs a port");
    }
    for (port, mtls) in ports.fields() {
        if !is_plain_port(port) {
            let message = format!("{port:?} is not a plain port number from 1 to 65535");
            findings.flag(Rule::PeerPort, &mtls, message);
        }
        check_mode(findings, &mtls);
    }
}

/// The CRD lets `080` and `+80` through, and what istiod makes of them is not specified.
fn is_plain_port(text: &str) -> bool {
    text.parse::<u16>()
        .is_ok_and(|port| port > 0 && port.to_string() == text)
}

fn check_mode(findings: &mut Findings, mtls: &Node<'_>) {
    let mode = mtls.get("mode");
    if !mode.value.is_null() && !MODES.contains(&mode.text()) {
        let message = format!("{} is not one of {}", mode.value, MODES.join(", "));
        findings.flag(Rule::PeerMode, &mode, message);
    }
}
