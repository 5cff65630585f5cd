//! What is wrong with the manifest of an Istio policy.

use std::sync::LazyLock;

use crate::{
    base::json::group_and_kind,
    finding::{Findings, Node, Rule},
    model::istio::{self, validate},
    schema::{Document, check_top_level},
};

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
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

/// Returns whether any rule is about the manifest's kind.
pub fn check(findings: &mut Findings, root: &Node<'_>) -> bool {
    match group_and_kind(root.value) {
        (istio::GROUP, "PeerAuthentication") => {
            check_top_level(findings, root);
            validate::check_spec(findings, &root.get("spec"));
        }
        ("authentication.istio.io", "Policy" | "MeshPolicy") => {
            let message = "this kind was removed in Istio 1.6, and does nothing";
            findings.flag(Rule::AlphaAuthentication, &root.get("apiVersion"), message);
        }

        _ => return false,
    }
    true
}

/// Stands in for the CRD of a kind whose fields [`check`] leaves to the API server. Returns whether
/// the manifest is of one.
pub fn check_shape(findings: &mut Findings, root: &Node<'_>) -> bool {
    let (istio::GROUP, kind @ ("AuthorizationPolicy" | "RequestAuthentication")) =
        group_and_kind(root.value)
    else {
        return false;
    };
    let spec = root.get("spec");
    check_top_level(findings, root);
    SHAPE.check_as(findings, &spec, kind);
    findings.one_of(
        Rule::PolicySchema,
        &spec,
        &["selector", "targetRef", "targetRefs"],
        false,
    );
    validate::check_labels(findings, &spec.get("selector").get("matchLabels"));
    for target in spec.list("targetRefs").chain([spec.get("targetRef")]) {
        if target.has("namespace") {
            let message = "a target must be in the policy's own namespace";
            findings.flag(Rule::PolicySchema, &target.get("namespace"), message);
        }
    }
    for rule in spec.list("jwtRules") {
        findings.one_of(
            Rule::PolicySchema,
            &rule,
            &["jwks", "jwksUri", "jwks_uri"],
            false,
        );
    }
    true
}
