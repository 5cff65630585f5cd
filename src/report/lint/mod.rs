//! Validates policies. It reports every finding, each at a path that exists in the manifest.

mod own;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::{
    base::{split_api_version, text::clip},
    catalog::Catalog,
    crd::effective_policy::{Finding, Severity},
    finding::{Node, Rule, show_path},
    model::{
        istio::{self, validate as peer},
        vap as admission,
    },
    policy::admission::{lint as expressions, lint::kyverno},
    rbac::Oracle,
    schema::{self, Document, Schemas},
    snapshot::Snapshot,
    yaml::Step,
};

#[derive(Debug)]
pub struct Issue {
    pub rule: Rule,
    pub severity: Severity,
    pub path: Vec<Step>,
    pub message: String,
}

/// What a cluster adds to lint.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    pub oracle: &'a dyn Oracle,
    pub schemas: Option<&'a Schemas>,
}

/// The findings about one manifest, as they are gathered.
#[derive(Default)]
pub struct Findings(pub Vec<Issue>);

impl Findings {
    pub fn flag(&mut self, rule: Rule, at: &Node<'_>, message: impl AsRef<str>) {
        self.flag_as(rule.severity(), rule, at, message);
    }

    pub fn flag_as(&mut self, severity: Severity, rule: Rule, at: &Node<'_>, message: impl AsRef<str>) {
        self.0.push(Issue { rule, severity, path: at.path(), message: clip(message.as_ref(), 500) });
    }

    pub fn flag_if(&mut self, wrong: bool, rule: Rule, at: &Node<'_>, message: &str) {
        if wrong {
            self.flag(rule, at, message);
        }
    }

    /// Flags a node that has other than one of these fields, or more than one if `required` is false.
    pub fn one_of(&mut self, rule: Rule, at: &Node<'_>, fields: &[&str], required: bool) {
        let present: Vec<_> = fields.iter().copied().filter(|field| at.has(field)).collect();
        match present.len() {
            0 if required => self.flag(rule, at, format!("needs one of {}", fields.join(", "))),
            0 | 1 => {}
            _ => self.flag(rule, at, format!("has {}, but takes only one", present.join(" and "))),
        }
    }

    pub fn require(&mut self, rule: Rule, at: &Node<'_>, fields: &[&str]) {
        for field in fields.iter().filter(|field| !at.has(field)) {
            self.flag(rule, at, format!("{field} is required"));
        }
    }
}

impl Issue {
    pub fn into_finding(self, object: String) -> Finding {
        Finding { severity: self.severity, ..self.rule.finding(object, &show_path(&self.path), &self.message) }
    }
}

/// Whether any rule is about manifests of this kind.
pub fn covers(manifest: &Value) -> bool {
    let (group, kind) = group_and_kind(manifest);
    let policy = matches!(
        group,
        crate::crd::GROUP | crate::model::kyverno::GROUP | crate::model::kyverno::CEL_GROUP | "authentication.istio.io"
    );
    policy
        || matches!(
            (group, kind),
            (istio::GROUP, "PeerAuthentication")
                | (admission::GROUP, "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding")
        )
}

fn group_and_kind(manifest: &Value) -> (&str, &str) {
    (
        split_api_version(manifest["apiVersion"].as_str().unwrap_or_default()).0,
        manifest["kind"].as_str().unwrap_or_default(),
    )
}

/// Every finding that the manifest alone shows.
pub fn check(manifest: &Value, catalog: &Catalog, cluster: Option<Cluster<'_>>) -> Vec<Issue> {
    let (root, mut findings) = (Node::root(manifest), Findings::default());
    match group_and_kind(manifest) {
        (istio::GROUP, "PeerAuthentication") => peer::check(&mut findings, &root),
        ("authentication.istio.io", "Policy" | "MeshPolicy") => {
            findings.flag(
                Rule::AlphaAuthentication,
                &root.get("apiVersion"),
                "this kind was removed in Istio 1.6, and does nothing",
            );
        }
        (crate::model::kyverno::GROUP, "ClusterPolicy" | "Policy") => {
            kyverno::check(&mut findings, &root, catalog, cluster)
        }
        (crate::model::kyverno::GROUP, "PolicyException") => kyverno::check_exception(&mut findings, &root),
        (crate::model::kyverno::CEL_GROUP, _) => expressions::check_kyverno(&mut findings, &root),
        (admission::GROUP, "ValidatingAdmissionPolicy") => expressions::check_native(&mut findings, &root),
        (admission::GROUP, "ValidatingAdmissionPolicyBinding") => expressions::check_binding(&mut findings, &root),
        (crate::crd::GROUP, kind) => own::check(&mut findings, &root, kind),
        _ => {}
    }
    let mut seen = std::collections::HashSet::new();
    findings.0.retain(|issue| seen.insert((issue.rule, show_path(&issue.path), issue.message.clone())));
    findings.0
}

/// Why the API server would refuse this PeerAuthentication, or why we could not tell what Istio makes of it.
pub fn first_peer_authentication_error(manifest: &Value) -> Option<String> {
    let mut findings = Findings::default();
    peer::check_spec(&mut findings, &Node::root(manifest).get("spec"));
    let error = findings.0.into_iter().find(|issue| issue.severity == Severity::Error)?;
    Some(format!("{}: {}", show_path(&error.path), error.message))
}
