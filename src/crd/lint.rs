//! Checks our own kinds against the schemas that are generated from them.

use std::sync::LazyLock;

use serde_json::{Map, json};

use crate::{
    finding::{Findings, Node, Rule},
    schema::{Document, check_top_level},
};

static SPECS: LazyLock<Document> = LazyLock::new(|| {
    let specs = super::definitions().into_iter().map(|crd| {
        let spec =
            json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
        (crd.spec.names.kind, spec)
    });
    serde_json::from_value(json!({"components": {"schemas": specs.collect::<Map<_, _>>()}}))
        .unwrap_or_default()
});

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    SPECS.check_as(findings, &root.get("spec"), root.text_of("kind"));
}
