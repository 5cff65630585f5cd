//! What Istio's CRD and webhook refuse in a PeerAuthentication.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    finding::{Findings, Node, Rule, Severity},
    schema::Document,
};

const MAX_LABELS: usize = 4096;

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Spec = selector:Selector mtls:Mtls portLevelMtls:{Mtls}
         Selector = matchLabels:{text} matchExpressions:any
         Mtls = mode:any",
    )
});

/// Fails if the API server would refuse the policy, or if we could not tell what Istio makes of it.
pub(super) fn ensure_valid(policy: &Value) -> Result<()> {
    let mut findings = Findings::default();
    check_spec(&mut findings, &Node::root(policy).get("spec"));
    match findings.finish().iter().find(|finding| finding.severity == Severity::Error) {
        Some(error) => bail!("{}: {}", error.path, error.message),
        None => Ok(()),
    }
}

pub fn check_spec(findings: &mut Findings, spec: &Node<'_>) {
    SHAPE.check_as(findings, spec, "Spec");
    let (selector, ports) = (spec.get("selector"), spec.get("portLevelMtls"));
    let labels = selector.get("matchLabels");
    for (key, value) in labels.fields() {
        findings.flag_if(key.is_empty(), Rule::PeerSelector, &value, "a label key may not be empty");
        findings.flag_if(
            key.contains('*') || value.text().contains('*'),
            Rule::PeerSelector,
            &value,
            "wildcards are not supported",
        );
        findings.flag_if(
            value.text().chars().count() > 63,
            Rule::PeerSelector,
            &value,
            "a label value may have at most 63 characters",
        );
    }
    let count = labels.fields().count();
    findings.flag_if(count > MAX_LABELS, Rule::PeerSelector, &labels, "a selector may have at most 4096 labels");
    if selector.has("matchExpressions") {
        let covered = if count == 0 { "the whole namespace" } else { "every pod that has the labels" };
        let message = format!("matchExpressions is refused or dropped; if dropped, the policy covers {covered}");
        findings.flag(Rule::PeerMatchExpressions, &selector.get("matchExpressions"), message);
    } else {
        let message = "the selector has no labels, so it covers the whole namespace";
        findings.flag_if(selector.is_set() && count == 0, Rule::PeerSelectorEmpty, &selector, message);
    }

    check_mode(findings, &spec.get("mtls"));
    findings.flag_if(
        ports.is_set() && count == 0,
        Rule::PeerPortsSelector,
        &ports,
        "portLevelMtls needs a selector with a label",
    );
    findings.flag_if(
        ports.value.as_object().is_some_and(|ports| ports.is_empty()),
        Rule::PeerPortsEmpty,
        &ports,
        "portLevelMtls needs a port",
    );
    for (port, mtls) in ports.fields() {
        // The CRD lets `080` and `+80` through, and what istiod makes of them is not specified.
        if !port.parse::<u16>().is_ok_and(|number| number > 0 && number.to_string() == port) {
            findings.flag(Rule::PeerPort, &mtls, format!("{port:?} is not a plain port number from 1 to 65535"));
        }
        check_mode(findings, &mtls);
    }
}

fn check_mode(findings: &mut Findings, mtls: &Node<'_>) {
    let mode = mtls.get("mode");
    if !mode.value.is_null() && !matches!(mode.text(), "UNSET" | "DISABLE" | "PERMISSIVE" | "STRICT") {
        findings.flag(
            Rule::PeerMode,
            &mode,
            format!("{} is not one of UNSET, DISABLE, PERMISSIVE, STRICT", mode.value),
        );
    }
}
